"""The pipeline: predict, render, judge. Items pass through it side by side, so the stages overlap."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from PIL import Image
from pydantic import Field

from rswt_bench.benchmark.items import input_key
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Transition
from rswt_bench.data.images import pixel_hash
from rswt_bench.detectors.base import Answer, Detector, Failure, RunContext, Score
from rswt_bench.detectors.cost import CostEstimate, CostEstimator
from rswt_bench.utils.cache import archive, cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest

from ..vlm.batch import answer_all
from ..vlm.settings import TRANSPORT
from .comparison import Comparison
from .drawer import Drawer, Rendering
from .parts import OF_THE_JUDGE, parts_of
from .predictor import Prediction, Predictor
from .shelf import Shelf
from .world_models import Description, WorldModel

_FOLDER = "world-models"
# About the length of a prediction in words, for an estimate.
_SOME_TEXT = "word " * 120


class _Foreseen(NamedTuple):
    context: str
    prediction: Prediction | Failure
    rendering: Rendering | Failure | None = None


class RenderThenJudge(Detector):
    local = False
    fingerprint_namespace = "RenderThenJudge"
    kind = "world model"
    transport_settings = (
        *(prefix + name for prefix in ("", OF_THE_JUDGE) for name in TRANSPORT),
        *("until", "cache", "chromium", "render_timeout"),
    )

    def __init__(
        self,
        world: WorldModel,
        *,
        predictor: str | None = None,
        prompt: Path | None = None,
        system_prompt: Path | None = None,
        judge: str = "gemini-3.7-flash",
        judge_prompt: Path | None = None,
        until: Literal["predict", "render", "judge"] = "judge",
        cache: Path | None = None,
        chromium: str | None = None,
        render_timeout: Annotated[float, Field(gt=0, le=600)] = 30,
        **settings: Any,
    ) -> None:
        self._world, model, self._judge = parts_of(world, predictor, judge, settings)
        self._predictor = Predictor(self._world, model, prompt and Path(prompt), system_prompt and Path(system_prompt))
        self._drawer = Drawer(self._world, chromium and str(chromium), render_timeout)
        self._comparison = Comparison(self._judge, judge_prompt and Path(judge_prompt))
        self._until, self._given_cache = until, cache and Path(cache).expanduser().absolute()
        self.set_run_context(RunContext())

    @property
    def fingerprint(self) -> str:
        stages = self._predictor, self._drawer, self._comparison
        return digest([self._world.cut, *(stage.fingerprint for stage in stages)])

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "description": self._world.model_dump(include=set(Description.model_fields)),
            "predictor": self._predictor.provenance,
            "judge": self._comparison.provenance,
        }

    @property
    def score_upper_bound(self) -> float:
        return 1

    @property
    def cost_estimator(self) -> CostEstimator:
        return self

    def set_run_context(self, context: RunContext) -> None:
        self._context, folder = context, context.cache_dir
        self._judge.set_run_context(context)
        self._folder = self._given_cache or (folder / _FOLDER if folder else cache_folder(_FOLDER))
        self._predictions = Shelf(self._folder / "predictions" / self._predictor.fingerprint[:16])
        self._renderings, self._quoted = Shelf(self._folder / "renderings"), set[str]()
        # A `cache` that was named may be others' too.
        if context.fresh and not self._given_cache:
            archive(self._predictions.folder)

    def check_price(self) -> None:
        self._predictor.prices.check_known()
        if self._until == "judge":
            self._judge.check_price()

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        before, action, after = transition
        context, quotes = _context(before, action), []
        if context not in self._quoted and not self._predictions.get(context):
            quote = self._predictor.prices.quote(self._predictor.request(before, action))
            is_free = self._predictor.model.provider.self_hosted and quote.max_cost is None
            quotes.append(replace(quote, input_cost=0, max_cost=0) if is_free else quote)
        self._quoted.add(context)
        if self._until == "judge":
            guess = before if self._world.is_drawn else _SOME_TEXT
            quotes.append(self._judge.prices.quote(self._comparison.request(guess, after)))
        return CostEstimate.total(quotes)

    def expect(self, before: Image.Image, action: Action) -> _Foreseen:
        self._get_ready()
        return self._foresee(before, action, _context(before, action), threading.Event())

    def observe(self, expectation: _Foreseen, after: Image.Image) -> Answer:
        if self._until != "judge":
            raise RswtError(f"With until={self._until} there is no score. Leave that setting out.")
        return self._finish(expectation, after, threading.Event())

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        once = _Once()

        def ask(transition: Transition, stop: threading.Event) -> Score | Failure:
            before, action, after = transition
            context = _context(before, action)
            return self._finish(once(context, lambda: self._foresee(before, action, context, stop)), after, stop)

        self._get_ready()
        # An item may only be waiting for its twin's prediction.
        at_once = 2 * self._predictor.model.concurrency + self._judge.concurrency
        for index, answer in answer_all(ask, transitions, at_once, self._context.history):
            if self._until == "judge" or isinstance(answer, Failure):
                yield index, answer
        if self._until != "judge":
            raise RswtError(
                f"As asked, it went as far as {self._until}. That work is in {self._folder}. To go on, here or with a "
                "copy of that folder, run the same command without until."
            )

    def close(self) -> None:
        for stage in (self._drawer, self._predictor, self._judge):
            stage.close()

    def _get_ready(self) -> None:
        """A missing key should show before minutes are spent on a prediction."""
        if self._until == "judge":
            _ = self._judge.client

    def _foresee(self, before: Image.Image, action: Action, context: str, stop: threading.Event) -> _Foreseen:
        draws = self._world.is_drawn and self._until != "predict"
        if draws and not self._predictions.get(context):
            self._drawer.started()
        prediction = self._predictor.predict(before, action, context, self._predictions, self._context.budget, stop)
        if isinstance(prediction, Failure) or not draws:
            return _Foreseen(context, prediction)
        return _Foreseen(context, prediction, self._drawer.draw(prediction.content, before.size, self._renderings))

    def _finish(self, foreseen: _Foreseen, after: Image.Image, stop: threading.Event) -> Score | Failure:
        context, prediction, rendering = foreseen
        kept: dict[str, str | Image.Image] = {"context": context}
        if isinstance(prediction, Failure):
            return replace(prediction, artifacts={**prediction.artifacts, **kept})
        kept["prediction"], usage = prediction.reply, dict(prediction.usage)
        if isinstance(rendering, Failure):
            return replace(rendering, usage=usage, artifacts=kept)
        if self._until != "judge":
            # It only tells the batch that all is well, and is never passed on.
            return Score(float("nan"))
        if rendering:
            kept["rendering"], usage = rendering.image(), usage | rendering.usage
        answer = self._comparison.compare(kept.get("rendering", prediction.content), after, stop)
        return replace(answer, usage={**usage, **answer.usage}, artifacts={**kept, **answer.artifacts})


def _context(before: Image.Image, action: Action) -> str:
    return input_key(pixel_hash(before), action, "")[:32]


class _Once:
    """Of the threads that ask about one context, the first does the work and the others wait for it."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._done: dict[str, _Foreseen] = {}

    def __call__(self, context: str, work: Callable[[], _Foreseen]) -> _Foreseen:
        with self._locks.setdefault(context, threading.Lock()):
            if context not in self._done:
                self._done[context] = work()
            return self._done[context]
