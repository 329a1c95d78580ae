"""What each update trains on. That follows from the seed and the update's number, so a resumed run draws the same."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.reporting import log

from .settings import Recipe
from .steps import Rows, Steps

_LONGEST_ROLLOUT = 3
_FINAL_FORCING = 0.5


class Draw(NamedTuple):
    """Each of `starts` begins a run of `length` steps. Where it is `forced`, a step reads the true screen."""

    starts: Rows
    length: int
    forced: NDArray[np.bool_]  # (batch, length)
    jitter: NDArray[np.float32]  # (batch, 2, 2)

    def part(self, rows: slice) -> "Draw":
        return Draw(self.starts[rows], self.length, self.forced[rows], self.jitter[rows])


class Sampler:
    def __init__(self, steps: Steps, train: Rows, recipe: Recipe) -> None:
        self._training = recipe.training
        distinct = steps.distinct(train)
        sources = np.unique(steps.source.codes[distinct])
        lengths = range(2, _LONGEST_ROLLOUT + 1) if self._training.rollout else ()
        starts = {1: distinct} | {length: steps.starts(train, length) for length in lengths}
        self._starts = {
            length: [rows[steps.source.codes[rows] == source] for source in sources]
            for length, rows in starts.items()
            if len(rows)
        }
        sizes = dict(zip(steps.source[sources], map(len, self._starts.get(1, ())), strict=True))
        self.shares = _shares(sizes, recipe)
        if lengths and len(self._starts) == 1:
            log.warning("No two transitions follow each other, so there is no rollout to train on.")

    def draw(self, rng: np.random.Generator, count: int, progress: float = 0) -> Draw:
        """`progress` is the share of the updates that are done."""
        training, length, forcing = self._training, 1, 1.0
        longer = [length for length in self._starts if length > 1]
        if longer and progress > training.rollout_after and rng.random() < training.rollout:
            length = int(rng.choice(longer))
            forcing -= (1 - _FINAL_FORCING) * (progress - training.rollout_after) / (1 - training.rollout_after)
        pools = self._starts[length]
        shares = np.array([share * bool(len(pool)) for share, pool in zip(self.shares.values(), pools, strict=True)])
        counts = rng.multinomial(count, shares / shares.sum())
        starts = np.concatenate(
            [rng.choice(pool, n, replace=n > len(pool)) for pool, n in zip(pools, counts, strict=True)]
        )
        jitter = training.point_jitter * rng.standard_normal((count, 2, 2), np.float32)
        return Draw(rng.permutation(starts), length, rng.random((count, length)) < forcing, jitter)


def _shares(sizes: dict[str, int], recipe: Recipe) -> dict[str, float]:
    """A key stands for the source of that name, or else for each whose name holds it: `aitw` for `mobileworld_aitw`."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    asked = recipe.training.shares
    by_fit = {
        source: sorted((key for key in asked if plain(key) in plain(source)), key=lambda key: -len(plain(key)))
        for source in sizes
    }
    keys = {source: fitting[0] for source, fitting in by_fit.items() if fitting}
    weights: dict[str, float] = dict(sizes)
    if lacking := sorted(sizes.keys() - keys.keys()):
        if asked and "shares" in recipe.given:
            raise UsageError(f"shares has no entry for the source {lacking[0]!r}. Name each of: {', '.join(sizes)}.")
        if asked:
            log.info(f"The paper has no share for the source {lacking[0]!r}, so sources are drawn by their size.")
    else:
        for source, key in keys.items():
            weights[source] *= asked[key] / sum(size for other, size in sizes.items() if keys[other] == key)
    return {source: weight / sum(weights.values()) for source, weight in weights.items()}
