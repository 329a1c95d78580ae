"""What a fetch will download, and what the plan of each data set is made from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import digest

from ..official.download import Downloader

T = TypeVar("T")

FIX = "Check your connection."


class PlannedFile(NamedTuple):
    """A file at `path` in the folder, of about `size` bytes.

    `advance` makes one request, adds its bytes to the unfinished file that it is given, and says whether that file is
    now whole and verified. It raises `BadResponse` if a retry may help.
    """

    path: str
    size: int
    advance: Callable[[Path], bool]


@dataclass(frozen=True)
class Plan:
    """The `files` to get, what they are in words, and the `revisions` that they are pinned to.

    `finish` writes what must not be there before all files are.
    """

    summary: str
    licence: str
    revisions: dict[str, str]
    files: list[PlannedFile]
    finish: Callable[[Path], None] = field(default=lambda folder: None)
    needs_ocr: bool = False


class Request(NamedTuple):
    """What a data set's planner is given. `pinned` has the revisions of an earlier fetch into the same folder."""

    max_bytes: int
    pinned: dict[str, str]
    downloader: Downloader
    work: Path  # a folder for what planning downloads


def as_many_as_fit(groups: Iterable[T], size: Callable[[T], int], fixed_bytes: int, max_bytes: int) -> list[T]:
    """The first groups, up to the first that would pass the limit. So a higher limit only ever adds to a fetch."""
    chosen: list[T] = []
    total = fixed_bytes
    for group in groups:
        total += size(group)
        if total > max_bytes:
            if not chosen:
                raise UsageError(f"The least that is of use is {total / 1e9:.3g} GB. Raise --max-gb.")
            break
        chosen.append(group)
    return chosen


def total_size(files: Sequence[PlannedFile]) -> int:
    return sum(file.size for file in files)


def complete(file: PlannedFile, folder: Path, downloader: Downloader, work: Path | None = None) -> Path:
    """Download the file into `folder`, unless it is there. Until it is whole, it is in `work`, or beside it."""
    path, unfinished = folder / file.path, (work or folder) / f"{digest(file.path)[:32]}.part"
    if not path.exists():
        while not downloader.run(partial(file.advance, unfinished), file.path, FIX):
            pass
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.replace(path)
    return path
