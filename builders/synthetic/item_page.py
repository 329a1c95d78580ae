"""An item's own page."""

from .apps import Item
from .canvas import MARGIN, Canvas
from .colours import ink_on
from .devices import WIDTH
from .drawing import Rect
from .genres import PEOPLE, REVIEWS
from .listings import byline, like_button
from .navigation import HEADER_HEIGHT, content_top, for_members, header
from .state import State, View
from .widgets import avatar, button, icon_button, item_photo, menu_row, scrolls, swipes, toast


def detail(canvas: Canvas) -> None:
    item, theme, y = canvas.view.item, canvas.theme, content_top(canvas)
    assert item
    if canvas.app.genre.shows_photos:
        gallery = Rect(0, y, WIDTH, canvas.app.pick("gallery", (150, 180, 210)))
        # Other views of the same subject.
        shown = item._replace(seed=item.seed + canvas.view.slide * len(canvas.app.genre.subjects))
        item_photo(canvas, shown, gallery)
        swipes(canvas, gallery, 3)
        y = gallery.bottom
    y = canvas.paragraph(MARGIN, y + 12, item.title, 16, "bold")
    byline(canvas, item, MARGIN, y + 11)
    size, colour = (13, theme.accent) if item.has_price else (10, theme.faint)
    canvas.text(WIDTH - MARGIN, y + 11, item.figure, size, colour, bold=item.has_price, align="right")
    y = canvas.paragraph(MARGIN, y + 28, canvas.app.genre.prose) + 12
    canvas.rule(y, MARGIN)
    scrolls(canvas, _comments(canvas, item, y) if canvas.app.genre.shows_photos else _related(canvas, item, y))
    _offer_bar(canvas, item)
    header(canvas, canvas.app.pick("detail title", ("Details", canvas.app.name)))
    ink, menu = ink_on(theme.header), canvas.state.open("actions", item=item)
    icon_button(canvas, "more", "more", WIDTH - 18, canvas.top + HEADER_HEIGHT // 2, menu, ink)


def _comments(canvas: Canvas, item: Item, y: int) -> int:
    rng = canvas.rng(item.title)
    canvas.text(MARGIN, y + 18, "What people say", 12, bold=True)
    for person, remark in zip(rng.sample(PEOPLE, 5), rng.sample(REVIEWS, 5), strict=True):
        y += 44
        avatar(canvas, person, MARGIN + 14, y + 6, 28)
        canvas.text(MARGIN + 38, y, person, 10, bold=True)
        canvas.text(MARGIN + 38, y + 15, remark, 10, canvas.theme.faint)
        canvas.tap("person", Rect(MARGIN, y - 8, 120, 28), canvas.state.open("profile", person))
    return y + 36


def _related(canvas: Canvas, item: Item, y: int) -> int:
    canvas.text(MARGIN, y + 18, "Related", 12, bold=True)
    y += 30
    for other in [other for other in canvas.app.items if other.subject == item.subject and other != item][:4]:
        y = menu_row(canvas, "related", "clock", other.title, y, canvas.state.open("detail", item=other))
    return y


def _offer_bar(canvas: Canvas, item: Item) -> None:
    genre, state, top = canvas.app.genre, canvas.state, canvas.bottom - 48
    canvas.cover(top, canvas.bottom, canvas.theme.background)
    canvas.rule(top)
    like_button(canvas, item, MARGIN + 14, top + 24)
    rect = Rect(56, top + 8, WIDTH - 56 - MARGIN, 32)
    if genre.offer == "cart" and item in state.cart:
        button(canvas, "view_cart", "View cart", rect, state.on_tab("cart"), filled=False)
        toast(canvas, "Added to your cart")
    else:
        button(canvas, "offer", genre.button, rect, _offer_outcome(canvas, item))


def _offer_outcome(canvas: Canvas, item: Item) -> State:
    offer, state = canvas.app.genre.offer, canvas.state
    if offer == "cart":
        return state._replace(cart=(*state.cart, item))
    opened = state.push(View(offer, item.author, item))
    return for_members(canvas, opened) if offer in ("chat", "checkout") else opened
