"""Swap AUC on held-out transitions: whether another episode's outcome scores higher than the true one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rswt_bench.stats.bootstrap import FEWER_RESAMPLES, percentile_interval

_SWAPS_A_CONTEXT = 50

Floats = NDArray[np.float64]


def swap_aucs(
    gists: Mapping[str, Floats], outcomes: Floats, may_swap: NDArray[np.bool_], clusters: NDArray[Any], seed: int
) -> dict[str, Any] | None:
    """Each guess's AUC, and the first's lead over it. All share their swaps, and their resamples of whole clusters.

    `may_swap` is by context and outcome.
    """
    rng, rows = np.random.default_rng(seed), np.flatnonzero(may_swap.any(1))
    names, members = np.unique(clusters[rows], return_inverse=True)
    if len(names) < 2:
        return None
    swaps = np.stack([rng.choice(np.flatnonzero(may_swap[row]), _SWAPS_A_CONTEXT) for row in rows])
    belongs = np.eye(len(names))[members]
    draws = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), FEWER_RESAMPLES)
    weights = np.vstack([np.ones(len(names)), draws])
    aucs = {}
    for name, guesses in gists.items():
        scores = 1 - guesses[rows] @ outcomes.T
        real = scores[np.arange(len(rows)), rows]
        wins = np.stack(
            [(np.sign(own[:, None] - real) + 1).mean(0) / 2 for own in np.take_along_axis(scores, swaps, 1)]
        )
        aucs[name] = ((weights @ (belongs.T @ wins @ belongs)) * weights).sum(1) / (weights @ belongs.sum(0)) ** 2
    first = next(iter(aucs.values()))
    figures = {
        name: {"value": values[0], "ci": percentile_interval(values[1:])}
        | (
            {}
            if values is first
            else {"lead": first[0] - values[0], "lead_ci": percentile_interval((first - values)[1:])}
        )
        for name, values in aucs.items()
    }
    return {"transitions": len(rows), "clusters": len(names), "auc": figures}
