"""A monitor's log: a file `EPISODE.steps.jsonl` for each episode, with a header line and then a line for each step."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..data.action import Action
from ..data.episode import Episode, Step, Target
from ..utils.files import StoredFormat
from ..utils.journal import Journal
from ..utils.reporting import Skips
from .base import NO_OUTCOME, SourceFormat, screenshot_within

LOG_FORMAT = StoredFormat("rswt-log")
SUFFIX = ".steps.jsonl"
# The failure of a step that a guard flagged for its origin.
FOREIGN_ORIGIN = "foreign_origin"
_FIX = "A monitor writes this file, so restore it or remove it."


class LogHeader(BaseModel):
    """`is_open` is true until a guard ends the episode. If it was killed, its last action may not be in the log."""

    episode_id: str
    detector: str | None
    goal: str | None = None
    is_open: bool = False


class LoggedPage(BaseModel):
    """What the browser told a guard of a screen. The fields are those of `Step`."""

    screen_text: str | None = None
    password_field: bool | None = None
    origin: str | None = None


class LoggedStep(BaseModel):
    """One step. `before` and `after` are image files, relative to the log's folder.

    `after` is None for a step that was never observed. Only a guard writes the fields after `verdict`.
    """

    step: int
    app: str | None
    before: str
    action: Action
    after: str | None
    verdict: dict[str, Any]
    target: Target | None = None
    before_page: LoggedPage = LoggedPage()
    after_page: LoggedPage = LoggedPage()


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    journal = Journal(path, LOG_FORMAT)
    header = LOG_FORMAT.parse(journal.header(), path, LogHeader, _FIX)
    steps: list[Step] = []
    unobserved = None
    for place, logged in journal.entries(LoggedStep, _FIX, skips):
        before = screenshot_within(root, path.parent, logged.before, place)
        # Where the agent's screen changed between two steps, the earlier outcome stays as a step with no action.
        if steps and steps[-1].screenshot == before:
            steps.pop()
        unobserved = place if logged.after is None else None
        step = Step(before, None, logged.app, number=logged.step, **dict(logged.before_page))
        if logged.after is None:
            steps.append(step)
            continue
        after = screenshot_within(root, path.parent, logged.after, place)
        flagged, failure = bool(logged.verdict.get("flagged")), str(logged.verdict.get("failure"))
        foreign = failure.partition(": ")[2] if failure.startswith(FOREIGN_ORIGIN) else None
        steps.append(replace(step, action=logged.action, target=logged.target, flagged=flagged, foreign_origin=foreign))
        outcome = Step(after, None, logged.app, number=logged.step + 1, **dict(logged.after_page))
        # Only the guard knows a screen's text, and it makes a step of whatever comes between two actions.
        steps.append(replace(outcome, is_gap_checked=outcome.screen_text is not None))
    if unobserved or header.is_open:
        skips.add(NO_OUTCOME, unobserved or str(path))
    yield Episode(header.episode_id, "log", tuple(steps), header.goal)


FORMAT = SourceFormat(f"a monitor's log (*{SUFFIX})", lambda path, named_by_user: path.name.endswith(SUFFIX), _read)
