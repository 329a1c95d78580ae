"""The protocol that every detector follows. A plain function of (before, action, after) is wrapped in it."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from .action import Action
from .benchmark.folder import Split
from .episode import Transition
from .errors import RswtError
from .running.home import Home


@dataclass(frozen=True)
class Score:
    """How unexpected an outcome is: higher is less expected.

    `readouts` are further scores, such as harm. `usage` counts tokens, seconds or cost. `artifacts` are
    kept for a person to look at, such as a reply or a heat map.
    """

    value: float
    readouts: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    usage: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    artifacts: Mapping[str, str | Image.Image] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class Failure:
    """Why an item has no score. Failures are counted by `reason`, so keep it to a word or two."""

    reason: str
    detail: str = ""
    usage: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    artifacts: Mapping[str, str | Image.Image] = field(default_factory=dict, kw_only=True)


Answer = float | Score | Failure


@dataclass(frozen=True)
class Identity:
    """What was loaded: the row's name, the name it was loaded by, and every setting that can change a score."""

    name: str
    target: str
    settings: Mapping[str, Any]
    _source_digest: str | None = field(default=None, repr=False)
    _given: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _home: Home = field(default_factory=Home, repr=False, compare=False)
    _load_again: Callable[[], "Detector"] | None = field(default=None, repr=False, compare=False)


class Detector:
    """Override `score`, or `score_batch`, or `expect` with `observe`.

    The constructor's keyword arguments are the settings. It should do no heavy work. A score may depend on
    one item's pixels and action only. Raise RswtError to stop the run; any other exception fails one item.
    """

    identity: Identity  # set by load_detector
    kind: str = "custom"
    local: bool = True  # False where a call is paid for or not repeatable: no item is then scored twice
    supervised: bool = False  # True where `fit` learns from spliced items or their labels
    transport_settings: tuple[str, ...] = ()  # settings that cannot change a score, such as concurrency
    sample_stand_in: str | None = None  # runs in this one's place on the synthetic sample, unless `weights` is set

    @property
    def fingerprint(self) -> str | None:
        """Changes whenever weights or prompts do. Without one, scores are kept only to resume a run."""
        return None

    @property
    def provenance(self) -> Mapping[str, Any]:
        """JSON facts to keep in the result, such as a model's revision."""
        return {}

    def fit(self, train: Split) -> None:
        """Called before scoring, with the benchmark's training split, which may be empty."""

    def expect(self, before: Image.Image, action: Action) -> Any:
        """The work that can be done before the outcome exists. `observe` gets what this returns."""
        return before, action

    def observe(self, expectation: Any, after: Image.Image) -> Answer:
        if _overrides(self, "score") or _overrides(self, "score_batch"):
            before, action = expectation
            return self.score(before, action, after)
        raise RswtError(f"{type(self).__name__} cannot score. Give it score, score_batch or observe.")

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Answer:
        if _overrides(self, "score_batch") and not _overrides(self, "observe"):
            return dict(self.score_batch([Transition(before, action, after)]))[0]
        return self.observe(self.expect(before, action), after)

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        """Yield each transition's index and answer as it finishes, in any order."""
        for index, transition in enumerate(transitions):
            yield index, answer_or_failure(self, transition)

    def close(self) -> None:
        """Release servers and memory."""


def answer_or_failure(detector: Detector, transition: Transition) -> Answer:
    return or_failure(lambda: detector.score(*transition))


def or_failure(score: Callable[[], Answer]) -> Answer:
    try:
        return score()
    except RswtError:
        raise
    except (Exception, SystemExit) as error:
        return Failure(type(error).__name__, describe_exception(error))


def _overrides(detector: Detector, method: str) -> bool:
    return getattr(type(detector), method) is not getattr(Detector, method)


def describe_exception(error: BaseException) -> str:
    """One line in place of a traceback."""
    where = "".join(
        f" (at {Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)[-1:]
    )
    return f"{type(error).__name__}: {' '.join(str(error).split())}{where}"
