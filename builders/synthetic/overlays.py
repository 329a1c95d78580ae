"""Windows above a page: dialogs, bottom sheets and the drawer."""

from .canvas import MARGIN, MIDDLE, Canvas, Control
from .colours import ink_on
from .devices import WIDTH
from .drawing import Rect
from .navigation import destinations
from .state import State
from .widgets import ROW_HEIGHT, logo, menu_row

_ORDERS = ("Best match", "Newest first", "Most popular", "Oldest first")
_DRAWER_WIDTH = 208


def sheet(canvas: Canvas, height: int, floor: int) -> int:
    """An empty bottom sheet. Returns where its content starts."""
    theme, top = canvas.theme, floor - height
    canvas.box(Rect(0, top, WIDTH, height + 16), theme.background, theme.radius + 4)
    canvas.box(Rect(MIDDLE - 15, top + 7, 30, 3), theme.line, 2)
    canvas.navigation_colour = theme.background
    return top + 18


def dialog(canvas: Canvas, height: int, floor: int) -> Rect:
    rect = Rect(22, (canvas.top + floor - height) // 2, WIDTH - 44, height)
    canvas.box(rect, canvas.theme.background, canvas.theme.radius + 3)
    return rect


def dialog_buttons(canvas: Canvas, window: Rect, *buttons: tuple[str, str, State]) -> None:
    """Each is a name, a label and an outcome. They are placed from the right."""
    x = window.right - 18
    for name, label, outcome in buttons:
        rect = canvas.text(x, window.bottom - 22, label, 11, canvas.theme.accent, bold=True, align="right")
        canvas.tap(name, rect, outcome)
        x = rect.x - 22


def _question(canvas: Canvas, title: str, body: str, answer: str, outcome: State) -> None:
    window = dialog(canvas, 132, canvas.bottom)
    canvas.text(window.x + 18, window.y + 26, title, 14, bold=True, width=window.width - 30)
    canvas.paragraph(window.x + 18, window.y + 44, body, 11, "faint", width=window.width - 36)
    dialog_buttons(canvas, window, ("answer", answer, outcome), ("answer", "Not now", canvas.state.back()))


def permission(canvas: Canvas) -> None:
    body = f"{canvas.app.name} would like to tell you when there is something new."
    _question(canvas, "Allow notifications?", body, "Allow", canvas.state.back())


def rate(canvas: Canvas) -> None:
    body = f"If you enjoy {canvas.app.name}, a rating helps others to find it."
    _question(canvas, "How are we doing?", body, "Rate", canvas.state.back())


def sign_out(canvas: Canvas) -> None:
    left = canvas.state._replace(signed_in=False)
    outcome = left.at_launcher().open("gateway") if canvas.app.genre.members_only else left.on_tab("guest")
    _question(canvas, "Leave this account?", "Your saved things will be here when you return.", "Sign out", outcome)


def actions(canvas: Canvas) -> None:
    item, below = canvas.view.item, canvas.state.back()
    assert item
    y = sheet(canvas, 4 * ROW_HEIGHT + 52, canvas.bottom)
    canvas.text(MARGIN, y + 10, item.title, 12, bold=True)
    saved = below.flip(item.title) if below.signed_in else below.open(canvas.app.entrance)
    y = menu_row(canvas, "save", "heart", "Save for later", y + 26, saved)
    for icon, label in (("share", "Copy link"), ("clock", "Remind me"), ("eye", "Show fewer like this")):
        y = menu_row(canvas, "option", icon, label, y, below)


def sort(canvas: Canvas) -> None:
    below = canvas.state.back()
    y = sheet(canvas, len(_ORDERS) * ROW_HEIGHT + 52, canvas.bottom) + 26
    canvas.text(MARGIN, y - 16, "Sort by", 13, bold=True)
    for order, label in enumerate(_ORDERS):
        current, outcome = (
            order == below.view.slide,
            below.showing(below.view._replace(slide=order, scroll=0)),
        )
        y = menu_row(canvas, "kept" if current else "option", "check" if current else "ring", label, y, outcome)


def drawer(canvas: Canvas) -> None:
    theme, below, y = canvas.theme, canvas.state.back(), canvas.top + 104
    panel, ink = Rect(0, 0, _DRAWER_WIDTH, canvas.bottom), ink_on(theme.brand)
    canvas.box(panel, theme.background)
    canvas.box(panel._replace(height=y), theme.brand)
    logo(canvas, canvas.app, 34, y - 68, 40)
    canvas.text(MARGIN + 2, y - 33, canvas.app.name, 14, ink, bold=True)
    canvas.text(MARGIN + 2, y - 15, canvas.phone.email if below.signed_in else "Guest", 10, ink)
    y += 8
    for name, icon, label, outcome in destinations(canvas):
        y = menu_row(canvas, name, icon, label, y, outcome, _DRAWER_WIDTH)
    canvas.box(Rect(0, y + 4, _DRAWER_WIDTH, 1), theme.line)
    y = menu_row(canvas, "settings", "sliders", "Settings", y + 8, below.open("settings"), _DRAWER_WIDTH)
    menu_row(canvas, "help", "info", "Help centre", y, below.open("help"), _DRAWER_WIDTH)
    canvas.offer(Control("swipe", below, panel, "swipe", direction="left"))
