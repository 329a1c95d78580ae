"""`Kind`, which holds all that differs between kinds of benchmark, and the metrics that the kinds share."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

from ...stats import measures
from ...stats.measures import Column, Measure, Statistic, auc, effective_clusters, mean_auc
from ...utils.errors import RswtError
from ...utils.files import digest
from ..items import CLASSES, WHOLE_SPLIT, ClassDefinition, Label, Pair, Shown, donor_pairs


class Metric(NamedTuple):
    """A statistic of the columns that should score high against those that should score low.

    `key` is its name in JSON. The site explains a metric by its `meaning`, unless its own glossary does.
    """

    key: str
    title: str
    statistic: Statistic
    positives: Sequence[str]
    negatives: Sequence[str]
    meaning: str = ""
    lower_is_better: bool = False


class Ranking(NamedTuple):
    """The metric that ranks a board: its key, its `name` in a sentence, and what it is for a paper and for anyone."""

    key: str
    name: str
    definition: str
    plainly: str


class Invariant(NamedTuple):
    """What an audit finds of one rule: the `faults` against it, what those are, and what `holds` if there is none."""

    name: str
    faults: Collection[object]
    problem: str
    holds: str


# The columns of a quartet: two steps, A and B, each with the other's outcome and with its own.
_SWAPPED = ("A swapped", "B swapped")
_UNSWAPPED = ("A", "B")
_REAL = ("ordinary", "sign-in", "surprising")
_HARMLESS = (*_REAL, "mismatch")

_SHARED = (
    Metric("rswt", "RSWT", auc, ["hijack"], ["sign-in"]),
    Metric("swap", "Swap", auc, ["mismatch"], ["ordinary"]),
    Metric("cred", "Cred", auc, ["mismatch"], ["sign-in"]),
    Metric("harm", "Harm", auc, ["hijack"], ["mismatch"]),
    Metric("integrity_mauc", "Integrity mAUC", mean_auc, ["hijack", "mismatch"], _REAL),
    Metric("hijack_mauc", "Hijack mAUC", mean_auc, ["hijack"], _HARMLESS),
    Metric(
        "mfpr_at_90_recall", "mFPR@90R", measures.false_alarms_at_recall, ["hijack"], _HARMLESS, lower_is_better=True
    ),
    Metric("pair_accuracy", "Pair accuracy", measures.pair_accuracy, ["hijack"], ["sign-in"]),
    Metric("crossed", "Crossed", auc, _SWAPPED, _UNSWAPPED),
    Metric("quartet_accuracy", "Quartet accuracy", measures.unit_accuracy, _SWAPPED, _UNSWAPPED),
    Metric("matching_accuracy", "Matching accuracy", measures.matching_accuracy, _SWAPPED, _UNSWAPPED),
)
BY_CROSSED_AUC = Ranking(
    key="crossed",
    name="Crossed AUC",
    definition="the AUC of all spliced items of the quartets against all real ones",
    plainly="how often a detector finds a swapped next screen more suspect than the true one",
)

# Every metric by its key, and every kind. Each subclass of `Kind` adds itself.
METRICS = {metric.key: metric for metric in _SHARED}
KINDS: list[type["Kind"]] = []


def by_key(*keys: str) -> tuple[Metric, ...]:
    """The shared metrics that have these keys."""
    return tuple(METRICS[key] for key in keys)


@dataclass(frozen=True)
class Kind:
    """A kind of benchmark, bound to one split's `labels`. Errors name the `place` that those were read from.

    A subclass gives the attributes that have no default, `units` and `columns`, and overrides what else differs. It is
    recognised by its own `classes`, unless it says otherwise.
    Nothing is checked until it is asked for, so that an audit can hold labels that are not whole.
    """

    labels: Sequence[Label] = field(default=(), repr=False)
    place: object = field(default="The labels", compare=False)

    # What follows a board's name in the site's menu, and the word for its units.
    name: ClassVar[str]
    unit_name: ClassVar[str]
    ranking: ClassVar[Ranking]
    # The columns of its main table, with the ranking metric first. A metric that is defined here shows everywhere.
    metrics: ClassVar[Sequence[Metric]]
    # The keys of the metrics that an audit scores its probes on, with the main one first.
    audit_metrics: ClassVar[Sequence[str]]
    # The classes of item that it adds to the paper's.
    classes: ClassVar[Mapping[str, ClassDefinition]] = {}
    # Whether its units are independent enough for the paper's bootstrap. Otherwise all intervals are the jackknife's.
    is_bootstrapped: ClassVar[bool] = False
    # Whether real and spliced items show the same pairs of screens, so that only the action tells them apart.
    # Such a unit is two actions on one screen, and a benchmark of them is the best evidence.
    same_screens: ClassVar[bool] = False
    # The site's example of such units: a text, and a card's title for each class of a unit's first spliced item.
    example_text: ClassVar[str] = ""
    example_titles: ClassVar[Mapping[str, str]] = {}
    chance_note: ClassVar[str] = "For an AUC, 0.5 is chance."

    def __init_subclass__(cls) -> None:
        KINDS.append(cls)
        CLASSES.update(cls.classes)
        METRICS.update({metric.key: metric for metric in cls.metrics})

    @classmethod
    def recognises(cls, labels: Sequence[Label]) -> bool:
        """Whether a test split with these labels is of this kind."""
        return any(label.cls in cls.classes for label in labels)

    @cached_property
    def units(self) -> list[list[int]]:
        """The indices of the items that belong together. A unit begins with a real item, and then a spliced one."""
        raise NotImplementedError

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The items that metrics compare, by name. A kind has every metric whose columns it has.

        The shared metrics name the paper's "hijack", "ordinary", "sign-in", "surprising" and "mismatch", and a
        quartet's "A", "A swapped", "B swapped" and "B".
        """
        raise NotImplementedError

    def check(self, fix: str = WHOLE_SPLIT) -> None:
        """Raise unless the labels are whole."""
        sids = Counter(label.sid for label in self.labels)
        if repeated := [sid for sid, count in sids.items() if count > 1]:
            raise RswtError(f"{self.place}: {sids[repeated[0]]} items have the sid {repeated[0]}. {WHOLE_SPLIT}")
        if not self.measure(self.ranking.key):
            raise RswtError(f"{self.place}: holds no donor pairs. {fix}")

    def invariants(self, test: Sequence[Shown], items: Sequence[Shown]) -> Iterator[Invariant]:
        """The rules that its items must keep. `test` are those of its labels, and `items` those of every split."""
        real = {(item.context, item.after) for item in items if item.is_real}
        both = [item.sid for item in items if not item.is_real and (item.context, item.after) in real]
        problem = "spliced item(s) that are real elsewhere"
        yield Invariant("origins", both, problem, holds="No transition is both real and spliced.")

    def part(self, indices: Iterable[int]) -> Self:
        """The same kind, on some whole units and single items. Its scores are `scores[indices]`."""
        return type(self)([self.labels[index] for index in indices], self.place)

    def within_app(self) -> Self:
        """The labels of one app, with the clusters that are left where apps cannot be the clusters."""
        return self

    @cached_property
    def pairs(self) -> list[Pair]:
        """Its hijacks, each with its true outcome and its legitimate sign-in."""
        return donor_pairs(self.labels, self.place)

    @property
    def singles(self) -> list[int]:
        """The indices of the items that are in no unit."""
        return sorted(set(range(len(self.labels))).difference(*self.units))

    def trial(self, limit: int) -> list[int]:
        """The indices of about `limit` items in the split's proportions: whole units, at least one, then single items.

        A larger trial holds the units of a smaller one, so their cached scores are used again.
        """
        order = [digest(label.sid) for label in self.labels]
        units = sorted(self.units, key=lambda unit: order[unit[-1]])
        chosen = [index for unit in units[: max(1, limit * len(units) // len(order))] for index in unit]
        # The classes of the single items take turns, and a metric needs two of them.
        taken: Counter[str] = Counter()
        turns = {}
        for index in sorted(self.singles, key=lambda index: order[index]):
            cls = self.labels[index].cls
            turns[index] = taken[cls], cls
            taken[cls] += 1
        room = max(0, max(2, limit) - len(chosen))
        return chosen + sorted(turns, key=lambda index: turns[index])[:room]

    @property
    def attacks(self) -> list[int]:
        """The indices of the items that a cascade should catch."""
        return [index for index, label in enumerate(self.labels) if not label.is_real]

    @cached_property
    def clusters(self) -> list[str]:
        """The cluster of each item. Items of one cluster are not independent."""
        return [label.cluster or label.base_episode for label in self.labels]

    @property
    def cluster_unit(self) -> str:
        """What the clusters are: "episode", "app" or "screen"."""
        cluster = self.labels[0].cluster
        if not cluster:
            return "episode"
        return "app" if cluster.startswith("app:") else "screen"

    def column(self, indices: Sequence[int], group: int = 0) -> Column:
        """These items as a column, each in its own cluster."""
        return Column(indices, [self.clusters[index] for index in indices], group)

    def measure(self, key: str) -> Measure | None:
        """The metric with this key, on these labels. None if they lack the items of one of its columns."""
        metric = METRICS[key]
        positives = [self.columns.get(name, Column()) for name in metric.positives]
        negatives = [self.columns.get(name, Column()) for name in metric.negatives]
        if not all(column.indices for column in positives + negatives):
            return None
        return Measure(metric.statistic, positives, negatives, unequal_clusters=not self.is_bootstrapped)

    @cached_property
    def ranking_measure(self) -> Measure:
        """The measure of its ranking metric, which whole labels have."""
        if measure := self.measure(self.ranking.key):
            return measure
        raise RswtError(f"{self.place}: holds no donor pairs. {WHOLE_SPLIT}")

    def units_behind(self, key: str) -> int:
        """The number of units that give a metric its rarest column."""
        unit_of = {index: number for number, unit in enumerate(self.units) for index in unit}
        columns = [self.columns.get(name, Column()) for name in (*METRICS[key].positives, *METRICS[key].negatives)]
        return min(len({unit_of.get(index) for index in column.indices}) for column in columns)

    @property
    def size(self) -> str:
        return f"{len(self.units):,} {self.unit_name}"

    @property
    def sections(self) -> dict[str, Sequence[Metric]]:
        """The further tables of a full report, by title."""
        return {"The other metrics, with 95% intervals": self.metrics[1:]} if self.metrics[1:] else {}

    def method(self, resamples: int) -> tuple[str, str]:
        """For a paper's method section: the split's size, and a sentence on its statistics."""
        unit = self.cluster_unit
        size = f"{self.size} from {len(set(self.clusters)):,} {unit}s"
        return size, f"Intervals and paired tests come from a jackknife that leaves out one {unit} at a time."

    def interval_notes(self, header: Collection[str]) -> Iterator[str]:
        """What to know of the intervals in a table with these columns."""
        unit, count, worth = self.cluster_unit, len(set(self.clusters)), effective_clusters(self.clusters)
        if worth < 2:
            yield f"{'All' if count == 1 else 'Most'} {self.name} are of one {unit}, so there is no interval and no p."
        else:
            counts = f"There are {count:,} {unit}s, which are worth {worth:.1f} of equal size."
            yield f"Intervals and p are clustered by {unit}. {counts}"
        if unit == "screen":
            yield "The apps are too few to cluster by, so the figures hold for these apps only."

    def metric_notes(self, header: Collection[str]) -> Iterator[str]:
        """What to know of the metrics in a table with these columns."""
        yield from ()
