"""The pages that ask for credentials, and the gateway in front of them."""

from itertools import permutations
from typing import NamedTuple

from .canvas import MIDDLE, Align, Canvas, Control
from .colours import ink_on
from .devices import WIDTH
from .drawing import Rect
from .fields import FIELD_PITCH, form_keyboard, input_fields
from .forms import FORMS, Field, Form, admitted
from .navigation import HEADER_HEIGHT, header
from .overlays import dialog, dialog_buttons, sheet
from .state import State, View
from .system_ui import KEYBOARD_HEIGHT
from .themes import Theme
from .widgets import button, icon_button, logo, wide


class _Provider(NamedTuple):
    name: str
    address: str
    icon: str
    theme: Theme


_PROVIDERS = {
    provider.name: provider
    for provider in (
        _Provider("Orbiq", "id.orbiq.example", "ring", Theme((30, 104, 222), centred=True)),
        _Provider("Keyfern", "keyfern.example", "leaf", Theme((22, 128, 92), (240, 245, 241), fields="filled")),
        _Provider("Voltpass", "voltpass.example", "bolt", Theme((240, 180, 40), (24, 26, 38), pill_buttons=True)),
        _Provider("Nimbary", "my.nimbary.example", "star", Theme((112, 66, 200), (244, 240, 252), 10, centred=True)),
    )
}
_LONE_FIELD_PAGES = ("code", "password", "phone", "reset", "username")
_SIDE = 22


def _floor(canvas: Canvas) -> int:
    return canvas.bottom - (0 if canvas.view.focus is None else KEYBOARD_HEIGHT)


def _step_to(canvas: Canvas, page: str) -> State:
    """Many apps put the cursor in a lone field, which brings the keyboard up with the page."""
    eager = page in _LONE_FIELD_PAGES and canvas.app.pick(f"{page} focus", (True, False))
    return canvas.state.push(View(page, focus=0 if eager else None))


def _close_button(canvas: Canvas, on_brand: bool = False) -> None:
    icon = canvas.app.pick("close icon", ("back", "close"))
    ink = ink_on(canvas.theme.brand) if on_brand else None
    icon_button(canvas, "up", icon, 21, canvas.top + 20, canvas.state.back(), ink)


def _masthead(canvas: Canvas, room: int) -> int:
    """The top of a sign-in page, as far as there is room for it. Returns where it ends."""
    app, theme, top = canvas.app, canvas.theme, canvas.top
    style = app.pick("masthead", ("logo", "logo", "band", "photo", "header", "bare"))
    height = min(room, app.pick("masthead height", (110, 130, 150)))
    if style == "header":
        header(canvas, app.name)
        return top + HEADER_HEIGHT + min(14, room - HEADER_HEIGHT)
    if style == "bare" or height < 96:
        _close_button(canvas)
        return top + min(room, 52)
    banner = Rect(0, top, WIDTH, height - 14)
    if style == "band":
        canvas.box(banner, theme.brand)
        canvas.status_colour = theme.brand
    elif style == "photo":
        cover = app.items[0]
        canvas.photo(banner, "art" if cover.photo == "face" else cover.photo, cover.seed)
    if style == "logo":
        logo(canvas, app, MIDDLE if theme.centred else _SIDE + 23, banner.bottom - 22, 46)
    elif style == "band":
        logo(canvas, app, MIDDLE, banner.centre[1] - 12, 40)
        canvas.text(MIDDLE, banner.centre[1] + 24, app.name, 14, ink_on(theme.brand), bold=True, align="centre")
    _close_button(canvas, on_brand=style == "band")
    return top + height


def _heading(canvas: Canvas, y: int, title: str, advice: str) -> int:
    x = MIDDLE if canvas.theme.centred else _SIDE
    align: Align = "centre" if canvas.theme.centred else "left"
    y = canvas.paragraph(x, y, title, 17, "bold", align=align, width=WIDTH - 2 * _SIDE)
    return canvas.paragraph(x, y + 2, advice, 10, "faint", align=align, width=WIDTH - 2 * _SIDE) + 10


def _form_body(canvas: Canvas, form: Form, y: int) -> int:
    y = _heading(canvas, y, form.title, form.advice)
    y = input_fields(canvas, form.fields, _SIDE, y, WIDTH - 2 * _SIDE) + 6
    complete = len(canvas.view.entries) == len(form.fields)
    outcome = _step_to(canvas, form.then) if form.then else admitted(canvas.state)
    button(canvas, "submit" if complete else "too_soon", form.button, wide(y, _SIDE), outcome)
    y += 50
    for link in form.links:
        rect = canvas.text(MIDDLE, y, link.label, 11, canvas.theme.accent, align="centre")
        canvas.tap(link.name, rect, _step_to(canvas, link.page))
        y += 23
    return y


def _provider_button(canvas: Canvas, name: str, y: int) -> None:
    provider, rect = _PROVIDERS[name], wide(y, _SIDE)
    button(canvas, "provider", f"Continue with {name}", rect, canvas.state.open("provider", name), filled=False)
    canvas.icon(provider.icon, rect.x + 20, rect.centre[1], 15, provider.theme.brand)


def _providers(canvas: Canvas) -> tuple[str, ...]:
    return canvas.app.pick("providers", list(permutations(_PROVIDERS, 2)))


def form_page(canvas: Canvas) -> None:
    app, page = canvas.app, canvas.view.page
    form = FORMS[page](canvas)
    needed = 106 + FIELD_PITCH * len(form.fields) + (23 * len(form.links) if canvas.view.focus is None else 0)
    y = _form_body(canvas, form, _masthead(canvas, max(HEADER_HEIGHT, _floor(canvas) - canvas.top - needed)))
    if page == app.first_form and y + 36 < canvas.bottom:
        _provider_button(canvas, _providers(canvas)[0], y)
    elif page == "code":
        canvas.text(MIDDLE, y, "Resend code in 0:45", 10, canvas.theme.faint, align="centre")
    if y + 70 < canvas.bottom:
        terms = f"{app.name} Terms · Privacy"
        canvas.text(MIDDLE, canvas.bottom - 16, terms, 9, canvas.theme.faint, align="centre")
    form_keyboard(canvas, form.fields)


def gateway(canvas: Canvas) -> None:
    app = canvas.app
    advice = "Keep everything in one place, on all of your devices."
    y = _heading(canvas, _masthead(canvas, 150) + 10, f"Welcome to {app.name}", advice)
    y = app.pick("gateway buttons", (y + 14, canvas.bottom - 176))
    label = "Continue with phone" if app.first_form == "phone" else "Continue with email"
    button(canvas, "method", label, wide(y, _SIDE), _step_to(canvas, app.first_form))
    for number, name in enumerate(_providers(canvas), 1):
        _provider_button(canvas, name, y + 42 * number)
    link = canvas.text(MIDDLE, y + 142, "Create an account", 11, canvas.theme.accent, align="centre")
    canvas.tap("join", link, canvas.state.open("sign_up"))


def provider_page(canvas: Canvas) -> None:
    """An identity provider's web page, in a browser tab."""
    provider, top = _PROVIDERS[canvas.view.topic], canvas.top
    toolbar = canvas.app.pick("browser toolbar", (canvas.theme.header, (240, 241, 244)))
    canvas.start(provider.theme)
    canvas.box(Rect(0, top, WIDTH, 36), toolbar)
    canvas.rule(top + 36)
    canvas.status_colour, ink = toolbar, ink_on(toolbar)
    icon_button(canvas, "up", "close", 21, top + 18, canvas.state.back(), ink)
    canvas.icon("lock", 50, top + 18, 11, ink)
    canvas.text(61, top + 18, f"{provider.address}/signin", 11, ink)
    y = top + 48
    if canvas.view.focus is None:
        x = MIDDLE - 28 if provider.theme.centred else _SIDE + 16
        canvas.icon(provider.icon, x, y + 34, 34, provider.theme.brand)
        logo(canvas, canvas.app, x + 56, y + 34, 34)
        canvas.icon("next", x + 28, y + 34, 12, provider.theme.faint)
        y += 68
    fields = (Field("Email or phone", "email"), Field("Password", "password"))
    advice = f"{provider.name} will share your name and picture with {canvas.app.name}."
    _form_body(canvas, Form(f"Sign in with {provider.name}", advice, fields, "Continue"), y)
    form_keyboard(canvas, fields)


def reauth(canvas: Canvas) -> None:
    app, floor, fields = canvas.app, _floor(canvas), (Field("Password", "password"),)
    title = app.pick("reauth title", ("Confirm it's you", "Session expired", "Security check"))
    advice = f"{app.name} needs your password to go on."
    if app.pick("reauth sheet", (True, False)):
        _form_body(canvas, Form(title, advice, fields, "Confirm"), sheet(canvas, 186, floor))
    else:
        window = dialog(canvas, 176, floor)
        x, width = window.x + 18, window.width - 36
        canvas.text(x, window.y + 26, title, 14, bold=True)
        canvas.paragraph(x, window.y + 42, advice, 10, "faint", width=width)
        input_fields(canvas, fields, x, window.y + 78, width)
        confirm = ("submit" if canvas.view.entries else "too_soon", "Confirm", admitted(canvas.state))
        dialog_buttons(canvas, window, confirm, ("up", "Cancel", canvas.state.back()))
    form_keyboard(canvas, fields)


def pin(canvas: Canvas) -> None:
    app, theme, y = canvas.app, canvas.theme, canvas.top + 62
    _close_button(canvas)
    logo(canvas, app, MIDDLE, y, 42)
    title = app.pick("pin title", ("Enter your PIN", "Enter passcode", "Enter your 4-digit PIN"))
    canvas.text(MIDDLE, y + 44, title, 16, bold=True, align="centre")
    canvas.text(MIDDLE, y + 65, f"Unlock {app.name}", 10, theme.faint, align="centre")
    for place in range(4):
        canvas.box(Rect.around(MIDDLE - 33 + 22 * place, y + 96, 11), theme.accent, 6, 1)
    keycaps, top = app.pick("keycaps", (None, theme.surface, theme.tint)), canvas.bottom - 236
    for place, digit in enumerate("123456789 0"):
        key = Rect.around(MIDDLE + 70 * (place % 3 - 1), top + 56 * (place // 3), 46)
        if digit != " ":
            canvas.box(key, keycaps or theme.background, 23 if theme.pill_buttons else theme.radius + 4)
            canvas.text(*key.centre, digit, 20, align="centre")
    canvas.icon("erase", MIDDLE + 70, top + 168, 20, theme.faint)
    canvas.text(MIDDLE, canvas.bottom - 22, "Forgot PIN?", 11, theme.accent, align="centre")
    canvas.password_field = True
    digits = str(canvas.rng("pin").randint(1000, 9999))
    canvas.offer(Control("unlock", admitted(canvas.state), Rect(MIDDLE - 40, y + 88, 80, 16), "type_text", digits))
