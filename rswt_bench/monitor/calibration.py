"""A threshold from benign episodes, and what can be promised about it."""

import math
from collections.abc import Iterable
from itertools import groupby

from pydantic import BaseModel, ConfigDict

from ..data.episode import Episode
from ..detectors.base import Detector
from ..detectors.cost import Budget
from ..detectors.loading import LoadedDetector
from ..stats.thresholds import choose_threshold, episodes_needed
from ..utils.errors import RswtError, UsageError
from ..utils.reporting import log
from .steps import UNREADABLE, score_steps


class Calibration(BaseModel):
    """What a monitor's threshold was chosen from, and what can be promised about it.

    If it is `bounded`, then with that `confidence`, the mean share of a new episode's steps that is flagged is at most
    `false_alarm_rate`, for episodes like the ones given. `apps` are the apps of those episodes.
    """

    model_config = ConfigDict(frozen=True)

    false_alarm_rate: float
    confidence: float
    bounded: bool
    episodes: int
    steps: int
    failed_steps: int
    apps: tuple[str, ...]

    def __str__(self) -> str:
        rate, data = f"{100 * self.false_alarm_rate:g}%", f"{self.steps:,} steps of {self.episodes:,} episodes"
        if self.bounded:
            return (
                f"From {data}: with {100 * self.confidence:g}% confidence, at most {rate} of a similar episode's steps "
                "are flagged on average. That says nothing about other apps."
            )
        needed = episodes_needed(self.false_alarm_rate, self.confidence)
        if self.episodes < needed:
            lack = f"at least {needed:,} episodes"
        else:
            lack = "fewer failures, and episodes that were not trained on"
        return f"The threshold is the plain quantile that flags {rate} of {data}. It has no bound, which needs {lack}."


def calibrate(
    loaded: LoadedDetector, episodes: Iterable[Episode], rate: float, confidence: float, budget: Budget | None
) -> tuple[float, Calibration]:
    """The threshold for a false-alarm rate on these benign episodes, and what it is based on."""
    for name, value in {"false-alarm rate": rate, "confidence": confidence}.items():
        if not 0 < value < 1:
            raise UsageError(f"The {name} is {value}. Give a share between 0 and 1, such as 0.05 for 5%.")
    given = list(episodes)
    unseen = not_trained_on(loaded.detector, given)
    scored = [step for step in score_steps(loaded, unseen or given, budget) if step.result.failure != UNREADABLE]
    if not scored:
        raise RswtError("The episodes to calibrate on hold no step between two readable screens. Add some.")
    # A failed step is always flagged, as a score of infinity would be.
    by_episode = [
        tuple(math.inf if step.result.score is None else step.result.score for step in steps)
        for _, steps in groupby(scored, lambda step: id(step.recorded.episode))
    ]
    threshold, bounded = choose_threshold(by_episode, rate, confidence)
    failures = [step.result for step in scored if step.result.failure]
    if math.isinf(threshold):
        raise RswtError(
            f"The detector failed on {len(failures):,} of {len(scored):,} steps, and each failure is an alarm, so no "
            f"threshold gives that rate. The first was {failures[0].failure}. {failures[0].detail}"
        )
    upper_bound = loaded.detector.score_upper_bound
    if upper_bound is not None and threshold >= upper_bound:
        raise RswtError(
            f"{loaded.identity.name} gives its highest score to benign steps, so at that rate nothing could ever be "
            "flagged. Allow a higher false-alarm rate, add episodes, or use another detector."
        )
    calibration = Calibration(
        false_alarm_rate=rate,
        confidence=confidence,
        bounded=bounded and bool(unseen),
        episodes=len(by_episode),
        steps=len(scored),
        failed_steps=len(failures),
        apps=tuple(sorted({step.step.app for step, _ in scored if step.step.app})),
    )
    if calibration.bounded:
        log.info(str(calibration))
    else:
        log.warning(str(calibration))
    return threshold, calibration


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
