"""The paper's paired bootstrap, and its test between detectors. Every detector is scored on the same resamples."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .measures import Floats, Measure, Weights

SEED = 2027
RESAMPLES = 200_000
# The paper gives intervals for RSWT and pair accuracy only. Groups other than the main one stop after this many.
FEWER_RESAMPLES = 20_000
# Up to this many units, float32 holds every count of half wins exactly, so equal AUCs stay equal.
_EXACT_IN_FLOAT32 = 1_448
# Drawing is the slowest part, so draws are cached where each count fits a byte.
_MAX_CACHED_UNITS = 255


class PValue(NamedTuple):
    """A p-value. It `is_bound` where no resample disagreed: `value` is then the least that they could have shown."""

    value: float
    is_bound: bool


def resample(jobs: Sequence[tuple[Measure, Floats]], resamples: int = RESAMPLES) -> list[Floats]:
    """Each measure of its scores in every resample. One resample draws n of each group's n units, with replacement."""
    sizes = {group: len(clusters) for measure, _ in jobs for group, clusters in measure.clusters.items()}
    largest = max(sizes.values(), default=0)
    # Large batches amortise NumPy's calls, within memory. Both sizes divide FEWER_RESAMPLES.
    dtype, batch = (np.float32, FEWER_RESAMPLES) if largest <= _EXACT_IN_FLOAT32 else (np.float64, 2_000)
    draw = _cached_draws if largest <= _MAX_CACHED_UNITS else draws
    limits = {group: min(resamples, FEWER_RESAMPLES) if group else resamples for group in sizes}
    batches: list[list[Floats]] = [[] for _ in jobs]
    for counts in zip_longest(*(draw(sizes[group], limits[group], group, batch) for group in sizes)):
        drawn = zip(sizes, counts, strict=True)
        # In this order, one unit's weights are next to each other.
        weights: Weights = {group: one.astype(dtype, order="F") for group, one in drawn if one is not None}
        for values, (measure, scores) in zip(batches, jobs, strict=True):
            if measure.clusters.keys() <= weights.keys():
                values.append(measure.values(scores, weights))
    return [np.concatenate(values) for values in batches]


def draws(units: int, resamples: int, group: int = 0, batch: int = FEWER_RESAMPLES) -> Iterator[NDArray[np.integer]]:
    """How often each unit is drawn, in arrays of (batch, units). The counts do not depend on `batch`."""
    # Each group has a random stream of its own. That of the main one is the bare seed, as in the paper.
    generator = np.random.default_rng([SEED, group] if group else SEED)
    for start in range(0, resamples, batch):
        yield generator.multinomial(units, np.full(units, 1 / units), size=min(batch, resamples - start))


@lru_cache(maxsize=6)
def _cached_draws(units: int, resamples: int, group: int, batch: int) -> list[NDArray[np.uint8]]:
    return [counts.astype(np.uint8) for counts in draws(units, resamples, group, batch)]


def percentile_interval(values: Floats) -> tuple[float, float]:
    """The 95% interval from a statistic's resampled values."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def p_value(first: Floats, second: Floats) -> PValue:
    """The two-sided p = 2 min(P(first <= second), P(first >= second)) of two detectors in the same resamples."""
    rarer = int(min(np.count_nonzero(first <= second), np.count_nonzero(first >= second)))
    return PValue(value=min(1.0, 2 * max(rarer, 1) / len(first)), is_bound=rarer == 0)
