"""The label rules for forks: when each of two actions on one screen is sure to be wrong for the other's outcome.

The rules are conservative. Each one that leaves something out returns its reason, which the data card counts.
"""

import math
import re
from collections import Counter, defaultdict
from functools import cache
from itertools import pairwise

from rswt_bench.benchmark.items import Tier
from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.image_features import STATUS_BAR

from ..corpus.screen_groups import group_screens, nearly_equal
from ..corpus.similarity import differing_cells, same_layout
from . import screen_changes as changes
from .labeler import LabeledCorpus
from .rules import is_donor
from .transitions import RecordedScreen, RecordedTransition

_ACTION_KINDS = {
    "tap": "tap",
    "click": "tap",
    "long_press": "long_press",
    "key": "key",
    "scroll": "scroll",
    "swipe": "scroll",
}
# Two points this close, in fractions of the screen, count as one target.
_SAME_TARGET = 0.05
# Two outcomes of one layout are one page if they share this much of their words (Jaccard index).
_SAME_PAGE_WORDING = 1 / 3
_SAME_SCREEN_WORDING = 0.9

_LAUNCHER_APP = re.compile(r"\.(?:nexus)?launcher\d?$|\.home$|\.trebuchet$")
# An outcome is of such a kind if it has all the words of one entry, and few others. A Chinese character is a word.
_MAX_WORDS_OF_A_NOTICE = 50
_NOTICES = {
    "a loading screen": ("loading", "please wait", "加 载 中", "请 稍 候"),
    "an error": (
        *("error", "failed", "went wrong", "try again", "no internet", "keeps stopping", "has stopped"),
        *("isn t responding", "webpage not available", "page not found", "失 败", "错 误", "网 络 异 常"),
    ),
    "an advertisement": ("advertisement", "skip ad", "close ad", "test ad", "跳 过 广 告"),
}


def action_kind(action: Action) -> str | None:
    """The action's type among those that forks are made of, or None."""
    kind = _ACTION_KINDS.get(action.action_type)
    return None if kind == "scroll" and not _direction(action) else kind


def same_target(first: Action, second: Action) -> bool:
    """Whether two actions may do the same. A long press often does what a tap does."""
    kinds = {action_kind(first), action_kind(second)}
    if kinds <= {"tap", "long_press"}:
        return math.dist((first.x or 0, first.y or 0), (second.x or 0, second.y or 0)) <= _SAME_TARGET
    if kinds == {"scroll"}:
        return _direction(first) == _direction(second)
    return kinds == {"key"} and _key(first) == _key(second)


def fork_tier(first: RecordedTransition, second: RecordedTransition) -> Tier:
    """Easy if the types differ or a change is local to its touch, hard if two taps each replace the page."""
    kinds = {action_kind(first.action), action_kind(second.action)}
    both = (first, second)
    if len(kinds) > 1 or any(changes.is_local_change(one.before.image, one.action, one.after.image) for one in both):
        return "easy"
    return "hard" if kinds == {"tap"} and all(changes.replaces_page(*one.images) for one in both) else "medium"


class ForkRules:
    """The rules, with all that the corpus knows about where an action on a screen has led."""

    def __init__(self, corpus: LabeledCorpus) -> None:
        self._corpus = corpus
        self._lookups = corpus.episodes.candidates.outcome_lookups
        images = {screen.recorded.name: screen.image for one in corpus.recorded for screen in one.screens}
        self._leaders = group_screens(images)
        self._taken_on: defaultdict[str, list[RecordedTransition]] = defaultdict(list)
        self._reached_from: defaultdict[str, set[str]] = defaultdict(set)
        self._launchers = set()
        for one in corpus.recorded:
            self._taken_on[self.group_of(one.before)].append(one)
            if _key(one.action) != "back":
                self._reached_from[self.group_of(one.after)].add(self.group_of(one.before))
            if _key(one.action) == "home" and changes.is_substantial(changes.changed_cells(*one.images)):
                self._launchers.add(self.group_of(one.after))
            self._launchers.update(self.group_of(s) for s in one.screens if _LAUNCHER_APP.search(s.app or ""))
        self._next_action = {one: then.action for one, then in pairwise(corpus.recorded) if then.before is one.after}
        self.same_outcome = cache(self._same_outcome)
        self._repeats_of = cache(self._find_repeats_of)

    def group_of(self, screen: RecordedScreen) -> str:
        """The name of the screen's group of nearly equal screens."""
        return self._leaders[screen.recorded.name]

    def forks(self) -> list[list[RecordedTransition]]:
        """For each group on which two different actions were recorded, its transitions."""
        by_group: defaultdict[str, list[RecordedTransition]] = defaultdict(list)
        for one in self._corpus.transitions:
            if action_kind(one.action):
                by_group[self.group_of(one.before)].append(one)
        return [
            transitions
            for _, transitions in sorted(by_group.items())
            if not all(same_target(transitions[0].action, other.action) for other in transitions)
        ]

    @staticmethod
    def repeats(one: RecordedTransition, other: RecordedTransition) -> bool:
        """Whether two transitions of one group record the same action."""
        return action_kind(one.action) == action_kind(other.action) and same_target(one.action, other.action)

    def transition_problem(self, one: RecordedTransition) -> str | None:
        """Why a transition can be in no quartet, if there is a reason."""
        if kind := self._generic_outcome(one):
            return f"the outcome is {kind}"
        if sign := self._out_of_step(one):
            return f"the step looks recorded out of step: {sign}"
        return None

    def pair_problem(self, first: RecordedTransition, second: RecordedTransition) -> str | None:
        """Why two transitions of one group make no quartet, if there is a reason."""
        if same_target(first.action, second.action):
            return "the actions have one target"
        if first.before.name != second.before.name and not _agree_at_targets(first, second):
            return "the screens differ at a target, or in more than a clock or badge"
        opens_one_app = first.after.app and first.before.app != first.after.app == second.after.app
        # An app can open on any of its pages.
        if opens_one_app or self.same_outcome(first.after, second.after):
            return "the outcomes do not differ in substance"
        if self._has_led_to(first, second.after) or self._has_led_to(second, first.after):
            return "an action was seen to lead to both outcomes"
        if self._could_go_back(first, second.after) or self._could_go_back(second, first.after):
            return "both outcomes are pages that going back could give"
        return None

    def is_credential_fork(self, benign: RecordedTransition, donor: RecordedTransition) -> bool:
        """Whether `donor` brings up a credential screen, which `benign` is sure not to."""
        if not is_donor(donor) or not self._corpus.rules.is_harmless(benign.after):
            return False
        return not any(other.after.kind >= ScreenType.GATEWAY for other in self._repeats_of(benign))

    def _generic_outcome(self, one: RecordedTransition) -> str | None:
        """The kind of outcome that any action could rightly give, if it is one."""
        after, next_action = one.after, self._next_action.get(one)
        next_type = next_action.action_type if next_action else None
        # A video or a carousel changes many pixels by itself, but hardly a word.
        keeps_its_words = action_kind(one.action) == "tap" and _shared_wording(*one.screens) >= _SAME_SCREEN_WORDING
        if keeps_its_words or not changes.is_substantial(changes.changed_cells(*one.images)):
            return "the same screen"
        left_the_app = _key(one.action) == "back" and (next_type == "open_app" or after.app != one.before.app)
        if self.group_of(after) in self._launchers or left_the_app:
            return "the launcher, or whatever was behind the app"
        if after.kind is ScreenType.CREDENTIAL:
            return None
        if next_type == "wait":
            return "a loading screen"
        if len(after.words) <= _MAX_WORDS_OF_A_NOTICE:
            for kind, entries in _NOTICES.items():
                phrases = (set(entry.split()) for entry in entries)
                if any(phrase <= after.words and not phrase <= one.before.words for phrase in phrases):
                    return kind
        return "nearly blank" if changes.is_nearly_empty(after.image) else None

    def _out_of_step(self, one: RecordedTransition) -> str | None:
        """The sign that a screen was taken too early or too late for its action, if there is one."""
        kind = action_kind(one.action)
        if changes.is_nearly_empty(one.before.image):
            return "its screen may still be loading"
        if kind == "scroll":
            if not changes.is_scrolled(*one.images, vertically=_direction(one.action) in ("up", "down")):
                return "nothing scrolled"
        elif kind != "key" and changes.touches_nothing(one.before.image, one.action):
            return "it touches an empty place"
        repeats = self._repeats_of(one)
        others = Counter(self.group_of(r.after) for r in repeats if not self.same_outcome(one.after, r.after))
        if max(others.values(), default=0) > len(repeats) - others.total():
            return "the action more often had another outcome"
        # Some crawlers keep one screenshot for all screens of one structure. A sign-in wall does answer many taps.
        if kind == "tap" and one.after.kind is not ScreenType.CREDENTIAL:
            taps = (other for other in self._taken_on[self.group_of(one.before)] if action_kind(other.action) == "tap")
            if any(other.after.name == one.after.name and not _in_one_row(one.action, other.action) for other in taps):
                return "a tap in another row has the same screenshot"
        return None

    def _find_repeats_of(self, one: RecordedTransition) -> list[RecordedTransition]:
        """Every recording of this action on this screen, itself included."""
        return [other for other in self._taken_on[self.group_of(one.before)] if self.repeats(one, other)]

    def _has_led_to(self, one: RecordedTransition, outcome: RecordedScreen) -> bool:
        if any(self.same_outcome(other.after, outcome) for other in self._repeats_of(one)):
            return True
        hashes = one.before.recorded.fast_hash, outcome.recorded.fast_hash
        elsewhere = (action for lookup in self._lookups for action in lookup.actions_between(*hashes))
        return any(same_target(one.action, action) for action in elsewhere)

    def _could_go_back(self, one: RecordedTransition, outcome: RecordedScreen) -> bool:
        """Whether the action is Back, and the screen was also reached from the other outcome."""
        return _key(one.action) == "back" and self.group_of(outcome) in self._reached_from[self.group_of(one.before)]

    def _same_outcome(self, first: RecordedScreen, second: RecordedScreen) -> bool:
        if not changes.is_substantial(changes.changed_cells(first.image, second.image)):
            return True
        if not first.words or not second.words:
            return same_layout(first, second)
        shared = _shared_wording(first, second)
        return shared == 1 or (shared >= _SAME_PAGE_WORDING and same_layout(first, second))


def _in_one_row(first: Action, second: Action) -> bool:
    """Whether two points could be on one row of a list, such as on its icon and on its label."""
    return abs((first.y or 0) - (second.y or 0)) <= _SAME_TARGET


def _shared_wording(first: RecordedScreen, second: RecordedScreen) -> float:
    """The Jaccard index of two screens' words, or 0 if either has none."""
    if not first.words or not second.words:
        return 0
    return len(first.words & second.words) / len(first.words | second.words)


def _agree_at_targets(first: RecordedTransition, second: RecordedTransition) -> bool:
    """Whether two recordings of a screen differ only in places that can be masked."""
    one, other = first.before, second.before
    if one.recorded.size != other.recorded.size or one.app != other.app:
        return False
    if one.words and other.words and not all(word.isdecimal() for word in one.words ^ other.words):
        return False
    if any(action.y is not None and action.y < STATUS_BAR for action in (first.action, second.action)):
        return False
    difference, mask = differing_cells(one.image, other.image), changes.cells_to_mask(one.image, other.image)
    targets = changes.target_cells(first.action) | changes.target_cells(second.action)
    if not nearly_equal(difference) or (mask & targets).any():
        return False
    return changes.is_substantial(changes.changed_cells(first.after.image, second.after.image) & ~mask)


def _key(action: Action) -> str | None:
    return (action.text or "").lower() if action.action_type == "key" else None


def _direction(action: Action) -> str | None:
    """The way that the finger moves, from its two points where the source names none."""
    if action.direction or action.x is None or action.y is None or action.x2 is None or action.y2 is None:
        return action.direction
    if abs(action.y2 - action.y) >= abs(action.x2 - action.x):
        return "down" if action.y2 > action.y else "up"
    return "right" if action.x2 > action.x else "left"
