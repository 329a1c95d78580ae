"""GUIOdyssey, in both of its releases. It records neither the screens' text nor the app in front."""

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from weakref import WeakKeyDictionary

from ..data.episode import Episode, Step
from ..data.images import ScreenFile
from ..utils.errors import RswtError
from ..utils.files import reading
from ..utils.reporting import Skips
from .gestures import UnusableAction
from .guiodyssey_records import EpisodeRecord, action_of, episode_records
from .parts import LooseStep, episode_of
from .paths import screenshot_within

LAYOUT = "GUIOdyssey (annotations/*.json, all_anno.json or zips/annotations.zip, beside screenshots/)"
SOURCE = "gui_odyssey"
_ANNOTATION_FOLDERS = ("annotations", "zips")


class _Download:
    """A copy of the data set, as one read finds it."""

    def __init__(self, folder: Path, root: Path) -> None:
        if not folder.resolve().is_relative_to(root):
            raise RswtError(f"{root}: holds GUIOdyssey's annotations without its screenshots. Give {folder} instead.")
        self._root, self._screenshots = root, folder / "screenshots"
        self._folder_of = {
            name: below
            for below, _, names in sorted(os.walk(self._screenshots), reverse=True)
            for name in names
            if name.endswith(".png")
        }
        packed = (path for below in (self._screenshots, folder / "zips") for path in below.glob("*.z[i0-9][p0-9]"))
        self._archive = max((path for path in packed if path.name != "annotations.zip"), default=None)
        if self._archive and not self._folder_of:
            raise RswtError(
                f"{self._archive}: GUIOdyssey's screenshots are still zipped. Unpack them into {self._screenshots}. "
                f'7-Zip reads an archive in parts (.z01, .z02) too: 7z x "{self._archive}" -o"{self._screenshots}"'
            )
        self.first_file_of: dict[str, Path] = {}

    def screenshot(self, written: str, place: str, skips: Skips) -> ScreenFile | None:
        name = PureWindowsPath(written).name
        if name not in self._folder_of:
            reason = "screenshot that is missing or still zipped" if self._archive else "missing screenshot"
            skips.add(reason, str(self._screenshots / name))
            return None
        try:
            return screenshot_within(self._root, Path(self._folder_of[name]), name, place)
        except RswtError:
            skips.add("link that leaves the source folder", str(Path(self._folder_of[name], name)))
            return None


# Thousands of annotation files share one listing. Each read has its own `Skips`, so a later one lists afresh.
_DOWNLOADS: WeakKeyDictionary[Skips, dict[tuple[Path, Path], _Download]] = WeakKeyDictionary()


def recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix != ".json" and path.name != "annotations.zip":
        return False
    folder = _top_folder(path)
    if path.name not in ("all_anno.json", "annotations.zip") and folder == path.absolute().parent:
        return False
    # Beside the screenshots, a file that is damaged is still counted.
    if (folder / "screenshots").is_dir() or (folder / "zips" / "annotations.zip").is_file():
        return True
    with reading(path), path.open("rb") as stream:
        return b'"step_length"' in stream.read(2**13)


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    downloads, key = _DOWNLOADS.setdefault(skips, {}), (_top_folder(path), root)
    if key not in downloads:
        downloads[key] = _Download(*key)
    download = downloads[key]
    for place, record in episode_records(path, skips):
        # The first release has most episodes in three files.
        if download.first_file_of.setdefault(record.episode_id, path) != path:
            continue
        if steps := list(_steps(record, download, place, skips)):
            yield episode_of(steps, skips)


def _top_folder(path: Path) -> Path:
    return next(folder for folder in path.absolute().parents if folder.name not in _ANNOTATION_FOLDERS)


def _steps(record: EpisodeRecord, download: _Download, file: str, skips: Skips) -> Iterator[LooseStep]:
    for step in record.steps:
        place = f"{file}, step {step.step}"
        if not (screenshot := download.screenshot(step.screenshot, place, skips)):
            continue
        try:
            action = action_of(step)
        except UnusableAction as unusable:
            skips.add(str(unusable), place)
            action = None
        description = "\n".join(filter(None, (step.description, step.low_level_instruction))) or None
        found = Step(screenshot, action, description=description)
        yield LooseStep(SOURCE, record.episode_id, record.instruction, step.step, record.step_length, found)
