"""What matching knows of a step. All are whole numbers, so that no machine's rounding can change a benchmark."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.image_features import colour_histogram, point_grid

from ..corpus import Move, Screen
from ..recipe import Trait

Ints = NDArray[np.int64]

# Ranks run from 0 to this.
SCALE = 1000
_LATE_STEP = 12
_CELLS = (8, 4)


def traits(move: Move, wanted: Iterable[Trait]) -> Hashable:
    """Recordings name no device, so the size of their screens stands for it."""
    known = {
        "source": move.source,
        "device": (move.before.recorded.size, move.after.recorded.size),
        "action_type": move.action.action_type,
        "app": (move.before.app, move.after.app),
    }
    return tuple(known[trait] for trait in wanted)


class Measures:
    """Each measure is a rank among those of the `typical` steps, which gives all of them one scale."""

    def __init__(self, typical: Sequence[Move]) -> None:
        self._parts = cache(_parts)
        screens = [screen for move in typical for screen in (move.before, move.after)]
        self._changes = np.array([self._raw_change(move.before, move.after) for move in typical])
        looks = np.array([self._parts(screen).look for screen in screens])
        self.look = cache(lambda screen: _ranks(self._parts(screen).look, looks))

    def change(self, before: Screen, after: Screen) -> Ints:
        """In pixels, colours, edges and perceptual hash."""
        return _ranks(self._raw_change(before, after), self._changes)

    def _raw_change(self, before: Screen, after: Screen) -> Ints:
        first, second = self._parts(before), self._parts(after)
        gaps = [first.pixels - second.pixels, first.colours - second.colours, first.edges - second.edges]
        return np.array([*(np.abs(gap).sum() for gap in gaps), before.stored.picture.bits_from(after.stored.picture)])


class _Parts(NamedTuple):
    pixels: NDArray[np.int16]
    colours: Ints
    edges: Ints
    look: Ints


def _parts(screen: Screen) -> _Parts:
    pixels = screen.stored.picture.thumbnail
    grey = pixels.sum(axis=2, dtype=np.int64)
    edges = np.sum([np.abs(np.diff(grey, axis=axis, append=grey.take([-1], axis))) for axis in (0, 1)], axis=0)
    colours = (colour_histogram(pixels) * grey.size).astype(np.int64)
    contrast = 64 * _block_sums(grey**2, 8) - _block_sums(grey, 8) ** 2
    look = np.concatenate([_block_sums(grey, 8), contrast, _block_sums(edges, 8), colours])
    return _Parts(pixels.astype(np.int16), colours, _block_sums(edges, 4), look)


def _block_sums(values: Ints, side: int) -> Ints:
    return np.asarray(values.reshape(len(values) // side, side, -1, side).sum(axis=(1, 3))).ravel()


def place(move: Move) -> Ints:
    """How late in its episode the step is, in all and by its number."""
    step = min(max(move.step, 0), _LATE_STEP)
    return np.concatenate([[step * SCALE // _LATE_STEP], SCALE * (np.arange(_LATE_STEP + 1) == step)])


def point(move: Move) -> Ints:
    """Where the finger lands, in all and by the part of the screen."""
    action = move.action
    x, y = (0.5, 0.5) if action.x is None or action.y is None else (action.x, action.y)
    return np.concatenate([[round(x * SCALE), round(y * SCALE)], SCALE * point_grid(action, *_CELLS)])


def _ranks(values: Ints, known: Ints) -> Ints:
    return np.asarray(((known < values).sum(axis=0) + (known <= values).sum(axis=0)) * SCALE // (2 * len(known)))
