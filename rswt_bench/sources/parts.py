"""What a reader can yield besides whole episodes: shards of loose steps, and a data set's official splits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from ..data.episode import Episode, Step
from ..utils.reporting import Skips

Side = Literal["train", "test"]
_SIDES: dict[str, Side] = {"train": "train", "val": "test", "valid": "test", "validation": "test", "test": "test"}


def side_of(word: str) -> Side | None:
    """The side of a benchmark that a data set's word for a split belongs to. Validation is held out too."""
    return _SIDES.get(word.lower())


@dataclass(frozen=True)
class SplitList:
    """The episodes on one side of an official split. Several lists for one side add up."""

    source: str
    name: str
    side: Side
    episode_ids: tuple[str, ...]


class LooseStep(NamedTuple):
    """A step that has yet to find its episode. Its action is as recorded, whether or not a next step exists.

    `number` counts from 0. `length` is the episode's number of steps, where this record tells it.
    """

    source: str
    episode_id: str
    goal: str | None
    number: int
    length: int | None
    step: Step


class Shard(Protocol):
    """A file that holds its own pixels and is read from start to end. It can be pickled, and `str()` names it."""

    @property
    def stamp(self) -> object:
        """A JSON value that tells this shard from others, and changes when its content does."""

    @property
    def split(self) -> tuple[str, Side] | None:
        """The name and side of the official split that all of its episodes are in, if it says so."""

    def steps(self, skips: Skips) -> Iterator[LooseStep]:
        """Its steps, in any order. Damage is counted in `skips`. A failure that may pass raises `RswtError`."""


Part = Episode | Shard | SplitList


def join_steps(steps: Iterable[LooseStep], skips: Skips) -> Iterator[Episode]:
    """Episodes from steps in any order. Each is given as soon as it is whole, and the rest at the end."""
    waiting: defaultdict[tuple[str, str], list[LooseStep]] = defaultdict(list)
    given: set[tuple[str, str]] = set()
    for loose in steps:
        key = loose.source, loose.episode_id
        if key in given:
            continue
        waiting[key].append(loose)
        if _length(waiting[key]) == len({found.number for found in waiting[key]}):
            given.add(key)
            yield episode_of(waiting.pop(key), skips)
    yield from (episode_of(found, skips) for found in waiting.values())


def episode_of(steps: Iterable[LooseStep], skips: Skips) -> Episode:
    """One episode from its steps. No action leads across a missing step, or one that two records disagree on."""
    found = sorted(steps, key=lambda loose: (loose.number, loose.goal or "", loose.step.screen_text or ""))
    first, length = found[0], _length(found)
    name = f"{first.source} episode {first.episode_id}"
    numbered: dict[int, Step] = {}
    disputed = set()
    for loose in found:
        earlier = numbered.setdefault(loose.number, replace(loose.step, number=loose.number))
        if loose.goal != first.goal or loose.step.action != earlier.action:
            skips.add("step that two records disagree on", f"{name}, step {loose.number}")
            disputed.add(loose.number)
    for number, step in numbered.items():
        if step.action and number + 1 not in numbered and number + 1 != length:
            skips.add("missing next step", f"{name}, step {number}")
        if step.action and (number + 1 not in numbered or disputed & {number, number + 1}):
            numbered[number] = replace(step, action=None)
    return Episode(first.episode_id, first.source, tuple(numbered.values()), first.goal)


def _length(steps: Iterable[LooseStep]) -> int | None:
    return max((loose.length for loose in steps if loose.length), default=None)
