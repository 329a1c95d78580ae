"""What an agent did on a screen."""

from dataclasses import asdict
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, model_validator
from pydantic.dataclasses import dataclass

# The order of both is the paper's: it indexes LGWM's embeddings.
ActionType = Literal[
    "tap", "long_press", "swipe", "scroll", "type_text", "key", "open_app", "wait", "click", "hover", "drag"
]
Direction = Literal["up", "down", "left", "right"]
ACTION_TYPES: tuple[ActionType, ...] = get_args(ActionType)
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)

_NEEDS_POINT = {"tap", "long_press", "click", "hover"}


def fold_word(value: object) -> object:
    """A keyword as people type it, such as ` Tap`, in its plain form."""
    return (value.strip().lower() or None) if isinstance(value, str) else value


@dataclass(frozen=True, config=ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class Action:
    """One action. Points are fractions of the screen, and `direction` is the way the finger moves.

    `text` is the typed text, the key's name or the app to open.
    """

    action_type: Annotated[ActionType, BeforeValidator(fold_word)]
    x: float | None = None
    y: float | None = None
    x2: float | None = None
    y2: float | None = None
    text: str | None = None
    direction: Annotated[Direction | None, BeforeValidator(fold_word)] = None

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

    def to_dict(self) -> dict[str, Any]:
        """The action's JSON form, without the fields that it does not use."""
        return {name: value for name, value in asdict(self).items() if value is not None}
