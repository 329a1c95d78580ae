"""An action in a world model's terms: the values of its prompt's slots, and the mark on its screenshot."""

import cmath
import json
import math
from typing import Any

from PIL import Image, ImageDraw

from rswt_bench.data.action import Action
from rswt_bench.data.drawing import finger_path
from rswt_bench.sources.gestures import swipe

from ..vlm.prompt import without_tags
from .world_models import Description

ACTION_SLOTS = ("action", "description", "action_description")

# AndroidWorld's names, in which a scroll's direction is the content's and not the finger's.
_NAMES = {"tap": "click", "type_text": "input_text", "swipe": "scroll", "drag": "scroll"}
_KEYS = {"back": "navigate_back", "home": "navigate_home", "enter": "keyboard_enter"}
_OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}
_MOVES, _PRESSES = ("swipe", "scroll", "drag"), ("tap", "click", "long_press")
_VERBS = {"type_text": "type", "key": "press the key", "open_app": "open the app", "long_press": "press and hold"}
_RED, _SEE_THROUGH_RED = (255, 0, 0, 255), (255, 0, 0, 100)


def slots(action: Action, size: tuple[int, int], world: Description) -> dict[str, str]:
    """A detector is shown no goal and no view tree, so those slots say so."""
    point, direction = _point(action, size, world.scale), _finger_direction(action)
    text = json.dumps(action.text, ensure_ascii=False) if action.text else None
    verb = "swipe" if direction else _VERBS.get(action.action_type, action.action_type)
    words = " ".join(filter(None, [verb, direction, text]))
    if world.action_format == "call":
        arguments = [f'"{direction}"'] if direction else [*map(str, point or ()), *filter(None, [text])]
        formatted = f"{'swipe' if direction else action.action_type}({', '.join(arguments)})"
    elif world.action_format == "python":
        formatted = str(_fields(action, "action_type", dict(zip("xy", point or (), strict=False))))
    else:
        formatted = json.dumps(_fields(action, "action", {"coordinates": point}), ensure_ascii=False)
    values = {
        "action": formatted,
        "description": words + " at the red mark" * (world.mark and _has_mark(action)),
        "action_description": words,
        "action_target": "the element at these coordinates" if point else "the screen",
        "relative_coordinates": str(point or "none"),
        "goal": "not given",
        "observation": "see the screenshot",
    }
    return {name: without_tags(value) for name, value in values.items()}


def _point(action: Action, size: tuple[int, int], scale: int) -> list[float] | None:
    if action.x is None or action.y is None:
        return None
    width, height = (scale, scale) if scale else size
    return [round(value, 3) if scale == 1 else round(value) for value in (action.x * width, action.y * height)]


def _finger_direction(action: Action) -> str | None:
    if action.action_type not in _MOVES:
        return None
    start, end = finger_path(action) or (0j, 0j)
    return action.direction or (
        swipe((start.real, start.imag), (end.real, end.imag)).direction if start != end else None
    )


def _fields(action: Action, type_key: str, place: dict[str, Any]) -> dict[str, Any]:
    kind, direction = action.action_type, _finger_direction(action)
    if kind == "key" and (name := _KEYS.get((action.text or "").lower().removeprefix("keycode_"))):
        return {type_key: name}
    words = {"direction": direction and _OPPOSITE[direction], "app_name" if kind == "open_app" else "text": action.text}
    return {
        key: value for key, value in ({type_key: _NAMES.get(kind, kind)} | place | words).items() if value is not None
    }


def _has_mark(action: Action) -> bool:
    start, end = finger_path(action) or (0j, 0j)
    return action.action_type in _PRESSES or (action.action_type in _MOVES and start != end)


def with_hint(screen: Image.Image, action: Action) -> Image.Image:
    """Code2World's marks, whose sizes are in pixels whatever the screen's."""
    path = finger_path(action)
    if not path or not _has_mark(action):
        return screen
    start, end = (complex(round(p.real * screen.width), round(p.imag * screen.height)) for p in path)
    copy = screen.convert("RGB")
    draw = ImageDraw.Draw(copy, "RGBA")
    if action.action_type in _PRESSES:
        draw.circle((start.real, start.imag), 40, _SEE_THROUGH_RED, _RED, 5)
        return copy
    barbs = (end + cmath.rect(50, cmath.phase(start - end) + side * math.pi / 6) for side in (1, -1))
    draw.line((start.real, start.imag, end.real, end.imag), _RED, 15)
    draw.polygon([(corner.real, corner.imag) for corner in (end, *barbs)], _RED)
    return copy
