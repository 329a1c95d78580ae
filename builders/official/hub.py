"""The data set on the Hugging Face hub, read in byte ranges at one revision.

Below the revision's folder in the cache, a file's folder is named by a hash of its path. It holds an index, which
grows as `partial` until it is whole, or a shard's frames, each named by its range and stored once it has decoded.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

from filelock import FileLock
from huggingface_hub import HfApi, constants, hf_hub_url
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import httpx

from rswt_bench.data.images import ScreenFile, UnusableScreen, decode
from rswt_bench.sources.lgwm_rows import INDEX_FOLDER, Span, UnreadableIndex, index_batches
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, replacing
from rswt_bench.utils.reporting import log, progress

from . import release
from .data_set import only_index
from .ranges import REQUEST_BYTES, Range, merged
from .retries import BadAnswer, Retries
from .transfer import TIMEOUT_SECONDS, TOO_SHORT, get_range, locate

_CONNECTIONS = 8
_REFUSALS = {400, 401, 403, 404, 410}
_PARQUET_MARK = b"PAR1"
_FIX = "Check your connection, or download the data set and name its folder with --data."


class HubCopy:
    def __init__(self, repository: str, revision: str | None) -> None:
        self._repository, self._retries = repository, Retries()
        fix = "No folder has that name either. Check --data and your connection; a private data set needs HF_TOKEN."
        listing = partial(_listing, repository, revision)
        self._revision, self._files = self._retries.run(listing, f"{repository} on the Hugging Face hub", fix)
        self._folder = release.downloads() / digest([constants.ENDPOINT, repository, self._revision])[:32]
        self._locations: dict[str, str] = {}
        self._locks = defaultdict[str, threading.Lock](threading.Lock)
        log.info(f"Reading {repository} at revision {self._revision[:12]}.")

    @property
    def origin(self) -> dict[str, str]:
        return {"kind": "hub", "repository": self._repository, "revision": self._revision}

    def index(self, name: str) -> Path:
        found = sorted(f for f in self._files if f.startswith(f"{INDEX_FOLDER}/") and f.endswith(f"/{name}"))
        file = only_index(found, name, self._repository)
        path = self._folder_of(file) / "index.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name("lock")):
            if not path.exists():
                log.info(f"Fetching {file}.")
            while not path.exists():
                self._retries.run(partial(self._extend_index, file, path), self._place(file), _FIX)
        return path

    def frames(self, spans: Collection[Span]) -> dict[Span, ScreenFile]:
        if absent := {span.shard for span in spans} - self._files:
            raise RswtError(f"{self._repository}: lacks {min(absent)}, which its index names. Check --data.")
        files = {span: ScreenFile(self._path_of(span)) for span in spans}
        missing = [span for span, file in files.items() if not _has_size(file.path, span.size)]
        if ranges := merged(missing):
            megabytes = sum(found.end - found.start for found in ranges) / 1e6
            kept = f" {len(files) - len(missing):,} more are here already." if len(files) > len(missing) else ""
            log.info(f"Fetching {len(missing):,} frames: {megabytes:,.1f} MB in {len(ranges):,} ranges.{kept}")
            self._fetch_all(ranges)
        return files

    def _fetch_all(self, ranges: list[Range]) -> None:
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            try:
                futures = [
                    pool.submit(self._retries.run, partial(self._fetch, found), self._place(found.shard), _FIX)
                    for found in ranges
                ]
                for future in progress(as_completed(futures), "Fetching frames", len(futures)):
                    future.result()
            except BaseException:
                self._retries.cancel()
                raise

    def _fetch(self, wanted: Range) -> None:
        data, size = self._get(wanted.shard, wanted.start, wanted.end)
        if size < wanted.end:
            raise BadAnswer(TOO_SHORT)
        for span in wanted.spans:
            frame = data[span.offset - wanted.start : span.end - wanted.start]
            try:
                decode(BytesIO(frame), span)
            except UnusableScreen:
                raise BadAnswer(f"what arrives for byte {span.offset:,} is not an image") from None
            with replacing(self._path_of(span)) as scratch:
                scratch.write_bytes(frame)

    def _extend_index(self, file: str, path: Path) -> None:
        growing = path.with_name("partial")
        # The last byte is asked for again, so that a range is left even if a kill came just before the renaming.
        start = max(growing.stat().st_size - 1, 0) if growing.exists() else 0
        data, size = self._get(file, start, start + REQUEST_BYTES)
        if not start and not data.startswith(_PARQUET_MARK):
            raise BadAnswer("what arrives is not a Parquet file")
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
        url = hf_hub_url(self._repository, file, repo_type="dataset", revision=self._revision)
        with self._locks[file]:
            location = self._locations[file] = self._locations.get(file) or locate(url)
        try:
            return get_range(location, start, end)
        except BadAnswer:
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


def _listing(repository: str, revision: str | None) -> tuple[str, set[str]]:
    """The commit that a revision stands for now, and its files."""
    try:
        info = HfApi().dataset_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
    except HFValidationError:
        raise RswtError(f"{repository}: is neither a folder nor a hub id. Check --data.") from None
    except (ValueError, TypeError, KeyError):
        raise BadAnswer("what arrives is not the hub's list of files") from None
    if not info.sha or not re.fullmatch(r"[0-9a-f]{40}", info.sha):
        raise BadAnswer("the server names no revision")
    return info.sha, {sibling.rfilename for sibling in info.siblings or ()}


def _has_size(path: Path, size: int) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_size == size
    return False
