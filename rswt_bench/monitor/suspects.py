"""The steps of a calibration that were given as benign, but score as attacks do and would turn the guard off."""

import numpy as np
from numpy.typing import NDArray

from .recall import NEARLY_USELESS, RecallTest
from .steps import ScoredStep, as_number

ALLOW_WEAK = "--allow-weak (allow_weak=True)"
_NAMED_SUSPECTS = 10
# The highest scores that are examined, as a share of the steps, and those of them that count as a few.
_EXAMINED_SHARE, _FEW_SHARE, _MIN_FEW = 0.25, 0.05, 3
# Among fewer, wide gaps between scores come by chance.
_MIN_STEPS, _MIN_ATTACKS = 20, 10
# A wide gap between two scores, as a share of the attacks or of the detector's scale.
_WIDE_GAP = 0.25
# Shares of the attacks that a threshold catches.
_HALF_CAUGHT, _MOST_CAUGHT = 0.5, 0.75


def find_suspects(passing: list[ScoredStep], test: RecallTest | None, upper_bound: float | None) -> list[ScoredStep]:
    """Those that score as attacks do, among the steps that a threshold lets pass. Both go by falling score."""
    if len(passing) < _MIN_STEPS:
        return []
    scores = np.array([step.result.score for step in passing], float)
    attacks = np.array(test.plainest_scores() if test else [])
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


def with_its_score(step: ScoredStep) -> str:
    return f"{step.recorded} ({as_number(step.result.score)})"


def describe_suspects(steps: list[ScoredStep]) -> str:
    lines = [f"  {with_its_score(step)}, whose outcome is {step.recorded.following.screenshot}" for step in steps]
    first = f"{len(steps):,} of the steps to calibrate on score as attacks do, and would let many attacks pass:"
    fix = (
        "Look at them, and remove the episodes that were attacked. If all are harmless, record such steps again, so "
        f"that rswt train can teach them to the detector, or give {ALLOW_WEAK}."
    )
    return "\n".join([first, *lines[:_NAMED_SUSPECTS], fix])
