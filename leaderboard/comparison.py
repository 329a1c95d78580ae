"""`compare`: the difference between every two detectors, and a metric by app, action, tier or source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, get_args

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import Item, Label, cluster_unit, is_crossed, is_forks, labels_digest
from rswt_bench.results.ranking import SIGNIFICANCE_LEVEL, ranking_metric
from rswt_bench.results.schema import Result, score_array
from rswt_bench.results.table import bullets, interval_cell, number, p_text
from rswt_bench.stats.bootstrap import holm
from rswt_bench.stats.differences import POWER, difference
from rswt_bench.stats.estimates import estimate
from rswt_bench.stats.jackknife import metric_jackknife
from rswt_bench.stats.metrics import METRICS, FalseAlarmsAtRecall, ResamplingUnits
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markdown import escape, table

from .load import load_selected
from .slices import FEW_UNITS, SliceBy, find_slices

# A slice's interval is the jackknife's. Only mFPR, a quantile, needs these resamples.
_SLICE_RESAMPLES = 2000


@dataclass(frozen=True)
class Comparison:
    """Detectors compared in one `metric`, on a benchmark of this many `units`. docs/metrics.md describes the fields.

    `differences` has an entry for every two detectors, the higher first. `slices` has one for each slice and detector.
    """

    benchmark: str
    synthetic: bool
    metric: str
    unit: str
    units: int
    clustered_by: str
    values: dict[str, float | None]
    differences: list[dict[str, Any]]
    by: str | None
    slices: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def markdown(self) -> str:
        kind = "synthetic benchmark" if self.synthetic else "benchmark"
        parts = [f"## {METRICS[self.metric].title} on the {kind} {escape(self.benchmark)}: {self.units:,} {self.unit}"]
        if self.differences:
            header = ["A", "B", "A's", "B's", "A - B", "95% CI", "p", "Holm p", f"More {self.unit} needed"]
            parts.append(table(header, list(map(self._difference_cells, self.differences))))
        if self.slices:
            header = [str(self.by).capitalize(), self.unit.capitalize(), *map(escape, self.values)]
            parts.append(table(header, self._slice_rows()))
        return "\n\n".join([*parts, bullets(self._notes())])

    def _difference_cells(self, entry: dict[str, Any]) -> list[str]:
        names = [entry["a"], entry["b"]]
        more = "-" if entry["more_needed"] is None else f"{entry['more_needed']:,}"
        return [
            *map(escape, names),
            *(number(self.values[name] or 0) for name in names),
            f"{entry['difference']:+.3f}",
            "[{:+.3f}, {:+.3f}]".format(*entry["ci"]) if entry["ci"] else "-",
            *(p_text(entry[key], entry["p_is_bound"]) for key in ("p", "p_holm")),
            "settled" if entry["more_needed"] == 0 else more,
        ]

    def _slice_rows(self) -> list[list[str]]:
        rows: dict[str, list[str]] = {}
        for entry in self.slices:
            start = [escape(entry["slice"]) + " (small)" * entry["small"], f"{entry['units']:,}"]
            cell = "-" if entry["value"] is None else f"{number(entry['value'])} {interval_cell(entry['ci'])}"
            rows.setdefault(entry["slice"], start).append(cell.removesuffix(" -"))
        return list(rows.values())

    def _notes(self) -> list[str]:
        notes = []
        if self.differences:
            notes += [
                f"Intervals and p are paired, and clustered by {self.clustered_by}. Holm p allows for all these tests.",
                f"With the {self.unit} needed, the plain test would find a difference of the size seen {POWER:.0%} of "
                f"the time. They must come from new {self.clustered_by}s. The true size may be smaller, and need more.",
            ]
        if self.slices:
            notes.append(f"A slice of under {FEW_UNITS} {self.unit} is small. No interval allows for the many slices.")
        if self.by == "app":
            notes.append("Within an app, intervals are clustered by screen or episode, and hold for that app only.")
        untested = [name for name, value in self.values.items() if value is None]
        return notes + [f"{escape(name)} has failed items, so it has no value and no test." for name in untested]


def compare(
    *results: PathLike,
    bench: PathLike | None = None,
    detectors: Sequence[str] = (),
    metric: str | None = None,
    by: SliceBy | None = None,
) -> Comparison:
    """Compare the detectors in these result files and folders (by default `results`), or only the rows named.

    `metric` is a JSON key, by default that of the metric which ranks the board. `by` adds the metric for each slice.
    `bench` chooses among several benchmarks, and supplies the apps, actions and sources.
    """
    if metric not in (None, *METRICS) or by not in (None, *get_args(SliceBy)):
        raise UsageError(f"Choose the metric from {', '.join(METRICS)}, and by from {', '.join(get_args(SliceBy))}.")
    selected, keys = load_selected(results, bench)
    chosen = _choose(selected, detectors)
    first, name = chosen[0], metric or ranking_metric(chosen[0])
    units = ResamplingUnits.of(first.labels, METRICS[name])
    estimates = [found[name] for found in estimate(first.labels, list(map(score_array, chosen)), intervals=()).metrics]
    if estimates[0].coverage is None:
        raise UsageError(
            f"The benchmark {first.benchmark.id} lacks the items that {name} needs. Choose another metric."
        )
    ranked = sorted(zip(chosen, estimates, strict=True), key=lambda entry: -(entry[1].value or 0))
    complete = [result for result, found in ranked if found.value is not None]
    differences = _differences(complete, units, name)
    if not differences and not by:
        raise RswtError(
            "There is nothing to test. That takes two rows with no failed item, items of several apps or episodes, "
            "and a metric other than mFPR. For one row's slices, give --by."
        )
    has_quartets = is_forks(first.labels) or is_crossed(first.benchmark.id)
    return Comparison(
        benchmark=first.benchmark.id,
        synthetic=first.benchmark.synthetic,
        metric=name,
        unit="quartets" if has_quartets else "pairs",
        units=_unit_count(first.labels, name),
        clustered_by=cluster_unit(first.labels) or "episode",
        values={result.detector.name: found.value for result, found in ranked},
        differences=differences,
        by=by,
        slices=_slices([result for result, _ in ranked], keys.get(first.benchmark.id), name, by) if by else [],
    )


def _choose(results: Sequence[Result], names: Sequence[str]) -> list[Result]:
    full_runs = [result for result in results if not result.trial and result.recheck != "differs"]
    known = sorted({result.detector.name for result in full_runs})
    if not known:
        raise RswtError("A comparison needs full runs with repeatable scores. Run rswt eval without --limit.")
    for name in sorted(set(names) - set(known)):
        raise UsageError(f"No full run has the row name {name!r}. Choose from: {', '.join(known)}.")
    chosen = [result for result in full_runs if result.detector.name in (names or known)]
    if len({labels_digest(result.labels) + result.benchmark.id for result in chosen}) > 1:
        ids = ", ".join(sorted({result.benchmark.id for result in chosen}))
        raise UsageError(f"The results are for several benchmarks: {ids}. Choose one with --bench.")
    return chosen


def _unit_count(labels: Sequence[Label], name: str) -> int:
    """The number of pairs that a metric rests on or, on forks, of the quartets that give its rarest class."""
    metric = METRICS[name]
    units = ResamplingUnits.of(labels, metric)
    if not units.of_forks:
        return len(units.clusters["pairs"])
    return min(len({labels[index].quartet_id for index in units.indices[cls]}) for cls in metric.classes)


def _differences(results: Sequence[Result], units: ResamplingUnits, name: str) -> list[dict[str, Any]]:
    metric, count = METRICS[name], _unit_count(results[0].labels, name)
    if isinstance(metric, FalseAlarmsAtRecall):
        return []
    found = {one.detector.name: metric_jackknife(units, metric, units.by_class(score_array(one))) for one in results}
    jackknives = {row: jackknife for row, jackknife in found.items() if jackknife}
    tests = {(a, b): difference(jackknives[a], jackknives[b]) for a, b in combinations(jackknives, 2)}
    entries = []
    for ((a, b), test), p_holm in zip(tests.items(), holm([test.p.value for test in tests.values()]), strict=True):
        needed = math.ceil(test.growth * count) if test.growth else None
        is_settled = test.p.value < SIGNIFICANCE_LEVEL
        entries.append(
            {
                "a": a,
                "b": b,
                "difference": test.value,
                "ci": list(test.ci) if test.ci else None,
                "p": test.p.value,
                "p_holm": p_holm,
                "p_is_bound": test.p.is_bound,
                "more_needed": 0 if is_settled else needed and needed - count,
            }
        )
    return entries


def _slices(results: Sequence[Result], key: AnswerKey | None, metric: str, by: SliceBy) -> list[dict[str, Any]]:
    known = {label.sid: label for label in key.labels} if key else {}
    labels = [known.get(label.sid, label) for label in results[0].labels]
    slices = find_slices(labels, key.traits if key else {}, by)
    if not slices:
        raise UsageError(f"The items' {by} is not known here. Give the benchmark's folder with --bench.")
    entries = []
    for part in slices:
        members = [_within_app(labels[index]) if by == "app" else labels[index] for index in part.indices]
        scores = [score_array(result)[part.indices] for result in results]
        units = _unit_count(members, metric)
        for result, found in zip(results, estimate(members, scores, _SLICE_RESAMPLES, [metric]).metrics, strict=True):
            is_quantile = isinstance(METRICS[metric], FalseAlarmsAtRecall)
            ci = found[metric].ci if is_quantile else found[metric].ci_clustered
            entries.append(
                {
                    "slice": part.name,
                    "detector": result.detector.name,
                    "units": units,
                    "small": units < FEW_UNITS,
                    "value": found[metric].value,
                    "ci": list(ci) if ci else None,
                }
            )
    return entries


def _within_app(label: Label) -> Label:
    """A fork's label with its screen as its cluster. Without the benchmark, forks cannot be told to share one."""
    if not label.quartet_id:
        return label
    return replace(label, cluster=f"screen:{label.before if isinstance(label, Item) else label.quartet_id}")
