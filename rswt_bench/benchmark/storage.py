"""A benchmark folder: its id, its table of items and its screens. A folder that was changed is refused."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from rswt_bench.recordings import WEB_ABOUT, WEB_ID

from .. import migrations
from ..data.episode import Transition
from ..data.images import UnusableScreen, load_hashed, opened
from ..utils.errors import RswtError, UsageError, validating
from ..utils.files import PathLike, StoredFormat, digest, naming_errors, read_json
from ..utils.hub import SCHEME, HubAddress, download_data_set
from ..utils.reporting import log
from .items import (
    CROSSED_SUFFIX,
    OPTIONAL_FIELDS,
    SPLITS,
    Item,
    SplitName,
    in_whole_pairs,
    is_crossed_as_named,
    parent_id,
    split_id,
    uncrossed,
    without_split,
)
from .kinds import Kind, kind_of
from .manifest import OFFICIAL_ID, has_official_labels, unofficial_id

BENCHMARK_FORMAT = StoredFormat("rswt-benchmark")
HEADER = "benchmark.json"
METADATA = "metadata.parquet"
SIZES = PHONE, DESKTOP = "phone", "desktop"
_REBUILD = "Build or download the benchmark again."
_TO_GET_SPLIT = {
    "validation": "Give --split train or, for forks, list validation apps in split-by-app.json and build it again.",
    "train": "Build it without --no-train, or from more episodes.",
}
# The Hugging Face hub takes no folder with more entries.
MAX_SCREENS_IN_FOLDER = 9_999
_SCREEN_FILE = re.compile(r"screens/(?:[0-9a-f]{2}/)?([0-9a-f]{32})\.png")
_FILES = (HEADER, "README.md", *(f"{split}/*" for split in SPLITS))
# pathlib turns two slashes into one.
_SCHEME = re.compile(r"hf:/+")
_ITEM = TypeAdapter(Item)
_ACTION_COLUMNS = [
    ("action_type", pa.string()),
    *((name, pa.float64()) for name in ("x", "y", "x2", "y2")),
    *((name, pa.string()) for name in ("text", "direction")),
]
_ORIGIN_COLUMNS = [("episode", pa.string()), ("step", pa.int64()), ("source", pa.string()), ("app", pa.string())]
_COLUMNS = [
    ("sid", pa.string()),
    ("label", pa.int64()),
    *((name, pa.string()) for name in ("cls", "pair_id", "donor_id", "tier", "before_file_name")),
    ("action", pa.struct(_ACTION_COLUMNS)),
    ("after_file_name", pa.string()),
    *((f"{side}_{name}", kind) for side in ("base", "outcome") for name, kind in _ORIGIN_COLUMNS),
]


@dataclass(frozen=True)
class Split:
    """The test, validation or training items of a benchmark, and the `folder` of their screens.

    A split with too many screens for one folder has them `in_subfolders`.
    """

    items: tuple[Item, ...] = field(default=(), repr=False)
    folder: Path = Path()
    in_subfolders: bool = False
    # A training split's own items may not tell it, and the test split's labels must not come with it.
    _kind_type: type[Kind] | None = field(default=None, repr=False)

    @cached_property
    def kind(self) -> Kind:
        """The kind of its benchmark, bound to its own items."""
        return (self._kind_type or kind_of)(self.items, self.folder.parent)

    def screen_path(self, name: str) -> Path:
        return self.folder / _screen_file(name, self.in_subfolders)

    def screen(self, name: str) -> Image.Image:
        """The screen that an item's `before` or `after` names, checked against that hash."""
        path = self.screen_path(name)
        with reading_screen(path):
            image, found = load_hashed(path)
        if found != name:
            raise RswtError(f"{path}: its pixels were changed, and no longer match its hash. {_REBUILD}")
        return image

    def transition(self, item: Item) -> Transition:
        return Transition(self.screen(item.before), item.action, self.screen(item.after))

    @cached_property
    def before_sizes(self) -> dict[str, tuple[int, int]]:
        """The width and height of each screen before, by its name. Only the files' headers are read."""
        sizes = {}
        for name in {item.before for item in self.items}:
            path = self.screen_path(name)
            with reading_screen(path), opened(path, path) as image:
                sizes[name] = image.size
        return sizes


def size_name(size: tuple[int, int]) -> str:
    """The size that reports go by: "desktop" for a screen that is wider than tall, and "phone" for any other."""
    width, height = size
    return DESKTOP if width > height else PHONE


class About(BaseModel):
    """What a benchmark says of itself, under the key `about` of its header. It is no part of the id.

    `title` heads its tables, and `notes` stand below them. The site lists it by its `name`, begins its addresses with
    `slug`, and says that its steps were measured in this `setting`.
    """

    model_config = ConfigDict(frozen=True)

    title: str = ""
    notes: tuple[str, ...] = ()
    name: str = ""
    slug: str = Field(default="", pattern=r"^[a-z0-9-]{0,40}$")
    setting: str = ""

    @classmethod
    def of(cls, stored: Mapping[str, Any], benchmark_id: str) -> Self:
        """What a header, a result or a table of labels says of this benchmark."""
        published = WEB_ABOUT if without_split(benchmark_id) == WEB_ID else migrations.about_benchmark(benchmark_id)
        return cls.model_validate(stored.get("about") or published)


@dataclass(frozen=True)
class Benchmark:
    """A built benchmark. `synthetic` marks one of drawn screens. A split that it lacks has no items."""

    id: str
    folder: Path
    synthetic: bool
    test: Split
    train: Split
    about: About = field(default=About(), repr=False)
    validation: Split = Split()

    def __fspath__(self) -> str:
        """A benchmark can be given wherever its folder can."""
        return str(self.folder)


@contextmanager
def reading_screen(path: Path) -> Iterator[None]:
    """Give a benchmark's missing or damaged screen the fix that suits it."""
    try:
        yield
    except UnusableScreen:
        raise RswtError(f"{path}: is missing or damaged. {_REBUILD}") from None


def screen_names(items: Sequence[Item]) -> list[str]:
    return sorted({name for item in items for name in (item.before, item.after)})


def content_id(
    test: Sequence[Item], train: Sequence[Item], synthetic: bool = False, validation: Sequence[Item] = ()
) -> str:
    """A benchmark's id: a hash of its rows, which name their screens by the hashes of their pixels."""
    splits = (test, train, validation) if validation else (test, train)
    rows = [sorted(map(to_row, items), key=lambda row: row["sid"]) for items in splits]
    return digest([rows, synthetic])[:16]


def release_identity(test: Sequence[Item], train: Sequence[Item], verified: bool) -> dict[str, str]:
    """The header's keys that name a build of the paper's release. The official id is no hash of its rows."""
    content = content_id(test, train)
    return {"id": OFFICIAL_ID, "content_id": content} if verified else {"id": unofficial_id(content)}


def crossed_identity(parent: str) -> dict[str, str]:
    return {"id": parent + CROSSED_SUFFIX, "parent": parent}


def matches_id(
    header: dict[str, Any], test: Sequence[Item], train: Sequence[Item], validation: Sequence[Item] = ()
) -> bool:
    """Whether the items are those that the id in the header was made from."""
    named, synthetic = str(header.get("id")), header.get("synthetic") is True
    content = content_id(uncrossed(test), train, synthetic, validation)
    if parent_id(named) == OFFICIAL_ID:
        matches = not synthetic and header.get("content_id") == content and has_official_labels(uncrossed(test))
    else:
        matches = parent_id(named) in (content, unofficial_id(content))
    return matches and is_crossed_as_named(named, test)


def check_donors(test: Sequence[Item], place: object, fix: str) -> None:
    """Raise unless each hijack shows the same outcome as its legitimate use."""
    for pair in kind_of(test, place).pairs:
        hijack, legit = test[pair.hijack], test[pair.legit]
        if hijack.after != legit.after:
            raise RswtError(f"{place}: {hijack.sid} and {legit.sid} must show one screen. {fix}")


def read_unchecked(folder: Path) -> tuple[dict[str, Any], Split, Split, Split]:
    """The header, and the test, training and validation splits, not checked against the id."""
    folder = local_folder(folder)
    path = folder / HEADER
    if not path.is_file():
        if folder.name in SPLITS and (folder.parent / HEADER).is_file():
            raise UsageError(f"{folder}: is one split of a benchmark. Give {folder.parent} with --split {folder.name}.")
        raise RswtError(f"{folder}: holds no finished benchmark. Build one with: rswt build --out {folder}")
    header = BENCHMARK_FORMAT.check(read_json(path), path)
    folder = folder.absolute()
    test = _read_split(folder / "test")
    optional = (folder / "train", folder / "validation")
    train, validation = (_read_split(path) if path.exists() else Split(folder=path) for path in optional)
    return header, test, replace(train, _kind_type=type(test.kind)), validation


def open_benchmark(bench: PathLike) -> Benchmark:
    """Read a benchmark's items and check them against its id. Screens are checked as they are loaded."""
    folder = local_folder(bench)
    header, test, train, validation = read_unchecked(folder)
    if not matches_id(header, test.items, train.items, validation.items):
        raise RswtError(f"{folder}: its items were changed, and no longer match the id in {HEADER}. {_REBUILD}")
    test.kind.check(_REBUILD)
    check_donors(test.items, folder, _REBUILD)
    with validating(folder / HEADER, _REBUILD):
        about = About.of(header, header["id"])
    return Benchmark(header["id"], folder, header.get("synthetic") is True, test, train, about, validation)


def as_benchmark(benchmark: Benchmark, split: SplitName) -> Benchmark:
    """A split as a benchmark with an id of its own, whose `test` items are the split's. Its folder is the whole's."""
    results_id = split_id(benchmark.id, split)
    if split == "test":
        return benchmark
    scored = benchmark.validation if split == "validation" else benchmark.train
    if not scored.items:
        raise UsageError(f"{benchmark.folder}: has no {split} split. {_TO_GET_SPLIT[split]}")
    items = scored.items if benchmark.test.kind.same_screens else tuple(in_whole_pairs(scored.items))
    scored = replace(scored, items=items, _kind_type=None)
    if not scored.kind.units:
        raise UsageError(f"{benchmark.folder}: its {split} split has no hijack, so no metric can be taken on it.")
    return replace(benchmark, id=results_id, test=scored)


def open_with_screens(bench: PathLike, split: SplitName = "test") -> Benchmark:
    """`as_benchmark` of a folder's split, for work that needs screens, which a manifest does not have."""
    if Path(bench).is_file():
        raise UsageError(f"{Path(bench)}: is a file. A detector needs screens, so give a benchmark's folder.")
    return as_benchmark(open_benchmark(bench), split)


def _screen_file(pixel_hash: str, in_subfolders: bool) -> str:
    return f"screens/{pixel_hash[:2]}/{pixel_hash}.png" if in_subfolders else f"screens/{pixel_hash}.png"


def to_row(item: Item, in_subfolders: bool = False) -> dict[str, Any]:
    """An item's row, without `label`. An id is a hash of rows without subfolders, wherever the screens are."""
    row = item.to_dict()
    for side in ("before", "after"):
        row[f"{side}_file_name"] = _screen_file(row.pop(side), in_subfolders)
    return row


def write_items(items: Sequence[Item], path: Path, in_subfolders: bool = False) -> None:
    optional = [(name, pa.string()) for name in OPTIONAL_FIELDS if any(getattr(item, name) for item in items)]
    rows = [to_row(item, in_subfolders) | {"label": item.label} for item in items]
    with naming_errors(path):
        pq.write_table(pa.Table.from_pylist(rows, pa.schema(_COLUMNS + optional)), path)


def _read_split(folder: Path) -> Split:
    path = folder / METADATA
    try:
        with pq.ParquetFile(path) as parquet:
            rows = parquet.read(use_threads=False).to_pylist()
    except (OSError, UnicodeDecodeError, pa.ArrowException):
        raise RswtError(f"{path}: is missing or damaged. {_REBUILD}") from None
    in_subfolders = any(str(row.get("before_file_name")).count("/") > 1 for row in rows)
    items = tuple(_from_row(row, f"{path}, row {number}") for number, row in enumerate(rows, start=1))
    return Split(items, folder, in_subfolders=in_subfolders)


def _from_row(row: dict[str, Any], place: str) -> Item:
    for side in ("before", "after"):
        name = row.pop(f"{side}_file_name", None)
        match = _SCREEN_FILE.fullmatch(str(name))
        if not match:
            raise RswtError(f"{place}: {name!r} is not a screen of this benchmark. {_REBUILD}")
        row[side] = match[1]
    with validating(place, _REBUILD):
        item = _ITEM.validate_python(row)
    # The id does not cover this column, and a folder need not have it.
    if row.get("label", item.label) != item.label:
        raise RswtError(f"{place}: its label was changed, since that of {item.cls} is {item.label}. {_REBUILD}")
    return item


def local_folder(bench: PathLike) -> Path:
    """The path itself or, for an address on the hub, a copy in the hub's cache. A commit is downloaded only once."""
    text = os.fspath(bench)
    return _download(_SCHEME.sub(SCHEME, text, count=1)) if _SCHEME.match(text) else Path(bench)


@cache
def _download(text: str) -> Path:
    place, _, expected = text.partition("#")
    if not (address := HubAddress.parse(place)):
        raise RswtError(f"{text}: names no data set. Write it like hf://OWNER/NAME@COMMIT.")
    folder, commit = download_data_set(address, _FILES)
    if not (folder / HEADER).is_file():
        raise RswtError(f"{text}: has no {HEADER}. Name the folder to which a built benchmark was uploaded.")
    header = read_json(folder / HEADER)
    found = header.get("id") if isinstance(header, dict) else None
    if expected and found != expected:
        raise RswtError(f"{text}: holds the benchmark {found}, not {expected}. Check the revision.")
    if address.revision != commit:
        pinned = "/".join(filter(None, [f"{SCHEME}{address.repository}@{commit}", address.folder]))
        log.warning(f"{place} can change. To get this very benchmark again, use {pinned}#{found}")
    return folder
