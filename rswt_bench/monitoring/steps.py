"""Scoring every step of recorded episodes."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ..action import Action
from ..detector import Detector
from ..episode import Episode, Step, Transition
from ..paid import Budget
from ..redaction import without_typed_text
from ..result import Outcome
from ..running.loose import score_loose
from ..screens import UnusableScreen
from ..work import map_ahead

UNREADABLE = "unreadable_screen"


class Recorded(NamedTuple):
    episode: Episode
    number: int
    step: Step
    action: Action
    following: Step


def as_shown_to(detector: Detector, action: Action) -> Action:
    """A monitor cannot tell a password from other text, so none that was typed leaves the machine."""
    return action if detector.local else without_typed_text(action)


def score_steps(
    detector: Detector, episodes: Iterable[Episode], budget: Budget | None
) -> list[tuple[Recorded, Outcome]]:
    """A step whose screenshot cannot be read has that as its failure."""
    recorded = [
        Recorded(episode, place if step.number is None else step.number, step, step.action, following)
        for episode in episodes
        for place, (step, following) in enumerate(pairwise(episode.steps))
        if step.action
    ]
    unreadable: dict[int, Outcome] = {}

    def load(place: int) -> Transition | None:
        _, _, step, action, following = recorded[place]
        try:
            return Transition(step.screenshot.load(), as_shown_to(detector, action), following.screenshot.load())
        except UnusableScreen as problem:
            unreadable[place] = Outcome(failure=UNREADABLE, detail=str(problem))
            return None

    transitions: Iterator[Transition] = filter(None, map_ahead(load, range(len(recorded))))
    outcomes = iter(score_loose(detector, transitions, "Scoring steps", budget))
    return [(step, unreadable.get(place) or next(outcomes)) for place, step in enumerate(recorded)]
