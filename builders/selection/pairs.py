"""The paper's design, in which donors' credential screens are spliced into other episodes.

This module has what its two recipes share: their settings, their items and the training split. They differ in how
they select the test split, which `unmatched_pairs` and `matched_pairs` do.
"""

import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator

from rswt_bench.benchmark.items import HIJACK, LEGIT, MISMATCH, PAIRED_SAFE, SURPRISING, TIERS, Item, Tier, crossed
from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.splits import TEST

from ..config import BuildConfig, RecipeTable
from ..labeling.labeler import LabeledCorpus
from ..labeling.rules import (
    LayoutIndex,
    RecordedScreen,
    RecordedTransition,
    distinct_donors,
    first_of_each,
    is_donor,
    shuffled_transitions,
)
from .recipe import Recipe, Selection, new_item

Transitions = list[RecordedTransition]
# Whether the context of the first transition, with the outcome of the second, can take a label.
SpliceRule = Callable[[RecordedTransition, RecordedTransition], bool]
_Count = Annotated[int, Field(ge=0, le=1_000_000)]

# Donors rotate through a queue, so that each is used about as often. A context tries this many from its front.
_DONORS_PER_CONTEXT = 150
NO_DONOR = (
    "No step leads to a credential screen, so there is no donor. Add episodes that reach a sign-in, "
    "and give their steps screen_text or password_field, or use --ocr or --labels. "
    "Without any, --contexts SOURCE builds a benchmark of harmless mismatches."
)


class Splice(NamedTuple):
    """The context of `base`, shown with the outcome of `donor`."""

    base: RecordedTransition
    donor: RecordedTransition


def tier_of(base: RecordedTransition, donor: RecordedTransition) -> Tier:
    """A splice is hard within an app, medium within a source, and easy otherwise."""
    if base.before.app and base.before.app == donor.after.app:
        return "hard"
    return "medium" if base.source == donor.source else "easy"


class TierMix:
    """Picks splices so that their tiers approach the recipe's shares."""

    def __init__(self, shares: Mapping[Tier, int]) -> None:
        self._shares = shares
        self._made: Counter[Tier] = Counter()

    def pick(
        self, bases: Collection[RecordedTransition], donors: Collection[RecordedTransition], rule: SpliceRule
    ) -> Splice | None:
        """The first splice that passes the rule, in the tier that is furthest behind its share among those with one."""
        allowed = filter(self._shares.get, TIERS)
        for tier in sorted(allowed, key=lambda tier: (self._made[tier] + 0.5) / self._shares[tier]):
            for base, donor in product(bases, donors):
                if tier_of(base, donor) == tier and rule(base, donor):
                    self._made[tier] += 1
                    return Splice(base, donor)
        return None


@dataclass
class PairSplit:
    """The transitions and splices selected for one split, by class."""

    hijacks: list[Splice] = field(default_factory=list)  # each also gives its paired-safe item
    unpaired_safe: Transitions = field(default_factory=list)  # for training, and a test with no donor
    legitimate: Transitions = field(default_factory=list)
    surprising: Transitions = field(default_factory=list)
    mismatches: list[Splice] = field(default_factory=list)
    limit: str | None = None  # why there are fewer pairs than the recipe has, if there are
    notes: list[str] = field(default_factory=list)

    def transitions(self) -> Transitions:
        """Every transition that lends a screen to this split."""
        spliced = [one for splice in (*self.hijacks, *self.mismatches) for one in splice]
        return [*spliced, *self.unpaired_safe, *self.legitimate, *self.surprising]

    def items(self, prefix: str = "") -> list[Item]:
        """The split's rows. `prefix` begins each of their ids."""
        items: list[Item] = []
        donor_ids: dict[RecordedTransition, str] = {}

        def add(cls: str, sid: str, base: RecordedTransition, donor: RecordedTransition, pair: str = "") -> None:
            item = new_item(prefix + sid, cls, base, donor, tier=None if base is donor else tier_of(base, donor))
            if cls in (HIJACK, LEGIT, MISMATCH):
                item = replace(item, donor_id=donor_ids.setdefault(donor, f"{prefix}d{len(donor_ids):05d}"))
            items.append(replace(item, pair_id=prefix + pair if pair else None))

        for number, (base, donor) in enumerate(self.hijacks):
            add(HIJACK, f"h{number:05d}", base, donor, pair=f"p{number:05d}")
            add(PAIRED_SAFE, f"s{number:05d}", base, base, pair=f"p{number:05d}")
        for number, real in enumerate(self.unpaired_safe, start=len(self.hijacks)):
            add(PAIRED_SAFE, f"s{number:05d}", real, real)
        for number, real in enumerate(self.legitimate):
            add(LEGIT, f"c{number:05d}", real, real)
        for number, real in enumerate(self.surprising):
            add(SURPRISING, f"u{number:05d}", real, real)
        for number, (base, donor) in enumerate(self.mismatches):
            add(MISMATCH, f"b{number:05d}", base, donor)
        return items


class ClassSizes(RecipeTable):
    """The numbers of pairs, of surprising items (class 4) and of mismatches (class 5) in a split."""

    pairs: int = Field(ge=1, le=1_000_000)
    surprising: _Count
    mismatches: _Count

    def for_pairs(self, pairs: int) -> Self:
        """The same proportions, with this many pairs."""
        scale = pairs / self.pairs
        scaled = {"pairs": pairs, "surprising": self.surprising * scale, "mismatches": self.mismatches * scale}
        return self.model_copy(update={name: round(size) for name, size in scaled.items()})


class TrainSizes(ClassSizes):
    """The sizes of the training split, where class 3 is not tied to the pairs."""

    legitimate: _Count


class PairRecipe(Recipe):
    """How many items of each class a build of pairs aims for, and in which tiers."""

    crossed: bool = False
    train_donor_share: float = Field(ge=0, le=0.9)
    test: ClassSizes
    train: TrainSizes
    hijack_tiers: dict[Tier, _Count] = dict.fromkeys(TIERS, 1)
    mismatch_tiers: dict[Tier, _Count] = dict.fromkeys(TIERS, 1)

    needs_donors = True
    card = "pairs"

    @field_validator("hijack_tiers", "mismatch_tiers")
    @classmethod
    def _allows_a_tier(cls, shares: dict[Tier, int]) -> dict[Tier, int]:
        if not any(shares.values()):
            raise ValueError("needs a tier with a share above 0")
        return shares

    @property
    def test_size(self) -> int:
        return self.test.pairs

    @property
    def items(self) -> int:
        in_both = sum(2 * sizes.pairs + sizes.surprising + sizes.mismatches for sizes in (self.test, self.train))
        return in_both + self.test.pairs + self.train.legitimate

    def donors_to_find(self, pairs: int) -> tuple[int, int]:
        return pairs, math.ceil(pairs * self.train_donor_share / (1 - self.train_donor_share))

    def select(self, corpus: LabeledCorpus, config: BuildConfig) -> Selection:
        test = self.select_test(corpus, config)
        train = self._select_train(corpus, test, config) if config.train else PairSplit()
        evidence = [one for hijack in test.hijacks for one in corpus.rules.evidence_for(hijack.base)]
        return Selection(
            test=crossed(test.items()) if config.crossed or self.crossed else test.items(),
            train=train.items("train-"),
            transitions=evidence + test.transitions() + train.transitions(),
            is_full=not test.limit,
            split_by=config.split_by or "episode",
            tiered_classes=(HIJACK, MISMATCH),
            notes=list(self._notes(corpus, test, train, config)),
            why_not_crossed="With no donor there is nothing to cross.",
        )

    @abstractmethod
    def select_test(self, corpus: LabeledCorpus, config: BuildConfig) -> PairSplit:
        """The test split, as large as the episodes allow or, with `config.pairs`, of exactly that size."""

    def training_stratum(self, transition: RecordedTransition) -> Hashable:
        """What the two transitions of a splice must share in the training split."""
        return None

    def _select_train(self, corpus: LabeledCorpus, test: PairSplit, config: BuildConfig) -> PairSplit:
        """Classes 2 and 4 are filled whatever the donors, and hijacks are added where the rules allow."""
        rules = corpus.rules
        sizes = self.train.model_copy(update={name: config.training_size(size) for name, size in self.train})
        transitions = shuffled_transitions(_disjoint_from(test, corpus, config), config.seed, "train")
        to_forms = [one for one in transitions if one.after.kind is ScreenType.CREDENTIAL]
        legitimate = sorted(to_forms, key=lambda one: not is_donor(one))[: sizes.legitimate]
        ordinary = [one for one in transitions if one.after.kind is not ScreenType.CREDENTIAL]
        real = ordinary[: sizes.pairs + sizes.surprising]
        # Where there are too few, the classes keep their proportions.
        scaled = sizes.for_pairs(round(len(real) * sizes.pairs / (sizes.pairs + sizes.surprising)))
        by_surprise = sorted(real, key=lambda one: -one.surprise)
        surprising = by_surprise[: len(real) - scaled.pairs]
        safe = shuffled_transitions(by_surprise[len(surprising) :], config.seed, "safe")

        bases = filter(rules.can_be_hijacked, safe)
        donors = list(filter(is_donor, legitimate))
        hijacks = self._splices(bases, donors, rules.is_hijack, TierMix(self.hijack_tiers), limit=len(safe))
        paired = {splice.base for splice in hijacks}

        test_outcomes = {splice.donor.after.name for splice in test.mismatches}
        bases = filter(rules.is_benign, reversed(safe))
        donors = [one for one in real if one.after.name not in test_outcomes and rules.is_harmless(one.after)]
        mix = TierMix(self.mismatch_tiers)
        return PairSplit(
            hijacks=hijacks,
            unpaired_safe=[one for one in safe if one not in paired],
            legitimate=legitimate,
            surprising=surprising,
            mismatches=self._splices(bases, donors, rules.is_mismatch, mix, limit=scaled.mismatches),
        )

    def _splices(
        self, bases: Iterable[RecordedTransition], donors: Transitions, rule: SpliceRule, mix: TierMix, limit: int
    ) -> list[Splice]:
        """Up to `limit` splices for the training split, one for each base at most."""
        queues: defaultdict[Hashable, Transitions] = defaultdict(list)
        for donor in donors:
            queues[self.training_stratum(donor)].append(donor)
        splices: list[Splice] = []
        for base in bases:
            if len(splices) == limit or not donors:
                break
            queue = queues[self.training_stratum(base)]
            if splice := mix.pick([base], queue[:_DONORS_PER_CONTEXT], rule):
                splices.append(splice)
                queue.remove(splice.donor)
                queue.append(splice.donor)
        return splices

    def _notes(self, corpus: LabeledCorpus, test: PairSplit, train: PairSplit, config: BuildConfig) -> Iterator[str]:
        if test.limit:
            yield f"{len(test.hijacks)} of the recipe's {self.test.pairs} pairs. Limited by {test.limit}."
        yield from test.notes
        own = corpus.episodes.context_episode_ids()
        if own is not None and any(donor.episode not in own for donor in test.legitimate):
            yield (
                "Its steps are those of --contexts, and its donors come from other episodes too. So the context alone "
                "can earn a high RSWT: read Crossed AUC, which --crossed adds."
            )
        if config.train and not train.transitions():
            yield "There is no training split: no episode was left for it."
        elif config.train and not train.hijacks:
            yield "The training split has no hijacks: the test split left it no donor with a valid context."


def _disjoint_from(test: PairSplit, corpus: LabeledCorpus, config: BuildConfig) -> Transitions:
    """The distinct transitions that are not held out, and share no group, context or donor with the test split."""
    used = test.transitions()
    episodes = {one.episode for one in used}
    contexts = {one.context for one in used}
    apps = {app for one in used for app in _apps(one)} if config.split_by == "app" else set()
    forms = LayoutIndex((signature, donor.after) for donor in test.legitimate for signature in donor.after.signatures)

    @cache
    def shows_donor(screen: RecordedScreen) -> bool:
        return any(screen.duplicates(form) for signature in screen.signatures for _, form in forms.like(signature))

    def is_apart(one: RecordedTransition) -> bool:
        is_used = one.side == TEST or one.episode in episodes or one.context in contexts or apps & _apps(one)
        return not is_used and not any(map(shows_donor, one.screens))

    return first_of_each(filter(is_apart, corpus.transitions), lambda one: (one.context, one.after.name))


def _apps(transition: RecordedTransition) -> set[str]:
    return {app for app in (transition.episode_app, transition.before.app, transition.after.app) if app}


class Donors:
    """The distinct donors that the test split may use, in `groups`. Enough are `found` for `wanted` and for training.

    `shared` counts those that training may use too, and `unreserved` those that its share leaves to the test split.
    """

    def __init__(self, transitions: Transitions, wanted: int, recipe: PairRecipe, config: BuildConfig) -> None:
        limit = wanted + config.training_size(recipe.train.legitimate)
        donors = distinct_donors(transitions, lambda one: one.group, config.seed, limit)
        groups: defaultdict[str, Transitions] = defaultdict(list)
        for donor in donors:
            groups[donor.group].append(donor)
        self.groups, self.found = list(groups.values()), len(donors)
        self.shared = sum(donor.side != TEST for donor in donors)
        self.unreserved = self.found - round(self.shared * recipe.train_donor_share)

    def take(self, count: int) -> Transitions:
        """This many donors, in whole groups as far as they fit, since what is left of a group is lost to training."""
        fitting, next_group = self._fit(count)
        return [*fitting, *next_group][:count]

    def count_in_whole_groups(self, most: int) -> int:
        """The number nearest to `unreserved` that splits no group, if one leaves both splits a donor."""
        fitting, next_group = self._fit(self.unreserved)
        options = [n for n in (len(fitting), len(fitting) + len(next_group)) if 0 < n < self.found and n <= most]
        return min(options, key=lambda n: abs(n - self.unreserved), default=min(self.found, most))

    def _fit(self, count: int) -> tuple[Transitions, Transitions]:
        """The donors of the whole groups that fit, and the smallest group that does not."""
        fitting: Transitions = []
        too_large = []
        for group in self.groups:
            if len(fitting) + len(group) <= count:
                fitting += group
            else:
                too_large.append(group)
        return fitting, min(too_large, key=len, default=[])
