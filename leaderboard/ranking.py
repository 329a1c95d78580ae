"""The leaderboard of a set of result files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.answer_key import AnswerKey, read_key
from rswt_bench.benchmark.items import parent_id
from rswt_bench.results.ranking import Board, make_boards
from rswt_bench.results.schema import BenchmarkRecord
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markdown import escape
from rswt_bench.utils.reporting import log

from .collect import collect_results
from .holdings import Holdings, read_holdings
from .latex import latex_table
from .markdown import full_tables, sheet_text
from .quoted import Quoted, table_1
from .sheets import measured_sheet, quoted_sheet, reference_of
from .spreadsheet import csv_text
from .verify import LIMITS
from .verify import verify as verify_all


@dataclass(frozen=True)
class Leaderboard:
    """Results for different benchmarks never share a table or a test, and quoted rows share neither with any."""

    _boards: list[Board]
    _reference: str | None = None
    _quoted: Quoted | None = None
    _keys: Mapping[str, AnswerKey] = field(default_factory=dict)
    _folders: Mapping[int, Path] = field(default_factory=dict)  # by the id() of each result, for its artifacts
    _bench: Path | None = None

    def rows(self) -> list[dict[str, Any]]:
        """As in the JSON output: by benchmark, best first, and then any quoted rows."""
        measured = [row.to_dict() for board in self._boards for row in board.rows]
        return measured + (self._quoted.to_dicts() if self._quoted else [])

    def markdown(self) -> str:
        quoted = [sheet_text(quoted_sheet(self._quoted, escape))] if self._quoted else []
        return "\n\n".join([*(full_tables(board, self._reference) for board in self._boards), *quoted])

    def latex(self) -> str:
        sheets = [measured_sheet(board, self._reference, str) for board in self._boards]
        return "\n\n".join(map(latex_table, sheets + ([quoted_sheet(self._quoted, str)] if self._quoted else [])))

    def csv(self) -> str:
        against = [reference_of(board, self._reference) for board in self._boards for _ in board.rows]
        names = [row.name if row else None for row in against]
        return csv_text((row, names[place] if place < len(names) else None) for place, row in enumerate(self.rows()))

    def site(self, out: PathLike, *, screens: bool = True) -> Path:
        """Write the static site, and give its first page. Screens come from `bench`, by default the folder `bench`."""
        from .site.writing import write_site

        return write_site(self, Path(out), screens)

    def _only(self, board: Board | None, with_quoted: bool) -> "Leaderboard":
        return replace(self, _boards=[board] if board else [], _quoted=self._quoted if with_quoted else None)


def rank(
    *results: PathLike,
    bench: PathLike | None = None,
    reference: str | None = None,
    quoted: bool = False,
    verify: bool = False,
    labels: PathLike | None = None,
    resamples: int = 200_000,
) -> Leaderboard:
    """Recompute every figure from the per-item scores in these files and folders (by default `results`).

    With `bench`, a benchmark folder or a manifest, only its results count, and their labels must be its own.
    `reference` names the row that tables give p-values against. `quoted` adds the paper's own table.
    With `verify`, a result that would not do as a submission raises RswtError. `labels` names a folder whose
    tables of labels are the only ones to trust.
    """
    key = None if bench is None else read_key(Path(bench))
    paths = [Path(path) for path in results or ["results"]]
    holdings = read_holdings([path for path in paths if results or not quoted or path.exists()])
    keys = _known_keys(holdings if labels is None else _trusted(holdings, Path(labels)), key)
    if verify:
        verify_all(holdings, keys, key.id if key else None)
    for path in holdings.strangers:
        log.warning(f"Left out {path}: it is not a result file.")
    found = collect_results(holdings, key)
    is_quoted = quoted or (holdings.has_quoted and (not key or parent_id(key.id) == table_1().benchmark))
    if not found and not is_quoted:
        wanted = f"results for the benchmark {key.id}" if key else "results"
        raise RswtError(f"{', '.join(map(str, paths))}: found no {wanted}. Make some with rswt-eval.")
    boards = make_boards([result for _, result in found], resamples)
    if reference is not None:
        _check_reference(reference, boards)
    if verify:
        log.info(f"Verified {len(holdings.results):,} result(s). {LIMITS}")
    folders = {id(result): path.parent for path, result in found}
    return Leaderboard(
        boards, reference, table_1() if is_quoted else None, keys, folders, Path(bench) if bench else None
    )


def _trusted(holdings: Holdings, folder: Path) -> Holdings:
    trusted = read_holdings([folder])
    for path, table in holdings.label_tables:
        if not any(table == known for _, known in trusted.label_tables):
            raise RswtError(f"{path}: is not among the tables of labels in {folder}. Leave it out of the submission.")
    return trusted


def _known_keys(holdings: Holdings, given: AnswerKey | None) -> dict[str, AnswerKey]:
    """A crossed benchmark's labels include its parent's."""
    keys: dict[str, tuple[object, AnswerKey]] = {}
    for place, key in [*([("the benchmark given", given)] if given else []), *holdings.label_tables]:
        for version in (key, key.for_parent()):
            first_place, first = keys.setdefault(version.id, (place, version))
            if not BenchmarkRecord.of(first).has_labels_of(BenchmarkRecord.of(version)):
                raise RswtError(f"{place}: has the id of {first_place}, but other labels. Remove the wrong one.")
    return {name: key for name, (_, key) in keys.items()}


def _check_reference(name: str, boards: list[Board]) -> None:
    testable = sorted({row.name for board in boards for row in board.rows if row.comparisons})
    if name not in testable:
        raise UsageError(f"No row named {name!r} can be tested against. Choose from: {', '.join(testable) or 'none'}.")
