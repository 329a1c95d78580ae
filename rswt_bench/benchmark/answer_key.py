"""A benchmark's answer key: all that is needed to turn scores into metrics, with no screens.

A table of labels stores one beside a board's results, so that they can be verified without the benchmark.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..utils.errors import RswtError, UsageError
from ..utils.files import StoredFormat, digest, json_with_one_entry_a_line, write_text
from .items import Label, SplitName, is_crossed_as_named, parent_id, plain_labels, uncrossed
from .manifest import OFFICIAL_ID, read_test_manifest
from .storage import HEADER, About, Benchmark, as_benchmark, open_benchmark, size_name

LABELS_FORMAT = StoredFormat("rswt-labels")


class Traits(NamedTuple):
    """The facts about an item's context that the site slices a board by. `size` is "phone" or "desktop"."""

    source: str
    action_type: str | None
    size: str | None = None


@dataclass(frozen=True)
class AnswerKey:
    """One split's labels, with each item's `traits` by sid.

    `inputs_sha256` is a hash of the screens and actions of an official folder, whose id does not cover them.
    """

    id: str
    synthetic: bool
    labels: tuple[Label, ...]
    inputs_sha256: str | None = None
    traits: Mapping[str, Traits] = field(default_factory=dict, hash=False)
    about: About = field(default_factory=About)

    def for_parent(self) -> "AnswerKey":
        return replace(self, id=parent_id(self.id), labels=tuple(uncrossed(self.labels)))


def key_of(benchmark: Benchmark) -> AnswerKey:
    items = benchmark.test.items
    try:
        sizes = {name: size_name(size) for name, size in benchmark.test.before_sizes.items()}
    except RswtError:
        # Scores can be imported and ranked without the screens.
        sizes = {}
    official = parent_id(benchmark.id) == OFFICIAL_ID
    inputs = digest({item.sid: item.input_key for item in uncrossed(items)}) if official else None
    traits = {item.sid: Traits(item.base_source, item.action.action_type, sizes.get(item.before)) for item in items}
    return AnswerKey(benchmark.id, benchmark.synthetic, items, inputs, traits, benchmark.about)


def read_key(path: Path, split: SplitName = "test") -> AnswerKey:
    """The key of a benchmark folder's split, or of a manifest in the format of the paper's release."""
    if path.name == HEADER:
        path = path.parent
    if not path.is_file():
        return key_of(as_benchmark(open_benchmark(path), split))
    if split != "test":
        raise UsageError(f"{path}: is a manifest, which has only a test split. Give the benchmark's folder.")
    manifest = read_test_manifest(path)
    traits = {row.sid: Traits(row.base.source, row.base_action) for row in manifest.rows}
    about = About.of({}, manifest.id)
    return AnswerKey(manifest.id, synthetic=False, labels=manifest.labels, traits=traits, about=about)


@dataclass(frozen=True)
class _LabelRow(Label):
    source: str
    action_type: str | None
    size: str | None = None


class _LabelTable(BaseModel):
    benchmark: str
    synthetic: bool
    inputs_sha256: str | None
    about: About | None = None
    labels: list[_LabelRow]


def write_labels(key: AnswerKey, folder: Path) -> Path:
    """Write a benchmark's table of labels in `folder`, and return its path."""
    fields: dict[str, Any] = {"benchmark": key.id, "synthetic": key.synthetic, "inputs_sha256": key.inputs_sha256}
    if key.about != About():
        fields["about"] = key.about.model_dump()
    fields["labels"] = [label.label_fields() | key.traits[label.sid]._asdict() for label in plain_labels(key.labels)]
    path = folder / f"labels-{key.id}.json"
    write_text(path, json_with_one_entry_a_line(LABELS_FORMAT.header | fields))
    return path


def parse_labels(document: Any, path: Path) -> AnswerKey:
    fix = "Write it again with rswt leaderboard --bench FOLDER --write-labels."
    table = LABELS_FORMAT.parse(document, path, _LabelTable, fix)
    labels = plain_labels(table.labels)
    if not is_crossed_as_named(table.benchmark, labels):
        raise RswtError(f"{path}: its crossed items are not those of the benchmark {table.benchmark}. {fix}")
    traits = {row.sid: Traits(row.source, row.action_type, row.size) for row in table.labels}
    about = About.of(document, table.benchmark)
    return AnswerKey(table.benchmark, table.synthetic, labels, table.inputs_sha256, traits, about)
