"""The home screen, and how an app starts from it."""

from .canvas import INNER, MARGIN, MIDDLE, Canvas, Control
from .colours import WHITE, ink_on
from .devices import WIDTH
from .drawing import Rect
from .state import State
from .widgets import logo

APPS_ON_LAUNCHER = 12

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_GREY = (110, 112, 120)


def started(canvas: Canvas) -> State:
    """The app's first page."""
    app, state = canvas.app, canvas.state.at_launcher()
    if not state.signed_in:
        insists = app.genre.members_only or app.pick("asks at start", (True, False, False, False))
        return state.open(app.entrance if insists else "home")
    if app.genre.members_only and app.identity_check == "pin":
        return state.open("pin", "home")
    asks = canvas.rng("permission").random() < 0.2
    return state.open("home").open("permission") if asks else state.open("home")


def launcher(canvas: Canvas) -> None:
    phone, app = canvas.phone, canvas.app
    canvas.photo(Rect(0, 0, WIDTH, phone.device.height), "scenery", phone.wallpaper)
    canvas.status_colour = canvas.navigation_colour = None
    canvas.text(24, canvas.top + 56, canvas.clock, 40, WHITE)
    canvas.text(26, canvas.top + 90, f"{_WEEKDAYS[phone.day % 7]}, May {phone.day + 1}", 12, WHITE)
    opened = canvas.state.open("splash") if app.pick("splash", (True, False)) else started(canvas)
    for number, installed in enumerate(phone.installed):
        x, y = 39 + 64 * (number % 4), canvas.bottom - 230 + 66 * (number // 4)
        logo(canvas, installed, x, y, 38)
        canvas.text(x, y + 29, installed.name, 9, WHITE, align="centre", width=62)
        if installed is app:
            canvas.tap("launch", Rect.around(x, y, 38), opened)
    canvas.offer(Control("launch", opened, None, "open_app", app.name))
    bar = Rect(MARGIN, canvas.bottom - 44, INNER, 34)
    canvas.box(bar, (242, 243, 246), 17)
    canvas.icon("search", bar.x + 20, bar.centre[1], 16, _GREY)
    canvas.text(bar.x + 38, bar.centre[1], "Search", 11, _GREY)


def splash(canvas: Canvas) -> None:
    app, y = canvas.app, canvas.phone.device.height // 2 - 24
    colour = app.pick("splash colour", (canvas.theme.brand, canvas.theme.background))
    canvas.box(Rect(0, 0, WIDTH, canvas.bottom), colour)
    canvas.status_colour = canvas.navigation_colour = colour
    logo(canvas, app, MIDDLE, y, 72)
    canvas.text(MIDDLE, y + 62, app.name, 20, ink_on(colour), bold=True, align="centre")
    canvas.offer(Control("wait", started(canvas), None, "wait"))
