"""A board for a paper: its table and a paragraph on the method, which pdfLaTeX compiles with booktabs alone."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.resources import files

from pylatexenc import latexencode

from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.results.notes import HOLM_FAMILIES, TRACKS_NOTE, UNADJUSTED_P, has_few_pairs
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import FLOOR_KINDS
from rswt_bench.results.table import CAUGHT_COLUMNS, POINT_COLUMNS, Cell, Table, by_track, full_table
from rswt_bench.stats.jackknife import SIGNIFICANCE_LEVEL
from rswt_bench.utils.errors import UsageError

_SHORT_TITLES = {"Quartet accuracy": "Quartets", "Matching accuracy": "Matching"}
_SHORT_TITLES |= {sign_ins: "Sign-ins" for sign_ins, _ in CAUGHT_COLUMNS.values()}
_SHORT_TITLES |= {wrong_outcomes: "All wrong" for _, wrong_outcomes in CAUGHT_COLUMNS.values()}
_LONGEST_UNWRAPPED_NAME = 32
_BOLD_NOTE = "Bold marks a column's best ranked figure, the floor aside. Its lead need not be significant."
_ITALICS_NOTE = "Italics mark controls and probes."

# pylatexenc's commands are cut down to what pdfLaTeX's default fonts have. Any other character is its code point.
_LATIN = {chr(code) for code in range(0x180) if chr(code).isascii() or chr(code).isalpha()}
# Those taken out need another font encoding, or pylatexenc gives another letter for them.
_SUPPORTED = (_LATIN - set("ªµºÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŰűŲų")) | set("≤†–—‘’“”…")
_COMMANDS = {code: text for code, text in latexencode.get_builtin_uni2latex_dict().items() if chr(code) in _SUPPORTED}
# In braces, these form no ligature and are no argument of the line break before them.
_COMMANDS |= {ord(character): f"{{{character}}}" for character in "[]*-`'"}
_COMMANDS |= {ord("|"): r"\textbar", ord('"'): r"\texttt{\char34}", 0x7F: "(U+007F)"}
_LATEX = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _COMMANDS)],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=lambda character: f"(U+{ord(character):04X})",
    unknown_char_warning=False,
)


def latex_escape(text: str) -> str:
    one_line = "".join(" " if character.isspace() else character for character in text)
    return str(_LATEX.unicode_to_latex(one_line))


def page_columns(board: Board) -> list[str]:
    """The columns that fit a page. The paper's interval and p are among them where there are pairs enough."""
    left_out = ["Kind", *POINT_COLUMNS]
    if not board.kind.is_bootstrapped:
        left_out += [UNADJUSTED_P]
    elif has_few_pairs(board):
        left_out += [UNADJUSTED_P, "95% CI"]
    return [title for title in full_table(board, None).header if title not in left_out]


def latex_table(table: Table, label: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9:._-]+", label):
        raise UsageError("A label may hold letters, digits and the characters : . _ - only.")
    header, has_bold = table.header, False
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
    for track, rows in by_track(table.rows).items():
        best = _best_values(header, rows)
        has_bold |= bool(best)
        lines.append(r"\midrule")
        if track:
            lines.append(rf"\multicolumn{{{len(header)}}}{{l}}{{\textsc{{{track}}}}} \\")
        lines += [_line(header, row, best, wraps) for row in rows]
    styles = {_BOLD_NOTE: has_bold, _ITALICS_NOTE: any(map(_is_floor, table.rows))}
    notes = latex_escape(" ".join([*table.notes, *(note for note, is_used in styles.items() if is_used)]))
    lines += [r"\bottomrule", r"\end{tabular}", rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}", r"\end{table*}"]
    return "\n".join(lines)


def _line(header: Sequence[str], row: Mapping[str, Cell], best: Mapping[str, float], wraps: bool) -> str:
    # Outside a name, a hyphen marks a range or a missing figure, and is set as a dash.
    cells = {column: latex_escape(row[column].text).replace("{-}", "--") for column in header}
    for column in best:
        if _can_be_best(row) and row[column].value == best[column]:
            cells[column] = rf"\textbf{{{cells[column]}}}"
    name = latex_escape(row["Detector"].text)
    if _is_floor(row):
        name = rf"\textit{{{name}}}"
    cells["Detector"] = rf"\raggedright {name}" if wraps else name
    return " & ".join(cells.values()) + r" \\"


def _is_floor(row: Mapping[str, Cell]) -> bool:
    """Whether it is a control or probe with no rank. One that knows the apps has a rank."""
    return row["Kind"].text in FLOOR_KINDS and row.get("Rank", Cell("")).value is None


def _can_be_best(row: Mapping[str, Cell]) -> bool:
    """Whether it is neither of the floor nor unranked. The quoted table has no ranks at all."""
    return row["Rank"].value is not None if "Rank" in row else not _is_floor(row)


def _best_values(header: Sequence[str], track: Sequence[Mapping[str, Cell]]) -> dict[str, float]:
    """The best figure of each metric's column, among the rows that can be best."""
    best = {}
    for metric in METRICS.values():
        rows = [row for row in track if metric.title in header and _can_be_best(row)]
        values = [value for row in rows if (value := row[metric.title].value) is not None]
        if len(values) > 1:
            best[metric.title] = min(values) if metric.lower_is_better else max(values)
    return best


def method_text(boards: list[Board], resamples: int) -> str:
    """LaTeX with a paragraph for each board, and then the BibTeX entries that it cites."""
    entries = files(__package__).joinpath("bibliography.txt").read_text("utf-8").strip()
    paragraphs = [_paragraph(board, resamples) for board in boards]
    return "\n\n".join([*paragraphs, "% For the bibliography:", entries.replace("$version", version("rswt-bench"))])


def _paragraph(board: Board, resamples: int) -> str:
    benchmark, ranking = board.benchmark, board.kind.ranking
    size, statistics = board.kind.method(resamples)
    scored_with = ", ".join(sorted({row.result.toolkit_version for row in board.rows}))
    part = f"a trial of {len(board.kind.labels):,} items of " if board.trial else ""
    text = (
        f"We used {part}the {'synthetic ' if benchmark.synthetic else ''}benchmark {benchmark.id} ({benchmark.items:,} "
        f"{benchmark.split} items, {size}). We report {ranking.name}, {ranking.definition}, for which chance is 0.5. "
        f"{statistics} "
        f"By Holm's method, p is {HOLM_FAMILIES}. A difference is significant if its adjusted p is "
        f"under {SIGNIFICANCE_LEVEL}. The detectors are {'; '.join(map(_detector, board.rows))}. They "
        f"were scored with version {scored_with} of the toolkit, and ranked with version {version('rswt-bench')}."
    )
    opening = r"We follow the task of \cite{zhang2026rswt}, as RSWT-BENCH \cite{rswtbench} implements it."
    return f"{opening} {latex_escape(text)}" + (f" {TRACKS_NOTE}" if any(board.tracks) else "")


def _detector(row: BoardRow) -> str:
    detector = row.result.detector
    facts = [f"{name} {detector.provenance[name]}" for name in ("model", "prompt") if detector.provenance.get(name)]
    facts += [f"fingerprint {detector.fingerprint[:12]}"] if detector.fingerprint else []
    return row.name + row.marks_text + (f" ({', '.join(facts)})" if facts else "")
