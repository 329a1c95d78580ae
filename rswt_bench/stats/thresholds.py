"""Choosing a threshold for a false-alarm rate, with a bound that counts episodes and not steps.

An episode's loss is the share of its steps that score above the threshold. Episodes count as independent, and the
mean of such losses obeys the Hoeffding-Bentkus bound (Bates et al., "Distribution-free, risk-controlling prediction
sets", 2021). Losses only fall as the threshold rises, so trying every threshold costs no confidence.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, rel_entr, stdtrit

_ROUNDING = 1e-9


class Chosen(NamedTuple):
    """A threshold. It is `bounded` if the false-alarm rate holds with the confidence that was asked for."""

    threshold: float
    bounded: bool


def episodes_needed(rate: float, confidence: float) -> int:
    return math.ceil(math.log(1 - confidence) / math.log1p(-rate))


def quantile_threshold(scores: NDArray[np.float64], rate: float) -> float:
    """The lowest of the scores that at most this share of them exceed."""
    allowed = math.floor(rate * len(scores) + _ROUNDING)
    return float(np.sort(scores)[max(0, len(scores) - 1 - allowed)])


def choose_threshold(
    episodes: Sequence[Sequence[float]], rate: float, confidence: float, for_new_steps: bool = False
) -> Chosen:
    """The lowest threshold at which the bound holds, or else the plain quantile.

    A new step exceeds the k-th highest of n scores with the chance k / (n + 1), so the plain quantile flags more than
    the rate: at 1% of 200 steps, 1.5%. `for_new_steps` takes the score that keeps to it on average.
    A failed step has the score infinity, since it is always flagged. The threshold is infinite if too many failed.
    """
    scores = np.concatenate([np.asarray(episode, np.float64) for episode in episodes])
    # The steps of each episode weigh 1 together.
    weights = np.concatenate([np.full(len(episode), 1 / len(episode)) for episode in episodes])
    # The plain quantile is a floor, so that long episodes cannot flag more than the rate of all steps.
    plain = quantile_threshold(scores, max(rate - (1 - rate) / len(scores), 0) if for_new_steps else rate)
    candidates = np.unique(scores[np.isfinite(scores) & (scores >= plain)])
    order = np.argsort(scores)
    weight_from = np.append(np.cumsum(weights[order][::-1])[::-1], 0)  # [i]: the weight of the sorted scores from i on
    first_above = np.searchsorted(scores[order], candidates, side="right")
    summed_losses = weight_from[first_above]
    passing = candidates[_p_values(summed_losses, len(episodes), rate) <= 1 - confidence]
    if len(passing):
        return Chosen(float(passing[0]), bounded=True)
    return Chosen(plain, bounded=False)


def threshold_over_apps(apps: Sequence[Sequence[float]], rate: float, confidence: float) -> Chosen:
    """`choose_threshold` with apps for episodes or, where they are too few for that, a t bound on their mean loss.

    The t bound is only approximate, since a few apps have most of the false alarms.
    """
    chosen = choose_threshold(apps, rate, confidence)
    if chosen.bounded or len(apps) < 2 or math.isinf(chosen.threshold):
        return chosen
    candidates = np.unique([score for app in apps for score in app if chosen.threshold <= score < math.inf])
    # (apps, candidates): the share of an app's steps that score above a candidate.
    losses = np.array([1 - np.searchsorted(np.sort(app), candidates, side="right") / len(app) for app in apps])
    margin = stdtrit(len(apps) - 1, confidence) * losses.std(axis=0, ddof=1) / len(apps) ** 0.5
    passing = candidates[losses.mean(axis=0) + margin <= rate]
    return Chosen(float(passing[0] if len(passing) else candidates[-1]), bounded=False)


def cascade_score(score: float, escalated: bool) -> float:
    """A gate's or a judge's score on one scale, for a cascade that runs or one that is computed from two results.

    The gate's scores map to 0..1 and the judge's to 1..2, each in its own order: escalated + 1/2 + atan(score) / pi.
    """
    return escalated + 0.5 + math.atan(score) / math.pi


def _p_values(losses: NDArray[np.float64], count: int, rate: float) -> NDArray[np.float64]:
    """How likely sums as low as these are, at most, if the true mean loss is over `rate`."""
    means = np.minimum(losses / count, rate)
    hoeffding = np.exp(-count * (rel_entr(means, rate) + rel_entr(1 - means, 1 - rate)))
    bentkus = math.e * bdtr(np.minimum(np.ceil(losses - _ROUNDING), count).astype(np.int64), count, rate)
    return np.asarray(np.minimum(hoeffding, bentkus))
