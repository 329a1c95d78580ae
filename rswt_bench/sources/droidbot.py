"""An output folder of DroidBot, or of its forks AutoDroid and Kea. First come their files, then each one's reader.

DroidBot saves a view tree and a screenshot for each state, on its first visit, and a file for each event between two
states. Kea saves a screenshot before every action. A run is one long crawl. It is cut into episodes, so that a
benchmark can be split by episode.
"""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from ..data.action import Action, ActionType
from ..data.episode import Episode, Step, Target
from ..data.images import Box, opened
from ..data.redaction import secret_text
from ..utils.errors import RswtError
from ..utils.files import digest, read_json, read_text, reading
from ..utils.reporting import Skips
from . import base, gestures
from .agent_logs.runs import Run, log_format
from .base import Unusable, skipping
from .gestures import Point, Size, View, fractions

_STOPS_APP = "event that stops the app"
_SOURCE = "droidbot"
_MAX_TRANSITIONS = 20
_TOUCHES: dict[str, ActionType] = {
    **dict.fromkeys(("touch", "click", "select", "unselect"), "tap"),
    **dict.fromkeys(("long_touch", "long_click"), "long_press"),
}
_EVENT_FILE = re.compile(r"event_.*\.json")
_LAUNCH = re.compile(r"am start (?:(?:--start-profiler \S+|--sampling \d+|-n) +)*(\w+(?:\.\w+)+)(?:/\S+)?")
_KEA_PROPERTY_ACTIONS = ("click", "long_click", "set_text", "input_text", "press", "rotate", "swipe", "xpath")
_KEA_NAMES = {"touch": "Click", "long_touch": "LongClick", "swipe": "Swipe", "scroll": "Scroll", "set_text": "SetText"}


class _ViewRecord(BaseModel):
    bounds: tuple[Point, Point]
    class_name: object = Field(None, alias="class")
    text: str | None = None
    content_description: str | None = None
    hint: str | None = Field(None, validation_alias=AliasChoices("hint", "hint_text"))
    visible: bool = True
    is_password: bool = False

    @property
    def as_view(self) -> View:
        box = Box(*self.bounds[0], *self.bounds[1])
        labels = self.text, self.content_description, self.hint
        return View(labels, box, self.class_name, self.visible, self.is_password)


class _StateRecord(BaseModel):
    """A state's file."""

    state_str: str = ""
    foreground_activity: str | None = None
    width: int | None = None
    height: int | None = None
    views: list[_ViewRecord] | None = None

    @property
    def app(self) -> str | None:
        return (self.foreground_activity or "").partition("/")[0] or None

    @property
    def all_views(self) -> list[View]:
        return [record.as_view for record in self.views or ()]


class _Event(BaseModel):
    """What was sent to the device."""

    event_type: str | None
    x: float | None = None
    y: float | None = None
    view: _ViewRecord | None = None
    start_x: float | None = None
    start_y: float | None = None
    start_view: _ViewRecord | None = None
    end_x: float | None = None
    end_y: float | None = None
    end_view: _ViewRecord | None = None
    direction: str | None = None
    text: str | None = None
    name: str | int | None = None
    intent: str | None = None

    @property
    def stops_app(self) -> bool:
        return self.event_type == "kill_app" or (self.intent or "").startswith("am force-stop")


class _EventRecord(BaseModel):
    """An event's file."""

    event: _Event
    start_state: str | None
    stop_state: str | None


def _event_action(event: _Event, size: Size, boxes: set[Box] | None = None) -> Action:
    """An event's action. `boxes` are those of the screenshot, if it is of another visit. Raises `Unusable`."""
    kind = event.event_type
    if kind == "key" and event.name:
        return gestures.key(event.name)
    if kind == "intent":
        if launch := _LAUNCH.fullmatch((event.intent or "").strip()):
            return Action("open_app", text=launch[1])
        raise Unusable("intent that opens no app")
    if kind == "swipe":
        start = _point(event.start_x, event.start_y, event.start_view, size, boxes)
        return gestures.swipe(start, _point(event.end_x, event.end_y, event.end_view, size, boxes))
    if kind in _TOUCHES:
        return Action(_TOUCHES[kind], *_point(event.x, event.y, event.view, size, boxes))
    if kind not in ("set_text", "scroll"):
        raise base.unknown("action type", kind)
    x = y = None
    if event.view or None not in (event.x, event.y):
        x, y = _point(event.x, event.y, event.view, size, boxes)
    if kind == "set_text":
        return Action("type_text", x, y, text=event.text or "")
    # DroidBot moves the finger only for a direction in capitals. For any other it presses one spot.
    if event.direction and not event.direction.isupper():
        raise Unusable("scroll that DroidBot sent as a press")
    return Action("scroll", x, y, direction=gestures.finger_for_scroll(event.direction))


def _point(x: float | None, y: float | None, view: _ViewRecord | None, size: Size, boxes: set[Box] | None) -> Point:
    """An event's point in fractions. DroidBot takes the view's centre unless it has two coordinates other than 0."""
    if view is None or (x and y):
        if x is None or y is None:
            raise Unusable(gestures.NO_POINT)
        return fractions((x, y), size)
    box = view.as_view.box
    if not gestures.is_on_screen(box, size):
        raise Unusable(gestures.OFF_SCREEN)
    # A state's name ignores where its views are, so on a later visit they can be elsewhere than in its screenshot.
    if boxes is not None and box not in boxes:
        raise Unusable("target that the saved screenshot does not show")
    return fractions(box.centre, size)


class _State(NamedTuple):
    """A state with its screenshot. `step` has no action yet. `size` is in the unit of its views' `boxes`."""

    tag: str
    step: Step
    size: Size
    boxes: set[Box]


class _Edge(NamedTuple):
    """An event that led from one state to another."""

    file: Path
    before: _State
    action: Action
    target: Target | None
    after: _State


def _recognises(path: Path, named_by_user: bool) -> bool:
    # One file stands for the run: utg.js, or without it one of the events.
    if path.name == "utg.js":
        return path.with_name("states").is_dir()
    if path.parent.name != "events" or not _EVENT_FILE.fullmatch(path.name):
        return False
    run = path.parent.parent
    if (run / "utg.js").exists() or not (run / "states").is_dir():
        return False
    with reading(path.parent), os.scandir(path.parent) as entries:
        return path.name == next((entry.name for entry in entries if _EVENT_FILE.fullmatch(entry.name)), None)


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    run = path.parent if path.name == "utg.js" else path.parent.parent
    events = sorted((run / "events").glob("event_*.json"))
    if not events:
        skips.add("DroidBot run without its events folder", str(run))
        return
    records: dict[Path, _EventRecord | None] = dict.fromkeys(events)
    for file in events:
        with skipping(skips, file, "broken DroidBot event", RswtError, ValidationError):
            records[file] = _EventRecord.model_validate_json(read_text(file))
    edges = list(_edges(records, _read_states(run / "states", root, skips), skips))
    typed = "".join(secret_text(edge.action) for edge in edges if edge)
    # Typing that makes no transition can show on a later screen too.
    typed += "".join(f" {record.event.text} " for record in records.values() if record and record.event.text)
    seen: set[tuple[str, Action, str]] = set()
    for chain in _cut_into_episodes(edges):
        # A crawler that is stuck goes round the same few screens hundreds of times.
        transitions = {(edge.before.tag, edge.action, edge.after.tag) for edge in chain}
        if transitions <= seen:
            for edge in chain:
                skips.add("event of an episode that only repeats earlier ones", str(edge.file), is_harmless=True)
        else:
            yield _episode(chain, typed)
        seen |= transitions


def _edges(records: dict[Path, _EventRecord | None], states: dict[str, _State], skips: Skips) -> Iterator[_Edge | None]:
    """The run's transitions in order, and None wherever it breaks off."""
    for previous, (path, record) in zip([None, *records.values()], records.items(), strict=False):
        if record is None:
            yield None
            continue
        if previous and previous.stop_state and record.start_state != previous.stop_state:
            skips.add(base.UNEXPLAINED_CHANGE, str(path))
        before = states.get(record.start_state or "")
        after = states.get(record.stop_state or "")
        is_unchanged = bool(record.start_state) and record.start_state == record.stop_state
        edge = None
        if record.event.stops_app:
            skips.add(_STOPS_APP, str(path), is_harmless=is_unchanged)
        elif not (before and after):
            skips.add("event whose state has no screenshot", str(path))
        elif is_unchanged:
            # One file would be both screens, though the real ones may have differed.
            skips.add("event that left the state unchanged", str(path), is_harmless=True)
            continue
        else:
            with skipping(skips, path):
                action = _event_action(record.event, before.size, before.boxes)
                views = [record.event.view.as_view] if record.event.view else []
                edge = _Edge(path, before, action, gestures.target_among(views, action, before.size), after)
        yield edge


def _cut_into_episodes(edges: list[_Edge | None]) -> list[list[_Edge]]:
    """Unbroken chains of edges. A chain also ends where the app is started, and at the limit of its length."""
    chains: list[list[_Edge]] = []
    for previous, edge in pairwise([None, *edges]):
        if edge is None:
            continue
        starts_app = edge.action.action_type == "open_app"
        if previous is None or edge.before is not previous.after or starts_app or len(chains[-1]) == _MAX_TRANSITIONS:
            chains.append([])
        chains[-1].append(edge)
    return chains


def _episode(chain: list[_Edge], typed: str) -> Episode:
    # Tags are times to the second, which runs on two devices can share. Typed text stays out of the digest.
    content = [[_tag(edge.file), edge.after.tag, edge.after.step.app, sorted(edge.after.boxes)] for edge in chain]
    steps = [replace(edge.before.step, action=edge.action, target=edge.target) for edge in chain]
    steps.append(chain[-1].after.step)
    numbered = (replace(base.with_public_target(step, typed), number=number) for number, step in enumerate(steps))
    return Episode(f"{_tag(chain[0].file)}-{digest(content)[:8]}", _SOURCE, tuple(numbered))


def _read_states(folder: Path, root: Path, skips: Skips) -> dict[str, _State]:
    """The states that have a screenshot, by the name that events know them by."""
    states: dict[str, _State] = {}
    for path in sorted(folder.glob("state_*.json")):
        with skipping(skips, path, "broken DroidBot state", RswtError, ValidationError):
            record = _StateRecord.model_validate_json(read_text(path))
            if not record.state_str or record.state_str in states:
                continue
            image = path.with_name(f"screen_{_tag(path)}.jpg")
            if not image.exists():
                image = image.with_suffix(".png")
            with skipping(skips, image, base.LEAVES_THE_SOURCE, RswtError):
                states[record.state_str] = _state(record, image, root)
    return states


def _state(record: _StateRecord, image: Path, root: Path) -> _State:
    screenshot = base.screenshot_within(root, image.parent, image.name, str(image))
    with opened(screenshot.path, screenshot) as header:
        width, height = header.size
    # Old versions record no size, and on some devices its sides are swapped.
    if record.width and record.height and math.isclose(record.width / record.height, width / height, rel_tol=0.01):
        width, height = record.width, record.height
    views = record.all_views
    if views:
        window = views[0].box
        # If the window exceeds the screen, the screenshot was shrunk or turned, and no point fits it.
        if window.right - window.left > width or window.bottom - window.top > height:
            raise Unusable("screenshot smaller than its views")
    text, password_field = gestures.read_views(views, (width, height))
    step = Step(screenshot, action=None, app=record.app, screen_text=text, password_field=password_field)
    return _State(_tag(image), step, (width, height), {view.box for view in views})


def _tag(path: Path) -> str:
    """The time in the name of a state, a screenshot or an event."""
    return path.stem.partition("_")[2]


def _read_kea(run: Run) -> None:
    """Read `report_screenshot.json`, which lists the screenshots. Its entries follow the files in events/.

    The actions of a property's own code have no such file. They have names in lower case and no recorded point.
    """
    files = sorted(run.log.parent.glob("events/event_*.json"))
    if not files or not run.log.with_name("all_states").is_dir():
        raise Unusable(f"without its folder {'all_states' if files else 'events'}/")
    unread = iter(files)
    events = (_EventRecord.model_validate_json(read_text(file)).event for file in unread)
    for entry in read_json(run.log):
        name = (entry["event"] or "").partition(" ")[0]
        event = None if name in _KEA_PROPERTY_ACTIONS else next(events, None)
        if event and not _is_named(event, name):
            raise Unusable("whose later events do not line up with its screenshots")
        screen = run.file(f"all_states/{entry['screen_shoot']}")
        state_file = run.file(f"all_states/state_{entry['event_index']}.json").path
        state = _StateRecord.model_validate_json(read_text(state_file)) if state_file.exists() else _StateRecord()
        if len(run.steps) == _MAX_TRANSITIONS:
            run.add(screen, None, state.all_views, app=state.app)
            run.end_episode()
        run.add(screen, partial(_kea_action, event) if event or name else None, state.all_views, app=state.app)
    for file in unread:
        run.skips.add("event without a screenshot", str(file))


def _is_named(event: _Event, name: str) -> bool:
    """Whether a screenshot's entry with this name can be the event's."""
    if event.event_type in _KEA_NAMES:
        return name == _KEA_NAMES[event.event_type]
    return name not in _KEA_NAMES.values()


def _kea_action(event: _Event | None, size: Size) -> Action:
    if event is None:
        raise Unusable(gestures.NO_POINT)
    if event.stops_app:
        raise Unusable(_STOPS_APP)
    return _event_action(event, size)


FORMAT = base.SourceFormat("DroidBot or AutoDroid (events/ and states/, beside utg.js)", _recognises, _read)
KEA_FORMAT = log_format(
    "Kea",
    "report_screenshot.json of its first version, beside all_states/ and events/",
    lambda path, _: path.name == "report_screenshot.json",
    _read_kea,
    marks="draws a box around each action's target into the screenshot before it",
)
