"""A request and its reply, in the same form for every provider."""

import base64
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from PIL import Image

from rswt_bench.data.images import png_bytes

Part = str | Image.Image
# Failures after which the same request may well succeed.
TRANSIENT = ("rate_limited", "server_error", "timeout", "unreachable", "connection_lost")


@dataclass(frozen=True)
class Request:
    """One user turn, after any system turn. None leaves a setting to the server."""

    parts: tuple[Part, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    top_logprobs: int | None = None
    system: str | None = None

    def __str__(self) -> str:
        shown = (part if isinstance(part, str) else f"[image, {part.width}x{part.height}]" for part in self.parts)
        return "\n".join([*([f"[system] {self.system}"] if self.system else []), *shown])


class Position(NamedTuple):
    """One token of a reply, and the likeliest that could have stood there, with their log probabilities."""

    token: str
    likeliest: list[tuple[str, float]]


class Tokens(NamedTuple):
    """As they are billed: `input` includes `cached`, and `output` includes thinking."""

    input: int
    output: int
    cached: int = 0


@dataclass(frozen=True)
class Reply:
    """`fault` names why the provider gave no whole answer, and `why` is its own word for that."""

    text: str
    fault: str | None = None
    why: str = ""
    tokens: Tokens | None = None
    model: str | None = None
    thoughts: str | None = None
    positions: list[Position] = field(default_factory=list)


def png_base64(image: Image.Image) -> str:
    return base64.b64encode(png_bytes(image)).decode()
