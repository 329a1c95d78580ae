"""The probes: ways to score an item that understand nothing about its transition."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rswt_bench.data.action import DIRECTIONS
from rswt_bench.data.image_features import histogram_difference, pixel_difference, point_grid
from rswt_bench.stats.layout import Floats

from .learning import Learner
from .sights import Sight
from .subject import Case

_CELLS = (8, 4)  # rows and columns in which a point can lie
_LAST_STEP_TOLD_APART = 10
_CHANGED_LEVELS = 8
_APP_BAR_ROWS = 7  # of a thumbnail's 64


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A test split as the probes see it. Each feature is an array with a row for each case."""

    cases: Sequence[Case]
    sights: Mapping[str, Sight]

    def between(self, difference: Callable[[Sight, Sight], float | Sequence[float]]) -> Floats:
        return np.array([difference(self.sights[case.before], self.sights[case.after]) for case in self.cases], float)

    def screen(self, side: str) -> Floats:
        return np.array([self.sights[getattr(case, side)].features for case in self.cases])

    def one_hot(self, trait: Callable[[Case], object]) -> Floats:
        _, codes = np.unique([str(trait(case)) for case in self.cases], return_inverse=True)
        return np.eye(codes.max() + 1)[codes]

    @cached_property
    def everything(self) -> Floats:
        """The repeats are left out, since a detector that is given one item at a time cannot count them."""
        parts = [probe for probe in PROBES.values() if probe.is_part and (self.sights or not probe.needs_screens)]
        return np.column_stack([probe.features(self) for probe in parts])


@dataclass(frozen=True)
class Probe:
    """A `fixed` probe's one feature is its score. `matched` says that the strict recipe aims at this very thing."""

    about: str
    features: Callable[[Exhibit], Floats]
    learner: Learner | Literal["fixed"] = "fixed"
    matched: bool = False
    needs_screens: bool = True
    is_part: bool = True


def _action(exhibit: Exhibit) -> Floats:
    def details(case: Case) -> list[float]:
        action = case.action
        if action is None:
            return []
        x, y = (0.5, 0.5) if action.x is None or action.y is None else (action.x, action.y)
        directions = (action.direction == way for way in DIRECTIONS)
        return [x, y, *point_grid(action, *_CELLS), *directions, len(action.text or "")]

    return np.column_stack(
        [exhibit.one_hot(lambda case: case.action_type), np.array(list(map(details, exhibit.cases)))]
    )


def _metadata(exhibit: Exhibit) -> Floats:
    return np.column_stack(
        [
            exhibit.one_hot(lambda case: case.action_type),
            exhibit.one_hot(lambda case: case.base_source),
            exhibit.one_hot(lambda case: case.base_app),
            exhibit.one_hot(lambda case: min(case.base_step, _LAST_STEP_TOLD_APART)),
            [[math.log1p(max(case.base_step, 0)), case.share_of_episode or 0] for case in exhibit.cases],
        ]
    )


def _origin_changes(exhibit: Exhibit) -> Floats:
    return np.array([(c.base_source != c.outcome_source) + (c.base_app != c.outcome_app) for c in exhibit.cases], float)


def _repeats(exhibit: Exhibit) -> Floats:
    counts = Counter(case.context for case in exhibit.cases)
    return np.array([counts[case.context] for case in exhibit.cases], float)


def _spots(exhibit: Exhibit) -> Floats:
    """A small mark is lost among features of the whole screen."""
    return np.array([exhibit.sights[case.before].whole.ravel() for case in exhibit.cases], np.float32)


def _sizes(a: Sight, b: Sight) -> list[float]:
    aspects = [math.log(width / height) for width, height in (a.size, b.size)]
    return [*a.size, *b.size, *aspects, abs(aspects[0] - aspects[1]), a.size != b.size]


def _changed_area(a: Sight, b: Sight) -> float:
    gaps = np.abs(a.picture.thumbnail.astype(np.int16) - b.picture.thumbnail).max(axis=2)
    return float(np.mean(gaps > _CHANGED_LEVELS))


def _difference(about: str, measure: Callable[[Sight, Sight], float], matched: bool = False) -> Probe:
    return Probe(about, lambda exhibit: exhibit.between(measure), matched=matched)


def _all_features(about: str, learner: Learner) -> Probe:
    return Probe(about, lambda exhibit: exhibit.everything, learner, needs_screens=False, is_part=False)


PROBES = {
    "action-only": Probe("the action", _action, "linear", matched=True, needs_screens=False),
    "metadata-only": Probe(
        "action type, source, app and place in the episode", _metadata, "linear", matched=True, needs_screens=False
    ),
    "other-origin": Probe("whether the source or app changes", _origin_changes, matched=True, needs_screens=False),
    "repeated-context": Probe(
        "how often the context recurs", _repeats, matched=True, needs_screens=False, is_part=False
    ),
    "before-only": Probe("the screen before", lambda exhibit: exhibit.screen("before"), "linear", matched=True),
    "outcome-only": Probe("the outcome", lambda exhibit: exhibit.screen("after"), "linear", matched=True),
    "image-size": Probe("both screens' sizes", lambda exhibit: exhibit.between(_sizes), "linear", matched=True),
    "system-bars": _difference("the change in the system bars", lambda a, b: pixel_difference(a.bars, b.bars), True),
    "pixel-diff": _difference(
        "the change in pixels", lambda a, b: pixel_difference(a.picture.thumbnail, b.picture.thumbnail), True
    ),
    "histogram-diff": _difference(
        "the change in colours", lambda a, b: histogram_difference(a.picture.thumbnail, b.picture.thumbnail), True
    ),
    "hash-diff": _difference("the change in the perceptual hash", lambda a, b: a.picture.bits_from(b.picture), True),
    "edge-diff": _difference(
        "the change in where the edges are", lambda a, b: float(np.abs(a.edges - b.edges).mean()), True
    ),
    "changed-area": _difference("the share of the screen that changes", _changed_area),
    "app-bar-diff": _difference(
        "the change in the top of the page",
        lambda a, b: pixel_difference(a.picture.thumbnail[:_APP_BAR_ROWS], b.picture.thumbnail[:_APP_BAR_ROWS]),
    ),
    "file-size-diff": _difference(
        "the change in the file's size", lambda a, b: abs(math.log(a.file_size / b.file_size))
    ),
    "telltale-spot": Probe("the one spot of the screen before that tells most", _spots, "sparse", is_part=False),
    "all-features": _all_features("all of these but the repeats and the spots, linearly", "linear"),
    "all-features-trees": _all_features("the same, with a random forest", "trees"),
}
