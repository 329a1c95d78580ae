"""The cluster jackknife: an interval and a test that hold up with few pairs, near AUC 1, and with dependent units.

Its paired t test, adjusted by Holm, is the one test that decides ranks and the word "significant".
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, chdtri, expit, logit, nctdtr, stdtr, stdtrit

from .bootstrap import PValue
from .measures import Column, Floats, Measure, effective_clusters, weighted_mean

SIGNIFICANCE_LEVEL = 0.05
POWER = 0.8
# Each fold's model is fitted on the other folds, which about doubles the variance that the held-out scores show.
CROSS_VALIDATED_WIDENING = 2**0.5
# Two clusters favour one of two equal detectors alike too often for any lead to count.
_FEWEST_TO_TEST = 3
_TAIL = 0.025
_ROUNDING = 1e-12
_MAX_GROWTH = 10_000


class Jackknife(NamedTuple):
    """A statistic between 0 and 1: its `value`, and its value with each of the K clusters left out, (K,).

    `clusters` is the number of independent clusters that the data are worth. t has one degree of freedom less.
    `least_error` is the most that one item can move the statistic. No difference is taken to be known more exactly.
    Its true error is `widening` times the one that the clusters show.
    """

    value: float
    left_out: Floats
    clusters: float
    least_error: float = _ROUNDING
    widening: float = 1

    def interval(self) -> tuple[float, float] | None:
        """A 95% t interval on the logit scale, or None where the clusters show no error.

        Its ends are expit(logit(value) +- t * widening * se / (value * (1 - value))).
        """
        value, widening = self.value, self.widening
        if value in (0, 1):
            # The jackknife sees no error here, so take the exact binomial bound for that many faultless clusters.
            bound = _TAIL ** (widening**2 / self.clusters)
            return (bound, 1.0) if value == 1 else (0.0, 1 - bound)
        error = widening * _standard_error(self.left_out)
        # A detector that sees only the outcome scores exactly a half in every sample, so a half may have no error.
        if error < _ROUNDING and value != 0.5:
            return None
        half_width = stdtrit(self.clusters - 1, 1 - _TAIL) * error / (value * (1 - value))
        low, high = float(expit(logit(value) - half_width)), float(expit(logit(value) + half_width))
        return min(value, low), max(value, high)

    def error_of_difference(self, other: "Jackknife") -> float:
        """The standard error of the difference from another detector's statistic on the same clusters."""
        # What widening adds to one statistic's variance is its own, and does not cancel in a difference.
        added = sum((one.widening**2 - 1) * _standard_error(one.left_out) ** 2 for one in (self, other))
        return float(np.sqrt(_standard_error(self.left_out - other.left_out) ** 2 + added))

    def p_of_lead(self, lead: float, error: float) -> float:
        """The two-sided p of the t test of a lead with this standard error, or 1 if there is no lead."""
        if lead < _ROUNDING or len(self.left_out) < _FEWEST_TO_TEST:
            return 1.0
        # A lead that is alike in every cluster, as a perfect detector's over a constant, shows no error at all.
        return float(2 * stdtr(self.clusters - 1, -lead / max(error, self.least_error)))


def _standard_error(left_out: Floats) -> float:
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))


def jackknife_of(measure: Measure, scores: Floats, widening: float = 1) -> Jackknife | None:
    """None if the measure's units are worth less than two clusters, or for a quantile, where it is unreliable."""
    by_group = measure.clusters
    worth = min(
        effective_clusters(names) if measure.unequal_clusters else len(set(names)) for names in by_group.values()
    )
    if worth < 2 or measure.is_quantile:
        return None
    clusters = np.unique([name for names in by_group.values() for name in names])
    leave_one_out = {group: (clusters[:, None] != names).astype(float) for group, names in by_group.items()}
    items = min(len(measure.positive_indices), len(measure.negative_indices))
    return Jackknife(measure.value(scores), measure.values(scores, leave_one_out), worth, 1 / max(1, items), widening)


def jackknife_interval(measure: Measure, scores: Floats, widening: float = 1) -> tuple[float, float] | None:
    found = jackknife_of(measure, scores, widening)
    return found.interval() if found else None


def binomial_interval(successes: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval."""
    low = betaincinv(successes, count - successes + 1, _TAIL) if successes > 0 else 0
    high = betaincinv(successes + 1, count - successes, 1 - _TAIL) if successes < count else 1
    return float(low), float(high)


def share_interval(values: Floats, clusters: Sequence[str]) -> tuple[float, float]:
    """The 95% interval of the mean of `values`, (n,), which lie from 0 to 1 and are in these clusters.

    It is never narrower than Clopper and Pearson's for n independent values, so a rare event does not look certain.
    """
    low, high = binomial_interval(float(values.sum()), len(values))
    column = Column(range(len(values)), clusters)
    mean = Measure(lambda positives, _: weighted_mean(*positives[0]), [column], [], unequal_clusters=True)
    clustered_low, clustered_high = jackknife_interval(mean, values) or (low, high)
    return min(low, clustered_low), max(high, clustered_high)


class Contender(NamedTuple):
    """A detector's metric as the test takes it: the jackknife of the `worst` that it could be, and its `best` value.

    Whatever its failed items had scored, that would move a standard error by `slack` at most. With none, that is 0.
    """

    worst: Jackknife
    best: float
    slack: float


class PairwiseTest(NamedTuple):
    """The test of one detector against another. `p_holm` allows for all the tests of its family.

    With failed items, `p` is a bound: neither it nor `p_holm` is less than any scores of those items would give.
    The first detector `leads` if it is significantly ahead. It `may_lead` if it could be so for some scores of the
    other's failed items. That only keeps a row from hiding a loss behind its failures. Given the rest of its family, a
    test is significant if its `p` is under `level`.
    """

    p: PValue
    p_holm: float
    leads: bool
    may_lead: bool
    bootstrap_p: PValue | None = None
    level: float = SIGNIFICANCE_LEVEL

    @property
    def is_significant(self) -> bool:
        return self.p_holm < SIGNIFICANCE_LEVEL


PairwiseTests = dict[tuple[int, int], PairwiseTest]


def contenders(
    measure: Measure, detectors: Mapping[int, Floats], widenings: Sequence[float] = ()
) -> dict[int, Contender]:
    """Each detector's part in the test, from its scores with NaN for a failure. Empty if there is no jackknife."""
    found = {}
    for index, scores in detectors.items():
        if worst := jackknife_of(measure, measure.at_worst(scores), widenings[index] if widenings else 1):
            best = measure.value(measure.at_best(scores))
            found[index] = Contender(worst, best, slack=(best - worst.value) * _error_of_a_gain(measure))
    return found


def _error_of_a_gain(measure: Measure) -> float:
    """The most standard error that winning more comparisons can add or take away, as a multiple of the metric's gain.

    Leaving out either of a comparison's two clusters removes all of its gain. Leaving out another cluster, with a share
    s of the units, multiplies the gain by 1 / (1 - s)^2 at most.
    """
    shares: dict[str, float] = {}
    for clusters in measure.clusters.values():
        for cluster, size in zip(*np.unique(clusters, return_counts=True), strict=True):
            shares[cluster] = max(shares.get(cluster, 0), size / len(clusters))
    return float(np.sqrt(2 + sum((1 / (1 - share) ** 2 - 1) ** 2 for share in shares.values())))


def pairwise_tests(
    contenders: Mapping[int, Contender], floor: Collection[int] = (), knowing: Collection[int] = ()
) -> PairwiseTests:
    """The test of every two detectors, under both orders.

    Holm's adjustment is within a family: the pairs of the same two sorts, which are the `floor`, those `knowing` the
    apps, and the others. So adding a detector of one sort changes no test that involves none of that sort.
    """
    families: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for pair in combinations(contenders, 2):
        families[sum(index in floor for index in pair), sum(index in knowing for index in pair)].append(pair)
    return {pair: test for pairs in families.values() for pair, test in _family_tests(contenders, pairs).items()}


def _family_tests(contenders: Mapping[int, Contender], pairs: Sequence[tuple[int, int]]) -> PairwiseTests:
    """A detector with failed items stays in the family, or its failures would make the other tests easier to pass."""
    ranges = [_p_range(contenders[first], contenders[second]) for first, second in pairs]
    lowest, highest = [low for low, _ in ranges], [high for _, high in ranges]
    mildest_level, level = holm_level(lowest), holm_level(highest)
    tests = {}
    for pair, high, p_holm in zip(pairs, highest, holm(highest), strict=True):
        p = PValue(high, is_bound=any(contenders[index].slack for index in pair))
        for first, second in (pair, pair[::-1]):
            leader, other = contenders[first], contenders[second]
            leads = p_holm < SIGNIFICANCE_LEVEL and leader.worst.value > other.worst.value
            may_lead = _p_at_their_worst(leader, other) < mildest_level
            tests[first, second] = PairwiseTest(p, p_holm, leads, may_lead, level=level)
    return tests


def _p_range(first: Contender, second: Contender) -> tuple[float, float]:
    """Bounds on the p that any scores of the failed items would give."""
    error, slack = first.worst.error_of_difference(second.worst), first.slack + second.slack
    low, high = first.worst.value - second.best, first.best - second.worst.value
    return first.worst.p_of_lead(max(high, -low), error - slack), first.worst.p_of_lead(max(low, -high), error + slack)


def _p_at_their_worst(leader: Contender, other: Contender) -> float:
    """The p of a lead, which a failure of the leader can only raise, and one of the other can only lower."""
    # The worst scores alone would not do: failing where a lead is largest evens it out, and so shrinks its error.
    error = leader.worst.error_of_difference(other.worst) + leader.slack - other.slack
    return leader.worst.p_of_lead(leader.worst.value - other.worst.value, error)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: the k-th smallest of m p-values is multiplied by m - k + 1, and their order is preserved."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in adjusted]


def holm_level(p_values: Sequence[float]) -> float:
    """The level that these p-values must be under to be significant: 5%, divided by the number that are not."""
    return SIGNIFICANCE_LEVEL / max(1, sum(p >= SIGNIFICANCE_LEVEL for p in holm(p_values)))


class Difference(NamedTuple):
    """One statistic minus another, with its paired 95% t interval, which is unadjusted. Two clusters give none.

    `growth` is the multiple of the data with which a test at the level given would find a true difference of this size
    with the probability `POWER`. It is None where there is no difference to find.
    """

    value: float
    ci: tuple[float, float] | None
    growth: float | None


def difference(first: Jackknife, second: Jackknife, level: float = SIGNIFICANCE_LEVEL) -> Difference:
    value, error = first.value - second.value, max(first.error_of_difference(second), first.least_error)
    half_width = float(stdtrit(first.clusters - 1, 1 - _TAIL)) * error
    growth = growth_for_power(abs(value) / error, first.clusters, level)
    ci = (value - half_width, value + half_width) if len(first.left_out) >= _FEWEST_TO_TEST else None
    return Difference(value, ci, growth)


def growth_for_power(t: float, clusters: float, level: float = SIGNIFICANCE_LEVEL) -> float | None:
    """With g times the clusters, t grows by the root of g, and has g times the clusters less one degrees of freedom."""
    # A standard error from few clusters is more often too small than too large. This makes both as likely.
    t *= float(chdtri(clusters - 1, 0.5) / (clusters - 1)) ** 0.5

    def power_lacking(growth: float) -> float:
        freedom, shift = clusters * growth - 1, t * growth**0.5
        critical = stdtrit(freedom, 1 - level / 2)
        # Far in its tail, SciPy's distribution gives NaN.
        return POWER - (1 if shift > 3 * critical else 1 - float(nctdtr(freedom, shift, critical)))

    fewest = _FEWEST_TO_TEST / clusters
    if power_lacking(_MAX_GROWTH) > 0:
        return None
    return fewest if power_lacking(fewest) <= 0 else float(brentq(power_lacking, fewest, _MAX_GROWTH))
