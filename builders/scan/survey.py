"""Going through the sources, and giving a build the episodes to work on.

A small corpus of image files is taken whole. Any other is indexed first, and candidates are chosen from the index.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode
from rswt_bench.sources import read_sources
from rswt_bench.sources.official_splits import OfficialSplits, SplitLists, episode_key
from rswt_bench.sources.parts import LooseStep, Shard, SplitList, episode_of
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import Skips, log

from .candidates import Ranking
from .elsewhere import SignInSteps
from .index import Index, IndexJob, without_pixels, write_index
from .kept import KeepJob, keep, kept_steps
from .tables import TableFile, screenshot_stamps
from .workers import Workers

_BATCH_STEPS = 500
# Where donors run short, the candidates are doubled this often. More would not fit in a laptop's memory.
_DOUBLINGS = 2


@dataclass(frozen=True)
class Candidates:
    """`drawn_from` is the number of episodes in the corpus, if these are not all of them."""

    episodes: list[Episode]
    splits: OfficialSplits
    drawn_from: int | None = None
    leads_to_sign_in: Callable[[bytes, Action], bool] | None = None
    is_last: bool = True
    own: Sequence[Episode] | None = None

    def beside(self, own: "Candidates") -> "Candidates":
        """With the episodes that must give the contexts."""
        checks = [check for check in (self.leads_to_sign_in, own.leads_to_sign_in) if check]
        return replace(
            self,
            episodes=[*own.episodes, *self.episodes],
            splits=self.splits | own.splits,
            leads_to_sign_in=(lambda sketch, action: any(check(sketch, action) for check in checks))
            if checks
            else None,
            own=own.episodes,
        )


@dataclass(frozen=True)
class Survey:
    sources: Sequence[PathLike]
    split_names: Sequence[str]
    marked_forms: Sequence[bytes]
    workers: Workers
    skips: Skips

    def candidates(self, steps: int) -> Iterator[Candidates]:
        """About this many steps' episodes, and then larger sets for as long as they may hold more donors."""
        lists, shards, batch_files = SplitLists(), dict[TableFile, Shard](), list[TableFile]()
        few: list[Episode] = []
        total = 0

        def episodes() -> Iterator[Episode]:
            for part in read_sources(self.sources, self.skips):
                if isinstance(part, Episode):
                    yield part
                elif isinstance(part, SplitList):
                    lists.add_list(part)
                else:
                    shards[TableFile.named("index", part.stamp)] = part

        for batch in _batches(episodes()):
            total += sum(len(episode.steps) for episode in batch)
            few = few + batch if total <= steps else []
            batch_files.append(_batch_file(batch))
        if total <= steps and not shards:
            keys = np.array([episode_key(episode.source, episode.episode_id) for episode in few], np.uint64)
            sources = np.array([episode.source for episode in few])
            present = {source: keys[sources == source] for source in set(sources.tolist())}
            yield Candidates(few, lists.choose(self.split_names, present, self.skips))
            return

        self._scan(shards, batch_files)
        index, in_shards = self._read_index(shards, batch_files, lists)
        present = {source: index.episode[index.source == code] for code, source in enumerate(index.sources)}
        splits = lists.choose(self.split_names, present, self.skips)
        ranking = Ranking(index, splits, self.marked_forms)
        log.info(f"The index holds {len(index.episode):,} steps.")
        for size in (steps << doubling for doubling in range(_DOUBLINGS + 1)):
            keys = ranking.first(size)
            wanted = set(keys.tolist())
            found = self._from_shards(shards, in_shards, keys)
            found += [e for e in (self._episodes() if total else ()) if episode_key(e.source, e.episode_id) in wanted]
            drawn_from = ranking.episodes if len(keys) < ranking.episodes else None
            is_last = size == steps << _DOUBLINGS or not ranking.has_donors_beyond(size)
            yield Candidates(found, splits, drawn_from, SignInSteps(index, keys), is_last)

    def _episodes(self) -> Iterator[Episode]:
        """Read again, since a large corpus's text alone would not fit in memory."""
        return (part for part in read_sources(self.sources, Skips()) if isinstance(part, Episode))

    def _scan(self, shards: dict[TableFile, Shard], batch_files: list[TableFile]) -> None:
        new = {file for file in (*shards, *batch_files) if not file.path.exists()}
        batches = map(IndexJob, _batches(self._episodes()), batch_files) if new - shards.keys() else ()
        jobs = chain((IndexJob(shard, file) for file, shard in shards.items()), batches)
        for _ in self.workers.map(write_index, (job for job in jobs if job.file in new), len(new), "Scanning"):
            pass

    def _read_index(
        self, shards: dict[TableFile, Shard], batch_files: list[TableFile], lists: SplitLists
    ) -> tuple[Index, dict[TableFile, NDArray[np.uint64]]]:
        """The index, and the episode of each of a shard's steps."""
        tables, in_shards = [], {}
        for file in (*shards, *batch_files):
            table, notes = file.read()
            tables.append(table)
            self.skips.update(notes["skipped"])
            if file in shards and len(table):
                in_shards[file] = table["episode"].to_numpy()
                if split := shards[file].split:
                    lists.add(table["source"][0].as_py(), *split, in_shards[file])
        return Index.of(tables), in_shards

    def _from_shards(
        self, shards: dict[TableFile, Shard], in_shards: dict[TableFile, NDArray[np.uint64]], keys: NDArray[np.uint64]
    ) -> list[Episode]:
        jobs, wanted = [], frozenset(keys.tolist())
        for file, episodes in in_shards.items():
            if records := [key for key in episodes.tolist() if key in wanted]:
                jobs.append(
                    KeepJob(shards[file], frozenset(records), len(records), TableFile.named("kept", file.path.stem))
                )
        new = [job for job in jobs if not job.is_done()]
        for _ in self.workers.map(keep, new, len(new), "Keeping candidates"):
            pass
        by_episode: defaultdict[tuple[str, str], list[LooseStep]] = defaultdict(list)
        for loose in chain.from_iterable(map(kept_steps, jobs)):
            by_episode[loose.source, loose.episode_id].append(loose)
        return [episode_of(steps, self.skips) for steps in by_episode.values()]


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


def _batch_file(batch: Sequence[Episode]) -> TableFile:
    screenshots = (step.screenshot for episode in batch for step in episode.steps)
    return TableFile.named("index", [*map(without_pixels, batch), *screenshot_stamps(screenshots)])
