"""Every metric of several detectors on one set of labels, with intervals and the tests between the detectors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..benchmark.items import HIJACK, Label, is_forks
from .bootstrap import RESAMPLES, PValue, holm, p_value, percentile_interval, resample
from .jackknife import Jackknife, clustered_interval, metric_jackknife
from .metrics import METRICS, FalseAlarmsAtRecall, Floats, Metric, ResamplingUnits, Scores

T = TypeVar("T")


@dataclass(frozen=True)
class Estimate:
    """One metric of one detector, with its bootstrap interval `ci` and its jackknife interval `ci_clustered`.

    On a benchmark of forks, both are the jackknife's.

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

    Scores of (seeds, items) give the estimates of the mean over those seeds.
    Resampling is nearly all of the work, and only the metrics named in `intervals` get intervals and tests.
    """
    if is_forks(labels):
        return _estimate_forks(labels, detectors, intervals)
    units = ResamplingUnits.of(labels)
    scores = [units.by_class(detector) for detector in detectors]
    metrics = [{name: _estimate(units, metric, by_class) for name, metric in METRICS.items()} for by_class in scores]
    jobs = {
        (index, name): (METRICS[name], by_class)
        for index, by_class in enumerate(scores)
        for name in intervals
        if metrics[index][name].value is not None
    }
    resampled = dict(zip(jobs, resample(units, list(jobs.values()), resamples), strict=True))
    for (index, name), (metric, by_class) in jobs.items():
        # The jackknife is unreliable for a quantile, which mFPR's threshold is.
        clustered = None if isinstance(metric, FalseAlarmsAtRecall) else clustered_interval(units, metric, by_class)
        # Every resample of one unit is that unit.
        has_one_unit = any(len(units.clusters[group]) == 1 for group in metric.groups)
        ci = None if has_one_unit else percentile_interval(resampled[index, name])
        metrics[index][name] = replace(metrics[index][name], ci=ci, ci_clustered=clustered)
    comparisons = {}
    for tested in ("rswt", "crossed") if units.indices[HIJACK] else ("rswt", "crossed", "swap"):
        comparisons[tested] = compare({index: values for (index, name), values in resampled.items() if name == tested})
    return Estimates(metrics, comparisons)


def _estimate_forks(labels: Sequence[Label], detectors: Sequence[Floats], intervals: Collection[str]) -> Estimates:
    """Forks of one app are not independent, so both intervals and the tests are the jackknife's."""
    metrics: list[dict[str, Estimate]] = [{} for _ in detectors]
    comparisons = {}
    for name, metric in METRICS.items():
        units, jackknives = ResamplingUnits.of(labels, metric), {}
        for index, detector in enumerate(detectors):
            scores = units.by_class(detector)
            found = metrics[index][name] = _estimate(units, metric, scores)
            if name in intervals and found.value is not None and (jackknife := metric_jackknife(units, metric, scores)):
                jackknives[index] = jackknife
                metrics[index][name] = replace(found, ci=jackknife.interval(), ci_clustered=jackknife.interval())
        if name in ("rswt", "crossed"):
            comparisons[name] = _test_every_two(jackknives, Jackknife.p_value)
    return Estimates(metrics, comparisons)


def compare(resampled: Mapping[int, Floats]) -> dict[tuple[int, int], PairwiseTest]:
    """The bootstrap's test of every two detectors."""
    return _test_every_two(resampled, p_value)


def _test_every_two(detectors: Mapping[int, T], test: Callable[[T, T], PValue]) -> dict[tuple[int, int], PairwiseTest]:
    """The test of every two detectors, under both orders. All are one family for Holm's adjustment."""
    pairs = list(combinations(detectors, 2))
    p_values = [test(detectors[first], detectors[second]) for first, second in pairs]
    tests = {}
    for (first, second), p, p_holm in zip(pairs, p_values, holm([p.value for p in p_values]), strict=True):
        tests[first, second] = tests[second, first] = PairwiseTest(p, p_holm)
    return tests


def _coverage(metric: Metric, scores: Scores) -> float | None:
    if not all(scores[cls].size for cls in metric.classes):
        return None
    return float(np.mean(~np.isnan(np.concatenate([scores[cls] for cls in metric.classes], axis=-1))))


def _estimate(units: ResamplingUnits, metric: Metric, scores: Scores) -> Estimate:
    """The estimate without its intervals."""

    def with_failures_as(positive: float, negative: float) -> float:
        filled = {
            cls: np.where(np.isnan(scores[cls]), positive if cls in metric.positives else negative, scores[cls])
            for cls in metric.classes
        }
        return float(metric.mean_values(filled, units.as_observed())[0])

    coverage = _coverage(metric, scores)
    if coverage is None:
        return Estimate()
    worst = with_failures_as(positive=-np.inf, negative=np.inf)
    if coverage < 1:
        return Estimate(coverage=coverage, worst=worst, best=with_failures_as(positive=np.inf, negative=-np.inf))
    return Estimate(value=worst, coverage=coverage, worst=worst, best=worst)
