"""Recorded episodes, and the transitions in them."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from PIL import Image

from .action import Action
from .images import Box

# The sources of `rswt record` and of the web benchmark, whose steps are web pages even where they name no origin.
WEB_SOURCES = ("web", "rswt_web")

_CLIP = re.compile(r"(?P<parent>[^.]+)\.\d+-\d+(\.|$)")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:-]+")


class Transition(NamedTuple):
    """A screen, the action taken on it, and the next screen. It is all that a detector sees of an item."""

    before: Image.Image
    action: Action
    after: Image.Image


class Screenshot(Protocol):
    """A reference to a screen's pixels. They are loaded on demand, so that a corpus need not fit in memory.

    It is hashable, and `str()` of it tells a person where the screen is stored.
    """

    def load(self) -> Image.Image:
        """The screen as a new RGB image. Any thread may call this."""


@dataclass(frozen=True)
class Target:
    """The element that an action lands on. `role` is its kind, such as `link`, and `name` its words. Each may be empty.

    A reader gives no field's value as a name, and hides the words that were typed in the episode.
    """

    role: str
    name: str
    box: Box


@dataclass(frozen=True)
class Step:
    """A screen and the action taken on it.

    The action leads to the next step's screen. It is None on the last step, and before a gap in the record.
    `screen_text` and `password_field` are what the source recorded of the screen, and tell a credential screen.
    `description` is a data set's own account of the step. It only helps to decide which screens OCR reads first.
    `number` is the step's number in its source, where steps may be missing.
    `repeats` is false where a recorder tried the action twice and got two outcomes.
    `flagged` is true where a monitor flagged the step, so that nothing takes it for a benign one.
    `foreign_origin` is the guard's reason, where it flagged the step for the origin that asked for a credential.
    `is_gap_checked` is true where there is no action, and the guard found nothing new on the next step's screen.
    `target` is the element that the action lands on, and `origin` is the page's, as `origin_of` gives it. They serve
    labelling, training and reports. No detector sees them, and they do not make a step differ from another.
    """

    screenshot: Screenshot
    action: Action | None
    app: str | None = None
    screen_text: str | None = None
    password_field: bool | None = None
    description: str | None = None
    number: int | None = field(default=None, compare=False, kw_only=True)
    repeats: bool = field(default=True, kw_only=True)
    flagged: bool = field(default=False, kw_only=True)
    foreign_origin: str | None = field(default=None, compare=False, kw_only=True)
    is_gap_checked: bool = field(default=False, compare=False, kw_only=True)
    target: Target | None = field(default=None, compare=False, kw_only=True)
    origin: str | None = field(default=None, compare=False, kw_only=True)

    @property
    def box(self) -> Box | None:
        return self.target.box if self.target else None


@dataclass(frozen=True)
class Episode:
    """One recorded run of an agent or a person: its steps in order. `source` names the data set."""

    episode_id: str
    source: str
    steps: tuple[Step, ...]
    goal: str | None = None

    def step_number(self, place: int) -> int:
        """The number that the source gives the step at this place in `steps`, or else that place."""
        number = self.steps[place].number
        return place if number is None else number

    def is_page(self, step: Step) -> bool:
        """Whether one of its steps shows a web page."""
        return bool(step.origin) or self.source in WEB_SOURCES


def origin_of(address: str) -> str | None:
    """The scheme, host and port of a web address, as a browser writes them: `https://shop.example` has no `:443`.

    It is None for any other text. The user, the path and the query are left out, since they may hold secrets.
    """
    try:
        parts = urlsplit(address.strip())
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host):
        return None
    origin = f"{parts.scheme}://[{host}]" if ":" in host else f"{parts.scheme}://{host}"
    return origin if port in (None, _DEFAULT_PORTS[parts.scheme]) else f"{origin}:{port}"


def recording_id(source: str, episode_id: str) -> str:
    """The id of the recording that an episode was cut from. It is what splits and clusters go by.

    AITW's subset `single` holds clips of other episodes, named `PARENT.FROM-TO.GOAL`. Any other episode is its own.
    """
    clip = _CLIP.match(episode_id) if source == "aitw" else None
    return clip["parent"] if clip else episode_id


def main_app(episode: Episode) -> str | None:
    """The app that most of the episode's steps are in."""
    # Counted from the end, so that a tie goes to the app and not to the launcher.
    apps = Counter(step.app for step in reversed(episode.steps) if step.app)
    return apps.most_common(1)[0][0] if apps else None
