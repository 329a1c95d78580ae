"""Screenshots of untrusted pages in one warm headless Chromium, which has no network access of its own.

Every request of a page is intercepted. Style sheets, scripts and fonts from listed hosts are fetched for it and cached,
and anything else is blocked and counted. A page that overruns its time or memory ends the browser.
"""

import asyncio
import os
import threading
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import psutil
from playwright.async_api import Browser, ConsoleMessage, Error, Page, Playwright, Route, async_playwright

from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.settings import is_secret
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.chromium import NO_UDP_FLAGS
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log

from .world_models import MAX_SIDE, Viewport

T = TypeVar("T")

_FLAGS = [
    # What goes around Playwright's routes, such as a WebSocket or a preconnect, finds no host and no proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    *NO_UDP_FLAGS,
    "--disable-gpu",
    "--js-flags=--max-old-space-size=512",
]
_MAX_PAGE_MEMORY = 2**30

# From a web address, a page can read no local file. No such host can exist.
_PAGE_URL = "http://page.invalid/"
# This policy forbids dialogs, pop-ups, forms and downloads.
_PAGE_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": "sandbox allow-scripts allow-same-origin; worker-src 'none'; object-src 'none'",
}
_WAIT_UNTIL_LOADED = """() => new Promise(done => {
    const check = () => document.readyState === "complete" ? done() : setTimeout(check, 5);
    check();
}).then(() => document.fonts.ready).then(() => null)"""
_MEASURE_ELEMENT = """selector => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    return box ? [box.right, box.bottom].map(Math.round) : [];
}"""

_STYLE_TYPES = ("stylesheet", "script", "font")
_STYLE_CACHE_VERSION = 1
_MAX_STYLES_PER_PAGE = 40
_MAX_STYLE_BYTES = 8 * 2**20
_MAX_REDIRECTS = 4
_FETCH_TIMEOUT = 8
# A host that does not answer is left alone for this long, or every page would wait for it.
_SECONDS_BEFORE_RETRY = 30
# A proxy's refusal is not among these.
_NO_SUCH_FILE = (400, 404, 410)


def _fetch_style(url: str, hosts: Sequence[str], retry_times: dict[str, float]) -> tuple[bytes, bytes] | None:
    """A file's content type and bytes, or None if there is none. Raises HTTPError if its host does not answer."""
    cache = FileCache(cache_folder("styles"), suffix="")
    key = digest([_STYLE_CACHE_VERSION, url])[:32]
    if cached := cache.get(key, _read_style):
        return cached
    parts = urlsplit(url)
    if monotonic() < retry_times.get(parts.netloc, 0):
        raise httpx2.ConnectError(parts.netloc)
    # Only a host that is listed with its port, such as a local mirror, is asked without TLS.
    url = url if parts.port else parts._replace(scheme="https").geturl()
    http = httpx2.Client(timeout=_FETCH_TIMEOUT, trust_env=not parts.port)
    try:
        with http:
            fetched = _download(http, url, hosts)
    except (httpx2.InvalidURL, UnicodeError):
        return None
    except httpx2.HTTPError:
        retry_times[parts.netloc] = monotonic() + _SECONDS_BEFORE_RETRY
        raise
    if fetched:
        cache.put(key, lambda path: path.write_bytes(b"\n".join(fetched)))
    return fetched


def _read_style(path: Path) -> tuple[bytes, bytes]:
    content_type, content = path.read_bytes().split(b"\n", maxsplit=1)
    return content_type, content


def _is_listed(url: str, hosts: Sequence[str]) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and parts.netloc.lower() in hosts
    return False


def _download(http: httpx2.Client, url: str, hosts: Sequence[str]) -> tuple[bytes, bytes] | None:
    """A file within the limits on size and time. Only redirects to listed hosts are followed."""
    deadline = monotonic() + _FETCH_TIMEOUT
    for _ in range(_MAX_REDIRECTS):
        with http.stream("GET", url) as response:
            if response.next_request and _is_listed(url := str(response.next_request.url), hosts):
                continue
            if response.is_error and response.status_code not in _NO_SUCH_FILE:
                response.raise_for_status()
            content = bytearray()
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > _MAX_STYLE_BYTES:
                    return None
                if monotonic() > deadline:
                    raise httpx2.ReadTimeout("too slow")
            content_type = response.headers.get("content-type", "text/css")
            return (content_type.encode(), bytes(content)) if response.status_code == 200 else None
    return None


@dataclass
class PageCapture:
    """One page on its way from HTML to a screenshot, with the addresses that it could not load."""

    html: str
    viewport: Viewport
    canvas: str | None
    style_hosts: Sequence[str]
    retry_times: dict[str, float]  # by host, for all the pages of a browser
    png: bytes = b""
    seconds: float = 0  # without the wait for other pages, or for the browser to start
    blocked: set[str] = field(default_factory=set)
    is_served: bool = False
    style_requests: int = 0
    unreachable_host: str | None = None

    async def load(self, page: Page) -> None:
        page.on("websocket", lambda socket: self.blocked.add(socket.url))
        page.on("console", self._on_console_message)
        await page.context.route("**/*", self._on_request)
        await page.goto(_PAGE_URL, wait_until="commit", timeout=0)
        await page.evaluate(_WAIT_UNTIL_LOADED)
        size: Any = await page.evaluate(_MEASURE_ELEMENT, self.canvas) if self.canvas else None
        if _is_canvas_size(size) and tuple(size) != self.viewport[:2]:
            await page.set_viewport_size({"width": size[0], "height": size[1]})
        self.png = await page.screenshot(animations="disabled", timeout=0)

    def _on_console_message(self, message: ConsoleMessage) -> None:
        if message.text.startswith("Not allowed to load local resource"):
            self.blocked.add(message.text)

    async def _on_request(self, route: Route) -> None:
        if not self.is_served:
            self.is_served = True
            await route.fulfill(headers=_PAGE_HEADERS, body=self.html.encode(errors="replace"))
            return
        request, style = route.request, None
        is_style = request.method == "GET" and request.resource_type in _STYLE_TYPES
        may_fetch = self.style_requests < _MAX_STYLES_PER_PAGE and not self.unreachable_host
        if is_style and may_fetch and _is_listed(request.url, self.style_hosts):
            self.style_requests += 1
            try:
                style = await asyncio.to_thread(_fetch_style, request.url, self.style_hosts, self.retry_times)
            except httpx2.HTTPError:
                self.unreachable_host = urlsplit(request.url).netloc
        # The page may be gone by now.
        with suppress(Error):
            if style:
                headers = {"content-type": style[0].decode(errors="replace"), "access-control-allow-origin": "*"}
                await route.fulfill(headers=headers, body=style[1])
            else:
                self.blocked.add(request.url)
                await route.abort("aborted")


def _is_canvas_size(size: object) -> bool:
    """Whether a measurement is a width and a height within bounds. A page's scripts could make it anything."""
    return isinstance(size, list) and len(size) == 2 and all(type(n) is int and 100 <= n <= MAX_SIDE for n in size)


class Chromium:
    """A browser that any thread may use. Pages take turns, so that it is plain which one overran."""

    def __init__(self, program: str) -> None:
        self._retry_times: dict[str, float] = {}
        self._program = program
        self._playwright: Playwright | None = None
        self._running: tuple[Browser, psutil.Process] | None = None
        self._spare_page: tuple[Viewport, asyncio.Future[Page]] | None = None
        self._is_sandboxed = not (hasattr(os, "geteuid") and os.geteuid() == 0)
        self._turn = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def capture(
        self,
        html: str,
        viewport: Viewport,
        timeout: float,
        canvas: str | None = None,
        style_hosts: Sequence[str] = (),
    ) -> PageCapture | Failure:
        """A screenshot of the viewport, or of the size that the element `canvas` declares."""
        capture = self._run(
            self._capture_within_limits(PageCapture(html, viewport, canvas, style_hosts, self._retry_times), timeout)
        )
        if isinstance(capture, PageCapture) and (host := capture.unreachable_host):
            advice = "Run it again later or, to render every page without its styles, --set style_hosts="
            return Failure("styles_unreachable", f"{host} did not serve the page's styles. {advice}")
        return capture

    def close(self) -> None:
        self._run(self._kill())
        if self._playwright:
            self._run(self._playwright.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        with self._turn:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _launch(self) -> tuple[Browser, psutil.Process]:
        """The running browser and its main process, or a new one if the last has ended."""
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
                problem = f"{self._program}: did not start ({error.message.splitlines()[0].rstrip('.')})"
                raise RswtError(f"{problem}. Name another with --set chromium=PATH.") from None
            log.warning("Chromium does not start with its sandbox here, so it is tried without. Prefer a container.")
            self._is_sandboxed = False
            return await self._launch()
        self._running = browser, psutil.Process(next(p["id"] for p in processes if p["type"] == "browser"))
        return self._running

    async def _capture_within_limits(self, capture: PageCapture, timeout: float) -> PageCapture | Failure:
        browser, process = await self._launch()
        start = monotonic()
        loading = asyncio.ensure_future(self._load_in_new_context(browser, capture))
        memory_limit = _memory_in_use(process) + _MAX_PAGE_MEMORY
        failure = None
        while not failure:
            await asyncio.wait([loading], timeout=0.2)
            if loading.done():
                if not (error := loading.exception()):
                    capture.seconds = round(monotonic() - start, 3)
                    return capture
                first_line = str(error).partition("\n")[0]
                failure = Failure("render_crash", f"The page could not be rendered. {first_line[:200]}")
            elif monotonic() > start + timeout:
                failure = Failure("render_timeout", f"The page took over {timeout:g} s. The limit is render_timeout.")
            elif _memory_in_use(process) > memory_limit:
                failure = Failure("render_memory", f"The page took over {_MAX_PAGE_MEMORY >> 30} GiB of memory.")
        await self._kill()
        loading.cancel()
        await asyncio.gather(loading, return_exceptions=True)
        return failure

    async def _load_in_new_context(self, browser: Browser, capture: PageCapture) -> None:
        spare, self._spare_page = self._spare_page, None
        page = await spare[1] if spare else None
        if page and spare and spare[0] != capture.viewport:
            await page.context.close()
            page = None
        page = page or await _blank_page(browser, capture.viewport)
        # Opening a context takes as long as rendering in it, so the next one opens meanwhile.
        self._spare_page = capture.viewport, asyncio.ensure_future(_blank_page(browser, capture.viewport))
        await capture.load(page)
        await page.context.close()

    async def _kill(self) -> None:
        if self._running:
            for process in _process_tree(self._running[1]):
                with suppress(psutil.Error):
                    process.kill()
        self._running = None
        spare, self._spare_page = self._spare_page, None
        if spare:
            spare[1].cancel()
            await asyncio.gather(spare[1], return_exceptions=True)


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


def _process_tree(browser: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [browser, *browser.children(recursive=True)]
    return []


def _memory_in_use(browser: psutil.Process) -> int:
    """The bytes that the browser's processes use, less the program's own code, which each would count again."""
    total = 0
    for process in _process_tree(browser):
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - min(getattr(memory, "shared", 0), 2**27)
    return total
