"""Asking one model, from any thread: with bounded retries, within the budget, and with its key kept out of sight."""

import re
import threading
import time
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from importlib import import_module
from urllib.parse import urlsplit

import httpx2
from pydantic import TypeAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential_jitter

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget, Charge
from rswt_bench.detectors.secrets import HIDDEN, Secrets
from rswt_bench.utils.errors import RswtError, describe_exception
from rswt_bench.utils.reporting import log

from .batch import Stopped
from .exchange import TRANSIENT, Reply, Request
from .prices import Prices
from .settings import ModelSettings
from .trouble import Trouble, from_response, without_response
from .vllm_server import vllm_address

_BACKOFF = wait_exponential_jitter(initial=0.5, max=30, jitter=0.25)
_KEPT_CHARACTERS = 20_000
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_REPLY = TypeAdapter(Reply)


@dataclass(frozen=True)
class Answered:
    reply: Reply
    usage: dict[str, float]


class Client:
    def __init__(self, settings: ModelSettings, prices: Prices) -> None:
        self._settings, self._prices, self._endpoint = settings, prices, settings.endpoint
        self._last = threading.local()
        self._reached, self._quiet_until = False, 0.0
        key = self._key = self._endpoint.key(required=bool(settings.api_key_env))
        self.secrets = Secrets({"api_key": key or ""})
        sdk = import_module(f".sdks.{settings.provider.sdk}", __package__)
        with ExitStack() as resources:
            url = self._endpoint.url or resources.enter_context(vllm_address(settings, key, self.secrets))
            # With a client of our own, no redirect carries a key away, and every SDK's failures read alike.
            http = httpx2.Client(
                limits=httpx2.Limits(),
                event_hooks={"response": [self._keep]},
                follow_redirects=False,
                trust_env=urlsplit(url).hostname not in _THIS_MACHINE,  # a proxy could not reach it
            )
            self._send = sdk.connect(settings, url, key, resources.enter_context(http))
            self.close = resources.pop_all().close
        log.info(f"Screens and actions go to {self._endpoint.host}, for {settings.model}.")

    def ask(self, request: Request, budget: Budget | None, stop: threading.Event) -> Answered | Failure:
        """Raises RswtError if the run cannot go on. Once `stop` is set, nothing more is sent."""

        def pause(seconds: float) -> None:
            stop.wait(seconds)

        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Trouble) and error.reason in TRANSIENT),
            stop=self._has_tried_enough,
            wait=lambda state: _trouble_of(state).delay or _BACKOFF(state),
            sleep=pause,
            reraise=True,
        )
        try:
            return retrying(self._attempt, request, budget, stop)
        except Trouble as trouble:
            artifacts = {"reply": trouble.body[:_KEPT_CHARACTERS]} if trouble.body else {}
            return Failure(trouble.reason, self.secrets.hide(trouble.detail), artifacts=artifacts)

    def _has_tried_enough(self, state: RetryCallState) -> bool:
        is_wrong_address = _trouble_of(state).reason == "unreachable" and not self._reached
        return state.attempt_number > self._settings.retries or (is_wrong_address and state.attempt_number > 1)

    def _attempt(self, request: Request, budget: Budget | None, stop: threading.Event) -> Answered:
        stop.wait(max(0, self._quiet_until - time.monotonic()))
        ceiling = self._prices.ceiling(request) if budget else None
        with budget.reserve(ceiling) if budget and ceiling else nullcontext(Charge(0)) as charge:
            if stop.is_set():
                charge.dollars = 0
                raise Stopped
            try:
                reply, seconds = self._exchange(request)
            except (Trouble, RswtError) as error:
                if not (isinstance(error, Trouble) and error.may_be_billed):
                    charge.dollars = 0
                raise
            usage = {"seconds": seconds}
            if tokens := reply.tokens:
                self._prices.learn(request, tokens)
                usage |= {"input_tokens": tokens.input, "output_tokens": tokens.output}
                if (cost := self._prices.cost(tokens)) is not None:
                    usage["cost"] = charge.dollars = cost
            return Answered(reply, usage)

    def _exchange(self, request: Request) -> tuple[Reply, float]:
        self._last.response = None
        try:
            # The SDKs pass on whatever types a server sends.
            reply = _REPLY.validate_python(vars(self._send(request)))
            return reply, round(self._last.response.elapsed.total_seconds(), 3)
        except Exception as error:
            problem = self._explain(error, self._last.response)
        if isinstance(problem, Trouble) and problem.reason == "rate_limited" and problem.delay:
            # The limit is the account's, so all requests wait.
            self._quiet_until = max(self._quiet_until, time.monotonic() + problem.delay)
        raise problem

    def _keep(self, response: httpx2.Response) -> None:
        self._reached = True
        response.read()
        self._last.response = response

    def _explain(self, error: Exception, response: httpx2.Response | None) -> Trouble | RswtError:
        if response is not None:
            body = self.secrets.hide(response.text.replace("\\/", "/"))
            if self._key:
                # Even a key that is too short to hide everywhere.
                body = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", HIDDEN, body)
            return from_response(response.status_code, response.headers, body, self._endpoint)
        for cause in (error, error.__cause__):
            if isinstance(cause, httpx2.HTTPError):
                return without_response(cause, self._endpoint, self._settings.timeout)
        return RswtError(f"The request could not be made. {self.secrets.hide(describe_exception(error))}")


def _trouble_of(state: RetryCallState) -> Trouble:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Trouble)
    return error
