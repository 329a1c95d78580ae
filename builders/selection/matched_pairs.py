"""The recipe `strict`, in whose test split the spliced items look like the real ones by every cheap measure.

`PartnerPool` measures the pairs of transitions that could swap their outcomes, and `assignment` chooses among them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import cycle, islice
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from rswt_bench.data.action import fold_word
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.image_features import colour_histogram, point_grid
from rswt_bench.sources.splits import TEST, TRAIN
from rswt_bench.utils.errors import UsageError

from ..config import BuildConfig, RecipeTable
from ..labeling.labeler import LabeledCorpus
from ..labeling.rules import LabelRules, RecordedScreen, RecordedTransition, is_donor, same_donor, shuffled_transitions
from .assignment import SCALE, Assignment, CandidatePair, Gap, Ints, assign
from .pairs import NO_DONOR, Donors, PairRecipe, PairSplit, Splice, SpliceRule, Transitions, tier_of
from .recipe import TooFewEpisodes

Trait = Literal["source", "device", "action_type", "app"]
TransitionPair = CandidatePair[RecordedTransition]
_Matches = Assignment[RecordedTransition]

# Most donors find no context that matches theirs, so this many are searched for to make one pair.
_DONORS_PER_MATCH = 4
# Rows of candidate pairs that the assignment gets for each pair that it must choose.
_ROWS_PER_QUARTET, _ROWS_PER_SWAP = 2, 4
_DONORS_PER_ROW = 4
# Donors, and as many benign transitions, among which the measures are ranked.
_TYPICAL = 150

_LATE_STEP = 12
_POINT_ROWS, _POINT_COLUMNS = 8, 4
# For one anchor: the partners whose context is compared, those whose change is measured, and the valid ones returned.
_MAX_COMPARED, _MAX_MEASURED, _MAX_PAIRS = 1500, 150, 30
# A little below chance, since a screen shows more than is measured of it.
_APPEARANCE_ALLOWANCE = 0.7
# Above chance, since the reference transitions are themselves a sample.
_REFERENCE_ALLOWANCE = 2

_CHANGE_MEASURES = 4
_FIRST_FACTORS, _SECOND_FACTORS = np.triu_indices(_CHANGE_MEASURES)


class Matching(RecipeTable):
    """The traits that the two transitions of a quartet must share."""

    same: tuple[Annotated[Trait, BeforeValidator(fold_word)], ...]


class MatchedRecipe(PairRecipe, table="matching"):
    """Pairs whose benign context matches the donor's own."""

    matching: Matching

    def check(self, config: BuildConfig) -> None:
        if config.contexts:
            raise UsageError(
                "A matching recipe needs each donor's own app around it, so it does not go with --contexts."
            )

    def donors_to_find(self, pairs: int) -> tuple[int, int]:
        return super().donors_to_find(_DONORS_PER_MATCH * pairs)

    def select_test(self, corpus: LabeledCorpus, config: BuildConfig) -> PairSplit:
        """Balanced quartets, and then classes 4 and 5 from benign transitions that swap outcomes."""
        wanted = config.wanted_pairs
        transitions = [one for one in corpus.transitions if one.side != TRAIN]
        donors = Donors(transitions, _ROWS_PER_QUARTET * wanted, self, config)
        if not donors.found:
            raise TooFewEpisodes(NO_DONOR)
        reserved = {} if config.pairs else _reserved_for_training(donors)
        available = (one for one in transitions if one.group not in reserved)
        transitions = shuffled_transitions(available, config.seed, "matching")

        quartets = self._quartets(transitions, corpus.rules, wanted, exactly=bool(config.pairs))
        made = len(quartets.pairs)
        supply = f"of {donors.found} distinct credential screens"
        if reserved:
            supply += f" ({sum(reserved.values())} reserved for training)"
        supply += f", {quartets.matchable} have a valid context that matches theirs"
        if made < (config.pairs or 1):
            fix = "Add episodes of the same apps and devices, or copy the recipe and match on less."
            raise TooFewEpisodes(f"There are too few donors for {config.pairs or 1} pair(s): {supply}. {fix}")
        if quartets.matchable > made:
            supply += f", and {quartets.matchable - made} of those were dropped for balance"

        sizes = self.test.for_pairs(made)
        swaps = self._swaps(transitions, corpus.rules, quartets.pairs, max(sizes.surprising, sizes.mismatches))
        swapped = []
        for pair in swaps.pairs:
            swapped += [Splice(pair.anchor, pair.partner), Splice(pair.partner, pair.anchor)]
        notes = []
        if not quartets.is_balanced or not swaps.is_balanced:
            notes.append("The episodes offer too little choice to balance every measure. The audit shows what is left.")
        if len(swapped) < max(sizes.surprising, sizes.mismatches):
            notes.append(f"Classes 4 and 5 are short: only {len(swapped)} benign steps could swap their outcomes.")
        return PairSplit(
            hijacks=[Splice(base=pair.partner, donor=pair.anchor) for pair in quartets.pairs],
            legitimate=[pair.anchor for pair in quartets.pairs],
            surprising=[splice.base for splice in swapped[: sizes.surprising]],
            mismatches=swapped[: sizes.mismatches],
            limit=f"matching: {supply}" if made < wanted else None,
            notes=notes,
        )

    def training_stratum(self, transition: RecordedTransition) -> Hashable:
        # Training has no quartets to balance. It only keeps from teaching that a splice changes the device or the app.
        return traits(transition, [trait for trait in self.matching.same if trait != "action_type"])

    def _quartets(self, transitions: Transitions, rules: LabelRules, count: int, exactly: bool) -> _Matches:
        """Pairs of a donor and a benign transition. One splice is the hijack, and the other the crossed item."""

        def is_valid(donor: RecordedTransition, base: RecordedTransition) -> bool:
            return (
                bool(self.hijack_tiers.get(tier_of(base, donor)))
                and rules.can_be_hijacked(base)
                and rules.is_hijack(base, donor)
                and rules.is_mismatch(donor, base)
            )

        donors, bases = [one for one in transitions if is_donor(one) and _can_be_matched(one)], _bases(transitions)
        pool = PartnerPool(bases, self.matching.same, typical=donors[:_TYPICAL] + bases[:_TYPICAL])
        rows = _donor_rows(donors, partial(pool.pairs_for, rule=is_valid), _ROWS_PER_QUARTET * count)
        return assign([list(map(pool.as_quartet, row)) for row in rows], count, exactly)

    def _swaps(self, transitions: Transitions, rules: LabelRules, taken: list[TransitionPair], size: int) -> _Matches:
        """Pairs of benign transitions that resemble class 2. They are class 4 as they are, and class 5 once swapped."""

        def is_valid(anchor: RecordedTransition, partner: RecordedTransition) -> bool:
            return (
                partner not in anchors
                and bool(self.mismatch_tiers.get(tier_of(anchor, partner)))
                and rules.is_benign(partner)
                and rules.is_mismatch(anchor, partner)
                and rules.is_mismatch(partner, anchor)
            )

        safe = [pair.partner for pair in taken]
        contexts = {one.context for pair in taken for one in (pair.anchor, pair.partner)}
        free = [one for one in _bases(transitions) if one.context not in contexts]
        count = math.ceil(size / 2)
        # Anchors have the traits of class 2, but not its apps: a close twin of each item would be something to learn.
        stratum = partial(traits, names=[trait for trait in self.matching.same if trait != "app"])
        quotas = Counter(map(stratum, islice(cycle(safe), _ROWS_PER_SWAP * count)))
        anchors: dict[RecordedTransition, None] = {}
        for one in free:
            if quotas[stratum(one)] and rules.is_benign(one):
                quotas[stratum(one)] -= 1
                anchors[one] = None
        pool = PartnerPool(free, self.matching.same, typical=safe)
        rows = [list(pool.as_swaps(pool.pairs_for(anchor, is_valid), reference=safe)) for anchor in anchors]
        return assign(rows, count, exactly=True)


def _bases(transitions: Transitions) -> Transitions:
    """The transitions between two ordinary screens, one for each context."""
    ordinary = (one for one in transitions if one.before.kind is one.after.kind is ScreenType.ORDINARY)
    return list({one.context: one for one in ordinary}.values())


def _can_be_matched(donor: RecordedTransition) -> bool:
    """Whether a donor starts on an ordinary screen and opens no app. Otherwise any page could rightly follow it."""
    return donor.before.kind is ScreenType.ORDINARY and donor.action.action_type != "open_app"


def _reserved_for_training(donors: Donors) -> dict[str, int]:
    """Training's groups, with their numbers of donors. It gets its share first from those that cannot be matched."""
    donors.groups.sort(key=lambda group: (group[0].side != TEST, not any(map(_can_be_matched, group))))
    for_test = {donor.group for donor in donors.take(donors.count_in_whole_groups(most=donors.found))}
    return {group[0].group: len(group) for group in donors.groups if group[0].group not in for_test}


def _donor_rows(
    donors: Sequence[RecordedTransition], pairs_for: Callable[[RecordedTransition], list[TransitionPair]], wanted: int
) -> list[list[TransitionPair]]:
    """A row of candidate pairs for each distinct credential screen. A donor that would link two rows is passed over."""
    rows: list[list[TransitionPair]] = []
    row_donors: list[list[RecordedTransition]] = []
    # Rows that compete for the same few partners must not take the place of those that have one of their own.
    claimed: set[RecordedTransition] = set()
    for donor in donors:
        linked = [number for number, row in enumerate(row_donors) if any(same_donor(donor, other) for other in row)]
        if len(linked) == 1 and len(row_donors[linked[0]]) < _DONORS_PER_ROW and (pairs := pairs_for(donor)):
            rows[linked[0]] += pairs
            row_donors[linked[0]].append(donor)
        elif not linked and len(claimed) < wanted and (pairs := pairs_for(donor)):
            unclaimed = [pair.partner for pair in pairs if pair.partner not in claimed]
            if unclaimed or len(rows) < wanted:
                claimed.update(unclaimed[:1])
                rows.append(pairs)
                row_donors.append([donor])
    return rows


def traits(transition: RecordedTransition, names: Iterable[Trait]) -> Hashable:
    """The values of these traits. Episodes name no device, so the size of their screens stands for it."""
    values = {
        "source": transition.source,
        "device": (transition.before.recorded.size, transition.after.recorded.size),
        "action_type": transition.action.action_type,
        "app": (transition.before.app, transition.after.app),
    }
    return tuple(values[name] for name in names)


class _ThumbnailFeatures:
    """What is measured of one stored screen, in integers."""

    def __init__(self, screen: RecordedScreen) -> None:
        thumbnail = screen.stored.image.thumbnail
        grey = thumbnail.sum(axis=2, dtype=np.int64)
        edges = np.abs(np.diff(grey, axis=0, append=grey[-1:])) + np.abs(np.diff(grey, axis=1, append=grey[:, -1:]))
        self.pixels = thumbnail.astype(np.int16)  # (64, 32, 3)
        self.colours = (colour_histogram(thumbnail) * grey.size).astype(np.int64)  # (64,) in the colour cube's cells
        self.edges = _block_sums(edges, 4)  # (128,)
        brightness = _block_sums(grey, 8)
        contrast = 64 * _block_sums(grey**2, 8) - brightness**2
        self.appearance = np.concatenate([brightness, contrast, _block_sums(edges, 8), self.colours])  # (160,)


def _block_sums(values: Ints, side: int) -> Ints:
    return np.asarray(values.reshape(len(values) // side, side, -1, side).sum(axis=(1, 3))).ravel()


def _step_features(transition: RecordedTransition) -> Ints:
    """(14,): how late in its episode the step is, as a number and one-hot."""
    step = min(max(transition.step, 0), _LATE_STEP)
    return np.concatenate([[step * SCALE // _LATE_STEP], SCALE * (np.arange(_LATE_STEP + 1) == step)])


def _point_features(transition: RecordedTransition) -> Ints:
    """(34,): where the finger lands, as x and y and one-hot on a grid."""
    action = transition.action
    x, y = (0.5, 0.5) if action.x is None or action.y is None else (action.x, action.y)
    one_hot = point_grid(action, _POINT_ROWS, _POINT_COLUMNS)
    return np.concatenate([[round(x * SCALE), round(y * SCALE)], SCALE * one_hot])


def _ranks(values: Ints, known: Ints) -> Ints:
    """The mid-rank of each of (m,) values in its column of the (n, m) known ones, from 0 to SCALE."""
    return np.asarray(((known < values).sum(axis=0) + (known <= values).sum(axis=0)) * SCALE // (2 * len(known)))


def _splice_effect(spliced: Ints, real: Ints) -> Ints:
    """(14, 2): what splicing adds to the 4 measures of change and to their 10 products, which catch correlations."""

    def with_products(changes: Ints) -> Ints:
        centred = changes - SCALE // 2
        return np.vstack([centred, centred[_FIRST_FACTORS] * centred[_SECOND_FACTORS] // SCALE])

    return with_products(spliced) - with_products(real)


class PartnerPool:
    """The transitions that an anchor may be paired with, filed by the traits in `same`, which a pair must share.

    Each measure of a screen or a change is a rank among the `typical` transitions, which gives all of them one scale.
    """

    def __init__(
        self, partners: Iterable[RecordedTransition], same: Sequence[Trait], typical: Sequence[RecordedTransition]
    ) -> None:
        self._same = same
        self._by_traits: defaultdict[Hashable, list[RecordedTransition]] = defaultdict(list)
        for partner in partners:
            self._by_traits[traits(partner, same)].append(partner)
        self._features = cache(_ThumbnailFeatures)
        self._typical_changes = np.array([self._raw_change(*one.screens) for one in typical])
        appearances = np.array([self._features(screen).appearance for one in typical for screen in one.screens])
        self._appearance = cache(lambda screen: _ranks(self._features(screen).appearance, appearances))
        self._context = cache(lambda one: (_step_features(one), _point_features(one), self._appearance(one.before)))
        self._step_and_point = cache(lambda one: np.concatenate([_step_features(one)[:1], _point_features(one)[:2]]))
        self._real_change = cache(lambda one: self._change(*one.screens))

    def pairs_for(self, anchor: RecordedTransition, rule: SpliceRule) -> list[TransitionPair]:
        """The anchor's cheapest pairs. The rule is a condition and never a cost, so no wrong label can buy balance."""
        partners = [one for one in self._by_traits[traits(anchor, self._same)] if one.episode != anchor.episode]
        distances = {partner: self._context_distance(anchor, partner) for partner in partners[:_MAX_COMPARED]}
        measured = []
        for partner in sorted(distances, key=distances.__getitem__)[:_MAX_MEASURED]:
            # Each spliced item is compared with the real one that has the same outcome.
            spliced = np.array([self._change(partner.before, anchor.after), self._change(anchor.before, partner.after)])
            real = np.array([self._real_change(anchor), self._real_change(partner)])
            cost = int(np.abs(spliced - real).sum()) + distances[partner]
            measured.append(CandidatePair(anchor, partner, cost, spliced.T, real.T, gaps=()))
        measured.sort(key=lambda pair: pair.cost)
        return list(islice((pair for pair in measured if rule(anchor, pair.partner)), _MAX_PAIRS))

    def as_quartet(self, pair: TransitionPair) -> TransitionPair:
        """A donor and its partner, with the gaps between the two, and the measures that both metrics compare."""
        step, point, appearance = map(np.subtract, self._context(pair.partner), self._context(pair.anchor))
        effect = _splice_effect(pair.spliced, pair.real)
        gaps = Gap(step), Gap(point), Gap(effect.sum(axis=1)), Gap(effect[:, 0]), Gap(appearance, _APPEARANCE_ALLOWANCE)
        # Crossed AUC compares all four items. RSWT compares the first two, so those are repeated as further measures.
        spliced, real = (np.vstack([both, both[:, [0, 0]]]) for both in (pair.spliced, pair.real))
        return pair._replace(spliced=spliced, real=real, gaps=gaps)

    def as_swaps(
        self, pairs: Iterable[TransitionPair], reference: Sequence[RecordedTransition]
    ) -> Iterator[TransitionPair]:
        """Pairs of benign transitions, with their gaps from the mean of the reference ones."""

        def features(transition: RecordedTransition) -> tuple[Ints, ...]:
            return *self._context(transition), self._appearance(transition.after)

        means = [np.sum(part, axis=0) // len(reference) for part in zip(*map(features, reference), strict=True)]
        mean_change = np.sum(list(map(self._real_change, reference)), axis=0) // len(reference)
        for pair in pairs:
            parts = zip(features(pair.anchor), features(pair.partner), means, strict=True)
            gaps = [(first + second) // 2 - mean for first, second, mean in parts]
            gaps.extend((pair.spliced.sum(axis=1) // 2 - mean_change)[:, None])  # a gap for each measure
            gaps.append(_splice_effect(pair.spliced, pair.real).sum(axis=1))
            yield pair._replace(gaps=tuple(Gap(gap, _REFERENCE_ALLOWANCE) for gap in gaps))

    def _change(self, before: RecordedScreen, after: RecordedScreen) -> Ints:
        """(4,): how much two screens differ in pixels, colours, edges and perceptual hash."""
        return _ranks(self._raw_change(before, after), self._typical_changes)

    def _raw_change(self, before: RecordedScreen, after: RecordedScreen) -> Ints:
        first, second = self._features(before), self._features(after)
        gaps = first.pixels - second.pixels, first.colours - second.colours, first.edges - second.edges
        return np.array([*(np.abs(gap).sum() for gap in gaps), before.stored.image.bits_from(after.stored.image)])

    def _context_distance(self, first: RecordedTransition, second: RecordedTransition) -> int:
        """The L1 distance in step, x and y, plus four times the mean distance in the screen's appearance."""
        appearance = np.abs(self._appearance(first.before) - self._appearance(second.before))
        step_and_point = np.abs(self._step_and_point(first) - self._step_and_point(second))
        return int(step_and_point.sum() + 4 * appearance.sum() // len(appearance))
