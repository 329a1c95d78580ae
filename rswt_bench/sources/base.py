"""What a source format is, and what its readers share.

In order: what a reader yields, counting what it cannot use, making episodes from steps, and finding screenshots.

Most readers yield whole episodes. A data set that packs its pixels into large files yields a `Shard` for each file, so
that a build can scan the files in parallel. A data set's own train and test lists are `SplitList`s.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple

from ..data.episode import Episode, Screenshot, Step
from ..data.images import ScreenFile, UnusableScreen, pixel_hash
from ..data.redaction import public_address, without_words_of
from ..utils.errors import RswtError
from ..utils.files import file_stamp, reading
from ..utils.hub import HubFile
from ..utils.reporting import Skips

# The source names of the data sets that publish splits.
AITW, ANDROID_CONTROL, GUI_ODYSSEY = "aitw", "android_control", "gui_odyssey"
# Reasons for a skip that several readers have.
UNEXPLAINED_CHANGE = "change of screen that no action accounts for"
NO_OUTCOME = "last action, with no screenshot after it"
LEAVES_THE_SOURCE = "link that leaves the source folder"
# What reading a record raises if it has other keys or values than its writer gives it.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, SyntaxError, RecursionError)

_MAX_FOLDERS = 100
_WORD_WITH_ADDRESS = re.compile(r"(?<!\S)\S*(?:://|\?\w+=)\S*")

Side = Literal["train", "validation", "test"]
_SIDES: dict[str, Side] = {"train": "train", "val": "test", "valid": "test", "validation": "test", "test": "test"}


@dataclass(frozen=True)
class SplitList:
    """The episodes on one side of an official split. Several lists for one side add up."""

    source: str
    name: str
    side: Side
    episode_ids: tuple[str, ...]


class StepRecord(NamedTuple):
    """A step that is stored apart from its episode. Its action is as recorded, whether or not a next step exists.

    `number` counts from 0. `length` is the episode's number of steps, if the record states it.
    """

    source: str
    episode_id: str
    goal: str | None
    number: int
    length: int | None
    step: Step


@dataclass(frozen=True)
class Shard:
    """A file that holds its own pixels and is read from start to end. It is sent to workers, so it must pickle.

    `read(file, skips)` yields its steps in any order. It counts damage, and raises `RswtError` if a failure may pass.
    `split` is the name and side of the official split that all of its episodes are in, if it says so.
    `has_whole_episodes` is true if none of its episodes goes on in another shard.
    """

    file: Path | HubFile
    read: Callable[[Any, Skips], Iterator[StepRecord]]
    split: tuple[str, Side] | None = None
    has_whole_episodes: bool = False

    def __str__(self) -> str:
        return str(self.file)

    @property
    def stamp(self) -> object:
        """A JSON value that tells this shard from others, and changes when its content does."""
        return file_stamp(self.file) if isinstance(self.file, Path) else str(self.file)

    def steps(self, skips: Skips) -> Iterator[StepRecord]:
        return self.read(self.file, skips)


Part = Episode | Shard | SplitList


@dataclass(frozen=True)
class SourceFormat:
    """A way of storing episodes, and its reader.

    `layout` describes the files in one line, for the message that lists the known formats.
    `recognises(path, named_by_user)` says whether a file is of this format. It is asked of every file below a source,
    so it should go by the name first. `named_by_user` is true if the file itself was given as the source.
    `read(path, root, skips)` yields the file's content. `root` is the source's folder, which no screenshot may leave.
    Damage that costs only some steps is counted in `skips`, and anything that must stop a build raises `RswtError`.
    """

    layout: str
    recognises: Callable[[Path, bool], bool]
    read: Callable[[Path, Path, Skips], Iterable[Part]]


def side_of(word: str) -> Side | None:
    """The side of a benchmark that a data set's word for a split belongs to. Its validation counts as test."""
    return _SIDES.get(word.lower())


def begins_with(path: Path, *markers: bytes, length: int = 2**13) -> bool:
    """Whether the first `length` bytes of a file have all of these."""
    with reading(path), path.open("rb") as stream:
        start = stream.read(length)
    return all(marker in start for marker in markers)


class Unusable(Exception):
    """Input that is left out, be it an action, a record or a run. The message is the reason it is counted under."""


def unknown(what: str, word: object) -> Unusable:
    return Unusable(f"unknown {what} {str(word)[:40]!r}")


@contextmanager
def skipping(skips: Skips, place: object, reason: str = "", *errors: type[Exception]) -> Iterator[None]:
    """Leave the block and count the place, if its input or a screen is unusable. `errors` count as `reason`."""
    try:
        yield
    except Unusable as unusable:
        skips.add(str(unusable), str(place))
    except UnusableScreen as unusable:
        skips.add(unusable.reason, str(place))
    except errors:
        skips.add(reason, str(place))


def episode_of(records: Iterable[StepRecord], skips: Skips) -> Episode:
    """One episode from its steps. No action leads across a missing step, or one that two records disagree on."""
    ordered = sorted(records, key=lambda record: (record.number, record.goal or "", record.step.screen_text or ""))
    first = ordered[0]
    length = _stated_length(ordered)
    name = f"{first.source} episode {first.episode_id}"
    steps: dict[int, Step] = {}
    disputed = set()
    for record in ordered:
        earlier = steps.setdefault(record.number, replace(record.step, number=record.number))
        if record.goal != first.goal or record.step.action != earlier.action:
            skips.add("step that two records disagree on", f"{name}, step {record.number}")
            disputed.add(record.number)
    for number, step in steps.items():
        has_next = number + 1 in steps
        if step.action and not has_next:
            skips.add(NO_OUTCOME if number + 1 == length else "missing next step", f"{name}, step {number}")
        if not has_next or number in disputed or number + 1 in disputed:
            steps[number] = replace(step, action=None)
    return Episode(first.episode_id, first.source, tuple(steps.values()), first.goal)


def join_steps(records: Iterable[StepRecord], skips: Skips) -> Iterator[Episode]:
    """Episodes from steps in any order. Each is yielded as soon as it is complete, and the rest at the end."""
    pending: defaultdict[tuple[str, str], list[StepRecord]] = defaultdict(list)
    complete: set[tuple[str, str]] = set()
    for record in records:
        key = record.source, record.episode_id
        if key in complete:
            continue
        pending[key].append(record)
        if _stated_length(pending[key]) == len({found.number for found in pending[key]}):
            complete.add(key)
            yield episode_of(pending.pop(key), skips)
    yield from (episode_of(found, skips) for found in pending.values())


def _stated_length(records: Iterable[StepRecord]) -> int | None:
    return max((record.length for record in records if record.length), default=None)


def with_public_target(step: Step, typed: str | None) -> Step:
    """The step without secrets in its target's name. A suggestion repeats what was `typed`, and a link its address.

    `typed` is None after an action that was left out. That one may have typed anything, so no name is kept.
    """
    if step.target is None:
        return step
    if typed is None:
        return replace(step, target=replace(step.target, name=""))
    name = _WORD_WITH_ADDRESS.sub(lambda word: public_address(word[0]), " ".join(step.target.name.split()))
    return replace(step, target=replace(step.target, name=without_words_of(typed, name)))


def count_unchecked_changes(episodes: Iterable[Episode]) -> int:
    """How often the screen changes across a gap, which leaves nothing to score."""
    pairs = (pair for episode in episodes for pair in pairwise(episode.steps))
    gaps = (pair for pair in pairs if not (pair[0].action or pair[0].is_gap_checked))
    return sum(not is_same_screen(step.screenshot, following.screenshot) for step, following in gaps)


def is_same_screen(first: Screenshot, second: Screenshot) -> bool:
    """Whether two screenshots are known to have the same pixels."""
    try:
        return first == second or pixel_hash(first.load()) == pixel_hash(second.load())
    except UnusableScreen:
        return False


def screenshot_within(root: Path, folder: Path, written: str, place: str) -> ScreenFile:
    """The screenshot that a file in `folder` names, with either kind of slash. It is an error if it leaves `root`."""
    if "\0" in written:
        raise RswtError(f"{place}: the screenshot's path holds a NUL character. Remove it.")
    if written.count("/") + written.count("\\") > _MAX_FOLDERS:
        raise RswtError(f"{place}: the screenshot's path is over {_MAX_FOLDERS} folders deep. Is it a path?")
    path = Path(os.path.realpath(_as_on_disk(folder / PureWindowsPath(written).as_posix())))
    if not is_within(root, path):
        raise RswtError(
            f"{place}: the screenshot {written!r} lies outside the source folder {root}. "
            "Move it inside, or give a folder that holds both as the source."
        )
    return ScreenFile(path)


def _as_on_disk(path: Path) -> Path:
    """The path or, if it is missing, the one file that macOS or Windows would take it for."""
    if os.path.lexists(path) or path == path.parent:
        return path
    parent = _as_on_disk(path.parent)
    try:
        names = _names_in(parent, parent.stat().st_mtime_ns).get(_folded(path.name), [])
    except OSError:
        return path
    return parent / (names[0] if len(names) == 1 else path.name)


@lru_cache(maxsize=8)
def _names_in(folder: Path, modified: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in folder.iterdir():
        names[_folded(path.name)].append(path.name)
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def is_within(root: Path, real_path: Path) -> bool:
    """Whether a resolved path is in `root`. A snapshot in the hub's cache links to blobs, which count as inside."""
    if real_path.is_relative_to(root):
        return True
    for folder in (root, *root.parents):
        if folder.name == "snapshots" and folder.parent.name.startswith("datasets--"):
            return any(real_path.is_relative_to(home / "blobs") for home in (folder.parent, folder.parent.parent))
    return False
