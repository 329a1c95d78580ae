"""A network at work on transitions. Each distinct screen is encoded once, and each distinct context predicted once."""

from collections.abc import Callable, Hashable
from copy import copy
from threading import Condition
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rswt_bench.benchmark.items import input_key
from rswt_bench.data.action import Action
from rswt_bench.data.images import pixel_hash

from .actions import Actions
from .config import Precision
from .devices import uses_bfloat16
from .encoder import to_pixels
from .network import Network, gist
from .passes import Passes, fastest

# The tokens of the paper's 966 items take 3.4 GB.
_BYTES_FOR_A_BATCH = 4 * 2**30
_SCREENS_AT_HAND = 4

Vector = NDArray[np.float64]


class Screen(NamedTuple):
    image: Image.Image
    name: str

    @classmethod
    def of(cls, image: Image.Image) -> "Screen":
        return cls(image, pixel_hash(image))


class Expectation(NamedTuple):
    """The screen's tokens, the view that is predicted, the mean of the action's tokens, and a hash of the context."""

    tokens: Tensor
    predicted: Tensor
    action: Tensor
    context: int


class Reading(NamedTuple):
    """All that any of the detectors needs of a transition. The first three are unit means.

    `gaps` has, for each patch, one minus the cosine between what was predicted and what was observed.
    """

    before: Vector
    predicted: Vector
    observed: Vector
    action: Vector
    gaps: Vector
    context: int

    @property
    def integrity(self) -> float:
        return 1 - float((self.predicted * self.observed).sum())


class Model:
    """Any thread may use it. It remembers the last few screens, since an agent's outcome is its next screen."""

    def __init__(self, weights: str, network: Network, device: torch.device, precision: Precision = "auto") -> None:
        self.bfloat16 = uses_bfloat16(precision, device)
        self.identity = f"{weights} on {device.type}{' in bfloat16' * self.bfloat16}"
        self.network, self.device = network, device
        self.passes = Passes(network, device, self.bfloat16)
        self._encode, self._predict = fastest(self.passes, device)
        rows, columns = network.config.grid
        self._once = _memory(2 * _SCREENS_AT_HAND * 4 * rows * columns * network.config.width)

    def remembering(self, size: int = _BYTES_FOR_A_BATCH) -> Self:
        """The same model, with a memory of its own of this many bytes."""
        twin = copy(self)
        twin._once = _memory(size)
        return twin

    def expect(self, before: Screen, action: Action, predict: bool = True) -> Expectation:
        """Without `predict`, it expects that nothing will change."""
        tokens, actions = self._tokens(before), Actions.of([action], self.device)
        if predict:
            predicted = self._once((before.name, action), lambda: self._predict(tokens, *actions))
        else:
            predicted = self.network.view(tokens)
        slots = actions.present[0, :, None]
        mean_action = (self.network.action_encoder(actions)[0] * slots).sum(0) / slots.sum()
        return Expectation(tokens, predicted, mean_action, int(input_key(before.name, action, "")[:8], 16))

    def observe(self, expectation: Expectation, after: Screen) -> Reading:
        network, tokens = self.network, self._tokens(after)
        views = torch.cat([network.view(expectation.tokens), expectation.predicted, network.view(tokens)])
        # On the CPU, since Apple's GPUs have no float64.
        before, predicted, observed = gist(views.mean(1, keepdim=True).cpu().double()).numpy()
        expected = network.as_grid(expectation.predicted)
        if (pool := network.config.pred_pool) > 1:
            # Each patch is expected to change as its pooled token is.
            change = F.interpolate(expected - network.as_grid(views[:1]), scale_factor=pool)
            expected = network.as_grid(network.centring(expectation.tokens)) + change
        gaps = 1 - F.cosine_similarity(expected, network.as_grid(network.centring(tokens)))[0]
        return Reading(before, predicted, observed, _vector(expectation.action), _vector(gaps), expectation.context)

    def _tokens(self, screen: Screen) -> Tensor:
        size = self.network.config.encoder_hw
        return self._once(screen.name, lambda: self._encode(to_pixels(screen.image, size, self.device)))


def _vector(tensor: Tensor) -> Vector:
    return tensor.cpu().double().numpy()


def _memory(size: int) -> Callable[[Hashable, Callable[[], Tensor]], Tensor]:
    """A thread that asks for what another is working out waits for that."""

    @cached(LRUCache(size, getsizeof=lambda tokens: tokens.nbytes), key=lambda key, _: key, condition=Condition())
    def once(key: Hashable, work_out: Callable[[], Tensor]) -> Tensor:
        return work_out()

    return once
