"""The window in which a predicted page is laid out."""

from typing import NamedTuple

# gWorld's table, with the sides in either order for tablets.
_KNOWN_SCALES = {
    **dict.fromkeys([(1080, 2400), (1080, 2280), (1080, 2160), (1344, 2992)], 3),
    **dict.fromkeys([(1440, 3120), (1440, 3040), (1440, 2960)], 4),
    **dict.fromkeys([(720, 1280), (2560, 1600), (1600, 2560), (2208, 1840), (1840, 2208)], 2),
}
_SHORT_SIDE_OF_A_PHONE = 360
LONGEST_SIDE = 4096


class Viewport(NamedTuple):
    """In CSS pixels, with the number of image pixels to each."""

    width: int
    height: int
    scale: float = 1


def viewport_for(rule: str, size: tuple[int, int]) -> Viewport:
    """`gworld` halves a screen that fits none of its scales, which leaves 128 pixels of 256. `phone` does not."""
    if rule == "screenshot":
        return _within_limits(*size)
    if rule not in ("phone", "gworld"):
        width, height = map(int, rule.split("x"))
        return _within_limits(width, height)
    scale = _gworld_scale(*size) or (2 if rule == "gworld" else None)
    if scale:
        return _within_limits(int(size[0] / scale), int(size[1] / scale), scale)
    stretch = _SHORT_SIDE_OF_A_PHONE / min(size)
    return _within_limits(round(size[0] * stretch), round(size[1] * stretch), max(1, 1 / stretch))


def _gworld_scale(width: int, height: int) -> float | None:
    if height >= width:
        fitting = [s for s in (4, 3, 2.5, 2, 1.5) if 300 <= width / s <= 500 and 500 <= height / s <= 1200]
    else:
        fitting = [s for s in (2, 1.5, 3) if 600 <= width / s <= 1200 and 400 <= height / s <= 800]
    return _KNOWN_SCALES.get((width, height)) or next(iter(fitting), None)


def _within_limits(width: int, height: int, scale: float = 1) -> Viewport:
    width, height = (min(max(side, 1), LONGEST_SIDE) for side in (width, height))
    return Viewport(width, height, min(scale, LONGEST_SIDE / max(width, height)))
