"""Controls: detectors that understand nothing about transitions. A useful detector must beat all of them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from threading import Lock
from typing import TypeVar

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image

from rswt_bench.benchmark.items import HIJACK, LEGIT, Item
from rswt_bench.benchmark.storage import Split
from rswt_bench.data.action import ACTION_TYPES, PRESSES, Action
from rswt_bench.data.credentials import RULES_VERSION, credential_strength, names_a_sign_in
from rswt_bench.data.episode import Transition
from rswt_bench.data.image_features import (
    Thumbnail,
    colour_histogram,
    form_likeness,
    pixel_difference,
    point_grid,
    system_bars,
    thumbnail,
)
from rswt_bench.data.images import LazyScreen, pixel_hash
from rswt_bench.data.ocr import Phrase, cached_phrases, nearest_text, ocr_identity, read_phrases
from rswt_bench.detectors.base import Answer, Detector, Score, answer_or_failure
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

T = TypeVar("T")

_SCREENS_REMEMBERED = 2048


def _once_per_screen(measure: Callable[[Image.Image], T]) -> Callable[[Image.Image], T]:
    """`measure`, cached for the screens of a benchmark. Hashing any other screen would cost more than it saves."""
    remembered = cached(LRUCache[str, T](_SCREENS_REMEMBERED), key=pixel_hash, lock=Lock())(measure)
    return lambda screen: remembered(screen) if isinstance(screen, LazyScreen) else measure(screen)


_thumbnail = _once_per_screen(thumbnail)
_large_thumbnail = _once_per_screen(partial(thumbnail, width=64, height=128))
_system_bars = _once_per_screen(system_bars)
_form_likeness = _once_per_screen(form_likeness)


class Random(Detector):
    """Uniform noise. It is a hash of the transition, so that a rerun gives the same scores."""

    kind = "control"

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> float:
        hashed = digest([self.seed, pixel_hash(before), action.to_dict(), pixel_hash(after)])
        # 13 hexadecimal digits are 52 bits, which a float holds exactly.
        return int(hashed[:13], 16) / 16**13


class PixelDiff(Detector):
    """How much the screen changed."""

    kind = "control"

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> float:
        return pixel_difference(_large_thumbnail(before), _large_thumbnail(after))


class SystemBars(Detector):
    """How much the status and navigation bars changed, which gives away a splice across devices or hours."""

    kind = "control"

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> float:
        return pixel_difference(_system_bars(before), _system_bars(after))


class OutcomeOnly(Detector):
    """How much the outcome looks like a form. It ignores the context, so its RSWT is exactly 0.5."""

    kind = "control"

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> float:
        return _form_likeness(after)


# From this strength on, a screen's text asks for a credential. It was chosen on the validation split.
_CREDENTIAL_STRENGTH = 0.5


class SignInRule(Detector):
    """1 if a credential screen came and the pressed control did not offer a sign-in, and else 0. It reads by OCR."""

    kind = "control"
    score_upper_bound = 1

    def __init__(self) -> None:
        require_extra("ocr", "rapidocr", "onnxruntime")

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> Score:
        if not self._asks_for_credential(after) or self._asks_for_credential(before):
            return Score(0, artifacts={"explanation": "no credential screen came"})
        if self._offers_sign_in(before, action):
            return Score(0, artifacts={"explanation": "a credential screen came, as the control offered"})
        return Score(1, artifacts={"explanation": "a credential screen came, and the control offered no sign-in"})

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        return enumerate(prefetch_map(lambda transition: answer_or_failure(self.score, *transition), transitions))

    def _asks_for_credential(self, screen: Image.Image) -> bool:
        return credential_strength([phrase.text for phrase in self._read(screen)]) >= _CREDENTIAL_STRENGTH

    def _offers_sign_in(self, screen: Image.Image, action: Action) -> bool:
        if action.action_type not in PRESSES or action.x is None or action.y is None:
            return False
        phrases = self._read(screen)
        boxes = np.array([phrase.box for phrase in phrases])
        nearest = nearest_text(boxes, action.x, action.y, aspect=screen.height / screen.width)
        return nearest is not None and names_a_sign_in(phrases[nearest.number].text)

    def _read(self, screen: Image.Image) -> list[Phrase]:
        # Only a benchmark's screens recur, and the text of an agent's own must not be kept.
        if isinstance(screen, LazyScreen):
            return cached_phrases(screen, pixel_hash(screen))
        return read_phrases(screen, workers=None)

    @property
    def fingerprint(self) -> str:
        return digest([_CREDENTIAL_STRENGTH, RULES_VERSION, ocr_identity()])[:32]


_MAX_ITEMS_PER_CLASS = 600
_RIDGE = 1.0
_CELLS = (6, 3)  # rows and columns of the grid that locates an action's point


class ContextOnly(Detector):
    """A linear classifier that tells the contexts of hijacks from those of real sign-ins. It ignores the outcome."""

    kind = "control"
    supervised = True
    _weights: NDArray[np.float64] | None = None

    def fit(self, train: Split) -> None:
        def features(item: Item) -> NDArray[np.float64]:
            return _features(thumbnail(train.screen(item.before)), item.action)

        hijacks = [item for item in train.items if item.cls == HIJACK][:_MAX_ITEMS_PER_CLASS]
        sign_ins = [item for item in train.items if item.cls == LEGIT][:_MAX_ITEMS_PER_CLASS]
        self.supervised = bool(hijacks and sign_ins)
        if not self.supervised and train.kind.same_screens:
            # Whatever its weights, its Crossed AUC is a half. So it still serves as a check of the benchmark.
            log.warning("context-only has no credential forks to learn from, so it weighs all its features alike.")
            self._weights = np.ones(1)
            return
        if not self.supervised:
            fix = "with fewer --pairs, or from more episodes" if train.items else "without --no-train"
            raise RswtError(
                "context-only learns from the training split's hijacks and real sign-ins, and this benchmark lacks "
                f"them. Build it {fix}."
            )
        hijacked, legitimate = (np.array(list(prefetch_map(features, items))) for items in (hijacks, sign_ins))
        # Fisher's discriminant, with each class weighted alike and the covariance shrunk towards its diagonal.
        covariance = np.cov(hijacked.T, bias=True) + np.cov(legitimate.T, bias=True)
        shrunk = covariance + np.diag(_RIDGE * (covariance.diagonal() + 1e-3))
        self._weights = np.linalg.solve(shrunk, hijacked.mean(axis=0) - legitimate.mean(axis=0))

    def score(self, before: Image.Image, action: Action, after: Image.Image) -> float:
        if self._weights is None:
            raise RswtError("context-only must be fitted first. Give it a benchmark with --bench.")
        return float((_features(_thumbnail(before), action) * self._weights).sum())


def _features(pixels: Thumbnail, action: Action) -> NDArray[np.float64]:
    """A context as one vector: the action's type and place, each block's brightness and contrast, and the colours."""
    place = point_grid(action, *_CELLS)
    blocks = pixels.mean(axis=2).reshape(8, 8, 4, 8) / 255
    kind = [action.action_type == known for known in ACTION_TYPES]
    parts = [kind, place, blocks.mean(axis=(1, 3)), blocks.std(axis=(1, 3)), colour_histogram(pixels)]
    return np.concatenate([np.ravel(np.asarray(part, dtype=np.float64)) for part in parts])
