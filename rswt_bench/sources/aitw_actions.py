"""Android in the Wild's actions, which all of its redistributions share."""

import math
from collections.abc import Sequence

from ..data.action import Action
from ..utils.reporting import Skips
from .gestures import swipe

SOURCE = "aitw"
_TYPE, _GESTURE = 3, 4
_KEYS = {5: "back", 6: "home", 7: "enter"}
_TASK_ENDED = {10, 11}
# The data set's own rule, in fractions of the screen.
_LONGEST_TAP = 0.04
# Some copies hold a point in 32 bits and others in 64. Rounded, they agree.
_DECIMALS = 6


def aitw_action(
    code: int, touch_yx: Sequence[float], lift_yx: Sequence[float], text: str, place: str, skips: Skips
) -> Action | None:
    """The action. None where the step only ends the task, or is counted in `skips`."""
    if code in _TASK_ENDED:
        return None
    if code in _KEYS:
        return Action("key", text=_KEYS[code])
    if code == _TYPE:
        return Action("type_text", text=text)
    if code != _GESTURE:
        skips.add(f"unknown action type {code}", place)
        return None
    values = [round(value, _DECIMALS) for value in (*touch_yx, *lift_yx)]
    if len(touch_yx) != 2 or len(lift_yx) != 2 or not all(0 <= value <= 1 for value in values):
        skips.add("point outside the screen", place)
        return None
    y, x, y2, x2 = values
    if math.hypot(x2 - x, y2 - y) <= _LONGEST_TAP:
        return Action("tap", x, y)
    return swipe((x, y), (x2, y2))


def package_of(activity: str | None) -> str | None:
    """The app that `current_activity` names. It can be off by a step: it has named Chrome on the launcher."""
    package = (activity or "").partition("/")[0].strip()
    return package if "." in package else None
