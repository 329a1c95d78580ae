"""One untrusted page, from its HTML to a picture. Each of its requests comes here, to be answered or counted."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from playwright.async_api import ConsoleMessage, Error, Page, Route

from .styles import Styles
from .viewports import LONGEST_SIDE, Viewport

# From a web address, a page can read no local file. No such host can exist.
_ADDRESS = "http://page.invalid/"
# That leaves out dialogs, pop-ups, forms and downloads.
_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": "sandbox allow-scripts allow-same-origin; worker-src 'none'; object-src 'none'",
}
_STYLE_TYPES, _MOST_STYLES = ("stylesheet", "script", "font"), 40
_LOADED = """() => new Promise(done => {
    const check = () => document.readyState === "complete" ? done() : setTimeout(check, 5);
    check();
}).then(() => document.fonts.ready).then(() => null)"""
_SIZE = """selector => {
    const box = document.querySelector(selector)?.getBoundingClientRect();
    return box ? [box.right, box.bottom].map(Math.round) : [];
}"""


@dataclass
class Drawn:
    """`blocked` has distinct addresses. `unreachable` names a listed host that did not answer."""

    png: bytes = b""
    blocked: set[str] = field(default_factory=set)
    unreachable: str | None = None


async def draw(page: Page, html: str, viewport: Viewport, canvas: str | None, styles: Styles) -> Drawn:
    drawn, is_served, styles_left = Drawn(), False, _MOST_STYLES

    async def answer(route: Route) -> None:
        nonlocal is_served, styles_left
        request, found = route.request, None
        if not is_served:
            is_served = True
            return await route.fulfill(headers=_HEADERS, body=html.encode(errors="replace"))
        if (
            request.method == "GET"
            and request.resource_type in _STYLE_TYPES
            and styles.lists(request.url)
            and styles_left
        ):
            styles_left -= 1
            try:
                found = await asyncio.to_thread(styles.get, request.url)
            except ConnectionError as error:
                drawn.unreachable = str(error)
        if not found:
            drawn.blocked.add(request.url)
        # The page may be gone by now.
        with suppress(Error):
            if found:
                await route.fulfill(
                    headers={"content-type": found[0], "access-control-allow-origin": "*"}, body=found[1]
                )
            else:
                await route.abort("aborted")
        return None

    def on_message(message: ConsoleMessage) -> None:
        if message.text.startswith("Not allowed to load local resource"):
            drawn.blocked.add(message.text)

    page.on("websocket", lambda socket: drawn.blocked.add(socket.url))
    page.on("console", on_message)
    await page.context.route("**/*", answer)
    await page.goto(_ADDRESS, wait_until="commit", timeout=0)
    await page.evaluate(_LOADED)
    size = await page.evaluate(_SIZE, canvas) if canvas else None
    if _is_a_size(size) and size and size != list(viewport[:2]):
        await page.set_viewport_size({"width": size[0], "height": size[1]})
    drawn.png = await page.screenshot(animations="disabled", timeout=0)
    return drawn


def _is_a_size(size: object) -> bool:
    return (
        isinstance(size, list)
        and len(size) == 2
        and all(type(side) is int and 100 <= side <= LONGEST_SIDE for side in size)
    )
