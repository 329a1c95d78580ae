"""The cart, the checkout and the receipt."""

import re
from collections.abc import Sequence

from .apps import Item
from .canvas import INNER, MARGIN, MIDDLE, Canvas
from .devices import WIDTH
from .drawing import Rect
from .navigation import content_top, for_members, header, root_frame
from .widgets import button, figure_row, icon_button, item_photo, wide

_FEE = 2.5
_MOST_SHOWN = 3


def _totals(canvas: Canvas, items: Sequence[Item], y: int) -> int:
    subtotal = sum(float(re.sub(r"[^\d.]", "", item.figure)) for item in items)
    canvas.rule(y, MARGIN)
    y = figure_row(canvas, y + 4, "Subtotal", f"${subtotal:.2f}")
    y = figure_row(canvas, y, "Fees", f"${_FEE:.2f}")
    return figure_row(canvas, y, "Total", f"${subtotal + _FEE:.2f}", bold=True)


def _notice(canvas: Canvas, icon: str, title: str, advice: str, action: str) -> None:
    theme, y = canvas.theme, canvas.top + 160
    canvas.box(Rect.around(MIDDLE, y, 76), theme.tint, 38)
    canvas.icon(icon, MIDDLE, y, 38, theme.accent)
    canvas.text(MIDDLE, y + 62, title, 16, bold=True, align="centre")
    y = canvas.paragraph(MIDDLE, y + 78, advice, 11, "faint", align="centre", width=200)
    button(canvas, "done", action, wide(y + 18, 60), canvas.state.on_tab("home"))


def cart(canvas: Canvas) -> None:
    state, y = canvas.state, content_top(canvas) + 12
    for item in state.cart[-_MOST_SHOWN:]:
        item_photo(canvas, item, Rect(MARGIN, y, 64, 58))
        canvas.text(86, y + 10, item.title, 12, width=145)
        canvas.text(86, y + 28, "Quantity: 1", 10, canvas.theme.faint)
        canvas.text(86, y + 46, item.figure, 11, bold=True)
        without = state._replace(cart=tuple(other for other in state.cart if other != item))
        icon_button(canvas, "remove", "close", WIDTH - 22, y + 12, without, canvas.theme.faint)
        y += 68
    if state.cart:
        place = wide(_totals(canvas, state.cart, y) + 12)
        button(canvas, "checkout", "Go to checkout", place, for_members(canvas, state.open("checkout")))
    else:
        _notice(canvas, "cart", "Your cart is empty", "Things that you add will wait for you here.", "Browse")
    root_frame(canvas, "Your cart")


def checkout(canvas: Canvas) -> None:
    state, theme, item = canvas.state, canvas.theme, canvas.view.item
    y, rng = content_top(canvas) + 12, canvas.rng("checkout")
    address = f"{rng.randint(2, 180)} {rng.choice(('Alder Row', 'Quarry Lane', 'Mill Walk'))}"
    panels = (
        ("page", item.title, item.figure) if item else ("place", "Deliver to", address),
        ("clock", "When", rng.choice(("Today", "Tomorrow morning", "Friday afternoon"))),
        ("card", "Pay with", f"Debit card •••• {rng.randint(1000, 9999)}"),
    )
    for icon, title, value in panels:
        canvas.box(Rect(MARGIN, y, INNER, 50), theme.surface, theme.radius)
        canvas.icon(icon, MARGIN + 22, y + 25, 20, theme.accent)
        canvas.text(MARGIN + 44, y + 17, title, 11, bold=True)
        canvas.text(MARGIN + 44, y + 34, value, 10, theme.faint)
        y += 58
    _totals(canvas, [item] if item else state.cart, y + 6)
    paid = state._replace(cart=()).on_tab("receipt")
    asks_again = canvas.app.genre.members_only or canvas.app.pick("guards payment", (True, False, False))
    outcome = state.open(canvas.app.identity_check, "receipt") if asks_again else paid
    button(canvas, "pay", "Pay now", wide(canvas.bottom - 44), outcome)
    header(canvas, "Review and pay")


def receipt(canvas: Canvas) -> None:
    advice = f"Your reference is {canvas.rng('receipt').randint(10_000, 99_999)}. A receipt is on its way."
    _notice(canvas, "check", f"Thank you, {canvas.phone.owner.split()[0]}", advice, "Back to home")
