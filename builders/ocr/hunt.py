"""Which screens to read next, in search of donors."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.official_splits import TEST, TRAIN

from ..corpus import Move
from ..donors import brings_up_form, distinct_donors
from ..hints import hint
from ..recording import Recording
from ..scan.sketch import ALIKE_BITS, as_sketches, bits_apart

# A constant, since the choice of screens must not depend on the number of workers.
_FEWEST_A_ROUND = 16
_AFTER_A_SIGN_IN = 0.4
# A look-alike of a screen that was read is no form, or else no new one.
_LOOK_ALIKE = 0.3


class DonorHunt:
    """Seeks the test split's donors first. Those for training get at most as much reading again."""

    def __init__(self, recording: Recording, pairs: int, train_share: float, seed: int) -> None:
        self._pairs, self._seed = pairs, seed
        self._for_training = math.ceil(pairs * train_share / (1 - train_share))
        self._promise: defaultdict[str, float] = defaultdict(float)
        for _, step, scan in recording.usable_steps():
            self._promise[scan.name] = max(self._promise[scan.name], scan.form_likeness + hint(step))
        self._looked_at: list[bytes] = []
        self._read_for_test = 0

    def next_screens(self, moves: Sequence[Move], unread: Collection[str]) -> list[str]:
        # A step brings up a form only if it did not start on that form.
        if starts := {move.before.recorded.name for move in moves if brings_up_form(move)}.intersection(unread):
            return sorted(starts)
        for_test = [move for move in moves if move.side != TRAIN]
        if lacking := self._lacking(for_test, self._pairs):
            names = self._likeliest(for_test, unread, lacking)
            self._read_for_test = len(self._looked_at)
            return names
        if len(self._looked_at) > 2 * self._read_for_test:
            return []
        held_out = self._pairs - self._lacking([move for move in moves if move.side == TEST], self._pairs)
        for_training = [move for move in moves if move.side != TEST]
        return self._likeliest(
            for_training, unread, self._lacking(for_training, self._for_training + self._pairs - held_out)
        )

    def _lacking(self, moves: Sequence[Move], wanted: int) -> int:
        return wanted - sum(map(len, distinct_donors(moves, lambda move: move.episode, self._seed, wanted)))

    def _likeliest(self, moves: Sequence[Move], unread: Collection[str], lacking: int) -> list[str]:
        steps = [move for move in moves if move.after.recorded.name in unread and move.after.name != move.before.name]
        outcomes = dict(sorted({move.after.recorded.name: move.after.recorded.sketch for move in steps}.items()))
        follow_sign_in = {move.after.recorded.name for move in steps if move.before.kind >= ScreenType.GATEWAY}
        promise = np.array([self._promise[name] + _AFTER_A_SIGN_IN * (name in follow_sign_in) for name in outcomes])
        names, sketches = list(outcomes), as_sketches(b"".join(outcomes.values()))
        look_alike = np.zeros(len(names), bool)
        for seen in self._looked_at if lacking else ():
            look_alike |= bits_apart(sketches, as_sketches(seen)) <= ALIKE_BITS
        chosen = []
        for _ in range(min(len(names), lacking and max(_FEWEST_A_ROUND, lacking, len(self._looked_at) // 5))):
            best = int(np.argmax(promise - _LOOK_ALIKE * look_alike))
            promise[best] = -np.inf
            look_alike |= bits_apart(sketches, sketches[best]) <= ALIKE_BITS
            chosen.append(names[best])
            self._looked_at.append(outcomes[names[best]])
        return chosen
