"""One tab of a headless Chromium that can reach one origin: opening, acting, and reading a settled page."""

import asyncio
import base64
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import BrowserContext, CDPSession, Error, Page, Request, Response, async_playwright
from pydantic import ValidationError

from rswt_bench.utils.chromium import NO_UDP_FLAGS
from rswt_bench.utils.errors import RswtError, UsageError

from .interception import filter_requests, running_proxy
from .safety import AVOIDED, OVERWRITES, RequestFilter
from .settings import Origin, Settings, path_of, secrets_among, tokens_in, without_tokens
from .settling import Patience, signs_of_loading
from .states import NO_ANSWER, NOT_LOADED, Move, NoScreen, Reading, State, page_script, without_numbers

# The limit for the first page, and the least for any other. That grows with the time that the first page took.
_START_SECONDS, _LOAD_SECONDS = 180, 30
_UNREADABLE = "page that cannot be read"
_STREAMS = ("eventsource", "websocket", "media", "ping")
# A page that shortens a text may cut an emoji in half, and no file can hold that half.
_WELL_FORMED = "(_, value) => typeof value === 'string' ? value.toWellFormed() : value"
# No DevTools command sees what speculation rules prefetch, so their queue gets no room. The flag replaces Playwright's
# own, whose feature for screenshots is therefore named again.
_NO_PREFETCH_FLAG = (
    "--enable-features=CDPScreenshotNewSurface,PrefetchSchedulerTesting:"
    "kPrefetchSchedulerTestingActiveSetSizeLimitForBase/0/kPrefetchSchedulerTestingActiveSetSizeLimitForBurst/0"
)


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
        self._pending: dict[Request, str] = {}  # each with its reason to wait
        self._patience = Patience()
        self._document = 0.0
        self._first_state: State | None = None
        self._start_seconds: float | None = None
        self._is_starting = False  # whether the page has yet to show what `wait_for` selects
        self._problem: str | None = None
        self._status = 200
        self.blocked_hosts: set[str] = set()
        self.left_alone: defaultdict[str, set[str]] = defaultdict(set)

    async def start(self) -> None:
        """Use a new context, which has no timer, worker or stored data that an action has left."""
        self._context = await self._new_context()
        await self._context.add_init_script(page_script())
        self._page = await self._context.new_page()
        self._devtools = await self._context.new_cdp_session(self._page)
        await self._devtools.send("Page.setPrerenderingAllowed", {"isAllowed": False})
        self._page.on("request", self._on_request)
        self._page.on("response", self._on_response)
        self._page.on("requestfinished", self._on_finished)
        self._page.on("requestfailed", self._on_failed)
        self._page.on("download", lambda _: setattr(self, "_problem", "action that starts a download"))
        self._page.on("popup", lambda popup: popup.close())

    async def close(self) -> None:
        await self._context.close()

    async def _restart(self) -> None:
        await self.close()
        await self.start()
        self.requests.risk = None

    async def open(self, path: str, with_screenshot: bool = True, needs_controls: bool = True) -> State:
        """The page at `path`, with the cookies and storage that the recording began with."""
        if self._writes_while_opening or self.requests.risk:
            await self._restart()
            # Only now is it certain that the first page's requests follow no action.
            self.requests.has_acted = path != self._settings.start
        elif path != self._settings.start:
            self.requests.has_acted = True
        self.requests.problem = None
        blocked = self.requests.blocked.total()
        try:
            async with self._within_time():
                state = await self._open(path, with_screenshot, needs_controls)
        except NoScreen:
            if self._writes_while_opening or self.requests.problem in (None, AVOIDED):
                raise
        else:
            self._first_state = self._first_state or state
            # A blocked write that seemed dispensable may be what the first page needs.
            is_stunted = self.requests.blocked.total() > blocked and not state.resembles(self._first_state)
            if self._writes_while_opening or path != self._settings.start or not is_stunted:
                return state
        self._writes_while_opening = True
        return await self.open(path, with_screenshot, needs_controls)

    async def act(self, move: Move, with_screenshot: bool = True) -> State:
        self.requests.has_acted = True
        # Where no write is sent, only a changed setting is worth the new context that a risk costs.
        if move.risk and (self._settings.allow_writes or move.risk == OVERWRITES):
            self.requests.risk = move.risk
        async with self._within_time():
            action = move.action
            width, height = await self._call("prepare")
            if action.x is not None and action.y is not None:
                press = self._page.touchscreen.tap if self._settings.is_phone else self._page.mouse.click
                await press(action.x * width, action.y * height)
                # What lies under the pointer is drawn differently, which would tell how a screen was reached.
                await self._page.mouse.move(-1, -1)
            if move.kind == "type":
                if await self._call("isFocusFilled"):
                    raise NoScreen("field that is filled")
                await self._page.keyboard.insert_text(action.text or "")
            elif move.kind == "enter":
                await self._page.keyboard.press("Enter")
            elif move.kind == "scroll":
                await self._call("scroll")
            return await self._state(await self._settle(), with_screenshot, has_typed=move.kind == "type")

    async def go_back(self, path: str) -> State:
        """Have the page itself go to `path`, or with no path press Escape. This takes no screenshot."""
        self.requests.has_acted = True
        async with self._within_time():
            await self._call("prepare")
            await (self._call("visit", path) if path else self._page.keyboard.press("Escape"))
            return await self._state(await self._settle(), with_screenshot=False)

    async def screenshot(self) -> str:
        for tries_left in (2, 1, 0):
            try:
                async with asyncio.timeout(_LOAD_SECONDS):
                    captured = await self._devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
                break
            except (Error, TimeoutError):
                # Chromium refuses until a new page has drawn its first frame.
                if not tries_left:
                    raise NoScreen(NO_ANSWER) from None
                await asyncio.sleep(0.1)
        self._check_requests()
        return self._save(base64.b64decode(captured["data"]))

    @asynccontextmanager
    async def _within_time(self) -> AsyncIterator[None]:
        self._problem = None
        self._pending.clear()
        limit = _START_SECONDS if self._start_seconds is None else max(_LOAD_SECONDS, 3 * self._start_seconds)
        try:
            async with asyncio.timeout(limit):
                yield
                return
        except TimeoutError:
            problem = NO_ANSWER
        except ValidationError:
            problem = _UNREADABLE
        except Error:
            problem = self._problem or self.requests.problem or NOT_LOADED
        except NoScreen as no_screen:
            problem = str(no_screen)
            if not self._problem and problem not in (NO_ANSWER, NOT_LOADED, _UNREADABLE):
                raise
        # The page may have crashed, or may still be on its way to the browser's own error page.
        await self._restart()
        raise NoScreen(problem)

    async def _call(self, function: str, *arguments: object) -> Any:
        """Call a function of the recorder's script. This costs less than Playwright's way, which injects its own."""
        call = f"rswtRecorder.{function}(...{json.dumps(arguments)})"
        # As JSON text, a large answer is not taken apart and put together again on its way.
        expression = f"(async () => JSON.stringify(await {call} ?? null, {_WELL_FORMED}))()"
        answer = await self._devtools.send("Runtime.evaluate", {"expression": expression, "awaitPromise": True})
        if "exceptionDetails" in answer:
            raise NoScreen(_UNREADABLE)
        return json.loads(answer["result"]["value"])

    async def _open(self, path: str, with_screenshot: bool, needs_controls: bool) -> State:
        await self._reset_storage()
        # A change of the fragment alone would not load the page anew.
        if "#" in path:
            await self._page.goto("about:blank")
        started = monotonic()
        await self._page.goto(f"{self._settings.origin}{path}", wait_until="commit", timeout=0)
        reading = await self._settle(needs_controls)
        if self.requests.problem == AVOIDED:
            self.requests.problem = None
        state = await self._state(reading, with_screenshot)
        if self._start_seconds is None and self._is_starting:
            raise NoScreen("no element that --wait-for selects")
        self._start_seconds = self._start_seconds or monotonic() - started
        self._patience.limits["elsewhere"] = 2 * self._start_seconds
        return state

    async def _reset_storage(self) -> None:
        """Put back what the recording began with. Otherwise one tap on a theme would change every later screen."""
        storage, origin = self._settings.storage, self._settings.origin
        stored = storage.at(origin)
        if Origin.of(self._page.url) != origin:
            return
        try:
            has_database = await self._call("resetStorage", {entry.name: entry.value for entry in stored.localStorage})
        except (Error, NoScreen):
            has_database = True
        if stored.indexedDB:
            # Playwright restores these only in a new context.
            await self._restart()
            return
        if has_database:
            await self._page.goto("about:blank")
            kinds = "indexeddb,cache_storage,file_systems"
            await self._devtools.send("Storage.clearDataForOrigin", {"origin": str(origin), "storageTypes": kinds})
        await self._context.clear_cookies()
        await self._context.add_cookies(storage.model_dump(include={"cookies"})["cookies"])

    def _check_requests(self) -> None:
        """After a request was blocked, the page is not what the app would show."""
        if problem := self._problem or self.requests.problem:
            raise NoScreen(problem)

    async def _state(self, reading: Reading, with_screenshot: bool, has_typed: bool = False) -> State:
        self._check_requests()
        if Origin.of(reading.url) != self._settings.origin:
            raise NoScreen(NOT_LOADED)
        if self._settings.avoids(path_of(reading.url)):
            raise NoScreen(AVOIDED)
        if not reading.is_html:
            raise NoScreen("file that is not a page")
        if self._status >= 400 and not reading.password_field:
            raise NoScreen(f"error page (HTTP {self._status})")
        screenshot = await self.screenshot() if with_screenshot else ""
        for element in reading.elements:
            if reason := element.reason_to_leave(self._settings):
                self.left_alone[reason].add(f"{element.name} {element.href} {element.form_action} {element.markup}")
        cookies = {cookie.get("name"): cookie.get("value", "") for cookie in await self._context.cookies()}
        reading.stored |= {f"cookie {name}": hash(value) for name, value in cookies.items()}
        secrets = self._settings.secrets | secrets_among([*cookies.values(), *tokens_in(path_of(reading.url))])
        return State.of(reading, self._settings, screenshot, has_typed, sorted(secrets, key=len, reverse=True))

    async def _settle(self, needs_controls: bool = False) -> Reading:
        """The page's reading, once nothing loads or changes any more, apart from what never ends."""
        patience, pause = self._patience, 0.01
        patience.begin()
        while not self._problem:
            started = monotonic()
            reasons: set[str] = set()
            # A navigation ends a script with an error, and the next page is then waited for.
            with suppress(Error):
                reasons = patience.worth_waiting_for(self._pending.values())
                # Without these, the page cannot even begin to draw itself.
                if not any(reason.startswith(("page ", "code ")) for reason in reasons):
                    unrest = await self._call("rest", sorted(patience.endless))
                    reasons = patience.worth_waiting_for(self._pending.values()) or set(unrest)
                if not reasons:
                    reading = Reading.model_validate(await self._call("read"))
                    reasons = patience.worth_waiting_for(await self._signs(reading, needs_controls))
                    if not reasons and not patience.worth_waiting_for(self._pending.values()):
                        self._document = reading.document
                        patience.settled(reading)
                        return reading
                    pause = min(2 * pause + 0.02, 0.25)
                    await asyncio.sleep(pause)
            await asyncio.sleep(0.015)
            patience.spend(monotonic() - started, reasons, is_first_page=self._start_seconds is None)
        raise NoScreen(self._problem)

    async def _signs(self, reading: Reading, needs_controls: bool) -> list[str]:
        """Why the page does not seem to have loaded. There is no use in waiting for one that will not be kept."""
        is_spoilt = self.requests.problem not in (None, AVOIDED) or (self._status >= 400 and not reading.has_program)
        if is_spoilt or Origin.of(reading.url) != self._settings.origin:
            return []
        if self._is_starting and (selector := self._settings.wait_for):
            try:
                self._is_starting = not await self._page.locator(f"css={selector}").locator("visible=true").count()
            except Error as error:
                if "selector" in error.message:
                    raise UsageError(f"--wait-for {selector!r} is no CSS selector. Correct it.") from None
                raise
        path = urlsplit(reading.url).path
        is_first = self._start_seconds is None or path == urlsplit(self._settings.start).path
        awaited = [f"{'selected' if is_first else 'elsewhere'} {without_tokens(path)}"] if self._is_starting else []
        return signs_of_loading(reading, reading.document != self._document, needs_controls) + awaited

    def _on_request(self, request: Request) -> None:
        origin = Origin.of(request.url)
        if origin == self._settings.origin:
            if request.resource_type not in _STREAMS:
                self._pending[request] = self._reason(request)
        elif origin:
            self.blocked_hosts.add(origin.address)
            if self._is_page(request):
                self._problem = "action that leaves the app"

    def _on_response(self, response: Response) -> None:
        if self._is_page(response.request):
            self._status = response.status
            # What the last page had asked for may never be reported as ended.
            self._pending = {response.request: self._reason(response.request)}
            self._is_starting = bool(self._settings.wait_for)

    def _on_finished(self, request: Request) -> None:
        self._patience.finished(self._pending.pop(request, "") or self._reason(request))

    def _on_failed(self, request: Request) -> None:
        self._pending.pop(request, None)

    def _reason(self, request: Request) -> str:
        kind = "code" if request.resource_type in ("script", "stylesheet") else "request"
        path = without_numbers(urlsplit(request.url).path)
        return f"{'page' if self._is_page(request) else kind} {request.method} {path}"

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
    async with running_proxy(origin, requests) as port:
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
            "storage_state": settings.storage.model_dump(exclude_unset=True),
        }
        async with async_playwright() as playwright:
            try:
                browser = await playwright.chromium.launch(executable_path=program, args=flags, handle_sigint=False)
            except Error as error:
                raise RswtError(f"{program}: did not start. {error.message.splitlines()[0]}") from None
            if settings.is_phone:
                # Some servers choose their phone layout by this header.
                options["user_agent"] = playwright.devices["Pixel 7"]["user_agent"]
            await filter_requests(browser, requests)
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
