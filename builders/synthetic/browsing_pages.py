"""Pages for finding and viewing entries: the feed, sections, search, an entry's details, and their lists.

A function that takes `y` and returns an int lays out its part from `y` down, and returns the y below it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import widgets
from .apps import PEOPLE, REVIEWS, FeedEntry
from .canvas import CONTENT_WIDTH, MARGIN, Canvas
from .graphics import GOLD, RED, WHITE, Rect, foreground_on, hsv, mix, text_width
from .navigation import HEADER_HEIGHT, content_top, header, require_sign_in, top_level_bars
from .state import WIDTH, AppState, PageView

_SECTIONS_IN_VIEW = 4
_SORT_ORDERS = ("Best match", "Newest first", "Most popular", "Oldest first")
_GAP = 8


def _entries_for(canvas: Canvas, topic: str) -> list[FeedEntry]:
    return canvas.rng(topic).sample(canvas.app.entries, 20)


def home_page(canvas: Canvas) -> None:
    genre, y = canvas.app.genre, content_top(canvas) + 10
    if genre.layouts == ("ledger",):
        y = _balance(canvas, y)
    elif genre.layouts == ("posts",):
        y = _stories(canvas, y)
    elif genre.shows_photos and canvas.app.pick("banner", (True, True, False)):
        y = _carousel(canvas, y)
    section = canvas.view.topic or genre.sections[0]
    y = _chips(canvas, y, section)
    _entry_list(canvas, _entries_for(canvas, section), y)
    _section_swipe(canvas, y, section)
    top_level_bars(canvas, canvas.app.name)


def _balance(canvas: Canvas, y: int) -> int:
    theme, rng = canvas.theme, canvas.rng("balance")
    foreground = foreground_on(theme.brand)
    canvas.box(Rect(MARGIN, y, CONTENT_WIDTH, 88), theme.brand, theme.radius + 2)
    canvas.text(MARGIN + 14, y + 18, "Everyday balance", 10, foreground)
    canvas.text(MARGIN + 14, y + 43, f"${rng.uniform(200, 9000):,.2f}", 23, foreground, bold=True)
    canvas.text(MARGIN + 14, y + 71, f"•••• {rng.randint(1000, 9999)}", 10, foreground)
    canvas.icon("card", WIDTH - 36, y + 20, 20, foreground)
    return y + 98


def _stories(canvas: Canvas, y: int) -> int:
    for number, person in enumerate(canvas.rng("stories").sample(PEOPLE, 5)):
        x = 35 + 50 * number
        canvas.box(Rect.around(x, y + 22, 44), canvas.theme.brand, 22, 2)
        widgets.avatar(canvas, person, x, y + 22, 36)
        canvas.text(x, y + 53, person.split()[0], 9, align="centre")
        canvas.on_tap("person", Rect.around(x, y + 22, 40), canvas.state.open("profile", person))
    return y + 68


def _carousel(canvas: Canvas, y: int) -> int:
    entry, rect = _entries_for(canvas, "banner")[canvas.view.slide], Rect(MARGIN, y, CONTENT_WIDTH, 116)
    widgets.entry_photo(canvas, entry, rect)
    label = Rect(rect.x + 8, y + 8, text_width(entry.title, 11, True) + 14, 22)
    canvas.box(label, (24, 24, 28), min(canvas.theme.radius, 6))
    canvas.text(*label.centre, entry.title, 11, WHITE, bold=True, align="centre")
    canvas.on_tap("entry", rect, canvas.state.open("detail", entry=entry))
    widgets.pager(canvas, rect, 4)
    return rect.bottom + 10


def _chips(canvas: Canvas, y: int, current: str) -> int:
    theme, x = canvas.theme, MARGIN
    underlined = canvas.app.pick("chips", (True, False, False))
    for section in canvas.app.genre.sections:
        rect, chosen = Rect(x, y, text_width(section, 10) + 18, 22), section == current
        if x > WIDTH - 20:
            break
        foreground = theme.muted
        if not underlined:
            canvas.box(rect, theme.brand if chosen else theme.surface, theme.radius + 3)
            foreground = foreground_on(theme.brand) if chosen else theme.foreground
        elif chosen:
            canvas.box(Rect(x, rect.bottom - 1, rect.width, 2), theme.accent)
            foreground = theme.accent
        canvas.text(*rect.centre, section, 10, foreground, align="centre")
        if not chosen:
            canvas.on_tap("chip", rect, canvas.state.with_view(topic=section))
        x = rect.right + 6
    return y + 32


def _section_swipe(canvas: Canvas, y: int, current: str) -> None:
    """Add the swipe to the next section, for the sections whose chips are on the screen."""
    sections = canvas.app.genre.sections
    following = sections.index(current) + 1
    if following < _SECTIONS_IN_VIEW:
        next_state = canvas.state.with_view(topic=sections[following])
        canvas.on("swipe", "swipe", next_state, Rect(0, y, WIDTH, 160), direction="left")


def explore_page(canvas: Canvas) -> None:
    theme, top = canvas.theme, content_top(canvas) + 12
    for number, name in enumerate(canvas.app.genre.sections):
        next_state = canvas.state.open("section", name)
        if canvas.app.genre.shows_photos:
            rect = Rect(MARGIN + 127 * (number % 2), top + 134 * (number // 2), 119, 104)
            widgets.entry_photo(canvas, _entries_for(canvas, name)[0], rect)
            canvas.text(rect.x, rect.bottom + 12, name, 12, bold=True)
            canvas.on_tap("section", rect, next_state)
        else:
            y = widgets.menu_row(canvas, "section", "page", name, top + 44 * number, next_state)
            count = str(canvas.rng(name).randint(20, 99))
            canvas.text(WIDTH - MARGIN, y - 19, count, 10, theme.muted, align="right")
            canvas.divider(y + 3, MARGIN)
    top_level_bars(canvas, "Categories")


def section_page(canvas: Canvas) -> None:
    _sortable_list(canvas, _entries_for(canvas, canvas.view.topic))
    header(canvas, canvas.view.topic)


def results_page(canvas: Canvas) -> None:
    _sortable_list(canvas, [entry for entry in canvas.app.entries if entry.subject == canvas.view.topic])
    header(canvas, f'"{canvas.view.topic}"')


def _sortable_list(canvas: Canvas, entries: list[FeedEntry]) -> None:
    """A list under a Sort link. The view's `slide` is the index of the sort order."""
    y, order = content_top(canvas) + 18, canvas.view.slide
    canvas.text(MARGIN, y, f"{len(entries)} results", 10, canvas.theme.muted)
    link = canvas.text(WIDTH - MARGIN, y, "Sort", 11, canvas.theme.accent, align="right")
    canvas.icon("sliders", link.x - 10, y, 13, canvas.theme.accent)
    canvas.on_tap("sort", link, canvas.state.open("sort"))
    _entry_list(canvas, canvas.rng(f"order {order}").sample(entries, len(entries)) if order else entries, y + 16)


def search_page(canvas: Canvas) -> None:
    state, theme, subjects = canvas.state, canvas.theme, canvas.app.genre.subjects
    typed = "".join(canvas.view.inputs)
    box = Rect(40, canvas.top + 6, WIDTH - 52, 28)
    widgets.icon_button(canvas, "up", "back", 21, box.centre[1], state.back())
    canvas.box(box, theme.surface, theme.radius + 4)
    widgets.text_input(canvas, box, f"Search {canvas.app.name}", typed)
    y = canvas.top + HEADER_HEIGHT + 4
    if typed:
        for entry in [entry for entry in canvas.app.entries if entry.subject == typed][:5]:
            y = widgets.menu_row(
                canvas, "suggestion", "search", entry.title, y, state.back().open("detail", entry=entry)
            )
        canvas.on("key", "enter", state.back().open("results", typed), text="enter")
    else:
        canvas.text(MARGIN, y + 12, "Recent searches", 10, theme.muted)
        y += 24
        for subject in canvas.rng("recent").sample(subjects, 3):
            y = widgets.menu_row(canvas, "recent", "clock", subject, y, state.back().open("results", subject))
        for subject in subjects:
            canvas.on("type_text", "type", state.with_input(subject), box, text=subject)
    widgets.keyboard(canvas)


def sort_sheet(canvas: Canvas) -> None:
    below = canvas.state.back()
    y = widgets.bottom_sheet(canvas, len(_SORT_ORDERS) * widgets.ROW_HEIGHT + 52, canvas.bottom) + 26
    canvas.text(MARGIN, y - 16, "Sort by", 13, bold=True)
    for order, label in enumerate(_SORT_ORDERS):
        name, icon = ("selected", "check") if order == below.view.slide else ("option", "ring")
        y = widgets.menu_row(canvas, name, icon, label, y, below.with_view(slide=order, scroll=0))


def actions_sheet(canvas: Canvas) -> None:
    entry, below = canvas.view.entry, canvas.state.back()
    assert entry
    y = widgets.bottom_sheet(canvas, 4 * widgets.ROW_HEIGHT + 52, canvas.bottom)
    canvas.text(MARGIN, y + 10, entry.title, 12, bold=True)
    saved = below.toggle(entry.title) if below.signed_in else below.open(canvas.app.first_sign_in_page)
    y = widgets.menu_row(canvas, "save", "heart", "Save for later", y + 26, saved)
    for icon, label in (("share", "Copy link"), ("clock", "Remind me"), ("eye", "Show fewer like this")):
        y = widgets.menu_row(canvas, "option", icon, label, y, below)


def detail_page(canvas: Canvas) -> None:
    entry, theme, y = canvas.view.entry, canvas.theme, content_top(canvas)
    assert entry
    if canvas.app.genre.shows_photos:
        gallery = Rect(0, y, WIDTH, canvas.app.pick("gallery", (150, 180, 210)))
        # Each slide is another photo of the same subject.
        shown = entry._replace(seed=entry.seed + canvas.view.slide * len(canvas.app.genre.subjects))
        widgets.entry_photo(canvas, shown, gallery)
        widgets.pager(canvas, gallery, 3)
        y = gallery.bottom
    y = canvas.paragraph(MARGIN, y + 12, entry.title, 16, "bold")
    _byline(canvas, entry, MARGIN, y + 11)
    size, colour = (13, theme.accent) if entry.has_price else (10, theme.muted)
    canvas.text(WIDTH - MARGIN, y + 11, entry.caption, size, colour, bold=entry.has_price, align="right")
    y = canvas.paragraph(MARGIN, y + 28, canvas.app.genre.description) + 12
    canvas.divider(y, MARGIN)
    end = _comments(canvas, entry, y) if canvas.app.genre.shows_photos else _related(canvas, entry, y)
    widgets.scrollable(canvas, end)
    _action_bar(canvas, entry)
    header(canvas, canvas.app.pick("detail title", ("Details", canvas.app.name)))
    foreground, menu = foreground_on(theme.header), canvas.state.open("actions", entry=entry)
    widgets.icon_button(canvas, "more", "more", WIDTH - 18, canvas.top + HEADER_HEIGHT // 2, menu, foreground)


def _comments(canvas: Canvas, entry: FeedEntry, y: int) -> int:
    rng = canvas.rng(entry.title)
    canvas.text(MARGIN, y + 18, "What people say", 12, bold=True)
    for person, review in zip(rng.sample(PEOPLE, 5), rng.sample(REVIEWS, 5), strict=True):
        y += 44
        widgets.avatar(canvas, person, MARGIN + 14, y + 6, 28)
        canvas.text(MARGIN + 38, y, person, 10, bold=True)
        canvas.text(MARGIN + 38, y + 15, review, 10, canvas.theme.muted)
        canvas.on_tap("person", Rect(MARGIN, y - 8, 120, 28), canvas.state.open("profile", person))
    return y + 36


def _related(canvas: Canvas, entry: FeedEntry, y: int) -> int:
    canvas.text(MARGIN, y + 18, "Related", 12, bold=True)
    y += 30
    for other in [other for other in canvas.app.entries if other.subject == entry.subject and other != entry][:4]:
        y = widgets.menu_row(canvas, "related", "clock", other.title, y, canvas.state.open("detail", entry=other))
    return y


def _action_bar(canvas: Canvas, entry: FeedEntry) -> None:
    genre, state, top = canvas.app.genre, canvas.state, canvas.bottom - 48
    canvas.fixed_bar(top, canvas.bottom, canvas.theme.background)
    canvas.divider(top)
    _like_button(canvas, entry, MARGIN + 14, top + 24)
    rect = Rect(56, top + 8, WIDTH - 56 - MARGIN, 32)
    if genre.main_action == "cart" and entry in state.cart:
        widgets.button(canvas, "view_cart", "View cart", rect, state.open_tab("cart"), filled=False)
        widgets.toast(canvas, "Added to your cart")
    else:
        widgets.button(canvas, "main_action", genre.button, rect, _after_main_action(canvas, entry))


def _after_main_action(canvas: Canvas, entry: FeedEntry) -> AppState:
    page, state = canvas.app.genre.main_action, canvas.state
    if page == "cart":
        return state._replace(cart=(*state.cart, entry))
    opened = state.push(PageView(page, entry.author, entry))
    return require_sign_in(canvas, opened) if page in ("chat", "checkout") else opened


def _like_button(canvas: Canvas, entry: FeedEntry, x: int, y: int) -> None:
    liked = entry.title in canvas.state.toggled
    next_state = require_sign_in(canvas, canvas.state.toggle(entry.title))
    widgets.icon_button(canvas, "like", "full_heart" if liked else "heart", x, y, next_state, RED if liked else None)


def _byline(canvas: Canvas, entry: FeedEntry, x: int, y: int) -> None:
    """The rating of an entry that is for sale, or the author of any other."""
    if entry.has_price:
        canvas.icon("star", x + 5, y, 10, GOLD)
        canvas.text(x + 14, y, entry.rating, 9, canvas.theme.muted)
    else:
        canvas.text(x, y, entry.author, 10, canvas.theme.muted)


def _list_row(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    photo_first = canvas.app.pick("photo first", (True, True, False))
    widgets.entry_photo(canvas, entry, Rect(rect.x if photo_first else rect.right - 64, rect.y, 64, 58))
    x = rect.x + 74 if photo_first else rect.x
    canvas.text(x, rect.y + 10, entry.title, 12, bold=True, width=CONTENT_WIDTH - 74)
    _byline(canvas, entry, x, rect.y + 28)
    canvas.text(x, rect.y + 46, entry.caption, 11, canvas.theme.accent)


def _card(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    widgets.entry_photo(canvas, entry, rect._replace(height=116))
    canvas.text(rect.x, rect.y + 129, entry.title, 12, bold=True)
    _byline(canvas, entry, rect.x, rect.y + 146)
    canvas.text(rect.right, rect.y + 146, entry.caption, 10, align="right")


def _cell(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    widgets.entry_photo(canvas, entry, rect._replace(height=104))
    canvas.text(rect.x, rect.y + 115, entry.title, 11, width=rect.width)
    canvas.text(rect.x, rect.y + 131, entry.caption, 11, canvas.theme.accent, bold=True)


def _post(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    widgets.avatar(canvas, entry.author, rect.x + 13, rect.y + 14, 26)
    canvas.text(rect.x + 34, rect.y + 14, entry.author, 11, bold=True)
    canvas.icon("more", rect.right - 6, rect.y + 14, 14, canvas.theme.muted)
    area = Rect(0, rect.y + 32, WIDTH, 140)
    widgets.entry_photo(
        canvas, entry, canvas.app.pick("post photo", (area, area._replace(x=MARGIN, width=CONTENT_WIDTH)))
    )
    _like_button(canvas, entry, rect.x + 9, rect.y + 187)
    canvas.icon("chat", rect.x + 38, rect.y + 187, 17)
    canvas.icon("share", rect.x + 66, rect.y + 187, 17)
    canvas.text(rect.right, rect.y + 187, entry.caption, 10, canvas.theme.muted, align="right")
    canvas.text(rect.x, rect.y + 207, entry.title)


def _payment(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    theme, y = canvas.theme, rect.y + 16
    canvas.box(Rect.around(rect.x + 15, y, 30), theme.tint, theme.radius + 4)
    canvas.text(rect.x + 16, y, entry.title[0], 13, theme.accent, bold=True, align="centre", readable=False)
    canvas.text(rect.x + 40, y - 7, entry.title, 11, bold=True, width=135)
    canvas.text(rect.x + 40, y + 8, entry.subject.capitalize(), 9, theme.muted)
    canvas.text(rect.right, y, entry.caption, 10, align="right")


def _message(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    muted = canvas.theme.muted
    widgets.avatar(canvas, entry.author, rect.x + 17, rect.y + 20, 34)
    canvas.text(rect.x + 44, rect.y + 8, entry.author, 12, bold=entry.seed % 5 < 2)
    canvas.text(rect.right, rect.y + 8, entry.caption, 9, muted, align="right")
    canvas.text(rect.x + 44, rect.y + 23, entry.title, 10)
    preview = canvas.app.genre.description.split(". ")[entry.seed % 3]
    canvas.text(rect.x + 44, rect.y + 37, preview, 10, muted, width=CONTENT_WIDTH - 48)


def _tile(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    theme, width = canvas.theme, rect.width - 16
    canvas.box(rect, mix(theme.background, hsv(entry.seed % 7 / 7, 0.7, 0.95), 0.25), theme.radius)
    canvas.text(rect.x + 8, rect.y + 15, entry.title, 11, bold=True, width=width)
    preview = canvas.app.genre.description.split(". ")[entry.seed % 3]
    canvas.paragraph(rect.x + 8, rect.y + 27, preview, 10, width=width)
    canvas.text(rect.x + 8, rect.bottom - 13, entry.caption, 9, theme.muted)


class _ListLayout(NamedTuple):
    """A style of list: how one entry is drawn, and the size of its cell."""

    draw: Callable[[Canvas, FeedEntry, Rect], None]
    height: int
    columns: int = 1


_LIST_LAYOUTS = {
    "rows": _ListLayout(_list_row, height=60),
    "cards": _ListLayout(_card, height=158),
    "grid": _ListLayout(_cell, height=140, columns=2),
    "posts": _ListLayout(_post, height=218),
    "ledger": _ListLayout(_payment, height=34),
    "inbox": _ListLayout(_message, height=46),
    "tiles": _ListLayout(_tile, height=92, columns=2),
}


def _entry_list(canvas: Canvas, entries: Sequence[FeedEntry], top: int) -> None:
    """The entries from `top` down, in the app's list layout."""
    draw, height, columns = _LIST_LAYOUTS[canvas.app.pick("layout", canvas.app.genre.layouts)]
    width, end = (CONTENT_WIDTH + _GAP) // columns - _GAP, top
    for number, entry in enumerate(entries):
        row, column = divmod(number, columns)
        rect = Rect(MARGIN + column * (width + _GAP), top + row * (height + _GAP), width, height)
        end = rect.bottom
        if rect.bottom > canvas.top and rect.y < canvas.bottom:
            draw(canvas, entry, rect)
            # The foot of a post has buttons of its own.
            target = rect._replace(height=min(height, 170))
            canvas.on_tap("entry", target, canvas.state.open("detail", entry=entry))
            canvas.on("long_press", "hold", canvas.state.open("actions", entry=entry), target)
    widgets.scrollable(canvas, end)
