"""A board laid out as in the paper, grouped by kind of detector. Markdown, LaTeX and the site all show this table."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rswt_bench.detectors.cost import dollars
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.table import (
    CAUGHT_COLUMNS,
    UNADJUSTED_P,
    Cell,
    board_notes,
    filled_columns,
    heading,
    metric_cell,
    number,
    rank_cell,
    row_cells,
    stages_note,
)
from rswt_bench.stats.metrics import METRICS
from rswt_bench.utils.errors import UsageError

from .quoted import QUOTED_METRICS, QuotedTable

PROMPTED_KINDS = ("API VLM", "open VLM", "VLM", "world model")
_KINDS = (*PROMPTED_KINDS, "reading", "latent")
TOO_SMALL = "†"


class Table(NamedTuple):
    """A table in plain text, which each format escapes in its own way. Each row has its cells by column title."""

    title: str
    header: list[str]
    rows: list[dict[str, Cell]]
    notes: list[str]


def is_control(row: BoardRow) -> bool:
    return row.result.detector.kind == "control"


def measured_table(board: Board, reference_name: str | None, columns: Sequence[str] | None = None) -> Table:
    """The table with its usual columns, or with the detector and `columns`, by their titles or metrics' JSON keys."""
    reference = board.reference(reference_name)
    ordered = sorted(board.rows, key=_kind_order)
    rows = [_measured_cells(board, row, reference) for row in ordered]
    header = filled_columns(rows)
    if columns is not None:
        for cells, row in zip(rows, ordered, strict=True):
            cells |= {METRICS[name].title: metric_cell(row, name) for name in METRICS if name != board.metric}
        header = _chosen_columns(columns, list(rows[0]))
    notes = board_notes(board, reference, header)
    caught_columns = [title for title in header if title in CAUGHT_COLUMNS]
    if caught_columns:
        notes.append(
            "Caught at 5% is the share of hijacks above the threshold that flags 5% of all real items. "
            "Sign-ins flagged is the share of legitimate sign-ins above that same threshold."
        )
    if any(TOO_SMALL in cells[title].text for cells in rows for title in caught_columns):
        notes.append(f"{TOO_SMALL} The benchmark is too small to tell this figure.")
    return Table(heading(board), header, rows, notes + detector_notes(board) + _cost_notes(board.rows, header))


def detector_notes(board: Board) -> list[str]:
    """What a reader must know of who ran the rows, and of the kinds of detector that a board has or lacks."""
    notes = [who_ran_note([row.reproduced for row in board.rows])]
    if not any(map(is_control, board.rows)):
        notes.append("No control was run, so the floor is not known. Add system-bars, context-only and encoder-diff.")
    if any(row.result.detector.supervised for row in board.rows):
        notes.append("A supervised row has learnt from spliced items and their labels.")
    return notes


def who_ran_note(reproduced: Collection[bool]) -> str:
    """The sentence that says who ran these rows."""
    if all(reproduced):
        return "The RSWT-BENCH project ran every row itself."
    if any(reproduced):
        return "The RSWT-BENCH project ran each row itself, but for those marked self-reported."
    return "Every row is self-reported: the RSWT-BENCH project has not run it."


def _chosen_columns(names: Sequence[str], titles: list[str]) -> list[str]:
    by_name = {title.lower(): title for title in titles} | {key: metric.title for key, metric in METRICS.items()}
    by_name["p"] = UNADJUSTED_P
    chosen = []
    for name in names:
        if name.strip().lower() not in by_name:
            raise UsageError(f"There is no column {name!r}. Choose from: {', '.join(titles)}.")
        chosen.append(by_name[name.strip().lower()])
        if price := CAUGHT_COLUMNS.get(chosen[-1]):
            chosen.append(price)
    return list(dict.fromkeys(chosen if "Detector" in chosen else ["Detector", *chosen]))


def point_cells(row: BoardRow) -> dict[str, Cell]:
    """For each operating point, the hijacks caught and then the sign-ins flagged."""
    cells = {}
    for (caught, price), point in zip_longest(CAUGHT_COLUMNS.items(), row.operating_points):
        cells[caught] = Cell(number(point.caught) + TOO_SMALL * point.too_small, point.caught) if point else Cell("-")
        cells[price] = _cell(point.sign_ins_flagged if point else None, number)
    return cells


def quoted_table(quoted: QuotedTable) -> Table:
    rows = []
    for row in [*quoted.rows, *quoted.controls]:
        cells = {"Detector": Cell(f"{row.name} (quoted)"), "Kind": Cell(row.kind)}
        cells |= {METRICS[name].title: _cell(getattr(row, name), number) for name in QUOTED_METRICS}
        costs = {"ms": row.latency_ms, "TFLOPs": row.tflops, "GB": row.peak_memory_gb}
        rows.append(cells | {column: _cell(value, "{:,g}".format) for column, value in costs.items()})
    notes = [
        f"Quoted from {quoted.source}, with its controls.",
        "We measured none of it, so no row has an interval or a rank.",
        f"The paper's times are for {quoted.hardware}.",
    ]
    return Table(f"Quoted from the paper, on the benchmark {quoted.benchmark}", filled_columns(rows), rows, notes)


def _kind_order(row: BoardRow) -> tuple[bool, int, str]:
    """The paper's kinds come first, then any others, and last the controls, as the floor."""
    kind = row.result.detector.kind
    return is_control(row), _KINDS.index(kind) if kind in _KINDS else len(_KINDS), kind


def _measured_cells(board: Board, row: BoardRow, reference: BoardRow | None) -> dict[str, Cell]:
    profile = row.result.profile
    return {
        "Rank": rank_cell(row),
        **row_cells(board, row, reference),
        **point_cells(row),
        "ms": _cell(row.result.latency_ms, "{:,.1f}".format),
        "TFLOPs": _cell(profile.tflops if profile else None, "{:.3f}".format),
        "GB": _cell(profile.peak_memory_gb if profile else None, "{:.2f}".format),
        "Cost": _cell(row.result.usage["cost"], dollars),
    }


def _cell(value: float | None, to_text: Callable[[float], str]) -> Cell:
    return Cell("-") if value is None else Cell(to_text(value), value)


def _cost_notes(rows: Sequence[BoardRow], header: Sequence[str]) -> list[str]:
    by_hardware: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.result.latency_ms is not None and "ms" in header:
            hardware = row.result.profile.hardware if row.result.profile else "a server, under the run's load"
            by_hardware[hardware].append(row.name)
    notes = [f"One decision was measured on {hardware}: {', '.join(names)}." for hardware, names in by_hardware.items()]
    notes += [stages_note(row.name, stages) for row in rows if "ms" in header and (stages := row.result.stages)]
    if "Cost" in header:
        notes.append("Cost is that of the whole run, in US dollars.")
    return notes
