"""The classification of a failed request: retry it, fail its item, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from rswt_bench.utils.errors import RswtError

from .providers import Endpoint

# The failures after which the same request is retried.
TRANSIENT = ("rate_limited", "server_error", "timeout", "unreachable", "connection_lost")
# The failures after which the server may have acted on the request all the same.
POSSIBLY_RECEIVED = ("server_error", "timeout", "connection_lost", "garbled")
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


@dataclass(eq=False)
class RequestError(Exception):
    """One request's failure, which need not stop the run. `delay` is the wait that the server asks for, in seconds.

    It `is_throttle` if the server is too busy for any request, and not only for this one.
    """

    reason: str
    detail: str
    delay: float | None = None
    body: str | None = None
    is_throttle: bool = False


def classify_response(
    status: int, headers: Mapping[str, str], body: str, endpoint: Endpoint
) -> RequestError | RswtError:
    """The error for a response that is no reply. Hide the key in `body` first: a shortened quote could split it."""
    quote = f"{endpoint.host} answered {status}: {' '.join(body.split())[:_MAX_QUOTED_LENGTH] or 'no text'}."
    if status < 300 and (inner := _STATUS_IN_BODY.search(body)):
        status = int(inner[1])
    if status < 300:
        return RequestError("garbled", f"{quote} That is not a chat reply. Check base_url.", body=body)
    if status < 400:
        return RswtError(f"{endpoint.host} redirects elsewhere, where no key is sent. Set base_url to that address.")
    delay = _requested_delay(headers, body)
    # With a delay, OpenRouter's 402 only means that too much is in flight.
    if (status == 402 and delay is None) or (
        status < 500 and _NO_QUOTA.search(body) and _DASHSCOPE_THROTTLE not in body
    ):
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


def _requested_delay(headers: Mapping[str, str], body: str) -> float | None:
    """The longest wait, in seconds, that the headers or the body ask for. Retry-After is a number or a date."""
    delays = [float(seconds) for seconds in _DELAY_IN_BODY.findall(body)]
    with suppress(ValueError):
        delays.append(float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        delays.append(float(headers.get("retry-after", "")))
    with suppress(ValueError, OverflowError):
        delays.append(max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0))
    return max((delay for delay in delays if 0 <= delay < math.inf), default=None)
