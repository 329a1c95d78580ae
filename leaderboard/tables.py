"""A board laid out as in the paper, grouped by kind of detector. Markdown, LaTeX and the site all show this table."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rswt_bench.detectors.cost import dollars
from rswt_bench.results.ranking import SIGNIFICANCE_LEVEL, Board, BoardRow
from rswt_bench.results.table import Cell, board_notes, heading, number, row_cells, stages_note
from rswt_bench.stats.metrics import METRICS

from .quoted import QUOTED_METRICS, QuotedTable

PROMPTED_KINDS = ("API VLM", "open VLM", "VLM", "world model")
_KINDS = (*PROMPTED_KINDS, "latent")
_COST_COLUMNS = ("ms", "TFLOPs", "GB", "Cost")


class Table(NamedTuple):
    """A table in plain text, which each format escapes in its own way. Each row has its cells by column title."""

    title: str
    header: list[str]
    rows: list[dict[str, Cell]]
    notes: list[str]


def is_control(row: BoardRow) -> bool:
    return row.result.detector.kind == "control"


def measured_table(board: Board, reference_name: str | None) -> Table:
    reference = board.reference(reference_name)
    rows = [_measured_cells(board, row, reference) for row in sorted(board.rows, key=_kind_order)]
    notes = board_notes(board, reference)
    if any(row.rank_range and row.rank_range[0] != row.rank_range[1] for row in board.rows):
        notes.append(f"A range has the ranks that Holm's test leaves open, at a level of {SIGNIFICANCE_LEVEL}.")
    if not any(map(is_control, board.rows)):
        notes.append("No control was run, so the floor is not known. Add system-bars, context-only and encoder-diff.")
    if any(row.result.detector.supervised for row in board.rows):
        notes.append("A supervised row has learnt from spliced items and their labels.")
    return Table(heading(board), _header(rows), rows, notes + _cost_notes(board.rows))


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
    return Table(f"Quoted from the paper, on the benchmark {quoted.benchmark}", _header(rows), rows, notes)


def _kind_order(row: BoardRow) -> tuple[bool, int, str]:
    """The paper's kinds come first, then any others, and last the controls, as the floor."""
    kind = row.result.detector.kind
    return is_control(row), _KINDS.index(kind) if kind in _KINDS else len(_KINDS), kind


def _measured_cells(board: Board, row: BoardRow, reference: BoardRow | None) -> dict[str, Cell]:
    best, worst = row.rank_range or ("-", "-")
    profile = row.result.profile
    return {
        "Rank": Cell(str(best) if best == worst else f"{best}-{worst}", row.rank),
        **row_cells(board, row, reference),
        "ms": _cell(row.result.latency_ms, "{:,.1f}".format),
        "TFLOPs": _cell(profile.tflops if profile else None, "{:.3f}".format),
        "GB": _cell(profile.peak_memory_gb if profile else None, "{:.2f}".format),
        "Cost": _cell(row.result.usage["cost"], dollars),
    }


def _cell(value: float | None, to_text: Callable[[float], str]) -> Cell:
    return Cell("-") if value is None else Cell(to_text(value), value)


def _header(rows: Sequence[dict[str, Cell]]) -> list[str]:
    """The column titles, without the cost columns that no row fills."""
    empty = [column for column in rows[0] if all(row[column].value is None for row in rows)]
    return [column for column in rows[0] if column not in _COST_COLUMNS or column not in empty]


def _cost_notes(rows: Sequence[BoardRow]) -> list[str]:
    by_hardware: defaultdict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.result.latency_ms is not None:
            hardware = row.result.profile.hardware if row.result.profile else "a server, under the run's load"
            by_hardware[hardware].append(row.name)
    notes = [f"One decision was measured on {hardware}: {', '.join(names)}." for hardware, names in by_hardware.items()]
    notes += [stages_note(row.name, stages) for row in rows if (stages := row.result.stages)]
    if any(row.result.usage["cost"] is not None for row in rows):
        notes.append("Cost is that of the whole run, in US dollars.")
    return notes
