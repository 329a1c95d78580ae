"""The data that the site's scripts show for one board."""

from collections.abc import Mapping, Sequence
from typing import Any

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import CLASSES, TIERS, Item
from rswt_bench.benchmark.kinds import KINDS, METRICS, Kind
from rswt_bench.data.drawing import finger_path
from rswt_bench.results.estimates import bare_estimate
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import score_array
from rswt_bench.results.table import Table, p_text

from ..comparison import find_slices
from .wording import real_word, roc_classes, table_terms

Json = dict[str, Any]


def table_data(table: Table) -> Json:
    rows = [[row[column] for column in table.header] for row in table.rows]
    return table._asdict() | {"rows": rows, "terms": table_terms(table)}


def board_data(board: Board, traits: Mapping[str, Traits], pictures: Mapping[str, Json]) -> Json:
    """The board's items, scores and slices. `pictures` has `item_picture` by sid, and is empty without screens."""
    kind, twins = board.kind, _twins(board.kind)
    items = []
    for index, label in enumerate(kind.labels):
        item = {"sid": label.sid, "cls": label.cls, "tier": label.tier, "real": label.is_real, "twin": twins.get(index)}
        if label.sid in traits:
            item |= traits[label.sid]._asdict()
        items.append(item | pictures.get(label.sid, {}))
    present = {label.cls for label in kind.labels}
    tested = [key for key in METRICS if any(row.tests.get(key) for row in board.rows)]
    names = {other.ranking.key: other.ranking.name for other in KINDS}
    return {
        "synthetic": board.benchmark.synthetic,
        "trial": board.trial,
        "selfReported": board.is_self_reported,
        "realWord": real_word(board),
        "metric": {"key": board.metric, "column": METRICS[board.metric].title, "name": kind.ranking.name},
        "tested": {key: names[key] for key in tested},
        "roc": roc_classes(board)._asdict(),
        "classes": {
            cls: {"name": definition.title, "meaning": definition.meaning, "real": definition.is_real}
            for cls, definition in CLASSES.items()
            if cls in present
        },
        "detectors": [_detector(row, board) for row in board.rows],
        "items": items,
        "hijacks": sorted(pair.hijack for pair in kind.pairs),
        "unitName": kind.unit_name,
        # These are shown as one screen with two actions. Any other item is shown beside its twin.
        "quartets": kind.units if kind.same_screens else [],
        "example": {"text": kind.example_text, "cards": _example_cards(kind, items) if pictures else []},
        "slices": slices_of(board, traits),
    }


def _example_cards(kind: Kind, items: Sequence[Json]) -> list[tuple[str, list[int]]]:
    """A title and a unit for each card. The clearest units are hard ones that do not start on a sign-in screen.

    The cards differ in size where they can.
    """
    sign_ins = {items[pair.hijack]["after"] for pair in kind.pairs}
    clear = [
        unit for unit in kind.units if items[unit[1]]["tier"] == "hard" and items[unit[0]]["before"] not in sign_ins
    ]
    cards, sizes = [], set()
    for cls, title in kind.example_titles.items():
        if fitting := [unit for unit in (*clear, *kind.units) if items[unit[1]]["cls"] == cls]:
            unit = min(fitting, key=lambda unit: items[unit[0]]["size"] in sizes)
            cards.append((title, unit))
            sizes.add(items[unit[0]]["size"])
    return cards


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
    """The ranking metric on the units that share a tier, a size, a type of action, a source or an app.

    Tiers run from easy to hard, and other slices from the largest. A slice's `values` are by row, with None where one
    of its items failed.
    """
    if not board.kind.units:
        return {}
    scores = [score_array(row.result) for row in board.rows]
    slices: dict[str, list[Json]] = {}
    for by in ("tier", "size", "action", "source", "app"):
        found = find_slices(board.kind, traits, by)
        if by == "size" and len(found) == 1:
            continue
        if by == "tier":
            found.sort(key=lambda part: TIERS.index(part.name))
        for name, indices, units in found:
            measure = board.kind.part(indices).measure(board.metric)
            values = [bare_estimate(measure, of_row[indices]).value for of_row in scores]
            slices.setdefault(by.capitalize(), []).append({"name": name, "pairs": units, "values": values})
    return slices


def _twins(kind: Kind) -> dict[int, int]:
    """The item to show beside each, which shares its context or its outcome: a spliced one beside a real one."""
    twins: dict[int, int] = {}
    for unit in kind.units:
        real = [index for index in unit if kind.labels[index].is_real]
        for index in unit:
            twins[index] = unit[1] if index in real else real[-1]
    return twins


def _detector(row: BoardRow, board: Board) -> Json:
    tested = [metric for metric, tests in row.tests.items() if tests]
    return {
        "id": row.name,
        "name": row.name + row.marks_text,
        "control": row.is_control,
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
