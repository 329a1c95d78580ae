"""The two stages before the judge, predicting and rendering, and their cache. Machines can share its folder or copy it.

predictions/PREDICTOR/CONTEXT.json   a predictor's raw reply, by its fingerprint and the hash of the context
renderings/KEY.json, KEY.png         a page's usage and image, or its failure, by the hash of all that decides them
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from PIL import Image, ImageOps
from pydantic import BaseModel

from rswt_bench.benchmark.items import input_key
from rswt_bench.benchmark.storage import Split
from rswt_bench.data.action import Action
from rswt_bench.data.images import UnusableScreen, decode, pixel_hash, save_png
from rswt_bench.detectors.base import Failure, Score
from rswt_bench.detectors.cost import Budget, CostEstimate
from rswt_bench.migrations import prediction_correction, prediction_key
from rswt_bench.utils.cache import FileCache
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import StoredFormat, digest

from ..vlm.client import ChatClient
from ..vlm.messages import Part, Reply, Request
from ..vlm.prompt import fill_template, read_prompt, slot_pattern
from ..vlm.settings import ModelSettings
from .world_models import PROMPTS, WorldModel, draw_mark, has_mark, parse_prediction, slot_values, viewport_for

if TYPE_CHECKING:
    from .browser import Chromium

_Entry = TypeVar("_Entry", bound=BaseModel)
_Answer = TypeVar("_Answer", bound=Score | Failure)

_FORMAT = StoredFormat("rswt-stage")
# Raise it whenever the same settings would send another request.
_PREDICTOR_VERSION = 1
_REQUEST_FORMAT = {"action_format", "scale", "mark", "max_tokens", "input_size"}
# Raise it whenever the same page would give another image.
_RENDERER_VERSION = 1
# A small screen must not make the prediction's text too small to read.
_MIN_LONG_SIDE = 1024


class _PredictionEntry(BaseModel):
    reply: str
    fault: str | None
    why: str
    usage: dict[str, int | float]


class _RenderingEntry(BaseModel):
    usage: dict[str, int | float] | None = None
    failure: tuple[str, str] | None = None


class Prediction(NamedTuple):
    """The next screen as HTML or in words, with the usage and artifacts of the stages that made it.

    A page that has been rendered has a `png`. That stays in the cache, since a run has one for every context.
    """

    content: str
    usage: Mapping[str, float]
    artifacts: Mapping[str, str]
    png: Path | None = None

    def screen(self) -> Part:
        return decode(self.png, self.png) if self.png else self.content

    def added_to(self, answer: _Answer) -> _Answer:
        """A later stage's answer, with this usage and these artifacts too."""
        rendering = {"rendering": self.screen()} if self.png else {}
        artifacts = {**self.artifacts, **rendering, **answer.artifacts}
        return replace(answer, usage={**self.usage, **answer.usage}, artifacts=artifacts)


class Predictor:
    """A world model with its prompts, which is shown the screen and the action, and never the outcome.

    It connects only for a prediction that is not cached, so judging alone needs no GPU.
    """

    def __init__(self, world: WorldModel, model: ModelSettings, prompt: Path | None, system: Path | None) -> None:
        self.client = ChatClient(model)
        self._world = world
        self._template = read_prompt(prompt or PROMPTS / f"{world.prompt}.txt")
        preset_system = PROMPTS / f"{world.system_prompt}.txt" if world.system_prompt else None
        system_file = system or preset_system
        self._system = read_prompt(system_file) if system_file else None
        if not slot_pattern(["action", "description", "action_description"]).search(self._template):
            raise RswtError(f"{prompt}: has no slot for the action. Add {{action}} or {{description}}.")
        request_format = world.model_dump(include=_REQUEST_FORMAT, exclude_none=True)
        prompts = self._template, self._system
        self.fingerprint = digest([_PREDICTOR_VERSION, model.fingerprinted_settings(), request_format, *prompts])
        self.provenance = model.used_settings() | {
            "prompt": "custom" if prompt else world.prompt,
            "system_prompt": "custom" if system else world.system_prompt,
            "prompt_text": self._template,
            "system_prompt_text": self._system,
            "sdk": model.sdk_version,
        }

    def use_cache(self, folder: Path) -> None:
        self.cache = FileCache(folder / "predictions" / self.fingerprint[:16])

    def correction(self, action: Action) -> str | None:
        is_marked = self._world.mark and has_mark(action)
        return prediction_correction(action.action_type, self._world.action_format, is_marked)

    def context_key(self, before: Image.Image, action: Action) -> str:
        return self._key(pixel_hash(before), before.size, action)

    def _key(self, before: str, size: tuple[int, int], action: Action) -> str:
        return prediction_key(input_key(before, action, ""), self.correction(action), size)

    def keep(self, splits: Sequence[Split], archived: Path) -> None:
        """Take these splits' predictions back from a cache that was set aside."""
        earlier = FileCache(archived)
        for split in splits:
            for key in {self._key(item.before, split.before_sizes[item.before], item.action) for item in split.items}:
                if entry := earlier.get_json(key, _FORMAT):
                    self.cache.put_json(key, _FORMAT, entry)

    def cached_reply(self, key: str) -> _PredictionEntry | None:
        return _get_entry(self.cache, key, _PredictionEntry)

    def estimate_cost(self, before: Image.Image, action: Action) -> CostEstimate:
        estimate = self.client.prices.estimate(self._request(before, action))
        is_free = self.client.settings.provider.self_hosted and estimate.max_cost is None
        return replace(estimate, input_cost=0, max_cost=0) if is_free else estimate

    def predict(
        self, before: Image.Image, action: Action, key: str, budget: Budget | None, stop: Event
    ) -> Prediction | Failure:
        """The cached or a new prediction. An unusable reply is asked for again, if the model can be reached."""
        entry = self.cached_reply(key)
        cached = self._parse(entry, key) if entry else None
        if isinstance(cached, Prediction) or (cached and not _succeeds(self.client.connect)):
            return cached
        reply = self.client.ask(self._request(before, action), budget, stop)
        if isinstance(reply, Failure):
            artifacts = {**reply.artifacts, "context": key}
            return cached or Failure(reply.reason, f"In predicting: {reply.detail}", artifacts=artifacts)
        usage = {"cost": 0.0, **reply.usage} if self.client.settings.provider.self_hosted else reply.usage
        # The prefix tells results that the items of one context share this usage.
        usage = {f"predict_{name}": value for name, value in usage.items()}
        entry = _PredictionEntry(reply=reply.text, fault=reply.failure, why=reply.stop_reason, usage=usage)
        self.cache.put_json(key, _FORMAT, entry.model_dump())
        return self._parse(entry, key)

    def _request(self, before: Image.Image, action: Action) -> Request:
        if side := self._world.input_size:
            before = ImageOps.scale(before, side / min(before.size), Image.Resampling.LANCZOS)
        screen = draw_mark(before, action) if self._world.mark else before
        text = fill_template(self._template, slot_values(action, before.size, self._world))
        return Request((screen, *text), self._world.max_tokens, system=self._system)

    def _parse(self, entry: _PredictionEntry, key: str) -> Prediction | Failure:
        content = parse_prediction(Reply(entry.reply, entry.fault, entry.why), self._world)
        artifacts = {"context": key, "prediction": entry.reply}
        if isinstance(content, Failure):
            return replace(content, usage=entry.usage, artifacts=artifacts)
        return Prediction(content, entry.usage, artifacts)


class Renderer:
    """The renderer of one world model's pages, for any thread. It needs Chromium only for a page that is not cached."""

    def __init__(self, world: WorldModel, program: str | None, timeout: float) -> None:
        self.fingerprint = digest([_RENDERER_VERSION, world.model_dump(include={"viewport", "canvas", "style_hosts"})])
        self._world = world
        self._program = program
        self._timeout = timeout
        self._chromium: Chromium | None = None
        self._opening = Lock()
        self._page_locks: dict[str, Lock] = {}

    def use_cache(self, folder: Path) -> None:
        self._entries = FileCache(folder / "renderings")
        self._images = FileCache(folder / "renderings", suffix=".png")

    def open(self) -> "Chromium":
        """The browser. Raises RswtError if this machine lacks Chromium or Playwright."""
        with self._opening:
            if not self._chromium:
                require_extra("render", "playwright", "psutil")
                from .browser import Chromium

                self._chromium = Chromium(find_chromium(self._program))
            return self._chromium

    def close(self) -> None:
        chromium, self._chromium = self._chromium, None
        if chromium:
            chromium.close()

    def render(self, prediction: Prediction, size: tuple[int, int]) -> Prediction | Failure:
        """The prediction with its cached or a new image, for a screen of `size`. A page that failed is tried again."""
        key = digest([self.fingerprint, prediction.content, size])[:32]
        png = self._images.path(key)
        # Several contexts can have the same predicted page.
        with self._page_locks.setdefault(key, Lock()):
            entry = _get_entry(self._entries, key, _RenderingEntry) or _RenderingEntry()
            is_cached = entry.usage and self._images.get(key, _read_png)
            # A machine that only judges should not stop at a page that failed on another.
            if not is_cached and (not entry.failure or _succeeds(self.open)):
                entry = self._capture(prediction.content, size, png)
                self._entries.put_json(key, _FORMAT, entry.model_dump(exclude_none=True))
        if entry.failure:
            return prediction.added_to(Failure(*entry.failure))
        return prediction._replace(png=png, usage={**prediction.usage, **(entry.usage or {})})

    def _capture(self, html: str, size: tuple[int, int], png: Path) -> _RenderingEntry:
        world = self._world
        viewport = viewport_for(world.viewport, size)
        page = self.open().capture(html, viewport, self._timeout, canvas=world.canvas, style_hosts=world.style_hosts)
        if isinstance(page, Failure):
            return _RenderingEntry(failure=(page.reason, page.detail))
        image = decode(BytesIO(page.png), "A rendering")
        long_side = max(*size, _MIN_LONG_SIDE)
        image.thumbnail((long_side, long_side), Image.Resampling.LANCZOS)
        save_png(image, png)
        return _RenderingEntry(usage={"render_seconds": page.seconds, "blocked_requests": len(page.blocked)})


def _succeeds(connect: Callable[[], object]) -> bool:
    """Whether a stage's model or browser can be reached from this machine."""
    with suppress(RswtError):
        return bool(connect())
    return False


def _get_entry(cache: FileCache, key: str, model: type[_Entry]) -> _Entry | None:
    """A cache's entry. A damaged one counts as missing."""
    return cache.get(key, lambda path: model.model_validate(_FORMAT.check(json.loads(path.read_bytes()), path)))


def _read_png(path: Path) -> Image.Image:
    try:
        return decode(BytesIO(path.read_bytes()), path)
    except UnusableScreen as error:
        raise ValueError(error.reason) from None
