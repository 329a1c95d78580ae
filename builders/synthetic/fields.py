"""The input boxes of a form."""

from collections.abc import Sequence

from .canvas import Canvas, Control
from .drawing import Rect
from .forms import Field
from .lettering import BULLET
from .system_ui import keyboard

FIELD_PITCH = 52

_DIGITS = 6


def input_fields(canvas: Canvas, fields: Sequence[Field], x: int, y: int, width: int) -> int:
    """They are filled from the top. Returns where they end."""
    view, state = canvas.view, canvas.state
    for number, field in enumerate(fields):
        rect = Rect(x, y + 15, width, 30)
        focused = view.focus == number
        canvas.text(x, y + 6, field.label, 10, canvas.theme.accent if focused else canvas.theme.faint)
        typed = view.entries[number] if number < len(view.entries) else ""
        if field.holds == "code":
            _digit_boxes(canvas, rect, typed, focused)
        else:
            _text_box(canvas, field, rect, typed, focused)
        if number == len(view.entries):
            answer = _answer(canvas, field)
            canvas.offer(Control("fill", state.with_entry(answer), rect, "type_text", answer))
            if not focused:
                canvas.tap("focus", rect, state.with_focus(number))
        y += FIELD_PITCH
    return y


def form_keyboard(canvas: Canvas, fields: Sequence[Field]) -> None:
    if canvas.view.focus is not None:
        keyboard(canvas, numeric=fields[canvas.view.focus].holds in ("phone", "code"))


def _answer(canvas: Canvas, field: Field) -> str:
    phone, number = canvas.phone, canvas.rng("answer").randrange(100_000, 1_000_000)
    return {
        "name": phone.owner,
        "email": phone.email,
        "username": phone.owner.lower().replace(" ", "_"),
        "phone": f"202 555 01{number % 100:02}",
        "password": f"sample-{number}",
        "code": str(number),
    }[field.holds]


def _frame(canvas: Canvas, rect: Rect, focused: bool) -> None:
    theme = canvas.theme
    edge, radius = theme.accent if focused else theme.faint, min(theme.radius, 8)
    if theme.fields == "underlined":
        canvas.box(Rect(rect.x, rect.bottom - 1, rect.width, 1 + focused), edge)
        return
    if theme.fields == "filled":
        canvas.box(rect, theme.surface, radius)
    if theme.fields == "outlined" or focused:
        canvas.box(rect, edge, radius, 1)


def _text_box(canvas: Canvas, field: Field, rect: Rect, typed: str, focused: bool) -> None:
    theme, y = canvas.theme, rect.centre[1]
    _frame(canvas, rect, focused)
    x = rect.x + (0 if theme.fields == "underlined" else 9)
    if field.holds == "phone":
        x = canvas.text(x, y, "+1", 12).right + 10
    if field.holds == "password":
        canvas.password_field = True
        canvas.icon("eye", rect.right - 15, y, 15, theme.faint)
        typed = BULLET * len(typed)
    if typed:
        x = canvas.text(x, y, typed, 12).right
    if focused:
        canvas.box(Rect(x, y - 7, 1, 14), theme.accent)


def _digit_boxes(canvas: Canvas, rect: Rect, typed: str, focused: bool) -> None:
    pitch = (rect.width + 8) // _DIGITS
    for place in range(_DIGITS):
        cell = rect._replace(x=rect.x + pitch * place, width=pitch - 8)
        _frame(canvas, cell, focused and place == min(len(typed), _DIGITS - 1))
        if typed:
            canvas.text(*cell.centre, typed[place], 15, align="centre")
