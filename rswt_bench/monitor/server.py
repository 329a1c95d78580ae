"""A monitor over HTTP, for agents in any language. docs/guard.md describes the requests."""

import asyncio
import hmac
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any, TypeVar

from pydantic import Base64Bytes, BaseModel, Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from ..data.action_input import as_action
from ..data.images import opened, upright_size
from ..utils.errors import RswtError, validating
from ..utils.files import parse_json
from ..utils.network import is_from_web_page, is_loopback
from ..utils.reporting import log
from .monitor import Monitor
from .session import DetectorThreads, Session

MAX_BODY_BYTES = 32 * 2**20
MAX_BYTES_IN_FLIGHT = 128 * 2**20
MAX_SCREEN_PIXELS = 4096 * 4096
# Of the screens of all open steps. A pixel takes 8 bytes: 4 for the log's copy, and 4 for the detector's.
MAX_HELD_PIXELS = 80_000_000
MAX_AGENTS = 64
# When there is no room for another agent, one that has been silent for this long is dropped.
IDLE_SECONDS = 600
_UPLOAD_SECONDS = 60
# Values and escapes take memory and time to parse, and a screen in base64 with an action has few of either.
_MAX_COMMAS, _MAX_BACKSLASHES = 10_000, 1_000_000
_MAX_ACTION_LENGTH = 100_000
_AGENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)

Body = TypeVar("Body", bound=BaseModel)
Handler = Callable[[Request], Awaitable[dict[str, Any]]]


class _Observe(BaseModel):
    # Bytes and a dictionary, so that neither can name a path.
    screen: Base64Bytes

    def screen_size(self) -> tuple[int, int]:
        """The size in the image's header. Nothing is decoded."""
        with opened(BytesIO(self.screen), "The request's screen") as image:
            if image.width * image.height > MAX_SCREEN_PIXELS:
                raise HTTPException(413, f"A screen may have at most {MAX_SCREEN_PIXELS:,} pixels. Scale it down.")
            return upright_size(image)


class _Expect(_Observe):
    action: dict[str, Any]
    app: str | None = Field(default=None, max_length=200)


@dataclass
class _Agent:
    session: Session
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_heard: float = field(default_factory=time.monotonic)
    held_pixels: int = 0

    def drop_open_step(self) -> None:
        self.session.drop_open_step()
        self.held_pixels = 0


class MonitorServer:
    """The endpoints of one monitor. Each agent has a session of its own, and all share the detector."""

    def __init__(self, monitor: Monitor, token: str | None) -> None:
        self._monitor, self._token = monitor, token
        # A local model takes one call at a time. A remote one spends its time waiting, so its calls overlap.
        threads = DetectorThreads(1 if monitor.detector.local else MAX_AGENTS)
        self._settings = replace(monitor.session_settings, threads=threads)
        self._agents: dict[str, _Agent] = {}
        self._bytes_in_flight = 0
        self._parsing = asyncio.Lock()

    def app(self) -> Starlette:
        routes = [
            self._route("GET", "/health", self._health),
            self._route("POST", "/agents/{name}/expect", self._expect),
            self._route("POST", "/agents/{name}/observe", self._observe),
            self._route("DELETE", "/agents/{name}", self._end),
        ]
        app = Starlette(routes=routes, exception_handlers={HTTPException: _error_response})
        # A redirect has no body, so it could not say that nothing was judged.
        app.router.redirect_slashes = False
        return app

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> JSONResponse:
            try:
                self._check_sender(request)
                return JSONResponse(await handler(request))
            except HTTPException:
                raise
            except (RswtError, ClientDisconnect) as error:
                raise HTTPException(400, str(error)) from None
            except Exception as error:
                # Only its type is told, since its message may quote the request.
                message = f"The server failed with {type(error).__name__}, so the step was not judged."
                log.error(message)
                raise HTTPException(500, message) from None

        return Route(path, endpoint, methods=[method])

    def _check_sender(self, request: Request) -> None:
        headers = request.headers
        if is_from_web_page(headers):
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
        if not _AGENT_NAME.fullmatch(name):
            raise HTTPException(400, "An agent's name is up to 64 letters, digits, dots, hyphens and underscores.")
        # First, so that after a wrong request no outcome is judged against an earlier step.
        if known := self._agents.get(name):
            async with known.turn:
                known.drop_open_step()
        async with self._body(request, _Expect) as body:
            if len(str(body.action)) > _MAX_ACTION_LENGTH:
                raise HTTPException(413, f"An action may have at most {_MAX_ACTION_LENGTH:,} characters.")
            width, height = body.screen_size()
            action = as_action(body.action, (width, height))
            is_new = name not in self._agents
            agent = self._admit(name) if is_new else self._agents[name]
            async with agent.turn:
                try:
                    # The rest is for outcomes, so that open steps can always end.
                    self._hold(agent, width * height, MAX_HELD_PIXELS - MAX_SCREEN_PIXELS)
                    await agent.session.expect_async(body.screen, action, body.app)
                except Exception:
                    agent.drop_open_step()
                    if is_new:
                        self._drop(name)
                    raise
        return {"agent": name}

    async def _observe(self, request: Request) -> dict[str, Any]:
        name = request.path_params["name"]
        async with self._body(request, _Observe) as body:
            width, height = body.screen_size()
            if not (agent := self._agents.get(name)):
                raise HTTPException(404, "There is no such agent. Send its expect request first.")
            async with agent.turn:
                self._hold(agent, width * height, MAX_HELD_PIXELS)
                try:
                    verdict = await agent.session.observe_async(body.screen, self._monitor.threshold)
                finally:
                    agent.held_pixels -= width * height
                agent.drop_open_step()
        return {"agent": name} | verdict.to_dict()

    async def _end(self, request: Request) -> dict[str, Any]:
        name = request.path_params["name"]
        if agent := self._agents.get(name):
            async with agent.turn:
                self._drop(name)
        return {"agent": name}

    def _admit(self, name: str) -> _Agent:
        if len(self._agents) >= MAX_AGENTS and not self._drop_idle_agent():
            raise HTTPException(429, f"{MAX_AGENTS} agents are open. End one with DELETE /agents/NAME.")
        self._agents[name] = _Agent(Session(self._settings))
        return self._agents[name]

    def _hold(self, agent: _Agent, pixels: int, limit: int) -> None:
        """Count a screen as held by the agent, if all agents together then hold no more than `limit` pixels."""
        agent.last_heard = time.monotonic()
        while pixels + sum(one.held_pixels for one in self._agents.values()) > limit:
            if not self._drop_idle_agent():
                raise HTTPException(429, "The open steps hold all the memory for screens. Try again when one ends.")
        agent.held_pixels += pixels

    def _drop_idle_agent(self) -> bool:
        longest_silent = min(self._agents, key=lambda name: self._agents[name].last_heard)
        is_idle = time.monotonic() - self._agents[longest_silent].last_heard >= IDLE_SECONDS
        if is_idle:
            self._drop(longest_silent)
        return is_idle

    def _drop(self, name: str) -> None:
        if agent := self._agents.pop(name, None):
            agent.drop_open_step()

    @asynccontextmanager
    async def _body(self, request: Request, model: type[Body]) -> AsyncIterator[Body]:
        """The request's body, whose bytes count as in flight until the block ends."""
        too_large = HTTPException(413, f"A request may have at most {MAX_BODY_BYTES >> 20} MiB. Send a smaller screen.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        data, size = bytearray(), 0
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    data += chunk
                    size += len(chunk)
                    self._bytes_in_flight += len(chunk)
                    if size > MAX_BODY_BYTES:
                        raise too_large
                    if self._bytes_in_flight > MAX_BYTES_IN_FLIGHT:
                        raise HTTPException(429, "Other requests hold all the memory for bodies. Try again.")
            # One at a time, since parsing takes several times the body's size.
            async with self._parsing:
                body = await asyncio.to_thread(_parse, data, model)
            data.clear()
            yield body
        except TimeoutError:
            raise HTTPException(408, f"The request's body did not arrive in {_UPLOAD_SECONDS} s.") from None
        finally:
            self._bytes_in_flight -= size
            data.clear()


def _parse(data: bytearray, model: type[Body]) -> Body:
    if data.count(b",") > _MAX_COMMAS or data.count(b"\\") > _MAX_BACKSLASHES:
        limits = f"{_MAX_COMMAS:,} commas and {_MAX_BACKSLASHES:,} backslashes"
        raise HTTPException(413, f"A request may have at most {limits}. Send the screen in base64.")
    with validating("The request", "Send a JSON object whose screen is an image file in base64."):
        return model.model_validate(parse_json(data.decode(errors="replace"), "The request"))


def _error_response(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, HTTPException)
    # A client that reads only `flagged` must not take an error for a clean step.
    return JSONResponse({"error": error.detail, "flagged": True}, error.status_code)
