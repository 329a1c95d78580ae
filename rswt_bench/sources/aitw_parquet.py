"""The hub's Parquet mirrors of Android in the Wild, one row a step, in a folder or streamed."""

import errno
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..data.episode import Screenshot, Step
from ..data.images import EncodedScreen, RawScreen
from ..utils.errors import RswtError
from ..utils.files import file_stamp
from ..utils.reporting import Skips
from .aitw_actions import SOURCE, aitw_action, package_of
from .aitw_text import annotated_text
from .hub_files import HubFile, hub_files
from .parts import LooseStep, Side, side_of

LAYOUT = "AITW's Parquet mirrors (.parquet files with a results_yx_touch column, or hf://OWNER/NAME)"
_OWN_COLUMN = "results_yx_touch"
_SPLIT_FILE = re.compile(r"(\w+)-\d{5}-of-\d{5}.*")
_SPLIT_NAME = re.compile(r"standard|unseen_\w+")
_BATCH_ROWS, _BUFFER_BYTES = 8, 2**23
# One mirror holds bare RGB with no size. These are the data set's sizes, and no two have the same area.
_SIZES = [(540, 1080), (540, 1140), (540, 1170), (412, 732), (720, 1440), (720, 1520), (270, 600)]
_SIZE_OF_BYTES = {3 * width * height: (width, height) for width, height in _SIZES}


def _only(value: Any) -> Any:
    """The mirrors keep some of TFRecord's lists of one value, and `datasets` wraps an image in a struct."""
    if isinstance(value, list):
        return next(iter(value), None)
    return value.get("bytes") if isinstance(value, dict) else value


def _flat(boxes: Any) -> Any:
    return [value for box in boxes or () for value in (box if isinstance(box, list) else [box])]


_Text = Annotated[str | None, BeforeValidator(_only)]
_Count = Annotated[int | None, BeforeValidator(_only)]


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode_id: Annotated[str, BeforeValidator(_only)] = Field(validation_alias=AliasChoices("episode_id", "ep_id"))
    step_id: Annotated[int, BeforeValidator(_only)]
    episode_length: _Count = None
    goal_info: _Text = None
    current_activity: _Text = None
    image: Annotated[bytes, BeforeValidator(_only)] = Field(validation_alias=AliasChoices("image_encoded", "image"))
    image_width: _Count = None
    image_height: _Count = None
    image_ui_annotations_text: list[str] | None = None
    image_ui_annotations_positions: Annotated[list[float], BeforeValidator(_flat)] = []
    results_action_type: Annotated[int, BeforeValidator(_only)]
    results_yx_touch: list[float] | None
    results_yx_lift: list[float] | None
    results_type_action: _Text = None


def recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    try:
        return _OWN_COLUMN in pq.read_schema(path).names
    except (OSError, pa.ArrowException):
        # A half-finished download has no schema. It is taken by its name, so that it is counted.
        return bool(_SPLIT_FILE.fullmatch(path.stem))


def read(path: Path, root: Path, skips: Skips) -> Iterator["MirrorFile"]:
    yield MirrorFile(path.absolute())


def read_from_hub(address: str) -> Iterator["MirrorFile"]:
    files = hub_files(address, ".parquet")
    if files and _has_own_column(files[0]):
        yield from map(MirrorFile, files)


def _has_own_column(file: HubFile) -> bool:
    try:
        with file.open("rb") as stream:
            return _OWN_COLUMN in pq.read_schema(stream).names
    except pa.ArrowException:
        return False


@dataclass(frozen=True)
class MirrorFile:
    file: Path | HubFile

    def __str__(self) -> str:
        return str(self.file)

    @property
    def stamp(self) -> object:
        return file_stamp(self.file) if isinstance(self.file, Path) else str(self.file)

    @property
    def split(self) -> tuple[str, Side] | None:
        """`datasets` names a file `CONFIG/SPLIT-00000-of-00009.parquet` or `CONFIG/SPLIT/0000.parquet`."""
        path: PurePath = self.file if isinstance(self.file, Path) else PurePosixPath(str(self.file))
        for named, word in ((path, re.sub(r"-\d.*", "", path.stem)), (path.parent, path.parent.name)):
            if side := side_of(word.removeprefix("partial-")):
                return named.parent.name if _SPLIT_NAME.fullmatch(named.parent.name) else "mirror", side
        return None

    def steps(self, skips: Skips) -> Iterator[LooseStep]:
        number = 0
        try:
            with self.file.open("rb") as stream:
                for number, row in enumerate(_rows(stream), start=1):
                    place = f"{self}, row {number}"
                    try:
                        yield _step(_Row.model_validate(row), place, skips)
                    except ValidationError:
                        skips.add("record that is not an AITW step", place)
        except (OSError, pa.ArrowException) as error:
            # The system's own errors may pass, so the index must not remember them as damage.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise RswtError(f"{self}: {error.strerror}. Mend that, and run the build again.") from None
            skips.add("rest of a shard that is cut short or corrupt", f"{self}, row {number + 1}")


def _rows(stream: BinaryIO) -> Iterator[dict[str, Any]]:
    file = pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        yield from batch.to_pylist()


def _step(row: _Row, place: str, skips: Skips) -> LooseStep:
    gesture = row.results_yx_touch or (), row.results_yx_lift or ()
    action = aitw_action(row.results_action_type, *gesture, row.results_type_action or "", place, skips)
    stated = (row.image_width, row.image_height) if row.image_width and row.image_height else None
    width, height = stated or _SIZE_OF_BYTES.get(len(row.image), _SIZES[0])
    screenshot: Screenshot = EncodedScreen(place, row.image)
    if len(row.image) == 3 * width * height:
        screenshot = RawScreen(place, row.image, width, height)
    text = annotated_text(row.image_ui_annotations_text or (), row.image_ui_annotations_positions, width / height)
    step = Step(screenshot, action, package_of(row.current_activity), text or None)
    return LooseStep(SOURCE, row.episode_id, row.goal_info or None, row.step_id, row.episode_length, step)
