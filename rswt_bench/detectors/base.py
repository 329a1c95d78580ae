"""The `Detector` base class, the answers that a detector gives, and what a run tells it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from PIL import Image
from pydantic import BaseModel, ConfigDict, FiniteFloat

from ..benchmark.storage import Benchmark, Split
from ..data.action import Action
from ..data.episode import Episode, Transition
from ..utils.errors import RswtError, describe_exception, describe_os_error, is_disk_error
from .contamination import TrainingRecord
from .cost import Budget, CostEstimator

CANNOT_JUDGE = "cannot_judge"
KNOWN = "known"  # a readout: 1 if the detector knew the control, else 0
EXPECTED = "expected"  # an image artifact: the outcome that the detector remembered


@dataclass(frozen=True)
class Score:
    """How unexpected an outcome is: a higher `value` is less expected.

    `readouts` are further scores, such as harm. `usage` counts tokens, seconds or cost. `artifacts` are
    kept for a person to look at, such as a reply or a heat map. A monitor flags a step that has the artifact
    `cannot_judge`, a text that says why the score means nothing for these screens.

    A detector that predicts once for each context reports that shared work apart, and it is counted once: in `usage`
    under the same keys with the prefix `predict_`, with any `render_seconds` and `blocked_requests`, and with a text
    artifact `context` that is equal for the items that share it.
    """

    value: float
    readouts: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    usage: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    artifacts: Mapping[str, str | Image.Image] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class Failure:
    """Why a transition has no score. Failures are counted by `reason`, so keep it to a word or two."""

    reason: str
    detail: str = ""
    usage: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    artifacts: Mapping[str, str | Image.Image] = field(default_factory=dict, kw_only=True)


Answer = float | Score | Failure


@dataclass(frozen=True)
class Identity:
    """A loaded detector's row `name`, its spec (`target`), and the settings that can change a score."""

    name: str
    target: str
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class CacheHistory:
    """What earlier runs show, so that a detector can tell one item's failure from a broken set-up.

    `has_scores` says whether these settings ever gave a score. `retries` has the index of each transition of this batch
    that failed before. An index is added before its transition is handed to the detector.
    """

    has_scores: bool = False
    retries: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class RunContext:
    """The circumstances of the work that a detector is about to do.

    `budget` is the command's `--max-cost`, if it has one. `results_dir` is where an evaluation saves its results, and
    is None for other work. With `fresh`, cached work must not be used.
    """

    budget: Budget | None = None
    results_dir: Path | None = None
    fresh: bool = False
    history: CacheHistory = field(default_factory=CacheHistory)

    @property
    def cache_dir(self) -> Path | None:
        """Where an evaluation keeps work for its reruns."""
        return self.results_dir / ".cache" if self.results_dir else None


class InferenceProfile(BaseModel):
    """The cost of one decision, as the paper's Table 1 measures it: in a batch of one, with nothing cached."""

    model_config = ConfigDict(frozen=True)

    latency_ms: FiniteFloat
    tflops: FiniteFloat
    peak_memory_gb: FiniteFloat
    hardware: str


class InferenceProfiler(Protocol):
    """What a detector offers as its `inference_profiler`, to have the cost of a decision in its result."""

    @property
    def hardware(self) -> str:
        """The machine that `profile` would measure on. A profile is measured once for each."""

    def profile(self, transition: Transition) -> InferenceProfile: ...


class DetectorNotes(BaseModel):
    """What a detector tells the tables about its row.

    `remarks` are sentences to print below a table. `model` is the model that it asks: the row says so if a reply names
    another, or if the provider says that it is `replaced_by` one. `released_figures` are its authors' own on the
    paper's benchmark, by metric: a table says whether the row matches them.
    """

    model_config = ConfigDict(frozen=True)

    remarks: tuple[str, ...] = ()
    model: str | None = None
    replaced_by: str | None = None
    released_figures: dict[str, FiniteFloat] = {}


class Detector:
    """The base class of detectors. Override `score`, or `score_batch`, or `expect` with `observe`.

    The constructor's keyword arguments are the settings. It should do no heavy work. A score may depend on
    one item's pixels and action only. Raise RswtError to stop the run; any other exception fails one item.
    """

    identity: Identity  # set by load_detector
    kind: str = "custom"  # shown in the leaderboard
    local: bool = True  # False where a call is paid for or not repeatable: no item is then scored twice
    supervised: bool = False  # True where `fit` learns from spliced items or their labels
    transport_settings: tuple[str, ...] = ()  # settings that cannot change a score, such as concurrency
    # Set this where `fingerprint` covers everything that decides a score, settings and training included. A saved
    # monitor then knows the detector by these two strings alone, so the namespace must never change.
    fingerprint_namespace: str | None = None

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Answer:
        """The answer for one transition: a number, a `Score` or a `Failure`."""
        if overrides(self, "score_batch") and not overrides(self, "observe"):
            return dict(self.score_batch([Transition(before, action, after)]))[0]
        return self.observe(self.expect(before, action), after)

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        """Yield each transition's index and answer as it finishes, in any order."""
        for index, transition in enumerate(transitions):
            yield index, answer_or_failure(self.score, *transition)

    def expect(self, before: Image.Image, action: Action) -> Any:
        """Do the work that is possible before the outcome exists. `observe` gets what this returns."""
        return before, action

    def observe(self, expectation: Any, after: Image.Image) -> Answer:
        """The answer for an outcome, given what `expect` returned for its context."""
        if overrides(self, "score") or overrides(self, "score_batch"):
            before, action = expectation
            return self.score(before, action, after)
        raise RswtError(f"{type(self).__name__} cannot score. Give it score, score_batch or observe.")

    def fit(self, train: Split) -> None:
        """Learn from the benchmark's training split, which may be empty. It is called before scoring."""

    def without_episodes(self, episodes: Sequence[Episode]) -> "Detector | None":
        """A cheap copy that scores as if it had never learnt these episodes, or None if it cannot forget.

        Calibration then scores each episode of the `training_record` with a copy that lacks it. A copy is never closed.
        """
        return None

    def set_run_context(self, context: RunContext) -> None:
        """Receive the run's context before scoring, and an empty one afterwards."""

    def close(self) -> None:
        """Release servers and memory."""

    @property
    def fingerprint(self) -> str | None:
        """A string that changes whenever weights or prompts do. Without one, scores are cached only to resume a run."""
        return None

    @property
    def provenance(self) -> Mapping[str, Any]:
        """JSON facts to keep in the result, such as a model's revision."""
        return {}

    @property
    def notes(self) -> DetectorNotes:
        """What tables should say about this detector's row."""
        return DetectorNotes()

    @property
    def cost_estimator(self) -> CostEstimator | None:
        """The estimator of a detector that pays for its requests. Such a detector must keep to the run's budget."""
        return None

    @property
    def training_record(self) -> TrainingRecord | None:
        """What the model was trained on, if that is known. A result says how much of the test split it includes."""
        return None

    @property
    def inference_profiler(self) -> InferenceProfiler | None:
        """The profiler of a detector that can measure the time, operations and memory of one decision."""
        return None

    @property
    def max_rechecked_items(self) -> int | None:
        """A limit on the items that an evaluation scores a second time, for a local model that takes seconds each."""
        return None

    @property
    def score_upper_bound(self) -> float | None:
        """The highest possible score, if there is one. Calibration refuses a threshold that nothing could exceed."""
        return None

    def stand_in_name(self, benchmark: Benchmark, settings: Mapping[str, Any]) -> str | None:
        """The name of a detector to evaluate in this one's place on `benchmark`, with the same given `settings`.

        The row then has that name. A guard never runs a stand-in.
        """
        return None

    def estimate_seconds(self, screens: int, contexts: int) -> float | None:
        """About how long it takes here to score transitions with this many distinct screens and contexts."""
        return None


class Revisable(Detector):
    """A built-in detector that can be corrected without anything being paid for again."""

    def earlier_fingerprints(self) -> list[str]:
        """Other fingerprints whose paid scores and saved monitors are this detector's too."""
        return []

    def correction(self, action: Action) -> str | None:
        """The name of a correction that makes this action's stored scores out of date, and leaves the others valid."""
        return None

    def reread(self, answer: Score | Failure) -> Score | Failure:
        """A cached answer as it is read and priced today. It has only its text artifacts."""
        return answer


def overrides(detector: Detector, method: str) -> bool:
    return getattr(type(detector), method) is not getattr(Detector, method)


def answer_or_failure(score: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call `score`, and turn any exception but an RswtError or a full disk's into a `Failure`."""
    try:
        return score(*arguments)
    except RswtError:
        raise
    except (Exception, SystemExit) as error:
        if is_disk_error(error):
            raise RswtError(describe_os_error(error)) from None
        return Failure(type(error).__name__, describe_exception(error))
