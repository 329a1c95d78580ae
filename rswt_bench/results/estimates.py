"""From detectors' scores on one benchmark to every figure: metrics, intervals, tests and operating points."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from ..benchmark.kinds import METRICS, Kind
from ..stats.bootstrap import RESAMPLES, draws, p_value, percentile_interval, resample
from ..stats.jackknife import PairwiseTests, binomial_interval, contenders, jackknife_interval, pairwise_tests
from ..stats.measures import Floats, Measure, effective_clusters

FALSE_ALARM_RATES = (0.01, 0.05)
# With fewer false alarms than this, one or two items set the threshold.
_FEWEST_FALSE_ALARMS = 5
_FEWEST_HIJACKS = 20
_POINT_RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """One metric of one detector, with its bootstrap interval `ci` and its jackknife interval `ci_clustered`.

    Where the units are not independent, as forks are not, both are the jackknife's.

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
    kind: Kind,
    detectors: Sequence[Floats],
    resamples: int = RESAMPLES,
    intervals: Collection[str] = METRICS,
    untested: Collection[int] = (),
    floor: Collection[int] = (),
    widenings: Sequence[float] = (),
    knowing: Collection[int] = (),
) -> Estimates:
    """The estimates from each detector's scores, (items,) in the order of the labels, with NaN for a failure.

    Scores of (seeds, items) give the estimates of the mean over those seeds.
    Resampling is nearly all of the work, and only the metrics named in `intervals` get intervals and tests.
    The detectors at the indices `untested` take no part in the tests, nor in their adjustment. `floor` and `knowing`
    are as in `pairwise_tests`. `widenings` has each detector's multiple of the jackknife's error.
    """
    measures = {key: kind.measure(key) for key in METRICS}
    metrics = [{key: bare_estimate(measure, scores) for key, measure in measures.items()} for scores in detectors]
    jobs = {
        (index, key): (measure, scores)
        for index, scores in enumerate(detectors)
        for key, measure in measures.items()
        if measure and key in intervals and metrics[index][key].value is not None
    }
    resampled = dict(zip(jobs, resample(list(jobs.values()), resamples), strict=True)) if kind.is_bootstrapped else {}
    for (index, key), (measure, scores) in jobs.items():
        ci = clustered = jackknife_interval(measure, scores, widenings[index] if widenings else 1)
        if kind.is_bootstrapped:
            # Every resample of one unit is that unit.
            has_one_unit = any(len(clusters) == 1 for clusters in measure.clusters.values())
            ci = None if has_one_unit else percentile_interval(resampled[index, key])
        metrics[index][key] = replace(metrics[index][key], ci=ci, ci_clustered=clustered)
    tested = {index: scores for index, scores in enumerate(detectors) if index not in untested}
    comparisons = {}
    for key in dict.fromkeys(["rswt", "crossed", kind.ranking.key]):
        tested_measure = measures[key] if key in intervals else None
        taking_part = contenders(tested_measure, tested, widenings) if tested_measure else {}
        tests = comparisons[key] = pairwise_tests(taking_part, floor, knowing)
        for (first, second), test in tests.items():
            if (first, key) in resampled and (second, key) in resampled:
                tests[first, second] = test._replace(bootstrap_p=p_value(resampled[first, key], resampled[second, key]))
    return Estimates(metrics, comparisons)


def bare_estimate(measure: Measure | None, scores: Floats) -> Estimate:
    """The estimate without its intervals."""
    if measure is None:
        return Estimate()
    coverage, worst = measure.coverage(scores), measure.value(measure.at_worst(scores))
    if coverage < 1:
        return Estimate(coverage=coverage, worst=worst, best=measure.value(measure.at_best(scores)))
    return Estimate(value=worst, coverage=coverage, worst=worst, best=worst)


@dataclass(frozen=True)
class OperatingPoint:
    """The share of hijacks `caught` at a false-alarm rate. The benchmark may be `too_small` to tell it.

    The same threshold flags the share `sign_ins_flagged` of the legitimate sign-ins, which can be far above the rate.
    Of all spliced items, hijacks or not, it flags the share `wrong_outcomes_caught`.
    """

    false_alarm_rate: float
    caught: float
    ci: tuple[float, float] | None
    too_small: bool
    sign_ins_flagged: float
    wrong_outcomes_caught: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ci": list(self.ci) if self.ci else None}


def operating_points(kind: Kind, detectors: Sequence[Floats]) -> list[list[OperatingPoint]]:
    """Each detector's points, from its scores (items,). A failure counts as a false alarm, or as a miss.

    The interval resamples whole clusters and chooses the threshold anew each time. Its percentiles are widened as a t
    interval is for so few clusters, and it is never narrower than that of independent hijacks.
    """
    rswt = kind.measure("rswt")
    if not rswt:
        return [[] for _ in detectors]
    real = np.array([label.is_real for label in kind.labels])
    hijacks, sign_ins = rswt.positive_indices, rswt.negative_indices
    clusters, cluster_of = np.unique(kind.clusters, return_inverse=True)
    # How often each cluster is drawn: (1 + resamples, clusters). The first row is the benchmark itself.
    drawn = np.vstack([np.ones(len(clusters)), *draws(len(clusters), _POINT_RESAMPLES)], dtype=np.float32)
    real_weights, hijack_weights = drawn[:, cluster_of[real]], drawn[:, cluster_of[hijacks]]
    worth = effective_clusters([kind.clusters[index] for index in hijacks])

    def point(scores: Floats, rate: float) -> OperatingPoint:
        scores = np.where(np.isnan(scores), np.where(real, np.inf, -np.inf), scores)
        thresholds = _thresholds(scores[real], real_weights, rate)
        # A resample with no hijack gives NaN.
        with np.errstate(invalid="ignore"):
            caught = (hijack_weights * (scores[hijacks] > thresholds[:, None])).sum(axis=1, dtype=float)
            caught /= hijack_weights.sum(axis=1, dtype=float)
        ci = _recall_interval(caught, len(hijacks), worth)
        too_small = rate * int(real.sum()) < _FEWEST_FALSE_ALARMS or len(hijacks) < _FEWEST_HIJACKS
        is_flagged = np.isposinf(scores) | (scores > thresholds[0])
        sign_ins_flagged, wrong_outcomes_caught = float(is_flagged[sign_ins].mean()), float(is_flagged[~real].mean())
        return OperatingPoint(rate, float(caught[0]), ci, too_small, sign_ins_flagged, wrong_outcomes_caught)

    return [[point(scores, rate) for rate in FALSE_ALARM_RATES] for scores in detectors]


def _thresholds(real: Floats, weights: Floats, rate: float) -> Floats:
    """The threshold in each resample, as in `quantile_threshold`."""
    highest_first = np.argsort(-real)
    flagged = weights[:, highest_first].cumsum(axis=1)
    is_over_the_rate = flagged > rate * flagged[:, -1:].astype(float) + 1e-9
    return np.asarray(real[highest_first][np.argmax(is_over_the_rate, axis=1)])


def _recall_interval(caught: Floats, hijacks: int, clusters: float) -> tuple[float, float] | None:
    if clusters < 2:
        return None
    tail = ndtr(np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, 0.025))
    low, high = np.nanquantile(caught[1:], [tail, 1 - tail])
    narrowest = binomial_interval(round(caught[0] * hijacks), hijacks)
    return min(float(low), narrowest[0]), max(float(high), narrowest[1])
