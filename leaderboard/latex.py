"""A table as LaTeX that pdfLaTeX compiles with booktabs alone, and the escaping of any text for it."""

import re
from collections.abc import Mapping
from itertools import groupby

from pylatexenc.latexencode import (
    RULE_DICT,
    UnicodeToLatexConversionRule,
    UnicodeToLatexEncoder,
    get_builtin_uni2latex_dict,
)

from rswt_bench.results.table import Cell
from rswt_bench.stats.metrics import METRICS, FalseAlarmsAtRecall
from rswt_bench.utils.errors import UsageError

from .tables import Table

_SHORT_TITLES = {"Quartet accuracy": "Quartets", "Matching accuracy": "Matching"}
_LONGEST_UNWRAPPED_NAME = 32
_BOLD_NOTE = "Bold marks a column's best ranked figure, controls aside. Its lead need not be significant."


def _latex_encoder() -> UnicodeToLatexEncoder:
    """pylatexenc's encoder, cut down to what pdfLaTeX's default fonts have. Any other character is its code point."""
    latin = {chr(code) for code in range(0x180) if chr(code).isascii() or chr(code).isalpha()}
    # These need another font encoding, or pylatexenc gives another letter for them.
    supported = (latin - set("ªµºÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŰűŲų")) | set("≤†–—‘’“”…")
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


def latex_table(table: Table, label: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9:._-]+", label):
        raise UsageError("A label may hold letters, digits and the characters : . _ - only.")
    header, best = [column for column in table.header if column != "Kind"], _best_values(table)
    wraps = max(len(row["Detector"].text) for row in table.rows) > _LONGEST_UNWRAPPED_NAME
    name_alignment = r"p{0.22\linewidth}" if wraps else "l"
    alignments = "".join(name_alignment if column == "Detector" else "r" for column in header)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}[t]",
        r"\centering\scriptsize\setlength{\tabcolsep}{2.5pt}",
        rf"\caption{{{latex_escape(table.title)}.}}",
        rf"\label{{{label}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(latex_escape(_SHORT_TITLES.get(column, column)) for column in header) + r" \\",
    ]
    for kind, rows in groupby(table.rows, key=lambda row: row["Kind"].text):
        lines += [r"\midrule", rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{latex_escape(kind)}}}}} \\"]
        for row in rows:
            # Outside a name, a hyphen marks a range or a missing figure, and is set as a dash.
            cells = {column: latex_escape(row[column].text).replace("{-}", "--") for column in header}
            for column in best:
                if _can_be_best(row) and row[column].value == best[column]:
                    cells[column] = rf"\textbf{{{cells[column]}}}"
            name = latex_escape(row["Detector"].text)
            cells["Detector"] = rf"\raggedright {name}" if wraps else name
            lines.append(" & ".join(cells.values()) + r" \\")
    notes = latex_escape(" ".join([*table.notes, *[_BOLD_NOTE] * bool(best)]))
    lines += [r"\bottomrule", r"\end{tabular}", rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}", r"\end{table*}"]
    return "\n".join(lines)


def _can_be_best(row: Mapping[str, Cell]) -> bool:
    """Whether it is neither a control nor unranked. The quoted table has no ranks at all."""
    is_unranked = "Rank" in row and row["Rank"].value is None
    return row["Kind"].text != "control" and not is_unranked


def _best_values(table: Table) -> dict[str, float]:
    """The best figure of each metric's column, among the rows that can be best."""
    best = {}
    for metric in METRICS.values():
        rows = [row for row in table.rows if metric.title in table.header and _can_be_best(row)]
        values = [value for row in rows if (value := row[metric.title].value) is not None]
        if len(values) > 1:
            best[metric.title] = min(values) if isinstance(metric, FalseAlarmsAtRecall) else max(values)
    return best
