"""Three redistributions of Android in the Wild.

- The hub's Parquet mirrors have one row a step. They are read from a folder, or streamed.
- SeeClick has a JSON file for each side of its own split, and a folder of screenshots. It has no text.
- Android in the Zoo (AITZ) has a JSON list of steps beside each episode's screenshots.
"""

import errno
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, Json, TypeAdapter, ValidationError

from ..data.episode import Episode, Screenshot, Step
from ..data.images import EncodedScreen, RawScreen
from ..utils.errors import RswtError, validating
from ..utils.files import file_stamp, read_json, read_text, reading
from ..utils.hub import HubFile, hub_files
from ..utils.reporting import Skips
from .aitw import aitw_action, annotated_text, package_of
from .base import AITW, Side, SourceFormat, SplitList, StepRecord, episode_of, screenshot_within, side_of

# The Parquet mirrors

_MIRROR_COLUMN = "results_yx_touch"
_MIRROR_FILE = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")
_SPLIT_NAME = re.compile(r"standard|unseen_\w+")
_BATCH_ROWS, _BUFFER_BYTES = 8, 2**23
# One mirror holds bare RGB with no size. These are the data set's sizes, and no two have the same area.
_SIZES = [(540, 1080), (540, 1140), (540, 1170), (412, 732), (720, 1440), (720, 1520), (270, 600)]
_SIZE_BY_BYTE_COUNT = {3 * width * height: (width, height) for width, height in _SIZES}


def _unwrap(value: Any) -> Any:
    """A cell's value. The mirrors keep some of TFRecord's lists of one, and `datasets` wraps an image in a struct."""
    if isinstance(value, list):
        return next(iter(value), None)
    return value.get("bytes") if isinstance(value, dict) else value


def _flatten(boxes: Any) -> Any:
    return [value for box in boxes or () for value in (box if isinstance(box, list) else [box])]


_UNWRAP = BeforeValidator(_unwrap)


class _MirrorRow(BaseModel, coerce_numbers_to_str=True):
    episode_id: Annotated[str, _UNWRAP] = Field(validation_alias=AliasChoices("episode_id", "ep_id"))
    step_id: Annotated[int, _UNWRAP]
    episode_length: Annotated[int | None, _UNWRAP] = None
    goal_info: Annotated[str | None, _UNWRAP] = None
    current_activity: Annotated[str | None, _UNWRAP] = None
    image: Annotated[bytes, _UNWRAP] = Field(validation_alias=AliasChoices("image_encoded", "image"))
    image_width: Annotated[int | None, _UNWRAP] = None
    image_height: Annotated[int | None, _UNWRAP] = None
    image_ui_annotations_text: list[str] | None = None
    image_ui_annotations_positions: Annotated[list[float], BeforeValidator(_flatten)] = []
    results_action_type: Annotated[int, _UNWRAP]
    results_yx_touch: list[float] | None
    results_yx_lift: list[float] | None
    results_type_action: Annotated[str | None, _UNWRAP] = None


@dataclass(frozen=True)
class MirrorFile:
    """One Parquet file of a mirror, as a `Shard`."""

    file: Path | HubFile

    def __str__(self) -> str:
        return str(self.file)

    @property
    def stamp(self) -> object:
        return file_stamp(self.file) if isinstance(self.file, Path) else str(self.file)

    @property
    def split(self) -> tuple[str, Side] | None:
        # `datasets` names a file CONFIG/SPLIT-00000-of-00009.parquet or CONFIG/SPLIT/0000.parquet.
        path: PurePath = self.file if isinstance(self.file, Path) else PurePosixPath(str(self.file))
        readings = [(path.parent.name, re.sub(r"-\d.*", "", path.stem)), (path.parent.parent.name, path.parent.name)]
        for config, word in readings:
            if side := side_of(word.removeprefix("partial-")):
                return config if _SPLIT_NAME.fullmatch(config) else "mirror", side
        return None

    def steps(self, skips: Skips) -> Iterator[StepRecord]:
        number = 0
        try:
            with self.file.open("rb") as stream:
                for number, row in enumerate(_parquet_rows(stream), start=1):
                    place = f"{self}, row {number}"
                    try:
                        yield _mirror_step(_MirrorRow.model_validate(row), place, skips)
                    except ValidationError:
                        skips.add("record that is not an AITW step", place)
        except (OSError, pa.ArrowException) as error:
            # The system's own errors may be temporary, so the scan's index must not record them as damage.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise RswtError(f"{self}: {error.strerror}. Fix that, and run the build again.") from None
            skips.add("rest of a shard that is cut short or corrupt", f"{self}, row {number + 1}")


def _parquet_rows(stream: BinaryIO) -> Iterator[dict[str, Any]]:
    file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        yield from batch.to_pylist()


def _mirror_step(row: _MirrorRow, place: str, skips: Skips) -> StepRecord:
    touch, lift = row.results_yx_touch or (), row.results_yx_lift or ()
    action = aitw_action(row.results_action_type, touch, lift, row.results_type_action, place, skips)
    width, height = _SIZE_BY_BYTE_COUNT.get(len(row.image), _SIZES[0])
    if row.image_width and row.image_height:
        width, height = row.image_width, row.image_height
    screenshot: Screenshot = EncodedScreen(place, row.image)
    if len(row.image) == 3 * width * height:
        screenshot = RawScreen(place, row.image, width, height)
    text = annotated_text(row.image_ui_annotations_text or (), row.image_ui_annotations_positions, width / height)
    step = Step(screenshot, action, app=package_of(row.current_activity), screen_text=text or None)
    return StepRecord(AITW, row.episode_id, row.goal_info or None, row.step_id, row.episode_length, step)


def _is_mirror(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    try:
        return _MIRROR_COLUMN in pq.read_schema(path).names
    except (OSError, pa.ArrowException):
        # A half-finished download has no schema. It is recognised by its name, so that it is counted.
        return bool(_MIRROR_FILE.fullmatch(path.stem))


def _read_mirror(path: Path, root: Path, skips: Skips) -> Iterator[MirrorFile]:
    yield MirrorFile(path.absolute())


def read_from_hub(address: str) -> list[MirrorFile]:
    """The Parquet files at an `hf://` address, if the first of them has a mirror's columns."""
    files = hub_files(address, ".parquet")
    if not files:
        return []
    try:
        with files[0].open("rb") as stream:
            columns = pq.read_schema(stream).names
    except pa.ArrowException:
        return []
    return [MirrorFile(file) for file in files] if _MIRROR_COLUMN in columns else []


PARQUET_FORMAT = SourceFormat(
    "AITW's Parquet mirrors (.parquet files with a results_yx_touch column, or hf://OWNER/NAME)",
    _is_mirror,
    _read_mirror,
)

# SeeClick

_SEECLICK_FILE = re.compile(r"aitw_data_(train|val|test)\.json")
_SEECLICK_IMAGES = "aitw_images"
_SEECLICK_SUBSETS = TypeAdapter(dict[str, list[list[Any]]])
_STEP_NUMBER = re.compile(r"_(\d{1,6})$")


class _SeeClickStep(BaseModel, coerce_numbers_to_str=True):
    """A step of SeeClick. Unlike AITW's own, its points are (x, y)."""

    ep_id: str
    img_filename: str
    goal: str | None = None
    action_type_id: int
    touch: list[float]
    lift: list[float]
    type_text: str | None = None


def _is_seeclick(path: Path, named_by_user: bool) -> bool:
    return bool(_SEECLICK_FILE.fullmatch(path.name))


def _read_seeclick(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    with validating(path, "Download this file of SeeClick's again."):
        subsets = _SEECLICK_SUBSETS.validate_json(read_text(path))
    images = _seeclick_images(path, root, list(subsets))
    episode_ids = []
    for subset, episodes in subsets.items():
        for number, values in enumerate(episodes):
            if steps := list(_seeclick_steps(values, images, root, f"{path}, {subset}[{number}]", skips)):
                episode_ids.append(steps[0].episode_id)
                yield episode_of(steps, skips)
    if side := side_of(path.stem.rpartition("_")[2]):
        yield SplitList(AITW, "seeclick", side, tuple(episode_ids))


def _seeclick_images(path: Path, root: Path, subsets: list[str]) -> Path:
    """The screenshots' folder. They are a download of their own, which people unpack beside the annotations or not."""
    for parent in (parent for parent in path.absolute().parents if parent.resolve().is_relative_to(root)):
        for folder in (parent / _SEECLICK_IMAGES, parent / _SEECLICK_IMAGES / _SEECLICK_IMAGES, parent):
            if any((folder / subset).is_dir() for subset in subsets):
                return folder
    raise RswtError(f"{path}: has no screenshots. Unpack aitw_images beside it, or give a folder that holds both.")


def _seeclick_steps(values: list[Any], images: Path, root: Path, episode: str, skips: Skips) -> Iterator[StepRecord]:
    for position, value in enumerate(values):
        place = f"{episode}[{position}]"
        try:
            record = _SeeClickStep.model_validate(value)
        except ValidationError:
            skips.add("record that is not a SeeClick step", place)
            continue
        touch_yx, lift_yx = record.touch[::-1], record.lift[::-1]
        action = aitw_action(record.action_type_id, touch_yx, lift_yx, record.type_text, place, skips)
        step = Step(screenshot_within(root, images, f"{record.img_filename}.png", place), action)
        # The file's name has AITW's own step number, and so shows a step that the list leaves out.
        numbered = _STEP_NUMBER.search(record.img_filename)
        yield StepRecord(AITW, record.ep_id, record.goal, int(numbered[1]) if numbered else position, None, step)


SEECLICK_FORMAT = SourceFormat(
    "SeeClick's AITW (aitw_data_test.json and the like, beside aitw_images/)", _is_seeclick, _read_seeclick
)

# Android in the Zoo

_AITZ_SUBSETS = ("general", "google_apps", "install", "single", "web_shopping")
_AITZ_FILE = re.compile(rf"(?:{'|'.join(_AITZ_SUBSETS).upper()})-\d+.*")


class _AitzStep(BaseModel, coerce_numbers_to_str=True):
    """A step of AITZ. Its `coat_*` descriptions are left unread: they tell what the next screen shows."""

    episode_id: str
    step_id: int
    instruction: str | None = None
    image_path: str
    ui_text: Json[list[str]] | list[str] | None = None
    ui_positions: Json[list[list[float]]] | list[list[float]] | None = None
    result_action_type: int
    result_action_text: str | None = None
    result_touch_yx: Json[list[float]] | list[float]
    result_lift_yx: Json[list[float]] | list[float]


_AITZ_STEPS = TypeAdapter(list[_AitzStep])


def _is_aitz(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".json":
        return False
    with reading(path), path.open("rb") as stream:
        return bool(_AITZ_FILE.fullmatch(path.stem)) or b'"result_touch_yx"' in stream.read(2**16)


def _read_aitz(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    try:
        records = _AITZ_STEPS.validate_python(read_json(path))
    except (RswtError, ValidationError):
        skips.add("broken AITZ episode", str(path))
        return
    episodes = defaultdict[str, list[StepRecord]](list)
    for record in records:
        episodes[record.episode_id].append(_aitz_step(record, path, root, skips))
    yield from (episode_of(steps, skips) for steps in episodes.values())
    # The download is laid out as SPLIT/SUBSET/EPISODE/.
    subset = path.absolute().parent.parent
    if subset.name in _AITZ_SUBSETS and (side := side_of(subset.parent.name)):
        yield SplitList(AITW, "aitz", side, tuple(episodes))


def _aitz_step(record: _AitzStep, path: Path, root: Path, skips: Skips) -> StepRecord:
    place = f"{path}, step {record.step_id}"
    touch, lift = record.result_touch_yx, record.result_lift_yx
    action = aitw_action(record.result_action_type, touch, lift, record.result_action_text, place, skips)
    # image_path follows a folder layout that the download does not have.
    screenshot = screenshot_within(root, path.parent, PureWindowsPath(record.image_path).name, place)
    text = annotated_text(record.ui_text or (), _flatten(record.ui_positions))
    step = Step(screenshot, action, screen_text=text or None)
    return StepRecord(AITW, record.episode_id, record.instruction, record.step_id, None, step)


AITZ_FORMAT = SourceFormat("AITZ (a .json list of steps with result_touch_yx, and screenshots)", _is_aitz, _read_aitz)
