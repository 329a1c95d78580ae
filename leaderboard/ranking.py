"""`rank`: from result files to a leaderboard."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.answer_key import read_key
from rswt_bench.benchmark.items import parent_id
from rswt_bench.results.ranking import make_boards
from rswt_bench.stats.bootstrap import RESAMPLES
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import log

from .formats import Standings, to_csv, to_latex, to_markdown, to_rows
from .load import known_keys, load_files, select_results
from .quoted import table_1
from .site.writing import SiteInputs, write_site
from .verify import LIMITS, verify_results


@dataclass(frozen=True)
class Leaderboard:
    """A board for each benchmark. Different benchmarks never share a table or a test, and nor do quoted rows."""

    _standings: Standings
    _site_inputs: SiteInputs

    def rows(self) -> list[dict[str, Any]]:
        """The rows as in the JSON output: by benchmark, best first, and then any quoted rows."""
        return to_rows(self._standings)

    def markdown(self) -> str:
        return to_markdown(self._standings)

    def latex(self) -> str:
        return to_latex(self._standings)

    def csv(self) -> str:
        return to_csv(self._standings)

    def site(self, out: PathLike, *, screens: bool = True) -> Path:
        """Write the static site, and return its first page. Screens come from `bench`, by default `bench/`."""
        return write_site(self._standings, self._site_inputs, Path(out), with_screens=screens)


def rank(
    *results: PathLike,
    bench: PathLike | None = None,
    reference: str | None = None,
    quoted: bool = False,
    verify: bool = False,
    labels: PathLike | None = None,
    resamples: int = RESAMPLES,
) -> Leaderboard:
    """Recompute every figure from the per-item scores in these files and folders (by default `results`).

    With `bench`, a benchmark folder or a manifest, only its results count, and their labels must be its own.
    `reference` names the row that tables give p-values against. `quoted` adds the paper's own table.
    With `verify`, a result that is not acceptable as a submission raises RswtError. `labels` names a folder whose
    label tables are the only ones to trust. Fewer `resamples` than the paper's give rougher intervals sooner.
    """
    if not isinstance(resamples, int) or resamples < 1:
        raise UsageError(f"resamples is {resamples!r}. Give a whole number of 1 or more.")
    key = None if bench is None else read_key(Path(bench))
    paths = [Path(path) for path in results or ["results"]]
    # The paper's table can be shown before there are any results.
    files = load_files([] if quoted and not results and not paths[0].exists() else paths)
    keys = known_keys(files, key, trusted_folder=None if labels is None else Path(labels))
    if verify:
        verify_results(files, keys, only=key.id if key else None)
    for path in files.unrecognised:
        log.warning(f"Left out {path}: it is not a result file.")
    selected = select_results(files, key)
    if files.has_quoted and (not key or parent_id(key.id) == table_1().benchmark):
        quoted = True
    if not selected and not quoted:
        wanted = f"results for the benchmark {key.id}" if key else "results"
        raise RswtError(f"{', '.join(map(str, paths))}: found no {wanted}. Make some with rswt eval.")
    boards = make_boards([result for _, result in selected], resamples)
    tested = sorted({row.name for board in boards for row in board.rows if row.comparisons})
    if reference is not None and reference not in tested:
        choices = ", ".join(tested) or "none"
        raise UsageError(f"No row named {reference!r} can be tested against. Choose from: {choices}.")
    if verify:
        log.info(f"Verified {len(files.results):,} result(s). {LIMITS}")
    folders = {id(result): path.parent for path, result in selected}
    return Leaderboard(
        Standings(boards, reference, quoted=table_1() if quoted else None),
        SiteInputs(bench=Path(bench or "bench"), keys=keys, result_folders=folders),
    )
