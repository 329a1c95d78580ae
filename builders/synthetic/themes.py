"""How an app looks."""

from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import Literal

from .colours import BLACK, WHITE, Colour, hsv, ink_on, mix

_HUES = (0.0, 0.03, 0.07, 0.12, 0.33, 0.41, 0.47, 0.54, 0.58, 0.61, 0.65, 0.73, 0.79, 0.92, 0.96)

FieldStyle = Literal["outlined", "filled", "underlined"]
_FIELD_STYLES: tuple[FieldStyle, ...] = ("outlined", "outlined", "filled", "underlined")


@dataclass(frozen=True)
class Theme:
    brand: Colour
    background: Colour = WHITE
    radius: int = 4
    branded_header: bool = False
    centred: bool = False
    pill_buttons: bool = False
    fields: FieldStyle = "outlined"

    @cached_property
    def is_dark(self) -> bool:
        return self.ink == WHITE

    @cached_property
    def ink(self) -> Colour:
        return ink_on(self.background)

    @cached_property
    def faint(self) -> Colour:
        return mix(self.ink, self.background, 0.42)

    @cached_property
    def line(self) -> Colour:
        return mix(self.background, self.ink, 0.15)

    @cached_property
    def surface(self) -> Colour:
        return mix(self.background, self.ink, 0.1 if self.is_dark else 0.055)

    @cached_property
    def accent(self) -> Colour:
        """The brand's colour, moved as far as it takes to be read on the background."""
        if self.is_dark:
            return mix(self.brand, WHITE, 0.3)
        return self.brand if ink_on(self.brand) == WHITE else mix(self.brand, BLACK, 0.3)

    @cached_property
    def tint(self) -> Colour:
        return mix(self.background, self.brand, 0.25 if self.is_dark else 0.14)

    @cached_property
    def header(self) -> Colour:
        return self.brand if self.branded_header else self.background

    def at_night(self) -> "Theme":
        return replace(self, background=mix((16, 16, 19), self.brand, 0.05), branded_header=False)


def invent_theme(rng: Random, dark_share: float) -> Theme:
    hue = rng.choice(_HUES) + rng.uniform(-0.015, 0.015)
    # Bright greens and cyans glare, and brands avoid them.
    brightest = 0.68 if 0.25 < hue < 0.52 else 0.95
    brand = hsv(hue, rng.uniform(0.65, 0.95), brightest * rng.uniform(0.65, 1))
    theme = Theme(
        brand,
        background=rng.choice((WHITE, WHITE, (247, 247, 249), (252, 249, 242), mix(WHITE, brand, 0.05))),
        radius=rng.choice((0, 3, 5, 8, 12)),
        branded_header=rng.random() < 0.45,
        centred=rng.random() < 0.4,
        pill_buttons=rng.random() < 0.4,
        fields=rng.choice(_FIELD_STYLES),
    )
    return theme.at_night() if rng.random() < dark_share else theme
