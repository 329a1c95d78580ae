"""GUIOdyssey, in both of its releases. It records no text. As in the paper, a step's app is all of its task's apps.

An episode's annotation may be in annotations/ID.json, in all_anno.json, in zips/annotations.zip, or in all three.
"""

import ast
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from ..data.action import Action
from ..data.episode import Episode, Step
from ..data.images import ScreenFile
from ..utils.errors import RswtError
from ..utils.files import parse_json, read_json
from ..utils.reporting import Skips
from . import base
from .archives import check_members, read_member
from .base import GUI_ODYSSEY, SourceFormat, StepRecord, Unusable, skipping, unknown
from .gestures import NO_POINT, Point, fractions, swipe

_ANNOTATION_FOLDERS = ("annotations", "zips")
_ARCHIVE_PARTS = "*.z[i0-9][p0-9]"
_BROKEN = "broken GUIOdyssey annotation"
_DAMAGE = (OSError, EOFError, RswtError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)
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
        self._root = root
        self._screenshots = folder / "screenshots"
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
        folder = Path(self._folder_of.get(name, self._screenshots))
        with skipping(skips, folder / name, base.LEAVES_THE_SOURCE, RswtError):
            if name not in self._folder_of:
                raise Unusable("screenshot that is missing or still zipped" if self._archive else "missing screenshot")
            return base.screenshot_within(self._root, folder, name, place)
        return None


# Thousands of annotation files share one listing. Each read has its own `Skips`, so a later one lists afresh.
_FOLDERS: WeakKeyDictionary[Skips, Callable[[Path, Path], _OdysseyFolder]] = WeakKeyDictionary()


def _recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix != ".json" and path.name != "annotations.zip":
        return False
    folder = _top_folder(path)
    if path.name not in ("all_anno.json", "annotations.zip") and folder == path.absolute().parent:
        return False
    # Beside the screenshots, a file that is damaged is still counted.
    if (folder / "screenshots").is_dir() or (folder / "zips" / "annotations.zip").is_file():
        return True
    return base.begins_with(path, b'"step_length"')


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    folder = _FOLDERS.setdefault(skips, cache(_OdysseyFolder))(_top_folder(path), root)
    for place, value in _annotations(path, skips):
        with skipping(skips, place, _BROKEN, ValidationError):
            record = _OdysseyEpisode.model_validate(value)
            # The first release has most episodes in three files.
            is_first = folder.first_file_of.setdefault(record.episode_id, path) == path
            if is_first and (steps := list(_steps(record, folder, place, skips))):
                yield base.episode_of(steps, skips)


def _top_folder(path: Path) -> Path:
    return next(folder for folder in path.absolute().parents if folder.name not in _ANNOTATION_FOLDERS)


def _steps(record: _OdysseyEpisode, folder: _OdysseyFolder, file: str, skips: Skips) -> Iterator[StepRecord]:
    app = record.apps if isinstance(record.apps, str) else "+".join(record.apps)
    for step in record.steps:
        place = f"{file}, step {step.step}"
        if not (screenshot := folder.screenshot(step.screenshot, place, skips)):
            continue
        action = None
        with skipping(skips, place):
            action = _action(step.action or "", step.info)
        description = "\n".join(filter(None, (step.description, step.low_level_instruction))) or None
        found = Step(screenshot, action, app=app or None, description=description)
        yield StepRecord(GUI_ODYSSEY, record.episode_id, record.instruction, step.step, record.step_length, found)


def _annotations(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    """The place and the value of each annotation in a file."""
    with skipping(skips, path, _BROKEN, *_DAMAGE):
        if path.suffix == ".zip":
            yield from _zipped_annotations(path, skips)
        elif isinstance(value := read_json(path), list):
            yield from ((f"{path}, entry {number}", entry) for number, entry in enumerate(value, start=1))
        else:
            yield str(path), value


def _zipped_annotations(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".json") and not Path(name).name.startswith(".")]
        try:
            check_members(archive, names, _MAX_ARCHIVE_BYTES, "annotations")
            for name in names:
                check_members(archive, [name], _MAX_ANNOTATION_BYTES, "one annotation")
        except Unusable as limit:
            raise Unusable(f"GUIOdyssey archive {limit}") from None
        for name in sorted(names):
            with skipping(skips, f"{path}, {name}", _BROKEN, *_DAMAGE):
                yield f"{path}, {name}", parse_json(read_member(archive, name).decode(), name)


def _action(kind: str, info: object) -> Action | None:
    """A step's action, or None if the step only ends the task. Raises `Unusable`."""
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
    return Action("tap" if kind == "CLICK" else "long_press", *fractions(_points(info, at_least=1)[0], _GRID))


def _points(info: object, at_least: int) -> list[Point]:
    with suppress(ValidationError):
        given = _POINTS.validate_python(info)
        points = given if isinstance(given, list) else [given]
        if len(points) >= at_least:
            return points
    raise Unusable(NO_POINT)


FORMAT = SourceFormat(
    "GUIOdyssey (annotations/*.json, all_anno.json or zips/annotations.zip, beside screenshots/)", _recognises, _read
)
