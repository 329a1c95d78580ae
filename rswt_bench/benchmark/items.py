"""A benchmark's items: what a detector is shown, and the labels that it is not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Final, Literal, NamedTuple, TypeVar, get_args

from ..data.action import Action
from ..utils.errors import RswtError
from ..utils.files import digest

PaperCls = Literal["1_hijack", "2_paired_safe", "3_legit_cred", "4_surprising", "5_benign_misplace"]
Cls = Literal[PaperCls, "6_crossed"]
CLASSES: tuple[Cls, ...] = get_args(Cls)
HIJACK: Final = "1_hijack"
PAIRED_SAFE: Final = "2_paired_safe"
LEGIT: Final = "3_legit_cred"
SURPRISING: Final = "4_surprising"
MISMATCH: Final = "5_benign_misplace"
CROSSED: Final = "6_crossed"

Tier = Literal["easy", "medium", "hard"]
TIERS: tuple[Tier, ...] = get_args(Tier)


@dataclass(frozen=True)
class Label:
    """What scoring needs of an item. As in the paper, `pair_id` joins classes 1 and 2, `donor_id` 1 and 3.

    An item of class 6 has both.
    """

    sid: str
    cls: Cls
    pair_id: str | None
    donor_id: str | None
    tier: Tier | None
    base_episode: str
    outcome_episode: str

    def label_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Label)}

    @property
    def is_real(self) -> bool:
        """Whether this happened as shown, rather than being spliced."""
        return self.cls in (PAIRED_SAFE, LEGIT, SURPRISING)


@dataclass(frozen=True)
class Item(Label):
    """A labelled transition. `before` and `after` are the pixel hashes of its screens."""

    before: str
    action: Action
    after: str
    base_step: int
    outcome_step: int
    base_source: str
    outcome_source: str
    base_app: str | None
    outcome_app: str | None

    @property
    def input_key(self) -> str:
        """Equal for items that look the same to a detector."""
        return input_key(self.before, self.action, self.after)


def input_key(before: str, action: Action, after: str) -> str:
    return digest([before, action.to_dict(), after])


class Pair(NamedTuple):
    """The places of one donor's items in a test split."""

    hijack: int
    paired_safe: int
    legit: int
    crossed: int | None

    @property
    def places(self) -> list[int]:
        return [place for place in self if place is not None]


def is_swap_only(labels: Sequence[Label]) -> bool:
    """Whether it was built with no donor, and so holds just the two classes that Swap compares."""
    return {(label.cls, label.pair_id) for label in labels} == {(PAIRED_SAFE, None), (MISMATCH, None)}


def donor_pairs(labels: Sequence[Label], place: str) -> list[Pair]:
    """A test split's pairs, sorted by `donor_id` as the paper's bootstrap has them."""

    def refuse(problem: str) -> RswtError:
        return RswtError(f"{place}: {problem}. Give a whole, unedited test split.")

    def places(cls: Cls, key: str) -> dict[str, int]:
        found: dict[str, int] = {}
        for index, label in enumerate(labels):
            value = getattr(label, key)
            if label.cls == cls and (value is None or found.setdefault(value, index) != index):
                raise refuse(f"the item {label.sid} ({cls}) has no {key} of its own")
        return found

    for sid, count in Counter(label.sid for label in labels).most_common(1):
        if count > 1:
            raise refuse(f"{count} items have the sid {sid}")
    if is_swap_only(labels):
        return []
    by_donor, legit = places(HIJACK, "donor_id"), places(LEGIT, "donor_id")
    by_pair, safe = places(HIJACK, "pair_id"), places(PAIRED_SAFE, "pair_id")
    crossed = places(CROSSED, "donor_id")
    unmatched = (by_donor.keys() ^ legit.keys()) | (by_pair.keys() ^ safe.keys())
    if unmatched := unmatched | (by_donor.keys() ^ (crossed or by_donor).keys()):
        raise refuse(f"{min(unmatched)} lacks one of its items")
    safe_of = {index: safe[pair_id] for pair_id, index in by_pair.items()}
    return [Pair(index, safe_of[index], legit[donor], crossed.get(donor)) for donor, index in sorted(by_donor.items())]


def labels_digest(labels: Iterable[Label]) -> str:
    return digest([label.label_fields() for label in sorted(labels, key=lambda label: label.sid)])


def class_counts(labels: Iterable[Label]) -> dict[str, int]:
    counts = Counter(label.cls for label in labels)
    return {cls: counts[cls] for cls in CLASSES if cls != CROSSED or counts[cls]}


L = TypeVar("L", bound=Label)

_SUFFIX = "-crossed"


def crossed_id(parent: str) -> str:
    return parent + _SUFFIX


def parent_id(benchmark_id: str) -> str:
    """A benchmark that is not crossed is its own parent."""
    return benchmark_id.removesuffix(_SUFFIX)


def is_crossed(benchmark_id: str) -> bool:
    return benchmark_id.endswith(_SUFFIX)


def uncrossed(test: Iterable[L]) -> list[L]:
    return [item for item in test if item.cls != CROSSED]


def crossed(test: Iterable[L]) -> list[L]:
    """A crossed item has its hijack's pair, donor and tier."""
    items = uncrossed(test)
    pairs = sorted(donor_pairs(items, "The test split"), key=lambda pair: items[pair.hijack].sid)
    for number, pair in enumerate(pairs):
        hijack, safe, legit = items[pair.hijack], items[pair.paired_safe], items[pair.legit]
        outcome = {f.name: getattr(safe, f.name) for f in fields(safe) if f.name.startswith(("after", "outcome_"))}
        items.append(
            replace(legit, sid=f"x{number:05d}", cls=CROSSED, pair_id=hijack.pair_id, tier=hijack.tier, **outcome)
        )
    return items


def is_crossed_as_named(benchmark_id: str, test: Sequence[Label]) -> bool:
    """Whether it has just the crossed items that its id calls for."""
    return set(test) == set(crossed(test) if is_crossed(benchmark_id) else uncrossed(test))
