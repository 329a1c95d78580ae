"""What pages are laid out on. It collects a screen's marks, its text and its controls."""

from random import Random
from typing import Literal, NamedTuple

from rswt_bench.data.action import ActionType, Direction

from .apps import App
from .colours import BLACK, Colour, mix
from .devices import WIDTH, Phone
from .drawing import VEIL_DARKNESS, Box, Icon, Mark, Photo, Rect, Text, Veil
from .lettering import shortened, text_width, wrapped
from .state import State, View
from .themes import Theme

MARGIN = 12
INNER = WIDTH - 2 * MARGIN
MIDDLE = WIDTH // 2

Align = Literal["left", "centre", "right"]
Tone = Literal["plain", "faint", "bold"]

_SMALLEST_TARGET = 14


class Control(NamedTuple):
    """Something that the user can do. Errands ask for it by `name`."""

    name: str
    outcome: State
    rect: Rect | None = None
    action_type: ActionType = "tap"
    text: str | None = None
    direction: Direction | None = None


class Canvas:
    def __init__(self, phone: Phone, app: App, state: State, minutes: int) -> None:
        self.phone, self.app, self.state = phone, app, state
        self.clock = f"{minutes // 60 % 24}:{minutes % 60:02}"
        self.top = phone.device.status_height
        self.bottom = phone.device.height - phone.device.navigation_height
        self.marks: list[Mark] = []
        self.controls: list[Control] = []
        self.password_field = False
        self._labels: list[Text] = []
        follows_system = app.pick("night mode", (True, True, False))
        self.start(app.theme.at_night() if phone.night_mode and follows_system else app.theme)

    def start(self, theme: Theme) -> None:
        """Begin an empty page in this theme. A bar whose colour is None lets the page show through."""
        self.theme = theme
        self.status_colour: Colour | None = theme.background
        self.navigation_colour: Colour | None = theme.background
        self.marks = [Box(Rect(0, 0, WIDTH, self.phone.device.height), theme.background)]

    @property
    def view(self) -> View:
        return self.state.view

    def rng(self, purpose: str) -> Random:
        """Randomness that comes out the same whenever the page is visited that day."""
        return Random(f"{self.app.seed}/{self.app.name}/{self.phone.day}/{purpose}")

    def screen_text(self) -> str:
        labels = sorted(self._labels, key=lambda label: (label.middle, label.left))
        return "\n".join(label.text for label in labels)

    def box(self, rect: Rect, colour: Colour, radius: int = 0, stroke: int = 0) -> None:
        if self._shows(rect):
            self.marks.append(Box(rect, colour, radius, stroke))

    def rule(self, y: int, margin: int = 0) -> None:
        self.box(Rect(margin, y, WIDTH - 2 * margin, 1), self.theme.line)

    def icon(self, name: str, x: int, y: int, size: int = 18, colour: Colour | None = None) -> None:
        self.marks.append(Icon(name, Rect.around(x, y, size), colour or self.theme.ink))

    def photo(self, rect: Rect, subject: str, seed: int, radius: int = 0) -> None:
        if self._shows(rect):
            self.marks.append(Photo(rect, subject, seed, radius))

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
        width: int = INNER,
        read: bool = True,
    ) -> Rect:
        """One line, with `y` through its middle. It is left out of the screen's text unless `read`."""
        text = shortened(text, size, bold, width)
        length = text_width(text, size, bold)
        left = x - {"left": 0, "centre": length // 2, "right": length}[align]
        rect, mark = Rect(left, y - 8, length, 16), Text(left, y, text, size, colour or self.theme.ink, bold)
        if self._shows(rect):
            self.marks.append(mark)
        if read and 0 <= y < self.bottom:
            self._labels.append(mark)
        return rect

    def paragraph(
        self, x: int, y: int, text: str, size: int = 11, tone: Tone = "plain", align: Align = "left", width: int = INNER
    ) -> int:
        """Wrapped text from `y` down, which counts as one element. Returns where it ends."""
        colour, bold = self.theme.faint if tone == "faint" else self.theme.ink, tone == "bold"
        pitch, shown = round(1.4 * size), []
        for line in wrapped(text, size, bold, width):
            self.text(x, y + pitch // 2, line, size, colour, bold=bold, align=align, width=width, read=False)
            if 0 <= y < self.bottom:
                shown.append(Text(x, y + pitch // 2, text, size, colour, bold))
            y += pitch
        self._labels += shown[:1]
        return y

    def tap(self, name: str, rect: Rect, outcome: State) -> None:
        self.offer(Control(name, outcome, rect))

    def offer(self, control: Control) -> None:
        if control.rect:
            rect = _between(control.rect, self.top, self.bottom)
            if rect.height < _SMALLEST_TARGET or rect.right > WIDTH:
                return
            control = control._replace(rect=rect)
        self.controls.append(control)

    def cover(self, top: int, bottom: int, colour: Colour) -> None:
        """A bar along the top or the bottom, which hides the text and the controls under it."""
        self.box(Rect(0, top, WIDTH, bottom - top), colour)
        self._labels = [label for label in self._labels if not top <= label.middle < bottom]
        free = (bottom, self.bottom) if top <= self.top else (self.top, top)
        controls, self.controls = self.controls, []
        for control in controls:
            self.offer(control._replace(rect=control.rect and _between(control.rect, *free)))

    def veil(self) -> None:
        """Dim the page for a window above it. As on Android, only that window can be read or touched."""
        self.marks.append(Veil())
        self._labels, self.controls = [], []
        self.status_colour, self.navigation_colour = (
            colour and mix(colour, BLACK, VEIL_DARKNESS) for colour in (self.status_colour, self.navigation_colour)
        )

    def _shows(self, rect: Rect) -> bool:
        return rect.bottom > 0 and rect.y < self.phone.device.height


def _between(rect: Rect, top: int, bottom: int) -> Rect:
    y = max(rect.y, top)
    return Rect(rect.x, y, rect.width, min(rect.bottom, bottom) - y)
