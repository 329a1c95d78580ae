"""Every metric of several detectors on one set of labels, and the tests between them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..benchmark.items import HIJACK, Label
from .bootstrap import PValue, holm, p_value, percentile_interval, resample
from .clustered import clustered_interval
from .layout import Floats, Layout, Scores
from .metrics import METRICS, FalseAlarmsAtRecall, Metric


@dataclass(frozen=True)
class Estimate:
    """A metric has a `value` only if all of its items were scored. If not, it lies from `worst` to `best`.

    Everything is None where the benchmark lacks one of the metric's classes.
    """

    value: float | None = None
    ci: tuple[float, float] | None = None
    ci_clustered: tuple[float, float] | None = None
    coverage: float | None = None
    worst: float | None = None
    best: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}


class Comparison(NamedTuple):
    p: PValue
    p_holm: float


class Estimates(NamedTuple):
    """`comparisons` are by metric, and then by the places of two detectors that both have a value for it."""

    metrics: list[dict[str, Estimate]]
    comparisons: dict[str, dict[tuple[int, int], Comparison]]


def estimate(labels: Sequence[Label], detectors: Sequence[Floats]) -> Estimates:
    """Each detector's scores are in the order of `labels`, with NaN for a failure."""
    layout = Layout.of(labels)
    scores = [layout.by_class(detector) for detector in detectors]
    jobs = {
        (place, name): (metric, by_class)
        for place, by_class in enumerate(scores)
        for name, metric in METRICS.items()
        if _coverage(metric, by_class) == 1
    }
    resampled = dict(zip(jobs, resample(layout, list(jobs.values())), strict=True))
    metrics = [
        {name: _estimate(layout, metric, by_class, resampled.get((place, name))) for name, metric in METRICS.items()}
        for place, by_class in enumerate(scores)
    ]
    comparisons = {
        tested: compare({place: values for (place, name), values in resampled.items() if name == tested})
        for tested in ("rswt", "crossed", *([] if layout.places[HIJACK] else ["swap"]))
    }
    return Estimates(metrics, comparisons)


def compare(resampled: dict[int, Floats]) -> dict[tuple[int, int], Comparison]:
    """All comparisons, each under both orders. They are one family for Holm's adjustment."""
    tests = {(a, b): p_value(resampled[a], resampled[b]) for a, b in combinations(resampled, 2)}
    adjusted = holm([test.value for test in tests.values()])
    return {
        places: Comparison(test, p_holm)
        for ((a, b), test), p_holm in zip(tests.items(), adjusted, strict=True)
        for places in ((a, b), (b, a))
    }


def _coverage(metric: Metric, scores: Scores) -> float | None:
    if not all(len(scores[cls]) for cls in metric.classes):
        return None
    return float(np.mean(~np.isnan(np.concatenate([scores[cls] for cls in metric.classes]))))


def _estimate(layout: Layout, metric: Metric, scores: Scores, resampled: Floats | None) -> Estimate:
    def with_failures_at(positive: float) -> float:
        filled = {
            cls: np.where(np.isnan(scores[cls]), positive if cls in metric.positives else -positive, scores[cls])
            for cls in metric.classes
        }
        return float(metric.values(filled, layout.as_observed())[0])

    coverage = _coverage(metric, scores)
    if coverage is None:
        return Estimate()
    worst, best = with_failures_at(-np.inf), with_failures_at(np.inf)
    if resampled is None:
        return Estimate(coverage=coverage, worst=worst, best=best)
    # The jackknife is unreliable for a quantile, which mFPR's threshold is.
    clustered = None if isinstance(metric, FalseAlarmsAtRecall) else clustered_interval(layout, metric, scores)
    return Estimate(worst, percentile_interval(resampled), clustered, coverage, worst, best)
