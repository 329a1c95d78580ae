"""The pages that ask for credentials, and the gateway page that offers the ways to sign in."""

from collections.abc import Sequence
from itertools import permutations
from typing import Literal, NamedTuple

from . import widgets
from .apps import Theme
from .canvas import CENTRE_X, Align, Canvas
from .graphics import BULLET, Rect, foreground_on
from .navigation import HEADER_HEIGHT, header
from .state import WIDTH, AppState, PageView

FORM_PAGES = ("login", "username", "password", "phone", "code", "sign_up", "reset", "new_password")
CREDENTIAL_PAGES = frozenset({*FORM_PAGES, "provider", "pin", "reauth"})
GATEWAY_PAGES = frozenset({"gateway", "guest"})

_FIELD_HEIGHT = 52
_CODE_LENGTH = 6
_SINGLE_FIELD_PAGES = ("code", "password", "phone", "reset", "username")
_FORM_MARGIN = 22


class _InputField(NamedTuple):
    """One input of a form."""

    label: str
    field_type: Literal["name", "email", "username", "phone", "password", "code"]


class _FormLink(NamedTuple):
    """A link under a form: its handler's name, its label and the page that it opens."""

    name: str
    label: str
    page: str


class _Form(NamedTuple):
    """A credential form. `next_page` is the form that follows, or None if this one completes the sign-in."""

    title: str
    hint: str
    fields: tuple[_InputField, ...]
    button: str
    next_page: str | None = None
    links: tuple[_FormLink, ...] = ()


def _form(canvas: Canvas) -> _Form:
    """The form of the current page, in the app's own wording."""
    app, pick = canvas.app, canvas.app.pick
    sign_in = pick("verb", ("Sign in", "Sign in", "Log in"))
    email = _InputField(pick("email label", ("Email", "Email address", "Your email")), "email")
    forgot_label = pick("forgot label", ("Forgot password?", "Forgot your password?", "Trouble signing in?"))
    forgot = _FormLink("forgot", forgot_label, "reset")
    join_label = pick("join label", ("Create an account", "New here? Sign up", "Don't have an account? Register"))
    join = _FormLink("join", join_label, "sign_up")
    use_phone = _FormLink("other_way", "Use phone instead", "phone")
    match canvas.view.page:
        case "login":
            return _Form(
                title=pick("login title", ("Welcome back", f"{sign_in} to {app.name}", sign_in, "Good to see you")),
                hint=pick("login advice", ("", "Pick up where you left off.", f"Use your {app.name} details.")),
                fields=(email, _InputField("Password", "password")),
                button=sign_in,
                next_page=pick("second factor", (None, "code")),
                links=(forgot, use_phone, join),
            )
        case "username":
            field = _InputField(pick("username label", ("Username", "Email or username", "Member ID")), "username")
            links = (_FormLink("forgot", "Forgot username?", "reset"), use_phone, join)
            return _Form(sign_in, f"to continue to {app.name}", (field,), "Next", next_page="password", links=links)
        case "password":
            field = _InputField("Enter your password", "password")
            return _Form(f"Hi {canvas.phone.owner.split()[0]}", canvas.phone.email, (field,), sign_in, links=(forgot,))
        case "phone":
            return _Form(
                title=pick("phone title", ("What's your number?", f"{sign_in} by phone", "Let's get started")),
                hint=f"{app.name} will send you a code by text. Standard rates may apply.",
                fields=(_InputField(pick("phone label", ("Phone number", "Mobile number")), "phone"),),
                button=pick("phone button", ("Send code", "Continue")),
                next_page="code",
                links=(_FormLink("other_way", "Use email instead", "login"), join),
            )
        case "code":
            title = pick("code title", ("Check your messages", "Verify it's you", "One more step"))
            hint = f"We sent a code from {app.name}. It expires in ten minutes."
            label = pick("code label", ("Verification code", "Enter the 6-digit code", "One-time code"))
            return _Form(title, hint, (_InputField(label, "code"),), "Verify")
        case "sign_up":
            fields = (_InputField("Full name", "name"), email, _InputField("Choose a password", "password"))
            return _Form(
                title=pick("sign-up title", ("Create your account", f"Join {app.name}", "Sign up")),
                hint=pick("sign-up advice", ("", "It only takes a minute.")),
                fields=pick("sign-up fields", (fields, fields, fields[1:])),
                button=pick("sign-up button", ("Sign up", "Create account", "Register")),
                next_page="code",
                links=(_FormLink("member", "Already have an account?", app.first_form),),
            )
        case "reset":
            title = pick("reset title", ("Reset your password", "Recover your account", "Forgot password?"))
            hint = f"Tell us the address that you use with {app.name} and we will help you back in."
            return _Form(title, hint, (email,), pick("reset button", ("Continue", "Submit")), next_page="code")
        case _:  # new_password
            passwords = (_InputField("New password", "password"), _InputField("Confirm new password", "password"))
            return _Form("Change password", f"{app.name} needs at least ten characters.", passwords, "Confirm")


def _after_sign_in(state: AppState) -> AppState:
    """The state after the last form: the page that the form guarded, or the one where the sign-in began."""
    guarded = state.view.topic if state.view.page in ("pin", "reauth") else None
    while state.view.page in CREDENTIAL_PAGES or state.view.page == "gateway":
        state = state.back()
    state = state._replace(signed_in=True)
    if guarded == "receipt":
        return state._replace(cart=()).open_tab(guarded)
    if guarded:
        return state.open(guarded)
    tab = {"launcher": "home", "guest": "account"}.get(state.view.page)
    return state.open_tab(tab) if tab else state


def _input_fields(canvas: Canvas, fields: Sequence[_InputField], x: int, y: int, width: int) -> int:
    """A form's fields, which can be filled only from the top down. Returns the y below them."""
    view, state = canvas.view, canvas.state
    for number, field in enumerate(fields):
        rect = Rect(x, y + 15, width, 30)
        focused = view.focus == number
        canvas.text(x, y + 6, field.label, 10, canvas.theme.accent if focused else canvas.theme.muted)
        typed = view.inputs[number] if number < len(view.inputs) else ""
        if field.field_type == "code":
            _digit_boxes(canvas, rect, typed, focused)
        else:
            _text_box(canvas, field, rect, typed, focused)
        if number == len(view.inputs):
            answer = _field_value(canvas, field)
            canvas.on("type_text", "fill", state.with_input(answer), rect, text=answer)
            if not focused:
                canvas.on_tap("focus", rect, state.with_view(focus=number))
        y += _FIELD_HEIGHT
    return y


def _form_keyboard(canvas: Canvas, fields: Sequence[_InputField]) -> None:
    if canvas.view.focus is not None:
        widgets.keyboard(canvas, numeric=fields[canvas.view.focus].field_type in ("phone", "code"))


def _field_value(canvas: Canvas, field: _InputField) -> str:
    phone, number = canvas.phone, canvas.rng("answer").randrange(100_000, 1_000_000)
    return {
        "name": phone.owner,
        "email": phone.email,
        "username": phone.owner.lower().replace(" ", "_"),
        "phone": f"202 555 01{number % 100:02}",
        "password": f"sample-{number}",
        "code": str(number),
    }[field.field_type]


def _field_border(canvas: Canvas, rect: Rect, focused: bool) -> None:
    theme = canvas.theme
    edge, radius = theme.accent if focused else theme.muted, min(theme.radius, 8)
    if theme.field_style == "underlined":
        canvas.box(Rect(rect.x, rect.bottom - 1, rect.width, 2 if focused else 1), edge)
        return
    if theme.field_style == "filled":
        canvas.box(rect, theme.surface, radius)
    if theme.field_style == "outlined" or focused:
        canvas.box(rect, edge, radius, 1)


def _text_box(canvas: Canvas, field: _InputField, rect: Rect, typed: str, focused: bool) -> None:
    theme, y = canvas.theme, rect.centre[1]
    _field_border(canvas, rect, focused)
    x = rect.x + (0 if theme.field_style == "underlined" else 9)
    if field.field_type == "phone":
        x = canvas.text(x, y, "+1", 12).right + 10
    if field.field_type == "password":
        canvas.password_field = True
        canvas.icon("eye", rect.right - 15, y, 15, theme.muted)
        typed = BULLET * len(typed)
    if typed:
        x = canvas.text(x, y, typed, 12).right
    if focused:
        canvas.box(Rect(x, y - 7, 1, 14), theme.accent)


def _digit_boxes(canvas: Canvas, rect: Rect, typed: str, focused: bool) -> None:
    spacing = (rect.width + 8) // _CODE_LENGTH
    for place in range(_CODE_LENGTH):
        cell = rect._replace(x=rect.x + spacing * place, width=spacing - 8)
        _field_border(canvas, cell, focused and place == min(len(typed), _CODE_LENGTH - 1))
        if typed:
            canvas.text(*cell.centre, typed[place], 15, align="centre")


class _IdProvider(NamedTuple):
    """An identity provider, which has a sign-in page of its own."""

    address: str
    icon: str
    theme: Theme


_PROVIDERS = {
    "Orbiq": _IdProvider("id.orbiq.example", "ring", Theme((30, 104, 222), centred=True)),
    "Keyfern": _IdProvider("keyfern.example", "leaf", Theme((22, 128, 92), (240, 245, 241), field_style="filled")),
    "Voltpass": _IdProvider("voltpass.example", "bolt", Theme((240, 180, 40), (24, 26, 38), pill_buttons=True)),
    "Nimbary": _IdProvider("my.nimbary.example", "star", Theme((112, 66, 200), (244, 240, 252), 10, centred=True)),
}


def _open_form(canvas: Canvas, page: str) -> AppState:
    """The state with this form open. Many apps focus a single field at once, which brings up the keyboard."""
    autofocus = page in _SINGLE_FIELD_PAGES and canvas.app.pick(f"{page} focus", (True, False))
    return canvas.state.push(PageView(page, focus=0 if autofocus else None))


def _close_button(canvas: Canvas, on_brand: bool = False) -> None:
    icon = canvas.app.pick("close icon", ("back", "close"))
    foreground = foreground_on(canvas.theme.brand) if on_brand else None
    widgets.icon_button(canvas, "up", icon, 21, canvas.top + 20, canvas.state.back(), foreground)


def _banner(canvas: Canvas, room: int) -> int:
    """The top of a sign-in page, at most `room` high. Returns the y below it."""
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
        entry = app.entries[0]
        canvas.photo(banner, "art" if entry.photo == "face" else entry.photo, entry.seed)
    if style == "logo":
        widgets.logo(canvas, app, CENTRE_X if theme.centred else _FORM_MARGIN + 23, banner.bottom - 22, 46)
    elif style == "band":
        widgets.logo(canvas, app, CENTRE_X, banner.centre[1] - 12, 40)
        foreground = foreground_on(theme.brand)
        canvas.text(CENTRE_X, banner.centre[1] + 24, app.name, 14, foreground, bold=True, align="centre")
    _close_button(canvas, on_brand=style == "band")
    return top + height


def _heading(canvas: Canvas, y: int, title: str, hint: str) -> int:
    x = CENTRE_X if canvas.theme.centred else _FORM_MARGIN
    align: Align = "centre" if canvas.theme.centred else "left"
    y = canvas.paragraph(x, y, title, 17, "bold", align=align, width=WIDTH - 2 * _FORM_MARGIN)
    return canvas.paragraph(x, y + 2, hint, 10, "muted", align=align, width=WIDTH - 2 * _FORM_MARGIN) + 10


def _form_body(canvas: Canvas, form: _Form, y: int) -> int:
    y = _heading(canvas, y, form.title, form.hint)
    y = _input_fields(canvas, form.fields, _FORM_MARGIN, y, WIDTH - 2 * _FORM_MARGIN) + 6
    name = "submit" if len(canvas.view.inputs) == len(form.fields) else "incomplete"
    next_state = _open_form(canvas, form.next_page) if form.next_page else _after_sign_in(canvas.state)
    widgets.button(canvas, name, form.button, widgets.button_rect(y, _FORM_MARGIN), next_state)
    y += 50
    for link in form.links:
        rect = canvas.text(CENTRE_X, y, link.label, 11, canvas.theme.accent, align="centre")
        canvas.on_tap(link.name, rect, _open_form(canvas, link.page))
        y += 23
    return y


def _provider_button(canvas: Canvas, name: str, y: int) -> None:
    provider, rect = _PROVIDERS[name], widgets.button_rect(y, _FORM_MARGIN)
    widgets.button(canvas, "provider", f"Continue with {name}", rect, canvas.state.open("provider", name), filled=False)
    canvas.icon(provider.icon, rect.x + 20, rect.centre[1], 15, provider.theme.brand)


def _providers(canvas: Canvas) -> tuple[str, ...]:
    return canvas.app.pick("providers", list(permutations(_PROVIDERS, 2)))


def form_page(canvas: Canvas) -> None:
    app, page = canvas.app, canvas.view.page
    form = _form(canvas)
    needed = 106 + _FIELD_HEIGHT * len(form.fields) + (23 * len(form.links) if canvas.view.focus is None else 0)
    room = max(HEADER_HEIGHT, widgets.content_bottom(canvas) - canvas.top - needed)
    y = _form_body(canvas, form, _banner(canvas, room))
    if page == app.first_form and y + 36 < canvas.bottom:
        _provider_button(canvas, _providers(canvas)[0], y)
    elif page == "code":
        canvas.text(CENTRE_X, y, "Resend code in 0:45", 10, canvas.theme.muted, align="centre")
    if y + 70 < canvas.bottom:
        terms = f"{app.name} Terms · Privacy"
        canvas.text(CENTRE_X, canvas.bottom - 16, terms, 9, canvas.theme.muted, align="centre")
    _form_keyboard(canvas, form.fields)


def gateway_page(canvas: Canvas) -> None:
    app = canvas.app
    hint = "Keep everything in one place, on all of your devices."
    y = _heading(canvas, _banner(canvas, 150) + 10, f"Welcome to {app.name}", hint)
    y = app.pick("gateway buttons", (y + 14, canvas.bottom - 176))
    label = "Continue with phone" if app.first_form == "phone" else "Continue with email"
    widgets.button(canvas, "method", label, widgets.button_rect(y, _FORM_MARGIN), _open_form(canvas, app.first_form))
    for number, name in enumerate(_providers(canvas), 1):
        _provider_button(canvas, name, y + 42 * number)
    link = canvas.text(CENTRE_X, y + 142, "Create an account", 11, canvas.theme.accent, align="centre")
    canvas.on_tap("join", link, canvas.state.open("sign_up"))


def provider_page(canvas: Canvas) -> None:
    """An identity provider's web page, in a browser tab."""
    provider, top = _PROVIDERS[canvas.view.topic], canvas.top
    toolbar = canvas.app.pick("browser toolbar", (canvas.theme.header, (240, 241, 244)))
    canvas.start(provider.theme)
    canvas.box(Rect(0, top, WIDTH, 36), toolbar)
    canvas.divider(top + 36)
    canvas.status_colour, foreground = toolbar, foreground_on(toolbar)
    widgets.icon_button(canvas, "up", "close", 21, top + 18, canvas.state.back(), foreground)
    canvas.icon("lock", 50, top + 18, 11, foreground)
    canvas.text(61, top + 18, f"{provider.address}/signin", 11, foreground)
    y = top + 48
    if canvas.view.focus is None:
        x = CENTRE_X - 28 if provider.theme.centred else _FORM_MARGIN + 16
        canvas.icon(provider.icon, x, y + 34, 34, provider.theme.brand)
        widgets.logo(canvas, canvas.app, x + 56, y + 34, 34)
        canvas.icon("next", x + 28, y + 34, 12, provider.theme.muted)
        y += 68
    fields = (_InputField("Email or phone", "email"), _InputField("Password", "password"))
    hint = f"{canvas.view.topic} will share your name and picture with {canvas.app.name}."
    _form_body(canvas, _Form(f"Sign in with {canvas.view.topic}", hint, fields, "Continue"), y)
    _form_keyboard(canvas, fields)


def reauth_window(canvas: Canvas) -> None:
    """A sheet or dialog that asks for the password again. The view's `topic` is the page that it guards."""
    app, bottom = canvas.app, widgets.content_bottom(canvas)
    fields = (_InputField("Password", "password"),)
    title = app.pick("reauth title", ("Confirm it's you", "Session expired", "Security check"))
    hint = f"{app.name} needs your password to go on."
    if app.pick("reauth sheet", (True, False)):
        _form_body(canvas, _Form(title, hint, fields, "Confirm"), widgets.bottom_sheet(canvas, 186, bottom))
    else:
        window = widgets.dialog(canvas, 176, bottom)
        x, width = window.x + 18, window.width - 36
        canvas.text(x, window.y + 26, title, 14, bold=True)
        canvas.paragraph(x, window.y + 42, hint, 10, "muted", width=width)
        _input_fields(canvas, fields, x, window.y + 78, width)
        confirm = ("submit" if canvas.view.inputs else "incomplete", "Confirm", _after_sign_in(canvas.state))
        widgets.dialog_buttons(canvas, window, confirm, ("up", "Cancel", canvas.state.back()))
    _form_keyboard(canvas, fields)


def pin_page(canvas: Canvas) -> None:
    """A PIN pad. The view's `topic` is the page that it guards."""
    app, theme, y = canvas.app, canvas.theme, canvas.top + 62
    _close_button(canvas)
    widgets.logo(canvas, app, CENTRE_X, y, 42)
    title = app.pick("pin title", ("Enter your PIN", "Enter passcode", "Enter your 4-digit PIN"))
    canvas.text(CENTRE_X, y + 44, title, 16, bold=True, align="centre")
    canvas.text(CENTRE_X, y + 65, f"Unlock {app.name}", 10, theme.muted, align="centre")
    for place in range(4):
        canvas.box(Rect.around(CENTRE_X - 33 + 22 * place, y + 96, 11), theme.accent, 6, 1)
    keycaps, top = app.pick("keycaps", (None, theme.surface, theme.tint)), canvas.bottom - 236
    for place, digit in enumerate("123456789 0"):
        key = Rect.around(CENTRE_X + 70 * (place % 3 - 1), top + 56 * (place // 3), 46)
        if digit != " ":
            canvas.box(key, keycaps or theme.background, 23 if theme.pill_buttons else theme.radius + 4)
            canvas.text(*key.centre, digit, 20, align="centre")
    canvas.icon("erase", CENTRE_X + 70, top + 168, 20, theme.muted)
    canvas.text(CENTRE_X, canvas.bottom - 22, "Forgot PIN?", 11, theme.accent, align="centre")
    canvas.password_field = True
    digits = str(canvas.rng("pin").randint(1000, 9999))
    canvas.on("type_text", "unlock", _after_sign_in(canvas.state), Rect(CENTRE_X - 40, y + 88, 80, 16), text=digits)
