"""The training loop: the optimiser, its schedules, and the updates of one phase."""

import math
import time
from collections import defaultdict
from typing import Any
from zlib import crc32

import numpy as np
import torch

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from .objectives import Objective
from .run_dir import CurvePoint, TrainingState, write_curves
from .settings import TrainingSettings

_BETAS = (0.9, 0.95)
_POINTS_PER_CURVE = 100
_LOADER_THREADS = 4
_SECONDS_BETWEEN_PLOTS = 60


def learning_rate(settings: TrainingSettings, update: int, updates: int) -> float:
    """A linear warm-up, then a cosine down to the final rate."""
    warm_up = round(settings.warm_up * updates)
    if update < warm_up:
        return settings.learning_rate * (update + 1) / warm_up
    share_done = (update - warm_up) / max(1, updates - 1 - warm_up)
    return _cosine(settings.learning_rate, settings.final_learning_rate, share_done)


def _cosine(first: float, last: float, share_done: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * share_done)) / 2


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
