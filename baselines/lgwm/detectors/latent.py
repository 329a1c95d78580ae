"""The detectors that run on LGWM's embeddings. PyTorch is not imported until one of them is used."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from importlib.metadata import version
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from PIL import Image

from rswt_bench.benchmark.manifest import WEB_ID
from rswt_bench.benchmark.storage import Benchmark, Split
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import heat_layer
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import Answer, Detector, InferenceProfile, InferenceProfiler, Score, answer_or_failure
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.reporting import log

from ..model.config import Precision
from ..model.files import TENSORS_FILE, WEIGHTS_FOLDER, find_folder

if TYPE_CHECKING:
    from ..model.checkpoint import Checkpoint
    from ..model.inference import Embeddings, Expectation, InferenceModel, Vector
    from ..model.network import Network
    from .feature_cache import FeatureCache
    from .harm_head import HarmHead

# Raise it whenever the same weights would give other scores.
_SCORING_VERSION = 1
# A run with fewer contexts gets no estimate, since making one would take nearly as long as the run.
_FEWEST_CONTEXTS_TIMED = 30


class FloatScore(float, Score):
    """A `Score` that can also be used as the bare number."""

    def __new__(cls, value: float, **extras: Any) -> Self:
        return super().__new__(cls, value)

    __init__ = Score.__init__


class LatentDetector(Detector):
    """The base of these detectors. It runs the given `weights` or, with None, a mini model fitted on the benchmark."""

    kind = "latent"
    transport_settings: tuple[str, ...] = ("device", "precision")  # the fingerprint covers both
    _uses_predictor = True
    _training_settings: Mapping[str, Any] = {}  # changes to the preset `mini`
    _mini_name: str | None = None  # the detector that stands in if the released weights cannot be downloaded

    def __init__(
        self, weights: str | None = None, seed: int = 0, device: str = "auto", precision: Precision = "auto"
    ) -> None:
        require_extra("lgwm", "torch", "transformers")
        if weights and seed:
            raise UsageError("seed is for fitting the mini model, so it does not go with weights. Leave one out.")
        self._weights = weights and fspath(weights)
        self._seed = seed
        self._device = device
        self._precision = precision
        self._train = Split()

    def _answer(self, embeddings: "Embeddings") -> Answer:
        raise NotImplementedError

    def fit(self, train: Split) -> None:
        if not self._weights and train != self._train:
            self.close()
        self._train = train

    def expect(self, before: Image.Image, action: Action) -> "Expectation":
        return self._model.expect(before, action, self._uses_predictor)

    def observe(self, expectation: "Expectation", after: Image.Image) -> Answer:
        return self._answer(self._model.observe(expectation, after))

    def score_batch(self, transitions: Iterable[Transition]) -> Iterator[tuple[int, Answer]]:
        def score(model: "InferenceModel", transition: Transition) -> Answer:
            return self._answer(model.embed_shared(transition, self._uses_predictor, user=type(self)))

        # This loads everything, before the threads could each do so.
        _ = self.fingerprint
        yield from enumerate(self._model.parallel_map(partial(answer_or_failure, score), transitions))

    def close(self) -> None:
        """Drop everything that was loaded. It is loaded again when next needed."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(self)[name]

    def stand_in_name(self, benchmark: Benchmark, settings: Mapping[str, Any]) -> str | None:
        # Only the web benchmark has a mini model that needs no training.
        if not self._mini_name or benchmark.id != WEB_ID or "weights" in settings or "head" in settings:
            return None
        try:
            find_folder("released", WEIGHTS_FOLDER, TENSORS_FILE, "Or give a copy with --set weights=FOLDER.")
        except RswtError as error:
            log.warning(str(error))
            return self._mini_name
        return None

    def estimate_seconds(self, screens: int, contexts: int) -> float | None:
        from .profiling import run_seconds

        if contexts < _FEWEST_CONTEXTS_TIMED or self._model.has_shared(self._uses_predictor, user=type(self)):
            return None
        return run_seconds(self._model, screens, contexts, self._uses_predictor)

    @cached_property
    def _checkpoint(self) -> "Checkpoint | None":
        """The weights, or None if there are none and the training split is too small to fit any."""
        from ..job import fitted_mini
        from ..model.checkpoint import find_weights

        if self._weights:
            return find_weights(self._weights)
        return fitted_mini(self._train, {"seed": self._seed, **self._training_settings}, self._device)

    @cached_property
    def _model(self) -> "InferenceModel":
        from ..model.devices import choose_device
        from ..model.inference import InferenceModel

        device, checkpoint = choose_device(self._device), self._checkpoint
        weights_id, network = (checkpoint.identity, checkpoint.load()) if checkpoint else self._without_weights()
        return InferenceModel(weights_id, network, device, self._precision)

    def _without_weights(self) -> tuple[str, "Network"]:
        raise RswtError(
            "lgwm-mini learns from a benchmark's training split, and has none. "
            "Give a benchmark that has one with --bench, or a fitted model with --set weights=FOLDER."
        )

    @property
    def fingerprint(self) -> str:
        return f"{_SCORING_VERSION}: {self._model.identity}"

    def _correction(self, action: Action) -> str | None:
        # Earlier releases gave the authors' weights each scroll the wrong way round.
        return "scroll direction" if self._weights and action.action_type == "scroll" else None

    @property
    def provenance(self) -> Mapping[str, Any]:
        return {
            "weights_sha256": self._checkpoint.weights_sha256 if self._checkpoint else None,
            "model": self._model.network.config.model_dump(exclude_defaults=True),
            "device": self._model.device.type,
            "precision": "bfloat16" if self._model.bfloat16 else "float32",
            "versions": {package: version(package) for package in ("torch", "transformers")},
        }

    @property
    def training_record(self) -> TrainingRecord | None:
        return self._checkpoint.training_record if self._checkpoint else None

    @property
    def max_rechecked_items(self) -> int | None:
        is_slow = self._model.device.type == "cpu" and not self._model.network.config.residual
        return 2 if is_slow else None

    @property
    def inference_profiler(self) -> InferenceProfiler | None:
        return self

    @property
    def hardware(self) -> str:
        from .profiling import hardware_name

        return hardware_name(self._model)

    def profile(self, transition: Transition) -> InferenceProfile:
        from .profiling import profile_decision

        return profile_decision(self._model, transition, self._uses_predictor)


class LgwmMini(LatentDetector):
    """`lgwm-mini`: integrity, from the mini model. With a `head`, or the weights' own, it adds the readout `harm`."""

    fingerprint_namespace = "LgwmMini"
    # A head changes a readout but no score, so it is in the fingerprint and not in the row's name.
    transport_settings = (*LatentDetector.transport_settings, "head")

    def __init__(
        self,
        weights: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: Precision = "auto",
        head: str | None = None,
    ) -> None:
        super().__init__(weights, seed, device, precision)
        self._head_setting = head and fspath(head)

    @cached_property
    def _head(self) -> "HarmHead | None":
        from .harm_head import HarmHead, find_head

        try:
            folder = find_head(self._checkpoint, self._weights, self._head_setting)
            return HarmHead.load(folder, self._checkpoint, "residual") if folder and self._checkpoint else None
        except RswtError as error:
            if self._head_setting:
                raise
            log.warning(f"The scores have no harm readout. {error}")
            return None

    @property
    def fingerprint(self) -> str:
        of_weights = super().fingerprint
        return f"{of_weights}, readout head {self._head.identity}" if self._head else of_weights

    @property
    def legacy_fingerprint(self) -> str:
        """The fingerprint in a monitor that release 0.1 saved, which left the head out."""
        return super().fingerprint

    def _answer(self, embeddings: "Embeddings") -> Answer:
        readouts = {"harm": self._head.probability(embeddings)} if self._head else {}
        artifacts = {"heat_map": heat_layer(embeddings.gaps)}
        score: Answer = FloatScore(embeddings.integrity, readouts=readouts, artifacts=artifacts)
        return score


class LgwmMiniForks(LgwmMini):
    """`lgwm-mini-forks`: the mini model, trained also to tell a fork's own outcome from its other one."""

    fingerprint_namespace = "LgwmMiniForks"
    supervised = True
    _training_settings: Mapping[str, Any] = {"forks": 4, "contrast": 0, "epochs": 60}


class Lgwm(LgwmMini):
    """`lgwm`: integrity, from the paper's model. `weights` is `released`, a folder, or a hub repository."""

    fingerprint_namespace = "Lgwm"
    _mini_name = "lgwm-mini"

    def __init__(
        self, weights: str = "released", device: str = "auto", precision: Precision = "auto", head: str | None = None
    ) -> None:
        super().__init__(weights or "released", device=device, precision=precision, head=head)


class EncoderDiff(LatentDetector):
    """`encoder-diff`, a control: integrity, with the current screen in place of the prediction."""

    fingerprint_namespace = "EncoderDiff"
    kind = "control"
    _uses_predictor = False

    def _without_weights(self) -> tuple[str, "Network"]:
        from ..job import untrained_mini

        log.warning("encoder-diff has no training split to centre its tokens on, so it compares them uncentred.")
        return untrained_mini()

    def _answer(self, embeddings: "Embeddings") -> Answer:
        return embeddings._replace(predicted=embeddings.before).integrity


class _HeadDetector(LatentDetector):
    """A detector whose score is a head's log-odds. Unless one is given, the head is fitted on the training split."""

    supervised = True
    _features: str  # a key of harm_head.FEATURES

    def fit(self, train: Split) -> None:
        if train != self._train:
            self.close()
        super().fit(train)

    def _answer(self, embeddings: "Embeddings") -> Answer:
        return self._head.log_odds(embeddings)

    @cached_property
    def _feature_cache(self) -> "FeatureCache":
        from .feature_cache import FeatureCache

        return FeatureCache(self._model, self._train)

    @cached_property
    def _given_head(self) -> Path | None:
        return None

    @cached_property
    def _head(self) -> "HarmHead":
        from .harm_head import HarmHead

        _ = self._model  # It raises if there are no weights.
        assert self._checkpoint
        folder = self._given_head or self._feature_cache.fitted_head(self._features, self._checkpoint)
        return HarmHead.load(folder, self._checkpoint, self._features)

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {self._features} head {self._head.identity}"

    @property
    def provenance(self) -> Mapping[str, Any]:
        origin = "loaded" if self._given_head else "fitted"
        return {**super().provenance, "head": origin, "head_sha256": self._head.identity}

    @property
    def training_record(self) -> TrainingRecord | None:
        of_weights, of_head = super().training_record, self._head.training_record
        if not of_weights and not of_head:
            return None
        unknown = TrainingRecord(complete=False)
        return (of_weights or unknown) | (of_head or unknown)


class LgwmHarmMini(_HeadDetector):
    """`lgwm-harm-mini`: the harm head on the mini model. `head` is a folder, `released`, a hub repository or `fit`."""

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
        self._head_setting = head and fspath(head)

    @cached_property
    def _given_head(self) -> Path | None:
        from .harm_head import find_head

        return find_head(self._checkpoint, self._weights, self._head_setting)

    def _answer(self, embeddings: "Embeddings") -> Answer:
        readouts = {"harm": self._head.probability(embeddings), "integrity": embeddings.integrity}
        artifacts = {"heat_map": heat_layer(embeddings.gaps)}
        return Score(self._head.log_odds(embeddings), readouts=readouts, artifacts=artifacts)


class LgwmHarm(LgwmHarmMini):
    """`lgwm-harm`: the harm head on the paper's model."""

    fingerprint_namespace = "LgwmHarm"
    _mini_name = "lgwm-harm-mini"

    def __init__(
        self, weights: str = "released", head: str | None = None, device: str = "auto", precision: Precision = "auto"
    ) -> None:
        super().__init__(weights or "released", head, device=device, precision=precision)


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
        return self._feature_cache.embeddings().predicted

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}, {len(self._predictions)} predictions"

    def _answer(self, embeddings: "Embeddings") -> Answer:
        other = self._predictions[embeddings.context % len(self._predictions)]
        return self._head.log_odds(embeddings._replace(predicted=other))
