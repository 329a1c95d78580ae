"""OpenAI's Chat Completions API, which Azure, Bedrock, OpenRouter, DashScope, vLLM, llama.cpp and Ollama offer too."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import httpx2
from openai import OpenAI, OpenAIError
from openai.types.chat import ChatCompletion

from rswt_bench.data.images import data_uri
from rswt_bench.utils.errors import require_extra

from .connection import NO_KEY, BatchEnd, Body, Connection, EndedBatch, batch_lines, hiding_variables
from .messages import Part, Reply, Request, RequestError, TokenCounts, TokenLogprobs
from .settings import without_none

_FAILURES = {"length": "truncated", "repetition": "truncated", "content_filter": "blocked"}
_ENDS: dict[str, BatchEnd] = {"completed": "done", "failed": "failed", "expired": "expired", "cancelled": "cancelled"}
_BATCH_ENDPOINT: Any = "/v1/chat/completions"
# These write each long prompt to a cache, and charge a quarter more for it. Our prompts never recur.
_CACHES_BY_DEFAULT = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


class SdkConnection(Connection):
    def _open_sdk(self, url: str, key: str | None, http: httpx2.Client) -> None:
        settings, owner = self._settings, self._settings.endpoint.owner
        is_openai = owner is not None and owner.name == "openai"
        with hiding_variables("OPENAI_", hide=not is_openai):
            access = self._access(url, key)
            self._sdk = OpenAI(**access, http_client=http, timeout=settings.timeout_seconds, max_retries=0)
        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        # OpenRouter finds no backend for the newer, and translates the older.
        is_openrouter = (owner or settings.provider).name == "openrouter"
        takes_newer_name = (settings.is_reasoner and not is_openrouter) or (is_openai and settings.endpoint.official)
        self._limit_field = "max_completion_tokens" if takes_newer_name else "max_tokens"

    def _access(self, url: str, key: str | None) -> dict[str, Any]:
        cloud = self._settings.provider.cloud
        if cloud == "bedrock":
            from openai.providers import bedrock

            return {"provider": bedrock(base_url=url, region=self._settings.endpoint.region, api_key=key)}
        if cloud == "azure" and not key:
            require_extra("azure", "azure.identity")
            from azure.identity import DefaultAzureCredential, get_bearer_token_provider

            return {"base_url": url, "api_key": get_bearer_token_provider(DefaultAzureCredential(), _AZURE_SCOPE)}
        return {"base_url": url, "api_key": key or NO_KEY}

    def body(self, request: Request) -> Body:
        settings = self._settings
        schema = {"name": "answer", "schema": request.schema, "strict": True}
        messages: list[Any] = [{"role": "system", "content": request.system}] if request.system else []
        messages.append({"role": "user", "content": [_content(part) for part in request.parts]})
        writes_cache = settings.provider.name == "openai" and _CACHES_BY_DEFAULT.match(settings.model)
        options = {
            "model": settings.model,
            "messages": messages,
            self._limit_field: request.max_tokens,
            "temperature": settings.temperature,
            "reasoning_effort": settings.effort,
            "response_format": {"type": "json_schema", "json_schema": schema} if request.schema else None,
            "logprobs": True if request.top_logprobs else None,
            "top_logprobs": request.top_logprobs,
            "service_tier": settings.service_tier,
            "prompt_cache_options": {"mode": "explicit"} if writes_cache else None,
        }
        return {**without_none(options), **(settings.extra_body or {})}

    def _send_body(self, body: Body) -> Reply:
        return _reply(self._sdk.chat.completions.create(model=body["model"], messages=[], extra_body=body))

    def batch_prepare(self, bodies: Mapping[str, Body]) -> str:
        lines = ({"custom_id": name, "method": "POST", "url": _BATCH_ENDPOINT, "body": bodies[name]} for name in bodies)
        content = "".join(json.dumps(line) + "\n" for line in lines).encode()
        return self._sdk.files.create(file=("requests.jsonl", content), purpose="batch").id

    def batch_create(self, prepared: str, tag: str) -> str:
        return self._sdk.batches.create(
            input_file_id=prepared, endpoint=_BATCH_ENDPOINT, completion_window="24h", metadata={"rswt": tag}
        ).id

    def batch_find(self, tag: str, count: int, since: float) -> list[str]:
        recent = takewhile(lambda batch: batch.created_at >= since, self._sdk.batches.list(limit=100))
        return [batch.id for batch in recent if (batch.metadata or {}).get("rswt") == tag]

    def batch_result(self, batch_id: str) -> EndedBatch | None:
        batch = self._sdk.batches.retrieve(batch_id)
        if not (end := _ENDS.get(batch.status)):
            return None
        file_ids = filter(None, (batch.output_file_id, batch.error_file_id))
        lines = [line for file_id in file_ids for line in batch_lines(self._sdk.files.content(file_id).content)]
        # The upload holds the screens. One that cannot be deleted expires after 30 days.
        if batch.input_file_id:
            with suppress(OpenAIError):
                self._sdk.files.delete(batch.input_file_id)
        errors = (batch.errors and batch.errors.data) or []
        if any(error.code == "token_limit_exceeded" for error in errors):
            end = "queue_full"
        counts = batch.request_counts
        return EndedBatch(
            {line["custom_id"]: self._answer_in(line) for line in lines},
            end,
            why=" ".join([f"The batch ended as {batch.status}.", *(error.message or "" for error in errors[:1])]),
            is_cut_short=bool(counts and len(lines) < counts.completed + counts.failed),
        )

    def _answer_in(self, line: dict[str, Any]) -> Reply | RequestError:
        if not isinstance(response := line.get("response"), dict):
            error = json.dumps(line.get("error"))
            if re.search("batch_(?:expired|cancelled)", error):
                return RequestError("expired", f"The request was not run: {self.secrets.hide(error)}")
            return self._request_error(200, error)
        status, body = response.get("status_code"), response.get("body")
        if isinstance(status, int) and status != 200:
            return self._request_error(status, json.dumps(body))
        return self._batch_reply(lambda: _reply(ChatCompletion.model_construct(**response["body"])), json.dumps(body))


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_uri(part, "png")}}


def _reply(completion: ChatCompletion) -> Reply:
    tokens = None
    if (usage := completion.usage) and usage.prompt_tokens:
        details = usage.prompt_tokens_details
        # Some servers count thinking in the total alone.
        output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
        cached, written = (details.cached_tokens or 0, details.cache_write_tokens or 0) if details else (0, 0)
        tokens = TokenCounts(usage.prompt_tokens, output, cached, written)
    if completion.choices == []:
        return Reply("", tokens=tokens, model=completion.model)
    choice = completion.choices[0]
    message, text = choice.message, choice.message.content
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    return Reply(
        text=message.refusal or text or "",
        failure="refused" if message.refusal else _FAILURES.get(choice.finish_reason),
        stop_reason=f"finish_reason {choice.finish_reason}",
        tokens=tokens,
        model=completion.model,
        thoughts=getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None),
        tier=completion.service_tier,
        logprobs=[
            TokenLogprobs(chosen.token, [(other.token, other.logprob) for other in chosen.top_logprobs or ()])
            for chosen in (choice.logprobs and choice.logprobs.content) or ()
        ],
    )
