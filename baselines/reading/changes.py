"""Where two screens differ, as masks over their thumbnails. A page that a dialog merely dims still counts as kept."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from rswt_bench.data.image_features import STATUS_BAR, Thumbnail

from .screens import THUMBNAIL_COLUMNS, THUMBNAIL_ROWS

Mask = NDArray[np.bool_]
Weights = NDArray[np.floating]

_CHANGE_LEVELS = 16
_WINDOW = 7
# Variances of the grey levels in a window.
_DRAWN_VARIANCE, _FAINT_VARIANCE, _NOISE_VARIANCE = 9, 2, 4
# Correlations between two screens' windows.
_REDRAWN_BELOW, _KEPT_ABOVE = 0.6, 0.85
X = (np.arange(THUMBNAIL_COLUMNS) + 0.5) / THUMBNAIL_COLUMNS
Y = (np.arange(THUMBNAIL_ROWS) + 0.5) / THUMBNAIL_ROWS
_BELOW_STATUS_BAR = (Y > STATUS_BAR - 0.002)[:, None]


class Change(NamedTuple):
    """The cells that have another colour, that show other shapes, and that show the same shapes in any colour."""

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
    first, second = before.mean(axis=2), after.mean(axis=2)
    variance_before, variance_after = _covariance(first, first), _covariance(second, second)
    spread = np.sqrt((variance_before + _NOISE_VARIANCE) * (variance_after + _NOISE_VARIANCE))
    correlation = (_covariance(first, second) + _NOISE_VARIANCE) / spread
    drawn_before = variance_before > _DRAWN_VARIANCE
    drawn_in_either = (drawn_before | (variance_after > _DRAWN_VARIANCE)) & _BELOW_STATUS_BAR
    return Change(
        recoloured=(np.abs(before.astype(np.int16) - after).max(axis=2) > _CHANGE_LEVELS) & _BELOW_STATUS_BAR,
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


def share(cells: Mask, among: Mask | Weights) -> float:
    """The weighted share of `among` that `cells` cover, or 0 if there is nothing among them."""
    return float((cells * among).sum() / (among.sum() + 1e-6))


def _covariance(first: Weights, second: Weights) -> Weights:
    """The covariance of two grey pictures in the window around each cell."""
    means = uniform_filter(first, _WINDOW) * uniform_filter(second, _WINDOW)
    return np.asarray(uniform_filter(first * second, _WINDOW) - means)
