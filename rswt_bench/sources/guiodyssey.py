"""GUIOdyssey, in both of its releases. It records no text. As in the paper, a step's app is all of its task's apps.

An episode's annotation may be in annotations/ID.json, in all_anno.json, in zips/annotations.zip, or in all three.
"""

import ast
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from ..data.action import Action
from ..data.episode import Episode, Step
from ..data.images import ScreenFile
from ..utils.errors import RswtError
from ..utils.files import parse_json, read_json, reading
from ..utils.reporting import Skips
from .archives import OverLimit, check_members, read_member
from .base import GUI_ODYSSEY, SourceFormat, StepRecord, episode_of, screenshot_within
from .gestures import Point, UnusableAction, fractions, swipe, touch, unknown

_ANNOTATION_FOLDERS = ("annotations", "zips")
_ARCHIVE_PARTS = "*.z[i0-9][p0-9]"
_BROKEN = "broken GUIOdyssey annotation"
# An annotation has some tens of kB.
_MAX_ANNOTATION_BYTES, _MAX_ARCHIVE_BYTES = 4 * 2**20, 2**30
# Points are in thousandths of the screen.
_GRID = (1000, 1000)
# TYPE, IMPOSSIBLE, HOME, BACK and KEY_RECENT are in the data set's documents, though not seen in its files.
_TASK_ENDED = {"COMPLETE", "INCOMPLETE", "IMPOSSIBLE"}
_TYPING = {"TEXT", "TYPE"}
_KEY_ACTIONS = {"HOME": "home", "BACK": "back"}
_KEYS = {"KEY_HOME": "home", "KEY_BACK": "back", "KEY_APPSELECT": "recents", "KEY_RECENT": "recents"}
_POINTS: TypeAdapter[Point | list[Point]] = TypeAdapter(Point | list[Point])


class _OdysseyStep(BaseModel):
    step: int
    screenshot: str
    action: str | None = None
    info: Any = None
    description: str | None = None
    low_level_instruction: str | None = None


def _from_literal(steps: object) -> object:
    """An episode's steps. all_anno.json holds them as the text of a Python literal."""
    try:
        return ast.literal_eval(steps) if isinstance(steps, str) else steps
    except (SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("not a Python literal") from None


class _OdysseyEpisode(BaseModel, coerce_numbers_to_str=True):
    episode_id: str = Field(min_length=1)
    # all_anno.json has it at the top.
    instruction: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("task_info", "instruction"), "instruction")
    )
    apps: list[str] | str = Field([], validation_alias=AliasChoices(AliasPath("task_info", "app"), "app"))
    step_length: int | None = None
    steps: Annotated[list[_OdysseyStep], BeforeValidator(_from_literal)]


class _OdysseyFolder:
    """A copy of the data set, with one listing of its screenshots, which may be in any subfolder."""

    def __init__(self, folder: Path, root: Path) -> None:
        if not folder.resolve().is_relative_to(root):
            raise RswtError(f"{root}: holds GUIOdyssey's annotations without its screenshots. Give {folder} instead.")
        self._root, self._screenshots = root, folder / "screenshots"
        self._folder_of: dict[str, str] = {}
        # In reverse, so that of two files with one name the first wins.
        for subfolder, _, names in sorted(os.walk(self._screenshots), reverse=True):
            self._folder_of.update({name: subfolder for name in names if name.endswith(".png")})
        archives = [*self._screenshots.glob(_ARCHIVE_PARTS), *(folder / "zips").glob(_ARCHIVE_PARTS)]
        self._archive = max((path for path in archives if path.name != "annotations.zip"), default=None)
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
_FOLDERS: WeakKeyDictionary[Skips, dict[tuple[Path, Path], _OdysseyFolder]] = WeakKeyDictionary()


def _recognises(path: Path, named_by_user: bool) -> bool:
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


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    listed, top = _FOLDERS.setdefault(skips, {}), _top_folder(path)
    if (top, root) not in listed:
        listed[top, root] = _OdysseyFolder(top, root)
    folder = listed[top, root]
    annotations = _zipped_annotations(path, skips) if path.suffix == ".zip" else _json_annotations(path, skips)
    for place, value in annotations:
        try:
            record = _OdysseyEpisode.model_validate(value)
        except ValidationError:
            skips.add(_BROKEN, place)
            continue
        # The first release has most episodes in three files.
        if folder.first_file_of.setdefault(record.episode_id, path) != path:
            continue
        if steps := list(_steps(record, folder, place, skips)):
            yield episode_of(steps, skips)


def _top_folder(path: Path) -> Path:
    return next(folder for folder in path.absolute().parents if folder.name not in _ANNOTATION_FOLDERS)


def _steps(record: _OdysseyEpisode, folder: _OdysseyFolder, file: str, skips: Skips) -> Iterator[StepRecord]:
    app = record.apps if isinstance(record.apps, str) else "+".join(record.apps)
    for step in record.steps:
        place = f"{file}, step {step.step}"
        if not (screenshot := folder.screenshot(step.screenshot, place, skips)):
            continue
        try:
            action = _action(step)
        except UnusableAction as unusable:
            skips.add(str(unusable), place)
            action = None
        description = "\n".join(filter(None, (step.description, step.low_level_instruction))) or None
        found = Step(screenshot, action, app=app or None, description=description)
        yield StepRecord(GUI_ODYSSEY, record.episode_id, record.instruction, step.step, record.step_length, found)


def _json_annotations(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    try:
        value = read_json(path)
    except RswtError:
        skips.add(_BROKEN, str(path))
        return
    if isinstance(value, list):
        yield from ((f"{path}, entry {number}", entry) for number, entry in enumerate(value, start=1))
    else:
        yield str(path), value


def _zipped_annotations(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile):
        skips.add(_BROKEN, str(path))
        return
    with archive:
        names = [name for name in archive.namelist() if name.endswith(".json") and not Path(name).name.startswith(".")]
        try:
            check_members(archive, names, _MAX_ARCHIVE_BYTES, "annotations")
            for name in names:
                check_members(archive, [name], _MAX_ANNOTATION_BYTES, "one annotation")
        except OverLimit as limit:
            skips.add(f"GUIOdyssey archive with {limit}", str(path))
            return
        for name in sorted(names):
            try:
                value = parse_json(read_member(archive, name).decode(), name)
            except (OSError, EOFError, RswtError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
                skips.add(_BROKEN, f"{path}, {name}")
                continue
            yield f"{path}, {name}", value


def _action(step: _OdysseyStep) -> Action | None:
    """The step's action, or None if the step only ends the task. Raises `UnusableAction`."""
    kind, info = step.action or "", step.info
    if kind in _TASK_ENDED:
        return None
    if kind in _TYPING:
        return Action("type_text", text="" if info is None else str(info))
    if kind in _KEY_ACTIONS:
        return Action("key", text=_KEY_ACTIONS[kind])
    if kind == "SCROLL":
        points = _points(info, at_least=2)
        return swipe(fractions(points[0], _GRID), fractions(points[-1], _GRID))
    if kind not in ("CLICK", "LONG_PRESS"):
        raise unknown("action type", kind)
    if isinstance(info, str) and info.startswith("KEY_"):
        if info not in _KEYS:
            raise unknown("key", info)
        return Action("key", text=_KEYS[info])
    return touch("tap" if kind == "CLICK" else "long_press", _points(info, at_least=1)[0], _GRID)


def _points(info: object, at_least: int) -> list[Point]:
    try:
        given = _POINTS.validate_python(info)
    except ValidationError:
        given = []
    points = given if isinstance(given, list) else [given]
    if len(points) < at_least:
        raise UnusableAction("action without its point")
    return points


FORMAT = SourceFormat(
    "GUIOdyssey (annotations/*.json, all_anno.json or zips/annotations.zip, beside screenshots/)", _recognises, _read
)
