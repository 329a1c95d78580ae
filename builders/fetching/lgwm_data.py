"""The paper's data set: its indexes and frames from a folder or from the hub, and a fetch of its validation split.

`LocalCopy` and `HubCopy` serve the official build. `plan` serves `rswt fetch`, which puts each episode's frames into a
small shard of their own, and rewrites the indexes to fit.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path, PurePath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from rswt_bench.data.images import ScreenFile, UnusableScreen, decode
from rswt_bench.sources.base import Unusable
from rswt_bench.sources.lgwm_data import INDEX_FOLDER, IndexRow, ShardFrame, Span, UnreadableIndex, index_rows
from rswt_bench.utils.cache import cache_folder, exclusive
from rswt_bench.utils.download import REQUEST_BYTES, BadResponse, Downloader, Piece, RemoteFile, in_ranges
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, file_digest, replacing, write_text
from rswt_bench.utils.hub import HubDataSet
from rswt_bench.utils.reporting import log, progress

from .planning import FIX, Fetcher, Plan

DATA_SET = "jiamingzz/lgwm-data"
# The published checksums of the release's manifests and indexes, from its `benchmark/manifest.json`.
SHA256 = {
    "rswt_bench_test.jsonl": "5f22f4848b5221970142babb7abc572b68cb1119f770266f787a786817dcb707",
    "rswt_bench_train.jsonl": "0bc7fa9698a4dec824cc75f28fa8e9149dd868c9887bf8457fc69fdb7111a8f2",
    "gui_odyssey_validation.parquet": "225ca627de2a7852ef5445d956c3a850862df8e3a9d7cebd15f4bf7b9c3bf009",
    "mobileworld_aitw_validation.parquet": "2576144080a418d0c433a417e294b28f8974b4fc1d8340bad0292429c32c786f",
    "gui_odyssey_train.parquet": "d12ba667738b26679c3ad5aba425b4942080c4ad2e3086ecc4695fa3edb50946",
    "mobileworld_aitw_train.parquet": "847bb55d14e7ce317e583ae4287b96303e024bad9ef9ed7e2646cf7657132114",
}
_VALIDATION_INDEXES = ("mobileworld_aitw_validation.parquet", "gui_odyssey_validation.parquet")
# Enough to bridge an archive's headers and an action's record, and less than most frames.
_WIDEST_GAP_BYTES = 4 * 2**10
_CONNECTIONS = 8


def downloads() -> Path:
    """The cache of downloaded files. They are bare bytes, so the folder's name carries the layout's version."""
    return cache_folder("official") / "v1"


class _ByteRange(NamedTuple):
    """Neighbouring frames of a shard, which one request fetches."""

    shard: str
    start: int
    end: int
    spans: list[Span]


class LocalCopy:
    """The data set in a folder. Links are followed, since a snapshot in the hub's cache is made of them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # What benchmark.json records of the copy. Not its path, since a benchmark gets shared.
        self.origin = {"kind": "local copy"}

    def index(self, name: str) -> Path:
        files = [str(path.relative_to(self._root)) for path in (self._root / INDEX_FOLDER).rglob("*") if path.is_file()]
        return self._root / _only_index(files, name, self._root)

    def frames(self, spans: Collection[Span]) -> dict[Span, ShardFrame]:
        return {span: ShardFrame(self._root / span.shard, span.offset, span.size) for span in spans}


class HubCopy:
    """The data set on the hub, at one revision. It downloads only what is not in the cache.

    There a revision has a folder, and each of its files a subfolder named by a hash of its path. An index is stored as
    `index.parquet`, and as `partial` until it is complete. A shard's frames are stored as `OFFSET-SIZE.webp`. Beside
    each index and frame, a `.sha256` file has the checksum that it arrived with.
    """

    def __init__(self, repository: str, revision: str | None) -> None:
        self._downloader = Downloader(
            "Check your connection, or download the data set and name its folder with --data."
        )
        from huggingface_hub import constants

        fix = "No folder has that name either. Check --data and your connection; a private data set needs HF_TOKEN."
        self._hub = hub = HubDataSet(repository, revision, INDEX_FOLDER, fix)
        self._folder = downloads() / digest([constants.ENDPOINT, repository, hub.revision])[:32]
        self.origin = {"kind": "hub", "repository": repository, "revision": hub.revision}
        log.info(f"Reading {repository} at revision {hub.revision[:12]}.")

    def index(self, name: str) -> Path:
        file = _remote_index(self._hub, name)
        path = self._folder_of(file.path) / "index.parquet"
        with exclusive(path.with_name("lock")):
            if not _is_cached(path, file.verify):
                log.info(f"Fetching {file.path}.")
                self._downloader.download(file, path, unfinished=path.with_name("partial"))
                write_text(path.with_suffix(".sha256"), file_digest(path))
        return path

    def frames(self, spans: Collection[Span]) -> dict[Span, ScreenFile]:
        paths = {span: self._path_of(span) for span in spans}
        missing = [span for span, path in paths.items() if not _is_cached(path, partial(_holds, {span: 0}, span.size))]
        if ranges := _merge(missing):
            megabytes = sum(wanted.end - wanted.start for wanted in ranges) / 1e6
            cached = f" {len(paths) - len(missing):,} more are here already." if len(paths) > len(missing) else ""
            log.info(f"Fetching {len(missing):,} frames: {megabytes:,.1f} MB in {len(ranges):,} ranges.{cached}")
            done = self._downloader.run_each(self._fetch, ranges, _CONNECTIONS)
            list(progress(done, "Fetching frames", len(ranges)))
        return {span: ScreenFile(path) for span, path in paths.items()}

    def _fetch(self, wanted: _ByteRange) -> None:
        def get() -> dict[Span, bytes]:
            data = self._hub.get(wanted.shard, wanted.start, wanted.end)
            frames = {span: data[span.offset - wanted.start : span.end - wanted.start] for span in wanted.spans}
            if broken := [span for span, frame in frames.items() if not _is_image(frame)]:
                raise BadResponse(f"what arrives for byte {broken[0].offset:,} is not an image")
            return frames

        for span, frame in self._downloader.run(get, f"{self._hub.repository}/{wanted.shard}").items():
            path = self._path_of(span)
            with replacing(path) as scratch:
                scratch.write_bytes(frame)
                write_text(path.with_suffix(".sha256"), file_digest(scratch))

    def _folder_of(self, file: str) -> Path:
        return self._folder / digest(file)[:16]

    def _path_of(self, span: Span) -> Path:
        return self._folder_of(span.shard) / f"{span.offset}-{span.size}.webp"


def _is_cached(path: Path, verify: Callable[[Path], bool]) -> bool:
    """Whether the cache has the file as it arrived. One with no checksum beside it goes by `verify`."""
    checksum = path.with_suffix(".sha256")
    if not path.exists():
        return False
    return checksum.read_bytes() == file_digest(path).encode() if checksum.exists() else verify(path)


def _only_index(files: Iterable[str], name: str, place: object) -> str:
    """The one index of this name, among a copy's files."""
    found = sorted(file for file in files if PurePath(file).name == name)
    if not found:
        raise RswtError(
            f"{place}: has no {name} below {INDEX_FOLDER}/. Give the root of a copy of {DATA_SET} as --data."
        )
    if len(found) > 1:
        raise RswtError(f"{place}: has both {found[0]} and {found[1]}. Keep one of them.")
    return found[0]


def _remote_index(hub: HubDataSet, name: str) -> RemoteFile:
    file = _only_index(hub.sizes, name, hub.repository)
    return RemoteFile(file, in_ranges(partial(hub.get, file), hub.sizes[file], REQUEST_BYTES), _is_index)


def _is_index(path: Path) -> bool:
    try:
        # Every column is decoded to find that no row is wanted.
        list(index_rows(path, transitions=[]))
    except UnreadableIndex:
        return False
    return True


def _is_image(data: bytes) -> bool:
    """Whether a frame decodes. The release has no checksums for its shards."""
    try:
        decode(BytesIO(data), "a frame")
    except UnusableScreen:
        return False
    return True


def _holds(offsets: dict[Span, int], size: int, path: Path) -> bool:
    """Whether a file has this size, and a frame that decodes at each of these offsets."""
    data = path.read_bytes()
    return len(data) == size and all(_is_image(data[start : start + span.size]) for span, start in offsets.items())


def _merge(spans: Iterable[Span]) -> list[_ByteRange]:
    ranges: list[_ByteRange] = []
    for span in sorted(spans):
        last = ranges[-1] if ranges and ranges[-1].shard == span.shard else None
        if last and span.offset - last.end <= _WIDEST_GAP_BYTES and span.end - last.start <= REQUEST_BYTES:
            ranges[-1] = last._replace(end=max(last.end, span.end), spans=[*last.spans, span])
        else:
            ranges.append(_ByteRange(span.shard, span.offset, span.end, [span]))
    return ranges


def plan(fetcher: Fetcher) -> Plan:
    """The validation split, which the paper's model was not trained on."""
    hub = HubDataSet(DATA_SET, fetcher.pinned.get(DATA_SET), INDEX_FOLDER, FIX)
    episodes: list[_Episode] = []
    for name in _VALIDATION_INDEXES:
        index = fetcher.needed_to_plan(_remote_index(hub, name)._replace(path=f"{hub.revision}/{name}"))
        if file_digest(index) != SHA256.get(name):
            log.warning(f"{name} differs from the one that the paper was published with.")
        episodes += [_episode(hub, name, rows) for rows in _rows_by_episode(index)]
    episodes.sort(key=lambda episode: episode.shard.path)
    chosen = fetcher.as_many_as_fit(episodes, lambda episode: episode.shard.size)
    transitions = sum(len(episode.rows) for episode in chosen)
    return Plan(
        summary=f"{transitions:,} validation transitions, in {len(chosen):,} of {len(episodes):,} episodes",
        licence="that of each screen's source: none stated for AITW, and CC BY 4.0 for GUIOdyssey.",
        revisions={DATA_SET: hub.revision},
        files=[episode.shard for episode in chosen],
        finish=partial(_write_indexes, chosen),
        needs_ocr=True,
    )


class _Episode(NamedTuple):
    """An episode's new shard, and the rows that point into it, for the index of this name."""

    index_name: str
    rows: list[IndexRow]
    shard: RemoteFile


def _episode(hub: HubDataSet, index_name: str, rows: list[IndexRow]) -> _Episode:
    shard = f"processed/{digest([index_name, rows[0].episode_id])[:24]}.bin"
    pieces = []
    offsets: dict[Span, int] = {}
    size = 0
    for wanted in _merge({span for row in rows for span in row.frames()}):
        pieces.append(Piece(wanted.end - wanted.start, partial(hub.get, wanted.shard, wanted.start, wanted.end)))
        offsets |= {span: size + span.offset - wanted.start for span in wanted.spans}
        size += pieces[-1].size
    moved = [row._replace(shard=shard, off_t=offsets[row.frames()[0]], off_t1=offsets[row.frames()[1]]) for row in rows]
    return _Episode(index_name, moved, RemoteFile(shard, pieces, partial(_holds, offsets, size)))


def _rows_by_episode(index: Path) -> Iterable[list[IndexRow]]:
    by_episode = defaultdict(list)
    for row in index_rows(index):
        with suppress(Unusable):
            if all(span.size for span in row.frames()):
                by_episode[row.episode_id].append(row)
    return by_episode.values()


def _write_indexes(episodes: list[_Episode], folder: Path) -> None:
    by_index = defaultdict[str, list[IndexRow]](list)
    for episode in episodes:
        by_index[episode.index_name] += episode.rows
    for name, rows in by_index.items():
        with replacing(folder / INDEX_FOLDER / name) as scratch:
            pq.write_table(pa.Table.from_pylist([row._asdict() for row in rows]), scratch)
