"""Which transitions are trained on, which are held out, and which a benchmark keeps for its test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rswt_bench.benchmark.answer_key import read_key
from rswt_bench.benchmark.items import LEGIT, Item, input_key
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord, episode_name, episode_names
from rswt_bench.sources.official_splits import EITHER, TEST, UNLISTED, SplitLists, episode_key
from rswt_bench.sources.parts import SplitList, side_of
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, digest
from rswt_bench.utils.reporting import Skips

from .settings import FEWEST_TRANSITIONS, Training
from .steps import Rows, Steps
from .store import Store

_MOST_HELD_OUT = 5000

Mask = NDArray[np.bool_]


@dataclass
class Excluded:
    """Test splits. As in a build's own training split, a test's contexts and donors stay out of other episodes too."""

    benchmarks: list[str] = field(default_factory=list)
    episodes: set[tuple[str, str]] = field(default_factory=set)
    contexts: set[str] = field(default_factory=set)
    donors: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, paths: Sequence[PathLike]) -> "Excluded":
        excluded = cls()
        for key in map(read_key, map(Path, paths)):
            excluded.benchmarks = sorted({*excluded.benchmarks, key.id})
            items = [label for label in key.labels if isinstance(label, Item)]
            excluded.contexts |= {input_key(item.before, item.action, "")[:KEY_LENGTH] for item in items}
            excluded.donors |= {item.after for item in items if item.cls == LEGIT}
            # A manifest has no screens, and names each episode as source/id.
            named = (name for label in key.labels for name in (label.base_episode, label.outcome_episode))
            excluded.episodes |= episode_names(items) or {episode_name(name.partition("/")[0], name) for name in named}
        return excluded


@dataclass(frozen=True)
class Division:
    """`train` keeps repeats, since they join runs of steps. `held_out` leaves out its `repeats` of trained ones."""

    train: Rows
    held_out: Rows
    split_by: str
    repeats: int
    excluded: int


def divide(
    steps: Steps, store: Store, training: Training, excluded: Excluded, seen: TrainingRecord, skips: Skips
) -> Division:
    """Nothing that the starting weights have `seen` is held out."""
    if not len(steps):
        raise RswtError("The sources hold no transition whose screens can be read. Add episodes of two steps or more.")
    firsts = np.unique(steps.episode, return_index=True)[1]
    episodes = list(zip(steps.source.at(firsts), steps.episode_id.at(firsts), strict=True))

    def by_episode(values: Sequence[object]) -> Mask:
        return np.array(values, bool)[steps.episode]

    barred = by_episode([episode_name(*episode) in excluded.episodes for episode in episodes])
    barred |= steps.context.among(excluded.contexts) | steps.screens.among(excluded.donors).reshape(2, -1).any(0)
    sides = _official_sides(episodes, store, training, skips)[steps.episode]
    usable = ~barred & (sides != UNLISTED)
    unseen = ~by_episode([episode in seen.episodes.get(source, ()) for source, episode in episodes])

    by_app, is_seen = training.split_by == "app", np.bincount(steps.episode, ~unseen) > 0
    groups = steps.episode_app.at(firsts) if by_app else list(map(repr, episodes))
    if by_app and not any(groups):
        raise RswtError("Splitting by app needs an app on the steps, and none has one. Add it, or split by episode.")
    spoilt = {"", *compress(groups, is_seen)}
    free = usable & (sides == EITHER) & ~by_episode([group in spoilt for group in groups])
    # Weights that are only diagnosed get all that they have not seen.
    share = 1 if training.updates == 0 and is_seen.any() else training.held_out
    chosen = _choose(groups, np.bincount(steps.episode, free), share, training.seed)
    held = (by_episode([group in chosen for group in groups]) & (sides == EITHER)) | (sides == TEST)
    train = np.flatnonzero(usable & ~held & ~steps.app.among(chosen if by_app else ()))
    if len(steps.distinct(train)) < FEWEST_TRANSITIONS and training.updates != 0:
        raise RswtError(
            f"Of {len(steps):,} transitions, {int(barred.sum()):,} are excluded and {int((usable & held).sum()):,} "
            f"held out, which leaves fewer than {FEWEST_TRANSITIONS} distinct ones to train on. Add episodes."
        )
    kept = np.flatnonzero(usable & held & unseen)
    repeats = steps.key.among(seen.transitions)[kept]
    if training.updates != 0:
        repeats |= np.isin(steps.key.codes[kept], steps.key.codes[train])
    by = "episode" if (sides[kept] == TEST).any() else training.split_by
    return Division(train, kept[~repeats], by, len(steps.distinct(kept[repeats])), int(barred.sum()))


def seen_of(steps: Steps, rows: Rows) -> TrainingRecord:
    seen = TrainingRecord(transitions=set(steps.key.at(rows)))
    for source, episode in zip(steps.source.at(rows), steps.episode_id.at(rows), strict=True):
        seen.episodes.setdefault(source, set()).add(episode)
    return seen


def _official_sides(
    episodes: list[tuple[str, str]], store: Store, training: Training, skips: Skips
) -> NDArray[np.int8]:
    lists = SplitLists()
    for (source, name, side), rows in groupby(store.sides(), lambda row: row[:3]):
        lists.add_list(SplitList(source, name, side_of(side) or "test", tuple(row[3] for row in rows)))
    keys = np.array([episode_key(*episode) for episode in episodes], np.uint64)
    sources = np.array([source for source, _ in episodes])
    present = {source: keys[sources == source] for source in set(sources.tolist())}
    return lists.choose([training.split] if training.split else [], present, skips, needs_test=False).sides(keys)


def _choose(groups: list[str], sizes: NDArray[np.generic], share: float, seed: int) -> set[str]:
    """Whole groups in a seeded order, as long as they fit the share."""
    names, members = np.unique(groups, return_inverse=True)
    totals = dict(zip(names.tolist(), np.bincount(members, sizes.astype(float)).tolist(), strict=True))
    room, chosen = min(_MOST_HELD_OUT, share * sum(totals.values())), set()
    for group in sorted(totals, key=lambda group: digest([seed, group])):
        if 0 < totals[group] <= room:
            chosen.add(group)
            room -= totals[group]
    return chosen
