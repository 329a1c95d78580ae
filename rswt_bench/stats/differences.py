"""The difference between two detectors on the same clusters, and how much data would settle it."""

from typing import NamedTuple

from scipy.optimize import brentq
from scipy.special import chdtri, nctdtr, stdtrit

from .bootstrap import PValue
from .jackknife import NO_ERROR, Jackknife, standard_error

POWER = 0.8
_UPPER_TAIL = 0.975
_MAX_GROWTH = 10_000


class Difference(NamedTuple):
    """One statistic minus another, with its paired 95% t interval and p.

    `growth` is the multiple of the data with which the test would find a true difference of this size with the
    probability `POWER`. It is None where there is no difference to find.
    """

    value: float
    ci: tuple[float, float] | None
    p: PValue
    growth: float | None


def difference(first: Jackknife, second: Jackknife) -> Difference:
    value, error, p = (
        first.value - second.value,
        standard_error(first.left_out - second.left_out),
        first.p_value(second),
    )
    if error < NO_ERROR:
        return Difference(value, ci=None, p=p, growth=None)
    half_width = float(stdtrit(first.clusters - 1, _UPPER_TAIL)) * error
    growth = growth_for_power(abs(value) / error, first.clusters)
    return Difference(value, ci=(value - half_width, value + half_width), p=p, growth=growth)


def growth_for_power(t: float, clusters: float) -> float | None:
    """With g times the clusters, t grows by the root of g, and has g times the clusters less one degrees of freedom."""
    # A standard error from few clusters is more often too small than too large. This makes both as likely.
    t *= float(chdtri(clusters - 1, 0.5) / (clusters - 1)) ** 0.5

    def power_lacking(growth: float) -> float:
        freedom, shift = clusters * growth - 1, t * growth**0.5
        critical = stdtrit(freedom, _UPPER_TAIL)
        # Far in its tail, SciPy's distribution gives NaN.
        return POWER - (1 if shift > 3 * critical else 1 - float(nctdtr(freedom, shift, critical)))

    fewest = 2 / clusters
    if power_lacking(_MAX_GROWTH) > 0:
        return None
    return fewest if power_lacking(fewest) <= 0 else float(brentq(power_lacking, fewest, _MAX_GROWTH))
