"""A DroidBot output folder. Its one long crawl is cut into episodes, so that a benchmark can be split by them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from ..data.action import Action
from ..data.episode import Episode
from ..utils.errors import RswtError
from ..utils.files import digest, read_text, reading
from ..utils.reporting import Skips
from .droidbot_events import Event, action_of
from .droidbot_states import State, read_states
from .gestures import UnusableAction

LAYOUT = "DroidBot's output (events/ and states/, beside utg.js)"
_SOURCE = "droidbot"
_MOST_TRANSITIONS = 20


class _EventRecord(BaseModel):
    event: Event
    start_state: str | None
    stop_state: str | None


class _Move(NamedTuple):
    tag: str
    before: State
    action: Action
    after: State


def recognises(path: Path, named_by_user: bool) -> bool:
    """One file stands for the run: utg.js, or without it one of the events."""
    if path.name == "utg.js":
        return path.with_name("states").is_dir()
    if not _is_event(path.name) or path.parent.name != "events":
        return False
    run = path.parent.parent
    if (run / "utg.js").exists() or not (run / "states").is_dir():
        return False
    with reading(path.parent), os.scandir(path.parent) as entries:
        return path.name == next((entry.name for entry in entries if _is_event(entry.name)), None)


def _is_event(name: str) -> bool:
    return name.startswith("event_") and name.endswith(".json")


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    run = path.parent if path.name == "utg.js" else path.parent.parent
    events = sorted((run / "events").glob("event_*.json"))
    if not events:
        skips.add("DroidBot run without its events folder", str(run))
        return
    seen: set[tuple[str, Action, str]] = set()
    for moves in _stretches(_moves(events, read_states(run / "states", root, skips), skips)):
        # A crawler that is stuck goes round the same few screens hundreds of times.
        transitions = {(move.before.tag, move.action, move.after.tag) for move in moves}
        if transitions <= seen:
            skips.add("episode that only repeats earlier ones", str(run / "events" / f"event_{moves[0].tag}.json"))
        else:
            yield _episode(moves)
        seen |= transitions


def _moves(events: list[Path], states: dict[str, State], skips: Skips) -> Iterator[_Move | None]:
    """The run's transitions in order, and None wherever it breaks off."""
    for path in events:
        try:
            record = _EventRecord.model_validate_json(read_text(path))
        except (RswtError, ValidationError):
            skips.add("broken DroidBot event", str(path))
            yield None
            continue
        before, after = states.get(record.start_state or ""), states.get(record.stop_state or "")
        if record.event.stops_app:
            yield None
        elif not (before and after):
            skips.add("event whose state has no screenshot", str(path))
            yield None
        elif before is after:
            # One file would be both screens, though the real ones may have differed.
            skips.add("event that left the state unchanged", str(path))
        else:
            try:
                yield _Move(path.stem.removeprefix("event_"), before, action_of(record.event, before), after)
            except UnusableAction as unusable:
                skips.add(str(unusable), str(path))
                yield None


def _stretches(moves: Iterator[_Move | None]) -> Iterator[list[_Move]]:
    stretch: list[_Move] = []
    for move in moves:
        if stretch and not (move and _goes_on(stretch, move)):
            yield stretch
            stretch = []
        if move:
            stretch.append(move)
    if stretch:
        yield stretch


def _goes_on(stretch: list[_Move], move: _Move) -> bool:
    restarts = move.action.action_type == "open_app"
    return stretch[-1].after is move.before and not restarts and len(stretch) < _MOST_TRANSITIONS


def _episode(moves: list[_Move]) -> Episode:
    # Tags are times to the second, which runs on two devices can share. Typed text stays out of the digest.
    content = digest([[move.tag, move.after.tag, move.after.step.app, sorted(move.after.boxes)] for move in moves])
    steps = (*(replace(move.before.step, action=move.action) for move in moves), moves[-1].after.step)
    return Episode(f"{moves[0].tag}-{content[:8]}", _SOURCE, steps)
