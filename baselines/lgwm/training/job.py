"""One training run from sources to weights and diagnostics, as `rswt train` and `lgwm-mini` start it."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rswt_bench import migrations
from rswt_bench.benchmark.storage import Split
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, digest, read_json
from rswt_bench.utils.hub import SCHEME
from rswt_bench.utils.reporting import log

from ...common.dinov2 import pretrained_encoder
from ...common.episodes import ExcludedTests, TrainingSource
from ...common.pretrained import DINOV2_REVISIONS
from ...common.pytorch import ProcessGroup, choose_device, read_tensors, single_threaded_ops, write_tensors
from ...common.weights import CONFIG_FILE, RECORD_FILE, TENSORS_FILE, finish_weights, fitted_once
from ..checkpoint import Checkpoint, find_weights, save_checkpoint
from ..config import MIN_TRANSITIONS, TrainingConfig, resolve_config
from ..network import Centring, Network
from .dataset import FrozenTokens, Rows, TransitionTable, evenly_spaced, open_store
from .diagnostics import diagnose
from .loop import RunDirectory, TrainingState, run_phase
from .objectives import HELD_OUT_LOSS_ROWS, AdaptationObjective, PredictionObjective
from .report import read_report, write_curves, write_report
from .splits import BatchSampler, DataSplit, split_data

# Raise these whenever the mini model's fitting, without forks or with them, changes in a way that no setting shows.
_MINI_METHOD_VERSION = 2
_FORKS_METHOD_VERSION = 3
_MAX_FROZEN_TOKEN_BYTES = 4 * 2**30
_MAX_CENTRING_ROWS = 20_000
# The mini model as fitted on the web benchmark's training split, without the tensors that are DINOv2's own.
_BUILT_IN = Path(__file__).parents[1] / "built_in" / "lgwm-mini"


def train_lgwm(
    sources: Sequence[PathLike],
    excluded: ExcludedTests,
    out: Path,
    preset: str | None,
    start: PathLike | None,
    settings: Mapping[str, Any],
    device: str,
) -> dict[str, Any] | None:
    """The arguments and the result are those of `rswt_bench.baselines.train`."""
    checkpoint = None if start is None else find_weights(start, "Or give a copy with --from FOLDER.")
    config = resolve_config(preset, settings, start=checkpoint.config if checkpoint else None)
    addresses = {str(source if str(source).startswith(SCHEME) else Path(source).resolve()) for source in sources}
    with ProcessGroup.joined(device) as group:
        if not group.is_main:
            log.setLevel(logging.ERROR)
        try:
            TrainingJob(sources, digest(sorted(addresses)), excluded, out, config, group, checkpoint).run()
        except torch.OutOfMemoryError:
            raise RswtError(
                f"A batch does not fit in the memory of {group.device}. Split it with --set passes=N, or use more "
                "GPUs. The run goes on from its last saved update."
            ) from None
    return read_report(out) if group.is_main else None


def fitted_mini(train: Split, settings: Mapping[str, Any], device: str) -> Checkpoint | None:
    """The mini model fitted on a split's real transitions, once, in the user's cache. None if they are too few."""
    real = [item for item in train.items if item.is_real]
    count = len({item.input_key for item in real})
    if count < MIN_TRANSITIONS:
        return None
    data = sorted((item.base_source, item.base_episode, item.base_step, item.input_key) for item in real)
    config = resolve_config("mini", {**settings, "held_out": 0})
    inputs = [config.record(), DINOV2_REVISIONS["small"], data]
    if config.settings.forks:
        # Saved monitors depend on these weights, and no fit gives them again.
        earlier = cache_folder("lgwm-mini") / digest([*inputs, migrations.EARLIER_FORKS_METHOD_VERSION])[:16]
        if (earlier / CONFIG_FILE).exists():
            log.info(f"{earlier}: using these weights, fitted by another rule for forks. To fit anew, move the folder.")
            return Checkpoint.open(earlier)
    key = digest([*inputs, _FORKS_METHOD_VERSION if config.settings.forks else _MINI_METHOD_VERSION])

    def fit(folder: Path) -> None:
        shipped = read_json(_BUILT_IN / CONFIG_FILE)
        if key == shipped["training"]["run"]["sources"]:
            # Training amplifies rounding, so fitting here could give other weights than the published row's.
            tensors = pretrained_encoder(config.model.vit) | read_tensors(_BUILT_IN / "fitted.safetensors")
            write_tensors(folder / TENSORS_FILE, tensors)
            finish_weights(folder, TrainingRecord.read(_BUILT_IN / RECORD_FILE), shipped)
            return
        log.info(f"Fitting lgwm-mini on {count:,} real training transitions. A thousand take a minute or two.")
        TrainingJob([train], key, ExcludedTests(), folder, config, ProcessGroup(choose_device(device))).run()
        log.info(f"Saved lgwm-mini. To use it elsewhere: --detector lgwm-mini --set weights={folder}")

    return Checkpoint.open(fitted_once(cache_folder("lgwm-mini") / key[:16], fit))


def untrained_mini() -> tuple[str, Network]:
    """An id for the mini model's pretrained encoder, and that model with no centring and an untrained predictor."""
    config = resolve_config("mini", {"centred": False}).model
    weights_id = f"{DINOV2_REVISIONS['small']} {config.encoder_hw} {config.vit.depth}"
    return weights_id, Network(config, pretrained_encoder(config.vit)).eval()


@dataclass(frozen=True)
class TrainingJob:
    """A run. `sources_key` is a hash that stands for the sources, whose paths do not belong in shared weights."""

    sources: Sequence[TrainingSource]
    sources_key: str
    excluded: ExcludedTests
    out: Path
    config: TrainingConfig
    group: ProcessGroup
    start: Checkpoint | None = None

    def run(self) -> None:
        """Ingest, split, train, save and diagnose. Whatever an earlier attempt finished is not done again."""
        group, settings, run_dir = self.group, self.config.settings, self._run_dir
        unit = settings.passes * group.size
        if settings.batch_size % unit or settings.batch_size < 2 * settings.passes:
            raise UsageError(f"batch_size must be a multiple of {unit} (passes times processes), and 2 a pass or more.")
        if run_dir.is_finished():
            log.info(f"{self.out} holds this run's weights already. To train anew, give another --out or delete it.")
            return
        group.barrier()
        size = self.config.model.encoder_hw
        gpus = [group.device] if group.device.type == "cuda" else []
        with run_dir.locked() if group.is_main else nullcontext():
            # Once updates are saved, the run keeps to the data that it began with.
            if group.is_main and not run_dir.state_file.exists():
                with open_store(run_dir.work, size) as store:
                    store.ingest(self.sources)
            group.barrier()
            with open_store(run_dir.work, size) as store, torch.random.fork_rng(gpus):
                self._run_on(TransitionTable(store))

    @cached_property
    def _run_dir(self) -> RunDirectory:
        start = self.start.weights_sha256 if self.start else None
        inputs = {"sources": self.sources_key, "from": start, "exclude": self.excluded.benchmarks}
        return RunDirectory(self.out, inputs | self.config.record())

    def _run_on(self, data: TransitionTable) -> None:
        config, settings = self.config, self.config.settings
        record = TrainingRecord()
        if self.start:
            record = self.start.training_record or TrainingRecord(complete=False)
        split = split_data(data, settings, self.excluded, inherited=record)
        sampler = BatchSampler(data, split.train, config)
        transitions = len(split.distinct_train)
        updates = settings.updates_for(transitions)
        log.info(
            f"Preset {config.preset}: {updates:,} updates on {transitions:,} distinct transitions, with "
            f"{len(split.held_out):,} held out and {split.excluded:,} excluded, on {self.group.device.type}."
        )
        torch.manual_seed(settings.seed)
        network = self.start.load() if self.start else Network(config.model, pretrained_encoder(config.model.vit))
        network.to(self.group.device)
        state = TrainingState(self._run_dir)
        self.group.barrier()
        frozen_tokens = None
        if updates:
            frozen_tokens = self._train(network, split, sampler, state)
            seen = data.steps.take(split.train)
            record |= TrainingRecord.of(zip(seen["source"], seen["episode"], strict=True), seen["key"], seen["app"])
        if self.group.is_main:
            write_curves(state.curves, self.out)
            facts = {"preset": config.preset, "transitions": transitions, "updates": updates, "shares": sampler.shares}
            save_checkpoint(self.out, network, record, training=facts | {"run": self._run_dir.run})
            if report := diagnose(network, split, settings, record.complete, frozen_tokens):
                write_report(report, self.out)

    def _train(
        self, network: Network, split: DataSplit, sampler: BatchSampler, state: TrainingState
    ) -> FrozenTokens | None:
        """Run both phases, and return a frozen encoder's tokens if they fit in memory."""
        config, settings, group, data = network.config, self.config.settings, self.group, split.data
        is_adapted = state.phase == PredictionObjective.name
        if is_adapted:
            state.restore(network, prefix="network.")
        elif settings.adapt_epochs:
            run_phase(AdaptationObjective(network, settings, group, data, data.screens_of(split.train)), state)

        bytes_per_screen = math.prod(config.vit.grid) // config.pred_pool**2 * config.vit.width * torch.float32.itemsize
        max_screens = _MAX_FROZEN_TOKEN_BYTES // bytes_per_screen
        rows = np.union1d(split.train, evenly_spaced(split.held_out, HELD_OUT_LOSS_ROWS))
        frozen_tokens = None
        if settings.freeze_encoder and len(data.screens_of(rows)) <= max_screens:
            frozen_tokens = self._frozen_tokens(network, data, rows)
        if isinstance(network.centring, Centring) and not self.start and not is_adapted:
            sample = evenly_spaced(split.distinct_train, min(_MAX_CENTRING_ROWS, max_screens // 2))
            tokens = frozen_tokens or self._frozen_tokens(network, data, sample)
            with single_threaded_ops():
                network.centring.fit(tokens.pooled_of(data.before[sample]), tokens.pooled_of(data.after[sample]))

        # The new parts start alike, whether or not this process went through adaptation.
        torch.manual_seed(settings.seed + 1)
        objective = PredictionObjective(network, settings, group, split, sampler, frozen_tokens)
        # A small predictor gains little from more cores, and on one its weights are the same on any machine's count.
        with single_threaded_ops() if frozen_tokens and config.residual else nullcontext():
            run_phase(objective, state)
        return frozen_tokens

    def _frozen_tokens(self, network: Network, data: TransitionTable, rows: Rows) -> FrozenTokens:
        """The tokens of these rows. The main process computes them once, and all processes read its file."""
        key = digest([self._run_dir.run, rows.tolist(), data.steps["key"].tolist()])
        path = self._run_dir.work / f"tokens-{key[:16]}.safetensors"
        if self.group.is_main and not path.exists():
            with single_threaded_ops() as cores:
                write_tensors(path, FrozenTokens.compute(network, data, rows, cores)._asdict())
        self.group.barrier()
        return FrozenTokens(**read_tensors(path))
