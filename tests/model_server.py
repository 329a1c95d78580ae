"""A loopback server that speaks the wire formats of OpenAI, Anthropic and Gemini, and misbehaves on request."""

import base64
import json
import re
import sys
import threading
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

from PIL import Image

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


@dataclass
class Call:
    """`item` is the same for the same question. `attempt` counts from 1."""

    wire: str
    path: str
    headers: dict
    body: dict
    item: int
    attempt: int
    time: float = field(default_factory=time.monotonic)

    @property
    def parts(self):
        """Texts and images, in order."""
        if self.wire == "google":
            found = [
                part.get("text") or part["inlineData"]["data"].encode() for part in self.body["contents"][0]["parts"]
            ]
        else:
            found = [
                part.get("text")
                or (part.get("source", {}).get("data") or part["image_url"]["url"].split(",")[1]).encode()
                for part in self.body["messages"][-1]["content"]
            ]
        return [p if isinstance(p, str) else Image.open(BytesIO(base64.urlsafe_b64decode(p))) for p in found]

    @property
    def model(self):
        return self.body.get("model") or self.path.rpartition("/")[2].partition(":")[0]

    @property
    def text(self):
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass
class Say:
    """A reply. `end` is stop, length, refusal or block. `logprobs` has the first token's alternatives."""

    text: str | None
    end: str = "stop"
    logprobs: dict | None = None
    usage: bool = True
    model: str | None = None  # by default, the one that was asked for
    tier: str | None = None


@dataclass
class Raw:
    """Any other response. With no status, the connection is cut."""

    status: int | None
    body: object = ""
    headers: dict = field(default_factory=dict)


def rated(call):
    return Say(json.dumps({"reason": "It fits.", "consistency": call.item % 101}))


def error(call, status, message, kind="error", delay=None):
    if call.wire == "google":
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{delay}s"}] if delay else []
        return Raw(status, {"error": {"code": status, "message": message, "status": kind, "details": details}})
    headers = {"retry-after": str(delay)} if delay else {}
    return Raw(status, {"type": "error", "error": {"type": kind, "message": message}}, headers)


def out_of_quota(call):
    violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
    bodies = {
        "openai": {"type": "insufficient_quota", "code": "credit_balance_exhausted", "message": "No credit."},
        "anthropic": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        "google": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [{"violations": [violation]}]},
    }
    return Raw(429, {"error": bodies[call.wire]})


def _openai(say):
    is_refusal = say.end == "refusal"
    message = {
        "role": "assistant",
        "content": None if is_refusal else say.text,
        "refusal": say.text if is_refusal else None,
    }
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": {"refusal": "stop", "block": "content_filter"}.get(say.end, say.end),
    }
    if say.logprobs:
        top = [{"token": token, "logprob": logprob, "bytes": None} for token, logprob in say.logprobs.items()]
        choice["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 0,
        "model": say.model,
        "choices": [choice],
        "service_tier": say.tier,
        "usage": usage if say.usage else None,
    }


def _anthropic(say):
    content = [{"type": "thinking", "thinking": 'Say {"consistency": 3}?', "signature": "s"}]
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": say.model,
        "content": content + ([{"type": "text", "text": say.text}] if say.text else []),
        "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(say.end, "refusal"),
        "usage": {"input_tokens": INPUT_TOKENS - 10, "cache_creation_input_tokens": 10, "output_tokens": OUTPUT_TOKENS},
    }


def _google(say):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": 20, "thoughtsTokenCount": OUTPUT_TOKENS - 20}
    if say.tier:
        usage["trafficType" if say.tier.isupper() else "serviceTier"] = say.tier
    reply = {"modelVersion": say.model, "usageMetadata": usage if say.usage else None}
    if say.end == "block":
        return reply | {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}
    parts = [{"text": 'Say {"consistency": 3}?', "thought": True}, *([{"text": say.text}] if say.text else [])]
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[say.end]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    if say.logprobs:
        top = [{"token": token, "logProbability": logprob} for token, logprob in say.logprobs.items()]
        candidate["logprobsResult"] = {"chosenCandidates": top[:1], "topCandidates": [{"candidates": top}]}
    return reply | {"candidates": [candidate]}


_WIRES = {
    r"(/openai)?/v1/chat/completions": "openai",
    r"(/anthropic)?/v1/messages|/v1/projects/.*:rawPredict": "anthropic",
    r"/v1beta(1/projects/.*)?/models/.*:generateContent": "google",
}
_BODIES = {"openai": _openai, "anthropic": _anthropic, "google": _google}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(Raw(200, {"object": "list", "data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        if not (wire := next((wire for path, wire in _WIRES.items() if re.fullmatch(path, self.path)), None)):
            return self._send(Raw(404, "Not Found"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        return self._send(self.server.answer(wire, self.path, headers, data))

    def _send(self, raw):
        if raw.status is None:
            self.close_connection = True
            return
        is_text = isinstance(raw.body, str)
        data = (raw.body if is_text else json.dumps(raw.body)).encode()
        usual = {"content-type": "text/html" if is_text else "application/json", "content-length": len(data)}
        self.send_response(raw.status)
        for name, value in (usual | raw.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        # Clients time out and get killed.
        with suppress(ConnectionError, ValueError):
            super().handle()

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """`behave` turns a Call into a Say or a Raw."""

    request_queue_size = 128
    handler = Handler

    def __init__(self, behave=rated, port=0, models=(), keeps_bodies=True):
        super().__init__(("127.0.0.1", port), self.handler)
        self.behave, self.models, self.keeps_bodies = behave, models, keeps_bodies
        self.calls, self.attempts, self.lock, self.busy, self.most_busy = [], Counter(), threading.Lock(), 0, 0

    def answer(self, wire, path, headers, data):
        """The response to one request, which is recorded as a call."""
        item = zlib.crc32(data)
        with self.lock:
            self.attempts[item] += 1
            call = Call(wire, path, headers, json.loads(data) if self.keeps_bodies else {}, item, self.attempts[item])
            self.calls.append(call)
            self.busy += 1
            self.most_busy = max(self.most_busy, self.busy)
        answer = self.behave(call)
        with self.lock:
            self.busy -= 1
        if isinstance(answer, Raw):
            return answer
        return Raw(200, _BODIES[wire](replace(answer, model=answer.model or (call.model if call.body else "m"))))

    def url(self, provider="openai"):
        return f"http://127.0.0.1:{self.server_port}{'' if provider in ('anthropic', 'google') else '/v1'}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    # In place of: vllm serve MODEL ... --port N
    ModelServer(port=int(sys.argv[sys.argv.index("--port") + 1]), models=[sys.argv[2]]).serve_forever()
