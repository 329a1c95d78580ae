"""The share of its screens that a build reads with OCR, once a folder's episodes.jsonl files have lost their text."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from rswt_bench import read_episodes
from rswt_bench.builders import build
from rswt_bench.data.images import pixel_hash


def remove_text(path: Path) -> None:
    episodes = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    for step in (step for episode in episodes for step in episode["steps"]):
        step.pop("screen_text", None)
        step.pop("password_field", None)
    path.write_text("\n".join(map(json.dumps, episodes)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(options.folder, Path(scratch, "episodes"), copy_function=shutil.copyfile)
        for path in source.rglob("episodes.jsonl"):
            remove_text(path)
        files = {step.screenshot for episode in read_episodes(source) for step in episode.steps}
        screens = len({pixel_hash(file.load()) for file in files})
        for seed in range(options.seeds):
            bench = build(source, out=Path(scratch, "bench"), pairs=options.pairs, seed=seed)
            read = json.loads((bench.folder / "benchmark.json").read_text(encoding="utf-8"))["read_by_ocr"]
            print(f"Seed {seed}: read {read:,} of {screens:,} distinct screens ({read / screens:.1%}).", flush=True)


if __name__ == "__main__":
    main()
