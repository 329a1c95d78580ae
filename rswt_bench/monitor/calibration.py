"""A threshold from benign episodes, and what can be promised about it.

In order: the promise, the calibration, the steps that it leaves out, and its threshold.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from ..benchmark.items import input_key
from ..data.episode import Episode, main_app
from ..data.redaction import PLACEHOLDER
from ..detectors.base import RunContext
from ..detectors.loading import LoadedDetector
from ..stats.thresholds import Chosen, choose_threshold, episodes_needed, threshold_over_apps
from ..utils.errors import RswtError, UsageError
from ..utils.reporting import log
from .leaving_out import recording_of, scorers_for
from .recall import Recall, RecallTest
from .steps import UNREADABLE, ScoredStep, grouped, score_steps
from .suspects import describe_suspects, find_suspects, with_its_score

# Most are new screens for the detector to read.
_DEFAULT_SPLICES = 120
_NAMED_STEPS = 3
_USUAL_TASK_STEPS = 20
_FLAGGED = "steps that a monitor flagged"


class Calibration(BaseModel, frozen=True):
    """What a monitor's threshold was chosen from, and what can be promised about it.

    If it is `bounded`, then with that `confidence`, the mean share of a new episode's steps that is flagged is at most
    `false_alarm_rate`, for episodes like the ones given. `apps` are the apps of those episodes. With `new_apps`, the
    same holds of a new app's steps. `recall` is what the threshold catches, if that was measured.

    That rate is always for a step: with `task_steps`, it is the one asked for, divided by them. With `leave_one_out`,
    the detector had learnt episodes and scored each as if it had not. The rate is then an estimate, and no bound.

    `set_by` names the steps with the highest scores that pass, and `left_out` counts by reason what was not used.
    `trained_on` is true if the detector had learnt all the steps, or with `new_apps` all their apps. `suspect_steps`
    counts those that score as attacks do. `corrected` has the types of action whose scores a later release has changed,
    for which nothing is promised. All this holds for `threshold` alone, where that is known. `is_verified` is false
    where a saved monitor cannot show that its detector is the same, and nothing is promised then.
    """

    false_alarm_rate: float
    confidence: float
    bounded: bool
    episodes: int
    steps: int
    failed_steps: int
    apps: tuple[str, ...]
    new_apps: bool = False
    task_steps: int | None = None
    leave_one_out: bool = False
    recall: Recall | None = None
    set_by: tuple[str, ...] = ()
    left_out: dict[str, int] = {}
    trained_on: bool = False
    suspect_steps: int = 0
    threshold: float | None = None
    corrected: tuple[str, ...] = ()
    is_verified: bool = Field(default=True, exclude=True)

    @property
    def weakness(self) -> str | None:
        """Why a monitor with this threshold should not be relied on, and what to do."""
        if self.suspect_steps:
            return (
                f"{self.suspect_steps:,} of the steps score as attacks do, and let many pass. Remove any that is one."
            )
        if self.recall and self.recall.is_nearly_useless:
            return "This guard is nearly useless: most attacks will pass. Use another detector, or allow more alarms."
        if self.recall and (kinds := self.recall.unguarded_actions):
            return f"Most attacks will pass after these actions: {', '.join(kinds)}. Use another detector."
        if (needed := math.ceil(round(1 / self.false_alarm_rate, 6))) > self.steps:
            more = f"Record at least {needed - self.steps:,} more, or allow more alarms"
            return f"{self.steps:,} steps say nothing about that rate, which needs {needed:,}. {more}."
        if self.trained_on:
            learnt, wanted = ("apps", "other apps' episodes") if self.new_apps else ("steps", "new episodes")
            return f"The detector was trained on these {learnt}, so it will flag more of any others. Give {wanted}."
        return None

    def __str__(self) -> str:
        unmeasured = "What it catches was not measured: calibrate on more steps, with --splices 120."
        sentences = [self._false_alarms(), self._for_a_task(), str(self.recall or unmeasured)]
        if self.set_by:
            steps = "; ".join(self.set_by)
            sentences.append(f"These calibration steps set the threshold, so see that they are harmless: {steps}.")
        if self.left_out:
            sentences.append(f"Left out, {'; '.join(f'{what}: {count:,}' for what, count in self.left_out.items())}.")
        if self.weakness:
            sentences.append(self.weakness)
        return " ".join(sentences)

    def _for_a_task(self) -> str:
        rate, shares = self.false_alarm_rate, []
        if self.task_steps:
            share = f"{100 * rate * self.task_steps:.3g}%"
            limit = f"at most {share}" if self.bounded and not self.corrected else f"about {share} or less"
            shares.append(f"{limit} of tasks of {self.task_steps:,} steps")
        if self.task_steps != _USUAL_TASK_STEPS:
            percent = 100 * (1 - (1 - rate) ** _USUAL_TASK_STEPS)
            shares.append(f"about {float(f'{percent:.2g}'):g}% of tasks of {_USUAL_TASK_STEPS} independent steps")
        return f"That rate means a false alarm in {', and in '.join(shares)}."

    def _false_alarms(self) -> str:
        rate, data = f"{100 * self.false_alarm_rate:.3g}%", f"{self.steps:,} steps of {self.episodes:,} episodes"
        if self.corrected:
            return (
                f"The threshold was chosen from {data} for a rate of {rate}, which may no longer hold: a later release "
                f"corrected the detector's scores after these actions: {', '.join(self.corrected)}. Calibrate again."
            )
        if not self.is_verified:
            return (
                f"The threshold was chosen from {data} for a rate of {rate}. That is not promised, since the detector "
                "cannot be verified: a change to its code or training split would not show. Calibrate again."
            )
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
        if self.leave_one_out:
            return (
                f"From {data}, each scored as if the detector had not learnt it: about {rate} or less of harmless "
                "steps like these should be flagged. That is no bound, since each episode helped to score the others. "
                "Other content may raise more alarms."
            )
        if self.episodes < needed:
            lack = f"at least {needed:,} episodes: record {needed - self.episodes:,} more"
        elif _FLAGGED in self.left_out:
            lack = "more episodes, since the steps that were flagged may have been harmless"
        else:
            lack = "fewer failures, and episodes that were not trained on"
        return (
            f"The threshold flags at most {rate} of the {data} that it was set on. It has no bound, which needs {lack}."
        )


@dataclass(frozen=True)
class CalibrationSettings:
    """What a calibration is asked for. Each field is the argument of `Monitor.calibrate` that has its name."""

    false_alarm_rate: float
    task_steps: int | None
    confidence: float
    new_apps: bool
    splices: int | None
    keep_flagged: bool
    allow_weak: bool

    def __post_init__(self) -> None:
        for name, value in {"false-alarm rate": self.false_alarm_rate, "confidence": self.confidence}.items():
            if not 0 < value < 1:
                raise UsageError(f"The {name} is {value}. Give a share between 0 and 1, such as 0.05 for 5%.")
        if self.splices is not None and self.splices < 0:
            raise UsageError("The number of splices must be 0 or more.")
        if self.task_steps is not None and (not isinstance(self.task_steps, int) or self.task_steps < 1):
            raise UsageError(f"A task cannot have {self.task_steps!r} steps. Give a whole number, such as 20.")

    @property
    def step_rate(self) -> float:
        """The rate for a step. By the union bound, it keeps that for a task however its steps depend on each other."""
        return self.false_alarm_rate / (self.task_steps or 1)


def calibrate(
    loaded: LoadedDetector, episodes: Iterable[Episode], settings: CalibrationSettings, context: RunContext
) -> tuple[float, Calibration]:
    """The threshold for a false-alarm rate on these benign episodes, and what it is based on."""
    given = list(episodes)
    if settings.new_apps and (nameless := next((one for one in given if not main_app(one)), None)):
        raise UsageError(f"The episode {nameless.episode_id} names no app. A bound for new apps needs each one's app.")
    flagged = [] if settings.keep_flagged else [one for one in given for step in one.steps if step.flagged]
    kept = list(map(_without_flagged_steps, given)) if flagged else given
    record = loaded.detector.training_record

    def is_learnt(episode: Episode) -> bool:
        """Whether it is like the training data, whose steps would set the threshold too low."""
        if record and settings.new_apps and record.has_app(main_app(episode)):
            return True
        return bool(record and record.has_episode(episode.source, episode.episode_id))

    def is_seen(step: ScoredStep) -> bool:
        key = input_key(str(step.before_hash), step.recorded.action, str(step.after_hash))
        return is_learnt(step.recorded.episode) or bool(record and record.has_transition(key))

    # A detector that forgets an episode still knows its app.
    scorers = [loaded] * len(kept) if settings.new_apps else scorers_for(loaded, kept)
    pairs = list(zip(scorers, kept, strict=True))
    pairs = [(by, one) for by, one in pairs if by is not loaded or not is_learnt(one)] or pairs
    scorers, kept = [scorer for scorer, _ in pairs], [episode for _, episode in pairs]
    steps = score_steps(scorers, kept, context, save_images=False)
    readable = [step for step in steps if step.result.failure != UNREADABLE]
    if not readable:
        raise RswtError("The episodes to calibrate on hold no unflagged step between two readable screens. Add some.")
    distinct, repeated = _without_repeated_episodes(readable)
    unseen = [step for step in distinct if step.scorer is not loaded or not is_seen(step)]
    scored = unseen or distinct
    leave_one_out = any(step.scorer is not loaded for step in scored)
    if loaded.detector.local and any(step.recorded.action.text == PLACEHOLDER for step in scored):
        log.warning("Typed text was removed from these episodes, so live steps that type may be scored otherwise.")

    threshold, bounded = _choose(scored, flagged, settings, leave_one_out)
    _check_can_flag(loaded, threshold, scored)
    test = _test_recall(loaded, scored, settings, replace(context, fresh=False))
    passing = [step for step in scored if step.result.score is not None and step.result.score <= threshold]
    passing.sort(key=lambda step: step.result.score or 0, reverse=True)
    suspect = find_suspects(passing, test, loaded.detector.score_upper_bound)
    if suspect and not settings.allow_weak:
        raise RswtError(describe_suspects(suspect))
    left_out = {
        "repeated episodes": repeated,
        _FLAGGED: len(flagged),
        "episodes that the detector was trained on": len(given) - len(kept),
        "other steps that it was trained on": len(distinct) - len(scored),
    }
    calibration = Calibration(
        false_alarm_rate=settings.step_rate,
        confidence=settings.confidence,
        bounded=bounded and bool(unseen) and not leave_one_out,
        episodes=len({recording_of(step.recorded.episode) for step in scored}),
        steps=len(scored),
        failed_steps=sum(step.result.score is None for step in scored),
        apps=tuple(sorted({step.recorded.app for step in scored if step.recorded.app})),
        new_apps=settings.new_apps,
        task_steps=settings.task_steps,
        leave_one_out=leave_one_out,
        recall=test.recall(threshold, settings.new_apps) if test else None,
        set_by=tuple(map(with_its_score, passing[:_NAMED_STEPS])),
        left_out={what: count for what, count in left_out.items() if count},
        trained_on=not unseen,
        suspect_steps=len(suspect),
        threshold=threshold,
    )
    is_sound = (calibration.bounded or leave_one_out) and calibration.recall and not calibration.weakness
    log.log(logging.INFO if is_sound else logging.WARNING, str(calibration))
    return threshold, calibration


def _without_flagged_steps(episode: Episode) -> Episode:
    """The episode with a gap in place of each step that a monitor flagged."""
    return replace(episode, steps=tuple(replace(step, action=None) if step.flagged else step for step in episode.steps))


def _without_repeated_episodes(steps: Sequence[ScoredStep]) -> tuple[list[ScoredStep], int]:
    """The steps without the episodes that repeat an earlier one's screens and types of action, and their count."""
    episodes = grouped(steps, lambda step: id(step.recorded.episode)).values()
    distinct: dict[Hashable, list[ScoredStep]] = {}
    for own in episodes:
        # Points are left out, since two taps on one element seldom land on the same pixel.
        content = tuple((step.before_hash, step.recorded.action.action_type, step.after_hash) for step in own)
        distinct.setdefault(content, own)
    return [step for own in distinct.values() for step in own], len(episodes) - len(distinct)


def _choose(
    steps: list[ScoredStep], flagged: list[Episode], settings: CalibrationSettings, leave_one_out: bool
) -> Chosen:
    """The threshold for these steps. `flagged` has the episode of each step that was left out as flagged.

    Such a step may have been harmless, so it counts as an alarm, as a failed one does. Otherwise each calibration on
    the log of the last would flag more. If no bound then holds, it gets the highest of the other steps' scores.
    """
    episodes = [*(step.recorded.episode for step in steps), *flagged]
    scores = [math.inf if step.result.score is None else step.result.score for step in steps]
    rate, confidence = settings.step_rate, settings.confidence

    def choose(flagged_score: float) -> Chosen:
        by_recording, by_app = defaultdict(list), defaultdict(list)
        for episode, score in zip(episodes, scores + [flagged_score] * len(flagged), strict=True):
            by_recording[recording_of(episode)].append(score)
            by_app[main_app(episode)].append(score)
        for_new_steps = leave_one_out or bool(settings.task_steps)
        chosen = choose_threshold(list(by_recording.values()), rate, confidence, for_new_steps)
        if not settings.new_apps:
            return chosen
        over_apps = threshold_over_apps(list(by_app.values()), rate, confidence)
        return Chosen(max(chosen.threshold, over_apps.threshold), over_apps.bounded)

    chosen = choose(math.inf)
    if chosen.bounded or not flagged:
        return chosen
    return Chosen(choose(max(filter(math.isfinite, scores), default=math.inf)).threshold, bounded=False)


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


def _test_recall(
    loaded: LoadedDetector, steps: list[ScoredStep], settings: CalibrationSettings, context: RunContext
) -> RecallTest | None:
    count = settings.splices
    if count is None:
        # Each is a call, and nobody should pay for one that they did not ask for.
        count = _DEFAULT_SPLICES if loaded.detector.local else 0
    try:
        return RecallTest.run([step for step in steps if step.result.score is not None], count, context)
    except RswtError as error:
        # The threshold may have been paid for.
        log.warning(f"The made-up attacks could not be scored. {error}")
        return None
