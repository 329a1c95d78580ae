"""Bounded retries, for threads that share one rate limit."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx, parse_ratelimit_headers

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

T = TypeVar("T")

BACKOFF_SECONDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
# The hub counts requests in windows of five minutes.
_LONGEST_WAIT_SECONDS = 600
_WORTH_A_MESSAGE_SECONDS = 5
_PASSING_STATUSES = {408, 429}
_GO_ON = "What has arrived is kept, so the same command goes on from there."


class BadAnswer(Exception):
    """An answer that is not what was asked for, and may be right the next time."""


class Retries:
    """When a server asks one thread to wait, all of them wait."""

    def __init__(self) -> None:
        self._lock, self._cancelled = threading.Lock(), threading.Event()
        self._paused_until = 0.0

    def cancel(self) -> None:
        """End every wait, now and later."""
        self._cancelled.set()

    def run(self, attempt: Callable[[], T], place: str, fix: str) -> T:
        """No message holds a URL, since a CDN's carries a signature."""
        for backoff in (0.0, *BACKOFF_SECONDS):
            self._wait(backoff, place)
            try:
                return attempt()
            except OfflineModeIsEnabled:
                raise RswtError(f"{place}: cannot be fetched while HF_HUB_OFFLINE is set. {fix}") from None
            except (HfHubHTTPError, httpx.HTTPStatusError) as error:
                status = error.response.status_code
                problem = f"HTTP {status}"
                if status < 500 and status not in _PASSING_STATUSES:
                    raise RswtError(f"{place}: is missing or not open to you ({problem}). {fix}") from None
                self._pause(_asked_wait(error.response.headers), place)
            except httpx.HTTPError as error:
                problem = f"the connection failed with {type(error).__name__}"
            except BadAnswer as error:
                problem = str(error)
        raise RswtError(f"{place}: gave up after {len(BACKOFF_SECONDS) + 1} tries: {problem}. {fix} {_GO_ON}")

    def _wait(self, backoff: float, place: str) -> None:
        earliest = time.monotonic() + backoff
        while not self._cancelled.is_set():
            left = max(earliest, self._paused_until) - time.monotonic()
            if left <= 0:
                return
            self._cancelled.wait(left)
        raise RswtError(f"{place}: the download was stopped. {_GO_ON}")

    def _pause(self, seconds: float, place: str) -> None:
        if seconds > _LONGEST_WAIT_SECONDS:
            raise RswtError(f"{place}: the server asks for a wait of {seconds / 60:,.0f} minutes. Try then. {_GO_ON}")
        with self._lock:
            now = time.monotonic()
            if seconds >= _WORTH_A_MESSAGE_SECONDS and self._paused_until <= now:
                log.warning(f"Waiting {seconds:.0f} s, as the server asks.")
            self._paused_until = max(self._paused_until, now + seconds)


def _asked_wait(headers: Mapping[str, str]) -> float:
    """`Retry-After` holds seconds or a date. The hub itself tells in `RateLimit` when its window ends."""
    asked = headers.get("Retry-After", "").strip()
    with suppress(ValueError):
        return float(asked) if asked.replace(".", "").isdecimal() else _seconds_until(asked)
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds + 1 if limit and not limit.remaining else 0


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()
