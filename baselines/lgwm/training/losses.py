"""The terms of the objective. Each takes the whole batch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rswt_bench.data.action import ACTION_TYPES

from ..actions import Actions
from ..config import ModelConfig
from ..positions import patch_centres

_INVERSE_WIDTH = 1024
_COVARIANCE_WEIGHT = 0.01
_TEMPERATURE = 0.1


def weighted_errors(predicted: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """(batch, 2): the weighted sum of each prediction's errors by patch, and the sum of its weights."""
    errors = F.smooth_l1_loss(predicted, target, reduction="none").mean(-1)
    return torch.stack([(weights * errors).sum(1), weights.sum(1)], 1)


def vicreg(means: Tensor) -> Tensor:
    """Keeps the predictions apart from each other, and their dimensions from saying the same."""
    covariance = torch.cov(means.T)
    variances = covariance.diagonal()
    off_diagonal = (covariance - variances.diag()).square().sum() / len(variances)
    return F.relu(1 - (variances + 1e-4).sqrt()).mean() + _COVARIANCE_WEIGHT * off_diagonal


def contrast(means: Tensor, outcomes: Tensor, others: Tensor | None, places: Tensor) -> Tensor:
    """Each prediction must pick its outcome, and each outcome its prediction from the batch.

    The second is what RSWT asks: given a screen, which step could have led to it? With `others`, a prediction
    chooses from all of those, among which its own is at `places`.
    """
    predicted, in_batch = F.normalize(means, dim=1) / _TEMPERATURE, torch.arange(len(means), device=means.device)
    likeness = predicted @ outcomes.T
    forward = F.cross_entropy(likeness, in_batch) if others is None else F.cross_entropy(predicted @ others.T, places)
    return forward + F.cross_entropy(likeness.T, in_batch)


class InverseDynamics(nn.Module):
    """Tells the action from the two screens, so that the encoder keeps what an action changes."""

    centres: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        rows, columns = config.grid
        self._sizes = [len(ACTION_TYPES), rows * columns, 1]
        self._patches_a_side = columns, rows
        self.mlp = nn.Sequential(
            nn.Linear(2 * config.width, _INVERSE_WIDTH), nn.GELU(), nn.Linear(_INVERSE_WIDTH, sum(self._sizes))
        )
        self.register_buffer("centres", patch_centres(rows, columns), persistent=False)

    def forward(self, before: Tensor, after: Tensor, actions: Actions) -> Tensor:
        """(batch, 3): the loss for the type and the text, that for the point, and whether there is a point."""
        kind, place, text = self.mlp(torch.cat([before, after], 1)).float().split(self._sizes, 1)
        has_point, has_text = actions.present[:, 1].float(), actions.present[:, 3].float()
        of_kind = F.cross_entropy(kind, actions.types, reduction="none")
        of_text = F.binary_cross_entropy_with_logits(text[:, 0], has_text, reduction="none")
        of_place = F.cross_entropy(place, self.point_label(actions.points[:, 0]), reduction="none")
        return torch.stack([of_kind + of_text, has_point * of_place, has_point], 1)

    def point_label(self, points: Tensor) -> Tensor:
        """A Gaussian over the patches, with a sigma of one patch."""
        distances = (points[:, None] - self.centres) * points.new_tensor(self._patches_a_side)
        return (-distances.square().sum(-1) / 2).softmax(1)

    @staticmethod
    def total(rows: Tensor) -> Tensor:
        return rows[:, 0].mean() + rows[:, 1].sum() / rows[:, 2].sum().clamp(min=1)
