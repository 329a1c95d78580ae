"""Downloading over HTTP: small files whole, and large ones in byte ranges, so that a kill loses little.

Requests go through the session of the hub's client, for its proxy and certificate settings. That client is an extra, so
it is imported only when a request is made. Its own downloads and retries do not serve here: they start again after a
kill, pause only one thread, and log a CDN's URL, which carries a signature. No message from here holds such a URL.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

from .errors import RswtError, require_extra
from .files import naming_errors
from .network import Retrier, RetryableError, requested_wait

if TYPE_CHECKING:
    from huggingface_hub.utils import httpx

T = TypeVar("T")

TRIES = 6
TIMEOUT_SECONDS = 30
# A cut connection or a kill loses at most this much of a request's work.
REQUEST_BYTES = 2 * 2**20
_MAX_WHOLE_FILE_BYTES = 16 * 2**20
# The hub counts requests in windows of five minutes.
_LONGEST_PAUSE_SECONDS = 600
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_TOO_SHORT = "the file is shorter than its index says"
_IGNORES_RANGES = "the server ignores requests for a byte range"
_RESUME = "What has arrived is kept, so the same command resumes from there."


class BadResponse(RetryableError):
    """A request that failed, or gave something other than was asked for."""


class Piece(NamedTuple):
    """Bytes that one call of `get` gives. It raises `BadResponse` if a retry may help."""

    size: int
    get: Callable[[], bytes]


class RemoteFile(NamedTuple):
    """A file to download, with the `path` that names it. `verify` says whether a copy on disk is whole and sound.

    The size of its last piece may be an estimate.
    """

    path: str
    pieces: Sequence[Piece]
    verify: Callable[[Path], bool]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


def in_ranges(get: Callable[[int, int], bytes], size: int, piece_bytes: int, first: int = 0) -> list[Piece]:
    """The pieces of `size` bytes from `first` on. `get` gives the bytes from a start up to an end."""
    bounds = [*range(first, first + size, piece_bytes), first + size]
    return [Piece(end - start, partial(get, start, end)) for start, end in pairwise(bounds)]


class Downloader:
    """Runs requests that share one rate limit. `fix` is what a user should do if one fails for good."""

    def __init__(self, fix: str) -> None:
        require_extra("hub", "huggingface_hub", "tenacity")
        self._fix = fix
        self._retrier = Retrier("The server", TRIES - 1)
        self._cancelled = threading.Event()

    def run(self, request: Callable[[], T], place: str) -> T:
        """What `request` returns, after retries if need be. `place` begins the message if it fails."""
        try:
            return self._retrier.run(partial(self._try, request, place), self._cancelled)
        except BadResponse as problem:
            raise RswtError(f"{place}: gave up after {TRIES} tries: {problem}. {self._fix} {_RESUME}") from None

    def download(self, file: RemoteFile, path: Path, unfinished: Path) -> None:
        """Add to `unfinished` until it is the whole file, and move it to `path`. A damaged one is begun anew."""
        for _ in range(TRIES):
            with naming_errors(unfinished), unfinished.open("ab") as stream:
                arrived, start = stream.tell(), 0
                for piece in file.pieces:
                    if arrived < start + piece.size:
                        # This drops a piece that a kill cut short, and puts the earlier ones on disk.
                        stream.truncate(start)
                        stream.write(self.run(piece.get, file.path))
                    start += piece.size
            if file.verify(unfinished):
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.replace(path)
                return
            unfinished.unlink()
        raise RswtError(f"{file.path}: gave up after {TRIES} tries: what arrives is damaged. {self._fix} {_RESUME}")

    def run_each(self, work: Callable[[T], object], values: Sequence[T], connections: int) -> Iterator[T]:
        """Call `work` on each value, on threads, and yield each that is done. A failure or Ctrl-C ends all of them."""
        with ThreadPoolExecutor(connections) as pool:
            try:
                futures = {pool.submit(work, value): value for value in values}
                for future in as_completed(futures):
                    future.result()
                    yield futures[future]
            except BaseException:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _try(self, request: Callable[[], T], place: str) -> T:
        """One try. A failure is a `BadResponse` if a retry may help, and an `RswtError` if not."""
        from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
        from huggingface_hub.utils import httpx

        if self._cancelled.is_set():
            raise CancelledError
        try:
            return request()
        except OfflineModeIsEnabled:
            raise RswtError(f"{place}: cannot be fetched while HF_HUB_OFFLINE is set. {self._fix}") from None
        except (HfHubHTTPError, httpx.HTTPStatusError) as error:
            raise self._refusal(error.response, place) from None
        except httpx.HTTPError as error:
            raise BadResponse(f"the connection failed with {type(error).__name__}") from None

    def _refusal(self, response: "httpx.Response", place: str) -> BadResponse | RswtError:
        from huggingface_hub.utils import parse_ratelimit_headers

        status = response.status_code
        if status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
            return RswtError(f"{place}: is missing or not open to you (HTTP {status}). {self._fix}")
        seconds, limit = requested_wait(response.headers), parse_ratelimit_headers(response.headers)
        if seconds is None and limit and not limit.remaining:
            seconds = limit.reset_in_seconds + 1
        if seconds and seconds > _LONGEST_PAUSE_SECONDS:
            return RswtError(f"{place}: the server asks for a wait of {seconds / 60:,.0f} minutes. Try then. {_RESUME}")
        problem = BadResponse(f"HTTP {status}")
        problem.delay = seconds
        problem.is_throttle = bool(seconds)
        return problem


def get_whole(url: str) -> bytes:
    """A small file."""
    with _response("GET", url) as response:
        return _body(response, _MAX_WHOLE_FILE_BYTES)


def locate(url: str) -> str:
    """Where requests for a file are redirected. Asking the hub once spares its rate limit a request for every range."""
    with _response("HEAD", url) as response:
        return urljoin(url, response.headers["Location"]) if response.has_redirect_location else url


def get_range(url: str, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end`, all of them."""
    with _response("GET", url, {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}) as response:
        sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status_code == HTTPStatus.OK and start == 0:
            # HTTP lets a server answer any range with the whole file. That will do if it lies within the range.
            data = _body(response, end, _IGNORES_RANGES)
            size = len(data)
        elif response.status_code == HTTPStatus.PARTIAL_CONTENT and sent:
            first, last, size = map(int, sent.groups())
            if (first, last + 1) != (start, min(end, size)):
                raise BadResponse("the server sends another byte range than was asked for")
            data = _body(response, end - start)
        else:
            # The body is left unread: it may be a whole shard.
            raise BadResponse(_IGNORES_RANGES)
    if len(data) < end - start:
        raise BadResponse(_TOO_SHORT if size < end else "the connection was cut")
    return data


@contextmanager
def _response(method: str, url: str, headers: dict[str, str] | None = None) -> Iterator["httpx.Response"]:
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import build_hf_headers

    # The hub alone gets the user's token. The session drops it from a request that is redirected to another origin.
    is_hub = urlsplit(url)[:2] == urlsplit(constants.ENDPOINT)[:2]
    identity = build_hf_headers(library_name="rswt-bench") if is_hub else {"User-Agent": "rswt-bench"}
    wants_file = method == "GET"
    with get_session().stream(
        method, url, headers=identity | (headers or {}), follow_redirects=wants_file, timeout=TIMEOUT_SECONDS
    ) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise BadResponse(_TOO_SHORT)
        if not response.has_redirect_location:
            response.raise_for_status()
        if wants_file and "html" in response.headers.get("Content-Type", ""):
            raise BadResponse("the server sends a web page in place of the file")
        yield response


def _body(response: "httpx.Response", limit: int, if_more: str = "the server sends more than was asked for") -> bytes:
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            raise BadResponse(if_more)
    return bytes(data)
