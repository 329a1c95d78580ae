"""The threads that run a monitor's detector. Unlike a thread pool, they can give up on a call that hangs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

# Python cannot end a thread, so a detector that always hangs must not be given ever more of them.
_MAX_ABANDONED = 16


class Workers:
    """`count` daemon threads, which start when the first call comes and take the calls in order."""

    def __init__(self, count: int) -> None:
        self._count, self._serving = count, 0
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._dropped: set[Future[Any]] = set()
        self._abandoned: set[Future[Any]] = set()
        self._lock = threading.Lock()

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, call))
        self._start_threads()
        return future

    def drop(self, future: Future[Any]) -> None:
        """Cancel a call whose result is not wanted. One that is running goes on, and keeps its thread."""
        with self._lock:
            if not future.cancel() and not future.done() and future not in self._abandoned:
                self._dropped.add(future)

    def abandon_dropped(self) -> None:
        """Let new threads take the place of those that still run a dropped call."""
        with self._lock:
            self._serving -= len(self._dropped)
            self._abandoned |= self._dropped
            self._dropped.clear()
        self._start_threads()

    def close(self) -> None:
        with self._lock:
            for _ in range(self._serving):
                self._calls.put(None)
            self._serving = 0
            self._dropped.clear()

    def _start_threads(self) -> None:
        with self._lock:
            while self._serving < self._count and len(self._abandoned) < _MAX_ABANDONED:
                threading.Thread(target=self._serve, daemon=True).start()
                self._serving += 1

    def _serve(self) -> None:
        while entry := self._calls.get():
            future, call = entry
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)
            with self._lock:
                self._dropped.discard(future)
                if future in self._abandoned:
                    self._abandoned.remove(future)
                    # At the limit of abandoned calls, no thread took this one's place.
                    if self._serving >= self._count or self._calls.empty():
                        return
                    self._serving += 1
            # An idle thread must not keep the last step's screens alive.
            del entry, future, call
