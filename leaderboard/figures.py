"""A board's figures as PDF files for a paper. The same results give the same bytes."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from rswt_bench.results.ranking import Board, Row
from rswt_bench.results.schema import score_array
from rswt_bench.results.table import heading
from rswt_bench.stats.layout import Layout
from rswt_bench.stats.metrics import METRICS
from rswt_bench.utils.plots import save_plot

from .sheets import CONTROL

_MOST_CURVES, _LONGEST_NAME = 10, 48
# Names are text, and not formulas. Publishers refuse Type 3 fonts.
_STYLE = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 8}


def write_figures(board: Board, folder: Path) -> list[str]:
    """The files' names. A figure that would be empty is left out."""
    metric = board.metric
    rows = [row for row in board.rows if row.metrics[metric].value is not None]
    shown = sorted(rows, key=lambda row: row.result.detector.kind == CONTROL)[: _MOST_CURVES - 1]
    shown += [row for row in rows if row.result.detector.kind == CONTROL and not any(row is s for s in shown)][:1]
    drawings: dict[str, Callable[[], Figure | None]] = {
        "ranking": lambda: _ranking(rows, metric),
        "latency": lambda: _trade_off(rows, metric, [row.result.latency_ms for row in rows], "ms a decision"),
        "cost": lambda: _trade_off(rows, metric, [row.result.usage["cost"] for row in rows], "US dollars for the run"),
        "roc": lambda: _roc(shown, metric),
        "classes": lambda: _by_class(shown),
    }
    written = []
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, draw in drawings.items() if rows else ():
            if figure := draw():
                figure.suptitle(heading(board, str), fontsize=8)
                save_plot(figure, folder / f"{name}.pdf")
                written.append(f"{name}.pdf")
    return written


def _name(row: Row) -> str:
    name = " ".join(row.name.split())
    return (name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…") + "".join(
        f" ({m})" for m in row.marks
    )


def _colour(row: Row) -> str:
    return "grey" if row.result.detector.kind == CONTROL else "C0"


def _ranking(rows: Sequence[Row], metric: str) -> Figure:
    figure = Figure((5.5, 0.9 + 0.2 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"{METRICS[metric].title} AUC, with its 95% interval")
    axes.axvline(0.5, color="grey", linestyle=":")
    for place, row in enumerate(rows):
        axes.plot(row.metrics[metric].ci or (), [place] * 2, color=_colour(row))
        axes.plot(row.metrics[metric].value or 0, place, "o", color=_colour(row), markersize=4)
    axes.set_yticks(range(len(rows)), list(map(_name, rows)))
    axes.invert_yaxis()
    return figure


def _trade_off(rows: Sequence[Row], metric: str, prices: Sequence[float | None], label: str) -> Figure | None:
    priced = [(row, price) for row, price in zip(rows, prices, strict=True) if price]
    if not priced:
        return None
    figure = Figure((5.5, max(3.2, 0.8 + 0.17 * len(priced))), layout="constrained")
    axes = figure.add_subplot(xlabel=label, ylabel=f"{METRICS[metric].title} AUC", xscale="log")
    handles = [
        axes.plot(price, row.metrics[metric].value or 0, "osD^v"[place // 10 % 5], color=f"C{place}")[0]
        for place, (row, price) in enumerate(priced)
    ]
    axes.set_xlim(min(price for _, price in priced) / 3, max(price for _, price in priced) * 3)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params("x", which="minor", labelbottom=False)
    figure.legend(handles, [_name(row) for row, _ in priced], loc="outside right center", frameon=False)
    return figure


def _roc(rows: Sequence[Row], metric: str) -> Figure:
    figure, tested, handles = Figure((5.5, 3.2), layout="constrained"), METRICS[metric], []
    axes = figure.add_subplot(
        xlabel="Share of real transitions flagged", ylabel="Share of spliced ones caught", aspect=1
    )
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for row in rows:
        scores = Layout.of(row.result.labels).by_class(score_array(row.result))
        above, below = (np.concatenate([scores[cls] for cls in side]) for side in (tested.positives, tested.negatives))
        alarms, caught, _ = roc_curve([1] * len(above) + [0] * len(below), [*above, *below])
        handles += axes.plot(alarms, caught, "--" if row.result.detector.kind == CONTROL else "-", linewidth=1)
    figure.legend(handles, list(map(_name, rows)), loc="outside right center", frameon=False)
    return figure


def _by_class(rows: Sequence[Row]) -> Figure:
    figure = Figure((5.5, 0.4 + 1.2 * -(-len(rows) // 2)), layout="constrained")
    for place, row in enumerate(rows, start=1):
        scores = Layout.of(row.result.labels).by_class(score_array(row.result))
        known = {cls: values[~np.isnan(values)] for cls, values in sorted(scores.items()) if len(values)}
        axes = figure.add_subplot(-(-len(rows) // 2), 2, place)
        axes.boxplot(
            list(known.values()), orientation="horizontal", tick_labels=list(known), flierprops={"markersize": 1}
        )
        axes.set_title(_name(row), fontsize=7)
        axes.tick_params(labelsize=6)
        axes.invert_yaxis()
    return figure
