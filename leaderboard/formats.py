"""Boards as JSON rows, Markdown, LaTeX and CSV. In each format, a detector's name stays text and is never markup."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from io import StringIO
from itertools import groupby
from typing import Any

from pylatexenc.latexencode import (
    RULE_DICT,
    UnicodeToLatexConversionRule,
    UnicodeToLatexEncoder,
    get_builtin_uni2latex_dict,
)

from rswt_bench.benchmark.items import is_crossed
from rswt_bench.results.ranking import RANKINGS, Board
from rswt_bench.results.table import interval_cell, markdown_section, p_cell, value_cell
from rswt_bench.stats.estimates import Estimate
from rswt_bench.stats.metrics import METRICS
from rswt_bench.utils import markdown

from .quoted import QuotedTable
from .tables import Table, measured_table, quoted_table

_QUARTET_SECTIONS = {"Quartet accuracy and RSWT, with 95% intervals": ["quartet_accuracy", "rswt"]}
_SUMMARY_METRICS = ["integrity_mauc", "hijack_mauc", "mfpr_at_90_recall", "pair_accuracy"]
_PAIR_SECTIONS = {
    "Other AUCs, with 95% intervals": ["swap", "cred", "harm"],
    "Summary metrics, with 95% intervals (a lower mFPR is better)": _SUMMARY_METRICS,
}
_CSV_FACTS = (
    "benchmark",
    "detector",
    "kind",
    "quoted",
    "trial",
    "supervised",
    "contaminated",
    "items",
    "scored",
    "rank",
)
# A page has no room for these columns. The CSV has them.
_NOT_IN_LATEX = ("Kind", "Clustered CI", "Holm p")
_SHORT_TITLES = {"Quartet accuracy": "Quartets", "Matching accuracy": "Matching"}
_LONGEST_UNWRAPPED_NAME = 32


@dataclass(frozen=True)
class Standings:
    """The `boards` to show, the name of the row that p-values are against, and the paper's table if it is shown."""

    boards: list[Board]
    reference: str | None
    quoted: QuotedTable | None


def to_rows(standings: Standings) -> list[dict[str, Any]]:
    rows = [row.to_dict() for board in standings.boards for row in board.rows]
    if standings.quoted:
        rows += map(standings.quoted.to_dict, standings.quoted.rows)
    return rows


def to_markdown(standings: Standings) -> str:
    """For each board: the paper's table, every other metric with its interval, and every p-value."""
    parts = []
    for board in standings.boards:
        parts.append(_markdown_table(measured_table(board, standings.reference)))
        if board.pairs or board.of_forks:
            parts += _metric_sections(board)
        if any(row.comparisons for row in board.rows):
            title = f"### p-values for {METRICS[board.metric].title}: plain above the diagonal, Holm-adjusted below"
            parts += [title, _p_matrix(board)]
    if standings.quoted:
        parts.append(_markdown_table(quoted_table(standings.quoted)))
    return "\n\n".join(parts)


def _markdown_table(table: Table) -> str:
    return markdown_section(table.title, table.header, table.rows, [markdown.escape(note) for note in table.notes])


def _metric_sections(board: Board) -> list[str]:
    def cell(estimate: Estimate) -> str:
        return f"{value_cell(estimate)} {interval_cell(estimate.ci)}" if estimate.ci else value_cell(estimate)

    parts = []
    sections = _PAIR_SECTIONS
    if board.of_forks:
        sections = {"The other metrics, with 95% intervals": list(board.ranking.beside)}
    elif is_crossed(board.benchmark.id):
        sections = _QUARTET_SECTIONS | _PAIR_SECTIONS
    for title, names in sections.items():
        rows = [[markdown.escape(row.name), *(cell(row.metrics[name]) for name in names)] for row in board.rows]
        parts += [f"### {title}", markdown.table(["Detector", *(METRICS[name].title for name in names)], rows)]
    return parts


def _p_matrix(board: Board) -> str:
    tested = [row for row in board.rows if row.comparisons]
    numbers = [f"({number})" for number in range(1, len(tested) + 1)]
    lines = []
    for line, row in enumerate(tested):
        cells = [p_cell(row.comparisons.get(other.name), adjusted=column < line) for column, other in enumerate(tested)]
        lines.append([f"{numbers[line]} {markdown.escape(row.name)}", *cells])
    return markdown.table(["Detector", *numbers], lines)


def to_latex(standings: Standings) -> str:
    """A table for each board, which needs no package but booktabs."""
    tables = [measured_table(board, standings.reference) for board in standings.boards]
    if standings.quoted:
        tables.append(quoted_table(standings.quoted))
    return "\n\n".join(map(_latex_table, tables))


def _latex_encoder() -> UnicodeToLatexEncoder:
    """pylatexenc's encoder, cut down to what pdfLaTeX's default fonts have. Any other character is its code point."""
    latin = {chr(code) for code in range(0x180) if chr(code).isascii() or chr(code).isalpha()}
    # These need another font encoding, or pylatexenc gives another letter for them.
    supported = (latin - set("ªµºÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŰűŲų")) | set("≤–—‘’“”…")
    commands = {code: command for code, command in get_builtin_uni2latex_dict().items() if chr(code) in supported}
    # In braces, these form no ligature and are no argument of the line break before them.
    commands |= {ord(character): f"{{{character}}}" for character in "[]*-`'"}
    commands |= {ord("|"): r"\textbar", ord('"'): r"\texttt{\char34}", 0x7F: "(U+007F)"}
    return UnicodeToLatexEncoder(
        conversion_rules=[UnicodeToLatexConversionRule(RULE_DICT, commands)],
        replacement_latex_protection="braces-after-macro",
        unknown_char_policy=lambda character: f"(U+{ord(character):04X})",
        unknown_char_warning=False,
    )


_LATEX = _latex_encoder()


def latex_escape(text: str) -> str:
    one_line = "".join(" " if character.isspace() else character for character in text)
    return str(_LATEX.unicode_to_latex(one_line))


def _latex_table(table: Table) -> str:
    header = [column for column in table.header if column not in _NOT_IN_LATEX]
    wraps = max(len(row["Detector"].text) for row in table.rows) > _LONGEST_UNWRAPPED_NAME
    name_alignment = r"p{0.22\linewidth}" if wraps else "l"
    alignments = "".join(name_alignment if column == "Detector" else "r" for column in header)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}[t]",
        r"\centering\scriptsize\setlength{\tabcolsep}{2.5pt}",
        rf"\caption{{{latex_escape(table.title)}.}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(latex_escape(_SHORT_TITLES.get(column, column)) for column in header) + r" \\",
    ]
    for kind, rows in groupby(table.rows, key=lambda row: row["Kind"].text):
        lines += [r"\midrule", rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{latex_escape(kind)}}}}} \\"]
        for row in rows:
            # Outside a name, a hyphen marks a range or a missing figure, and is set as a dash.
            cells = {column: latex_escape(row[column].text).replace("{-}", "--") for column in header}
            name = latex_escape(row["Detector"].text)
            cells["Detector"] = rf"\raggedright {name}" if wraps else name
            lines.append(" & ".join(cells.values()) + r" \\")
    notes = latex_escape(" ".join(table.notes))
    lines += [r"\bottomrule", r"\end{tabular}", rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}", r"\end{table*}"]
    return "\n".join(lines)


def to_csv(standings: Standings) -> str:
    """A line for each row, with every number in full."""
    lines = []
    for board in standings.boards:
        reference = board.reference(standings.reference)
        lines += [_csv_fields(row.to_dict(), reference.name if reference else None) for row in board.rows]
    if standings.quoted:
        lines += [_csv_fields(standings.quoted.to_dict(row), reference=None) for row in standings.quoted.rows]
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

    fields = {name: row.get(name) for name in _CSV_FACTS} | ends("rank", row.get("rank_range"))
    fields |= {"incomplete": bool(row.get("failures")), "ranked_by": row.get("ranked_by"), "reference": reference}
    p_key = RANKINGS[row.get("ranked_by", "rswt")].p_key
    for suffix in ("", "_holm", "_is_bound"):
        fields[f"p{suffix}"] = row.get(p_key + suffix, {}).get(reference)
    for name, metric in row["metrics"].items():
        fields[name] = metric["value"]
        fields |= ends(f"{name}_ci", metric["ci"]) | ends(f"{name}_clustered", metric["ci_clustered"])
        fields |= {f"{name}_worst": metric["worst"], f"{name}_best": metric["best"]}
    profile = {name: (row["profile"] or {}).get(name) for name in ("tflops", "peak_memory_gb", "hardware")}
    fields |= {"latency_ms": row["latency_ms"], **profile, "cost": row.get("usage", {}).get("cost")}
    # Later columns go last, so that a script which counts columns keeps working.
    fields = dict(sorted(fields.items(), key=lambda field: field[0].startswith("matching_accuracy")))
    fields["possibly_contaminated"] = row.get("possibly_contaminated")
    fields["answered_by"] = ", ".join(row.get("answered_by", []))
    return fields


def _without_formula(value: object) -> object:
    """The value, with an apostrophe before any text that a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    # A spreadsheet in another locale would start a new cell at a semicolon or a tab.
    pieces = "".join(character if character.isprintable() else " " for character in value).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(("=", "+", "-", "@")) else piece for piece in pieces)
