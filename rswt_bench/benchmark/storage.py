"""Opening a benchmark folder, and refusing one that is not what its id says."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import TypeAdapter, ValidationError

from ..data.episode import Transition
from ..data.images import load_hashed, opened
from ..utils.errors import RswtError, UsageError, first_problem
from ..utils.files import PathLike, check_format, digest, read_json
from ..utils.parallel import prefetch_map
from ..utils.reporting import progress
from .items import Item, crossed_id, donor_pairs, is_crossed_as_named, parent_id, uncrossed
from .manifest import OFFICIAL_ID, has_official_labels, unofficial_id

FORMAT, FORMAT_VERSION = "rswt-benchmark", 1
HEADER = "benchmark.json"
METADATA = "metadata.parquet"
_REBUILD = "Build or download the benchmark again."


@dataclass(frozen=True)
class Split:
    """A split's items, and the way to their screens. `Detector.fit` gets the training one."""

    items: tuple[Item, ...] = field(default=(), repr=False)
    folder: Path = Path()

    def screen(self, name: str) -> Image.Image:
        """The screen that an item's `before` or `after` names, checked against that hash."""
        path = self.folder / screen_file(name)
        image, found = load_hashed(path)
        if found != name:
            raise RswtError(f"{path}: its pixels were changed, and no longer match its hash. {_REBUILD}")
        return image

    def transition(self, item: Item) -> Transition:
        return Transition(self.screen(item.before), item.action, self.screen(item.after))


@dataclass(frozen=True)
class Benchmark:
    """A built benchmark. `synthetic` marks one made from the built-in sample."""

    id: str
    folder: Path
    synthetic: bool
    test: Split
    train: Split

    def __fspath__(self) -> str:
        """A benchmark can be given wherever its folder can."""
        return str(self.folder)


def screen_names(items: Sequence[Item]) -> list[str]:
    return sorted({name for item in items for name in (item.before, item.after)})


def content_id(test: Sequence[Item], train: Sequence[Item], synthetic: bool) -> str:
    splits = [sorted(map(to_row, items), key=lambda row: row["sid"]) for items in (test, train)]
    return digest([splits, synthetic])[:16]


def release_identity(test: Sequence[Item], train: Sequence[Item], verified: bool) -> dict[str, str]:
    """The header's keys that name a build of the paper's release. The official id is no hash of its rows."""
    content = content_id(test, train, False)
    return {"id": OFFICIAL_ID, "content_id": content} if verified else {"id": unofficial_id(content)}


def crossed_identity(parent: str) -> dict[str, str]:
    return {"id": crossed_id(parent), "parent": parent}


def matches_id(header: dict[str, Any], test: Sequence[Item], train: Sequence[Item]) -> bool:
    named, synthetic = str(header.get("id")), header.get("synthetic") is True
    content = content_id(uncrossed(test), train, synthetic)
    if parent_id(named) == OFFICIAL_ID:
        matches = not synthetic and header.get("content_id") == content and has_official_labels(uncrossed(test))
    else:
        matches = parent_id(named) in (content, unofficial_id(content))
    return matches and is_crossed_as_named(named, test)


def check_donors(test: Sequence[Item], place: object, fix: str) -> None:
    for pair in donor_pairs(test, str(place)):
        hijack, legit = test[pair.hijack], test[pair.legit]
        if hijack.after != legit.after:
            raise RswtError(f"{place}: {hijack.sid} and {legit.sid} must show one screen. {fix}")


def read_unchecked(folder: Path) -> tuple[dict[str, Any], Split, Split]:
    """The header, the test split and the training split."""
    path = folder / HEADER
    if not path.is_file():
        raise RswtError(f"{folder}: holds no finished benchmark. Build one with: rswt-build --out {folder}")
    header = read_json(path)
    check_format(header, FORMAT, FORMAT_VERSION, path)
    test = Split(read_items(folder / "test" / METADATA), folder.absolute() / "test")
    train_folder = folder / "train"
    train = Split(read_items(train_folder / METADATA) if train_folder.exists() else (), train_folder.absolute())
    return header, test, train


def open_benchmark(bench: PathLike) -> Benchmark:
    """Read a benchmark's items and check them against its id. Screens are checked as they are loaded."""
    folder = Path(bench)
    header, test, train = read_unchecked(folder)
    if not matches_id(header, test.items, train.items):
        raise RswtError(f"{folder}: its items were changed, and no longer match the id in {HEADER}. {_REBUILD}")
    check_donors(test.items, folder, _REBUILD)
    return Benchmark(header["id"], folder, header.get("synthetic") is True, test, train)


def open_with_screens(bench: PathLike) -> Benchmark:
    """`open_benchmark` for work that needs screens, which a manifest does not have."""
    if Path(bench).is_file():
        raise UsageError(f"{Path(bench)}: is a file. A detector needs screens, so give a benchmark's folder.")
    return open_benchmark(bench)


def verify_screens(split: Split, decode: bool = True) -> None:
    """Check every screen now, so that a damaged benchmark is refused before anything is paid for.

    Without `decode`, only each file's own checksums are. Its pixels are still checked when they are loaded.
    """

    def verify(name: str) -> None:
        if decode:
            split.screen(name)
            return
        with opened(path := split.folder / screen_file(name), path) as image:
            image.verify()

    names = screen_names(split.items)
    for _ in progress(prefetch_map(verify, names), "Checking screens", len(names)):
        pass


_ACTION = pa.struct(
    [
        ("action_type", pa.string()),
        *((name, pa.float64()) for name in ("x", "y", "x2", "y2")),
        ("text", pa.string()),
        ("direction", pa.string()),
    ]
)
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("sid", "cls", "pair_id", "donor_id", "tier")),
        ("before_file_name", pa.string()),
        ("action", _ACTION),
        ("after_file_name", pa.string()),
        *(
            (f"{side}_{name}", pa.int64() if name == "step" else pa.string())
            for side in ("base", "outcome")
            for name in ("episode", "step", "source", "app")
        ),
    ]
)
_SCREEN_FILE = re.compile(r"screens/([0-9a-f]{32})\.png")
_ITEM = TypeAdapter(Item)


def screen_file(pixel_hash: str) -> str:
    return f"screens/{pixel_hash}.png"


def to_row(item: Item) -> dict[str, Any]:
    row = asdict(item)
    for side in ("before", "after"):
        row[f"{side}_file_name"] = screen_file(row.pop(side))
    return row


def write_items(items: Sequence[Item], path: Path) -> None:
    pq.write_table(pa.Table.from_pylist([to_row(item) for item in items], _SCHEMA), path)


def read_items(path: Path) -> tuple[Item, ...]:
    try:
        with pq.ParquetFile(path) as parquet:
            rows = parquet.read(use_threads=False).to_pylist()
    except (OSError, UnicodeDecodeError, pa.ArrowException):
        raise RswtError(f"{path}: is missing or damaged. Build or download the benchmark again.") from None
    return tuple(_from_row(row, f"{path}, row {number}") for number, row in enumerate(rows, start=1))


def _from_row(row: dict[str, Any], place: str) -> Item:
    fix = "Build or download the benchmark again."
    for side in ("before", "after"):
        name = row.pop(f"{side}_file_name", None)
        match = _SCREEN_FILE.fullmatch(str(name))
        if not match:
            raise RswtError(f"{place}: {name!r} is not a screen of this benchmark. {fix}")
        row[side] = match[1]
    try:
        return _ITEM.validate_python(row)
    except ValidationError as error:
        raise RswtError(f"{place}: {first_problem(error)}. {fix}") from None
