"""Navigation: an app's header, tab bar and drawer, the phone's system bars, the launcher and the splash page."""

from typing import NamedTuple

from .canvas import CENTRE_X, CONTENT_WIDTH, MARGIN, Canvas
from .graphics import BLACK, RED, WHITE, Colour, Rect, foreground_on, mix
from .state import WIDTH, AppState, PageView
from .widgets import icon_button, logo, menu_row

HEADER_HEIGHT = 40
_TAB_BAR_HEIGHT = 42
_DRAWER_WIDTH = 208
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_GREY = (110, 112, 120)


class _Tab(NamedTuple):
    """A top-level destination, shown in the tab bar or the drawer."""

    name: str
    icon: str
    label: str
    next_state: AppState


def open_sign_in(canvas: Canvas) -> AppState:
    return canvas.state.open(canvas.app.first_sign_in_page)


def require_sign_in(canvas: Canvas, next_state: AppState) -> AppState:
    """`next_state` for a signed-in user, and the app's sign-in for a guest."""
    return next_state if canvas.state.signed_in else open_sign_in(canvas)


def content_top(canvas: Canvas) -> int:
    """The y at which the content under a header starts, after scrolling."""
    return canvas.top + HEADER_HEIGHT - canvas.view.scroll


def _tabs(canvas: Canvas) -> list[_Tab]:
    app, state = canvas.app, canvas.state
    tabs = [
        ("home", "home", "Home"),
        ("explore", "grid", app.pick("explore label", ("Explore", "Browse", "Discover"))),
        ("cart", "cart", "Cart") if app.genre.main_action == "cart" else ("activity", "bell", "Activity"),
        ("account", "person", app.pick("account label", ("Account", "Profile", "Me"))),
    ]
    pages = {} if state.signed_in else {"account": "guest"}
    return [_Tab(name, icon, label, state.open_tab(pages.get(name, name))) for name, icon, label in tabs]


def header(canvas: Canvas, title: str, root: bool = False) -> None:
    """The app bar. Draw it after the content, which scrolls under it. A `root` page has no up button."""
    theme, state, app = canvas.theme, canvas.state, canvas.app
    foreground, y = foreground_on(theme.header), canvas.top + HEADER_HEIGHT // 2
    canvas.fixed_bar(0, canvas.top + HEADER_HEIGHT, theme.header)
    canvas.status_colour = theme.header
    if not theme.branded_header:
        canvas.divider(canvas.top + HEADER_HEIGHT - 1)
    if not root:
        icon_button(canvas, "up", app.pick("up icon", ("back", "back", "previous")), 21, y, state.back(), foreground)
    elif app.has_drawer:
        icon_button(canvas, "menu", "menu", 21, y, state.open("drawer"), foreground)
    right = _header_actions(canvas, y) if root else WIDTH - MARGIN
    colour = theme.accent if title == app.name and not theme.branded_header else foreground
    if theme.centred and not root:
        canvas.text(CENTRE_X, y, title, 14, colour, bold=True, align="centre", width=190)
    else:
        left = MARGIN if root and not app.has_drawer else 44
        canvas.text(left, y, title, 15, colour, bold=root, width=right - left)


def _header_actions(canvas: Canvas, y: int) -> int:
    """The search button and a guest's sign-in link. Returns the x at which they start."""
    theme, x = canvas.theme, WIDTH - MARGIN
    foreground = foreground_on(theme.header)
    if canvas.app.has_header_link and not canvas.state.signed_in and canvas.view.page != "guest":
        link = canvas.text(x, y, "Sign in", 11, foreground if theme.branded_header else theme.accent, align="right")
        canvas.on_tap("header_link", link, open_sign_in(canvas))
        x = link.x - 8
    icon_button(canvas, "search", "search", x - 10, y, canvas.state.push(PageView("search", focus=0)), foreground)
    return x - 26


def top_level_bars(canvas: Canvas, title: str) -> None:
    """The header and tab bar of a top-level page."""
    if not canvas.app.has_drawer:
        _tab_bar(canvas)
    header(canvas, title, root=True)


def _tab_bar(canvas: Canvas) -> None:
    theme, top = canvas.theme, canvas.bottom - _TAB_BAR_HEIGHT
    style = canvas.app.pick("tab bar", ("labels", "labels", "pills", "icons"))
    colour = theme.surface if style == "pills" else theme.background
    canvas.fixed_bar(top, canvas.bottom, colour)
    canvas.navigation_colour = colour
    canvas.divider(top)
    for number, tab in enumerate(_tabs(canvas)):
        x, y = WIDTH * (2 * number + 1) // 8, top + (21 if style == "icons" else 15)
        current = tab.next_state.view.page == canvas.view.page
        foreground = theme.accent if current else theme.muted
        if current and style == "pills":
            canvas.box(Rect(x - 20, y - 11, 40, 21), theme.tint, 11)
        canvas.icon(tab.icon, x, y, 20 if style == "icons" else 17, foreground)
        if style != "icons":
            canvas.text(x, top + 33, tab.label, 9, foreground, align="centre")
        if tab.name == "cart" and canvas.state.cart:
            canvas.box(Rect.around(x + 10, y - 6, 11), RED, 6)
            canvas.text(x + 11, y - 6, str(len(canvas.state.cart)), 8, WHITE, align="centre")
        if not current:
            canvas.on_tap(tab.name, Rect.around(x, top + 21, 36), tab.next_state)


def drawer(canvas: Canvas) -> None:
    theme, below, y = canvas.theme, canvas.state.back(), canvas.top + 104
    panel, foreground = Rect(0, 0, _DRAWER_WIDTH, canvas.bottom), foreground_on(theme.brand)
    canvas.box(panel, theme.background)
    canvas.box(panel._replace(height=y), theme.brand)
    logo(canvas, canvas.app, 34, y - 68, 40)
    canvas.text(MARGIN + 2, y - 33, canvas.app.name, 14, foreground, bold=True)
    canvas.text(MARGIN + 2, y - 15, canvas.phone.email if below.signed_in else "Guest", 10, foreground)
    y += 8
    for name, icon, label, next_state in _tabs(canvas):
        y = menu_row(canvas, name, icon, label, y, next_state, _DRAWER_WIDTH)
    canvas.box(Rect(0, y + 4, _DRAWER_WIDTH, 1), theme.divider)
    y = menu_row(canvas, "settings", "sliders", "Settings", y + 8, below.open("settings"), _DRAWER_WIDTH)
    menu_row(canvas, "help", "info", "Help centre", y, below.open("help"), _DRAWER_WIDTH)
    canvas.on("swipe", "swipe", below, panel, direction="left")


def _system_bar(canvas: Canvas, rect: Rect, colour: Colour | None) -> Colour:
    """Fill a system bar, unless it is transparent, and return the colour for its text and icons."""
    if colour is None:
        return WHITE
    canvas.box(rect, colour)
    return mix(foreground_on(colour), colour, 0.15)


def status_bar(canvas: Canvas) -> None:
    phone, colour, y = canvas.phone, canvas.status_colour, canvas.top // 2
    style = phone.device.navigation
    if colour and style == "black buttons":
        colour = mix(colour, BLACK, 0.16)
    foreground = _system_bar(canvas, Rect(0, 0, WIDTH, canvas.top), colour)
    inset = 16 if style == "gesture" else 8
    clock = canvas.text(inset, y, canvas.clock, 10, foreground, bold=style != "black buttons")
    for number, name in enumerate(phone.notifications):
        canvas.icon(name, clock.right + 9 + 13 * number, y, 10, foreground)
    x = WIDTH - inset
    if style == "gesture":
        canvas.box(Rect(x - 18, y - 4, 18, 9), foreground, 3, 1)
        canvas.box(Rect(x - 16, y - 2, 1 + phone.battery * 13 // 100, 5), foreground)
        canvas.box(Rect(WIDTH // 2 - 5, y - 5, 11, 11), BLACK, 6)
        x -= 18
    else:
        charge = 1 + phone.battery // 11
        canvas.box(Rect(x - 6, y - 5, 6, 10), foreground, 1, 1)
        canvas.box(Rect(x - 6, y + 5 - charge, 6, charge), foreground)
        x -= 6
    if style == "tinted buttons":
        x = canvas.text(x - 2, y, f"{phone.battery}%", 9, foreground, align="right").x
    canvas.icon("signal" if style == "black buttons" else "bars", x - 9, y, 11, foreground)
    canvas.icon("wifi", x - 23, y, 11, foreground)


def navigation_bar(canvas: Canvas) -> None:
    device = canvas.phone.device
    rect = Rect(0, canvas.bottom, WIDTH, device.navigation_height)
    foreground = _system_bar(canvas, rect, BLACK if device.navigation == "black buttons" else canvas.navigation_colour)
    y = rect.centre[1]
    if device.navigation == "gesture":
        canvas.box(Rect(CENTRE_X - 38, y - 1, 76, 3), foreground, 2)
        return
    buttons = ("triangle", "disc", "square") if device.navigation == "black buttons" else ("menu", "ring", "previous")
    for number, name in enumerate(buttons):
        canvas.icon(name, CENTRE_X + 72 * (number - 1), y, 14, foreground)


def _start_state(canvas: Canvas) -> AppState:
    """The state in which the app opens from the launcher."""
    app, state = canvas.app, canvas.state.at_launcher()
    if not state.signed_in:
        requires_sign_in = app.genre.members_only or app.pick("asks at start", (True, False, False, False))
        return state.open(app.first_sign_in_page if requires_sign_in else "home")
    if app.genre.members_only and app.identity_check == "pin":
        return state.open("pin", "home")
    asks = canvas.rng("permission").random() < 0.2
    return state.open("home").open("permission") if asks else state.open("home")


def launcher_page(canvas: Canvas) -> None:
    phone, app = canvas.phone, canvas.app
    canvas.photo(Rect(0, 0, WIDTH, phone.device.height), "scenery", phone.wallpaper)
    canvas.status_colour = canvas.navigation_colour = None
    canvas.text(24, canvas.top + 56, canvas.clock, 40, WHITE)
    canvas.text(26, canvas.top + 90, f"{_WEEKDAYS[phone.day % 7]}, May {phone.day + 1}", 12, WHITE)
    opened = canvas.state.open("splash") if app.pick("splash", (True, False)) else _start_state(canvas)
    for number, installed in enumerate(phone.installed):
        x, y = 39 + 64 * (number % 4), canvas.bottom - 230 + 66 * (number // 4)
        logo(canvas, installed, x, y, 38)
        canvas.text(x, y + 29, installed.name, 9, WHITE, align="centre", width=62)
        if installed is app:
            canvas.on_tap("launch", Rect.around(x, y, 38), opened)
    canvas.on("open_app", "launch", opened, text=app.name)
    bar = Rect(MARGIN, canvas.bottom - 44, CONTENT_WIDTH, 34)
    canvas.box(bar, (242, 243, 246), 17)
    canvas.icon("search", bar.x + 20, bar.centre[1], 16, _GREY)
    canvas.text(bar.x + 38, bar.centre[1], "Search", 11, _GREY)


def splash_page(canvas: Canvas) -> None:
    app, y = canvas.app, canvas.phone.device.height // 2 - 24
    colour = app.pick("splash colour", (canvas.theme.brand, canvas.theme.background))
    canvas.box(Rect(0, 0, WIDTH, canvas.bottom), colour)
    canvas.status_colour = canvas.navigation_colour = colour
    logo(canvas, app, CENTRE_X, y, 72)
    canvas.text(CENTRE_X, y + 62, app.name, 20, foreground_on(colour), bold=True, align="centre")
    canvas.on("wait", "wait", _start_state(canvas))
