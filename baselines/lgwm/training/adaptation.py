"""The first phase: I-JEPA on single screens, which adapts an encoder of photographs to interfaces."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..encoder import as_floats
from ..network import Network
from ..positions import patch_centres, position_code
from ..predictors import transformer
from .objective import Objective
from .settings import Training
from .steps import Rows, Steps
from .team import Team

_BLOCKS, _AREAS, _ASPECTS = 4, (0.15, 0.2), (0.75, 1.5)
_HEAD_WIDTH = 32


class Masked(NamedTuple):
    frames: Tensor
    shown: Tensor  # (batch, patches)
    hidden: Tensor  # (batch, blocks, patches)


def draw_masks(rng: np.random.Generator, count: int, grid: tuple[int, int]) -> tuple[Rows, Rows]:
    """The patches that are shown, and those of each hidden block. A batch shares their numbers, not their places."""
    rows, columns = grid
    area, aspect = rng.uniform(*_AREAS) * rows * columns, rng.uniform(*_ASPECTS)
    height = min(rows, max(1, round(math.sqrt(area * aspect))))
    # On a tiny grid, rounding up could hide every patch.
    width = max(1, min(columns, round(area / height), (rows * columns - 1) // (_BLOCKS * height)))
    block = (np.arange(height)[:, None] * columns + np.arange(width)).ravel()
    tops, lefts = (rng.integers(room + 1, size=(count, _BLOCKS, 1)) for room in (rows - height, columns - width))
    hidden = tops * columns + lefts + block
    order = rng.random((count, rows * columns))
    np.put_along_axis(order, hidden.reshape(count, -1), 2, 1)
    return np.sort(order.argsort(1)[:, : (order < 2).sum(1).min()]), hidden


class Adaptation(Objective):
    name = "adaptation"
    places: Tensor

    def __init__(self, network: Network, training: Training, team: Team, steps: Steps, screens: Rows) -> None:
        super().__init__(network, training, team, 0, frozen=False)
        self._steps, self._screens, self._count = steps, screens, self.batch_size(len(screens))
        self.updates = math.ceil(training.adapt_epochs * len(screens) / self._count)
        config, width = network.config, training.adapt_width
        self.read, self.write = nn.Linear(config.width, width), nn.Linear(width, config.width)
        self.tf, self.norm = transformer(width, width // _HEAD_WIDTH, training.adapt_depth), nn.LayerNorm(width)
        self.query = nn.Parameter(0.02 * torch.randn(width))
        # In patches. As shares of the screen, neighbours' codes would hardly differ.
        centres = patch_centres(*config.grid) * torch.tensor(config.grid[::-1])
        self.register_buffer("places", position_code(centres, width), persistent=False)

    def batches(self, rng: np.random.Generator, update: int) -> list[Masked]:
        screens = rng.choice(self._screens, self._count, replace=self._count > len(self._screens))
        shown, hidden = map(torch.from_numpy, draw_masks(rng, self._count, self.network.config.grid))
        return [
            Masked(self._steps.frames(screens[part]), shown[part], hidden[part]) for part in self.parts(self._count)
        ]

    def losses(self, batch: Masked) -> dict[str, Tensor]:
        frames, shown, hidden = (part.to(self.team.device) for part in batch)
        pixels = as_floats(frames)
        assert self.target
        with self.lower_precision():
            wanted = self.target(pixels).take_along_dim(hidden.flatten(1)[..., None], 1)
            context = self.read(self.network.encoder(pixels, shown)) + self.places[shown]
            queries = self.query + self.places[hidden.flatten(0, 1)]
            outputs = self.tf(torch.cat([queries, context.repeat_interleave(_BLOCKS, 0)], 1))
            predicted = self.write(self.norm(outputs[:, : hidden.shape[2]])).view_as(wanted)
        errors = F.smooth_l1_loss(predicted.float(), wanted.float(), reduction="none").mean((1, 2))
        return {"loss": self.team.gather(errors).mean()}
