"""Reading an action as agents write it: as a dictionary, in pixels, or with a browser's name for it."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat, TypeAdapter

from ..utils.errors import UsageError, validating
from ..utils.files import PathLike, parse_json, read_json
from .action import ACTION_TYPES, Action, fold_word

AnyAction = Action | Mapping[str, Any] | PathLike

# Detectors know eleven types of action, so each of a browser's becomes the nearest of those.
_BROWSER_TYPES = {
    "navigate": "open_app",
    "goto": "open_app",
    "double_click": "click",
    "right_click": "long_press",
    "fill": "type_text",
    "select": "type_text",
    "press": "key",
}
_BROWSER_KEYS = ("back", "forward", "reload")
KNOWN_TYPES = (*ACTION_TYPES, *_BROWSER_TYPES, *_BROWSER_KEYS)
_FIELDS = [field.name for field in fields(Action)]
_TEXT_NAMES = {"open_app": "url", "key": "key", "type_text": "option"}
_EXAMPLE = 'An action looks like {"action_type": "tap", "x": 0.5, "y": 0.9}.'
_ACTION = TypeAdapter(Action)
_SIZE = TypeAdapter(tuple[PositiveFloat, PositiveFloat])
_COORDINATE = TypeAdapter(float)


def as_action(action: AnyAction, screen_size: tuple[int, int] | None = None) -> Action:
    """An action from an `Action`, a dictionary, its JSON text, or the path of a JSON file."""
    if isinstance(action, Action):
        return action
    place, given = "The action", action
    if isinstance(action, str) and action.lstrip().startswith("{"):
        given = parse_json(action, place)
    elif isinstance(action, str | os.PathLike):
        place, given = str(action), read_json(Path(action))
    if not isinstance(given, Mapping):
        raise UsageError(f"{place}: is of the type {type(given).__name__}. {_EXAMPLE}")
    with validating(place, _EXAMPLE):
        return from_fields(given, screen_size)


def from_fields(given: Mapping[str, Any], screen_size: tuple[int, int] | None = None) -> Action:
    """The action in a dictionary, whose empty and unknown fields are ignored. Raises pydantic's ValidationError."""
    values = {name: given[name] for name in _FIELDS if given.get(name) not in (None, "")}
    kind = str(fold_word(given.get("action_type")))
    values["text"] = given.get("text")
    if not values["text"] and (other_name := _TEXT_NAMES.get(_BROWSER_TYPES.get(kind, kind))):
        values["text"] = given.get(other_name, values["text"])
    if kind in _BROWSER_KEYS:
        values |= {"action_type": "key", "text": kind}
    elif kind in _BROWSER_TYPES:
        values["action_type"] = _BROWSER_TYPES[kind]
    if size := given.get("pixels"):
        if isinstance(size, Mapping):
            size = size.get("width"), size.get("height")
        width, height = _SIZE.validate_python(screen_size if size is True else size)
        for name, length in {"x": width, "y": height, "x2": width, "y2": height}.items():
            if name in values:
                values[name] = _COORDINATE.validate_python(values[name]) / length
    return _ACTION.validate_python(values)


def unknown_fields(given: Mapping[str, Any]) -> list[str]:
    return sorted(given.keys() - {*_FIELDS, *_TEXT_NAMES.values(), "pixels"})
