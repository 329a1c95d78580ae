"""Measuring and setting text. Glyphs are drawn large and scaled down, since the font spaces badly when small."""

import math
import threading
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

BULLET = "•"

_SCALE = 3
_BEARING = 3
_LINE_HEIGHT = 1.4
# A FreeType face must not be used by two threads at once.
_FONT_LOCK = threading.Lock()


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _SCALE)


@cache
def _glyph(character: str, size: int, bold: bool) -> tuple[Image.Image, float]:
    """A character's enlarged mask, and how far it moves the pen."""
    em = size * _SCALE
    mask = Image.new("L", (round(1.2 * em) + _BEARING, round(_LINE_HEIGHT * em)))
    pen = ImageDraw.Draw(mask)
    if character == BULLET:  # the font has none
        pen.circle((0.3 * em + _BEARING, 0.7 * em), 0.2 * em, 255)
        return mask, 0.6 * em
    weight = em / 40 if bold else 0
    with _FONT_LOCK:
        font = _font(size)
        pen.text((_BEARING, 1.05 * em), character, 255, font, anchor="ls", stroke_width=weight)
        advance = font.getlength(character) + weight
    return mask, max(advance, 0.25 * em) if character == " " else advance


@lru_cache(maxsize=20_000)
def text_width(text: str, size: int, bold: bool = False) -> int:
    return math.ceil(sum(_glyph(character, size, bold)[1] for character in text) / _SCALE) + 2


@lru_cache(maxsize=10_000)
def text_mask(text: str, size: int, bold: bool) -> Image.Image:
    mask = Image.new("L", (text_width(text, size, bold) * _SCALE, math.ceil(_LINE_HEIGHT * size) * _SCALE))
    left = 0.0
    for character in text:
        glyph, advance = _glyph(character, size, bold)
        mask.paste(255, (round(left), 0), glyph)
        left += advance
    return mask.reduce(_SCALE)


@lru_cache(maxsize=10_000)
def shortened(text: str, size: int, bold: bool, width: int) -> str:
    while len(text) > 1 and text_width(text, size, bold) > width:
        text = text.removesuffix("…")[:-1].rstrip() + "…"
    return text


@lru_cache(maxsize=4_000)
def wrapped(text: str, size: int, bold: bool, width: int) -> tuple[str, ...]:
    lines: list[str] = []
    for word in text.split():
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return tuple(lines)
