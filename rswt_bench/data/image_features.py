"""Cheap measures of screens that use no model. Each difference lies in 0..1."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .action import Action

Thumbnail = NDArray[np.uint8]  # (height, width, 3)

# Shares of a screen's height that cover Android's bars on most phones.
STATUS_BAR = 0.04
NAVIGATION_BAR = 0.06

_EDGE_LEVELS = 8
_LINES_OF_A_FORM = 4


def thumbnail(image: Image.Image, width: int = 32, height: int = 64) -> Thumbnail:
    return np.asarray(image.resize((width, height), Image.Resampling.BOX))


def without_bars(image: Image.Image) -> Image.Image:
    """The app's part of the screen."""
    top, bottom = int(image.height * STATUS_BAR), int(image.height * NAVIGATION_BAR)
    return image.crop((0, top, image.width, image.height - bottom))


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
    edges = np.abs(np.diff(pixels, axis=0)).max(axis=2) > _EDGE_LEVELS
    is_long = edges[:, 16:-16].mean(axis=1) > 0.9
    is_inset = ~edges[:, 1] & ~edges[:, -2]
    rows = np.flatnonzero(is_long & is_inset)
    lines = int(np.count_nonzero(np.diff(rows, prepend=-3) > 2))
    plainness = 1 - edges[~is_long].sum() / edges.size
    return float(plainness * (1 + min(lines, _LINES_OF_A_FORM) / _LINES_OF_A_FORM) / 2)
