"""Comparing screens without a model: cheap measures of their pixels, then the tests of when two count as the same.

Each difference lies in 0..1. The tests leave out the system bars, whose clock always differs, and their thresholds were
set on real sign-in screens.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .action import Action

Thumbnail = NDArray[np.uint8]  # (height, width, 3)
Cells = NDArray[np.bool_]  # (64, 32): one for each cell of a thumbnail
# Each line with the number of its repeat, since a page's title is often in its menu too.
Lines = frozenset[tuple[str, int]]

# Shares of a screen's height that cover Android's bars on most phones.
STATUS_BAR = 0.04
NAVIGATION_BAR = 0.06
# Width over height. An unfolded phone is nearly square.
_NARROWEST_DESKTOP = 5 / 4

# Out of 255. Recompression moves no cell of a thumbnail by more levels than this, while another word does.
_NOISE_LEVELS = 8
# A cell has visibly changed, or lies on an edge, from this many levels.
CHANGE_LEVELS, EDGE_LEVELS = 16, 8
# Of a phone's screen, whatever the size of the screen on which they are measured.
_MIN_CHANGED_SHARE, _MIN_DETAIL_SHARE = 0.05, 0.02
# A clock widget, a badge or a cursor fits into this share of a thumbnail.
_MAX_DIFFERING_SHARE = 0.02
# Of a hash's 256 bits. A toast or an error line changed up to 66, and unrelated forms differed in at least 86.
SAME_LAYOUT_BITS = 72
_SAME_WITHOUT_TEXT_BITS = 24
_SAME_COLOURS = 0.07
_SHARED_WORDING = 0.75
_LINES_OF_A_FORM = 4

_CLOCK = re.compile(r"\d{1,2}:\d\d(?: ?[ap]m)?")
_AGE = (
    r"(?:less than |about )?(?:an?|a few|\d+) (?:second|minute|hour)s? ago|just now"
    r"|vor (?:einer|ein paar|wenigen|\d+) (?:sekunde|minute|stunde)n?|gerade eben"
)
_NUMBER_OR_AGE = re.compile(rf"\b(?:{_AGE})\b|\d+", re.IGNORECASE)
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


def thumbnail(image: Image.Image, width: int = 32, height: int = 64) -> Thumbnail:
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def without_bars(image: Image.Image) -> Image.Image:
    """The app's part of the screen."""
    top, bottom = int(image.height * STATUS_BAR), int(image.height * NAVIGATION_BAR)
    return image.crop((0, top, image.width, image.height - bottom))


def width_in_phones(size: tuple[int, int]) -> float:
    """How many phones of its height a screen holds side by side. One that is narrower than any desktop is one."""
    width, height = size
    return 2 * width / height if width >= _NARROWEST_DESKTOP * height else 1


def system_bars(image: Image.Image) -> Thumbnail:
    """The status bar above the navigation bar, fine enough to tell one clock from another."""
    width, height = image.size
    boxes = ((0, 0, width, height * STATUS_BAR), (0, height * (1 - NAVIGATION_BAR), width, height))
    return np.vstack([np.asarray(image.resize((128, 12), Image.Resampling.BOX, box)) for box in boxes])


def pixel_difference(first: Thumbnail, second: Thumbnail) -> float:
    return float(np.abs(first.astype(np.int16) - second).mean() / 255)


def colour_histogram(pixels: Thumbnail) -> NDArray[np.float64]:
    """The share of pixels in each of 4 x 4 x 4 colour cells."""
    cells = (pixels.reshape(-1, 3) // 64) @ np.array([16, 4, 1])
    return np.bincount(cells, minlength=64) / len(cells)


def histogram_difference(first: Thumbnail, second: Thumbnail) -> float:
    return float(np.abs(colour_histogram(first) - colour_histogram(second)).sum() / 2)


def point_grid(action: Action, rows: int, columns: int) -> NDArray[np.int64]:
    """The parts of the screen, row by row, with 1 for the one in which the action's point lies, if it has one."""
    grid = np.zeros((rows, columns), np.int64)
    if action.x is not None and action.y is not None:
        grid[min(int(action.y * rows), rows - 1), min(int(action.x * columns), columns - 1)] = 1
    return grid.ravel()


def form_likeness(image: Image.Image) -> float:
    """From 0 to 1, how much this is a plain page with the long, inset edges of fields and buttons."""
    # A keyboard can hide the lower part.
    pixels = thumbnail(without_bars(image), 96, 192)[:128].astype(np.int16)
    edges = np.abs(np.diff(pixels, axis=0)).max(axis=2) > EDGE_LEVELS
    is_long = edges[:, 16:-16].mean(axis=1) > 0.9
    is_inset = ~edges[:, 1] & ~edges[:, -2]
    rows = np.flatnonzero(is_long & is_inset)
    lines = int(np.count_nonzero(np.diff(rows, prepend=-3) > 2))
    plainness = 1 - edges[~is_long].sum() / edges.size
    return float(plainness * (1 + min(lines, _LINES_OF_A_FORM) / _LINES_OF_A_FORM) / 2)


@dataclass(frozen=True, eq=False)
class ImageSignature:
    """The pHash and the (64, 32, 3) thumbnail of the app's part of a screen, and its `width_in_phones`."""

    perceptual_hash: int
    thumbnail: Thumbnail
    width: float = 1

    @classmethod
    def of(cls, image: Image.Image) -> "ImageSignature":
        content = without_bars(image)
        # Shrunk here, in two steps, which is faster than in imagehash's one.
        small = content.convert("L").resize((64, 64), Image.Resampling.LANCZOS, reducing_gap=2)
        bits = imagehash.phash(small, hash_size=16).hash
        return cls(int.from_bytes(np.packbits(bits).tobytes()), thumbnail(content), width_in_phones(image.size))

    def bits_from(self, other: "ImageSignature") -> int:
        return (self.perceptual_hash ^ other.perceptual_hash).bit_count()


@dataclass(frozen=True, eq=False)
class ScreenSignature:
    """All that screens are compared by. `words` is empty if the text is not known.

    Only a web page has `lines`: its text is exact, whereas OCR misreads, and a phone's view tree lags or is covered.
    """

    image: ImageSignature
    words: frozenset[str]
    app: str | None
    lines: Lines = field(default=frozenset(), kw_only=True)


def signature_of(screen: Image.Image, screen_text: str | None = None, is_page: bool = False) -> ScreenSignature:
    lines = page_lines(screen_text if is_page else None)
    return ScreenSignature(ImageSignature.of(screen), screen_words(screen_text), None, lines=lines)


def page_lines(screen_text: str | None) -> Lines:
    """A web page's lines that hold a letter. Every number or age is 0, so that a clock changes no line."""
    lines = _NUMBER_OR_AGE.sub("0", screen_text or "").splitlines()
    counts = Counter(line for line in lines if any(map(str.isalpha, line)))
    return frozenset((line, repeat) for line, count in counts.items() for repeat in range(count))


def screen_words(screen_text: str | None) -> frozenset[str]:
    """A screen's words, without clocks and lines of bare numbers. Each Chinese character is a word."""
    lines = _CLOCK.sub("", (screen_text or "").lower()).splitlines()
    return frozenset(word for line in lines if any(map(str.isalpha, line)) for word in _WORD.findall(line))


def differing_cells(first: ImageSignature, second: ImageSignature, levels: int = _NOISE_LEVELS) -> Cells:
    """The cells in which a colour channel differs by more than `levels` out of 255."""
    differs = np.abs(first.thumbnail.astype(np.int16) - second.thumbnail) > levels
    # This is several times faster than `any` along the last axis.
    return np.asarray(differs[..., 0] | differs[..., 1] | differs[..., 2])


def changed_cells(first: ImageSignature, second: ImageSignature) -> Cells:
    """The cells that differ visibly."""
    return differing_cells(first, second, CHANGE_LEVELS)


def differ_in_substance(first: ImageSignature, second: ImageSignature, ignored: Cells | None = None) -> bool:
    """Whether more has changed than a highlight, a focus ring, a tooltip or a line of text."""
    change = changed_cells(first, second)
    if ignored is not None:
        change &= ~ignored
    is_large = bool(change.mean() * first.width > _MIN_CHANGED_SHARE)
    if first.width == 1 or not is_large:
        return is_large
    # A desktop's highlight or focus ring is as large as a menu. But bands and lines have detail only at their corners.
    difference = (first.thumbnail.astype(np.int16) - second.thumbnail).mean(axis=2)
    detail = np.abs(np.diff(np.diff(difference, axis=0), axis=1)) > CHANGE_LEVELS
    return bool(detail.mean() * first.width > _MIN_DETAIL_SHARE)


def nearly_equal(difference: Cells) -> bool:
    """Whether two screens that differ in these cells are one screen with another clock or badge."""
    return bool(difference.mean() <= _MAX_DIFFERING_SHARE)


def is_copy(first: ImageSignature, second: ImageSignature) -> bool:
    """The strictest test: the app's part of the screen differs by no more than recompression."""
    return _within(SAME_LAYOUT_BITS, first, second) and not differing_cells(first, second).any()


def looks_alike(first: ImageSignature, second: ImageSignature) -> bool:
    """The test for near-duplicates whose text is not known."""
    return _within(_SAME_WITHOUT_TEXT_BITS, first, second) or is_copy(first, second)


def distinct_screens(images: Mapping[str, ImageSignature]) -> dict[str, int]:
    """A number for each image, shared by those that a chain of near copies joins. A doubt counts against variety."""

    def is_near_copy(first: ImageSignature, second: ImageSignature) -> bool:
        # A small mask on a plain page can change over 80 bits of its hash, so the cells can decide alone.
        return looks_alike(first, second) or nearly_equal(differing_cells(first, second))

    numbers: dict[str, int] = {}
    for new, (name, image) in enumerate(images.items()):
        joined = {number for other, number in numbers.items() if is_near_copy(image, images[other])}
        numbers = {other: new if number in joined else number for other, number in numbers.items()} | {name: new}
    return numbers


def near_duplicate(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether these are one screen but for a cursor, a toast or a filled field. One layout with other text is not."""
    if not same_layout(first, second):
        return False
    if not first.words or not second.words:
        return looks_alike(first.image, second.image)
    return same_wording(first, second) or is_copy(first.image, second.image)


def same_layout(first: ScreenSignature, second: ScreenSignature) -> bool:
    """The loosest test, for where a doubt must count against a label. Text is ignored."""
    return _within(SAME_LAYOUT_BITS, first.image, second.image)


def same_wording(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether one screen has all of the other's words or, within an app, three quarters of them."""
    if not first.words or not second.words:
        return False
    shared = len(first.words & second.words) / min(len(first.words), len(second.words))
    return shared == 1 or (first.app == second.app and shared >= _SHARED_WORDING)


def _within(bits: int, first: ImageSignature, second: ImageSignature) -> bool:
    return first.bits_from(second) <= bits and pixel_difference(first.thumbnail, second.thumbnail) <= _SAME_COLOURS
