"""What a cascade of two detectors would give, worked out from their results with no new call."""

from dataclasses import asdict, dataclass
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np

from rswt_bench.benchmark.answer_key import read_key
from rswt_bench.benchmark.items import HIJACK, MISMATCH, parent_id
from rswt_bench.detectors.base import cascade_score
from rswt_bench.detectors.cost import dollars
from rswt_bench.results.ranking import Board, Row, make_boards
from rswt_bench.results.schema import score_array
from rswt_bench.results.table import heading, number
from rswt_bench.stats.layout import Layout
from rswt_bench.stats.metrics import METRICS
from rswt_bench.stats.thresholds import quantile_threshold
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markdown import escape, table
from rswt_bench.utils.plots import save_plot

from .collect import collect_results
from .holdings import read_holdings

_SHARES = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1)
_PROMPTED = ("API VLM", "open VLM", "VLM", "world model")
_RECALL = 0.9


@dataclass(frozen=True)
class CascadeCurve:
    """Each point has the share of real transitions `escalated`, and what the cascade gives and costs there."""

    gate: str
    judge: str
    title: str
    metric: str
    judge_threshold: float
    failures: int
    points: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def markdown(self) -> str:
        header = ["Escalated", f"{METRICS[self.metric].title} AUC", "Recall", "False alarms", "Gate's threshold"]
        header += ["Judge's ms a step", "All ms a step", "Cost of 1,000 steps"]
        rows = [
            [
                f"{point['escalated']:.1%}",
                *(number(point[key]) for key in ("auc", "recall", "false_alarms")),
                *(
                    "-" if point[key] is None else f"{point[key]:,.4g}"
                    for key in ("gate_threshold", "judge_ms", "latency_ms")
                ),
                dollars(point["cost_per_1000"]),
            ]
            for point in self.points
        ]
        notes = [
            f"A step is flagged if it is escalated and the judge scores it {self.judge_threshold:.4g} or more.",
            "Recall is of hijacks. False alarms, the share escalated, time and cost are of real transitions.",
            "These thresholds come from the test split, so use them to choose. Report a run of the cascade detector.",
            *[f"{self.failures:,} item(s) failed in one of the two, and count against the cascade."]
            * bool(self.failures),
        ]
        title = f"## {escape(self.gate)}, then {escape(self.judge)}\n\n{escape(self.title)}"
        return "\n\n".join([title, table(header, rows), "\n".join(f"- {note}" for note in notes)])

    def plot(self, path: PathLike) -> None:
        """As PNG or PDF."""
        from matplotlib.figure import Figure

        def column(key: str) -> list[float]:
            return [point[key] for point in self.points]

        prices = {"judge_ms": "Judge's mean ms a step", "cost_per_1000": "US dollars for 1,000 steps"}
        prices = {key: label for key, label in prices.items() if column(key)[-1]}
        figure = Figure((4.2 + 3 * len(prices), 3.4), dpi=130, layout="constrained")
        figure.suptitle(f"{self.gate[:50]}, then {self.judge[:50]}\n{self.title}", fontsize=9, parse_math=False)
        first, *others = figure.subplots(1, 1 + len(prices), squeeze=False)[0]
        for key, label in {
            "auc": f"{METRICS[self.metric].title} AUC",
            "recall": "Recall",
            "false_alarms": "False alarms",
        }.items():
            first.plot(column("escalated"), column(key), "o-", markersize=3, label=label)
        first.legend(frameon=False)
        for axes, (key, label) in zip(others, prices.items(), strict=True):
            axes.plot(column("escalated"), column(key), "o-", markersize=3, color="grey")
            axes.set_ylabel(label)
        for axes in (first, *others):
            axes.set_xlabel("Share of real transitions escalated")
        save_plot(figure, path)


def cascade_curve(
    *results: PathLike, gate: str, judge: str, bench: PathLike | None = None, judge_threshold: float | None = None
) -> CascadeCurve:
    """`gate` and `judge` are row names. By default a prompted judge flags from 0.5, and any other at 90% recall."""
    holdings = read_holdings([Path(path) for path in results or ["results"]])
    found = [result for _, result in collect_results(holdings, None if bench is None else read_key(Path(bench)))]
    names = {result.detector.name for result in found}
    board, first, second = _rows(make_boards(r for r in found if r.detector.name in (gate, judge)), gate, judge, names)
    labels, layout = first.result.labels, Layout.of(first.result.labels)
    is_real = np.array([label.is_real for label in labels])
    is_attack = np.array([label.cls == (HIJACK if board.pairs else MISMATCH) for label in labels])
    gated, judged = score_array(first.result), score_array(second.result)
    # Where an item failed, it gets the worst score that it could have had.
    worst = np.where(is_real, inf, -inf)
    gate_scores, judge_scores = (np.where(np.isnan(scores), worst, scores) for scores in (gated, judged))
    if judge_threshold is None:
        at_recall = np.sort(judge_scores[is_attack])[::-1][ceil(_RECALL * is_attack.sum()) - 1]
        judge_threshold = 0.5 if second.result.detector.kind in _PROMPTED else float(at_recall)
    if not np.isfinite(judge_threshold):
        raise UsageError(f"There is no threshold at which {judge} can flag. Give a number with --judge-threshold.")
    metric, points = METRICS[board.metric], []
    for share in _SHARES:
        threshold = inf if share == 0 else -inf if share == 1 else quantile_threshold(gate_scores[is_real], share)
        escalated = (gate_scores > threshold) | (share == 1)
        scores = np.array(list(map(cascade_score, np.where(escalated, judge_scores, gate_scores), escalated.tolist())))
        scores = np.where(np.isnan(gated), worst, scores)
        flagged = (escalated & (judge_scores >= judge_threshold)) | (is_real & np.isnan(gated))
        part = float(escalated[is_real].mean())
        points.append(
            {
                "escalated": part,
                "gate_threshold": threshold if np.isfinite(threshold) else None,
                "auc": float(metric.values(layout.by_class(scores), layout.as_observed())[0]),
                "recall": float(flagged[is_attack].mean()),
                "false_alarms": float(flagged[is_real].mean()),
                **_prices(first, second, part),
            }
        )
    failures = int((np.isnan(gated) | np.isnan(judged)).sum())
    return CascadeCurve(gate, judge, heading(board, str), board.metric, judge_threshold, failures, points)


def _prices(gate: Row, judge: Row, share: float) -> dict[str, float | None]:
    """A gate that reports no cost is taken to run on one's own machine."""
    gate_ms, judge_ms = gate.result.latency_ms, judge.result.latency_ms
    gate_cost, judge_cost = (row.result.usage["cost"] for row in (gate, judge))
    return {
        "judge_ms": None if judge_ms is None else share * judge_ms,
        "latency_ms": None if gate_ms is None or judge_ms is None else gate_ms + share * judge_ms,
        "cost_per_1000": None
        if judge_cost is None
        else 1000 * ((gate_cost or 0) + share * judge_cost) / len(judge.result.labels),
    }


def _rows(boards: list[Board], gate: str, judge: str, names: set[str]) -> tuple[Board, Row, Row]:
    by_board = [(board, {row.name: row for row in board.rows}) for board in boards]
    found = [(board, rows[gate], rows[judge]) for board, rows in by_board if {gate, judge} <= rows.keys()]
    if not found:
        raise UsageError(f"No board has both {gate!r} and {judge!r}. The rows: {', '.join(sorted(names))}.")
    if len({parent_id(board.benchmark.id) for board, _, _ in found}) > 1:
        raise RswtError(f"Several benchmarks have both {gate!r} and {judge!r}. Choose one with --bench.")
    return min(found, key=lambda entry: entry[0].trial)
