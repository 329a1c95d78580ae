"""The time to build a site of 50 detectors, against that of an earlier commit. Their scores are noise."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rswt_bench import import_scores, open_benchmark

ROOT = Path(__file__).resolve().parents[1]
BUILD = "import sys; from rswt_bench.leaderboard import rank; rank('results', bench=sys.argv[1]).site('site')"


def write_results(bench: Path, folder: Path) -> None:
    benchmark, rng = open_benchmark(bench), np.random.default_rng(0)
    lines = [
        f"{benchmark.id},d{number},{item.sid},{rng.normal() + lead * (not item.is_real)}"
        for number, lead in enumerate(np.linspace(0, 3, 50))
        for item in benchmark.test.items
    ]
    (folder / "scores.csv").write_text("\n".join(["benchmark,detector,sid,score", *lines]))
    import_scores(folder / "scores.csv", bench, folder / "results")


def install(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder / "source"], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder / "source", check=True)
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", folder / "installed"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, folder / "source"], check=True)
    return folder / "installed"


def seconds(bench: Path, folder: Path, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", BUILD, bench], cwd=folder, env=os.environ | environment, check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "bench", type=Path, help="a benchmark of pairs, such as one from rswt build --recipe paper --crossed"
    )
    parser.add_argument("--against", default="07ef83a", metavar="COMMIT")
    options = parser.parse_args()
    bench = options.bench.absolute()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_results(bench, folder)
        earlier = seconds(bench, folder, PYTHONPATH=str(install(options.against, folder)))
        now = seconds(bench, folder)
    print(f"{now:.1f} s now, {earlier:.1f} s at {options.against}. Ratio: {now / earlier:.2f}")


if __name__ == "__main__":
    main()
