"""The probes: cheap ways to score an item without understanding its transition. To add one, extend `PROBES`."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self

import numpy as np

from rswt_bench.benchmark.kinds import Kind, kind_of
from rswt_bench.data.action import DIRECTIONS, Action
from rswt_bench.data.image_features import Cells, differing_cells, histogram_difference, pixel_difference, point_grid
from rswt_bench.stats.measures import Floats

from .inputs import AuditInput, AuditItem, ScreenFeatures

_GRID = (8, 4)  # rows and columns in which an action's point can lie
_LAST_DISTINCT_STEP = 10
_CHANGED_LEVELS = 8
_APP_BAR_ROWS = 7  # of a thumbnail's 64
_RADII = (2, 4, 8, 16)  # around an action's point, in sides of a square with the area of a thumbnail's cell

# A logistic regression on all features, one on the best single feature, or a random forest.
Learner = Literal["linear", "sparse", "trees"]


@dataclass(frozen=True)
class Probe:
    """A way to score items. `features` gives (items, features) for the `learner`, or without one the scores (items,).

    `matched` says that the strict recipe balances what it sees, and `combined` that the all-features probes use it.
    One that `relates_action` to the change is run where real and spliced items show the same pairs of screens.
    `title` is printed instead of a name that a detector with another measure has too.
    """

    sees: str
    features: Callable[["ProbeInputs"], Floats]
    learner: Learner | None = None
    matched: bool = False
    needs_screens: bool = True
    combined: bool = True
    relates_action: bool = False
    title: str | None = None


@dataclass(frozen=True, eq=False)
class ProbeInputs:
    """What the probes see. `items` are the test items of `kind`, and then any of `training`, which probes learn from.

    `screens` is by pixel hash, and is empty unless every screen was read.
    """

    items: Sequence[AuditItem]
    kind: Kind
    screens: Mapping[str, ScreenFeatures]
    training: Kind | None = None
    _computed: dict[Probe, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, audited: AuditInput, screens: Mapping[str, ScreenFeatures]) -> Self:
        test, train = (sorted(split, key=lambda item: item.sid) for split in (audited.probed, audited.probe_training))
        kind, items = kind_of(test), test + train
        has_every_screen = all(item.before in screens and item.after in screens for item in items)
        return cls(items, kind, screens if has_every_screen else {}, type(kind)(train) if train else None)

    def can_use(self, probe: Probe) -> bool:
        """Whether the probe is meant for this kind of benchmark."""
        return not probe.relates_action or self.kind.same_screens

    def features(self, probe: Probe) -> Floats:
        if probe not in self._computed:
            self._computed[probe] = probe.features(self)
        return self._computed[probe]


def _per_item(measure: Callable[[ScreenFeatures, ScreenFeatures], object]) -> Callable[[ProbeInputs], Floats]:
    """A probe's `features`, from a measure of one item's screen before and outcome."""

    def features(inputs: ProbeInputs) -> Floats:
        # A fork's four items have two pairs of screens.
        measured = cache(lambda before, after: measure(inputs.screens[before], inputs.screens[after]))
        return np.array([measured(item.before, item.after) for item in inputs.items], dtype=float)

    return features


def _one_hot(values: Sequence[object]) -> Floats:
    names, codes = np.unique([str(value) for value in values], return_inverse=True)
    return np.eye(len(names))[codes]


def _action_details(action: Action | None) -> list[float]:
    if action is None:
        return []
    x, y = _point(action) or (0.5, 0.5)
    directions = [action.direction == direction for direction in DIRECTIONS]
    return [x, y, *point_grid(action, *_GRID), *directions, len(action.text or "")]


def _action(inputs: ProbeInputs) -> Floats:
    types = _one_hot([item.action_type for item in inputs.items])
    return np.column_stack([types, [_action_details(item.action) for item in inputs.items]])


def _metadata(inputs: ProbeInputs) -> Floats:
    types = _one_hot([item.action_type for item in inputs.items])
    sources = _one_hot([item.base_source for item in inputs.items])
    apps = _one_hot([item.base_app for item in inputs.items])
    steps = _one_hot([min(item.base_step, _LAST_DISTINCT_STEP) for item in inputs.items])
    progress = [[math.log1p(max(item.base_step, 0)), item.share_of_episode or 0] for item in inputs.items]
    return np.column_stack([types, sources, apps, steps, progress])


def _origin_changes(inputs: ProbeInputs) -> Floats:
    changes = [(item.base_source != item.outcome_source, item.base_app != item.outcome_app) for item in inputs.items]
    return np.array([sum(changed) for changed in changes], dtype=float)


def _repeats(inputs: ProbeInputs) -> Floats:
    counts = Counter(item.context for item in inputs.items)
    return np.array([counts[item.context] for item in inputs.items], dtype=float)


def _spots(inputs: ProbeInputs) -> Floats:
    """Each colour value of the screen before's thumbnail. A small mark is lost among features of the whole screen."""
    return np.array([inputs.screens[item.before].whole.ravel() for item in inputs.items])


def _combined(inputs: ProbeInputs) -> Floats:
    available = [probe for probe in PROBES.values() if inputs.screens or not probe.needs_screens]
    return np.column_stack([inputs.features(probe) for probe in available if probe.combined and inputs.can_use(probe)])


def _sizes(a: ScreenFeatures, b: ScreenFeatures) -> list[float]:
    aspects = [math.log(width / height) for width, height in (a.size, b.size)]
    return [*a.size, *b.size, *aspects, abs(aspects[0] - aspects[1]), a.size != b.size]


def _changed_cells(a: ScreenFeatures, b: ScreenFeatures) -> Cells:
    return differing_cells(a.signature, b.signature, levels=_CHANGED_LEVELS)


def _pixel_change(a: ScreenFeatures, b: ScreenFeatures) -> float:
    return pixel_difference(a.signature.thumbnail, b.signature.thumbnail)


def _colour_change(a: ScreenFeatures, b: ScreenFeatures) -> float:
    return histogram_difference(a.signature.thumbnail, b.signature.thumbnail)


def _app_bar_difference(a: ScreenFeatures, b: ScreenFeatures) -> float:
    return pixel_difference(a.signature.thumbnail[:_APP_BAR_ROWS], b.signature.thumbnail[:_APP_BAR_ROWS])


def _change(a: ScreenFeatures, b: ScreenFeatures) -> list[float]:
    """The screen's shape, and the change in pixels, colours and layout, in 8 rows and in 4 columns."""
    changed = _changed_cells(a, b)
    bands = [*changed.reshape(8, -1).mean(axis=1), *changed.T.reshape(4, -1).mean(axis=1)]
    return [
        a.size[0] > a.size[1],
        _pixel_change(a, b),
        _colour_change(a, b),
        a.signature.bits_from(b.signature),
        *bands,
    ]


def _type_and_change(inputs: ProbeInputs) -> Floats:
    types = _one_hot([(item.action_type, item.action and item.action.direction) for item in inputs.items])
    return np.column_stack([types, _per_item(_change)(inputs)])


def _position_and_change(inputs: ProbeInputs) -> Floats:
    points = [_point(item.action) or (-1, -1) for item in inputs.items]
    return np.column_stack([points, _per_item(_change)(inputs)])


def _point(action: Action | None) -> tuple[float, float] | None:
    return None if action is None or action.x is None or action.y is None else (action.x, action.y)


def _local_change(inputs: ProbeInputs) -> Floats:
    """For each radius, how much more changed around the action's point than overall, and the same for its row."""
    features = np.zeros((len(inputs.items), len(_RADII) + 1))
    rows, columns = np.ogrid[:64, :32]
    for index, item in enumerate(inputs.items):
        if point := _point(item.action):
            before, after = inputs.screens[item.before], inputs.screens[item.after]
            # The whole screen, since a web page has controls where a phone has its bars.
            changed = np.abs(before.whole.astype(np.int16) - after.whole).max(axis=2) > _CHANGED_LEVELS
            # A cell is square on a phone, and over three times as wide as tall on a desktop.
            stretch = math.sqrt(2 * before.size[0] / before.size[1])
            distances = np.hypot((rows + 0.5 - 64 * point[1]) / stretch, (columns + 0.5 - 32 * point[0]) * stretch)
            around = [changed[distances <= max(radius, distances.min())].mean() for radius in _RADII]
            features[index] = np.array([*around, changed[min(int(64 * point[1]), 63)].mean()]) - changed.mean()
    return features


def _action_and_change(inputs: ProbeInputs) -> Floats:
    parts = ("action-type", "tap-position", "local-change")
    return np.column_stack([inputs.features(PROBES[name]) for name in parts])


# In a measure, `a` is the screen before and `b` is the outcome.
PROBES = {
    "action-only": Probe("the action", _action, "linear", matched=True, needs_screens=False),
    "metadata-only": Probe(
        "action type, source, app and place in the episode", _metadata, "linear", matched=True, needs_screens=False
    ),
    "other-origin": Probe("whether the source or app changes", _origin_changes, matched=True, needs_screens=False),
    # Not combined, since a detector that is given one item at a time cannot count repeats.
    "repeated-context": Probe(
        "how often the context recurs", _repeats, matched=True, needs_screens=False, combined=False
    ),
    "before-only": Probe("the screen before", _per_item(lambda a, b: a.vector), "linear", matched=True),
    "outcome-only": Probe("the outcome", _per_item(lambda a, b: b.vector), "linear", matched=True),
    "image-size": Probe("both screens' sizes", _per_item(_sizes), "linear", matched=True),
    "system-bars": Probe(
        "the change in the system bars", _per_item(lambda a, b: pixel_difference(a.bars, b.bars)), matched=True
    ),
    "pixel-diff": Probe(
        "the change in pixels between the system bars",
        _per_item(_pixel_change),
        matched=True,
        title="pixel-diff (no bars)",
    ),
    "histogram-diff": Probe("the change in colours", _per_item(_colour_change), matched=True),
    "hash-diff": Probe(
        "the change in the perceptual hash", _per_item(lambda a, b: a.signature.bits_from(b.signature)), matched=True
    ),
    "edge-diff": Probe("the change in edges", _per_item(lambda a, b: np.abs(a.edges - b.edges).mean()), matched=True),
    "changed-area": Probe("the share of the screen that changes", _per_item(lambda a, b: _changed_cells(a, b).mean())),
    "app-bar-diff": Probe("the change in the top of the page", _per_item(_app_bar_difference)),
    "file-size-diff": Probe(
        "the change in file size", _per_item(lambda a, b: abs(math.log(a.file_size / b.file_size)))
    ),
    "telltale-spot": Probe("the most telling spot of the screen before", _spots, "sparse", combined=False),
    "action-type": Probe("the action's type, and how much changed", _type_and_change, "trees", relates_action=True),
    "tap-position": Probe(
        "the action's point, and how much changed", _position_and_change, "trees", relates_action=True
    ),
    "local-change": Probe("the change around the action's point", _local_change, "linear", relates_action=True),
    "action-forest": Probe("the last three together", _action_and_change, "trees", combined=False, relates_action=True),
    "all-features": Probe("all but the repeats and spots", _combined, "linear", needs_screens=False, combined=False),
    "all-features-trees": Probe("the same, by a forest", _combined, "trees", needs_screens=False, combined=False),
}
