"""AITW as SeeClick ships it: a JSON file for each of its own splits, and a folder of screenshots. It has no text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..data.episode import Episode, Step
from ..utils.errors import RswtError, first_problem
from ..utils.files import read_text
from ..utils.reporting import Skips
from .aitw_actions import SOURCE, aitw_action
from .parts import LooseStep, SplitList, episode_of, side_of
from .paths import screenshot_within

LAYOUT = "SeeClick's AITW (aitw_data_test.json and the like, beside aitw_images/)"
_NAME = re.compile(r"aitw_data_(train|val|test)\.json")
_IMAGES = "aitw_images"
_STEP_NUMBER = re.compile(r"_(\d{1,6})$")


class _StepRecord(BaseModel):
    """Unlike AITW's own, its points are (x, y)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    ep_id: str
    img_filename: str
    goal: str | None = None
    action_type_id: int
    touch: list[float]
    lift: list[float]
    type_text: str | None = None


_SUBSETS = TypeAdapter(dict[str, list[list[Any]]])


def recognises(path: Path, named_by_user: bool) -> bool:
    return bool(_NAME.fullmatch(path.name))


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    try:
        subsets = _SUBSETS.validate_json(read_text(path))
    except ValidationError as error:
        raise RswtError(f"{path}: {first_problem(error)}. Download this file of SeeClick's again.") from None
    images, ids = _image_folder(path, root, list(subsets)), []
    for subset, episodes in subsets.items():
        for number, records in enumerate(episodes):
            if steps := list(_steps(records, images, root, f"{path}, {subset}[{number}]", skips)):
                ids.append(steps[0].episode_id)
                yield episode_of(steps, skips)
    if side := side_of(path.stem.rpartition("_")[2]):
        yield SplitList(SOURCE, "seeclick", side, tuple(ids))


def _image_folder(path: Path, root: Path, subsets: list[str]) -> Path:
    """The annotations and the screenshots are two downloads, which people unpack side by side or together."""
    homes = [home for home in path.absolute().parents if home.resolve().is_relative_to(root)]
    for folder in (below for home in homes for below in (home / _IMAGES, home / _IMAGES / _IMAGES, home)):
        if any((folder / subset).is_dir() for subset in subsets):
            return folder
    raise RswtError(f"{path}: has no screenshots. Unpack {_IMAGES} beside it, or give a folder that holds both.")


def _steps(records: list[Any], images: Path, root: Path, episode: str, skips: Skips) -> Iterator[LooseStep]:
    for position, value in enumerate(records):
        place = f"{episode}[{position}]"
        try:
            record = _StepRecord.model_validate(value)
        except ValidationError:
            skips.add("record that is not a SeeClick step", place)
            continue
        gesture = record.touch[::-1], record.lift[::-1]
        action = aitw_action(record.action_type_id, *gesture, record.type_text or "", place, skips)
        step = Step(screenshot_within(root, images, f"{record.img_filename}.png", place), action)
        # The name keeps AITW's own count, and so shows a step that the list leaves out.
        numbered = _STEP_NUMBER.search(record.img_filename)
        yield LooseStep(SOURCE, record.ep_id, record.goal, int(numbered[1]) if numbered else position, None, step)
