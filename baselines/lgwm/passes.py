"""The encoder's and the predictor's forward passes, each on one input.

A stacked batch would change a matrix product's order of sums, and so let an item's score depend on its neighbours.
Items run side by side instead: one on each CPU core, or one on each of a GPU's streams.
"""

from collections.abc import Callable, Sequence
from queue import SimpleQueue

import torch
from torch import Tensor, nn

from rswt_bench.data.action import Action
from rswt_bench.utils.errors import describe_exception
from rswt_bench.utils.reporting import log

from .actions import Actions
from .network import Network

_STREAMS = 4
_WARM_UPS = 3


class Passes:
    """Any thread may use it."""

    def __init__(self, network: Network, device: torch.device, bfloat16: bool) -> None:
        self.network, self._device, self._bfloat16 = network.requires_grad_(False).to(device), device, bfloat16
        # Only what the matrix products read. The sums between layers stay in float32.
        for module in (*network.encoder.modules(), *network.predictor.modules()) if bfloat16 else ():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.MultiheadAttention):
                module.bfloat16()

    def encode(self, pixels: Tensor) -> Tensor:
        return self._run(lambda: self.network.encoder(pixels))

    def predict(self, tokens: Tensor, *action: Tensor) -> Tensor:
        return self._run(lambda: self.network.predict(tokens, Actions(*action)))

    def _run(self, forward: Callable[[], Tensor]) -> Tensor:
        if not self._bfloat16:
            return forward()
        with torch.autocast(self._device.type, torch.bfloat16, cache_enabled=False):
            return forward().float()


class _Graph:
    """A pass as a CUDA graph. At batch 1, launching its kernels one by one takes longer than running them."""

    def __init__(self, forward: Callable[..., Tensor], examples: Sequence[Tensor], stream: torch.cuda.Stream) -> None:
        self._inputs, self._stream = [example.clone() for example in examples], stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UPS):
                forward(*self._inputs)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = forward(*self._inputs)

    def __call__(self, *inputs: Tensor) -> Tensor:
        output = torch.empty_like(self._output)
        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        with torch.cuda.stream(self._stream):
            for slot, given in zip(self._inputs, inputs, strict=True):
                slot.copy_(given)
            self._graph.replay()
            output.copy_(self._output)
        # From here, any stream may read the output or reuse the inputs' memory.
        self._stream.synchronize()
        return output


class _Streams:
    """Copies of one pass, each with a stream of its own. A call takes whichever is free."""

    def __init__(self, forward: Callable[..., Tensor], examples: Sequence[Tensor], others: Sequence[Tensor]) -> None:
        self._free: SimpleQueue[_Graph] = SimpleQueue()
        graphs = [_Graph(forward, examples, torch.cuda.Stream()) for _ in range(_STREAMS)]
        first = graphs[0](*others)
        torch.testing.assert_close(first, forward(*others), atol=0.05, rtol=0.05)
        for graph in graphs:
            torch.testing.assert_close(graph(*others), first, atol=0, rtol=0)
            self._free.put(graph)

    def __call__(self, *inputs: Tensor) -> Tensor:
        graph = self._free.get()
        try:
            return graph(*inputs)
        finally:
            self._free.put(graph)


def fastest(passes: Passes, device: torch.device) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """`encode` and `predict`. On a GPU they are graphs, if those give the plain passes' outputs on another input."""
    if device.type != "cuda":
        return passes.encode, passes.predict
    shape = (1, 3, *passes.network.config.encoder_hw)
    pixels = [torch.full(shape, shade, device=device) for shade in (0.2, 0.9)]
    actions = Action("wait"), Action("swipe", 0.1, 0.2, 0.8, 0.9)
    contexts = [[passes.encode(p), *Actions.of([action], device)] for p, action in zip(pixels, actions, strict=True)]
    try:
        with torch.cuda.device(device):
            return _Streams(passes.encode, pixels[:1], pixels[1:]), _Streams(passes.predict, *contexts)
    except (RuntimeError, AssertionError) as error:
        log.warning(f"LGWM runs without CUDA graphs, and so more slowly. {describe_exception(error)}")
        return passes.encode, passes.predict
