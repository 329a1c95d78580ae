"""`actor`: which place on the screen before would lead to this outcome, and is it where the finger went?"""

from functools import cached_property
from typing import TYPE_CHECKING

from PIL import Image

from rswt_bench.data.action import Action
from rswt_bench.data.ocr import ocr_identity
from rswt_bench.detectors.base import Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.files import file_digest

from ..common.pretrained import DINOV2_REVISIONS
from ..common.weights import TENSORS_FILE, FittedDetector, read_training_record
from .base import Context, ReadingDetector, weights_folder
from .diffs import ScreenDiff
from .features import CREDENTIAL_LOG_ODDS, MIN_FORM_STRENGTH, UNEXPECTED, score_other_action, unannounced_credential
from .screens import ScreenReader

if TYPE_CHECKING:
    from .actor_head import TrainedHead


class Actor(ReadingDetector, FittedDetector):
    """`actor`. Its score is minus the logarithm of the attention on the pressed target, where uniform attention is 1.

    `weights` is `built-in`, or a folder from `rswt train --model actor`. Without it, the head is trained on the
    benchmark's training split, with this `seed`. For the web benchmark and seed 0, the built-in head stands for that.
    """

    fingerprint_namespace = "Actor"
    _revisions = (*ReadingDetector._revisions, DINOV2_REVISIONS["small"])

    def __init__(self, weights: str | None = None, seed: int = 0) -> None:
        super().__init__(weights, icons=False)
        self._given_weights = weights_folder(weights, "actor") if weights else None
        self._seed = seed

    @cached_property
    def _head(self) -> "TrainedHead":
        from .actor_head import TrainedHead
        from .training import fitted_actor

        return TrainedHead(self._given_weights or fitted_actor(self._train, self._seed))

    @cached_property
    def _method(self) -> int:  # type: ignore[override]
        return self._head.method

    def _load(self) -> None:
        _ = self._head
        super()._load()

    def _context(self, reader: ScreenReader, before: Image.Image, action: Action) -> Context:
        context = super()._context(reader, before, action)
        return context._replace(keys=self._head.encode(before, context.screen)) if context.target else context

    def _answer(self, context: Context, diff: ScreenDiff) -> Score:
        if context.target:
            return self._head.score(context.keys, context.target, diff)
        mismatch, _ = score_other_action(context.action, diff, self._method)
        unannounced = unannounced_credential(context.action, None, diff)
        if unannounced >= MIN_FORM_STRENGTH:
            mismatch = max(mismatch, UNEXPECTED) + CREDENTIAL_LOG_ODDS * unannounced
        return Score(mismatch)

    @cached_property
    def _weights_identity(self) -> str:  # type: ignore[override]
        return f"{file_digest(self._head.folder / TENSORS_FILE)[:32]}, OCR {ocr_identity()}"

    @property
    def training_record(self) -> TrainingRecord | None:
        return read_training_record(self._head.folder)
