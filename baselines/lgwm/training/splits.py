"""Which transitions are trained on, which are held out, and how batches are drawn from the former."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rswt_bench.data.episode import Episode, recording_id
from rswt_bench.data.forks import can_fork, same_outcome
from rswt_bench.data.image_features import signature_of
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.sources.splits import EITHER, TEST, TRAIN, VALIDATION, SplitLists, keys_by_source
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import Skips, log

from ...common.episodes import ExcludedTests
from ..config import MIN_TRANSITIONS, TrainingConfig, TrainingSettings
from .dataset import Rows, TransitionTable

_MAX_HELD_OUT = 5000
_ROLLOUT_LENGTHS = (2, 3)
_FINAL_TEACHER_FORCING = 0.5
_MAX_SIBLINGS = 100


@dataclass(frozen=True)
class DataSplit:
    """The rows to train on and the rows that are held out."""

    data: TransitionTable
    train: Rows  # with repeats, since they join consecutive steps
    distinct_train: Rows
    held_out: Rows
    split_by: str
    repeats: int  # transitions that were dropped from `held_out` because they are also trained on
    excluded: int


def split_data(
    data: TransitionTable, settings: TrainingSettings, excluded: ExcludedTests, inherited: TrainingRecord
) -> DataSplit:
    """Split by whole episodes or apps. Nothing in `inherited`, the starting weights' record, is held out."""
    if not len(data):
        raise RswtError("The sources hold no transition whose screens can be read. Add episodes of two steps or more.")
    steps, firsts = data.steps, data.steps.drop_duplicates(["source", "episode"])
    episodes = [Episode(name, source, ()) for source, name in zip(firsts["source"], firsts["episode"], strict=True)]

    def rows_in(record: TrainingRecord) -> NDArray[np.bool_]:
        return np.array([record.has_episode(one.source, one.episode_id) for one in episodes])[data.episode]

    is_excluded = rows_in(excluded.episodes) | steps["context"].isin(excluded.contexts).to_numpy()
    is_excluded |= steps[["before", "after"]].isin(list(excluded.donors)).any(axis=1).to_numpy(bool)
    sides = np.array(_official_sides(data, episodes, settings.split))[data.episode]
    # Settings are chosen by the diagnostics, so those leave the test side alone where there is another.
    held_side = VALIDATION if VALIDATION in sides else TEST
    usable = ~is_excluded & np.isin(sides, (EITHER, TRAIN, held_side))

    by_app = settings.split_by == "app"
    recordings = [repr((one.source, recording_id(one.source, one.episode_id))) for one in episodes]
    groups = pd.Series(list(firsts["episode_app"]) if by_app else recordings).take(data.episode)
    if by_app and not any(groups):
        raise RswtError("Splitting by app needs an app on the steps, and none has one. Add it, or split by episode.")
    was_trained_on = rows_in(inherited)
    eligible = usable & (sides == EITHER) & ~groups.isin({"", *groups[was_trained_on]}).to_numpy()
    # Weights that are only diagnosed get all that they were not trained on.
    share = 1 if settings.updates == 0 and was_trained_on.any() else settings.held_out
    chosen = _choose_groups(Counter(groups[eligible]), share, settings.seed)
    is_held = (groups.isin(chosen).to_numpy() & (sides == EITHER)) | (sides == held_side)

    train = np.flatnonzero(usable & ~is_held & ~steps["app"].isin(chosen if by_app else []))
    distinct_train = data.distinct(train)
    if len(distinct_train) < MIN_TRANSITIONS and settings.updates != 0:
        raise RswtError(
            f"Of {len(data):,} transitions, {is_excluded.sum():,} are excluded and {(usable & is_held).sum():,} "
            f"held out, which leaves fewer than {MIN_TRANSITIONS} distinct ones to train on. Add episodes."
        )
    held = np.flatnonzero(usable & is_held & ~was_trained_on)
    is_repeat = steps["key"].take(held).isin(inherited.transitions).to_numpy(copy=True)
    if settings.updates != 0:
        is_repeat |= np.isin(data.key[held], data.key[train])
    split_by = "episode" if (sides[held] == held_side).any() else settings.split_by
    repeats = len(data.distinct(held[is_repeat]))
    return DataSplit(data, train, distinct_train, held[~is_repeat], split_by, repeats, int(is_excluded.sum()))


def _official_sides(data: TransitionTable, episodes: list[Episode], split: str | None) -> list[int]:
    """Each episode's side in its source's official split."""
    lists, skips = SplitLists(), Skips()
    for listed in data.store.split_lists():
        lists.add_list(listed)
    official = lists.choose([split] if split else [], keys_by_source(episodes), skips, needs_test=False)
    for line in skips.lines():
        log.warning(line)
    return official.sides_of(episodes)


def _choose_groups(sizes: Counter[str], share: float, seed: int) -> set[str]:
    """Whole groups in a seeded order, as long as they fit the share."""
    room, chosen = min(_MAX_HELD_OUT, share * sizes.total()), set()
    for group in sorted(sizes, key=lambda group: digest([seed, group])):
        if sizes[group] <= room:
            chosen.add(group)
            room -= sizes[group]
    return chosen


class BatchPlan(NamedTuple):
    """The random choices for one batch. Each of its B examples is `length` consecutive steps."""

    starts: Rows  # (B,)
    length: int
    teacher_forced: NDArray[np.bool_]  # (B, length): whether a step reads the true screen, and not the prediction
    jitter: NDArray[np.float32]  # (B, 2, 2): added to the actions' points

    def rows(self, rows: slice) -> "BatchPlan":
        return BatchPlan(self.starts[rows], self.length, self.teacher_forced[rows], self.jitter[rows])


class BatchSampler:
    """Draws batches from the training rows, by the sources' `shares` and the rollout schedule."""

    def __init__(self, data: TransitionTable, train: Rows, config: TrainingConfig) -> None:
        self._settings = config.settings
        starts = {1: data.distinct(train)}
        if self._settings.rollout:
            starts |= {length: data.rollout_starts(train, length) for length in _ROLLOUT_LENGTHS}
        sources, sizes = np.unique(data.source[starts[1]], return_counts=True)
        self.shares = _source_shares(dict(zip(data.source_names[sources], sizes.tolist(), strict=True)), config)
        # For each length, the rows that can start an example, by source.
        self._pools = {
            length: [rows[data.source[rows] == source] for source in sources]
            for length, rows in starts.items()
            if len(rows)
        }
        if self._settings.rollout and len(self._pools) == 1:
            log.warning("No two transitions follow each other, so there is no rollout to train on.")
        self._siblings = _fork_siblings(data, starts[1]) if self._settings.forks else {}
        if self._settings.forks and not self._siblings:
            log.warning("No screen has two actions with different outcomes, so there is no fork to train on.")

    def draw(self, rng: np.random.Generator, count: int, progress: float) -> BatchPlan:
        """A batch of `count` examples. `progress` is the share of the updates that are done."""
        settings, length, forcing = self._settings, 1, 1.0
        longer = [length for length in self._pools if length > 1]
        if longer and progress > settings.rollout_after and rng.random() < settings.rollout:
            length = int(rng.choice(longer))
            forcing -= (1 - _FINAL_TEACHER_FORCING) * (progress - settings.rollout_after) / (1 - settings.rollout_after)
        return self._plan(rng, count, length, forcing)

    def longest_rollout(self, count: int) -> BatchPlan | None:
        length = max(self._pools)
        return self._plan(np.random.default_rng(0), count, length, forcing=0) if length > 1 else None

    def _plan(self, rng: np.random.Generator, count: int, length: int, forcing: float) -> BatchPlan:
        settings, pools = self._settings, self._pools[length]
        shares = np.where([len(pool) > 0 for pool in pools], list(self.shares.values()), 0)
        counts = rng.multinomial(count, shares / shares.sum())
        starts = [rng.choice(pool, size, replace=size > len(pool)) for pool, size in zip(pools, counts, strict=True)]
        jitter = settings.point_jitter * rng.standard_normal((count, 2, 2), np.float32)
        rows = rng.permutation(np.concatenate(starts))
        if length == 1:
            # Every second example gives way to the other branch of its neighbour's fork.
            for place in range(1, count, 2):
                if siblings := self._siblings.get(rows[place - 1]):
                    rows[place] = rng.choice(siblings)
        return BatchPlan(rows, length, rng.random((count, length)) < forcing, jitter)


def _fork_siblings(data: TransitionTable, rows: Rows) -> dict[int, list[int]]:
    """For each row of a fork, the rows that it makes one with. The store has no words, so only pixels are compared."""
    by_screen, siblings = defaultdict(list), defaultdict(list)
    for row in rows.tolist():
        by_screen[data.before[row]].append(row)
    for group in by_screen.values():
        action, outcome = cache(data.action_of), cache(lambda row: signature_of(data.image(data.after[row])))
        for row, other in product(group, group[:_MAX_SIBLINGS]):
            if can_fork(action(row), action(other)) and not same_outcome(outcome(row), outcome(other)):
                siblings[row].append(other)
    return siblings


def _source_shares(sizes: dict[str, int], config: TrainingConfig) -> dict[str, float]:
    """Each source's share of a batch, from the longest key of `shares` in its name: `aitw` in `mobileworld_aitw`."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    asked, keys, size_by_key = config.settings.shares, {}, Counter[str]()
    for source, size in sizes.items():
        if matches := [key for key in asked if plain(key) in plain(source)]:
            keys[source] = max(matches, key=lambda key: len(plain(key)))
            size_by_key[keys[source]] += size
    weights: dict[str, float] = dict(sizes)
    lacking = sorted(sizes.keys() - keys.keys())
    if not lacking:
        # Sources with one key divide its share by their sizes.
        weights = {source: sizes[source] * (asked[key] / size_by_key[key]) for source, key in keys.items()}
    elif asked and "shares" in config.given:
        raise UsageError(f"shares has no entry for the source {lacking[0]!r}. Name each of: {', '.join(sizes)}.")
    elif asked:
        log.info(f"The paper has no share for the source {lacking[0]!r}, so sources are drawn by their size.")
    return {source: weight / sum(weights.values()) for source, weight in weights.items()}
