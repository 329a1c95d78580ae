"""The latency, FLOPs and peak memory of one decision."""

import time
import weakref
from statistics import median
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import InferenceProfile

from .actions import Actions
from .devices import hardware_name
from .inference import Model
from .readings import read

_SECONDS, _MOST_DECISIONS = 1.0, 100


class _PeakMemory(TorchDispatchMode):
    """The most bytes that new tensors held at one time. PyTorch counts this itself on a GPU only."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.peak, self._live = 0, dict[int, int]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(outputs) if isinstance(leaf, Tensor)):
            if not func.is_view and id(storage) not in self._live:
                self._live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, id(storage))
        self.peak = max(self.peak, sum(self._live.values()))
        return outputs


def where(model: Model) -> str:
    return f"{hardware_name(model.device)}, {'bfloat16' if model.bfloat16 else 'float32'}"


def profile(model: Model, transition: Transition, predict: bool) -> InferenceProfile:
    flops, memory = _flops_and_bytes(model, Actions.of([transition.action], model.device), predict)
    return InferenceProfile(
        latency_ms=round(1000 * decision_seconds(model, transition, predict), 2),
        tflops=flops / 1e12,
        peak_memory_gb=memory / 1e9,
        hardware=where(model),
    )


def decision_seconds(model: Model, transition: Transition, predict: bool = True) -> float:
    """The median from decoded screens to the score. An action's text is a row of a table, as in the release."""
    times: list[float] = []
    while sum(times) < _SECONDS and len(times) < _MOST_DECISIONS:
        start = time.perf_counter()
        read(model.remembering(0), transition, predict)
        times.append(time.perf_counter() - start)
    return median(times)


def _flops_and_bytes(model: Model, actions: Actions, predict: bool) -> tuple[int, int]:
    """Both follow from the tensors' shapes, so nothing is computed."""
    network, passes = model.network, model.passes

    def decide() -> list[Tensor]:
        screens = [passes.encode(torch.zeros(1, 3, *network.config.encoder_hw, device=model.device)) for _ in "ab"]
        return [passes.predict(screens[0], *actions) if predict else screens[0], network.view(screens[1])]

    parts = [network] if predict else [network.encoder, network.centring]
    weights = sum(tensor.nbytes for part in parts for tensor in (*part.parameters(), *part.buffers()))
    with FakeTensorMode(allow_non_fake_inputs=True):
        with _PeakMemory() as memory:
            decide()
        # The counter does not know the fused attention kernel of a CPU.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            decide()
    return counter.get_total_flops(), weights + memory.peak
