"""Anthropic's Messages API."""

from collections.abc import Callable
from typing import Any

import httpx2
from anthropic import Anthropic, omit
from anthropic.types import Message

from ..exchange import Part, Reply, Request, Tokens, png_base64
from ..settings import ModelSettings
from . import NO_KEY, hiding_variables

_FAULTS = {
    "end_turn": None,
    "stop_sequence": None,
    "refusal": "refused",
    "schema_enforcement_failed": "unreadable",
}


def connect(settings: ModelSettings, url: str, key: str | None, http: httpx2.Client) -> Callable[[Request], Reply]:
    with hiding_variables("ANTHROPIC_", settings.endpoint.owner != settings.provider):
        client = Anthropic(api_key=key or NO_KEY, base_url=url, http_client=http, max_retries=0)

    def send(request: Request) -> Reply:
        output = {
            "effort": settings.effort,
            "format": request.schema and {"type": "json_schema", "schema": request.schema},
        }
        given: Any = {name: value for name, value in output.items() if value}
        message = client.messages.create(
            model=settings.model,
            max_tokens=request.max_tokens,
            messages=[{"role": "user", "content": list(map(_content, request.parts))}],
            system=request.system or omit,
            output_config=given or omit,
            extra_body=settings.extra_body,
            timeout=settings.timeout,
        )
        return _reply(message)

    return send


def _content(part: Part) -> Any:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png_base64(part)}}


def _reply(message: Message) -> Reply:
    usage, tokens = message.usage, None
    if usage and usage.input_tokens is not None:
        cached = usage.cache_read_input_tokens or 0
        tokens = Tokens(
            usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), usage.output_tokens, cached
        )
    return Reply(
        "".join(block.text for block in message.content if block.type == "text"),
        _FAULTS.get(message.stop_reason or "end_turn", "truncated"),
        f"stop_reason {message.stop_reason}",
        tokens,
        message.model,
        "".join(block.thinking for block in message.content if block.type == "thinking"),
    )
