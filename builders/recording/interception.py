"""Where the rules for requests are enforced: by DevTools for the app's own, and by a proxy for all others."""

import asyncio
import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

from playwright.async_api import Browser, Error

from .safety import RequestFilter
from .settings import Origin

_CHUNK_BYTES = 2**16
# A WebSocket frame's first byte, and the length of a short frame's header.
_CLOSE, _PONG = 0x88, 0x8A
_FRAME_HEADER_BYTES = 6


async def filter_requests(browser: Browser, requests: RequestFilter) -> None:
    """Filter for the whole browser. A page's own routes miss what it sends while it closes, and turn off its cache.

    Each step of a redirect comes here too, and so do the requests of frames, pop-ups and workers.
    """
    devtools = await browser.new_browser_cdp_session()

    async def answer(event: dict[str, Any]) -> None:
        request, paused = event["request"], {"requestId": event["requestId"]}
        parts = (base64.b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", []))
        # Two binary bodies that differ must not read the same.
        body = b"".join(parts).decode(errors="backslashreplace")
        # The page may be gone by now.
        with suppress(Error):
            if requests.allows(request["method"], request["url"], request["headers"], body, event["resourceType"]):
                await devtools.send("Fetch.continueRequest", paused)
            else:
                await devtools.send("Fetch.failRequest", paused | {"errorReason": "Aborted"})

    devtools.on("Fetch.requestPaused", answer)
    await devtools.send("Fetch.enable")


@asynccontextmanager
async def running_proxy(origin: Origin, requests: RequestFilter) -> AsyncIterator[int]:
    """Run the proxy on loopback, and give its port.

    It answers nothing but the app's own WebSockets, whose messages no DevTools command can stop.
    """

    async def serve(browser: asyncio.StreamReader, to_browser: asyncio.StreamWriter) -> None:
        with closing(to_browser), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            if not (await browser.readuntil(b"\r\n\r\n")).startswith(f"CONNECT {origin.address} ".encode()):
                return
            app, to_app = await asyncio.open_connection(origin.machine, origin.port)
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
            return requests.allows("GET", f"{origin}{data.split()[1].decode(errors='replace')}", {}, "", "WebSocket")
        if data[0] in (_CLOSE, _PONG) and len(data) > 1 and len(data) == _FRAME_HEADER_BYTES + (data[1] & 0x7F):
            return True
    return requests.allows_message()
