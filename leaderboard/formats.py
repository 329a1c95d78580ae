"""A board for a terminal, as Markdown and as CSV. In each format, a detector's name stays text and is never markup."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from io import StringIO
from itertools import zip_longest
from statistics import stdev
from typing import Any

from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.results.estimates import FALSE_ALARM_RATES, Estimate
from rswt_bench.results.notes import notes_on_rows
from rswt_bench.results.ranking import Board, BoardRow, p_key
from rswt_bench.results.table import (
    CAUGHT_COLUMNS,
    POINT_COLUMNS,
    full_table,
    interval_cell,
    p_text,
    point_cells,
    terminal_table,
    value_cell,
)
from rswt_bench.utils import markup

from .headline import against_floor, headlines

_CSV_FACTS = ("benchmark", "detector", "kind", "quoted", "trial", "supervised", "contaminated", "items", "scored")


def short_table(board: Board, reference: str | None) -> str:
    """The table for whoever runs the command, who also wants to know where their own best row stands."""
    notes = notes_on_rows(board)
    for track, sentences in zip(board.tracks.values(), headlines(board), strict=True):
        notes.append(markup.escape(" ".join(sentences)))
        own = next((row for row in track.rows if row.rank and not row.reproduced and not row.is_floor), None)
        if own and track.leader:
            notes.append(markup.escape(" ".join(against_floor(track, own))))
    if not board.probes:
        notes.append(f"To add the floor: rswt audit BENCH --split {board.benchmark.split} --out results")
    return terminal_table(board, reference, notes)


def markdown_tables(board: Board, reference: str | None, columns: Sequence[str] | None) -> Iterator[str]:
    """The paper's table. Unless its `columns` are chosen, every other figure and test follows it."""
    table = full_table(board, reference, columns)
    yield table._replace(notes=[*map(" ".join, headlines(board)), *table.notes]).markdown()
    if columns:
        return
    if pointed := [row for row in board.rows if row.operating_points]:
        yield "### Hijacks caught at 1% and 5% false alarms, with 95% intervals"
        yield markup.table(["Detector", *POINT_COLUMNS], list(map(_point_line, pointed)))
    for title, metrics in board.kind.sections.items():
        lines = [[_marked_name(row), *(_with_interval(row.metrics[one.key]) for one in metrics)] for row in board.rows]
        yield f"### {title}"
        yield markup.table(["Detector", *(metric.title for metric in metrics)], lines)
    if tested := [row for row in board.rows if row.comparisons]:
        yield f"### p-values for {METRICS[board.metric].title}: unadjusted above the diagonal, Holm p below"
        yield _p_matrix(tested)


def _marked_name(row: BoardRow) -> str:
    return markup.escape(row.name + row.marks_text)


def _with_interval(estimate: Estimate) -> str:
    return f"{value_cell(estimate)} {interval_cell(estimate.ci)}" if estimate.ci else value_cell(estimate)


def _point_line(row: BoardRow) -> list[str]:
    cells = {title: cell.text for title, cell in point_cells(row).items()}
    for title, point in zip(CAUGHT_COLUMNS, row.operating_points, strict=True):
        cells[title] += f" {interval_cell(point.ci)}"
    return [_marked_name(row), *cells.values()]


def _p_matrix(tested: Sequence[BoardRow]) -> str:
    numbers = [f"({number})" for number in range(1, len(tested) + 1)]
    lines = []
    for line, row in enumerate(tested):
        cells = [_p_in_matrix(row, other, is_adjusted=column < line) for column, other in enumerate(tested)]
        lines.append([f"{numbers[line]} {_marked_name(row)}", *cells])
    return markup.table(["Detector", *numbers], lines)


def _p_in_matrix(row: BoardRow, other: BoardRow, is_adjusted: bool) -> str:
    test = row.comparisons.get(other.name)
    if test and is_adjusted:
        return p_text(test.p_holm)
    p = test and row.unadjusted_p(test)
    return p_text(p.value, p.is_bound) if p else "-"


def csv_text(rows: Sequence[Mapping[str, Any]], references: Sequence[BoardRow | None]) -> str:
    """A line for each JSON row, with its p against its reference. The quoted rows are last, and have none."""
    lines = [_csv_fields(row, other.name if other else None) for row, other in zip_longest(rows, references)]
    stream = StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(lines[0])
    writer.writerows(map(_without_formula, line.values()) for line in lines)
    return stream.getvalue()


def _csv_fields(row: Mapping[str, Any], reference: str | None) -> dict[str, Any]:
    """A JSON row, flattened. Its p-values are those against the row named `reference`."""

    def ends(name: str, interval: list[float] | None) -> dict[str, float | None]:
        low, high = interval or (None, None)
        return {f"{name}_low": low, f"{name}_high": high}

    fields = {name: row.get(name) for name in (*_CSV_FACTS, "rank")} | ends("rank", row.get("rank_range"))
    fields |= {"incomplete": bool(row.get("failures")), "ranked_by": row.get("ranked_by"), "reference": reference}
    for suffix in ("", "_holm", "_is_bound", "_clustered"):
        fields[f"p{suffix}"] = row.get(p_key(row.get("ranked_by", "rswt")) + suffix, {}).get(reference)
    fields["significant"] = row.get("significant", {}).get(reference)
    for name, metric in row["metrics"].items():
        fields[name] = metric["value"]
        fields |= ends(f"{name}_ci", metric["ci"]) | ends(f"{name}_clustered", metric["ci_clustered"])
        fields |= {f"{name}_worst": metric["worst"], f"{name}_best": metric["best"]}
    profile = {name: (row["profile"] or {}).get(name) for name in ("tflops", "peak_memory_gb", "hardware")}
    fields |= {"latency_ms": row["latency_ms"], **profile, "cost": row.get("usage", {}).get("cost")}
    fields |= {name: row.get(name) for name in ("possibly_contaminated", "reproduced", "names_benchmark")}
    fields["answered_by"] = ", ".join(row.get("answered_by", []))
    fields["synthetic"] = row.get("synthetic", False)
    points = {point["false_alarm_rate"]: point for point in row.get("operating_points", [])}
    for rate in FALSE_ALARM_RATES:
        name, point = f"caught_at_{100 * rate:g}", points.get(rate, {})
        fields |= {name: point.get("caught"), **ends(f"{name}_ci", point.get("ci"))}
        fields[f"{name}_too_small"] = point.get("too_small")
        fields |= {f"{key}_at_{100 * rate:g}": point.get(key) for key in ("sign_ins_flagged", "wrong_outcomes_caught")}
    fields["seed_sd"] = stdev(row["by_seed"]) if row.get("by_seed") else None
    return fields | {name: row.get(name) for name in ("split", "tuned_on_test", "floor", "knows_apps")}


def _without_formula(value: object) -> object:
    """The value, with an apostrophe before any text that a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    # A spreadsheet in another locale would start a new cell at a semicolon or a tab.
    pieces = "".join(character if character.isprintable() else " " for character in value).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(("=", "+", "-", "@")) else piece for piece in pieces)
