"""What an audit examines: the items of a benchmark folder or a manifest, and features of their screens."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import HIJACK, LEGIT, SPLITS, Item, Label, Shown, SplitName, in_whole_pairs, uncrossed
from rswt_bench.benchmark.kinds import Kind, kind_of
from rswt_bench.benchmark.manifest import ManifestRow, read_manifest
from rswt_bench.benchmark.storage import HEADER, Split, read_unchecked, screen_names
from rswt_bench.data.image_features import ImageSignature, colour_histogram, system_bars, thumbnail, without_bars
from rswt_bench.data.images import UnusableScreen, decode, pixel_hash
from rswt_bench.utils.errors import validating
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

from ..config import ScreenNormalization

_TRAIN_MANIFEST = "rswt_bench_train.jsonl"


@dataclass(frozen=True)
class AuditItem(Shown):
    """An item, as far as it is known. A manifest gives only the action's type."""

    action_type: str | None
    base_step: int
    share_of_episode: float | None
    base_source: str
    outcome_source: str
    base_app: str | None
    outcome_app: str | None

    @classmethod
    def of_item(cls, item: Item) -> Self:
        known = {name: value for name, value in vars(item).items() if name != "outcome_step"}
        return cls(**known, action_type=item.action.action_type, share_of_episode=None)

    @classmethod
    def of_row(cls, row: ManifestRow) -> Self:
        step = row.base.transition_id.rpartition("/")[2]
        return cls(
            **row.label.label_fields(),
            before=row.base.transition_id,
            action_type=row.base_action,
            action=None,
            after=row.obs.transition_id,
            base_step=int(step[:9]) if step.isdecimal() else 0,
            share_of_episode=None if row.step_frac is None else min(max(row.step_frac, 0), 1),
            base_source=row.base.source,
            outcome_source=row.obs.source,
            base_app=row.base_app,
            outcome_app=row.donor_app or row.base_app,
        )


@dataclass(frozen=True)
class AuditInput:
    """A benchmark folder or a manifest, in one shape. A manifest has no `splits`, and so no screens.

    `is_release` marks the paper's own items, whose authors promise less than a build does. The probes score `split`.
    """

    id: str
    test: Sequence[AuditItem]
    validation: Sequence[AuditItem]
    train: Sequence[AuditItem]
    is_release: bool
    splits: dict[SplitName, Split] = field(default_factory=dict)
    header: dict[str, Any] = field(default_factory=dict)
    normalization: ScreenNormalization | None = None
    split: SplitName = "test"

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a benchmark folder, or a test manifest together with the training manifest beside it."""
        if path.name == HEADER:
            path = path.parent
        if not path.is_file():
            header, test_split, train_split, validation_split = read_unchecked(path)
            return cls.of_splits(header, {"test": test_split, "validation": validation_split, "train": train_split})
        manifest, train_path = read_manifest(path), path.with_name(_TRAIN_MANIFEST)
        test = [AuditItem.of_row(row) for row in manifest.rows]
        train = [AuditItem.of_row(row) for row in read_manifest(train_path).rows] if train_path.is_file() else []
        return cls(manifest.id, test, validation=(), train=train, is_release=True)

    @classmethod
    def of_splits(cls, header: dict[str, Any], splits: dict[SplitName, Split]) -> Self:
        recipe = header.get("recipe")
        screens = recipe.get("screens") if isinstance(recipe, dict) else None
        with validating(splits["test"].folder.parent / HEADER, "Build the benchmark again."):
            normalization = ScreenNormalization.model_validate(screens) if screens else None
        test, validation, train = ([AuditItem.of_item(item) for item in splits[name].items] for name in SPLITS)
        return cls(str(header.get("id")), test, validation, train, "release" in header, splits, header, normalization)

    @property
    def items(self) -> list[AuditItem]:
        return [*self.test, *self.validation, *self.train]

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.test, "The test split")

    @cached_property
    def probed(self) -> Sequence[AuditItem]:
        """The items that the probes score."""
        if self.split == "train":
            return self.train if self.kind.same_screens else in_whole_pairs(self.train)
        return self.test if self.split == "test" else self.validation

    @cached_property
    def probe_training(self) -> Sequence[AuditItem]:
        """The items that the probes learn from besides the other folds: a training split of forks.

        A training split of pairs is not matched or crossed as its test split is, so it would teach other shortcuts.
        """
        return self.train if self.kind.same_screens and self.split != "train" else ()


def units_in_words(test: Sequence[Label]) -> str:
    """The number of a test split's pairs or other units. Crossing adds none."""
    kind = kind_of(uncrossed(test))
    return f"{len(kind.units):,} {kind.unit_name}"


class ScreenFeatures:
    """What the probes see of one stored screen. `signature`, `edges` and `vector` leave out the system bars."""

    def __init__(self, image: Image.Image, file_size: int) -> None:
        self.size, self.file_size = image.size, file_size
        self.signature = ImageSignature.of(image)
        self.whole = thumbnail(image)  # (64, 32, 3)
        self.bars = system_bars(image)  # (24, 128, 3)
        grey = thumbnail(without_bars(image).convert("L"), 96, 192).astype(np.float32)
        # (16, 8): the mean gradient in each block
        self.edges = np.hypot(*np.gradient(grey)).reshape(16, 12, 8, 12).mean(axis=(1, 3))
        # (224,): colour, contrast and edges in 8 x 4 blocks, then a colour histogram
        blocks = self.signature.thumbnail.reshape(8, 8, 4, 8, 3)
        colour = blocks.mean(axis=(1, 3))
        contrast = blocks.mean(axis=4).std(axis=(1, 3))
        coarse_edges = self.edges.reshape(8, 2, 4, 2).mean(axis=(1, 3))
        parts = [colour, contrast, coarse_edges, colour_histogram(self.signature.thumbnail)]
        self.vector = np.concatenate([part.ravel() for part in parts], dtype=np.float32)


class AuditScreens:
    """The features of the probes' screens and of all donors, by pixel hash, and the files that failed a check.

    Without `every_file`, only the screens whose features are needed are checked. A manifest has none.
    """

    def __init__(self, audited: AuditInput, every_file: bool) -> None:
        self.features: dict[str, ScreenFeatures] = {}
        self.damaged: list[Path] = []
        self.not_normalized: list[Path] = []
        self._normalization = audited.normalization
        # The file that gives each screen its features. If two splits hold the screen, it is the probed split's.
        self._needed: dict[str, Path] = {}
        paths: set[Path] = set()
        for name, split in sorted(audited.splits.items(), key=lambda entry: entry[0] == audited.split):
            screens = screen_names(split.items)
            paths.update(map(split.screen_path, screens))
            if name != audited.split and not (name == "train" and audited.probe_training):
                screens = [item.after for item in split.items if item.cls in (HIJACK, LEGIT)]
            self._needed |= {screen: split.screen_path(screen) for screen in screens}
        self._unchecked = {path for path in paths if every_file or path.stem in self._needed}
        self.count = len(self._unchecked)

    def add(self, path: Path, image: Image.Image) -> None:
        """Check and measure the screen in a file, from an image that is known to match the file's name."""
        if path not in self._unchecked:
            return
        self._unchecked.remove(path)
        if self._normalization and self._normalization.applied_to(image) != image:
            self.not_normalized.append(path)
        if self._needed.get(path.stem) == path:
            self.features[path.stem] = ScreenFeatures(image, path.stat().st_size)

    def read_rest(self, workers: int | None = None) -> None:
        """Open each file whose screen has not been added."""
        paths = sorted(self._unchecked)
        list(progress(prefetch_map(self._read, paths, workers), "Auditing screens", len(paths)))

    def _read(self, path: Path) -> None:
        try:
            image = decode(path, path)
        except UnusableScreen:
            self.damaged.append(path)
            return
        if pixel_hash(image) != path.stem:
            self.damaged.append(path)
        self.add(path, image)
