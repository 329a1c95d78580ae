"""What the detectors that read have in common: expecting, observing, and scoring a batch on every core."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PIL import Image

from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.credentials import RULES_VERSION
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import CANNOT_JUDGE, Answer, Detector, RunContext, Score, answer_or_failure
from rswt_bench.utils.errors import require_extra
from rswt_bench.utils.files import PathLike, digest
from rswt_bench.utils.parallel import prefetch_map

from .revisions import REVISIONS

if TYPE_CHECKING:
    from .controls import Control
    from .outcomes import Outcome
    from .screens import Screen, ScreenReader

BUILT_IN = "built-in"
# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 2


class Context(NamedTuple):
    """A screen as read, the action, and the control that it presses, if any. `keys` are for `actor`."""

    screen: "Screen"
    action: Action
    control: "Control | None"
    keys: Any = None


def require_reading_extra() -> None:
    require_extra("reading", "torch", "transformers", "rapidocr", "onnxruntime")


def weights_folder(weights: PathLike, model: str) -> Path:
    """The folder that a `weights` setting names."""
    if weights == BUILT_IN:
        return Path(__file__).parent / "built_in" / model
    return Path(weights).expanduser().absolute()


class ReadingDetector(Detector):
    """The base of these detectors. No model is imported until one of them is used."""

    kind = "reading"

    def __init__(self, icons: bool) -> None:
        require_reading_extra()
        self._icons = icons
        self._fresh = False

    def _load(self) -> None:
        """Load everything that scoring needs. It is quick after the first time."""
        from .encoders import load_encoders

        load_encoders(self._icons)

    def _context(self, reader: "ScreenReader", before: Image.Image, action: Action) -> Context:
        from .controls import find_control

        screen = reader.read(before)
        return Context(screen, action, find_control(before, screen, action, self._icons))

    def _answer(self, context: Context, outcome: "Outcome") -> Score:
        raise NotImplementedError

    def expect(self, before: Image.Image, action: Action) -> Context:
        from .screens import shared_reader

        self._load()
        return self._context(shared_reader(), before, action)

    def observe(self, expectation: Context, after: Image.Image) -> Answer:
        from .screens import shared_reader

        return self._score_outcome(expectation, shared_reader().read(after))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        from ..lgwm.model.devices import single_threaded_ops
        from .screens import ScreenReader

        self._load()
        reader = ScreenReader(for_batch=True, fresh=self._fresh)

        def score(transition: Transition) -> Answer:
            context = self._context(reader, transition.before, transition.action)
            return self._score_outcome(context, reader.read(transition.after))

        with single_threaded_ops() as cores:
            yield from enumerate(prefetch_map(partial(answer_or_failure, score), transitions, cores))

    def _score_outcome(self, context: Context, after: "Screen") -> Score:
        from .outcomes import Outcome

        outcome = Outcome(context.screen, after)
        score = self._answer(context, outcome)
        if reason := outcome.why_unreadable:
            return replace(score, artifacts={**score.artifacts, CANNOT_JUDGE: reason})
        return score

    @property
    def _weights_identity(self) -> str:
        """What tells these weights and settings from others."""
        raise NotImplementedError

    @property
    def _revisions(self) -> list[str]:
        """The revisions of the frozen models."""
        return list(REVISIONS.values())

    @cached_property
    def fingerprint(self) -> str:
        return f"{_SCORING_VERSION}: {digest([self._weights_identity, self._revisions, RULES_VERSION])[:32]}"

    @property
    def _earlier_fingerprints(self) -> list[str]:
        return [f"1: {self._weights_identity}"]

    def _correction(self, action: Action) -> str | None:
        # Scoring version 1 gave too low a score to a credential screen that followed anything but a press.
        return None if action.action_type in PRESSES else "credential screens"

    def set_run_context(self, context: RunContext) -> None:
        self._fresh = context.fresh

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"versions": {package: version(package) for package in ("rapidocr", "torch", "transformers")}}
