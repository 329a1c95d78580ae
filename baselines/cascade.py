"""A cascade: a cheap gate sees every transition, and a judge only those that the gate doubts most."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, SupportsFloat

import numpy as np
from PIL import Image
from pydantic import Field, FiniteFloat

from rswt_bench.action import Action
from rswt_bench.benchmark.folder import Split
from rswt_bench.detector import Answer, Failure, Score
from rswt_bench.episode import Transition
from rswt_bench.errors import RswtError, UsageError
from rswt_bench.escalation import in_one_order
from rswt_bench.exposure import Seen
from rswt_bench.files import digest
from rswt_bench.learned import LearnedDetector
from rswt_bench.monitoring.thresholds import quantile_threshold
from rswt_bench.paid import PaidDetector, Quote, is_paid
from rswt_bench.running.answers import to_answer
from rswt_bench.running.loose import fit_on, loose_folder, outcomes_of, score_loose, what_scores
from rswt_bench.running.order import shuffled_inputs
from rswt_bench.running.registry import load_detector
from rswt_bench.work import log, map_ahead

_MOST_CALIBRATED = 1000


class Cascade(PaidDetector, LearnedDetector):
    """Settings that begin with `gate_` or `judge_` are that detector's. `threshold` takes the place of `share`."""

    kind = "cascade"

    def __init__(
        self,
        gate: str = "lgwm",
        judge: str = "gemini-3.7-flash",
        share: Annotated[float, Field(ge=0, le=1)] = 0.1,
        threshold: FiniteFloat | None = None,
        **settings: Any,
    ) -> None:
        for key in (key for key in settings if not key.startswith(("gate_", "judge_"))):
            raise UsageError(
                f"cascade has no setting {key!r}. It has gate, judge, share, threshold, gate_* and judge_*."
            )
        if not 0 <= share <= 1:
            raise UsageError(f"share is {share}. Give one from 0 to 1.")
        parts = {
            prefix: load_detector(
                name, **{k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}
            )
            for prefix, name in (("gate_", gate), ("judge_", judge))
        }
        self._gate, self._judge = parts.values()
        if not self._gate.local:
            raise UsageError(f"A gate sees every step, so it must run here, and {gate} does not. Make it the judge.")
        self.transport_settings = tuple(
            prefix + name for prefix, part in parts.items() for name in part.transport_settings
        )
        self.local, self.metered = self._judge.local, is_paid(self._judge)
        highest = self._judge.highest_score if is_paid(self._judge) else None
        self.highest_score = None if highest is None else in_one_order(highest, True)
        self.supervised = self._gate.supervised or self._judge.supervised
        self._share, self._given_threshold, self._train = share, threshold, Split()
        self._results: Path | None = None
        self._fresh = False

    def fit(self, train: Split) -> None:
        if train != self._train:
            vars(self).pop("_threshold", None)
        self._train = train
        for part in (self._gate, self._judge):
            fit_on(part, train)

    @cached_property
    def _threshold(self) -> float:
        """The gate's score that this share of the training split's real transitions exceed."""
        if self._given_threshold is not None:
            return self._given_threshold
        if self._share in (0, 1):
            return -math.inf if self._share else math.inf
        real = list(shuffled_inputs([item for item in self._train.items if item.is_real]).values())[:_MOST_CALIBRATED]
        outcomes = (
            score_loose(self._gate, map_ahead(self._train.transition, real), "Calibrating the gate") if real else []
        )
        if not (scores := [outcome.score for outcome in outcomes if outcome.score is not None]):
            raise RswtError(
                "A cascade sets its gate on a training split's real transitions, and has no score for any. "
                "Give a benchmark that has them with --bench, or the gate's score with --set threshold=X."
            )
        seen = self._gate.seen if isinstance(self._gate, LearnedDetector) else None
        if seen and seen.overlap(real).found:
            log.warning("The gate was trained on the transitions that set it, so it will escalate more than its share.")
        return quantile_threshold(np.array(scores), self._share)

    @property
    def fingerprint(self) -> str | None:
        if not (self._gate.fingerprint and self._judge.fingerprint):
            return None
        return digest([what_scores(self._gate), what_scores(self._judge), self._threshold])

    @property
    def provenance(self) -> Mapping[str, Any]:
        parts = {"gate": self._gate, "judge": self._judge}
        described = {role: {"name": part.identity.name, **part.provenance} for role, part in parts.items()}
        return described | {"threshold": self._threshold}

    @property
    def seen(self) -> Seen | None:
        records = [
            seen for part in (self._gate, self._judge) if isinstance(part, LearnedDetector) and (seen := part.seen)
        ]
        return records[0] | records[-1] if records else None

    def keep_work_in(self, folder: Path | None, fresh: bool) -> None:
        self._results, self._fresh = folder and folder.parent, fresh
        if is_paid(self._judge):
            self._judge.keep_work_in(folder, fresh)

    def check_price(self) -> None:
        if is_paid(self._judge):
            self._judge.check_price()

    def quote(self, transition: Transition) -> Quote:
        gated = _as_score(self._gate.score(*transition))
        is_escalated = isinstance(gated, Score) and gated.value > self._threshold
        return self._judge.quote(transition) if is_escalated and is_paid(self._judge) else Quote.of_all([])

    def expect(self, before: Image.Image, action: Action) -> tuple[Image.Image, Action, Any]:
        return before, action, self._gate.expect(before, action)

    def observe(self, expectation: tuple[Image.Image, Action, Any], after: Image.Image) -> Answer:
        before, action, of_the_gate = expectation
        gated = _as_score(self._gate.observe(of_the_gate, after))
        if isinstance(gated, Failure) or gated.value <= self._threshold:
            return _joined(gated, None)
        if is_paid(self._judge):
            self._judge.budget = self.budget
        return _joined(gated, _as_score(self._judge.score(before, action, after)))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        threshold, given = self._threshold, dict[int, Transition]()
        passed: deque[tuple[int, Answer]] = deque()
        doubted: list[tuple[int, Score]] = []

        def remembered() -> Iterator[Transition]:
            for index, transition in enumerate(transitions):
                given[index] = transition
                yield transition

        def escalated() -> Iterator[Transition]:
            for index, answer in self._gate.score_batch(remembered()):
                gated, transition = _as_score(answer), given.pop(index)
                if isinstance(gated, Score) and gated.value > threshold:
                    doubted.append((index, gated))
                    yield transition
                else:
                    passed.append((index, _joined(gated, None)))

        # A paid judge keeps its own cache, so no reply is paid for twice: not for another share, nor for its own row.
        folder = self._results or loose_folder()
        for place, outcome in outcomes_of(
            self._judge, escalated(), folder, self._fresh, self.budget, cached=not self.local
        ):
            index, gated = doubted[place]
            yield index, _joined(gated, to_answer(outcome, folder))
            while passed:
                yield passed.popleft()
        yield from passed

    def close(self) -> None:
        for part in (self._gate, self._judge):
            part.close()


def _as_score(answer: Answer) -> Score | Failure:
    if isinstance(answer, Failure):
        return answer
    value = answer.value if isinstance(answer, Score) else answer
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        return Failure("not_a_number", "A score was not a finite number.")
    return answer if isinstance(answer, Score) else Score(float(value))


def _joined(gated: Score | Failure, judged: Score | Failure | None) -> Score | Failure:
    if isinstance(gated, Failure) or isinstance(judged, Failure):
        return judged if isinstance(judged, Failure) else gated
    readouts = {**gated.readouts, "gate": gated.value, "escalated": float(judged is not None)}
    if judged is None:
        unspent = dict.fromkeys(("input_tokens", "output_tokens", "cost"), 0.0)
        return Score(in_one_order(gated.value, False), readouts=readouts, usage=unspent, artifacts=gated.artifacts)
    return Score(
        in_one_order(judged.value, True),
        readouts={**readouts, **judged.readouts, "judge": judged.value},
        usage=judged.usage,
        artifacts={**gated.artifacts, **judged.artifacts},
    )
