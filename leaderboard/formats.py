"""Boards as JSON rows, Markdown, LaTeX and CSV. In each format, a detector's name stays text and is never markup."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from statistics import stdev
from typing import Any

from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.results.estimates import FALSE_ALARM_RATES, Estimate
from rswt_bench.results.notes import UNADJUSTED_P, has_few_pairs, notes_on_rows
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
from .latex import latex_table
from .quoted import QuotedTable

_CSV_FACTS = ("benchmark", "detector", "kind", "quoted", "trial", "supervised", "contaminated", "items", "scored")


@dataclass(frozen=True)
class Standings:
    """The `boards` to show, the name of the row that p-values are against, and the paper's table if it is shown."""

    boards: list[Board]
    reference: str | None
    quoted: QuotedTable | None

    def rows(self) -> list[dict[str, Any]]:
        rows = [row.to_dict() for board in self.boards for row in board.rows]
        if self.quoted:
            rows += self.quoted.to_dicts()
        return rows

    def terminal(self) -> str:
        """One short table for each board."""
        return self._with_quoted(
            [terminal_table(board, self.reference, _terminal_notes(board)) for board in self.boards]
        )

    def markdown(self, columns: Sequence[str] | None = None) -> str:
        """For each board, the paper's table. Unless `columns` are chosen, every other figure and test follows it."""
        parts = []
        for board in self.boards:
            table = full_table(board, self.reference, columns)
            parts.append(table._replace(notes=[*map(" ".join, headlines(board)), *table.notes]).markdown())
            if not columns:
                parts += _further_sections(board)
        return self._with_quoted(parts)

    def _with_quoted(self, parts: list[str]) -> str:
        return "\n\n".join([*parts, self.quoted.table().markdown()] if self.quoted else parts)

    def latex(self, columns: Sequence[str] | None = None, label: str | None = None) -> str:
        """A table for each board. Its label is `label`, numbered if there are several, or is made of the id."""
        tables, labels = [], []
        for number, board in enumerate(self.boards, start=1):
            tables.append(full_table(board, self.reference, columns or _latex_columns(board)))
            name = f"tab:{board.benchmark.id}" + (f"-trial-{number}" if board.trial else "")
            labels.append(re.sub(r"[^A-Za-z0-9:.-]", "-", name))
        if self.quoted:
            tables.append(self.quoted.table())
            labels.append("tab:quoted")
        if label:
            labels = [label] if len(tables) == 1 else [f"{label}-{number}" for number in range(1, len(tables) + 1)]
        return "\n\n".join(map(latex_table, tables, labels))

    def csv(self) -> str:
        """A line for each row, with every number in full."""
        lines = []
        for board in self.boards:
            for row in board.rows:
                reference = board.reference(self.reference, row)
                lines.append(_csv_fields(row.to_dict(), reference.name if reference else None))
        if self.quoted:
            lines += [_csv_fields(row, reference=None) for row in self.quoted.to_dicts()]
        stream = StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(lines[0])
        writer.writerows(map(_without_formula, line.values()) for line in lines)
        return stream.getvalue()


def _terminal_notes(board: Board) -> Iterator[str]:
    """The notes for whoever runs the command, who also wants to know where their own best row stands."""
    yield from notes_on_rows(board)
    for track, sentences in zip(board.tracks.values(), headlines(board), strict=True):
        yield markup.escape(" ".join(sentences))
        own = next((row for row in track.rows if row.rank and not row.reproduced and not row.is_floor), None)
        if own and track.leader:
            yield markup.escape(" ".join(against_floor(track, own)))
    if not board.probes:
        yield f"To add the floor: rswt audit BENCH --split {board.benchmark.split} --out results"


def _further_sections(board: Board) -> Iterator[str]:
    """The operating points and the other metrics, with their intervals, and every p-value."""
    if pointed := [row for row in board.rows if row.operating_points]:
        yield "### Hijacks caught at 1% and 5% false alarms, with 95% intervals"
        yield markup.table(["Detector", *point_cells(pointed[0])], list(map(_point_line, pointed)))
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


def _latex_columns(board: Board) -> list[str]:
    """The columns that fit a page. The paper's interval and p are among them where there are pairs enough."""
    left_out = ["Kind", *POINT_COLUMNS]
    if not board.kind.is_bootstrapped:
        left_out += [UNADJUSTED_P]
    elif has_few_pairs(board):
        left_out += [UNADJUSTED_P, "95% CI"]
    return [title for title in full_table(board, None).header if title not in left_out]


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
