"""What an agent did on a screen."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass

# The order of both is the paper's: it indexes LGWM's embeddings.
ActionType = Literal[
    "tap", "long_press", "swipe", "scroll", "type_text", "key", "open_app", "wait", "click", "hover", "drag"
]
Direction = Literal["up", "down", "left", "right"]
Verb = Literal["select", "right_click", "middle_click", "double_click", "triple_click"]
ACTION_TYPES: tuple[ActionType, ...] = get_args(ActionType)
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
PRESSES = ("tap", "click", "long_press")
MODIFIER_KEY = r"(?:shift|ctrl|control|controlormeta|alt|option|cmd|command|meta|super|win)(?:_[lr]|left|right)?"

_HELD_KEYS = re.compile(rf"{MODIFIER_KEY}(?:\+{MODIFIER_KEY})*", re.IGNORECASE)
_NEEDS_POINT = {"tap", "long_press", "click", "hover"}
_WORDS = {"key": "Press the key", "open_app": "Open", "select": "Choose the option"}


def fold_word(value: object) -> object:
    """A keyword as people type it, such as ` Tap`, in its plain form."""
    return (value.strip().lower() or None) if isinstance(value, str) else value


@dataclass(frozen=True, config=ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class Action:
    """One action. Points are fractions of the screen, and `direction` is the way the finger moves.

    `text` is the typed text, the key's name, the app to open, or the keys held down during a click. `verb` is a
    browser's own word where `action_type` is only the nearest type. It is for people: no score may depend on it.
    """

    action_type: Annotated[ActionType, BeforeValidator(fold_word)]
    x: float | None = None
    y: float | None = None
    x2: float | None = None
    y2: float | None = None
    text: str | None = None
    direction: Annotated[Direction | None, BeforeValidator(fold_word)] = None
    verb: Annotated[Verb | None, Field(exclude=True)] = field(default=None, compare=False, repr=False)

    @model_validator(mode="after")
    def _check_points(self) -> "Action":
        for name in ("x", "y", "x2", "y2"):
            value = getattr(self, name)
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"{name} is {value:g}, outside 0..1; divide pixels by the screen's size")
        if (self.x is None) != (self.y is None) or (self.x2 is None) != (self.y2 is None):
            raise ValueError("a point needs both coordinates: x with y, x2 with y2")
        if self.x is None and (self.action_type in _NEEDS_POINT or self.x2 is not None):
            raise ValueError(f"this {self.action_type} needs x and y")
        return self

    @classmethod
    def from_pixels(
        cls,
        action_type: ActionType,
        x: float,
        y: float,
        x2: float | None = None,
        y2: float | None = None,
        *,
        size: tuple[float, float],
        text: str | None = None,
        direction: Direction | None = None,
    ) -> "Action":
        """An action whose points are in pixels, on a screen or viewport of this `size`: its width and height."""
        points = as_fractions({"x": x, "y": y, "x2": x2, "y2": y2}, size)
        return cls(action_type, points["x"], points["y"], points.get("x2"), points.get("y2"), text, direction)

    @property
    def held_keys(self) -> str | None:
        """The keys that were held down while the pointer acted, such as `ctrl+shift`."""
        if self.action_type in ("type_text", "key", "open_app") or not _HELD_KEYS.fullmatch(self.text or ""):
            return None
        return self.text

    def to_row(self) -> dict[str, Any]:
        """The fields that a benchmark stores and a score may depend on, used or not."""
        return {name: value for name, value in vars(self).items() if name != "verb"}

    def to_dict(self) -> dict[str, Any]:
        """The action's JSON form, without the fields that it does not use."""
        return {name: value for name, value in self.to_row().items() if value is not None}


def as_fractions(coordinates: Mapping[str, float | None], size: tuple[float, float]) -> dict[str, float]:
    """Those of x, y, x2 and y2 that are given, as fractions of a screen of this width and height."""
    given = {name: value for name, value in coordinates.items() if value is not None}
    if all(value <= 1 for value in given.values()) and any(0 < value < 1 for value in given.values()):
        raise ValueError("its points look like fractions of the screen, but are given in another unit")
    width, height = size
    return {name: value / (width if name.startswith("x") else height) for name, value in given.items()}


def in_words(action: Action) -> str:
    """The action for a person to read, such as `Press the key “back”`."""
    name = action.verb or action.action_type
    words = _WORDS.get(name, name.replace("_", " ").capitalize())
    if action.held_keys:
        words += f" with {action.held_keys} held down"
    elif action.text:
        words += f" “{action.text}”"
    if action.direction:
        words += f" (the finger moves {action.direction})"
    return words
