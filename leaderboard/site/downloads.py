"""The files that a board offers for download. Each name starts with the board's, so that it says where it is from."""

import json
from pathlib import Path

from rswt_bench.utils.files import write_text

from ..formats import Standings, to_csv, to_latex, to_markdown, to_rows

_DESCRIPTIONS = {
    "table.csv": "Every figure, for a spreadsheet (CSV)",
    "table.json": "Every figure and test, for a script (JSON)",
    "table.md": "The tables, for a README (Markdown)",
    "table.tex": "The table, for a paper (LaTeX)",
    "ranking.pdf": "The ranking, with intervals (PDF)",
    "latency.pdf": "The ranking figure against latency (PDF)",
    "cost.pdf": "The ranking figure against cost (PDF)",
    "roc.pdf": "ROC curves (PDF)",
    "classes.pdf": "Scores by class of item (PDF)",
}


def write_downloads(view: Standings, folder: Path, slug: str) -> dict[str, str]:
    """Write the tables and figures, and return what each file holds, by its name."""
    # Matplotlib takes a second to import, and only a site needs it.
    from .figures import write_figures

    tables = {
        "table.csv": to_csv(view),
        "table.json": json.dumps(to_rows(view), indent=2) + "\n",
        "table.md": to_markdown(view) + "\n",
        "table.tex": to_latex(view) + "\n",
    }
    for name, text in tables.items():
        write_text(folder / f"{slug}-{name}", text)
    figures = [name for board in view.boards for name in write_figures(board, folder)]
    for name in figures:
        (folder / name).replace(folder / f"{slug}-{name}")
    return {f"{slug}-{name}": _DESCRIPTIONS[name] for name in [*tables, *figures]}
