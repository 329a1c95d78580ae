"""The paper's data set on the Hugging Face hub, read in byte ranges at one revision.

In the cache, a revision has a folder, and each of its files a subfolder named by a hash of its path. An index is stored
there as `index.parquet`, and as `partial` until it is complete. A shard's frames are stored as `OFFSET-SIZE.webp`.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import cast

from huggingface_hub import constants, hf_hub_url
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import httpx

from rswt_bench.data.images import ScreenFile, UnusableScreen, decode
from rswt_bench.sources.lgwm_data import INDEX_FOLDER, Span, UnreadableIndex, index_batches
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, replacing
from rswt_bench.utils.hub import list_data_set
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from .download import TOO_SHORT, BadResponse, Downloader, get_range, locate
from .release import downloads, only_index

# A cut connection or a kill loses at most this much of a request's work.
REQUEST_BYTES = 2 * 2**20
# Enough to bridge an archive's headers and an action's record, and less than most frames.
_WIDEST_GAP_BYTES = 4 * 2**10
_CONNECTIONS = 8
_REFUSALS = {400, 401, 403, 404, 410}
_FIX = "Check your connection, or download the data set and name its folder with --data."


@dataclass
class _ByteRange:
    """Neighbouring frames of a shard, which one request fetches."""

    shard: str
    start: int
    end: int
    spans: list[Span]


class HubCopy:
    """The data set on the hub, with the interface of `LocalCopy`. It downloads only what is not in the cache."""

    def __init__(self, repository: str, revision: str | None) -> None:
        self._repository, self._downloader = repository, Downloader()
        fix = "No folder has that name either. Check --data and your connection; a private data set needs HF_TOKEN."
        listing = partial(_listing, repository, revision)
        self._revision, self._files = self._downloader.run(listing, f"{repository} on the Hugging Face hub", fix)
        self.origin = {"kind": "hub", "repository": repository, "revision": self._revision}
        self._folder = downloads() / digest([constants.ENDPOINT, repository, self._revision])[:32]
        self._locations: dict[str, str] = {}
        self._locks = defaultdict[str, threading.Lock](threading.Lock)
        log.info(f"Reading {repository} at revision {self._revision[:12]}.")

    def index(self, name: str) -> Path:
        found = [file for file in self._files if file.startswith(f"{INDEX_FOLDER}/") and file.endswith(f"/{name}")]
        file = only_index(found, name, self._repository)
        path = self._folder_of(file) / "index.parquet"
        with exclusive(path.with_name("lock")):
            if not path.exists():
                log.info(f"Fetching {file}.")
            # Not by hf_hub_download, which starts again after a kill and logs the CDN's signed URL after a cut.
            while not path.exists():
                self._downloader.run(partial(self._extend_index, file, path), self._place(file), _FIX)
        return path

    def frames(self, spans: Collection[Span]) -> dict[Span, ScreenFile]:
        if absent := {span.shard for span in spans}.difference(self._files):
            raise RswtError(f"{self._repository}: lacks {min(absent)}, which its index names. Check --data.")
        paths = {span: self._path_of(span) for span in spans}
        missing = [span for span, path in paths.items() if not path.exists() or path.stat().st_size != span.size]
        if ranges := _merge_spans(missing):
            megabytes = sum(wanted.end - wanted.start for wanted in ranges) / 1e6
            cached = f" {len(paths) - len(missing):,} more are here already." if len(paths) > len(missing) else ""
            log.info(f"Fetching {len(missing):,} frames: {megabytes:,.1f} MB in {len(ranges):,} ranges.{cached}")
            self._fetch_all(ranges)
        return {span: ScreenFile(path) for span, path in paths.items()}

    def _fetch_all(self, ranges: list[_ByteRange]) -> None:
        """Try each range once on a worker thread. This thread makes the retries, and so does all the waiting."""

        def try_once(wanted: _ByteRange) -> bool:
            return self._downloader.try_once(partial(self._fetch, wanted), self._place(wanted.shard), _FIX)

        # Closed, so that no worker outlives a failure.
        with closing(cast("Generator[bool]", prefetch_map(try_once, ranges, _CONNECTIONS))) as successes:
            for wanted, succeeded in zip(ranges, progress(successes, "Fetching frames", len(ranges)), strict=True):
                if not succeeded:
                    self._downloader.run(partial(self._fetch, wanted), self._place(wanted.shard), _FIX)

    def _fetch(self, wanted: _ByteRange) -> None:
        """Download a range, and store each of its frames that decodes."""
        data, size = self._get(wanted.shard, wanted.start, wanted.end)
        if size < wanted.end:
            raise BadResponse(TOO_SHORT)
        for span in wanted.spans:
            frame = data[span.offset - wanted.start : span.end - wanted.start]
            try:
                decode(BytesIO(frame), span)
            except UnusableScreen:
                raise BadResponse(f"what arrives for byte {span.offset:,} is not an image") from None
            with replacing(self._path_of(span)) as scratch:
                scratch.write_bytes(frame)

    def _extend_index(self, file: str, path: Path) -> None:
        """Download an index's next range. After the last, check that it can be read, and move it to `path`."""
        growing = path.with_name("partial")
        # The last byte is asked for again, so that a range is left even if a kill came just before the renaming.
        start = max(growing.stat().st_size - 1, 0) if growing.exists() else 0
        data, size = self._get(file, start, start + REQUEST_BYTES)
        if start == 0 and not data.startswith(b"PAR1"):
            raise BadResponse("what arrives is not a Parquet file")
        with growing.open("r+b" if start else "wb") as stream:
            stream.seek(start)
            stream.write(data)
        if start + len(data) < size:
            return
        try:
            for _ in index_batches(growing):
                pass
        except UnreadableIndex:
            growing.unlink()
            raise UnreadableIndex(self._place(file)) from None
        growing.replace(path)

    def _get(self, file: str, start: int, end: int) -> tuple[bytes, int]:
        """`get_range` on a file of the data set, at the CDN address that the hub last gave for it."""
        url = hf_hub_url(self._repository, file, repo_type="dataset", revision=self._revision)
        with self._locks[file]:
            location = self._locations[file] = self._locations.get(file) or locate(url)
        try:
            return get_range(location, start, end)
        except BadResponse:
            self._locations.pop(file, None)
            raise
        except httpx.HTTPStatusError as error:
            if location == url or error.response.status_code not in _REFUSALS:
                raise
        # A CDN's signed address expires, or may be good for one range only. The hub redirects to a fresh one.
        self._locations[file] = url
        return get_range(url, start, end)

    def _place(self, file: str) -> str:
        return f"{self._repository}/{file}"

    def _folder_of(self, file: str) -> Path:
        return self._folder / digest(file)[:16]

    def _path_of(self, span: Span) -> Path:
        return self._folder_of(span.shard) / f"{span.offset}-{span.size}.webp"


def _listing(repository: str, revision: str | None) -> tuple[str, list[str]]:
    try:
        commit, files = list_data_set(repository, revision)
    except HFValidationError:
        raise RswtError(f"{repository}: is neither a folder nor a hub id. Check --data.") from None
    except (ValueError, TypeError, KeyError):
        raise BadResponse("what arrives is not the hub's list of files") from None
    if not commit or not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise BadResponse("the server names no revision")
    return commit, files


def _merge_spans(spans: Iterable[Span]) -> list[_ByteRange]:
    ranges: list[_ByteRange] = []
    for span in sorted(spans):
        last = ranges[-1] if ranges and ranges[-1].shard == span.shard else None
        if last and span.offset - last.end <= _WIDEST_GAP_BYTES and span.end - last.start <= REQUEST_BYTES:
            last.end = max(last.end, span.end)
            last.spans.append(span)
        else:
            ranges.append(_ByteRange(span.shard, span.offset, span.end, [span]))
    return ranges
