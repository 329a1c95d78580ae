"""The paper's processed data set: a Parquet index of transitions for each source and split, over shards of frames.

A frame is a WebP screenshot at a byte range of a shard. Each index row names two, before and after its action.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image
from pydantic import ValidationError

from ..data.action import ACTION_TYPES, DIRECTIONS, Action
from ..data.episode import Episode, Step
from ..data.images import UnusableScreen, decode
from ..utils.errors import RswtError
from ..utils.reporting import Skips
from .base import SourceFormat, SplitList, Unusable, screenshot_within, side_of, skipping
from .gestures import finger_for_scroll, swipe

INDEX_FOLDER = "index"
# The data set's own rule.
_BLANK_BELOW_BYTES = 1_000
_OUTSIDE = "shard outside the data set's folder"
_BATCH_ROWS = 16_384
_NO_DIRECTION = -1
# Far more than a 256 x 512 frame can take, so that a damaged row cannot ask for all memory.
_MAX_FRAME_BYTES = 16 * 2**20


class UnreadableIndex(RswtError):
    """A file that is damaged, or lacks a column of the index."""


class Span(NamedTuple):
    """A frame's bytes in a shard, whose name is relative to the data set's root."""

    shard: str
    offset: int
    size: int

    @property
    def end(self) -> int:
        return self.offset + self.size


@dataclass(frozen=True)
class ShardFrame:
    """A screenshot in a byte range of a file."""

    path: Path
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.path}, byte {self.offset}"

    def load(self) -> Image.Image:
        try:
            with self.path.open("rb") as stream:
                stream.seek(self.offset)
                data = stream.read(self.size)
        except OSError:
            raise UnusableScreen(self, "missing screenshot", "Download that shard.") from None
        if len(data) < self.size:
            raise UnusableScreen(self, "screenshot past the end of its shard", "Download that shard again.")
        return decode(BytesIO(data), self)


class IndexRow(NamedTuple):
    """One transition. `seg_key` is the same throughout an unbroken run of steps."""

    transition_id: str
    episode_id: str
    seg_key: str
    step: int
    app: str | None
    shard: str
    off_t: int
    size_t: int
    off_t1: int
    size_t1: int
    action_type: int
    x: float | None
    y: float | None
    x2: float | None
    y2: float | None
    direction: int | None
    text: str | None

    def frames(self) -> tuple[Span, Span]:
        """The frames before and after the action. Raises `Unusable`."""
        spans = Span(self.shard, self.off_t, self.size_t), Span(self.shard, self.off_t1, self.size_t1)
        if not self.shard or not all(_is_range(span.offset, span.size) for span in spans):
            raise Unusable("index row without a frame")
        if _leaves_the_root(self.shard):
            raise Unusable(_OUTSIDE)
        return spans

    def action(self) -> Action:
        """The action as published, but with a scroll's direction as the finger's. Raises `Unusable`."""
        if self.action_type not in range(len(ACTION_TYPES)):
            raise Unusable(f"unknown action type {self.action_type}")
        if self.direction not in (None, *range(_NO_DIRECTION, len(DIRECTIONS))):
            raise Unusable(f"unknown direction {self.direction}")
        direction = None if self.direction is None or self.direction < 0 else DIRECTIONS[self.direction]
        if direction and ACTION_TYPES[self.action_type] == "scroll":
            direction = finger_for_scroll(direction)
        x, y, x2, y2 = (None if v is None or math.isnan(v) else v for v in (self.x, self.y, self.x2, self.y2))
        try:
            return Action(ACTION_TYPES[self.action_type], x, y, x2, y2, self.text or None, direction)
        except ValidationError:
            raise Unusable("point that is missing or outside the screen") from None


_COLUMN_TYPES = {
    **dict.fromkeys(IndexRow._fields, pa.int64()),
    **dict.fromkeys(("transition_id", "episode_id", "seg_key", "app", "shard", "text"), pa.string()),
    **dict.fromkeys(("x", "y", "x2", "y2"), pa.float64()),
}


def _is_range(offset: int | None, size: int | None) -> bool:
    return offset is not None and size is not None and offset >= 0 and 0 <= size <= _MAX_FRAME_BYTES


# This is asked of millions of rows, which name few shards.
@lru_cache
def _leaves_the_root(shard: str) -> bool:
    path = PureWindowsPath(shard)
    return bool(path.anchor) or ".." in path.parts or "\0" in shard


def index_rows(path: Path, transitions: Collection[str] | None = None) -> Iterator[IndexRow]:
    """An index's rows, or only those of these `transitions`. A file that is no index raises `UnreadableIndex`."""
    wanted = pa.array(list(transitions or ()), pa.string())
    for batch in _batches(path, IndexRow._fields):
        if transitions is not None:
            batch = batch.filter(pc.is_in(batch["transition_id"], value_set=wanted))
        yield from map(IndexRow._make, zip(*batch.to_pydict().values(), strict=True))


def _batches(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    """Arrow batches of these columns, in fixed types."""
    with suppress(OSError, pa.ArrowException), pq.ParquetFile(path) as parquet:
        if set(_COLUMN_TYPES) <= set(parquet.schema_arrow.names):
            for batch in parquet.iter_batches(_BATCH_ROWS, columns=list(columns), use_threads=False):
                yield pa.record_batch({name: batch[name].cast(_COLUMN_TYPES[name]) for name in columns})
            return
    raise UnreadableIndex(f"{path}: is not a whole index of the paper's data set. Download it again.")


def _recognises(path: Path, named_by_user: bool) -> bool:
    source, _, split = path.stem.rpartition("_")
    return (
        path.suffix == ".parquet" and bool(source and side_of(split)) and INDEX_FOLDER in path.absolute().parent.parts
    )


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    source, _, split = path.stem.rpartition("_")
    folder = next(parent for parent in path.absolute().parents if parent.name == INDEX_FOLDER).parent
    if not folder.resolve().is_relative_to(root):
        raise RswtError(f"{path}: its shards lie outside the source folder. Give {folder} as the source.")
    shard_path = cache(partial(_shard_path, root, folder))
    pending: defaultdict[str, list[IndexRow]] = defaultdict(list)
    with skipping(skips, path, "unreadable index", UnreadableIndex):
        # Nothing promises that an episode's rows are adjacent, so each episode is yielded at its last row.
        ids = (name for batch in _batches(path, ["episode_id"]) for name in batch[0].to_pylist())
        last_row = {name: number for number, name in enumerate(ids) if name}
        if last_row and (side := side_of(split)):
            yield SplitList(source, "lgwm", side, tuple(last_row))
        for number, row in enumerate(index_rows(path)):
            if not row.episode_id or row.step is None:
                skips.add("index row without an episode or a step", f"{path}, row {number + 1}")
            else:
                pending[row.episode_id].append(row)
            is_last = number == last_row.get(row.episode_id)
            if is_last and (steps := _steps(pending.pop(row.episode_id, []), shard_path, path, skips)):
                yield Episode(row.episode_id, source, steps)


def _shard_path(root: Path, folder: Path, shard: str) -> Path:
    try:
        return screenshot_within(root, folder, shard, place=shard).path
    except RswtError:
        raise Unusable(_OUTSIDE) from None


def _steps(rows: Iterable[IndexRow], shard_path: Callable[[str], Path], index: Path, skips: Skips) -> tuple[Step, ...]:
    """An episode's steps. Each unbroken run of rows ends in a step without an action, so no transition is invented."""
    steps: list[Step] = []
    expected_next: tuple[str, int, int] | None = None
    for row in sorted(rows, key=lambda row: (row.seg_key or "", row.step)):
        with skipping(skips, f"{index}, {row.transition_id}"):
            before, after = (ShardFrame(shard_path(shard), offset, size) for shard, offset, size in row.frames())
            if min(before.size, after.size) < _BLANK_BELOW_BYTES:
                raise Unusable("step to or from a blank screen")
            action = _normalised(row.action())
            if expected_next == (row.seg_key, row.step, before.size):
                # This row starts on the frame that the previous one ended on.
                steps.pop()
            steps.append(Step(before, action, app=row.app or None, number=row.step))
            steps.append(Step(after, action=None, app=row.app or None, number=row.step + 1))
            expected_next = row.seg_key, row.step + 1, after.size
    return tuple(steps)


def _normalised(action: Action) -> Action:
    """The action as other readers give it."""
    if action.action_type == "key" and action.text:
        return replace(action, text=action.text.lower())
    if action.x is None or action.y is None or action.x2 is None or action.y2 is None:
        return action
    start, end = (action.x, action.y), (action.x2, action.y2)
    return action if start == end else replace(action, direction=swipe(start, end).direction)


FORMAT = SourceFormat(
    "the paper's processed data (index/**/<source>_<split>.parquet, beside processed/)", _recognises, _read
)
