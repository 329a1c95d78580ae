"""The widgets that pages share. Each draws itself on a canvas and adds its event handlers.

`name` is the handler's name, and `next_state` is where it leads. `x` and `y` are the centre of an icon or logo.
"""

from .apps import PEOPLE, App, FeedEntry
from .canvas import CENTRE_X, CONTENT_WIDTH, MARGIN, Canvas
from .graphics import WHITE, Colour, Rect, foreground_on, mix
from .state import WIDTH, AppState

ROW_HEIGHT = 38
_BUTTON_HEIGHT = 32
_SCROLL_STEP = 190
_KEYBOARD_HEIGHT = 152
_LETTER_KEYS = ("q w e r t y u i o p", "a s d f g h j k l", "shift z x c v b n m erase", "?123 , space . check")
_DIGIT_KEYS = ("1 2 3", "4 5 6", "7 8 9", "erase 0 check")
_KEY_WIDTHS = {"shift": 39, "erase": 39, "?123": 39, "check": 39, "space": 130}


def logo(canvas: Canvas, app: App, x: int, y: int, side: int) -> None:
    brand = app.theme.brand
    inverted = app.pick("logo colours", (False, False, True))
    background, glyph = (WHITE, brand) if inverted else (brand, foreground_on(brand))
    radius = side // app.pick("logo shape", (2, 4))
    canvas.box(Rect.around(x, y, side), background, radius)
    if inverted:
        canvas.box(Rect.around(x, y, side), brand, radius, 2)
    canvas.icon(app.pick("logo", app.genre.logos), x, y, side * 3 // 5, glyph)


def avatar(canvas: Canvas, person: str, x: int, y: int, side: int) -> None:
    canvas.photo(Rect.around(x, y, side), "face", PEOPLE.index(person), side // 2)


def entry_photo(canvas: Canvas, entry: FeedEntry, rect: Rect) -> None:
    canvas.photo(rect, entry.photo, entry.seed, 0 if rect.width == WIDTH else canvas.theme.radius)


def button(canvas: Canvas, name: str, label: str, rect: Rect, next_state: AppState, filled: bool = True) -> None:
    theme = canvas.theme
    radius = rect.height // 2 if theme.pill_buttons else min(theme.radius, 8)
    canvas.box(rect, theme.brand if filled else theme.muted, radius, 0 if filled else 1)
    foreground = foreground_on(theme.brand) if filled else theme.foreground
    canvas.text(*rect.centre, label, 11, foreground, bold=filled, align="centre", width=rect.width - 8)
    canvas.on_tap(name, rect, next_state)


def button_rect(y: int, margin: int = MARGIN) -> Rect:
    """The bounds of a full-width button whose top is at `y`."""
    return Rect(margin, y, WIDTH - 2 * margin, _BUTTON_HEIGHT)


def icon_button(
    canvas: Canvas, name: str, icon: str, x: int, y: int, next_state: AppState, colour: Colour | None = None
) -> None:
    canvas.icon(icon, x, y, 18, colour)
    canvas.on_tap(name, Rect.around(x, y, 22), next_state)


def menu_row(canvas: Canvas, name: str, icon: str, label: str, y: int, next_state: AppState, width: int = WIDTH) -> int:
    """A row with an icon and a label. Returns the y below it."""
    middle = y + ROW_HEIGHT // 2
    canvas.icon(icon, MARGIN + 11, middle, 17, canvas.theme.muted)
    canvas.text(MARGIN + 34, middle, label, 12)
    canvas.on_tap(name, Rect(0, y, width, ROW_HEIGHT), next_state)
    return y + ROW_HEIGHT


def toast(canvas: Canvas, message: str) -> None:
    rect = Rect(MARGIN, canvas.bottom - 86, CONTENT_WIDTH, 30)
    canvas.box(rect, canvas.theme.foreground, 4)
    canvas.text(rect.x + 12, rect.centre[1], message, 11, canvas.theme.background)


def scrollable(canvas: Canvas, end: int) -> None:
    """Add the handlers that scroll a page whose content ends at the height `end`."""
    view, area = canvas.view, Rect(40, canvas.top + 90, WIDTH - 80, canvas.bottom - canvas.top - 160)
    hidden = end - (canvas.bottom - 56)
    if hidden > ROW_HEIGHT:
        next_state = canvas.state.with_view(scroll=view.scroll + min(hidden, _SCROLL_STEP))
        canvas.on("scroll", "scroll", next_state, area, direction="up")
    if view.scroll:
        next_state = canvas.state.with_view(scroll=max(0, view.scroll - _SCROLL_STEP))
        canvas.on("scroll", "scroll_back", next_state, area, direction="down")


def pager(canvas: Canvas, area: Rect, slides: int) -> None:
    """A pager's dots, and the swipes that turn it."""
    view, x = canvas.view, area.centre[0]
    for slide in range(slides):
        dot = Rect.around(x + 10 * slide - 5 * (slides - 1), area.bottom - 9, 5)
        canvas.box(dot, WHITE if slide == view.slide else (150, 150, 156), 3)
    if view.slide < slides - 1:
        next_state = canvas.state.with_view(slide=view.slide + 1)
        canvas.on("swipe", "swipe", next_state, area, direction="left")
    if view.slide:
        next_state = canvas.state.with_view(slide=view.slide - 1)
        canvas.on("swipe", "swipe_back", next_state, area, direction="right")


def text_input(canvas: Canvas, rect: Rect, hint: str, typed: str, size: int = 11) -> None:
    """The content of a one-line input: its hint or its text, and a cursor while it has the focus."""
    theme, y = canvas.theme, rect.centre[1]
    shown = canvas.text(rect.x + 12, y, typed or hint, size, None if typed else theme.muted, width=rect.width - 20)
    if canvas.view.focus is not None:
        canvas.box(Rect(shown.right if typed else shown.x - 2, y - 7, 1, 14), theme.accent)


def bottom_sheet(canvas: Canvas, height: int, bottom: int) -> int:
    """An empty bottom sheet. Returns the y at which its content starts."""
    theme, top = canvas.theme, bottom - height
    canvas.box(Rect(0, top, WIDTH, height + 16), theme.background, theme.radius + 4)
    canvas.box(Rect(CENTRE_X - 15, top + 7, 30, 3), theme.divider, 2)
    canvas.navigation_colour = theme.background
    return top + 18


def dialog(canvas: Canvas, height: int, bottom: int) -> Rect:
    """An empty dialog, centred above `bottom`. Returns its bounds."""
    rect = Rect(22, (canvas.top + bottom - height) // 2, WIDTH - 44, height)
    canvas.box(rect, canvas.theme.background, canvas.theme.radius + 3)
    return rect


def dialog_buttons(canvas: Canvas, window: Rect, *buttons: tuple[str, str, AppState]) -> None:
    """A dialog's buttons from right to left, each as (name, label, next state)."""
    x = window.right - 18
    for name, label, next_state in buttons:
        rect = canvas.text(x, window.bottom - 22, label, 11, canvas.theme.accent, bold=True, align="right")
        canvas.on_tap(name, rect, next_state)
        x = rect.x - 22


def keyboard(canvas: Canvas, numeric: bool = False) -> None:
    """The on-screen keyboard, which is drawn only while a field has the focus."""
    if canvas.view.focus is None:
        return
    background, keycap = ((38, 40, 45), (66, 69, 76)) if canvas.phone.night_mode else ((230, 233, 238), WHITE)
    top, foreground = canvas.bottom - _KEYBOARD_HEIGHT, foreground_on(background)
    canvas.fixed_bar(top, canvas.bottom, background)
    canvas.navigation_colour = background
    for row, line in enumerate(_DIGIT_KEYS if numeric else _LETTER_KEYS):
        keys = [(key, 86 if numeric else _KEY_WIDTHS.get(key, 26)) for key in line.split()]
        left = (WIDTH - sum(width for _, width in keys)) // 2
        for key, width in keys:
            rect = Rect(left + 2, top + 8 + 36 * row, width - 4, 30)
            is_symbol = key in ("shift", "erase", "check")
            if canvas.phone.device.navigation != "black buttons" or key == "space":
                canvas.box(rect, mix(keycap, background, 0.6) if is_symbol else keycap, 4)
            if is_symbol:
                canvas.icon(key, *rect.centre, 16, foreground)
            elif key != "space":
                canvas.text(*rect.centre, key, 14 if len(key) == 1 else 10, foreground, align="centre", readable=False)
            left += width


def content_bottom(canvas: Canvas) -> int:
    """The lowest y that the keyboard leaves visible."""
    return canvas.bottom - (0 if canvas.view.focus is None else _KEYBOARD_HEIGHT)
