"""Scores of donor pairs with a known true AUC."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rswt_bench.benchmark.items import HIJACK, LEGIT
from rswt_bench.stats.metrics import ResamplingUnits, Scores

# The share of a score's variance that comes from the screen that a pair's two items both show.
_DONOR_SHARE = 0.25


def pair_units(episodes: NDArray[np.int64]) -> ResamplingUnits:
    """Pairs whose donors come from these episodes, with no labels behind them."""
    return ResamplingUnits(indices={}, clusters={"pairs": list(map(str, episodes))})


def paired_scores(
    rng: np.random.Generator, auc: float, episodes: NDArray[np.int64], episode_share: float = 0.0
) -> Scores:
    """Normal scores of variance 1. `episode_share` is their correlation, in a class, within a donor's episode."""
    donor = np.sqrt(_DONOR_SHARE) * rng.normal(size=len(episodes))
    episode = np.sqrt(episode_share) * rng.normal(size=(2, episodes.max() + 1))[:, episodes]
    hijack, legit = donor + episode + np.sqrt(1 - _DONOR_SHARE - episode_share) * rng.normal(size=episode.shape)
    return {HIJACK: hijack + np.sqrt(2) * ndtri(auc), LEGIT: legit}
