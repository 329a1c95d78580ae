"""One tab of a headless Chromium that can reach one origin: opening, acting, and reading a settled page.

The rules for requests are enforced in two places: by DevTools for the app's own, and by a proxy for all others.
"""

import asyncio
import base64
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from importlib.resources import files
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import urlsplit

from playwright.async_api import Browser, BrowserContext, CDPSession, Error, Page, Request, Response, async_playwright
from pydantic import ValidationError

from rswt_bench.utils.chromium import NO_UDP_FLAGS
from rswt_bench.utils.errors import RswtError

from .safety import AVOIDED, OVERWRITES, RequestFilter
from .settings import Origin, Settings, path_of, secrets_among, tokens_in
from .states import Move, NoScreen, Reading, State

T = TypeVar("T")

_QUIET_MS = 40
_SETTLE_SECONDS = 3
_LOAD_SECONDS = 20
_STREAMS = ("eventsource", "websocket", "media", "ping")
# No DevTools command sees what speculation rules prefetch, so their queue gets no room. The flag replaces Playwright's
# own, whose feature for screenshots is therefore named again.
_NO_PREFETCH_FLAG = (
    "--enable-features=CDPScreenshotNewSurface,PrefetchSchedulerTesting:"
    "kPrefetchSchedulerTestingActiveSetSizeLimitForBase/0/kPrefetchSchedulerTestingActiveSetSizeLimitForBurst/0"
)
_CHUNK_BYTES = 2**16
# A WebSocket frame's first byte, and the length of a short frame's header.
_CLOSE, _PONG = 0x88, 0x8A
_FRAME_HEADER_BYTES = 6
_RESET_STORAGE = """entries => {
    sessionStorage.clear();
    localStorage.clear();
    for (const [name, value] of Object.entries(entries)) localStorage.setItem(name, value);
}"""


class Tab:
    """The tab. `save` stores a PNG and returns its file's name. `blocked_hosts` has those that pages asked for.

    `left_alone` has the elements that the rules keep every move away from, by reason.
    """

    _context: BrowserContext
    _page: Page
    _devtools: CDPSession

    def __init__(
        self,
        new_context: Callable[[], Awaitable[BrowserContext]],
        requests: RequestFilter,
        settings: Settings,
        save: Callable[[bytes], str],
    ) -> None:
        self._new_context = new_context
        self.requests = requests
        self._settings = settings
        self._save = save
        self._writes_while_opening = False
        self._pending: set[Request] = set()
        self._long_polls: set[str] = set()  # paths of requests that were not answered in time
        self._problem: str | None = None
        self._status = 200
        self.blocked_hosts: set[str] = set()
        self.left_alone: defaultdict[str, set[str]] = defaultdict(set)

    async def start(self) -> None:
        """Use a new context, which has no timer, worker or stored data that an action has left."""
        self._context = await self._new_context()
        await self._context.add_init_script((files(__package__) / "page.js").read_text("utf-8"))
        self._page = await self._context.new_page()
        self._devtools = await self._context.new_cdp_session(self._page)
        await self._devtools.send("Page.setPrerenderingAllowed", {"isAllowed": False})
        self._page.on("request", self._on_request)
        self._page.on("response", self._on_response)
        self._page.on("requestfinished", lambda request: self._pending.discard(request))
        self._page.on("requestfailed", lambda request: self._pending.discard(request))
        self._page.on("download", lambda _: setattr(self, "_problem", "action that starts a download"))
        self._page.on("popup", lambda popup: popup.close())

    async def close(self) -> None:
        await self._context.close()

    async def _restart(self) -> None:
        await self.close()
        await self.start()
        self.requests.risk = None

    async def open(self, path: str, with_screenshot: bool = True) -> State:
        """The page at `path`, with the cookies and storage that the recording began with."""
        if self._writes_while_opening or self.requests.risk:
            await self._restart()
            # Only now is it certain that the first page's requests follow no action.
            self.requests.has_acted = path != self._settings.start
        elif path != self._settings.start:
            self.requests.has_acted = True
        self.requests.problem = None
        try:
            return await self._within_time(self._open(path, with_screenshot))
        except NoScreen:
            if self._writes_while_opening or self.requests.problem in (None, AVOIDED):
                raise
        self._writes_while_opening = True
        return await self.open(path, with_screenshot)

    async def act(self, move: Move, with_screenshot: bool = True) -> State:
        self.requests.has_acted = True
        # Where no write is sent, only a changed setting is worth the new context that a risk costs.
        if move.risk and (self._settings.allow_writes or move.risk == OVERWRITES):
            self.requests.risk = move.risk
        return await self._within_time(self._act(move, with_screenshot))

    async def _within_time(self, work: Awaitable[T]) -> T:
        self._problem = None
        self._pending.clear()
        try:
            return await asyncio.wait_for(work, _LOAD_SECONDS)
        except TimeoutError:
            problem = "page that does not answer"
        except Error:
            problem = self._problem or self.requests.problem or "page that does not load"
        except NoScreen as no_screen:
            problem = str(no_screen)
        # The page may have crashed, or may still be on its way to the browser's own error page.
        await self._restart()
        raise NoScreen(problem)

    async def _open(self, path: str, with_screenshot: bool) -> State:
        # Otherwise one tap on a theme or a language would change every later screen.
        storage = self._settings.storage
        if Origin.of(self._page.url) == self._settings.origin:
            with suppress(Error):
                await self._page.evaluate(_RESET_STORAGE, storage.local_storage(self._settings.origin))
        await self._context.clear_cookies()
        if storage.cookies:
            await self._context.add_cookies(storage.cookie_fields())
        # A change of the fragment alone would not load the page anew.
        if "#" in path + self._page.url:
            await self._page.goto("about:blank")
        await self._page.goto(f"{self._settings.origin}{path}", wait_until="commit", timeout=0)
        if self._settings.wait_for:
            # Another page, such as a sign-in form, may rightly lack it.
            with suppress(*(() if path == self._settings.start else (Error,))):
                await self._page.locator(self._settings.wait_for).first.wait_for(timeout=750 * _LOAD_SECONDS)
        await self._settle()
        if self.requests.problem == AVOIDED:
            self.requests.problem = None
        return await self._state(with_screenshot, has_typed=False)

    async def _act(self, move: Move, with_screenshot: bool) -> State:
        action = move.action
        if action.x is not None and action.y is not None:
            width, height = await self._page.evaluate("rswtRecorder.size()")
            press = self._page.touchscreen.tap if self._settings.is_phone else self._page.mouse.click
            await press(action.x * width, action.y * height)
        if move.kind == "type":
            if await self._page.evaluate("rswtRecorder.isFocusFilled()"):
                raise NoScreen("field that is filled")
            await self._page.keyboard.insert_text(action.text or "")
        elif move.kind == "enter":
            await self._page.keyboard.press("Enter")
        elif move.kind == "scroll":
            await self._page.evaluate("rswtRecorder.scroll()")
        await self._settle()
        return await self._state(with_screenshot, has_typed=move.kind == "type")

    def _check_requests(self) -> None:
        """After a request was blocked, the page is not what the app would show."""
        if problem := self._problem or self.requests.problem:
            raise NoScreen(problem)

    async def _state(self, with_screenshot: bool, has_typed: bool) -> State:
        self._check_requests()
        if Origin.of(self._page.url) != self._settings.origin:
            raise NoScreen("page that does not load")
        if self._settings.avoids(path_of(self._page.url)):
            raise NoScreen(AVOIDED)
        reading = await self._read()
        if not reading.is_html:
            raise NoScreen("file that is not a page")
        if self._status >= 400 and not reading.password_field:
            raise NoScreen(f"error page (HTTP {self._status})")
        screenshot = ""
        if with_screenshot:
            captured = await self._devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
            screenshot = self._save(base64.b64decode(captured["data"]))
        self._check_requests()
        for element in reading.elements:
            if reason := element.reason_to_leave(self._settings):
                self.left_alone[reason].add(f"{element.name} {element.href} {element.form_action} {element.markup}")
        return State.of(reading, self._settings, screenshot, has_typed, await self._secrets())

    async def _settle(self) -> None:
        """Wait until nothing loads or changes. A page that never rests is taken as it is after a few seconds."""
        deadline = monotonic() + _SETTLE_SECONDS
        while not self._problem:
            if any(request.is_navigation_request() for request in self._pending):
                deadline = monotonic() + _SETTLE_SECONDS
            elif monotonic() > deadline:
                self._long_polls.update(urlsplit(request.url).path for request in self._pending)
                return
            elif not self._pending:
                # A navigation ends the script with an error, and the next page is then waited for.
                with suppress(Error):
                    script = f"rswtRecorder.settle({_QUIET_MS}, {1000 * (deadline - monotonic())})"
                    await self._page.evaluate(script)
                    if not self._pending:
                        return
            await asyncio.sleep(0.005)

    async def _read(self) -> Reading:
        try:
            return Reading.model_validate_json(await self._page.evaluate("JSON.stringify(rswtRecorder.read())"))
        except ValidationError:
            raise NoScreen("page that cannot be read") from None

    async def _secrets(self) -> list[str]:
        storage = self._settings.storage
        cookies = [*await self._context.cookies(), *storage.cookie_fields()]
        values = [cookie.get("value", "") for cookie in cookies]
        values += [*self._settings.start_tokens, *tokens_in(path_of(self._page.url))]
        return secrets_among([*values, *storage.local_storage(self._settings.origin).values()])

    def _on_request(self, request: Request) -> None:
        origin = Origin.of(request.url)
        if origin == self._settings.origin:
            if request.resource_type not in _STREAMS and urlsplit(request.url).path not in self._long_polls:
                self._pending.add(request)
        elif origin:
            self.blocked_hosts.add(origin.address)
            if self._is_page(request):
                self._problem = "action that leaves the app"

    def _on_response(self, response: Response) -> None:
        if self._is_page(response.request):
            self._status = response.status

    def _is_page(self, request: Request) -> bool:
        return request.is_navigation_request() and request.frame is self._page.main_frame


@asynccontextmanager
async def open_tab(program: str, settings: Settings, save: Callable[[bytes], str]) -> AsyncIterator[Tab]:
    """Start Chromium. Every request but those for the app's origin goes to a proxy that does not answer it.

    Unlike intercepting requests, that also holds for WebSockets, and for connections that are opened in advance.
    """
    origin = settings.origin
    width, height = settings.viewport
    requests = RequestFilter(settings)
    async with _running_proxy(origin, requests) as port:
        flags = [
            f"--proxy-server=http://127.0.0.1:{port}",
            f"--proxy-bypass-list=<-loopback>;{origin}",
            f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE {origin.host}",
            _NO_PREFETCH_FLAG,
            *NO_UDP_FLAGS,
        ]
        options: dict[str, Any] = {
            "viewport": {"width": width, "height": height},
            "is_mobile": settings.is_phone,
            "has_touch": settings.is_phone,
            "locale": settings.locale,
            "color_scheme": settings.colour_scheme,
            "timezone_id": "UTC",
            "reduced_motion": "reduce",
            "accept_downloads": False,
            "service_workers": "block",
            "storage_state": settings.storage.model_dump(),
        }
        async with async_playwright() as playwright:
            try:
                browser = await playwright.chromium.launch(executable_path=program, args=flags, handle_sigint=False)
            except Error as error:
                raise RswtError(f"{program}: did not start. {error.message.splitlines()[0]}") from None
            if settings.is_phone:
                # Some servers choose their phone layout by this header.
                options["user_agent"] = playwright.devices["Pixel 7"]["user_agent"]
            await _filter_requests(browser, requests)
            tab = Tab(partial(browser.new_context, **options), requests, settings, save)
            try:
                await tab.start()
            except Error:
                raise RswtError("The storage state has a cookie that Chromium refuses. Save the file again.") from None
            try:
                yield tab
            except Error:
                raise RswtError("Chromium has stopped. Run the command again. What was recorded is kept.") from None
            finally:
                # The filter must outlast the page, which may send something as it closes.
                with suppress(Error):
                    await tab.close()


async def _filter_requests(browser: Browser, requests: RequestFilter) -> None:
    """Filter for the whole browser. A page's own routes miss what it sends while it closes, and turn off its cache.

    Each step of a redirect comes here too, and so do the requests of frames, pop-ups and workers.
    """
    devtools = await browser.new_browser_cdp_session()

    async def answer(event: dict[str, Any]) -> None:
        request, paused = event["request"], {"requestId": event["requestId"]}
        parts = (base64.b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", []))
        body = b"".join(parts).decode(errors="replace")
        # The page may be gone by now.
        with suppress(Error):
            if requests.allows(request["method"], request["url"], request["headers"], body, event["resourceType"]):
                await devtools.send("Fetch.continueRequest", paused)
            else:
                await devtools.send("Fetch.failRequest", paused | {"errorReason": "Aborted"})

    devtools.on("Fetch.requestPaused", answer)
    await devtools.send("Fetch.enable")


@asynccontextmanager
async def _running_proxy(origin: Origin, requests: RequestFilter) -> AsyncIterator[int]:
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
