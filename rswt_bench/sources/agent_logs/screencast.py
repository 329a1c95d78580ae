"""Finding the screens that came and went in a screencast, among its frames of loading and animation.

Frames are compared by their edges, which is where text and controls are. So a change of colour adds nothing, and
neither does a page that is blank or half loaded. What moves does not last, and a caret or a spinner is too small.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.images import EncodedScreen

_LASTING_MS = 800
_SAMPLING_MS = 100
# Levels out of 255 between neighbouring pixels. An edge is new only where there was not even a faint one.
_EDGE, _FAINT_EDGE = 32, 16
# A few words of small text, or one in large letters.
_MIN_NEW_PIXELS = 400


class Frame(NamedTuple):
    """A picture, which is scaled down from `size`. `position` is its record's place in the trace. `time` is in ms."""

    position: int
    time: float
    member: str
    size: tuple[float, float]


ReadFrame = Callable[[Frame], EncodedScreen]


def lasting_between(frames: list[Frame], start: Frame | None, end: Frame, read: ReadFrame) -> list[Frame]:
    """A frame of each screen that stood for a while after `start`, up to the last that shows what `end` does not."""
    first = bisect_right(frames, start) if start else 0
    between = frames[first : bisect_right(frames, end)]
    sampled = list({frame.time // _SAMPLING_MS: frame for frame in between}.values())
    early = [frame for frame in sampled if frame.time + _LASTING_MS < end.time]
    if not early:
        return []
    size = read(end).load().size
    contrast = lru_cache(maxsize=16)(lambda frame: _contrast(read(frame), size))
    previous, found, needed = start, [], 0
    for frame in early:
        later = sampled[bisect_right(sampled, frame.time + _LASTING_MS, key=lambda one: one.time) - 1]
        new = (contrast(frame) >= _EDGE) & (contrast(later) >= _EDGE)
        if previous:
            new &= contrast(previous) < _FAINT_EDGE
        if new.sum() >= _MIN_NEW_PIXELS:
            previous = later
            found.append(later)
            if (new & (contrast(end) < _FAINT_EDGE)).sum() >= _MIN_NEW_PIXELS:
                needed = len(found)
    return found[:needed]


def shows_more(screen: EncodedScreen, than: EncodedScreen) -> bool:
    """Whether a screen has text or controls that another lacks."""
    size = screen.load().size
    new = (_contrast(screen, size) >= _EDGE) & (_contrast(than, size) < _FAINT_EDGE)
    return bool(new.sum() >= _MIN_NEW_PIXELS)


def _contrast(screen: EncodedScreen, size: tuple[int, int]) -> NDArray[np.int16]:
    """For each pixel, how much it differs from the one above or to the left."""
    pixels = np.asarray(screen.load().convert("L").resize(size), np.int16)
    return np.maximum(np.abs(np.diff(pixels, axis=0))[:, 1:], np.abs(np.diff(pixels, axis=1))[1:])
