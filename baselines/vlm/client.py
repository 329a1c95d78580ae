"""The client of a chat model: requests that are retried, and held to the run's budget."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget, Charge
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.network import Retrier
from rswt_bench.utils.reporting import log

from .messages import Reply, Request, RequestError
from .prices import Prices
from .settings import ModelSettings

if TYPE_CHECKING:
    from .connection import Connection

T = TypeVar("T")

_POSSIBLY_BILLED = ("timeout", "connection_lost", "garbled")
_MAX_STORED_BODY_LENGTH = 20_000


class ChatClient:
    """The client of one model, for any thread. It needs no key, server or SDK until it connects."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.prices = Prices(settings)
        self._connection: Connection | None = None
        self._connecting = threading.Lock()
        self._request_slots = threading.Semaphore(settings.concurrency)
        self._retrier = Retrier(settings.endpoint.host, settings.retries)

    def connect(self) -> "Connection":
        """The connection, which the first call opens. For vLLM, that can start a server."""
        settings = self.settings
        with self._connecting:
            if not self._connection:
                if ended := settings.ended_preset:
                    if settings.endpoint.official and not ended.replaced_by:
                        raise RswtError(ended.availability)
                    log.warning(ended.availability)
                sdk_module = import_module(f".{settings.provider.sdk}_sdk", __package__)
                self._connection = sdk_module.SdkConnection(settings)
                log.info(f"Screens and actions go to {settings.endpoint.host}, for {settings.model}.")
            return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def ask(self, request: Request, budget: Budget | None, stop: threading.Event) -> Reply | Failure:
        """The reply, after any retries. Raises RswtError if the run cannot go on, or CancelledError after `stop`."""
        try:
            with self._request_slots:
                return self._retrier.run(partial(self._send, request, budget, stop), stop)
        except RequestError as error:
            artifacts = {"reply": error.body[:_MAX_STORED_BODY_LENGTH]} if error.body else {}
            return Failure(error.reason, error.detail, artifacts=artifacts)

    def retried(self, sdk_call: Callable[..., T], *arguments: object) -> T:
        """What a call that is free and safe to repeat returns, after any retries. Raises RswtError."""
        try:
            return self._retrier.run(partial(self.connect().call, sdk_call, *arguments), threading.Event())
        except RequestError as error:
            raise RswtError(f"{error.detail} Run the same command again to go on.") from None

    def _send(self, request: Request, budget: Budget | None, stop: threading.Event) -> Reply:
        """Send the request once. Its whole reservation is spent unless the real cost is known."""
        connection = self.connect()
        if budget:
            # A reply may have shown a tier that has no price.
            self.prices.check_known()
        with budget.reserve(self.prices.reservation(request)) if budget else nullcontext(Charge(0)) as charge:
            try:
                if stop.is_set():
                    raise CancelledError
                reply = connection.send(request)
            except (CancelledError, RswtError, RequestError) as error:
                if not (isinstance(error, RequestError) and error.reason in _POSSIBLY_BILLED):
                    charge.dollars = 0
                raise
            self.prices.record(request, reply)
            usage = self.prices.usage_of(reply)
            charge.dollars = usage.get("cost", charge.dollars)
            return replace(reply, usage=usage)
