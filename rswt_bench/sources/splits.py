"""Official splits: reading the files in which data sets publish them, and choosing the ones that a build follows.

Under an official split, test items come from its held-out episodes, and training items from its training episodes.
Only a split by app has a validation side: a data set's own validation episodes count as held out for the test.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from ..data.episode import Episode, recording_id
from ..utils.errors import RswtError, UsageError, validating
from ..utils.files import read_text
from ..utils.reporting import Skips
from .base import AITW, ANDROID_CONTROL, GUI_ODYSSEY, Side, SourceFormat, SplitList, side_of

# Where an episode may go. EITHER: its source follows no split. UNLISTED: it is on no side or on several, and unused.
EITHER, TRAIN, VALIDATION, TEST, UNLISTED = range(5)
SIDES: dict[Side, int] = {"train": TRAIN, "validation": VALIDATION, "test": TEST}
NO_SPLIT, BY_APP = "none", "apps"
# Data sets that publish splits, and whose episode ids mean the same in every copy.
DATA_SETS = (AITW, ANDROID_CONTROL, GUI_ODYSSEY)
_DEFAULT_NAMES = ("standard", "random")

_AITW_FILE = re.compile(r"(standard|unseen_\w+)\.json")
_GUI_ODYSSEY_FILE = re.compile(r"(random|task|device|app)_split\.json")
_UNFINISHED_SUFFIX = re.compile(r"(?:_\.gstmp|\.part|\.crdownload|\.incomplete)$")
_SPLIT_FILE = TypeAdapter(dict[str, list[str]], config=ConfigDict(coerce_numbers_to_str=True))
_FIX = "Download this split file again, or remove it."

# An array of values of `episode_key` or `recording_key`.
Keys = NDArray[np.uint64]


def short_hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def episode_key(source: str, episode_id: str) -> int:
    """A 64-bit hash that stands for an episode. Millions fit in memory, and their order is as good as random."""
    return short_hash(f"{source}\0{episode_id}")


def recording_key(source: str, episode_id: str) -> int:
    """The `episode_key` by which an episode's side is looked up. A clip has its parent's."""
    return episode_key(source, recording_id(source, episode_id))


def keys_by_source(episodes: Iterable[Episode]) -> dict[str, Keys]:
    """The episodes' recording keys, as `SplitLists.choose` takes them."""
    keys = defaultdict(list)
    for episode in episodes:
        keys[episode.source].append(recording_key(episode.source, episode.episode_id))
    return {source: np.array(found, np.uint64) for source, found in keys.items()}


@dataclass(frozen=True)
class OfficialSplits:
    """The splits that a build follows. `names` has their names, by source. `_groups` are recordings with their side."""

    names: dict[str, list[str]] = field(default_factory=dict)
    _groups: list[tuple[int, Keys]] = field(default_factory=list)

    def __or__(self, other: "OfficialSplits") -> "OfficialSplits":
        return OfficialSplits(self.names | other.names, self._groups + other._groups)

    def sides(self, keys: Keys) -> NDArray[np.int8]:
        """EITHER, TRAIN, VALIDATION, TEST or UNLISTED for each recording key."""
        sides = np.full(len(keys), EITHER, np.int8)
        # A recording in two groups gets the later of TRAIN, VALIDATION, TEST and UNLISTED.
        for side, group in sorted(self._groups, key=lambda one: one[0]):
            sides[np.isin(keys, group)] = side
        return sides

    def sides_of(self, episodes: Iterable[Episode]) -> list[int]:
        keys = np.array([recording_key(episode.source, episode.episode_id) for episode in episodes], np.uint64)
        return list(self.sides(keys).tolist())

    def without(self, unused: int) -> "OfficialSplits":
        """The same splits, with this side as unused as an episode that they do not list."""
        return OfficialSplits(self.names, [(UNLISTED if side == unused else side, keys) for side, keys in self._groups])


class SplitLists:
    """All the official splits that the sources hold."""

    def __init__(self) -> None:
        # By source, the split's name, and side.
        self._lists: defaultdict[str, dict[str, dict[Side, list[Keys]]]] = defaultdict(dict)

    def add(self, source: str, name: str, side: Side, keys: Keys) -> None:
        self._lists[source].setdefault(name.lower(), {one: [] for one in SIDES})[side].append(keys)

    def add_list(self, listed: SplitList) -> None:
        keys = np.array([recording_key(listed.source, episode_id) for episode_id in listed.episode_ids], np.uint64)
        self.add(listed.source, listed.name, listed.side, keys)

    def choose(
        self, asked: Sequence[str], present: Mapping[str, Keys], skips: Skips, needs_test: bool = True
    ) -> OfficialSplits:
        """The splits of the episodes `present` in each source: those `asked` for that it has, or else its default."""
        asked = [name.lower() for name in asked]
        if NO_SPLIT in asked:
            if len(asked) > 1:
                raise UsageError(f"--split {NO_SPLIT} ignores every split. Give it alone.")
            return OfficialSplits()
        known = sorted({name for source in present for name in self._lists[source]})
        if unknown := [name for name in asked if name not in known]:
            fix = f"Choose from: {', '.join(known)}." if known else "Add the folder with its split files as a source."
            raise UsageError(f"No source has a split named {unknown[0]!r}. {fix}")

        names = {}
        groups = []
        for source in sorted(source for source in present if self._lists[source]):
            episodes = np.unique(present[source])
            available = [name for name in asked if name in self._lists[source]]
            names[source] = available or [self._default(source, episodes)]
            is_on = {code: self._is_listed(source, names[source], side, episodes) for side, code in SIDES.items()}
            listings = np.sum(list(is_on.values()), axis=0)
            groups += [(code, episodes[listed]) for code, listed in is_on.items()]
            groups.append((UNLISTED, episodes[listings != 1]))
            split = f"the split {' + '.join(names[source])} of {source}"
            skips.add_count(f"episode on both sides of {split}", int((listings > 1).sum()))
            skips.add_count(f"episode that is not in {split}", int((listings == 0).sum()))

        chosen = OfficialSplits(names, groups)
        has_test = any(np.isin(chosen.sides(episodes), (TEST, EITHER)).any() for episodes in present.values())
        if needs_test and names and not has_test:
            raise RswtError(
                f"No episode is on the test side of its official split. Add the held-out episodes, choose another "
                f"split ({', '.join(known)}), or give --split {NO_SPLIT} to split them anew."
            )
        return chosen

    def training_keys(self, asked: Sequence[str]) -> set[int]:
        """The recordings that are sure to be on the training side, before it is known which episodes are present."""
        asked = [name.lower() for name in asked]
        found: set[int] = set()
        if NO_SPLIT in asked:
            return found
        for splits in self._lists.values():
            names = (splits.keys() & asked) or (splits.keys() & _DEFAULT_NAMES)
            if not names and len(splits) == 1:
                names = set(splits)
            for name in names:
                found.update(*(keys.tolist() for keys in splits[name]["train"]))
        return found

    def _default(self, source: str, episodes: Keys) -> str:
        """The data set's standard split, or else the first by name that holds out any of `episodes`."""

        def rank(name: str) -> tuple[bool, bool, str]:
            return name not in _DEFAULT_NAMES, not self._is_listed(source, [name], "test", episodes).any(), name

        return min(self._lists[source], key=rank)

    def _is_listed(self, source: str, names: Sequence[str], side: Side, episodes: Keys) -> NDArray[np.bool_]:
        lists = [keys for name in names for keys in self._lists[source][name][side]]
        return np.isin(episodes, np.concatenate([np.empty(0, np.uint64), *lists]))


def _recognises(path: Path, named_by_user: bool) -> bool:
    # By name alone: a damaged split file must stop the build, or held-out episodes would be trained on.
    finished = path.with_name(_UNFINISHED_SUFFIX.sub("", path.name))
    return _source_and_name(finished, named_by_user) is not None and (finished == path or not finished.exists())


def _read(path: Path, root: Path, skips: Skips) -> Iterator[SplitList]:
    if _UNFINISHED_SUFFIX.search(path.name):
        raise RswtError(f"{path}: is a download that did not finish. {_FIX}")
    source, name = _source_and_name(path, named_by_user=True) or ("", "")
    with validating(path, _FIX):
        lists = _SPLIT_FILE.validate_json(read_text(path))
    if not lists:
        raise RswtError(f"{path}: lists no episodes. {_FIX}")
    for word, entries in lists.items():
        if not (side := side_of(word)):
            raise RswtError(f"{path}: has a list named {word!r}, which is not train, validation or test. {_FIX}")
        yield SplitList(source, name, side, tuple(entry.strip().removesuffix(".json") for entry in entries))


def _source_and_name(path: Path, named_by_user: bool) -> tuple[str, str] | None:
    if found := _AITW_FILE.fullmatch(path.name.lower()):
        return AITW, found[1]
    if found := _GUI_ODYSSEY_FILE.fullmatch(path.name.lower()):
        return GUI_ODYSSEY, found[1]
    if path.name == "splits.json" and (named_by_user or any(path.parent.glob("android_control*"))):
        return ANDROID_CONTROL, "standard"
    return None


FORMAT = SourceFormat("official splits (splits/standard.json, splits/random_split.json and so on)", _recognises, _read)
