"""AndroidControl as Google ships it: gzip TFRecords, one record an episode."""

import re
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..data.action import Action
from ..data.episode import Step
from ..data.images import EncodedScreen
from ..utils.reporting import Skips
from .accessibility_forest import read_forest
from .gestures import Size, UnusableAction, finger_for_scroll, touch, unknown
from .parts import LooseStep
from .tfrecord import RecordFile, has_any_key
from .views import read_views

LAYOUT = "AndroidControl's TFRecords (such as android_control-00000-of-00020)"
SOURCE = "android_control"
# gsutil adds the ending to a download that is not finished.
_NAME = re.compile(r"android_control-\d{5}-of-\d{5}(_\.gstmp)?")
_OWN_KEYS = (b"accessibility_trees", b"screenshot_widths", b"step_instructions")
_KEYS = {"navigate_back": "back", "navigate_home": "home"}


class _EpisodeRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode_id: tuple[str]
    goal: list[str] = []
    screenshots: list[bytes] = Field(min_length=1)
    screenshot_widths: list[int]
    screenshot_heights: list[int]
    accessibility_trees: list[bytes] = []
    actions: list[bytes] = []
    step_instructions: list[str] = []

    @property
    def lines_up(self) -> bool:
        """Otherwise nothing tells which screen an action or a tree belongs to."""
        trees = self.accessibility_trees or self.screenshots
        counts = {len(self.screenshots), len(self.screenshot_widths), len(self.screenshot_heights), len(trees)}
        return counts == {len(self.actions) + 1}


class _ActionRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    action_type: str
    x: float | None = None
    y: float | None = None
    direction: str | None = None
    text: str = ""
    app_name: str | None = None


def recognises(path: Path, named_by_user: bool) -> bool:
    return bool(_NAME.fullmatch(path.name)) or has_any_key(path, _OWN_KEYS, named_by_user)


def read(path: Path, root: Path, skips: Skips) -> Iterator["AndroidControlRecords"]:
    yield AndroidControlRecords(path.absolute())


class AndroidControlRecords(RecordFile):
    def steps(self, skips: Skips) -> Iterator[LooseStep]:
        for place, features in self.examples(skips):
            try:
                record = _EpisodeRecord.model_validate({name: list(values) for name, values in features.items()})
            except ValidationError:
                skips.add("record that is not an AndroidControl episode", place)
                continue
            if not record.lines_up:
                skips.add("episode whose screens and actions differ in number", place)
                continue
            goal, length = next(iter(record.goal), None), len(record.screenshots)
            for number in range(length):
                step = _step(record, number, f"{place}, step {number}", skips)
                yield LooseStep(SOURCE, record.episode_id[0], goal, number, length, step)


def _step(record: _EpisodeRecord, number: int, place: str, skips: Skips) -> Step:
    size = record.screenshot_widths[number], record.screenshot_heights[number]
    try:
        action = _action(record.actions[number], size) if number < len(record.actions) else None
    except UnusableAction as unusable:
        skips.add(str(unusable), place)
        action = None
    try:
        app, views = read_forest(record.accessibility_trees[number] if record.accessibility_trees else b"")
    except DecodeError:
        skips.add("broken accessibility tree", place)
        app, views = None, []
    description = record.step_instructions[number] if number < len(record.step_instructions) else None
    screenshot = EncodedScreen(place, record.screenshots[number])
    return Step(screenshot, action, app, *read_views(views, size), description or None)


def _action(written: bytes, size: Size) -> Action:
    try:
        record = _ActionRecord.model_validate_json(written)
    except ValidationError:
        raise UnusableAction("broken action") from None
    match kind := record.action_type:
        case "click" | "long_press":
            if record.x is None or record.y is None:
                raise UnusableAction("action without its point")
            return touch("tap" if kind == "click" else "long_press", (record.x, record.y), size)
        case "scroll":
            return Action("scroll", direction=finger_for_scroll(record.direction))
        case "input_text":
            return Action("type_text", text=record.text)
        case "open_app":
            return Action("open_app", text=record.app_name)
        case "wait":
            return Action("wait")
        case _ if kind in _KEYS:
            return Action("key", text=_KEYS[kind])
    raise unknown("action type", kind)
