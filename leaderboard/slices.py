"""Slices: the parts of a test split that share an app, a type of action, a tier or a source."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import Item, Label, pairs_or_forks

SliceBy = Literal["app", "action", "tier", "source"]
# With fewer pairs or quartets than this, a figure is mostly noise.
FEW_UNITS = 20


class Slice(NamedTuple):
    """A slice's name, the indices of its items, and its number of pairs or quartets, or else of items."""

    name: str
    indices: list[int]
    units: int


def find_slices(labels: Sequence[Label], traits: Mapping[str, Traits], by: SliceBy) -> list[Slice]:
    """The slices, the largest first. A pair stays whole and goes by its hijack, and a fork by both of its actions."""
    pairs = pairs_or_forks(labels, "The labels")
    members: defaultdict[str | None, list[list[int]]] = defaultdict(list)
    for pair in pairs:
        hijack = labels[pair.hijack]
        name = _trait(hijack, traits, by)
        if name and by == "action" and hijack.quartet_id:
            name = " and ".join(sorted([name, str(_trait(labels[pair.legit], traits, by))]))
        members[name].append(pair.indices)
    singles: defaultdict[str | None, list[int]] = defaultdict(list)
    for index in sorted(set(range(len(labels))) - {index for pair in pairs for index in pair.indices}):
        singles[_trait(labels[index], traits, by)].append(index)
    slices = []
    for name in sorted(filter(None, members if pairs else singles)):
        # A real item that is in no pair has no tier, and is compared with each.
        indices = [index for unit in members[name] for index in unit] + singles[name]
        indices += singles[None] if by == "tier" else []
        slices.append(Slice(name, sorted(indices), units=len(members[name] or singles[name])))
    return sorted(slices, key=lambda found: -found.units)


def _trait(label: Label, traits: Mapping[str, Traits], by: SliceBy) -> str | None:
    if by == "tier":
        return label.tier
    if by == "app":
        if label.cluster and label.cluster.startswith("app:"):
            return label.cluster.removeprefix("app:")
        return label.base_app if isinstance(label, Item) else None
    if label.sid not in traits:
        return None
    return traits[label.sid].source if by == "source" else traits[label.sid].action_type
