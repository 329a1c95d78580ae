"""A cascade: a cheap gate scores every transition, and a judge only those that the gate finds most unexpected."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, SupportsFloat

import numpy as np
from PIL import Image
from pydantic import Field, FiniteFloat, validate_call

from rswt_bench.benchmark.storage import Split
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, DetectorNotes, Failure, Revisable, RunContext, Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.detectors.cost import BatchSender, CostEstimate, CostEstimator
from rswt_bench.detectors.loading import LoadedDetector, load_detector
from rswt_bench.detectors.settings import check_setting_names, with_prefix
from rswt_bench.evaluation.evaluate import shuffled_inputs
from rswt_bench.evaluation.score_cache import scores_folder
from rswt_bench.evaluation.scoring import score_all, score_stream, to_answer
from rswt_bench.stats.thresholds import cascade_score, quantile_threshold
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

_MAX_CALIBRATION_ITEMS = 1000


class Cascade(Revisable):
    """A `gate` that escalates the `share` of real transitions with its highest scores to a `judge`.

    `threshold` gives the gate's score to escalate above, in place of `share`. Settings that begin with `gate_` or
    `judge_` go to that detector.
    """

    kind = "cascade"
    fingerprint_namespace = "Cascade"

    @validate_call
    def __init__(
        self,
        gate: str = "lgwm",
        judge: str = "gemini-3.8-flash",
        share: Annotated[float, Field(ge=0, le=1)] = 0.1,
        threshold: FiniteFloat | None = None,
        **settings: Any,
    ) -> None:
        others = [key for key in settings if not key.startswith(("gate_", "judge_"))]
        check_setting_names("cascade", others, ["gate", "judge", "share", "threshold", "gate_*", "judge_*"])
        self._gate = load_detector(gate, **with_prefix(settings, "gate_"))
        self._judge = load_detector(judge, **with_prefix(settings, "judge_"))
        self._loaded_gate, self._loaded_judge = LoadedDetector(self._gate), LoadedDetector(self._judge)
        if not self._gate.local:
            raise UsageError(f"A gate sees every step, so it must run here, and {gate} does not. Make it the judge.")
        self._parts = self._loaded_gate, self._loaded_judge
        self.transport_settings = (
            *(f"gate_{name}" for name in self._gate.transport_settings),
            *(f"judge_{name}" for name in self._judge.transport_settings),
        )
        self.local = self._judge.local
        self.supervised = self._gate.supervised or self._judge.supervised
        self._share = share
        self._given_threshold = threshold
        self._train = Split()
        self._context = RunContext()

    def fit(self, train: Split) -> None:
        if train != self._train:
            vars(self).pop("_threshold", None)
        self._train = train
        for part in self._parts:
            part.fit(train)

    @cached_property
    def _threshold(self) -> float:
        """The gate's score that `share` of the training split's real transitions exceed."""
        if self._given_threshold is not None:
            return self._given_threshold
        if self._share == 0:
            return math.inf
        if self._share == 1:
            return -math.inf
        real = list(shuffled_inputs([item for item in self._train.items if item.is_real]).values())
        real = real[:_MAX_CALIBRATION_ITEMS]
        scores = []
        if real:
            transitions = prefetch_map(self._train.transition, real)
            results = score_all(self._loaded_gate, transitions, "Calibrating the gate", RunContext())
            scores = [result.score for result in results if result.score is not None]
        if not scores:
            raise RswtError(
                "A cascade sets its gate on a training split's real transitions, and has no score for any. "
                "Give a benchmark that has them with --bench, or the gate's score with --set threshold=X."
            )
        record = self._gate.training_record
        if record and record.overlap(real).found:
            log.warning("The gate was trained on the transitions that set it, so it will escalate more than its share.")
        return quantile_threshold(np.array(scores), self._share)

    @property
    def fingerprint(self) -> str | None:
        if not (self._gate.fingerprint and self._judge.fingerprint):
            return None
        return digest([*(part.signature().stored() for part in self._parts), self._threshold])

    def earlier_fingerprints(self) -> list[str]:
        if not self.fingerprint:
            return []
        gates, judges = ([part.signature().stored(), *part.earlier_signatures()] for part in self._parts)
        earlier = list(product(gates, judges))[1:]  # the first pair is the present one
        return [digest([gate, judge, self._threshold]) for gate, judge in earlier]

    @property
    def modules_of_parts(self) -> str | None:
        modules = [part.modules_digest for part in self._parts]
        return digest(modules) if any(modules) else None

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "gate": {"name": self._gate.identity.name, **self._gate.provenance},
            "judge": {"name": self._judge.identity.name, **self._judge.provenance},
            "threshold": self._threshold,
        }

    @property
    def notes(self) -> DetectorNotes:
        remarks = self._gate.notes.remarks + self._judge.notes.remarks
        return self._judge.notes.model_copy(update={"remarks": remarks, "released_figures": {}})

    @property
    def training_record(self) -> TrainingRecord | None:
        gate, judge = self._gate.training_record, self._judge.training_record
        return gate | judge if gate and judge else gate or judge

    @property
    def score_upper_bound(self) -> float | None:
        bound = self._judge.score_upper_bound
        return None if bound is None else cascade_score(bound, escalated=True)

    @property
    def cost_estimator(self) -> CostEstimator | None:
        return self if self._judge.cost_estimator else None

    def check_price(self) -> None:
        if self._judge.cost_estimator:
            self._judge.cost_estimator.check_price()

    def estimate_cost(self, transition: Transition) -> CostEstimate:
        if self._escalates(_as_score(self._gate.score(*transition))) and self._judge.cost_estimator:
            return self._judge.cost_estimator.estimate_cost(transition)
        return CostEstimate.total([])

    def set_run_context(self, context: RunContext) -> None:
        self._context = context
        self._judge.set_run_context(context)

    def expect(self, before: Image.Image, action: Action) -> tuple[Image.Image, Action, Any]:
        return before, action, self._gate.expect(before, action)

    def observe(self, expectation: tuple[Image.Image, Action, Any], after: Image.Image) -> Answer:
        before, action, gate_expectation = expectation
        gate_answer = _as_score(self._gate.observe(gate_expectation, after))
        if not self._escalates(gate_answer):
            return _combine(gate_answer, None)
        return _combine(gate_answer, _as_score(self._judge.score(before, action, after)))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        # The threshold is found first, so that the gate is not calibrated in the middle of its own batch.
        _ = self._threshold
        at_gate: dict[int, Transition] = {}
        passed: deque[tuple[int, Answer]] = deque()
        escalated: list[tuple[int, Score | Failure]] = []

        def for_the_gate() -> Iterator[Transition]:
            for index, transition in enumerate(transitions):
                at_gate[index] = transition
                yield transition

        def for_the_judge() -> Iterator[Transition]:
            for index, answer in self._gate.score_batch(for_the_gate()):
                gate_answer, transition = _as_score(answer), at_gate.pop(index)
                if self._escalates(gate_answer):
                    escalated.append((index, gate_answer))
                    yield transition
                else:
                    passed.append((index, _combine(gate_answer, None)))

        # A paid judge uses its own cache, so that no reply is paid for twice, whatever the share.
        context = self._judge_context()
        judged = score_stream(self._loaded_judge, for_the_judge(), context, use_cache=not self.local)
        for position, result in judged:
            index, gate_answer = escalated[position]
            yield index, _combine(gate_answer, to_answer(result, scores_folder(context)))
            while passed:
                yield passed.popleft()
        yield from passed

    def close(self) -> None:
        self._gate.close()
        self._judge.close()

    def _judge_context(self) -> RunContext:
        """The run's context. A paid judge with no cost estimator caches in the user's cache, as its checks do."""
        if self.local or self._judge.cost_estimator:
            return self._context
        return replace(self._context, results_dir=None)

    def reread(self, answer: Score | Failure) -> Score | Failure:
        if isinstance(answer, Failure) or not answer.readouts.get("escalated"):
            return answer
        judged = self._loaded_judge.revisions.reread(replace(answer, value=answer.readouts["judge"]))
        return _combine(Score(answer.readouts["gate"], readouts=answer.readouts), judged)

    def has_fresh_batches(self, cache_dir: Path | None) -> bool:
        return isinstance(self._judge, BatchSender) and self._judge.has_fresh_batches(cache_dir)

    def correction(self, action: Action) -> str | None:
        return self._loaded_gate.revisions.correction(action) or self._loaded_judge.revisions.correction(action)

    def _escalates(self, gate_answer: Score | Failure) -> bool:
        return isinstance(gate_answer, Score) and gate_answer.value > self._threshold


def _as_score(answer: Answer) -> Score | Failure:
    if isinstance(answer, Failure):
        return answer
    value = answer.value if isinstance(answer, Score) else answer
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        return Failure("not_a_number", "A score was not a finite number.")
    return answer if isinstance(answer, Score) else Score(float(value))


def _combine(gate: Score | Failure, judge: Score | Failure | None) -> Score | Failure:
    """The cascade's answer. `judge` is None for a transition that was not escalated."""
    if isinstance(judge, Failure):
        return judge
    if isinstance(gate, Failure):
        return gate
    readouts = {**gate.readouts, "gate": gate.value, "escalated": float(judge is not None)}
    if judge is None:
        unspent = dict.fromkeys(("input_tokens", "output_tokens", "cost"), 0.0)
        value = cascade_score(gate.value, escalated=False)
        return Score(value, readouts=readouts, usage=unspent, artifacts=gate.artifacts)
    return Score(
        cascade_score(judge.value, escalated=True),
        readouts={**readouts, **judge.readouts, "judge": judge.value},
        usage=judge.usage,
        artifacts={**gate.artifacts, **judge.artifacts},
    )
