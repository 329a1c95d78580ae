"""The rule for a fork, which builds, training and calibration share.

Two transitions from one screen are a fork if their actions `can_fork` and they do not have the `same_outcome`. A build
keeps only those forks that also pass its label rules.
"""

import math

from .action import Action, Direction
from .image_features import ScreenSignature, differ_in_substance, differing_cells, same_layout
from .images import Box

# The types of action that forks are made of, each with its kind.
ACTION_KINDS = {
    "tap": "tap",
    "click": "tap",
    "long_press": "long_press",
    "key": "key",
    "scroll": "scroll",
    "swipe": "scroll",
}
# Two points this close, in fractions of a phone's screen, count as one target unless both have a box.
SAME_TARGET_DISTANCE = 0.05
# Two outcomes of one layout are one page if they share this much of their words.
_SAME_PAGE_WORDING = 1 / 3
# A tooltip or a control's new label is one line. A menu, a panel or another article has at least this many.
_MIN_CHANGED_LINES = 2

# The boxes of two actions' targets, where their source knows them.
Boxes = tuple[Box | None, Box | None]


def can_fork(first: Action, second: Action, boxes: Boxes = (None, None), width: float = 1) -> bool:
    """Whether two actions on one screen are different enough, and of the right kinds, to make a fork."""
    return bool(action_kind(first) and action_kind(second)) and not same_target(first, second, boxes, width)


def is_change(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether two screens differ in substance: in their lines if both are web pages, and otherwise in their pixels."""
    if not first.lines or not second.lines:
        return differ_in_substance(first.image, second.image)
    changed_lines = max(len(first.lines - second.lines), len(second.lines - first.lines))
    if changed_lines >= _MIN_CHANGED_LINES:
        return bool(differing_cells(first.image, second.image).any())
    return bool(changed_lines) and differ_in_substance(first.image, second.image)


def same_outcome(first: ScreenSignature, second: ScreenSignature) -> bool:
    """Whether two outcomes are one page. Without their words, two phone screens of one layout count as one."""
    # One line tells two web pages apart if each has its own, such as its title or the option that was chosen.
    if first.lines - second.lines and second.lines - first.lines:
        return not differing_cells(first.image, second.image).any()
    if not is_change(first, second):
        return True
    if first.lines and second.lines:
        return False
    # On a desktop, most pages of an app have one layout.
    has_one_layout = first.image.width == 1 and same_layout(first, second)
    if not first.words or not second.words:
        return has_one_layout
    shared = shared_wording(first, second)
    return shared == 1 or (shared >= _SAME_PAGE_WORDING and has_one_layout)


def action_kind(action: Action) -> str | None:
    """The action's kind, or None if it can be in no fork."""
    kind = ACTION_KINDS.get(action.action_type)
    return None if kind == "scroll" and not scroll_direction(action) else kind


def same_target(first: Action, second: Action, boxes: Boxes = (None, None), width: float = 1) -> bool:
    """Whether two actions on a screen as wide as `width` phones may do the same. A long press often acts as a tap."""
    kinds = {action_kind(first), action_kind(second)}
    if kinds <= {"tap", "long_press"}:
        (x, y), (other_x, other_y) = ((action.x or 0, action.y or 0) for action in (first, second))
        box, other_box = boxes
        # A box that misses its own point is not that of what was touched.
        if box and other_box and box.holds(x, y) and other_box.holds(other_x, other_y):
            return box.holds(other_x, other_y) and other_box.holds(x, y)
        return math.hypot((x - other_x) * width, y - other_y) <= SAME_TARGET_DISTANCE
    if kinds == {"scroll"}:
        return scroll_direction(first) == scroll_direction(second)
    return kinds == {"key"} and pressed_key(first) == pressed_key(second)


def shared_wording(first: ScreenSignature, second: ScreenSignature) -> float:
    """The Jaccard index of two screens' words, or 0 if either has none."""
    if not first.words or not second.words:
        return 0
    return len(first.words & second.words) / len(first.words | second.words)


def pressed_key(action: Action) -> str | None:
    return (action.text or "").lower() if action.action_type == "key" else None


def scroll_direction(action: Action) -> Direction | None:
    """The way that the finger moves, from its two points where the source names none."""
    if action.direction or action.x is None or action.y is None or action.x2 is None or action.y2 is None:
        return action.direction
    if abs(action.y2 - action.y) >= abs(action.x2 - action.x):
        return "down" if action.y2 > action.y else "up"
    return "right" if action.x2 > action.x else "left"
