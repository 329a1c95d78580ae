"""The ROC curve of a board's ranking metric: which classes it compares, and its points."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rswt_bench.benchmark.items import FORK_REAL, FORK_SWAPPED, Cls
from rswt_bench.results.ranking import Board
from rswt_bench.stats.metrics import METRICS

from .names import CLASS_NAMES, metric_name

Scores = NDArray[np.float64]


class RocClasses(NamedTuple):
    """The classes on either side of the curve, and a `caption` that also names those left out."""

    spliced: list[Cls]
    real: list[Cls]
    caption: str


def roc_classes(board: Board) -> RocClasses:
    metric, present = METRICS[board.metric], {label.cls for label in board.labels}
    spliced = [cls for cls in (*metric.positives, FORK_SWAPPED) if cls in present]
    real = [cls for cls in (*metric.negatives, FORK_REAL) if cls in present]
    caption = f"The classes of {metric_name(board.metric)}. Caught: {_names(spliced)}. False alarms: {_names(real)}."
    if left_out := sorted(present.difference(spliced, real)):
        caption += f" Left out: {_names(left_out)}."
    return RocClasses(spliced, real, caption)


def roc_points(spliced: Scores, real: Scores) -> tuple[Scores, Scores]:
    """The shares of real and of spliced items at or above each score, from (0, 0) to (1, 1)."""
    thresholds = np.unique(np.concatenate([spliced, real]))[::-1]

    def reaching(scores: Scores) -> Scores:
        return np.append(0.0, 1 - np.sort(scores).searchsorted(thresholds) / len(scores))

    return reaching(real), reaching(spliced)


def _names(classes: Iterable[Cls]) -> str:
    return ", ".join(CLASS_NAMES[cls] for cls in classes)
