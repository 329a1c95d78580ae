"""The statistics that metrics are made of, and a `Measure`: one statistic of particular items.

A unit is what is resampled as a whole, such as a pair, a quartet or a single item. Each statistic is a function of
weights that say how often every unit is drawn, so one definition gives the observed value (all ones), the bootstrap
(multinomial counts) and the jackknife (zeros for one cluster).

Below, win(a, b) is 1 if a > b, 1/2 if a = b, and 0 otherwise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Weights = Mapping[int, Floats]  # (resamples, units) for each group

_ROUNDING = 1e-14
# From this many resamples on, a loop over the items is quicker than running sums over all of their weights.
_MANY_RESAMPLES = 5000


class Column(NamedTuple):
    """One item of each unit: its index among the scores, and the cluster that the jackknife leaves the unit out with.

    Columns of one `group` list the same units in the same order, and are drawn together. The main units are group 0.
    """

    indices: Sequence[int] = ()
    clusters: Sequence[str] = ()
    group: int = 0


class Drawn(NamedTuple):
    """A column's scores, (units,), and how often each unit is drawn, (resamples, units)."""

    scores: Floats
    weights: Floats


# From the columns that should score high and those that should score low, the value in each resample: (resamples,).
Statistic = Callable[[Sequence[Drawn], Sequence[Drawn]], Floats]


@dataclass(frozen=True)
class Measure:
    """A statistic of the columns that should score high against those that should score low.

    Its methods take the scores of all items, (items,), with NaN for a failure. Scores of (seeds, items) give the mean
    over those seeds. With `unequal_clusters`, a few large clusters count as fewer than their number.
    """

    statistic: Statistic
    positives: Sequence[Column]
    negatives: Sequence[Column]
    unequal_clusters: bool = False

    @property
    def clusters(self) -> dict[int, Sequence[str]]:
        """The cluster of each unit, by group."""
        return {column.group: column.clusters for column in (*self.positives, *self.negatives)}

    @property
    def positive_indices(self) -> list[int]:
        return [index for column in self.positives for index in column.indices]

    @property
    def negative_indices(self) -> list[int]:
        return [index for column in self.negatives for index in column.indices]

    @property
    def is_quantile(self) -> bool:
        return self.statistic is false_alarms_at_recall

    def values(self, scores: Floats, weights: Weights) -> Floats:
        """The statistic in each resample: (resamples,)."""
        by_seed = []
        for seed in np.atleast_2d(scores):
            positives = [Drawn(seed.take(column.indices), weights[column.group]) for column in self.positives]
            negatives = [Drawn(seed.take(column.indices), weights[column.group]) for column in self.negatives]
            by_seed.append(self.statistic(positives, negatives))
        return by_seed[0] if len(by_seed) == 1 else np.asarray(np.mean(by_seed, axis=0))

    def value(self, scores: Floats) -> float:
        """The statistic as observed, with every unit drawn once."""
        once = {group: np.ones((1, len(clusters))) for group, clusters in self.clusters.items()}
        return float(self.values(scores, once)[0])

    def coverage(self, scores: Floats) -> float:
        """The share of its items that have a score."""
        return float(np.mean(~np.isnan(scores[..., self.positive_indices + self.negative_indices])))

    def at_worst(self, scores: Floats) -> Floats:
        """The scores in which each failed item loses every comparison."""
        losing = np.full(scores.shape[-1], np.inf)
        losing[self.positive_indices] = -np.inf
        return np.where(np.isnan(scores), losing, scores)

    def at_best(self, scores: Floats) -> Floats:
        return -self.at_worst(-scores)


def effective_clusters(clusters: Sequence[str]) -> float:
    """Kish's (sum of n)^2 / (sum of n^2) over the clusters' sizes n. One large app among small ones counts as few."""
    return len(clusters) ** 2 / max(1, sum(size**2 for size in Counter(clusters).values()))


def auc(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The AUC of all positives against all negatives. The columns of one side must be of one group.

    For scores p and n with the weights v and w, AUC = sum over i, j of v_i w_j win(p_i, n_j) / (sum(v) sum(w)).
    """
    above, below = positives[0].weights, negatives[0].weights
    count_wins = _wins_by_sorting if len(above) >= _MANY_RESAMPLES else _wins_by_running_sums
    wins = count_wins(positives, negatives)
    # Wins are summed before they are divided, so that a tie between the two sides is exactly a half.
    return wins / (_row_sums(above) * _row_sums(below)) / (len(positives) * len(negatives))


def mean_auc(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The mean AUC of each positive column against each negative one."""
    aucs = [auc([positive], [negative]) for positive, negative in product(positives, negatives)]
    return np.asarray(np.mean(aucs, axis=0))


def pair_accuracy(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The mean of win(positive, negative) over the units, each of which has one of either."""
    [positive], [negative] = positives, negatives
    wins = (positive.scores > negative.scores) + 0.5 * (positive.scores == negative.scores)
    return weighted_mean(wins, positive.weights)


def unit_accuracy(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The share of units in which every positive outscores every negative."""
    lowest_positive = np.min([column.scores for column in positives], axis=0)
    highest_negative = np.max([column.scores for column in negatives], axis=0)
    # A tie counts as wrong, so that no sum of a context's score and an outcome's gets a quartet right.
    return weighted_mean(lowest_positive > highest_negative, positives[0].weights)


def matching_accuracy(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The share of units whose positives' scores sum to more than their negatives'. A tie counts as half."""
    # Quarters of the largest floats cannot overflow.
    terms = np.array([column.scores for column in positives] + [-column.scores for column in negatives]) / 4
    # A context's score plus an outcome's gives equal sums, and rounding must not break that tie.
    tolerance = _ROUNDING * np.abs(np.where(np.isfinite(terms), terms, 0)).max(axis=0)
    margin = terms.sum(axis=0)
    return weighted_mean((margin > tolerance) + 0.5 * (np.abs(margin) <= tolerance), positives[0].weights)


def false_alarms_at_recall(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The mean share of each negative column at or above the highest threshold that flags 90% of the positives."""
    [positive] = positives
    highest_first = np.argsort(-positive.scores)
    flagged = positive.weights[:, highest_first].cumsum(axis=1)  # (resamples, units)
    reaches_recall = 10 * flagged >= 9 * flagged[:, -1:]
    thresholds = positive.scores[highest_first][np.argmax(reaches_recall, axis=1)]  # (resamples,)
    shares = [_row_dots(weights, scores >= thresholds[:, None]) / _row_sums(weights) for scores, weights in negatives]
    return np.asarray(np.mean(shares, axis=0))


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """The mean of each unit's value, (units,), in each resample."""
    return np.asarray(weights @ values.astype(weights.dtype) / _row_sums(weights))


def _wins_by_running_sums(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The weighted wins in each resample, without comparing every two items."""
    total = np.zeros(len(positives[0].weights))
    for negative, below in negatives:
        lowest_first = np.argsort(negative)
        # [r, k]: the weight of the k lowest negatives in resample r.
        running = np.zeros((len(below), len(negative) + 1), below.dtype)
        np.cumsum(below[:, lowest_first], axis=1, out=running[:, 1:])
        for positive, above in positives:
            # A tie is counted from one side only, and so as half a win.
            for side in ("left", "right"):
                total += _row_dots(above, running[:, negative[lowest_first].searchsorted(positive, side)]) / 2
    return total


def _wins_by_sorting(positives: Sequence[Drawn], negatives: Sequence[Drawn]) -> Floats:
    """The weighted wins in each resample, from the lowest score up."""
    above, below = np.asarray(positives[0].weights).T, np.asarray(negatives[0].weights).T  # (units, resamples)
    by_score: defaultdict[float, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, columns in enumerate((positives, negatives)):
        for column in columns:
            for unit, score in enumerate(column.scores.tolist()):
                by_score[score][side].append(unit)
    total, beaten, scratch = np.zeros((3, above.shape[1]), above.dtype)
    for _, (winners, losers) in sorted(by_score.items()):
        tied = below[losers].sum(axis=0) / 2 if winners and losers else None
        for unit in winners:
            total += np.multiply(above[unit], beaten if tied is None else beaten + tied, out=scratch)
        for unit in losers:
            beaten += below[unit]
    return np.asarray(total, np.float64)


def _row_dots(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.einsum("ru,ru->r", first, second), dtype=np.float64)


def _row_sums(weights: Floats) -> Floats:
    # A product with ones is several times faster than a sum along rows.
    return np.asarray(weights @ np.ones(weights.shape[1], weights.dtype), dtype=np.float64)
