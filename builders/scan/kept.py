"""Copies of a shard's candidate steps. A gzip file has no random access, so later builds read these instead."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from PIL import Image

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Step
from rswt_bench.data.images import UnusableScreen, decode, save_png
from rswt_bench.data.redaction import disguised
from rswt_bench.sources.official_splits import episode_key
from rswt_bench.sources.parts import LooseStep, Shard
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import Skips

from .tables import TableFile

_TEXTS = ("source", "episode_id", "goal", "action", "app", "screen_text", "description", "place", "file")
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS),
        *((name, pa.int64()) for name in ("number", "length", "file_size")),
        ("password_field", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class KeptScreen:
    """A PNG with nothing but the pixels, which a benchmark can copy as it is."""

    path: Path
    place: str

    def __str__(self) -> str:
        return self.place

    def load(self) -> Image.Image:
        try:
            return decode(self.path, self)
        except UnusableScreen:
            # The source is sound, so skipping this screen would give another benchmark.
            self.path.parent.with_suffix(".parquet").unlink(missing_ok=True)
            raise RswtError(f"{self.path}: this cache file was damaged. Run the build again to mend it.") from None


class KeepJob(NamedTuple):
    """`records` is how many usable steps of these episodes the index has seen in the shard."""

    shard: Shard
    episodes: frozenset[int]
    records: int
    file: TableFile

    def is_done(self) -> bool:
        if not self.file.path.exists():
            return False
        rows = list(_rows(self))
        sizes = {path.name: path.stat().st_size for path in self.file.path.with_suffix("").glob("*.png")}
        return len(rows) == self.records and all(sizes.get(row["file"]) == row["file_size"] for row in rows)


def keep(job: KeepJob) -> None:
    rows: list[dict[str, Any]] = []
    for ordinal, loose in enumerate(job.shard.steps(Skips())):
        if episode_key(loose.source, loose.episode_id) not in job.episodes:
            continue
        step, path = loose.step, job.file.path.with_suffix("") / f"{ordinal}.png"
        try:
            save_png(step.screenshot.load(), path)
        except UnusableScreen:
            continue
        action = step.action
        if action and classify(step.screen_text, step.password_field) >= ScreenType.GATEWAY:
            action = disguised(action)
        file = {"place": str(step.screenshot), "file": path.name, "file_size": path.stat().st_size}
        rows.append(vars(step) | loose._asdict() | file | {"action": action and json.dumps(action.to_dict())})
        if len(rows) == job.records:
            break
    job.file.write(rows, _SCHEMA)


def kept_steps(job: KeepJob) -> Iterator[LooseStep]:
    folder = job.file.path.with_suffix("")
    for row in _rows(job):
        screenshot, action = (
            KeptScreen(folder / row["file"], row["place"]),
            row["action"] and Action(**json.loads(row["action"])),
        )
        step = Step(screenshot, action, row["app"], row["screen_text"], row["password_field"], row["description"])
        yield LooseStep(row["source"], row["episode_id"], row["goal"], row["number"], row["length"], step)


def _rows(job: KeepJob) -> Iterator[dict[str, Any]]:
    rows = job.file.read()[0].to_pylist()
    return (row for row in rows if episode_key(row["source"], row["episode_id"]) in job.episodes)
