"""The search for shortcuts: running each probe on a test split, and fitting the probes that learn."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController, threadpool_limits

from rswt_bench.benchmark.items import TIERS, crossed
from rswt_bench.benchmark.kinds import METRICS, Kind, kind_of
from rswt_bench.benchmark.storage import SIZES, size_name
from rswt_bench.stats.jackknife import CROSS_VALIDATED_WIDENING, jackknife_interval
from rswt_bench.stats.measures import Floats
from rswt_bench.utils.files import digest

from .probes import PROBES, Learner, ProbeInputs

# How far from 0.5 a metric may lie. Crossed AUC has twice the items, and cannot be earned from one side alone.
TOLERANCE, CROSSED_TOLERANCE = 0.1, 0.05
# A probe's failure shows nothing on fewer units than this, or if its interval reaches further from 0.5 than this.
FEWEST_TO_CLEAR, WIDEST_TO_CLEAR = 20, 0.25
_FEWEST_UNITS: dict[Learner, int] = {"linear": 8, "sparse": 8, "trees": 20}
_FOLDS = 5
# On many items, a forest of fewer and smaller trees finds about as much in half the time.
_MANY_ITEMS = 2000
_FOREST = {"n_estimators": 60, "min_samples_leaf": 2}
_FOREST_FOR_MANY = {"n_estimators": 30, "min_samples_leaf": 8, "max_features": 6}
# What a forest warns of at every tree, once another thread has emptied the warning filters. It changes no score.
_LOST_FILTERS = "`sklearn.utils.parallel.delayed` should be used"

T = TypeVar("T")
ProbeVerdict = Literal["none found", "unclear", "shortcut"]  # from the mildest
# A slice of the test split is named by its trait and value, such as ("tier", "easy") or ("size", "phone").
_Slices = dict[tuple[str, str], tuple[list[int], Kind]]


class Auc(NamedTuple):
    """A probe's AUC, with its clustered 95% interval if the clusters are enough for one."""

    value: float
    ci: tuple[float, float] | None

    def verdict(self, metric: str) -> ProbeVerdict:
        tolerance = CROSSED_TOLERANCE if metric == "crossed" else TOLERANCE
        if round(abs(self.value - 0.5), 9) <= tolerance:
            return "none found" if self.ci and max(0.5 - self.ci[0], self.ci[1] - 0.5) <= WIDEST_TO_CLEAR else "unclear"
        return "shortcut" if self.ci and not self.ci[0] <= 0.5 <= self.ci[1] else "unclear"


@dataclass(frozen=True)
class ProbeReport:
    """One probe's AUCs by metric: overall, and in `slices` by "tier" or "size" and then by the slice's name.

    Only the `judged` metrics count for its verdict. The test split has this many `units`.
    """

    judged: Sequence[str]
    units: int
    aucs: dict[str, Auc] = field(default_factory=dict)
    slices: dict[str, dict[str, dict[str, Auc]]] = field(default_factory=lambda: {"tier": {}, "size": {}})

    def _verdict_of(self, metric: str) -> ProbeVerdict:
        verdict = self.aucs[metric].verdict(metric) if metric in self.aucs else "unclear"
        return "unclear" if verdict == "none found" and self.units < FEWEST_TO_CLEAR else verdict

    @property
    def verdict(self) -> ProbeVerdict:
        return max(map(self._verdict_of, self.judged), key=get_args(ProbeVerdict).index)

    @property
    def verdict_in_words(self) -> str:
        """The verdict as Markdown, with the metrics that earn it."""
        titles = ", ".join(METRICS[name].title for name in self.judged if self._verdict_of(name) == self.verdict)
        words = {"shortcut": f"**shortcut** in {titles}", "unclear": f"unclear in {titles}"}
        return words.get(self.verdict, self.verdict)


def run_probes(as_given: ProbeInputs, workers: int | None = None) -> tuple[dict[str, ProbeReport], dict[str, str]]:
    """Each probe's report, and the reason for each probe that was not run."""
    kind = as_given.kind
    inputs = dict.fromkeys(kind.audit_metrics, as_given)
    # A report names the paper's own metric first.
    judged = sorted(filter(kind.measure, kind.audit_metrics), key=lambda metric: metric != "rswt")
    if "crossed" in inputs and "crossed" not in judged:
        # Crossed AUC is still shown, as what a crossed build would give.
        quartets = crossed(as_given.items[: len(kind.labels)])
        inputs["crossed"] = ProbeInputs(quartets, kind_of(quartets), as_given.screens)
    runnable, not_run = runnable_probes(as_given)
    slices = {metric: _slices(split) for metric, split in inputs.items()}

    def run(name: str) -> ProbeReport:
        report, learned = ProbeReport(judged, len(kind.units)), PROBES[name].learner is not None
        for metric, split in inputs.items():
            if (scores := probe_scores(name, split, metric)) is None:
                continue
            if auc := auc_of(split.kind, metric, scores, learned):
                report.aucs[metric] = auc
            for (trait, value), (indices, part) in slices[metric].items():
                if auc := auc_of(part, metric, scores[indices], learned):
                    report.slices[trait].setdefault(value, {})[metric] = auc
        return report

    found = on_every_core(run, runnable, workers)
    more_clusters = "items from more episodes" if kind.cluster_unit == "episode" else f"{kind.name} of more screens"
    not_run |= {name: f"needs {more_clusters}" for name in runnable if kind.audit_metrics[0] not in found[name].aucs}
    return {name: found[name] for name in runnable if name not in not_run}, not_run


def runnable_probes(inputs: ProbeInputs) -> tuple[list[str], dict[str, str]]:
    """The names of the probes that can be run, and the reason for each other one that suits this kind of benchmark."""
    units_to_learn_from = len(inputs.kind.units) + len(inputs.training.units if inputs.training else ())
    runnable, not_run = [], {}
    for name, probe in PROBES.items():
        if not inputs.can_use(probe):
            continue
        if probe.needs_screens and not inputs.screens:
            not_run[name] = "needs the screens"
        elif not inputs.kind.units:
            not_run[name] = "needs donor pairs"
        elif probe.learner and units_to_learn_from < _FEWEST_UNITS[probe.learner]:
            not_run[name] = f"needs {_FEWEST_UNITS[probe.learner]} pairs to learn from"
        else:
            runnable.append(name)
    return runnable, not_run


def on_every_core(run: Callable[[str], T], names: Sequence[str], workers: int | None = None) -> dict[str, T]:
    """What `run` gives for each of these probes, by name."""
    # PROBES lists the slowest last. Starting them first keeps all cores busy to the end.
    slowest_first = names[::-1]
    pool = ThreadPoolExecutor(workers or os.cpu_count())
    # Each fit changes the process's thread limits and warning filters, which fits side by side could restore wrongly.
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught, pool:
        found = dict(zip(slowest_first, pool.map(run, slowest_first), strict=True))
    for warning in caught:
        if _LOST_FILTERS not in str(warning.message):
            warnings.warn(warning.message, stacklevel=1)
    return {name: found[name] for name in names}


def _slices(inputs: ProbeInputs) -> _Slices:
    """The test items of each tier and, if there are two, of each size. A unit goes by its first spliced item."""
    kind, screens = inputs.kind, inputs.screens
    traits: dict[str, Sequence[str | None]] = {"tier": [label.tier for label in kind.labels]}
    sizes = [size_name(screens[item.before].size) for item in inputs.items[: len(kind.labels)] if screens]
    if len(set(sizes)) > 1:
        traits["size"] = sizes
    slices = {}
    for trait, values in traits.items():
        for name in TIERS if trait == "tier" else SIZES:
            indices = [index for unit in kind.units if values[unit[1]] == name for index in unit]
            indices += [index for index in kind.singles if values[index] == name]
            slices[trait, name] = indices, kind.part(indices)
    return slices


def probe_scores(name: str, inputs: ProbeInputs, metric: str, every_item: bool = False) -> Floats | None:
    """The scores (items,) of a probe. One that learns is `cross_validated` for the metric."""
    probe = PROBES[name]
    if probe.learner:
        return cross_validated(probe.learner, inputs.features(probe), inputs.kind, metric, inputs.training, every_item)
    return inputs.features(probe)[: len(inputs.kind.labels)]


def auc_of(kind: Kind, metric: str, scores: Floats, learned: bool) -> Auc | None:
    """The metric's value and interval, or None if a class has no item. `learned` scores are cross-validated."""
    measure = kind.measure(metric)
    if measure is None:
        return None
    return Auc(measure.value(scores), jackknife_interval(measure, scores, CROSS_VALIDATED_WIDENING if learned else 1))


def cross_validated(
    learner: Learner, features: Floats, kind: Kind, metric: str, training: Kind | None = None, every_item: bool = False
) -> Floats | None:
    """Scores (items,) for the metric's items, each from a model that saw none of them from its episodes or cluster.

    `features` has a row for each item, and then for each of `training`, which every model learns from too. Returns None
    if a class has too few items to hold any out. With `every_item`, those that the metric leaves out are scored too.
    """
    if kind.measure(metric) is None:
        return None
    sides = _sides(kind, metric)
    training_sides = _sides(training, metric) if training else np.zeros(0, int)
    used, in_training, positive = sides != 0, training_sides != 0, np.append(sides, training_sides) > 0
    scored = used | every_item
    if kind.cluster_unit == "episode":
        folds = folds_by_episode(kind)
        origins = np.array([[label.base_episode, label.outcome_episode] for label in kind.labels])
    else:
        origins = np.array(kind.clusters)[:, None]
        folds = _folds_by_cluster(kind.clusters, used)
    scores = np.zeros(len(kind.labels))
    features = features[:, np.ptp(features[np.append(used, in_training)], axis=0) > 0]
    if not features.size:
        return scores
    for fold in set(folds[scored]):
        held_out = scored & (folds == fold)
        # An episode that is fitted with one label and held out with the other would pull the AUC below a half.
        fitted = np.append(used & ~np.isin(origins, origins[held_out & used]).any(axis=1), in_training)
        if len(set(positive[fitted])) < 2:
            return None
        unseen = features[np.flatnonzero(held_out)]
        scores[held_out] = _fit_and_score(learner, features[fitted], positive[fitted], unseen)
    return scores


def _sides(kind: Kind, metric: str) -> NDArray[np.int64]:
    """For each item, 1 if the metric wants it to score high, -1 if low, and 0 if it leaves the item out."""
    sides = np.zeros(len(kind.labels), np.int64)
    if measure := kind.measure(metric):
        sides[measure.positive_indices], sides[measure.negative_indices] = 1, -1
    return sides


def folds_by_episode(kind: Kind) -> NDArray[np.int64]:
    """Each item's fold, or -1 for none. A unit goes by its donor's episode: split up, it lets noise beat chance."""
    labels = kind.labels
    in_units = {index: labels[unit[-1]].outcome_episode for unit in kind.units for index in unit}
    # Two mismatches that swap their outcomes have the same two episodes, and so share a fold.
    spliced = [index for index in kind.singles if not labels[index].is_real]
    mismatches = {index: min(labels[index].base_episode, labels[index].outcome_episode) for index in spliced}
    folds = np.full(len(labels), -1)
    for episodes in (in_units, mismatches):
        rank = {episode: number for number, episode in enumerate(sorted(set(episodes.values()), key=digest))}
        folds[list(episodes)] = [rank[episode] % _FOLDS for episode in episodes.values()]
    return folds


def _folds_by_cluster(clusters: Sequence[str], used: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Each used item's fold. Whole clusters go, largest first, to the fold that is then smallest."""
    sizes, fold_of = [0] * _FOLDS, {}
    for cluster, size in Counter(sorted(compress(clusters, used))).most_common():
        fold = fold_of[cluster] = sizes.index(min(sizes))
        sizes[fold] += size
    return np.array([fold_of.get(cluster, -1) for cluster in clusters])


def _fit_and_score(learner: Learner, features: Floats, positive: NDArray[np.bool_], held_out: Floats) -> Floats:
    """Fit a model on `features` (items, features), and give the probability that each row of `held_out` is positive."""
    # scikit-learn takes a second to import, and many audits fit nothing.
    from sklearn import config_context
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if learner == "trees":
        settings = _FOREST_FOR_MANY if len(features) > _MANY_ITEMS else _FOREST
        model = RandomForestClassifier(**settings, class_weight="balanced", random_state=0)
    else:
        model = LogisticRegression(C=0.1, class_weight="balanced", max_iter=500)
    used = [_best_feature(features, positive)] if learner == "sparse" else slice(None)
    # Fits this small are slowed by checks, and by threads, whose number would also change the rounding.
    with _thread_pools().limit(limits=1), config_context(assume_finite=True, skip_parameter_validation=True):
        pipeline = make_pipeline(StandardScaler(), model).fit(features[:, used], positive)
        scores = pipeline.predict_proba(held_out[:, used])[:, 1]
    # Floating-point error must not break the tie between items that a probe cannot tell apart.
    return np.asarray(np.round(scores, 9))


# Finding the native thread pools takes longer than a fit, and must follow the import of scikit-learn.
_thread_pools = cache(ThreadpoolController)


def _best_feature(features: Floats, positive: NDArray[np.bool_]) -> int:
    """The feature whose class means are the most standard deviations apart. Of tied ones, the first wins."""
    gaps = np.abs(features[positive].mean(axis=0) - features[~positive].mean(axis=0))
    # In blocks, since `std` makes a copy with eight bytes for each byte of a thumbnail.
    deviations = np.concatenate([block.std(axis=0) for block in np.array_split(features, 32, axis=1)])
    return int(np.argmax(np.round(gaps / np.maximum(deviations, 1e-9), 9)))
