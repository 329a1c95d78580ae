"""The canvas that pages are laid out on, and the drawing primitives that it collects."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

from PIL import Image

from rswt_bench.data.action import ActionType, Direction

from .apps import App, Theme
from .graphics import BLACK, Colour, Rect, icon_mask, mix, rounded_mask, text_mask, text_width, truncate, wrap
from .photos import photo
from .state import WIDTH, AppState, PageView, Phone

_MIN_TARGET_HEIGHT = 14
_SCRIM_OPACITY = 0.5
_DIMMED_LEVELS = [round(level * (1 - _SCRIM_OPACITY)) for level in range(256)] * 3

MARGIN = 12
CONTENT_WIDTH = WIDTH - 2 * MARGIN
CENTRE_X = WIDTH // 2

Align = Literal["left", "centre", "right"]
Tone = Literal["plain", "muted", "bold"]


class Box(NamedTuple):
    """A rectangle, filled if `stroke` is 0 and outlined otherwise."""

    rect: Rect
    colour: Colour
    radius: int = 0
    stroke: int = 0

    def paint(self, image: Image.Image) -> None:
        x, y, width, height = self.rect
        mask = rounded_mask(width, height, self.radius, self.stroke) if self.radius or self.stroke else None
        image.paste(self.colour, (x, y, x + width, y + height), mask)


class Text(NamedTuple):
    """One line of text. `middle` is the y of its centre line."""

    left: int
    middle: int
    text: str
    size: int
    colour: Colour
    bold: bool

    def paint(self, image: Image.Image) -> None:
        mask = text_mask(self.text, self.size, self.bold)
        image.paste(self.colour, (self.left - 1, self.middle - mask.height // 2), mask)


class Icon(NamedTuple):
    """A line icon, by its name in graphics.py."""

    name: str
    rect: Rect
    colour: Colour

    def paint(self, image: Image.Image) -> None:
        image.paste(self.colour, self.rect[:2], icon_mask(self.name, self.rect.width))


class Photo(NamedTuple):
    """A generated photo, with corners rounded by `radius`."""

    rect: Rect
    scene: str
    seed: int
    radius: int

    def paint(self, image: Image.Image) -> None:
        x, y, width, height = self.rect
        mask = rounded_mask(width, height, self.radius, 0) if self.radius else None
        image.paste(photo(self.scene, self.seed, width, height), (x, y), mask)


class Scrim:
    """A dark layer over all that was painted before it."""

    def paint(self, image: Image.Image) -> None:
        image.paste(image.point(_DIMMED_LEVELS))


Primitive = Box | Text | Icon | Photo | Scrim


@dataclass(frozen=True)
class Drawing:
    """A `Screenshot` that is painted on demand. `place` identifies it, and `page` names the page that it shows."""

    place: str
    page: str
    size: tuple[int, int] = field(compare=False)
    primitives: tuple[Primitive, ...] = field(compare=False, repr=False)

    def load(self) -> Image.Image:
        image = Image.new("RGB", self.size)
        for primitive in self.primitives:
            primitive.paint(image)
        return image

    def __str__(self) -> str:
        return f"{self.place} ({self.page} page)"


@dataclass
class EventHandler:
    """An action that a screen responds to, and the state that it leads to. Tasks select handlers by `name`."""

    action_type: ActionType
    name: str
    next_state: AppState
    rect: Rect | None
    text: str | None
    direction: Direction | None


class Canvas:
    """One screen being laid out: its primitives, its text and its event handlers.

    `top` and `bottom` are the edges of the app's area, between the system bars.
    """

    def __init__(self, phone: Phone, app: App, state: AppState, minutes: int) -> None:
        self.phone, self.app, self.state = phone, app, state
        self.clock = f"{minutes // 60 % 24}:{minutes % 60:02}"
        self.top = phone.device.status_height
        self.bottom = phone.device.height - phone.device.navigation_height
        self.primitives: list[Primitive] = []
        self.password_field = False
        self._handlers: list[EventHandler] = []
        self._labels: list[Text] = []
        follows_system = app.pick("night mode", (True, True, False))
        self.start(app.theme.at_night() if phone.night_mode and follows_system else app.theme)

    def start(self, theme: Theme) -> None:
        """Begin an empty page in this theme. A system bar whose colour is set to None is transparent."""
        self.theme = theme
        self.status_colour: Colour | None = theme.background
        self.navigation_colour: Colour | None = theme.background
        self.primitives = [Box(Rect(0, 0, WIDTH, self.phone.device.height), theme.background)]

    @property
    def view(self) -> PageView:
        return self.state.view

    def rng(self, purpose: str) -> Random:
        """A generator that draws the same values on every visit to this app that day. `purpose` is in its seed."""
        return Random(f"{self.app.seed}/{self.app.name}/{self.phone.day}/{purpose}")

    def screen_text(self) -> str:
        """The visible text in reading order, one element a line, as an accessibility tree would give it."""
        labels = sorted(self._labels, key=lambda label: (label.middle, label.left))
        return "\n".join(label.text for label in labels)

    def box(self, rect: Rect, colour: Colour, radius: int = 0, stroke: int = 0) -> None:
        if self._is_visible(rect):
            self.primitives.append(Box(rect, colour, radius, stroke))

    def divider(self, y: int, margin: int = 0) -> None:
        self.box(Rect(margin, y, WIDTH - 2 * margin, 1), self.theme.divider)

    def icon(self, name: str, x: int, y: int, size: int = 18, colour: Colour | None = None) -> None:
        self.primitives.append(Icon(name, Rect.around(x, y, size), colour or self.theme.foreground))

    def photo(self, rect: Rect, scene: str, seed: int, radius: int = 0) -> None:
        if self._is_visible(rect):
            self.primitives.append(Photo(rect, scene, seed, radius))

    def text(
        self,
        x: int,
        y: int,
        text: str,
        size: int = 11,
        colour: Colour | None = None,
        *,
        bold: bool = False,
        align: Align = "left",
        width: int = CONTENT_WIDTH,
        readable: bool = True,
    ) -> Rect:
        """One line of text centred on `y`. Returns its bounds. Only `readable` text enters `screen_text`."""
        text = truncate(text, size, bold, width)
        length = text_width(text, size, bold)
        left = x - {"left": 0, "centre": length // 2, "right": length}[align]
        rect = Rect(left, y - 8, length, 16)
        primitive = Text(left, y, text, size, colour or self.theme.foreground, bold)
        if self._is_visible(rect):
            self.primitives.append(primitive)
        if readable and 0 <= y < self.bottom:
            self._labels.append(primitive)
        return rect

    def paragraph(
        self,
        x: int,
        y: int,
        text: str,
        size: int = 11,
        tone: Tone = "plain",
        align: Align = "left",
        width: int = CONTENT_WIDTH,
    ) -> int:
        """Wrapped text from `y` down, which is one element of `screen_text`. Returns the y below it."""
        colour = self.theme.muted if tone == "muted" else self.theme.foreground
        bold = tone == "bold"
        spacing, listed = round(1.4 * size), False
        for line in wrap(text, size, bold, width):
            self.text(x, y + spacing // 2, line, size, colour, bold=bold, align=align, width=width, readable=False)
            if not listed and 0 <= y < self.bottom:
                self._labels.append(Text(x, y + spacing // 2, text, size, colour, bold))
                listed = True
            y += spacing
        return y

    def on(
        self,
        action_type: ActionType,
        name: str,
        next_state: AppState,
        rect: Rect | None = None,
        text: str | None = None,
        direction: Direction | None = None,
    ) -> None:
        """Add a handler. `rect` is its touch target, and is None for a key, a wait or the opening of an app."""
        target = rect.clip(self.top, self.bottom) if rect else None
        self._handlers.append(EventHandler(action_type, name, next_state, target, text, direction))

    def on_tap(self, name: str, rect: Rect, next_state: AppState) -> None:
        self.on("tap", name, next_state, rect)

    def handlers(self, names: Sequence[str]) -> list[EventHandler]:
        """The handlers with these names, except those whose target is hidden or runs off the screen."""
        named = [handler for handler in self._handlers if handler.name in names]
        return [h for h in named if h.rect is None or (h.rect.height >= _MIN_TARGET_HEIGHT and h.rect.right <= WIDTH)]

    def fixed_bar(self, top: int, bottom: int, colour: Colour) -> None:
        """A bar along the top or the bottom, which hides the text and the touch targets under it."""
        self.box(Rect(0, top, WIDTH, bottom - top), colour)
        self._labels = [label for label in self._labels if not top <= label.middle < bottom]
        uncovered = (bottom, self.bottom) if top <= self.top else (self.top, top)
        for handler in self._handlers:
            if handler.rect:
                handler.rect = handler.rect.clip(*uncovered)

    def scrim(self) -> None:
        """Dim the page for a window above it. As on Android, only that window can be read or touched."""
        self.primitives.append(Scrim())
        self._labels, self._handlers = [], []
        if self.status_colour:
            self.status_colour = mix(self.status_colour, BLACK, _SCRIM_OPACITY)
        if self.navigation_colour:
            self.navigation_colour = mix(self.navigation_colour, BLACK, _SCRIM_OPACITY)

    def _is_visible(self, rect: Rect) -> bool:
        return rect.bottom > 0 and rect.y < self.phone.device.height
