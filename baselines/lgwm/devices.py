"""Where a model runs, and how that machine's cores are shared."""

import platform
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


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} {platform.machine()} CPU core(s)" if device.type == "cpu" else device.type


@contextmanager
def one_core_each() -> Iterator[int]:
    """Keep each operation to one core, and give the number of cores, to work on as many screens at once.

    That is faster than splitting small matrices between cores, and gives the same numbers on any count of them.
    """
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)
