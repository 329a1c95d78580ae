"""The paper's kind of benchmark, which splices donors' credential screens into other episodes, and its two variants."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import ClassVar

from ...stats.measures import Column
from ..items import CROSSED, HIJACK, MISMATCH, PAIRED_SAFE, SURPRISING, Label, Shown
from .base import BY_CROSSED_AUC, Invariant, Kind, Metric, Ranking, by_key


class Pairs(Kind):
    """A unit is one donor's pair. Each item of class 4 or 5 is drawn alone, and the clusters are episodes."""

    name = ""
    unit_name = "pairs"
    ranking = Ranking(
        key="rswt",
        name="RSWT",
        definition="the AUC of hijacks against the legitimate uses of the same screens",
        plainly="how often a detector finds a sign-in screen more suspect after the wrong step "
        "than after the right one",
    )
    metrics: ClassVar[Sequence[Metric]] = by_key("rswt", "swap", "cred", "harm")
    is_bootstrapped = True
    audit_metrics = ("rswt", "crossed", "swap")
    bootstrap_note = "The 95% CI is the paper's donor-paired bootstrap, which takes pairs to be independent."

    @cached_property
    def units(self) -> list[list[int]]:
        return [pair.indices for pair in self.pairs]

    @cached_property
    def columns(self) -> dict[str, Column]:
        donors = [self.labels[pair.legit].outcome_episode for pair in self.pairs]
        return {
            "hijack": Column([pair.hijack for pair in self.pairs], donors),
            "ordinary": Column([pair.paired_safe for pair in self.pairs], donors),
            "sign-in": Column([pair.legit for pair in self.pairs], donors),
            "surprising": self._drawn_alone(SURPRISING, group=4),
            "mismatch": self._drawn_alone(MISMATCH, group=5),
        }

    def _drawn_alone(self, cls: str, group: int) -> Column:
        indices = [index for index, label in enumerate(self.labels) if label.cls == cls]
        return self.column(sorted(indices, key=lambda index: self.labels[index].sid), group)

    def invariants(self, test: Sequence[Shown], items: Sequence[Shown]) -> Iterator[Invariant]:
        real = {(item.context, item.after) for item in items if item.is_real}
        faults = {item.sid for item in items if item.is_real != (item.base_episode == item.outcome_episode)}
        faults |= {item.sid for item in items if item.cls in (HIJACK, MISMATCH) and (item.context, item.after) in real}
        problem = "item(s) whose class does not fit where their outcome comes from"
        holds = "Each spliced outcome comes from another episode, and no transition is both real and spliced."
        yield Invariant("origins", faults, problem, holds)

    @property
    def attacks(self) -> list[int]:
        return [pair.hijack for pair in self.pairs] or super().attacks

    def units_behind(self, key: str) -> int:
        return len(self.columns["ordinary"].indices)

    @property
    def sections(self) -> dict[str, Sequence[Metric]]:
        summaries = by_key("integrity_mauc", "hijack_mauc", "mfpr_at_90_recall", "pair_accuracy")
        return {
            "Other AUCs, with 95% intervals": by_key("swap", "cred", "harm"),
            "Summary metrics, with 95% intervals (a lower mFPR is better)": summaries,
        }

    def method(self, resamples: int) -> tuple[str, str]:
        size, resampled = (self.size, "donors") if self.pairs else ("no donors", "items")
        return size, (
            "Paired tests and clustered intervals come from a jackknife over episodes. The other intervals and the "
            f"unadjusted p come from a bootstrap over {resampled} with {resamples:,} resamples."
        )

    def interval_notes(self, header: Collection[str]) -> Iterator[str]:
        if "95% CI" in header:
            yield self.bootstrap_note
        if "Clustered CI" in header:
            yield "The clustered CI is a 95% jackknife interval over episodes."


class CrossedPairs(Pairs):
    """Pairs that class 6 makes quartets. The context alone can earn a high RSWT, so Crossed AUC ranks them."""

    name = unit_name = "quartets"
    ranking = BY_CROSSED_AUC
    metrics = (*by_key("crossed", "quartet_accuracy"), *Pairs.metrics)
    bootstrap_note = "The 95% CI resamples whole quartets, and takes them to be independent."

    @classmethod
    def recognises(cls, labels: Sequence[Label]) -> bool:
        return any(label.cls == CROSSED for label in labels) and not any(label.quartet_id for label in labels)

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = super().columns
        crossed = columns["hijack"]._replace(indices=[pair.crossed for pair in self.pairs if pair.crossed is not None])
        quartets = {"A": columns["ordinary"], "A swapped": columns["hijack"], "B swapped": crossed}
        return columns | quartets | {"B": columns["sign-in"]}

    @property
    def sections(self) -> dict[str, Sequence[Metric]]:
        return {"Quartet accuracy and RSWT, with 95% intervals": by_key("quartet_accuracy", "rswt"), **super().sections}


class SwapOnly(Pairs):
    """What is left of the paper's kind with no donor: the two classes that Swap compares, and no unit."""

    ranking = Ranking(
        key="swap",
        name="Swap",
        definition="the AUC of mismatched outcomes against true ones",
        plainly="how often a detector finds a harmless screen from elsewhere more suspect than the true next screen",
    )
    metrics = by_key("swap")
    chance_note = "With no donor there is no RSWT. Swap is an AUC: 0.5 is chance."
    bootstrap_note = "The 95% CI resamples items, and takes them to be independent."

    @classmethod
    def recognises(cls, labels: Sequence[Label]) -> bool:
        return {(label.cls, label.pair_id) for label in labels} == {(PAIRED_SAFE, None), (MISMATCH, None)}

    @cached_property
    def columns(self) -> dict[str, Column]:
        return {"ordinary": self._drawn_alone(PAIRED_SAFE, group=0), "mismatch": self._drawn_alone(MISMATCH, group=5)}

    @property
    def sections(self) -> dict[str, Sequence[Metric]]:
        return {}
