"""Requests, replies and failed requests, in one form for every provider."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image

from rswt_bench.data.images import pixel_hash
from rswt_bench.utils.files import digest
from rswt_bench.utils.network import RetryableError

Part = str | Image.Image
# The failures after which the same request is retried.
TRANSIENT = ("rate_limited", "server_error", "timeout", "unreachable", "connection_lost")


@dataclass(frozen=True)
class Request:
    """One user turn, after an optional system turn. An option that is None is not sent."""

    parts: tuple[Part, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    top_logprobs: int | None = None
    system: str | None = None

    @property
    def digest(self) -> str:
        """A hash of the request, whichever way its images are encoded."""
        parts = [part if isinstance(part, str) else [pixel_hash(part)] for part in self.parts]
        return digest([parts, self.max_tokens, self.schema, self.top_logprobs, self.system])[:32]

    def __str__(self) -> str:
        text = "\n".join(p if isinstance(p, str) else f"[image, {p.width}x{p.height}]" for p in self.parts)
        return f"[system] {self.system}\n{text}" if self.system else text


class TokenLogprobs(NamedTuple):
    """One token of a reply, and the likeliest tokens at its position with their log probabilities."""

    token: str
    top: list[tuple[str, float]]


class TokenCounts(NamedTuple):
    """Tokens as they are billed: `input` includes `cached` and `cache_written`, and `output` includes thinking."""

    input: int
    output: int
    cached: int = 0
    cache_written: int = 0


@dataclass(frozen=True)
class Reply:
    """A model's reply. `failure` is our name for why it is incomplete, and `stop_reason` is the provider's."""

    text: str
    failure: str | None = None
    stop_reason: str = ""
    tokens: TokenCounts | None = None
    model: str | None = None
    thoughts: str | None = None
    logprobs: list[TokenLogprobs] = field(default_factory=list)
    tier: str | None = None  # the service tier that answered, in the provider's words
    usage: Mapping[str, float] = field(default_factory=dict)  # seconds, tokens and cost, as a result records them


@dataclass(eq=False)
class RequestError(RetryableError):
    """One request's failure, which need not stop the run. `body` is a response that is no chat reply."""

    reason: str
    detail: str
    delay: float | None = None
    is_throttle: bool = False
    body: str | None = None

    def __post_init__(self) -> None:
        if self.reason not in TRANSIENT:
            self.max_retries = 0
