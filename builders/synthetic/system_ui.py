"""What Android draws over every app: the status bar, the navigation bar and the keyboard."""

from .canvas import MIDDLE, Canvas
from .colours import BLACK, WHITE, Colour, ink_on, mix
from .devices import WIDTH
from .drawing import Rect

KEYBOARD_HEIGHT = 152

_LETTERS = ("q w e r t y u i o p", "a s d f g h j k l", "shift z x c v b n m erase", "?123 , space . check")
_DIGITS = ("1 2 3", "4 5 6", "7 8 9", "erase 0 check")
_KEY_WIDTHS = {"shift": 39, "erase": 39, "?123": 39, "check": 39, "space": 130}


def system_bars(canvas: Canvas) -> None:
    _status_bar(canvas)
    _navigation_bar(canvas)


def _bar(canvas: Canvas, rect: Rect, colour: Colour | None) -> Colour:
    """Fill a bar, and return the colour of what goes on it."""
    if colour is None:
        return WHITE
    canvas.box(rect, colour)
    return mix(ink_on(colour), colour, 0.15)


def _status_bar(canvas: Canvas) -> None:
    phone, colour, y = canvas.phone, canvas.status_colour, canvas.top // 2
    style = phone.device.navigation
    if colour and style == "black buttons":
        colour = mix(colour, BLACK, 0.16)
    ink = _bar(canvas, Rect(0, 0, WIDTH, canvas.top), colour)
    inset = 16 if style == "gesture" else 8
    clock = canvas.text(inset, y, canvas.clock, 10, ink, bold=style != "black buttons")
    for number, name in enumerate(phone.notifications):
        canvas.icon(name, clock.right + 9 + 13 * number, y, 10, ink)
    x = WIDTH - inset
    if style == "gesture":
        canvas.box(Rect(x - 18, y - 4, 18, 9), ink, 3, 1)
        canvas.box(Rect(x - 16, y - 2, 1 + phone.battery * 13 // 100, 5), ink)
        canvas.box(Rect(WIDTH // 2 - 5, y - 5, 11, 11), BLACK, 6)
        x -= 18
    else:
        charge = 1 + phone.battery // 11
        canvas.box(Rect(x - 6, y - 5, 6, 10), ink, 1, 1)
        canvas.box(Rect(x - 6, y + 5 - charge, 6, charge), ink)
        x -= 6
    if style == "tinted buttons":
        x = canvas.text(x - 2, y, f"{phone.battery}%", 9, ink, align="right").x
    canvas.icon("signal" if style == "black buttons" else "bars", x - 9, y, 11, ink)
    canvas.icon("wifi", x - 23, y, 11, ink)


def _navigation_bar(canvas: Canvas) -> None:
    device = canvas.phone.device
    rect = Rect(0, canvas.bottom, WIDTH, device.navigation_height)
    ink = _bar(canvas, rect, BLACK if device.navigation == "black buttons" else canvas.navigation_colour)
    y = rect.centre[1]
    if device.navigation == "gesture":
        canvas.box(Rect(MIDDLE - 38, y - 1, 76, 3), ink, 2)
        return
    buttons = ("triangle", "disc", "square") if device.navigation == "black buttons" else ("menu", "ring", "previous")
    for number, name in enumerate(buttons):
        canvas.icon(name, MIDDLE + 72 * (number - 1), y, 14, ink)


def keyboard(canvas: Canvas, numeric: bool = False) -> None:
    dark = canvas.phone.night_mode
    board, cap = ((38, 40, 45), (66, 69, 76)) if dark else ((230, 233, 238), WHITE)
    top, ink = canvas.bottom - KEYBOARD_HEIGHT, ink_on(board)
    canvas.cover(top, canvas.bottom, board)
    canvas.navigation_colour = board
    for row, line in enumerate(_DIGITS if numeric else _LETTERS):
        keys = [(key, 86 if numeric else _KEY_WIDTHS.get(key, 26)) for key in line.split()]
        left = (WIDTH - sum(width for _, width in keys)) // 2
        for key, width in keys:
            rect = Rect(left + 2, top + 8 + 36 * row, width - 4, 30)
            is_symbol = key in ("shift", "erase", "check")
            if canvas.phone.device.navigation != "black buttons" or key == "space":
                canvas.box(rect, mix(cap, board, 0.6) if is_symbol else cap, 4)
            if is_symbol:
                canvas.icon(key, *rect.centre, 16, ink)
            elif key != "space":
                canvas.text(*rect.centre, key, 14 if len(key) == 1 else 10, ink, align="centre", read=False)
            left += width
