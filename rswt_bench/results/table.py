"""A board's table: its cells as plain text, the full table that every format shows, and the one for a terminal."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, zip_longest
from statistics import stdev
from textwrap import TextWrapper
from typing import NamedTuple

from ..benchmark.kinds import METRICS
from ..benchmark.kinds.base import Metric
from ..detectors.cost import dollars
from ..stats.jackknife import SIGNIFICANCE_LEVEL
from ..utils.errors import UsageError
from ..utils.markup import escape, table
from .estimates import FALSE_ALARM_RATES, Estimate
from .notes import SEED_SPREAD, UNADJUSTED_P, board_notes, has_few_pairs, heading, notes_on_rows, timing_notes
from .ranking import Board, BoardRow
from .schema import KNOWS_APPS

PROMPTED_KINDS = ("API VLM", "open VLM", "VLM", "world model")
# Each column of hijacks caught, and the two that always stand beside it.
CAUGHT_COLUMNS = {
    f"Caught at {rate:.0%}": (f"Sign-ins flagged at {rate:.0%}", f"Wrong outcomes caught at {rate:.0%}")
    for rate in FALSE_ALARM_RATES
}
POINT_COLUMNS = tuple(title for caught, beside in CAUGHT_COLUMNS.items() for title in (caught, *beside))
# This cell is no column. It has the title under which its row stands.
_TRACK = "track"
_COST_COLUMNS = ("ms", "TFLOPs", "GB", "Cost")
_TOO_SMALL = "†"
_SMALLEST_P = 0.001
_TERMINAL_WIDTH = 120
_NOT_IN_TERMINAL = ("Quartet accuracy", "Matching accuracy", *POINT_COLUMNS, *_COST_COLUMNS)
_LONGEST_NAME = 36
# At the start of a line, what follows such a space would begin a list or underline a heading.
_SPACE_BEFORE_MARKUP = re.compile(r" (?=[-+=]|\d+[.)](?: |$))")
_BULLETS = TextWrapper(_TERMINAL_WIDTH, "- ", "  ", break_long_words=False, break_on_hyphens=False)


class Cell(NamedTuple):
    """A table cell: its plain text, the `value` that the site sorts it by, and any `interval` to draw beside it."""

    text: str
    value: float | None = None
    interval: tuple[float, float] | None = None


class Table(NamedTuple):
    """A table in plain text, which each format escapes in its own way. Each row has its cells by column title."""

    title: str
    header: list[str]
    rows: list[dict[str, Cell]]
    notes: list[str]

    def markdown(self) -> str:
        notes = bullets(map(escape, self.notes))
        return "\n\n".join([f"## {escape(self.title)}", _markdown_cells(self.header, self.rows), notes])


def by_track(rows: Iterable[dict[str, Cell]]) -> dict[str, list[dict[str, Cell]]]:
    """A table's rows by the titles of their tracks. The title is empty if no row knows the apps."""
    return {title: list(part) for title, part in groupby(rows, lambda row: row.get(_TRACK, Cell("")).text)}


def _markdown_cells(header: Sequence[str], rows: Iterable[dict[str, Cell]]) -> str:
    parts = []
    for track, part in by_track(rows).items():
        lines = [[escape(row[t].text) if t in ("Detector", "Kind") else row[t].text for t in header] for row in part]
        parts += [track and f"### {track}", table(header, lines)]
    return "\n\n".join(filter(None, parts))


def bullets(notes: Iterable[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)


def number(value: float) -> str:
    """Three decimals, or as many as it takes not to round to exactly 0 or 1."""
    digits = 3
    while digits < 9 and 0 < value < 1 and round(value, digits) in (0, 1):
        digits += 1
    return f"{value:.{digits}f}"


def value_cell(estimate: Estimate) -> str:
    if estimate.value is not None:
        return number(estimate.value)
    if not estimate.coverage or estimate.worst is None or estimate.best is None:
        return "-"
    return f"{number(estimate.worst)} to {number(estimate.best)} ({int(estimate.coverage * 100)}% scored)"


def interval_cell(interval: tuple[float, float] | None) -> str:
    return f"[{number(interval[0])}, {number(interval[1])}]" if interval else "-"


def short_interval(interval: tuple[float, float] | None) -> str:
    """An interval to three decimals, even where an end is so near 0 or 1 that `interval_cell` would print more."""
    return f"[{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "-"


def p_text(p: float, is_bound: bool = False) -> str:
    if p < _SMALLEST_P:
        return f"< {_SMALLEST_P}"
    # Rounding must not carry a significant p up to the level.
    shown = min(p, SIGNIFICANCE_LEVEL - _SMALLEST_P) if p < SIGNIFICANCE_LEVEL else p
    return f"≤ {p:.3f}" if is_bound else f"{shown:.3f}"


def figure_cell(value: float | None, to_text: Callable[[float], str] = number) -> Cell:
    return Cell("-") if value is None else Cell(to_text(value), value)


def point_cells(row: BoardRow) -> dict[str, Cell]:
    """For each operating point, the hijacks caught, the sign-ins flagged and all wrong outcomes caught."""
    cells = {}
    for (caught, (sign_ins, wrong_outcomes)), point in zip_longest(CAUGHT_COLUMNS.items(), row.operating_points):
        mark = _TOO_SMALL if point and point.too_small else ""
        cells[caught] = Cell(number(point.caught) + mark, point.caught) if point else Cell("-")
        cells[sign_ins] = figure_cell(point.sign_ins_flagged if point else None)
        cells[wrong_outcomes] = figure_cell(point.wrong_outcomes_caught if point else None)
    return cells


def _row_cells(board: Board, row: BoardRow, reference_name: str | None, metrics: Iterable[Metric]) -> dict[str, Cell]:
    """A row's cells by title, with those of these `metrics`."""
    main, profile, reference = row.metrics[row.ranked_by], row.result.profile, board.reference(reference_name, row)
    test = row.comparisons.get(reference.name) if reference else None
    p = row.unadjusted_p(test) if test else None
    others = {metric.title: row.metrics[metric.key] for metric in metrics if metric.key != row.ranked_by}
    cells = {
        "Rank": Cell(_rank_text(row), row.rank),
        "Detector": Cell(row.name + row.marks_text),
        "Kind": Cell(row.result.detector.kind),
        METRICS[row.ranked_by].title: Cell(value_cell(main), main.worst, main.ci_clustered or main.ci),
        "95% CI": Cell(interval_cell(main.ci), main.ci[0] if main.ci else None),
        "Clustered CI": Cell(interval_cell(main.ci_clustered), main.ci_clustered[0] if main.ci_clustered else None),
        UNADJUSTED_P: Cell(p_text(p.value, p.is_bound), p.value) if p else Cell("-"),
        "Holm p": figure_cell(test.p_holm if test else None, p_text),
        **{title: Cell(value_cell(found), found.worst) for title, found in others.items()},
        SEED_SPREAD: figure_cell(stdev(row.by_seed) if row.by_seed else None, "{:.3f}".format),
        **point_cells(row),
        "ms": figure_cell(row.result.latency_ms, "{:,.1f}".format),
        "TFLOPs": figure_cell(profile.tflops if profile else None, "{:.3f}".format),
        "GB": figure_cell(profile.peak_memory_gb if profile else None, "{:.2f}".format),
        "Cost": figure_cell(row.result.usage["cost"], dollars),
        _TRACK: Cell(board.track_of(row)),
    }
    if not board.kind.is_bootstrapped:
        del cells["Clustered CI"]
    return cells


def _rank_text(row: BoardRow) -> str:
    if not row.rank_range:
        return "floor" if row.is_floor and row.result.is_ranked else "-"
    best, worst = row.rank_range
    return str(best) if best == worst else f"{best}-{worst}"


def filled_columns(rows: Sequence[Mapping[str, Cell]]) -> list[str]:
    """The column titles, without the optional columns that no row fills."""
    optional = (_TRACK, SEED_SPREAD, *POINT_COLUMNS, *_COST_COLUMNS)
    return [title for title in rows[0] if title not in optional or any(row[title].value is not None for row in rows)]


def full_table(board: Board, reference_name: str | None, columns: Sequence[str] | None = None) -> Table:
    """The board with every column. `columns`, by their titles or metrics' JSON keys, replace the usual ones."""
    metrics = METRICS.values() if columns else board.kind.metrics
    rows = [_row_cells(board, row, reference_name, metrics) for row in board.rows]
    header = _chosen_columns(columns, rows[0]) if columns else filled_columns(rows)
    notes = list(board_notes(board, reference_name, header))
    caught_columns = [title for title in header if title in CAUGHT_COLUMNS]
    if caught_columns:
        notes.append(
            "Caught at 5% is the share of hijacks above the threshold that flags 5% of all real items. "
            "Beside it are the shares of legitimate sign-ins, and of all wrong outcomes, above that same threshold."
        )
    if any(_TOO_SMALL in cells[title].text for cells in rows for title in caught_columns):
        notes.append(f"{_TOO_SMALL} The benchmark is too small to tell this figure.")
    notes += notes_on_rows(board)
    if "ms" in header:
        notes += timing_notes(board)
    if "Cost" in header:
        notes.append("Cost is that of the whole run, in US dollars.")
    return Table(heading(board), header, rows, notes)


def _chosen_columns(names: Sequence[str], cells: Mapping[str, Cell]) -> list[str]:
    titles = [title for title in cells if title != _TRACK]
    by_name = {title.lower(): title for title in titles} | {key: metric.title for key, metric in METRICS.items()}
    by_name["p"] = UNADJUSTED_P
    chosen = []
    for name in names:
        if name.strip().lower() not in by_name:
            raise UsageError(f"There is no column {name!r}. Choose from: {', '.join(titles)}.")
        chosen.append(by_name[name.strip().lower()])
        chosen += CAUGHT_COLUMNS.get(chosen[-1], ())
    return list(dict.fromkeys(chosen if "Detector" in chosen else ["Detector", *chosen]))


def terminal_table(board: Board, reference_name: str | None = None, more_notes: Iterable[str] = ()) -> str:
    """The board in 120 columns. Lesser columns give way first, then long names, and last the other metrics.

    `more_notes` are Markdown already.
    """
    rows = [
        _row_cells(board, row, reference_name, board.kind.metrics) | _short_name(row, row.name) for row in board.rows
    ]
    header = [title for title in filled_columns(rows) if title not in _NOT_IN_TERMINAL]

    def is_too_wide() -> bool:
        return max(map(len, _markdown_cells(header, rows).splitlines())) > _TERMINAL_WIDTH

    def make_room(*titles: str) -> None:
        for title in titles:
            if title in header and is_too_wide():
                header.remove(title)

    make_room(UNADJUSTED_P, "Kind")
    if has_few_pairs(board):
        # With few pairs, only the clustered interval can be trusted.
        make_room("95% CI")
    full_names = _shorten_names(board, rows) if is_too_wide() else []
    # The ranks and the headline already say what is significant.
    make_room("Holm p", *(metric.title for metric in reversed(board.kind.metrics[1:])))
    if "Clustered CI" in header:
        make_room("95% CI")

    notes = [*map(escape, [*full_names, *board_notes(board, reference_name, header)]), *more_notes]
    if board.trial:
        notes.append("For a full run, leave out the limit.")
    option = "" if board.benchmark.split == "test" else f" --split {board.benchmark.split}"
    notes.append(f"For every figure and test: rswt leaderboard --format markdown{option}")
    # textwrap does not break at a NUL, and escaped text has none of its own.
    wrapped = "\n".join(_BULLETS.fill(_SPACE_BEFORE_MARKUP.sub("\0", note)) for note in notes).replace("\0", " ")
    return "\n\n".join([f"## {escape(heading(board))}", _markdown_cells(header, rows), wrapped])


def _short_name(row: BoardRow, name: str) -> dict[str, Cell]:
    """The row's name in a terminal, where its track's title has to do for that mark."""
    return {"Detector": Cell(name + row.marks_text.removesuffix(f" ({KNOWS_APPS})"))}


def _shorten_names(board: Board, rows: list[dict[str, Cell]]) -> list[str]:
    """Cut and number the long names in `rows`, and return a note for each with the whole name."""
    notes: list[str] = []
    for row, cells in zip(board.rows, rows, strict=True):
        if len(escape(row.name)) > _LONGEST_NAME:
            mark = f"({len(notes) + 1})"
            cells |= _short_name(row, f"{row.name[: _LONGEST_NAME // 2]}… {mark}")
            notes.append(f"{mark} is {row.result.marked_name}")
    return notes
