"""A detector with a threshold, for an agent's loop."""

import json
import math
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, FiniteFloat

from ..data.action import Action
from ..data.episode import Episode
from ..data.images import AnyScreen, as_screen
from ..detectors.base import Answer, Failure
from ..detectors.legacy import matches_legacy_signature
from ..detectors.loading import AnyDetector, LoadedDetector
from ..evaluation.check import as_action
from ..evaluation.scoring import load_and_fit, make_budget, to_item_result
from ..utils.errors import RswtError, UsageError, describe_exception
from ..utils.files import PathLike, StoredFormat
from ..utils.reporting import log
from .calibration import Calibration, calibrate
from .report import Findings, Verdict
from .steps import as_shown_to, score_steps

FORMAT = StoredFormat("rswt-monitor")


class _MonitorFile(BaseModel):
    """A saved monitor. `identity` is the detector's signature. Release 0.1 wrote no `identity_version`."""

    detector: str
    identity: dict[str, Any]
    identity_version: int = 1
    threshold: FiniteFloat
    calibration: Calibration | None


class Monitor:
    """A detector with a threshold, which judges the steps of one agent.

    Call `expect` with each screen and action, and then `observe` with the next screen.
    """

    def __init__(self, detector: AnyDetector, threshold: float) -> None:
        if not math.isfinite(threshold):
            raise UsageError(f"The threshold is {threshold}. Give a finite number.")
        self._loaded = LoadedDetector(detector)
        self.detector = self._loaded.detector
        self.threshold = float(threshold)
        self.calibration: Calibration | None = None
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
        """A monitor whose threshold flags at most that share of the steps of these benign episodes, and similar ones.

        Its `calibration` says whether there were episodes enough for a bound. A detector that must be fitted learns
        from the training split of `bench`. `max_cost` is in US dollars.
        """
        loaded = load_and_fit(detector, bench)
        budget = make_budget(max_cost, [loaded])
        threshold, calibration = calibrate(loaded, episodes, false_alarm_rate, confidence, budget)
        monitor = cls(loaded.detector, threshold)
        monitor.calibration = calibration
        return monitor

    @classmethod
    def load(cls, path: PathLike, detector: AnyDetector, *, bench: PathLike | None = None) -> Self:
        """The monitor that `save` wrote. It refuses any detector but the one that the threshold was saved with."""
        saved = FORMAT.read(Path(path), _MonitorFile, fix="Calibrate again.")
        monitor = cls(load_and_fit(detector, bench).detector, saved.threshold)
        monitor._check_detector(saved, path)
        monitor.calibration = saved.calibration
        return monitor

    def save(self, path: PathLike) -> None:
        """Write the threshold, its calibration and the detector's identity as JSON."""
        saved = _MonitorFile(
            detector=self._loaded.identity.name,
            identity=self._signature(),
            identity_version=2,
            threshold=self.threshold,
            calibration=self.calibration,
        )
        FORMAT.write(Path(path), saved.model_dump(), indent=2)

    def expect(self, screen: AnyScreen, action: Action) -> None:
        """Begin a step. It returns at once: the detector predicts on another thread, while the interface settles."""
        if self._expectation:
            self._expectation.cancel()
        try:
            before, shown = as_screen(screen), as_shown_to(self.detector, as_action(action))
            self._expectation = self._worker.submit(self.detector.expect, before, shown)
        except Exception as error:
            self._expectation = Future()
            self._expectation.set_exception(error)

    def observe(self, screen: AnyScreen) -> Verdict:
        """The verdict on the step. Whatever goes wrong in the detector or with a screen flags it, and is not raised."""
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
        return Verdict.of(to_item_result(answer, self._loaded.secrets), self.threshold)

    def review(self, episodes: Iterable[Episode], *, max_cost: float | None = None) -> Findings:
        """Judge every step of recorded episodes."""
        steps = score_steps(self._loaded, episodes, make_budget(max_cost, [self._loaded]))
        if not steps:
            raise RswtError("The episodes hold no action between two screens, so nothing was checked. Add some.")
        return Findings(self._loaded.identity.name, self.threshold, self.calibration, steps)

    def close(self) -> None:
        """Stop the monitor's thread, and close the detector."""
        self._worker.shutdown(cancel_futures=True)
        self.detector.close()

    def _signature(self) -> dict[str, Any]:
        """The detector's signature as a file holds it."""
        with self._loaded.running():
            return dict(self._loaded.secrets.hide_within(json.loads(json.dumps(self._loaded.signature()))))

    def _check_detector(self, saved: _MonitorFile, path: PathLike) -> None:
        signature = self._signature()
        with self._loaded.running():
            earlier = [signature | {"fingerprint": one} for one in self.detector._earlier_fingerprints]
        if saved.identity in (signature, *earlier):
            return
        name = self._loaded.identity.name
        with self._loaded.running():
            is_legacy_match = saved.identity_version == 1 and matches_legacy_signature(self._loaded, saved.identity)
        if not is_legacy_match:
            raise RswtError(
                f"{path}: its threshold is for {saved.detector}, and {name} differs from that in its code, settings, "
                "weights, training split or device. Give the same detector and benchmark, or calibrate again."
            )
        log.warning(
            f"{path}: an earlier release saved it without all that identifies {name}, so a change to its code or "
            "training split would not show. If there was one, calibrate again."
        )
