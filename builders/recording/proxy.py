"""The browser's proxy. It answers nothing but the app's own WebSockets, whose messages no DevTools command can stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from .request_filter import RequestFilter
from .settings import Origin

_CHUNK_BYTES = 2**16
_CLOSE, _PONG = 0x88, 0x8A
_CONTROL_HEADER_BYTES = 6


@asynccontextmanager
async def running_proxy(origin: Origin, requests: RequestFilter) -> AsyncIterator[int]:
    """Run the proxy on loopback, and give its port."""
    # Chromium resolves every name below localhost by itself, and the system may not.
    host = "localhost" if origin.host.endswith(".localhost") else origin.host

    async def serve(browser: asyncio.StreamReader, to_browser: asyncio.StreamWriter) -> None:
        with closing(to_browser), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            if not (await browser.readuntil(b"\r\n\r\n")).startswith(f"CONNECT {origin.address} ".encode()):
                return
            app, to_app = await asyncio.open_connection(host, origin.port)
            to_browser.write(b"HTTP/1.1 200 OK\r\n\r\n")
            answers = asyncio.create_task(_pass_on(app, to_browser))
            with closing(to_app):
                is_first = True
                while (data := await browser.read(_CHUNK_BYTES)) and _may_send(data, is_first, origin, requests):
                    to_app.write(data)
                    is_first = False
            await answers

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield server.sockets[0].getsockname()[1]


async def _pass_on(app: asyncio.StreamReader, to_browser: asyncio.StreamWriter) -> None:
    with closing(to_browser), suppress(OSError):
        while data := await app.read(_CHUNK_BYTES):
            to_browser.write(data)
            await to_browser.drain()


def _may_send(data: bytes, is_first: bool, origin: Origin, requests: RequestFilter) -> bool:
    """Opening a socket, keeping it open and closing it are no messages. Under TLS, they cannot be told from one."""
    if origin.scheme == "http":
        if is_first and data.startswith(b"GET "):
            return requests.allows("GET", f"{origin}{data.split()[1].decode(errors='replace')}", [], "WebSocket")
        if data[0] in (_CLOSE, _PONG) and len(data) > 1 and len(data) == _CONTROL_HEADER_BYTES + (data[1] & 0x7F):
            return True
    return requests.allows_message()
