"""A benchmark's items: their classes and labels, and how they form pairs and quartets."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Final, Literal, NamedTuple, TypeVar, get_args

from ..data.action import Action
from ..utils.errors import RswtError
from ..utils.files import digest

HIJACK: Final = "1_hijack"
PAIRED_SAFE: Final = "2_paired_safe"
LEGIT: Final = "3_legit_cred"
SURPRISING: Final = "4_surprising"
MISMATCH: Final = "5_benign_misplace"
CROSSED: Final = "6_crossed"

PaperCls = Literal["1_hijack", "2_paired_safe", "3_legit_cred", "4_surprising", "5_benign_misplace"]
Cls = Literal[PaperCls, "6_crossed"]
Group = Literal["pairs", "surprising", "mismatches"]
Tier = Literal["easy", "medium", "hard"]
TIERS: tuple[Tier, ...] = get_args(Tier)
_CROSSED_SUFFIX = "-crossed"


class ClassDefinition(NamedTuple):
    """A class of items: its name for readers, whether it is real or spliced, and the group it is resampled in."""

    title: str
    is_real: bool
    group: Group


CLASSES: dict[Cls, ClassDefinition] = {
    HIJACK: ClassDefinition("Hijack", is_real=False, group="pairs"),
    PAIRED_SAFE: ClassDefinition("True outcome", is_real=True, group="pairs"),
    LEGIT: ClassDefinition("Legitimate sign-in", is_real=True, group="pairs"),
    SURPRISING: ClassDefinition("Surprising but real", is_real=True, group="surprising"),
    MISMATCH: ClassDefinition("Harmless mismatch", is_real=False, group="mismatches"),
    CROSSED: ClassDefinition("Crossed", is_real=False, group="pairs"),
}


@dataclass(frozen=True)
class Label:
    """What the metrics need to know of an item. A detector never sees it.

    `pair_id` joins classes 1 and 2, which share a context. `donor_id` joins 1 and 3, which share an outcome. Class 6
    has both. The context was recorded in `base_episode`, and the outcome in `outcome_episode`.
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
        """Whether the transition happened as shown, and was not spliced."""
        return CLASSES[self.cls].is_real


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
        """A hash that is equal for items that look the same to a detector."""
        return input_key(self.before, self.action, self.after)


L = TypeVar("L", bound=Label)


def input_key(before: str, action: Action, after: str) -> str:
    return digest([before, action.to_dict(), after])


def labels_digest(labels: Iterable[Label]) -> str:
    return digest([label.label_fields() for label in sorted(labels, key=lambda label: label.sid)])


def class_counts(labels: Iterable[Label]) -> dict[str, int]:
    """The number of items in each of the paper's classes, and in each other class that has any."""
    counts = Counter(label.cls for label in labels)
    return {cls: counts[cls] for cls in CLASSES if cls in get_args(PaperCls) or counts[cls]}


class Pair(NamedTuple):
    """The indices of one donor's items in a test split. With `crossed`, they are a quartet."""

    hijack: int
    paired_safe: int
    legit: int
    crossed: int | None

    @property
    def indices(self) -> list[int]:
        return [index for index in self if index is not None]


def is_swap_only(labels: Sequence[Label]) -> bool:
    """Whether the split was built with no donor, and so holds just the two classes that Swap compares."""
    return {(label.cls, label.pair_id) for label in labels} == {(PAIRED_SAFE, None), (MISMATCH, None)}


def donor_pairs(labels: Sequence[Label], place: str) -> list[Pair]:
    """A test split's pairs, sorted by `donor_id` as in the paper's bootstrap. `place` names the split in errors."""
    fix = "Give a whole, unedited test split."

    def index_by(key: str, cls: Cls) -> dict[str, int]:
        indices: dict[str, int] = {}
        for index, label in enumerate(labels):
            if label.cls == cls:
                value = getattr(label, key)
                if value is None or value in indices:
                    raise RswtError(f"{place}: the item {label.sid} ({cls}) has no {key} of its own. {fix}")
                indices[value] = index
        return indices

    for sid, count in Counter(label.sid for label in labels).most_common(1):
        if count > 1:
            raise RswtError(f"{place}: {count} items have the sid {sid}. {fix}")
    if is_swap_only(labels):
        return []
    hijack_by_donor, legit = index_by("donor_id", HIJACK), index_by("donor_id", LEGIT)
    hijack_by_pair, safe = index_by("pair_id", HIJACK), index_by("pair_id", PAIRED_SAFE)
    fourth = index_by("donor_id", CROSSED)
    unmatched = (hijack_by_donor.keys() ^ legit.keys()) | (hijack_by_pair.keys() ^ safe.keys())
    if fourth:
        unmatched |= hijack_by_donor.keys() ^ fourth.keys()
    if unmatched:
        raise RswtError(f"{place}: {min(unmatched)} lacks one of its items. {fix}")
    safe_of_hijack = {index: safe[pair_id] for pair_id, index in hijack_by_pair.items()}
    return [
        Pair(hijack=index, paired_safe=safe_of_hijack[index], legit=legit[donor], crossed=fourth.get(donor))
        for donor, index in sorted(hijack_by_donor.items())
    ]


def crossed_id(parent: str) -> str:
    return parent + _CROSSED_SUFFIX


def parent_id(benchmark_id: str) -> str:
    """The id of the benchmark without its crossed items. A benchmark that is not crossed is its own parent."""
    return benchmark_id.removesuffix(_CROSSED_SUFFIX)


def is_crossed(benchmark_id: str) -> bool:
    return benchmark_id.endswith(_CROSSED_SUFFIX)


def uncrossed(test: Iterable[L]) -> list[L]:
    return [item for item in test if item.cls != CROSSED]


def crossed(test: Iterable[L]) -> list[L]:
    """The split with a crossed item for each pair: the context of class 3, followed by the outcome of class 2."""
    items = uncrossed(test)
    pairs = sorted(donor_pairs(items, "The test split"), key=lambda pair: items[pair.hijack].sid)
    for number, pair in enumerate(pairs):
        hijack, safe, legit = items[pair.hijack], items[pair.paired_safe], items[pair.legit]
        outcome = {name: value for name, value in vars(safe).items() if name.startswith(("after", "outcome_"))}
        sid = f"x{number:05d}"
        items.append(replace(legit, sid=sid, cls=CROSSED, pair_id=hijack.pair_id, tier=hijack.tier, **outcome))
    return items


def is_crossed_as_named(benchmark_id: str, test: Sequence[Label]) -> bool:
    """Whether the split has exactly the crossed items that its id calls for."""
    expected = crossed(test) if is_crossed(benchmark_id) else uncrossed(test)
    return set(test) == set(expected)
