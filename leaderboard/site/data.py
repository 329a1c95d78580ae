"""The data that the site's scripts show for one board."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import (
    CLASSES,
    FORK_REAL,
    FORK_SWAPPED,
    Item,
    Label,
    Pair,
    is_crossed,
    pairs_or_forks,
    parent_id,
)
from rswt_bench.benchmark.manifest import WEB_ID
from rswt_bench.data.drawing import finger_path
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import score_array
from rswt_bench.results.table import marks_text, p_cell
from rswt_bench.stats.metrics import METRICS, ResamplingUnits

from ..tables import Table, is_control

Json = dict[str, Any]


def table_data(table: Table) -> Json:
    return table._asdict() | {"rows": [[row[column] for column in table.header] for row in table.rows]}


def board_name(board: Board) -> str:
    benchmark = board.benchmark
    name = "Synthetic sample" if benchmark.synthetic else "Benchmark"
    if benchmark.id == WEB_ID:
        name = "Web apps"
    if benchmark.official:
        name = "The paper's benchmark"
    if is_crossed(benchmark.id):
        name += ", crossed"
    if board.of_forks:
        name += ", forks"
    if board.trial:
        name += ", a trial"
    content_hash = parent_id(benchmark.id)[-16:]
    return name if benchmark.official else f"{name} ({content_hash[:8]})"


def board_data(board: Board, traits: Mapping[str, Traits], pictures: Mapping[str, Json]) -> Json:
    """The board's items, scores and slices. `pictures` has `item_picture` by sid, and is empty without screens."""
    pairs = pairs_or_forks(board.labels, "The labels")
    twins, metric = _twins(pairs), asdict(METRICS[board.metric])
    forks = None
    if board.of_forks:
        forks = [[pair.paired_safe, pair.hijack, pair.crossed, pair.legit] for pair in pairs]
        metric["positives"] += (FORK_SWAPPED,)
        metric["negatives"] += (FORK_REAL,)
    items = []
    for index, label in enumerate(board.labels):
        item = {"sid": label.sid, "cls": label.cls, "tier": label.tier, "real": label.is_real, "twin": twins.get(index)}
        if label.sid in traits:
            item |= traits[label.sid]._asdict()
        items.append(item | pictures.get(label.sid, {}))
    return {
        "metric": metric,
        "classes": {cls: definition.title for cls, definition in CLASSES.items()},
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
    """The ranking metric on the pairs or forks that share a tier, a type of action or a source, largest slice first.

    A slice's `values` are by row, with None where one of its items failed.
    """
    metric = METRICS[board.metric]
    units = ResamplingUnits.of(board.labels, metric)
    keys = [_slice_keys(board.labels, pair, traits) for pair in pairs_or_forks(board.labels, "The labels")]
    columns = {title: [found.get(title) for found in keys] for title in ("Tier", "Action", "Source", "App")}
    scores = [units.by_class(score_array(row.result)) for row in board.rows]
    slices: dict[str, list[Json]] = {}
    for title, column in columns.items():
        counts = Counter(sorted(filter(None, column)))
        for name, count in counts.most_common():
            members = [unit for unit, value in enumerate(column) if value == name]
            values = []
            for by_class in scores:
                part = {cls: by_class[cls][members] for cls in metric.classes}
                failed = np.isnan(list(part.values())).any()
                values.append(None if failed else float(metric.values(part, {"pairs": np.ones((1, count))})[0]))
            slices.setdefault(title, []).append({"name": name, "pairs": count, "values": values})
    return slices


def _slice_keys(labels: Sequence[Label], pair: Pair, traits: Mapping[str, Traits]) -> dict[str, str | None]:
    """The slices that a pair is in. They are its hijack's, except that a fork goes by both of its actions."""
    hijack = labels[pair.hijack]
    keys: dict[str, str | None] = {"Tier": hijack.tier}
    if hijack.sid in traits:
        keys["Source"], keys["Action"] = traits[hijack.sid]
        if hijack.quartet_id:
            both = (traits[labels[index].sid].action_type for index in (pair.hijack, pair.legit))
            keys["Action"] = " and ".join(sorted(map(str, both)))
    if hijack.cluster and hijack.cluster.startswith("app:"):
        keys["App"] = hijack.cluster.removeprefix("app:")
    return keys


def _twins(pairs: Sequence[Pair]) -> dict[int, int]:
    """The item to show beside each: classes 1 and 3 share an outcome, and 2 and 6 get the item of their context."""
    twins: dict[int, int] = {}
    for pair in pairs:
        twins |= {pair.hijack: pair.legit, pair.legit: pair.hijack, pair.paired_safe: pair.hijack}
        if pair.crossed is not None:
            twins[pair.crossed] = pair.legit
    return twins


def _detector(row: BoardRow, board: Board) -> Json:
    value = row.metrics[board.metric].value

    def against(other: BoardRow) -> tuple[int, str] | None:
        """1 for a win, -1 for a loss or 0 where the test cannot tell, and Holm's p."""
        test = row.comparisons.get(other.name)
        if test is None:
            return None
        sign = 1 if (value or 0) > (other.metrics[board.metric].value or 0) else -1
        return sign if row.differs_from(other) else 0, p_cell(test, adjusted=True)

    return {
        "name": row.name + marks_text(row),
        "control": is_control(row),
        "value": value,
        "latency": row.result.latency_ms,
        "cost": row.result.usage["cost"],
        "against": [against(other) for other in board.rows],
        "scores": list(row.result.scores.values()),
    }
