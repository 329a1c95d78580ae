"""A board's floor: for each metric, the audit's strongest probe as a result."""

from functools import partial
from importlib.metadata import version

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import plain_labels
from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.results.schema import PROBE, DetectorRecord, ItemResult, Result, benchmark_record
from rswt_bench.stats.measures import Floats, Measure

from .probes import PROBES, ProbeInputs
from .shortcuts import on_every_core, probe_scores, runnable_probes

# No detector can count repeats, since it is given one item at a time.
_NO_FLOOR = "repeated-context"


def floor_results(inputs: ProbeInputs, key: AnswerKey) -> list[Result]:
    """A result for each metric of the board's table, unless that of an earlier metric is as strong in it."""
    names = [name for name in runnable_probes(inputs)[0] if name != _NO_FLOOR]
    # A probe is fitted for a metric's items, so it is fitted once for all metrics that compare the same ones.
    by_items: dict[object, dict[str, Measure]] = {}
    for metric in inputs.kind.metrics:
        if measure := inputs.kind.measure(metric.key):
            items = frozenset(measure.positive_indices), frozenset(measure.negative_indices)
            by_items.setdefault(items, {})[metric.key] = measure
    chosen: dict[tuple[str, str], Floats] = {}  # by probe and metric
    for measures in by_items.values():
        found = on_every_core(partial(probe_scores, inputs=inputs, metric=next(iter(measures)), every_item=True), names)
        scored = {name: scores for name, scores in found.items() if scores is not None}
        for metric_key, measure in measures.items():
            values = {name: measure.value(scores) for name, scores in scored.items()}
            if values and max(values.values()) > max(map(measure.value, chosen.values()), default=-1):
                name = max(values, key=values.__getitem__)
                chosen[name, metric_key] = scored[name]
    return [_result(name, metric, scores, inputs, key) for (name, metric), scores in chosen.items()]


def _result(name: str, metric: str, scores: Floats, inputs: ProbeInputs, key: AnswerKey) -> Result:
    probe = PROBES[name]
    detector = DetectorRecord(
        name=f"{name} for {METRICS[metric].title}",
        target=name,
        kind=PROBE,
        supervised=probe.learner is not None,
        settings={"metric": metric},
        fingerprint=None,
        provenance={"sees": probe.sees, "versions": {"scikit-learn": version("scikit-learn")}},
    )
    labels = inputs.kind.labels
    return Result(
        detector=detector,
        benchmark=benchmark_record(key),
        trial=False,
        recheck=None,
        stopped=None,
        labels=plain_labels(labels),
        outcomes={label.sid: ItemResult(score=float(score)) for label, score in zip(labels, scores, strict=True)},
    )
