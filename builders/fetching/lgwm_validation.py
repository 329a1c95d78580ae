"""The validation split of the paper's data set, which its model was not trained on.

Each episode's frames are fetched by range into a small shard of their own, and the indexes are rewritten to fit.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from rswt_bench.sources.lgwm_data import INDEX_FOLDER, BadRow, IndexRow, Span, index_batches, rows_of
from rswt_bench.utils.files import digest, replacing
from rswt_bench.utils.reporting import log

from ..official import release
from ..official.download import RemoteFile, exact_range
from ..official.hub_copy import ByteRange, is_image, merge_spans, remote_index
from ..official.hub_files import HubFiles
from .plan import FIX, Plan, Request, as_many_as_fit, needed_to_plan

_INDEXES = ("mobileworld_aitw_validation.parquet", "gui_odyssey_validation.parquet")


class _Episode(NamedTuple):
    """An episode's rows in the index of this name, and the ranges that make up its new shard."""

    index_name: str
    rows: list[IndexRow]
    ranges: list[ByteRange]

    @property
    def shard(self) -> str:
        return f"processed/{digest([self.index_name, self.rows[0].episode_id])[:24]}.bin"

    @property
    def starts(self) -> list[int]:
        """Where each range starts in the new shard, and lastly that shard's size."""
        return [0, *accumulate(one.end - one.start for one in self.ranges)]

    def moved_rows(self) -> Iterator[IndexRow]:
        offsets: dict[Span, int] = {}
        for one, start in zip(self.ranges, self.starts, strict=False):
            offsets |= {span: start + span.offset - one.start for span in one.spans}
        for row in self.rows:
            before, after = row.frames()
            yield row._replace(shard=self.shard, off_t=offsets[before], off_t1=offsets[after])

    def is_in(self, shard: Path) -> bool:
        """Whether the file has the new shard's size, and each frame in it decodes."""
        data = shard.read_bytes()
        frames = {span for row in self.moved_rows() for span in row.frames()}
        return len(data) == self.starts[-1] and all(is_image(data[span.offset : span.end]) for span in frames)


def plan(request: Request) -> Plan:
    revision = request.pinned.get(release.DATA_SET)
    hub = HubFiles(release.DATA_SET, revision, INDEX_FOLDER, request.downloader, FIX)
    episodes = [episode for name in _INDEXES for episode in _episodes(name, _index(hub, name, request))]
    episodes.sort(key=lambda episode: episode.shard)
    chosen = as_many_as_fit(episodes, lambda episode: episode.starts[-1], 0, request.max_bytes)
    transitions = sum(len(episode.rows) for episode in chosen)
    return Plan(
        summary=f"{transitions:,} validation transitions, in {len(chosen):,} of {len(episodes):,} episodes",
        licence="that of each screen's source: none stated for AITW, and CC BY 4.0 for GUIOdyssey.",
        revisions={release.DATA_SET: hub.revision},
        files=[RemoteFile(one.shard, one.starts[-1], partial(_add_range, hub, one), one.is_in) for one in chosen],
        finish=partial(_write_indexes, chosen),
        needs_ocr=True,
    )


def _index(hub: HubFiles, name: str, request: Request) -> Path:
    file = release.only_index([file for file in hub.sizes if file.endswith(f"/{name}")], name, hub.repository)
    path = needed_to_plan(remote_index(hub, file)._replace(path=f"{hub.revision}/{name}"), request)
    if not release.check_index(name, path).matches:
        log.warning(f"{name} differs from the one that the paper was published with.")
    return path


def _episodes(name: str, index: Path) -> Iterator[_Episode]:
    by_episode = defaultdict(list)
    for row in (row for batch in index_batches(index) for row in rows_of(batch)):
        with suppress(BadRow):
            if all(span.size for span in row.frames()):
                by_episode[row.episode_id].append(row)
    for rows in by_episode.values():
        yield _Episode(name, rows, merge_spans({span for row in rows for span in row.frames()}))


def _add_range(hub: HubFiles, episode: _Episode, shard: Path) -> bool:
    """Fetch the first range that the shard does not hold whole."""
    size = shard.stat().st_size if shard.exists() else 0
    for wanted, start, end in zip(episode.ranges, episode.starts, episode.starts[1:], strict=False):
        if size < end:
            data = exact_range(partial(hub.get, wanted.shard), wanted.start, wanted.end)
            with shard.open("ab") as stream:
                stream.truncate(start)
                stream.write(data)
            return False
    return True


def _write_indexes(episodes: list[_Episode], folder: Path) -> None:
    for name in _INDEXES:
        if rows := [
            row._asdict() for episode in episodes if episode.index_name == name for row in episode.moved_rows()
        ]:
            with replacing(folder / INDEX_FOLDER / name) as scratch:
                pq.write_table(pa.Table.from_pylist(rows), scratch)
