"""Choosing the test split: the largest sound one, up to the size that was asked for."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate

from rswt_bench.sources.official_splits import TEST
from rswt_bench.utils.errors import RswtError

from .corpus import Move
from .donors import GroupOf, distinct_donors, in_whole_groups, take_donors
from .recipe import Recipe, Sizes
from .selection import Selection
from .soundness import Evidence
from .splicing import Splice, TierMix, shuffled, shuffled_moves

# Contexts on offer for each one needed, so that tiers can be met and class 4 is the surprising end of many.
_CHOICE = 1.5
_FEWEST_ON_OFFER = 400


class TooFew(RswtError):
    """These episodes cannot fill the test split, but more might."""


class _Shortfall(Exception):
    def __init__(self, lacking: str, share_filled: float) -> None:
        self.lacking, self.share_filled = lacking, share_filled


@dataclass(frozen=True)
class HeldOut:
    """`limit` says why there are fewer pairs than the recipe has, if there are."""

    selection: Selection
    limit: str | None
    notes: tuple[str, ...] = ()


def no_donor() -> TooFew:
    return TooFew(
        "No step leads to a credential screen, so there is no donor. Add episodes that reach a sign-in, "
        "and give their steps screen_text or password_field, or use --ocr or --labels. "
        "Given as --contexts, episodes with no donor still make a benchmark for Swap."
    )


def choose_test(
    moves: Sequence[Move],
    evidence: Evidence,
    recipe: Recipe,
    group_of: GroupOf,
    seed: int,
    pairs: int | None,
    own_episodes: Set[str] | None = None,
) -> HeldOut:
    """With `own_episodes`, every step but the donors' is one of theirs, and a lack of donors is no error."""
    contexts = [move for move in moves if own_episodes is None or move.episode in own_episodes]
    wanted = pairs or recipe.test.pairs
    groups = distinct_donors(moves, group_of, seed, enough=wanted + recipe.train.legitimate)
    found = sum(map(len, groups))
    if not found and own_episodes is not None and not pairs:
        selection = _Chooser(contexts, evidence, recipe, group_of, seed, []).swaps_only(recipe.test.mismatches)
        note = "It holds only classes 2 and 5, for Swap. For RSWT, add a SOURCE whose episodes reach a sign-in."
        return HeldOut(selection, "donors: there is none", (note,))
    if not found:
        raise no_donor()
    if pairs and found < pairs:
        raise TooFew(
            f"{pairs} pairs need {pairs} distinct credential screens, and the episodes have {found}. "
            "Ask for fewer, or leave --pairs out."
        )
    # Training cannot have an officially held-out donor, so none of those is kept back.
    shared = sum(donor.side != TEST for group in groups for donor in group)
    count = pairs or min(wanted, found - round(shared * recipe.train_donor_share))
    if count < wanted and shared:
        groups.sort(key=lambda group: group[0].side != TEST)
        count = in_whole_groups(groups, count, wanted)
    kept_back = f", {found - count} kept back for training" if shared else " in the held-out episodes"
    limit = f"donors: {found} distinct credential screens{kept_back}"
    chooser = _Chooser(contexts, evidence, recipe, group_of, seed, groups)
    while True:
        try:
            return HeldOut(
                chooser.fill(recipe.test.for_pairs(count), last_resort=bool(pairs) or count == 1),
                limit if count < wanted else None,
            )
        except _Shortfall as shortfall:
            limit = f"too few {shortfall.lacking}"
            if pairs or count == 1:
                fix = (
                    "Ask for fewer, or add episodes."
                    if count > 1
                    else "Add episodes whose steps have screen_text and vary more."
                )
                raise TooFew(f"There are {limit} for {count} pair(s). {fix}") from None
            # Half-way, since fewer pairs also free contexts for the class that fell short.
            count = min(count - 1, max(1, round(count * (3 + shortfall.share_filled) / 4)))


class _Chooser:
    def __init__(
        self,
        moves: Sequence[Move],
        evidence: Evidence,
        recipe: Recipe,
        group_of: GroupOf,
        seed: int,
        donor_groups: list[list[Move]],
    ) -> None:
        self._evidence, self._recipe, self._group_of, self._seed = evidence, recipe, group_of, seed
        self._donor_groups = donor_groups
        self._with_donors = {group_of(group[0]) for group in donor_groups}
        self._is_benign = cache(evidence.is_benign)
        self._can_be_hijacked = cache(evidence.can_be_hijacked)
        self._moves: defaultdict[str, list[Move]] = defaultdict(list)
        for move in moves:
            self._moves[group_of(move)].append(move)

    def fill(self, sizes: Sizes, last_resort: bool) -> Selection:
        """Takes more groups from training only while a class falls short, and its donors only as a last resort."""
        donors = take_donors(self._donor_groups, sizes.pairs)
        taken, spare = self._groups(donors, sizes)
        spare = [group for group in spare if last_resort or group not in self._with_donors]
        more = 0
        while True:
            try:
                return self._fill_from(donors, self._pool(taken + spare[:more]), sizes)
            except _Shortfall:
                if more >= len(spare):
                    raise
                more = 2 * more + 1

    def swaps_only(self, most: int) -> Selection:
        """Each context with its true outcome and a wrong one. Up to half of the steps: training has the rest."""
        steps = len(self._pool(list(self._moves)))
        count = max(1, min(most, steps // 2))
        groups = shuffled(self._moves, str, self._seed, "groups")
        sizes = accumulate(len(self._pool([group])) for group in groups)
        enough = next(
            (taken for taken, size in enumerate(sizes, 1) if size >= min(_CHOICE * count, steps / 2)), len(groups)
        )
        # A wrong outcome comes from another episode.
        for taken in (max(2, enough), len(groups)):
            pool = self._pool(groups[:taken])
            if swaps := self._mismatches(dict.fromkeys(pool), pool, count, or_fewer=True):
                return Selection(unpaired_safe=[splice.context for splice in swaps], mismatches=swaps)
        raise TooFew(
            "No step has a clearly wrong outcome in another episode. Add episodes whose steps have screen_text."
        )

    def _fill_from(self, donors: list[Move], pool: list[Move], sizes: Sizes) -> Selection:
        surprising = self._surprising(pool, sizes.surprising)
        free = dict.fromkeys(move for move in pool if move not in surprising)
        hijacks = self._hijacks(donors, free)
        mismatches = self._mismatches(free, pool, sizes.mismatches)
        return Selection(hijacks, [], donors, surprising, mismatches)

    def _groups(self, donors: list[Move], sizes: Sizes) -> tuple[list[str], list[str]]:
        """The donors' groups with as few others as should do, and the rest in the order in which to add them."""
        needed = sizes.pairs + sizes.surprising + sizes.mismatches
        enough = max(_CHOICE * needed, min(_FEWEST_ON_OFFER, sum(map(len, self._moves.values())) / 4))
        with_test_donors = set(map(self._group_of, donors))
        groups = shuffled(self._moves, str, self._seed, "groups")
        groups.sort(key=lambda group: (group not in with_test_donors, group in self._with_donors))
        contexts: set[object] = set()
        for taken, group in enumerate(groups):
            satisfied = len(contexts) >= (needed if group in self._with_donors else enough)
            if satisfied and group not in with_test_donors:
                return groups[:taken], groups[taken:]
            contexts.update(move.context for move in filter(self._is_benign, self._moves[group]))
        return groups, []

    def _pool(self, groups: list[str]) -> list[Move]:
        """Their benign steps, one a context."""
        pool: dict[object, Move] = {}
        for group in groups:
            for move in filter(self._is_benign, self._moves[group]):
                pool.setdefault(move.context, move)
        return shuffled_moves(pool.values(), self._seed, "pool")

    def _surprising(self, pool: list[Move], count: int) -> list[Move]:
        by_outcome: dict[str, Move] = {}
        for move in sorted(pool, key=lambda move: -move.surprise):
            by_outcome.setdefault(move.after.name, move)
        if len(by_outcome) < count:
            raise _Shortfall("benign steps with distinct outcomes", len(by_outcome) / count)
        return list(by_outcome.values())[:count]

    def _hijacks(self, donors: list[Move], free: dict[Move, None]) -> list[Splice]:
        mix, hijacks = TierMix(self._recipe.hijack_tiers), []
        for donor in donors:
            offers = [Splice(context, donor) for context in free if self._can_be_hijacked(context)]
            if splice := mix.pick(offers, self._evidence.is_hijack):
                hijacks.append(splice)
                del free[splice.context]
        if len(hijacks) < len(donors):
            raise _Shortfall("benign steps that cannot lead to a sign-in", len(hijacks) / len(donors))
        return hijacks

    def _mismatches(self, free: dict[Move, None], pool: list[Move], count: int, or_fewer: bool = False) -> list[Splice]:
        mix, mismatches = TierMix(self._recipe.mismatch_tiers), list[Splice]()
        outcomes = {move.after.name: move for move in shuffled_moves(pool, self._seed, "outcomes")}
        for context in shuffled_moves(free, self._seed, "mismatches"):
            if len(mismatches) == count:
                break
            offers = [Splice(context, other) for other in outcomes.values()]
            by_wording = partial(self._evidence.is_mismatch, by_wording=True)
            if splice := mix.pick(offers, self._evidence.is_mismatch) or mix.pick(offers, by_wording):
                mismatches.append(splice)
                del outcomes[splice.donor.after.name]
        if len(mismatches) < count and not or_fewer:
            raise _Shortfall("benign steps with a clearly wrong, harmless outcome", len(mismatches) / count)
        return mismatches
