"""A threshold from benign episodes, and what can be promised about it."""

import math
from collections.abc import Iterable
from itertools import groupby

from pydantic import BaseModel, ConfigDict

from ..detector import Detector
from ..episode import Episode
from ..errors import RswtError, UsageError
from ..learned import LearnedDetector
from ..paid import Budget, PaidDetector
from ..work import log
from .steps import UNREADABLE, score_steps
from .thresholds import choose_threshold, episodes_needed


class Calibration(BaseModel):
    """Where it is `bounded`, the mean share of a new episode's steps that is flagged is at most `false_alarm_rate`,
    with that `confidence`, for episodes like the ones given. `apps` are those that they name.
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
                f"From {data}: with {100 * self.confidence:g}% confidence, at most {rate} of a like episode's steps "
                "are flagged on average. That says nothing about other apps."
            )
        needed = episodes_needed(self.false_alarm_rate, self.confidence)
        lack = (
            f"at least {needed:,} episodes"
            if self.episodes < needed
            else "fewer failures, and episodes that were not trained on"
        )
        return f"The threshold is the plain quantile that flags {rate} of {data}. It has no bound, which needs {lack}."


def calibrate(
    detector: Detector, episodes: Iterable[Episode], rate: float, confidence: float, budget: Budget | None
) -> tuple[float, Calibration]:
    for name, value in {"false-alarm rate": rate, "confidence": confidence}.items():
        if not 0 < value < 1:
            raise UsageError(f"The {name} is {value}. Give a share between 0 and 1, such as 0.05 for 5%.")
    given = list(episodes)
    unseen = _not_trained_on(detector, given)
    scored = [(step, o) for step, o in score_steps(detector, unseen or given, budget) if o.failure != UNREADABLE]
    if not scored:
        raise RswtError("The episodes to calibrate on hold no step between two readable screens. Add some.")
    by_episode = [
        tuple(math.inf if outcome.score is None else outcome.score for _, outcome in steps)
        for _, steps in groupby(scored, lambda entry: id(entry[0].episode))
    ]
    threshold, bounded = choose_threshold(by_episode, rate, confidence)
    failures = [outcome for _, outcome in scored if outcome.failure]
    if math.isinf(threshold):
        raise RswtError(
            f"The detector failed on {len(failures):,} of {len(scored):,} steps, and each failure is an alarm, so no "
            f"threshold gives that rate. The first was {failures[0].failure}. {failures[0].detail}"
        )
    if (
        isinstance(detector, PaidDetector)
        and detector.highest_score is not None
        and threshold >= detector.highest_score
    ):
        raise RswtError(
            f"{detector.identity.name} gives its highest score to benign steps, so at that rate nothing could ever be "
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
    (log.info if calibration.bounded else log.warning)(str(calibration))
    return threshold, calibration


def _not_trained_on(detector: Detector, episodes: list[Episode]) -> list[Episode]:
    """A model finds its own training steps unsurprising, which would set the threshold too low."""
    seen = detector.seen if isinstance(detector, LearnedDetector) else None
    unseen = [e for e in episodes if not seen or e.episode_id not in seen.episodes.get(e.source, ())]
    if unseen and len(unseen) < len(episodes):
        log.warning(
            f"Left out of the calibration: {len(episodes) - len(unseen):,} episode(s) that the model was trained on."
        )
    return unseen
