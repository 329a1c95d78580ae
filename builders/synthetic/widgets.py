"""Small parts that many pages use."""

from .apps import App, Item
from .canvas import INNER, MARGIN, Canvas, Control
from .colours import WHITE, Colour, ink_on
from .devices import WIDTH
from .drawing import Rect
from .genres import PEOPLE
from .state import State

ROW_HEIGHT = 38
BUTTON_HEIGHT = 32
_SCROLL_STEP = 190


def logo(canvas: Canvas, app: App, x: int, y: int, side: int) -> None:
    brand = app.theme.brand
    plate, glyph = app.pick("logo colours", ((brand, ink_on(brand)), (brand, ink_on(brand)), (WHITE, brand)))
    radius = side // app.pick("logo shape", (2, 4))
    canvas.box(Rect.around(x, y, side), plate, radius)
    if plate == WHITE:
        canvas.box(Rect.around(x, y, side), brand, radius, 2)
    canvas.icon(app.pick("logo", app.genre.logos), x, y, side * 3 // 5, glyph)


def avatar(canvas: Canvas, person: str, x: int, y: int, side: int) -> None:
    canvas.photo(Rect.around(x, y, side), "face", PEOPLE.index(person), side // 2)


def item_photo(canvas: Canvas, item: Item, rect: Rect) -> None:
    canvas.photo(rect, item.photo, item.seed, 0 if rect.width == WIDTH else canvas.theme.radius)


def button(canvas: Canvas, name: str, label: str, rect: Rect, outcome: State, filled: bool = True) -> None:
    theme = canvas.theme
    radius = rect.height // 2 if theme.pill_buttons else min(theme.radius, 8)
    canvas.box(rect, theme.brand if filled else theme.faint, radius, 0 if filled else 1)
    ink = ink_on(theme.brand) if filled else theme.ink
    canvas.text(*rect.centre, label, 11, ink, bold=filled, align="centre", width=rect.width - 8)
    canvas.tap(name, rect, outcome)


def wide(y: int, margin: int = MARGIN) -> Rect:
    """A button's place, across the page."""
    return Rect(margin, y, WIDTH - 2 * margin, BUTTON_HEIGHT)


def icon_button(
    canvas: Canvas, name: str, icon: str, x: int, y: int, outcome: State, colour: Colour | None = None
) -> None:
    canvas.icon(icon, x, y, 18, colour)
    canvas.tap(name, Rect.around(x, y, 22), outcome)


def menu_row(canvas: Canvas, name: str, icon: str, label: str, y: int, outcome: State, width: int = WIDTH) -> int:
    """Returns where the row ends."""
    middle = y + ROW_HEIGHT // 2
    canvas.icon(icon, MARGIN + 11, middle, 17, canvas.theme.faint)
    canvas.text(MARGIN + 34, middle, label, 12)
    canvas.tap(name, Rect(0, y, width, ROW_HEIGHT), outcome)
    return y + ROW_HEIGHT


def figure_row(canvas: Canvas, y: int, label: str, figure: str, bold: bool = False) -> int:
    canvas.text(MARGIN, y + 12, label, 11, None if bold else canvas.theme.faint, bold=bold)
    canvas.text(WIDTH - MARGIN, y + 12, figure, 11, bold=bold, align="right")
    return y + 24


def toast(canvas: Canvas, message: str) -> None:
    rect = Rect(MARGIN, canvas.bottom - 86, INNER, 30)
    canvas.box(rect, canvas.theme.ink, 4)
    canvas.text(rect.x + 12, rect.centre[1], message, 11, canvas.theme.background)


def scrolls(canvas: Canvas, end: int) -> None:
    """Let the page scroll, given where its content ends on the screen."""
    view, area = canvas.view, Rect(40, canvas.top + 90, WIDTH - 80, canvas.bottom - canvas.top - 160)
    hidden = end - (canvas.bottom - 56)
    if hidden > ROW_HEIGHT:
        further = canvas.state.showing(view._replace(scroll=view.scroll + min(hidden, _SCROLL_STEP)))
        canvas.offer(Control("scroll", further, area, "scroll", direction="up"))
    if view.scroll:
        earlier = canvas.state.showing(view._replace(scroll=max(0, view.scroll - _SCROLL_STEP)))
        canvas.offer(Control("scroll_back", earlier, area, "scroll", direction="down"))


def swipes(canvas: Canvas, area: Rect, slides: int) -> None:
    """A pager's dots, and the swipes that turn it."""
    view, x = canvas.view, area.centre[0]
    for slide in range(slides):
        dot = Rect.around(x + 10 * slide - 5 * (slides - 1), area.bottom - 9, 5)
        canvas.box(dot, WHITE if slide == view.slide else (150, 150, 156), 3)
    if view.slide < slides - 1:
        turned = canvas.state.showing(view._replace(slide=view.slide + 1))
        canvas.offer(Control("swipe", turned, area, "swipe", direction="left"))
    if view.slide:
        turned = canvas.state.showing(view._replace(slide=view.slide - 1))
        canvas.offer(Control("swipe_back", turned, area, "swipe", direction="right"))


def text_entry(canvas: Canvas, rect: Rect, hint: str, typed: str, size: int = 11) -> None:
    """What a one-line box holds: its hint or its text, and a cursor while it has the focus."""
    theme, y = canvas.theme, rect.centre[1]
    shown = canvas.text(rect.x + 12, y, typed or hint, size, None if typed else theme.faint, width=rect.width - 20)
    if canvas.view.focus is not None:
        canvas.box(Rect(shown.right if typed else shown.x - 2, y - 7, 1, 14), theme.accent)
