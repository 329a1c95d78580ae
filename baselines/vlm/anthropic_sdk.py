"""Anthropic's Messages API, which Vertex AI and Bedrock offer too."""

import base64
import json
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import httpx2
from anthropic import Anthropic, AnthropicBedrockMantle, AnthropicVertex, DefaultHttpxClient
from anthropic.types import Message

from rswt_bench.data.images import png_bytes
from rswt_bench.utils.errors import require_extra

from .connection import NO_KEY, Body, Connection, EndedBatch, batch_lines, hiding_variables
from .messages import Part, Reply, Request, RequestError, TokenCounts
from .providers import google_project
from .settings import without_none

_FAILURES = {"end_turn": None, "stop_sequence": None, "refusal": "refused", "schema_enforcement_failed": "unreadable"}
# A batch gives an error's type with no status. Any other type is the request's own fault.
_PASSING_ERRORS = {"rate_limit_error": 429, "api_error": 500, "timeout_error": 504, "overloaded_error": 529}


class SdkConnection(Connection):
    # It has TCP keep-alive, without which a reply that takes minutes can lose its connection.
    _http_client = DefaultHttpxClient

    def _open_sdk(self, url: str, key: str | None, http: httpx2.Client) -> None:
        settings = self._settings
        cloud, region = settings.provider.cloud, settings.endpoint.region
        options: dict[str, Any] = {"base_url": url, "http_client": http, "max_retries": 0}
        options["timeout"] = settings.timeout_seconds
        self._sdk: Any
        if cloud == "vertex":
            require_extra("vertex", "google.auth")
            options |= {"project_id": google_project("ANTHROPIC_VERTEX_PROJECT_ID"), "region": region}
        is_anthropic = settings.provider.name == "anthropic" and settings.endpoint.owner == settings.provider
        with hiding_variables("ANTHROPIC_", hide=not is_anthropic):
            if cloud == "vertex":
                self._sdk = AnthropicVertex(access_token=key, **options)
            elif cloud == "bedrock":
                self._sdk = AnthropicBedrockMantle(api_key=key, aws_region=region, **options)
            else:
                self._sdk = Anthropic(api_key=key or NO_KEY, **options)

    def body(self, request: Request) -> Body:
        settings = self._settings
        output_format = {"type": "json_schema", "schema": request.schema} if request.schema else None
        options = {
            "model": settings.model,
            "max_tokens": request.max_tokens,
            "messages": [{"role": "user", "content": [_content(part) for part in request.parts]}],
            "system": request.system or None,
            "temperature": settings.temperature,
            "output_config": without_none({"effort": settings.effort or None, "format": output_format}) or None,
        }
        return {**without_none(options), **(settings.extra_body or {})}

    def _send_body(self, body: Body) -> Reply:
        # The SDK has no argument for some fields that the API takes, such as the temperature.
        required = {name: body[name] for name in ("model", "max_tokens", "messages")}
        others = {name: value for name, value in body.items() if name not in required}
        return _reply(self._sdk.messages.create(**required, extra_body=others, timeout=self._settings.timeout_seconds))

    def batch_create(self, prepared: Mapping[str, Body], tag: str) -> str:
        requests = [{"custom_id": name, "params": body} for name, body in prepared.items()]
        return str(self._sdk.messages.batches.create(requests=requests).id)

    def batch_find(self, tag: str, count: int, since: float) -> list[str]:
        """This API keeps no tag, so any recent batch of the size may be the one. Its requests' ids will tell."""
        newest_first = self._sdk.messages.batches.list(limit=100)
        recent = takewhile(lambda batch: batch.created_at.timestamp() >= since, newest_first)
        return [batch.id for batch in recent if sum(batch.request_counts.to_dict().values()) == count][::-1]

    def batch_result(self, batch_id: str) -> EndedBatch | None:
        batches = self._sdk.messages.batches
        batch = batches.retrieve(batch_id)
        if batch.processing_status != "ended":
            return None
        # The SDK's own decoder gives up at the first damaged line.
        lines = list(batch_lines(batches.results(batch_id).http_response.content))
        answers = {line["custom_id"]: self._answer_in(line.get("result")) for line in lines}
        if not (batch.cancel_initiated_at or any(line.get("result") == {"type": "canceled"} for line in lines)):
            return EndedBatch(answers, "done", "The batch has ended.")
        is_cut_short = len(lines) < sum(batch.request_counts.to_dict().values())
        return EndedBatch(answers, "cancelled", "The batch ended as cancelled.", is_cut_short)

    def _answer_in(self, result: Any) -> Reply | RequestError:
        match result:
            case {"type": "expired" | "canceled" as end}:
                return RequestError("expired", f"The request ended as {end}.")
            case {"type": "errored", "error": {"error": {"type": str(kind)}} as error}:
                return self._request_error(_PASSING_ERRORS.get(kind, 400), json.dumps(error))
        return self._batch_reply(lambda: _reply(Message.model_construct(**result["message"])), json.dumps(result))


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    data = base64.b64encode(png_bytes(part)).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def _reply(message: Message) -> Reply:
    tokens = None
    if (usage := message.usage) and usage.input_tokens is not None:
        cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        tokens = TokenCounts(usage.input_tokens + cached + written, usage.output_tokens, cached, written)
    return Reply(
        text="".join(block.text for block in message.content if block.type == "text"),
        failure=_FAILURES.get(message.stop_reason or "end_turn", "truncated"),
        stop_reason=f"stop_reason {message.stop_reason}",
        tokens=tokens,
        model=message.model,
        thoughts="".join(block.thinking for block in message.content if block.type == "thinking"),
    )
