"""Every metric of several detectors on one set of labels, with intervals and the tests between the detectors."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..benchmark.items import HIJACK, Label, is_forks
from .bootstrap import RESAMPLES, p_value, percentile_interval, resample
from .jackknife import clustered_interval
from .metrics import METRICS, FalseAlarmsAtRecall, Floats, Metric, ResamplingUnits, Scores
from .significance import PairwiseTests, contender, pairwise_tests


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


class Estimates(NamedTuple):
    """`metrics[i][name]` is detector i's estimate. `comparisons[name][i, j]` is the test of i against j."""

    metrics: list[dict[str, Estimate]]
    comparisons: dict[str, PairwiseTests]


def estimate(
    labels: Sequence[Label],
    detectors: Sequence[Floats],
    resamples: int = RESAMPLES,
    intervals: Collection[str] = METRICS,
    untested: Collection[int] = (),
) -> Estimates:
    """The estimates from each detector's scores, (items,) in the order of `labels`, with NaN for a failure.

    Scores of (seeds, items) give the estimates of the mean over those seeds.
    Resampling is nearly all of the work, and only the metrics named in `intervals` get intervals and tests.
    The detectors at the indices `untested` take no part in the tests, nor in their adjustment.
    """
    if is_forks(labels):
        return _estimate_forks(labels, detectors, intervals, untested)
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
    comparisons: dict[str, PairwiseTests] = {}
    for name in ("rswt", "crossed") if units.indices[HIJACK] else ("rswt", "crossed", "swap"):
        comparisons[name] = _tests(units, METRICS[name], scores, untested) if name in intervals else {}
        of_metric = {index: values for (index, job), values in resampled.items() if job == name}
        _add_bootstrap_p(comparisons[name], of_metric)
    return Estimates(metrics, comparisons)


def _estimate_forks(
    labels: Sequence[Label], detectors: Sequence[Floats], intervals: Collection[str], untested: Collection[int]
) -> Estimates:
    """Forks of one app are not independent, so both intervals are the jackknife's, and there is no bootstrap."""
    metrics: list[dict[str, Estimate]] = [{} for _ in detectors]
    comparisons = {}
    for name, metric in METRICS.items():
        units = ResamplingUnits.of(labels, metric)
        scores = [units.by_class(detector) for detector in detectors]
        for index, by_class in enumerate(scores):
            found = _estimate(units, metric, by_class)
            ci = clustered_interval(units, metric, by_class) if name in intervals and found.value is not None else None
            metrics[index][name] = replace(found, ci=ci, ci_clustered=ci)
        if name in ("rswt", "crossed"):
            comparisons[name] = _tests(units, metric, scores, untested) if name in intervals else {}
    return Estimates(metrics, comparisons)


def _tests(
    units: ResamplingUnits, metric: Metric, scores: Sequence[Scores], untested: Collection[int]
) -> PairwiseTests:
    if len(scores) < 2 or _coverage(metric, scores[0]) is None:
        return {}
    contenders = [contender(units, metric, by_class) for by_class in scores]
    return pairwise_tests({index: found for index, found in enumerate(contenders) if found and index not in untested})


def _add_bootstrap_p(tests: PairwiseTests, resampled: Mapping[int, Floats]) -> None:
    """Give the paper's p to each test of two detectors that were resampled."""
    for first, second in combinations(resampled, 2):
        if (first, second) in tests:
            p = p_value(resampled[first], resampled[second])
            for pair in ((first, second), (second, first)):
                tests[pair] = tests[pair]._replace(bootstrap_p=p)


def _coverage(metric: Metric, scores: Scores) -> float | None:
    if not all(scores[cls].size for cls in metric.classes):
        return None
    return float(np.mean(~np.isnan(np.concatenate([scores[cls] for cls in metric.classes], axis=-1))))


def _estimate(units: ResamplingUnits, metric: Metric, scores: Scores) -> Estimate:
    """The estimate without its intervals."""
    coverage = _coverage(metric, scores)
    if coverage is None:
        return Estimate()
    worst = float(metric.mean_values(metric.at_worst(scores), units.as_observed())[0])
    if coverage < 1:
        best = float(metric.mean_values(metric.at_best(scores), units.as_observed())[0])
        return Estimate(coverage=coverage, worst=worst, best=best)
    return Estimate(value=worst, coverage=coverage, worst=worst, best=worst)
