"""The updates of one phase, and the state from which a killed run goes on."""

import math
import pickle
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import check_format, replacing
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from .curves import Point, write_curves
from .objective import Objective
from .settings import Training

FORMAT, FORMAT_VERSION = "rswt-training-state", 1
_BETAS = (0.9, 0.95)
_POINTS_ON_A_CURVE = 100
_LOADERS = 4
_SECONDS_BETWEEN_DRAWINGS = 60


@dataclass
class Progress:
    """`saved` is what a killed run left, if anything."""

    path: Path
    out: Path
    saved: dict[str, Any] | None = None
    curves: list[Point] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, out: Path) -> "Progress":
        if not path.exists():
            return cls(path, out)
        try:
            saved = torch.load(path, "cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise RswtError(f"{path}: is damaged. Delete it to train from the start.") from None
        check_format(saved, FORMAT, FORMAT_VERSION, path)
        return cls(path, out, saved, saved["curves"])

    @property
    def phase(self) -> str | None:
        return self.saved["phase"] if self.saved else None

    def restore(self, module: torch.nn.Module, prefix: str = "") -> None:
        assert self.saved
        tensors = {n.removeprefix(prefix): t for n, t in self.saved["tensors"].items() if n.startswith(prefix)}
        try:
            module.load_state_dict(tensors)
        except RuntimeError:
            raise RswtError(
                f"{self.path}: its tensors have other names than this version of transformers gives. Install the "
                "version that the run began with."
            ) from None

    def save(self, objective: Objective, optimiser: torch.optim.Optimizer, done: int) -> None:
        state = {"format": FORMAT, "format_version": FORMAT_VERSION, "phase": objective.name, "done": done}
        state |= {"tensors": objective.state_dict(), "optimiser": optimiser.state_dict(), "curves": self.curves}
        # Through a file of our own, so that a full disk raises OSError.
        with replacing(self.path) as scratch, scratch.open("wb") as stream:
            torch.save(state, stream)


def learning_rate(training: Training, update: int, updates: int) -> float:
    warm_up = round(training.warm_up * updates)
    if update < warm_up:
        return training.learning_rate * (update + 1) / warm_up
    return _cosine(
        training.learning_rate, training.final_learning_rate, (update - warm_up) / max(1, updates - 1 - warm_up)
    )


def _cosine(first: float, last: float, progress: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * progress)) / 2


def new_optimiser(objective: Objective) -> torch.optim.AdamW:
    """Each group's `scale` multiplies the learning rate. It falls with each of the encoder's stages, from the top."""
    training, stages = objective.settings, objective.network.encoder.stages()
    scales = {
        id(p): training.layer_decay**depth for depth, stage in enumerate(stages[::-1]) for p in stage.parameters()
    }
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            decay = training.weight_decay if parameter.ndim > 1 and name.endswith("weight") else 0.0
            groups.setdefault((scales.get(id(parameter), 1.0), decay), []).append(parameter)
    listed = [{"params": group, "scale": scale, "weight_decay": decay} for (scale, decay), group in groups.items()]
    return torch.optim.AdamW(listed, betas=_BETAS)


def update_once(objective: Objective, optimiser: torch.optim.Optimizer, batches: list[Any], update: int) -> Point:
    training, found = objective.settings, dict[str, float]()
    optimiser.zero_grad()
    for batch in batches:
        terms = objective.losses(batch)
        (terms["loss"] / len(batches)).backward()
        found |= {name: found.get(name, 0) + term.item() / len(batches) for name, term in terms.items()}
    learnt = [parameter for parameter in objective.learning() if parameter.grad is not None]
    objective.team.add_up([parameter.grad for parameter in learnt if parameter.grad is not None])
    norm = float(torch.nn.utils.clip_grad_norm_(learnt, training.clip))
    if not math.isfinite(norm + found["loss"]):
        raise RswtError(f"The loss is not finite at update {update + 1:,}. Train anew with a lower learning_rate.")
    rate = learning_rate(training, update, objective.updates)
    for group in optimiser.param_groups:
        group["lr"] = rate * group["scale"]
    optimiser.step()
    objective.follow(_cosine(training.momentum, 1, update / max(1, objective.updates - 1)))
    return {"phase": objective.name, "update": update + 1, "learning_rate": rate, "gradient_norm": norm, **found}


def run_phase(objective: Objective, state: Progress) -> None:
    training, team, updates, done = objective.settings, objective.team, objective.updates, 0
    optimiser = new_optimiser(objective.to(team.device))
    if state.saved and state.phase == objective.name:
        state.restore(objective)
        optimiser.load_state_dict(state.saved["optimiser"])
        done, state.saved = state.saved["done"], None
        log.info(f"Going on with {objective.name} after update {done:,} of {updates:,}.")

    def seeded(update: int, *more: int) -> np.random.Generator:
        return np.random.default_rng([training.seed, crc32(objective.name.encode()), update, *more])

    left = range(done, updates)
    loaded = prefetch_map(lambda update: objective.batches(seeded(update), update), left, _LOADERS)
    saved = drawn = time.monotonic()
    for update, batches in zip(
        progress(left, objective.name.capitalize()) if team.leads else left, loaded, strict=True
    ):
        torch.manual_seed(seeded(update, 1 + team.rank).integers(2**63))
        point = update_once(objective, optimiser, batches, update)
        if not team.leads:
            continue
        is_last = update == updates - 1
        if is_last or not update % math.ceil(updates / _POINTS_ON_A_CURVE):
            state.curves.append(point | {"held_out": objective.held_out_loss()})
        if is_last or time.monotonic() >= saved + training.save_every:
            state.save(objective, optimiser, update + 1)
            saved = time.monotonic()
        if time.monotonic() >= drawn + _SECONDS_BETWEEN_DRAWINGS:
            write_curves(state.curves, state.out)
            drawn = time.monotonic()
