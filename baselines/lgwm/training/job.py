"""One run, from sources to weights and their diagnostics."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import Skips, log

from ..checkpoint import Checkpoint, read_tensors, save_checkpoint, seen_in, write_tensors
from ..devices import one_core_each
from ..diagnostics.report import diagnose, write_report
from ..encoder import pretrained_encoder
from ..network import Centring, Network
from .adaptation import Adaptation
from .changes import calibrate
from .curves import write_curves
from .division import Division, Excluded, divide, seen_of
from .encoded import Encoded, encode, fit_centring, screens_that_fit
from .intake import Source, take_in
from .loop import Progress, run_phase
from .prediction import Data, Prediction, watched
from .sampling import Sampler
from .settings import Recipe
from .steps import Rows, Steps, evenly
from .store import Store, open_store
from .team import Team
from .workplace import Workplace

_STORE_VERSION = 1
_MOST_FOR_CENTRING = 20_000


@dataclass(frozen=True)
class Job:
    """`sources_key` stands for the sources, whose paths do not belong in weights that may be shared."""

    sources: Sequence[Source]
    sources_key: str
    out: Path
    recipe: Recipe
    team: Team
    start: Checkpoint | None = None
    excluded: Excluded = field(default_factory=Excluded)

    def finish(self) -> None:
        team, training, place = self.team, self.recipe.training, self._place
        if training.batch_size % (unit := training.passes * team.size) or training.batch_size < 2 * training.passes:
            raise UsageError(f"batch_size must be a multiple of {unit} (passes times processes), and 2 a pass or more.")
        if place.is_finished():
            log.info(f"{self.out} holds this run's weights already. To train anew, give another --out or delete it.")
            return
        team.wait()
        height, width = size = self.recipe.model.encoder_hw
        data = place.work / f"data-{_STORE_VERSION}-{height}x{width}.sqlite"
        with place.claimed() if team.leads else nullcontext():
            # Once updates are saved, the run keeps to the data that it began with.
            if team.leads and not place.state.exists():
                with open_store(data, create=True) as store:
                    take_in(self.sources, store, size)
            team.wait()
            with open_store(data, create=False) as store, torch.random.fork_rng(self._gpus):
                self._run(store)

    @cached_property
    def _place(self) -> Workplace:
        inputs = {"sources": self.sources_key, "from": self.start and self.start.weights_sha256}
        return Workplace(self.out, inputs | {"exclude": self.excluded.benchmarks} | self.recipe.record())

    @property
    def _gpus(self) -> list[torch.device]:
        return [self.team.device] if self.team.device.type == "cuda" else []

    def _run(self, store: Store) -> None:
        training, steps, skips = self.recipe.training, Steps(store), Skips()
        inherited = (seen_in(self.start.folder) or TrainingRecord(complete=False)) if self.start else TrainingRecord()
        division = divide(steps, store, training, self.excluded, inherited, skips)
        sampler, count = Sampler(steps, division.train, self.recipe), len(steps.distinct(division.train))
        updates = training.updates_for(count)
        for line in skips.lines():
            log.warning(line)
        log.info(
            f"Preset {self.recipe.preset}: {updates:,} updates on {count:,} distinct transitions, with "
            f"{len(division.held_out):,} held out and {division.excluded:,} excluded, on {self.team.device.type}."
        )
        torch.manual_seed(training.seed)
        network = self.start.load() if self.start else Network(self.recipe.model, pretrained_encoder(self.recipe.model))
        network.to(self.team.device)
        state = Progress.read(self._place.state, self.out)
        self.team.wait()
        encoded = self._train(network, steps, division, sampler, state) if updates else None
        if not self.team.leads:
            return
        write_curves(state.curves, self.out)
        seen = inherited | seen_of(steps, division.train) if updates else inherited
        facts = {"transitions": count, "updates": updates, "shares": sampler.shares, "run": self._place.run}
        save_checkpoint(self.out, network, seen, {"preset": self.recipe.preset, **facts})
        write_report(diagnose(network, steps, division, training, seen, encoded), self.out)

    def _train(
        self, network: Network, steps: Steps, division: Division, sampler: Sampler, state: Progress
    ) -> Encoded | None:
        training, team, train = self.recipe.training, self.team, division.train
        if state.phase == Prediction.name:
            state.restore(network, "network.")
        elif training.adapt_epochs:
            run_phase(Adaptation(network, training, team, steps, steps.screens_of(train)), state)
        rows = np.union1d(train, watched(division.held_out))
        fits = training.freeze_encoder and len(steps.screens_of(rows)) <= screens_that_fit(network.config)
        encoded = self._encoded(network, steps, rows) if fits else None
        if isinstance(network.centring, Centring) and not self.start and state.phase != Prediction.name:
            sample = evenly(steps.distinct(train), min(_MOST_FOR_CENTRING, screens_that_fit(network.config) // 2))
            known = encoded or self._encoded(network, steps, sample)
            with one_core_each():
                fit_centring(
                    network.centring, known.pooled_of(steps.before[sample]), known.pooled_of(steps.after[sample])
                )
        thresholds = None if training.changed_weight == 1 else calibrate(steps, train, training.changed_share)
        # The same start for the new parts, whether or not this process went through adaptation.
        torch.manual_seed(training.seed + 1)
        objective = Prediction(
            network, training, team, Data(steps, train, division.held_out, sampler, thresholds, encoded)
        )
        # A small predictor gains little from more cores, and on one its weights are the same on any machine's count.
        with one_core_each() if encoded and network.config.residual else nullcontext():
            run_phase(objective, state)
        return encoded

    def _encoded(self, network: Network, steps: Steps, rows: Rows) -> Encoded:
        """The leader works them out, once."""
        key = digest([self._place.run, rows.tolist(), steps.key.at(np.arange(len(steps)))])
        path = self._place.work / f"tokens-{key[:16]}.safetensors"
        if self.team.leads and not path.exists():
            with one_core_each() as cores:
                write_tensors(path, encode(network, steps, rows, cores)._asdict())
        self.team.wait()
        return Encoded(**read_tensors(path))
