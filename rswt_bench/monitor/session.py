"""One agent's steps under a monitor, from `expect` to a verdict.

In order: the session, and the threads that let it give a verdict within the time limit.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from PIL import Image

from ..data.action import Action
from ..data.action_input import AnyAction, as_action
from ..data.images import AnyScreen, as_screen, pixel_hash
from ..data.redaction import without_typed_text
from ..detectors.base import Answer, Failure
from ..detectors.loading import LoadedDetector
from ..evaluation.scoring import to_item_result, without_text_of
from ..utils.errors import RswtError, UsageError, describe_exception
from .episode_log import EpisodeLog, ShownScreen
from .steps import Verdict, as_judged, as_shown_to

# Python cannot end a thread, so a detector that always hangs must not be given ever more of them.
_MAX_ABANDONED = 16


@dataclass(frozen=True)
class SessionSettings:
    """What all the agents of one monitor share."""

    loaded: LoadedDetector
    threads: "DetectorThreads"
    timeout: float | None
    log_folder: Path | None


class _Expected(NamedTuple):
    before: Image.Image
    action: Action
    app: str | None
    expectation: Future[Any]
    follows_unjudged_change: bool


class _Observed(NamedTuple):
    expected: _Expected
    after: Image.Image
    answer: Future[Answer]
    started: float


class Session:
    """The open step and the episode of one agent. A caller's mistake raises, and a detector's failure flags."""

    def __init__(self, settings: SessionSettings) -> None:
        self._settings, self._detector = settings, settings.loaded.detector
        self._expected: _Expected | None = None
        self.new_episode(goal=None)

    def new_episode(self, goal: str | None) -> None:
        self.drop_open_step()
        folder = self._settings.log_folder
        self._log = EpisodeLog(folder, self._settings.loaded.identity.name, goal) if folder else None
        self._steps = 0
        # The pixel hashes of the screens of the steps that were dropped since the last one was observed.
        self._unobserved: set[str] = set()

    def drop_open_step(self) -> None:
        """End a step that was never observed. Its action may have been taken, so it is remembered and logged."""
        expected, self._expected = self._expected, None
        if not expected:
            return
        self._settings.threads.drop(expected.expectation)
        self._unobserved.add(pixel_hash(expected.before))
        self._add_to_log(expected, after=None, verdict=None)

    def expect(self, screen: AnyScreen, action: AnyAction, app: str | None) -> None:
        # First, so that after a mistake no outcome is judged against an earlier step.
        self.drop_open_step()
        self._begin(as_screen(screen), action, app)

    async def expect_async(self, screen: AnyScreen, action: AnyAction, app: str | None) -> None:
        self.drop_open_step()
        self._begin(await asyncio.to_thread(as_screen, screen), action, app)

    def _begin(self, before: Image.Image, action: AnyAction, app: str | None) -> None:
        taken = as_action(action, before.size)
        if self._log:
            self._log.note(taken)
        # The detector gets copies, since it may draw on its screens.
        call = partial(self._detector.expect, before.copy(), as_shown_to(self._detector, taken))
        has_changed = any(name != pixel_hash(before) for name in self._unobserved)
        self._expected = _Expected(before, taken, app, self._settings.threads.submit(call), has_changed)

    def observe(self, screen: AnyScreen, threshold: float) -> Verdict:
        observed = self._submit(time.monotonic(), as_screen(screen))
        try:
            wait([observed.answer], self._settings.timeout)
        finally:
            answer = self._collect(observed)
        return self._conclude(observed, answer, threshold)

    async def observe_async(self, screen: AnyScreen, threshold: float) -> Verdict:
        # Only the decoding is on a thread, since a cancelled call must not go on to change the session.
        observed = self._submit(time.monotonic(), await asyncio.to_thread(as_screen, screen))
        try:
            await asyncio.wait([asyncio.wrap_future(observed.answer)], timeout=self._settings.timeout)
        finally:
            answer = self._collect(observed)
        return await asyncio.to_thread(self._conclude, observed, answer, threshold)

    def _submit(self, started: float, after: Image.Image) -> _Observed:
        expected = self._expected
        if not expected:
            raise UsageError("observe needs a step to judge. Call expect(screen, action) before each one.")
        self._expected = None
        self._unobserved.clear()
        answer = self._settings.threads.submit(partial(self._answer, expected, after.copy(), started))
        return _Observed(expected, after, answer, started)

    def _answer(self, expected: _Expected, after: Image.Image, started: float) -> Answer:
        if expected.follows_unjudged_change:
            return Failure("unobserved", "The screen changed after the step before, for which observe was not called.")
        try:
            answer = self._detector.observe(expected.expectation.result(), after)
        except RswtError as error:
            return Failure("stopped", str(error))
        except BaseException as error:
            return Failure("error", describe_exception(error))
        # A detector that holds Python's lock also keeps the waiting thread from giving up.
        if self._settings.timeout and time.monotonic() - started > self._settings.timeout:
            return self._timed_out()
        return answer

    def _collect(self, observed: _Observed) -> Answer:
        """The answer if it has come. If not, its work is abandoned, so that the next step does not wait for it."""
        if observed.answer.done():
            return observed.answer.result()
        self._settings.threads.drop(observed.answer)
        self._settings.threads.drop(observed.expected.expectation)
        self._settings.threads.abandon_dropped()
        return self._timed_out()

    def _timed_out(self) -> Failure:
        return Failure("timeout", f"The detector gave no score in {self._settings.timeout} s.")

    def _conclude(self, observed: _Observed, answer: Answer, threshold: float) -> Verdict:
        action = observed.expected.action
        result = as_judged(without_text_of(action, to_item_result(answer, self._settings.loaded.secrets)))
        verdict = replace(
            Verdict.of(result, threshold),
            step=self._steps,
            action=without_typed_text(action),
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            seconds=round(time.monotonic() - observed.started, 4),
        )
        self._add_to_log(observed.expected, observed.after, verdict)
        self._steps += 1
        return verdict

    def _add_to_log(self, step: _Expected, after: Image.Image | None, verdict: Verdict | None) -> None:
        if self._log:
            before, outcome = ShownScreen(step.before), ShownScreen(after) if after else None
            self._log.add(self._steps, before, step.action, outcome, verdict, step.app)


class DetectorThreads:
    """`count` daemon threads, which start when the first call comes and take the calls in order.

    Unlike a thread pool, they can give up on a call that hangs.
    """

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
