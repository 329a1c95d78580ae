"""The latency, FLOPs and peak memory of one decision, and the time of a whole run."""

import platform
import time
import weakref
from statistics import median
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Transition
from rswt_bench.detectors.base import InferenceProfile

from .inference import InferenceModel
from .network import ActionBatch

_TIMED_SECONDS = 1.0
_MAX_TIMED_DECISIONS = 100


class Profiler:
    """Measures a model, with its predictor or without."""

    def __init__(self, model: InferenceModel, predict: bool) -> None:
        self._model, self._predict = model, predict

    @property
    def hardware(self) -> str:
        name = self._model.device.type
        if name == "cuda":
            name = torch.cuda.get_device_name(self._model.device)
        elif name == "cpu":
            name = f"{torch.get_num_threads()} {platform.machine()} CPU core(s)"
        return f"{name}, {self._model.precision}"

    def profile(self, transition: Transition) -> InferenceProfile:
        """The cost of one decision. Latency is the median from decoded screens to the score, with no screen cached."""
        # This also caches the action's text vector, which the paper's code looks up in a table.
        flops, memory = self._flops_and_bytes(ActionBatch.of(transition.action, self._model.device))
        seconds: list[float] = []
        while sum(seconds) < _TIMED_SECONDS and len(seconds) < _MAX_TIMED_DECISIONS:
            start = time.perf_counter()
            self._model.with_cache(max_bytes=0).embed(transition, self._predict)
            seconds.append(time.perf_counter() - start)
        return InferenceProfile(
            latency_ms=round(1000 * median(seconds), 2),
            tflops=flops / 1e12,
            peak_memory_gb=memory / 1e9,
            hardware=self.hardware,
        )

    def _flops_and_bytes(self, actions: ActionBatch) -> tuple[int, int]:
        """One decision's operations and peak memory. Both follow from the tensors' shapes, so nothing is computed."""
        model, network = self._model, self._model.network

        def decide() -> list[Tensor]:
            shape = (1, 3, *network.config.encoder_hw)
            before, after = (model.encode(torch.zeros(shape, device=model.device)) for _ in range(2))
            return [model.predict(before, *actions) if self._predict else before, network.latent(after)]

        parts = [network] if self._predict else [network.encoder, network.centring]
        weights = sum(tensor.nbytes for part in parts for tensor in (*part.parameters(), *part.buffers()))
        with FakeTensorMode(allow_non_fake_inputs=True):
            with _PeakMemory() as memory:
                decide()
            # The counter does not know the fused attention kernel of a CPU.
            with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
                decide()
        return counter.get_total_flops(), weights + memory.peak


class _PeakMemory(TorchDispatchMode):
    """A counter of the most bytes that new tensors hold at once. PyTorch counts this itself on a GPU only."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.peak = 0
        self._live: dict[int, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(outputs) if isinstance(leaf, Tensor)):
            if not func.is_view and id(storage) not in self._live:
                self._live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self._live.pop, id(storage))
        self.peak = max(self.peak, sum(self._live.values()))
        return outputs


def run_seconds(model: InferenceModel, screens: int, contexts: int, predict: bool) -> float:
    """The time to encode this many screens and predict this many contexts, from a few blank ones in parallel."""
    blanks = [Image.new("RGB", (256, 512), shade) for shade in range(torch.get_num_threads())]

    def seconds_each(batch: InferenceModel, predict: bool) -> float:
        start = time.perf_counter()
        list(batch.parallel_map(lambda blank: batch.embed(Transition(blank, Action("wait"), blank), predict), blanks))
        return (time.perf_counter() - start) / len(blanks)

    # The first passes of a quick model are its slowest, so the last round counts.
    deadline = time.perf_counter() + _TIMED_SECONDS
    while True:
        batch = model.for_batch()
        encoding = seconds_each(batch, predict=False)
        predicting = seconds_each(batch, predict)  # The screens' tokens are cached by now.
        if time.perf_counter() > deadline:
            return screens * encoding + contexts * predicting
