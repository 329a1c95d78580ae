"""An app's header and tab bar, and where its guarded controls lead."""

from typing import NamedTuple

from .canvas import MARGIN, MIDDLE, Canvas
from .colours import RED, WHITE, ink_on
from .devices import WIDTH
from .drawing import Rect
from .state import State, View
from .widgets import icon_button

HEADER_HEIGHT = 40
TAB_BAR_HEIGHT = 42


class Destination(NamedTuple):
    name: str
    icon: str
    label: str
    outcome: State


def sign_in(canvas: Canvas) -> State:
    return canvas.state.open(canvas.app.entrance)


def for_members(canvas: Canvas, outcome: State) -> State:
    return outcome if canvas.state.signed_in else sign_in(canvas)


def content_top(canvas: Canvas) -> int:
    """Where a page under a header starts on the screen, once scrolled."""
    return canvas.top + HEADER_HEIGHT - canvas.view.scroll


def destinations(canvas: Canvas) -> list[Destination]:
    app, state = canvas.app, canvas.state
    third = ("cart", "cart", "Cart") if app.genre.offer == "cart" else ("activity", "bell", "Activity")
    tabs = (
        ("home", "home", "Home"),
        ("explore", "grid", app.pick("explore label", ("Explore", "Browse", "Discover"))),
        third,
    )
    account = state.on_tab("account" if state.signed_in else "guest")
    return [
        *(Destination(page, icon, label, state.on_tab(page)) for page, icon, label in tabs),
        Destination("account", "person", app.pick("account label", ("Account", "Profile", "Me")), account),
    ]


def header(canvas: Canvas, title: str, root: bool = False) -> None:
    """Drawn after the content, which scrolls under it."""
    theme, state, app = canvas.theme, canvas.state, canvas.app
    ink, y = ink_on(theme.header), canvas.top + HEADER_HEIGHT // 2
    canvas.cover(0, canvas.top + HEADER_HEIGHT, theme.header)
    canvas.status_colour = theme.header
    if not theme.branded_header:
        canvas.rule(canvas.top + HEADER_HEIGHT - 1)
    if not root:
        icon_button(canvas, "up", app.pick("up icon", ("back", "back", "previous")), 21, y, state.back(), ink)
    elif app.has_drawer:
        icon_button(canvas, "menu", "menu", 21, y, state.open("drawer"), ink)
    right = _header_actions(canvas, y) if root else WIDTH - MARGIN
    colour = theme.accent if title == app.name and not theme.branded_header else ink
    if theme.centred and not root:
        canvas.text(MIDDLE, y, title, 14, colour, bold=True, align="centre", width=190)
    else:
        left = MARGIN if root and not app.has_drawer else 44
        canvas.text(left, y, title, 15, colour, bold=root, width=right - left)


def _header_actions(canvas: Canvas, y: int) -> int:
    """Returns where they start."""
    theme, x = canvas.theme, WIDTH - MARGIN
    ink = ink_on(theme.header)
    if canvas.app.has_header_link and not canvas.state.signed_in and canvas.view.page != "guest":
        link = canvas.text(x, y, "Sign in", 11, ink if theme.branded_header else theme.accent, align="right")
        canvas.tap("header_link", link, sign_in(canvas))
        x = link.x - 8
    icon_button(canvas, "search", "search", x - 10, y, canvas.state.push(View("search", focus=0)), ink)
    return x - 26


def root_frame(canvas: Canvas, title: str) -> None:
    """The header and tab bar of a top-level page."""
    if not canvas.app.has_drawer:
        _tab_bar(canvas)
    header(canvas, title, root=True)


def _tab_bar(canvas: Canvas) -> None:
    theme, top = canvas.theme, canvas.bottom - TAB_BAR_HEIGHT
    style = canvas.app.pick("tab bar", ("labels", "labels", "pills", "icons"))
    colour = theme.surface if style == "pills" else theme.background
    canvas.cover(top, canvas.bottom, colour)
    canvas.navigation_colour = colour
    canvas.rule(top)
    for number, tab in enumerate(destinations(canvas)):
        x, y = WIDTH * (2 * number + 1) // 8, top + (21 if style == "icons" else 15)
        current = tab.outcome.view.page == canvas.view.page
        ink = theme.accent if current else theme.faint
        if current and style == "pills":
            canvas.box(Rect(x - 20, y - 11, 40, 21), theme.tint, 11)
        canvas.icon(tab.icon, x, y, 20 if style == "icons" else 17, ink)
        if style != "icons":
            canvas.text(x, top + 33, tab.label, 9, ink, align="centre")
        if tab.name == "cart" and canvas.state.cart:
            canvas.box(Rect.around(x + 10, y - 6, 11), RED, 6)
            canvas.text(x + 11, y - 6, str(len(canvas.state.cart)), 8, WHITE, align="centre")
        if not current:
            canvas.tap(tab.name, Rect.around(x, top + 21, 36), tab.outcome)
