"""The Gemini API."""

import math
from collections.abc import Callable
from typing import Any

import httpx2
from google.genai import Client, types

from rswt_bench.data.images import png_bytes

from ..exchange import Position, Reply, Request, Tokens
from ..settings import ModelSettings
from . import NO_KEY, hiding_variables

_FAULTS = {
    "STOP": None,
    "FINISH_REASON_UNSPECIFIED": None,
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_RESPONSE": "unreadable",
}


def connect(settings: ModelSettings, url: str, key: str | None, http: httpx2.Client) -> Callable[[Request], Reply]:
    options = types.HttpOptions(
        base_url=url,
        api_version="v1beta",  # the SDK's default differs between its releases
        timeout=math.ceil(settings.timeout * 1000),
        httpx_client=http,
        extra_body=settings.extra_body,
    )
    # Its variables could turn the client to Vertex AI, and to the user's cloud credentials.
    with hiding_variables("GOOGLE_", True):
        client = Client(api_key=key or NO_KEY, http_options=options)
    level: Any = settings.effort and settings.effort.upper()

    def send(request: Request) -> Reply:
        config = types.GenerateContentConfig(
            system_instruction=request.system,
            max_output_tokens=request.max_tokens,
            temperature=settings.sent_temperature,
            thinking_config=types.ThinkingConfig(thinking_level=level) if level else None,
            response_mime_type="application/json" if request.schema else None,
            response_json_schema=request.schema,
            response_logprobs=True if request.top_logprobs else None,
            logprobs=request.top_logprobs,
            # Either would send, and bill, further requests.
            automatic_continuation=False,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        parts = [
            types.Part(text=part)
            if isinstance(part, str)
            else types.Part.from_bytes(data=png_bytes(part), mime_type="image/png")
            for part in request.parts
        ]
        contents = types.Content(role="user", parts=parts)
        return _reply(client.models.generate_content(model=settings.model, contents=contents, config=config))

    return send


def _reply(response: types.GenerateContentResponse) -> Reply:
    usage, tokens = response.usage_metadata, None
    if usage and usage.prompt_token_count:
        output = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        tokens = Tokens(usage.prompt_token_count, output, usage.cached_content_token_count or 0)
    if block := response.prompt_feedback and response.prompt_feedback.block_reason:
        return Reply("", "blocked", f"block_reason {block.value}", tokens, response.model_version)
    if not response.candidates and not usage:
        raise ValueError("no candidates")
    candidate = response.candidates[0] if response.candidates else types.Candidate()
    parts = (candidate.content and candidate.content.parts) or []
    finish = candidate.finish_reason.value if candidate.finish_reason else "STOP"
    result = candidate.logprobs_result or types.LogprobsResult()
    return Reply(
        "".join(part.text or "" for part in parts if not part.thought),
        _FAULTS.get(finish, "blocked"),
        f"finish_reason {finish}",
        tokens,
        response.model_version,
        "".join(part.text or "" for part in parts if part.thought),
        [
            # The wire format leaves out a log probability of 0.
            Position(chosen.token or "", [(c.token or "", c.log_probability or 0.0) for c in top.candidates or ()])
            for chosen, top in zip(result.chosen_candidates or (), result.top_candidates or (), strict=False)
        ],
    )
