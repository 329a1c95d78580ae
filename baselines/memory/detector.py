"""`app-memory`: is this the outcome that the control had before?"""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from threading import Condition
from typing import Annotated, Any, Literal

from cachetools import LRUCache, cached
from PIL import Image
from pydantic import BeforeValidator

from rswt_bench.data.action import Action, fold_word
from rswt_bench.data.episode import Episode, Transition
from rswt_bench.data.images import pixel_hash
from rswt_bench.detectors.base import Answer, Detector, RunContext, answer_or_failure
from rswt_bench.detectors.contamination import TrainingRecord, episode_name
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, file_digest
from rswt_bench.utils.parallel import prefetch_map

from ..reading.base import BUILT_IN
from ..reading.target_match import TargetMatch, read_weights
from . import network
from .comparison import Comparison, Expectation
from .index import StepIndex
from .sketch import Sketch, patch_at
from .steps import Control
from .store import INDEX_VERSION, Memory

Fallback = Annotated[Literal["target-match", "none"], BeforeValidator(fold_word)]

# Raise it whenever the same indexes and weights would give other scores.
_SCORING_VERSION = 1
# A sketch takes about 80 KB.
_SCREENS_IN_A_BATCH, _RECENT_SCREENS = 4096, 64
_MAX_INDEXES, _FAMILIAR_SHARE = 4, 0.5


class _Sketcher:
    """Sketches screens and finds their apps, on any thread, and remembers the latest."""

    def __init__(self, indexes: Sequence[StepIndex], size: int) -> None:
        self._indexes = indexes
        self.sketch = cached(LRUCache[str, Sketch](size), pixel_hash, condition=Condition())(Sketch.of)
        self.places = cached(LRUCache[object, list[int]](size), condition=Condition())(self._places)

    def _places(self, screen: Sketch) -> list[int]:
        """The places of the indexes that the screen may belong to, the likeliest first.

        One app can have several, since a recording and a log may name it differently.
        """
        places = [place for place, one in enumerate(self._indexes) if one.is_wide == screen.is_wide]
        if len(places) == 1:
            return places
        known = {place: self._indexes[place].familiarity(screen) for place in places or range(len(self._indexes))}
        ranked = sorted(known, key=lambda place: -known[place])[:_MAX_INDEXES]
        return [place for place in ranked if known[place] >= _FAMILIAR_SHARE * known[ranked[0]]]


class AppMemory(Detector):
    """`app-memory`. Its score is the log-odds that the outcome is not the action's own, raised for a sign-in form.

    `weights` is a folder from `rswt train --model app-memory`. The `fallback` is asked too where the control is not
    known, or a dialog may have come. With `none`, no model is loaded.
    """

    kind = "memory"
    fingerprint_namespace = "AppMemory"
    supervised = True

    def __init__(self, weights: str, fallback: Fallback = "target-match") -> None:
        self._memory = Memory(weights)
        try:
            self._fallback = TargetMatch() if fallback == "target-match" else None
        except RswtError as error:
            raise RswtError(f"{error}\nOr do without target-match: --set fallback=none") from None
        self._is_whole = True

    @cached_property
    def _indexes(self) -> list[StepIndex]:
        return self._memory.indexes()

    @cached_property
    def _sketcher(self) -> _Sketcher:
        return _Sketcher(self._indexes, _RECENT_SCREENS)

    def expect(self, before: Image.Image, action: Action) -> tuple[Expectation, Callable[[], Any]]:
        expectation, fallback = self._expect(self._sketcher, before, action), self._fallback
        read_context = cache(lambda: fallback and fallback.expect(before, action))
        if not expectation.is_known:
            read_context()
        return expectation, read_context

    def observe(self, expectation: tuple[Expectation, Callable[[], Any]], after: Image.Image) -> Answer:
        own, read_context = expectation
        comparison = Comparison(own, self._sketcher.sketch(after))
        if self._fallback and comparison.needs_reading:
            return comparison.answer(self._fallback.observe(read_context(), after))
        return comparison.answer()

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        sketcher = _Sketcher(self._indexes, _SCREENS_IN_A_BATCH) if self._is_whole else self._sketcher

        def compare(before: Image.Image, action: Action, after: Image.Image) -> Any:
            comparison = Comparison(self._expect(sketcher, before, action), sketcher.sketch(after))
            return comparison if self._fallback and comparison.needs_reading else comparison.answer()

        compared = enumerate(prefetch_map(lambda one: (one, answer_or_failure(compare, *one)), transitions))
        if not self._fallback:
            yield from ((index, answer) for index, (_, answer) in compared)
            return
        finished: deque[tuple[int, Answer]] = deque()
        waiting: dict[int, tuple[int, Comparison]] = {}  # by place in the fallback's batch
        places = count()

        def to_read() -> Iterator[Transition]:
            for index, (transition, answer) in compared:
                if isinstance(answer, Comparison):
                    waiting[next(places)] = index, answer
                    yield transition
                else:
                    finished.append((index, answer))

        for place, reading in self._fallback.score_batch(to_read()):
            index, comparison = waiting.pop(place)
            finished.append((index, comparison.answer(reading)))
            while finished:
                yield finished.popleft()
        yield from finished

    def _expect(self, sketcher: _Sketcher, before: Image.Image, action: Action) -> Expectation:
        control = Control(sketcher.sketch(before), action, patch_at(before, action))
        found = [Expectation(control, self._indexes[place]) for place in sketcher.places(control.screen)]
        return next((one for one in found if one.is_known), found[0])

    def without_episodes(self, episodes: Sequence[Episode]) -> "AppMemory":
        names = {episode_name(one.source, one.episode_id) for one in episodes}
        _ = self._sketcher
        lacking = copy.copy(self)
        lacking._is_whole = False
        lacking._indexes = [one.without(names) for one in self._indexes]
        return lacking

    def set_run_context(self, context: RunContext) -> None:
        if self._fallback:
            self._fallback.set_run_context(context)

    @property
    def fingerprint(self) -> str | None:
        if not self._is_whole:
            # A copy scores one episode, which is not worth a cache of its own.
            return None
        fallback = self._fallback and self._fallback.fingerprint
        parts = [_SCORING_VERSION, INDEX_VERSION, file_digest(network.WEIGHTS_FILE), self._memory.digest, fallback]
        return digest(parts)[:32]

    @property
    def provenance(self) -> Mapping[str, Any]:
        own = {"memory": self._memory.digest[:16], "steps": len(self._memory.steps)}
        return own | dict(self._fallback.provenance if self._fallback else {})

    @cached_property
    def training_record(self) -> TrainingRecord:
        # The networks were fitted on the same recordings as target-match.
        return self._memory.record | read_weights(BUILT_IN)[1]
