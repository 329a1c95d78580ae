"""How a build's time and memory grow with the corpus under each recipe, and what a second build saves."""

import argparse
import tempfile
from pathlib import Path

from commands import measured
from simulated_aitw import write_corpus

from rswt_bench.recordings import WEB


def timed_build(folder: Path, recipe: str, seed: int) -> tuple[float, int]:
    """Seconds, and the peak of the resident memory of the command and its workers together."""
    options = ["--recipe", recipe, "--seed", seed, "--out", folder / f"{recipe}-{seed}"]
    usage = measured("build", folder / "general", *options, cache=folder / recipe)
    return usage.seconds, usage.peak_bytes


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
