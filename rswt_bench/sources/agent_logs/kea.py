"""Kea, a fork of DroidBot that saves a screenshot before every action.

`report_screenshot.json` lists the screenshots. Its entries follow the files in events/, except for the actions of a
property's own code, which have names in lower case and no recorded point.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...data.action import Action
from ...utils.files import read_json, read_text
from ..droidbot import STOPS_APP, Event, EventRecord, StateRecord, event_action
from ..gestures import Size, UnusableAction
from .runs import Run, UnusableRun, log_format

_MAX_TRANSITIONS = 20
_PROPERTY_ACTIONS = ("click", "long_click", "set_text", "input_text", "press", "rotate", "swipe", "xpath")
_EVENT_TYPES = {
    "Click": "touch",
    "LongClick": "long_touch",
    "Swipe": "swipe",
    "Scroll": "scroll",
    "SetText": "set_text",
}


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    files = sorted(path.parent.glob("events/event_*.json"))
    if not files or not path.with_name("all_states").is_dir():
        raise UnusableRun(f"without its folder {'all_states' if files else 'events'}/")
    unread = iter(files)
    events = (EventRecord.model_validate_json(read_text(file)).event for file in unread)
    run = new_run()
    for entry in read_json(path):
        name = (entry["event"] or "").partition(" ")[0]
        event = None if name in _PROPERTY_ACTIONS else next(events, None)
        if event and not _is_named(event, name):
            raise UnusableRun("whose later events do not line up with its screenshots")
        screen = run.file(f"all_states/{entry['screen_shoot']}")
        state_file = run.file(f"all_states/state_{entry['event_index']}.json").path
        state = StateRecord.model_validate_json(read_text(state_file)) if state_file.exists() else StateRecord()
        # A crawl is long, and is cut so that a benchmark can be split by episode.
        if len(run.steps) == _MAX_TRANSITIONS:
            run.add(screen, None, state.shown_views, state.app)
            run = new_run()
        run.add(screen, partial(_action, event) if event or name else None, state.shown_views, state.app)
    for file in unread:
        run.skips.add("event without a screenshot", str(file))


def _is_named(event: Event, name: str) -> bool:
    """Whether a screenshot's entry with this name can be the event's."""
    if name in _EVENT_TYPES:
        return event.event_type == _EVENT_TYPES[name]
    return event.event_type not in _EVENT_TYPES.values()


def _action(event: Event | None, size: Size) -> Action:
    if event is None:
        raise UnusableAction("action without its point")
    if event.stops_app:
        raise UnusableAction(STOPS_APP)
    return event_action(event, size)


FORMAT = log_format(
    "Kea",
    "report_screenshot.json of its first version, beside all_states/ and events/",
    lambda path, _: path.name == "report_screenshot.json",
    _read,
    marks="draws a box around each action's target into the screenshot before it",
)
