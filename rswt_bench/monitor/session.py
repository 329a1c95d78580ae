"""One agent's steps under a monitor: from `expect` to a verdict, within the time limit, and into the log."""

import asyncio
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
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
from ..utils.reporting import log
from .episode_log import EpisodeLog
from .steps import as_judged, as_shown_to
from .verdict import Verdict
from .workers import Workers


@dataclass(frozen=True)
class SessionSettings:
    """What all the agents of one monitor share."""

    loaded: LoadedDetector
    workers: Workers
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
        self._settings.workers.drop(expected.expectation)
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
        self._expected = _Expected(before, taken, app, self._settings.workers.submit(call), has_changed)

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
        answer = self._settings.workers.submit(partial(self._answer, expected, after.copy(), started))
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
        self._settings.workers.drop(observed.answer)
        self._settings.workers.drop(observed.expected.expectation)
        self._settings.workers.abandon_dropped()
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
        try:
            if self._log:
                self._log.add(self._steps, step.before, without_typed_text(step.action), after, step.app, verdict)
        except OSError as error:
            # The agent needs its verdict more than its log.
            log.error(f"{error.filename}: {error.strerror}. Step {self._steps} is not in the log.")
