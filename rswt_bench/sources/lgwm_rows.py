"""The rows of the paper's transition indexes, and the frames that they point to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import ValidationError

from ..data.action import ACTION_TYPES, DIRECTIONS, Action
from ..data.images import UnusableScreen, decode
from ..utils.errors import RswtError

INDEX_FOLDER = "index"
_BATCH_ROWS = 16_384
_NO_DIRECTION = -1
# Far more than a 256 x 512 frame can take, so that a damaged row cannot ask for all memory.
_MAX_FRAME_BYTES = 16 * 2**20


class UnreadableIndex(RswtError):
    def __init__(self, place: object) -> None:
        super().__init__(f"{place}: is not a whole index of the paper's data set. Download it again.")


class BadRow(Exception):
    """Its text is the heading that a build counts the row under."""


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
        """Before and after."""
        spans = Span(self.shard, self.off_t, self.size_t), Span(self.shard, self.off_t1, self.size_t1)
        if not self.shard or not all(_is_range(span.offset, span.size) for span in spans):
            raise BadRow("index row without a frame")
        if _leaves_the_root(self.shard):
            raise BadRow("shard outside the data set's folder")
        return spans

    def action(self) -> Action:
        """Exactly as published."""
        if self.action_type not in range(len(ACTION_TYPES)):
            raise BadRow(f"unknown action type {self.action_type}")
        if self.direction not in (None, *range(_NO_DIRECTION, len(DIRECTIONS))):
            raise BadRow(f"unknown direction {self.direction}")
        direction = None if self.direction is None or self.direction < 0 else DIRECTIONS[self.direction]
        x, y, x2, y2 = (None if v is None or math.isnan(v) else v for v in (self.x, self.y, self.x2, self.y2))
        try:
            return Action(ACTION_TYPES[self.action_type], x, y, x2, y2, self.text or None, direction)
        except ValidationError:
            raise BadRow("point that is missing or outside the screen") from None


_TEXT, _REAL = ("transition_id", "episode_id", "seg_key", "app", "shard", "text"), ("x", "y", "x2", "y2")
_TYPES = {
    name: pa.string() if name in _TEXT else pa.float64() if name in _REAL else pa.int64() for name in IndexRow._fields
}


def _is_range(offset: int | None, size: int | None) -> bool:
    return offset is not None and size is not None and offset >= 0 and 0 <= size <= _MAX_FRAME_BYTES


def _leaves_the_root(shard: str) -> bool:
    # The test for the common case comes first, since this is asked of millions of rows.
    if shard[0] not in "/\\" and ".." not in shard and ":" not in shard and "\0" not in shard:
        return False
    path = PureWindowsPath(shard)
    return bool(path.anchor) or ".." in path.parts or "\0" in shard


def index_batches(path: Path, columns: Sequence[str] = IndexRow._fields) -> Iterator[Any]:
    """Arrow batches of these columns, in fixed types. A file that is no index raises `UnreadableIndex`."""
    try:
        with pq.ParquetFile(path) as parquet:
            if not set(_TYPES) <= set(parquet.schema_arrow.names):
                raise UnreadableIndex(path)
            for batch in parquet.iter_batches(_BATCH_ROWS, columns=list(columns), use_threads=False):
                yield pa.record_batch({name: batch[name].cast(_TYPES[name]) for name in columns})
    except (OSError, pa.ArrowException):
        raise UnreadableIndex(path) from None


def rows_of(batch: Any) -> Iterator[IndexRow]:
    return map(IndexRow._make, zip(*batch.to_pydict().values(), strict=True))
