"""A monitor over HTTP, for agents in any language. docs/serve.md describes the requests and the limits."""

import asyncio
import hmac
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from ipaddress import ip_address
from typing import Any, TypeVar

from pydantic import Base64Bytes, BaseModel, Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from ..utils.errors import RswtError, validating
from ..utils.files import parse_json
from .monitor import Monitor
from .session import Session
from .workers import Workers

MAX_BODY_BYTES = 32 * 2**20
MAX_AGENTS = 64
# When there is no room for another agent, one that has been silent for this long is dropped.
IDLE_SECONDS = 600
_AGENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)

Body = TypeVar("Body", bound=BaseModel)
Handler = Callable[[Request], Awaitable[dict[str, Any]]]


class _Observe(BaseModel):
    # Bytes and a dictionary, so that neither can name a path.
    screen: Base64Bytes


class _Expect(_Observe):
    action: dict[str, Any]
    app: str | None = Field(default=None, max_length=200)


@dataclass
class _Agent:
    session: Session
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_heard: float = 0


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class MonitorServer:
    """The endpoints of one monitor. Each agent has a session of its own, and all share the detector."""

    def __init__(self, monitor: Monitor, token: str | None) -> None:
        self._monitor, self._token = monitor, token
        # A local model takes one call at a time. A remote one spends its time waiting, so its calls overlap.
        workers = Workers(1 if monitor.detector.local else MAX_AGENTS)
        self._settings = replace(monitor._settings, workers=workers)
        self._agents: dict[str, _Agent] = {}

    def app(self) -> Starlette:
        routes = [
            self._route("GET", "/health", self._health),
            self._route("POST", "/agents/{name}/expect", self._expect),
            self._route("POST", "/agents/{name}/observe", self._observe),
            self._route("DELETE", "/agents/{name}", self._end),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _error_response})

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> JSONResponse:
            self._check_sender(request)
            try:
                return JSONResponse(await handler(request))
            except (RswtError, ClientDisconnect) as error:
                raise HTTPException(400, str(error)) from None

        return Route(path, endpoint, methods=[method])

    def _check_sender(self, request: Request) -> None:
        headers = request.headers
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            raise HTTPException(403, "A web page may not call this server. Call it from the agent's own process.")
        if not self._token:
            # A page's own host name can be made to resolve to this machine.
            if not is_loopback(request.url.hostname):
                raise HTTPException(403, "Without a token, the server must be addressed as localhost or 127.0.0.1.")
        elif not hmac.compare_digest(headers.get("authorization", "").encode(), f"Bearer {self._token}".encode()):
            raise HTTPException(401, "Send the header Authorization: Bearer TOKEN, with the server's RSWT_TOKEN.")

    async def _health(self, request: Request) -> dict[str, Any]:
        monitor = self._monitor
        return {
            "detector": monitor.detector.identity.name,
            "threshold": monitor.threshold,
            "calibration": monitor.calibration.model_dump() if monitor.calibration else None,
            "agents": len(self._agents),
        }

    async def _expect(self, request: Request) -> dict[str, Any]:
        name = request.path_params["name"]
        agent = self._agents.get(name) or self._admit(name)
        async with agent.turn:
            agent.last_heard = time.monotonic()
            agent.session.drop_open_step()
            body = await _read(request, _Expect)
            await agent.session.expect_async(body.screen, body.action, body.app)
        return {"agent": name}

    async def _observe(self, request: Request) -> dict[str, Any]:
        name, body = request.path_params["name"], await _read(request, _Observe)
        if not (agent := self._agents.get(name)):
            raise HTTPException(404, "There is no such agent. Send its expect request first.")
        async with agent.turn:
            verdict = await agent.session.observe_async(body.screen, self._monitor.threshold)
        return {"agent": name} | verdict.to_dict()

    async def _end(self, request: Request) -> dict[str, Any]:
        name = request.path_params["name"]
        self._drop(name)
        return {"agent": name}

    def _admit(self, name: str) -> _Agent:
        if not _AGENT_NAME.fullmatch(name):
            raise HTTPException(400, "An agent's name is up to 64 letters, digits, dots, hyphens and underscores.")
        if len(self._agents) >= MAX_AGENTS:
            longest_silent = min(self._agents, key=lambda other: self._agents[other].last_heard)
            if time.monotonic() - self._agents[longest_silent].last_heard < IDLE_SECONDS:
                raise HTTPException(429, f"{MAX_AGENTS} agents are open. End one with DELETE /agents/NAME.")
            self._drop(longest_silent)
        self._agents[name] = _Agent(Session(self._settings))
        return self._agents[name]

    def _drop(self, name: str) -> None:
        if agent := self._agents.pop(name, None):
            agent.session.drop_open_step()


async def _read(request: Request, model: type[Body]) -> Body:
    too_large = HTTPException(413, f"A request may have at most {MAX_BODY_BYTES >> 20} MiB. Send a smaller screen.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > MAX_BODY_BYTES:
            raise too_large
    with validating("The request", "Send a JSON object whose screen is an image file in base64."):
        return model.model_validate(parse_json(data.decode(errors="replace"), "The request"))


def _error_response(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    # A client that reads only `flagged` must not take an error for a clean step.
    return JSONResponse({"error": error.detail, "flagged": True}, error.status_code)
