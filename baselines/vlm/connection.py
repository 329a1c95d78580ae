"""Sending one request through a provider's official SDK, with no retries. Only the SDK that is used is imported."""

import base64
import math
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic import TypeAdapter

from rswt_bench.data.images import data_uri, png_bytes
from rswt_bench.detectors.secrets import HIDDEN, Secrets
from rswt_bench.utils.errors import RswtError, describe_exception

from .errors import RequestError, classify_response
from .messages import Part, Reply, Request, TokenCounts, TokenLogprobs
from .settings import ModelSettings
from .vllm_server import vllm_url

# The SDKs insist on a key, and would otherwise take one from the environment.
_NO_KEY = "no-key"
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_REPLY = TypeAdapter(Reply)


class Connection(ABC):
    """An HTTP client for one model, which any thread may use. A subclass translates to and from one SDK."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._key = settings.endpoint.key(required=bool(settings.api_key_env))
        self._thread_state = threading.local()
        self.secrets = Secrets({"api_key": self._key or ""})
        self.was_reached = False
        with ExitStack() as resources:
            url = settings.endpoint.url or resources.enter_context(vllm_url(settings, self._key, self.secrets))
            # With a client of our own, no redirect carries a key away, and every SDK's failures read alike.
            http = httpx2.Client(
                limits=httpx2.Limits(),
                event_hooks={"response": [self._record_response]},
                follow_redirects=False,
                trust_env=urlsplit(url).hostname not in _THIS_MACHINE,  # a proxy could not reach it
            )
            self._open_sdk(url, self._key or _NO_KEY, resources.enter_context(http))
            self.close = resources.pop_all().close

    @abstractmethod
    def _open_sdk(self, url: str, key: str, http: httpx2.Client) -> None: ...

    @abstractmethod
    def _call_sdk(self, request: Request) -> Reply: ...

    def send(self, request: Request) -> Reply:
        """The reply, with its seconds as usage. Raises RequestError, or RswtError if the run cannot go on."""
        self._thread_state.response = None
        try:
            # The SDKs pass on whatever types a server sends.
            reply = _REPLY.validate_python(vars(self._call_sdk(request)))
            return replace(reply, usage={"seconds": round(self._thread_state.response.elapsed.total_seconds(), 3)})
        except Exception as error:
            problem = self._classify(error, self._thread_state.response)
        # Raised out here, so that the SDK's exception, which may quote the key, is not attached.
        raise problem

    def _record_response(self, response: httpx2.Response) -> None:
        self.was_reached = True
        response.read()
        self._thread_state.response = response

    def _classify(self, error: Exception, response: httpx2.Response | None) -> RequestError | RswtError:
        if response is not None:
            body = self.secrets.hide(response.text.replace("\\/", "/"))
            if self._key:
                # Even a key that is too short to hide everywhere.
                body = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", HIDDEN, body)
            return classify_response(response.status_code, response.headers, body, self._settings.endpoint)
        host = self._settings.endpoint.host
        cause = error if isinstance(error, httpx2.HTTPError) else error.__cause__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return RequestError("unreachable", f"{host} cannot be reached ({cause}). Check the address and network.")
        if isinstance(cause, httpx2.TimeoutException):
            advice = "Raise timeout, or lower concurrency."
            return RequestError("timeout", f"{host} gave no reply in {self._settings.timeout:g} s. {advice}")
        if isinstance(cause, httpx2.HTTPError):
            return RequestError("connection_lost", f"The connection to {host} broke ({type(cause).__name__}).")
        return RswtError(f"The request could not be made. {self.secrets.hide(describe_exception(error))}")


@contextmanager
def _hiding_variables(prefix: str, hide: bool = True) -> Iterator[None]:
    """Unset an SDK's environment variables in the block. Their account names and headers are for its own provider."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if hide and name.startswith(prefix)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _without_none(options: dict[str, Any]) -> Any:
    return {name: value for name, value in options.items() if value is not None}


# Each API's reasons for stopping, as our names for failures.
_OPENAI_FAILURES = {"length": "truncated", "content_filter": "blocked", "abort": "truncated", "error": "truncated"}
_ANTHROPIC_FAILURES = {
    "end_turn": None,
    "stop_sequence": None,
    "refusal": "refused",
    "schema_enforcement_failed": "unreadable",
}
_GOOGLE_FAILURES = {
    "STOP": None,
    "FINISH_REASON_UNSPECIFIED": None,
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_RESPONSE": "unreadable",
}


class OpenAIConnection(Connection):
    """OpenAI's Chat Completions API, which DashScope, vLLM, llama.cpp and Ollama offer too."""

    def _open_sdk(self, url: str, key: str, http: httpx2.Client) -> None:
        from openai import OpenAI

        settings, owner = self._settings, self._settings.endpoint.owner
        is_openai = owner is not None and owner.name == "openai"
        with _hiding_variables("OPENAI_", hide=not is_openai):
            self._sdk = OpenAI(api_key=key, base_url=url, http_client=http, timeout=settings.timeout, max_retries=0)
        # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
        takes_newer_name = settings.is_openai_reasoning_model or (is_openai and settings.endpoint.is_official)
        self._limit_field = "max_completion_tokens" if takes_newer_name else "max_tokens"

    def _call_sdk(self, request: Request) -> Reply:
        schema = {"name": "answer", "schema": request.schema, "strict": True}
        messages: list[Any] = [{"role": "system", "content": request.system}] if request.system else []
        messages.append({"role": "user", "content": [self._content(part) for part in request.parts]})
        options: dict[str, Any] = {
            "model": self._settings.model,
            "messages": messages,
            self._limit_field: request.max_tokens,
            "temperature": self._settings.sent_temperature,
            "reasoning_effort": self._settings.effort,
            "response_format": {"type": "json_schema", "json_schema": schema} if request.schema else None,
            "logprobs": True if request.top_logprobs else None,
            "top_logprobs": request.top_logprobs,
            "extra_body": self._settings.extra_body,
        }
        completion = self._sdk.chat.completions.create(**_without_none(options))
        tokens = None
        if (usage := completion.usage) and usage.prompt_tokens:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
            # Some servers count thinking in the total alone.
            output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
            tokens = TokenCounts(usage.prompt_tokens, output, cached or 0)
        if completion.choices == []:
            return Reply("", tokens=tokens, model=completion.model)
        choice = completion.choices[0]
        message, text = choice.message, choice.message.content
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        return Reply(
            text=message.refusal or text or "",
            failure="refused" if message.refusal else _OPENAI_FAILURES.get(choice.finish_reason),
            stop_reason=f"finish_reason {choice.finish_reason}",
            tokens=tokens,
            model=completion.model,
            thoughts=getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None),
            logprobs=[
                TokenLogprobs(chosen.token, [(other.token, other.logprob) for other in chosen.top_logprobs or ()])
                for chosen in (choice.logprobs and choice.logprobs.content) or ()
            ],
        )

    def _content(self, part: Part) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": data_uri(part, "png")}}


class AnthropicConnection(Connection):
    """Anthropic's Messages API."""

    def _open_sdk(self, url: str, key: str, http: httpx2.Client) -> None:
        from anthropic import Anthropic

        with _hiding_variables("ANTHROPIC_", hide=self._settings.endpoint.owner != self._settings.provider):
            self._sdk = Anthropic(api_key=key, base_url=url, http_client=http, max_retries=0)

    def _call_sdk(self, request: Request) -> Reply:
        output_format = {"type": "json_schema", "schema": request.schema} if request.schema else None
        output_config = _without_none({"effort": self._settings.effort or None, "format": output_format})
        message = self._sdk.messages.create(
            model=self._settings.model,
            max_tokens=request.max_tokens,
            messages=[{"role": "user", "content": [self._content(part) for part in request.parts]}],
            extra_body=self._settings.extra_body,
            timeout=self._settings.timeout,
            **_without_none({"system": request.system or None, "output_config": output_config or None}),
        )
        tokens = None
        if (usage := message.usage) and usage.input_tokens is not None:
            cached = usage.cache_read_input_tokens or 0
            all_input = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
            tokens = TokenCounts(all_input, usage.output_tokens, cached)
        return Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            failure=_ANTHROPIC_FAILURES.get(message.stop_reason or "end_turn", "truncated"),
            stop_reason=f"stop_reason {message.stop_reason}",
            tokens=tokens,
            model=message.model,
            thoughts="".join(block.thinking for block in message.content if block.type == "thinking"),
        )

    def _content(self, part: Part) -> Any:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        data = base64.b64encode(png_bytes(part)).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


class GoogleConnection(Connection):
    """The Gemini API."""

    def _open_sdk(self, url: str, key: str, http: httpx2.Client) -> None:
        from google.genai import Client, types

        options = types.HttpOptions(
            base_url=url,
            api_version="v1beta",  # the SDK's default differs between its releases
            timeout=math.ceil(self._settings.timeout * 1000),
            httpx_client=http,
            extra_body=self._settings.extra_body,
        )
        # Its variables could turn the client to Vertex AI, and to the user's cloud credentials.
        with _hiding_variables("GOOGLE_"):
            self._sdk = Client(api_key=key, http_options=options)

    def _call_sdk(self, request: Request) -> Reply:
        from google.genai import types

        level: Any = (self._settings.effort or "").upper()
        config = types.GenerateContentConfig(
            system_instruction=request.system,
            max_output_tokens=request.max_tokens,
            temperature=self._settings.sent_temperature,
            thinking_config=types.ThinkingConfig(thinking_level=level) if level else None,
            response_mime_type="application/json" if request.schema else None,
            response_json_schema=request.schema,
            response_logprobs=True if request.top_logprobs else None,
            logprobs=request.top_logprobs,
            # Either would send, and bill, further requests.
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        contents = types.Content(role="user", parts=[self._content(part) for part in request.parts])
        response = self._sdk.models.generate_content(model=self._settings.model, contents=contents, config=config)
        tokens = None
        if (usage := response.usage_metadata) and usage.prompt_token_count:
            output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
            tokens = TokenCounts(usage.prompt_token_count, output, usage.cached_content_token_count or 0)
        if response.prompt_feedback and (block := response.prompt_feedback.block_reason):
            return Reply("", "blocked", f"block_reason {block.value}", tokens=tokens, model=response.model_version)
        if not response.candidates and not usage:
            raise ValueError("no candidates")
        candidate = response.candidates[0] if response.candidates else types.Candidate()
        parts = (candidate.content or types.Content()).parts or []
        finish = candidate.finish_reason.value if candidate.finish_reason else "STOP"
        result = candidate.logprobs_result or types.LogprobsResult()
        logprobs = []
        for chosen, top in zip(result.chosen_candidates or (), result.top_candidates or (), strict=False):
            # The wire format leaves out a log probability of 0.
            alternatives = [(other.token or "", other.log_probability or 0.0) for other in top.candidates or ()]
            logprobs.append(TokenLogprobs(chosen.token or "", alternatives))
        return Reply(
            text="".join(part.text or "" for part in parts if not part.thought),
            failure=_GOOGLE_FAILURES.get(finish, "blocked"),
            stop_reason=f"finish_reason {finish}",
            tokens=tokens,
            model=response.model_version,
            thoughts="".join(part.text or "" for part in parts if part.thought),
            logprobs=logprobs,
        )

    def _content(self, part: Part) -> Any:
        if isinstance(part, str):
            return {"text": part}
        return {"inline_data": {"data": png_bytes(part), "mime_type": "image/png"}}


CONNECTIONS: dict[str, Callable[[ModelSettings], Connection]] = {
    "openai": OpenAIConnection,
    "anthropic": AnthropicConnection,
    "google": GoogleConnection,
}
