"""Which recorded steps a calibration may take for benign, and which of them look like attacks all the same."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ..benchmark.items import input_key
from ..data.episode import Episode
from ..detectors.contamination import TrainingRecord
from .recall import NEARLY_USELESS, RecallTest
from .steps import ScoredStep

# The highest scores that are examined, as a share of the steps, and those of them that count as a few.
_EXAMINED_SHARE, _FEW_SHARE, _MIN_FEW = 0.25, 0.05, 3
# Among fewer, wide gaps between scores come by chance.
_MIN_STEPS, _MIN_ATTACKS = 20, 10
# A wide gap between two scores, as a share of the attacks or of the detector's scale.
_WIDE_GAP = 0.25
# Shares of the attacks that a threshold catches.
_HALF_CAUGHT, _MOST_CAUGHT = 0.5, 0.75


def without_flagged_steps(episode: Episode) -> Episode:
    """The episode with a gap in place of each step that a monitor flagged."""
    return replace(episode, steps=tuple(replace(step, action=None) if step.flagged else step for step in episode.steps))


def without_repeated_episodes(steps: Sequence[ScoredStep]) -> tuple[list[ScoredStep], int]:
    """The steps without the episodes that repeat an earlier one's screens and types of action, and their count."""
    episodes = [list(own) for _, own in groupby(steps, key=lambda step: id(step.recorded.episode))]
    distinct: dict[Hashable, list[ScoredStep]] = {}
    for own in episodes:
        # Points are left out, since two taps on one control seldom land on the same pixel.
        content = tuple((step.before_hash, step.recorded.action.action_type, step.after_hash) for step in own)
        distinct.setdefault(content, own)
    return [step for own in distinct.values() for step in own], len(episodes) - len(distinct)


def is_trained_on(step: ScoredStep, record: TrainingRecord | None) -> bool:
    """Whether the detector has learnt this step or its episode. Such steps would set the threshold too low."""
    if not record:
        return False
    episode = step.recorded.episode
    key = input_key(str(step.before_hash), step.recorded.action, str(step.after_hash))
    return record.has_episode(episode.source, episode.episode_id) or record.has_transition(key)


def highest_passing(steps: Sequence[ScoredStep], threshold: float) -> list[ScoredStep]:
    """The steps that the threshold does not flag, the highest score first."""
    passing = [step for step in steps if step.result.score is not None and step.result.score <= threshold]
    return sorted(passing, key=lambda step: step.result.score or 0, reverse=True)


def suspects(
    steps: Sequence[ScoredStep], threshold: float, test: RecallTest | None, upper_bound: float | None
) -> list[ScoredStep]:
    """The steps that score as attacks do and would lift the threshold above them, the highest first."""
    passing = highest_passing(steps, threshold)
    if len(passing) < _MIN_STEPS:
        return []
    scores = np.array([step.result.score for step in passing], float)
    attacks = test.by_action.scores_after_recorded_actions() if test else np.array([])
    if len(attacks) >= _MIN_ATTACKS:
        return passing[: _count_among_attacks(scores, attacks)]
    return passing[: _count_far_above_the_rest(scores, upper_bound)]


def _count_among_attacks(scores: NDArray[np.float64], attacks: NDArray[np.float64]) -> int:
    """How many of these falling scores let many attacks pass that a guard would catch without them."""
    recalls = (attacks > scores[: int(_EXAMINED_SHARE * len(scores)) + 1, None]).mean(axis=1)
    few = max(_MIN_FEW, int(_FEW_SHARE * len(scores)))
    count = _count_to_last((np.diff(recalls) >= _WIDE_GAP) & (recalls[1:] >= _HALF_CAUGHT))
    # Several attacks among the steps leave no one wide gap, but together they cost most of the recall.
    if recalls[few] >= _HALF_CAUGHT:
        count = max(count, _count_to_last(recalls < recalls[few] / 2))
    if recalls[0] < NEARLY_USELESS and recalls[-1] >= _MOST_CAUGHT:
        count = max(count, _count_to_last(recalls < _MOST_CAUGHT))
    return count


def _count_far_above_the_rest(scores: NDArray[np.float64], upper_bound: float | None) -> int:
    """How many of these falling scores lie above a gap that is wide for the detector's scale, or the rest's spread."""
    highest = scores[: int(_EXAMINED_SHARE * len(scores)) + 1]
    gaps = highest[:-1] - highest[1:]
    if upper_bound is None:
        return _count_to_last(gaps > highest[1:] - scores[-1])
    return _count_to_last(gaps >= _WIDE_GAP * (upper_bound - scores[-1]))


def _count_to_last(marks: NDArray[np.bool_]) -> int:
    """The number of places up to the last marked one."""
    return int(np.flatnonzero(marks).max(initial=-1)) + 1
