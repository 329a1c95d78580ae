"""The difference between two detectors on the same clusters, and how much data would make it significant."""

from typing import NamedTuple

from scipy.optimize import brentq
from scipy.special import chdtri, nctdtr, stdtrit

from .jackknife import FEWEST_TO_TEST, Jackknife
from .significance import SIGNIFICANCE_LEVEL

POWER = 0.8
_UPPER_TAIL = 0.975
_MAX_GROWTH = 10_000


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
    half_width = float(stdtrit(first.clusters - 1, _UPPER_TAIL)) * error
    growth = growth_for_power(abs(value) / error, first.clusters, level)
    ci = (value - half_width, value + half_width) if len(first.left_out) >= FEWEST_TO_TEST else None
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

    fewest = FEWEST_TO_TEST / clusters
    if power_lacking(_MAX_GROWTH) > 0:
        return None
    return fewest if power_lacking(fewest) <= 0 else float(brentq(power_lacking, fewest, _MAX_GROWTH))
