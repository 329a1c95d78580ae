"""What it means when a request gets no reply: try again, give up on the item, or stop the run."""

import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

from rswt_bench.utils.errors import RswtError

from .endpoint import Endpoint

_LONGEST_DELAY = 120
_SHOWN = 400

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|credit balance is too low"
    r"|API usage limits|PerDay|spending cap|credits are depleted|Arrearage|FreeTierOnly"
)
# DashScope words its limit on tokens a minute as OpenAI words an empty account.
_ONLY_THROTTLED = re.compile(r"#token-limit")
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (?:not valid|expired)")
_MODERATED = re.compile(
    r"data_?inspection_?failed|content_policy_violation|content_filter|invalid_prompt|moderation", re.I
)
# A gateway that has begun its response can only tell of an error in the body.
_STATUS_IN_BODY = re.compile(r'"error"\s*:\s*\{[^{}]{0,2000}"code"\s*:\s*([45]\d\d)\b')
_DELAY_IN_BODY = re.compile(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')
_ADVICE = {
    r"response_?format|json_?schema|output_config|mime_?type": "If it takes no JSON schema, add --set schema=false.",
    r"logprob": "If it gives no logprobs, use readout=rating. If it gives fewer, lower top_logprobs.",
    r"context|too (?:long|large)|max.model.len|exceeds": "Lower max_tokens, or shrink the screens with max_side.",
    r"image|vision|multi.?modal": "The model and its server must take two images in one request.",
}


class Trouble(Exception):
    """One request's failure. `delay` is how long the server asks us to wait."""

    def __init__(self, reason: str, detail: str, delay: float | None = None, body: str | None = None) -> None:
        super().__init__(detail)
        self.reason, self.detail, self.delay, self.body = reason, detail, delay, body

    @property
    def may_be_billed(self) -> bool:
        return self.reason in ("timeout", "connection_lost", "garbled")


def without_response(error: httpx2.HTTPError, endpoint: Endpoint, timeout: float) -> Trouble:
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return Trouble(
            "unreachable", f"{endpoint.host} cannot be reached ({error}). Check the address and the network."
        )
    if isinstance(error, httpx2.TimeoutException):
        return Trouble(
            "timeout", f"{endpoint.host} gave no reply in {timeout:g} s. Raise timeout, or lower concurrency."
        )
    return Trouble("connection_lost", f"The connection to {endpoint.host} broke ({type(error).__name__}).")


def from_response(status: int, headers: httpx2.Headers, body: str, endpoint: Endpoint) -> Trouble | RswtError:
    """`body` must have had the key taken out, since cutting it short could leave a part of one."""
    said = f"{endpoint.host} answered {status}: {' '.join(body.split())[:_SHOWN] or 'no text'}."
    if status < 300 and (inner := _STATUS_IN_BODY.search(body)):
        status = int(inner[1])
    if status < 300:
        return Trouble("garbled", f"{said} That is not a chat reply. Check base_url.", body=body)
    if status < 400:
        return RswtError(
            f"{endpoint.host} redirects elsewhere, where we send no key. Set base_url to the real address."
        )
    if status == 402 or (status < 500 and _SPENT.search(body) and not _ONLY_THROTTLED.search(body)):
        return RswtError(f"The quota is used up. {said} When there is more, run the same command to go on.")
    if status < 500 and _MODERATED.search(body):
        return Trouble("blocked", said)
    if status == 403:
        # A gateway can forbid one item. If it forbids all, the first request or a run of failures shows that.
        return Trouble("rejected", f"{said} {endpoint.key_advice}")
    if status == 401 or (status == 400 and _BAD_KEY.search(body)):
        return RswtError(f"{said} {endpoint.key_advice}")
    if status in (404, 405):
        return RswtError(f"{said} Check the model's name, and the path of base_url.")
    advice = next((f" {text}" for pattern, text in _ADVICE.items() if re.search(pattern, body, re.I)), "")
    if status < 500 and status not in (408, 409, 429):
        return Trouble("rejected", said + advice)
    delay = _delay(headers, body)
    if delay and delay > _LONGEST_DELAY:
        return RswtError(f"{said} It asks for a wait of {delay:,.0f} s. After that, run the same command to go on.")
    if status == 429:
        return Trouble("rate_limited", f"{said} Lower concurrency.", delay)
    return Trouble("server_error", said + advice, delay)


def _delay(headers: httpx2.Headers, body: str) -> float | None:
    after, delays = headers.get("retry-after", ""), [float(seconds) for seconds in _DELAY_IN_BODY.findall(body)]
    with suppress(ValueError):
        delays.append(float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        delays.append(float(after))
    with suppress(ValueError, OverflowError):
        delays.append(parsedate_to_datetime(after).timestamp() - time.time())
    return max((delay for delay in delays if 0 <= delay < math.inf), default=None)
