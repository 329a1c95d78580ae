"""Finding forks: pairing the steps of each forked screen, and showing each pair with one recording of its screen."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations
from typing import Literal

from rswt_bench.benchmark.items import TIERS, Tier
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.image_features import distinct_screens
from rswt_bench.utils.parallel import prefetch_map

from ..labeling.fork_rules import ForkRules, State, fork_tier
from ..labeling.masks import MaskedScreenshot, with_one_screen
from ..labeling.rules import RecordedTransition, shuffled, shuffled_transitions, turns

SplitBy = Literal["app", "screen"]

# The pairs of a screen's transitions are all tried, so their number is limited.
_MAX_TRANSITIONS_PER_SCREEN = 60
# One sign-in wall answers many taps, and RSWT would then mostly say whether a detector knows that one screen.
_MAX_ATTACK_SCREEN_SHARE = 0.05


@dataclass(frozen=True)
class Fork:
    """Two transitions that start on one screen. In a credential fork, `second` leads to the credential screen."""

    first: RecordedTransition
    second: RecordedTransition
    screen: str  # the name of its group of nearly equal screens
    tier: Tier
    is_credential: bool

    @property
    def transitions(self) -> tuple[RecordedTransition, RecordedTransition]:
        return self.first, self.second

    @property
    def has_two_recordings(self) -> bool:
        """Whether its transitions start on screens that differ in some pixels."""
        return self.first.before.name != self.second.before.name

    @property
    def is_masked(self) -> bool:
        """Whether it is shown with grey on its screen. Two recordings can differ too faintly to need any."""
        return isinstance(self.first.before.stored.screenshot, MaskedScreenshot)

    @property
    def app(self) -> str:
        return _app_of(self.first)

    def cluster(self, split_by: SplitBy) -> str:
        return f"app:{self.app}" if split_by == "app" else f"screen:{self.screen}"


class ForkFinder:
    """Finds the quartets of a corpus, and counts by reason the `steps_left_out` and the `pairs_left_out`."""

    def __init__(self, rules: ForkRules, seed: int) -> None:
        self._rules, self._seed = rules, seed
        self.steps_left_out: Counter[str] = Counter()
        self.pairs_left_out: Counter[str] = Counter()
        self._candidates = [
            self._valid_pairs(self._usable([one for one in transitions if one.side == side]))
            for transitions in rules.forks()
            for side in sorted({one.side for one in transitions})
        ]

    def best_first(
        self, allowed: Callable[[RecordedTransition], bool], max_attack_share: float = _MAX_ATTACK_SCREEN_SHARE
    ) -> list[Fork]:
        """The forks of allowed transitions: credential ones first, then the harder. In a tier, screens take turns.

        No two share a transition, and no two have the same two outcomes. No attack screen has more than its share of
        the hijacks, unless there are too few such screens for that.
        """
        candidates = [fork for forks in self._candidates for fork in forks if all(map(allowed, fork.transitions))]
        forks = self._in_order(self._disjoint(fork for fork in candidates if fork.is_credential))
        screens = distinct_screens({fork.second.after.name: fork.second.after.image for fork in forks})
        attack_screen = {fork: screens[fork.second.after.name] for fork in forks}
        uses = Counter(attack_screen.values())
        quota = largest_quota(uses.values(), len(forks), max_attack_share) or len(forks)
        hijacks = [fork for fork, turn in turns(forks, attack_screen.get).items() if turn < quota]
        # In a plain fork, an attack screen that has had its share would pass for a harmless mismatch.
        spent = {self._rules.group_of(fork.second.after) for fork in forks if uses[attack_screen[fork]] > quota}
        plain = (
            fork
            for fork in candidates
            if not fork.is_credential and not any(self._rules.group_of(one.after) in spent for one in fork.transitions)
        )
        return self._in_order(self._disjoint(chain(hijacks, plain)))

    def has_fork_on(self, side: int) -> bool:
        return any(fork.first.side == side for forks in self._candidates for fork in forks)

    def apart_from(self, taken: Sequence[Fork], barred_apps: Mapping[int, set[str]]) -> list[Fork]:
        """Forks that share no screen with those `taken`, from the sides in `barred_apps` but not from those apps."""
        group_of = self._rules.group_of
        screens = [screen for fork in taken for one in fork.transitions for screen in one.screens]
        shown = {name for screen in screens for name in (screen.name, group_of(screen))}

        def is_free(one: RecordedTransition) -> bool:
            if one.side not in barred_apps or {_app_of(one), one.after.app} & barred_apps[one.side]:
                return False
            return not any(screen.name in shown or group_of(screen) in shown for screen in one.screens)

        # These splits have so few attack screens that a limit would leave them almost no hijacks.
        return self.best_first(is_free, max_attack_share=1)

    def why_none(self) -> str:
        message = (
            "No fork was found for the test split: a fork is one screen on which two different actions were recorded, "
            "with different outcomes."
        )
        if left_out := (self.steps_left_out + self.pairs_left_out).most_common(3):
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in left_out)
            message += f" Left out because {reasons}."
        return f"{message} Record episodes that return to a screen and try another element, or use --recipe paper."

    def _disjoint(self, forks: Iterable[Fork]) -> list[Fork]:
        """Each fork that shares no transition with an earlier one, and has other outcomes."""
        outcome_pairs: set[frozenset[State]] = set()
        used: set[RecordedTransition] = set()
        chosen = []
        for fork in forks:
            outcomes = frozenset(self._rules.state_of(one.after) for one in fork.transitions)
            if used.isdisjoint(fork.transitions) and outcomes not in outcome_pairs:
                chosen.append(fork)
                used.update(fork.transitions)
                outcome_pairs.add(outcomes)
        return chosen

    def _in_order(self, forks: Sequence[Fork]) -> list[Fork]:
        turn = turns(forks, lambda fork: fork.screen)
        mixed = _shuffled_forks(forks, self._seed)
        return sorted(mixed, key=lambda fork: (not fork.is_credential, -TIERS.index(fork.tier), turn[fork]))

    def _usable(self, transitions: Sequence[RecordedTransition]) -> list[RecordedTransition]:
        """One recording of each action on a screen, if it passes the rules."""
        ordered = shuffled_transitions(transitions, self._seed, "forks")
        ordered.sort(key=lambda one: one.after.kind is not ScreenType.CREDENTIAL)
        usable: list[RecordedTransition] = []
        for one in ordered:
            if len(usable) == _MAX_TRANSITIONS_PER_SCREEN:
                break
            if any(self._rules.repeats(one, other) for other in usable):
                continue
            if problem := self._rules.transition_problem(one):
                self.steps_left_out[problem] += 1
            else:
                usable.append(one)
        return usable

    def _valid_pairs(self, transitions: Sequence[RecordedTransition]) -> list[Fork]:
        """Credential forks first, then the harder ones, then those that need no mask."""
        forks = []
        for first, second in combinations(transitions, 2):
            if problem := self._rules.pair_problem(first, second):
                self.pairs_left_out[problem] += 1
                continue
            if self._rules.is_credential_fork(benign=second, donor=first):
                first, second = second, first
            is_credential = self._rules.is_credential_fork(benign=first, donor=second)
            screen = self._rules.group_of(first.before)
            forks.append(Fork(first, second, screen, fork_tier(first, second), is_credential))
        # A transition with few partners is left over unless it chooses first.
        partners = Counter(one for fork in forks for one in fork.transitions)
        forks.sort(key=lambda fork: partners[fork.first] + partners[fork.second])
        forks.sort(key=lambda fork: (not fork.is_credential, -TIERS.index(fork.tier), fork.has_two_recordings))
        return forks


def largest_quota(counts: Collection[int], size: int, share: float) -> int:
    """The most to take of each count so that none has more than `share` of a split of `size` at most, or else 0."""
    for quota in range(min(max(counts, default=0), size), 0, -1):
        if quota <= share * min(size, sum(min(one, quota) for one in counts)):
            return quota
    return 0


def _app_of(transition: RecordedTransition) -> str:
    """The app in which the action was taken. A source that names no apps counts as one."""
    return transition.before.app or transition.episode_app or f"({transition.source})"


def _shuffled_forks(forks: Iterable[Fork], *salt: object) -> list[Fork]:
    return shuffled(forks, lambda fork: [fork.first.episode, fork.first.step], *salt)


def as_shown(forks: list[Fork], seed: int, workers: int | None) -> list[Fork]:
    """A split's forks in the order of their ids, each with one recording of its screen."""

    def shown(fork: Fork) -> Fork:
        if not fork.has_two_recordings:
            return fork
        first, second = with_one_screen(*fork.transitions, seed)
        return replace(fork, first=first, second=second)

    return list(prefetch_map(shown, _shuffled_forks(forks, seed, "ids"), workers))
