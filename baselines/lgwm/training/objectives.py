"""The two phases of training, each as batches and a loss, and then the terms of that loss. Shapes are as in `network`.

A saved training state names an objective's modules by their attributes, so those cannot be renamed.
"""

import math
from abc import ABC, abstractmethod
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.utils.parallel import prefetch_map

from ...common.dinov2 import as_floats, patch_centres
from ...common.pretrained import PATCH
from ...common.pytorch import ProcessGroup, uses_bfloat16
from ..config import ModelConfig, TrainingSettings
from ..network import ActionBatch, Network, position_code, transformer, unit_mean
from .dataset import FrozenTokens, Rows, TransitionTable, evenly_spaced
from .splits import BatchPlan, BatchSampler, DataSplit

HELD_OUT_LOSS_ROWS = 64
# I-JEPA's masks: four blocks, each with this range of shares of the grid and of aspect ratios.
_BLOCKS = 4
_BLOCK_AREAS = (0.15, 0.2)
_BLOCK_ASPECTS = (0.75, 1.5)
_ADAPTATION_HEAD_WIDTH = 32
_INVERSE_WIDTH = 1024
_COVARIANCE_WEIGHT = 0.01
_TEMPERATURE = 0.1
# sRGB to XYZ, with each row divided by D65's white.
_TO_XYZ = [[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872765]]
_MAX_CALIBRATION_ROWS = 500
# Where most steps change nothing, a threshold of 0 would call every patch changed.
_MIN_THRESHOLD = 0.01


class Objective(nn.Module, ABC):
    """A network, with the parts that only training needs. `target` is a moving average of an encoder that learns."""

    name: str
    updates: int

    def __init__(
        self, network: Network, settings: TrainingSettings, group: ProcessGroup, examples: int, frozen: bool
    ) -> None:
        super().__init__()
        self.network, self.settings, self.group = network, settings, group
        self.target = None if frozen else deepcopy(network.encoder).requires_grad_(False)
        network.encoder.requires_grad_(not frozen)
        # No more than there are examples, but at least two for each pass of each process.
        unit = settings.passes * group.size
        self.batch_size = min(settings.batch_size, max(2, examples // unit) * unit)
        # This process's rows of a batch, for each pass.
        size = self.batch_size // unit
        starts = range(group.rank * size, self.batch_size, group.size * size)
        self.slices = [slice(start, start + size) for start in starts]

    @abstractmethod
    def batches(self, rng: np.random.Generator, update: int) -> list[Any]:
        """This process's part of each of an update's passes. It runs on another thread, ahead of time."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """`loss`, and the terms that it is made of."""

    def held_out_loss(self) -> float | None:
        return None

    def largest_batch(self) -> Any:
        """A pass that needs more memory than the first update's, or None if there is none."""
        return None

    def autocast(self) -> torch.autocast:
        device = self.group.device
        return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(self.settings.precision, device))

    @torch.no_grad()
    def update_target(self, momentum: float) -> None:
        if self.target:
            for slow, fast in zip(self.target.parameters(), self.network.encoder.parameters(), strict=True):
                slow.lerp_(fast, 1 - momentum)


def draw_masks(rng: np.random.Generator, count: int, grid: tuple[int, int]) -> tuple[Rows, Rows]:
    """The indices of the visible patches (count, V), and of the hidden ones (count, blocks, H)."""
    rows, columns = grid
    area, aspect = rng.uniform(*_BLOCK_AREAS) * rows * columns, rng.uniform(*_BLOCK_ASPECTS)
    height = min(rows, max(1, round(math.sqrt(area * aspect))))
    # On a tiny grid, rounding up could hide every patch.
    width = max(1, min(columns, round(area / height), (rows * columns - 1) // (_BLOCKS * height)))
    block = (np.arange(height)[:, None] * columns + np.arange(width)).ravel()
    tops = rng.integers(rows - height + 1, size=(count, _BLOCKS, 1))
    lefts = rng.integers(columns - width + 1, size=(count, _BLOCKS, 1))
    hidden = tops * columns + lefts + block
    # Blocks overlap, so each screen shows a random choice of as many patches as the most hidden screen has left.
    order = rng.random((count, rows * columns))
    np.put_along_axis(order, hidden.reshape(count, -1), np.inf, axis=1)
    visible_count = np.isfinite(order).sum(axis=1).min()
    return np.sort(order.argsort(axis=1)[:, :visible_count]), hidden


class AdaptationObjective(Objective):
    """The first phase, I-JEPA: predict hidden patches' tokens, to adapt an encoder of photographs to screens."""

    name = "adaptation"
    positions: Tensor

    def __init__(
        self, network: Network, settings: TrainingSettings, group: ProcessGroup, data: TransitionTable, screens: Rows
    ) -> None:
        super().__init__(network, settings, group, examples=len(screens), frozen=False)
        self._data, self._screens = data, screens
        self.updates = math.ceil(settings.adapt_epochs * len(screens) / self.batch_size)
        config, width = network.config, settings.adapt_width
        self.read = nn.Linear(config.vit.width, width)
        self.write = nn.Linear(width, config.vit.width)
        self.tf = transformer(width, width // _ADAPTATION_HEAD_WIDTH, settings.adapt_depth)
        self.norm = nn.LayerNorm(width)
        self.query = nn.Parameter(0.02 * torch.randn(width))
        # In patches. As shares of the screen, neighbours' codes would hardly differ.
        centres = patch_centres(*config.vit.grid) * torch.tensor(config.vit.grid[::-1])
        self.register_buffer("positions", position_code(centres, width), persistent=False)

    def batches(self, rng: np.random.Generator, update: int) -> list[tuple[Tensor, Tensor, Tensor]]:
        screens = rng.choice(self._screens, self.batch_size, replace=self.batch_size > len(self._screens))
        visible, hidden = map(torch.from_numpy, draw_masks(rng, self.batch_size, self.network.config.vit.grid))
        return [(self._data.frames(screens[rows]), visible[rows], hidden[rows]) for rows in self.slices]

    def losses(self, batch: tuple[Tensor, Tensor, Tensor]) -> dict[str, Tensor]:
        frames, visible, hidden = (part.to(self.group.device) for part in batch)
        pixels = as_floats(frames)
        assert self.target
        with self.autocast():
            target = self.target(pixels).take_along_dim(hidden.flatten(1)[..., None], dim=1)  # (B, blocks * H, D)
            context = self.read(self.network.encoder(pixels, visible)) + self.positions[visible]  # (B, V, width)
            queries = self.query + self.positions[hidden.flatten(0, 1)]  # (B * blocks, H, width)
            outputs = self.tf(torch.cat([queries, context.repeat_interleave(_BLOCKS, dim=0)], dim=1))
            predicted = self.write(self.norm(outputs[:, : hidden.shape[2]])).view_as(target)
        errors = F.smooth_l1_loss(predicted.float(), target.float(), reduction="none").mean((1, 2))
        return {"loss": self.group.gather(errors).mean()}


class RolloutBatch(NamedTuple):
    """A loaded `BatchPlan`. The lists are by step, with one screen more than there are actions."""

    plan: BatchPlan
    actions: list[ActionBatch]
    screens: list[Rows]
    frames: list[Tensor]  # empty where no pixels are needed


class PredictionObjective(Objective):
    """The second phase: from a screen and an action, predict the next screen's latent."""

    name = "prediction"

    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        group: ProcessGroup,
        split: DataSplit,
        sampler: BatchSampler,
        frozen_tokens: FrozenTokens | None,
    ) -> None:
        data, examples = split.data, len(split.distinct_train)
        super().__init__(network, settings, group, examples, frozen=settings.freeze_encoder)
        self.updates = settings.updates_for(examples)
        self._data, self._split, self._sampler, self._frozen_tokens = data, split, sampler, frozen_tokens
        weights_changes = settings.changed_weight != 1
        self._thresholds = change_thresholds(data, split.train, settings.changed_share) if weights_changes else None
        self.inverse = InverseDynamics(network.config) if settings.inverse else None

    def batches(self, rng: np.random.Generator, update: int) -> list[RolloutBatch]:
        plan = self._sampler.draw(rng, self.batch_size, progress=update / self.updates)
        return [self._load(plan.rows(rows)) for rows in self.slices]

    def largest_batch(self) -> RolloutBatch | None:
        plan = self._sampler.longest_rollout(self.batch_size)
        return self._load(plan.rows(self.slices[0])) if plan else None

    def losses(self, batch: RolloutBatch) -> dict[str, Tensor]:
        """The prediction loss on the last step, plus each further term times the setting of its name."""
        settings, gather = self.settings, self.group.gather
        with self.autocast():
            latents, predicted = self._roll_out(batch, settings.input_dropout)
            first_action = batch.actions[0].to(self.group.device)
            inverse = self.inverse(latents[0].mean(1), latents[1].mean(1), first_action) if self.inverse else None
        predicted, target = predicted.float(), latents[-1].float()  # (B, T, D)
        errors, weights = gather(weighted_errors(predicted, target, self._token_weights(batch, target))).sum(0)
        terms = {"prediction": errors / weights}
        means = gather(predicted.mean(1))  # (B of all processes, D)
        if inverse is not None:
            terms["inverse"] = InverseDynamics.total(gather(inverse))
        if settings.vicreg:
            terms["vicreg"] = vicreg(means)
        if settings.contrast:
            screens, candidates = self._all_outcomes
            indices = torch.from_numpy(screens.searchsorted(batch.screens[-1])).to(means.device)
            terms["contrast"] = contrastive(means, gather(unit_mean(target)), candidates, gather(indices))
        if settings.forks:
            ends = torch.from_numpy(np.stack([batch.screens[0], batch.screens[-1]], axis=1)).to(means.device)
            terms["forks"] = fork_contrastive(means, gather(unit_mean(target)), gather(ends))
        loss = torch.stack([getattr(settings, name, 1) * term for name, term in terms.items()]).sum()
        return {"loss": loss, **terms}

    def _roll_out(self, batch: RolloutBatch, dropout: float) -> tuple[list[Tensor], Tensor]:
        """The true latent of each screen, and the prediction of the last."""
        network, device = self.network, self.group.device
        actions = [action.to(device) for action in batch.actions]
        latents, touched = self._encode(batch, actions)
        forced = torch.from_numpy(batch.plan.teacher_forced).to(device)
        jitter = torch.from_numpy(batch.plan.jitter).to(device)
        predicted = latents[0]
        for step, action in enumerate(actions):
            latent, under_point = latents[step], touched[step]
            if step > 0:
                latent = torch.where(forced[:, step, None, None], latent, predicted)
                under_point = torch.where(forced[:, step, None], under_point, network.touched(predicted, action))
            jittered = action._replace(points=action.points + jitter)
            inputs = F.dropout(latent, dropout), F.dropout(under_point, dropout), jittered
            if step < len(actions) - 1 and torch.is_grad_enabled():
                # Its activations are computed again in the backward pass, so a rollout takes one step's memory.
                predicted = checkpoint(network.advance, *inputs, use_reentrant=False)
            else:
                predicted = network.advance(*inputs)
        return latents, predicted

    def _encode(self, batch: RolloutBatch, actions: list[ActionBatch]) -> tuple[list[Tensor], list[Tensor]]:
        """Each screen's latent, and the token that each action touches. Only the first screen carries a gradient."""
        network, device = self.network, self.group.device
        if self._frozen_tokens:
            pooled = [self._frozen_tokens.pooled_of(screens) for screens in batch.screens]
            touched = [self._frozen_tokens.touched_of(batch.plan.starts + step) for step in range(len(actions))]
        else:
            first, *later = (as_floats(frames.to(device)) for frames in batch.frames)
            tokens = [network.encoder(first), *map(self.target or network.encoder, later)]
            pooled = [network.pooled(of_screen) for of_screen in tokens]
            touched = [network.touched(tokens[step], action) for step, action in enumerate(actions)]
        latents = [network.centring(part.to(device)) for part in pooled]
        return latents, [network.centring(part.to(device)) for part in touched]

    def _token_weights(self, batch: RolloutBatch, target: Tensor) -> Tensor:
        """(B, T): `changed_weight` where the last step changed a token's patches, and 1 elsewhere."""
        if self._thresholds is None:
            return torch.ones_like(target[..., 0])
        before, after = (frames.to(target.device) for frames in batch.frames[-2:])
        thresholds = self._thresholds[self._data.source[batch.plan.starts], None].to(target.device)
        changed = (colour_change(before, after) >= thresholds).float()  # (B, P)
        return 1 + (self.settings.changed_weight - 1) * self.network.pooled(changed[..., None])[..., 0]

    @cached_property
    def _all_outcomes(self) -> tuple[Rows, Tensor | None]:
        """Every outcome in training and, with a frozen encoder, their unit means: the contrastive candidates."""
        screens = np.unique(self._data.after[self._split.train])
        if not self._frozen_tokens:
            return screens, None
        means = self._frozen_tokens.pooled_of(screens).mean(1, keepdim=True).to(self.group.device)
        return screens, unit_mean(self.network.centring(means))

    def _load(self, plan: BatchPlan) -> RolloutBatch:
        data, steps = self._data, [plan.starts + step for step in range(plan.length)]
        screens = [data.before[plan.starts], *(data.after[rows] for rows in steps)]
        needs_pixels = not self._frozen_tokens or self._thresholds is not None
        frames = [data.frames(of_step) for of_step in screens] if needs_pixels else []
        return RolloutBatch(plan, [data.actions(rows) for rows in steps], screens, frames)

    @torch.no_grad()
    def held_out_loss(self) -> float | None:
        """The prediction loss on single steps: no more of them than a training pass has, so that they fit in memory."""
        stride = math.ceil(HELD_OUT_LOSS_ROWS / self.slices[0].stop)
        rows = evenly_spaced(self._split.held_out, HELD_OUT_LOSS_ROWS)[::stride]
        if not len(rows):
            return None
        forced, no_jitter = np.ones((len(rows), 1), bool), np.zeros((len(rows), 2, 2), np.float32)
        batch = self._load(BatchPlan(rows, length=1, teacher_forced=forced, jitter=no_jitter))
        with self.autocast():
            latents, predicted = self._roll_out(batch, dropout=0)
        target = latents[-1].float()
        errors, weights = weighted_errors(predicted.float(), target, self._token_weights(batch, target)).sum(0)
        return float(errors / weights)


def weighted_errors(predicted: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """(B, 2): the weighted sum of each prediction's smooth L1 errors by token, and the sum of its weights (B, T)."""
    errors = F.smooth_l1_loss(predicted, target, reduction="none").mean(-1)
    return torch.stack([(weights * errors).sum(1), weights.sum(1)], dim=1)


def vicreg(means: Tensor) -> Tensor:
    """VICReg on mean predictions (B, D): a hinge at 1 on each dimension's deviation, plus the squared covariances."""
    covariance = torch.cov(means.T)
    variances = covariance.diagonal()
    off_diagonal = (covariance - variances.diag()).square().sum() / len(variances)
    return F.relu(1 - (variances + 1e-4).sqrt()).mean() + _COVARIANCE_WEIGHT * off_diagonal


def contrastive(means: Tensor, outcomes: Tensor, candidates: Tensor | None, targets: Tensor) -> Tensor:
    """InfoNCE both ways: each mean prediction (B, D) must pick its outcome, and each outcome its prediction.

    With `candidates` (N, D), a prediction picks from those, among which its own outcome is at `targets` (B,).
    """
    predicted = F.normalize(means, dim=1) / _TEMPERATURE
    logits, diagonal = predicted @ outcomes.T, torch.arange(len(means), device=means.device)
    if candidates is None:
        return F.cross_entropy(logits, diagonal) + F.cross_entropy(logits.T, diagonal)
    return F.cross_entropy(predicted @ candidates.T, targets) + F.cross_entropy(logits.T, diagonal)


def fork_contrastive(means: Tensor, outcomes: Tensor, screens: Tensor) -> Tensor:
    """InfoNCE both ways within forks: the only negatives are the other outcomes of the same screen.

    `screens` (B, 2) has a number for each example's screen before, and one for its outcome.
    """
    same_before, same_outcome = (screens[:, None] == screens[None]).unbind(-1)
    is_own = torch.eye(len(means), dtype=torch.bool, device=means.device)
    is_candidate = is_own | (same_before & ~same_outcome)
    logits = (F.normalize(means, dim=1) @ outcomes.T / _TEMPERATURE).masked_fill(~is_candidate, -torch.inf)
    diagonal = torch.arange(len(means), device=means.device)
    return F.cross_entropy(logits, diagonal) + F.cross_entropy(logits.T, diagonal)


class InverseDynamics(nn.Module):
    """A head that tells the action from the two screens' means, so that the encoder keeps what an action changes."""

    centres: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        rows, columns = config.vit.grid
        self._sizes = [len(ACTION_TYPES), rows * columns, 1]  # logits of the type, the point's patch, and any text
        self._patches_per_side = columns, rows
        self.mlp = nn.Sequential(
            nn.Linear(2 * config.vit.width, _INVERSE_WIDTH), nn.GELU(), nn.Linear(_INVERSE_WIDTH, sum(self._sizes))
        )
        self.register_buffer("centres", patch_centres(rows, columns), persistent=False)

    def forward(self, before: Tensor, after: Tensor, actions: ActionBatch) -> Tensor:
        """(B, 3): the loss for the type and the text, the loss for the point, and whether there is a point."""
        kind, point, text = self.mlp(torch.cat([before, after], dim=1)).float().split(self._sizes, dim=1)
        has_point, has_text = actions.present[:, 1].float(), actions.present[:, 3].float()
        type_loss = F.cross_entropy(kind, actions.types, reduction="none")
        text_loss = F.binary_cross_entropy_with_logits(text[:, 0], has_text, reduction="none")
        point_loss = F.cross_entropy(point, self.point_label(actions.points[:, 0]), reduction="none")
        return torch.stack([type_loss + text_loss, has_point * point_loss, has_point], dim=1)

    def point_label(self, points: Tensor) -> Tensor:
        """(B, P): a Gaussian around each point, with a sigma of one patch."""
        distances = (points[:, None] - self.centres) * points.new_tensor(self._patches_per_side)
        return (-distances.square().sum(-1) / 2).softmax(1)

    @staticmethod
    def total(rows: Tensor) -> Tensor:
        """The loss of a batch, from the rows of `forward`. The point's part is a mean over the actions with one."""
        return rows[:, 0].mean() + rows[:, 1].sum() / rows[:, 2].sum().clamp(min=1)


def patch_colours(frames: Tensor) -> Tensor:
    """(B, P, 3): each patch's mean colour in CIELAB."""
    rgb = as_floats(frames)
    linear = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = (rgb.new_tensor(_TO_XYZ)[:, :, None, None] * linear[:, None]).sum(2)
    compressed = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 16 / 116)
    x, y, z = F.avg_pool2d(compressed, PATCH).flatten(2).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], dim=-1)


def colour_change(before: Tensor, after: Tensor) -> Tensor:
    """(B, P): the mean absolute difference of each patch's colour between two batches of frames."""
    return (patch_colours(before) - patch_colours(after)).abs().mean(-1)


def change_thresholds(data: TransitionTable, rows: Rows, share: float) -> Tensor:
    """For each source, the `colour_change` at which its median transition changes this share of its patches."""

    def row_threshold(row: int) -> float:
        frames = data.frames(np.array([data.before[row], data.after[row]]))
        return float(colour_change(frames[:1], frames[1:]).quantile(1 - share, interpolation="higher"))

    thresholds = torch.full([len(data.source_names)], _MIN_THRESHOLD)
    for source in np.unique(data.source[rows]):
        sample = evenly_spaced(rows[data.source[rows] == source], _MAX_CALIBRATION_ROWS)
        thresholds[source] = max(_MIN_THRESHOLD, float(np.median(list(prefetch_map(row_threshold, sample)))))
    return thresholds
