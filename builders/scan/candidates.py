"""Choosing the episodes of a large corpus that a build works on. The choice does not depend on the seed."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.official_splits import EITHER, TEST, TRAIN, UNLISTED, OfficialSplits

from .index import Index
from .sketch import ALIKE_BITS, as_sketches, bits_apart

# Shares of the steps. The training split is the larger, and donors are what runs short.
_SIDE_SHARES = {TEST: 1, TRAIN: 2, EITHER: 3}
_DONOR_SHARE = 2
_MOST_LAYOUTS = 4000


class Ranking:
    """Episodes in the order in which to take them: in turn from each source and side, likely donors first."""

    def __init__(self, index: Index, splits: OfficialSplits, marked_forms: Iterable[bytes]) -> None:
        keys, starts, owner, steps = np.unique(index.episode, True, True, True)
        source, side = index.source[starts], splits.sides(keys)
        donor_rank = np.full(len(keys), np.inf)
        position = np.full(len(keys), np.inf)
        for code, held in {*zip(source.tolist(), side.tolist(), strict=True)}:
            if held == UNLISTED:
                continue
            members = (source == code) & (side == held)
            ranked = owner[_likely_forms(index, members[owner], marked_forms)]
            np.minimum.at(donor_rank, ranked, np.arange(len(ranked)))
            for likely, share in ((True, _DONOR_SHARE), (False, 1)):
                queue = np.flatnonzero(members & (np.isfinite(donor_rank) == likely))
                queue = queue[np.argsort(donor_rank[queue], kind="stable")]
                position[queue] = (np.cumsum(steps[queue]) - steps[queue]) / (share * _SIDE_SHARES[held])
        order = np.argsort(position, kind="stable")[: np.isfinite(position).sum()]
        self._keys, self._steps_before = keys[order], np.cumsum(steps[order]) - steps[order]
        self._may_give_test_donor = (np.isfinite(donor_rank) & (side != TRAIN))[order]
        self.episodes = len(order)

    def first(self, steps: int) -> NDArray[np.uint64]:
        """The keys of the episodes that make up about this many steps."""
        return self._keys[self._steps_before < steps]

    def has_donors_beyond(self, steps: int) -> bool:
        return bool(self._may_give_test_donor[self._steps_before >= steps].any())


def _likely_forms(index: Index, among: NDArray[np.bool_], marked_forms: Iterable[bytes]) -> NDArray[np.intp]:
    """Rows that may give a donor, best first: forms that a person marked, new layouts, new wording, then guesses."""
    rows = np.flatnonzero(among & index.led_to)
    marked = [rows[bits_apart(index.sketch[rows], as_sketches(form)) == 0][:1] for form in sorted(marked_forms)]

    forms = rows[index.kind[rows] == ScreenType.CREDENTIAL]
    forms = forms[np.argsort(index.kind[forms - 1] == ScreenType.CREDENTIAL, kind="stable")]
    looks = np.column_stack([index.wording[forms], index.sketch[forms, 0] >> np.uint64(48)])
    forms = forms[np.sort(np.unique(looks, axis=0, return_index=True)[1])]
    layouts = np.empty((_MOST_LAYOUTS, 4), np.uint64)
    new: list[int] = []
    for row in forms:
        if len(new) < _MOST_LAYOUTS and (bits_apart(layouts[: len(new)], index.sketch[row]) > ALIKE_BITS).all():
            layouts[len(new)] = index.sketch[row]
            new.append(row)

    unread = rows[index.kind[rows] == ScreenType.UNREAD]
    unread = unread[np.argsort(-index.promise[unread], kind="stable")]
    # A few textless screens in a source that has text will not be read.
    guesses = unread[: len(unread) // 10 if 2 * len(unread) > len(rows) else 0]
    return np.concatenate([*marked, np.array(new, np.intp), forms, guesses])
