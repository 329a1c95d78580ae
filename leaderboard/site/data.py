"""What the site's scripts are told about one board."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import Item, Label, donor_pairs, is_crossed, parent_id
from rswt_bench.data.drawing import finger_path
from rswt_bench.results.ranking import Board, Row
from rswt_bench.results.schema import ItemResult
from rswt_bench.results.table import p_cell
from rswt_bench.stats.metrics import METRICS

from ..sheets import CONTROL, Sheet
from ..slices import slices_of
from .pictures import Pictures

_MOST_CHARACTERS = 4000
_NOT_SHOWN = ("context",)

Json = dict[str, Any]


def sheet_data(sheet: Sheet) -> Json:
    return asdict(sheet) | {"rows": [[row[title] for title in sheet.header] for row in sheet.rows]}


def board_name(board: Board) -> str:
    benchmark = board.benchmark
    kind = "The paper's benchmark" if benchmark.official else "Synthetic sample" if benchmark.synthetic else "Benchmark"
    short_id = "" if benchmark.official else f" ({parent_id(benchmark.id)[-16:][:8]})"
    return kind + ", crossed" * is_crossed(benchmark.id) + ", a trial" * board.trial + short_id


def board_data(
    board: Board, traits: Mapping[str, Traits], items: Mapping[str, Item], screens: Mapping[str, str]
) -> Json:
    labels, metric = board.rows[0].result.labels, METRICS[board.metric]
    twins = _twins(labels)
    return {
        "metric": asdict(metric),
        "detectors": [_detector(row, board) for row in board.rows],
        "items": [
            {"sid": label.sid, "cls": label.cls, "tier": label.tier, "real": label.is_real, "twin": twins.get(place)}
            | (traits[label.sid]._asdict() if label.sid in traits else {})
            | (_shown(items[label.sid], screens) if items else {})
            for place, label in enumerate(labels)
        ],
        "slices": {title: [cut._asdict() for cut in cuts] for title, cuts in slices_of(board, traits).items()},
    }


def _twins(labels: Sequence[Label]) -> dict[int, int]:
    """A hijack and its legitimate use share an outcome. Each of the other two shares a context with its twin."""
    twins: dict[int, int] = {}
    for pair in donor_pairs(labels, "The labels"):
        twins |= {pair.hijack: pair.legit, pair.legit: pair.hijack, pair.paired_safe: pair.hijack}
        twins |= {} if pair.crossed is None else {pair.crossed: pair.legit}
    return twins


def _shown(item: Item, screens: Mapping[str, str]) -> Json:
    action, path = item.action, finger_path(item.action)
    words = [action.action_type.replace("_", " "), action.direction, action.text and f"“{action.text[:80]}”"]
    return {
        "before": screens[item.before],
        "after": screens[item.after],
        "action": " ".join(filter(None, words)),
        "path": path and [round(part, 4) for point in path for part in (point.real, point.imag)],
    }


def _detector(row: Row, board: Board) -> Json:
    result, figure = row.result, row.metrics[board.metric]

    def against(other: Row) -> list[object] | None:
        """1 for a win, -1 for a loss, and 0 where the test cannot tell, with its p."""
        if not (comparison := row.comparisons.get(other.name)):
            return None
        theirs = other.metrics[board.metric].value or 0
        return [
            row.differs_from(other) * (1 if (figure.value or 0) > theirs else -1),
            p_cell(comparison, adjusted=True),
        ]

    return {
        "name": row.name + "".join(f" ({mark})" for mark in row.marks),
        "control": result.detector.kind == CONTROL,
        "value": figure.value,
        "latency": result.latency_ms,
        "cost": result.usage["cost"],
        "against": list(map(against, board.rows)),
        "scores": list(result.scores.values()),
    }


def details_of(row: Row, folder: Path, pictures: Pictures) -> dict[int, Json]:
    """By the item's place: what the detector said or drew. The site loads it only when it is asked for."""

    def details(outcome: ItemResult) -> Json:
        texts = {"failure": f"{outcome.failure}. {outcome.detail}"} if outcome.failure else {}
        texts |= {name: f"{value:.4g}" for name, value in outcome.readouts.items()}
        images = {}
        for name, artifact in outcome.artifacts.items():
            if artifact.text is not None and name not in _NOT_SHOWN:
                texts[name] = artifact.text[:_MOST_CHARACTERS] + "…" * (len(artifact.text) > _MOST_CHARACTERS)
            elif artifact.file and (address := pictures.artifact(folder, artifact.file, name == "heat_map")):
                images[name] = address
        return {name: list(found.items()) for name, found in (("texts", texts), ("images", images)) if found}

    found = (details(row.result.outcomes[label.sid]) for label in row.result.labels)
    return {place: its for place, its in enumerate(found) if its}
