"""A board's figures as PDF files for a paper. The same results give the same bytes."""

import warnings
from collections.abc import Callable, Sequence
from math import ceil
from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from rswt_bench.benchmark.items import CLASSES
from rswt_bench.results.ranking import Board, BoardRow
from rswt_bench.results.schema import SELF_REPORTED, score_array
from rswt_bench.stats.measures import Floats
from rswt_bench.utils.outputs import save_plot

from .data import left_out_note, running_costs
from .wording import board_name, real_word, roc_classes

_MAX_CURVES = 10
_MAX_NAME_LENGTH = 48
_CAPTION_WIDTH = 90
# Names are text, and not formulas. Publishers refuse Type 3 fonts.
_STYLE = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 8}


def write_figures(board: Board, folder: Path, prefix: str = "") -> list[str]:
    """Write the figures, and return their names, which follow `prefix` in the files'. An empty one is left out."""
    rows = [row for row in board.rows if row.metrics[board.metric].value is not None]
    if not rows:
        return []
    # The curves are those of the leaders, the floor, and the best other detectors.
    needed = [board.floor(board.metric), *(track.leader for track in board.tracks.values())]
    by_need = sorted(rows, key=lambda row: (not any(row is one for one in needed), row.is_floor))
    names = {row.name for row in by_need[:_MAX_CURVES]}
    curves = [row for row in rows if row.name in names]
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {
            "ranking.pdf": _ranking(rows, board),
            "latency.pdf": _trade_off(rows, board, "latency", "ms a decision"),
            "cost.pdf": _trade_off(rows, board, "cost", "US dollars for the run"),
            "roc.pdf": _roc(curves, board),
            "classes.pdf": _scores_by_class(curves, board),
        }
        drawn = {name: figure for name, figure in figures.items() if figure}
        for name, figure in drawn.items():
            figure.suptitle(_title(board), fontsize=8)
            save_plot(figure, folder / (prefix + name))
    return list(drawn)


def _title(board: Board) -> str:
    size = "" if board.trial else f": {len(board.kind.labels):,} items"
    size += f", {SELF_REPORTED}" if board.is_self_reported else ""
    return f"{board_name(board)}{size}{' (generated screens, not real apps)' if board.benchmark.synthetic else ''}"


def _name(row: BoardRow) -> str:
    name = " ".join(row.name.split())
    if len(name) > _MAX_NAME_LENGTH:
        name = name[: _MAX_NAME_LENGTH - 1] + "…"
    return name + row.marks_text


def _wrapped(text: str, width: int = 30) -> str:
    """A long line would run off the figure, and take its marks with it."""
    return fill(text, width, break_on_hyphens=False)


def _mark_floor(draw_line: Callable[..., object], board: Board) -> str:
    """Draw the floor's figure as a line, and return the words for it."""
    if not (floor := board.floor(board.metric)) or (value := floor.metrics[board.metric].value) is None:
        return ""
    draw_line(value, color="grey", linestyle="--", linewidth=1)
    return f"Dashed: the floor, {_name(floor)}."


def _ranking(rows: Sequence[BoardRow], board: Board) -> Figure:
    metric, names = board.kind.ranking, [_wrapped(_name(row), 40) for row in rows]
    line_height = 0.2 + 0.12 * max(name.count("\n") for name in names)
    figure = Figure((5.5, 1.2 + line_height * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"{metric.name}, with its 95% interval")
    axes.axvline(0.5, color="grey", linestyle=":")
    for line, row in enumerate(rows):
        colour = "grey" if row.is_floor else "C1" if row.result.knows_apps else "C0"
        if interval := row.metrics[metric.key].ci_clustered or row.metrics[metric.key].ci:
            axes.plot(interval, [line, line], color=colour)
        axes.plot(row.metrics[metric.key].value or 0, line, "o", color=colour, markersize=4)
    axes.set_yticks(range(len(rows)), names)
    axes.invert_yaxis()
    if floor := _mark_floor(axes.axvline, board):
        figure.supxlabel(_wrapped(f"Grey: controls and probes. {floor}", _CAPTION_WIDTH), fontsize=7)
    return figure


def _trade_off(rows: Sequence[BoardRow], board: Board, key: str, label: str) -> Figure | None:
    known, metric = [(row, cost) for row in rows if (cost := running_costs(row)[key])], board.kind.ranking
    if not known:
        return None
    names = [_wrapped(_name(row)) for row, _ in known]
    figure = Figure((5.5, max(3.6, 1.6 + 0.17 * len("\n".join(names).splitlines()))), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylabel=metric.name, xscale="log")
    for index, (row, cost) in enumerate(known):
        # There are ten colours, so the marker changes after every ten rows.
        axes.plot(cost, row.metrics[metric.key].value or 0, "osD^v"[index // 10 % 5], color=f"C{index}")
    axes.set_xlim(min(cost for _, cost in known) / 3, max(cost for _, cost in known) * 3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params("x", which="minor", labelbottom=False)
    # The whole scale, so that a gap of a hundredth does not look large.
    axes.set_ylim(min(0.45, *((row.metrics[metric.key].value or 0) - 0.03 for row, _ in known)), 1.02)
    figure.legend(axes.get_lines(), names, loc="outside right center", frameon=False)
    caption = f"{_mark_floor(axes.axhline, board)} {left_out_note(board, key, _name)}".strip()
    figure.supxlabel(_wrapped(caption, _CAPTION_WIDTH), fontsize=7)
    return figure


def _roc(rows: Sequence[BoardRow], board: Board) -> Figure:
    figure = Figure((5.5, 3.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel=f"Share of these {real_word(board)} items flagged", ylabel="Share of these spliced items caught"
    )
    dashed = " Dashed: controls and probes, which are the floor." if any(row.is_floor for row in rows) else ""
    figure.supxlabel(_wrapped(f"{roc_classes(board)['caption']}{dashed}", _CAPTION_WIDTH), fontsize=7)
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    measure, lines = board.kind.ranking_measure, []
    for row in rows:
        scores = score_array(row.result)
        false_alarms, caught = roc_points(scores[measure.positive_indices], scores[measure.negative_indices])
        lines += axes.plot(false_alarms, caught, "--" if row.is_floor else "-", linewidth=1)
    figure.legend(lines, [_wrapped(_name(row)) for row in rows], loc="outside right center", frameon=False)
    return figure


def roc_points(spliced: Floats, real: Floats) -> list[Floats]:
    """The shares of real and of spliced items at or above each score, from (0, 0) to (1, 1)."""
    thresholds = np.unique([*spliced, *real, np.inf])[::-1]
    return [1 - np.sort(scores).searchsorted(thresholds) / len(scores) for scores in (real, spliced)]


def _scores_by_class(rows: Sequence[BoardRow], board: Board) -> Figure:
    item_classes = np.array([label.cls for label in board.kind.labels])
    classes = np.unique(item_classes).tolist()
    names = [CLASSES[cls].title for cls in classes]
    grid_rows = ceil(len(rows) / 2)
    figure = Figure((5.5, 0.4 + 1.2 * grid_rows), layout="constrained")
    for number, row in enumerate(rows, start=1):
        scores = score_array(row.result)
        scored = [scores[(item_classes == cls) & ~np.isnan(scores)] for cls in classes]
        axes = figure.add_subplot(grid_rows, 2, number)
        axes.boxplot(scored, orientation="horizontal", tick_labels=names, flierprops={"markersize": 1})
        axes.set_title(_wrapped(_name(row)), fontsize=7)
        axes.tick_params(labelsize=6)
        axes.invert_yaxis()
    return figure
