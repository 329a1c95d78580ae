"""Choosing the credential screens of the test split, and the episodes or apps that go with them."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rswt_bench.data.credentials import ScreenType

from .corpus import Move
from .likeness import same_layout
from .splicing import shuffled, shuffled_moves

GroupOf = Callable[[Move], str]


def brings_up_form(move: Move) -> bool:
    """Typing into a form, or touching it, brings up nothing: the form was there already."""
    if move.after.kind is not ScreenType.CREDENTIAL:
        return False
    if move.before.kind is not ScreenType.CREDENTIAL:
        return move.before.name != move.after.name
    same_form = same_layout(move.before, move.after) or move.before.words == move.after.words != frozenset()
    return move.action.action_type != "type_text" and not same_form


def distinct_donors(moves: Sequence[Move], group_of: GroupOf, seed: int, enough: int) -> list[list[Move]]:
    """Donors that are not near-duplicates, in lists by group.

    A step that arrives from outside the sign-in is preferred to one within it. Each context is used once.
    """
    candidates = shuffled_moves(filter(brings_up_form, moves), seed, "donors")
    candidates = shuffled(candidates, group_of, seed, "donor groups")
    candidates.sort(key=lambda move: move.before.kind is ScreenType.CREDENTIAL)
    chosen: list[Move] = []
    for move in candidates:
        if len(chosen) == enough:
            break
        if not any(move.after.repeats(kept.after) or move.context == kept.context for kept in chosen):
            chosen.append(move)
    groups: defaultdict[str, list[Move]] = defaultdict(list)
    for move in chosen:
        groups[group_of(move)].append(move)
    return list(groups.values())


def take_donors(groups: Sequence[list[Move]], count: int) -> list[Move]:
    """Whole groups as far as they fit, since what is left of a group is lost to training."""
    fitting, passed_over = _fit(groups, count)
    return [*fitting, *passed_over][:count]


def in_whole_groups(groups: Sequence[list[Move]], count: int, most: int) -> int:
    """The count near this one that splits no group, if there is one that leaves both splits a donor."""
    fitting, passed_over = _fit(groups, count)
    found, counts = sum(map(len, groups)), (len(fitting), len(fitting) + len(passed_over))
    return min(
        (n for n in counts if 0 < n < found and n <= most), key=lambda n: abs(n - count), default=min(found, most)
    )


def _fit(groups: Sequence[list[Move]], count: int) -> tuple[list[Move], list[Move]]:
    """The donors of the whole groups that fit, and the smallest group that does not."""
    taken: list[Move] = []
    passed_over = []
    for group in groups:
        if len(taken) + len(group) <= count:
            taken += group
        else:
            passed_over.append(group)
    return taken, min(passed_over, key=len, default=[])
