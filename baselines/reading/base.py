"""What the detectors that read have in common: expecting, observing, and scoring a batch on every core."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from rswt_bench import migrations
from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.credentials import RULES_VERSION
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import CANNOT_JUDGE, Answer, Revisable, RunContext, Score, answer_or_failure
from rswt_bench.utils.errors import require_extra
from rswt_bench.utils.files import PathLike, digest

from ..common.pretrained import ICON_MODEL, PHRASE_MODEL
from .diffs import ScreenDiff
from .screens import Screen, ScreenReader, SeenTarget, find_target, shared_encoders, shared_reader

BUILT_IN = "built-in"
# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 2


class Context(NamedTuple):
    """A screen as read, the action, and the target that it presses, if any. `keys` are for `actor`."""

    screen: Screen
    action: Action
    target: SeenTarget | None
    keys: Any = None


def require_reading_extra() -> None:
    require_extra("reading", "torch", "transformers", "rapidocr", "onnxruntime")


def weights_folder(weights: PathLike, model: str) -> Path:
    """The folder that a `weights` setting names."""
    if weights == BUILT_IN:
        return Path(__file__).parent / "built_in" / model
    return Path(weights).expanduser().absolute()


class ReadingDetector(Revisable):
    """The base of these detectors. No model is imported until one of them is used."""

    kind = "reading"
    _revisions: tuple[str, ...] = (PHRASE_MODEL[1], ICON_MODEL[1])  # of the frozen models
    _method: int  # the one that the weights were fitted with
    _weights_identity: str  # what tells these weights and settings from others

    def __init__(self, weights: str | None, icons: bool) -> None:
        require_reading_extra()
        self._is_built_in = weights == BUILT_IN
        self._icons = icons
        self._fresh = False

    def _load(self) -> None:
        """Load everything that scoring needs, so that no step waits for that and no two threads do it."""
        shared_encoders(self._icons)

    def _context(self, reader: ScreenReader, before: Image.Image, action: Action) -> Context:
        screen = reader.read(before)
        return Context(screen, action, find_target(before, screen, action, self._icons, self._method))

    def _answer(self, context: Context, diff: ScreenDiff) -> Score:
        raise NotImplementedError

    def expect(self, before: Image.Image, action: Action) -> Context:
        self._load()
        return self._context(shared_reader(), before, action)

    def observe(self, expectation: Context, after: Image.Image) -> Answer:
        return self._score_outcome(expectation, shared_reader().read(after))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        from ..common.pytorch import map_on_cores

        self._load()
        reader = ScreenReader(for_batch=True, fresh=self._fresh)

        def score(transition: Transition) -> Answer:
            context = self._context(reader, transition.before, transition.action)
            return self._score_outcome(context, reader.read(transition.after))

        yield from enumerate(map_on_cores(partial(answer_or_failure, score), transitions))

    def _score_outcome(self, context: Context, after: Screen) -> Score:
        diff = ScreenDiff(context.screen, after)
        score = self._answer(context, diff)
        if reason := diff.why_unreadable:
            return replace(score, artifacts={**score.artifacts, CANNOT_JUDGE: reason})
        return score

    @cached_property
    def fingerprint(self) -> str:
        return f"{_SCORING_VERSION}: {digest([self._weights_identity, self._revisions, RULES_VERSION])[:32]}"

    def earlier_fingerprints(self) -> list[str]:
        return migrations.earlier_reading_fingerprints(self._weights_identity)

    def correction(self, action: Action) -> str | None:
        if self._is_built_in:
            return migrations.BUILT_IN_WEIGHTS_CORRECTION
        return migrations.reading_correction(action.action_type in PRESSES)

    def set_run_context(self, context: RunContext) -> None:
        self._fresh = context.fresh

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {"versions": {package: version(package) for package in ("rapidocr", "torch", "transformers")}}
