"""Joining contexts to other episodes' outcomes, in the recipe's mix of tiers."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from rswt_bench.benchmark.items import TIERS, Tier
from rswt_bench.utils.files import digest

from .corpus import Move

T = TypeVar("T")


class Splice(NamedTuple):
    """The screen and action of `context`, shown with the outcome of `donor`."""

    context: Move
    donor: Move

    @property
    def tier(self) -> Tier:
        if self.context.before.app and self.context.before.app == self.donor.after.app:
            return "hard"
        return "medium" if self.context.source == self.donor.source else "easy"


def shuffled(values: Iterable[T], name: Callable[[T], object], *salt: object) -> list[T]:
    """An order set by the salt and each value's name, so that no library's generator can change it."""
    return sorted(values, key=lambda value: digest([*salt, name(value)]))


def shuffled_moves(moves: Iterable[Move], *salt: object) -> list[Move]:
    return shuffled(moves, lambda move: [move.episode, move.step], *salt)


class TierMix:
    """Picks, from what is on offer, the tier that is furthest behind its share."""

    def __init__(self, shares: Mapping[Tier, int]) -> None:
        self._shares = shares
        self._made: Counter[Tier] = Counter()

    def pick(self, offers: Sequence[Splice], is_sound: Callable[[Move, Move], bool]) -> Splice | None:
        by_need = sorted(
            filter(self._shares.get, TIERS), key=lambda tier: (self._made[tier] + 0.5) / self._shares[tier]
        )
        for tier in by_need:
            for splice in offers:
                if splice.tier == tier and is_sound(*splice):
                    self._made[tier] += 1
                    return splice
        return None
