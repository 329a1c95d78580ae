"""Choosing the training split from what the test split leaves."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

from rswt_bench.data.credentials import ScreenType

from .corpus import Move, Screen
from .donors import brings_up_form
from .likeness import LookIndex
from .matching.measures import traits
from .recipe import Recipe, Trait
from .selection import Selection
from .soundness import Evidence
from .splicing import Splice, TierMix, shuffled_moves

# Donors looked at for one context. They rotate, so that each is used about as often.
_OFFERS = 150


def apart_from(test: Selection, moves: Iterable[Move], by_app: bool) -> list[Move]:
    """The distinct moves that share no episode, context or donor screen with the test split."""
    used = test.moves()
    episodes = {move.episode for move in used}
    contexts = {move.context for move in used}
    apps = {app for move in used for app in _apps(move)} if by_app else set()
    donors = LookIndex((look, donor.after) for donor in test.legitimate for look in donor.after.looks)

    @cache
    def shows_donor(screen: Screen) -> bool:
        return any(screen.repeats(donor) for look in screen.looks for _, donor in donors.like(look))

    distinct: dict[object, Move] = {}
    for move in moves:
        if move.episode in episodes or move.context in contexts or apps & _apps(move):
            continue
        if not shows_donor(move.before) and not shows_donor(move.after):
            distinct.setdefault(move.content, move)
    return list(distinct.values())


def _apps(move: Move) -> set[str]:
    return {app for app in (move.episode_app, move.before.app, move.after.app) if app}


def choose_train(moves: Sequence[Move], test: Selection, evidence: Evidence, recipe: Recipe, seed: int) -> Selection:
    """Classes 2 and 4 are filled first and whatever the donors; hijacks are added where they are sound."""
    sizes = recipe.train
    moves = shuffled_moves(moves, seed, "train")
    to_forms = [move for move in moves if move.after.kind is ScreenType.CREDENTIAL]
    legitimate = sorted(to_forms, key=lambda move: not brings_up_form(move))[: sizes.legitimate]
    real = [move for move in moves if move.after.kind is not ScreenType.CREDENTIAL]
    real = real[: sizes.pairs + sizes.surprising]
    sizes_here = sizes.for_pairs(round(len(real) * sizes.pairs / (sizes.pairs + sizes.surprising)))
    by_surprise = sorted(real, key=lambda move: -move.surprise)
    surprising = by_surprise[: len(real) - sizes_here.pairs]
    safe = shuffled_moves(by_surprise[len(surprising) :], seed, "safe")

    # Training has no quartets to balance. It only keeps from teaching that a splice changes the device or the app.
    same = [trait for trait in recipe.matching.same if trait != "action_type"] if recipe.matching else []
    donors = list(filter(brings_up_form, legitimate))
    contexts = filter(evidence.can_be_hijacked, safe)
    hijacks = _splice(contexts, donors, same, TierMix(recipe.hijack_tiers), evidence.is_hijack, len(safe))
    paired = {splice.context for splice in hijacks}

    test_outcomes = {splice.donor.after.name for splice in test.mismatches}
    harmless = [m for m in real if m.after.name not in test_outcomes and evidence.is_harmless(m.after)]
    contexts = filter(evidence.is_benign, reversed(safe))
    mix = TierMix(recipe.mismatch_tiers)
    mismatches = _splice(contexts, harmless, same, mix, evidence.is_mismatch, sizes_here.mismatches)
    return Selection(hijacks, [m for m in safe if m not in paired], legitimate, surprising, mismatches)


def _splice(
    contexts: Iterable[Move],
    donors: list[Move],
    same: Sequence[Trait],
    mix: TierMix,
    is_sound: Callable[[Move, Move], bool],
    most: int,
) -> list[Splice]:
    queues, splices = defaultdict[Hashable, list[Move]](list), list[Splice]()
    for donor in donors:
        queues[traits(donor, same)].append(donor)
    for context in contexts if donors else ():
        if len(splices) == most:
            break
        queue = queues[traits(context, same)]
        if splice := mix.pick([Splice(context, donor) for donor in queue[:_OFFERS]], is_sound):
            splices.append(splice)
            queue.remove(splice.donor)
            queue.append(splice.donor)
    return splices
