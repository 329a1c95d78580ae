"""The client of a chat model: requests that are retried, and held to the run's budget."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget, Charge
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

from .errors import TRANSIENT, RequestError
from .messages import Reply, Request
from .presets import ENDED
from .prices import Prices
from .sdks import open_connection
from .settings import ModelSettings

if TYPE_CHECKING:
    from tenacity import RetryCallState

    from .sdks.connection import Connection

T = TypeVar("T")

# Limits are counted by the minute, and most hosts do not say how long to wait. So all requests pause, ever longer.
THROTTLE_SECONDS = (5, 10, 20, 40, 60)
_POSSIBLY_BILLED = ("timeout", "connection_lost", "garbled")
_MAX_STORED_BODY_LENGTH = 20_000


class RunStopped(Exception):
    """A request that was not sent, since the run is ending."""


class ChatClient:
    """The client of one model, for any thread. It needs no key, server or SDK until it connects."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.prices = Prices(settings)
        self._connection: Connection | None = None
        self._connecting = threading.Lock()
        self._request_slots = threading.Semaphore(settings.concurrency)
        self._pausing = threading.Lock()
        self._paused_until = 0.0
        self._pauses_in_a_row = 0

    def connect(self) -> "Connection":
        """The connection, which the first call opens. For vLLM, that can start a server."""
        settings = self.settings
        with self._connecting:
            if not self._connection:
                if ended := ENDED.get((settings.provider.name, settings.model)):
                    if ended.is_retired and settings.endpoint.is_official:
                        raise RswtError(ended.availability)
                    log.warning(ended.availability)
                self._connection = open_connection(settings)
                log.info(f"Screens and actions go to {settings.endpoint.host}, for {settings.model}.")
            return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def hide_secrets(self, text: str) -> str:
        return self.connect().secrets.hide(text)

    def ask(self, request: Request, budget: Budget | None, stop: threading.Event) -> Reply | Failure:
        """The reply, after any retries. Raises RswtError if the run cannot go on, and RunStopped once `stop` is set."""
        try:
            with self._request_slots:
                return self._retry(partial(self._send, request, budget, stop), stop)
        except RequestError as error:
            artifacts = {"reply": error.body[:_MAX_STORED_BODY_LENGTH]} if error.body else {}
            return Failure(error.reason, self.hide_secrets(error.detail), artifacts=artifacts)

    def retried(self, sdk_call: Callable[[], T]) -> T:
        """What a call that is free and safe to repeat returns, after any retries. Raises RswtError."""
        try:
            return self._retry(partial(self.connect().call, sdk_call), threading.Event())
        except RequestError as error:
            raise RswtError(f"{error.detail} Run the same command again to go on.") from None

    def _retry(self, attempt: Callable[[], T], stop: threading.Event) -> T:
        from tenacity import Retrying, retry_if_exception, wait_exponential_jitter

        connection = self.connect()
        backoff = wait_exponential_jitter(initial=0.5, max=30, jitter=0.25)

        def is_last_attempt(state: "RetryCallState") -> bool:
            # An address that has never answered is probably wrong, and gets one retry.
            is_wrong_address = _error_of(state).reason == "unreachable" and not connection.was_reached
            return state.attempt_number > self.settings.retries or (is_wrong_address and state.attempt_number > 1)

        def wait(state: "RetryCallState") -> float:
            error = _error_of(state)
            if error.is_throttle and error.delay != 0:
                return self._pause_all(error.delay)
            # After "Retry-After: 0" too, or every attempt would be used up at once.
            return error.delay or backoff(state)

        def after_any_pause() -> T:
            while (seconds := self._paused_until - time.monotonic()) > 0 and not stop.wait(seconds):
                pass
            result = attempt()
            # A reply that was already on its way when a pause began does not show that the throttle is over.
            if self._paused_until <= time.monotonic():
                self._pauses_in_a_row = 0
            return result

        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, RequestError) and error.reason in TRANSIENT),
            stop=is_last_attempt,
            wait=wait,
            sleep=stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        return retrying(after_any_pause)

    def _pause_all(self, delay: float | None) -> float:
        """Pause every request, since the limit is the account's, and return the seconds that are left of the pause."""
        with self._pausing:
            now = time.monotonic()
            if delay:
                self._paused_until = max(self._paused_until, now + delay)
            elif self._paused_until <= now:
                seconds = THROTTLE_SECONDS[min(self._pauses_in_a_row, len(THROTTLE_SECONDS) - 1)]
                self._paused_until, self._pauses_in_a_row = now + seconds, self._pauses_in_a_row + 1
                log.warning(f"{self.settings.endpoint.host} is busy, so all requests wait for {seconds:g} s.")
            return self._paused_until - now

    def _send(self, request: Request, budget: Budget | None, stop: threading.Event) -> Reply:
        """Send the request once. Its whole reservation is spent unless the real cost is known."""
        max_cost = None
        if budget:
            # A reply may have shown a tier that has no price.
            self.prices.check_known()
            max_cost = self.prices.reservation(request)
        with budget.reserve(max_cost) if budget and max_cost else nullcontext(Charge(0)) as charge:
            try:
                if stop.is_set():
                    raise RunStopped
                reply = self.connect().send(request)
            except (RunStopped, RswtError):
                charge.dollars = 0
                raise
            except RequestError as error:
                if error.reason not in _POSSIBLY_BILLED:
                    charge.dollars = 0
                raise
            self.prices.record(request, reply)
            usage = self.prices.usage_of(reply)
            charge.dollars = usage.get("cost", charge.dollars)
            return replace(reply, usage=usage)


def _error_of(state: "RetryCallState") -> RequestError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, RequestError)
    return error
