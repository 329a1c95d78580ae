"""Finding the screens that recur, exactly or nearly, without comparing every screen with every other.

A 256-bit hash is cut into bands, and only screens that agree in a whole band are compared (locality-sensitive
hashing). Loaded screens are grouped by their pHash and thumbnail. The rows of a large corpus's index have only the fast
hash, which is enough to choose the episodes to load and to look up what an action did elsewhere.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType

from .index import StepIndex
from .similarity import Cells, ImageSignature, as_hashes, differing_cells, hamming_distances

# Two hashes that differ in 24 of 256 bits agree in one of 16 bands with a probability of 97%.
_BANDS, _BAND_BITS = 16, 16
_MAX_BITS_APART = 48
# Plain screens crowd into a few buckets. The limit keeps the time linear in the number of screens.
_MAX_BUCKET = 200
# A clock widget, a badge or a cursor fits into this share of the thumbnail.
_MAX_DIFFERING_SHARE = 0.02
_SAME_SCREEN_BITS = 8  # of the fast hash
_MAX_LOOKED_UP = 2000
_FORK_ACTIONS = r'"action_type": "(tap|click|long_press|key|scroll|swipe)"'


def nearly_equal(difference: Cells) -> bool:
    """Whether two screens that differ in these cells are one screen with another clock or badge."""
    return bool(difference.mean() <= _MAX_DIFFERING_SHARE)


def group_screens(images: Mapping[str, ImageSignature]) -> dict[str, str]:
    """For each screen's name, the name of its group's leader: the first screen, by name, that it nearly equals."""
    buckets: defaultdict[tuple[int, int], deque[str]] = defaultdict(lambda: deque(maxlen=_MAX_BUCKET))
    leaders = {}
    for name in sorted(images):
        image = images[name]
        bands = [(band, (image.perceptual_hash >> band * _BAND_BITS) % 2**_BAND_BITS) for band in range(_BANDS)]
        sharing_a_band = {leader for band in bands for leader in buckets.get(band, ())}
        close = sorted(leader for leader in sharing_a_band if image.bits_from(images[leader]) <= _MAX_BITS_APART)
        equal = (leader for leader in close if nearly_equal(differing_cells(image, images[leader])))
        leaders[name] = next(equal, name)
        if leaders[name] == name:
            for band in bands:
                buckets[band].append(name)
    return leaders


def likely_forks(index: StepIndex, among: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The rows whose screen recurs with another action and another outcome, in the order in which to load them.

    Rows come two of a screen at a time: first two of every screen, then the next two, and so on. So a launcher that
    recurs a million times cannot crowd out the other screens. Forks with a credential outcome lead each round.
    """
    action_codes = index.action_codes(matching=_FORK_ACTIONS)
    rows = np.flatnonzero(among[:-1] & index.is_outcome[1:] & (action_codes[:-1] >= 0))
    rows = rows[hamming_distances(index.fast_hash[rows], index.fast_hash[rows + 1]) > _SAME_SCREEN_BITS]
    rows = rows[np.argsort(index.kind[rows + 1] != ScreenType.CREDENTIAL, kind="stable")]
    found, rounds, without_credential = [], [], []
    for band in index.fast_hash.T:
        distinct = _first_of_each(rows, band, index.fast_hash[rows + 1, 0])
        distinct = _first_of_each(distinct, band, action_codes[distinct])
        distinct = distinct[np.argsort(band[distinct], kind="stable")]
        _, starts, sizes = np.unique(band[distinct], return_index=True, return_counts=True)
        place = np.arange(len(distinct)) - np.repeat(starts, sizes)  # among the rows of its screen
        has_partner = place < np.repeat(sizes // 2 * 2, sizes)
        first_of_two = distinct[np.arange(len(distinct)) - place % 2]
        found.append(distinct[has_partner])
        rounds.append(place[has_partner] // 2)
        without_credential.append(index.kind[first_of_two[has_partner] + 1] != ScreenType.CREDENTIAL)
    return np.concatenate(found)[np.lexsort((np.concatenate(without_credential), np.concatenate(rounds)))]


def _first_of_each(rows: NDArray[np.intp], band: NDArray[np.uint64], values: NDArray[np.integer]) -> NDArray[np.intp]:
    """Of the rows that agree in `band` and in their value, the first. The order of `rows` stays."""
    order = np.lexsort((values, band[rows]))
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (np.diff(band[rows][order]) != 0) | (np.diff(values[order]) != 0)
    return rows[np.sort(order[is_first])]


class OutcomeLookup:
    """What actions led to in the episodes that a build does not load."""

    def __init__(self, index: StepIndex, loaded_episodes: NDArray[np.uint64]) -> None:
        rows = np.flatnonzero(index.is_outcome & ~np.isin(index.episode, loaded_episodes)) - 1
        self._index = index
        self._rows_by_band = [rows[np.argsort(band[rows], kind="stable")] for band in index.fast_hash.T]
        self._sorted_bands = [band[order] for band, order in zip(index.fast_hash.T, self._rows_by_band, strict=True)]
        self._rows_on = cache(self._find_rows_on)
        self._action = cache(index.action)

    def actions_between(self, before_hash: bytes, after_hash: bytes) -> Iterator[Action]:
        """The actions that led from a screen with the first fast hash to a screen with the second."""
        rows = self._rows_on(before_hash)
        distances = hamming_distances(self._index.fast_hash[rows + 1], as_hashes(after_hash))
        return map(self._action, rows[distances <= _SAME_SCREEN_BITS].tolist())

    def _find_rows_on(self, screen_hash: bytes) -> NDArray[np.intp]:
        wanted = as_hashes(screen_hash)
        sharing_a_band = [
            order[band.searchsorted(value, side="left") : band.searchsorted(value, side="right")]
            for band, order, value in zip(self._sorted_bands, self._rows_by_band, wanted[0], strict=True)
        ]
        rows = np.unique(np.concatenate(sharing_a_band))
        return rows[hamming_distances(self._index.fast_hash[rows], wanted) <= _SAME_SCREEN_BITS][:_MAX_LOOKED_UP]
