"""Pages for finding things: the feed, sections and search."""

from .apps import Item
from .canvas import INNER, MARGIN, Canvas, Control
from .colours import WHITE, ink_on
from .devices import WIDTH
from .drawing import Rect
from .genres import PEOPLE
from .lettering import text_width
from .listings import listing
from .navigation import HEADER_HEIGHT, content_top, header, root_frame
from .system_ui import keyboard
from .widgets import avatar, icon_button, item_photo, menu_row, swipes, text_entry

_SECTIONS_IN_VIEW = 4


def _items_under(canvas: Canvas, topic: str) -> list[Item]:
    return canvas.rng(topic).sample(canvas.app.items, 20)


def home(canvas: Canvas) -> None:
    genre, y = canvas.app.genre, content_top(canvas) + 10
    if genre.layouts == ("ledger",):
        y = _balance(canvas, y)
    elif genre.layouts == ("posts",):
        y = _stories(canvas, y)
    elif genre.shows_photos and canvas.app.pick("banner", (True, True, False)):
        y = _banner(canvas, y)
    section = canvas.view.topic or genre.sections[0]
    y = _chips(canvas, y, section)
    listing(canvas, _items_under(canvas, section), y)
    _section_swipe(canvas, y, section)
    root_frame(canvas, canvas.app.name)


def _balance(canvas: Canvas, y: int) -> int:
    theme, rng = canvas.theme, canvas.rng("balance")
    ink = ink_on(theme.brand)
    canvas.box(Rect(MARGIN, y, INNER, 88), theme.brand, theme.radius + 2)
    canvas.text(MARGIN + 14, y + 18, "Everyday balance", 10, ink)
    canvas.text(MARGIN + 14, y + 43, f"${rng.uniform(200, 9000):,.2f}", 23, ink, bold=True)
    canvas.text(MARGIN + 14, y + 71, f"•••• {rng.randint(1000, 9999)}", 10, ink)
    canvas.icon("card", WIDTH - 36, y + 20, 20, ink)
    return y + 98


def _stories(canvas: Canvas, y: int) -> int:
    for number, person in enumerate(canvas.rng("stories").sample(PEOPLE, 5)):
        x = 35 + 50 * number
        canvas.box(Rect.around(x, y + 22, 44), canvas.theme.brand, 22, 2)
        avatar(canvas, person, x, y + 22, 36)
        canvas.text(x, y + 53, person.split()[0], 9, align="centre")
        canvas.tap("person", Rect.around(x, y + 22, 40), canvas.state.open("profile", person))
    return y + 68


def _banner(canvas: Canvas, y: int) -> int:
    item, rect = _items_under(canvas, "banner")[canvas.view.slide], Rect(MARGIN, y, INNER, 116)
    item_photo(canvas, item, rect)
    label = Rect(rect.x + 8, y + 8, text_width(item.title, 11, True) + 14, 22)
    canvas.box(label, (24, 24, 28), min(canvas.theme.radius, 6))
    canvas.text(*label.centre, item.title, 11, WHITE, bold=True, align="centre")
    canvas.tap("item", rect, canvas.state.open("detail", item=item))
    swipes(canvas, rect, 4)
    return rect.bottom + 10


def _chips(canvas: Canvas, y: int, current: str) -> int:
    theme, x = canvas.theme, MARGIN
    underlined = canvas.app.pick("chips", (True, False, False))
    for section in canvas.app.genre.sections:
        rect, chosen = Rect(x, y, text_width(section, 10) + 18, 22), section == current
        if x > WIDTH - 20:
            break
        ink = theme.faint
        if not underlined:
            canvas.box(rect, theme.brand if chosen else theme.surface, theme.radius + 3)
            ink = ink_on(theme.brand) if chosen else theme.ink
        elif chosen:
            canvas.box(Rect(x, rect.bottom - 1, rect.width, 2), theme.accent)
            ink = theme.accent
        canvas.text(*rect.centre, section, 10, ink, align="centre")
        if not chosen:
            canvas.tap("chip", rect, canvas.state.showing(canvas.view._replace(topic=section)))
        x = rect.right + 6
    return y + 32


def _section_swipe(canvas: Canvas, y: int, current: str) -> None:
    """The sections are pages side by side, as far as their chips are on the screen."""
    sections = canvas.app.genre.sections
    following = sections.index(current) + 1
    if following < _SECTIONS_IN_VIEW:
        turned = canvas.state.showing(canvas.view._replace(topic=sections[following]))
        canvas.offer(Control("swipe", turned, Rect(0, y, WIDTH, 160), "swipe", direction="left"))


def explore(canvas: Canvas) -> None:
    theme, top = canvas.theme, content_top(canvas) + 12
    for number, name in enumerate(canvas.app.genre.sections):
        outcome = canvas.state.open("section", name)
        if canvas.app.genre.shows_photos:
            rect = Rect(MARGIN + 127 * (number % 2), top + 134 * (number // 2), 119, 104)
            item_photo(canvas, _items_under(canvas, name)[0], rect)
            canvas.text(rect.x, rect.bottom + 12, name, 12, bold=True)
            canvas.tap("section", rect, outcome)
        else:
            y = menu_row(canvas, "section", "page", name, top + 44 * number, outcome)
            count = str(canvas.rng(name).randint(20, 99))
            canvas.text(WIDTH - MARGIN, y - 19, count, 10, theme.faint, align="right")
            canvas.rule(y + 3, MARGIN)
    root_frame(canvas, "Categories")


def section(canvas: Canvas) -> None:
    _sorted_listing(canvas, _items_under(canvas, canvas.view.topic))
    header(canvas, canvas.view.topic)


def results(canvas: Canvas) -> None:
    _sorted_listing(canvas, [item for item in canvas.app.items if item.subject == canvas.view.topic])
    header(canvas, f'"{canvas.view.topic}"')


def _sorted_listing(canvas: Canvas, items: list[Item]) -> None:
    y, order = content_top(canvas) + 18, canvas.view.slide
    canvas.text(MARGIN, y, f"{len(items)} results", 10, canvas.theme.faint)
    link = canvas.text(WIDTH - MARGIN, y, "Sort", 11, canvas.theme.accent, align="right")
    canvas.icon("sliders", link.x - 10, y, 13, canvas.theme.accent)
    canvas.tap("sort", link, canvas.state.open("sort"))
    listing(canvas, canvas.rng(f"order {order}").sample(items, len(items)) if order else items, y + 16)


def search(canvas: Canvas) -> None:
    state, theme, subjects = canvas.state, canvas.theme, canvas.app.genre.subjects
    typed = "".join(canvas.view.entries)
    box = Rect(40, canvas.top + 6, WIDTH - 52, 28)
    icon_button(canvas, "up", "back", 21, box.centre[1], state.back())
    canvas.box(box, theme.surface, theme.radius + 4)
    text_entry(canvas, box, f"Search {canvas.app.name}", typed)
    y = canvas.top + HEADER_HEIGHT + 4
    if typed:
        for item in [item for item in canvas.app.items if item.subject == typed][:5]:
            y = menu_row(canvas, "suggestion", "search", item.title, y, state.back().open("detail", item=item))
        canvas.offer(Control("enter", state.back().open("results", typed), None, "key", "enter"))
    else:
        canvas.text(MARGIN, y + 12, "Recent searches", 10, theme.faint)
        y += 24
        for subject in canvas.rng("recent").sample(subjects, 3):
            y = menu_row(canvas, "recent", "clock", subject, y, state.back().open("results", subject))
        for subject in subjects:
            canvas.offer(Control("type", state.with_entry(subject), box, "type_text", subject))
    if canvas.view.focus is not None:
        keyboard(canvas)
