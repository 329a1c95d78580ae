"""The ways of laying out many items: rows, cards, grids, posts, payments, messages and notes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .apps import Item
from .canvas import INNER, MARGIN, Canvas, Control
from .colours import GOLD, RED, hsv, mix
from .devices import WIDTH
from .drawing import Rect
from .navigation import for_members
from .widgets import avatar, icon_button, item_photo, scrolls

_GAP = 8


def like_button(canvas: Canvas, item: Item, x: int, y: int) -> None:
    liked = item.title in canvas.state.flipped
    outcome = for_members(canvas, canvas.state.flip(item.title))
    icon_button(canvas, "like", "full_heart" if liked else "heart", x, y, outcome, RED if liked else None)


def byline(canvas: Canvas, item: Item, x: int, y: int) -> None:
    """The rating of what is for sale, or the author of anything else."""
    if item.has_price:
        canvas.icon("star", x + 5, y, 10, GOLD)
        canvas.text(x + 14, y, item.rating, 9, canvas.theme.faint)
    else:
        canvas.text(x, y, item.author, 10, canvas.theme.faint)


def _row(canvas: Canvas, item: Item, rect: Rect) -> None:
    photo_first = canvas.app.pick("photo first", (True, True, False))
    item_photo(canvas, item, Rect(rect.x if photo_first else rect.right - 64, rect.y, 64, 58))
    x = rect.x + 74 * photo_first
    canvas.text(x, rect.y + 10, item.title, 12, bold=True, width=INNER - 74)
    byline(canvas, item, x, rect.y + 28)
    canvas.text(x, rect.y + 46, item.figure, 11, canvas.theme.accent)


def _card(canvas: Canvas, item: Item, rect: Rect) -> None:
    item_photo(canvas, item, rect._replace(height=116))
    canvas.text(rect.x, rect.y + 129, item.title, 12, bold=True)
    byline(canvas, item, rect.x, rect.y + 146)
    canvas.text(rect.right, rect.y + 146, item.figure, 10, align="right")


def _cell(canvas: Canvas, item: Item, rect: Rect) -> None:
    item_photo(canvas, item, rect._replace(height=104))
    canvas.text(rect.x, rect.y + 115, item.title, 11, width=rect.width)
    canvas.text(rect.x, rect.y + 131, item.figure, 11, canvas.theme.accent, bold=True)


def _post(canvas: Canvas, item: Item, rect: Rect) -> None:
    avatar(canvas, item.author, rect.x + 13, rect.y + 14, 26)
    canvas.text(rect.x + 34, rect.y + 14, item.author, 11, bold=True)
    canvas.icon("more", rect.right - 6, rect.y + 14, 14, canvas.theme.faint)
    area = Rect(0, rect.y + 32, WIDTH, 140)
    item_photo(canvas, item, canvas.app.pick("post photo", (area, area._replace(x=MARGIN, width=INNER))))
    like_button(canvas, item, rect.x + 9, rect.y + 187)
    canvas.icon("chat", rect.x + 38, rect.y + 187, 17)
    canvas.icon("share", rect.x + 66, rect.y + 187, 17)
    canvas.text(rect.right, rect.y + 187, item.figure, 10, canvas.theme.faint, align="right")
    canvas.text(rect.x, rect.y + 207, item.title)


def _entry(canvas: Canvas, item: Item, rect: Rect) -> None:
    theme, y = canvas.theme, rect.y + 16
    canvas.box(Rect.around(rect.x + 15, y, 30), theme.tint, theme.radius + 4)
    canvas.text(rect.x + 16, y, item.title[0], 13, theme.accent, bold=True, align="centre", read=False)
    canvas.text(rect.x + 40, y - 7, item.title, 11, bold=True, width=135)
    canvas.text(rect.x + 40, y + 8, item.subject.capitalize(), 9, theme.faint)
    canvas.text(rect.right, y, item.figure, 10, align="right")


def _message(canvas: Canvas, item: Item, rect: Rect) -> None:
    faint = canvas.theme.faint
    avatar(canvas, item.author, rect.x + 17, rect.y + 20, 34)
    canvas.text(rect.x + 44, rect.y + 8, item.author, 12, bold=item.seed % 5 < 2)
    canvas.text(rect.right, rect.y + 8, item.figure, 9, faint, align="right")
    canvas.text(rect.x + 44, rect.y + 23, item.title, 10)
    preview = canvas.app.genre.prose.split(". ")[item.seed % 3]
    canvas.text(rect.x + 44, rect.y + 37, preview, 10, faint, width=INNER - 48)


def _tile(canvas: Canvas, item: Item, rect: Rect) -> None:
    theme, width = canvas.theme, rect.width - 16
    canvas.box(rect, mix(theme.background, hsv(item.seed % 7 / 7, 0.7, 0.95), 0.25), theme.radius)
    canvas.text(rect.x + 8, rect.y + 15, item.title, 11, bold=True, width=width)
    canvas.paragraph(rect.x + 8, rect.y + 27, canvas.app.genre.prose.split(". ")[item.seed % 3], 10, width=width)
    canvas.text(rect.x + 8, rect.bottom - 13, item.figure, 9, theme.faint)


class _Layout(NamedTuple):
    draw: Callable[[Canvas, Item, Rect], None]
    height: int
    columns: int = 1


_LAYOUTS = {
    "rows": _Layout(_row, 60),
    "cards": _Layout(_card, 158),
    "grid": _Layout(_cell, 140, 2),
    "posts": _Layout(_post, 218),
    "ledger": _Layout(_entry, 34),
    "inbox": _Layout(_message, 46),
    "tiles": _Layout(_tile, 92, 2),
}


def listing(canvas: Canvas, items: Sequence[Item], top: int) -> None:
    """The items from `top` down, in the app's own layout."""
    draw, height, columns = _LAYOUTS[canvas.app.pick("layout", canvas.app.genre.layouts)]
    width, end = (INNER + _GAP) // columns - _GAP, top
    for number, item in enumerate(items):
        row, column = divmod(number, columns)
        rect = Rect(MARGIN + column * (width + _GAP), top + row * (height + _GAP), width, height)
        end = rect.bottom
        if rect.bottom > canvas.top and rect.y < canvas.bottom:
            draw(canvas, item, rect)
            # The foot of a post has buttons of its own.
            target = rect._replace(height=min(height, 170))
            canvas.tap("item", target, canvas.state.open("detail", item=item))
            canvas.offer(Control("hold", canvas.state.open("actions", item=item), target, "long_press"))
    scrolls(canvas, end)
