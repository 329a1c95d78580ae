"""Results that can be compared with each other, ranked by RSWT or, where there is one, by Crossed AUC."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..benchmark.items import HIJACK, is_crossed, is_swap_only, labels_digest
from ..stats.estimates import Estimate, PairwiseTest, estimate
from .schema import BenchmarkRecord, Result, score_array

LEVEL = 0.05


@dataclass(frozen=True)
class Row:
    """`rank` is None for a trial, and for a detector whose scores changed when it was run again.

    `tests` are by metric, and then by the other detector's name. `rank_range` has the ranks that they leave open.
    """

    result: Result
    rank: int | None
    metrics: dict[str, Estimate]
    tests: dict[str, dict[str, PairwiseTest]]
    ranked_by: str
    rank_range: tuple[int, int] | None = None

    @property
    def name(self) -> str:
        return self.result.detector.name

    @property
    def comparisons(self) -> dict[str, PairwiseTest]:
        """In the metric that the row is ranked by."""
        return self.tests[self.ranked_by]

    @property
    def scored(self) -> int:
        return len(self.result.labels) - sum(self.result.failures.values())

    @property
    def marks(self) -> list[str]:
        result = self.result
        marks = {
            "supervised": result.detector.supervised,
            "contaminated": result.contaminated,
            "incomplete": bool(result.failures),
            "unstable": result.recheck == "differs",
        }
        return [mark for mark, applies in marks.items() if applies]

    def differs_from(self, other: "Row") -> bool:
        """After Holm's adjustment. A row with failed items has no test, and is taken at its worst."""
        comparison = self.comparisons.get(other.name)
        return comparison.p_holm < LEVEL if comparison else self.rank != other.rank

    def to_dict(self) -> dict[str, Any]:
        result = self.result
        return {
            "detector": self.name,
            "benchmark": result.benchmark.id,
            "official": result.benchmark.official,
            "synthetic": result.benchmark.synthetic,
            "kind": result.detector.kind,
            "quoted": False,
            "supervised": result.detector.supervised,
            "contaminated": result.contaminated,
            "overlap": result.overlap and result.overlap.model_dump(),
            "rank": self.rank,
            "rank_range": self.rank_range and list(self.rank_range),
            "ranked_by": self.ranked_by,
            "trial": result.trial,
            "recheck": result.recheck,
            "stopped": result.stopped,
            "items": result.benchmark.items,
            "scored": self.scored,
            "failures": result.failures,
            "usage": result.usage,
            "latency_ms": result.latency_ms,
            "stages": result.stages,
            "profile": result.profile and result.profile.model_dump(),
            "metrics": {name: found.to_dict() for name, found in self.metrics.items()},
            **_p_values("p", self.tests["rswt"]),
            **_p_values("p_crossed", self.tests["crossed"]),
            **(_p_values("p_swap", self.tests["swap"]) if "swap" in self.tests else {}),
        }


@dataclass(frozen=True)
class Board:
    """One benchmark's results, or its trials on one set of items."""

    benchmark: BenchmarkRecord
    trial: bool
    pairs: int
    rows: list[Row]

    @property
    def metric(self) -> str:
        return self.rows[0].ranked_by


def _ranking_metric(result: Result) -> str:
    """The context alone can earn a high RSWT, so Crossed AUC takes its place where it can."""
    return "crossed" if is_crossed(result.benchmark.id) else "swap" if is_swap_only(result.labels) else "rswt"


def _p_values(key: str, comparisons: dict[str, PairwiseTest]) -> dict[str, dict[str, float]]:
    return {
        key: {name: comparison.p.value for name, comparison in comparisons.items()},
        f"{key}_holm": {name: comparison.p_holm for name, comparison in comparisons.items()},
        f"{key}_is_bound": {name: comparison.p.is_bound for name, comparison in comparisons.items()},
    }


def make_boards(results: Iterable[Result], resamples: int = 200_000) -> list[Board]:
    groups: defaultdict[tuple[str, bool, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.benchmark.id, result.trial, labels_digest(result.labels)].append(result)
    return [_board(group, resamples) for _, group in sorted(groups.items())]


def _board(results: Sequence[Result], resamples: int) -> Board:
    first = results[0]
    metrics, comparisons = estimate(first.labels, [score_array(result) for result in results], resamples)
    main = _ranking_metric(first)
    # A failure must never help a detector, so it ranks by the worst that its figure could be.
    worst = [found[main].worst or 0.0 for found in metrics]
    ranked = [place for place, result in enumerate(results) if _is_ranked(result)]
    names = [result.detector.name for result in results]
    order = sorted(range(len(results)), key=lambda place: (place not in ranked, -worst[place], names[place]))
    rows = [
        Row(
            results[place],
            1 + sum(worst[other] > worst[place] for other in ranked) if place in ranked else None,
            metrics[place],
            {
                metric: {names[o]: tests[place, o] for o in order if (place, o) in tests and not first.trial}
                for metric, tests in comparisons.items()
            },
            main,
        )
        for place in order
    ]
    rows = [replace(row, rank_range=_rank_range(row, rows)) for row in rows]
    return Board(first.benchmark, first.trial, sum(label.cls == HIJACK for label in first.labels), rows)


def _rank_range(row: Row, rows: Sequence[Row]) -> tuple[int, int] | None:
    if not row.rank:
        return None
    ranks = [other.rank for other in rows if other.rank and other is not row and row.differs_from(other)]
    ranked = sum(bool(other.rank) for other in rows)
    return 1 + sum(rank < row.rank for rank in ranks), ranked - sum(rank > row.rank for rank in ranks)


def _is_ranked(result: Result) -> bool:
    scored = any(score is not None for score in result.scores.values())
    return scored and not result.trial and result.recheck != "differs"
