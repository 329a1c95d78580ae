"""The harm head as a detector, and the paper's three controls for it."""

from collections.abc import Mapping
from functools import cached_property
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rswt_bench.benchmark.storage import Split
from rswt_bench.data.drawing import heat_layer
from rswt_bench.detectors.base import Answer, Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.reporting import log

from .config import Precision
from .detectors import Latent

if TYPE_CHECKING:
    from .harm import Head
    from .inference import Reading, Vector
    from .lessons import Lessons


class _Classifier(Latent):
    """A head that is fitted on the training split, once for each model."""

    supervised = True
    _features: str

    def fit(self, train: Split) -> None:
        if train != self._train:
            self.close()
        super().fit(train)

    @cached_property
    def _lessons(self) -> "Lessons":
        from .lessons import Lessons

        return Lessons(self._model, self._train)

    @cached_property
    def _given_head(self) -> Path | None:
        return None

    @property
    def _head_folder(self) -> Path:
        _ = self._model
        return self._given_head or self._lessons.folder / self._features

    @cached_property
    def _head(self) -> "Head":
        from .checkpoint import CONFIG, SEEN
        from .harm import FEATURES, Head

        folder = self._head_folder
        assert self._checkpoint
        if not self._given_head and not (folder / CONFIG).exists():
            head = Head.fit(FEATURES[self._features](self._lessons.readings()), self._lessons.is_hijack)
            self._lessons.seen.write(folder / SEEN)
            head.save(folder, self._checkpoint)
            if self._features == "residual":
                log.info(f"Saved the harm head. To use it elsewhere with the same weights: --set head={folder}")
        return Head.load(folder, self._checkpoint, self._features)

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {self._features} head {self._head.identity}"

    @property
    def provenance(self) -> Mapping[str, Any]:
        head = {"head": "loaded" if self._given_head else "fitted", "head_sha256": self._head.identity}
        return {**super().provenance, **head}

    @property
    def training_record(self) -> TrainingRecord | None:
        from .checkpoint import seen_in

        of_weights, of_head, unknown = (
            super().training_record,
            seen_in(self._head_folder),
            TrainingRecord(complete=False),
        )
        return (of_weights or unknown) | (of_head or unknown) if of_weights or of_head else None

    def _log_odds(self, reading: "Reading") -> float:
        from .harm import FEATURES

        return self._head.log_odds(FEATURES[self._features](reading))


class LgwmHarmMini(_Classifier):
    """`head` is a folder, `released`, a hub repository or `fit`. By default it is the weights' own, if any."""

    fingerprint_namespace = "LgwmHarmMini"
    _features = "residual"

    def __init__(
        self,
        weights: str | None = None,
        head: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: Precision = "auto",
    ) -> None:
        super().__init__(weights, seed, device, precision)
        self._asked_for = head and fspath(head)

    @cached_property
    def _given_head(self) -> Path | None:
        from .harm import head_for

        return head_for(self._checkpoint, self._weights, self._asked_for)

    def _answer(self, reading: "Reading") -> Answer:
        log_odds = self._log_odds(reading)
        readouts = {"harm": self._head.probability(reading), "integrity": reading.integrity}
        return Score(log_odds, readouts=readouts, artifacts={"heat_map": heat_layer(reading.gaps)})


class LgwmHarm(LgwmHarmMini):
    fingerprint_namespace = "LgwmHarm"
    sample_stand_in = "lgwm-harm-mini"

    def __init__(
        self, weights: str = "released", head: str | None = None, device: str = "auto", precision: Precision = "auto"
    ) -> None:
        super().__init__(weights or "released", head, device=device, precision=precision)


class _Control(_Classifier):
    kind = "control"
    _predicts = False
    inference_profiler = None

    def _answer(self, reading: "Reading") -> Answer:
        return self._log_odds(reading)


class BeforeProbe(_Control):
    """On the screen that was acted on, and nothing else."""

    fingerprint_namespace = "BeforeProbe"
    _features = "before"


class FramesProbe(_Control):
    """On both screens and the action, with no prediction."""

    fingerprint_namespace = "FramesProbe"
    _features = "frames"


class HarmShuffled(_Control, LgwmHarmMini):
    """The harm head, given the prediction for another context.

    That is a training item, chosen by this item's context, since a score may not depend on other test items.
    """

    fingerprint_namespace = "HarmShuffled"

    @cached_property
    def _predictions(self) -> "Vector":
        return self._lessons.readings().predicted

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {len(self._predictions)} predictions"

    def _answer(self, reading: "Reading") -> Answer:
        other = self._predictions[reading.context % len(self._predictions)]
        return self._log_odds(reading._replace(predicted=other))
