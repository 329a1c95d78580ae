"""Android in the Wild (AITW), and three redistributions of it. All have its action codes.

- Google's gzip TFRecords have one record a step, with bare pixels and OCR annotations.
- The hub's Parquet mirrors have the same fields, in one row a step. They are read from a folder, or streamed.
- SeeClick has a JSON file for each side of its own split, and a folder of screenshots. It has no text.
- Android in the Zoo (AITZ) has a JSON list of steps beside each episode's screenshots.

What they share comes first, and then each of them in this order.
"""

import errno
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath
from typing import Annotated, Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, Json, TypeAdapter, ValidationError

from ..data.action import Action
from ..data.episode import Screenshot, Step
from ..data.images import EncodedScreen, RawScreen
from ..utils.errors import RswtError, validating
from ..utils.files import read_json, read_text
from ..utils.hub import HubFile, hub_files
from ..utils.reporting import Skips
from . import base, tfrecord
from .base import AITW, Part, Shard, SourceFormat, SplitList, StepRecord, side_of, skipping
from .gestures import OFF_SCREEN, swipe

_SUBSETS = "general|google_apps|install|single|web_shopping"
_TYPING_CODE, _GESTURE_CODE = 3, 4
_KEY_CODES = {5: "back", 6: "home", 7: "enter"}
_TASK_END_CODES = {10, 11}
# The data set's own rule, in fractions of the screen.
_LONGEST_TAP = 0.04
# Some copies hold a point in 32 bits and others in 64. Rounded, they agree.
_DECIMALS = 6

# Both in heights of the text.
_MAX_DRIFT_IN_A_ROW = 0.7
_WIDEST_SPACE = 1.0


def _action(
    code: int, touch_yx: Sequence[float], lift_yx: Sequence[float], text: str | None, place: str, skips: Skips
) -> Action | None:
    """A step's action. None if the step only ends the task, or if the action is unusable and counted in `skips`."""
    if code in _TASK_END_CODES:
        return None
    if code in _KEY_CODES:
        return Action("key", text=_KEY_CODES[code])
    if code == _TYPING_CODE:
        return Action("type_text", text=text or "")
    if code != _GESTURE_CODE:
        skips.add(f"unknown action type {code}", place)
        return None
    values = [round(value, _DECIMALS) for value in (*touch_yx, *lift_yx)]
    if len(touch_yx) != 2 or len(lift_yx) != 2 or not all(0 <= value <= 1 for value in values):
        skips.add(OFF_SCREEN, place)
        return None
    y, x, y2, x2 = values
    if math.hypot(x2 - x, y2 - y) <= _LONGEST_TAP:
        return Action("tap", x, y)
    return swipe((x, y), (x2, y2))


class _OcrWord(NamedTuple):
    middle_y: float
    left: float
    right: float
    height: float
    text: str


def _screen_text(texts: Sequence[str], boxes: Sequence[float], aspect: float = 1.0) -> str:
    """A screen's text in reading order, from OCR annotations, which are unordered and often single words.

    Labels that stand apart in one row, such as two buttons, get a line each.
    `boxes` holds y, x, height and width for each text in turn. `aspect` turns a unit of x into units of y.
    """
    if len(boxes) != 4 * len(texts):
        return "\n".join(filter(None, map(str.strip, texts)))
    words = []
    for index, text in enumerate(map(str.strip, texts)):
        y, x, height, width = boxes[4 * index : 4 * index + 4]
        if text:
            words.append(_OcrWord(y + height / 2, x * aspect, (x + width) * aspect, height, text))
    return "\n".join(line for row in _rows(words) for line in _lines(row))


def _rows(words: list[_OcrWord]) -> list[list[_OcrWord]]:
    """The words from top to bottom, grouped with the first word that they are level with."""
    rows: list[list[_OcrWord]] = []
    for word in sorted(words):
        first = rows[-1][0] if rows else None
        if first and word.middle_y - first.middle_y <= _MAX_DRIFT_IN_A_ROW * min(word.height, first.height):
            rows[-1].append(word)
        else:
            rows.append([word])
    return rows


def _lines(row: list[_OcrWord]) -> list[str]:
    """A row's words from left to right, joined where no more than a space separates them."""
    lines: list[str] = []
    previous = None
    for word in sorted(row, key=lambda word: word.left):
        if previous and word.left - previous.right <= _WIDEST_SPACE * max(word.height, previous.height):
            lines[-1] += f" {word.text}"
        else:
            lines.append(word.text)
        previous = word
    return lines


def _flatten(boxes: Any) -> list[Any]:
    """The boxes' values in one list. Some copies have a list for each box."""
    return [value for box in boxes or () for value in (box if isinstance(box, list) else [box])]


# TFRecords and their Parquet mirrors

_MIRROR_COLUMN = "results_yx_touch"
_MIRROR_FILE = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")
_SPLIT_NAME = re.compile(r"standard|unseen_\w+")
_BATCH_ROWS, _BUFFER_BYTES = 8, 2**23
# One mirror holds bare RGB with no size. These are the data set's sizes, and no two have the same area.
_SIZES = [(540, 1080), (540, 1140), (540, 1170), (412, 732), (720, 1440), (720, 1520), (270, 600)]
_SIZE_BY_BYTE_COUNT = {3 * width * height: (width, height) for width, height in _SIZES}
_TEXT_FEATURES = {"goal_info", "current_activity", "results/type_action", "image/ui_annotations_text"}
_NOT_A_STEP = "record that is not an AITW step"


def _unwrap(value: Any) -> Any:
    """A field's value. A TFRecord has a list of one, as do some mirrors, and `datasets` wraps an image in a struct."""
    if isinstance(value, list):
        return next(iter(value), None)
    return value.get("bytes") if isinstance(value, dict) else value


_T = TypeVar("_T")
_Single = Annotated[_T, BeforeValidator(_unwrap)]


class _AitwStep(BaseModel, coerce_numbers_to_str=True):
    """A step, under the names of a mirror's columns."""

    episode_id: _Single[str] = Field(validation_alias=AliasChoices("episode_id", "ep_id"))
    step_id: _Single[int]
    episode_length: _Single[int | None] = None
    goal_info: _Single[str | None] = None
    current_activity: _Single[str | None] = None
    image: _Single[bytes] = Field(validation_alias=AliasChoices("image_encoded", "image"))
    image_width: _Single[int | None] = None
    image_height: _Single[int | None] = None
    image_ui_annotations_text: list[str] | None = None
    image_ui_annotations_positions: Annotated[list[float], BeforeValidator(_flatten)] = []
    results_action_type: _Single[int]
    results_yx_touch: list[float] | None
    results_yx_lift: list[float] | None
    results_type_action: _Single[str | None] = None

    @property
    def size(self) -> tuple[int, int]:
        if self.image_width and self.image_height:
            return self.image_width, self.image_height
        return _SIZE_BY_BYTE_COUNT.get(len(self.image), _SIZES[0])


class _TfRecordStep(_AitwStep):
    """A step of a TFRecord, which always states its size. Its names have slashes, as in `image/width`."""

    image_width: _Single[int] = Field(gt=0)
    image_height: _Single[int] = Field(gt=0)
    image_channels: _Single[int]
    results_yx_touch: list[float] = []
    results_yx_lift: list[float] = []


def _step(record: _AitwStep, screenshot: Screenshot, place: str, skips: Skips) -> StepRecord:
    touch = record.results_yx_touch or ()
    lift = record.results_yx_lift or ()
    action = _action(record.results_action_type, touch, lift, record.results_type_action, place, skips)
    width, height = record.size
    text = _screen_text(record.image_ui_annotations_text or (), record.image_ui_annotations_positions, width / height)
    # The activity can be off by a step, and name Chrome on the launcher.
    package = (record.current_activity or "").partition("/")[0].strip()
    step = Step(screenshot, action, app=package if "." in package else None, screen_text=text or None)
    return StepRecord(AITW, record.episode_id, record.goal_info or None, record.step_id, record.episode_length, step)


def _tfrecord_steps(path: Path, skips: Skips) -> Iterator[StepRecord]:
    for place, features in tfrecord.examples(path, skips):
        with skipping(skips, place, _NOT_A_STEP, ValidationError, TypeError):
            for name in _TEXT_FEATURES & features.keys():
                features[name] = [str(text, "utf-8", "replace") for text in features[name]]
            record = _TfRecordStep.model_validate({name.replace("/", "_"): value for name, value in features.items()})
            yield _step(record, RawScreen(place, record.image, *record.size, record.image_channels), place, skips)


def _mirror_steps(file: Path | HubFile, skips: Skips) -> Iterator[StepRecord]:
    number = 0
    try:
        for number, row in enumerate(_parquet_rows(file), start=1):
            place = f"{file}, row {number}"
            with skipping(skips, place, _NOT_A_STEP, ValidationError):
                record = _AitwStep.model_validate(row)
                is_bare = len(record.image) == 3 * math.prod(record.size)
                screen = RawScreen(place, record.image, *record.size) if is_bare else EncodedScreen(place, record.image)
                yield _step(record, screen, place, skips)
    except (OSError, pa.ArrowException) as error:
        # The system's own errors may be temporary, so the scan's index must not record them as damage.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise RswtError(f"{file}: {error.strerror}. Fix that, and run the build again.") from None
        skips.add("rest of a shard that is cut short or corrupt", f"{file}, row {number + 1}")


def _parquet_rows(file: Path | HubFile) -> Iterator[dict[str, Any]]:
    with file.open("rb") as stream:
        parquet = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
        for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
            yield from batch.to_pylist()


def mirror_shard(file: Path | HubFile) -> Shard:
    """One Parquet file of a mirror, in the split that its path names."""
    path = PurePath(str(file))
    # `datasets` names a file CONFIG/SPLIT-00000-of-00009.parquet or CONFIG/SPLIT/0000.parquet.
    readings = [(path.parent.name, re.sub(r"-\d.*", "", path.stem)), (path.parent.parent.name, path.parent.name)]
    for config, word in readings:
        if side := side_of(word.removeprefix("partial-")):
            return Shard(file, _mirror_steps, split=(config if _SPLIT_NAME.fullmatch(config) else "mirror", side))
    return Shard(file, _mirror_steps)


def _is_mirror(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    try:
        return _MIRROR_COLUMN in pq.read_schema(path).names
    except (OSError, pa.ArrowException):
        # A half-finished download has no schema. It is recognised by its name, so that it is counted.
        return bool(_MIRROR_FILE.fullmatch(path.stem))


def read_from_hub(address: str) -> list[Shard]:
    """The Parquet files at an `hf://` address, if the first of them has a mirror's columns."""
    if files := hub_files(address, ".parquet"):
        with suppress(pa.ArrowException), files[0].open("rb") as stream:
            if _MIRROR_COLUMN in pq.read_schema(stream).names:
                return [mirror_shard(file) for file in files]
    raise RswtError(
        f"{address}: is no Parquet mirror of AITW, and nothing else is streamed from the hub. "
        "To download AITW, GUIOdyssey or the paper's validation data, run: rswt fetch"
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


def _read_seeclick(path: Path, root: Path, skips: Skips) -> Iterator[Part]:
    with validating(path, "Download this file of SeeClick's again."):
        subsets = _SEECLICK_SUBSETS.validate_json(read_text(path))
    images = _seeclick_images(path, root, list(subsets))
    episode_ids = []
    for subset, episodes in subsets.items():
        for number, values in enumerate(episodes):
            if steps := list(_seeclick_steps(values, images, root, f"{path}, {subset}[{number}]", skips)):
                episode_ids.append(steps[0].episode_id)
                yield base.episode_of(steps, skips)
    if side := side_of(path.stem.rpartition("_")[2]):
        yield SplitList(AITW, "seeclick", side, tuple(episode_ids))


def _seeclick_images(path: Path, root: Path, subsets: list[str]) -> Path:
    """The screenshots' folder. They are a download of their own, which people unpack beside the annotations or not."""
    for parent in path.absolute().parents:
        if not parent.resolve().is_relative_to(root):
            continue
        for folder in (parent / _SEECLICK_IMAGES, parent / _SEECLICK_IMAGES / _SEECLICK_IMAGES, parent):
            if any((folder / subset).is_dir() for subset in subsets):
                return folder
    raise RswtError(f"{path}: has no screenshots. Unpack aitw_images beside it, or give a folder that holds both.")


def _seeclick_steps(values: list[Any], images: Path, root: Path, episode: str, skips: Skips) -> Iterator[StepRecord]:
    for position, value in enumerate(values):
        place = f"{episode}[{position}]"
        with skipping(skips, place, "record that is not a SeeClick step", ValidationError):
            record = _SeeClickStep.model_validate(value)
            touch_yx, lift_yx = record.touch[::-1], record.lift[::-1]
            action = _action(record.action_type_id, touch_yx, lift_yx, record.type_text, place, skips)
            step = Step(base.screenshot_within(root, images, f"{record.img_filename}.png", place), action)
            # The file's name has AITW's own step number, and so shows a step that the list leaves out.
            numbered = _STEP_NUMBER.search(record.img_filename)
            yield StepRecord(AITW, record.ep_id, record.goal, int(numbered[1]) if numbered else position, None, step)


# Android in the Zoo

_AITZ_FILE = re.compile(rf"(?:{_SUBSETS.upper()})-\d+.*")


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
    return base.begins_with(path, b'"result_touch_yx"', length=2**16) or bool(_AITZ_FILE.fullmatch(path.stem))


def _read_aitz(path: Path, root: Path, skips: Skips) -> Iterator[Part]:
    records = []
    with skipping(skips, path, "broken AITZ episode", RswtError, ValidationError):
        records = _AITZ_STEPS.validate_python(read_json(path))
    episodes = list(base.join_steps((_aitz_step(record, path, root, skips) for record in records), skips))
    yield from episodes
    # The download is laid out as SPLIT/SUBSET/EPISODE/.
    subset = path.absolute().parent.parent
    if episodes and re.fullmatch(_SUBSETS, subset.name) and (side := side_of(subset.parent.name)):
        yield SplitList(AITW, "aitz", side, tuple(episode.episode_id for episode in episodes))


def _aitz_step(record: _AitzStep, path: Path, root: Path, skips: Skips) -> StepRecord:
    place = f"{path}, step {record.step_id}"
    touch, lift = record.result_touch_yx, record.result_lift_yx
    action = _action(record.result_action_type, touch, lift, record.result_action_text, place, skips)
    # image_path follows a folder layout that the download does not have.
    screenshot = base.screenshot_within(root, path.parent, PureWindowsPath(record.image_path).name, place)
    text = _screen_text(record.ui_text or (), _flatten(record.ui_positions))
    step = Step(screenshot, action, screen_text=text or None)
    return StepRecord(AITW, record.episode_id, record.instruction, record.step_id, None, step)


FORMATS = [
    tfrecord.tfrecord_format(
        "AITW's TFRecords (such as general-00000-of-00321)",
        subsets=_SUBSETS,
        keys=(b"results/yx_touch", b"image/ui_annotations_", b"android_api_level", b"goal_info"),
        read=_tfrecord_steps,
    ),
    SourceFormat(
        "AITW's Parquet mirrors (.parquet files with a results_yx_touch column, or hf://OWNER/NAME)",
        _is_mirror,
        lambda path, root, skips: [mirror_shard(path.absolute())],
    ),
    SourceFormat(
        "SeeClick's AITW (aitw_data_test.json and the like, beside aitw_images/)",
        lambda path, _: bool(_SEECLICK_FILE.fullmatch(path.name)),
        _read_seeclick,
    ),
    SourceFormat("AITZ (a .json list of steps with result_touch_yx, and screenshots)", _is_aitz, _read_aitz),
]
