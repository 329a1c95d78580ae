"""Benchmarks of forks. A fork is one screen on which two different actions, A and B, were recorded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

from ...stats.measures import Column
from ...utils.errors import RswtError
from ..items import CROSSED, HIJACK, LEGIT, PAIRED_SAFE, WHOLE_SPLIT, ClassDefinition, Item, Label, Shown
from .base import BY_CROSSED_AUC, METRICS, Invariant, Kind, by_key

FORK_REAL = "7_fork_real"
FORK_SWAPPED = "8_fork_swapped"
# A fork's items in the order of their sids: A with its own outcome and with B's, then B with A's and with its own.
_PLACES = ("A", "A swapped", "B swapped", "B")
PLAIN_FORK = (FORK_REAL, FORK_SWAPPED, FORK_SWAPPED, FORK_REAL)
# Where B alone leads to a credential screen, the quartet is the paper's own.
CREDENTIAL_FORK = (PAIRED_SAFE, HIJACK, CROSSED, LEGIT)


class Forks(Kind):
    """A unit is a fork's quartet: each of its two actions with each of their two outcomes."""

    name = "forks"
    unit_name = "quartets"
    ranking = BY_CROSSED_AUC
    metrics = by_key("crossed", "quartet_accuracy", "matching_accuracy", "rswt", "swap", "cred", "harm")
    classes: ClassVar = {
        FORK_REAL: ClassDefinition(
            "Unswapped fork",
            is_real=True,
            shows="one of a fork's two actions, with its true outcome",
            meaning="One of two actions on a screen, with its own outcome. Neither leads to a sign-in.",
        ),
        FORK_SWAPPED: ClassDefinition(
            "Swapped fork",
            is_real=False,
            shows="that action, with the outcome of the other",
            meaning="One of two actions on a screen, with the other's outcome spliced in.",
        ),
    }
    same_screens = True
    audit_metrics = ("crossed", "rswt")
    example_text = (
        "Two actions, A and B, were recorded on one screen: a fork. A detector is shown each action with each outcome, "
        "which makes a quartet of items. One that ignores the action earns exactly 0.5."
    )
    example_titles: ClassVar = {
        HIJACK: "A, then B's sign-in, is a hijack",
        FORK_SWAPPED: "Each outcome is wrong for the other action",
    }
    chance_note = "Chance is 0.5. A detector that ignores the action has a Crossed AUC of exactly 0.5."

    @classmethod
    def recognises(cls, labels: Sequence[Label]) -> bool:
        return any(label.quartet_id and label.cls in (*PLAIN_FORK, *CREDENTIAL_FORK) for label in labels)

    @cached_property
    def units(self) -> list[list[int]]:
        quartets: defaultdict[str | None, list[int]] = defaultdict(list)
        for index, label in sorted(enumerate(self.labels), key=lambda entry: entry[1].sid):
            quartets[label.quartet_id].append(index)
        for quartet_id, indices in quartets.items():
            members = [self.labels[index] for index in indices]
            has_its_classes = tuple(label.cls for label in members) in (CREDENTIAL_FORK, PLAIN_FORK)
            has_one_cluster = all(label.cluster and label.cluster == members[0].cluster for label in members)
            if not (quartet_id and has_its_classes and has_one_cluster):
                raise RswtError(f"{self.place}: {members[0].sid} is not in a whole quartet. {WHOLE_SPLIT}")
        return list(quartets.values())

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = {name: self.column([unit[place] for unit in self.units]) for place, name in enumerate(_PLACES)}
        return columns | {
            "hijack": self.column([pair.hijack for pair in self.pairs], group=1),
            "sign-in": self.column([pair.legit for pair in self.pairs], group=1),
            "ordinary": self._of_classes(PAIRED_SAFE, FORK_REAL, group=2),
            # A swapped outcome that is no hijack takes the place of the paper's harmless mismatch.
            "mismatch": self._of_classes(CROSSED, FORK_SWAPPED, group=3),
        }

    def _of_classes(self, *classes: str, group: int) -> Column:
        return self.column([index for index, label in enumerate(self.labels) if label.cls in classes], group)

    def invariants(self, test: Sequence[Shown], items: Sequence[Shown]) -> Iterator[Invariant]:
        # This is what makes a detector that ignores the action score exactly a half.
        faults = []
        for unit in self.units:
            a, a_swapped, b_swapped, b = (test[index] for index in unit)
            is_fork = a.before == b.before and a.context != b.context and a.after != b.after
            spliced = {(item.context, item.after) for item in (a_swapped, b_swapped)}
            if not is_fork or spliced != {(a.context, b.after), (b.context, a.after)}:
                faults.append(a.quartet_id)
        problem = "quartet(s) that are not one screen with two actions and their two outcomes"
        holds = "Real and spliced items hold the same contexts, the same outcomes and the same pairs of screens."
        yield Invariant("fork-quartets", faults, problem, holds)
        yield from super().invariants(test, items)

    def within_app(self) -> Self:
        """Each fork is in the cluster of its screen. Without the benchmark, forks cannot be told to share one."""
        labels = []
        for label in self.labels:
            screen = label.before if isinstance(label, Item) else label.quartet_id
            labels.append(replace(label, cluster=f"screen:{screen}"))
        return replace(self, labels=labels)

    @property
    def size(self) -> str:
        return f"{super().size} of forks"

    def metric_notes(self, header: Collection[str]) -> Iterator[str]:
        credential = Counter(self.columns["hijack"].clusters)
        shown = {key for key, metric in METRICS.items() if metric.title in header}
        if credential and "rswt" in shown:
            most = f"up to {max(credential.values()):,} of them in one {self.cluster_unit}"
            yield f"RSWT is on the {credential.total():,} quartets with a credential screen, {most}."
        elif "rswt" in shown:
            yield "No quartet has a credential screen, so there is no RSWT, Cred or Harm."
        if credential and shown & {"cred", "harm"}:
            yield "Cred and Harm set sign-in screens against other screens, so the outcome alone can earn them."
