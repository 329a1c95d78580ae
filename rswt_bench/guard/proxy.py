"""The guard's port, at which an agent finds what seems to be Chromium."""

import asyncio
import json
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError
from websockets import ConnectionClosed, Request, Response
from websockets.asyncio.server import ServerConnection, broadcast, serve

from ..utils.errors import RswtError
from ..utils.network import is_from_web_page, is_loopback
from ..utils.reporting import log
from .checker import StepChecker
from .commands import Command
from .devtools import MAX_MESSAGE_BYTES, Connection, DevToolsError, Message, Session, no_session
from .gate import Gate
from .tabs import Tabs

_BROWSER_PATH = "/devtools/browser"


class _Sent(BaseModel):
    id: int
    method: str
    params: Message | None = None
    session_id: str | None = Field(None, alias="sessionId")


async def serve_agents(
    listener: socket.socket, browser: AbstractAsyncContextManager[Connection], checker: StepChecker, blocks: bool
) -> bool:
    """Serve until Ctrl-C or SIGTERM, and return whether anything was flagged. If the browser stops first, it raises."""
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On Windows, Ctrl-C cancels this task instead.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with browser as connection:
        proxy = _Proxy(connection, listener, checker, blocks)
        tasks = [asyncio.create_task(work) for work in (stopped.wait(), connection.read(), proxy.run())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        done.pop().result()
    if not stopped.is_set():
        raise RswtError("Chromium has stopped, or did not start. Check that it runs, and start the guard again.")
    return proxy.gate.has_flagged


class _Proxy:
    """An episode lasts for as long as any connection is open, since one agent may open several."""

    def __init__(self, connection: Connection, listener: socket.socket, checker: StepChecker, blocks: bool) -> None:
        self._connection, self._listener, self._checker, self._blocks = connection, listener, checker, blocks
        self._host = f"127.0.0.1:{listener.getsockname()[1]}"
        self._tabs = Tabs(connection.root, checker.origins.is_foreign)
        self.gate = Gate(self._tabs, checker, blocks, f"http://{self._host}")
        self._agents = 0

    async def run(self) -> None:
        await self._tabs.start()
        server = await serve(
            self._serve,
            sock=self._listener,
            process_request=self._answer,
            max_size=MAX_MESSAGE_BYTES,
            compression=None,
            ping_interval=None,
        )
        judges = " and ".join(filter(None, [self._checker.detector, "the origin"]))
        effect = f"Steps are judged by {judges}." if self._blocks else "Nothing is blocked."
        log.info(f"Give the agent http://{self._host} as its browser's DevTools address. {effect}")
        try:
            await self.gate.run()
        finally:
            server.close()

    async def _answer(self, agent: ServerConnection, request: Request) -> Response | None:
        """The response to a request that opens no WebSocket."""
        headers = {name.lower(): value for name, value in request.headers.raw_items()}
        # A page's own host name can be made to resolve to this machine.
        if is_from_web_page(headers) or not is_loopback(urlsplit(f"//{headers.get('host', '')}").hostname):
            return agent.respond(403, "This port controls a browser. No web page and no other host name may use it.\n")
        if request.path.startswith(_BROWSER_PATH):
            return None
        if self.gate.release(request.path):
            return agent.respond(200, "Released. The agent's commands pass again.\n")
        if request.path.rstrip("/") != "/json/version":
            return agent.respond(404, "rswt guard answers /json/version, and the link of its present flag.\n")
        version = await self._connection.root.call("Browser.getVersion")
        fields = {
            "Browser": version["product"],
            "Protocol-Version": version["protocolVersion"],
            "User-Agent": version["userAgent"],
            "V8-Version": version["jsVersion"],
            "webSocketDebuggerUrl": f"ws://{self._host}{_BROWSER_PATH}/rswt-guard",
        }
        response = agent.respond(200, json.dumps(fields))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = "application/json"
        return response

    async def _serve(self, agent: ServerConnection) -> None:
        """Give a connection a session of the browser, which it takes for the browser itself."""
        attached = await self._connection.root.call("Target.attachToBrowserTarget")
        own = self._connection.sessions[attached["sessionId"]]

        def send(session_id: str | None, message: Message) -> None:
            message.pop("sessionId", None)
            broadcast(
                [agent], json.dumps(message | ({} if session_id in (None, own.id) else {"sessionId": session_id}))
            )

        own.on_event = lambda session, event: send(session.id, event)
        self._agents += 1
        try:
            async for text in agent:
                sent = _Sent.model_validate(json.loads(text))
                if sent.method == "Browser.close":
                    # The browser is kept for the next episode.
                    send(sent.session_id, {"id": sent.id, "result": {}})
                    await agent.close()
                    break
                self._submit(own, sent, send)
        except (ConnectionClosed, ValidationError, ValueError):
            await agent.close()
        finally:
            self._agents -= 1
        if not self._agents:
            await self.gate.end_episode()
        with suppress(DevToolsError):
            await self._connection.root.call("Target.detachFromTarget", sessionId=own.id)

    def _submit(self, own: Session, sent: _Sent, send: Callable[[str | None, Message], None]) -> None:
        def reply(message: Message) -> None:
            send(sent.session_id, message | {"id": sent.id})

        session = self._connection.sessions.get(sent.session_id or own.id)
        if session and own in session.lineage():
            self.gate.submit(Command(session, sent.method, sent.params or {}, reply))
        else:
            reply(no_session())
