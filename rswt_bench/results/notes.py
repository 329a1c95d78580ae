"""What a reader must know to read a board rightly: its heading, and the notes below its table."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from textwrap import shorten

from ..benchmark.items import SplitName
from ..benchmark.kinds import METRICS
from ..benchmark.manifest import is_unofficial
from ..detectors.cost import dollars
from ..stats.jackknife import SIGNIFICANCE_LEVEL
from ..utils.markup import escape
from .ranking import Board, BoardRow
from .schema import Result

UNADJUSTED_P = "Unadjusted p"
SEED_SPREAD = "Seed SD"
HOLM_FAMILIES = "adjusted for comparing every two rows, with the tests of controls and probes in families of their own"
TRACKS_NOTE = (
    "A detector that knows the apps has learnt from other recordings of them, which makes its task an easier one. "
    "Such rows are ranked and tested apart from those on unseen apps, against the same floor."
)
_SPLIT_NOTES = {
    "validation": "This is the validation split, which is for choosing settings. Report the test split.",
    "train": "This is the training split, which flatters whatever was fitted on it. Report the test split.",
}
_FEW_PAIRS = 100
_LONGEST_REMARKS = 400
_SINGLE_QUOTES = str.maketrans('"“”', "'''")
# Released figures may come from arithmetic of a lower precision, so they cannot be matched exactly.
_RELEASE_TOLERANCE = 0.005


def heading(board: Board) -> str:
    benchmark = board.benchmark
    title = "Synthetic benchmark" if benchmark.synthetic else benchmark.about.title or "Benchmark"
    trial = f"a trial on {len(board.kind.labels):,} of " if board.trial else ""
    return f"{title} {benchmark.id}: {trial}{benchmark.items:,} items, {board.kind.size}"


def split_notes(split: SplitName) -> list[str]:
    """What to know of figures on this split. Those on the test split need no note."""
    return [] if split == "test" else [_SPLIT_NOTES[split]]


def has_few_pairs(board: Board) -> bool:
    """Whether the bootstrap's interval and p are too confident."""
    return board.kind.is_bootstrapped and 0 < len(board.kind.units) < _FEW_PAIRS


def board_notes(board: Board, reference_name: str | None, header: Collection[str]) -> Iterator[str]:
    """The notes of a table with these columns. `reference_name` is as for `Board.reference`."""
    yield from split_notes(board.benchmark.split)
    if any(board.tracks):
        yield TRACKS_NOTE
    yield board.kind.chance_note
    if METRICS["quartet_accuracy"].title in header:
        yield "For quartet accuracy, chance is 1/6."
    yield from board.kind.interval_notes(header)
    yield from board.benchmark.about.notes
    yield from board.kind.metric_notes(header)
    references = (board.reference(reference_name, row) for row in board.rows)
    if names := list(dict.fromkeys(row.result.marked_name for row in references if row)):
        yield from _test_notes(board, ", or on known apps against ".join(names), header)
    if "Rank" in header and any(row.rank_range and row.rank_range[0] != row.rank_range[1] for row in board.rows):
        yield "A range has the ranks that the significant differences leave open."
    if "Rank" in header and any(row.is_floor and row.comparisons and not row.rank for row in board.rows):
        yield "Controls and probes are the floor: they understand nothing, and take no rank."
    if SEED_SPREAD in header:
        yield "Seed SD is the standard deviation between seeds. Intervals and p hold those seeds fixed."
    if has_few_pairs(board) and (UNADJUSTED_P in header or "95% CI" in header):
        has_clustered = "Clustered CI" in header and any(row.metrics[board.metric].ci_clustered for row in board.rows)
        advice = ": use the clustered CI" if has_clustered else ""
        yield f"With so few pairs the bootstrap's interval and p are too confident{advice}."
    if board.benchmark.synthetic:
        yield "The screens are synthetic, so these figures say nothing about real apps."
    if is_unofficial(board.benchmark.id):
        yield "Unofficial: its data does not match the published checksums, so do not compare with the paper."
    if board.trial:
        yield "A trial is never ranked."
    if any(row.result.failures and row.scored for row in board.rows):
        yield "A figure with failed items runs from its worst to its best possible value."
    for row in board.rows:
        yield from result_notes(row.result)
        if board.benchmark.official and not board.trial and not row.result.failures:
            yield from _release_notes(row)


def _test_notes(board: Board, against: str, header: Collection[str]) -> Iterator[str]:
    tested = f"{METRICS[board.metric].title} against {against}"
    if "Holm p" in header:
        yield (
            f"Holm p tests {tested}. It is clustered, and {HOLM_FAMILIES}. "
            f"Under {SIGNIFICANCE_LEVEL}, a difference is significant."
        )
    if {"Rank", "Holm p"} & set(header) and any(row.metrics[board.metric].value is None for row in board.rows):
        yield "A row with failed items is placed by its worst value. Holm p holds whatever those had scored."
    if UNADJUSTED_P in header:
        test = "paper's bootstrap test" if board.kind.is_bootstrapped else "clustered test"
        yield f"The unadjusted p is the {test} of {tested}. It does not say whether a difference is significant."


def result_notes(result: Result) -> Iterator[str]:
    """What a reader must know of one result, wherever it is shown."""
    name = result.marked_name
    if failures := result.failures:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in sorted(failures.items()))
        yield f"{name} lacks {sum(failures.values()):,} scores ({reasons})."
    if (overlap := result.overlap) and overlap.apps:
        yield (
            f"{name} has learnt from {overlap.apps:,} of the split's {overlap.unseen_apps:,} apps, and from "
            f"{overlap.transitions:,} of their {overlap.real_transitions:,} real transitions, pixel for pixel."
        )
    if result.contaminated:
        yield f"{name} was trained on {result.overlap}, which may flatter it."
    if result.possibly_contaminated:
        yield (
            f"{name} may have been trained on this split, since its corpus draws on the same data sets. "
            "It is held out only on rswt build --official, and on builds from rswt fetch lgwm-validation."
        )
    if result.tuned_on_test:
        yield f"{name} is one of several settings that were tried on the test split, which flatters the best of them."
    if not result.names_benchmark:
        yield f"{name} was imported from a file that names no benchmark, so it may be for another."
    if result.recheck == "differs":
        yield f"{name} gave other scores when items were run again, so it is not ranked or tested."
    if remarks := result.detector.notes.remarks:
        # A submitter writes these, so they must not pass for the board's own notes, nor bury them.
        yield f"{name} says: “{shorten(' '.join(remarks), _LONGEST_REMARKS).translate(_SINGLE_QUOTES)}”"


def _release_notes(row: BoardRow) -> Iterator[str]:
    """Whether released weights gave their authors' own figures. Other figures would point to a fault of ours."""
    measured = {key: found.value for key, found in row.metrics.items() if found.value is not None}
    own = {key: value for key, value in row.result.detector.notes.released_figures.items() if key in measured}
    if not own:
        return
    name, gap = row.result.marked_name, max(abs(measured[key] - value) for key, value in own.items())
    figures = " and ".join(f"{METRICS[key].title} {value}" for key, value in own.items())
    if gap <= _RELEASE_TOLERANCE:
        yield f"{name} matches the release's own figures ({figures}, quoted) to within {_RELEASE_TOLERANCE}."
    else:
        yield f"{name} is {gap:.3f} away from the release's own figures ({figures}, quoted). Please report that."


def notes_on_rows(board: Board) -> list[str]:
    """What a reader must know of who ran the rows, and of the kinds of detector that a board has or lacks."""
    notes = [who_ran_note([row.reproduced for row in board.rows])]
    if board.probes:
        notes.append("An audit probe is the strongest for the metric in its name, and is cross-validated if it learns.")
    else:
        notes.append("The audit's probes were not run, so the floor is not known.")
    if any(row.result.detector.supervised for row in board.rows):
        notes.append("A supervised row has learnt from spliced items and their labels.")
    return notes


def who_ran_note(reproduced: Collection[bool]) -> str:
    """The sentence that says who ran these rows."""
    if all(reproduced):
        return "The RSWT-BENCH project ran every row itself."
    if any(reproduced):
        return "The RSWT-BENCH project ran each row itself, but for those marked self-reported."
    return "Every row is self-reported: the RSWT-BENCH project has not run it."


def timing_notes(board: Board) -> list[str]:
    """Where each row's time was measured, and how it divides among stages."""
    by_hardware: defaultdict[str, list[str]] = defaultdict(list)
    for row in board.rows:
        if row.result.latency_ms is not None:
            hardware = row.result.profile.hardware if row.result.profile else "a server, under the run's load"
            by_hardware[hardware].append(row.result.marked_name)
    notes = [f"One decision was measured on {hardware}: {', '.join(names)}." for hardware, names in by_hardware.items()]
    return notes + [note for row in board.rows for note in _stage_notes(row)]


def cost_notes(board: Board) -> Iterator[str]:
    """What each row's run took, in tokens, money and time, as Markdown."""
    for row in board.rows:
        name, usage = escape(row.name), row.result.usage
        if usage["input_tokens"] is not None and usage["output_tokens"] is not None:
            tokens = f"{usage['input_tokens']:,.0f} input and {usage['output_tokens']:,.0f} output tokens"
            yield f"{name} used {tokens}. Cost: {dollars(usage['cost'])}."
        yield from map(escape, _stage_notes(row))
        if profile := row.result.profile:
            cost = f"{profile.latency_ms:,.1f} ms, {profile.tflops:.3g} TFLOPs and {profile.peak_memory_gb:.2f} GB"
            yield f"{name} takes {cost} a decision, on {escape(profile.hardware)}."


def _stage_notes(row: BoardRow) -> Iterator[str]:
    """The time of each stage of a detector that predicts and then judges."""
    if stages := row.result.stages:
        means = {stage: stages[f"{stage}_seconds"] for stage in ("predict", "render", "judge")}
        times = ", ".join(f"{mean:,.2f} s to {stage}" for stage, mean in means.items() if mean is not None)
        note = f"{row.result.marked_name} took on average {times}."
        if blocked := stages["blocked_requests"]:
            pages = f"{stages['pages_with_blocked_requests']:,} of its {stages['predictions']:,} pages"
            note += f" {pages} had requests blocked ({blocked:,} in all), and may have lost their styles."
        yield note
