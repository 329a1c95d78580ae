"""The paper's data set on the Hugging Face hub, read in byte ranges at one revision.

In the cache, a revision has a folder, and each of its files a subfolder named by a hash of its path. An index is stored
there as `index.parquet`, and as `partial` until it is complete. A shard's frames are stored as `OFFSET-SIZE.webp`.
Beside each index and frame, a `.sha256` file has the checksum that it arrived with.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path

from huggingface_hub import constants

from rswt_bench.data.images import ScreenFile, UnusableScreen, decode
from rswt_bench.sources.lgwm_data import INDEX_FOLDER, Span, UnreadableIndex, index_batches
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.files import digest, file_digest, replacing, write_text
from rswt_bench.utils.reporting import log, progress

from .download import BadResponse, Downloader, RemoteFile, exact_range, in_pieces
from .hub_files import HubFiles
from .release import downloads, only_index

# A cut connection or a kill loses at most this much of a request's work.
REQUEST_BYTES = 2 * 2**20
# Enough to bridge an archive's headers and an action's record, and less than most frames.
_WIDEST_GAP_BYTES = 4 * 2**10
CONNECTIONS = 8
_FIX = "Check your connection, or download the data set and name its folder with --data."


@dataclass
class ByteRange:
    """Neighbouring frames of a shard, which one request fetches."""

    shard: str
    start: int
    end: int
    spans: list[Span]

    def cut(self, data: bytes, span: Span) -> bytes:
        """One frame, from the range's bytes."""
        return data[span.offset - self.start : span.end - self.start]


class HubCopy:
    """The data set on the hub, with the interface of `LocalCopy`. It downloads only what is not in the cache."""

    def __init__(self, repository: str, revision: str | None) -> None:
        self._downloader = Downloader()
        fix = "No folder has that name either. Check --data and your connection; a private data set needs HF_TOKEN."
        self._hub = hub = HubFiles(repository, revision, INDEX_FOLDER, self._downloader, fix)
        self.origin = {"kind": "hub", "repository": repository, "revision": hub.revision}
        self._folder = downloads() / digest([constants.ENDPOINT, repository, hub.revision])[:32]
        log.info(f"Reading {repository} at revision {hub.revision[:12]}.")

    def index(self, name: str) -> Path:
        file = only_index([file for file in self._hub.sizes if file.endswith(f"/{name}")], name, self._hub.repository)
        path = self._folder_of(file) / "index.parquet"
        with exclusive(path.with_name("lock")):
            if not _is_cached(path, is_index):
                log.info(f"Fetching {file}.")
                # Not by hf_hub_download, which starts again after a kill and logs the CDN's signed URL after a cut.
                unfinished = path.with_name("partial")
                self._downloader.download(remote_index(self._hub, file), unfinished, _FIX)
                write_text(_checksum_file(path), file_digest(unfinished))
                unfinished.replace(path)
        return path

    def frames(self, spans: Collection[Span]) -> dict[Span, ScreenFile]:
        paths = {span: self._path_of(span) for span in spans}
        missing = [span for span, path in paths.items() if not _is_cached(path, partial(_is_frame, span))]
        if ranges := merge_spans(missing):
            megabytes = sum(wanted.end - wanted.start for wanted in ranges) / 1e6
            cached = f" {len(paths) - len(missing):,} more are here already." if len(paths) > len(missing) else ""
            log.info(f"Fetching {len(missing):,} frames: {megabytes:,.1f} MB in {len(ranges):,} ranges.{cached}")
            done = self._downloader.run_each(self._fetch, ranges, CONNECTIONS)
            deque(progress(done, "Fetching frames", len(ranges)), maxlen=0)
        return {span: ScreenFile(path) for span, path in paths.items()}

    def _fetch(self, wanted: ByteRange) -> None:
        data = self._downloader.run(partial(_get_frames, self._hub, wanted), self._hub.place(wanted.shard), _FIX)
        for span in wanted.spans:
            with replacing(self._path_of(span)) as scratch:
                scratch.write_bytes(wanted.cut(data, span))
                write_text(_checksum_file(self._path_of(span)), file_digest(scratch))

    def _folder_of(self, file: str) -> Path:
        return self._folder / digest(file)[:16]

    def _path_of(self, span: Span) -> Path:
        return self._folder_of(span.shard) / f"{span.offset}-{span.size}.webp"


def _checksum_file(path: Path) -> Path:
    return path.with_suffix(".sha256")


def _is_cached(path: Path, verify: Callable[[Path], bool]) -> bool:
    """Whether the cache has the file as it arrived. Release 0.2 kept no checksums, so its files go by `verify`."""
    if not path.exists():
        return False
    if _checksum_file(path).exists():
        return _checksum_file(path).read_bytes() == file_digest(path).encode()
    return verify(path)


def remote_index(hub: HubFiles, file: str) -> RemoteFile:
    size = hub.sizes[file]
    return RemoteFile(hub.place(file), size, in_pieces(partial(hub.get, file), size, REQUEST_BYTES), is_index)


def is_index(path: Path) -> bool:
    try:
        deque(index_batches(path), maxlen=0)
    except UnreadableIndex:
        return False
    return True


def is_image(data: bytes) -> bool:
    """Whether a frame decodes. The release has no checksums for its shards."""
    try:
        decode(BytesIO(data), "a frame")
    except UnusableScreen:
        return False
    return True


def _is_frame(span: Span, path: Path) -> bool:
    return path.stat().st_size == span.size and is_image(path.read_bytes())


def _get_frames(hub: HubFiles, wanted: ByteRange) -> bytes:
    """A range's bytes, if each of its frames decodes."""
    data = exact_range(partial(hub.get, wanted.shard), wanted.start, wanted.end)
    for span in wanted.spans:
        if not is_image(wanted.cut(data, span)):
            raise BadResponse(f"what arrives for byte {span.offset:,} is not an image")
    return data


def merge_spans(spans: Iterable[Span]) -> list[ByteRange]:
    ranges: list[ByteRange] = []
    for span in sorted(spans):
        last = ranges[-1] if ranges and ranges[-1].shard == span.shard else None
        if last and span.offset - last.end <= _WIDEST_GAP_BYTES and span.end - last.start <= REQUEST_BYTES:
            last.end = max(last.end, span.end)
            last.spans.append(span)
        else:
            ranges.append(ByteRange(span.shard, span.offset, span.end, [span]))
    return ranges
