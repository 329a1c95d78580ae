"""The Gemini API, and Gemini on Vertex AI."""

import base64
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import httpx2
from google.genai import Client, types
from google.oauth2.credentials import Credentials

from rswt_bench.data.images import png_bytes

from .connection import NO_KEY, BatchEnd, Body, Connection, EndedBatch, hiding_variables
from .messages import Part, Reply, Request, RequestError, TokenCounts, TokenLogprobs
from .providers import google_project
from .settings import without_none

_FAILURES = {
    "STOP": None,
    "FINISH_REASON_UNSPECIFIED": None,
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_RESPONSE": "unreadable",
}
_ENDS: dict[str, BatchEnd] = {"SUCCEEDED": "done", "FAILED": "failed", "CANCELLED": "cancelled", "EXPIRED": "expired"}
# An error in a batch has a gRPC code. These are the passing ones, with their HTTP statuses.
_PASSING_CODES = {1: 500, 2: 500, 4: 504, 8: 429, 10: 409, 13: 500, 14: 503}
# Vertex AI refuses a tier in the body.
_VERTEX_TIER_HEADER = "X-Vertex-AI-LLM-Shared-Request-Type"
# Either would send, and bill, further requests.
_ONE_REQUEST = {"automatic_continuation": False, "automatic_function_calling": {"disable": True}}


class SdkConnection(Connection):
    # Requests go inline, for which the limit is 20 MB.
    max_batch_bytes = 18 * 10**6

    def _open_sdk(self, url: str, key: str | None, http: httpx2.Client) -> None:
        settings, is_vertex = self._settings, self._settings.provider.cloud == "vertex"
        options = types.HttpOptions(
            base_url=url,
            api_version="v1beta1" if is_vertex else "v1beta",  # the SDK's default differs between its releases
            timeout=math.ceil(settings.timeout_seconds * 1000),
            httpx_client=http,
            extra_body=settings.extra_body,
            headers={_VERTEX_TIER_HEADER: settings.service_tier} if is_vertex and settings.service_tier else None,
        )
        access: dict[str, Any] = {"api_key": key or NO_KEY}
        if is_vertex:
            token = Credentials(key) if key else None  # type: ignore[no-untyped-call]
            access = {"project": google_project(), "location": settings.endpoint.region, "credentials": token}
        # Its variables could turn the client from one service to the other, and send the wrong credentials.
        with hiding_variables(("GOOGLE_", "GEMINI_")):
            self._sdk = Client(vertexai=is_vertex, http_options=options, **access)

    def body(self, request: Request) -> Body:
        settings = self._settings
        config = {
            "system_instruction": request.system,
            "max_output_tokens": request.max_tokens,
            "temperature": settings.temperature,
            "thinking_config": {"thinking_level": settings.effort.upper()} if settings.effort else None,
            "response_mime_type": "application/json" if request.schema else None,
            "response_json_schema": request.schema,
            "response_logprobs": True if request.top_logprobs else None,
            "logprobs": request.top_logprobs,
            "service_tier": None if settings.provider.cloud == "vertex" else settings.service_tier,
        }
        return {
            "contents": [{"role": "user", "parts": list(map(_content, request.parts))}],
            "config": without_none(config),
        }

    def _send_body(self, body: Body) -> Reply:
        contents, config = types.Content(**body["contents"][0]), body["config"] | _ONE_REQUEST
        return _reply(self._sdk.models.generate_content(model=self._settings.model, contents=contents, config=config))

    def batch_create(self, prepared: Mapping[str, Body], tag: str) -> str:
        requests = [
            types.InlinedRequest(contents=body["contents"], config=_for_batch(body["config"]), metadata={"key": name})
            for name, body in prepared.items()
        ]
        job = self._sdk.batches.create(model=self._settings.model, src=requests, config={"display_name": tag})
        return str(job.name)

    def batch_find(self, tag: str, count: int, since: float) -> list[str]:
        return [str(job.name) for job in self._sdk.batches.list(config={"page_size": 100}) if job.display_name == tag]

    def batch_result(self, batch_id: str) -> EndedBatch | None:
        job = self._sdk.batches.get(name=batch_id)
        state = job.state.value if job.state else ""
        if not (end := _ENDS.get(state.rpartition("_")[2])):
            return None
        answers: dict[str, Reply | RequestError] = {}
        for entry in (job.dest and job.dest.inlined_responses) or ():
            if not (name := (entry.metadata or {}).get("key")):
                continue
            if entry.error:
                code = entry.error.code or 0
                status = code if code >= 400 else _PASSING_CODES.get(code, 400)
                answers[name] = self._request_error(status, entry.error.message or "")
            elif entry.response:
                body = entry.response.model_dump_json(exclude_none=True)
                answers[name] = self._batch_reply(partial(_reply, entry.response), body)
        return EndedBatch(answers, end, why=f"The batch ended as {state}.")


def _content(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    return {"inline_data": {"data": base64.urlsafe_b64encode(png_bytes(part)).decode(), "mime_type": "image/png"}}


def _for_batch(config: dict[str, Any]) -> types.GenerateContentConfig:
    """The same, with a schema in its older form. Batches are reported to garble their replies under the newer."""
    if schema := config.get("response_json_schema"):
        older = {name: value for name, value in schema.items() if name != "additionalProperties"}
        ordered = older | {"property_ordering": list(schema["properties"])}
        config = config | {"response_json_schema": None, "response_schema": types.Schema.model_validate(ordered)}
    return types.GenerateContentConfig(**config)


def _tier(response: types.GenerateContentResponse) -> str | None:
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    if named := usage.traffic_type or usage.service_tier:
        return str(named.value)
    headers = response.sdk_http_response.headers if response.sdk_http_response else None
    return (headers or {}).get("x-gemini-service-tier")


def _reply(response: types.GenerateContentResponse) -> Reply:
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
        failure=_FAILURES.get(finish, "blocked"),
        stop_reason=f"finish_reason {finish}",
        tokens=tokens,
        model=response.model_version,
        thoughts="".join(part.text or "" for part in parts if part.thought),
        logprobs=logprobs,
        tier=_tier(response),
    )
