"""`compare`: the difference between every two detectors, and a metric by app, action, tier, size or source."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, Literal, get_args

from rswt_bench.benchmark.answer_key import AnswerKey, Traits
from rswt_bench.benchmark.items import Item, Label, SplitName, split_of
from rswt_bench.benchmark.kinds import METRICS, Kind, kind_of
from rswt_bench.results.estimates import bare_estimate, estimate
from rswt_bench.results.notes import HOLM_FAMILIES, TRACKS_NOTE, UNADJUSTED_P, result_notes, split_notes, who_ran_note
from rswt_bench.results.schema import KNOWS_APPS, Result, marked_name, score_array
from rswt_bench.results.table import bullets, figure_cell, interval_cell, number, p_text
from rswt_bench.stats.jackknife import POWER, SIGNIFICANCE_LEVEL, contenders, difference, pairwise_tests
from rswt_bench.stats.measures import Measure
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markup import escape, table

from .load import load_selected

SliceBy = Literal["app", "action", "tier", "size", "source"]
# With fewer pairs or quartets than this, a figure is mostly noise.
_FEW_UNITS = 20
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
    reproduced: dict[str, bool]
    notes: list[str]
    knows_apps: dict[str, bool]

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def markdown(self) -> str:
        kind = "synthetic benchmark" if self.synthetic else "benchmark"
        parts = [f"## {METRICS[self.metric].title} on the {kind} {escape(self.benchmark)}: {self.units:,} {self.unit}"]
        if self.differences:
            header = ["A", "B", "A's", "B's", "A - B", "95% CI", UNADJUSTED_P, "Holm p", f"More {self.unit} needed"]
            parts.append(table(header, list(map(self._difference_cells, self.differences))))
        if self.slices:
            header = [str(self.by).capitalize(), self.unit.capitalize(), *map(self._name, self.values)]
            parts.append(table(header, self._slice_rows()))
        return "\n\n".join([*parts, bullets(self._notes())])

    def _name(self, name: str) -> str:
        return escape(marked_name(name, self.reproduced[name]) + (f" ({KNOWS_APPS})" if self.knows_apps[name] else ""))

    def _difference_cells(self, entry: dict[str, Any]) -> list[str]:
        names = [entry["a"], entry["b"]]
        return [
            *map(self._name, names),
            *(figure_cell(self.values[name]).text for name in names),
            figure_cell(entry["difference"], "{:+.3f}".format).text,
            "[{:+.3f}, {:+.3f}]".format(*entry["ci"]) if entry["ci"] else "-",
            p_text(entry["p"], entry["p_is_bound"]),
            p_text(entry["p_holm"]),
            "significant" if entry["significant"] else figure_cell(entry["more_needed"], "{:,}".format).text,
        ]

    def _slice_rows(self) -> list[list[str]]:
        rows: dict[str, list[str]] = {}
        for entry in self.slices:
            start = [escape(entry["slice"]) + (" (small)" if entry["small"] else ""), f"{entry['units']:,}"]
            cell = "-" if entry["value"] is None else f"{number(entry['value'])} {interval_cell(entry['ci'])}"
            rows.setdefault(entry["slice"], start).append(cell.removesuffix(" -"))
        return list(rows.values())

    def _notes(self) -> Iterator[str]:
        yield from split_notes(split_of(self.benchmark))
        yield who_ran_note(self.reproduced.values())
        yield from map(escape, self.notes)
        if any(self.knows_apps.values()):
            yield TRACKS_NOTE
        if not all(entry["same_track"] for entry in self.differences):
            yield "A difference across these two tracks ranks nobody. Such tests are a family of their own."
        if self.differences:
            yield (
                f"Intervals and p are paired, and clustered by {self.clustered_by}. Holm p alone is {HOLM_FAMILIES}. "
                f"That counts the rows that are not shown here. Under {SIGNIFICANCE_LEVEL}, it is significant."
            )
            yield (
                f"With the {self.unit} needed, a difference of the size seen would be significant {POWER:.0%} of the "
                f"time. They must come from new {self.clustered_by}s. The true size may be smaller, and need more."
            )
        if self.slices:
            yield f"A slice of under {_FEW_UNITS} {self.unit} is small. No interval allows for the many slices."
        if self.by == "app":
            yield "Within an app, intervals are clustered by screen or episode, and hold for that app only."
        for name, value in self.values.items():
            if value is None:
                yield f"{self._name(name)} has failed items, so it has no value. Its p holds whatever they scored."


def compare(
    *results: PathLike,
    bench: PathLike | None = None,
    split: SplitName | None = None,
    detectors: Sequence[str] = (),
    metric: str | None = None,
    by: SliceBy | None = None,
) -> Comparison:
    """Compare the detectors in these result files and folders (by default `results`), or only the rows named.

    `metric` is a JSON key, by default that of the metric which ranks the board. `by` adds the metric for each slice.
    `bench` chooses among several benchmarks, and supplies the apps, actions, sizes and sources. `split` chooses among
    their splits, as in `rank`.
    """
    if metric not in (None, *METRICS):
        raise UsageError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    if by not in (None, *get_args(SliceBy)):
        raise UsageError(f"There are no slices by {by!r}. Choose from: {', '.join(get_args(SliceBy))}.")
    selected, keys = load_selected(results, bench, split)
    full_runs = [result for _, result in selected if not result.trial]
    chosen = _choose(full_runs, detectors)
    benchmark, kind = chosen[0].benchmark, chosen[0].benchmark_kind
    name = metric or kind.ranking.key
    if not (measure := kind.measure(name)):
        raise UsageError(f"The benchmark {benchmark.id} lacks the items that {name} needs. Choose another metric.")
    estimates = {result.detector.name: bare_estimate(measure, score_array(result)) for result in chosen}
    ranked = sorted(chosen, key=lambda result: -(estimates[result.detector.name].worst or 0))
    values = {result.detector.name: estimates[result.detector.name].value for result in ranked}
    board = [result for result in full_runs if result.benchmark.id == benchmark.id]
    units = kind.units_behind(name)
    differences = _differences([result for result in board if result.is_ranked], values, measure, units)
    if not differences and not by:
        raise RswtError(
            "There is nothing to test. That takes two ranked rows, items of several apps or episodes, and a metric "
            "other than mFPR. For one row's slices, give --by."
        )
    return Comparison(
        benchmark=benchmark.id,
        synthetic=benchmark.synthetic,
        metric=name,
        unit=kind.unit_name,
        units=units,
        clustered_by=kind.cluster_unit,
        values=values,
        differences=differences,
        by=by,
        slices=_slices(ranked, keys.get(benchmark.id), name, by) if by else [],
        reproduced={result.detector.name: result.reproduced for result in ranked},
        notes=[note for result in (chosen if detectors else board) for note in result_notes(result)],
        knows_apps={result.detector.name: result.knows_apps for result in ranked},
    )


def _choose(results: Sequence[Result], names: Sequence[str]) -> list[Result]:
    ranked = [result for result in results if result.is_ranked]
    known = sorted({result.detector.name for result in ranked})
    unknown = set(names) - set(known)
    if unranked := [result for result in results if result.detector.name in unknown]:
        raise RswtError(f"Only ranked rows can be compared. {' '.join(result_notes(unranked[0]))}")
    if not known:
        raise RswtError("A comparison needs full runs with repeatable scores. Run rswt eval without --limit.")
    if unknown:
        raise UsageError(f"No full run has the row name {min(unknown)!r}. Choose from: {', '.join(known)}.")
    chosen = [result for result in ranked if result.detector.name in (names or known)]
    ids = sorted({result.benchmark.id for result in chosen})
    if len(ids) > 1:
        raise UsageError(f"The results are for several benchmarks: {', '.join(ids)}. Choose one with --bench.")
    return chosen


def _differences(
    board: Sequence[Result], values: Mapping[str, float | None], measure: Measure, units: int
) -> list[dict[str, Any]]:
    """An entry for every two rows of `values`. The whole `board` is tested, so that each Holm p is the board's own."""
    scores, widenings = dict(enumerate(map(score_array, board))), [result.widening for result in board]
    if not (tested := contenders(measure, scores, widenings)):
        return []
    floor = [index for index, result in enumerate(board) if result.is_floor]
    knowing = [index for index, result in enumerate(board) if result.knows_apps]
    tests = pairwise_tests(tested, floor, knowing)
    index_of = {result.detector.name: index for index, result in enumerate(board)}
    entries = []
    for a, b in combinations(values, 2):
        first, second = index_of[a], index_of[b]
        test, is_complete = tests[first, second], None not in (values[a], values[b])
        gap = difference(tested[first].worst, tested[second].worst, test.level) if is_complete else None
        more = math.ceil(gap.growth * units) - units if gap and gap.growth else None
        entry = {
            "a": a,
            "b": b,
            "difference": gap.value if gap else None,
            "ci": list(gap.ci) if gap and gap.ci else None,
            "p": test.p.value,
            "p_holm": test.p_holm,
            "p_is_bound": test.p.is_bound,
            "significant": test.is_significant,
            "more_needed": 0 if test.is_significant else more,
            "same_track": first in floor or second in floor or (first in knowing) == (second in knowing),
        }
        entries.append(entry)
    return entries


def _slices(results: Sequence[Result], key: AnswerKey | None, metric: str, by: SliceBy) -> list[dict[str, Any]]:
    known = {label.sid: label for label in key.labels} if key else {}
    whole = kind_of([known.get(label.sid, label) for label in results[0].labels])
    if not (slices := find_slices(whole, key.traits if key else {}, by)):
        raise UsageError(f"The items' {by} is not known here. Give the benchmark's folder with --bench.")
    entries = []
    for name, indices in slices.items():
        kind = whole.part(indices).within_app() if by == "app" else whole.part(indices)
        measure, units = kind.measure(metric), kind.units_behind(metric)
        scores = [score_array(result)[indices] for result in results]
        estimates = estimate(kind, scores, _SLICE_RESAMPLES, [metric], widenings=[one.widening for one in results])
        for result, found in zip(results, estimates.metrics, strict=True):
            ci = found[metric].ci if measure and measure.is_quantile else found[metric].ci_clustered
            entry = {"slice": name, "detector": result.detector.name, "units": units, "small": units < _FEW_UNITS}
            entries.append(entry | {"value": found[metric].value, "ci": list(ci) if ci else None})
    return entries


def find_slices(kind: Kind, traits: Mapping[str, Traits], by: SliceBy) -> dict[str, list[int]]:
    """The indices of the items that share each trait, such as an app or a tier. The largest slice is first.

    A unit stays whole, and goes by its first spliced item or by both its actions.
    """
    names = [_trait(label, traits, by) for label in kind.labels]
    units: defaultdict[str | None, list[list[int]]] = defaultdict(list)
    for unit in kind.units:
        name = names[unit[1]]
        if name and by == "action" and kind.same_screens:
            name = " and ".join(sorted([name, str(names[unit[-1]])]))
        units[name].append(unit)
    singles: defaultdict[str | None, list[int]] = defaultdict(list)
    for index in kind.singles:
        singles[names[index]].append(index)
    # A real item that is in no unit has no tier, and is compared with each.
    shared = singles[None] if by == "tier" else []
    largest_first = sorted(filter(None, units or singles), key=lambda name: (-len(units[name] or singles[name]), name))
    return {name: sorted(chain(*units[name], singles[name], shared)) for name in largest_first}


def _trait(label: Label, traits: Mapping[str, Traits], by: SliceBy) -> str | None:
    if by == "tier":
        return label.tier
    if by == "app":
        if label.cluster and label.cluster.startswith("app:"):
            return label.cluster.removeprefix("app:")
        return label.base_app if isinstance(label, Item) else None
    if label.sid not in traits:
        return None
    source, action_type, size = traits[label.sid]
    return {"source": source, "action": action_type, "size": size}[by]
