"""Data-parallel training. Each process takes a slice of every batch, and all end an update with the same weights."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import Tensor, distributed

from ..model.devices import choose_device

# The others wait while the main process reads the sources.
_TIMEOUT = timedelta(days=7)


@dataclass(frozen=True)
class ProcessGroup:
    """This process among the `size` processes of a run. Only the main one, of rank 0, writes files."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def gather(self, rows: Tensor) -> Tensor:
        """The whole batch's rows, so that every process has the same loss. Only its own rows carry a gradient."""
        if self.size == 1:
            return rows
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(self.size)]
        distributed.all_gather(parts, rows.detach().contiguous())
        parts[self.rank] = rows
        return torch.cat(parts)

    def sum_gradients(self, gradients: Sequence[Tensor]) -> None:
        """Sum over the processes, in place. DistributedDataParallel regroups its sums, which would spoil a resume."""
        if self.size > 1:
            total = torch.cat([gradient.flatten() for gradient in gradients])
            distributed.all_reduce(total)
            for gradient, part in zip(gradients, total.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(part.view_as(gradient))


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    """The processes that torchrun started, or this process alone."""
    device = choose_device(device_name)
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
