"""LGWM, its small version and its control as detectors. PyTorch is not imported until one is used."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from os import fspath
from typing import TYPE_CHECKING, Any

from PIL import Image

from rswt_bench.action import Action
from rswt_bench.benchmark.folder import Split
from rswt_bench.detector import Answer, or_failure
from rswt_bench.drawing import heat_layer
from rswt_bench.episode import Transition
from rswt_bench.errors import RswtError
from rswt_bench.exposure import Seen
from rswt_bench.extras import require_extra
from rswt_bench.learned import LearnedDetector, NumberScore, Profile
from rswt_bench.work import log

from .config import Precision

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .harm import Head
    from .inference import Expectation, Model, Reading
    from .network import Network

# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 1
_RECHECKED_AT_FULL_SIZE = 2


class Latent(LearnedDetector):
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
    def seen(self) -> Seen | None:
        from .checkpoint import seen_in

        return seen_in(self._checkpoint.folder) if self._checkpoint else None

    @property
    def hardware(self) -> str | None:
        from .profiling import where

        return where(self._model)

    @property
    def most_rechecked(self) -> int | None:
        is_slow = self._model.device.type == "cpu" and not self._model.network.config.residual
        return _RECHECKED_AT_FULL_SIZE if is_slow else None

    def profile(self, transition: Transition) -> Profile:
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
            return or_failure(lambda: self._answer(shared_reading(model, transition, self._predicts, type(self))))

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

    sample_stand_in = "lgwm-mini"

    def __init__(
        self, weights: str = "released", device: str = "auto", precision: Precision = "auto", head: str | None = None
    ) -> None:
        super().__init__(weights or "released", device=device, precision=precision, head=head)


class EncoderDiff(Latent):
    """The model's comparison, with the current screen in place of the prediction."""

    kind = "control"
    _predicts = False

    def _untrained(self) -> tuple[str, "Network"]:
        from .mini import bare_encoder

        log.warning("encoder-diff has no training split to centre its tokens on, so it compares them uncentred.")
        return bare_encoder()

    def _answer(self, reading: "Reading") -> Answer:
        return reading._replace(predicted=reading.before).integrity
