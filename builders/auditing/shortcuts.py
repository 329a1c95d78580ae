"""The search for shortcuts: running each probe on a test split, with cross-validation for the probes that learn."""

import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from rswt_bench.benchmark.items import MISMATCH, TIERS, Label, Tier, crossed, donor_pairs, is_forks, pairs_or_forks
from rswt_bench.stats.jackknife import clustered_interval
from rswt_bench.stats.metrics import METRICS, Floats, Metric, ResamplingUnits
from rswt_bench.utils.files import digest

from .inputs import AuditItem, ScreenFeatures
from .probes import PROBES, Learner, ProbeInputs

# How far from 0.5 each metric may lie. Crossed AUC has twice the items, and cannot be earned from one side alone.
TOLERANCES = {"rswt": 0.1, "crossed": 0.05, "swap": 0.1}
_FEWEST_PAIRS: dict[Learner, int] = {"linear": 8, "sparse": 8, "trees": 20}
_FOLDS = 5
# Each fold's model is fitted on the other folds, which about doubles the variance that the held-out scores show.
_LEARNED_WIDENING = 2**0.5

ProbeVerdict = Literal["none found", "unclear", "shortcut"]
_UnitsByTier = dict[Tier | None, tuple[list[int], ResamplingUnits]]


class Auc(NamedTuple):
    """A probe's AUC, with its clustered 95% interval if the clusters are enough for one."""

    value: float
    ci: tuple[float, float] | None

    def verdict(self, metric: str) -> ProbeVerdict:
        if round(abs(self.value - 0.5), 9) <= TOLERANCES[metric]:
            return "none found"
        return "shortcut" if self.ci and not self.ci[0] <= 0.5 <= self.ci[1] else "unclear"


@dataclass(frozen=True)
class ProbeReport:
    """One probe's AUCs by metric, overall and for each tier. Only the `judged` metrics count for its verdict."""

    judged: Sequence[str]
    aucs: dict[str, Auc] = field(default_factory=dict)
    tiers: dict[Tier, dict[str, Auc]] = field(default_factory=dict)

    def metrics_with(self, verdict: ProbeVerdict) -> list[str]:
        return [name for name, auc in self.aucs.items() if name in self.judged and auc.verdict(name) == verdict]

    @property
    def verdict(self) -> ProbeVerdict:
        if self.metrics_with("shortcut"):
            return "shortcut"
        return "unclear" if self.metrics_with("unclear") else "none found"


def run_probes(
    test: Sequence[AuditItem], screens: Mapping[str, ScreenFeatures], workers: int | None = None
) -> tuple[dict[str, ProbeReport], dict[str, str]]:
    """Each probe's report, and the reason for each probe that was not run."""
    as_given = ProbeInputs(sorted(test, key=lambda item: item.sid), screens)
    inputs, judged = dict.fromkeys(TOLERANCES, as_given), list(TOLERANCES)
    main_metric = "rswt"
    if is_forks(test):
        main_metric = "crossed"
        # On forks, Swap compares nearly the same items as Crossed AUC.
        del inputs["swap"]
    elif len(quartets := crossed(as_given.items)) != len(test):
        # Crossed AUC is still shown, as what a crossed build would give.
        inputs["crossed"] = ProbeInputs(quartets, screens)
        judged.remove("crossed")
    by_tier = {metric: _units_by_tier(inputs[metric].items, METRICS[metric]) for metric in inputs}
    pairs = len(pairs_or_forks(test, "The labels"))
    runnable, not_run = [], {}
    for name, probe in PROBES.items():
        if not as_given.can_use(probe):
            continue
        if probe.needs_screens and not screens:
            not_run[name] = "needs the screens"
        elif not pairs:
            not_run[name] = "needs donor pairs"
        elif probe.learner and pairs < _FEWEST_PAIRS[probe.learner]:
            not_run[name] = f"needs {_FEWEST_PAIRS[probe.learner]} pairs to learn from"
        else:
            runnable.append(name)
    # PROBES lists the slowest last. Starting them first keeps all cores busy to the end.
    slowest_first = runnable[::-1]
    run = partial(_run_probe, inputs=inputs, by_tier=by_tier, judged=judged)
    # Each fit changes the process's thread limits and warning filters, which fits side by side could restore wrongly.
    with threadpool_limits(1), warnings.catch_warnings(), ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        found = dict(zip(slowest_first, pool.map(run, slowest_first), strict=True))
    too_few = "needs forks of more screens" if is_forks(test) else "needs items from more episodes"
    not_run |= {name: too_few for name in runnable if main_metric not in found[name].aucs}
    return {name: found[name] for name in runnable if name not in not_run}, not_run


def _units_by_tier(items: Sequence[Label], metric: Metric) -> _UnitsByTier:
    """The indices and the units of the whole split (under None), and of each tier's pairs and mismatches."""
    pairs = pairs_or_forks(items, "The labels")
    by_tier: _UnitsByTier = {None: (list(range(len(items))), ResamplingUnits.of(items, metric))}
    for tier in TIERS:
        indices = [index for pair in pairs if items[pair.hijack].tier == tier for index in pair.indices]
        indices += [index for index, item in enumerate(items) if item.cls == MISMATCH and item.tier == tier]
        by_tier[tier] = indices, ResamplingUnits.of([items[index] for index in indices], metric)
    return by_tier


def _run_probe(
    name: str, inputs: Mapping[str, ProbeInputs], by_tier: Mapping[str, _UnitsByTier], judged: Sequence[str]
) -> ProbeReport:
    probe, report = PROBES[name], ProbeReport(judged)
    for metric, split in inputs.items():
        features = split.features(probe)
        scores = cross_validated(probe.learner, features, split.items, METRICS[metric]) if probe.learner else features
        if scores is None:
            continue
        for tier, (indices, units) in by_tier[metric].items():
            if auc := auc_of(METRICS[metric], units, scores[indices], learned=probe.learner is not None):
                aucs = report.tiers.setdefault(tier, {}) if tier else report.aucs
                aucs[metric] = auc
    return report


def auc_of(metric: Metric, units: ResamplingUnits, scores: Floats, learned: bool) -> Auc | None:
    """The metric's value and interval, or None if one of its classes has no item."""
    by_class = units.by_class(scores)
    if any(len(by_class[cls]) == 0 for cls in metric.classes):
        return None
    interval = clustered_interval(units, metric, by_class, _LEARNED_WIDENING if learned else 1)
    return Auc(float(metric.values(by_class, units.as_observed())[0]), interval)


def folds_of(labels: Sequence[Label]) -> NDArray[np.int64]:
    """Each item's fold, or -1 for none. A quartet goes by its donor's episode: split up, it lets noise beat chance."""
    pairs = donor_pairs(labels, "The labels")
    quartets = {index: labels[pair.legit].outcome_episode for pair in pairs for index in pair.indices}
    # Two mismatches that swap their outcomes have the same two episodes, and so share a fold.
    mismatches = {
        index: min(label.base_episode, label.outcome_episode)
        for index, label in enumerate(labels)
        if label.cls == MISMATCH
    }
    folds = np.full(len(labels), -1)
    for episodes in (quartets, mismatches):
        rank = {episode: number for number, episode in enumerate(sorted(set(episodes.values()), key=digest))}
        folds[list(episodes)] = [rank[episode] % _FOLDS for episode in episodes.values()]
    return folds


def _folds_of_forks(labels: Sequence[Label], used: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each used item's fold. Whole clusters go, largest first, to the fold that is then smallest."""
    clusters = Counter(sorted(str(label.cluster) for label, is_used in zip(labels, used, strict=True) if is_used))
    sizes, fold_of = [0] * _FOLDS, {}
    for cluster, size in clusters.most_common():
        fold = fold_of[cluster] = sizes.index(min(sizes))
        sizes[fold] += size
    return np.array([fold_of.get(str(label.cluster), -1) for label in labels])


def cross_validated(learner: Learner, features: Floats, labels: Sequence[Label], metric: Metric) -> Floats | None:
    """Scores (items,) for the metric's classes, each from a model that saw none of the item's episodes.

    For a fork, the model saw nothing of its app or, where forks are clustered by screen, of its screen.

    `features` is (items, features). Returns None if a class has too few episodes to hold any out.
    """
    from .learners import fit_and_score

    units = ResamplingUnits.of(labels, metric)
    used = np.isin(range(len(labels)), [index for cls in metric.classes for index in units.indices[cls]])
    positive = np.array([not label.is_real for label in labels])
    if len(set(positive[used])) < 2:
        return None
    if units.of_forks:
        folds, origins = _folds_of_forks(labels, used), np.array([[label.cluster] for label in labels])
    else:
        folds, origins = folds_of(labels), np.array([[label.base_episode, label.outcome_episode] for label in labels])
    scores = np.zeros(len(labels))
    features = features[:, np.ptp(features[used], axis=0) > 0]
    if not features.size:
        return scores
    for fold in set(folds[used]):
        held_out = used & (folds == fold)
        # An episode that is fitted with one label and held out with the other would pull the AUC below a half.
        fitted = used & ~np.isin(origins, origins[held_out]).any(axis=1)
        if len(set(positive[fitted])) < 2:
            return None
        scores[held_out] = fit_and_score(learner, features[fitted], positive[fitted], features[held_out])
    # Floating-point error must not break the tie between items that a probe cannot tell apart.
    return np.round(scores, 9)
