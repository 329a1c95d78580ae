"""A perceptual hash that is cheap enough to take of every frame of a corpus."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.image_features import NAVIGATION_BAR, STATUS_BAR

SKETCH_BYTES = 32
# Of 256. It is the bound that `likeness` has for one layout.
ALIKE_BITS = 72

Sketches = NDArray[np.uint64]  # (count, 4)

_SAMPLES, _FREQUENCIES = 96, 16
_COSINES = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_SAMPLES) + 0.5) / _SAMPLES)
# Whole numbers keep the sums exact, so that every node of a cluster gets the same bits.
_BASIS = np.round(_COSINES * 1024)


def sketch(pixels: NDArray[np.uint8]) -> bytes:
    """Which low frequencies of a grid of the app's green samples are above their median."""
    height, width, _ = pixels.shape
    spectrum = (_BASIS @ pixels[(*_grid(width, height), 1)] @ _BASIS.T).ravel()
    return np.packbits(spectrum > np.sort(spectrum)[len(spectrum) // 2 - 1]).tobytes()


@cache
def _grid(width: int, height: int) -> tuple[NDArray[np.intp], ...]:
    centres = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    rows = height * (STATUS_BAR + centres * (1 - STATUS_BAR - NAVIGATION_BAR))
    return np.ix_(rows.astype(np.intp), (width * centres).astype(np.intp))


def as_sketches(joined: bytes) -> Sketches:
    return np.frombuffer(joined, np.uint64).reshape(-1, 4)


def bits_apart(many: Sketches, one: Sketches) -> NDArray[np.uint16]:
    apart: NDArray[np.uint16] = np.bitwise_count(many ^ one).sum(axis=1, dtype=np.uint16)
    return apart
