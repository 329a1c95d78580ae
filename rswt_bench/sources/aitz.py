"""AITW as Android in the Zoo ships it: a JSON list of steps beside each episode's screenshots."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, ConfigDict, Json, TypeAdapter, ValidationError

from ..data.episode import Episode, Step
from ..utils.errors import RswtError
from ..utils.files import read_json, reading
from ..utils.reporting import Skips
from .aitw_actions import SOURCE, aitw_action
from .aitw_text import annotated_text
from .parts import LooseStep, SplitList, episode_of, side_of
from .paths import screenshot_within

LAYOUT = "AITZ (a .json list of steps with result_touch_yx, beside its screenshots)"
_SUBSETS = ("general", "google_apps", "install", "single", "web_shopping")
_NAME = re.compile(rf"(?:{'|'.join(_SUBSETS).upper()})-\d+.*")
_Point = list[float]
_Boxes = list[list[float]]


class _StepRecord(BaseModel):
    """The `coat_*` descriptions are left unread: they tell what the next screen shows."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode_id: str
    step_id: int
    instruction: str | None = None
    image_path: str
    ui_text: Json[list[str]] | list[str] | None = None
    ui_positions: Json[_Boxes] | _Boxes | None = None
    result_action_type: int
    result_action_text: str | None = None
    result_touch_yx: Json[_Point] | _Point
    result_lift_yx: Json[_Point] | _Point


_STEPS = TypeAdapter(list[_StepRecord])


def recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with reading(path), path.open("rb") as stream:
        return bool(_NAME.fullmatch(path.stem)) or b'"result_touch_yx"' in stream.read(2**16)


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    try:
        records = _STEPS.validate_python(read_json(path))
    except (RswtError, ValidationError):
        skips.add("broken AITZ episode", str(path))
        return
    episodes = defaultdict[str, list[LooseStep]](list)
    for record in records:
        episodes[record.episode_id].append(_step(record, path, root, skips))
    yield from (episode_of(steps, skips) for steps in episodes.values())
    # The download is laid out as SPLIT/SUBSET/EPISODE/.
    subset = path.absolute().parent.parent
    if subset.name in _SUBSETS and (side := side_of(subset.parent.name)):
        yield SplitList(SOURCE, "aitz", side, tuple(episodes))


def _step(record: _StepRecord, path: Path, root: Path, skips: Skips) -> LooseStep:
    place = f"{path}, step {record.step_id}"
    gesture = record.result_touch_yx, record.result_lift_yx
    action = aitw_action(record.result_action_type, *gesture, record.result_action_text or "", place, skips)
    # image_path follows a folder layout that the download does not have.
    screenshot = screenshot_within(root, path.parent, PureWindowsPath(record.image_path).name, place)
    text = annotated_text(record.ui_text or (), [value for box in record.ui_positions or () for value in box])
    step = Step(screenshot, action, screen_text=text or None)
    return LooseStep(SOURCE, record.episode_id, record.instruction, record.step_id, None, step)
