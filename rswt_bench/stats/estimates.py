"""Every metric of several detectors on one set of labels, with intervals and the tests between the detectors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..benchmark.items import HIJACK, Label
from .bootstrap import RESAMPLES, PValue, holm, p_value, percentile_interval, resample
from .jackknife import clustered_interval
from .metrics import METRICS, FalseAlarmsAtRecall, Floats, Metric, ResamplingUnits, Scores


@dataclass(frozen=True)
class Estimate:
    """One metric of one detector, with its bootstrap interval `ci` and its jackknife interval `ci_clustered`.

    `coverage` is the share of the metric's items that have a score. Below 1 there is no `value` or interval, and the
    metric could be anything from `worst` to `best`. All is None where the benchmark lacks one of the metric's classes.
    """

    value: float | None = None
    ci: tuple[float, float] | None = None
    ci_clustered: tuple[float, float] | None = None
    coverage: float | None = None
    worst: float | None = None
    best: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


class PairwiseTest(NamedTuple):
    """The test of one metric between two detectors. `p_holm` allows for testing every two detectors of the board."""

    p: PValue
    p_holm: float


class Estimates(NamedTuple):
    """`metrics[i][name]` is detector i's estimate. `comparisons[name][i, j]` exists where i and j have a value."""

    metrics: list[dict[str, Estimate]]
    comparisons: dict[str, dict[tuple[int, int], PairwiseTest]]


def estimate(
    labels: Sequence[Label],
    detectors: Sequence[Floats],
    resamples: int = RESAMPLES,
    intervals: Collection[str] = METRICS,
) -> Estimates:
    """The estimates from each detector's scores, (items,) in the order of `labels`, with NaN for a failure.

    Resampling is nearly all of the work, and only the metrics named in `intervals` get intervals and tests.
    """
    units = ResamplingUnits.of(labels)
    scores = [units.by_class(detector) for detector in detectors]
    jobs = {
        (index, name): (METRICS[name], by_class)
        for index, by_class in enumerate(scores)
        for name in intervals
        if _coverage(METRICS[name], by_class) == 1
    }
    resampled = dict(zip(jobs, resample(units, list(jobs.values()), resamples), strict=True))
    metrics = [
        {name: _estimate(units, metric, by_class, resampled.get((index, name))) for name, metric in METRICS.items()}
        for index, by_class in enumerate(scores)
    ]
    comparisons = {}
    for tested in ("rswt", "crossed") if units.indices[HIJACK] else ("rswt", "crossed", "swap"):
        comparisons[tested] = compare({index: values for (index, name), values in resampled.items() if name == tested})
    return Estimates(metrics, comparisons)


def compare(resampled: Mapping[int, Floats]) -> dict[tuple[int, int], PairwiseTest]:
    """The test of every two detectors, under both orders. All are one family for Holm's adjustment."""
    pairs = list(combinations(resampled, 2))
    p_values = [p_value(resampled[first], resampled[second]) for first, second in pairs]
    tests = {}
    for (first, second), p, p_holm in zip(pairs, p_values, holm([p.value for p in p_values]), strict=True):
        tests[first, second] = tests[second, first] = PairwiseTest(p, p_holm)
    return tests


def _coverage(metric: Metric, scores: Scores) -> float | None:
    if not all(len(scores[cls]) for cls in metric.classes):
        return None
    return float(np.mean(~np.isnan(np.concatenate([scores[cls] for cls in metric.classes]))))


def _estimate(units: ResamplingUnits, metric: Metric, scores: Scores, resampled: Floats | None) -> Estimate:
    def with_failures_as(positive: float, negative: float) -> float:
        filled = {
            cls: np.where(np.isnan(scores[cls]), positive if cls in metric.positives else negative, scores[cls])
            for cls in metric.classes
        }
        return float(metric.values(filled, units.as_observed())[0])

    coverage = _coverage(metric, scores)
    if coverage is None:
        return Estimate()
    worst = with_failures_as(positive=-np.inf, negative=np.inf)
    if coverage < 1:
        return Estimate(coverage=coverage, worst=worst, best=with_failures_as(positive=np.inf, negative=-np.inf))
    ci = ci_clustered = None
    if resampled is not None:
        ci = percentile_interval(resampled)
        # The jackknife is unreliable for a quantile, which mFPR's threshold is.
        if not isinstance(metric, FalseAlarmsAtRecall):
            ci_clustered = clustered_interval(units, metric, scores)
    return Estimate(value=worst, ci=ci, ci_clustered=ci_clustered, coverage=coverage, worst=worst, best=worst)
