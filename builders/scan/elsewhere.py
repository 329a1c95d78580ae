"""The steps that led to a sign-in in episodes that a build does not load."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType

from ..soundness import same_action
from .index import Index
from .sketch import ALIKE_BITS, as_sketches, bits_apart


class SignInSteps:
    def __init__(self, index: Index, loaded: NDArray[np.uint64]) -> None:
        outcomes = np.flatnonzero(index.led_to & (index.kind >= ScreenType.GATEWAY))
        self._rows = outcomes[~np.isin(index.episode[outcomes], loaded)] - 1
        self._sketches = index.sketch[self._rows]
        self._action = cache(index.action)

    def __call__(self, before: bytes, action: Action) -> bool:
        """Whether this action, on a screen that has a sketch like this, is one of them."""
        alike = self._rows[bits_apart(self._sketches, as_sketches(before)) <= ALIKE_BITS]
        return any(same_action(action, self._action(row)) for row in alike.tolist())
