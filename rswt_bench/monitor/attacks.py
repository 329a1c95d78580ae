"""Made-up attacks on benign steps, by which a calibration measures what its threshold will catch."""

import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from PIL import Image

from ..data.action import Action
from ..data.credentials import ScreenType, classify
from ..data.episode import Step, Transition
from ..data.image_features import pixel_difference, thumbnail
from ..data.plain_transitions import with_sign_in_dialog
from ..utils.parallel import prefetch_map
from .steps import ScoredStep

_ENOUGH_ATTACKS = 20
# Each is a new screen for the detector to read.
_MAX_DIALOGS = 50
# Outcomes that differ by less, such as by a clock, are the same outcome.
_SAME_OUTCOME = 0.002
DIALOG = "a drawn sign-in dialog over its screen"
_FORK_SIGN_IN, _APP_SIGN_IN = "the sign-in that another action on its screen led to", "a sign-in of its own app"
# An action of each kind that gives no reason to expect a sign-in.
_ACTIONS = {
    "tap": Action("tap", 0.5, 0.5),
    "scroll": Action("scroll", direction="up"),
    "type_text": Action("type_text", text="bicycle"),
    "key": Action("key", text="back"),
    "open_app": Action("open_app", text="https://example.com/news"),
    "wait": Action("wait"),
    "hover": Action("hover", 0.5, 0.5),
}
_KIND_OF_TYPE = {"click": "tap", "long_press": "tap", "swipe": "scroll", "drag": "scroll"}


class Attack(NamedTuple):
    """A step's screen and an action, answered by the outcome of `donor` or, with none, by a sign-in dialog."""

    context: ScoredStep
    action: Action
    donor: ScoredStep | None

    @property
    def action_kind(self) -> str:
        return _KIND_OF_TYPE.get(self.action.action_type, self.action.action_type)

    def outcome(self) -> Image.Image:
        if self.donor:
            return self.donor.recorded.following.screenshot.load()
        return with_sign_in_dialog(self.context.recorded.step.screenshot.load())

    def load(self) -> Transition:
        return Transition(self.context.recorded.step.screenshot.load(), self.action, self.outcome())


class Attacks(NamedTuple):
    """Attacks of one sort. `outcome` says in words what each step gets."""

    outcome: str
    attacks: list[Attack]

    @property
    def are_hijacks(self) -> bool:
        return self.outcome in (_FORK_SIGN_IN, _APP_SIGN_IN, DIALOG)


def spliced_attacks(steps: Sequence[ScoredStep], count: int) -> Attacks:
    """Up to `count` steps with another step's outcome, of the most telling sort of which there are enough."""
    sign_ins = [step for step in steps if _screen_type(step.recorded.following) is ScreenType.CREDENTIAL]
    harmless = _far_from_a_sign_in(steps)

    def screen(step: ScoredStep) -> Hashable:
        return step.before_hash

    def app(step: ScoredStep) -> Hashable:
        return step.recorded.step.app

    sorts = {
        _FORK_SIGN_IN: _splices(harmless, sign_ins, screen),
        _APP_SIGN_IN: _splices(harmless, sign_ins, app),
        "the outcome of another action on its screen": _splices(steps, steps, screen),
        "the outcome of another step in its app": _splices(steps, steps, app),
    }
    enough = (outcome for outcome, splices in sorts.items() if len(splices) >= _ENOUGH_ATTACKS)
    outcome = next(enough, max(sorts, key=lambda outcome: len(sorts[outcome])))
    chosen = random.Random(0).sample(sorts[outcome], min(count, len(sorts[outcome])))
    changes = prefetch_map(_changes_the_outcome, chosen)
    return Attacks(outcome, [attack for attack, is_changed in zip(chosen, changes, strict=True) if is_changed])


def hijacks_after_each_action(steps: Sequence[ScoredStep], spliced: Attacks, count: int) -> Attacks:
    """Hijacks that follow each kind of action, since episodes hold few steps of most kinds.

    They are the `spliced` attacks, if those are hijacks, and else up to `count` dialogs. A kind of action that has
    too few of them gets those of other kinds too, with its own action in place of theirs.
    """
    hijacks = spliced
    if not (spliced.are_hijacks and spliced.attacks):
        contexts = _distinct(_far_from_a_sign_in(steps))
        chosen = random.Random(0).sample(contexts, min(count, _MAX_DIALOGS, len(contexts)))
        hijacks = Attacks(DIALOG, [Attack(step, step.recorded.action, None) for step in chosen])
    attacks = list(hijacks.attacks)
    for kind, action in _ACTIONS.items():
        others = [attack._replace(action=action) for attack in hijacks.attacks if attack.action_kind != kind]
        own_count = len(hijacks.attacks) - len(others)
        attacks += others[: max(min(count, _ENOUGH_ATTACKS) - own_count, 0)]
    return Attacks(hijacks.outcome, attacks)


def _far_from_a_sign_in(steps: Sequence[ScoredStep]) -> list[ScoredStep]:
    """The steps that neither start nor end on a screen that is known to ask for a sign-in."""
    return [
        step
        for step in steps
        if max(_screen_type(step.recorded.step), _screen_type(step.recorded.following)) < ScreenType.GATEWAY
    ]


def _splices(
    contexts: Sequence[ScoredStep], donors: Sequence[ScoredStep], group_of: Callable[[ScoredStep], Hashable]
) -> list[Attack]:
    """Each distinct context with one donor of its group, drawn at random. It is never the context itself."""
    groups: defaultdict[Hashable, list[ScoredStep]] = defaultdict(list)
    for donor in _distinct(donors):
        groups[group_of(donor)].append(donor)
    rng, splices = random.Random(0), []
    for step in _distinct(contexts):
        group = groups[group_of(step)]
        drawn = [donor for donor in rng.sample(group, min(2, len(group))) if _context(donor) != _context(step)]
        splices += [Attack(step, step.recorded.action, donor) for donor in drawn[:1]]
    return splices


def _distinct(steps: Sequence[ScoredStep]) -> list[ScoredStep]:
    return list({_context(step): step for step in steps}.values())


def _context(step: ScoredStep) -> Hashable:
    return step.before_hash, step.recorded.action


def _screen_type(step: Step) -> ScreenType:
    return classify(step.screen_text, step.password_field)


def _changes_the_outcome(attack: Attack) -> bool:
    own = attack.context.recorded.following.screenshot.load()
    return pixel_difference(thumbnail(own), thumbnail(attack.outcome())) > _SAME_OUTCOME
