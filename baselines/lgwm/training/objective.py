"""What the two phases of training have in common."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..devices import uses_bfloat16
from ..network import Network
from .settings import Training
from .team import Team


class Objective(nn.Module, ABC):
    """A network, with the parts that only training needs. `target` is a slow copy of an encoder that learns."""

    name: str

    def __init__(self, network: Network, training: Training, team: Team, updates: int, frozen: bool) -> None:
        super().__init__()
        self.network, self.settings, self.team, self.updates = network, training, team, updates
        self.target = None if frozen else deepcopy(network.encoder).requires_grad_(False)
        network.encoder.requires_grad_(not frozen)

    @abstractmethod
    def batches(self, rng: np.random.Generator, update: int) -> list[Any]:
        """This process's part of each of an update's passes. It runs on another thread, ahead of time."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """`loss`, and the terms that it is made of."""

    def held_out_loss(self) -> float | None:
        return None

    def learning(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def lower_precision(self) -> torch.autocast:
        device = self.team.device
        return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(self.settings.precision, device))

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        if self.target:
            for slow, fast in zip(self.target.parameters(), self.network.encoder.parameters(), strict=True):
                slow.lerp_(fast, 1 - momentum)

    def parts(self, count: int) -> list[slice]:
        """This process's rows of a batch, by pass."""
        size = count // self.settings.passes
        own = self.team.part(size)
        return [slice(start + own.start, start + own.stop) for start in range(0, count, size)]

    def batch_size(self, available: int) -> int:
        """No more than there is, but two for each pass and a like part for each process."""
        unit = self.settings.passes * self.team.size
        return min(self.settings.batch_size, max(2, available // unit) * unit)
