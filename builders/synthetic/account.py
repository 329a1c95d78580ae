"""The account page, for members and for guests, and the settings behind it."""

from .canvas import INNER, MARGIN, MIDDLE, Canvas
from .colours import WHITE
from .devices import WIDTH
from .drawing import Rect
from .navigation import content_top, header, root_frame, sign_in
from .widgets import ROW_HEIGHT, avatar, button, menu_row, scrolls, wide

DARK_THEME = "Dark theme"

_SETTINGS = {
    "General": (DARK_THEME, "Larger text", "Autoplay previews", "Haptic feedback"),
    "Notifications": ("Push alerts", "Weekly summary", "Sounds", "Quiet hours"),
    "Data": ("Sync over Wi-Fi only", "Save history", "Use location", "Send crash reports"),
}
_HELP = ("Getting started", "Payments and refunds", "Managing alerts", "Using the app offline", "Contact us")


def account(canvas: Canvas) -> None:
    phone, state, y = canvas.phone, canvas.state, content_top(canvas)
    canvas.box(Rect(0, y, WIDTH, 88), canvas.theme.tint)
    avatar(canvas, phone.owner, 42, y + 44, 54)
    canvas.text(80, y + 35, phone.owner, 15, bold=True)
    canvas.text(80, y + 55, phone.email, 10, canvas.theme.faint)
    check = state.open(canvas.app.identity_check, "new_password")
    y = menu_row(canvas, "saved", "heart", "Saved", y + 96, state.open("section", "Saved"))
    y = menu_row(canvas, "security", "lock", "Change password", y, check)
    y = _common_rows(canvas, y)
    menu_row(canvas, "sign_out", "back", "Sign out", y, state.open("sign_out"))
    root_frame(canvas, "Your account")


def guest(canvas: Canvas) -> None:
    app, theme, y = canvas.app, canvas.theme, content_top(canvas) + 12
    if app.pick("guest card", (True, False)):
        canvas.box(Rect(MARGIN, y, INNER, 176), theme.surface, theme.radius)
    canvas.box(Rect.around(MIDDLE, y + 38, 52), theme.tint, 26)
    canvas.icon("person", MIDDLE, y + 38, 28, theme.accent)
    canvas.text(
        MIDDLE,
        y + 82,
        app.pick("greeting", ("Hello there", "Make it yours", "Welcome")),
        15,
        bold=True,
        align="centre",
    )
    reason = app.pick("reason", ("sync your devices", "see your favourites", "get more from the app"))
    canvas.text(MIDDLE, y + 104, f"Sign in to {reason}", 11, theme.faint, align="centre")
    button(canvas, "sign_in", "Sign in", wide(y + 128, 36), sign_in(canvas))
    _common_rows(canvas, y + 188)
    root_frame(canvas, "Your account")


def _common_rows(canvas: Canvas, y: int) -> int:
    y = menu_row(canvas, "settings", "sliders", "Settings", y, canvas.state.open("settings"))
    y = menu_row(canvas, "help", "info", "Help centre", y, canvas.state.open("help"))
    return menu_row(canvas, "rate", "star", "Rate this app", y, canvas.state.open("rate"))


def settings(canvas: Canvas) -> None:
    theme, y = canvas.theme, content_top(canvas)
    for group, switches in _SETTINGS.items():
        canvas.text(MARGIN, y + 22, group, 10, theme.accent, bold=True)
        y += 32
        for switch in switches:
            _switch(canvas, switch, y)
            y += ROW_HEIGHT + 4
        canvas.rule(y)
    scrolls(canvas, y)
    header(canvas, "Settings")


def _switch(canvas: Canvas, label: str, y: int) -> None:
    theme, middle = canvas.theme, y + ROW_HEIGHT // 2
    on = canvas.app.pick(label, (True, False)) != (label in canvas.state.flipped)
    if label == DARK_THEME:
        on = theme.is_dark
    canvas.text(MARGIN, middle - 7, label, 12)
    canvas.text(MARGIN, middle + 9, "On" if on else "Off", 9, theme.faint)
    track = Rect(WIDTH - MARGIN - 32, middle - 9, 32, 18)
    canvas.box(track, theme.brand if on else theme.line, 9)
    canvas.box(Rect.around(track.right - 9 if on else track.x + 9, middle, 14), WHITE, 7)
    canvas.tap("switch", track, canvas.state.flip(label))


def help_centre(canvas: Canvas) -> None:
    """`topic` is the question that is unfolded."""
    y = content_top(canvas)
    canvas.text(MARGIN, y + 30, "How can we help?", 18, bold=True)
    y += 54
    for topic in _HELP:
        unfolded = canvas.state.showing(canvas.view._replace(topic=topic))
        y = menu_row(canvas, "question", "page", topic, y, unfolded)
        if topic == canvas.view.topic:
            answer = f"Most of this can be changed in the settings. The {canvas.app.name} team replies in a day."
            y = canvas.paragraph(46, y, answer, 10, "faint", width=205) + 10
        canvas.rule(y, MARGIN)
    header(canvas, "Help centre")
