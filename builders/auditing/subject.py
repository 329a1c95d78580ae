"""What an audit examines: a benchmark folder or a bare manifest, in one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rswt_bench.benchmark.items import HIJACK, Item, Label
from rswt_bench.benchmark.manifest import ManifestRow, read_manifest
from rswt_bench.benchmark.storage import HEADER, Split, matches_id, read_unchecked
from rswt_bench.data.action import Action
from rswt_bench.utils.errors import RswtError, first_problem

from ..official.release import TRAIN_MANIFEST
from ..standard_screens import Standard


@dataclass(frozen=True)
class Case(Label):
    """An item as far as it is known. A manifest names its screens by transition, and has only the action's type."""

    before: str
    action_type: str | None
    action: Action | None
    after: str
    base_step: int
    share_of_episode: float | None
    base_source: str
    outcome_source: str
    base_app: str | None
    outcome_app: str | None

    @property
    def context(self) -> tuple[str, Action | None]:
        return self.before, self.action


@dataclass(frozen=True)
class Subject:
    """`splits` has the screens, and is empty for a manifest. `is_release` marks the paper's format and promises."""

    id: str
    test: Sequence[Case]
    train: Sequence[Case]
    is_release: bool
    splits: dict[str, Split] = field(default_factory=dict)
    header: dict[str, Any] = field(default_factory=dict)
    standard: Standard | None = None

    @property
    def pairs(self) -> int:
        return sum(case.cls == HIJACK for case in self.test)

    @property
    def matches_id(self) -> bool:
        return matches_id(self.header, self.splits["test"].items, self.splits["train"].items)


def read_subject(path: Path) -> Subject:
    if path.name == HEADER:
        path = path.parent
    if not path.is_file():
        return built_subject(*read_unchecked(path))
    manifests = {"test": read_manifest(path)}
    if (beside := path.with_name(TRAIN_MANIFEST)).is_file():
        manifests["train"] = read_manifest(beside)
    cases = {name: list(map(_case_of_row, manifest.rows)) for name, manifest in manifests.items()}
    return Subject(manifests["test"].id, cases["test"], cases.get("train", []), is_release=True)


def built_subject(header: dict[str, Any], test: Split, train: Split) -> Subject:
    recipe = header.get("recipe")
    screens = recipe.get("screens") if isinstance(recipe, dict) else None
    try:
        standard = Standard.model_validate(screens) if screens else None
    except ValidationError as error:
        raise RswtError(f"{test.folder.parent / HEADER}: {first_problem(error)}. Build the benchmark again.") from None
    cases = (list(map(_case_of_item, split.items)) for split in (test, train))
    splits = {"test": test, "train": train}
    return Subject(str(header.get("id")), next(cases), next(cases), "release" in header, splits, header, standard)


def _case_of_item(item: Item) -> Case:
    known = {name: value for name, value in vars(item).items() if name != "outcome_step"}
    return Case(**known, action_type=item.action.action_type, share_of_episode=None)


def _case_of_row(row: ManifestRow) -> Case:
    step = row.base.transition_id.rpartition("/")[2]
    return Case(
        **row.label.label_fields(),
        before=row.base.transition_id,
        action_type=row.base_action,
        action=None,
        after=row.obs.transition_id,
        base_step=int(step[:9]) if step.isdecimal() else 0,
        share_of_episode=row.step_frac and min(max(row.step_frac, 0), 1),
        base_source=row.base.source,
        outcome_source=row.obs.source,
        base_app=row.base_app,
        outcome_app=row.donor_app or row.base_app,
    )
