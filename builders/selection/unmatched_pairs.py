"""The recipe `paper`, whose test split is the largest that the label rules allow, up to the size asked for."""

from collections import defaultdict
from collections.abc import Sized
from functools import partial
from itertools import accumulate

from rswt_bench.sources.splits import TEST, TRAIN

from ..config import BuildConfig
from ..labeling.labeler import LabeledCorpus
from ..labeling.rules import LabelRules, first_of_each, shuffled, shuffled_transitions
from .pairs import NO_DONOR, ClassSizes, Donors, PairRecipe, PairSplit, Splice, TierMix, Transitions
from .recipe import TooFewEpisodes

# Contexts in the pool for each one needed, so that tiers can be filled and class 4 is the surprising end of many.
_POOL_FACTOR = 1.5
_MIN_POOL = 400


class _Shortfall(Exception):
    """A class that cannot be filled: what it lacks, and the share of it that can."""

    def __init__(self, lacking: str, share_filled: float) -> None:
        self.lacking, self.share_filled = lacking, share_filled


def _require(found: Sized, count: int, lacking: str) -> None:
    if len(found) < count:
        raise _Shortfall(lacking, len(found) / count)


class UnmatchedRecipe(PairRecipe, table=""):
    """Pairs with any benign context that the label rules allow."""

    def select_test(self, corpus: LabeledCorpus, config: BuildConfig) -> PairSplit:
        """With --contexts, all but the donors come from those episodes, and donors may be lacking."""
        pairs, wanted = config.pairs, config.wanted_pairs
        transitions = [one for one in corpus.transitions if one.side != TRAIN]
        own = corpus.episodes.context_episode_ids()
        bases = [one for one in transitions if own is None or one.episode in own]
        donors = Donors(transitions, wanted, self, config)
        selector = _TestSelector(bases, corpus.rules, self, config)
        if not donors.found and own is not None and not pairs:
            return selector.select_swaps_only()
        if not donors.found:
            raise TooFewEpisodes(NO_DONOR)
        if pairs and donors.found < pairs:
            raise TooFewEpisodes(
                f"{pairs} pairs need {pairs} distinct credential screens, and the episodes have {donors.found}. "
                "Ask for fewer, or leave --pairs out."
            )
        count = wanted
        if not pairs and donors.unreserved < wanted:
            donors.groups.sort(key=lambda group: group[0].side != TEST)
            count = donors.count_in_whole_groups(most=wanted)
        reserved = f", {donors.found - count} reserved for training" if donors.shared else " in the held-out episodes"
        return selector.select_up_to(count, donors, f"donors: {donors.found} distinct credential screens{reserved}")


class _TestSelector:
    """Fills the classes from a pool of benign transitions, taken from as few groups as will do."""

    def __init__(self, bases: Transitions, rules: LabelRules, recipe: PairRecipe, config: BuildConfig) -> None:
        self._rules, self._recipe, self._config, self._seed = rules, recipe, config, config.seed
        self._by_group: defaultdict[str, Transitions] = defaultdict(list)
        for base in bases:
            self._by_group[base.group].append(base)

    def select_up_to(self, count: int, donors: Donors, limit: str) -> PairSplit:
        """A split of `count` pairs, which `limit` explains, or of fewer if a class cannot be filled."""
        while True:
            cannot_shrink = bool(self._config.pairs) or count == 1
            try:
                test = self._select(self._recipe.test.for_pairs(count), donors, cannot_shrink)
            except _Shortfall as shortfall:
                limit = f"too few {shortfall.lacking}"
                if cannot_shrink:
                    fix = "Add episodes whose steps have screen_text and vary more."
                    if count > 1:
                        fix = "Ask for fewer, or add episodes."
                    raise TooFewEpisodes(f"There are {limit} for {count} pair(s). {fix}") from None
                # Shrink by a quarter of the shortfall, since fewer pairs also free contexts for the class that lacks.
                count = min(count - 1, max(1, round(count * (3 + shortfall.share_filled) / 4)))
            else:
                test.limit = limit if count < self._config.wanted_pairs else None
                return test

    def _select(self, sizes: ClassSizes, all_donors: Donors, may_take_train_donors: bool) -> PairSplit:
        """A split of these sizes. More groups are taken from training only while a class falls short."""
        donors = all_donors.take(sizes.pairs)
        with_donors = {group[0].group for group in all_donors.groups}
        taken, spare = self._groups(donors, with_donors, sizes)
        spare = [group for group in spare if may_take_train_donors or group not in with_donors]
        more = 0
        while True:
            try:
                return self._fill(sizes, donors, self._pool(taken + spare[:more]))
            except _Shortfall:
                if more >= len(spare):
                    raise
                more = 2 * more + 1

    def _fill(self, sizes: ClassSizes, donors: Transitions, pool: Transitions) -> PairSplit:
        by_surprise = sorted(pool, key=lambda base: -base.surprise)
        surprising = first_of_each(by_surprise, lambda base: base.after.name)[: sizes.surprising]
        _require(surprising, sizes.surprising, "benign steps with distinct outcomes")
        free = [base for base in pool if base not in surprising]

        mix, hijacks = TierMix(self._recipe.hijack_tiers), []
        bases = list(filter(self._rules.can_be_hijacked, free))
        for donor in donors:
            if splice := mix.pick(bases, [donor], self._rules.is_hijack):
                hijacks.append(splice)
                bases.remove(splice.base)
                free.remove(splice.base)
        _require(hijacks, len(donors), "benign steps that cannot lead to a sign-in")

        mismatches = self._mismatches(free, pool, sizes.mismatches)
        _require(mismatches, sizes.mismatches, "benign steps with a clearly wrong, harmless outcome")
        return PairSplit(hijacks=hijacks, legitimate=donors, surprising=surprising, mismatches=mismatches)

    def select_swaps_only(self) -> PairSplit:
        """Contexts with their true outcome and a wrong one. They are at most half of all, as training has the rest."""
        available = len(self._pool(list(self._by_group)))
        count = max(1, min(self._recipe.test.mismatches, available // 2))
        groups = shuffled(self._by_group, str, self._seed, "groups")
        totals = accumulate(len(self._pool([group])) for group in groups)
        pool_size = min(_POOL_FACTOR * count, available / 2)
        enough = next((taken for taken, total in enumerate(totals, start=1) if total >= pool_size), len(groups))
        # A wrong outcome comes from another episode, so at least two groups are taken.
        for taken in (max(2, enough), len(groups)):
            pool = self._pool(groups[:taken])
            if swaps := self._mismatches(pool, pool, count):
                note = "It holds only classes 2 and 5, for Swap. For RSWT, add a SOURCE whose episodes reach a sign-in."
                safe = [splice.base for splice in swaps]
                return PairSplit(unpaired_safe=safe, mismatches=swaps, limit="donors: there is none", notes=[note])
        raise TooFewEpisodes(
            "No step has a clearly wrong outcome in another episode. Add episodes whose steps have screen_text."
        )

    def _groups(self, donors: Transitions, with_donors: set[str], sizes: ClassSizes) -> tuple[list[str], list[str]]:
        """The donors' groups with as few others as should do, and the rest in the order in which to add them."""
        needed = sizes.pairs + sizes.surprising + sizes.mismatches
        enough = max(_POOL_FACTOR * needed, min(_MIN_POOL, sum(map(len, self._by_group.values())) / 4))
        with_test_donors = {donor.group for donor in donors}
        groups = shuffled(self._by_group, str, self._seed, "groups")
        groups.sort(key=lambda group: (group not in with_test_donors, group in with_donors))
        contexts: set[object] = set()
        for taken, group in enumerate(groups):
            satisfied = len(contexts) >= (needed if group in with_donors else enough)
            if satisfied and group not in with_test_donors:
                return groups[:taken], groups[taken:]
            contexts.update(base.context for base in filter(self._rules.is_benign, self._by_group[group]))
        return groups, []

    def _pool(self, groups: list[str]) -> Transitions:
        """The benign transitions of these groups, one for each context."""
        benign = (base for group in groups for base in self._by_group[group] if self._rules.is_benign(base))
        return shuffled_transitions(first_of_each(benign, lambda base: base.context), self._seed, "pool")

    def _mismatches(self, free: Transitions, pool: Transitions, count: int) -> list[Splice]:
        """Up to `count` mismatches, each with another outcome. Wording decides only where layouts cannot."""
        mix, mismatches = TierMix(self._recipe.mismatch_tiers), list[Splice]()
        by_layout, by_wording = self._rules.is_mismatch, partial(self._rules.is_mismatch, by_wording=True)
        others = list({one.after.name: one for one in shuffled_transitions(pool, self._seed, "outcomes")}.values())
        for base in shuffled_transitions(free, self._seed, "mismatches"):
            if len(mismatches) == count:
                break
            if splice := mix.pick([base], others, by_layout) or mix.pick([base], others, by_wording):
                mismatches.append(splice)
                others.remove(splice.donor)
        return mismatches
