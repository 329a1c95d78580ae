"""What the connections through all SDKs share: keeping a key to its host, sending once, and reading a failure.

A failure either is retried, or fails its item, or stops the run. No text leaves a connection with a secret in it.
"""

import json
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import httpx2
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from rswt_bench.detectors.settings import HIDDEN, Secrets
from rswt_bench.utils.errors import RswtError, describe_exception, require_extra
from rswt_bench.utils.network import requested_wait

from .messages import Reply, Request, RequestError
from .providers import Endpoint
from .settings import ModelSettings
from .vllm_server import vllm_url

T = TypeVar("T")
# A request as JSON values, in its SDK's own terms.
Body = dict[str, Any]
BatchEnd = Literal["done", "expired", "cancelled", "failed", "queue_full"]

# The SDKs insist on a key, and would otherwise take one from the environment.
NO_KEY = "no-key"
_REPLY = TypeAdapter(Reply)
_PASSING_STOPS = ("finish_reason error", "finish_reason abort")
_THROTTLES = (402, 429, 503, 529)
_MAX_DELAY_SECONDS = 120
_MAX_QUOTED_LENGTH = 400

_NO_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|credit balance is too low"
    r"|API usage limits|PerDay|spending cap|credits are depleted|Arrearage|FreeTierOnly"
)
# DashScope words its limit on tokens a minute as OpenAI words an empty account.
_DASHSCOPE_THROTTLE = "#token-limit"
# OpenRouter's words for a model that exists.
_NO_BACKEND = "can handle the requested parameters"
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (?:not valid|expired)")
_MODERATED = re.compile(
    r"data_?inspection_?failed|content_policy_violation|content_filter|invalid_prompt|moderation", re.I
)
# A gateway that has begun its response can report an error only in the body.
_STATUS_IN_BODY = re.compile(r'"error"\s*:\s*\{[^{}]{0,2000}"code"\s*:\s*([45]\d\d)\b')
_DELAY_IN_BODY = re.compile(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')
_ADVICE = {
    r"response_?format|json_?schema|output_config|structured_?outputs?|mime_?type": (
        "If it takes no JSON schema, or your organisation forbids one, add --set schema=false."
    ),
    r"logprob": "If it gives no logprobs, use readout=rating. If it gives fewer, lower top_logprobs.",
    r"context|too (?:long|large)|max.model.len|exceeds": "Lower max_tokens, or shrink the screens with max_side.",
    r"image|vision|multi.?modal": "The model and its server must take two images in one request.",
}


class EndedBatch(NamedTuple):
    """The `answers` of a batch by request id, and `why` it ended as it did, in a sentence.

    `end` is also why a request with no answer was not run. In a batch that is `done`, every request has an answer, so
    a missing one was lost in the download.
    """

    answers: dict[str, Reply | RequestError]
    end: BatchEnd
    why: str
    is_cut_short: bool = False  # whether the provider counts more answers than came


class Connection(ABC):
    """An HTTP client for one model, which any thread may use. A subclass translates to and from one SDK.

    Methods that begin with `batch_` make plain SDK calls. Run them through `call`.
    """

    max_batch_bytes: ClassVar[int] = 100 * 10**6
    _http_client: ClassVar[type[httpx2.Client]] = httpx2.Client

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        endpoint = settings.endpoint
        self._key = endpoint.key()
        if settings.provider.cloud == "bedrock" and not self._key:
            require_extra("bedrock", "botocore")
        self._thread_state = threading.local()
        self.secrets = Secrets({"api_key": self._key or ""})
        self._was_reached = False
        with ExitStack() as resources:
            url = endpoint.url or resources.enter_context(vllm_url(settings, self._key, self.secrets))
            self._origin = httpx2.URL(url).join("/")
            # With a client of our own, no redirect carries a key away, and every SDK's failures read alike.
            http = self._http_client(
                limits=httpx2.Limits(),
                event_hooks={"request": [self._check_origin], "response": [self._record_response]},
                follow_redirects=False,
                trust_env=not endpoint.is_on_this_machine,  # a proxy could not reach it
            )
            self._open_sdk(url, self._key, resources.enter_context(http))
            self.close = resources.pop_all().close

    @abstractmethod
    def _open_sdk(self, url: str, key: str | None, http: httpx2.Client) -> None: ...

    @abstractmethod
    def body(self, request: Request) -> Body: ...

    @abstractmethod
    def _send_body(self, body: Body) -> Reply: ...

    def batch_prepare(self, bodies: Mapping[str, Body]) -> Any:
        """Do what is free and may be repeated, and return what `batch_create` needs."""
        return bodies

    @abstractmethod
    def batch_create(self, prepared: Any, tag: str) -> str:
        """Start a batch, and return its id."""

    @abstractmethod
    def batch_find(self, tag: str, count: int, since: float) -> list[str]:
        """The ids of the batches that could be the one with this tag and size, the oldest first."""

    @abstractmethod
    def batch_result(self, batch_id: str) -> EndedBatch | None:
        """None until the batch has ended."""

    def send(self, request: Request) -> Reply:
        """The reply, with its seconds as usage. Raises RequestError, or RswtError if the run cannot go on."""
        reply = self.call(lambda: self._checked(self._send_body(self.body(request))))
        if isinstance(reply, RequestError):
            raise reply
        return replace(reply, usage={"seconds": round(self._thread_state.response.elapsed.total_seconds(), 3)})

    def call(self, sdk_call: Callable[..., T], *arguments: object) -> T:
        """What an SDK call returns. Raises RequestError, or RswtError if the run cannot go on."""
        self._thread_state.response = None
        try:
            return sdk_call(*arguments)
        except Exception as error:
            problem = self._classify(error, self._thread_state.response)
        # Raised out here, so that the SDK's exception, which may quote the key, is not attached.
        raise problem

    def _checked(self, reply: Reply) -> Reply | RequestError:
        """The fault that the reply reports, or else the reply without secrets. The SDKs do not check its types."""
        if reply.stop_reason in _PASSING_STOPS:
            return RequestError("server_error", f"The reply ended with {reply.stop_reason}.")
        return _REPLY.validate_python(self.secrets.hide_within(to_jsonable_python(reply)))

    def _batch_reply(self, read: Callable[[], Reply], body: str) -> Reply | RequestError:
        """What `read` makes of one answer in a batch, or its error if the `body` is no reply."""
        try:
            return self._checked(read())
        except Exception:  # The SDKs check no types, so anything can be raised.
            return self._request_error(200, body)

    def _request_error(self, status: int, body: str) -> RequestError:
        """The error of one request in a batch. Whatever it is, the other answers must still be collected."""
        problem = _response_error(status, {}, self.secrets.hide(body), self._settings.endpoint)
        return problem if isinstance(problem, RequestError) else RequestError("rejected", str(problem))

    def _check_origin(self, request: httpx2.Request) -> None:
        self._thread_state.response = None
        if request.url.join("/") != self._origin:
            raise RswtError(f"The server points to {request.url.host}, where no key is sent.")

    def _record_response(self, response: httpx2.Response) -> None:
        self._was_reached = True
        response.read()
        self._thread_state.response = response

    def _classify(self, error: Exception, response: httpx2.Response | None) -> RequestError | RswtError:
        if response is not None:
            body = self.secrets.hide(response.text.replace("\\/", "/"))
            # Even a key that is too short to hide everywhere, and a token that the cloud's library has fetched.
            token = response.request.headers.get("authorization", "").removeprefix("Bearer ")
            for secret in {self._key, token, response.request.headers.get("x-amz-security-token")} - {None, "", NO_KEY}:
                body = re.sub(rf"(?<!\w){re.escape(str(secret))}(?!\w)", HIDDEN, body)
            return _response_error(response.status_code, response.headers, body, self._settings.endpoint)
        host = self._settings.endpoint.host
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            detail = self.secrets.hide(f"{host} cannot be reached ({cause}). Check the address and network.")
            unreachable = RequestError("unreachable", detail)
            if not self._was_reached:
                unreachable.max_retries = 1  # The address is probably wrong.
            return unreachable
        if isinstance(cause, httpx2.TimeoutException):
            advice = "Raise timeout, or lower concurrency."
            return RequestError("timeout", f"{host} gave no reply in {self._settings.timeout_seconds:g} s. {advice}")
        if isinstance(cause, httpx2.HTTPError):
            return RequestError("connection_lost", f"The connection to {host} broke ({type(cause).__name__}).")
        return RswtError(f"The request could not be made. {self.secrets.hide(describe_exception(cause or error))}")


def _response_error(status: int, headers: Mapping[str, str], body: str, endpoint: Endpoint) -> RequestError | RswtError:
    """The error for a response that is no reply. Hide the key in `body` first: a shortened quote could split it."""
    quote = f"{endpoint.host} answered {status}: {' '.join(body.split())[:_MAX_QUOTED_LENGTH] or 'no text'}."
    if status < 300 and (inner := _STATUS_IN_BODY.search(body)):
        status = int(inner[1])
    if status < 300:
        return RequestError("garbled", f"{quote} That is not a chat reply. Check base_url.", body=body)
    if status < 400:
        return RswtError(f"{endpoint.host} redirects elsewhere, where no key is sent. Set base_url to that address.")
    delays = [requested_wait(headers), *map(float, _DELAY_IN_BODY.findall(body))]
    delay = max((seconds for seconds in delays if seconds is not None), default=None)
    names_quota = status < 500 and _NO_QUOTA.search(body) and _DASHSCOPE_THROTTLE not in body
    # With a delay, OpenRouter's 402 only means that too much is in flight.
    if names_quota or (status == 402 and delay is None):
        return RswtError(f"The quota is used up. {quote} When there is more, run the same command to go on.")
    if status < 500 and _MODERATED.search(body):
        return RequestError("blocked", quote)
    if status == 403:
        # A gateway can forbid one item. If it forbids all, the first request or a run of failures shows that.
        return RequestError("rejected", f"{quote} {endpoint.key_advice}")
    if status == 401 or (status == 400 and _BAD_KEY.search(body)):
        return RswtError(f"{quote} {endpoint.key_advice}")
    if status == 404 and _NO_BACKEND in body:
        return RswtError(
            f"{quote} No backend of this model takes every setting. Leave out temperature, effort or readout=logprob, "
            "or add --set schema=false."
        )
    if status in (404, 405):
        return RswtError(f"{quote} Check the model's name, and the path of base_url.")
    advice = next((f" {text}" for pattern, text in _ADVICE.items() if re.search(pattern, body, re.I)), "")
    if status < 500 and status not in (402, 408, 409, 429):
        return RequestError("rejected", quote + advice)
    if delay and delay > _MAX_DELAY_SECONDS:
        return RswtError(f"{quote} It asks for a wait of {delay:,.0f} s. After that, run the same command to go on.")
    if status < 500 and status in _THROTTLES:
        return RequestError("rate_limited", f"{quote} Lower concurrency.", delay, is_throttle=True)
    return RequestError("server_error", quote + advice, delay, is_throttle=status in _THROTTLES)


def batch_lines(content: bytes) -> Iterator[dict[str, Any]]:
    """The answers in a batch's JSON Lines. A damaged line is left out, so that its answer counts as missing."""
    for line in content.splitlines():
        with suppress(ValueError):
            if isinstance(entry := json.loads(line), dict) and isinstance(entry.get("custom_id"), str):
                yield entry


@contextmanager
def hiding_variables(prefix: str | tuple[str, ...], hide: bool = True) -> Iterator[None]:
    """Unset an SDK's environment variables in the block. Their account names and headers are for its own provider."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if hide and name.startswith(prefix)}
    try:
        yield
    finally:
        os.environ.update(hidden)
