"""Generated stand-ins for photographs: scenery, skylines, goods, dishes, faces and cover art."""

import math
from collections.abc import Callable
from functools import lru_cache
from random import Random

from PIL import Image, ImageDraw

from .graphics import BLACK, WHITE, Colour, hsv, mix

_SCALE = 2
_GRADIENT_BANDS = 48
_SKIN_TONES = ((250, 214, 184), (226, 176, 134), (184, 128, 88), (122, 80, 54))
# Polygons as x y pairs, in the order of the shop genre's subjects.
_OUTLINES = {
    "shirt": "-14 -32 0 -25 14 -32 40 -18 32 -2 22 -7 22 34 -22 34 -22 -7 -32 -2 -40 -18",
    "bottle": "-6 -38 6 -38 6 -22 16 -12 16 36 -16 36 -16 -12 -6 -22",
    "lamp": "-14 -36 14 -36 26 -2 3 -2 3 28 16 36 -16 36 -3 28 -3 -2 -26 -2",
    "shoe": "-38 -10 -24 -4 -12 -14 8 6 34 14 40 26 40 34 -38 34",
    "bag": "-30 -12 -16 -12 -12 -34 12 -34 16 -12 11 -12 8 -29 -8 -29 -11 -12 30 -12 34 34 -34 34",
    "chair": "-22 -36 22 -36 22 4 28 12 28 36 23 36 21 16 -21 16 -23 36 -28 36 -28 12 -22 4",
}


class _Painter:
    """One photo being drawn. Coordinates run from its centre, in hundredths of its shorter side."""

    def __init__(self, width: int, height: int, seed: int) -> None:
        self.image = Image.new("RGB", (width, height))
        self.draw = ImageDraw.Draw(self.image)
        self.seed, self.rng = seed, Random(seed)
        self.hue = self.rng.random()
        self._unit = min(width, height) / 100
        self.right, self.bottom = width / 2 / self._unit, height / 2 / self._unit

    def gradient(self, top: Colour, bottom: Colour) -> None:
        width, height = self.image.size
        for band in range(_GRADIENT_BANDS):
            box = (0, band * height // _GRADIENT_BANDS, width, (band + 1) * height // _GRADIENT_BANDS)
            self.image.paste(mix(top, bottom, band / _GRADIENT_BANDS), box)

    def polygon(self, points: list[tuple[float, float]], colour: Colour) -> None:
        self.draw.polygon([self._pixel(x, y) for x, y in points], colour)

    def rectangle(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        self.draw.rectangle([self._pixel(x, y), self._pixel(x + width, y + height)], colour)

    def circle(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self.draw.circle(self._pixel(x, y), radius * self._unit, colour)

    def _pixel(self, x: float, y: float) -> tuple[float, float]:
        return (x + self.right) * self._unit, (y + self.bottom) * self._unit


def _sky(painter: _Painter) -> Colour:
    """Draw the sky and the sun, and return the horizon's colour."""
    rng = painter.rng
    horizon = hsv(rng.choice((0.04, 0.1, 0.52, 0.55, 0.95)), rng.uniform(0.15, 0.55), 0.98)
    painter.gradient(hsv(rng.uniform(0.54, 0.7), rng.uniform(0.4, 0.75), rng.uniform(0.45, 0.95)), horizon)
    painter.circle(rng.uniform(-40, 40), rng.uniform(-30, -5), rng.uniform(6, 12), mix(horizon, WHITE, 0.7))
    return horizon


def _scenery(painter: _Painter) -> None:
    rng, haze = painter.rng, _sky(painter)
    land = hsv(rng.choice((0.07, 0.27, 0.36, 0.52, 0.62)), 0.65, rng.uniform(0.2, 0.5))
    for ridge in range(4):
        phase, amplitude = rng.uniform(0, 7), rng.uniform(3, 11 - ridge)
        xs = (painter.right * (step / 12 - 1) for step in range(25))
        level = painter.bottom * (0.24 * ridge - 0.02)
        crest = [(x, level + amplitude * math.sin(x / 19 + phase) + rng.uniform(-1.5, 1.5)) for x in xs]
        corners = [(painter.right, painter.bottom), (-painter.right, painter.bottom)]
        painter.polygon(crest + corners, mix(haze, land, 0.34 + 0.22 * ridge))


def _skyline(painter: _Painter) -> None:
    rng, haze = painter.rng, _sky(painter)
    for depth, tallest in ((0.4, -28), (0.9, -10)):
        left = -painter.right
        while left < painter.right:
            width, roof = rng.uniform(13, 24), rng.uniform(tallest, 22)
            wall = mix(haze, hsv(painter.hue, 0.35, rng.uniform(0.15, 0.4)), depth)
            painter.rectangle(left, roof, width, painter.bottom - roof, wall)
            for y in range(round(roof) + 4, 48, 8):
                painter.rectangle(left + rng.uniform(2, width - 7), y, 5, 2.5, mix(wall, (255, 226, 150), depth))
            left += width + 1


def _goods(painter: _Painter) -> None:
    backdrop = hsv(painter.hue + 0.4, painter.rng.uniform(0.02, 0.22), 0.95)
    painter.gradient(backdrop, mix(backdrop, BLACK, 0.1))
    painter.rectangle(-painter.right, 30, 2 * painter.right, painter.bottom, mix(backdrop, BLACK, 0.16))
    numbers = [float(word) for word in list(_OUTLINES.values())[painter.seed % len(_OUTLINES)].split()]
    outline = list(zip(numbers[::2], numbers[1::2], strict=True))
    colour = hsv(painter.hue, painter.rng.uniform(0.2, 0.75), painter.rng.uniform(0.3, 0.85))
    painter.polygon([(x + 3, y + 2) for x, y in outline], mix(backdrop, BLACK, 0.28))
    painter.polygon(outline, colour)
    painter.polygon([(min(x, -4), y) for x, y in outline], mix(colour, WHITE, 0.14))


def _dish(painter: _Painter) -> None:
    rng = painter.rng
    table = hsv(rng.uniform(0.04, 0.12), rng.uniform(0.1, 0.6), rng.uniform(0.25, 0.85))
    painter.gradient(table, mix(table, BLACK, 0.3))
    painter.circle(3, 3, 45, mix(table, BLACK, 0.45))
    painter.circle(0, 0, 44, (244, 242, 236))
    painter.circle(0, 0, 34, hsv(rng.uniform(0.03, 0.14), 0.65, 0.88))
    for _ in range(30):
        angle, radius = rng.uniform(0, math.tau), 27 * math.sqrt(rng.random())
        colour = hsv(rng.choice((0.01, 0.07, 0.13, 0.27)), rng.uniform(0.3, 0.85), rng.uniform(0.5, 0.95))
        painter.circle(radius * math.cos(angle), radius * math.sin(angle), rng.uniform(2, 7), colour)


def _face(painter: _Painter) -> None:
    rng = painter.rng
    painter.gradient(hsv(painter.hue, 0.25, 0.92), hsv(painter.hue + 0.1, 0.4, 0.75))
    painter.circle(0, 58, 40, hsv(rng.random(), 0.5, rng.uniform(0.25, 0.8)))
    painter.circle(0, -10, rng.uniform(22, 28), hsv(0.07, 0.6, rng.uniform(0.1, 0.55)))
    painter.circle(0, -1, 20, rng.choice(_SKIN_TONES))


def _art(painter: _Painter) -> None:
    rng = painter.rng
    painter.gradient(
        hsv(painter.hue, 0.7, rng.uniform(0.5, 0.95)), hsv(painter.hue + 0.18, 0.8, rng.uniform(0.15, 0.6))
    )
    for _ in range(5):
        x, y = rng.uniform(-painter.right, painter.right), rng.uniform(-painter.bottom, painter.bottom)
        colour = hsv(painter.hue + rng.uniform(-0.12, 0.25), rng.uniform(0.3, 0.8), rng.uniform(0.4, 1))
        if painter.seed % 2:
            painter.circle(x, y, rng.uniform(8, 32), colour)
        else:
            painter.polygon([(x, y - 30), (x + rng.uniform(15, 50), y + 30), (x - 30, y + 20)], colour)


_SCENES: dict[str, Callable[[_Painter], None]] = {
    "scenery": _scenery,
    "skyline": _skyline,
    "goods": _goods,
    "dish": _dish,
    "face": _face,
    "art": _art,
}


@lru_cache(maxsize=1_500)
def photo(scene: str, seed: int, width: int, height: int) -> Image.Image:
    """A photo of this kind of scene. It is cached, so callers must not draw on it."""
    painter = _Painter(width * _SCALE, height * _SCALE, seed)
    _SCENES[scene](painter)
    return painter.image.reduce(_SCALE)
