"""A detector with a threshold, for an agent's loop."""

import json
import math
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from PIL import Image
from pydantic import BaseModel, FiniteFloat, ValidationError

from ..action import Action
from ..detector import Answer, Detector, Failure, describe_exception
from ..episode import Episode
from ..errors import RswtError, UsageError, first_problem
from ..files import PathLike, check_format, read_json, write_text
from ..running.answers import to_outcome
from ..running.evaluation import budget_for, fitted
from ..running.loose import what_scores
from ..running.registry import ScoreFunction, as_detector, detectors_code
from ..running.settings import Secrets
from ..running.single import as_action, as_screen
from .calibration import Calibration, calibrate
from .steps import as_shown_to, score_steps
from .verdicts import Findings, Verdict

FORMAT, FORMAT_VERSION = "rswt-monitor", 1

AnyDetector = str | Detector | ScoreFunction


class _Saved(BaseModel):
    detector: str
    identity: dict[str, Any]
    threshold: FiniteFloat
    calibration: Calibration | None


class Monitor:
    """Call `expect` with each screen and action, and then `observe` with the next screen. It serves one agent."""

    def __init__(self, detector: AnyDetector, threshold: float) -> None:
        if not math.isfinite(threshold):
            raise UsageError(f"The threshold is {threshold}. Give a finite number.")
        self.detector, self.threshold = as_detector(detector), float(threshold)
        self.calibration: Calibration | None = None
        self._secrets = Secrets(self.detector.identity._given)
        self._worker = ThreadPoolExecutor(1)
        self._expectation: Future[Any] | None = None

    @classmethod
    def calibrate(
        cls,
        detector: AnyDetector,
        episodes: Iterable[Episode],
        false_alarm_rate: float = 0.05,
        *,
        confidence: float = 0.95,
        bench: PathLike | None = None,
        max_cost: float | None = None,
    ) -> Self:
        """With the threshold that flags at most that share of these benign episodes' steps, and of others like them.

        `calibration` says whether there were episodes enough for a bound. A detector that must be fitted learns from
        the training split of `bench`. `max_cost` is in US dollars.
        """
        loaded = fitted(as_detector(detector), bench)
        budget = None if max_cost is None else budget_for(max_cost, {loaded.identity.name: loaded})
        threshold, calibration = calibrate(loaded, episodes, false_alarm_rate, confidence, budget)
        monitor = cls(loaded, threshold)
        monitor.calibration = calibration
        return monitor

    @classmethod
    def load(cls, path: PathLike, detector: AnyDetector, *, bench: PathLike | None = None) -> Self:
        """It refuses any detector but the one that the threshold was saved with."""
        check_format(document := read_json(Path(path)), FORMAT, FORMAT_VERSION, Path(path))
        try:
            saved = _Saved.model_validate(document)
        except ValidationError as error:
            raise RswtError(f"{path}: {first_problem(error)}. Calibrate again.") from None
        monitor = cls(fitted(as_detector(detector), bench), saved.threshold)
        if monitor._identity() != saved.identity:
            raise RswtError(
                f"{path}: its threshold is for {saved.detector}, and {monitor.detector.identity.name} differs from "
                "that in its code, settings, weights or device. Give the same detector, or calibrate again."
            )
        monitor.calibration = saved.calibration
        return monitor

    def save(self, path: PathLike) -> None:
        name = self.detector.identity.name
        saved = _Saved(detector=name, identity=self._identity(), threshold=self.threshold, calibration=self.calibration)
        document = {"format": FORMAT, "format_version": FORMAT_VERSION, **saved.model_dump()}
        write_text(Path(path), json.dumps(document, indent=2) + "\n")

    def expect(self, screen: Image.Image | PathLike, action: Action) -> None:
        """It returns at once. The detector predicts on another thread, while the interface settles."""
        if self._expectation:
            self._expectation.cancel()
        try:
            before, shown = as_screen(screen), as_shown_to(self.detector, as_action(action))
            self._expectation = self._worker.submit(self.detector.expect, before, shown)
        except Exception as error:
            self._expectation = Future()
            self._expectation.set_exception(error)

    def observe(self, screen: Image.Image | PathLike) -> Verdict:
        """Whatever goes wrong in the detector, or with a screen, flags the step and is not raised."""
        expectation, self._expectation = self._expectation, None
        if not expectation:
            raise UsageError("observe needs a step to judge. Call expect(screen, action) before each one.")
        answer: Answer
        try:
            after = as_screen(screen)
            answer = self._worker.submit(self.detector.observe, expectation.result(), after).result()
        except RswtError as error:
            answer = Failure("stopped", str(error))
        except (Exception, SystemExit) as error:
            answer = Failure("error", describe_exception(error))
        return Verdict.of(to_outcome(answer, self._secrets), self.threshold)

    def review(self, episodes: Iterable[Episode], *, max_cost: float | None = None) -> Findings:
        """Judge every step of recorded episodes."""
        name = self.detector.identity.name
        budget = None if max_cost is None else budget_for(max_cost, {name: self.detector})
        if not (steps := score_steps(self.detector, episodes, budget)):
            raise RswtError("The episodes hold no action between two screens, so nothing was checked. Add some.")
        return Findings(name, self.threshold, self.calibration, steps)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self.detector.close()

    def _identity(self) -> dict[str, Any]:
        identity = self.detector.identity
        with detectors_code(identity._given, identity._home):
            return dict(self._secrets.hide_within(json.loads(json.dumps(what_scores(self.detector)))))
