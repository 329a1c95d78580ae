"""What every client of a server needs: whether the server is on this machine, and retries that respect its limits."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from ipaddress import ip_address
from typing import Any, TypeVar

from .reporting import log

T = TypeVar("T")

FIRST_BACKOFF_SECONDS = 0.5
# Limits are counted by the minute, and most hosts do not say how long to wait. So all requests pause, ever longer.
THROTTLE_SECONDS = (5, 10, 20, 40, 60)
_LONGEST_BACKOFF_SECONDS = 30
_ANNOUNCED_PAUSE_SECONDS = 5


def is_loopback(host: str | None) -> bool:
    """Whether a host is `localhost` or a loopback address. No name is resolved, since others can change the answer."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_from_web_page(headers: Mapping[str, str]) -> bool:
    """Whether a browser sent a request for a page, by the headers that no page can leave out."""
    return "origin" in headers or headers.get("sec-fetch-site", "none") != "none"


def requested_wait(headers: Mapping[str, str]) -> float | None:
    """The longest wait, in seconds, that a response's headers ask for. `Retry-After` is a number or a date."""
    waits = []
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            waits.append(float(headers.get(name, "")) / per_second)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        waits.append(max(until.timestamp() - time.time(), 0))
    return max((seconds for seconds in waits if 0 <= seconds < math.inf), default=None)


class RetryableError(Exception):
    """A failed request that may succeed if it is sent again.

    `delay` is the wait that the server asks for, in seconds. It `is_throttle` if the server is too busy for any
    request, and not only for this one. `max_retries` is for a failure that deserves fewer retries than others.
    """

    delay: float | None = None
    is_throttle: bool = False
    max_retries: float = math.inf


class Retrier:
    """Retries the requests that any threads make to one `server`. When it throttles one of them, all of them wait."""

    def __init__(self, server: str, retries: int) -> None:
        self._server = server
        self._retries = retries
        self._lock = threading.Lock()
        self._paused_until = 0.0
        self._pauses_in_a_row = 0

    def run(self, attempt: Callable[[], T], stop: threading.Event) -> T:
        """What `attempt` returns, after retries of a `RetryableError`. The last error is raised as it is.

        Setting `stop` ends every wait. `attempt` is still called then, so it should look at `stop` and raise.
        """
        # It comes with the extras that make requests.
        from tenacity import Retrying, retry_if_exception_type, wait_exponential_jitter

        backoff = wait_exponential_jitter(
            FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS, jitter=FIRST_BACKOFF_SECONDS / 2
        )

        def is_last_attempt(state: Any) -> bool:
            error: RetryableError = state.outcome.exception()
            return bool(state.attempt_number > min(self._retries, error.max_retries))

        def seconds_to_wait(state: Any) -> float:
            error: RetryableError = state.outcome.exception()
            if error.is_throttle and error.delay != 0:
                return self._pause_all(error.delay)
            # After "Retry-After: 0" too, or every attempt would be used up at once.
            return error.delay or backoff(state)

        retrying = Retrying(
            retry=retry_if_exception_type(RetryableError),
            stop=is_last_attempt,
            wait=seconds_to_wait,
            sleep=stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        return retrying(lambda: self._after_any_pause(attempt, stop))

    def _after_any_pause(self, attempt: Callable[[], T], stop: threading.Event) -> T:
        while (seconds := self._paused_until - time.monotonic()) > 0 and not stop.is_set():
            stop.wait(seconds)
        result = attempt()
        # An answer that was already on its way when a pause began does not show that the throttle is over.
        if self._paused_until <= time.monotonic():
            self._pauses_in_a_row = 0
        return result

    def _pause_all(self, delay: float | None) -> float:
        """Pause every request, since the limit is the account's, and return the seconds that are left of the pause."""
        with self._lock:
            now = time.monotonic()
            is_new = self._paused_until <= now
            if delay:
                self._paused_until = max(self._paused_until, now + delay)
            elif is_new:
                self._paused_until = now + THROTTLE_SECONDS[min(self._pauses_in_a_row, len(THROTTLE_SECONDS) - 1)]
                self._pauses_in_a_row += 1
            seconds = self._paused_until - now
        if is_new and (not delay or delay >= _ANNOUNCED_PAUSE_SECONDS):
            log.warning(f"{self._server} is busy, so all requests wait for {seconds:.3g} s.")
        return seconds
