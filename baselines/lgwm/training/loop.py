"""The training loop: the updates of one phase, and the run's folder, from which a killed run resumes."""

import json
import math
import pickle
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch

from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat, read_json, replacing, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ...common.weights import CONFIG_FILE, TENSORS_FILE
from ..config import TrainingSettings
from .objectives import Objective
from .report import CurvePoint, write_curves

_STATE_FORMAT = StoredFormat("rswt-training-state")
_BETAS = (0.9, 0.95)
_POINTS_PER_CURVE = 100
_LOADER_THREADS = 4
_SECONDS_BETWEEN_PLOTS = 60


class RunDirectory:
    """The folder `out` of one run. `run` has all that decides the weights, and tells this run from another."""

    def __init__(self, out: Path, run: dict[str, Any]) -> None:
        self.out, self.run = out, run
        self.work = out / ".training"
        self.state_file = self.work / "state.pt"

    def is_finished(self) -> bool:
        """Whether the run is done. A folder with other weights, or with another run's updates, is refused."""
        has_weights = (self.out / CONFIG_FILE).exists()
        if has_weights or self.state_file.exists():
            self._check_same_run(read_json((self.out if has_weights else self.work) / CONFIG_FILE))
        elif (self.out / TENSORS_FILE).exists() and not self.work.exists():
            self._check_same_run(config=None)
        return has_weights and not self.work.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other runs. If the block ends without an error, `.training` is deleted."""
        with exclusive(self.work / "lock", if_busy=f"{self.out}: another run is training here. Wait for it."):
            for half_written in self.work.glob(".*.tmp"):
                half_written.unlink()
            write_text(self.work / CONFIG_FILE, json.dumps({"training": {"run": self.run}}))
            yield
        shutil.rmtree(self.work)

    def _check_same_run(self, config: Any) -> None:
        try:
            earlier = dict(config["training"]["run"])
        except (KeyError, TypeError, ValueError):
            raise RswtError(f"{self.out}: holds other weights, which would be lost. Give another --out.") from None
        for key, value in earlier.items():
            # More passes are the cure for a lack of memory, and must not cost the updates that are done.
            if self.run.get(key) != value and not (key == "passes" and self.state_file.exists()):
                difference = key if key in ("sources", "from") else f"{key}, which was {json.dumps(value)}"
                fix = "Give another --out, or delete it."
                raise RswtError(f"{self.out}: holds a run that differs in {difference}. {fix}")


class TrainingState:
    """A run's saved state: its phase, updates done, tensors, optimiser and curves. It is empty for a new run."""

    def __init__(self, run_dir: RunDirectory) -> None:
        self.run_dir, self._path = run_dir, run_dir.state_file
        self._saved: dict[str, Any] = {}
        if self._path.exists():
            try:
                self._saved = _STATE_FORMAT.check(torch.load(self._path, "cpu", weights_only=True), self._path)
            except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
                raise RswtError(f"{self._path}: is damaged. Delete it to train from the start.") from None
        self.phase: str | None = self._saved.get("phase")
        self.curves: list[CurvePoint] = self._saved.get("curves", [])

    def restore(self, module: torch.nn.Module, prefix: str = "") -> None:
        """Load the saved tensors whose names begin with `prefix` into the module."""
        tensors = {n.removeprefix(prefix): t for n, t in self._saved["tensors"].items() if n.startswith(prefix)}
        try:
            module.load_state_dict(tensors)
        except RuntimeError:
            raise RswtError(
                f"{self._path}: its tensors have other names than this version of transformers gives. Install the "
                "version that the run began with."
            ) from None

    def resume(self, objective: Objective, optimiser: torch.optim.Optimizer) -> int:
        """Restore both, release the saved tensors, and return the number of updates that are done."""
        self.restore(objective)
        saved, self._saved = self._saved, {}
        optimiser.load_state_dict(saved["optimiser"])
        return int(saved["done"])

    def save(self, objective: Objective, optimiser: torch.optim.Optimizer, done: int) -> None:
        state = _STATE_FORMAT.header | {"phase": objective.name, "done": done}
        state |= {"tensors": objective.state_dict(), "optimiser": optimiser.state_dict(), "curves": self.curves}
        # Through a file of our own, so that a full disk raises OSError.
        with replacing(self._path) as scratch, scratch.open("wb") as stream:
            try:
                torch.save(state, stream)
            except RuntimeError as error:
                # After a failed write, PyTorch also fails to end its archive, and raises that instead.
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise


def run_phase(objective: Objective, state: TrainingState) -> None:
    """Run the updates that are left. All randomness follows from the seed and the update, so a resume is exact."""
    settings, group, updates = objective.settings, objective.group, objective.updates
    optimiser = new_optimiser(objective.to(group.device))
    done = 0
    if state.phase == objective.name:
        done = state.resume(objective, optimiser)
        log.info(f"Resuming {objective.name} after update {done:,} of {updates:,}.")

    if group.device.type == "cuda" and (largest := objective.largest_batch()):
        # Rollouts begin after hours. A batch that does not fit must show now. The first update drops this gradient.
        objective.losses(largest)["loss"].backward()

    def seeded(update: int, *more: int) -> np.random.Generator:
        return np.random.default_rng([settings.seed, crc32(objective.name.encode()), update, *more])

    left = range(done, updates)
    loaded = prefetch_map(lambda update: objective.batches(seeded(update), update), left, _LOADER_THREADS)
    shown = progress(left, objective.name.capitalize()) if group.is_main else left
    last_save = last_plot = time.monotonic()
    for update, batches in zip(shown, loaded, strict=True):
        torch.manual_seed(seeded(update, 1 + group.rank).integers(2**63))
        point = train_step(objective, optimiser, batches, update)
        if not group.is_main:
            continue
        is_last = update == updates - 1
        if is_last or update % math.ceil(updates / _POINTS_PER_CURVE) == 0:
            state.curves.append(point | {"held_out": objective.held_out_loss()})
        if is_last or time.monotonic() >= last_save + settings.save_every:
            state.save(objective, optimiser, done=update + 1)
            last_save = time.monotonic()
        if time.monotonic() >= last_plot + _SECONDS_BETWEEN_PLOTS:
            write_curves(state.curves, state.run_dir.out)
            last_plot = time.monotonic()


def train_step(objective: Objective, optimiser: torch.optim.Optimizer, batches: list[Any], update: int) -> CurvePoint:
    """One update: accumulate gradients over the passes, clip them, step the optimiser, and move the target."""
    settings, losses = objective.settings, defaultdict[str, float](float)
    optimiser.zero_grad()
    for batch in batches:
        terms = objective.losses(batch)
        (terms["loss"] / len(batches)).backward()
        for name, term in terms.items():
            losses[name] += term.item() / len(batches)
    objective.group.sum_gradients([p.grad for p in objective.parameters() if p.grad is not None])
    norm = float(torch.nn.utils.clip_grad_norm_(objective.parameters(), settings.clip))
    if not math.isfinite(norm + losses["loss"]):
        raise RswtError(f"The loss is not finite at update {update + 1:,}. Train anew with a lower learning_rate.")
    rate = learning_rate(settings, update, objective.updates)
    for group in optimiser.param_groups:
        group["lr"] = rate * group["scale"]
    optimiser.step()
    objective.update_target(momentum=_cosine(settings.momentum, 1, update / max(1, objective.updates - 1)))
    return {"phase": objective.name, "update": update + 1, "learning_rate": rate, "gradient_norm": norm, **losses}


def new_optimiser(objective: Objective) -> torch.optim.AdamW:
    """AdamW with decay on matrices only. A group's `scale` multiplies its rate, and falls with each encoder stage."""
    settings = objective.settings
    scales: dict[torch.Tensor, float] = {}
    for depth, stage in enumerate(reversed(objective.network.encoder.stages())):
        scales |= dict.fromkeys(stage.parameters(), settings.layer_decay**depth)
    groups = defaultdict(list)
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            decay = settings.weight_decay if parameter.ndim > 1 and name.endswith("weight") else 0.0
            groups[scales.get(parameter, 1.0), decay].append(parameter)
    listed = [{"params": group, "scale": scale, "weight_decay": decay} for (scale, decay), group in groups.items()]
    return torch.optim.AdamW(listed, betas=_BETAS)


def learning_rate(settings: TrainingSettings, update: int, updates: int) -> float:
    """A linear warm-up, then a cosine down to the final rate."""
    warm_up = round(settings.warm_up * updates)
    if update < warm_up:
        return settings.learning_rate * (update + 1) / warm_up
    share_done = (update - warm_up) / max(1, updates - 1 - warm_up)
    return _cosine(settings.learning_rate, settings.final_learning_rate, share_done)


def _cosine(first: float, last: float, share_done: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * share_done)) / 2
