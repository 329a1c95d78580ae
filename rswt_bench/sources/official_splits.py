"""Holding to a data set's own splits: test items come from its held-out episodes, and training items from the rest."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..utils.errors import RswtError, UsageError
from ..utils.reporting import Skips
from . import aitw_actions, android_control, guiodyssey
from .parts import Side, SplitList

EITHER, TRAIN, TEST, UNLISTED = range(4)
NO_SPLIT = "none"
# Data sets that publish splits, and whose episode ids mean the same in every copy.
DATA_SETS = (aitw_actions.SOURCE, android_control.SOURCE, guiodyssey.SOURCE)
_USUAL_NAMES = ("standard", "random")

Keys = NDArray[np.uint64]


def short_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def episode_key(source: str, episode_id: str) -> int:
    """Millions of these fit in memory, and their order is as good as random."""
    return short_hash(f"{source}\0{episode_id}")


@dataclass(frozen=True)
class OfficialSplits:
    """`names` has the splits in use, by source."""

    names: dict[str, list[str]] = field(default_factory=dict)
    _keys: Mapping[int, Keys] = field(default_factory=dict)

    def __or__(self, other: "OfficialSplits") -> "OfficialSplits":
        sides = sorted({*self._keys, *other._keys})
        keys = {side: np.concatenate([s._keys[side] for s in (self, other) if side in s._keys]) for side in sides}
        return OfficialSplits(self.names | other.names, keys)

    def sides(self, keys: Keys) -> NDArray[np.int8]:
        sides = np.full(len(keys), EITHER, np.int8)
        for side, listed in self._keys.items():
            sides[np.isin(keys, listed)] = side
        return sides


class SplitLists:
    """All the official splits that the sources hold."""

    def __init__(self) -> None:
        self._lists: defaultdict[str, dict[str, dict[Side, list[Keys]]]] = defaultdict(dict)

    def add(self, source: str, name: str, side: Side, keys: Keys) -> None:
        self._lists[source].setdefault(name.lower(), {"train": [], "test": []})[side].append(keys)

    def add_list(self, listed: SplitList) -> None:
        keys = np.array([episode_key(listed.source, episode_id) for episode_id in listed.episode_ids], np.uint64)
        self.add(listed.source, listed.name, listed.side, keys)

    def choose(
        self, asked: Sequence[str], present: Mapping[str, Keys], skips: Skips, needs_test: bool = True
    ) -> OfficialSplits:
        """Each source follows the splits that were asked for, if it has any of them, or else its usual one."""
        asked = [name.lower() for name in asked]
        if NO_SPLIT in asked:
            if len(asked) > 1:
                raise UsageError(f"--split {NO_SPLIT} ignores every split. Give it alone.")
            return OfficialSplits()
        known = sorted({name for source in present for name in self._lists[source]})
        if unknown := [name for name in asked if name not in known]:
            choice = (
                f"Choose from: {', '.join(known)}." if known else "Add the folder with its split files as a source."
            )
            raise UsageError(f"No source has a split named {unknown[0]!r}. {choice}")
        names, keys = {}, defaultdict[int, list[Keys]](list)
        for source, episodes in sorted(present.items()):
            if not self._lists[source]:
                continue
            episodes = np.unique(episodes)
            names[source] = [name for name in asked if name in self._lists[source]] or self._usual(source, episodes)
            train, test = (self._listed(source, names[source], side, episodes) for side in ("train", "test"))
            for side, members in ((TRAIN, train & ~test), (TEST, test & ~train), (UNLISTED, train == test)):
                keys[side].append(episodes[members])
            split = f"the split {' + '.join(names[source])} of {source}"
            skips.add_count(f"episode on both sides of {split}", int((train & test).sum()))
            skips.add_count(f"episode that is not in {split}", int((~train & ~test).sum()))
        chosen = OfficialSplits(names, {side: np.concatenate(found) for side, found in keys.items()})
        has_test = any(np.isin(chosen.sides(episodes), (TEST, EITHER)).any() for episodes in present.values())
        if needs_test and names and not has_test:
            raise RswtError(
                f"No episode is on the test side of its official split. Add the held-out episodes, choose another "
                f"split ({', '.join(known)}), or give --split {NO_SPLIT} to split them anew."
            )
        return chosen

    def _usual(self, source: str, episodes: Keys) -> list[str]:
        def rank(name: str) -> tuple[bool, bool, str]:
            return name not in _USUAL_NAMES, not self._listed(source, [name], "test", episodes).any(), name

        return [min(self._lists[source], key=rank)]

    def _listed(self, source: str, names: Sequence[str], side: Side, episodes: Keys) -> NDArray[np.bool_]:
        lists = [keys for name in names for keys in self._lists[source][name][side]]
        return np.isin(episodes, np.concatenate([np.empty(0, np.uint64), *lists]))
