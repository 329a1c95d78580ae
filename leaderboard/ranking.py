"""`rank`: from result files to a leaderboard."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.items import SplitName, parent_id
from rswt_bench.benchmark.storage import local_folder
from rswt_bench.results.ranking import Board, make_boards
from rswt_bench.results.table import full_table
from rswt_bench.stats.bootstrap import RESAMPLES
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import log

from .formats import csv_text, markdown_tables, short_table
from .latex import latex_table, method_text, page_columns
from .load import LIMITS, known_keys, load_files, no_results_error, on_one_split, select_results, verify_results
from .quoted import QuotedTable, table_1
from .site import SiteInputs, View, menu_order, write_site


@dataclass(frozen=True)
class Leaderboard:
    """A board for each benchmark. Different benchmarks never share a table or a test, and nor do quoted rows."""

    _boards: list[Board]
    _reference: str | None
    _quoted: QuotedTable | None
    _site_inputs: SiteInputs
    _resamples: int

    def rows(self) -> list[dict[str, Any]]:
        """The rows as in the JSON output: by benchmark, best first, and then any quoted rows."""
        quoted = self._quoted.to_dicts() if self._quoted else []
        return [row.to_dict() for board in self._boards for row in board.rows] + quoted

    def table(self) -> str:
        """The one table for each board that the command prints: Markdown of at most 120 columns."""
        return self._with_quoted([short_table(board, self._reference) for board in self._boards])

    def markdown(self, *, columns: Sequence[str] | None = None) -> str:
        """Every table or, with `columns`, only the main one with those: titles, or metrics' JSON keys."""
        parts = [part for board in self._boards for part in markdown_tables(board, self._reference, columns)]
        return self._with_quoted(parts)

    def _with_quoted(self, parts: list[str]) -> str:
        return "\n\n".join([*parts, self._quoted.table().markdown()] if self._quoted else parts)

    def latex(self, *, columns: Sequence[str] | None = None, label: str | None = None) -> str:
        """The main table, with the best figures in bold and a note that fits its `columns`."""
        tables, labels = [], []
        for number, board in enumerate(self._boards, start=1):
            tables.append(full_table(board, self._reference, columns or page_columns(board)))
            name = f"tab:{board.benchmark.id}" + (f"-trial-{number}" if board.trial else "")
            labels.append(re.sub(r"[^A-Za-z0-9:.-]", "-", name))
        if self._quoted:
            tables.append(self._quoted.table())
            labels.append("tab:quoted")
        if label:
            labels = [label] if len(tables) == 1 else [f"{label}-{number}" for number in range(1, len(tables) + 1)]
        return "\n\n".join(map(latex_table, tables, labels))

    def csv(self) -> str:
        """A line for each row, with every number in full."""
        references = [board.reference(self._reference, row) for board in self._boards for row in board.rows]
        return csv_text(self.rows(), references)

    def method(self) -> str:
        """A paragraph in LaTeX with the ids, versions and statistics, and the BibTeX that it cites."""
        return method_text(self._boards, self._resamples)

    def figures(self, out: PathLike) -> list[Path]:
        """Write each board's figures as PDF: in `out` or, with several boards, in a folder for each below it."""
        from .site.figures import write_figures

        self._check_has_no_merged_rows()
        paths = []
        for number, board in enumerate(self._boards, start=1):
            folder = Path(out) if len(self._boards) == 1 else Path(out, f"board-{number}")
            paths += [folder / name for name in write_figures(board, folder)]
        return paths

    def site(self, out: PathLike, *, screens: bool = True, repository: str | None = None) -> Path:
        """Write the static site, and return its first page. Screens come from `bench`, by default `bench/`.

        `repository` is the https address to which results are submitted.
        """
        self._check_has_no_merged_rows()
        views = [self._view(board) for board in sorted(self._boards, key=menu_order)]
        if self._quoted and not any(view.quoted for view in views):
            views.append(self._view(None))
        return write_site(views, self._site_inputs, Path(out), screens, repository)

    def _view(self, board: Board | None) -> View:
        """A board, with the paper's table if they share a benchmark. With no board, that table alone."""
        quoted = None if board and board.benchmark.id != table_1().benchmark else self._quoted
        alone = replace(self, _boards=[board] if board else [], _quoted=quoted)
        tables = {
            "table.csv": alone.csv(),
            "table.json": json.dumps(alone.rows(), indent=2) + "\n",
            "table.md": alone.markdown() + "\n",
            "table.tex": alone.latex() + "\n",
        }
        return View(board, self._reference, quoted, tables)

    def _check_has_no_merged_rows(self) -> None:
        if any(row.by_seed for board in self._boards for row in board.rows):
            raise UsageError("Figures and the site show single runs, item by item. Leave out --merge-seeds.")


def rank(
    *results: PathLike,
    bench: PathLike | None = None,
    split: SplitName | None = None,
    reference: str | None = None,
    quoted: bool = False,
    verify: bool = False,
    labels: PathLike | None = None,
    resamples: int = RESAMPLES,
    merge_seeds: bool = False,
) -> Leaderboard:
    """Recompute every figure from the per-item scores in these files and folders (by default `results`).

    With `bench`, a benchmark folder or a manifest, only its results count, and their labels must be its own.
    Only one `split`'s results count: by default test, or if there are none of those, validation or else train.
    `reference` names the row that tables give p-values against. `quoted` adds the paper's own table.
    With `verify`, a result that is not acceptable as a submission raises RswtError. `labels` names a folder whose
    label tables are the only ones to trust. Fewer `resamples` than the paper's give rougher intervals sooner.
    With `merge_seeds`, rows whose names differ only in `seed=` become one row, with their mean and spread.
    """
    if not isinstance(resamples, int) or resamples < 1:
        raise UsageError(f"resamples is {resamples!r}. Give a whole number of 1 or more.")
    folder = local_folder(bench or "bench")
    paths = [Path(path) for path in results or ["results"]]
    # The paper's table can be shown before there are any results.
    loaded = load_files([] if quoted and not results and not paths[0].exists() else paths)
    files, key = on_one_split(loaded, None if bench is None else folder, split or ("test" if verify else None))
    keys = known_keys(files, key, trusted_folder=labels)
    if verify:
        verify_results(loaded, keys, key.id if key else None, split or "test")
    for path in files.unrecognised:
        log.warning(f"Left out {path}: it is not a result file.")
    selected = select_results(files, key, keys.values())
    if files.has_quoted and (not key or parent_id(key.id) == table_1().benchmark):
        quoted = True
    elif files.has_quoted and not quoted:
        log.warning("Left out the paper's quoted table, which is for another benchmark. --quoted keeps it.")
    if not selected and not quoted:
        raise no_results_error(paths, key)
    boards = make_boards([result for _, result in selected], resamples, merge_seeds=merge_seeds)
    tested = sorted({row.name for board in boards for row in board.rows if row.comparisons})
    if reference is not None and reference not in tested:
        choices = ", ".join(tested) or "none"
        raise UsageError(f"No row named {reference!r} can be tested against. Choose from: {choices}.")
    if verify:
        log.info(f"Verified {len(files.results):,} result(s). {LIMITS}")
    inputs = SiteInputs(folder, keys, result_folders={id(result): path.parent for path, result in selected})
    return Leaderboard(boards, reference, table_1() if quoted else None, inputs, resamples)
