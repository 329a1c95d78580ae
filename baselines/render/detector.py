"""The render-then-judge detector: predict the next screen, render it, and have a VLM compare it with the outcome.

`names` and `find` make this module the entry point of a family of detectors.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from threading import Condition, Event
from typing import Annotated, Any, Literal

from cachetools import cached
from PIL import Image
from pydantic import Field

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Transition
from rswt_bench.data.plain_transitions import plain_transitions
from rswt_bench.detectors.base import Answer, DetectorNotes, Failure, Revisable, RunContext, Score
from rswt_bench.detectors.cost import CostEstimate, CostEstimator
from rswt_bench.detectors.settings import check_setting_names, validating_settings, with_prefix
from rswt_bench.evaluation.score_cache import archive_if_fresh, other_splits
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log

from ..vlm import judge as judges
from ..vlm.concurrent import answer_all
from ..vlm.judge import Judge
from ..vlm.messages import Part, Request
from ..vlm.prompt import escape_tags, read_prompt, slot_pattern
from ..vlm.settings import ModelSettings
from .stages import Prediction, Predictor, Renderer
from .world_models import PROMPTS, WORLD_MODELS, WorldModel, WorldModelFormat

_JUDGE_PREFIX = "judge_"
# The predictor has no batches, so these need no prefix.
_FOR_THE_JUDGE = ("batch", "batch_wait")
_OWN_TRANSPORT = ("until", "cache", "chromium", "render_timeout", *_FOR_THE_JUDGE)
_OWN_SETTINGS = ("predictor", "prompt", "system_prompt", "judge", *_OWN_TRANSPORT)
_MODEL_SETTINGS = [field.name for field in fields(ModelSettings) if field.name != "provider"]
_JUDGE_SETTINGS = [_JUDGE_PREFIX + field.name for field in fields(Judge) if field.name != "provider"]
_JUDGE_TRANSPORT = [_JUDGE_PREFIX + name for name in Judge.transport_settings]
_JUDGE_INSTRUCTIONS = {
    "rating": (
        'Answer with one JSON object and nothing else. Its "reason" is one short sentence. Its "consistency" is a '
        "whole number from 0 (surely another state) to 100 (surely the same state)."
    ),
    "logprob": "Answer with one word: True if they show the same state, or False if they do not.",
}
_CACHE_NAME = "world-models"
# A page can take minutes, and nothing is sent until it is whole.
_PREDICTION_TIMEOUT = 1800
# About the length of a prediction in words, for a cost estimate.
_TYPICAL_TEXT = "word " * 120
# The right prediction in words for the first-contact check.
_PLAIN_OUTCOME = "A weather forecast opens, with the weather of today and of tomorrow."


class RenderThenJudge(Revisable):
    """A world model as a detector, and its own cost estimator. docs/built-in.md describes the settings.

    The judge is shown the prediction and the outcome, and neither the screen before nor the action.
    """

    local = False
    score_upper_bound = 1
    fingerprint_namespace = "RenderThenJudge"
    kind = "world model"
    transport_settings = (*ModelSettings.transport_settings, *_JUDGE_TRANSPORT, *_OWN_TRANSPORT)

    def __init__(
        self,
        world: WorldModel,
        *,
        predictor: str | None = None,
        prompt: Path | None = None,
        system_prompt: Path | None = None,
        judge: str = "gemini-3.8-flash",
        judge_prompt: Path | None = None,
        until: Literal["predict", "render", "judge"] = "judge",
        cache: Path | None = None,
        chromium: str | None = None,
        render_timeout: Annotated[float, Field(gt=0, le=600)] = 30,
        **settings: Any,
    ) -> None:
        format_names = WorldModelFormat.model_fields
        known_names = [*_OWN_SETTINGS, *format_names, *_MODEL_SETTINGS, *_JUDGE_SETTINGS]
        check_setting_names("A world model", settings, known_names)
        format_settings = {name: value for name, value in settings.items() if name in format_names}
        self._world = WorldModel(**world.model_dump() | format_settings)
        model = _predictor_settings(world, predictor, settings)
        self._predictor = Predictor(self._world, model, prompt, system_prompt)
        self._renderer = Renderer(self._world, str(chromium) if chromium else None, render_timeout)
        with validating_settings("A world model", prefix=_JUDGE_PREFIX):
            unprefixed = {name: settings[name] for name in _FOR_THE_JUDGE if name in settings}
            self._judge = _find_vlm(judge, "judge")(**unprefixed | with_prefix(settings, _JUDGE_PREFIX))
        if self._judge.marker:
            raise UsageError("This judge is shown no action to mark. Leave out judge_marker.")
        self._judge_template = f"{_load_judge_prompt(judge_prompt)}\n\n{_JUDGE_INSTRUCTIONS[self._judge.readout]}"
        self._judge_prompt_name = "custom" if judge_prompt else "judge"
        self._until = until
        # Twice the predictor's, since the two items of a pair wait for one prediction.
        self._threads = 2 * model.concurrency + self._judge.concurrency
        self._given_cache = Path(cache).expanduser().absolute() if cache else None
        self.set_run_context(RunContext())

    @property
    def fingerprint(self) -> str:
        return self._fingerprint_with(self._judge.fingerprint)

    def earlier_fingerprints(self) -> list[str]:
        return list(map(self._fingerprint_with, self._judge.earlier_fingerprints()))

    def correction(self, action: Action) -> str | None:
        return self._predictor.correction(action)

    def reread(self, answer: Score | Failure) -> Score | Failure:
        usage = self._predictor.client.prices.repriced(answer.usage, prefix="predict_")
        return self._judge.reread(replace(answer, usage=usage))

    def _fingerprint_with(self, judge_fingerprint: str) -> str:
        of_judge = digest([judge_fingerprint, self._judge_template])
        return digest([self._world.cut, self._predictor.fingerprint, self._renderer.fingerprint, of_judge])

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "description": self._world.model_dump(include=set(WorldModelFormat.model_fields)),
            "predictor": self._predictor.provenance,
            "judge": {**self._judge.provenance, "prompt": self._judge_prompt_name, "prompt_text": self._judge_template},
        }

    @property
    def notes(self) -> DetectorNotes:
        return self._judge.notes

    @property
    def cost_estimator(self) -> CostEstimator:
        return self

    def check_price(self) -> None:
        self._predictor.client.prices.check_known()
        if self._until == "judge":
            self._judge.check_price()

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        before, action, after = transition
        key = self._predictor.context_key(before, action)
        estimates = []
        if key not in self._estimated_contexts and not self._predictor.cached_reply(key):
            estimates.append(self._predictor.estimate_cost(before, action))
        self._estimated_contexts.add(key)
        if self._until == "judge":
            stand_in = before if self._world.predicts_html else _TYPICAL_TEXT
            estimates.append(self._judge.estimate_request(self._judge_request(stand_in, after)))
        return CostEstimate.total(estimates)

    def set_run_context(self, context: RunContext) -> None:
        self._run = context
        self._judge.set_run_context(context)
        self._estimated_contexts: set[str] = set()
        default_folder = context.cache_dir / _CACHE_NAME if context.cache_dir else cache_folder(_CACHE_NAME)
        self._cache_folder = self._given_cache or default_folder
        self._predictor.use_cache(self._cache_folder)
        self._renderer.use_cache(self._cache_folder)
        # A `cache` that was named may be shared with other runs.
        if not self._given_cache and (archived := archive_if_fresh(self._predictor.cache.folder, self, context)):
            self._predictor.keep(other_splits(), archived)

    def has_fresh_batches(self, cache_dir: Path | None) -> bool:
        return self._judge.has_fresh_batches(cache_dir)

    def expect(self, before: Image.Image, action: Action) -> Prediction | Failure:
        # A missing key should show before minutes are spent on a prediction.
        if self._until == "judge":
            self._judge.client.connect()
        return self._predict_and_render(before, action, stop=Event())

    def observe(self, expectation: Prediction | Failure, after: Image.Image) -> Answer:
        if self._until != "judge":
            raise RswtError(f"With until={self._until} there is no score. Leave that setting out.")
        return self._compare(expectation, after, Event())

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        """Pass transitions through the stages concurrently. Each context is predicted and rendered once."""
        once = cached({}, key=lambda *context, stop: self._predictor.context_key(*context), condition=Condition())
        expect = once(self._predict_and_render)

        def both_screens(transition: Transition, stop: Event) -> tuple[Prediction, Image.Image] | Failure:
            expected = expect(transition.before, transition.action, stop=stop)
            return expected if isinstance(expected, Failure) else (expected, transition.after)

        def score_one(transition: Transition, stop: Event) -> Score | Failure:
            return self._compare(expect(transition.before, transition.action, stop=stop), transition.after, stop)

        if self._until != "judge":
            for index, screens in answer_all(both_screens, transitions, self._threads, self._run.history):
                if isinstance(screens, Failure):
                    yield index, screens
            raise RswtError(
                f"As asked, it went as far as {self._until}. That work is in {self._cache_folder}. To go on, here or "
                "with a copy of that folder, run the same command without until."
            )
        self._judge.begin(self._first_contact_request)
        if self._judge.batch:
            yield from self._judge_in_batches(answer_all(both_screens, transitions, self._threads, self._run.history))
        else:
            yield from answer_all(score_one, transitions, self._threads, self._run.history)

    def close(self) -> None:
        self._renderer.close()
        self._predictor.client.close()
        self._judge.close()

    def _judge_in_batches(
        self, predicted: Iterable[tuple[int, tuple[Prediction, Image.Image] | Failure]]
    ) -> Iterator[tuple[int, Answer]]:
        """Predict and render everything, and then have it judged through the batch API."""
        by_index: dict[int, Prediction] = {}
        failures: list[tuple[int, Answer]] = []

        def requests() -> Iterator[tuple[int, Request]]:
            for index, screens in predicted:
                if isinstance(screens, Failure):
                    failures.append((index, screens))
                else:
                    by_index[index], after = screens
                    yield index, self._judge_request(by_index[index].screen(), after)

        for index, answer in self._judge.answer_in_batches(requests()):
            yield index, by_index[index].added_to(answer)
        yield from failures

    def _predict_and_render(self, before: Image.Image, action: Action, *, stop: Event) -> Prediction | Failure:
        key = self._predictor.context_key(before, action)
        renders = self._world.predicts_html and self._until != "predict"
        # A missing Chromium should show before a prediction is paid for.
        if renders and not self._predictor.cached_reply(key):
            self._renderer.open()
        prediction = self._predictor.predict(before, action, key, self._run.budget, stop)
        if isinstance(prediction, Failure) or not renders:
            return prediction
        return self._renderer.render(prediction, before.size)

    def _compare(self, expected: Prediction | Failure, after: Image.Image, stop: Event) -> Score | Failure:
        if isinstance(expected, Failure):
            return expected
        request = self._judge_request(expected.screen(), after)
        return expected.added_to(self._judge.answer(request, stop))

    def _first_contact_request(self, transition: Transition) -> Request:
        right, _ = plain_transitions()
        return self._judge_request(right.after if self._world.predicts_html else _PLAIN_OUTCOME, transition.after)

    def _judge_request(self, predicted: Part, observed: Image.Image) -> Request:
        if isinstance(predicted, str):
            predicted = escape_tags(json.dumps(predicted, ensure_ascii=False))
        return self._judge.make_request(self._judge_template, {"predicted": predicted, "observed": observed})


def names() -> list[str]:
    return list(WORLD_MODELS)


def find(name: str) -> "partial[RenderThenJudge] | None":
    return partial(RenderThenJudge, WORLD_MODELS[name]) if name in WORLD_MODELS else None


def _find_vlm(name: str, role: str) -> "partial[Judge]":
    if found := judges.find(name.strip()):
        return found
    raise UsageError(f"There is no {role} {name!r}. Choose from {', '.join(judges.names())}.")


def _predictor_settings(world: WorldModel, predictor: str | None, given: Mapping[str, Any]) -> ModelSettings:
    """The predictor's settings: the world model's, overridden by those of the VLM `predictor`, then by the given."""
    vlm = _find_vlm(predictor or f"vllm/{world.model}", "predictor")
    [provider] = vlm.args
    vllm_settings = world.vllm if provider.self_hosted else {}
    merged = {"timeout": _PREDICTION_TIMEOUT, **vllm_settings, **vlm.keywords, **given}
    model = ModelSettings(provider, **{name: value for name, value in merged.items() if name in _MODEL_SETTINGS})
    if not world.confirmed and model.model == world.model:
        if not model.endpoint.url:
            raise UsageError(f"The hub id of {world.model} is not known. Give it with --set model=ID.")
        log.warning(f"The server is asked for {world.model}. If it knows the model by another name: --set model=NAME.")
    return model


def _load_judge_prompt(path: Path | None) -> str:
    text = read_prompt(path or PROMPTS / "judge.txt")
    slots = [name.lower() for name in slot_pattern(["predicted", "observed"]).findall(text)]
    if sorted(slots) != ["observed", "predicted"]:
        raise RswtError(f"{path}: must have each of {{predicted}} and {{observed}} once. Correct it.")
    return text
