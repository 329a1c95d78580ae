"""What each credential form says, and where it leads."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from .canvas import Canvas
from .state import State

Holds = Literal["name", "email", "username", "phone", "password", "code"]


class Field(NamedTuple):
    label: str
    holds: Holds


class Link(NamedTuple):
    name: str
    label: str
    page: str


class Form(NamedTuple):
    """`then` is the next form, or None if this one completes the sign-in."""

    title: str
    advice: str
    fields: tuple[Field, ...]
    button: str
    then: str | None = None
    links: tuple[Link, ...] = ()


def _verb(canvas: Canvas) -> str:
    return canvas.app.pick("verb", ("Sign in", "Sign in", "Log in"))


def _email(canvas: Canvas) -> Field:
    return Field(canvas.app.pick("email label", ("Email", "Email address", "Your email")), "email")


def _forgot(canvas: Canvas) -> Link:
    labels = ("Forgot password?", "Forgot your password?", "Trouble signing in?")
    return Link("forgot", canvas.app.pick("forgot label", labels), "reset")


def _join(canvas: Canvas) -> Link:
    labels = ("Create an account", "New here? Sign up", "Don't have an account? Register")
    return Link("join", canvas.app.pick("join label", labels), "sign_up")


def _login(canvas: Canvas) -> Form:
    app, verb = canvas.app, _verb(canvas)
    return Form(
        app.pick("login title", ("Welcome back", f"{verb} to {app.name}", verb, "Good to see you")),
        app.pick("login advice", ("", "Pick up where you left off.", f"Use your {app.name} details.")),
        (_email(canvas), Field("Password", "password")),
        verb,
        app.pick("second factor", (None, "code")),
        (_forgot(canvas), Link("other_way", "Use phone instead", "phone"), _join(canvas)),
    )


def _username(canvas: Canvas) -> Form:
    field = Field(canvas.app.pick("username label", ("Username", "Email or username", "Member ID")), "username")
    links = (
        Link("forgot", "Forgot username?", "reset"),
        Link("other_way", "Use phone instead", "phone"),
        _join(canvas),
    )
    return Form(_verb(canvas), f"to continue to {canvas.app.name}", (field,), "Next", "password", links)


def _password(canvas: Canvas) -> Form:
    title, field = f"Hi {canvas.phone.owner.split()[0]}", Field("Enter your password", "password")
    return Form(title, canvas.phone.email, (field,), _verb(canvas), None, (_forgot(canvas),))


def _phone(canvas: Canvas) -> Form:
    app = canvas.app
    return Form(
        app.pick("phone title", ("What's your number?", f"{_verb(canvas)} by phone", "Let's get started")),
        f"{app.name} will send you a code by text. Standard rates may apply.",
        (Field(app.pick("phone label", ("Phone number", "Mobile number")), "phone"),),
        app.pick("phone button", ("Send code", "Continue")),
        "code",
        (Link("other_way", "Use email instead", "login"), _join(canvas)),
    )


def _code(canvas: Canvas) -> Form:
    title = canvas.app.pick("code title", ("Check your messages", "Verify it's you", "One more step"))
    advice = f"We sent a code from {canvas.app.name}. It expires in ten minutes."
    label = canvas.app.pick("code label", ("Verification code", "Enter the 6-digit code", "One-time code"))
    return Form(title, advice, (Field(label, "code"),), "Verify")


def _sign_up(canvas: Canvas) -> Form:
    app = canvas.app
    fields = (Field("Full name", "name"), _email(canvas), Field("Choose a password", "password"))
    return Form(
        app.pick("sign-up title", ("Create your account", f"Join {app.name}", "Sign up")),
        app.pick("sign-up advice", ("", "It only takes a minute.")),
        fields[app.pick("sign-up fields", (0, 0, 1)) :],
        app.pick("sign-up button", ("Sign up", "Create account", "Register")),
        "code",
        (Link("member", "Already have an account?", app.first_form),),
    )


def _reset(canvas: Canvas) -> Form:
    title = canvas.app.pick("reset title", ("Reset your password", "Recover your account", "Forgot password?"))
    advice = f"Tell us the address that you use with {canvas.app.name} and we will help you back in."
    return Form(title, advice, (_email(canvas),), canvas.app.pick("reset button", ("Continue", "Submit")), "code")


def _new_password(canvas: Canvas) -> Form:
    fields = (Field("New password", "password"), Field("Confirm new password", "password"))
    return Form("Change password", f"{canvas.app.name} needs at least ten characters.", fields, "Confirm")


FORMS: dict[str, Callable[[Canvas], Form]] = {
    "login": _login,
    "username": _username,
    "password": _password,
    "phone": _phone,
    "code": _code,
    "sign_up": _sign_up,
    "reset": _reset,
    "new_password": _new_password,
}
CREDENTIAL_PAGES = frozenset({*FORMS, "provider", "pin", "reauth"})
GATEWAY_PAGES = frozenset({"gateway", "guest"})


def admitted(state: State) -> State:
    """Where a completed form leads: to the page that it guarded, or back to where the sign-in began."""
    guarded = state.view.topic if state.view.page in ("pin", "reauth") else None
    while state.view.page in CREDENTIAL_PAGES or state.view.page == "gateway":
        state = state.back()
    state = state._replace(signed_in=True)
    if guarded == "receipt":
        return state._replace(cart=()).on_tab(guarded)
    if guarded:
        return state.open(guarded)
    return {"launcher": state.on_tab("home"), "guest": state.on_tab("account")}.get(state.view.page, state)
