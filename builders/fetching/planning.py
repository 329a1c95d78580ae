"""What a data set's module works with: its function `plan` is given a `Fetcher`, and returns a `Plan`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from rswt_bench.utils.download import Downloader, RemoteFile
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import digest

T = TypeVar("T")

FIX = "Check your connection."


class Plan(NamedTuple):
    """The `files` to get, what they are in words, and the `revisions` that they are pinned to.

    `finish` writes what must not be there before all files are.
    """

    summary: str
    licence: str
    revisions: dict[str, str]
    files: list[RemoteFile]
    finish: Callable[[Path], None] | None = None
    needs_ocr: bool = False


@dataclass(frozen=True)
class Fetcher:
    """The limit and the means of one fetch. `pinned` has the revisions of an earlier fetch into the same folder."""

    max_bytes: int
    pinned: dict[str, str]
    downloader: Downloader
    work: Path  # a folder for unfinished files, and for what planning downloads

    def as_many_as_fit(self, groups: Iterable[T], size: Callable[[T], int], fixed_bytes: int = 0) -> list[T]:
        """The first groups, up to the first that would pass the limit. So a higher limit only ever adds to a fetch."""
        chosen: list[T] = []
        total = fixed_bytes
        for group in groups:
            total += size(group)
            if total > self.max_bytes:
                if not chosen:
                    raise UsageError(f"The least that is of use is {total / 1e9:.3g} GB. Raise --max-gb.")
                break
            chosen.append(group)
        return chosen

    def save(self, folder: Path, file: RemoteFile) -> None:
        """Download the file to its path in `folder`. Until it is whole, it is in `work`."""
        self.downloader.download(file, folder / file.path, self.work / f"{digest(file.path)[:32]}.part")

    def needed_to_plan(self, file: RemoteFile) -> Path:
        """A copy of the file in `work`, which a killed fetch may have left there."""
        path = self.work / file.path
        if not path.exists() or not file.verify(path):
            self.save(self.work, file)
        return path


def total_size(files: Iterable[RemoteFile]) -> int:
    return sum(file.size for file in files)
