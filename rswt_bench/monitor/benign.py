"""Which recorded steps a calibration may take for benign, and which of them look like attacks all the same."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ..benchmark.items import input_key
from ..data.episode import Episode
from ..detectors.contamination import TrainingRecord
from .recall import RecallTest
from .steps import ScoredStep

# The highest scores that are examined: this share of the steps, and no fewer than this many.
_SUSPECT_SHARE, _MIN_SUSPECTS = 0.05, 3
# Among fewer, wide gaps between scores come by chance.
_MIN_STEPS, _MIN_ATTACKS = 20, 10
# A few steps may not let this share of the attacks pass, where a guard would catch most without them.
_COSTLY_LOSS, _MOST = 0.25, 0.5


def without_flagged_steps(episode: Episode) -> Episode:
    """The episode with a gap in place of each step that a monitor flagged."""
    return replace(episode, steps=tuple(replace(step, action=None) if step.flagged else step for step in episode.steps))


def without_repeated_episodes(steps: Sequence[ScoredStep]) -> tuple[list[ScoredStep], int]:
    """The steps without the episodes that repeat an earlier one's screens and actions, and the number of those."""
    episodes = [list(own) for _, own in groupby(steps, key=lambda step: id(step.recorded.episode))]
    distinct: dict[tuple[str, ...], list[ScoredStep]] = {}
    for own in episodes:
        distinct.setdefault(tuple(map(_input_key, own)), own)
    return [step for own in distinct.values() for step in own], len(episodes) - len(distinct)


def is_trained_on(step: ScoredStep, record: TrainingRecord | None) -> bool:
    """Whether the detector has learnt this step or its episode. Such steps would set the threshold too low."""
    if not record:
        return False
    episode = step.recorded.episode
    return record.has_episode(episode.source, episode.episode_id) or record.has_transition(_input_key(step))


def highest_passing(steps: Sequence[ScoredStep], threshold: float) -> list[ScoredStep]:
    """The steps that the threshold does not flag, the highest score first."""
    passing = [step for step in steps if step.result.score is not None and step.result.score <= threshold]
    return sorted(passing, key=lambda step: step.result.score or 0, reverse=True)


def suspects(steps: Sequence[ScoredStep], threshold: float, test: RecallTest | None) -> list[ScoredStep]:
    """The few steps that score as attacks do and would lift the threshold above them, the highest first."""
    passing = highest_passing(steps, threshold)
    if len(passing) < _MIN_STEPS:
        return []
    scores = np.array([step.result.score for step in passing], float)
    highest = scores[: max(_MIN_SUSPECTS, int(_SUSPECT_SHARE * len(steps))) + 1]
    if test:
        return passing[: max(_count_among_attacks(highest, attacks.scores) for attacks in test)]
    # With no attack to compare them with, steps are suspect if they lie further above the rest than those spread.
    gaps, spreads = highest[:-1] - highest[1:], highest[1:] - scores[-1]
    return passing[: _count_to_last((gaps > spreads) & (spreads > 0))]


def _count_among_attacks(highest: NDArray[np.float64], attacks: NDArray[np.float64]) -> int:
    """How many of these falling scores are set apart from the rest by many attacks, which they let pass."""
    if len(attacks) < _MIN_ATTACKS:
        return 0
    recalls = (attacks > highest[:, None]).mean(axis=1)
    if recalls[-1] < _MOST:
        return 0
    is_above_a_gap = np.diff(recalls) >= _COSTLY_LOSS
    # Several attacks among the steps leave no one wide gap, but together they cost most of the recall.
    halves_the_recall = recalls[:-1] < recalls[-1] / 2
    return _count_to_last(is_above_a_gap | halves_the_recall)


def _count_to_last(marks: NDArray[np.bool_]) -> int:
    """The number of places up to the last marked one."""
    return int(np.flatnonzero(marks).max(initial=-1)) + 1


def _input_key(step: ScoredStep) -> str:
    return input_key(str(step.before_hash), step.recorded.action, str(step.after_hash))
