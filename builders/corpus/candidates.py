"""Loading the candidates: the episodes that a build works on. They do not depend on the seed.

A small corpus of image files is loaded whole. Any other is indexed first, and candidates are chosen from the index.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Episode
from rswt_bench.data.image_features import SAME_LAYOUT_BITS
from rswt_bench.data.redaction import RedactionKey
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import Shard, SplitList, StepRecord, episode_of
from rswt_bench.sources.splits import (
    EITHER,
    TEST,
    TRAIN,
    UNLISTED,
    VALIDATION,
    Keys,
    OfficialSplits,
    SplitLists,
    episode_key,
    keys_by_source,
    recording_key,
)
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import Skips, log

from ..config import BuildConfig
from .index import (
    SAME_SCREEN_BITS,
    Rows,
    StepIndex,
    UnloadedSteps,
    as_hashes,
    batch_entry,
    hamming_distances,
    write_index,
)
from .scan_cache import TableEntry, copied_steps, read_tables, table_notes
from .workers import Workers

_STEPS_PER_ITEM = 3.0
_BATCH_STEPS = 500
# Where donors run short, the candidates are doubled this often. More would not fit in a laptop's memory.
_DOUBLINGS = 2
# Shares of the loaded steps. The training split is the larger, and donors are what runs short.
_SIDE_SHARES = {TEST: 1, VALIDATION: 0.5, TRAIN: 2, EITHER: 3}
_DONOR_SHARE = 2
_MAX_LAYOUTS = 4000

# Among some rows of an index, those that a recipe is likely to need, best first.
_RowRanking = Callable[[StepIndex, NDArray[np.bool_]], Rows]


@dataclass(frozen=True)
class Candidates:
    """A set of loaded episodes, with what is known of the rest of their corpus."""

    episodes: list[Episode]
    splits: OfficialSplits
    corpus_size: int | None = None  # in episodes, if these are not all of them
    unloaded: tuple[UnloadedSteps, ...] = ()  # one for each index
    redaction_key: RedactionKey | None = None  # if steps of shards were hidden with it
    is_last: bool = True  # no larger set follows
    context_episodes: Sequence[Episode] | None = None  # those of --contexts


def load_candidates(
    config: BuildConfig, marked_forms: Sequence[bytes], workers: Workers, skips: Skips
) -> Iterator[Candidates]:
    """Enough episodes for the recipe, and then larger sets for as long as those may hold more donors.

    `marked_forms` has the fast hashes of the screens that a labels file calls credential screens.
    """
    steps = round(_STEPS_PER_ITEM * config.wanted_items)
    wanted_rows = partial(_likely_forms, marked_forms=marked_forms) if config.recipe.needs_donors else _likely_forks

    def load(sources: Sequence[PathLike], split_names: Sequence[str]) -> Iterator[Candidates]:
        for found in SourceLoader(sources, split_names, config.train, workers, skips).candidates(steps, wanted_rows):
            if not config.recipe.has_validation:
                unused = found.splits.sides_of(found.episodes).count(VALIDATION)
                skips.add_count("validation episode, which only forks can use", unused)
                found = replace(found, splits=found.splits.without(VALIDATION))
            yield found

    if not config.contexts:
        yield from load(config.sources, config.split)
    elif not config.sources:
        contexts = next(load(config.contexts, config.split))
        yield replace(contexts, is_last=True, context_episodes=contexts.episodes)
    else:
        contexts = next(load(config.contexts, ()))
        for donors in load(config.sources, config.split):
            yield replace(
                donors,
                episodes=contexts.episodes + donors.episodes,
                splits=donors.splits | contexts.splits,
                unloaded=donors.unloaded + contexts.unloaded,
                redaction_key=donors.redaction_key or contexts.redaction_key,
                context_episodes=contexts.episodes,
            )


class SourceLoader:
    """Reads some sources into candidates, through the index if they are large or hold shards.

    Without `train`, the training side of an official split is left unscanned, as far as the files allow.
    """

    def __init__(
        self, sources: Sequence[PathLike], split_names: Sequence[str], train: bool, workers: Workers, skips: Skips
    ) -> None:
        self._sources, self._workers, self._skips = sources, workers, skips
        self._split_names, self._train = [name.lower() for name in split_names], train
        self._left_out: set[int] = set()  # recording keys
        self._has_left_out_shards = False
        self._split_lists = SplitLists()
        self._shards: dict[TableEntry, Shard] = {}
        self._episodes_in_shard: dict[TableEntry, NDArray[np.uint64]] = {}  # one for each step
        self._batch_entries: list[TableEntry] = []

    def candidates(self, steps: int, wanted_rows: _RowRanking) -> Iterator[Candidates]:
        """The episodes of about this many steps, then of twice as many, and so on."""
        if not self._train:
            self._left_out = self._training_side()
        episodes: list[Episode] = []
        total = 0
        for batch in _batches(self._first_pass()):
            total += sum(len(episode.steps) for episode in batch)
            # A corpus that is too large to load is not kept in memory either.
            episodes = episodes + batch if total <= steps else []
            self._batch_entries.append(batch_entry(batch))
        if total <= steps and not self._shards:
            yield Candidates(episodes, self._choose_splits(keys_by_source(episodes)))
            return

        index = self._index()
        present = {source: index.recording[index.source == code] for code, source in enumerate(index.sources)}
        splits = self._choose_splits(present)
        if not self._train and splits.names.keys() == set(index.sources):
            steps = int(steps * _SIDE_SHARES[TEST] / _SIDE_SHARES[EITHER])
        ranking = _EpisodeRanking(index, splits, wanted_rows)
        log.info(f"The index holds {len(index.episode):,} steps.")
        redaction_key = RedactionKey.load() if self._shards else None
        for doubling in range(_DOUBLINGS + 1):
            size = steps * 2**doubling
            keys = ranking.first(size)
            yield Candidates(
                episodes=self._load(set(keys.tolist()), redaction_key),
                splits=splits,
                corpus_size=ranking.episodes if len(keys) < ranking.episodes else None,
                unloaded=(UnloadedSteps(index, keys),),
                redaction_key=redaction_key,
                is_last=doubling == _DOUBLINGS or not ranking.has_donors_beyond(size),
            )

    def _choose_splits(self, present: dict[str, Keys]) -> OfficialSplits:
        if not present and (self._left_out or self._has_left_out_shards):
            raise RswtError("Every episode is on the training side of its official split. Add the held-out ones.")
        splits = self._split_lists.choose(self._split_names, present, self._skips)
        return splits if self._train else splits.without(TRAIN)

    def _training_side(self) -> set[int]:
        """The keys of the official training sides. This takes a pass of its own: a split's file may come last."""
        lists = SplitLists()
        for part in read_sources(self._sources, Skips()):
            if isinstance(part, SplitList):
                lists.add_list(part)
        return lists.training_keys(self._split_names)

    def _is_wanted(self, episode: Episode) -> bool:
        return recording_key(episode.source, episode.episode_id) not in self._left_out

    def _is_training_shard(self, shard: Shard) -> bool:
        name, side = shard.split or (None, None)
        return side == "train" and (not self._split_names or name in self._split_names)

    def _first_pass(self) -> Iterator[Episode]:
        """The whole episodes. Shards and split lists are noted on the way."""
        for part in read_sources(self._sources, self._skips):
            if isinstance(part, Episode):
                if self._is_wanted(part):
                    yield part
            elif isinstance(part, SplitList):
                self._split_lists.add_list(part)
            elif not self._train and self._is_training_shard(part):
                self._has_left_out_shards = True
            else:
                self._shards[TableEntry.of("index", part.stamp)] = part

    def _whole_episodes(self) -> Iterator[Episode]:
        """The whole episodes, read again, since even the text of a large corpus would not fit in memory."""
        if self._batch_entries:
            parts = read_sources(self._sources, Skips())
            yield from (part for part in parts if isinstance(part, Episode) and self._is_wanted(part))

    def _index(self) -> StepIndex:
        entries = [*self._shards, *self._batch_entries]
        parts: Iterator[Shard | list[Episode]] = chain(self._shards.values(), _batches(self._whole_episodes()))
        tables = list(read_tables(entries, parts, write_index, self._workers))
        for entry, table in zip(entries, tables, strict=True):
            self._skips.update(table_notes(table)["skipped"])
            if entry in self._shards and len(table):
                self._episodes_in_shard[entry] = table["episode"].to_numpy()
                if split := self._shards[entry].split:
                    self._split_lists.add(table["source"][0].as_py(), *split, table["recording"].to_numpy())
        return StepIndex(tables)

    def _load(self, keys: set[int], redaction_key: RedactionKey | None) -> list[Episode]:
        wanted = []
        for entry, episode_keys in self._episodes_in_shard.items():
            if records := [key for key in episode_keys.tolist() if key in keys]:
                wanted.append((self._shards[entry], entry, records))
        by_episode: defaultdict[tuple[str, str], list[StepRecord]] = defaultdict(list)
        if redaction_key:
            for record in copied_steps(wanted, redaction_key, self._workers):
                by_episode[record.source, record.episode_id].append(record)
        episodes = [episode_of(steps, self._skips) for steps in by_episode.values()]
        return episodes + [one for one in self._whole_episodes() if episode_key(one.source, one.episode_id) in keys]


def _batches(episodes: Iterable[Episode]) -> Iterator[list[Episode]]:
    batch: list[Episode] = []
    steps = 0
    for episode in episodes:
        batch.append(episode)
        steps += len(episode.steps)
        if steps >= _BATCH_STEPS:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch


class _EpisodeRanking:
    """The order in which to load episodes.

    Each source and official side has two queues: its likely donors (or forks), best first, and its other episodes. The
    queues are interleaved: an episode's position is the number of steps ahead of it in its queue, over the queue's
    share.
    """

    def __init__(self, index: StepIndex, splits: OfficialSplits, wanted_rows: _RowRanking) -> None:
        keys, first_rows, episode_of_row, steps = np.unique(
            index.episode, return_index=True, return_inverse=True, return_counts=True
        )
        sources, sides = index.source[first_rows], splits.sides(index.recording[first_rows])
        donor_rank = np.full(len(keys), np.inf)
        position = np.full(len(keys), np.inf)
        for source, side in set(zip(sources.tolist(), sides.tolist(), strict=True)):
            if side == UNLISTED:
                continue
            members = (sources == source) & (sides == side)
            ranked = episode_of_row[wanted_rows(index, members[episode_of_row])]
            np.minimum.at(donor_rank, ranked, np.arange(len(ranked)))
            for is_likely_donor, share in ((True, _DONOR_SHARE), (False, 1)):
                queue = np.flatnonzero(members & (np.isfinite(donor_rank) == is_likely_donor))
                queue = queue[np.argsort(donor_rank[queue], kind="stable")]
                position[queue] = (np.cumsum(steps[queue]) - steps[queue]) / (share * _SIDE_SHARES[side])
        self.episodes = int(np.isfinite(position).sum())
        order = np.argsort(position, kind="stable")[: self.episodes]
        self._keys, self._steps_before = keys[order], np.cumsum(steps[order]) - steps[order]
        self._may_give_test_donor = (np.isfinite(donor_rank) & np.isin(sides, (TEST, EITHER)))[order]

    def first(self, steps: int) -> NDArray[np.uint64]:
        """The keys of the episodes that make up about this many steps."""
        return self._keys[self._steps_before < steps]

    def has_donors_beyond(self, steps: int) -> bool:
        return bool(self._may_give_test_donor[self._steps_before >= steps].any())


def _likely_forms(index: StepIndex, among: NDArray[np.bool_], marked_forms: Sequence[bytes]) -> Rows:
    """Rows that may give a donor, best first: forms that a person marked, new layouts, new wording, then guesses."""
    rows = np.flatnonzero(among & index.is_outcome)
    marked = [rows[hamming_distances(index.fast_hash[rows], as_hashes(form)) == 0][:1] for form in sorted(marked_forms)]

    forms = rows[index.kind[rows] == ScreenType.CREDENTIAL]
    # Forms that are reached from outside a sign-in come first. Of those with one wording and hash prefix, one stays.
    forms = forms[np.argsort(index.kind[forms - 1] == ScreenType.CREDENTIAL, kind="stable")]
    forms = _first_of_each(forms, index.wording, index.fast_hash[forms, 0] >> np.uint64(48))
    layouts = np.empty((_MAX_LAYOUTS, 4), np.uint64)
    new: list[int] = []
    for row in forms:
        if len(new) == _MAX_LAYOUTS:
            break
        if (hamming_distances(layouts[: len(new)], index.fast_hash[row]) > SAME_LAYOUT_BITS).all():
            layouts[len(new)] = index.fast_hash[row]
            new.append(row)

    textless = rows[index.kind[rows] == ScreenType.UNREAD]
    textless = textless[np.argsort(-index.form_score[textless], kind="stable")]
    # OCR will not read a few textless screens in a source that mostly has text.
    guesses = len(textless) // 10 if 2 * len(textless) > len(rows) else 0
    return np.concatenate([*marked, np.array(new, np.intp), forms, textless[:guesses]])


def _likely_forks(index: StepIndex, among: NDArray[np.bool_]) -> Rows:
    """The rows whose screen recurs with another action and another outcome, in the order in which to load them.

    Rows come two of a screen at a time: first two of every screen, then the next two, and so on. So a launcher that
    recurs a million times cannot crowd out the other screens. Forks with a credential outcome lead each round.
    """
    action_codes = index.fork_action_codes()
    rows = np.flatnonzero(among[:-1] & index.is_outcome[1:] & (action_codes[:-1] >= 0))
    rows = rows[hamming_distances(index.fast_hash[rows], index.fast_hash[rows + 1]) > SAME_SCREEN_BITS]
    rows = rows[np.argsort(index.kind[rows + 1] != ScreenType.CREDENTIAL, kind="stable")]
    found, rounds, without_credential = [], [], []
    # Screens count as one where their hashes agree in a whole band of 64 bits.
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


def _first_of_each(rows: Rows, column: NDArray[np.uint64], values: NDArray[np.integer]) -> Rows:
    """Of the rows that agree in a `column` of the index and in their value, the first. The order of `rows` stays."""
    order = np.lexsort((values, column[rows]))
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (np.diff(column[rows][order]) != 0) | (np.diff(values[order]) != 0)
    return rows[np.sort(order[is_first])]
