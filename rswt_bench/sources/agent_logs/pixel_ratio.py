"""Finding a screenshot's pixel ratio, from where it shows an element whose box is known in CSS pixels."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..gestures import Box

_RATIOS = (1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.625, 2.75, 3)
# In CSS pixels. A smaller box could fit a letter.
_MIN_SIDE = 16
# Levels out of 255 between neighbouring pixels.
_MIN_CONTRAST = 8
_MIN_SHARE_OF_SIDE = 0.9


def ratios_that_show(screen: Image.Image, box: Box) -> set[float]:
    """The usual pixel ratios at which the screen has a straight edge along all four sides of the box."""
    if min(box[2] - box[0], box[3] - box[1]) < _MIN_SIDE:
        return set()
    pixels = np.asarray(screen)
    found: set[float] = set()
    for ratio in _RATIOS:
        left, top, right, bottom = (round(side * ratio) for side in box)
        has_rows = all(_has_edge(pixels, row, left, right) for row in (top, bottom))
        if has_rows and all(_has_edge(pixels.swapaxes(0, 1), column, top, bottom) for column in (left, right)):
            found.add(ratio)
    return found


def _has_edge(pixels: NDArray[np.uint8], row: int, start: int, end: int) -> bool:
    """Whether an edge runs within a pixel of a row. The ends are left out, since corners may be round."""
    if row < 2 or start < 0 or row + 2 > pixels.shape[0] or end > pixels.shape[1]:
        return False
    corner = (end - start) * 2 // 5
    strip = pixels[row - 2 : row + 2, start + corner : end - corner].astype(np.int16)
    is_edge = np.abs(np.diff(strip, axis=0)).max(axis=2) >= _MIN_CONTRAST
    return bool(is_edge.mean(axis=1).max() >= _MIN_SHARE_OF_SIDE)
