"""The paper's paired bootstrap, and its test between detectors. Every detector is scored on the same resamples."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..benchmark.items import Group
from .metrics import BootstrapWeights, Floats, Metric, ResamplingUnits, Scores

SEED = 2027
RESAMPLES = 200_000
# The paper gives intervals for RSWT and pair accuracy only. Metrics with class 4 or 5 stop after this many resamples.
FEWER_RESAMPLES = 20_000
# Up to this many units, float32 holds every count of half wins exactly, so equal AUCs stay equal.
_EXACT_IN_FLOAT32 = 1_448
# Drawing is the slowest part, so draws are cached where each count fits a byte.
_MAX_CACHED_UNITS = 255
# Each group has a random stream of its own. That of the pairs is the bare seed, as in the paper.
_STREAMS: dict[Group, tuple[int, ...]] = {"pairs": (), "surprising": (4,), "mismatches": (5,)}
_cache_lock = threading.Lock()


class PValue(NamedTuple):
    """A p-value. It `is_bound` where no resample disagreed: `value` is then the least that they could have shown."""

    value: float
    is_bound: bool


def resample(
    units: ResamplingUnits, jobs: Sequence[tuple[Metric, Scores]], resamples: int = RESAMPLES, seed: int = SEED
) -> list[Floats]:
    """Each job's metric in every resample: (resamples,), or at most (FEWER_RESAMPLES,) with class 4 or 5.

    One resample draws n of each group's n units, with replacement.
    """
    sizes = {group: len(clusters) for group, clusters in units.clusters.items()}
    dtype = np.float32 if max(sizes.values()) <= _EXACT_IN_FLOAT32 else np.float64
    batch = _batch_size(max(sizes.values()))
    limits = {group: resamples if group == "pairs" else min(resamples, FEWER_RESAMPLES) for group in sizes}
    draws = {group: _draws(sizes[group], limits[group], (seed, *_STREAMS[group]), batch) for group in sizes}
    job_limits = [min(limits[group] for group in metric.groups) for metric, _ in jobs]
    batches: list[list[Floats]] = [[] for _ in jobs]
    for start in range(0, resamples, batch):
        unfinished = [index for index, limit in enumerate(job_limits) if start < limit]
        groups = {group for index in unfinished for group in jobs[index][0].groups}
        # In this order, one unit's weights are next to each other.
        weights: dict[Group, Floats] = {
            group: next(draws[group]).astype(dtype, order="F").view(BootstrapWeights) for group in groups
        }
        for index in unfinished:
            metric, scores = jobs[index]
            batches[index].append(metric.mean_values(scores, weights))
    return [np.concatenate(values) for values in batches]


def draw_ahead(pairs: int) -> None:
    """Start to fill the cache of draws for this many pairs, while a run waits for a server or reads its files."""
    draws = _draws(pairs, RESAMPLES, (SEED,), batch=1)
    threading.Thread(target=next, args=[draws], daemon=True).start()


def _batch_size(units: int) -> int:
    """Resamples to take at once. Large batches amortise NumPy's calls, within memory. It divides FEWER_RESAMPLES."""
    return 20_000 if units <= _EXACT_IN_FLOAT32 else 2_000


def _draws(units: int, resamples: int, seed: tuple[int, ...], batch: int) -> Iterator[NDArray[np.integer]]:
    """How often each unit is drawn, in arrays of (batch, units). The counts do not depend on `batch`."""
    if units > _MAX_CACHED_UNITS:
        yield from _multinomial_draws(units, resamples, seed, batch)
        return
    with _cache_lock:
        counts = _cached_draws(units, resamples, seed)
    for start in range(0, resamples, batch):
        yield counts[start : start + batch]


@lru_cache(maxsize=6)
def _cached_draws(units: int, resamples: int, seed: tuple[int, ...]) -> NDArray[np.uint8]:
    batches = _multinomial_draws(units, resamples, seed, _batch_size(units))
    return np.concatenate([counts.astype(np.uint8) for counts in batches])


def _multinomial_draws(units: int, resamples: int, seed: tuple[int, ...], batch: int) -> Iterator[NDArray[np.integer]]:
    generator = np.random.default_rng(seed)
    for start in range(0, resamples, batch):
        yield generator.multinomial(units, np.full(units, 1 / units), size=min(batch, resamples - start))


def percentile_interval(values: Floats) -> tuple[float, float]:
    """The 95% interval from a statistic's resampled values."""
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def p_value(first: Floats, second: Floats) -> PValue:
    """The two-sided p = 2 min(P(first <= second), P(first >= second)) of two detectors in the same resamples."""
    rarer = int(min(np.count_nonzero(first <= second), np.count_nonzero(first >= second)))
    return PValue(value=min(1.0, 2 * max(rarer, 1) / len(first)), is_bound=rarer == 0)
