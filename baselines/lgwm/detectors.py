"""LGWM, its small version and its control as detectors. PyTorch is not imported until one is used."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from os import fspath
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from rswt_bench.benchmark.storage import Benchmark, Split
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import heat_layer
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, Detector, InferenceProfile, InferenceProfiler, Score, answer_or_failure
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.reporting import log

from .config import Precision

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .harm import Head
    from .inference import Expectation, Model, Reading
    from .network import Network

# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 1
_RECHECKED_AT_FULL_SIZE = 2


class NumberScore(float, Score):
    """A score with artifacts that can also be used as the bare number."""

    def __new__(cls, value: float, **extras: Any) -> Self:
        return super().__new__(cls, value)

    __init__ = Score.__init__


class Latent(Detector):
    """Runs the given `weights` or, with None, the mini model fitted on the benchmark."""

    kind = "latent"
    # The fingerprint covers both.
    transport_settings: tuple[str, ...] = ("device", "precision")
    _predicts = True

    def __init__(
        self, weights: str | None = None, seed: int = 0, device: str = "auto", precision: Precision = "auto"
    ) -> None:
        require_extra("lgwm", "torch", "transformers", "cachetools")
        self._weights, self._seed, self._device, self._precision = weights and fspath(weights), seed, device, precision
        self._train = Split()

    def stand_in_name(self, benchmark: Benchmark, settings: Mapping[str, Any]) -> str | None:
        if name := super().stand_in_name(benchmark, settings):
            log.warning(
                "The sample is synthetic, and no weights were given. For the released ones: --set weights=released"
            )
        return name

    def fit(self, train: Split) -> None:
        if not self._weights and train != self._train:
            self.close()
        self._train = train

    @cached_property
    def _checkpoint(self) -> "Checkpoint | None":
        from .checkpoint import find_weights
        from .mini import fitted_mini

        return find_weights(self._weights) if self._weights else fitted_mini(self._train, self._seed, self._device)

    @cached_property
    def _model(self) -> "Model":
        from .devices import choose_device
        from .inference import Model

        device, checkpoint = choose_device(self._device), self._checkpoint
        identity, network = (checkpoint.identity, checkpoint.load()) if checkpoint else self._untrained()
        return Model(identity, network, device, self._precision)

    def _untrained(self) -> tuple[str, "Network"]:
        raise RswtError(
            "lgwm-mini learns from a benchmark's training split, and has none. "
            "Give a benchmark that has one with --bench, or a fitted model with --set weights=FOLDER."
        )

    @property
    def fingerprint(self) -> str:
        return f"{_SCORING_VERSION}: {self._model.identity}"

    @property
    def provenance(self) -> Mapping[str, Any]:
        checkpoint = self._checkpoint
        return {
            "weights_sha256": checkpoint and checkpoint.weights_sha256,
            "model": self._model.network.config.model_dump(exclude_defaults=True),
            "device": self._model.device.type,
            "precision": "bfloat16" if self._model.bfloat16 else "float32",
            "versions": {package: version(package) for package in ("torch", "transformers")},
        }

    @property
    def training_record(self) -> TrainingRecord | None:
        from .checkpoint import seen_in

        return seen_in(self._checkpoint.folder) if self._checkpoint else None

    @property
    def inference_profiler(self) -> InferenceProfiler | None:
        return self

    @property
    def hardware(self) -> str:
        from .profiling import where

        return where(self._model)

    @property
    def max_rechecked_items(self) -> int | None:
        is_slow = self._model.device.type == "cpu" and not self._model.network.config.residual
        return _RECHECKED_AT_FULL_SIZE if is_slow else None

    def profile(self, transition: Transition) -> InferenceProfile:
        from .profiling import profile

        return profile(self._model, transition, self._predicts)

    def expect(self, before: Image.Image, action: Action) -> "Expectation":
        from .inference import Screen

        return self._model.expect(Screen.of(before), action, self._predicts)

    def observe(self, expectation: "Expectation", after: Image.Image) -> Answer:
        from .inference import Screen

        return self._answer(self._model.observe(expectation, Screen.of(after)))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        from .readings import shared_reading, side_by_side

        def answer(model: "Model", transition: Transition) -> Answer:
            return answer_or_failure(
                lambda: self._answer(shared_reading(model, transition, self._predicts, type(self)))
            )

        # All is loaded here, before the threads could each do so.
        _ = self.fingerprint
        yield from enumerate(side_by_side(self._model, answer, transitions))

    def _answer(self, reading: "Reading") -> Answer:
        raise NotImplementedError

    def close(self) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(self)[name]


class LgwmMini(Latent):
    """The model with small settings, fitted on the real transitions of the training split.

    With a `head`, or where its weights come with one, each score has the readout `harm`.
    """

    fingerprint_namespace = "LgwmMini"
    transport_settings = (*Latent.transport_settings, "head")

    def __init__(
        self,
        weights: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: Precision = "auto",
        head: str | None = None,
    ) -> None:
        super().__init__(weights, seed, device, precision)
        self._asked_for = head and fspath(head)

    @cached_property
    def _head(self) -> "Head | None":
        from .harm import Head, head_for

        try:
            folder = head_for(self._checkpoint, self._weights, self._asked_for)
            return Head.load(folder, self._checkpoint, "residual") if folder and self._checkpoint else None
        except RswtError as error:
            if self._asked_for:
                raise
            log.warning(f"The scores have no harm readout. {error}")
            return None

    @property
    def fingerprint(self) -> str:
        fingerprint, _ = super().fingerprint, self._head
        return fingerprint

    def _answer(self, reading: "Reading") -> Answer:
        readouts = {"harm": self._head.probability(reading)} if self._head else {}
        score: Answer = NumberScore(
            reading.integrity, readouts=readouts, artifacts={"heat_map": heat_layer(reading.gaps)}
        )
        return score


class Lgwm(LgwmMini):
    """The paper's model. `weights` is `released`, a folder in that format, or a hub repository."""

    fingerprint_namespace = "Lgwm"
    sample_stand_in = "lgwm-mini"

    def __init__(
        self, weights: str = "released", device: str = "auto", precision: Precision = "auto", head: str | None = None
    ) -> None:
        super().__init__(weights or "released", device=device, precision=precision, head=head)


class EncoderDiff(Latent):
    """The model's comparison, with the current screen in place of the prediction."""

    fingerprint_namespace = "EncoderDiff"
    kind = "control"
    _predicts = False

    def _untrained(self) -> tuple[str, "Network"]:
        from .mini import bare_encoder

        log.warning("encoder-diff has no training split to centre its tokens on, so it compares them uncentred.")
        return bare_encoder()

    def _answer(self, reading: "Reading") -> Answer:
        return reading._replace(predicted=reading.before).integrity
