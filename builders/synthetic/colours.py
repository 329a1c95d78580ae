"""Colour arithmetic."""

import colorsys

Colour = tuple[int, int, int]

WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
RED: Colour = (226, 58, 72)
GOLD: Colour = (245, 176, 34)


def hsv(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def mix(first: Colour, second: Colour, share: float) -> Colour:
    """`first` with this share of `second` in it."""
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


def ink_on(background: Colour) -> Colour:
    """Dark or light, whichever can be read on this background."""
    red, green, blue = background
    return (28, 29, 33) if 0.3 * red + 0.59 * green + 0.11 * blue > 160 else WHITE
