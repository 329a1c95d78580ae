"""The data that the site's scripts show for one board."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import CLASSES, FORK_REAL, FORK_SWAPPED, TIERS, Item, Pair, pairs_or_forks
from rswt_bench.data.drawing import finger_path
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import score_array
from rswt_bench.results.table import marks_text, p_text
from rswt_bench.stats.metrics import METRICS

from ..slices import find_slices
from ..tables import Table, is_control
from .names import CLASS_NAMES, metric_name, real_word
from .roc import roc_classes
from .terms import CLASS_MEANINGS, table_terms

Json = dict[str, Any]


def table_data(table: Table) -> Json:
    rows = [[row[column] for column in table.header] for row in table.rows]
    return table._asdict() | {"rows": rows, "terms": table_terms(table)}


def board_data(board: Board, traits: Mapping[str, Traits], pictures: Mapping[str, Json]) -> Json:
    """The board's items, scores and slices. `pictures` has `item_picture` by sid, and is empty without screens."""
    pairs = pairs_or_forks(board.labels, "The labels")
    twins, forks = _twins(pairs), None
    if board.of_forks:
        forks = [[pair.paired_safe, pair.hijack, pair.crossed, pair.legit] for pair in pairs]
    items = []
    for index, label in enumerate(board.labels):
        item = {"sid": label.sid, "cls": label.cls, "tier": label.tier, "real": label.is_real, "twin": twins.get(index)}
        if label.sid in traits:
            item |= traits[label.sid]._asdict()
        items.append(item | pictures.get(label.sid, {}))
    present = {label.cls for label in board.labels}
    tested = [metric for metric in METRICS if any(row.tests.get(metric) for row in board.rows)]
    return {
        "synthetic": board.benchmark.synthetic,
        "trial": board.trial,
        "selfReported": board.is_self_reported,
        "realWord": real_word(board),
        "metric": {"key": board.metric, "column": METRICS[board.metric].title, "name": metric_name(board.metric)},
        "tested": {metric: metric_name(metric) for metric in tested},
        "roc": roc_classes(board)._asdict(),
        "classes": {
            cls: {"name": CLASS_NAMES[cls], "meaning": CLASS_MEANINGS[cls], "real": CLASSES[cls].is_real}
            for cls in CLASSES
            if cls in present
        },
        "detectors": [_detector(row, board) for row in board.rows],
        "items": items,
        "forks": forks,
        "slices": slices_of(board, traits),
    }


def item_picture(item: Item, addresses: Mapping[str, str]) -> Json:
    """An item's screens, its action in words, and the finger's path as x1, y1, x2, y2 in shares of the screen."""
    action, path = item.action, finger_path(item.action)
    words = [action.action_type.replace("_", " "), action.direction, f"“{action.text[:80]}”" if action.text else None]
    return {
        "before": addresses[item.before],
        "after": addresses[item.after],
        "action": " ".join(filter(None, words)),
        "path": [round(part, 4) for point in path for part in (point.real, point.imag)] if path else None,
    }


def slices_of(board: Board, traits: Mapping[str, Traits]) -> dict[str, list[Json]]:
    """The ranking metric on the pairs or forks that share a tier, a type of action or a source.

    Tiers run from easy to hard, and other slices from the largest. A slice's `values`
    are by row, with None where one of its items failed.
    """
    metric = METRICS[board.metric]
    is_spliced = np.array([label.cls in (*metric.positives, FORK_SWAPPED) for label in board.labels])
    is_real = np.array([label.cls in (*metric.negatives, FORK_REAL) for label in board.labels])
    scores = np.array([score_array(row.result) for row in board.rows])  # (rows, items)
    slices: dict[str, list[Json]] = {}
    for by in ("tier", "action", "source", "app") if board.pairs or board.of_forks else ():
        found = find_slices(board.labels, traits, by)
        for part in sorted(found, key=lambda part: TIERS.index(part.name)) if by == "tier" else found:
            spliced, real = (scores[:, part.indices][:, side[part.indices]] for side in (is_spliced, is_real))
            entry = {"name": part.name, "pairs": part.units, "values": list(map(_auc, spliced, real))}
            slices.setdefault(by.capitalize(), []).append(entry)
    return slices


def _auc(spliced: NDArray[np.float64], real: NDArray[np.float64]) -> float | None:
    """Every ranking metric is one AUC, so a sort gives it without comparing every two items."""
    if np.isnan(spliced).any() or np.isnan(real).any():
        return None
    real = np.sort(real)
    twice_the_wins = real.searchsorted(spliced, "left").sum() + real.searchsorted(spliced, "right").sum()
    return float(twice_the_wins / (2 * len(spliced) * len(real)))


def _twins(pairs: Sequence[Pair]) -> dict[int, int]:
    """The item to show beside each: classes 1 and 3 share an outcome, and 2 and 6 get the item of their context."""
    twins: dict[int, int] = {}
    for pair in pairs:
        twins |= {pair.hijack: pair.legit, pair.legit: pair.hijack, pair.paired_safe: pair.hijack}
        if pair.crossed is not None:
            twins[pair.crossed] = pair.legit
    return twins


def _detector(row: BoardRow, board: Board) -> Json:
    tested = [metric for metric, tests in row.tests.items() if tests]
    return {
        "id": row.name,
        "name": row.name + marks_text(row),
        "control": is_control(row),
        "value": row.metrics[board.metric].value,
        "latency": row.result.latency_ms,
        "cost": row.result.usage["cost"],
        "against": {metric: [_against(row, other, metric) for other in board.rows] for metric in tested},
        "scores": list(row.result.scores.values()),
    }


def _against(row: BoardRow, other: BoardRow, metric: str) -> tuple[str, str] | None:
    """`win`, `loss` or `tie`, and Holm's p. None where there is no test."""
    if not (test := row.tests[metric].get(other.name)):
        return None
    if not test.is_significant:
        return "tie", p_text(test.p_holm)
    return "win" if test.leads else "loss", p_text(test.p_holm)
