"""HTTP requests for whole files and byte ranges, with retries that respect the server's rate limit.

Requests go through the hub client's session, for its proxy and certificate settings. No message holds a CDN's URL,
which carries a signature.
"""

import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

from huggingface_hub import constants, get_session
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, httpx, parse_ratelimit_headers
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import naming_errors
from rswt_bench.utils.hub import TIMEOUT_SECONDS, describe_failure
from rswt_bench.utils.reporting import log

T = TypeVar("T")
V = TypeVar("V")
# From a range's start and end, its bytes and the size of the whole file.
GetRange = Callable[[int, int], tuple[bytes, int]]

TRIES, FIRST_BACKOFF_SECONDS = 7, 0.25
TOO_SHORT = "the file is shorter than its index says"
# The hub counts requests in windows of five minutes.
_LONGEST_PAUSE_SECONDS = 600
_ANNOUNCED_PAUSE_SECONDS = 5
_RETRIED_CLIENT_ERRORS = {408, 429}
_MAX_WHOLE_FILE_BYTES = 16 * 2**20
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")
_IGNORES_RANGES = "the server ignores requests for a byte range"
_RESUME = "What has arrived is kept, so the same command resumes from there."


class BadResponse(Exception):
    """A request that failed, or gave something other than was asked for, and may succeed on a retry."""


class RemoteFile(NamedTuple):
    """A file of about `size` bytes to download, with the `path` that names it.

    `advance` makes one request, adds its bytes to the unfinished file that it is given, and says whether all have
    arrived. It raises `BadResponse` if a retry may help. `verify` says whether a copy on disk is whole and sound.
    """

    path: str
    size: int
    advance: Callable[[Path], bool]
    verify: Callable[[Path], bool]


class Downloader:
    """Runs requests that share one rate limit: when the server asks one of them to wait, all of them wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._cancelled = threading.Event()

    def _sleep(self, seconds: float) -> None:
        if self._cancelled.wait(seconds):
            raise CancelledError

    def run(self, request: Callable[[], T], place: str, fix: str) -> T:
        """What `request` returns, after retries if need be. `place` and `fix` go into the message if it fails."""

        def attempt() -> T:
            self._sleep(0)
            while (seconds := self._paused_until - time.monotonic()) > 0:
                self._sleep(seconds)
            return self._send(request, place, fix)

        retrying = Retrying(
            retry=retry_if_exception_type(BadResponse),
            stop=stop_after_attempt(TRIES),
            wait=wait_exponential(multiplier=FIRST_BACKOFF_SECONDS),
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retrying(attempt)
        except BadResponse as problem:
            raise RswtError(f"{place}: gave up after {TRIES} tries: {problem}. {fix} {_RESUME}") from None

    def download(self, file: RemoteFile, unfinished: Path, fix: str) -> None:
        """Add to `unfinished` until it is the whole file, and sound. A damaged one is begun anew."""
        for _ in range(TRIES):
            with naming_errors(unfinished):
                while not self.run(partial(file.advance, unfinished), file.path, fix):
                    pass
            if file.verify(unfinished):
                return
            unfinished.unlink()
        raise RswtError(f"{file.path}: gave up after {TRIES} tries: what arrives is damaged. {fix} {_RESUME}")

    def run_each(self, work: Callable[[V], object], values: Sequence[V], connections: int) -> Iterator[V]:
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

    def _send(self, request: Callable[[], T], place: str, fix: str) -> T:
        """One try. A failure is a `BadResponse` if a retry may help, and an `RswtError` if not."""
        try:
            return request()
        except OfflineModeIsEnabled:
            raise RswtError(f"{place}: cannot be fetched while HF_HUB_OFFLINE is set. {fix}") from None
        except (HfHubHTTPError, httpx.HTTPStatusError) as error:
            status = error.response.status_code
            if status < 500 and status not in _RETRIED_CLIENT_ERRORS:
                raise RswtError(f"{place}: is missing or not open to you ({describe_failure(error)}). {fix}") from None
            self._pause(_requested_wait(error.response.headers), place)
            raise BadResponse(describe_failure(error)) from None
        except httpx.HTTPError as error:
            raise BadResponse(f"the connection failed with {describe_failure(error)}") from None

    def _pause(self, seconds: float, place: str) -> None:
        if seconds > _LONGEST_PAUSE_SECONDS:
            raise RswtError(f"{place}: the server asks for a wait of {seconds / 60:,.0f} minutes. Try then. {_RESUME}")
        with self._lock:
            now = time.monotonic()
            if seconds >= _ANNOUNCED_PAUSE_SECONDS and self._paused_until <= now:
                log.warning(f"Waiting {seconds:.0f} s, as the server asks.")
            self._paused_until = max(self._paused_until, now + seconds)


def _requested_wait(headers: Mapping[str, str]) -> float:
    """Seconds to wait. `Retry-After` holds seconds or a date, and the hub's `RateLimit` says when its window ends."""
    retry_after = headers.get("Retry-After", "").strip()
    with suppress(ValueError):
        if retry_after.replace(".", "").isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds + 1 if limit and not limit.remaining else 0


def get_whole(url: str) -> bytes:
    """A small file."""
    with _response(url, {}) as response:
        return _body(response, _MAX_WHOLE_FILE_BYTES)


def get_verified(url: str, sha256: str, fix: str) -> bytes:
    """A small file whose checksum is known. Any other content was damaged on its way, and is retried."""

    def request() -> bytes:
        data = get_whole(url)
        if hashlib.sha256(data).hexdigest() != sha256:
            raise BadResponse("what arrives does not match the published checksum")
        return data

    return Downloader().run(request, url, fix)


def locate(url: str) -> str:
    """Where the hub redirects requests for a file. Asking once spares its rate limit a request for every range."""
    response = get_session().head(url, headers=_headers(url), follow_redirects=False, timeout=TIMEOUT_SECONDS)
    if response.has_redirect_location:
        return urljoin(url, response.headers["Location"])
    response.raise_for_status()
    return url


def get_range(url: str, start: int, end: int) -> tuple[bytes, int]:
    """The bytes from `start` up to `end` or the end of the file, and the file's size."""
    with _response(url, {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}) as response:
        if response.status_code == HTTPStatus.OK and start == 0:
            # HTTP lets a server answer any range with the whole file. That will do if it lies within the range.
            data = _body(response, end, _IGNORES_RANGES)
            return data, len(data)
        sent = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if response.status_code != HTTPStatus.PARTIAL_CONTENT or not sent:
            # The body is left unread: it may be a whole shard.
            raise BadResponse(_IGNORES_RANGES)
        first, last, size = map(int, sent.groups())
        if (first, last + 1) != (start, min(end, size)):
            raise BadResponse("the server sends another byte range than was asked for")
        data = _body(response, last + 1 - first)
    if len(data) != last + 1 - first:
        raise BadResponse("the connection was cut")
    return data, size


def in_pieces(get: GetRange, size: int, piece_bytes: int) -> Callable[[Path], bool]:
    """The `advance` of a file of exactly `size` bytes. It asks for no byte past the end."""

    def advance(unfinished: Path) -> bool:
        with unfinished.open("ab") as stream:
            if (start := stream.tell()) < size:
                stream.write(exact_range(get, start, min(start + piece_bytes, size)))
            return stream.tell() >= size

    return advance


def exact_range(get: GetRange, start: int, end: int) -> bytes:
    data, size = get(start, end)
    if size < end:
        raise BadResponse(TOO_SHORT)
    return data


@contextmanager
def _response(url: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
    # The session drops the token from a request that is redirected to another origin.
    headers = _headers(url) | headers
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise BadResponse(TOO_SHORT)
        response.raise_for_status()
        if "html" in response.headers.get("Content-Type", ""):
            raise BadResponse("the server sends a web page in place of the file")
        yield response


def _headers(url: str) -> dict[str, str]:
    """The hub alone gets its client's usual headers, which hold the user's token."""
    if urlsplit(url)[:2] == urlsplit(constants.ENDPOINT)[:2]:
        return build_hf_headers(library_name="rswt-bench")
    return {"User-Agent": "rswt-bench"}


def _body(response: httpx.Response, max_bytes: int, if_more: str = "the server sends more than was asked for") -> bytes:
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > max_bytes:
            raise BadResponse(if_more)
    return bytes(data)
