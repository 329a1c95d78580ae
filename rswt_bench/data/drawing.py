"""Drawing on screens: an action where it was taken, and a heat map over its outcome."""

import cmath

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from .action import Action

# The names of the artifacts that are heat maps: over the outcome, and over the screen before.
HEAT_MAPS = HEAT_MAP, HEAT_MAP_BEFORE = "heat_map", "heat_map_before"
_RED = (255, 0, 0)
# GUI-Actor's verifier draws this circle on a crop of 1,000 pixels, so a larger screen gets a multiple of it.
_RADIUS, _LINE, _CROP = 7, 3, 1000
_HEAD = 24
_MOST_OPAQUE = 200
_MOVES = ("swipe", "scroll", "drag")
_STROKES = {"up": -0.3j, "down": 0.3j, "left": -0.3, "right": 0.3}


def marked(screen: Image.Image, action: Action) -> Image.Image | None:
    """A copy with a hollow red circle at the action's point, or an arrow along the finger's path, if it has either."""
    stroke = finger_path(action)
    if not stroke:
        return None
    start, end = (complex(point.real * screen.width, point.imag * screen.height) for point in stroke)
    copy, scale = screen.copy(), max(1, max(screen.size) // _CROP)
    draw = ImageDraw.Draw(copy)
    if start == end:
        draw.circle((round(start.real), round(start.imag)), _RADIUS * scale, outline=_RED, width=_LINE * scale)
        return copy
    back = (start - end) / abs(start - end) * _HEAD * scale
    for tail in (start, end + back * cmath.exp(0.5j), end + back * cmath.exp(-0.5j)):
        draw.line((tail.real, tail.imag, end.real, end.imag), _RED, _LINE * scale)
    return copy


def heat_layer(gaps: NDArray[np.float64]) -> Image.Image:
    """A pixel of see-through red for each patch. The scale is fixed, so an expected outcome stays pale."""
    layer = Image.new("RGBA", gaps.shape[::-1], _RED)
    layer.putalpha(Image.fromarray((np.nan_to_num(gaps).clip(0, 1) * _MOST_OPAQUE).astype(np.uint8)))
    return layer


def under_heat(screen: Image.Image, layer: Image.Image) -> Image.Image:
    """The screen under a heat layer. It is drawn in grey, so that its own reds cannot be taken for heat."""
    stretched = layer.convert("RGBA").resize(screen.size, Image.Resampling.BILINEAR)
    return Image.alpha_composite(screen.convert("L").convert("RGBA"), stretched).convert("RGB")


def finger_path(action: Action) -> tuple[complex, complex] | None:
    """The finger's first and last point, in fractions of the screen."""
    start = None if action.x is None or action.y is None else complex(action.x, action.y)
    if start is not None and action.x2 is not None and action.y2 is not None:
        return start, complex(action.x2, action.y2)
    if action.action_type in _MOVES and action.direction:
        move = _STROKES[action.direction]
        start = 0.5 + 0.5j - move / 2 if start is None else start
        end = start + move
        return start, complex(min(max(end.real, 0), 1), min(max(end.imag, 0), 1))
    return None if start is None else (start, start)
