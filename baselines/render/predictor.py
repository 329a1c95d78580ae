"""The first stage: a world model is shown the screen and the action, in its own format, and never the outcome."""

import cmath
import json
import math
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw, ImageOps

from rswt_bench.benchmark.items import input_key
from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.drawing import finger_path
from rswt_bench.data.images import pixel_hash
from rswt_bench.detectors.base import Failure
from rswt_bench.detectors.cost import Budget, CostEstimate
from rswt_bench.sources.gestures import swipe
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest

from ..vlm.client import ChatClient
from ..vlm.messages import Reply, Request, escape_tags, fill_template, read_prompt, slot_pattern
from ..vlm.settings import ModelSettings
from .parse_reply import parse_prediction
from .stage_cache import StageCache
from .world_models import WorldModelFormat, WorldModelPreset, packaged_text

# Raise it whenever the same settings would send another request.
_VERSION = 1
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


class PredictedScreen(NamedTuple):
    """A prediction of the next screen, as HTML or text, and the reply that it was parsed from."""

    content: str
    reply: Reply


class ScreenPredictor:
    """A world model with its prompts. It connects only for a missing prediction, so judging alone needs no GPU."""

    def __init__(
        self, world: WorldModelPreset, model: ModelSettings, prompt: Path | None, system_prompt: Path | None
    ) -> None:
        self.client = ChatClient(model)
        self._world = world
        self._model = model
        self._template = read_prompt(prompt) if prompt else packaged_text(f"prompts/{world.prompt}.txt")
        preset_system = packaged_text(f"prompts/{world.system_prompt}.txt") if world.system_prompt else None
        self._system = read_prompt(system_prompt) if system_prompt else preset_system
        if not slot_pattern(["action", "description", "action_description"]).search(self._template):
            raise RswtError(f"{prompt}: has no slot for the action. Add {{action}} or {{description}}.")
        self._prompt_facts = {
            "prompt": "custom" if prompt else world.prompt,
            "system_prompt": "custom" if system_prompt else world.system_prompt,
            "prompt_text": self._template,
            "system_prompt_text": self._system,
        }

    @cached_property
    def fingerprint(self) -> str:
        request_format = self._world.model_dump(include={"action_format", "scale", "mark", "max_tokens"})
        if self._world.input_size:
            request_format["input_size"] = self._world.input_size
        return digest([_VERSION, self._model.fingerprinted_settings(), request_format, self._template, self._system])

    @property
    def provenance(self) -> dict[str, Any]:
        return self._model.used_settings() | self._prompt_facts | {"sdk": self._model.sdk_version}

    def correction(self, action: Action) -> str | None:
        """Why earlier releases sent another request for this action, if they could have."""
        if self._world.mark and _has_mark(action):
            return "mark to scale"
        is_renamed = action.action_type in _CALL_NAMES and not _finger_direction(action)
        return "verb" if self._world.action_format == "call" and is_renamed else None

    def context_key(self, before: Image.Image, action: Action) -> str:
        """A context's key in the cache. It is that of earlier releases wherever the request is."""
        key, correction = input_key(pixel_hash(before), action, ""), self.correction(action)
        is_unchanged = not correction or (correction != "verb" and min(before.size) == _MARKED_SIDE)
        return key[:32] if is_unchanged else digest([key, correction])[:32]

    def estimate_cost(self, before: Image.Image, action: Action) -> CostEstimate:
        estimate = self.client.prices.estimate(self._request(before, action))
        is_free = self._model.provider.self_hosted and estimate.max_cost is None
        return replace(estimate, input_cost=0, max_cost=0) if is_free else estimate

    def predict(
        self,
        before: Image.Image,
        action: Action,
        key: str,
        cache: StageCache,
        budget: Budget | None,
        stop: threading.Event,
    ) -> PredictedScreen | Failure:
        """The cached or a new prediction. An unusable reply is asked for again, if the model can be reached."""
        cached_reply = cache.get_reply(key)
        cached = self._parse(cached_reply) if cached_reply else None
        if isinstance(cached, PredictedScreen):
            return cached
        try:
            self.client.connect()
        except RswtError:
            if cached:
                return cached
            raise
        reply = self.client.ask(self._request(before, action), budget, stop)
        if isinstance(reply, Failure):
            return cached or replace(reply, detail=f"In predicting: {reply.detail}")
        usage = {"cost": 0.0, **reply.usage} if self._model.provider.self_hosted else reply.usage
        # The prefix tells results that the items of one context share this usage.
        usage = {f"predict_{name}": value for name, value in usage.items()}
        reply = replace(reply, text=self.client.hide_secrets(reply.text), usage=usage)
        cache.put_reply(key, reply)
        return self._parse(reply)

    def _request(self, before: Image.Image, action: Action) -> Request:
        if side := self._world.input_size:
            before = ImageOps.scale(before, side / min(before.size), Image.Resampling.LANCZOS)
        screen = draw_mark(before, action) if self._world.mark else before
        text = fill_template(self._template, slot_values(action, before.size, self._world))
        return Request((screen, *text), self._world.max_tokens, system=self._system)

    def _parse(self, reply: Reply) -> PredictedScreen | Failure:
        content = parse_prediction(reply, self._world)
        if isinstance(content, Failure):
            return replace(content, usage=reply.usage, artifacts={"prediction": reply.text})
        return PredictedScreen(content, reply)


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
        "description": f"{words} at the red mark" if world.mark and _has_mark(action) else words,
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


def _has_mark(action: Action) -> bool:
    start, end = finger_path(action) or (0j, 0j)
    return action.action_type in PRESSES or (action.action_type in _MOVES and start != end)


def draw_mark(screen: Image.Image, action: Action) -> Image.Image:
    """The screen with Code2World's circle or arrow, as large for this screen as it is on its authors'."""
    path = finger_path(action)
    if not path or not _has_mark(action):
        return screen
    start, end = (complex(round(p.real * screen.width), round(p.imag * screen.height)) for p in path)
    copy = screen.convert("RGB")
    draw, scale = ImageDraw.Draw(copy, "RGBA"), min(screen.size) / _MARKED_SIDE
    if action.action_type in PRESSES:
        draw.circle(
            (start.real, start.imag), radius=40 * scale, fill=_TRANSLUCENT_RED, outline=_RED, width=math.ceil(5 * scale)
        )
        return copy
    barbs = [end + cmath.rect(50 * scale, cmath.phase(start - end) + side * math.pi / 6) for side in (1, -1)]
    draw.line((start.real, start.imag, end.real, end.imag), fill=_RED, width=math.ceil(15 * scale))
    draw.polygon([(corner.real, corner.imag) for corner in (end, *barbs)], fill=_RED)
    return copy
