"""The client of a chat model: its prices, and requests that are retried and held to the run's budget."""

import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget, Charge, CostEstimate
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.reporting import log

from .errors import TRANSIENT, RequestError
from .messages import Reply, Request, TokenCounts
from .settings import ModelSettings

if TYPE_CHECKING:
    from tenacity import RetryCallState

    from .connection import Connection

_BYTES_PER_TOKEN = 3.5
# What a request reserves for its input, as a multiple of what replies have shown, or at first of the estimate.
_MARGIN = 1.25
_FIRST_MARGIN = 4
_POSSIBLY_BILLED = ("timeout", "connection_lost", "garbled")
_MAX_STORED_BODY_LENGTH = 20_000


class Prices:
    """The cost of a model's requests in US dollars: at the user's prices, or else at those of genai-prices."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._max_input_tokens = 0
        self._max_ratio_to_estimate = 0.0

    @cached_property
    def source(self) -> str | None:
        """Where the prices come from, or None if they are unknown."""
        if self._settings.input_price is not None:
            return "settings"
        return None if self.cost(TokenCounts(1, 1)) is None else f"genai-prices {version('genai-prices')}"

    def check_known(self) -> None:
        if not self.source and not self._settings.provider.self_hosted:
            raise UsageError(
                f"The price of {self._settings.model} at {self._settings.endpoint.host} is unknown, so no budget can "
                "be kept. Give it in US dollars for a million tokens: --set input_price=N --set output_price=N."
            )

    def cost(self, tokens: TokenCounts) -> float | None:
        settings, owner = self._settings, self._settings.endpoint.owner
        if settings.input_price is not None and settings.output_price is not None:
            return (tokens.input * settings.input_price + tokens.output * settings.output_price) / 1e6
        # List prices apply only where OpenAI, Anthropic or Google itself answers.
        if owner is None or owner.name != owner.sdk:
            return None
        from genai_prices import Usage, calc_price

        with suppress(LookupError, ValueError):
            usage = Usage(input_tokens=tokens.input, output_tokens=tokens.output, cache_read_tokens=tokens.cached)
            # A model that the library lists without a price comes out at 0.
            return float(calc_price(usage, settings.model, provider_id=owner.name).total_price) or None
        return None

    def estimate(self, request: Request) -> CostEstimate:
        input_tokens = self._estimate_input(request)
        return CostEstimate(
            host=self._settings.endpoint.host,
            text=str(request),
            input_tokens=input_tokens,
            max_output_tokens=request.max_tokens,
            input_cost=self.cost(TokenCounts(input_tokens, 0)),
            max_cost=self.cost(TokenCounts(input_tokens, request.max_tokens)),
        )

    def reservation(self, request: Request) -> float | None:
        """The most that a request should cost. Models count images differently, so replies correct the estimate."""
        estimate = self._estimate_input(request)
        observed = max(self._max_input_tokens, self._max_ratio_to_estimate * estimate)
        input_tokens = round(_MARGIN * observed) if observed else _FIRST_MARGIN * estimate
        return self.cost(TokenCounts(input_tokens, request.max_tokens))

    def record(self, request: Request, tokens: TokenCounts) -> None:
        """Note how many input tokens a request really had, for later reservations."""
        self._max_input_tokens = max(self._max_input_tokens, tokens.input)
        self._max_ratio_to_estimate = max(self._max_ratio_to_estimate, tokens.input / self._estimate_input(request))

    def _estimate_input(self, request: Request) -> int:
        texts = [part for part in (*request.parts, request.system, str(request.schema or "")) if isinstance(part, str)]
        sizes = [part.size for part in request.parts if not isinstance(part, str)]
        image_tokens = sum(self._settings.provider.estimate_image_tokens(*size) for size in sizes)
        return round(len("".join(texts).encode()) / _BYTES_PER_TOKEN) + image_tokens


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
        self._paused_until = 0.0

    def connect(self) -> "Connection":
        """The connection, which the first call opens. For vLLM, that can start a server."""
        from .connection import CONNECTIONS

        model = self.settings.model
        with self._connecting:
            if not self._connection:
                if self.settings.has_unconfirmed_id:
                    log.warning(f"The id {model} is not confirmed by its maker. Change it with --set model=ID.")
                self._connection = CONNECTIONS[self.settings.provider.sdk](self.settings)
                log.info(f"Screens and actions go to {self.settings.endpoint.host}, for {model}.")
            return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def hide_secrets(self, text: str) -> str:
        return self.connect().secrets.hide(text)

    def ask(self, request: Request, budget: Budget | None, stop: threading.Event) -> Reply | Failure:
        """The reply, after any retries. Raises RswtError if the run cannot go on, and RunStopped once `stop` is set."""
        from tenacity import Retrying, retry_if_exception, wait_exponential_jitter

        connection = self.connect()
        backoff = wait_exponential_jitter(initial=0.5, max=30, jitter=0.25)

        def is_last_attempt(state: "RetryCallState") -> bool:
            # An address that has never answered is probably wrong, and gets one retry.
            is_wrong_address = _error_of(state).reason == "unreachable" and not connection.was_reached
            return state.attempt_number > self.settings.retries or (is_wrong_address and state.attempt_number > 1)

        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, RequestError) and error.reason in TRANSIENT),
            stop=is_last_attempt,
            wait=lambda state: _error_of(state).delay or backoff(state),
            sleep=stop.wait,  # type: ignore[arg-type]
            reraise=True,
        )
        try:
            with self._request_slots:
                return retrying(self._attempt, connection, request, budget, stop)
        except RequestError as error:
            artifacts = {"reply": error.body[:_MAX_STORED_BODY_LENGTH]} if error.body else {}
            return Failure(error.reason, self.hide_secrets(error.detail), artifacts=artifacts)

    def _attempt(
        self, connection: "Connection", request: Request, budget: Budget | None, stop: threading.Event
    ) -> Reply:
        """Send the request once. Its whole reservation is spent unless the real cost is known."""
        stop.wait(max(0, self._paused_until - time.monotonic()))
        max_cost = self.prices.reservation(request) if budget else None
        with budget.reserve(max_cost) if budget and max_cost else nullcontext(Charge(0)) as charge:
            try:
                if stop.is_set():
                    raise RunStopped
                reply = connection.send(request)
            except (RunStopped, RswtError):
                charge.dollars = 0
                raise
            except RequestError as error:
                if error.reason not in _POSSIBLY_BILLED:
                    charge.dollars = 0
                if error.reason == "rate_limited" and error.delay:
                    # The limit is the account's, so all requests wait.
                    self._paused_until = max(self._paused_until, time.monotonic() + error.delay)
                raise
            usage = dict(reply.usage)
            if reply.tokens:
                self.prices.record(request, reply.tokens)
                usage |= {"input_tokens": reply.tokens.input, "output_tokens": reply.tokens.output}
                if (cost := self.prices.cost(reply.tokens)) is not None:
                    usage["cost"] = charge.dollars = cost
            return replace(reply, usage=usage)


def _error_of(state: "RetryCallState") -> RequestError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, RequestError)
    return error
