"""The candidate episodes, each once, with their screenshots scanned."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rswt_bench.data.episode import Episode, Screenshot, Step
from rswt_bench.sources.official_splits import DATA_SETS, UNLISTED, OfficialSplits, episode_key
from rswt_bench.utils.files import digest

from .scan.pictures import Scan, Scans
from .standard_screens import Standard, StandardScreen


@dataclass(frozen=True)
class Recording:
    """`episodes` are sorted by id, whatever order the files came in. `sides` has each one's official side.

    `stored` has each usable screenshot as the benchmark would hold it.
    """

    episodes: list[Episode]
    sides: list[int]
    scans: Scans
    stored: dict[Screenshot, tuple[Screenshot, Scan]]

    def usable_steps(self) -> Iterator[tuple[Episode, Step, Scan]]:
        for episode in self.episodes:
            yield from ((episode, s, self.scans[s.screenshot]) for s in episode.steps if s.screenshot in self.scans)


def record(
    episodes: Sequence[Episode],
    splits: OfficialSplits,
    scan: Callable[[list[Screenshot]], Scans],
    standard: Standard | None,
) -> Recording:
    keys = np.array([episode_key(episode.source, episode.episode_id) for episode in episodes], np.uint64)
    listed = [entry for entry in zip(episodes, splits.sides(keys).tolist(), strict=True) if entry[1] != UNLISTED]
    listed.sort(key=lambda entry: (entry[0].episode_id, repr([step.action for step in entry[0].steps])))
    scans = scan(list(dict.fromkeys(step.screenshot for episode, _ in listed for step in episode.steps)))
    sides = {(episode.source, episode.episode_id): side for episode, side in listed}
    named = list(_with_unique_ids([episode for episode, _ in listed], scans))
    return Recording(
        [replace(episode, episode_id=name) for name, episode in named],
        [sides[episode.source, episode.episode_id] for _, episode in named],
        scans,
        _as_stored(scans, scan, standard),
    )


def _as_stored(
    scans: Scans, scan: Callable[[list[Screenshot]], Scans], standard: Standard | None
) -> dict[Screenshot, tuple[Screenshot, Scan]]:
    if standard is None:
        return {screenshot: (screenshot, found) for screenshot, found in scans.items()}
    copies: dict[str, Screenshot] = {found.name: StandardScreen(shot, standard) for shot, found in scans.items()}
    rescanned = scan(list(copies.values()))
    stored = {name: (copy, rescanned[copy]) for name, copy in copies.items() if copy in rescanned}
    return {screenshot: stored[found.name] for screenshot, found in scans.items() if found.name in stored}


def _with_unique_ids(episodes: Sequence[Episode], scans: Scans) -> Iterator[tuple[str, Episode]]:
    """Drop second copies, and tell apart different episodes that two files gave the same id."""

    def describe(step: Step) -> list[object]:
        name = scans[step.screenshot].name if step.screenshot in scans else None
        # Typed text stays out: a hash of it could be used to guess a password.
        action = step.action and replace(step.action, text=None).to_dict()
        return [name, action, step.app, step.screen_text, step.password_field]

    def fullness(episode: Episode) -> tuple[int, int]:
        usable = [step for step in episode.steps if step.screenshot in scans]
        return len(usable), sum(bool(step.screen_text) for step in usable)

    versions: defaultdict[str, dict[str, Episode]] = defaultdict(dict)
    for episode in episodes:
        versions[episode.episode_id][digest([episode.source, *map(describe, episode.steps)])] = episode
    for episode_id, found in versions.items():
        # Two redistributions of one episode differ in their pixels, but must not end up in both splits.
        fullest_last = sorted(found, key=lambda content: (fullness(found[content]), content))
        kept = {found[c].source if found[c].source in DATA_SETS else c: c for c in fullest_last}.values()
        yield from ((episode_id if len(kept) == 1 else f"{episode_id}#{c[:8]}", found[c]) for c in sorted(kept))
