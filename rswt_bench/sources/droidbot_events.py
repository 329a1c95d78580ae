"""The events of a DroidBot run, as actions."""

import re

from pydantic import BaseModel

from ..data.action import Action, ActionType
from .droidbot_states import State, ViewRecord
from .gestures import Point, UnusableAction, finger_for_scroll, fractions, swipe, unknown
from .views import is_on_screen

_TOUCHES: dict[str, ActionType] = {"touch": "tap", "select": "tap", "unselect": "tap", "long_touch": "long_press"}
_LAUNCH = re.compile(r"am start (?:(?:--start-profiler \S+|--sampling \d+|-n) +)*(\w+(?:\.\w+)+)(?:/\S+)?")


class Event(BaseModel):
    event_type: str
    x: float | None = None
    y: float | None = None
    view: ViewRecord | None = None
    start_x: float | None = None
    start_y: float | None = None
    start_view: ViewRecord | None = None
    end_x: float | None = None
    end_y: float | None = None
    end_view: ViewRecord | None = None
    direction: str | None = None
    text: str | None = None
    name: str | int | None = None
    intent: str | None = None

    @property
    def stops_app(self) -> bool:
        return self.event_type == "kill_app" or (self.intent or "").startswith("am force-stop")


def action_of(event: Event, state: State) -> Action:
    kind = event.event_type
    if kind == "key" and event.name:
        name = str(event.name).lower().removeprefix("keycode_")
        return Action("key", text="recents" if name == "app_switch" else name)
    if kind == "intent":
        if launch := _LAUNCH.fullmatch((event.intent or "").strip()):
            return Action("open_app", text=launch[1])
        raise UnusableAction("intent that opens no app")
    if kind == "swipe":
        start = _needed(_point(event.start_x, event.start_y, event.start_view, state))
        return swipe(start, _needed(_point(event.end_x, event.end_y, event.end_view, state)))
    if kind not in (*_TOUCHES, "set_text", "scroll"):
        raise unknown("action type", kind)
    point = _point(event.x, event.y, event.view, state)
    if kind in _TOUCHES:
        return Action(_TOUCHES[kind], *_needed(point))
    x, y = point or (None, None)
    if kind == "set_text":
        return Action("type_text", x, y, text=event.text or "")
    # DroidBot moves the finger only for a direction in capitals. For any other it presses one spot.
    if event.direction and not event.direction.isupper():
        raise UnusableAction("scroll that DroidBot sent as a press")
    return Action("scroll", x, y, direction=finger_for_scroll(event.direction))


def _point(x: float | None, y: float | None, view: ViewRecord | None, state: State) -> Point | None:
    """DroidBot takes the view's centre unless it has two coordinates other than zero."""
    if view is None or (x and y):
        return None if x is None or y is None else fractions((x, y), state.size)
    if not is_on_screen(view.box, state.size):
        raise UnusableAction("point outside the screen")
    # A state's name ignores where its views lie, so on a later visit they can be elsewhere than in its screenshot.
    if view.box not in state.boxes:
        raise UnusableAction("target that the saved screenshot does not show")
    left, top, right, bottom = view.box
    return fractions(((left + right) / 2, (top + bottom) / 2), state.size)


def _needed(point: Point | None) -> Point:
    if point is None:
        raise UnusableAction("action without its point")
    return point
