"""OpenAI's Chat Completions, which DashScope, vLLM, llama.cpp and Ollama speak too."""

from collections.abc import Callable
from typing import Any

import httpx2
from openai import OpenAI
from openai.types.chat import ChatCompletion

from ..exchange import Part, Position, Reply, Request, Tokens, png_base64
from ..settings import ModelSettings
from . import NO_KEY, hiding_variables

_FAULTS = {"length": "truncated", "content_filter": "blocked", "abort": "truncated", "error": "truncated"}


def connect(settings: ModelSettings, url: str, key: str | None, http: httpx2.Client) -> Callable[[Request], Reply]:
    owner = settings.endpoint.owner
    is_openai = owner is not None and owner.name == "openai"
    with hiding_variables("OPENAI_", not is_openai):
        client = OpenAI(api_key=key or NO_KEY, base_url=url, http_client=http, timeout=settings.timeout, max_retries=0)
    # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
    is_current = settings.is_openai_reasoner or (is_openai and settings.endpoint.is_official)
    cap = "max_completion_tokens" if is_current else "max_tokens"

    def send(request: Request) -> Reply:
        schema = {"name": "answer", "schema": request.schema, "strict": True}
        options: dict[str, Any] = {
            cap: request.max_tokens,
            "temperature": settings.sent_temperature,
            "reasoning_effort": settings.effort,
            "response_format": request.schema and {"type": "json_schema", "json_schema": schema},
            "logprobs": request.top_logprobs and True,
            "top_logprobs": request.top_logprobs,
            "extra_body": settings.extra_body,
        }
        messages: Any = [{"role": "system", "content": request.system}] if request.system else []
        messages.append({"role": "user", "content": list(map(_content, request.parts))})
        given = {name: value for name, value in options.items() if value is not None}
        return _reply(client.chat.completions.create(model=settings.model, messages=messages, **given))

    return send


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png_base64(part)}"}}


def _reply(completion: ChatCompletion) -> Reply:
    usage, tokens = completion.usage, None
    if usage and usage.prompt_tokens:
        cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
        # Some servers count thinking in the total alone.
        output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
        tokens = Tokens(usage.prompt_tokens, output, cached or 0)
    if completion.choices == []:
        return Reply("", tokens=tokens, model=completion.model)
    choice = completion.choices[0]
    message = choice.message
    content: Any = message.content
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(
        message.refusal or content or "",
        "refused" if message.refusal else _FAULTS.get(choice.finish_reason),
        f"finish_reason {choice.finish_reason}",
        tokens,
        completion.model,
        getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None),
        [
            Position(token.token, [(other.token, other.logprob) for other in token.top_logprobs or ()])
            for token in (choice.logprobs and choice.logprobs.content) or ()
        ],
    )
