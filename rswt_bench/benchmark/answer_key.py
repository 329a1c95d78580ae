"""A benchmark's answer key: all that is needed to turn scores into metrics, with no screens."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ..utils.files import digest
from .items import Label, parent_id, uncrossed
from .manifest import OFFICIAL_ID, read_test_manifest
from .storage import HEADER, Benchmark, open_benchmark


class Traits(NamedTuple):
    """The facts about an item's context that the site slices a board by."""

    source: str
    action_type: str | None


@dataclass(frozen=True)
class AnswerKey:
    """A test split's labels, with each item's `traits` by sid.

    `inputs_sha256` is a hash of the screens and actions of an official folder, whose id does not cover them.
    """

    id: str
    synthetic: bool
    labels: tuple[Label, ...]
    inputs_sha256: str | None = None
    traits: Mapping[str, Traits] = field(default_factory=dict, hash=False)

    def for_parent(self) -> "AnswerKey":
        return replace(self, id=parent_id(self.id), labels=tuple(uncrossed(self.labels)))


def key_of(benchmark: Benchmark) -> AnswerKey:
    items = benchmark.test.items
    official = parent_id(benchmark.id) == OFFICIAL_ID
    inputs = digest({item.sid: item.input_key for item in uncrossed(items)}) if official else None
    traits = {item.sid: Traits(item.base_source, item.action.action_type) for item in items}
    return AnswerKey(benchmark.id, benchmark.synthetic, labels=items, inputs_sha256=inputs, traits=traits)


def read_key(path: Path) -> AnswerKey:
    """The key of a benchmark folder, or of a manifest in the format of the paper's release."""
    if path.name == HEADER:
        path = path.parent
    if not path.is_file():
        return key_of(open_benchmark(path))
    manifest = read_test_manifest(path)
    traits = {row.sid: Traits(row.base.source, row.base_action) for row in manifest.rows}
    return AnswerKey(manifest.id, synthetic=False, labels=manifest.labels, traits=traits)
