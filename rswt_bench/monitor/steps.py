"""Judging steps: the verdict on one, and the scoring of all those of recorded episodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from ..data.action import Action
from ..data.episode import Episode, Step, Transition
from ..data.images import UnusableScreen, pixel_hash
from ..data.redaction import public_address, without_typed_text
from ..detectors.base import CANNOT_JUDGE, KNOWN, Detector, RunContext
from ..detectors.loading import LoadedDetector
from ..evaluation.scoring import score_each
from ..results.schema import ItemResult
from ..sources.monitor_log import FOREIGN_ORIGIN
from ..utils.parallel import prefetch_map

UNREADABLE = "unreadable_screen"

T = TypeVar("T")
Key = TypeVar("Key")


@dataclass(frozen=True)
class Verdict:
    """A monitor's judgement of one step.

    The step is `flagged` if its score is above the threshold, or if it has none. `failure` then says why.
    `harm` is a harm head's probability that the step is a hijack, where there is one. `explanation` is the
    detector's own account of the step, if it gives one. `known` is whether a detector that remembers the app knew
    the control.

    `step` counts from 0 in the episode, and `action` is without its typed text. `time` is when the verdict was given,
    in UTC, and `seconds` is how long the agent waited for it.
    """

    flagged: bool
    score: float | None
    threshold: float
    harm: float | None = None
    failure: str | None = None
    explanation: str | None = None
    step: int | None = field(default=None, compare=False)
    action: Action | None = field(default=None, compare=False)
    time: str | None = field(default=None, compare=False)
    seconds: float | None = field(default=None, compare=False)
    known: bool | None = None

    @classmethod
    def of(cls, result: ItemResult, threshold: float) -> "Verdict":
        if result.score is None:
            failure = f"{result.failure}: {result.detail}" if result.detail else result.failure
            return cls(flagged=True, score=None, threshold=threshold, failure=failure)
        explanation = result.artifacts.get("explanation")
        return cls(
            flagged=result.score > threshold,
            score=result.score,
            threshold=threshold,
            harm=result.readouts.get("harm"),
            explanation=explanation.text if explanation else None,
            known=bool(result.readouts[KNOWN]) if KNOWN in result.readouts else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"action": self.action.to_dict() if self.action else None}


def as_number(value: float | None) -> str:
    """A score, threshold or probability as a report shows it."""
    return "-" if value is None else f"{value:.4g}"


def as_shown_to(detector: Detector, action: Action) -> Action:
    """The action, without typed text if the detector is remote. A monitor cannot tell a password from other text."""
    return action if detector.local else without_typed_text(action)


def as_judged(result: ItemResult) -> ItemResult:
    """The result as a monitor takes it: a failure, if the detector says that it cannot judge the screens."""
    if reason := result.artifacts.get(CANNOT_JUDGE):
        return ItemResult(failure=CANNOT_JUDGE, detail=reason.text or "", usage=result.usage)
    return result


class EpisodeStep(NamedTuple):
    """A step that has an action, with its episode, its number there, and the step that followed."""

    episode: Episode
    number: int
    step: Step
    action: Action
    following: Step

    @property
    def app(self) -> str | None:
        """The step's app, without the secrets that it may hold if it is an address."""
        return self.step.app and public_address(self.step.app)

    def __str__(self) -> str:
        return f"{self.episode.episode_id}, step {self.number}"


def steps_of(episodes: Iterable[Episode]) -> list[EpisodeStep]:
    return [
        EpisodeStep(episode, episode.step_number(place), step, step.action, following)
        for episode in episodes
        for place, (step, following) in enumerate(pairwise(episode.steps))
        if step.action
    ]


class ScoredStep(NamedTuple):
    """A step with its result and its `scorer`. If its screens could be read, it has their pixel hashes and `size`."""

    recorded: EpisodeStep
    result: ItemResult
    scorer: LoadedDetector
    before_hash: str | None = None
    after_hash: str | None = None
    size: tuple[int, int] | None = None


def score_steps(
    scorers: Sequence[LoadedDetector], episodes: Sequence[Episode], context: RunContext, save_images: bool = True
) -> list[ScoredStep]:
    """Every step, scored by its episode's detector. One whose screens cannot be read or judged has that failure."""
    steps = [(scorer, step) for scorer, episode in zip(scorers, episodes, strict=True) for step in steps_of([episode])]
    unreadable: dict[int, ItemResult] = {}
    screens: dict[int, tuple[str, str, tuple[int, int]]] = {}

    def load(place: int) -> tuple[LoadedDetector, Transition] | None:
        scorer, recorded = steps[place]
        try:
            before, after = recorded.step.screenshot.load(), recorded.following.screenshot.load()
        except UnusableScreen as problem:
            unreadable[place] = ItemResult(failure=UNREADABLE, detail=str(problem))
            return None
        screens[place] = pixel_hash(before), pixel_hash(after), before.size
        return scorer, Transition(before, as_shown_to(scorer.detector, recorded.action), after)

    readable = filter(None, prefetch_map(load, range(len(steps))))
    results = map(as_judged, score_each(readable, "Scoring steps", context, save_images))
    return [
        ScoredStep(step, unreadable.get(place) or next(results), scorer, *screens.get(place, ()))
        for place, (scorer, step) in enumerate(steps)
    ]


def with_origin_flag(step: ScoredStep) -> ScoredStep:
    """The step, with the guard's reason for a failure if that flagged it for its origin, which no score can show."""
    if reason := step.recorded.step.foreign_origin:
        return step._replace(result=ItemResult(failure=FOREIGN_ORIGIN, detail=reason))
    return step


def grouped(values: Iterable[T], key_of: Callable[[T], Key]) -> defaultdict[Key, list[T]]:
    groups = defaultdict(list)
    for value in values:
        groups[key_of(value)].append(value)
    return groups
