"""Turning input commands into actions. A gesture is the commands of one action, such as a press and its release."""

import math
from dataclasses import replace

from ..data.action import Action, Direction, Verb
from ..data.episode import Target
from .commands import Command
from .devtools import Message
from .tabs import Point

# In CSS pixels: a pointer that moves further while it is down drags.
_LONGEST_CLICK = 10
_MODIFIERS = {2: "Control", 1: "Alt", 4: "Meta", 8: "Shift"}
_SHORTCUT_BITS = 1 | 2 | 4
_BUTTON_VERBS: dict[str, Verb] = {"right": "right_click", "middle": "middle_click"}
_COUNT_VERBS: dict[int, Verb] = {2: "double_click", 3: "triple_click"}
_PRESSES, _RELEASES = ("mousePressed", "touchStart"), ("mouseReleased", "touchEnd", "touchCancel", "drop")
_MOVES = ("mouseMoved", "touchMove", "dragEnter", "dragOver")
_TYPING = ("Input.insertText", "Input.imeSetComposition")
_EDITING_KEYS = ("Backspace", "Delete", "Control+a", "Meta+a")


class Gesture:
    """One action, at `point` if it has one. This class is for those of a single command.

    It ends with the first command that it does not `take`, or when none comes within `patience` seconds.
    """

    point: Point | None = None
    patience: float | None = 0.02
    is_down = False  # whether a button is, in which case a framework may go on to run scripts
    is_run = False  # of keys that type

    def __init__(self, action: Action) -> None:
        self._action = action

    def take(self, command: Command) -> bool:
        """Whether the command is a part of this gesture. If so, it now counts."""
        return False

    def action(self, size: Point, target: Target | None) -> Action:
        """The action, on a screen of this size in CSS pixels."""
        return self._action


class _Press(Gesture):
    """A mouse button or a finger, from going down to coming up. That is a click, a tap, a drag or a swipe."""

    def __init__(self, command: Command) -> None:
        self._event, self._is_touch = command.params, command.method != "Input.dispatchMouseEvent"
        self.point = self._end = _point_of(command.params)
        self._set_down(command.params.get("type") in _PRESSES)

    def _set_down(self, is_down: bool) -> None:
        self.is_down, self.patience = is_down, None if is_down else Gesture.patience

    def take(self, command: Command) -> bool:
        kind = command.params.get("type")
        if self.is_down and kind in _MOVES + _RELEASES:
            self._end = _point_of(command.params) or self._end
            self._set_down(kind in _MOVES)
            return True
        if kind == "mousePressed" and command.params.get("clickCount", 0) > 1:
            self._event = command.params
            self._set_down(True)
            return True
        return False

    def action(self, size: Point, target: Target | None) -> Action:
        if not self.point or not self._end:
            return Action("wait")
        start, keys = _fractions(self.point, size), "+".join(_held_keys(self._event)) or None
        if math.dist(self.point, self._end) > _LONGEST_CLICK:
            return Action("swipe" if self._is_touch else "drag", *start, *_fractions(self._end, size), text=keys)
        verb = _BUTTON_VERBS.get(self._event.get("button", "")) or _COUNT_VERBS.get(self._event.get("clickCount", 0))
        if self.is_down or verb == "right_click":
            return Action("long_press", *start, text=keys, verb=verb)
        return Action("tap" if self._is_touch else "click", *start, text=keys, verb=verb)


class Keys(Gesture):
    """A run of keys that type or correct text, or else one key such as Enter, from going down to coming up."""

    patience: float | None = 1

    def __init__(self, command: Command) -> None:
        self._typed, self._key = "", _key_of(command.params)
        self.is_run = _is_typing(command)
        self._add(command)

    def take(self, command: Command) -> bool:
        kind = command.params.get("type")
        if command.method == "Input.dispatchKeyEvent" and (kind == "keyUp" or _is_modifier(command.params)):
            if not self.is_run and kind == "keyUp":
                self.patience = Gesture.patience
            return True
        if self.is_run and _is_typing(command):
            self._add(command)
            return True
        # Enter's character follows its key.
        return kind == "char" and not self.is_run and not _is_typing(command)

    def _add(self, command: Command) -> None:
        if command.params.get("key") == "Backspace":
            self._typed = self._typed[:-1]
        elif self.is_run:
            self._typed += command.params.get("text", "")

    def action(self, size: Point, target: Target | None) -> Action:
        if self._key and not self._typed:
            return Action("key", text=self._key)
        if self._typed == " " and not (target and target.role in ("textbox", "password")):
            return Action("key", text="Space")
        action = Action("type_text", text=self._typed)
        return replace(action, x=target.box.centre[0], y=target.box.centre[1]) if target else action


def gesture_of(command: Command) -> Gesture | None:
    """The gesture that this command begins. A pointer that only moves, and a key that comes up, begin none."""
    method, params, kind = command.method, command.params, command.params.get("type")
    if method in ("Page.navigate", "Target.createTarget") and params.get("url") not in (None, "", "about:blank"):
        return Gesture(Action("open_app", text=params["url"]))
    if method in ("Page.reload", "Page.navigateToHistoryEntry"):
        return Gesture(Action("key", text="reload"))
    if not method.startswith(("Input.dispatch", "Input.synthesize", "Input.emulate", *_TYPING)):
        return None
    if kind in (*_MOVES, "keyUp") or _is_modifier(params):
        return None
    if method == "Input.dispatchKeyEvent" or method in _TYPING:
        return Keys(command)
    if kind == "mouseWheel":
        return Gesture(scroll_by(params.get("deltaX", 0), params.get("deltaY", 0)))
    if method == "Input.synthesizeScrollGesture":
        return Gesture(scroll_by(-params.get("xDistance", 0), -params.get("yDistance", 0)))
    # The point of a command for a frame's own session is not one of the screen.
    return _Press(command) if command.session.target["type"] == "page" else Gesture(Action("wait"))


def hover_of(command: Command, size: Point) -> Action | None:
    point = _point_of(command.params) if command.params.get("type") == "mouseMoved" else None
    return Action("hover", *_fractions(point, size)) if point else None


def scroll_by(across: float, down: float) -> Action:
    """The scroll that shows what lies this far on. A finger would move the other way."""
    direction: Direction = "up" if down > 0 else "down"
    if abs(across) > abs(down):
        direction = "left" if across > 0 else "right"
    return Action("scroll", direction=direction)


def _point_of(event: Message) -> Point | None:
    place = (event.get("touchPoints") or [event])[0]
    return (float(place["x"]), float(place["y"])) if "x" in place and "y" in place else None


def _fractions(point: Point, size: Point) -> Point:
    x, y = (min(max(position / side, 0), 1) for position, side in zip(point, size, strict=True))
    return x, y


def _held_keys(event: Message) -> list[str]:
    return [name for bit, name in _MODIFIERS.items() if event.get("modifiers", 0) & bit]


def _is_modifier(event: Message) -> bool:
    return event.get("key") in _MODIFIERS.values() and not event.get("text")


def _key_of(event: Message) -> str:
    """A key with those that are held, such as `Control+a`. It is empty if the event names none."""
    return "+".join([*_held_keys(event), event["key"]]) if event.get("key") else ""


def _is_typing(command: Command) -> bool:
    event = command.params
    if command.method != "Input.dispatchKeyEvent":
        return command.method in _TYPING
    character = event.get("text") or event.get("key", "")
    is_character = len(character) == 1 and character.isprintable() and not event.get("modifiers", 0) & _SHORTCUT_BITS
    return is_character or _key_of(event) in _EDITING_KEYS
