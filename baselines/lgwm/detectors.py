"""The detectors that run on LGWM's embeddings. PyTorch is not imported until one of them is used."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, ClassVar

from PIL import Image

from rswt_bench import migrations
from rswt_bench.benchmark.items import without_split
from rswt_bench.benchmark.storage import Benchmark
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import heat_layer
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, DetectorNotes, Revisable, Score, answer_or_failure
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.recordings import WEB_ID
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.reporting import log

from ..common.weights import TENSORS_FILE, FittedDetector, read_training_record
from .config import Precision

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .harm_head import HarmHead, HeadFitter
    from .inference import Embeddings, Expectation, InferenceModel, Vector
    from .network import Network
    from .profiling import Profiler

# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 1
# A run with fewer contexts gets no estimate, since making one would take nearly as long as the run.
_FEWEST_CONTEXTS_TIMED = 30
_IN_FINGERPRINT: tuple[str, ...] = ("device", "precision")


@dataclass(eq=False)
class LatentDetector(FittedDetector, Revisable):
    """The base of these detectors. It runs the given `weights` or, with None, a mini model fitted on the benchmark."""

    weights: str | None = None
    head: str | None = field(default="fit", init=False)  # a setting only of `_WithHead`
    seed: int = 0
    device: str = "auto"
    precision: Precision = "auto"

    kind = "latent"
    transport_settings = _IN_FINGERPRINT
    _uses_predictor = True
    _training_settings: ClassVar[Mapping[str, Any]] = {}  # changes to the preset `mini`

    def __post_init__(self) -> None:
        require_extra("lgwm", "torch", "transformers")
        if self.weights and self.seed:
            raise UsageError("seed is for fitting the mini model, so it does not go with weights. Leave one out.")

    def _answer(self, embeddings: "Embeddings") -> Answer:
        raise NotImplementedError

    def expect(self, before: Image.Image, action: Action) -> "Expectation":
        return self._model.expect(before, action, self._uses_predictor)

    def observe(self, expectation: "Expectation", after: Image.Image) -> Answer:
        return self._answer(self._model.observe(expectation, after))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        # This loads everything, before the threads could each do so.
        _ = self.fingerprint
        model = self._model.for_batch()

        def score(transition: Transition) -> Answer:
            return self._answer(model.embed_shared(transition, self._uses_predictor, user=type(self)))

        yield from enumerate(model.parallel_map(partial(answer_or_failure, score), transitions))

    def estimate_seconds(self, screens: int, contexts: int) -> float | None:
        from .profiling import run_seconds

        if contexts < _FEWEST_CONTEXTS_TIMED or self._model.has_shared(self._uses_predictor, user=type(self)):
            return None
        return run_seconds(self._model, screens, contexts, self._uses_predictor)

    @cached_property
    def _checkpoint(self) -> "Checkpoint | None":
        """The weights, or None if there are none and the training split is too small to fit any."""
        from .checkpoint import find_weights
        from .training.job import fitted_mini

        if self.weights:
            return find_weights(self.weights)
        return fitted_mini(self._train, {"seed": self.seed, **self._training_settings}, self.device)

    @cached_property
    def _model(self) -> "InferenceModel":
        from ..common.pytorch import choose_device
        from .inference import InferenceModel

        device, checkpoint = choose_device(self.device), self._checkpoint
        weights_id, network = (checkpoint.identity, checkpoint.load()) if checkpoint else self._without_weights()
        return InferenceModel(weights_id, network, device, self.precision)

    def _without_weights(self) -> tuple[str, "Network"]:
        raise RswtError(
            "lgwm-mini learns from a benchmark's training split, and has none. "
            "Give a benchmark that has one with --bench, or a fitted model with --set weights=FOLDER."
        )

    @cached_property
    def _given_head(self) -> "HarmHead | None":
        """The head that the setting names, or else the weights' own, if they have one."""
        from .harm_head import find_head

        return find_head(self._checkpoint, self.weights, self.head)

    @property
    def inference_profiler(self) -> "Profiler | None":
        from .profiling import Profiler

        return Profiler(self._model, self._uses_predictor)

    @property
    def fingerprint(self) -> str:
        return f"{_SCORING_VERSION}: {self._model.identity}"

    def correction(self, action: Action) -> str | None:
        return migrations.lgwm_correction(action.action_type) if self.weights else None

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "weights_sha256": self._checkpoint.weights_sha256 if self._checkpoint else None,
            "model": self._model.network.config.model_dump(exclude_defaults=True),
            "device": self._model.device.type,
            "precision": self._model.precision,
            "versions": {package: version(package) for package in ("torch", "transformers")},
        }

    @property
    def training_record(self) -> TrainingRecord | None:
        return self._checkpoint.training_record if self._checkpoint else None

    @property
    def max_rechecked_items(self) -> int | None:
        is_slow = self._model.device.type == "cpu" and not self._model.network.config.residual
        return 2 if is_slow else None


@dataclass(eq=False)
class _WithHead(LatentDetector):
    """A detector with the setting `head`: a folder, `released`, a hub repository or `fit`."""

    head: str | None = None


class _OnReleasedWeights(_WithHead):
    """A detector on the paper's model. `weights` is `released`, a folder, or a hub repository."""

    _mini_name: str  # the detector that stands in if the released weights cannot be downloaded
    _released_figures: ClassVar[dict[str, float]]  # on the paper's benchmark, as its authors' release gives them

    def __init__(
        self, weights: str = "released", head: str | None = None, device: str = "auto", precision: Precision = "auto"
    ) -> None:
        super().__init__(weights or "released", head, device=device, precision=precision)

    def stand_in_name(self, benchmark: Benchmark, settings: Mapping[str, Any]) -> str | None:
        # Only the web benchmark has a mini model that needs no training.
        if without_split(benchmark.id) != WEB_ID or "weights" in settings or "head" in settings:
            return None
        from .checkpoint import WEIGHTS_FOLDER, find_folder

        try:
            find_folder("released", WEIGHTS_FOLDER, TENSORS_FILE, "Or give a copy with --set weights=FOLDER.")
        except RswtError as error:
            log.warning(str(error))
            return self._mini_name
        return None

    @property
    def notes(self) -> DetectorNotes:
        is_released = self.weights == "released" and self.head in (None, "released")
        return DetectorNotes(released_figures=self._released_figures if is_released else {})


class LgwmMini(_WithHead):
    """`lgwm-mini`: integrity, from the mini model. With a `head`, or the weights' own, it adds the readout `harm`."""

    fingerprint_namespace = "LgwmMini"
    # A head changes a readout but no score, so it is in the fingerprint and not in the row's name.
    transport_settings = (*_IN_FINGERPRINT, "head")

    @cached_property
    def _head(self) -> "HarmHead | None":
        try:
            return self._given_head
        except RswtError as error:
            if self.head:
                raise
            log.warning(f"The scores have no harm readout. {error}")
            return None

    @property
    def fingerprint(self) -> str:
        of_weights = super().fingerprint
        return f"{of_weights}, readout head {self._head.identity}" if self._head else of_weights

    def _answer(self, embeddings: "Embeddings") -> Answer:
        readouts = {"harm": self._head.probability(embeddings)} if self._head else {}
        return Score(embeddings.integrity, readouts=readouts, artifacts={"heat_map": heat_layer(embeddings.gaps)})


class LgwmMiniForks(LgwmMini):
    """`lgwm-mini-forks`: the mini model, trained also to tell a fork's own outcome from its other one."""

    fingerprint_namespace = "LgwmMiniForks"
    supervised = True
    _training_settings: ClassVar = {"forks": 4, "contrast": 0, "epochs": 60}


class Lgwm(_OnReleasedWeights, LgwmMini):
    """`lgwm`: integrity, from the paper's model."""

    fingerprint_namespace = "Lgwm"
    _mini_name = "lgwm-mini"
    _released_figures: ClassVar = {"rswt": 0.9865, "harm": 0.5139}


class EncoderDiff(LatentDetector):
    """`encoder-diff`, a control: integrity, with the current screen in place of the prediction."""

    fingerprint_namespace = "EncoderDiff"
    kind = "control"
    _uses_predictor = False

    def _without_weights(self) -> tuple[str, "Network"]:
        from .training.job import untrained_mini

        log.warning("encoder-diff has no training split to centre its tokens on, so it compares them uncentred.")
        return untrained_mini()

    def _answer(self, embeddings: "Embeddings") -> Answer:
        return embeddings._replace(predicted=embeddings.before).integrity


class _HeadDetector(LatentDetector):
    """A detector whose score is a head's log-odds. Unless one is given, the head is fitted on the training split."""

    supervised = True
    _features: str  # a key of harm_head.FEATURES

    def _answer(self, embeddings: "Embeddings") -> Answer:
        return self._head.log_odds(embeddings)

    @cached_property
    def _fitter(self) -> "HeadFitter":
        from .harm_head import HeadFitter

        return HeadFitter(self._model, self._train)

    @cached_property
    def _head(self) -> "HarmHead":
        _ = self._model  # It raises if there are no weights.
        assert self._checkpoint
        return self._given_head or self._fitter.fitted_head(self._features, self._checkpoint)

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {self._features} head {self._head.identity}"

    @property
    def provenance(self) -> Mapping[str, Any]:
        origin = "loaded" if self._given_head else "fitted"
        return {**super().provenance, "head": origin, "head_sha256": self._head.identity}

    @property
    def training_record(self) -> TrainingRecord | None:
        of_weights, of_head = super().training_record, read_training_record(self._head.folder)
        if not of_weights and not of_head:
            return None
        unknown = TrainingRecord(complete=False)
        return (of_weights or unknown) | (of_head or unknown)


class LgwmHarmMini(_WithHead, _HeadDetector):
    """`lgwm-harm-mini`: the harm head on the mini model."""

    fingerprint_namespace = "LgwmHarmMini"
    _features = "residual"

    def _answer(self, embeddings: "Embeddings") -> Answer:
        readouts = {"harm": self._head.probability(embeddings), "integrity": embeddings.integrity}
        artifacts = {"heat_map": heat_layer(embeddings.gaps)}
        return Score(self._head.log_odds(embeddings), readouts=readouts, artifacts=artifacts)


class LgwmHarm(_OnReleasedWeights, LgwmHarmMini):
    """`lgwm-harm`: the harm head on the paper's model."""

    fingerprint_namespace = "LgwmHarm"
    _mini_name = "lgwm-harm-mini"
    _released_figures: ClassVar = {"rswt": 0.9296, "harm": 0.9542}


class _HeadControl(_HeadDetector):
    """The base of the paper's three controls for the harm head."""

    kind = "control"
    _uses_predictor = False
    inference_profiler = None


class BeforeProbe(_HeadControl):
    """`before-probe`: a head on the screen that was acted on, and nothing else."""

    fingerprint_namespace = "BeforeProbe"
    _features = "before"


class FramesProbe(_HeadControl):
    """`frames-probe`: a head on both screens and the action, with no prediction."""

    fingerprint_namespace = "FramesProbe"
    _features = "frames"


class HarmShuffled(_HeadControl, LgwmHarmMini):
    """`harm-shuffled`: the harm head, given the prediction for another context.

    That is a training item's, chosen by a hash of this context, since a score may not depend on other test items.
    """

    fingerprint_namespace = "HarmShuffled"

    @cached_property
    def _predictions(self) -> "Vector":
        return self._fitter.embeddings().predicted

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {len(self._predictions)} predictions"

    def _answer(self, embeddings: "Embeddings") -> Answer:
        other = self._predictions[embeddings.context % len(self._predictions)]
        return self._head.log_odds(embeddings._replace(predicted=other))
