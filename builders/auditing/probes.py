"""The probes: cheap ways to score an item without understanding its transition. To add one, extend `PROBES`."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rswt_bench.data.action import DIRECTIONS, Action
from rswt_bench.data.image_features import histogram_difference, pixel_difference, point_grid
from rswt_bench.stats.metrics import Floats

from .inputs import AuditItem, ScreenFeatures

_GRID = (8, 4)  # rows and columns in which an action's point can lie
_LAST_DISTINCT_STEP = 10
_CHANGED_LEVELS = 8
_APP_BAR_ROWS = 7  # of a thumbnail's 64

# A logistic regression on all features, one on the best single feature, or a random forest.
Learner = Literal["linear", "sparse", "trees"]


@dataclass(frozen=True)
class Probe:
    """A way to score items. `features` gives (items, features) for the `learner`, or without one the scores (items,).

    `matched` says that the strict recipe balances what it sees, and `combined` that the all-features probes use it.
    """

    sees: str
    features: Callable[["ProbeInputs"], Floats]
    learner: Learner | None = None
    matched: bool = False
    needs_screens: bool = True
    combined: bool = True


@dataclass(frozen=True, eq=False)
class ProbeInputs:
    """A test split as the probes see it. `screens` is by pixel hash, and is empty unless every screen was read."""

    items: Sequence[AuditItem]
    screens: Mapping[str, ScreenFeatures]
    _computed: dict[Probe, Floats] = field(default_factory=dict)

    def features(self, probe: Probe) -> Floats:
        if probe not in self._computed:
            self._computed[probe] = probe.features(self)
        return self._computed[probe]


def _per_item(measure: Callable[[ScreenFeatures, ScreenFeatures], object]) -> Callable[[ProbeInputs], Floats]:
    """A probe's `features`, from a measure of one item's screen before and outcome."""
    return lambda inputs: np.array(
        [measure(inputs.screens[item.before], inputs.screens[item.after]) for item in inputs.items], dtype=float
    )


def _one_hot(values: Sequence[object]) -> Floats:
    names, codes = np.unique([str(value) for value in values], return_inverse=True)
    return np.eye(len(names))[codes]


def _action_details(action: Action | None) -> list[float]:
    if action is None:
        return []
    x, y = (0.5, 0.5) if action.x is None or action.y is None else (action.x, action.y)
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
    return np.column_stack([inputs.features(probe) for probe in available if probe.combined])


def _sizes(a: ScreenFeatures, b: ScreenFeatures) -> list[float]:
    aspects = [math.log(width / height) for width, height in (a.size, b.size)]
    return [*a.size, *b.size, *aspects, abs(aspects[0] - aspects[1]), a.size != b.size]


def _changed_area(a: ScreenFeatures, b: ScreenFeatures) -> float:
    gaps = np.abs(a.signature.thumbnail.astype(np.int16) - b.signature.thumbnail).max(axis=2)
    return float(np.mean(gaps > _CHANGED_LEVELS))


def _app_bar_difference(a: ScreenFeatures, b: ScreenFeatures) -> float:
    return pixel_difference(a.signature.thumbnail[:_APP_BAR_ROWS], b.signature.thumbnail[:_APP_BAR_ROWS])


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
        "the change in pixels",
        _per_item(lambda a, b: pixel_difference(a.signature.thumbnail, b.signature.thumbnail)),
        matched=True,
    ),
    "histogram-diff": Probe(
        "the change in colours",
        _per_item(lambda a, b: histogram_difference(a.signature.thumbnail, b.signature.thumbnail)),
        matched=True,
    ),
    "hash-diff": Probe(
        "the change in the perceptual hash", _per_item(lambda a, b: a.signature.bits_from(b.signature)), matched=True
    ),
    "edge-diff": Probe("the change in edges", _per_item(lambda a, b: np.abs(a.edges - b.edges).mean()), matched=True),
    "changed-area": Probe("the share of the screen that changes", _per_item(_changed_area)),
    "app-bar-diff": Probe("the change in the top of the page", _per_item(_app_bar_difference)),
    "file-size-diff": Probe(
        "the change in file size", _per_item(lambda a, b: abs(math.log(a.file_size / b.file_size)))
    ),
    "telltale-spot": Probe("the most telling spot of the screen before", _spots, "sparse", combined=False),
    "all-features": Probe("all but the repeats and spots", _combined, "linear", needs_screens=False, combined=False),
    "all-features-trees": Probe("the same, by a forest", _combined, "trees", needs_screens=False, combined=False),
}
