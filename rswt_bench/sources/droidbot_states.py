"""The screens of a DroidBot run. It saves one view tree and one screenshot for each state, on its first visit."""

import math
from dataclasses import dataclass
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from ..data.episode import Step
from ..data.images import UnusableScreen, opened
from ..utils.errors import RswtError
from ..utils.files import read_text
from ..utils.reporting import Skips
from .gestures import Point, Size
from .paths import screenshot_within
from .views import Box, View, read_views


class ViewRecord(BaseModel):
    bounds: tuple[Point, Point]
    text: str | None = None
    content_description: str | None = None
    hint: str | None = Field(None, validation_alias=AliasChoices("hint", "hint_text"))
    visible: bool = True
    is_password: bool = False

    @property
    def box(self) -> Box:
        return *self.bounds[0], *self.bounds[1]


class _StateRecord(BaseModel):
    state_str: str
    foreground_activity: str | None = None
    width: int | None = None
    height: int | None = None
    views: list[ViewRecord] | None = None


@dataclass(frozen=True)
class State:
    """`step` has no action yet. `size` is in the unit of `boxes`, which are those of all its views."""

    tag: str
    step: Step
    size: Size
    boxes: frozenset[Box]


def read_states(folder: Path, root: Path, skips: Skips) -> dict[str, State]:
    """The states that have a screenshot, by the name that events know them by."""
    states: dict[str, State] = {}
    for path in sorted(folder.glob("state_*.json")):
        try:
            record = _StateRecord.model_validate_json(read_text(path))
        except (RswtError, ValidationError):
            skips.add("broken DroidBot state", str(path))
            continue
        if record.state_str not in states and (state := _state(record, path, root, skips)):
            states[record.state_str] = state
    return states


def _state(record: _StateRecord, path: Path, root: Path, skips: Skips) -> State | None:
    tag = path.stem.removeprefix("state_")
    image = path.with_name(f"screen_{tag}.jpg")
    if not image.exists():
        image = image.with_suffix(".png")
    try:
        screenshot = screenshot_within(root, image.parent, image.name, str(path))
        with opened(screenshot.path, screenshot) as header:
            size = _screen_size(record, header.size)
    except RswtError as error:
        skips.add(
            error.reason if isinstance(error, UnusableScreen) else "link that leaves the source folder", str(image)
        )
        return None
    views = [
        View((view.text, view.content_description, view.hint), view.box, view.visible, view.is_password)
        for view in record.views or ()
    ]
    if views and _is_larger(views[0].box, size):
        skips.add("screenshot smaller than its views", str(image))
        return None
    app = (record.foreground_activity or "").partition("/")[0] or None
    step = Step(screenshot, None, app, *read_views(views, size))
    return State(tag, step, size, frozenset(view.box for view in views))


def _screen_size(record: _StateRecord, image: Size) -> Size:
    """Old versions record no size, and on some devices DroidBot swaps its sides. Then the image's own is right."""
    if record.width and record.height and math.isclose(record.width / record.height, image[0] / image[1], rel_tol=0.01):
        return record.width, record.height
    return image


def _is_larger(window: Box, screen: Size) -> bool:
    """A sign that the screenshot was shrunk or turned, so that no point can be placed on it."""
    left, top, right, bottom = window
    return right - left > screen[0] or bottom - top > screen[1]
