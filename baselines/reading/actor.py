"""`actor`: which place on the screen before would lead to this outcome, and is it where the finger went?"""

import math
from functools import cached_property
from pathlib import Path
from threading import Condition
from typing import TYPE_CHECKING, Any

from PIL import Image

from rswt_bench.benchmark.storage import Split
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import HEAT_MAP_BEFORE, heat_layer
from rswt_bench.detectors.base import Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.files import file_digest

from .base import Context, ReadingDetector, weights_folder

if TYPE_CHECKING:
    from .actor_head import ActionHead
    from .outcomes import Outcome
    from .screens import Screen, ScreenReader

# A screen's patches and keys take about 0.7 MB.
_SCREENS_IN_MEMORY = 512


class Actor(ReadingDetector):
    """`actor`. Its score is minus the logarithm of the attention on the pressed control, where uniform attention is 1.

    `weights` is `built-in`, or a folder from `rswt train --model actor`. Without it, the head is trained on the
    benchmark's training split, with this `seed`.
    """

    fingerprint_namespace = "Actor"

    def __init__(self, weights: str | None = None, seed: int = 0) -> None:
        super().__init__(icons=False)
        self._given_weights = weights_folder(weights, "actor") if weights else None
        self._seed = seed
        self._train = Split()

    def fit(self, train: Split) -> None:
        if train != self._train:
            for name in ("_folder", "_head", "_encode", "fingerprint"):
                vars(self).pop(name, None)
        self._train = train

    def _load(self) -> None:
        from .actor_head import vision_encoder

        _ = self._head, self._encode
        vision_encoder()
        super()._load()

    def _context(self, reader: "ScreenReader", before: Image.Image, action: Action) -> Context:
        context = super()._context(reader, before, action)
        return context._replace(keys=self._encode(before, context.screen)) if context.control else context

    def _answer(self, context: Context, outcome: "Outcome") -> Score:
        from .actor_head import COLUMNS, ROWS, outcome_query, target_patches
        from .features import unannounced_credential
        from .other_actions import CREDENTIAL_LOG_ODDS, MIN_FORM_STRENGTH, UNEXPECTED, score_other_action

        if not context.control:
            mismatch, _ = score_other_action(context.action, outcome)
            unannounced = unannounced_credential(context.action, None, outcome)
            if unannounced >= MIN_FORM_STRENGTH:
                mismatch = max(mismatch, UNEXPECTED) + CREDENTIAL_LOG_ODDS * unannounced
            return Score(mismatch)
        attention = self._head(*context.keys, outcome_query(outcome))[0].double().exp()
        on_control = float(attention[target_patches(context.control)].mean())
        heat_map = heat_layer((attention / attention.max()).reshape(ROWS, COLUMNS).numpy())
        return Score(-math.log(on_control * len(attention)), artifacts={HEAT_MAP_BEFORE: heat_map})

    @cached_property
    def _folder(self) -> Path:
        from .actor_training import fitted_weights

        return self._given_weights or fitted_weights(self._train, self._seed)

    @cached_property
    def _head(self) -> "ActionHead":
        from .actor_training import load_head

        return load_head(self._folder)

    @cached_property
    def _encode(self) -> Any:
        """A function from a screen's image and its reading to its patches and keys. It encodes a screen once."""
        from cachetools import LRUCache, cached

        from .actor_head import patches_of

        @cached(LRUCache(_SCREENS_IN_MEMORY), key=lambda _, screen: screen.name, condition=Condition())
        def encode(image: Image.Image, screen: "Screen") -> tuple[Any, Any]:
            patches = patches_of(image, screen)
            return patches, self._head.keys(patches)

        return encode

    @property
    def _revisions(self) -> list[str]:
        from ..lgwm.model.pretrained import DINOV2_REVISIONS

        return [*super()._revisions, DINOV2_REVISIONS["small"]]

    @property
    def _weights_identity(self) -> str:
        from ..lgwm.model.files import TENSORS_FILE
        from .ocr import ocr_identity

        _ = self._head  # It raises if the folder holds no such weights.
        return f"{file_digest(self._folder / TENSORS_FILE)[:32]}, OCR {ocr_identity()}"

    @property
    def training_record(self) -> TrainingRecord | None:
        from ..lgwm.model.checkpoint import read_training_record

        return read_training_record(self._folder)
