"""How alike two texts are in their letters, and where two thumbnails differ in their pixels. No model is involved."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from rswt_bench.data.image_features import STATUS_BAR, Thumbnail

Mask = NDArray[np.bool_]
Weights = NDArray[np.floating]

_HAN = "\u4e00-\u9fff"
_WORD_OR_NUMBER = re.compile(rf"[^\W\d_{_HAN}]{{3,}}|\d{{2,}}")
_HAN_PAIR = re.compile(rf"(?=([{_HAN}]{{2}}))")
_STOP_WORDS = {"the", "and", "for", "with", "this"}
_STEM_LENGTH = 4

THUMBNAIL_ROWS, THUMBNAIL_COLUMNS = 192, 96
_CHANGE_LEVELS = 16
_WINDOW = 7
# Variances of the grey levels in a window.
_DRAWN_VARIANCE, _FAINT_VARIANCE, _NOISE_VARIANCE = 9, 2, 4
# Correlations between two screens' windows.
_REDRAWN_BELOW, _KEPT_ABOVE = 0.6, 0.85
X = (np.arange(THUMBNAIL_COLUMNS) + 0.5) / THUMBNAIL_COLUMNS
Y = (np.arange(THUMBNAIL_ROWS) + 0.5) / THUMBNAIL_ROWS
_BELOW_STATUS_BAR = (Y > STATUS_BAR - 0.002)[:, None]


@lru_cache(maxsize=2**14)
def ngrams(words: str) -> frozenset[str]:
    """Runs of three characters, or of two in Chinese. Spaces are left out, since OCR often loses them."""
    letters = words.replace(" ", "")
    if re.search(f"[{_HAN}]", letters):
        size = 2
    else:
        size, letters = 3, f"^{letters}"
    return frozenset(letters[start : start + size] for start in range(max(len(letters) - size + 1, 1)))


@lru_cache(maxsize=2**14)
def stems(words: str) -> frozenset[str]:
    """The first letters of each word, so that `edit` meets `editing`. In Chinese, each pair of characters."""
    starts = {word[:_STEM_LENGTH] for word in _WORD_OR_NUMBER.findall(words) if word not in _STOP_WORDS}
    return frozenset(starts.union(_HAN_PAIR.findall(words)))


def dice(firsts: Sequence[str], seconds: Sequence[str]) -> NDArray[np.float64]:
    """(firsts, seconds): the Dice coefficient of each pair's n-grams. It is 1 for equal plain words."""
    rows, columns = list(map(ngrams, firsts)), list(map(ngrams, seconds))
    values = [[2 * len(row & column) / (len(row) + len(column)) for column in columns] for row in rows]
    return np.array(values).reshape(len(rows), len(columns))


def containment(parts: Sequence[str], wholes: Sequence[str]) -> NDArray[np.float64]:
    """(parts, wholes): the share of each part's n-grams that the whole has too."""
    rows, columns = list(map(ngrams, parts)), list(map(ngrams, wholes))
    values = [[len(row & column) / len(row) for column in columns] for row in rows]
    return np.array(values).reshape(len(rows), len(columns))


class Change(NamedTuple):
    """The cells that have another colour, that show other shapes, and that show the same shapes in any colour."""

    levels: NDArray[np.int16]  # how far each cell's colour moved, from 0 to 255
    recoloured: Mask
    redrawn: Mask
    kept: Mask
    drawn_before: Mask
    drawn_in_either: Mask

    @property
    def highlighted(self) -> Mask:
        """The same shapes in another colour: a tab that became the selected one, or a page behind a dialog."""
        return self.kept & self.recoloured


def compare(before: Thumbnail, after: Thumbnail) -> Change:
    """Where two screens differ. A page that a dialog merely dims still counts as kept."""
    first, second = before.mean(axis=2), after.mean(axis=2)
    variance_before, variance_after = _covariance(first, first), _covariance(second, second)
    spread = np.sqrt((variance_before + _NOISE_VARIANCE) * (variance_after + _NOISE_VARIANCE))
    correlation = (_covariance(first, second) + _NOISE_VARIANCE) / spread
    drawn_before = variance_before > _DRAWN_VARIANCE
    drawn_in_either = (drawn_before | (variance_after > _DRAWN_VARIANCE)) & _BELOW_STATUS_BAR
    levels = np.abs(before.astype(np.int16) - after).max(axis=2)
    return Change(
        levels=levels,
        recoloured=(levels > _CHANGE_LEVELS) & _BELOW_STATUS_BAR,
        redrawn=drawn_in_either & (correlation < _REDRAWN_BELOW),
        kept=drawn_before & (variance_after > _FAINT_VARIANCE) & (correlation > _KEPT_ABOVE) & _BELOW_STATUS_BAR,
        drawn_before=drawn_before,
        drawn_in_either=drawn_in_either,
    )


def drawn_cells(pixels: Thumbnail) -> Mask:
    grey = pixels.mean(axis=2)
    return _covariance(grey, grey) > _DRAWN_VARIANCE


def around(x: float, y: float, width: float, height: float) -> Weights:
    """A weight for each cell, which falls from 1 at the point to 1/e at `width` and `height` from it."""
    return np.outer(np.exp(-(((Y - y) / height) ** 2)), np.exp(-(((X - x) / width) ** 2)))


def means_within(cells: NDArray[np.generic], boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean of the cells that each box touches."""
    size = np.tile(cells.shape[::-1], 2)
    corners = np.clip(boxes * size, 0, size - 1).astype(int)
    return np.array([cells[top : bottom + 1, left : right + 1].mean() for left, top, right, bottom in corners])


def share(cells: Mask, among: Mask | Weights) -> float:
    """The weighted share of `among` that `cells` cover, or 0 if there is nothing among them."""
    return float((cells * among).sum() / (among.sum() + 1e-6))


def _covariance(first: Weights, second: Weights) -> Weights:
    """The covariance of two grey pictures in the window around each cell."""
    means = uniform_filter(first, _WINDOW) * uniform_filter(second, _WINDOW)
    return np.asarray(uniform_filter(first * second, _WINDOW) - means)
