"""How a run differs from an earlier one on the same items: in its scores, and in the metrics."""

from typing import NamedTuple

import numpy as np

from ..stats.jackknife import difference, jackknife_of
from .estimates import estimate
from .schema import Result, score_array
from .table import value_cell

# As a share of the spread of a detector's scores. It allows for rounding, in other batches or on another processor.
SCORE_TOLERANCE = 1e-4
_METRIC_TOLERANCE = 0.001


class Change(NamedTuple):
    """The change in words, and whether it is no more than rounding."""

    text: str
    is_negligible: bool


def change_between(earlier: Result, later: Result) -> Change:
    """`later` sets the tolerance, since `earlier` may be a stranger's file."""
    kind, old, new = later.benchmark_kind, score_array(earlier), score_array(later)
    # Not the range, which one huge score would set.
    low, high = np.nanquantile(new, [0.25, 0.75])
    changed = int((~np.isclose(old, new, rtol=1e-6, atol=SCORE_TOLERANCE * (high - low), equal_nan=True)).sum())
    before, after = estimate(kind, [old, new], intervals=()).metrics
    was, now = before[kind.ranking.key], after[kind.ranking.key]
    text = f"{kind.ranking.name} was {value_cell(was)}, and is now {value_cell(now)}"
    if was.value is not None and now.value is not None:
        text += f": {now.value - was.value:+z.3f}"
        first, second = jackknife_of(kind.ranking_measure, new), jackknife_of(kind.ranking_measure, old)
        if now.value != was.value and first and second and (ci := difference(first, second).ci):
            text += f" (95% interval {ci[0]:+z.3f} to {ci[1]:+z.3f})"
    # A change within the tolerance can still break a detector's ties in its favour.
    shifts = {one.title: (after[one.key].worst or 0) - (before[one.key].worst or 0) for one in kind.metrics}
    moved = [title for title, shift in shifts.items() if abs(shift) > _METRIC_TOLERANCE]
    text += f". {changed:,} of {len(new):,} scores changed by more than rounding."
    if moved and not changed:
        text += f" Smaller changes moved {', '.join(moved)}."
    return Change(text, is_negligible=not changed and not moved)
