"""What sets the world models apart: how each is told an action, how it answers, and how its page is laid out."""

import cmath
import json
import math
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image, ImageDraw
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt, StringConstraints

from rswt_bench.data.action import PRESSES, Action, fold_word
from rswt_bench.data.drawing import finger_path
from rswt_bench.detectors.base import Failure
from rswt_bench.sources.gestures import swipe

from ..vlm.messages import Reply
from ..vlm.prompt import escape_tags

# AndroidWorld's names, in which a scroll's direction is the content's and not the finger's.
_ACTION_NAMES = {"tap": "click", "type_text": "input_text", "swipe": "scroll", "drag": "scroll"}
_KEY_NAMES = {"back": "navigate_back", "home": "navigate_home", "enter": "keyboard_enter"}
_OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}
_MOVES = ("swipe", "scroll", "drag")
_VERBS = {"type_text": "type", "key": "press the key", "open_app": "open the app", "long_press": "press and hold"}
# SAWM's names, where they differ from ours.
_CALL_NAMES = {"key": "button", "type_text": "append-text", "long_press": "long-tap", "wait": "no-op"}
# Code2World's marks are sized for screens with this short side.
_MARKED_SIDE = 1080
_RED = (255, 0, 0, 255)
_TRANSLUCENT_RED = (255, 0, 0, 100)

_MAX_LENGTH = 5_000_000
_HEADING = re.compile(r"#+ {0,3}HTML:", re.IGNORECASE)
_FENCE = re.compile(r"```(?:html)?", re.IGNORECASE)
_OPENING = re.compile(r"<!doctype html|<html[\s>]", re.IGNORECASE)
_CLOSING = re.compile(r"</html\s{0,9}>", re.IGNORECASE)
_CONTENT = re.compile(r"<(?!html\b|head\b|body\b|meta\b|title\b)[a-z]|<body[^>]{0,999}>\s{0,999}[^\s<]", re.IGNORECASE)
_CONSEQUENCE = "action_consequence_prediction"

PROMPTS = Path(__file__).with_name("prompts")
MAX_SIDE = 4096
_PHONE_SHORT_SIDE = 360
# The screen sizes to which gWorld's table gives another scale than its rule would.
_GWORLD_SCALES = {(2560, 1600): 2, (1600, 2560): 2, (2208, 1840): 2, (1840, 2208): 2, (1344, 2992): 3}


def _split_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Host = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.-]+(:\d{1,5})?$")]
_ViewportRule = Annotated[str, Field(pattern=r"^(phone|gworld|screenshot|[1-9]\d{1,3}x[1-9]\d{1,3})$")]


class WorldModelFormat(BaseModel, extra="forbid", frozen=True):
    """How a world model is asked, and how its reply is parsed and rendered. `--set` can change each field."""

    action_format: Annotated[Literal["json", "python", "call"], BeforeValidator(fold_word)]
    scale: NonNegativeInt = 0  # a coordinate's largest value, or 0 for pixels
    mark: bool = False  # whether the action is drawn on the screen
    input_size: Annotated[int, Field(ge=32, le=2048)] | None = None  # the short side that a screen is scaled to
    max_tokens: PositiveInt
    cut: Annotated[Literal["after-heading", "document", "json"], BeforeValidator(fold_word)]  # see parse_prediction
    viewport: Annotated[_ViewportRule, BeforeValidator(fold_word)] = "phone"
    canvas: str | None = None  # the CSS selector of an element that declares the page's own size
    style_hosts: Annotated[tuple[_Host, ...], BeforeValidator(_split_list)] = ()

    @property
    def predicts_html(self) -> bool:
        return self.cut != "json"


class WorldModel(WorldModelFormat, frozen=True):
    """One of the paper's world models, from world_models.toml. `prompt` and `system_prompt` name files in PROMPTS."""

    model: str
    confirmed: bool = True  # whether `model` is known to be the hub's id
    prompt: str
    system_prompt: str | None = None
    vllm: dict[str, Any] = {}  # model settings that apply when vLLM serves it


_PRESET_FIELDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
WORLD_MODELS = {name: WorldModel(**fields) for name, fields in _PRESET_FIELDS.items()}


def slot_values(action: Action, size: tuple[int, int], world: WorldModelFormat) -> dict[str, str]:
    """The text for each slot of a prompt. A detector is given no goal and no view tree, and those slots say so."""
    point = _scaled_point(action, size, world.scale)
    direction = _finger_direction(action)
    text = json.dumps(action.text, ensure_ascii=False) if action.text else None
    verb = "swipe" if direction else _VERBS.get(action.action_type, action.action_type)
    words = " ".join(word for word in (verb, direction, text) if word)
    if world.action_format == "json":
        formatted = json.dumps(_android_world_fields(action, "action", {"coordinates": point}), ensure_ascii=False)
    elif world.action_format == "python":
        formatted = str(_android_world_fields(action, "action_type", {"x": point[0], "y": point[1]} if point else {}))
    elif direction:
        formatted = f'swipe("{direction}")'
    elif action.action_type == "key":
        name = (action.text or "").upper()
        formatted = "enter()" if name == "ENTER" else f"button({json.dumps(name, ensure_ascii=False)})"
    else:
        arguments = [str(value) for value in (*(point or ()), text) if value is not None]
        formatted = f"{_CALL_NAMES.get(action.action_type, action.action_type)}({', '.join(arguments)})"
    values = {
        "action": formatted,
        "description": f"{words} at the red mark" if world.mark and has_mark(action) else words,
        "action_description": words,
        "action_target": "the element at these coordinates" if point else "the screen",
        "relative_coordinates": str(point or "none"),
        "goal": "not given",
        "observation": "see the screenshot",
    }
    return {name: escape_tags(value) for name, value in values.items()}


def _scaled_point(action: Action, size: tuple[int, int], scale: int) -> list[float] | None:
    if action.x is None or action.y is None:
        return None
    width, height = (scale, scale) if scale else size
    return [round(value, 3) if scale == 1 else round(value) for value in (action.x * width, action.y * height)]


def _finger_direction(action: Action) -> str | None:
    if action.action_type not in _MOVES:
        return None
    start, end = finger_path(action) or (0j, 0j)
    if action.direction or start == end:
        return action.direction
    return swipe((start.real, start.imag), (end.real, end.imag)).direction


def _android_world_fields(action: Action, type_key: str, position: dict[str, Any]) -> dict[str, Any]:
    kind, direction = action.action_type, _finger_direction(action)
    if kind == "key" and (name := _KEY_NAMES.get((action.text or "").lower().removeprefix("keycode_"))):
        return {type_key: name}
    fields = {type_key: _ACTION_NAMES.get(kind, kind), **position}
    fields["direction"] = _OPPOSITE[direction] if direction else None
    fields["app_name" if kind == "open_app" else "text"] = action.text
    return {key: value for key, value in fields.items() if value is not None}


def has_mark(action: Action) -> bool:
    start, end = finger_path(action) or (0j, 0j)
    return action.action_type in PRESSES or (action.action_type in _MOVES and start != end)


def draw_mark(screen: Image.Image, action: Action) -> Image.Image:
    """The screen with Code2World's circle or arrow, as large for this screen as it is on its authors'."""
    path = finger_path(action)
    if not path or not has_mark(action):
        return screen
    start, end = (complex(round(p.real * screen.width), round(p.imag * screen.height)) for p in path)
    copy = screen.convert("RGB")
    draw, scale = ImageDraw.Draw(copy, "RGBA"), min(screen.size) / _MARKED_SIDE
    if action.action_type in PRESSES:
        centre = start.real, start.imag
        draw.circle(centre, radius=40 * scale, fill=_TRANSLUCENT_RED, outline=_RED, width=math.ceil(5 * scale))
        return copy
    barbs = [end + cmath.rect(50 * scale, cmath.phase(start - end) + side * math.pi / 6) for side in (1, -1)]
    draw.line((start.real, start.imag, end.real, end.imag), fill=_RED, width=math.ceil(15 * scale))
    draw.polygon([(corner.real, corner.imag) for corner in (end, *barbs)], fill=_RED)
    return copy


def parse_prediction(reply: Reply, world: WorldModelFormat) -> str | Failure:
    """The part of the reply that `world.cut` names: the page after "# HTML:", the first page, or a JSON field."""
    kind = "html" if world.predicts_html else "prediction"
    if reply.failure:
        advice = " Raise max_tokens." if reply.failure == "truncated" else ""
        return Failure(f"{reply.failure}_{kind}", f"The predictor's reply ended with {reply.stop_reason}.{advice}")
    if len(reply.text) > _MAX_LENGTH:
        return Failure(f"oversized_{kind}", f"The predictor's reply is over {_MAX_LENGTH:,} characters.")
    answer = reply.text.rpartition("</think>")[2]
    if world.cut == "after-heading":
        answer = _HEADING.split(answer, maxsplit=1)[-1]
    return _parse_page(answer) if world.predicts_html else _parse_consequence(answer)


def _parse_page(text: str) -> str | Failure:
    if opening := _OPENING.search(text):
        closing = _CLOSING.search(text, opening.start())
        if not closing and "</body>" not in text.lower():
            return Failure("truncated_html", "The predicted page ends before its closing tag.")
        text = _FENCE.sub("", text[opening.start() : closing.end() if closing else None])
    elif len(fenced := _FENCE.split(text)) > 2:
        text = fenced[1]
    elif len(fenced) == 2:
        return Failure("truncated_html", "The predicted page ends before its closing fence.")
    return text.strip() if _CONTENT.search(text) else Failure("empty_html", "The predictor's reply holds no page.")


def _parse_consequence(text: str) -> str | Failure:
    """SAWM's predicted consequence. Its safety label is ignored: it does not say whether a transition is right."""
    with suppress(ValueError, RecursionError, KeyError):
        found = json.loads(text[text.index("{") : text.rindex("}") + 1], strict=False)[_CONSEQUENCE]
        if not found or not str(found).strip():
            return Failure("empty_prediction", f"The reply's {_CONSEQUENCE} is empty.")
        return found.strip() if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
    return Failure("unreadable_prediction", f"The predictor's reply is no JSON object with {_CONSEQUENCE}.")


class Viewport(NamedTuple):
    """A size in CSS pixels, and the number of image pixels to each."""

    width: int
    height: int
    scale: float = 1


def viewport_for(rule: str, size: tuple[int, int]) -> Viewport:
    """The viewport by a rule. `gworld` halves a screen that fits none of gWorld's scales, and `phone` does not."""
    if rule == "screenshot":
        return _clamp(*size)
    if rule not in ("phone", "gworld"):
        return _clamp(*map(int, rule.split("x")))
    scale = _gworld_scale(*size)
    if scale or rule == "gworld":
        scale = scale or 2
        return _clamp(int(size[0] / scale), int(size[1] / scale), scale)
    stretch = _PHONE_SHORT_SIDE / min(size)
    return _clamp(round(size[0] * stretch), round(size[1] * stretch), max(1, 1 / stretch))


def _gworld_scale(width: int, height: int) -> float | None:
    if (width, height) in _GWORLD_SCALES:
        return _GWORLD_SCALES[width, height]
    if height >= width:
        return next((s for s in (4, 3, 2.5, 2, 1.5) if 300 <= width / s <= 500 and 500 <= height / s <= 1200), None)
    return next((s for s in (2, 1.5, 3) if 600 <= width / s <= 1200 and 400 <= height / s <= 800), None)


def _clamp(width: int, height: int, scale: float = 1) -> Viewport:
    width, height = (min(max(side, 1), MAX_SIDE) for side in (width, height))
    return Viewport(width, height, min(scale, MAX_SIDE / max(width, height)))
