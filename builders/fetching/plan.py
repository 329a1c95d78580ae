"""What a fetch will download, and what the plan of each data set is made from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import digest

from ..official.download import Downloader, RemoteFile

T = TypeVar("T")

FIX = "Check your connection."


@dataclass(frozen=True)
class Plan:
    """The `files` to get, what they are in words, and the `revisions` that they are pinned to.

    `finish` writes what must not be there before all files are.
    """

    summary: str
    licence: str
    revisions: dict[str, str]
    files: list[RemoteFile]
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


def total_size(files: Sequence[RemoteFile]) -> int:
    return sum(file.size for file in files)


def save(file: RemoteFile, folder: Path, downloader: Downloader, work: Path) -> None:
    """Download the file to its path in `folder`. Until it is whole, it is in `work`."""
    path, unfinished = folder / file.path, work / f"{digest(file.path)[:32]}.part"
    downloader.download(file, unfinished, FIX)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished.replace(path)


def needed_to_plan(file: RemoteFile, request: Request) -> Path:
    """A copy of the file in the work folder, which a killed fetch may have left there."""
    path = request.work / file.path
    if not path.exists() or not file.verify(path):
        save(file, request.work, request.downloader, request.work)
    return path
