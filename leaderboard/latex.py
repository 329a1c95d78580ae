"""A sheet as a LaTeX table that needs booktabs alone, and in which names stay text."""

import unicodedata
from itertools import groupby

from .sheets import Sheet

_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "≤": r"$\leq$",
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}
# A page has no room for these. The CSV has them.
_LEFT_OUT = ("Kind", "Clustered CI", "Holm p")
_WRAPPED_FROM = 32


def escape(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    """pdfLaTeX stops at a letter that its font lacks, so that is written as its code point."""
    if character in _SPECIAL or character.isspace():
        return _SPECIAL.get(character, " ")
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def latex_table(sheet: Sheet) -> str:
    """The sheet's title and notes are plain text."""
    header = [title for title in sheet.header if title not in _LEFT_OUT]
    is_long = max(len(row["Detector"].text) for row in sheet.rows) > _WRAPPED_FROM
    name_column = r"p{0.22\linewidth}" if is_long else "l"
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}[t]",
        r"\centering\scriptsize\setlength{\tabcolsep}{2.5pt}",
        rf"\caption{{{escape(sheet.title)}.}}",
        rf"\begin{{tabular}}{{{''.join(name_column if title == 'Detector' else 'r' for title in header)}}}",
        r"\toprule",
        " & ".join(escape(title.replace("Quartet accuracy", "Quartets")) for title in header) + r" \\",
    ]
    for kind, rows in groupby(sheet.rows, lambda row: row["Kind"].text):
        lines += [r"\midrule", rf"\multicolumn{{{len(header)}}}{{l}}{{\textit{{{escape(kind)}}}}} \\"]
        for row in rows:
            cells = {
                title: escape(row[title].text).replace("{-}", "--" if title != "Detector" else "{-}")
                for title in header
            }
            cells["Detector"] = rf"\raggedright {cells['Detector']}" if is_long else cells["Detector"]
            lines.append(" & ".join(cells.values()) + r" \\")
    notes = escape(" ".join(sheet.notes))
    return "\n".join(
        [*lines, r"\bottomrule", r"\end{tabular}", rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}", r"\end{table*}"]
    )
