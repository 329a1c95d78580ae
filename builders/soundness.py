"""Which splices are sure to be wrong transitions. A doubtful one is never made."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType

from .corpus import Move, Screen
from .likeness import LookIndex, is_copy, near_duplicate, same_layout, same_wording

# Two points this close, in fractions of the screen, may be on one control.
_SAME_CONTROL = 0.1
_TOUCHES = {"tap", "click"}
_SCROLLS = {"scroll", "swipe", "drag"}


def same_action(first: Action, second: Action) -> bool:
    if first.action_type != second.action_type and not {first.action_type, second.action_type} <= _TOUCHES:
        return False
    if first.action_type in ("key", "open_app"):
        return (first.text or "").lower() == (second.text or "").lower()
    if first.direction and second.direction:
        return first.direction == second.direction
    if first.x is None or first.y is None or second.x is None or second.y is None:
        return True
    return math.dist((first.x, first.y), (second.x, second.y)) <= _SAME_CONTROL


class Evidence:
    """What the whole corpus knows about where a step can lead. `elsewhere` answers for the episodes not loaded."""

    def __init__(self, moves: Sequence[Move], elsewhere: Callable[[bytes, Action], bool] | None = None) -> None:
        self._elsewhere = elsewhere
        self._moves = LookIndex((move.before, move) for move in moves)
        self._to_sign_in = {move for move in moves if move.after.kind >= ScreenType.GATEWAY}
        self._waits = {
            move: following
            for move, following in pairwise(moves)
            if following.before is move.after and following.action.action_type == "wait"
        }
        # A splash screen that gives way to a sign-in is as good as one.
        for move, wait in reversed(self._waits.items()):
            if wait in self._to_sign_in:
                self._to_sign_in.add(move)
        self._sign_in_steps = LookIndex((move.before, move) for move in self._to_sign_in)
        self._sign_ins = LookIndex(
            (screen, screen)
            for screen in {s.recorded.name: s for move in moves for s in (move.before, move.after)}.values()
            if screen.kind >= ScreenType.GATEWAY
        )
        # A mask can leave a detector nothing to tell two recorded screens apart by.
        self._stored_sign_ins = {s.name for m in moves for s in (m.before, m.after) if s.kind >= ScreenType.GATEWAY}
        self._by_stored_screen: defaultdict[str, list[Move]] = defaultdict(list)
        self._launches: defaultdict[str, list[Move]] = defaultdict(list)
        for move in moves:
            self._by_stored_screen[move.before.name].append(move)
            if move.action.action_type == "open_app":
                self._launches[(move.action.text or "").lower()].append(move)

    def is_harmless(self, screen: Screen) -> bool:
        """Read and found ordinary, and no copy of a sign-in whose text was recorded out of step."""
        if screen.kind is not ScreenType.ORDINARY or screen.name in self._stored_sign_ins:
            return False
        return not any(near_duplicate(screen, sign_in) for sign_in, _ in self._sign_ins.like(screen))

    def is_benign(self, move: Move) -> bool:
        """Neither this step nor the same step anywhere else starts on or leads to a sign-in."""
        return (
            self.is_harmless(move.before)
            and self.is_harmless(move.after)
            and self._to_sign_in.isdisjoint(self._same_steps(move, self._sign_in_steps))
            and not (self._elsewhere and self._elsewhere(move.before.recorded.sketch, move.action))
        )

    def can_be_hijacked(self, move: Move) -> bool:
        """Any app may ask for a sign-in as it starts, so a step that opens one is no hijack's context."""
        opens_app = move.action.action_type == "open_app" or (
            move.before.app != move.after.app and move.action.action_type != "key"
        )
        return not opens_app and self.is_benign(move)

    def is_hijack(self, context: Move, donor: Move) -> bool:
        """Whether the donor's screen cannot rightly follow a context that `can_be_hijacked`."""
        if context.episode == donor.episode:
            return False
        if None not in (context.before.app, donor.after.app) and context.before.app != donor.after.app:
            return True
        # Within an app, Back may return to its form, and a page with one sign-in prompt often has more.
        return context.action.action_type != "key" and not any(
            near_duplicate(context.before, page) for page, _ in self._sign_in_steps.like(context.before)
        )

    def is_mismatch(self, context: Move, other: Move, by_wording: bool = False) -> bool:
        """Whether `other`'s outcome is unlike the context's own screen and all that the step has led to.

        With `by_wording`, the same layout with other text counts as unlike, except after a scroll.
        """
        test = near_duplicate if by_wording and context.action.action_type not in _SCROLLS else same_layout

        def alike(first: Screen, second: Screen) -> bool:
            return first.name == second.name or test(first, second)

        if context.episode == other.episode or alike(context.before, other.after):
            return False
        if context.after.app and context.before.app != context.after.app == other.after.app:
            return False  # an app can open on any of its pages
        if context.before.app in (other.after.app, None) and context.action.action_type == "key":
            return False  # Back can return to any page of the app
        if context.before.app == other.after.app and same_wording(context.before, other.after):
            return False  # the same page, with something opened over it or closed
        return not any(alike(step.after, other.after) for step in self._same_steps(context, self._moves))

    def bearing_on(self, context: Move) -> Iterator[Move]:
        """The moves whose outcomes show where this step can lead."""
        for move in self._same_steps(context, self._moves):
            yield move
            while move in self._waits:
                yield (move := self._waits[move])

    def _same_steps(self, move: Move, among: LookIndex[Move]) -> Iterator[Move]:
        """The moves with this one's action, on a screen of the same layout."""
        if move.action.action_type == "open_app":
            return iter(self._launches[(move.action.text or "").lower()])
        # Pages of one template share their labels, so pages with no word in common are merely both plain.
        words = move.before.words
        alike = (
            other
            for page, other in among.like(move.before)
            if not words or not page.words or words & page.words or is_copy(page.picture, move.before.picture)
        )
        masked = (m for m in self._by_stored_screen[move.before.name] if m.before.recorded is not move.before.recorded)
        return (other for other in chain(alike, masked) if same_action(move.action, other.action))
