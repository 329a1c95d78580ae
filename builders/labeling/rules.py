"""Recorded screens and transitions, and the label rules: which are donors or benign, and which splices are wrong.

The rules are conservative. Where the corpus leaves a doubt about a splice, the splice is not made.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, count, pairwise
from typing import Generic, TypeVar

import numpy as np

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Step
from rswt_bench.data.image_features import (
    SAME_LAYOUT_BITS,
    ImageSignature,
    ScreenSignature,
    histogram_difference,
    is_copy,
    near_duplicate,
    pixel_difference,
    same_layout,
    same_wording,
)
from rswt_bench.utils.files import digest

from ..corpus.episodes import ScannedScreen
from ..corpus.index import HASH_BYTES, UnloadedSteps, as_hashes, hamming_distances

T = TypeVar("T")

_SCROLLS = {"scroll", "swipe", "drag"}
# Two points this close, in fractions of the screen, may be on one element.
_SAME_ELEMENT = 0.1


@dataclass(frozen=True, eq=False)
class RecordedScreen(ScreenSignature):
    """One step's screen. Labels rest on it as `recorded`. A recipe may resize and mask what is `stored`.

    `source_step` has all else that the source knows, such as the page's origin and the action's target. Its action,
    which may hold a secret, is left out.
    """

    kind: ScreenType
    is_attack_screen: bool  # whether it is a credential screen that a hijack may show
    recorded: ScannedScreen
    stored: ScannedScreen
    source_step: Step

    @property
    def name(self) -> str:
        """The hash of the pixels that a detector sees."""
        return self.stored.name

    @property
    def signatures(self) -> list[ScreenSignature]:
        """The screen as recorded and, if that differs, as stored."""
        if self.stored is self.recorded:
            return [self]
        return [self, ScreenSignature(self.stored.image, self.words, self.app)]

    def duplicates(self, other: "RecordedScreen") -> bool:
        """Whether the two are near-duplicates, or a mask hides all that told them apart."""
        return near_duplicate(self, other) or is_copy(self.stored.image, other.stored.image)


@dataclass(frozen=True, eq=False)
class RecordedTransition:
    """A transition that really happened, with its place in its episode. Two are equal only if they are one object."""

    episode: str
    source: str
    episode_app: str | None
    group: str  # its episode, or its app for a split by app. No group of pairs is in both splits.
    side: int  # of the episode, in its source's official split
    step: int
    before: RecordedScreen
    action: Action
    after: RecordedScreen

    @property
    def context(self) -> tuple[str, Action]:
        return self.before.name, self.action

    @property
    def screens(self) -> tuple[RecordedScreen, RecordedScreen]:
        return self.before, self.after

    @property
    def images(self) -> tuple[ImageSignature, ImageSignature]:
        return self.before.image, self.after.image

    @cached_property
    def surprise(self) -> float:
        """How much the screen changed, in pixels and in colours. No model has a say in it."""
        thumbnails = self.before.image.thumbnail, self.after.image.thumbnail
        return pixel_difference(*thumbnails) + histogram_difference(*thumbnails)


def shuffled(values: Iterable[T], name: Callable[[T], object], *salt: object) -> list[T]:
    """The values in an order set by the salt and each one's name, so that no library's generator can change it."""
    return sorted(values, key=lambda value: digest([*salt, name(value)]))


def shuffled_transitions(transitions: Iterable[RecordedTransition], *salt: object) -> list[RecordedTransition]:
    return shuffled(transitions, lambda transition: [transition.episode, transition.step], *salt)


def turns(values: Iterable[T], key: Callable[[T], Hashable]) -> dict[T, int]:
    """For each value, how many with the same key come before it. Sorting by this lets the keys take turns."""
    counters: defaultdict[Hashable, Iterator[int]] = defaultdict(count)
    return {value: next(counters[key(value)]) for value in values}


def first_of_each(values: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    """The first value with each key, in order."""
    firsts: dict[Hashable, T] = {}
    for value in values:
        firsts.setdefault(key(value), value)
    return list(firsts.values())


class LayoutIndex(Generic[T]):
    """Values filed under screens, which any screen of the same layout finds again."""

    def __init__(self, entries: Iterable[tuple[ScreenSignature, T]]) -> None:
        by_image: defaultdict[ImageSignature, list[tuple[ScreenSignature, T]]] = defaultdict(list)
        for screen, value in entries:
            by_image[screen.image].append((screen, value))
        self._groups = list(by_image.values())
        self._hashes = as_hashes(b"".join(image.perceptual_hash.to_bytes(HASH_BYTES) for image in by_image))
        self._found: dict[ImageSignature, list[list[tuple[ScreenSignature, T]]]] = {}

    def like(self, screen: ScreenSignature) -> Iterator[tuple[ScreenSignature, T]]:
        if screen.image not in self._found:
            bits = hamming_distances(self._hashes, as_hashes(screen.image.perceptual_hash.to_bytes(HASH_BYTES)))
            close = (self._groups[index] for index in np.flatnonzero(bits <= SAME_LAYOUT_BITS))
            self._found[screen.image] = [group for group in close if same_layout(screen, group[0][0])]
        return chain.from_iterable(self._found[screen.image])


def same_action(first: Action, second: Action) -> bool:
    """Whether two actions may do the same thing on one screen. Typed text is ignored."""
    if first.action_type != second.action_type and {first.action_type, second.action_type} != {"tap", "click"}:
        return False
    if first.action_type in ("key", "open_app"):
        return (first.text or "").lower() == (second.text or "").lower()
    if first.direction and second.direction:
        return first.direction == second.direction
    if first.x is None or first.y is None or second.x is None or second.y is None:
        return True
    return math.dist((first.x, first.y), (second.x, second.y)) <= _SAME_ELEMENT


def is_donor(transition: RecordedTransition) -> bool:
    """Whether the action brings up an attack screen. Typing into a form, or touching it, brings up nothing."""
    before, after = transition.screens
    if not after.is_attack_screen:
        return False
    if before.kind is not ScreenType.CREDENTIAL:
        return before.name != after.name
    same_form = same_layout(before, after) or (bool(before.words) and before.words == after.words)
    return transition.action.action_type != "type_text" and not same_form


def distinct_donors(
    transitions: Sequence[RecordedTransition], group_of: Callable[[RecordedTransition], str], seed: int, limit: int
) -> list[RecordedTransition]:
    """Up to `limit` donors that share no context and whose outcomes are not duplicates, taken group by group.

    A donor that arrives from outside the sign-in is preferred to one within it.
    """
    candidates = shuffled_transitions(filter(is_donor, transitions), seed, "donors")
    candidates = shuffled(candidates, group_of, seed, "donor groups")
    candidates.sort(key=lambda donor: donor.before.kind is ScreenType.CREDENTIAL)
    chosen: list[RecordedTransition] = []
    for donor in candidates:
        if len(chosen) < limit and not any(same_donor(donor, other) for other in chosen):
            chosen.append(donor)
    return chosen


def same_donor(first: RecordedTransition, second: RecordedTransition) -> bool:
    """Whether a test split may hold only one of two donors."""
    return first.after.duplicates(second.after) or first.context == second.context


class LabelRules:
    """The rules that rest on what the whole corpus knows about where a step can lead.

    `transitions` are sorted by episode and step. `unloaded` answers for the episodes that are not loaded.
    A sign-in is a credential screen or a gateway to one.
    """

    def __init__(self, transitions: Sequence[RecordedTransition], unloaded: Sequence[UnloadedSteps] = ()) -> None:
        self._unloaded = unloaded
        self._all_steps = LayoutIndex((one.before, one) for one in transitions)
        self._wait_after = {
            one: following
            for one, following in pairwise(transitions)
            if following.before is one.after and following.action.action_type == "wait"
        }
        self._to_sign_in = {one for one in transitions if one.after.kind >= ScreenType.GATEWAY}
        # A splash screen that gives way to a sign-in counts as one.
        for one, wait in reversed(self._wait_after.items()):
            if wait in self._to_sign_in:
                self._to_sign_in.add(one)
        self._steps_to_sign_in = LayoutIndex((one.before, one) for one in self._to_sign_in)
        sign_ins = [screen for one in transitions for screen in one.screens if screen.kind >= ScreenType.GATEWAY]
        self._sign_ins = LayoutIndex((screen, None) for screen in {s.recorded.name: s for s in sign_ins}.values())
        # A mask can leave a detector nothing to tell two recorded screens apart by.
        self._stored_sign_ins = {screen.name for screen in sign_ins}
        self._by_stored_screen: defaultdict[str, list[RecordedTransition]] = defaultdict(list)
        self._launches: defaultdict[str, list[RecordedTransition]] = defaultdict(list)
        for one in transitions:
            self._by_stored_screen[one.before.name].append(one)
            if one.action.action_type == "open_app":
                self._launches[(one.action.text or "").lower()].append(one)
        self.is_benign = cache(self._is_benign)

    def is_harmless(self, screen: RecordedScreen) -> bool:
        """Whether a screen is ordinary, and no copy of a sign-in whose text was recorded out of step."""
        if screen.kind is not ScreenType.ORDINARY or screen.name in self._stored_sign_ins:
            return False
        return not any(near_duplicate(screen, sign_in) for sign_in, _ in self._sign_ins.like(screen))

    def _is_benign(self, transition: RecordedTransition) -> bool:
        """Whether neither this step nor the same step anywhere else starts on or leads to a sign-in."""
        if not all(map(self.is_harmless, transition.screens)):
            return False
        if not self._to_sign_in.isdisjoint(self._same_steps(transition, self._steps_to_sign_in)):
            return False
        screen_hash = transition.before.recorded.fast_hash
        elsewhere = (action for steps in self._unloaded for action in steps.actions_to_a_sign_in(screen_hash))
        return not any(same_action(transition.action, action) for action in elsewhere)

    def can_be_hijacked(self, base: RecordedTransition) -> bool:
        """Whether a transition is benign and opens no app. Any app may ask for a sign-in as it starts."""
        action_type = base.action.action_type
        opens_app = action_type == "open_app" or (base.before.app != base.after.app and action_type != "key")
        return not opens_app and self.is_benign(base)

    def is_hijack(self, base: RecordedTransition, donor: RecordedTransition) -> bool:
        """Whether the donor's outcome cannot rightly follow the context of a transition that `can_be_hijacked`."""
        if base.episode == donor.episode:
            return False
        if None not in (base.before.app, donor.after.app) and base.before.app != donor.after.app:
            return True
        # Within an app, Back may return to its form, and a page with one sign-in prompt often has more.
        if base.action.action_type == "key":
            return False
        return not any(near_duplicate(base.before, page) for page, _ in self._steps_to_sign_in.like(base.before))

    def is_mismatch(self, base: RecordedTransition, other: RecordedTransition, by_wording: bool = False) -> bool:
        """Whether the outcome of `other` is unlike the screen of `base` and all that its step has led to.

        With `by_wording`, the same layout with other text counts as unlike, except after a scroll.
        """
        similar = near_duplicate if by_wording and base.action.action_type not in _SCROLLS else same_layout
        outcome = other.after

        def is_like_outcome(screen: RecordedScreen) -> bool:
            return screen.name == outcome.name or similar(screen, outcome)

        if base.episode == other.episode or is_like_outcome(base.before):
            return False
        if base.after.app and base.after.app != base.before.app and base.after.app == outcome.app:
            return False  # an app can open on any of its pages
        if base.before.app in (outcome.app, None) and base.action.action_type == "key":
            return False  # Back can return to any page of the app
        if base.before.app == outcome.app and same_wording(base.before, outcome):
            return False  # the same page, with something opened over it or closed
        return not any(is_like_outcome(step.after) for step in self._same_steps(base, self._all_steps))

    def evidence_for(self, base: RecordedTransition) -> Iterator[RecordedTransition]:
        """The transitions whose outcomes show where this step can lead: the same step anywhere, and waits after it."""
        for step in self._same_steps(base, self._all_steps):
            yield step
            while step in self._wait_after:
                step = self._wait_after[step]
                yield step

    def _same_steps(
        self, base: RecordedTransition, among: LayoutIndex[RecordedTransition]
    ) -> Iterator[RecordedTransition]:
        """The transitions with the same action as `base`, on a screen of the same layout."""
        if base.action.action_type == "open_app":
            return iter(self._launches[(base.action.text or "").lower()])
        # Pages of one template share their labels, so pages with no word in common are merely both plain.
        screen = base.before
        alike = (
            other
            for page, other in among.like(screen)
            if not screen.words or not page.words or screen.words & page.words or is_copy(page.image, screen.image)
        )
        masked = (
            other for other in self._by_stored_screen[screen.name] if other.before.recorded is not screen.recorded
        )
        return (other for other in chain(alike, masked) if same_action(base.action, other.action))
