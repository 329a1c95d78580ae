"""Storing an app's recordings compactly: screens with a small palette, and only the steps that a build uses."""

import json
import shutil
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from rswt_bench.builders import build
from rswt_bench.utils.parallel import prefetch_map

Episode = dict[str, Any]

_COLOURS = 32


def store(recordings: list[Path], out: Path, credit: str, prefix: str = "") -> None:
    """Join recordings in `out`, with `prefix` in the episodes' ids. A small palette halves the size of a screen."""
    shutil.rmtree(out, ignore_errors=True)
    (out / "screens").mkdir(parents=True)
    (out / "NOTICE").write_text(credit)
    episodes, screens = [], {}
    for folder in recordings:
        for number, episode in enumerate(_read(folder)):
            episode_id = f"{out.name}-{prefix}{folder.name}-{number}"
            # A source of its own keeps the suite's split from applying to a user's recordings in the same build.
            episodes.append(episode | {"episode_id": episode_id, "source": "rswt_web"})
            for step in episode["steps"]:
                # The port is new for each run, and says nothing of the app.
                step.pop("origin", None)
                name = f"screens/{Path(step['screenshot']).stem[:12]}.webp"
                screens[name] = folder / step["screenshot"]
                step["screenshot"] = name

    def compress(name: str) -> None:
        with Image.open(screens[name]) as image:
            reduced = image.convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE)
        # For lossless WebP, the quality is the effort spent on compression.
        reduced.save(out / name, lossless=True, quality=100)

    list(prefetch_map(compress, screens))
    _write(out, episodes)


def keep_forks(folder: Path) -> None:
    """Drop the steps of a stored recording that are in no quartet, and their screens."""
    with TemporaryDirectory() as scratch:
        items = build(folder, out=scratch, recipe="forks", train=False, audit=False).test.items
    used = {(item.base_episode, item.base_step) for item in items}
    episodes = [part for episode in _read(folder) for part in _used_parts(episode, used)]
    _write(folder, episodes)
    shown = {folder / step["screenshot"] for episode in episodes for step in episode["steps"]}
    for path in set(folder.glob("screens/*")) - shown:
        path.unlink()


def _used_parts(episode: Episode, used: set[tuple[str, int]]) -> Iterator[Episode]:
    """An episode for each unbroken run of used steps, which ends on the last one's outcome."""
    name, steps = episode["episode_id"], episode["steps"]
    for is_used, run in groupby(range(len(steps)), key=lambda number: (name, number) in used):
        numbers = list(run)
        if is_used:
            first, end = numbers[0], numbers[-1] + 1
            outcome = {key: value for key, value in steps[end].items() if key not in ("target", "repeats")}
            yield episode | {"episode_id": f"{name}-{first}", "steps": [*steps[first:end], outcome | {"action": None}]}


def _read(folder: Path) -> list[Episode]:
    return [json.loads(line) for line in (folder / "episodes.jsonl").read_bytes().splitlines()]


def _write(folder: Path, episodes: list[Episode]) -> None:
    lines = [json.dumps(episode, ensure_ascii=False, separators=(",", ":")) + "\n" for episode in episodes]
    (folder / "episodes.jsonl").write_text("".join(lines), encoding="utf-8")
