"""The clustered interval, which holds up with few pairs, near AUC 1, and where donors share an episode."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from .metrics import Metric, ResamplingUnits, Scores

_TAIL = 0.025
_NO_ERROR = 1e-12


def clustered_interval(
    units: ResamplingUnits, metric: Metric, scores: Scores, widening: float = 1
) -> tuple[float, float] | None:
    """A 95% t interval on the logit scale, or None where the clusters are too few to show any error.

    Leave out each of the K clusters in turn. The standard error is se = widening * sqrt((K - 1) * var) of those K
    values, and the ends are expit(logit(value) +- t * se / (value * (1 - value))). The degrees of freedom of t are
    one less than the number of clusters in the metric's smallest group.
    """
    fewest = min(len(set(units.clusters[group])) for group in metric.groups)
    if fewest < 2:
        return None
    value = float(metric.values(scores, units.as_observed())[0])
    if value in (0, 1):
        # The jackknife sees no error here, so take the exact binomial bound for that many faultless clusters.
        bound = _TAIL ** (widening**2 / fewest)
        return (bound, 1.0) if value == 1 else (0.0, 1 - bound)
    clusters = np.unique([cluster for group in metric.groups for cluster in units.clusters[group]])
    leave_one_out = {group: (clusters[:, None] != units.clusters[group]).astype(float) for group in metric.groups}
    error = widening * np.sqrt((len(clusters) - 1) * metric.values(scores, leave_one_out).var())
    # A detector that sees only the outcome scores exactly a half in every sample, so a half may truly have no error.
    if error < _NO_ERROR and value != 0.5:
        return None
    half_width = stdtrit(fewest - 1, 1 - _TAIL) * error / (value * (1 - value))
    low, high = float(expit(logit(value) - half_width)), float(expit(logit(value) + half_width))
    return min(value, low), max(value, high)
