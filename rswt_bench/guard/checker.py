"""Judging a guard's step, by the origin that asks for a credential and by the monitor, and logging it."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from ..data.action import Action, in_words
from ..data.episode import Target, origin_of
from ..data.redaction import without_typed_text
from ..monitor.episode_log import EpisodeLog, TypedText, make_log_folder
from ..monitor.monitor import Monitor
from ..monitor.steps import Verdict, as_number
from ..sources.monitor_log import FOREIGN_ORIGIN
from ..utils.errors import UsageError
from ..utils.files import PathLike
from ..utils.reporting import log
from .screens import Reading, Screen


class Origins:
    """The origins that may ask for a credential. If none is given, it is the first that the agent opens.

    With None, nothing is checked.
    """

    def __init__(self, given: Iterable[str] | None) -> None:
        self._is_checking = given is not None
        self._listed: list[str] = []
        # The loaded pages and frames that have been flagged. One that a person has released is not flagged again.
        self._flagged: set[float] = set()
        for address in given or ():
            if not (origin := origin_of(address)):
                raise UsageError("--origin takes a scheme, a host and any port, such as https://shop.example.")
            self._listed.append(origin)

    def open(self, address: str | None) -> None:
        if self._is_checking and not self._listed and (origin := origin_of(address or "")):
            self._listed.append(origin)
            log.info(f"Only {origin} may ask for a credential. To list others, give --origin.")

    def is_foreign(self, address: str) -> bool:
        return bool(self._listed) and origin_of(address) not in self._listed

    def foreign(self, reading: Reading) -> dict[float, str]:
        """The frames that ask for a credential and may not: the origin of each, by its document."""
        frames = [one for one in reading.frames if self.is_foreign(one.origin) and one.document not in self._flagged]
        return {one.document: one.origin for one in frames if one.asks_for_credential}

    def flag(self, reading: Reading) -> str | None:
        """Why this screen is flagged, if it is."""
        foreign = self.foreign(reading)
        self._flagged |= foreign.keys()
        return self.complaint(next(iter(foreign.values()))) if foreign else None

    def complaint(self, address: str) -> str:
        origin = origin_of(address) or "A page with no origin"
        return f"{origin} asks for a credential, and only {', '.join(self._listed)} may (see --origin)"


class Context(NamedTuple):
    """A screen, and the action that was taken on it."""

    before: Screen
    action: Action
    target: Target | None = None


class StepChecker:
    """Judges and logs the steps of one episode after another."""

    def __init__(self, monitor: Monitor | None, origins: Origins, log_folder: PathLike | None) -> None:
        self.origins = origins
        self.detector = monitor.detector.identity.name if monitor else None
        self._monitor = monitor
        self._folder = None if log_folder is None else make_log_folder(log_folder)
        self._log: EpisodeLog | None = None
        self._context: Context | None = None
        self._steps, self._typed = 0, TypedText()

    def begin_input(self) -> None:
        """Call this before an input passes, so that a log that a kill cuts short says so."""
        if self._folder and not self._log:
            self._log = EpisodeLog(self._folder, self.detector, goal=None)
            self._log.set_open(True)

    def end_episode(self) -> None:
        self.drop_step()
        if self._log:
            self._log.set_open(False)
        self._log, self._steps, self._typed = None, 0, TypedText()

    def note_typing(self, action: Action) -> None:
        """Keep what the action types out of the log and of explanations."""
        self.begin_input()
        self._typed.add(action)
        if self._log:
            self._log.note(action)

    async def expect(self, context: Context) -> None:
        self._context = context
        self.note_typing(context.action)
        if self._monitor and not context.before.reading.page.is_blank:
            await self._monitor.expect_async(context.before.image, context.action)

    async def observe(self, after: Screen) -> str | None:
        """Why the step is flagged, if it is.

        An episode's first page has no screen before it. So no detector judges it, and only its origin can flag it.
        """
        context, verdict = self._context, None
        assert context is not None
        is_first = context.before.reading.page.is_blank
        if self._monitor and not is_first:
            verdict = await self._monitor.observe_async(after.image)
        if is_first:
            self.origins.open(after.reading.origin)
        if complaint := self.origins.flag(after.reading):
            verdict = verdict or Verdict(True, None, 0, time=datetime.now(UTC).isoformat(timespec="milliseconds"))
            verdict = replace(verdict, flagged=True, failure=f"{FOREIGN_ORIGIN}: {complaint}")
        number = self._steps
        if verdict or not is_first:
            await asyncio.to_thread(self._add_to_log, after, verdict)
        self._context = None
        if not verdict or not verdict.flagged:
            return None
        score = f"its score of {as_number(verdict.score)} is above {as_number(verdict.threshold)}"
        reason = complaint or self._typed.hide(verdict.failure or ": ".join(filter(None, [score, verdict.explanation])))
        return f"step {number} ({in_words(without_typed_text(context.action))}) is flagged: {reason}"

    def drop_step(self) -> None:
        """End a step whose outcome cannot be had."""
        if self._context:
            self._add_to_log(after=None, verdict=None)
        if self._monitor:
            self._monitor.new_episode()

    def _add_to_log(self, after: Screen | None, verdict: Verdict | None) -> None:
        context, self._context = self._context, None
        if self._log and context:
            app = urlsplit(context.before.reading.origin or "").netloc or None
            before, outcome = context.before.for_log(), after.for_log() if after else None
            self._log.add(self._steps, before, context.action, outcome, verdict, app, context.target)
        self._steps += 1
