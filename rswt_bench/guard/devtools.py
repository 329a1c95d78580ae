"""The guard's one connection to Chromium, over which it and every agent have sessions of their own."""

import asyncio
import json
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from tempfile import mkdtemp
from typing import Any
from urllib.request import ProxyHandler, build_opener

from websockets import WebSocketException
from websockets.asyncio.client import connect
from websockets.asyncio.server import broadcast

from ..data.redaction import public_address
from ..utils.errors import RswtError

Message = dict[str, Any]

MAX_MESSAGE_BYTES = 256 * 2**20
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1280,720",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-dev-shm-usage",
)
# Chromium talks on descriptors 3 and 4, and exits when they close. So it has no port that an agent could use in place
# of the guard's, and neither it nor its profile outlives a guard that is killed.
_LAUNCHER = '"$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1; rm -rf "$0"'


class DevToolsError(Exception):
    """Chromium's answer to a command that failed."""


class Session:
    """A session with one `target`, such as the browser, a tab or a frame.

    `on_event` gets its events, and those of the sessions that are attached through it.
    """

    def __init__(self, connection: "Connection", id: str | None, target: Message, parent: "Session | None") -> None:
        self.connection, self.id, self.target, self.parent = connection, id, target, parent
        self.on_event: Callable[[Session, Message], None] = parent.on_event if parent else lambda *_: None
        self.is_paused = False  # whether the target is new, and runs nothing until it is told to

    def lineage(self) -> list["Session"]:
        """This session, the one that it was attached through, and so on."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    def send(self, method: str, params: Message, on_reply: Callable[[Message], None] = lambda _: None) -> None:
        self.connection.send(self, method, params, on_reply)

    async def call(self, method: str, **params: Any) -> Message:
        replied: asyncio.Future[Message] = asyncio.Future()
        self.send(method, params, lambda reply: None if replied.cancelled() else replied.set_result(reply))
        reply = await replied
        if "error" in reply:
            raise DevToolsError(f"{method}: {reply['error']['message']}")
        return dict(reply["result"])


class Connection:
    """The sessions by their ids, and the commands that await a reply. `root` is the guard's session of the browser."""

    def __init__(self, write: Callable[[str], None], messages: AsyncIterable[str | bytes]) -> None:
        self._write, self._messages = write, messages
        self.root = Session(self, None, {"type": "browser"}, parent=None)
        self.sessions: dict[str | None, Session] = {None: self.root}
        self._awaited: dict[int, tuple[Session, Callable[[Message], None]]] = {}
        self._ids = count(1)

    def send(self, session: Session, method: str, params: Message, on_reply: Callable[[Message], None]) -> None:
        if session.id not in self.sessions:
            on_reply(no_session())
            return
        command = {"id": (number := next(self._ids)), "method": method, "params": params}
        self._awaited[number] = session, on_reply
        self._write(json.dumps(command | ({"sessionId": session.id} if session.id else {})))

    async def read(self) -> None:
        """Hand on each reply and event, in Chromium's order, until the connection ends."""
        with suppress(WebSocketException, OSError, asyncio.IncompleteReadError):
            async for text in self._messages:
                message = json.loads(text)
                if awaited := self._awaited.pop(message.get("id", 0), None):
                    awaited[1](message)
                elif "method" in message and (session := self.sessions.get(message.get("sessionId"))):
                    self._hand_on(session, message)

    def _hand_on(self, session: Session, event: Message) -> None:
        params = event["params"]
        if event["method"] == "Target.attachedToTarget":
            child = self.sessions[params["sessionId"]] = Session(
                self, params["sessionId"], params["targetInfo"], session
            )
            child.is_paused = params["waitingForDebugger"]
        session.on_event(session, event)
        if event["method"] == "Target.detachedFromTarget":
            self._end(self.sessions.get(params["sessionId"]))

    def _end(self, ended: Session | None) -> None:
        """Chromium neither answers the commands of a session that has ended, nor tells of those below it."""
        self.sessions = {key: session for key, session in self.sessions.items() if ended not in session.lineage()}
        for number, (session, on_reply) in list(self._awaited.items()):
            if session.id not in self.sessions:
                del self._awaited[number]
                on_reply(no_session())


def no_session() -> Message:
    """Chromium's own reply to a command for a session that has ended. Agents know it by its code and its words."""
    return {"error": {"code": -32001, "message": "Session with given id not found."}}


@asynccontextmanager
async def started(program: str) -> AsyncIterator[Connection]:
    """A connection to a new headless Chromium, with a new profile."""
    if os.name != "posix":
        raise RswtError("On Windows, start Chromium with --remote-debugging-port, and give its address with --cdp.")
    profile = mkdtemp(prefix="rswt-guard-")
    # Chromium refuses to run its sandbox as root.
    flags = [*_FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    pipe = asyncio.subprocess.PIPE
    # A session of its own keeps Ctrl-C from ending the launcher before it has removed the profile.
    process = await asyncio.create_subprocess_exec(
        "sh", "-c", _LAUNCHER, profile, program, *flags, "about:blank",
        stdin=pipe, stdout=pipe, limit=MAX_MESSAGE_BYTES, start_new_session=True,
    )  # fmt: skip
    commands, replies = process.stdin, process.stdout
    assert commands is not None
    assert replies is not None

    async def messages() -> AsyncIterator[bytes]:
        while True:
            yield (await replies.readuntil(b"\0"))[:-1]

    try:
        yield Connection(lambda text: commands.write(text.encode() + b"\0"), messages())
    finally:
        commands.close()
        await replies.read()
        await process.wait()


@asynccontextmanager
async def connected(address: str) -> AsyncIterator[Connection]:
    """A connection to the Chromium at an `http` or `ws` address."""
    try:
        url = address if address.startswith("ws") else await asyncio.to_thread(_web_socket_of, address)
        socket = await connect(url, max_size=MAX_MESSAGE_BYTES, compression=None, ping_interval=None, proxy=None)
    except (OSError, ValueError, KeyError, WebSocketException):
        # Neither the error nor the whole address is told, since a hosted browser's holds its key.
        raise RswtError(
            f"--cdp {public_address(address)}: no Chromium answers there. Start one with --remote-debugging-port=9222, "
            "and give http://127.0.0.1:9222."
        ) from None
    async with socket:
        yield Connection(lambda text: broadcast([socket], text), socket)


def _web_socket_of(address: str) -> str:
    with build_opener(ProxyHandler({})).open(f"{address.rstrip('/')}/json/version", timeout=10) as response:
        return str(json.load(response)["webSocketDebuggerUrl"])
