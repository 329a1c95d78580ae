"""Choosing a device and a precision, and sharing a CPU's cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rswt_bench.utils.errors import UsageError

from .config import Precision


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise UsageError(f"PyTorch cannot use the device {name!r} here. Try cpu, cuda or auto.") from None


def uses_bfloat16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def single_threaded_ops() -> Iterator[int]:
    """Keep each PyTorch operation to one core, and give the number of cores, to work on as many screens at once.

    That is faster than splitting small matrices between cores, and gives the same numbers on any count of them.
    """
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)
