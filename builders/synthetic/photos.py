"""Pictures that stand in for photographs: scenery, skylines, goods, dishes, faces and cover art."""

import math
from collections.abc import Callable
from functools import lru_cache
from random import Random

from PIL import Image, ImageDraw

from .colours import BLACK, WHITE, Colour, hsv, mix

_SCALE = 2
_BANDS = 48
_SKINS = ((250, 214, 184), (226, 176, 134), (184, 128, 88), (122, 80, 54))
_OUTLINES = {
    "shirt": "-14 -32 0 -25 14 -32 40 -18 32 -2 22 -7 22 34 -22 34 -22 -7 -32 -2 -40 -18",
    "bottle": "-6 -38 6 -38 6 -22 16 -12 16 36 -16 36 -16 -12 -6 -22",
    "lamp": "-14 -36 14 -36 26 -2 3 -2 3 28 16 36 -16 36 -3 28 -3 -2 -26 -2",
    "shoe": "-38 -10 -24 -4 -12 -14 8 6 34 14 40 26 40 34 -38 34",
    "bag": "-30 -12 -16 -12 -12 -34 12 -34 16 -12 11 -12 8 -29 -8 -29 -11 -12 30 -12 34 34 -34 34",
    "chair": "-22 -36 22 -36 22 4 28 12 28 36 23 36 21 16 -21 16 -23 36 -28 36 -28 12 -22 4",
}


class _Easel:
    """Shapes are placed from the picture's centre, in hundredths of its shorter side."""

    def __init__(self, width: int, height: int, seed: int) -> None:
        self.image = Image.new("RGB", (width, height))
        self.pen = ImageDraw.Draw(self.image)
        self.seed, self.rng = seed, Random(seed)
        self.hue = self.rng.random()
        self._unit = min(width, height) / 100
        self.right, self.bottom = width / 2 / self._unit, height / 2 / self._unit

    def wash(self, top: Colour, bottom: Colour) -> None:
        width, height = self.image.size
        for band in range(_BANDS):
            box = (0, band * height // _BANDS, width, (band + 1) * height // _BANDS)
            self.image.paste(mix(top, bottom, band / _BANDS), box)

    def polygon(self, points: list[tuple[float, float]], colour: Colour) -> None:
        self.pen.polygon([self._pixel(x, y) for x, y in points], colour)

    def block(self, x: float, y: float, width: float, height: float, colour: Colour) -> None:
        self.pen.rectangle([self._pixel(x, y), self._pixel(x + width, y + height)], colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        self.pen.circle(self._pixel(x, y), radius * self._unit, colour)

    def _pixel(self, x: float, y: float) -> tuple[float, float]:
        return (x + self.right) * self._unit, (y + self.bottom) * self._unit


def _sky(easel: _Easel) -> Colour:
    rng = easel.rng
    horizon = hsv(rng.choice((0.04, 0.1, 0.52, 0.55, 0.95)), rng.uniform(0.15, 0.55), 0.98)
    easel.wash(hsv(rng.uniform(0.54, 0.7), rng.uniform(0.4, 0.75), rng.uniform(0.45, 0.95)), horizon)
    easel.disc(rng.uniform(-40, 40), rng.uniform(-30, -5), rng.uniform(6, 12), mix(horizon, WHITE, 0.7))
    return horizon


def _scenery(easel: _Easel) -> None:
    rng, haze = easel.rng, _sky(easel)
    land = hsv(rng.choice((0.07, 0.27, 0.36, 0.52, 0.62)), 0.65, rng.uniform(0.2, 0.5))
    for ridge in range(4):
        phase, swell = rng.uniform(0, 7), rng.uniform(3, 11 - ridge)
        xs = (easel.right * (step / 12 - 1) for step in range(25))
        level = easel.bottom * (0.24 * ridge - 0.02)
        crest = [(x, level + swell * math.sin(x / 19 + phase) + rng.uniform(-1.5, 1.5)) for x in xs]
        corners = [(easel.right, easel.bottom), (-easel.right, easel.bottom)]
        easel.polygon(crest + corners, mix(haze, land, 0.34 + 0.22 * ridge))


def _skyline(easel: _Easel) -> None:
    rng, haze = easel.rng, _sky(easel)
    for depth, tallest in ((0.4, -28), (0.9, -10)):
        left = -easel.right
        while left < easel.right:
            width, roof = rng.uniform(13, 24), rng.uniform(tallest, 22)
            wall = mix(haze, hsv(easel.hue, 0.35, rng.uniform(0.15, 0.4)), depth)
            easel.block(left, roof, width, easel.bottom - roof, wall)
            for floor in range(round(roof) + 4, 48, 8):
                easel.block(left + rng.uniform(2, width - 7), floor, 5, 2.5, mix(wall, (255, 226, 150), depth))
            left += width + 1


def _goods(easel: _Easel) -> None:
    backdrop = hsv(easel.hue + 0.4, easel.rng.uniform(0.02, 0.22), 0.95)
    easel.wash(backdrop, mix(backdrop, BLACK, 0.1))
    easel.block(-easel.right, 30, 2 * easel.right, easel.bottom, mix(backdrop, BLACK, 0.16))
    numbers = [float(word) for word in list(_OUTLINES.values())[easel.seed % len(_OUTLINES)].split()]
    outline = list(zip(numbers[::2], numbers[1::2], strict=True))
    colour = hsv(easel.hue, easel.rng.uniform(0.2, 0.75), easel.rng.uniform(0.3, 0.85))
    easel.polygon([(x + 3, y + 2) for x, y in outline], mix(backdrop, BLACK, 0.28))
    easel.polygon(outline, colour)
    easel.polygon([(min(x, -4), y) for x, y in outline], mix(colour, WHITE, 0.14))


def _dish(easel: _Easel) -> None:
    rng = easel.rng
    table = hsv(rng.uniform(0.04, 0.12), rng.uniform(0.1, 0.6), rng.uniform(0.25, 0.85))
    easel.wash(table, mix(table, BLACK, 0.3))
    easel.disc(3, 3, 45, mix(table, BLACK, 0.45))
    easel.disc(0, 0, 44, (244, 242, 236))
    easel.disc(0, 0, 34, hsv(rng.uniform(0.03, 0.14), 0.65, 0.88))
    for _ in range(30):
        angle, reach = rng.uniform(0, math.tau), 27 * math.sqrt(rng.random())
        morsel = hsv(rng.choice((0.01, 0.07, 0.13, 0.27)), rng.uniform(0.3, 0.85), rng.uniform(0.5, 0.95))
        easel.disc(reach * math.cos(angle), reach * math.sin(angle), rng.uniform(2, 7), morsel)


def _face(easel: _Easel) -> None:
    rng = easel.rng
    easel.wash(hsv(easel.hue, 0.25, 0.92), hsv(easel.hue + 0.1, 0.4, 0.75))
    easel.disc(0, 58, 40, hsv(rng.random(), 0.5, rng.uniform(0.25, 0.8)))
    easel.disc(0, -10, rng.uniform(22, 28), hsv(0.07, 0.6, rng.uniform(0.1, 0.55)))
    easel.disc(0, -1, 20, rng.choice(_SKINS))


def _art(easel: _Easel) -> None:
    rng = easel.rng
    easel.wash(hsv(easel.hue, 0.7, rng.uniform(0.5, 0.95)), hsv(easel.hue + 0.18, 0.8, rng.uniform(0.15, 0.6)))
    for _ in range(5):
        x, y = rng.uniform(-easel.right, easel.right), rng.uniform(-easel.bottom, easel.bottom)
        colour = hsv(easel.hue + rng.uniform(-0.12, 0.25), rng.uniform(0.3, 0.8), rng.uniform(0.4, 1))
        if easel.seed % 2:
            easel.disc(x, y, rng.uniform(8, 32), colour)
        else:
            easel.polygon([(x, y - 30), (x + rng.uniform(15, 50), y + 30), (x - 30, y + 20)], colour)


_PAINTERS: dict[str, Callable[[_Easel], None]] = {
    "scenery": _scenery,
    "skyline": _skyline,
    "goods": _goods,
    "dish": _dish,
    "face": _face,
    "art": _art,
}


@lru_cache(maxsize=1_500)
def photo(subject: str, seed: int, width: int, height: int) -> Image.Image:
    """A seed gives the same scene at any size. The image is shared, so it must not be drawn on."""
    easel = _Easel(width * _SCALE, height * _SCALE, seed)
    _PAINTERS[subject](easel)
    return easel.image.reduce(_SCALE)
