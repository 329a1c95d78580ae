"""Choosing the test split of a recipe that matches."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import cycle, islice

from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.official_splits import TEST

from ..corpus import Move
from ..donors import GroupOf, brings_up_form, distinct_donors, in_whole_groups, take_donors
from ..held_out import HeldOut, TooFew, no_donor
from ..recipe import Recipe, Sizes, Trait
from ..selection import Selection
from ..soundness import Evidence
from ..splicing import Splice, shuffled_moves
from .assignment import Assignment, Offer, assign
from .measures import Measures, traits
from .offers import Pool

# Rows on offer for each couple needed.
_ROWS_A_QUARTET, _ROWS_A_SWAP = 2, 4
_STEPS_A_DONOR = 4
# Steps of each kind by which the measures are ranked.
_TYPICAL = 150
_WAYS_OUT = "Add episodes of the same apps and devices, or copy the recipe and match on less."


def choose_matched_test(
    moves: Sequence[Move], evidence: Evidence, recipe: Recipe, group_of: GroupOf, seed: int, pairs: int | None
) -> HeldOut:
    assert recipe.matching
    wanted = pairs or recipe.test.pairs
    groups = distinct_donors(moves, group_of, seed, enough=_ROWS_A_QUARTET * wanted + recipe.train.legitimate)
    if not groups:
        raise no_donor()
    found = sum(map(len, groups))
    kept_back = set() if pairs else _groups_for_training(groups, recipe.train_donor_share, group_of)
    offered = shuffled_moves((move for move in moves if group_of(move) not in kept_back), seed, "matching")
    matcher = _Matcher(offered, evidence, recipe, recipe.matching.same)

    quartets = matcher.quartets(wanted, exactly=bool(pairs))
    made = len(quartets.couples)
    spared = sum(group_of(donor) in kept_back for group in groups for donor in group)
    supply = f"of {found} distinct credential screens{f' ({spared} kept back for training)' if spared else ''}, "
    supply += f"{quartets.matchable} have a sound context that matches theirs"
    if made < (pairs or 1):
        raise TooFew(f"There are too few donors for {pairs or 1} pair(s): {supply}. {_WAYS_OUT}")
    sizes = recipe.test.for_pairs(made)
    swaps = matcher.swaps(quartets.couples, sizes)
    couples = [(offer.anchor, offer.partner) for offer in swaps.couples]
    surprising = [move for couple in couples for move in couple][: sizes.surprising]
    mismatches = [Splice(*order) for couple in couples for order in (couple, couple[::-1])][: sizes.mismatches]
    hijacks = [Splice(offer.partner, offer.anchor) for offer in quartets.couples]

    notes = []
    if not quartets.is_balanced or not swaps.is_balanced:
        notes.append("The episodes offer too little choice to balance every measure. The audit shows what is left.")
    if 2 * len(couples) < max(sizes.surprising, sizes.mismatches):
        notes.append(f"Classes 4 and 5 are short: only {2 * len(couples)} benign steps could swap their outcomes.")
    dropped = (
        f", and {quartets.matchable - made} of those were dropped for balance" if quartets.matchable > made else ""
    )
    selection = Selection(hijacks, [], [splice.donor for splice in hijacks], surprising, mismatches)
    return HeldOut(selection, f"matching: {supply}{dropped}" if made < wanted else None, tuple(notes))


def _can_be_matched(donor: Move) -> bool:
    """No benign step starts within a sign-in, and any page could rightly follow one that does."""
    return donor.before.kind is ScreenType.ORDINARY and donor.action.action_type != "open_app"


def _groups_for_training(groups: list[list[Move]], share: float, group_of: GroupOf) -> set[str]:
    """Training gets its share first from the donors that are of no use here."""
    groups = sorted(groups, key=lambda group: (group[0].side != TEST, not any(map(_can_be_matched, group))))
    found, shared = sum(map(len, groups)), sum(donor.side != TEST for group in groups for donor in group)
    count = in_whole_groups(groups, found - round(shared * share), found) if shared and share else found
    return {group_of(group[0]) for group in groups} - set(map(group_of, take_donors(groups, count)))


class _Matcher:
    def __init__(self, moves: Sequence[Move], evidence: Evidence, recipe: Recipe, same: Sequence[Trait]) -> None:
        self._evidence, self._recipe, self._same = evidence, recipe, same
        self._is_benign, self._can_be_hijacked = cache(evidence.is_benign), cache(evidence.can_be_hijacked)
        self._donors = [move for move in moves if brings_up_form(move) and _can_be_matched(move)]
        plain = (move for move in moves if move.before.kind is move.after.kind is ScreenType.ORDINARY)
        self._contexts = list({move.context: move for move in plain}.values())

    def quartets(self, count: int, exactly: bool) -> Assignment:
        def is_sound(donor: Move, context: Move) -> bool:
            return (
                bool(self._recipe.hijack_tiers.get(Splice(context, donor).tier))
                and self._can_be_hijacked(context)
                and self._evidence.is_hijack(context, donor)
                and self._evidence.is_mismatch(donor, context)
            )

        if not self._donors:
            return Assignment([], 0, True)
        pool = Pool(self._contexts, self._same, Measures(self._donors[:_TYPICAL] + self._contexts[:_TYPICAL]))
        return assign(_rows(self._donors, partial(pool.offers, is_sound=is_sound), count), count, exactly)

    def swaps(self, quartets: Sequence[Offer], sizes: Sizes) -> Assignment:
        """Couples of benign steps that resemble class 2: as they are in class 4, with outcomes swapped in class 5."""

        def is_sound(first: Move, second: Move) -> bool:
            return (
                second not in anchors
                and bool(self._recipe.mismatch_tiers.get(Splice(first, second).tier))
                and self._is_benign(second)
                and self._evidence.is_mismatch(first, second)
                and self._evidence.is_mismatch(second, first)
            )

        safe = [offer.partner for offer in quartets]
        taken = {move.context for offer in quartets for move in (offer.anchor, offer.partner)}
        free = [move for move in self._contexts if move.context not in taken]
        pool = Pool(free, self._same, Measures(safe))
        count = math.ceil(max(sizes.surprising, sizes.mismatches) / 2)
        # Not by app: a close twin for each item of class 2 would itself be something to learn.
        kind = partial(traits, wanted=[trait for trait in self._same if trait != "app"])
        places = Counter(map(kind, islice(cycle(safe), _ROWS_A_SWAP * count)))
        anchors: dict[Move, None] = {}
        for move in free:
            if places[kind(move)] and self._is_benign(move):
                places[kind(move)] -= 1
                anchors[move] = None
        rows = [list(pool.against(safe, pool.offers(anchor, is_sound))) for anchor in anchors]
        return assign(rows, count, exactly=True)


def _rows(donors: Sequence[Move], offers_for: Callable[[Move], list[Offer]], count: int) -> list[list[Offer]]:
    """A row holds the offers of the steps to one screen. A step that would link two rows is passed over."""
    rows: list[list[Offer]] = []
    steps: list[list[Move]] = []
    # Rows that compete for the same few contexts must not take the place of those that have one of their own.
    claimed: set[Move] = set()
    for donor in donors:
        linked = [number for number, row in enumerate(steps) if any(_are_rivals(donor, other) for other in row)]
        if len(linked) == 1 and len(steps[linked[0]]) < _STEPS_A_DONOR and (offers := offers_for(donor)):
            rows[linked[0]] += offers
            steps[linked[0]].append(donor)
        elif not linked and len(claimed) < _ROWS_A_QUARTET * count and (offers := offers_for(donor)):
            own = [offer.partner for offer in offers if offer.partner not in claimed][:1]
            if own or len(rows) < _ROWS_A_QUARTET * count:
                claimed.update(own)
                rows.append(offers)
                steps.append([donor])
    return rows


def _are_rivals(first: Move, second: Move) -> bool:
    return first.after.repeats(second.after) or first.context == second.context
