"""What the guard knows of a tab at one moment: a reading of its frames, and with its pixels a screen."""

import re
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO

from PIL import Image, ImageChops
from pydantic import BaseModel

from ..data.credentials import ScreenType, classify
from ..data.episode import Target, origin_of
from ..data.images import Box, decode
from ..monitor.episode_log import ShownScreen
from ..sources.monitor_log import LoggedPage

# A hover mark, a focus ring and a caret stay below these.
_CHANGED_LEVELS, _CHANGED_SHARE = 32, 0.02
_LONGEST_NAME = 120
_NUMBER = re.compile(r"\d+")


class Control(BaseModel):
    """A control as `page.js` describes it, with its box in CSS pixels. `time` is when it was given a value."""

    role: str
    name: str
    box: Box
    time: float | None = None

    def as_target(self, size: tuple[float, float]) -> Target:
        sides = (min(max(side / length, 0), 1) for side, length in zip(self.box, size * 2, strict=True))
        return Target(self.role, self.name[:_LONGEST_NAME], Box(*sides))


class Frame(BaseModel):
    """A page or a frame of another origin, as `page.js` reads it. `place` is empty for the page itself."""

    place: str
    document: float  # differs after each load
    origin: str
    is_blank: bool
    size: tuple[float, float]
    text: list[str]
    password_field: bool  # in view
    has_credential_field: bool  # for a password or a card, in view or not
    fields: list[str]
    pictures: list[str]
    frames: list[str]  # the places of those in view
    focus: int
    scrolled: tuple[float, float]  # in all, across and down
    choice: Control | None  # the last list, file field or date field that was given a value
    is_moving: bool

    @property
    def asks_for_credential(self) -> bool:
        is_form = bool(self.fields) and classify("\n".join(self.text), None) is ScreenType.CREDENTIAL
        return self.has_credential_field or is_form


@dataclass(frozen=True)
class Reading:
    """All the frames of a tab, the page first."""

    frames: list[Frame]

    @property
    def page(self) -> Frame:
        return self.frames[0]

    @property
    def origin(self) -> str | None:
        return origin_of(self.page.origin)

    @cached_property
    def in_view(self) -> list[Frame]:
        places = {"", *(place for frame in self.frames for place in frame.frames)}
        return [frame for frame in self.frames if frame.place in places]

    @cached_property
    def _takers(self) -> set[object]:
        """What could take input: the page, and each field by its frame's origin."""
        return {self.page.document, *((frame.origin, field) for frame in self.frames for field in frame.fields)}

    @cached_property
    def _shown(self) -> set[str]:
        # Without their numbers, a clock and a counter show nothing new.
        return {_NUMBER.sub("0", one) for frame in self.in_view for one in frame.text + frame.pictures}

    def has_new_field(self, earlier: "Reading") -> bool:
        """Whether input could now go where it could not before. On another page, all of it would."""
        return not self._takers <= earlier._takers

    def has_anything_new(self, earlier: "Reading") -> bool:
        has_new_choice = self.page.choice != earlier.page.choice
        return self.has_new_field(earlier) or has_new_choice or not self._shown <= earlier._shown

    def has_same_focus(self, earlier: "Reading") -> bool:
        focus = {frame.document: frame.focus for frame in earlier.frames}
        return all(focus.get(frame.document, frame.focus) == frame.focus for frame in self.frames)


@dataclass(frozen=True)
class Screen:
    reading: Reading
    png: bytes

    @cached_property
    def image(self) -> Image.Image:
        return decode(BytesIO(self.png), "Chromium's screenshot")

    def differs_in_pixels(self, earlier: "Screen") -> bool:
        if self.png == earlier.png:
            return False
        if self.image.size != earlier.image.size:
            return True
        difference = ImageChops.difference(self.image, earlier.image)
        changed = difference.crop(difference.getbbox()).point(lambda level: 255 * (level >= _CHANGED_LEVELS))
        return sum(changed.convert("L").histogram()[1:]) > _CHANGED_SHARE * self.image.width * self.image.height

    def for_log(self) -> ShownScreen:
        frames = self.reading.in_view
        page = LoggedPage(
            screen_text="\n".join(line for frame in frames for line in frame.text),
            password_field=any(frame.password_field for frame in frames),
            origin=self.reading.origin,
        )
        return ShownScreen(self.image, self.png, page)
