"""Colours, rectangles, and the masks of text, icons and rounded boxes.

A mask is a greyscale image through which a colour is pasted. Masks are drawn enlarged and then reduced, which smooths
their edges and evens out the font's spacing. They are cached, so callers must not draw on them.
"""

import colorsys
import math
import threading
from functools import cache, lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
RED: Colour = (226, 58, 72)
GOLD: Colour = (245, 176, 34)

BULLET = "•"
_SCALE = 3
# Room to the left of an enlarged glyph, in pixels.
_BEARING = 3
_LINE_HEIGHT = 1.4
# A FreeType face must not be used by two threads at once.
_FONT_LOCK = threading.Lock()

_ICON_GRID = 24
_ICON_SCALE = 4
# Strokes on a 24 x 24 grid: "l" is a line through points, "f" a filled polygon, "o" a ring and "d" a dot.
_HEART = "12 21 4 13 2.5 9 4 5.5 8 4 12 7.5 16 4 20 5.5 21.5 9 20 13 12 21"
_ICONS = {
    "back": "l 20 12 4 12; l 11 5 4 12 11 19",
    "previous": "l 15 5 8 12 15 19",
    "next": "l 9 6 15 12 9 18",
    "close": "l 5 5 19 19; l 19 5 5 19",
    "menu": "l 3 6 21 6; l 3 12 21 12; l 3 18 21 18",
    "more": "d 12 5 2; d 12 12 2; d 12 19 2",
    "search": "o 10 10 7.5; l 15 15 21 21",
    "home": "l 4 21 4 10 12 3 20 10 20 21 15 21 15 14 9 14 9 21 4 21",
    "grid": "o 7 7 4.5; o 17 7 4.5; o 7 17 4.5; o 17 17 4.5",
    "person": "o 12 8 5; l 4 21 5 17 9 15 15 15 19 17 20 21 4 21",
    "cart": "l 2 4 5 4 8 16 19 16 21 7 6 7; d 9 20 2; d 18 20 2",
    "bag": "l 5 8 19 8 20 21 4 21 5 8; l 9 11 9 5 12 3 15 5 15 11",
    "heart": f"l {_HEART}",
    "full_heart": f"f {_HEART}",
    "star": "f 12 2 15 9 22 9.5 16.5 14.5 18.5 22 12 18 5.5 22 7.5 14.5 2 9.5 9 9",
    "chat": "l 3 4 21 4 21 17 8 17 3 21 3 4",
    "mail": "l 3 5 21 5 21 19 3 19 3 5 12 13 21 5",
    "send": "f 3 3 22 12 3 21 5 13 13 12 5 11",
    "share": "d 18 5 3; d 6 12 3; d 18 19 3; l 18 5 6 12 18 19",
    "bell": "l 4 18 6 15 6 9 8 5 12 3.5 16 5 18 9 18 15 20 18 4 18; d 12 21 2",
    "sliders": "l 3 7 21 7; l 3 17 21 17; d 9 7 3.5; d 16 17 3.5",
    "lock": "l 5 10 19 10 19 21 5 21 5 10; l 8 10 8 6 10 3 14 3 16 6 16 10; d 12 15.5 2",
    "eye": "l 2 12 7 7 12 5.5 17 7 22 12 17 17 12 18.5 7 17 2 12; d 12 12 3",
    "plus": "l 12 4 12 20; l 4 12 20 12",
    "check": "l 4 13 9 18 20 6",
    "play": "f 7 4 20 12 7 20",
    "pause": "f 6 4 10 4 10 20 6 20; f 14 4 18 4 18 20 14 20",
    "note": "l 9 18 9 5 19 3 19 16; d 6.5 18 3.5; d 16.5 16 3.5",
    "page": "l 5 3 19 3 19 21 5 21 5 3; l 9 8 15 8; l 9 12 15 12; l 9 16 12 16",
    "card": "l 2 5 22 5 22 19 2 19 2 5; l 2 10 22 10; l 6 15 10 15",
    "place": "l 12 22 6 13 5 9 7 4.5 12 2.5 17 4.5 19 9 18 13 12 22; d 12 9 2.5",
    "clock": "o 12 12 10; l 12 7 12 12 16 14",
    "info": "o 12 12 10; l 12 11 12 17; d 12 7.5 1.4",
    "camera": "l 2 7 7 7 9 4 15 4 17 7 22 7 22 20 2 20 2 7; o 12 13 4.5",
    "cup": "l 4 7 17 7 16 17 13 20 8 20 5 17 4 7; l 17 9 21 9 21 13 17 15",
    "bolt": "f 14 2 5 14 11 14 10 22 19 10 13 10",
    "leaf": "f 4 20 5 11 11 5 21 3 19 13 13 19",
    "erase": "l 8 5 22 5 22 19 8 19 2 12 8 5; l 12 9 17 15; l 17 9 12 15",
    "shift": "l 12 4 20 13 15 13 15 19 9 19 9 13 4 13 12 4",
    "wifi": "f 12 21 0 7 6 4 12 3 18 4 24 7",
    "signal": "f 2 21 21 21 21 2",
    "bars": "l 3 20 3 17; l 9 20 9 13; l 15 20 15 9; l 21 20 21 4",
    "triangle": "f 19 4 5 12 19 20",
    "disc": "d 12 12 8",
    "ring": "o 12 12 9",
    "square": "f 5 5 19 5 19 19 5 19",
}


def hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def mix(first: Colour, second: Colour, share: float) -> Colour:
    """The blend (1 - share) * first + share * second."""
    (r1, g1, b1), (r2, g2, b2) = first, second
    return round(r1 + (r2 - r1) * share), round(g1 + (g2 - g1) * share), round(b1 + (b2 - b1) * share)


def foreground_on(background: Colour) -> Colour:
    """The text colour, near-black or white, that can be read on this background."""
    red, green, blue = background
    return (28, 29, 33) if 0.3 * red + 0.59 * green + 0.11 * blue > 160 else WHITE


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _SCALE)


@cache
def _glyph(character: str, size: int, bold: bool) -> tuple[Image.Image, float]:
    """A character's enlarged mask, and its advance width."""
    em = size * _SCALE
    mask = Image.new("L", (round(1.2 * em) + _BEARING, round(_LINE_HEIGHT * em)))
    draw = ImageDraw.Draw(mask)
    if character == BULLET:  # the font has none
        draw.circle((0.3 * em + _BEARING, 0.7 * em), 0.2 * em, 255)
        return mask, 0.6 * em
    weight = em / 40 if bold else 0
    with _FONT_LOCK:
        font = _font(size)
        draw.text((_BEARING, 1.05 * em), character, fill=255, font=font, anchor="ls", stroke_width=weight)
        advance = font.getlength(character) + weight
    return mask, max(advance, 0.25 * em) if character == " " else advance


@lru_cache(maxsize=20_000)
def text_width(text: str, size: int, bold: bool = False) -> int:
    return math.ceil(sum(_glyph(character, size, bold)[1] for character in text) / _SCALE) + 2


@lru_cache(maxsize=10_000)
def text_mask(text: str, size: int, bold: bool) -> Image.Image:
    mask = Image.new("L", (text_width(text, size, bold) * _SCALE, math.ceil(_LINE_HEIGHT * size) * _SCALE))
    draw, left = ImageDraw.Draw(mask), 0.0
    for character in text:
        glyph, advance = _glyph(character, size, bold)
        draw.bitmap((round(left), 0), glyph, 255)
        left += advance
    return mask.reduce(_SCALE)


@lru_cache(maxsize=10_000)
def truncate(text: str, size: int, bold: bool, width: int) -> str:
    """The text, cut short with an ellipsis if it is wider than `width`."""
    while len(text) > 1 and text_width(text, size, bold) > width:
        text = text.removesuffix("…")[:-1].rstrip() + "…"
    return text


@lru_cache(maxsize=4_000)
def wrap(text: str, size: int, bold: bool, width: int) -> tuple[str, ...]:
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return tuple(lines)


@cache
def icon_mask(name: str, size: int) -> Image.Image:
    mask = Image.new("L", (size * _ICON_SCALE, size * _ICON_SCALE))
    draw, unit = ImageDraw.Draw(mask), size * _ICON_SCALE / _ICON_GRID
    for stroke in _ICONS[name].split(";"):
        kind, *words = stroke.split()
        numbers = [float(word) * unit for word in words]
        if kind == "l":
            draw.line(numbers, fill=255, width=round(2 * unit), joint="curve")
        elif kind == "f":
            draw.polygon(numbers, 255)
        else:
            draw.circle(numbers[:2], numbers[2], fill=255 if kind == "d" else None, outline=255, width=round(2 * unit))
    return mask.reduce(_ICON_SCALE)


class Rect(NamedTuple):
    """A rectangle in screen pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, x: int, y: int, side: int) -> "Rect":
        return cls(x - side // 2, y - side // 2, side, side)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def centre(self) -> tuple[int, int]:
        return self.x + self.width // 2, self.y + self.height // 2

    def clip(self, top: int, bottom: int) -> "Rect":
        """The part between two heights. Where there is none, its height is 0 or less."""
        if top <= self.y <= bottom - self.height:
            return self
        y = max(self.y, top)
        return Rect(self.x, y, self.width, min(self.bottom, bottom) - y)


@lru_cache(maxsize=2_000)
def rounded_mask(width: int, height: int, radius: int, stroke: int) -> Image.Image:
    """The mask of a rounded rectangle: filled if `stroke` is 0, and otherwise an outline that thick."""
    mask = Image.new("L", (width * _SCALE, height * _SCALE))
    corners = (0, 0, mask.width - 1, mask.height - 1)
    radius = min(radius * _SCALE, min(mask.size) // 2 - 1)
    ImageDraw.Draw(mask).rounded_rectangle(corners, radius, None if stroke else 255, outline=255, width=stroke * _SCALE)
    return mask.reduce(_SCALE)
