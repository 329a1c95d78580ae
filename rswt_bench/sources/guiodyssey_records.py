"""GUIOdyssey's annotations, in each of the three kinds of file that hold them."""

import ast
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
)
from pydantic_core import from_json

from ..data.action import Action
from ..utils.errors import RswtError
from ..utils.files import MAX_TEXT_BYTES, read_json
from ..utils.reporting import Skips
from .gestures import Point, UnusableAction, fractions, swipe, touch, unknown

_BROKEN = "broken GUIOdyssey annotation"
_GRID = (1000, 1000)
# TYPE, IMPOSSIBLE, HOME, BACK and KEY_RECENT are in the data set's documents, though not seen in its files.
_TASK_ENDED = {"COMPLETE", "INCOMPLETE", "IMPOSSIBLE"}
_TYPING = {"TEXT", "TYPE"}
_KEY_ACTIONS = {"HOME": "home", "BACK": "back"}
_KEYS = {"KEY_HOME": "home", "KEY_BACK": "back", "KEY_APPSELECT": "recents", "KEY_RECENT": "recents"}
_POINTS: TypeAdapter[Point | list[Point]] = TypeAdapter(Point | list[Point])


class StepRecord(BaseModel):
    step: int
    screenshot: str
    action: str | None = None
    info: Any = None
    description: str | None = None
    low_level_instruction: str | None = None


class EpisodeRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode_id: str = Field(min_length=1)
    # all_anno.json has it at the top.
    instruction: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("task_info", "instruction"), "instruction")
    )
    step_length: int | None = None
    steps: list[StepRecord]

    @field_validator("steps", mode="before")
    @classmethod
    def _from_literal(cls, steps: object) -> object:
        try:
            return ast.literal_eval(steps) if isinstance(steps, str) else steps
        except (SyntaxError, TypeError, MemoryError, RecursionError):
            raise ValueError("not a Python literal") from None


def episode_records(path: Path, skips: Skips) -> Iterator[tuple[str, EpisodeRecord]]:
    """Each sound episode in the file, and its place."""
    for place, value in _zipped(path, skips) if path.suffix == ".zip" else _plain(path, skips):
        try:
            yield place, EpisodeRecord.model_validate(value)
        except ValidationError:
            skips.add(_BROKEN, place)


def _plain(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    try:
        value = read_json(path)
    except RswtError:
        skips.add(_BROKEN, str(path))
        return
    if isinstance(value, list):
        yield from ((f"{path}, entry {number}", entry) for number, entry in enumerate(value, start=1))
    else:
        yield str(path), value


def _zipped(path: Path, skips: Skips) -> Iterator[tuple[str, object]]:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile):
        skips.add(_BROKEN, str(path))
        return
    with archive:
        for name in sorted(archive.namelist()):
            if not name.endswith(".json") or Path(name).name.startswith("."):
                continue
            try:
                with archive.open(name) as member:
                    value = from_json(member.read(MAX_TEXT_BYTES))
            except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
                skips.add(_BROKEN, f"{path}, {name}")
                continue
            yield f"{path}, {name}", value


def action_of(step: StepRecord) -> Action | None:
    """None where the step only ends the task."""
    kind, info = step.action or "", step.info
    if kind in _TASK_ENDED:
        return None
    if kind in _TYPING:
        return Action("type_text", text="" if info is None else str(info))
    if kind in _KEY_ACTIONS:
        return Action("key", text=_KEY_ACTIONS[kind])
    if kind == "SCROLL":
        points = _points(info, 2)
        return swipe(fractions(points[0], _GRID), fractions(points[-1], _GRID))
    if kind not in ("CLICK", "LONG_PRESS"):
        raise unknown("action type", kind)
    if isinstance(info, str) and info.startswith("KEY_"):
        if info not in _KEYS:
            raise unknown("key", info)
        return Action("key", text=_KEYS[info])
    return touch("tap" if kind == "CLICK" else "long_press", _points(info, 1)[0], _GRID)


def _points(info: object, least: int) -> list[Point]:
    try:
        given = _POINTS.validate_python(info)
    except ValidationError:
        given = []
    points = given if isinstance(given, list) else [given]
    if len(points) < least:
        raise UnusableAction("action without its point")
    return points
