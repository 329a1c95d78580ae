"""A board as the paper lays it out, grouped by kind. Markdown, LaTeX and the site all show this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rswt_bench.detectors.cost import dollars
from rswt_bench.results.ranking import LEVEL, Board, Row
from rswt_bench.results.table import (
    BESIDE,
    Escape,
    heading,
    interval_cell,
    notes,
    number,
    p_cell,
    stages_text,
    top_row,
    value_cell,
)
from rswt_bench.stats.metrics import METRICS

from .quoted import Quoted, QuotedRow

CONTROL = "control"
_KINDS = ("API VLM", "open VLM", "VLM", "world model", "latent")
_COSTS: dict[str, Callable[[float], str]] = {
    "ms": lambda value: f"{value:,.1f}",
    "TFLOPs": lambda value: f"{value:.3f}",
    "GB": lambda value: f"{value:.2f}",
    "Cost": dollars,
}


class Cell(NamedTuple):
    """`value` is what it sorts by."""

    text: str
    value: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Sheet:
    """Cells are plain text. The title and the notes are in the terms of the format that asked for them."""

    title: str
    header: list[str]
    rows: list[dict[str, Cell]]
    notes: list[str]


def kind_order(kind: str) -> tuple[bool, int, str]:
    """The controls come last, as the floor."""
    return kind == CONTROL, _KINDS.index(kind) if kind in _KINDS else len(_KINDS), kind


def reference_of(board: Board, name: str | None) -> Row | None:
    return next((row for row in board.rows if row.name == name and row.comparisons), None) or top_row(board)


def measured_sheet(board: Board, reference: str | None, escape: Escape) -> Sheet:
    against, main = reference_of(board, reference), board.metric
    rows = [
        _cells(row, against, main) for row in sorted(board.rows, key=lambda row: kind_order(row.result.detector.kind))
    ]
    said = notes(board, against, escape)
    if any(row.rank_range and len(set(row.rank_range)) > 1 for row in board.rows):
        said.append(f"A range has the ranks that Holm's test leaves open, at a level of {LEVEL}.")
    if not any(row.result.detector.kind == CONTROL for row in board.rows):
        said.append("No control was run, so the floor is not known. Add system-bars, context-only and encoder-diff.")
    if any(row.result.detector.supervised for row in board.rows):
        said.append("A supervised row has learnt from spliced items and their labels.")
    return Sheet(heading(board, escape), _with_values(rows), rows, said + _about_costs(board.rows, escape))


def quoted_sheet(quoted: Quoted, escape: Escape) -> Sheet:
    rows = list(map(_quoted_cells, [*quoted.rows, *quoted.controls]))
    said = [
        f"Quoted from {quoted.source}, with its controls.",
        "We measured none of it, so no row has an interval or a rank.",
        f"The paper's times are for {quoted.hardware}.",
    ]
    return Sheet(f"Quoted from the paper, on the benchmark {escape(quoted.benchmark)}", _with_values(rows), rows, said)


def _cells(row: Row, against: Row | None, main: str) -> dict[str, Cell]:
    result, figure, profile = row.result, row.metrics[main], row.result.profile
    comparison = row.comparisons.get(against.name) if against else None
    costs = result.latency_ms, profile and profile.tflops, profile and profile.peak_memory_gb, result.usage["cost"]
    return {
        "Rank": Cell("-".join(map(str, dict.fromkeys(row.rank_range or ()))) or "-", row.rank),
        "Detector": Cell(row.name + "".join(f" ({mark})" for mark in row.marks)),
        "Kind": Cell(result.detector.kind),
        METRICS[main].title: Cell(value_cell(figure), figure.worst, figure.ci),
        "95% CI": Cell(interval_cell(figure.ci), figure.ci and figure.ci[0]),
        "Clustered CI": Cell(interval_cell(figure.ci_clustered), figure.ci_clustered and figure.ci_clustered[0]),
        "p": Cell(p_cell(comparison, adjusted=False), comparison.p.value if comparison else None),
        "Holm p": Cell(p_cell(comparison, adjusted=True), comparison.p_holm if comparison else None),
        **{METRICS[name].title: Cell(value_cell(row.metrics[name]), row.metrics[name].worst) for name in BESIDE[main]},
        **_cost_cells(costs),
    }


def _quoted_cells(row: QuotedRow) -> dict[str, Cell]:
    aucs = {METRICS[name].title: getattr(row, name) for name in ("rswt", "swap", "cred")}
    costs = row.latency_ms, row.tflops, row.peak_memory_gb, None
    return {
        "Detector": Cell(f"{row.name} (quoted)"),
        "Kind": Cell(row.kind),
        **{title: Cell("-" if value is None else number(value), value) for title, value in aucs.items()},
        **{
            title: Cell("-" if value is None else f"{value:,g}", value)
            for title, value in zip(_COSTS, costs, strict=True)
        },
    }


def _cost_cells(values: Iterable[object]) -> dict[str, Cell]:
    return {
        title: Cell(written(value), value) if isinstance(value, int | float) else Cell("-")
        for (title, written), value in zip(_COSTS.items(), values, strict=True)
    }


def _with_values(rows: Sequence[dict[str, Cell]]) -> list[str]:
    return [title for title in rows[0] if title not in _COSTS or any(row[title].value is not None for row in rows)]


def _about_costs(rows: Sequence[Row], escape: Escape) -> list[str]:
    by_hardware: dict[str, list[str]] = {}
    said = []
    for row in rows:
        if row.result.latency_ms is not None:
            where = row.result.profile.hardware if row.result.profile else "a server, under the run's load"
            by_hardware.setdefault(where, []).append(escape(row.name))
        if stages := row.result.stages:
            said.append(f"{escape(row.name)} {stages_text(stages)}")
    if any(row.result.usage["cost"] is not None for row in rows):
        said.append("Cost is that of the whole run, in US dollars.")
    return [
        f"One decision was measured on {escape(where)}: {', '.join(names)}." for where, names in by_hardware.items()
    ] + said
