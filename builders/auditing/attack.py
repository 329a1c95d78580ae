"""Running every probe on a test split, and saying what it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rswt_bench.benchmark.items import HIJACK, MISMATCH, TIERS, Label, Tier, crossed, donor_pairs
from rswt_bench.stats.clustered import clustered_interval
from rswt_bench.stats.layout import Floats, Layout
from rswt_bench.stats.metrics import METRICS

from .learning import cross_validated
from .probes import PROBES, Exhibit, Probe
from .sights import Sight
from .subject import Case

# How far from 0.5 an AUC may lie. Crossed AUC has twice the items, and cannot be earned from one side.
TOLERANCES = {"rswt": 0.1, "crossed": 0.05, "swap": 0.1}
_FEWEST_PAIRS = {"fixed": 1, "linear": 8, "sparse": 8, "trees": 20}
# Each fold is fitted on the others, which about doubles the variance that the held-out scores show.
_LEARNED_WIDENING = 2**0.5

Verdict = Literal["none found", "unclear", "shortcut"]


class Auc(NamedTuple):
    """`ci` is the clustered 95% interval."""

    value: float
    ci: tuple[float, float] | None

    def verdict(self, metric: str) -> Verdict:
        if round(abs(self.value - 0.5), 9) <= TOLERANCES[metric]:
            return "none found"
        return "shortcut" if self.ci and not self.ci[0] <= 0.5 <= self.ci[1] else "unclear"


@dataclass(frozen=True)
class Attack:
    """AUCs by metric. `judged` are the metrics that the benchmark has items for."""

    aucs: dict[str, Auc]
    tiers: dict[Tier, dict[str, Auc]]
    judged: tuple[str, ...]

    def metrics_with(self, verdict: Verdict) -> list[str]:
        return [name for name, auc in self.aucs.items() if name in self.judged and auc.verdict(name) == verdict]

    @property
    def verdict(self) -> Verdict:
        return (
            "shortcut" if self.metrics_with("shortcut") else "unclear" if self.metrics_with("unclear") else "none found"
        )


def attack(test: Sequence[Case], sights: Mapping[str, Sight]) -> tuple[dict[str, Attack], dict[str, str]]:
    """What each probe got, and why the others were not run. An uncrossed split is crossed for its Crossed AUC."""
    as_given = Exhibit(sorted(test, key=lambda case: case.sid), sights)
    quartets = crossed(as_given.cases)
    is_crossed = len(quartets) == len(test)
    exhibits = dict.fromkeys(TOLERANCES, as_given) | ({} if is_crossed else {"crossed": Exhibit(quartets, sights)})
    judged = tuple(name for name in TOLERANCES if is_crossed or name != "crossed")
    pairs = sum(case.cls == HIJACK for case in test)
    attacks, not_run = {}, {}
    for name, probe in PROBES.items():
        if probe.needs_screens and not sights:
            not_run[name] = "needs the screens"
        elif not pairs:
            not_run[name] = "needs donor pairs"
        elif pairs < _FEWEST_PAIRS[probe.learner]:
            not_run[name] = f"needs {_FEWEST_PAIRS[probe.learner]} pairs to learn from"
        elif "rswt" in (found := _run(probe, exhibits, judged)).aucs:
            attacks[name] = found
        else:
            not_run[name] = "needs items from more episodes"
    return attacks, not_run


def _run(probe: Probe, exhibits: Mapping[str, Exhibit], judged: tuple[str, ...]) -> Attack:
    found = Attack({}, {}, judged)
    features = {exhibit: probe.features(exhibit) for exhibit in set(exhibits.values())}
    for name, exhibit in exhibits.items():
        cases, scores = exhibit.cases, features[exhibit]
        if probe.learner != "fixed":
            if (learned := cross_validated(probe.learner, scores, cases, METRICS[name])) is None:
                continue
            scores = learned
        if auc := auc_of(name, cases, scores, probe.learner != "fixed"):
            found.aucs[name] = auc
        for tier in TIERS:
            places = _places_in(tier, cases)
            if auc := auc_of(name, [cases[place] for place in places], scores[places], probe.learner != "fixed"):
                found.tiers.setdefault(tier, {})[name] = auc
    return found


def _places_in(tier: Tier, cases: Sequence[Case]) -> list[int]:
    pairs = (pair for pair in donor_pairs(cases, "The labels") if cases[pair.hijack].tier == tier)
    mismatches = [place for place, case in enumerate(cases) if case.cls == MISMATCH and case.tier == tier]
    return [place for pair in pairs for place in pair.places] + mismatches


def auc_of(name: str, cases: Sequence[Label], scores: Floats, learned: bool) -> Auc | None:
    layout, metric = Layout.of(cases), METRICS[name]
    by_class = layout.by_class(np.asarray(scores))
    if not all(len(by_class[cls]) for cls in metric.classes):
        return None
    interval = clustered_interval(layout, metric, by_class, _LEARNED_WIDENING if learned else 1)
    return Auc(float(metric.values(by_class, layout.as_observed())[0]), interval)
