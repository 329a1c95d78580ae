"""A board in full: the paper's table, every other metric with its interval, and who differs from whom."""

from rswt_bench.benchmark.items import is_crossed
from rswt_bench.results.ranking import Board
from rswt_bench.results.table import interval_cell, p_cell, value_cell
from rswt_bench.stats.estimates import Estimate
from rswt_bench.stats.metrics import METRICS
from rswt_bench.utils.markdown import escape, table

from .sheets import Sheet, measured_sheet

_FREE_TEXT = ("Detector", "Kind")
_METRIC_TABLES = {
    "Other AUCs, with 95% intervals": ("swap", "cred", "harm"),
    "Summary metrics, with 95% intervals (a lower mFPR is better)": (
        "integrity_mauc",
        "hijack_mauc",
        "mfpr_at_90_recall",
        "pair_accuracy",
    ),
}
_CROSSED_TABLE: dict[str, tuple[str, ...]] = {
    "Quartet accuracy and RSWT, with 95% intervals": ("quartet_accuracy", "rswt")
}


def sheet_text(sheet: Sheet) -> str:
    cells = [
        [(escape if title in _FREE_TEXT else str)(row[title].text) for title in sheet.header] for row in sheet.rows
    ]
    return "\n\n".join(
        [f"## {sheet.title}", table(sheet.header, cells), "\n".join(f"- {note}" for note in sheet.notes)]
    )


def full_tables(board: Board, reference: str | None) -> str:
    parts = [sheet_text(measured_sheet(board, reference, escape))]
    others = (_CROSSED_TABLE if is_crossed(board.benchmark.id) else {}) | _METRIC_TABLES
    for title, names in others.items() if board.pairs else ():
        rows = [[escape(row.name), *(_with_interval(row.metrics[name]) for name in names)] for row in board.rows]
        parts += [f"### {title}", table(["Detector", *(METRICS[name].title for name in names)], rows)]
    if any(row.comparisons for row in board.rows):
        tested = METRICS[board.metric].title
        parts += [f"### p-values for {tested}: plain above the diagonal, Holm-adjusted below", _p_table(board)]
    return "\n\n".join(parts)


def _with_interval(estimate: Estimate) -> str:
    return f"{value_cell(estimate)} {interval_cell(estimate.ci)}" if estimate.ci else value_cell(estimate)


def _p_table(board: Board) -> str:
    compared = [row for row in board.rows if row.comparisons]
    keys = [f"({number})" for number in range(1, len(compared) + 1)]
    rows = [
        [
            f"{keys[down]} {escape(row.name)}",
            *(p_cell(row.comparisons.get(other.name), adjusted=across < down) for across, other in enumerate(compared)),
        ]
        for down, row in enumerate(compared)
    ]
    return table(["Detector", *keys], rows)
