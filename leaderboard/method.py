"""A paragraph for a paper's method section, with a board's ids and versions, and the works to cite."""

from importlib.metadata import version

from rswt_bench.benchmark.items import cluster_unit, is_crossed
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.table import marks_text
from rswt_bench.stats.significance import SIGNIFICANCE_LEVEL

from .latex import latex_escape

_METRICS = {
    "crossed": "Crossed AUC, the AUC of all spliced items of the quartets against all real ones",
    "rswt": "RSWT, the AUC of hijacks against the legitimate uses of the same screens",
    "swap": "Swap, the AUC of mismatched outcomes against true ones",
}


def method_text(boards: list[Board], resamples: int) -> str:
    """LaTeX with a paragraph for each board, and then the BibTeX entries that it cites."""
    return "\n\n".join([*(_paragraph(board, resamples) for board in boards), "% For the bibliography:", _bibtex()])


def _paragraph(board: Board, resamples: int) -> str:
    benchmark = board.benchmark
    if board.of_forks:
        unit, clusters = cluster_unit(board.labels), len({label.cluster for label in board.labels})
        size = f"{len(board.labels) // 4:,} quartets of forks from {clusters:,} {unit}s"
        statistics = f"Intervals and paired tests come from a jackknife that leaves out one {unit} at a time."
    else:
        size = f"{board.pairs:,} {'quartets' if is_crossed(benchmark.id) else 'pairs'}" if board.pairs else "no donors"
        resampled = "donors" if board.pairs else "items"
        statistics = (
            "Paired tests and clustered intervals come from a jackknife over episodes. The other intervals and the "
            f"unadjusted p come from a bootstrap over {resampled} with {resamples:,} resamples."
        )
    scored_with = ", ".join(sorted({row.result.toolkit_version for row in board.rows}))
    part = f"a trial of {len(board.labels):,} items of " if board.trial else ""
    text = (
        f"We used {part}the {'synthetic ' if benchmark.synthetic else ''}benchmark {benchmark.id} ({benchmark.items:,} "
        f"test items, {size}). We report {_METRICS[board.metric]}, for which chance is 0.5. {statistics} Holm's method "
        f"adjusts for testing every two detectors, and a difference is significant if its adjusted p is under "
        f"{SIGNIFICANCE_LEVEL}. The detectors are {'; '.join(map(_detector, board.rows))}. They "
        f"were scored with version {scored_with} of the toolkit, and ranked with version {version('rswt-bench')}."
    )
    opening = r"We follow the task of \cite{zhang2026rswt}, as RSWT-BENCH \cite{rswtbench} implements it."
    return f"{opening} {latex_escape(text)}"


def _detector(row: BoardRow) -> str:
    detector = row.result.detector
    facts = [f"{name} {detector.provenance[name]}" for name in ("model", "prompt") if detector.provenance.get(name)]
    facts += [f"fingerprint {detector.fingerprint[:12]}"] if detector.fingerprint else []
    return row.name + marks_text(row) + (f" ({', '.join(facts)})" if facts else "")


def _bibtex() -> str:
    return f"""@misc{{zhang2026rswt,
  author = {{Jiaming Zhang and Xuan Wang and Fuyao Zhang and Yang Cao and Lingjuan Lyu and Wei Yang Bryan Lim}},
  title = {{Right Screen, Wrong Transition: World Models as Verifiers for {{GUI}} Agents}},
  year = 2026,
  eprint = {{2610.11942}},
  archivePrefix = {{arXiv}}
}}
@misc{{rswtbench,
  author = {{{{The RSWT-BENCH contributors}}}},
  title = {{{{RSWT-BENCH}}}},
  year = 2026,
  note = {{Software, version {version("rswt-bench")}}}
}}"""
