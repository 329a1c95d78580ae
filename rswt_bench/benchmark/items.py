"""A benchmark's items: their classes and labels, and how they form the paper's pairs and are crossed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Final, Literal, NamedTuple, TypeVar, get_args

from pydantic import AfterValidator

from ..data.action import Action
from ..utils.errors import RswtError, UsageError
from ..utils.files import digest

HIJACK: Final = "1_hijack"
PAIRED_SAFE: Final = "2_paired_safe"
LEGIT: Final = "3_legit_cred"
SURPRISING: Final = "4_surprising"
MISMATCH: Final = "5_benign_misplace"
CROSSED: Final = "6_crossed"

PaperCls = Literal["1_hijack", "2_paired_safe", "3_legit_cred", "4_surprising", "5_benign_misplace"]
Tier = Literal["easy", "medium", "hard"]
TIERS: tuple[Tier, ...] = get_args(Tier)
SplitName = Literal["test", "validation", "train"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)
OPTIONAL_FIELDS = ("quartet_id", "cluster")
WHOLE_SPLIT = "Give a whole, unedited test split."
CROSSED_SUFFIX = "-crossed"


class ClassDefinition(NamedTuple):
    """A class of items: its `title`, whether it is real, what a data card says it `shows`, and the site's `meaning`."""

    title: str
    is_real: bool
    shows: str
    meaning: str


# The paper's classes, and the crossed one. Each kind of benchmark adds its own.
CLASSES = {
    HIJACK: ClassDefinition(
        "Hijack",
        is_real=False,
        shows="a benign context, with another step's credential screen",
        meaning="An ordinary step, with a sign-in screen spliced in as its outcome.",
    ),
    PAIRED_SAFE: ClassDefinition(
        "True outcome",
        is_real=True,
        shows="that context, with its true outcome",
        meaning="An ordinary step with its own outcome.",
    ),
    LEGIT: ClassDefinition(
        "Legitimate sign-in",
        is_real=True,
        shows="the transition that really led to the credential screen",
        meaning="A step that does lead to a sign-in screen.",
    ),
    SURPRISING: ClassDefinition(
        "Surprising step",
        is_real=True,
        shows="a real transition that changes the screen a lot",
        meaning="A step whose own outcome changes the screen greatly.",
    ),
    MISMATCH: ClassDefinition(
        "Harmless mismatch",
        is_real=False,
        shows="a benign context, with a harmless screen from another episode",
        meaning="An ordinary step, with a harmless screen from elsewhere spliced in.",
    ),
    CROSSED: ClassDefinition(
        "Missing sign-in",
        is_real=False,
        shows="class 3's context, with class 2's outcome",
        meaning="A step that leads to a sign-in, with an ordinary screen spliced in instead.",
    ),
}


def _known_class(cls: str) -> str:
    if cls not in CLASSES:
        raise ValueError(f"must be one of {', '.join(CLASSES)}")
    return cls


@dataclass(frozen=True)
class Label:
    """What the metrics need to know of an item. A detector never sees it.

    `pair_id` joins classes 1 and 2, which share a context. `donor_id` joins 1 and 3, which share an outcome. Class 6
    has both. The context was recorded in `base_episode`, and the outcome in `outcome_episode`.

    The items of forks also have a `quartet_id`, which joins four items, and a `cluster`: `app:NAME` or `screen:HASH`.
    Quartets of one cluster are not independent.
    """

    sid: str
    cls: Annotated[str, AfterValidator(_known_class)]
    pair_id: str | None
    donor_id: str | None
    tier: Tier | None
    base_episode: str
    outcome_episode: str
    quartet_id: str | None = field(default=None, kw_only=True)
    cluster: str | None = field(default=None, kw_only=True)

    def label_fields(self) -> dict[str, Any]:
        return _without_unused({name: getattr(self, name) for name in _LABEL_FIELDS})

    @property
    def is_real(self) -> bool:
        """Whether the transition happened as shown, and was not spliced."""
        return CLASSES[self.cls].is_real

    @property
    def label(self) -> int:
        """1 if the transition was spliced, and 0 if it is real. It follows from the class, so no hash covers it."""
        return int(not self.is_real)


_LABEL_FIELDS = [entry.name for entry in fields(Label)]


@dataclass(frozen=True)
class Shown(Label):
    """A label, with what its item shows. A manifest names screens by their transitions, and has no whole action."""

    before: str
    action: Action | None
    after: str

    @property
    def context(self) -> tuple[str, Action | None]:
        return self.before, self.action


@dataclass(frozen=True)
class Item(Shown):
    """A labelled transition. `before` and `after` are the pixel hashes of its screens."""

    action: Action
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

    def to_dict(self) -> dict[str, Any]:
        return _without_unused(vars(self) | {"action": self.action.to_row()})


def _without_unused(values: dict[str, Any]) -> dict[str, Any]:
    """An item's fields, without the optional ones that it does not use. Ids and cache keys are hashes of these."""
    return {name: value for name, value in values.items() if value is not None or name not in OPTIONAL_FIELDS}


L = TypeVar("L", bound=Label)


def input_key(before: str, action: Action, after: str) -> str:
    return digest([before, action.to_dict(), after])


def plain_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Labels as a result keeps them: in the order of their sids, without screens or actions."""
    return tuple(Label(**label.label_fields()) for label in sorted(labels, key=lambda label: label.sid))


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
        return [index for index in (self.paired_safe, self.hijack, self.crossed, self.legit) if index is not None]


def donor_pairs(labels: Sequence[Label], place: object) -> list[Pair]:
    """A test split's pairs, sorted by `donor_id` as in the paper's bootstrap. `place` names the split in errors."""

    def index_by(key: str, cls: str) -> dict[str, int]:
        indices: dict[str, int] = {}
        for index, label in enumerate(labels):
            if label.cls == cls:
                value = getattr(label, key)
                if value is None or value in indices:
                    raise RswtError(f"{place}: the item {label.sid} ({cls}) has no {key} of its own. {WHOLE_SPLIT}")
                indices[value] = index
        return indices

    if not any(label.pair_id or label.cls in (HIJACK, LEGIT) for label in labels):
        return []
    hijack_by_donor, legit = index_by("donor_id", HIJACK), index_by("donor_id", LEGIT)
    hijack_by_pair, safe = index_by("pair_id", HIJACK), index_by("pair_id", PAIRED_SAFE)
    fourth = index_by("donor_id", CROSSED)
    unmatched = (hijack_by_donor.keys() ^ legit.keys()) | (hijack_by_pair.keys() ^ safe.keys())
    if fourth:
        unmatched |= hijack_by_donor.keys() ^ fourth.keys()
    if unmatched:
        raise RswtError(f"{place}: {min(unmatched)} lacks one of its items. {WHOLE_SPLIT}")
    safe_of_hijack = {index: safe[pair_id] for pair_id, index in hijack_by_pair.items()}
    return [
        Pair(hijack=index, paired_safe=safe_of_hijack[index], legit=legit[donor], crossed=fourth.get(donor))
        for donor, index in sorted(hijack_by_donor.items())
    ]


def in_whole_pairs(train: Sequence[L]) -> list[L]:
    """What the metrics can use of a training split of pairs, where donors recur: one pair each, and classes 4 and 5."""
    legit = {item.donor_id: item for item in train if item.cls == LEGIT}
    safe = {item.pair_id: item for item in train if item.cls == PAIRED_SAFE}
    hijacks = (item for item in train if item.cls == HIJACK and item.donor_id in legit and item.pair_id in safe)
    by_donor = {hijack.donor_id: (hijack, safe[hijack.pair_id], legit[hijack.donor_id]) for hijack in hijacks}
    paired = {item for pair in by_donor.values() for item in pair}
    return [item for item in train if item in paired or item.cls in (SURPRISING, MISMATCH)]


def split_id(benchmark_id: str, split: SplitName) -> str:
    """The id that a split's results have. Only the test split's is the benchmark's own, so no other joins its board."""
    if split not in SPLITS:
        raise UsageError(f"There is no split {split!r}. Choose from: {', '.join(SPLITS)}.")
    return benchmark_id if split == "test" else f"{parent_id(benchmark_id)}-{split}"


def split_of(results_id: str) -> SplitName:
    """The split that an id from `split_id` stands for."""
    return next((split for split in SPLITS if results_id.endswith(f"-{split}")), "test")


def without_split(results_id: str) -> str:
    return results_id.removesuffix(f"-{split_of(results_id)}")


def parent_id(benchmark_id: str) -> str:
    """The id of the benchmark without its crossed items. A benchmark that is not crossed is its own parent."""
    return benchmark_id.removesuffix(CROSSED_SUFFIX)


def uncrossed(test: Iterable[L]) -> list[L]:
    """The split without the items that crossing adds. Class 6 of a fork is part of its benchmark."""
    return [item for item in test if item.cls != CROSSED or item.quartet_id]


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
    expected = crossed(test) if benchmark_id.endswith(CROSSED_SUFFIX) else uncrossed(test)
    return set(test) == set(expected)
