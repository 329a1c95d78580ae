"""When two screens are near-copies. The thresholds were set on real sign-in screens."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

import imagehash
import numpy as np
from PIL import Image

from rswt_bench.data.image_features import Thumbnail, pixel_difference, thumbnail, without_bars

T = TypeVar("T")

# Of a 256-bit perceptual hash: a toast or an error line moved up to 66, unrelated forms at least 86.
_SAME_LAYOUT_BITS = 72
_SAME_WITHOUT_TEXT_BITS = 24
_SAME_COLOURS = 0.07
# Recompression moves no thumbnail cell further than this; another word does.
_NOISE_LEVELS = 8
_SHARED_WORDING = 0.75

_CLOCK = re.compile(r"\d{1,2}:\d\d(?: ?[ap]m)?")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")


@dataclass(frozen=True, eq=False)
class Picture:
    """The app's part of a screen in brief. The system bars are left out, since their clock always differs."""

    perceptual_hash: int
    thumbnail: Thumbnail

    @classmethod
    def of(cls, image: Image.Image) -> "Picture":
        content = without_bars(image)
        # Shrunk here, in two steps, which is faster than in imagehash's one.
        small = content.convert("L").resize((64, 64), Image.Resampling.LANCZOS, reducing_gap=2)
        return cls(int(str(imagehash.phash(small, hash_size=16)), 16), thumbnail(content))

    def bits_from(self, other: "Picture") -> int:
        return (self.perceptual_hash ^ other.perceptual_hash).bit_count()


@dataclass(frozen=True, eq=False)
class Look:
    picture: Picture
    words: frozenset[str]
    app: str | None


def wording(screen_text: str | None) -> frozenset[str]:
    """A screen's words, without clocks and lines of bare numbers."""
    lines = _CLOCK.sub("", (screen_text or "").lower()).splitlines()
    return frozenset(word for line in lines if any(map(str.isalpha, line)) for word in _WORD.findall(line))


def same_layout(first: Look, second: Look) -> bool:
    """The loose test, for where a doubt must count against a label. Text is ignored."""
    return _within(_SAME_LAYOUT_BITS, first.picture, second.picture)


def looks_alike(first: Picture, second: Picture) -> bool:
    """The test for screens whose text is not known."""
    return _within(_SAME_WITHOUT_TEXT_BITS, first, second) or is_copy(first, second)


def is_copy(first: Picture, second: Picture) -> bool:
    """The strict test: the app's part of the screen differs by no more than recompression."""
    return (
        _within(_SAME_LAYOUT_BITS, first, second)
        and np.abs(first.thumbnail.astype(np.int16) - second.thumbnail).max() <= _NOISE_LEVELS
    )


def _within(bits: int, first: Picture, second: Picture) -> bool:
    return first.bits_from(second) <= bits and pixel_difference(first.thumbnail, second.thumbnail) <= _SAME_COLOURS


def same_wording(first: Look, second: Look) -> bool:
    if not first.words or not second.words:
        return False
    shared = len(first.words & second.words) / min(len(first.words), len(second.words))
    return shared == 1 or (first.app == second.app and shared >= _SHARED_WORDING)


def near_duplicate(first: Look, second: Look) -> bool:
    """One screen but for a cursor, a toast or a filled field. The same layout with other text is not."""
    if not same_layout(first, second):
        return False
    if not first.words or not second.words:
        return looks_alike(first.picture, second.picture)
    return same_wording(first, second) or is_copy(first.picture, second.picture)


class LookIndex(Generic[T]):
    """Values filed under screens, found again by layout."""

    def __init__(self, entries: Iterable[tuple[Look, T]]) -> None:
        by_picture: defaultdict[Picture, list[tuple[Look, T]]] = defaultdict(list)
        for entry in entries:
            by_picture[entry[0].picture].append(entry)
        self._groups = list(by_picture.values())
        self._hashes = np.array([_words64(picture) for picture in by_picture], np.uint64).reshape(-1, 4)
        self._found: dict[Picture, list[list[tuple[Look, T]]]] = {}

    def like(self, look: Look) -> Iterator[tuple[Look, T]]:
        if look.picture not in self._found:
            bits = np.bitwise_count(self._hashes ^ _words64(look.picture)).sum(axis=1)
            close = (self._groups[index] for index in np.flatnonzero(bits <= _SAME_LAYOUT_BITS))
            self._found[look.picture] = [group for group in close if same_layout(look, group[0][0])]
        return chain.from_iterable(self._found[look.picture])


def _words64(picture: Picture) -> np.ndarray:
    return np.frombuffer(picture.perceptual_hash.to_bytes(32), np.uint64)
