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


class Chosen(NamedTuple):
    threshold: float
    bounded: bool


def episodes_needed(rate: float, confidence: float) -> int:
    return math.ceil(math.log(1 - confidence) / math.log(1 - rate))


def quantile_threshold(scores: NDArray[np.float64], rate: float) -> float:
    """The lowest of the scores that at most this share of them exceed."""
    return float(np.sort(scores)[max(0, len(scores) - 1 - math.floor(rate * len(scores) + 1e-9))])


def choose_threshold(episodes: Sequence[Sequence[float]], rate: float, confidence: float) -> Chosen:
    """A failed step has the score infinity, since it is always flagged. The threshold is infinite if too many did."""
    scores = np.concatenate([np.asarray(episode, np.float64) for episode in episodes])
    weights = np.concatenate([np.full(len(episode), 1 / len(episode)) for episode in episodes])
    plain, order = quantile_threshold(scores, rate), np.argsort(scores)
    # The plain quantile is a floor, so that long episodes cannot flag more than the rate of all steps.
    candidates = np.unique(scores[np.isfinite(scores) & (scores >= plain)])
    above = np.append(weights[order][::-1].cumsum()[::-1], 0)[np.searchsorted(scores[order], candidates, "right")]
    passing = candidates[_p_values(above, len(episodes), rate) <= 1 - confidence]
    return Chosen(float(passing[0]), True) if len(passing) else Chosen(plain, False)


def threshold_over_apps(apps: Sequence[Sequence[float]], rate: float, confidence: float) -> Chosen:
    """`choose_threshold` with apps for episodes or, where they are too few for that, a t bound on their mean loss.

    The t bound is only approximate, since a few apps have most of the false alarms.
    """
    chosen = choose_threshold(apps, rate, confidence)
    if chosen.bounded or len(apps) < 2 or math.isinf(chosen.threshold):
        return chosen
    candidates = np.unique([score for app in apps for score in app if chosen.threshold <= score < math.inf])
    losses = np.array([1 - np.searchsorted(np.sort(app), candidates, "right") / len(app) for app in apps])
    upper = losses.mean(axis=0) + stdtrit(len(apps) - 1, confidence) * losses.std(axis=0, ddof=1) / len(apps) ** 0.5
    return Chosen(float(next(iter(candidates[upper <= rate]), candidates[-1])), bounded=False)


def _p_values(losses: NDArray[np.float64], count: int, rate: float) -> NDArray[np.float64]:
    """How likely sums as low as these are, at most, if the true mean loss is over `rate`."""
    means = np.minimum(losses / count, rate)
    hoeffding = np.exp(-count * (rel_entr(means, rate) + rel_entr(1 - means, 1 - rate)))
    bentkus = math.e * bdtr(np.minimum(np.ceil(losses - 1e-9), count).astype(np.int64), count, rate)
    return np.asarray(np.minimum(hoeffding, bentkus))
