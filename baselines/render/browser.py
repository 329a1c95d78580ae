"""One warm headless Chromium. A page that overruns its time or memory ends it, and the next gets a new one."""

import asyncio
import os
import shutil
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import psutil
from playwright.async_api import Browser, Error, Page, Playwright, async_playwright

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.secrets import is_secret
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

from .page import Drawn, draw
from .styles import Styles
from .viewports import Viewport

T = TypeVar("T")

# The headless shell opens no window for a context, and so is faster.
_SHELLS = ("chromium-headless-shell", "chrome-headless-shell")
_NAMES = (*_SHELLS, "chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_MOST_BYTES = 2**30
_FLAGS = [
    # What goes around Playwright's routes, such as a WebSocket or a preconnect, finds no host and no proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
    "--js-flags=--max-old-space-size=512",
]


def find_chromium(given: str | None) -> str:
    if path := next(filter(None, map(shutil.which, [os.path.expanduser(given)] if given else _NAMES)), None):  # noqa: PTH111
        return path
    problem = f"{given}: is no program" if given else "There is no Chromium on PATH"
    raise RswtError(f"{problem}. Install one, as with apt install chromium, or name it with --set chromium=PATH.")


class Renderer:
    """Any thread may use it. Pages take turns, so that it is plain which one overran."""

    def __init__(self, program: str, style_hosts: Sequence[str], seconds: float) -> None:
        self._program, self._styles, self._seconds = program, Styles(style_hosts), seconds
        self._playwright: Playwright | None = None
        self._running: tuple[Browser, psutil.Process] | None = None
        self._spare: tuple[Viewport, asyncio.Future[Page]] | None = None
        self._is_sandboxed = not (hasattr(os, "geteuid") and os.geteuid() == 0)
        self._turn, self._loop = threading.Lock(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def render(self, html: str, viewport: Viewport, canvas: str | None = None) -> tuple[Drawn | Failure, float]:
        """And the seconds that it took, without the wait for its turn."""
        return self._in_turn(self._timed(html, viewport, canvas))

    def close(self) -> None:
        self._in_turn(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _in_turn(self, work: Coroutine[Any, Any, T]) -> T:
        with self._turn:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _browser(self) -> tuple[Browser, psutil.Process]:
        if self._running and self._running[0].is_connected():
            return self._running
        await self._kill()
        self._playwright = self._playwright or await async_playwright().start()
        try:
            browser = await self._playwright.chromium.launch(
                executable_path=self._program,
                args=_FLAGS,
                chromium_sandbox=self._is_sandboxed,
                env={name: value for name, value in os.environ.items() if not is_secret(name, value)},
                handle_sigint=False,
            )
            session = await browser.new_browser_cdp_session()
            processes = (await session.send("SystemInfo.getProcessInfo"))["processInfo"]
        except Error as error:
            if not self._is_sandboxed:
                reason = error.message.splitlines()[0].rstrip(".")
                raise RswtError(
                    f"{self._program}: did not start ({reason}). Name another with --set chromium=PATH."
                ) from None
            log.warning("Chromium does not start with its sandbox here, so it is tried without. Prefer a container.")
            self._is_sandboxed = False
            return await self._browser()
        self._running = browser, psutil.Process(next(p["id"] for p in processes if p["type"] == "browser"))
        return self._running

    async def _timed(self, html: str, viewport: Viewport, canvas: str | None) -> tuple[Drawn | Failure, float]:
        browser, process = await self._browser()
        start = self._loop.time()
        drawing = asyncio.ensure_future(self._draw(browser, html, viewport, canvas))
        failure, most = None, _memory(process) + _MOST_BYTES
        while not failure and not (await asyncio.wait([drawing], timeout=0.2))[0]:
            if self._loop.time() > start + self._seconds:
                failure = Failure(
                    "render_timeout", f"The page took over {self._seconds:g} s. The limit is render_timeout."
                )
            elif _memory(process) > most:
                failure = Failure("render_memory", f"The page took over {_MOST_BYTES >> 30} GiB of memory.")
        if not failure and (error := drawing.exception()):
            failure = Failure("render_crash", f"The page could not be drawn. {str(error).partition(chr(10))[0][:200]}")
        if failure:
            await self._kill()
            drawing.cancel()
            await asyncio.gather(drawing, return_exceptions=True)
        return failure or drawing.result(), round(self._loop.time() - start, 3)

    async def _draw(self, browser: Browser, html: str, viewport: Viewport, canvas: str | None) -> Drawn:
        """Opening a context takes as long as drawing in it, so the next one opens meanwhile."""
        spare, self._spare = self._spare, None
        if spare and spare[0] != viewport:
            await (await spare[1]).context.close()
        page = await (spare[1] if spare and spare[0] == viewport else _blank_page(browser, viewport))
        self._spare = viewport, asyncio.ensure_future(_blank_page(browser, viewport))
        drawn = await draw(page, html, viewport, canvas, self._styles)
        await page.context.close()
        return drawn

    async def _kill(self) -> None:
        for process in _family(self._running[1]) if self._running else ():
            with suppress(psutil.Error):
                process.kill()
        spare, self._spare, self._running = self._spare, None, None
        if spare:
            spare[1].cancel()
            await asyncio.gather(spare[1], return_exceptions=True)

    async def _stop(self) -> None:
        await self._kill()
        if self._playwright:
            await self._playwright.stop()


async def _blank_page(browser: Browser, viewport: Viewport) -> Page:
    context = await browser.new_context(
        viewport={"width": viewport.width, "height": viewport.height},
        device_scale_factor=viewport.scale,
        accept_downloads=False,
        service_workers="block",
        locale="en-US",
        timezone_id="UTC",
    )
    return await context.new_page()


def _family(browser: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [browser, *browser.children(recursive=True)]
    return []


def _memory(browser: psutil.Process) -> int:
    """Without the program's own code, which each of its processes would count again."""
    total = 0
    for process in _family(browser):
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - min(getattr(memory, "shared", 0), 2**27)
    return total
