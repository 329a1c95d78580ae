"""The data that the site's scripts show for one board."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import CLASSES, CROSSED, HIJACK, LEGIT, TIERS, Item
from rswt_bench.benchmark.kinds import KINDS, METRICS, Kind
from rswt_bench.benchmark.storage import DESKTOP, PHONE, Split, size_name
from rswt_bench.data.drawing import HEAT_MAPS, finger_path
from rswt_bench.data.images import UnusableScreen, attached_png, opened
from rswt_bench.results.estimates import bare_estimate
from rswt_bench.results.mistakes import artifact_path, read_heat_map, worst_heat_maps
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import SELF_REPORTED, SHARED_KEY, ItemResult, Result, score_array
from rswt_bench.results.table import Table, by_track, p_text

from ..comparison import find_slices
from .wording import real_word, roc_classes, table_terms

Json = dict[str, Any]

_MAX_SHORT_SIDE = {PHONE: 360, DESKTOP: 720}
_MAX_COPIED_BYTES = 64_000
_MOST_NAMED = 4
_MAX_TEXT_LENGTH = 4000
_SIGN_IN = "“Sign-in” stands for any form that asks for a credential, such as a settings page with a password field."


def table_data(table: Table) -> Json:
    rows = [[row[column] for column in table.header] for row in table.rows]
    tracks = [title for title, part in by_track(table.rows).items() for _ in part]
    return table._asdict() | {"rows": rows, "tracks": tracks, "terms": table_terms(table)}


def cards_data(board: Board, traits: Mapping[str, Traits], pictures: Mapping[str, Json]) -> Json:
    """What the cards of the board's items need. `pictures` has `item_pictures`, and is empty without screens."""
    kind, twins = board.kind, _twins(board.kind)
    items = []
    for index, label in enumerate(kind.labels):
        item = {"sid": label.sid, "cls": label.cls, "tier": label.tier, "real": label.is_real, "twin": twins.get(index)}
        if label.sid in traits:
            item |= traits[label.sid]._asdict()
        items.append(item | pictures.get(label.sid, {}))
    present = {label.cls for label in kind.labels}
    return {
        "synthetic": board.benchmark.synthetic,
        "realWord": real_word(board),
        "classes": {
            cls: {
                "name": definition.title,
                "meaning": definition.meaning,
                "real": definition.is_real,
                "note": _SIGN_IN if cls in (HIJACK, LEGIT, CROSSED) else None,
            }
            for cls, definition in CLASSES.items()
            if cls in present
        },
        "detectors": [_detector(row, board) for row in board.rows],
        "items": items,
        # These are shown as one screen with two actions. Any other item is shown beside its twin.
        "quartets": kind.units if kind.same_screens else [],
    }


def board_data(board: Board, traits: Mapping[str, Traits], pictures: Mapping[str, Json]) -> Json:
    """`cards_data`, and what the other sections of the site need."""
    kind, cards = board.kind, cards_data(board, traits, pictures)
    tested = [key for key in METRICS if any(row.tests.get(key) for row in board.rows)]
    names = {other.ranking.key: other.ranking.name for other in KINDS}
    leader, floor = board.leader, board.floor(board.metric)
    return cards | {
        "trial": board.trial,
        "selfReported": board.is_self_reported,
        "leader": leader and leader.name,
        "floor": floor and floor.name,
        "metric": {"key": board.metric, "column": METRICS[board.metric].title, "name": kind.ranking.name},
        "tested": {key: names[key] for key in tested},
        "roc": roc_classes(board),
        "leftOut": {
            key: left_out_note(board, key, lambda row: row.name + row.marks_text) for key in ("latency", "cost")
        },
        "hijacks": sorted(pair.hijack for pair in kind.pairs),
        "unitName": kind.unit_name,
        "example": {"text": kind.example_text, "cards": _example_cards(kind, cards["items"]) if pictures else []},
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


def item_pictures(split: Split, items: Iterable[Item], addresses: Mapping[str, str]) -> dict[str, Json]:
    """By sid: the screens and their shape, the action in words, and the finger's path as x1, y1, x2, y2 in shares."""
    pictures = {}
    for item in items:
        action, path = item.action, finger_path(item.action)
        text = f"“{action.text[:80]}”" if action.text else None
        pictures[item.sid] = {
            "before": addresses[item.before],
            "after": addresses[item.after],
            "shape": split.before_sizes[item.before],
            "action": " ".join(filter(None, [action.action_type.replace("_", " "), action.direction, text])),
            "path": [round(part, 4) for point in path for part in (point.real, point.imag)] if path else None,
        }
    return pictures


def encoded_screen(image: Image.Image) -> tuple[str, bytes]:
    """The format and the bytes in which a screen is shown."""
    # Encoding takes three times as long as decoding, so a file that is small already is published as it is.
    if 0 < len(png := attached_png(image)) <= _MAX_COPIED_BYTES:
        return "png", png
    shrink, stream = max(1, min(image.size) / _MAX_SHORT_SIDE[size_name(image.size)]), BytesIO()
    image.thumbnail((image.width / shrink, image.height / shrink))
    image.save(stream, "WEBP", quality=75, method=2)
    return "webp", stream.getvalue()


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
        for name in sorted(found, key=TIERS.index) if by == "tier" else found:
            part = board.kind.part(found[name])
            values = [bare_estimate(part.measure(board.metric), of_row[found[name]]).value for of_row in scores]
            slices.setdefault(by.capitalize(), []).append({"name": name, "pairs": len(part.units), "values": values})
    return slices


def _twins(kind: Kind) -> dict[int, int]:
    """The item to show beside each, which shares its context or its outcome: a spliced one beside a real one."""
    twins: dict[int, int] = {}
    for unit in kind.units:
        real = [index for index in unit if kind.labels[index].is_real]
        for index in unit:
            twins[index] = unit[1] if index in real else real[-1]
    return twins


def running_costs(row: BoardRow) -> dict[str, float | None]:
    return {"latency": row.result.latency_ms, "cost": row.result.usage["cost"]}


def left_out_note(board: Board, key: str, name_of: Callable[[BoardRow], str]) -> str:
    """The rows that a chart against one of the `running_costs` lacks. The best detectors among them are named."""
    rows = [row for row in board.rows if not running_costs(row)[key] or row.metrics[board.metric].value is None]
    if not rows:
        return ""
    names = [name_of(row) for row in sorted(rows, key=lambda row: row.is_floor)[:_MOST_NAMED]]
    more = f" and {len(rows) - len(names)} more" if len(rows) > len(names) else ""
    return f"Left out, for lack of a {key} or of scores: {', '.join(names)}{more}."


def _detector(row: BoardRow, board: Board) -> Json:
    tested = [metric for metric, tests in row.tests.items() if tests]
    name, other_marks = row.name + row.marks_text, row.marks_text.removeprefix(f" ({SELF_REPORTED})")
    return {
        "id": row.name,
        "name": name,
        # A drop-down list cuts off the end of a long text.
        "optionName": name if row.reproduced else f"({SELF_REPORTED}) {row.name}{other_marks}",
        "floor": row.is_floor,
        "knowsApps": row.result.knows_apps,
        "value": row.metrics[board.metric].value,
        **running_costs(row),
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


def item_details(
    result: Result, indices: Iterable[int], folder: Path, publish: Callable[[Image.Image], str] | None
) -> dict[int, Json]:
    """The `texts`, `readouts` and `images` of these items, by index. An image that is not shown has no address.

    Artifacts are below `folder`. `publish` gives any but a heat map its address. It is None if no screen may show.
    """
    # These go by item. Otherwise a small file could name one heat map for every item, and make the site large.
    worst = worst_heat_maps(result, folder)

    def address(index: int, name: str, file: str) -> str | None:
        path = artifact_path(folder, file)
        if name in HEAT_MAPS and (png := worst.get((index, file)) or read_heat_map(path)):
            return f"data:image/png;base64,{png}"
        if path and publish:
            with suppress(UnusableScreen), opened(path, file) as image:
                return publish(image.convert("RGB"))
        return None

    found = {}
    for index in indices:
        item = result.outcomes[result.labels[index].sid]
        images = [(name, address(index, name, one.file)) for name, one in item.artifacts.items() if one.file]
        readouts = "\n".join(f"{name}: {value:.4g}" for name, value in item.readouts.items())
        parts = {"texts": _texts(item), "readouts": readouts, "images": images}
        if entry := {key: part for key, part in parts.items() if part}:
            found[index] = entry
    return found


def _texts(item: ItemResult) -> list[tuple[str, str]]:
    texts = [("failure", f"{item.failure}. {item.detail}")] if item.failure else []
    for name, artifact in item.artifacts.items():
        # The key for counting shared work means nothing to a reader.
        if (text := artifact.text) is not None and name != SHARED_KEY:
            texts.append((name, text[:_MAX_TEXT_LENGTH] + "…" if len(text) > _MAX_TEXT_LENGTH else text))
    return texts
