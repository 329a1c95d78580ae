"""The plain table of a board, in Markdown, and the cells that other tables share."""

from collections.abc import Callable, Mapping

from ..benchmark.items import is_crossed
from ..benchmark.manifest import is_unofficial
from ..detectors.cost import dollars
from ..stats.estimates import Estimate, PairwiseTest
from ..stats.metrics import METRICS
from ..utils.markdown import escape, table
from .ranking import Board, Row

_FEW_PAIRS = 100
_SMALLEST_P = 0.001
BESIDE = {"rswt": ("swap", "cred", "harm"), "crossed": ("quartet_accuracy", "rswt", "swap", "cred", "harm"), "swap": ()}

Escape = Callable[[str], str]


def plain_table(board: Board) -> str:
    top, main = top_row(board), board.metric
    header = ["Rank", "Detector", "Kind", METRICS[main].title, "95% CI", "Clustered CI", "p", "Holm p"]
    header += [METRICS[name].title for name in BESIDE[main]]
    cells = [_cells(row, top, main) for row in board.rows]
    listed = "\n".join(f"- {note}" for note in notes(board, top, escape) + cost_notes(board, escape))
    return "\n\n".join([f"## {heading(board, escape)}", table(header, cells), listed])


def top_row(board: Board) -> Row | None:
    return next((row for row in board.rows if row.rank and row.comparisons), None)


def number(value: float) -> str:
    """Three decimals, or as many as it takes not to look perfect."""
    digits = next((n for n in range(3, 9) if value in (0, 1) or 0 < round(value, n) < 1), 9)
    return f"{value:.{digits}f}"


def value_cell(estimate: Estimate) -> str:
    if estimate.value is not None:
        return number(estimate.value)
    if not estimate.coverage or estimate.worst is None or estimate.best is None:
        return "-"
    return f"{number(estimate.worst)} to {number(estimate.best)} ({int(estimate.coverage * 100)}% scored)"


def interval_cell(interval: tuple[float, float] | None) -> str:
    return f"[{number(interval[0])}, {number(interval[1])}]" if interval else "-"


def p_cell(comparison: PairwiseTest | None, adjusted: bool) -> str:
    if comparison is None:
        return "-"
    p = comparison.p_holm if adjusted else comparison.p.value
    if p < _SMALLEST_P:
        return f"< {_SMALLEST_P}"
    return f"{'≤ ' if comparison.p.is_bound else ''}{p:.3f}"


def stages_text(stages: Mapping[str, float | None]) -> str:
    times = [
        f"{mean:,.2f} s to {stage}"
        for stage in ("predict", "render", "judge")
        if (mean := stages[f"{stage}_seconds"]) is not None
    ]
    pages = f"{stages['pages_with_blocked_requests']:,} of its {stages['predictions']:,} pages"
    blocked = f" {pages} had requests blocked ({stages['blocked_requests']:,} in all), and may have lost their styles."
    return f"took on average {', '.join(times)}.{blocked if stages['blocked_requests'] else ''}"


def heading(board: Board, escape: Escape) -> str:
    kind = "Synthetic benchmark" if board.benchmark.synthetic else "Benchmark"
    size = f"{board.benchmark.items:,} items"
    if board.trial:
        size = f"a trial on {len(board.rows[0].result.labels):,} of {size}"
    units = "quartets" if is_crossed(board.benchmark.id) else "pairs"
    return f"{kind} {escape(board.benchmark.id)}: {size}, {board.pairs:,} {units}"


def _cells(row: Row, top: Row | None, main: str) -> list[str]:
    result, figure = row.result, row.metrics[main]
    comparison = row.comparisons.get(top.name) if top else None
    return [
        str(row.rank or "-"),
        escape(row.name) + "".join(f" ({mark})" for mark in row.marks),
        escape(result.detector.kind),
        value_cell(figure),
        interval_cell(figure.ci),
        interval_cell(figure.ci_clustered),
        p_cell(comparison, adjusted=False),
        p_cell(comparison, adjusted=True),
        *(value_cell(row.metrics[name]) for name in BESIDE[main]),
    ]


def notes(board: Board, top: Row | None, escape: Escape) -> list[str]:
    notes = ["All figures are AUCs: 0.5 is chance. The 95% CI is the paper's donor-paired bootstrap."]
    if is_crossed(board.benchmark.id):
        notes = ["Chance is 0.5 for the AUCs, and 1/6 for quartet accuracy. The 95% CI resamples whole quartets."]
    if board.metric == "swap":
        notes = ["With no donor there is no RSWT. Swap is an AUC: 0.5 is chance. The 95% CI resamples items."]
    if top:
        main = METRICS[board.metric].title
        notes.append(f"p tests {main} against {escape(top.name)}. Holm p allows for comparing every two rows.")
    if board.benchmark.synthetic:
        notes.append("The screens are synthetic, so these figures say nothing about real apps.")
    if is_unofficial(board.benchmark.id):
        notes.append("Unofficial: its data does not match the published checksums, so do not compare with the paper.")
    if board.trial:
        notes.append("A trial is never ranked. Leave out --limit for a full run.")
    if 0 < board.pairs < _FEW_PAIRS:
        notes.append("With so few pairs the bootstrap's interval and p are too confident: use the clustered CI.")
    for row in board.rows:
        if failures := row.result.failures:
            reasons = ", ".join(f"{escape(reason)}: {count:,}" for reason, count in sorted(failures.items()))
            ranges = " Ranges run from the worst to the best possible value." if row.scored else ""
            notes.append(f"{escape(row.name)} lacks {sum(failures.values()):,} scores ({reasons}).{ranges}")
        if row.result.contaminated:
            notes.append(f"{escape(row.name)} was trained on {row.result.overlap}, which may flatter it.")
        if row.result.recheck == "differs":
            notes.append(f"{escape(row.name)} gave other scores when items were run again, so it is not ranked.")
    return notes


def cost_notes(board: Board, escape: Escape) -> list[str]:
    notes = []
    for row in board.rows:
        if (usage := row.result.usage)["input_tokens"] is not None and usage["output_tokens"] is not None:
            tokens = f"{usage['input_tokens']:,.0f} input and {usage['output_tokens']:,.0f} output tokens"
            notes.append(f"{escape(row.name)} used {tokens}. Cost: {dollars(usage['cost'])}.")
        if stages := row.result.stages:
            notes.append(f"{escape(row.name)} {stages_text(stages)}")
        if profile := row.result.profile:
            cost = f"{profile.latency_ms:,.1f} ms, {profile.tflops:.3g} TFLOPs and {profile.peak_memory_gb:.2f} GB"
            notes.append(f"{escape(row.name)} takes {cost} a decision, on {escape(profile.hardware)}.")
    return notes
