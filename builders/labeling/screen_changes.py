"""What an action did to a screen, as far as two thumbnails show: nothing, a scroll, a local change or a new page.

A thumbnail has 64 x 32 cells, and leaves out the system bars. No model has a say in these measures.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from rswt_bench.data.action import Action
from rswt_bench.data.image_features import NAVIGATION_BAR, STATUS_BAR

from ..corpus.similarity import Cells, ImageSignature, differing_cells

_ROWS, _COLUMNS = 64, 32
# A cell has visibly changed, or lies on an edge, from this many levels out of 255.
_CHANGE_LEVELS, _EDGE_LEVELS = 16, 8
_MIN_CHANGED_SHARE = 0.05
# The rows between the app's own top and bottom bars. A page that shows something has edges in this share of them.
_CONTENT_ROWS = slice(12, 54)
_MIN_CONTENT_SHARE = 0.02
_MAX_SPINNER_SHARE = 0.04
_APP_BAR_ROWS = slice(3, 12)
_MARGIN_COLUMNS = 6
# A control is assumed to reach this many cells from the point that was touched.
_TARGET_ROWS, _TARGET_COLUMNS = 2, 4
_MAX_LOCAL_SHARE = 0.3
# Of the cells in which either of two pages draws something, less than this share is equal: their bars, and by chance.
_MAX_KEPT_SHARE = 0.5
_MIN_DIMMED_SHARE = 0.25
_MIN_SCROLL_CORRELATION = 0.5


def changed_cells(first: ImageSignature, second: ImageSignature) -> Cells:
    return differing_cells(first, second, levels=_CHANGE_LEVELS)


def cells_to_mask(first: ImageSignature, second: ImageSignature) -> Cells:
    """The cells in which two recordings of one screen differ, with a margin of one cell."""
    return np.asarray(binary_dilation(differing_cells(first, second), structure=np.ones((3, 3), bool)))


def is_substantial(change: Cells) -> bool:
    """Whether more has changed than a highlight, a toast or a line of text."""
    return bool(change.mean() > _MIN_CHANGED_SHARE)


def is_nearly_empty(image: ImageSignature) -> bool:
    """Whether the page shows no more than a spinner between its bars, or is a splash screen with a logo."""
    content = _edges(image)[_CONTENT_ROWS]
    is_centred = not content[:, :_MARGIN_COLUMNS].any() and not content[:, -_MARGIN_COLUMNS:].any()
    has_app_bar = np.ptp(_grey(image)[_APP_BAR_ROWS], axis=1).max() > _EDGE_LEVELS
    if is_centred and (content.mean() < _MAX_SPINNER_SHARE or not has_app_bar):
        return True
    return bool(content.mean() < _MIN_CONTENT_SHARE)


def target_cells(action: Action) -> Cells:
    """The cells around the point that the action touches. There are none if it has no point."""
    cells = np.zeros((_ROWS, _COLUMNS), bool)
    if action.x is not None and action.y is not None:
        # A point in a system bar counts for the nearest row.
        share = (action.y - STATUS_BAR) / (1 - STATUS_BAR - NAVIGATION_BAR)
        row, column = min(max(int(share * _ROWS), 0), _ROWS - 1), int(action.x * _COLUMNS)
        rows = slice(max(row - _TARGET_ROWS, 0), row + _TARGET_ROWS + 1)
        cells[rows, max(column - _TARGET_COLUMNS, 0) : column + _TARGET_COLUMNS + 1] = True
    return cells


def touches_nothing(image: ImageSignature, action: Action) -> bool:
    """Whether the rows around a touch are blank from side to side. A list's row is often touched beside its text."""
    return not _edges(image)[target_cells(action).any(axis=1)].any()


@lru_cache(maxsize=256)
def is_local_change(before: ImageSignature, action: Action, after: ImageSignature) -> bool:
    """Whether the change fits into a small box that reaches the touched point, as a menu or an opened row does."""
    change = changed_cells(before, after)
    box = _span(change, axis=0)[:, None] & _span(change, axis=1)
    return bool(box.mean() <= _MAX_LOCAL_SHARE and (box & target_cells(action)).any())


@lru_cache(maxsize=256)
def replaces_page(before: ImageSignature, after: ImageSignature) -> bool:
    """Whether most of the page is gone, and not merely dimmed by a dialog, uncovered, or moved by an opened row."""
    if _is_dimmed(before, after) or _is_dimmed(after, before) or is_scrolled(before, after, vertically=True):
        return False
    drawn = _edges(before) | _edges(after)
    return bool((drawn & ~differing_cells(before, after)).sum() < _MAX_KEPT_SHARE * drawn.sum())


def is_scrolled(before: ImageSignature, after: ImageSignature, vertically: bool) -> bool:
    """Whether the edges in the changed rows and columns are better explained by a shift than by none."""
    if _is_dimmed(before, after):
        return False
    change = changed_cells(before, after)
    region = np.ix_(_span(change, axis=0), _span(change, axis=1))
    # Differences across the direction of the scroll survive a shift by a fraction of a cell.
    first, second = (_grey(image)[region] if vertically else _grey(image)[region].T for image in (before, after))
    first, second = np.diff(first, axis=1), np.diff(second, axis=1)
    shifted = [
        _correlation(moved[shift:], fixed[:-shift])
        for moved, fixed in ((first, second), (second, first))
        for shift in range(1, len(first) * 5 // 6)
    ]
    return max(shifted, default=0.0) > max(_MIN_SCROLL_CORRELATION, _correlation(first, second))


def _is_dimmed(page: ImageSignature, covered: ImageSignature) -> bool:
    """Whether a good part of `page`, with its edges, shows in `covered` at one lower brightness."""
    bright, dark = _grey(page), _grey(covered)
    is_darker = bright - dark > _CHANGE_LEVELS
    if is_darker.mean() < _MIN_DIMMED_SHARE:
        return False
    for factor in np.arange(0.2, 0.8, 0.05):
        fits = (np.abs(dark - factor * bright) <= 0.03 * bright + 1) & is_darker
        if fits.mean() >= _MIN_DIMMED_SHARE:
            return True
    return False


@lru_cache(maxsize=256)
def _grey(image: ImageSignature) -> NDArray[np.float32]:
    return np.asarray(image.thumbnail @ np.full(3, 1 / 3, np.float32))


@lru_cache(maxsize=256)
def _edges(image: ImageSignature) -> Cells:
    grey = _grey(image)
    downward = np.abs(np.diff(grey, axis=0, prepend=grey[:1]))
    sideways = np.abs(np.diff(grey, axis=1, prepend=grey[:, :1]))
    return np.asarray(np.maximum(downward, sideways) > _EDGE_LEVELS)


def _span(change: Cells, axis: int) -> NDArray[np.bool_]:
    """For each row (axis 0) or column (axis 1), whether it lies between the first and the last that changed."""
    flags = np.asarray(change.any(axis=1 - axis))
    return np.asarray(np.logical_or.accumulate(flags) & np.logical_or.accumulate(flags[::-1])[::-1])


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / norms) if norms else 0.0
