"""A frozen encoder's tokens, worked out once. Only what the predictor reads of them is kept."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

from ..config import ModelConfig
from ..encoder import as_floats
from ..network import Centring, Network
from .steps import Rows, Steps

_MOST_BYTES = 4 * 2**30
_SCREENS_ON_A_CORE, _SCREENS_ON_A_GPU = 4, 64
# As a share of the mean variance, so that rare directions are not blown up.
_VARIANCE_FLOOR = 0.1


class Encoded(NamedTuple):
    """Uncentred. `screens` and `rows` are sorted, and list what `pooled` and `touched` hold."""

    screens: Tensor
    pooled: Tensor
    rows: Tensor
    touched: Tensor

    def pooled_of(self, screens: Rows) -> Tensor:
        return self.pooled[_places(self.screens, screens)]

    def touched_of(self, rows: Rows) -> Tensor:
        return self.touched[_places(self.rows, rows)]


def _places(known: Tensor, wanted: Rows) -> Tensor:
    return torch.searchsorted(known, torch.from_numpy(wanted).to(known.device))


def screens_that_fit(config: ModelConfig) -> int:
    rows, columns = config.grid
    return _MOST_BYTES * config.pred_pool**2 // (4 * rows * columns * config.width)


def each_encoded(network: Network, steps: Steps, screens: Rows, workers: int) -> Iterator[tuple[Rows, Tensor]]:
    """Batches of screens, with their tokens."""
    device = network.device

    @torch.no_grad()
    def encode(batch: Rows) -> tuple[Rows, Tensor]:
        return batch, network.encoder(as_floats(steps.frames(batch).to(device)))

    size, workers = (_SCREENS_ON_A_CORE, workers) if device.type == "cpu" else (_SCREENS_ON_A_GPU, 2)
    batches = [screens[start : start + size] for start in range(0, len(screens), size)]
    yield from progress(prefetch_map(encode, batches, workers), "Encoding screens", len(batches))


def encode(network: Network, steps: Steps, rows: Rows, workers: int) -> Encoded:
    acted_on: defaultdict[int, list[int]] = defaultdict(list)
    for place, screen in enumerate(steps.before[rows].tolist()):
        acted_on[screen].append(place)
    screens, pooled, touched = steps.screens_of(rows), [], torch.empty(len(rows), network.config.width)
    for batch, tokens in each_encoded(network, steps, screens, workers):
        pooled.append(network.pooled(tokens).cpu())
        for screen, its_tokens in zip(batch.tolist(), tokens, strict=True):
            if places := acted_on.get(screen):
                actions = steps.actions(rows[places]).to(tokens.device)
                touched[places] = network.touched(its_tokens.expand(len(places), -1, -1), actions).cpu()
    return Encoded(torch.from_numpy(screens), torch.cat(pooled), torch.from_numpy(np.array(rows)), touched)


def fit_centring(centring: Centring, before: Tensor, after: Tensor) -> None:
    """Directions in which real steps move a lot are scaled down, so what an app keeps from step to step counts more."""
    changes = (after - before).mean(1).double()
    variances, directions = torch.linalg.eigh(changes.T @ changes / len(changes))
    # With fewer steps than dimensions the covariance is mostly noise, so it is trusted less.
    floor = (_VARIANCE_FLOOR + (len(variances) / len(changes)) ** 2) * variances.mean() + 1e-9
    mean = (before.mean((0, 1)) + after.mean((0, 1))) / 2
    scale = (directions / (variances.clamp(min=0) + floor).sqrt()).float()
    centring.mean.copy_(mean)
    centring.scale.copy_(scale / ((before - mean) @ scale).std().clamp(min=1e-9))
