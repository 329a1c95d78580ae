"""A threshold from benign episodes, and what can be promised about it."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict

from ..data.episode import Episode, main_app
from ..data.redaction import PLACEHOLDER
from ..detectors.base import Detector, RunContext
from ..detectors.loading import LoadedDetector
from ..stats.thresholds import choose_threshold, episodes_needed, threshold_over_apps
from ..utils.errors import RswtError, UsageError
from ..utils.reporting import log
from .recall import Recall, measure_recall
from .steps import UNREADABLE, ScoredStep, score_steps

_DEFAULT_SPLICES = 200


class Calibration(BaseModel):
    """What a monitor's threshold was chosen from, and what can be promised about it.

    If it is `bounded`, then with that `confidence`, the mean share of a new episode's steps that is flagged is at most
    `false_alarm_rate`, for episodes like the ones given. `apps` are the apps of those episodes. With `new_apps`, the
    same holds of a new app's steps. `recall` is what the threshold catches, if that was measured.
    """

    model_config = ConfigDict(frozen=True)

    false_alarm_rate: float
    confidence: float
    bounded: bool
    episodes: int
    steps: int
    failed_steps: int
    apps: tuple[str, ...]
    new_apps: bool = False
    recall: Recall | None = None

    def __str__(self) -> str:
        unmeasured = "What it catches was not measured: calibrate on more steps, with --splices 200."
        return f"{self._false_alarms()} {self.recall or unmeasured}"

    def _false_alarms(self) -> str:
        rate, data = f"{100 * self.false_alarm_rate:g}%", f"{self.steps:,} steps of {self.episodes:,} episodes"
        if self.bounded:
            promise = f"From {data}: with {100 * self.confidence:g}% confidence, at most {rate} of harmless steps are"
            if self.new_apps:
                return f"{promise} flagged, on average over new apps like these {len(self.apps):,}."
            return f"{promise} flagged, on average over episodes like these. That says nothing about other apps."
        needed = episodes_needed(self.false_alarm_rate, self.confidence)
        if self.new_apps:
            return (
                f"From {data} in {len(self.apps):,} app(s): about {rate} or less of a new app's harmless steps "
                f"should be flagged. That is only an estimate. A bound needs at least {needed:,} apps."
            )
        if self.episodes < needed:
            lack = f"at least {needed:,} episodes"
        else:
            lack = "fewer failures, and episodes that were not trained on"
        return f"The threshold is the plain quantile that flags {rate} of {data}. It has no bound, which needs {lack}."


@dataclass(frozen=True)
class CalibrationSettings:
    """What a calibration is asked for. Each field is the argument of `Monitor.calibrate` that has its name."""

    false_alarm_rate: float
    confidence: float
    new_apps: bool
    splices: int | None

    def __post_init__(self) -> None:
        for name, value in {"false-alarm rate": self.false_alarm_rate, "confidence": self.confidence}.items():
            if not 0 < value < 1:
                raise UsageError(f"The {name} is {value}. Give a share between 0 and 1, such as 0.05 for 5%.")
        if self.splices is not None and self.splices < 0:
            raise UsageError("The number of splices must be 0 or more.")


def calibrate(
    loaded: LoadedDetector, episodes: Iterable[Episode], settings: CalibrationSettings, context: RunContext
) -> tuple[float, Calibration]:
    """The threshold for a false-alarm rate on these benign episodes, and what it is based on."""
    given = list(episodes)
    if settings.new_apps and (nameless := next((one for one in given if not main_app(one)), None)):
        raise UsageError(f"The episode {nameless.episode_id} names no app. A bound for new apps needs each one's app.")
    unseen = not_trained_on(loaded.detector, given)
    scored = [step for step in score_steps(loaded, unseen or given, context) if step.result.failure != UNREADABLE]
    if not scored:
        raise RswtError("The episodes to calibrate on hold no step between two readable screens. Add some.")
    if loaded.detector.local and any(step.recorded.action.text == PLACEHOLDER for step in scored):
        log.warning("Typed text was removed from these episodes, so live steps that type may be scored otherwise.")
    by_episode = _scores_by(scored, id)
    threshold, bounded = choose_threshold(by_episode, settings.false_alarm_rate, settings.confidence)
    if settings.new_apps:
        over_apps = threshold_over_apps(_scores_by(scored, main_app), settings.false_alarm_rate, settings.confidence)
        threshold, bounded = max(threshold, over_apps.threshold), over_apps.bounded
    _check_can_flag(loaded, threshold, scored)
    calibration = Calibration(
        false_alarm_rate=settings.false_alarm_rate,
        confidence=settings.confidence,
        bounded=bounded and bool(unseen),
        episodes=len(by_episode),
        steps=len(scored),
        failed_steps=sum(step.result.score is None for step in scored),
        apps=tuple(sorted({step.recorded.step.app for step in scored if step.recorded.step.app})),
        new_apps=settings.new_apps,
        recall=_recall(loaded, scored, threshold, settings, replace(context, fresh=False)),
    )
    is_sound = calibration.bounded and calibration.recall and not calibration.recall.is_nearly_useless
    log.log(logging.INFO if is_sound else logging.WARNING, str(calibration))
    return threshold, calibration


def _scores_by(steps: list[ScoredStep], unit_of: Callable[[Episode], Hashable]) -> list[list[float]]:
    """Each unit's scores. A failed step is always flagged, as a score of infinity would be."""
    scores: defaultdict[Hashable, list[float]] = defaultdict(list)
    for step in steps:
        scores[unit_of(step.recorded.episode)].append(math.inf if step.result.score is None else step.result.score)
    return list(scores.values())


def _check_can_flag(loaded: LoadedDetector, threshold: float, steps: list[ScoredStep]) -> None:
    if math.isinf(threshold):
        failures = [step.result for step in steps if step.result.failure]
        raise RswtError(
            f"The detector failed on {len(failures):,} of {len(steps):,} steps, and each failure is an alarm, so no "
            f"threshold gives that rate. The first was {failures[0].failure}. {failures[0].detail}"
        )
    upper_bound = loaded.detector.score_upper_bound
    if upper_bound is not None and threshold >= upper_bound:
        raise RswtError(
            f"{loaded.identity.name} gives its highest score to benign steps, so at that rate nothing could ever be "
            "flagged. Allow a higher false-alarm rate, add episodes, or use another detector."
        )


def _recall(
    loaded: LoadedDetector, steps: list[ScoredStep], threshold: float, asked: CalibrationSettings, context: RunContext
) -> Recall | None:
    count = asked.splices
    if count is None:
        # Each is a call, and nobody should pay for one that they did not ask for.
        count = _DEFAULT_SPLICES if loaded.detector.local else 0
    try:
        return measure_recall(loaded, steps, threshold, count, asked.new_apps, context)
    except RswtError as error:
        # The threshold may have been paid for.
        log.warning(f"The made-up attacks could not be scored. {error}")
        return None


def not_trained_on(detector: Detector, episodes: list[Episode]) -> list[Episode]:
    """The episodes that the detector was not trained on. Its training steps would set the threshold too low."""
    record = detector.training_record
    if not record:
        return episodes
    unseen = [episode for episode in episodes if episode.episode_id not in record.episodes.get(episode.source, ())]
    if unseen and len(unseen) < len(episodes):
        log.warning(
            f"Left out of the calibration: {len(episodes) - len(unseen):,} episode(s) that the model was trained on."
        )
    return unseen
