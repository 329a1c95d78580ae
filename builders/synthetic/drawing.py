"""A screen as a list of marks, painted only when its pixels are asked for."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw

from .colours import Colour
from .icons import icon_mask
from .lettering import text_mask
from .photos import photo

VEIL_DARKNESS = 0.5

_SCALE = 3
_VEILED_LEVELS = [round(level * (1 - VEIL_DARKNESS)) for level in range(256)] * 3


class Rect(NamedTuple):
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


@lru_cache(maxsize=2_000)
def _rounded_mask(width: int, height: int, radius: int, stroke: int) -> Image.Image:
    mask = Image.new("L", (width * _SCALE, height * _SCALE))
    corners = (0, 0, mask.width - 1, mask.height - 1)
    radius = min(radius * _SCALE, min(mask.size) // 2 - 1)
    ImageDraw.Draw(mask).rounded_rectangle(corners, radius, None if stroke else 255, 255, stroke * _SCALE)
    return mask.reduce(_SCALE)


class Box(NamedTuple):
    rect: Rect
    colour: Colour
    radius: int = 0
    stroke: int = 0

    def paint(self, image: Image.Image) -> None:
        x, y, width, height = self.rect
        mask = _rounded_mask(width, height, self.radius, self.stroke) if self.radius or self.stroke else None
        image.paste(self.colour, (x, y, x + width, y + height), mask)


class Text(NamedTuple):
    left: int
    middle: int
    text: str
    size: int
    colour: Colour
    bold: bool

    def paint(self, image: Image.Image) -> None:
        mask = text_mask(self.text, self.size, self.bold)
        image.paste(self.colour, (self.left - 1, self.middle - mask.height // 2), mask)


class Icon(NamedTuple):
    name: str
    rect: Rect
    colour: Colour

    def paint(self, image: Image.Image) -> None:
        image.paste(self.colour, self.rect[:2], icon_mask(self.name, self.rect.width))


class Photo(NamedTuple):
    rect: Rect
    subject: str
    seed: int
    radius: int

    def paint(self, image: Image.Image) -> None:
        x, y, width, height = self.rect
        mask = _rounded_mask(width, height, self.radius, 0) if self.radius else None
        image.paste(photo(self.subject, self.seed, width, height), (x, y), mask)


class Veil:
    """Dims all that was painted before it."""

    def paint(self, image: Image.Image) -> None:
        image.paste(image.point(_VEILED_LEVELS))


Mark = Box | Text | Icon | Photo | Veil


@dataclass(frozen=True)
class Drawing:
    """A `Screenshot`. `place` tells it from all others, and `page` names the kind of page that it shows."""

    place: str
    page: str
    size: tuple[int, int] = field(compare=False)
    marks: tuple[Mark, ...] = field(compare=False, repr=False)

    def load(self) -> Image.Image:
        image = Image.new("RGB", self.size)
        for mark in self.marks:
            mark.paint(image)
        return image

    def __str__(self) -> str:
        return f"{self.place} ({self.page} page)"
