"""When two screens, or two actions, count as the same. The thresholds were set on real sign-in screens.

There are two perceptual hashes of 256 bits. `ImageSignature` holds a pHash, on which labels rest. `fast_hash` is
cheap enough to take of every frame of a corpus. Both leave out the system bars, whose clock always differs.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Generic, TypeVar

import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rswt_bench.data.action import Action
from rswt_bench.data.image_features import (
    NAVIGATION_BAR,
    STATUS_BAR,
    Thumbnail,
    pixel_difference,
    thumbnail,
    without_bars,
)

T = TypeVar("T")
Hashes = NDArray[np.uint64]  # (count, 4)
Cells = NDArray[np.bool_]  # (64, 32): one for each cell of a thumbnail

HASH_BYTES = 32
# For either hash. A toast or an error line changed up to 66 bits, and unrelated forms differed in at least 86.
SAME_LAYOUT_BITS = 72
_SAME_WITHOUT_TEXT_BITS = 24
_SAME_COLOURS = 0.07
# Recompression moves no thumbnail cell by more levels than this, while another word does.
_NOISE_LEVELS = 8
_SHARED_WORDING = 0.75
# Two points this close, in fractions of the screen, may be on one control.
_SAME_CONTROL = 0.1

_CLOCK = re.compile(r"\d{1,2}:\d\d(?: ?[ap]m)?")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")

_SAMPLES, _FREQUENCIES = 96, 16
# Integers keep the sums exact, so that every node of a cluster gets the same bits.
_DCT_BASIS = np.round(1024 * np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SAMPLES) + 0.5) / _SAMPLES))


def fast_hash(pixels: NDArray[np.uint8]) -> bytes:
    """A bit for each of the lowest 16 x 16 frequencies of 96 x 96 green samples: whether it is above their median."""
    height, width, _ = pixels.shape
    rows, columns = _sample_grid(width, height)
    spectrum = (_DCT_BASIS @ pixels[rows, columns, 1] @ _DCT_BASIS.T).ravel()
    return np.packbits(spectrum > np.sort(spectrum)[len(spectrum) // 2 - 1]).tobytes()


@cache
def _sample_grid(width: int, height: int) -> tuple[NDArray[np.intp], ...]:
    centres = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    rows = height * (STATUS_BAR + centres * (1 - STATUS_BAR - NAVIGATION_BAR))
    return np.ix_(rows.astype(np.intp), (width * centres).astype(np.intp))


def as_hashes(concatenated: bytes) -> Hashes:
    return np.frombuffer(concatenated, np.uint64).reshape(-1, 4)


def hamming_distances(many: Hashes, one: Hashes) -> NDArray[np.uint16]:
    return np.asarray(np.bitwise_count(many ^ one).sum(axis=1, dtype=np.uint16))


@dataclass(frozen=True, eq=False)
class ImageSignature:
    """The pHash and the (64, 32, 3) thumbnail of the app's part of a screen."""

    perceptual_hash: int
    thumbnail: Thumbnail

    @classmethod
    def of(cls, image: Image.Image) -> "ImageSignature":
        content = without_bars(image)
        # Shrunk here, in two steps, which is faster than in imagehash's one.
        small = content.convert("L").resize((64, 64), Image.Resampling.LANCZOS, reducing_gap=2)
        bits = imagehash.phash(small, hash_size=16).hash
        return cls(int.from_bytes(np.packbits(bits).tobytes()), thumbnail(content))

    def bits_from(self, other: "ImageSignature") -> int:
        return (self.perceptual_hash ^ other.perceptual_hash).bit_count()


@dataclass(frozen=True, eq=False)
class ScreenSignature:
    """All that screens are compared by. `words` is empty if the text is not known."""

    image: ImageSignature
    words: frozenset[str]
    app: str | None


def screen_words(screen_text: str | None) -> frozenset[str]:
    """A screen's words, without clocks and lines of bare numbers. Each Chinese character is a word."""
    lines = _CLOCK.sub("", (screen_text or "").lower()).splitlines()
    return frozenset(word for line in lines if any(map(str.isalpha, line)) for word in _WORD.findall(line))


def same_layout(first: ScreenSignature, second: ScreenSignature) -> bool:
    """The loosest test, for where a doubt must count against a label. Text is ignored."""
    return _within(SAME_LAYOUT_BITS, first.image, second.image)


def looks_alike(first: ImageSignature, second: ImageSignature) -> bool:
    """The test for near-duplicates whose text is not known."""
    return _within(_SAME_WITHOUT_TEXT_BITS, first, second) or is_copy(first, second)


def is_copy(first: ImageSignature, second: ImageSignature) -> bool:
    """The strictest test: the app's part of the screen differs by no more than recompression."""
    if not _within(SAME_LAYOUT_BITS, first, second):
        return False
    return not differing_cells(first, second).any()


def differing_cells(first: ImageSignature, second: ImageSignature, levels: int = _NOISE_LEVELS) -> Cells:
    """The cells in which a colour channel differs by more than `levels` out of 255."""
    differs = np.abs(first.thumbnail.astype(np.int16) - second.thumbnail) > levels
    # This is several times faster than `any` along the last axis.
    return np.asarray(differs[..., 0] | differs[..., 1] | differs[..., 2])


def _within(bits: int, first: ImageSignature, second: ImageSignature) -> bool:
    return first.bits_from(second) <= bits and pixel_difference(first.thumbnail, second.thumbnail) <= _SAME_COLOURS


def same_wording(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether one screen has all of the other's words or, within an app, three quarters of them."""
    if not first.words or not second.words:
        return False
    shared = len(first.words & second.words) / min(len(first.words), len(second.words))
    return shared == 1 or (first.app == second.app and shared >= _SHARED_WORDING)


def near_duplicate(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether these are one screen but for a cursor, a toast or a filled field. One layout with other text is not."""
    if not same_layout(first, second):
        return False
    if not first.words or not second.words:
        return looks_alike(first.image, second.image)
    return same_wording(first, second) or is_copy(first.image, second.image)


def same_action(first: Action, second: Action) -> bool:
    """Whether two actions may do the same thing on one screen. Typed text is ignored."""
    if first.action_type != second.action_type and {first.action_type, second.action_type} != {"tap", "click"}:
        return False
    if first.action_type in ("key", "open_app"):
        return (first.text or "").lower() == (second.text or "").lower()
    if first.direction and second.direction:
        return first.direction == second.direction
    if first.x is None or first.y is None or second.x is None or second.y is None:
        return True
    return math.dist((first.x, first.y), (second.x, second.y)) <= _SAME_CONTROL


class LayoutIndex(Generic[T]):
    """Values filed under screens, which any screen of the same layout finds again."""

    def __init__(self, entries: Iterable[tuple[ScreenSignature, T]]) -> None:
        by_image: defaultdict[ImageSignature, list[tuple[ScreenSignature, T]]] = defaultdict(list)
        for screen, value in entries:
            by_image[screen.image].append((screen, value))
        self._groups = list(by_image.values())
        self._hashes = as_hashes(b"".join(image.perceptual_hash.to_bytes(HASH_BYTES) for image in by_image))
        self._found: dict[ImageSignature, list[list[tuple[ScreenSignature, T]]]] = {}

    def like(self, screen: ScreenSignature) -> Iterator[tuple[ScreenSignature, T]]:
        if screen.image not in self._found:
            bits = hamming_distances(self._hashes, as_hashes(screen.image.perceptual_hash.to_bytes(HASH_BYTES)))
            close = (self._groups[index] for index in np.flatnonzero(bits <= SAME_LAYOUT_BITS))
            self._found[screen.image] = [group for group in close if same_layout(screen, group[0][0])]
        return chain.from_iterable(self._found[screen.image])
