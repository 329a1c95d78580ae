"""Running jobs in other processes: on this machine's cores, or on a Ray cluster."""

import logging
import socket
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from joblib import Parallel, cpu_count, delayed

from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.parallel import keep_freed_memory
from rswt_bench.utils.reporting import progress

R = TypeVar("R")

# Jobs sent ahead for each core of a cluster, so that a long one leaves no core idle.
_JOBS_AHEAD = 8


@dataclass(frozen=True)
class Workers:
    """A pool of processes. `count` is their number on this machine, by default one for each core."""

    count: int | None = None
    on_ray: bool = False

    def map(self, function: Callable[..., R], jobs: Iterable[tuple[Any, ...]], total: int, label: str) -> list[R]:
        """The result of `function(*job)` for each of the `total` jobs, in order, with a progress bar."""
        if not total:
            return []
        if self.on_ray:
            results = _map_on_ray(function, jobs)
        else:
            # joblib renews a worker whose memory has grown, and warns of it although no job is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
            # A lone job runs in this process, which is faster than starting another.
            processes = 1 if total == 1 else self.count or cpu_count()
            parallel = Parallel(processes, return_as="generator", batch_size=1)
            results = parallel(delayed(_run_job)(function, *job) for job in jobs)
        return list(progress(results, label, total))


def _run_job(function: Callable[..., R], *arguments: Any) -> R:
    keep_freed_memory()
    return function(*arguments)


@contextmanager
def start_workers(count: int | None, ray_address: str | None) -> Iterator[Workers]:
    """Local workers, or those of the Ray cluster at an address. A connection made here is closed afterwards."""
    with ExitStack() as connection:
        if ray_address:
            require_extra("ray", "ray")
            import ray

            if not ray.is_initialized():
                _connect(ray_address)
                connection.callback(ray.shutdown)
        yield Workers(count, on_ray=bool(ray_address))


def _connect(address: str) -> None:
    import ray

    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        # Where nothing listens, Ray itself would retry for minutes.
        if parts.hostname and parts.port:
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        reason = next(iter(str(error).strip().splitlines()), "").rstrip(". ")
        raise RswtError(f"No Ray cluster answers at {address} ({reason}). Check it with: ray status") from None


def _map_on_ray(function: Callable[..., R], jobs: Iterable[tuple[Any, ...]]) -> Iterator[R]:
    import ray

    remote = ray.remote(function)
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(remote.remote(*job))
            if len(pending) > _JOBS_AHEAD * ray.cluster_resources().get("CPU", 1):
                yield ray.get(pending.popleft())
        while pending:
            yield ray.get(pending.popleft())
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise RswtError(
            f"A job failed on the Ray cluster ({str(cause).strip().splitlines()[-1].rstrip('.')}). Each node needs "
            "this release of rswt-bench, and must see the sources and $RSWT_CACHE at the same paths."
        ) from None
