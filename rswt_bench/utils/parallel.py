"""Running work on many screens quickly: on threads, and without fresh memory for each screen."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LARGE_BLOCK = 30 * 2**20  # glibc does not adapt to a block of over 32 MiB


def keep_freed_memory() -> None:
    """Have this process reuse the memory of the screens that it is done with.

    glibc hands each freed screen back to the system, and clearing new pages takes as long as decoding into them. Once
    it has freed one large block, it keeps up to twice that much. Other allocators ignore this.
    """
    bytes(_LARGE_BLOCK)


def prefetch_map(function: Callable[[T], R], values: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` on threads, in order. It stays only a little ahead of its reader, since results can be images."""
    keep_freed_memory()
    workers = workers or min(os.cpu_count() or 1, 16)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for value in values:
            pending.append(pool.submit(function, value))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
