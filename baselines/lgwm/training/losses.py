"""The terms of the prediction objective, and the colour changes that weight its patches. Shapes are as in `network`."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.utils.parallel import prefetch_map

from ..model.config import PATCH, ModelConfig
from ..model.network import ActionBatch, as_floats, patch_centres
from .dataset import Rows, TransitionTable, evenly_spaced

_INVERSE_WIDTH = 1024
_COVARIANCE_WEIGHT = 0.01
_TEMPERATURE = 0.1
# sRGB to XYZ, with each row divided by D65's white.
_TO_XYZ = [[0.433953, 0.376219, 0.189828], [0.212671, 0.715160, 0.072169], [0.017758, 0.109477, 0.872765]]
_MAX_CALIBRATION_ROWS = 500
# Where most steps change nothing, a threshold of 0 would call every patch changed.
_MIN_THRESHOLD = 0.01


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
        rows, columns = config.grid
        self._sizes = [len(ACTION_TYPES), rows * columns, 1]  # logits of the type, the point's patch, and any text
        self._patches_per_side = columns, rows
        self.mlp = nn.Sequential(
            nn.Linear(2 * config.width, _INVERSE_WIDTH), nn.GELU(), nn.Linear(_INVERSE_WIDTH, sum(self._sizes))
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

    thresholds = torch.full([data.source.distinct_count], _MIN_THRESHOLD)
    for source in np.unique(data.source.codes[rows]):
        sample = evenly_spaced(rows[data.source.codes[rows] == source], _MAX_CALIBRATION_ROWS)
        thresholds[source] = max(_MIN_THRESHOLD, float(np.median(list(prefetch_map(row_threshold, sample)))))
    return thresholds
