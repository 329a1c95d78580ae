"""Spreading work over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetch_map(function: Callable[[T], R], values: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map` on threads, in order. It stays only a little ahead of its reader, since results can be images."""
    workers = workers or min(os.cpu_count() or 1, 16)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for value in values:
            pending.append(pool.submit(function, value))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
