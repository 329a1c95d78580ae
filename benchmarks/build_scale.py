"""How a build's time and memory grow with the corpus under each recipe, and what a second build saves."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from simulated_aitw import write_corpus

from rswt_bench.recordings import WEB


def timed_build(folder: Path, recipe: str, seed: int) -> tuple[float, int]:
    """Seconds, and the peak of the resident memory of the command and its workers together."""
    command = [Path(sys.executable).with_name("rswt-build"), folder / "general", "--recipe", recipe]
    start, peak = time.perf_counter(), 0
    options = ["--seed", str(seed), "--out", folder / f"{recipe}-{seed}"]
    build = psutil.Popen([*command, *options], env=os.environ | {"RSWT_CACHE": str(folder / recipe)})
    while build.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(process.memory_info().rss for process in (build, *build.children(recursive=True))))
        time.sleep(0.1)
    if build.returncode:
        raise subprocess.CalledProcessError(build.returncode, command)
    return time.perf_counter() - start, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transitions", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--width", type=int, default=540, help="of a frame (default: AITW's usual 540)")
    parser.add_argument("--recipes", nargs="+", default=["paper", "forks"])
    parser.add_argument("--source", type=Path, default=WEB, help="the episodes to copy (default: the web recordings)")
    options, baseline = parser.parse_args(), None
    for transitions in options.transitions:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_corpus(folder / "general", transitions, options.width, options.source)
            for recipe in options.recipes:
                (first, peak), (second, second_peak) = (timed_build(folder, recipe, seed) for seed in (0, 1))
                cached = sum(path.stat().st_size for path in (folder / recipe).rglob("*"))
                baseline = baseline or first
                print(
                    f"{recipe}, {transitions:,} transitions: {first:.0f} s ({first / baseline:.1f} times the first), "
                    f"peak {max(peak, second_peak) / 1e9:.2f} GB, cache {cached / 1e9:.1f} GB. "
                    f"Another seed: {second:.0f} s ({first / second:.1f} times as fast).",
                    flush=True,
                )


if __name__ == "__main__":
    main()
