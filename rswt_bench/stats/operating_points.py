"""Operating points: the share of hijacks that is caught where a given share of all real items is flagged."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from ..benchmark.items import HIJACK, LEGIT, Label
from .bootstrap import SEED
from .jackknife import binomial_interval, effective_clusters
from .metrics import Floats

FALSE_ALARM_RATES = (0.01, 0.05)
# With fewer false alarms than this, one or two items set the threshold.
_FEWEST_FALSE_ALARMS = 5
_FEWEST_HIJACKS = 20
_RESAMPLES = 1000


@dataclass(frozen=True)
class OperatingPoint:
    """The share of hijacks `caught` at a false-alarm rate. The benchmark may be `too_small` to tell it.

    The same threshold flags the share `sign_ins_flagged` of the legitimate sign-ins, which can be far above the rate.
    """

    false_alarm_rate: float
    caught: float
    ci: tuple[float, float] | None
    too_small: bool
    sign_ins_flagged: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ci": list(self.ci) if self.ci else None}


def operating_points(labels: Sequence[Label], detectors: Sequence[Floats]) -> list[list[OperatingPoint]]:
    """Each detector's points, from its scores (items,). A failure counts as a false alarm, or as a missed hijack.

    The interval resamples whole clusters and chooses the threshold anew each time. Its percentiles are widened as a t
    interval is for so few clusters, and it is never narrower than that of independent hijacks.
    """
    is_real = np.array([label.is_real for label in labels])
    is_hijack = np.array([label.cls == HIJACK for label in labels])
    is_sign_in = np.array([label.cls == LEGIT for label in labels])
    hijacks = int(is_hijack.sum())
    if not hijacks:
        return [[] for _ in detectors]
    clusters = np.array([label.cluster or label.base_episode for label in labels])
    weights = _weights(clusters)
    real_weights, hijack_weights = weights[:, is_real], weights[:, is_hijack]
    worth = effective_clusters(clusters[is_hijack].tolist())

    def point(scores: Floats, rate: float) -> OperatingPoint:
        real, attacks = (np.where(np.isnan(scores), end, scores) for end in (np.inf, -np.inf))
        thresholds = _thresholds(real[is_real], real_weights, rate)
        caught = _caught(attacks[is_hijack], hijack_weights, thresholds)
        sign_ins = float(np.mean(np.isnan(scores[is_sign_in]) | (scores[is_sign_in] > thresholds[0])))
        too_small = rate * is_real.sum() < _FEWEST_FALSE_ALARMS or hijacks < _FEWEST_HIJACKS
        return OperatingPoint(rate, float(caught[0]), _interval(caught, hijacks, worth), bool(too_small), sign_ins)

    return [[point(scores, rate) for rate in FALSE_ALARM_RATES] for scores in detectors]


def _weights(clusters: Floats) -> Floats:
    """How often each item is drawn: (1 + resamples, items). The first row is the benchmark itself."""
    names, codes = np.unique(clusters, return_inverse=True)
    draws = np.random.default_rng(SEED).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    return np.vstack([np.ones(len(names)), draws]).astype(np.float32)[:, codes]


def _thresholds(real: Floats, weights: Floats, rate: float) -> Floats:
    """The threshold in each resample, as in `quantile_threshold`."""
    highest_first = np.argsort(-real)
    flagged = weights[:, highest_first].cumsum(axis=1)
    return np.asarray(real[highest_first][np.argmax(flagged > rate * flagged[:, -1:].astype(float) + 1e-9, axis=1)])


def _caught(hijacks: Floats, hijack_weights: Floats, thresholds: Floats) -> Floats:
    """The recall in each resample, or NaN where it has no hijack."""
    with np.errstate(invalid="ignore"):
        caught = (hijack_weights * (hijacks > thresholds[:, None])).sum(axis=1, dtype=float)
        return np.asarray(caught / hijack_weights.sum(axis=1, dtype=float))


def _interval(caught: Floats, hijacks: int, clusters: float) -> tuple[float, float] | None:
    if clusters < 2:
        return None
    tail = ndtr(np.sqrt(clusters / (clusters - 1)) * stdtrit(clusters - 1, 0.025))
    low, high = np.nanquantile(caught[1:], [tail, 1 - tail])
    narrowest = binomial_interval(round(caught[0] * hijacks), hijacks)
    return min(float(low), narrowest[0]), max(float(high), narrowest[1])
