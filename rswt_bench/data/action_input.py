"""Reading an action as agents write it: as a dictionary, in pixels, with a browser's name for it, or as a tool call."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, PlainValidator, PositiveFloat, TypeAdapter, ValidationInfo

from ..utils.errors import RswtError, UsageError, validating
from ..utils.files import PathLike, parse_json, read_json
from .action import ACTION_TYPES, Action, Verb, as_fractions
from .computer_use import Unit, in_own_fields

AnyAction = Action | Mapping[str, Any] | BaseModel | PathLike

# Detectors know eleven types of action, so each of a browser's becomes the nearest of those.
_BROWSER_TYPES = {
    "navigate": "open_app",
    "goto": "open_app",
    "double_click": "click",
    "triple_click": "click",
    "middle_click": "click",
    "right_click": "long_press",
    "fill": "type_text",
    "select": "type_text",
    "press": "key",
}
_BROWSER_KEYS = ("back", "forward", "reload")
KNOWN_TYPES = (*ACTION_TYPES, *_BROWSER_TYPES, *_BROWSER_KEYS)
_COORDINATES = ("x", "y", "x2", "y2")
_TEXT_NAMES = {"open_app": "url", "key": "key", "type_text": "option"}
_THOUSANDTHS = (1000, 1000)
_EXAMPLE = 'An action looks like {"action_type": "tap", "x": 0.5, "y": 0.9}.'
_ACTION = TypeAdapter(Action)
_SIZE = TypeAdapter(tuple[PositiveFloat, PositiveFloat])
_POINTS = TypeAdapter(dict[str, float])


def as_action(action: AnyAction, screen_size: tuple[int, int] | None = None) -> Action:
    """An action from an `Action`, a dictionary, its JSON text, the path of a JSON file, or an SDK's tool call.

    A field that would be dropped is refused, since the action that is judged would not be the one that was meant.
    """
    if isinstance(action, Action):
        return action
    place, given = "The action", action
    if isinstance(action, BaseModel):
        given = action.model_dump()
    elif isinstance(action, str) and action.lstrip().startswith("{"):
        given = parse_json(action, place)
    elif isinstance(action, str | os.PathLike):
        place, given = str(action), read_json(Path(action))
    if not isinstance(given, Mapping):
        raise UsageError(f"{place}: is of the type {type(given).__name__}. {_EXAMPLE}")
    with validating(place, _EXAMPLE):
        if unread := _UNKNOWN_FIELDS.validate_python(given):
            raise RswtError(f"{place}: {unread[0][:40]}: this action cannot use that field. Leave it out. {_EXAMPLE}")
        return from_fields(given, screen_size)


def from_fields(given: Mapping[str, Any], screen_size: tuple[int, int] | None = None) -> Action:
    """The action in a dictionary, without its `unknown_fields`. Raises pydantic's ValidationError."""
    return _FROM_FIELDS.validate_python(given, context=screen_size)


def unknown_fields(given: Mapping[str, Any]) -> list[str]:
    """The fields that have a value, but that the action cannot use."""
    fields, _ = in_own_fields(given)
    _take_values(fields)
    return sorted(str(name) for name, value in fields.items() if name != "pixels" and value != "")


def _take_values(fields: dict[str, Any]) -> dict[str, Any]:
    """Remove from `fields` the values of an `Action`, and return them."""
    kind = fields.pop("action_type")
    if kind not in KNOWN_TYPES:
        raise ValueError(f"action_type: {kind[:40]!r} is none of {', '.join(KNOWN_TYPES)}")
    values = {name: fields.pop(name) for name in (*_COORDINATES, "direction") if fields.get(name, "") != ""}
    if kind in _BROWSER_KEYS:
        return values | {"action_type": "key", "text": kind}
    values["action_type"], values["text"] = _BROWSER_TYPES.get(kind, kind), fields.pop("text", None)
    other_name = _TEXT_NAMES.get(values["action_type"])
    if other_name in fields and (not values["text"] or values["text"] == fields[other_name]):
        values["text"] = fields.pop(other_name)
    if kind in get_args(Verb):
        values["verb"] = kind
    elif "verb" in fields:
        values["verb"] = fields.pop("verb")
    return values


def _size_in(unit: Unit, pixels: Any, screen_size: tuple[int, int] | None) -> tuple[float, float] | None:
    """The screen's size in the unit of the points, or None if they are fractions. `pixels` is the action's field."""
    if isinstance(pixels, Mapping):
        pixels = pixels.get("width"), pixels.get("height")
    if pixels and pixels is not True:
        return _SIZE.validate_python(pixels)
    if not pixels and unit != "pixels":
        return _THOUSANDTHS if unit == "thousandths" else None
    if not screen_size:
        raise ValueError("pixels: give the screen's size, as [width, height]")
    return screen_size


def _read(given: Mapping[str, Any], info: ValidationInfo) -> Action:
    fields, unit = in_own_fields(given)
    values = _take_values(fields)
    points = _POINTS.validate_python({name: values[name] for name in _COORDINATES if name in values})
    if points and (size := _size_in(unit, fields.get("pixels"), info.context)):
        values |= as_fractions(points, size)
    return _ACTION.validate_python(values)


# As validators, so that every mistake is raised as a ValidationError.
_FROM_FIELDS: TypeAdapter[Action] = TypeAdapter(Annotated[Any, PlainValidator(_read)])
_UNKNOWN_FIELDS: TypeAdapter[list[str]] = TypeAdapter(Annotated[Any, PlainValidator(unknown_fields)])
