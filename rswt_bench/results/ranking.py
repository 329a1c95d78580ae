"""Boards: the results of one benchmark, ranked by one metric, with the tests between them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..benchmark.items import labels_digest
from ..benchmark.kinds import KINDS, METRICS, Kind
from ..stats.bootstrap import RESAMPLES, PValue
from ..stats.jackknife import PairwiseTest, PairwiseTests
from ..utils.files import digest
from ..utils.reporting import log
from .estimates import Estimate, OperatingPoint, estimate, operating_points
from .schema import KNOWS_APPS, SELF_REPORTED, BenchmarkRecord, Result, score_array

# The keys of the metrics that rank a board.
RANKINGS = {kind.ranking.key for kind in KINDS}
UNSEEN_TRACK, KNOWN_TRACK = "Unseen apps", "Known apps"
_SEED = re.compile(r"(?<=\[)seed=[^,\]]*,?|,seed=[^,\]]*")
# What no seed changes: of a detector's record, of its result, and the keys of a provenance that say which code ran.
_DETECTOR_FACTS = ("target", "kind", "supervised")
_RESULT_FACTS = ("possibly_contaminated", "knows_apps", "tuned_on_test", "names_benchmark", "toolkit_version")
_CODE_KEYS = ("source_sha256", "modules_sha256", "code")


def p_key(metric: str) -> str:
    """The JSON key of a metric's p-values."""
    return "p" if metric == "rswt" else f"p_{metric}"


@dataclass(frozen=True)
class BoardRow:
    """One result on a board, with its `metrics` by JSON key and its `tests` by metric and other row's name.

    A result that is not ranked has no `rank` and no tests. A control or a probe has tests, but a rank only on a board
    with no other detector. `rank_range` has the best and the worst rank that the significant differences leave open. In
    a row that is the mean of several seeds, `by_seed` has each one's ranking metric, and `result` is the first one's.

    A row is `reproduced` if the project itself ran it. Any other has the mark self-reported.
    Ranks and tests stay within a track: that of the rows which know the apps, or that of the others.
    """

    result: Result
    rank: int | None
    metrics: dict[str, Estimate]
    tests: dict[str, dict[str, PairwiseTest]]
    ranked_by: str
    rank_range: tuple[int, int] | None = None
    operating_points: tuple[OperatingPoint, ...] = ()
    by_seed: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return self.result.detector.name

    @property
    def reproduced(self) -> bool:
        return self.result.reproduced

    @property
    def comparisons(self) -> dict[str, PairwiseTest]:
        """The tests of the metric that the row is ranked by."""
        return self.tests[self.ranked_by]

    @property
    def scored(self) -> int:
        return len(self.result.labels) - sum(self.result.failures.values())

    @property
    def marks(self) -> list[str]:
        """The caveats that follow the row's name."""
        others = self.result.answered_by
        marks = {
            SELF_REPORTED: not self.reproduced,
            f"answered by {', '.join(others[:3])}": bool(others),
            # A note says how the probes learn.
            "supervised": self.result.detector.supervised and not self.result.is_probe,
            "contaminated": self.result.contaminated,
            "tuned on test": self.result.tuned_on_test,
            "possibly contaminated": self.result.possibly_contaminated,
            "incomplete": bool(self.result.failures),
            "unstable": self.result.recheck == "differs",
            KNOWS_APPS: self.result.knows_apps,
        }
        return [mark for mark, applies in marks.items() if applies]

    @property
    def marks_text(self) -> str:
        return "".join(f" ({mark})" for mark in self.marks)

    @property
    def is_floor(self) -> bool:
        """Whether it is a control or a probe."""
        return self.result.is_floor

    def unadjusted_p(self, test: PairwiseTest) -> PValue | None:
        """The p that tables show beside Holm's: the paper's where there is a bootstrap, or else the clustered."""
        return test.bootstrap_p if self.result.benchmark_kind.is_bootstrapped else test.p

    def to_dict(self) -> dict[str, Any]:
        """The row as in the JSON output."""
        result = self.result
        fields: dict[str, Any] = {
            "detector": self.name,
            "benchmark": result.benchmark.id,
            "split": result.benchmark.split,
            "official": result.benchmark.official,
            "synthetic": result.benchmark.synthetic,
            "answered_by": result.answered_by,
            "kind": result.detector.kind,
            "quoted": False,
            "reproduced": self.reproduced,
            "floor": self.is_floor,
            "knows_apps": result.knows_apps,
            "names_benchmark": result.names_benchmark,
            "supervised": result.detector.supervised,
            "contaminated": result.contaminated,
            "possibly_contaminated": result.possibly_contaminated,
            "tuned_on_test": result.tuned_on_test,
            "overlap": result.overlap.model_dump() if result.overlap else None,
            "rank": self.rank,
            "rank_range": list(self.rank_range) if self.rank_range else None,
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
            "profile": result.profile.model_dump() if result.profile else None,
            "metrics": {name: found.to_dict() for name, found in self.metrics.items()},
            "operating_points": [point.to_dict() for point in self.operating_points],
            "by_seed": list(self.by_seed),
            "significant": {name: test.is_significant for name, test in self.comparisons.items()},
        }
        for metric, tests in self.tests.items():
            key = p_key(metric)
            shown = {name: p for name, test in tests.items() if (p := self.unadjusted_p(test))}
            fields[key] = {name: p.value for name, p in shown.items()}
            fields[f"{key}_is_bound"] = {name: p.is_bound for name, p in shown.items()}
            fields[f"{key}_clustered"] = {name: test.p.value for name, test in tests.items()}
            fields[f"{key}_holm"] = {name: test.p_holm for name, test in tests.items()}
        return fields


@dataclass(frozen=True)
class Board:
    """One benchmark's full runs, or its trials on one set of items. A track's `rows` are best first by `metric`."""

    benchmark: BenchmarkRecord
    trial: bool
    kind: Kind
    rows: list[BoardRow]

    @property
    def metric(self) -> str:
        return self.kind.ranking.key

    @property
    def is_self_reported(self) -> bool:
        """Whether the project ran none of the rows."""
        return not any(row.reproduced for row in self.rows)

    @property
    def probes(self) -> list[BoardRow]:
        return [row for row in self.rows if row.result.is_probe]

    @property
    def tracks(self) -> dict[str, "Board"]:
        """By title, a board for each track that has a detector, with the floor. Unseen apps alone need no title."""
        known = [row for row in self.rows if row.result.knows_apps or row.is_floor]
        unseen = [row for row in self.rows if not row.result.knows_apps]
        if len(unseen) == len(self.rows):
            return {"": self}
        if len(known) == len(self.rows):
            return {KNOWN_TRACK: self}
        return {UNSEEN_TRACK: replace(self, rows=unseen), KNOWN_TRACK: replace(self, rows=known)}

    def track_of(self, row: BoardRow) -> str:
        """The title of the track in whose part of a table the row stands. The floor stands in the first."""
        return KNOWN_TRACK if row.result.knows_apps else next(iter(self.tracks))

    @property
    def leader(self) -> BoardRow | None:
        """The best ranked row of the first track that the project itself ran."""
        first, *_ = self.tracks.values()
        return next((row for row in first.rows if row.rank and row.reproduced), None)

    def floor(self, metric: str, row: BoardRow | None = None) -> BoardRow | None:
        """The strongest control or probe in a metric, to set against `row` or else the leader.

        Anyone can submit one, so only the project's own count against a row that the project ran.
        """
        row = row or self.leader
        rows = [one for one in self.rows if one.is_floor and one.result.is_ranked]
        if row and row.reproduced:
            rows = [one for one in rows if one.reproduced]
        measured = [one for one in rows if one.metrics[metric].worst is not None]
        return max(measured, key=lambda one: one.metrics[metric].worst or 0, default=None)

    def reference(self, name: str | None, row: BoardRow) -> BoardRow | None:
        """The row that this one's p is shown against: the one named, or else its track's leader or best."""
        tested = [one for one in self.tracks[self.track_of(row)].rows if one.comparisons]
        return min(tested, key=lambda one: (one.name != name, not one.rank, not one.reproduced), default=None)


def make_boards(
    results: Iterable[Result],
    resamples: int = RESAMPLES,
    intervals: Collection[str] = METRICS,
    merge_seeds: bool = False,
) -> list[Board]:
    """A board for each set of comparable results. Only the metrics named in `intervals` get intervals and tests."""
    groups: defaultdict[tuple[str, bool, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.benchmark.id, result.trial, labels_digest(result.labels)].append(result)
    boards = [_board(group, resamples, intervals, merge_seeds) for _, group in sorted(groups.items())]
    # The best evidence leads.
    return sorted(boards, key=lambda board: not board.kind.same_screens)


def _board(runs: Sequence[Result], resamples: int, intervals: Collection[str], merge_seeds: bool) -> Board:
    seed_groups = _group_seeds(runs) if merge_seeds else [[run] for run in runs]
    results = list(map(_as_one_row, seed_groups))
    kind = results[0].benchmark_kind
    ranked_by = kind.ranking.key
    scores = [np.array(list(map(score_array, group))) for group in seed_groups]
    untested = [index for index, result in enumerate(results) if not result.is_ranked]
    floor = [index for index, result in enumerate(results) if result.is_floor]
    knowing = [index for index, result in enumerate(results) if result.knows_apps]
    widenings = [result.widening for result in results]
    metrics, comparisons = estimate(kind, scores, resamples, intervals, untested, floor, widenings, knowing)
    tested = [index for index in range(len(results)) if index not in untested]
    # Controls alone are ranked among themselves.
    ranked = [index for index in tested if index not in floor] or tested
    points = operating_points(kind, [seeds[0] for seeds in scores])
    # A failure must never help a detector, so it ranks by the worst that its figure could be.
    worst = [estimates[ranked_by].worst or 0.0 for estimates in metrics]
    names = [result.detector.name for result in results]
    last = knowing if len(knowing) + len(floor) < len(results) else []  # the second track, if there are two
    order = sorted(range(len(results)), key=lambda one: (one in last, one in untested, -worst[one], names[one]))
    rows = []
    for index in order:
        track = [other for other in ranked if (other in knowing) == (index in knowing)]
        rivals = [other for other in order if other in floor or index in floor or other in track]
        tests = {
            metric: {names[other]: found[index, other] for other in rivals if (index, other) in found}
            for metric, found in comparisons.items()
        }
        seeds = list(scores[index]) if len(scores[index]) > 1 else []
        has_failures = metrics[index][ranked_by].value is None
        row = BoardRow(
            results[index],
            rank=1 + sum(worst[other] > worst[index] for other in track) if index in ranked else None,
            metrics=metrics[index],
            tests=tests,
            ranked_by=ranked_by,
            rank_range=_rank_range(index, track, comparisons[ranked_by], has_failures) if index in ranked else None,
            operating_points=() if seeds else tuple(points[index]),
            by_seed=tuple(map(kind.ranking_measure.value, seeds)),
        )
        rows.append(row)
    return Board(results[0].benchmark, results[0].trial, kind, rows)


def _rank_range(row: int, track: Sequence[int], tests: PairwiseTests, has_failures: bool) -> tuple[int, int]:
    """Standard errors obey the triangle inequality, so significant leads are transitive, and counting them is exact."""
    tested = [other for other in track if (row, other) in tests]
    # Otherwise a row could fail its way up to a range that starts at 1.
    above = sum(tests[other, row].may_lead if has_failures else tests[other, row].leads for other in tested)
    return 1 + above, len(track) - sum(tests[row, other].leads for other in tested)


def _group_seeds(results: Sequence[Result]) -> list[list[Result]]:
    """The runs that differ only in their seed, in groups. One with a mark of its own stays alone."""
    groups: list[list[Result]] = []
    by_name: defaultdict[str, list[Result]] = defaultdict(list)
    for result in sorted(results, key=lambda result: result.detector.name):
        if result.failures or result.recheck == "differs" or result.contaminated or result.answered_by:
            groups.append([result])
        else:
            by_name[_without_seed(result.detector.name)].append(result)
    for name, runs in by_name.items():
        if changed := _changed_fact(runs):
            log.warning(f"The seeds of {name} are not merged, since they differ in {changed}. Run them all again.")
            groups += [[run] for run in runs]
        else:
            groups.append(runs)
    return groups


def _changed_fact(runs: Sequence[Result]) -> str | None:
    """A fact that no seed changes, and that is not the same in all runs."""
    facts = {name: [getattr(run.detector, name) for run in runs] for name in _DETECTOR_FACTS}
    facts |= {name: [getattr(run, name) for run in runs] for name in _RESULT_FACTS}
    facts["settings"] = [run.detector.settings | {"seed": None} for run in runs]
    facts |= {key: [run.detector.provenance.get(key) for run in runs] for key in _CODE_KEYS}
    # A fingerprint may follow from the seed, as a hash of weights does, and then differs in all runs.
    fingerprints = [run.detector.fingerprint for run in runs]
    if len(set(fingerprints)) < len(runs):
        facts["fingerprint"] = fingerprints
    return next((name for name, values in facts.items() if len(set(map(digest, values))) > 1), None)


def _as_one_row(group: Sequence[Result]) -> Result:
    """The group's first result, under the name of the group."""
    first = group[0]
    if len(group) == 1:
        return first
    name = f"{_without_seed(first.detector.name)} (mean of {len(group)} seeds)"
    row = first.model_copy(update={"detector": first.detector.model_copy(update={"name": name})})
    return row.with_reproduced(all(run.reproduced for run in group))


def _without_seed(name: str) -> str:
    return _SEED.sub("", name).removesuffix("[]")
