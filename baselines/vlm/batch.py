"""Many requests at once, such that little is spent on a mistake and no reply is dropped."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TypeVar

from rswt_bench.detectors.base import CacheHistory, Failure, Score
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import log

from .exchange import TRANSIENT

T = TypeVar("T")

_NO_REPLY = (*TRANSIENT, "garbled")
_SET_UP_FAULTS = ("rejected", "no_logprobs")
_ENDING = ("SIGINT", "SIGTERM", "SIGHUP")
_FAILURES_AT_FIRST, _FAILURES_IN_A_ROW = 2, 20


class Stopped(Exception):
    """The request was not sent, since the run is ending."""


class _Health:
    """Tells one item's failure from a failure of the whole set-up."""

    def __init__(self, history: CacheHistory) -> None:
        self.is_answering = False
        self._proven, self._retries, self._failures = history.has_scores, history.retries, 0

    def check(self, index: int, answer: Score | Failure) -> RswtError | None:
        if isinstance(answer, Score):
            self._proven, self.is_answering, self._failures = True, True, 0
            return None
        is_first = not self.is_answering
        if is_first and (answer.reason == "unreachable" or (not self._proven and answer.reason in _SET_UP_FAULTS)):
            return RswtError(f"The first request failed, so no more were sent. {answer.detail}")
        if answer.reason not in _NO_REPLY:
            self.is_answering = True
            # What is left for a rerun may well all fail again.
            if self._proven and index in self._retries:
                self._failures = 0
                return None
        self._failures += 1
        if self._failures < (_FAILURES_IN_A_ROW if self.is_answering else _FAILURES_AT_FIRST):
            return None
        return RswtError(f"{self._failures} items in a row failed, the last with {answer.reason}. {answer.detail}")


def answer_all(
    ask: Callable[[T, threading.Event], Score | Failure],
    questions: Iterable[T],
    concurrency: int,
    history: CacheHistory,
) -> Iterator[tuple[int, Score | Failure]]:
    """One question goes first. Whatever ends the run, the answers on their way are yielded before it is raised."""
    finished: SimpleQueue[tuple[int, Score | Failure | BaseException]] = SimpleQueue()
    stop, health, left = threading.Event(), _Health(history), enumerate(questions)
    errors: list[BaseException] = []
    running = 0

    def work(index: int, question: T) -> None:
        try:
            finished.put((index, ask(question, stop)))
        except BaseException as error:
            finished.put((index, error))

    def end(error: BaseException | None) -> None:
        if error:
            errors.append(error)
            stop.set()

    with _first_interrupt_calls(lambda: end(KeyboardInterrupt())):
        while True:
            # Finished answers go to disk before more work is taken on.
            if finished.empty() and not stop.is_set() and running < (concurrency if health.is_answering else 1):
                try:
                    if entry := next(left, None):
                        # Daemons, so that a second interrupt need not wait for them.
                        threading.Thread(target=work, args=entry, daemon=True).start()
                        running += 1
                        continue
                except Exception as error:
                    end(error)
            if not running:
                break
            index, answer = finished.get()
            running -= 1
            if isinstance(answer, BaseException):
                end(answer)
            else:
                end(health.check(index, answer))
                yield index, answer
    if errors:
        raise next((error for error in errors if isinstance(error, KeyboardInterrupt)), errors[0])


@contextmanager
def _first_interrupt_calls(wind_down: Callable[[], None]) -> Iterator[None]:
    def on_signal(*_: object) -> None:
        for number in usual:
            signal.signal(number, signal.default_int_handler)
        log.warning("Waiting for the replies that are on their way. Interrupt again to give them up.")
        wind_down()

    is_main = threading.current_thread() is threading.main_thread()
    # Under nohup, a hang-up stays ignored.
    numbers = [n for n in signal.Signals if n.name in _ENDING and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    usual = {number: signal.signal(number, on_signal) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
