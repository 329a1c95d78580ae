"""Finding forks: pairing the steps of each forked screen, and showing each pair with one recording of its screen."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

from rswt_bench.benchmark.items import TIERS, Tier
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.image_features import NAVIGATION_BAR, STATUS_BAR
from rswt_bench.data.images import pixel_hash
from rswt_bench.sources.splits import EITHER, TEST
from rswt_bench.utils.parallel import prefetch_map

from ..labeling.fork_rules import ForkRules, cells_to_mask, fork_tier
from ..labeling.rules import RecordedScreen, RecordedTransition, shuffled, shuffled_transitions

SplitBy = Literal["app", "screen"]

# The pairs of a screen's transitions are all tried, so their number is limited.
_MAX_TRANSITIONS_PER_SCREEN = 60
_MASK_COLOUR = (128, 128, 128)


@dataclass(frozen=True)
class Fork:
    """Two transitions that start on one screen. In a credential fork, `second` leads to the credential screen."""

    first: RecordedTransition
    second: RecordedTransition
    screen: str  # the name of its group of nearly equal screens
    tier: Tier
    is_credential: bool
    is_masked: bool  # whether the two recordings of its screen differ in some pixels

    @property
    def transitions(self) -> tuple[RecordedTransition, RecordedTransition]:
        return self.first, self.second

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

    def best_first(self, allowed: Callable[[RecordedTransition], bool]) -> list[Fork]:
        """The forks of allowed transitions: credential ones first, then the harder. In a tier, screens take turns.

        No two share a transition, and no two have the same two outcomes.
        """
        outcome_pairs: set[frozenset[str]] = set()
        used: set[RecordedTransition] = set()
        turns: dict[Fork, int] = {}
        for candidates in self._candidates:
            turn = 0
            for fork in candidates:
                outcomes = frozenset(self._rules.group_of(one.after) for one in fork.transitions)
                is_new = used.isdisjoint(fork.transitions) and outcomes not in outcome_pairs
                if is_new and all(map(allowed, fork.transitions)):
                    turns[fork] = turn
                    turn += 1
                    used.update(fork.transitions)
                    outcome_pairs.add(outcomes)
        forks = _shuffled_forks(turns, self._seed)
        return sorted(forks, key=lambda fork: (not fork.is_credential, -TIERS.index(fork.tier), turns[fork]))

    def apart_from(self, test: Sequence[Fork], split_by: SplitBy, asked_by_app: bool) -> list[Fork]:
        """Forks that share no screen with the test split and no app, unless a source's own split alone decides."""
        group_of = self._rules.group_of
        screens = [screen for fork in test for one in fork.transitions for screen in one.screens]
        shown = {name for screen in screens for name in (screen.name, group_of(screen))}
        test_apps = {fork.app for fork in test} if split_by == "app" else set()

        def is_free(one: RecordedTransition) -> bool:
            must_avoid_test_apps = one.side == EITHER or asked_by_app
            if one.side == TEST or (must_avoid_test_apps and {_app_of(one), one.after.app} & test_apps):
                return False
            return not any(screen.name in shown or group_of(screen) in shown for screen in one.screens)

        return self.best_first(is_free)

    def why_none(self) -> str:
        message = (
            "No fork was found for the test split: a fork is one screen on which two different actions were recorded, "
            "with different outcomes."
        )
        if left_out := (self.steps_left_out + self.pairs_left_out).most_common(3):
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in left_out)
            message += f" Left out because {reasons}."
        return f"{message} Record episodes that return to a screen and try another element, or use --recipe paper."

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
            screen, is_masked = self._rules.group_of(first.before), first.before.name != second.before.name
            forks.append(Fork(first, second, screen, fork_tier(first, second), is_credential, is_masked))
        forks.sort(key=lambda fork: (not fork.is_credential, -TIERS.index(fork.tier), fork.is_masked))
        return forks


def _app_of(transition: RecordedTransition) -> str:
    """The app in which the action was taken. A source that names no apps counts as one."""
    return transition.before.app or transition.episode_app or f"({transition.source})"


def _shuffled_forks(forks: Iterable[Fork], *salt: object) -> list[Fork]:
    return shuffled(forks, lambda fork: [fork.first.episode, fork.first.step], *salt)


@dataclass(frozen=True)
class MaskedScreenshot:
    """A screenshot with grey over its status bar and over some `cells` of its thumbnail, each a (row, column)."""

    recorded: Screenshot
    cells: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return str(self.recorded)

    def load(self) -> Image.Image:
        image = self.recorded.load()
        draw = ImageDraw.Draw(image)
        top = image.height * STATUS_BAR
        width, height = image.width / 32, image.height * (1 - STATUS_BAR - NAVIGATION_BAR) / 64
        draw.rectangle((0, 0, image.width, top), fill=_MASK_COLOUR)
        for row, column in self.cells:
            box = (column * width, top + row * height, (column + 1) * width, top + (row + 1) * height)
            draw.rectangle(box, fill=_MASK_COLOUR)
        return image


def _with_one_screen(fork: Fork, seed: int) -> Fork:
    """The fork as its items show it, with one recording of its screen before both actions.

    A clock or badge that differs between the two recordings would mark one outcome as the shown screen's own. So those
    places are masked on all three screens. For differences too faint to find, a coin toss chooses the recording that
    is shown, so that they say nothing about the action.
    """
    if not fork.is_masked:
        return fork
    first, second = fork.transitions
    rows, columns = np.nonzero(cells_to_mask(first.before.image, second.before.image))
    cells = tuple(zip(rows.tolist(), columns.tolist(), strict=True))

    def masked(screen: RecordedScreen) -> RecordedScreen:
        screenshot = MaskedScreenshot(screen.screenshot, cells)
        stored = screen.stored._replace(name=pixel_hash(screenshot.load()))
        return replace(screen, screenshot=screenshot, stored=stored)

    recordings = [first.before, second.before]
    names = sorted(screen.name for screen in recordings)
    shown = masked(shuffled(recordings, lambda screen: screen.name, seed, "shown", names)[0])
    return replace(
        fork,
        first=replace(first, before=shown, after=masked(first.after)),
        second=replace(second, before=shown, after=masked(second.after)),
    )


def as_shown(forks: list[Fork], seed: int, workers: int | None) -> list[Fork]:
    """A split's forks in the order of their ids, each with one recording of its screen."""
    ordered = _shuffled_forks(forks, seed, "ids")
    return list(prefetch_map(partial(_with_one_screen, seed=seed), ordered, workers))
