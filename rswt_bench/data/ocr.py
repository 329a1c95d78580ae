"""The OCR engine, and where a screen's lines of text are. The engine is an extra, and is imported when first used."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .images import check_size

# Screens are upright and sharp, and their lines short: these settings save more than half of the time.
ENGINE_SETTINGS = {
    "Global.use_cls": False,
    "Global.log_level": "error",
    "Det.limit_side_len": 352,
    "Rec.rec_batch_num": 1,
    "Rec.rec_img_shape": [3, 48, 64],
    "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
    # Callers give each core a screen or a line of its own.
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
    "EngineConfig.onnxruntime.inter_op_num_threads": 1,
}
_PHONE_WIDTH, _DESKTOP_HEIGHT = 360, 720
# Lines are found on a copy that is at most this many times a phone's width.
_MAX_SEARCH_SCALE = 1.17
_MAX_SEARCH_SIDE = 2000
# The engine's memory grows with an image's height over its width, so a taller page is searched in strips.
LONGEST_SHAPE = _MAX_SEARCH_SIDE / _PHONE_WIDTH
# In widths of the page. A strip has a margin above and below, so that a line on its border is seen whole.
_STRIP_HEIGHT, _STRIP_MARGIN = 3, 0.25
# A row of a list is tapped anywhere to the right of its text, so a gap in that direction counts for little.
GAP_WEIGHT_RIGHT_OF_TEXT = 0.12
_GAP_WEIGHT_LEFT_OF_TEXT = 0.3
_OFF_CENTRE_WEIGHT = 0.1


class Box(NamedTuple):
    """A rectangle, in fractions of the screen."""

    left: float
    top: float
    right: float
    bottom: float

    def cut_from(self, screen: Image.Image) -> Image.Image:
        width, height = screen.size
        return screen.crop((self.left * width, self.top * height, self.right * width, self.bottom * height))


class NearestText(NamedTuple):
    """The index of the text that most likely labels a point, and its distances from it in widths of the screen."""

    number: int
    across: float
    down: float


class Strip(NamedTuple):
    """A part of a page, as wide as the page. `top` is its first row there, and it answers for the page's `rows`."""

    image: Image.Image
    top: int
    rows: range

    def holds(self, corners: NDArray[np.float32]) -> bool:
        """Whether the line with these corners, in the strip's pixels, is this strip's to report."""
        return int(self.top + corners[:, 1].mean()) in self.rows


def strips(page: Image.Image) -> Iterator[Strip]:
    """The page from the top, in parts that the engine can search in little memory. Most screens are one part."""
    if page.height <= LONGEST_SHAPE * page.width:
        yield Strip(page, 0, range(page.height + 1))
        return
    height, margin = _STRIP_HEIGHT * page.width, math.ceil(_STRIP_MARGIN * page.width)
    for start in range(0, page.height, height):
        top, bottom = max(start - margin, 0), min(start + height + margin, page.height)
        yield Strip(page.crop((0, top, page.width, bottom)), top, range(start, start + height))


def new_engine(changes: dict[str, Any] | None = None) -> Any:
    """RapidOCR, whose models for English and Chinese come with the package."""
    from rapidocr import RapidOCR

    return RapidOCR(params=ENGINE_SETTINGS | (changes or {}))


def pixel_density(screen: Image.Image) -> float:
    """The screen's pixels for each pixel of a phone that is 360 wide, or of a desktop that is 720 high."""
    if screen.width > screen.height:
        return screen.height / _DESKTOP_HEIGHT
    return screen.width / _PHONE_WIDTH


def find_lines(screen: Image.Image) -> list[Box]:
    """The box of each line of text, from the top."""
    check_size(screen.size, "The screen's image")
    scale = _MAX_SEARCH_SCALE / pixel_density(screen)
    if screen.height <= LONGEST_SHAPE * screen.width:
        scale = min(scale, _MAX_SEARCH_SIDE / max(screen.size))
    if scale < 1:
        size = max(round(screen.width * scale), 1), max(round(screen.height * scale), 1)
        screen = screen.resize(size, Image.Resampling.LANCZOS)
    lines = []
    for strip in strips(screen):
        corners = getattr(_line_finder()(strip.image), "boxes", None)
        if corners is not None:
            lines += [np.add(line, (0, strip.top)) for line in corners if strip.holds(line)]
    return [Box(*(line.min(0) / screen.size).tolist(), *(line.max(0) / screen.size).tolist()) for line in lines]


def nearest_text(boxes: NDArray[np.float64], x: float, y: float, aspect: float) -> NearestText | None:
    """`boxes` is (texts, 4), and `aspect` the screen's height over its width. None if there is no text."""
    if not len(boxes):
        return None
    left, top, right, bottom = boxes.T
    across = np.maximum(np.maximum(left - x, x - right), 0)
    down = np.maximum(np.maximum(top - y, y - bottom), 0) * aspect
    gap_weight = np.where(right < x, GAP_WEIGHT_RIGHT_OF_TEXT, _GAP_WEIGHT_LEFT_OF_TEXT)
    off_centre = np.abs((top + bottom) / 2 - y)
    number = int(np.argmin(across * gap_weight + down + _OFF_CENTRE_WEIGHT * off_centre))
    return NearestText(number, float(across[number]), float(down[number]))


@cache
def _line_finder() -> Any:
    return new_engine({"Global.use_rec": False})
