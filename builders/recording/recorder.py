"""`record`: choose a move, return to its state, act, and check that the outcome repeats, until a limit is reached."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Literal

from rswt_bench.data.image_features import ImageSignature, changed_cells, differing_cells, is_substantial, nearly_equal
from rswt_bench.data.images import decode
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import log, progress_bar

from .frontier import Frontier, Node, Route
from .journal import EPISODES, Attempt, Recording, open_recording
from .safety import AVOIDED, WRITES, is_destructive
from .settings import Settings, StorageState, checked_origin, path_of
from .states import MATCHES_AVOID, Move, NoScreen, State

if TYPE_CHECKING:
    from .browser import Tab

_SECONDS_BETWEEN_WRITES = 2
# With this many blocked writes for each transition, or more, the user is told that the recording is thin.
_MANY_WRITES = 1 / 3
_LISTED = 10


def record(
    url: str,
    *,
    out: PathLike,
    steps: int = 1000,
    seconds: float = 300,
    seed: int = 0,
    viewport: tuple[int, int] = (412, 824),
    locale: str = "en-US",
    colour_scheme: Literal["light", "dark"] = "light",
    wait_for: str | None = None,
    storage_state: PathLike | None = None,
    app: str | None = None,
    avoid: str | None = None,
    allow_writes: bool = False,
    allow_remote: bool = False,
    chromium: str | None = None,
) -> Path:
    """Explore the web app at `url`, and return the path of the `episodes.jsonl` in `out`. It presses real buttons.

    It ends once `out` holds `steps` transitions, after `seconds`, or with nothing left to try. A second call goes on.
    The browser prefers `locale` and `colour_scheme`. `wait_for` selects an element that shows once the app has started.
    `storage_state` is a file of Playwright's, for recording signed in. `app` names the app (default: its host and
    port). `avoid` is a regular expression for the names and paths to keep away from. An action's writes are blocked
    unless `allow_writes`. A host other than this machine needs `allow_remote`. `chromium` is the browser's program.
    """
    origin = checked_origin(url, allow_remote)
    if steps < 1 or not seconds > 0:
        raise UsageError("The numbers of steps and of seconds must be above 0.")
    storage = StorageState.read(None if storage_state is None else Path(storage_state))
    avoided = (avoid,) if avoid else ()
    settings = Settings(origin, path_of(url), app or origin.address, viewport, seed, storage, avoided, allow_writes)
    settings = replace(settings, locale=locale, colour_scheme=colour_scheme, wait_for=wait_for)
    require_extra("record", "playwright")
    program = find_chromium(chromium, option="--chromium PATH")
    if allow_writes:
        log.warning(f"Recording {origin}. This presses real buttons and sends forms, so use a throwaway copy.")
    else:
        log.info(f"Recording {origin}. This presses real buttons, and blocks what they write.")
    with open_recording(Path(out), settings) as recording:
        asyncio.run(_record(program, recording, steps, seconds))
    return Path(out) / EPISODES


async def _record(program: str, recording: Recording, steps: int, seconds: float) -> None:
    from .browser import open_tab

    async with open_tab(program, recording.settings, recording.save_screen) as tab:
        explorer = _Explorer(tab, recording)
        rate = await explorer.explore(steps, seconds)
    frontier = explorer.frontier
    _report_left_out(recording, tab, frontier.transitions)
    if not frontier.transitions:
        raise _nothing_recorded(recording, tab)
    unrepeated = sum(not attempt.repeats for attempt in recording.attempts)
    log.info(
        f"{recording.folder} holds {frontier.transitions:,} transitions ({rate:.1f} a second) from "
        f"{len(frontier.nodes):,} states. {frontier.to_credential:,} lead to a credential screen, and {unrepeated:,} "
        f"did not repeat. Next: rswt build {recording.folder} --recipe forks --out bench/"
    )


def _nothing_recorded(recording: Recording, tab: "Tab") -> RswtError:
    settings, problems = recording.settings, {attempt.problem for attempt in recording.attempts}
    fix = "Start on another page."
    if WRITES in problems and not settings.allow_writes:
        fix = "On a throwaway copy of the app, add --allow-writes."
    elif AVOIDED in problems or MATCHES_AVOID in tab.left_alone:
        fix = f"Narrow --avoid ({', '.join(settings.avoid)}), with a new --out, since a folder keeps it."
    return RswtError(f"{settings.origin}: no action gave a screen, so nothing was recorded. {fix}")


def _report_left_out(recording: Recording, tab: "Tab", transitions: int) -> None:
    # An action that was skipped may have been tried again since.
    last_attempts = {(one.state_key, one.move.key): one for one in recording.attempts}
    skipped = Counter(one.problem for one in last_attempts.values() if one.problem)
    for reason, count in skipped.most_common():
        log.warning(f"Skipped, {reason}: {count:,}")
    for reason, elements in sorted(tab.left_alone.items()):
        log.info(f"Left alone in this run, element that {reason}: {len(elements):,}")
    if blocked := tab.requests.blocked:
        listed = ", ".join(f"{name} ({count:,})" for name, count in blocked.most_common(_LISTED))
        log.warning(f"Blocked requests in this run: {blocked.total():,}. Most often: {listed}.")
    if tab.blocked_hosts:
        log.warning(f"Blocked requests to other origins: {', '.join(sorted(tab.blocked_hosts)[:_LISTED])}.")
    if skipped[WRITES] and skipped[WRITES] >= _MANY_WRITES * transitions and not recording.settings.allow_writes:
        log.warning(
            f"Blocking writes left little to record: {skipped[WRITES]:,} of {skipped[WRITES] + transitions:,} actions "
            "needed one. If this is a throwaway copy of the app, run the command again with --allow-writes."
        )


class _Explorer:
    """Makes the moves that the frontier chooses in a tab, and adds each attempt to the recording."""

    def __init__(self, tab: "Tab", recording: Recording) -> None:
        self._tab = tab
        self._recording = recording
        self._settings = recording.settings
        self._current: State | None = None
        self.frontier = Frontier(recording.settings.seed)

    async def explore(self, steps: int, seconds: float) -> float:
        """Go on until a limit is reached or nothing is left to try, and return the transitions made in a second."""
        # This comes first, since the journal's way to the first page lacks any token in its address.
        await self._open_start()
        for attempt in self._recording.attempts:
            if not (attempt.problem == WRITES and self._settings.allow_writes):
                self.frontier.learn(attempt)
        self.frontier.drop_moves(lambda name: self._settings.avoids(name) or is_destructive(name))
        earlier = self.frontier.transitions
        started = last_write = monotonic()
        with progress_bar("Recording", max(0, steps - earlier)) as bar:
            while self.frontier.transitions < steps and monotonic() < started + seconds and await self._try_next():
                bar.update(self.frontier.transitions - earlier - bar.n)
                if monotonic() > last_write + _SECONDS_BETWEEN_WRITES:
                    self._recording.write_episodes()
                    last_write = monotonic()
        return (self.frontier.transitions - earlier) / (monotonic() - started)

    async def _open_start(self) -> None:
        """Open the first page. An action may have changed it for good, and it is then explored as a new state."""
        try:
            self._current = await self._tab.open(self._settings.start)
            self.frontier.add(self._current, [Route(self._settings.start)])
        except NoScreen as problem:
            blocked = f" It asked for {min(self._tab.blocked_hosts)}." if self._tab.blocked_hosts else ""
            raise RswtError(
                f"{self._settings.origin}: the first page gave no screen ({problem}).{blocked} Check the address and "
                "the server, and run the command again. What was recorded is kept."
            ) from None

    async def _try_next(self) -> bool:
        """Try one move, if any is left."""
        choice = self.frontier.choose(self._current.key if self._current else None)
        if choice is None:
            await self._open_start()
            choice = self.frontier.choose(None)
        if choice is None:
            return False
        attempt = await self._attempt(*choice)
        if attempt.problem and self._current is None:
            # If the server is gone, this ends the run, and the move is left for the next one.
            await self._open_start()
        self._recording.add(attempt)
        self.frontier.learn(attempt)
        return True

    async def _attempt(self, node: Node, wanted: Move) -> Attempt:
        attempt = Attempt(state_key=node.state.key, move=wanted)
        # A fork needs the same pixels before both actions, and a focus ring may be left from the way here.
        is_there = self._current and self._current.key == node.state.key and node.is_shown_by(self._current)
        must_reopen = self._tab.requests.problem or (self._tab.requests.risk and self._settings.allow_writes)
        before = self._current if is_there and not must_reopen else await self._return_to(node, wanted.key)
        move = before.find(wanted.key) if before else None
        self._current = None
        if before is None or move is None:
            attempt.problem = "state that could not be reached again"
            return attempt
        attempt.before, attempt.move = before, move
        try:
            self._current = attempt.after = await self._tab.act(move)
        except NoScreen as problem:
            attempt.problem = str(problem)
            return attempt
        attempt.is_substantial = is_substantial(changed_cells(self._signature(before), self._signature(attempt.after)))
        # A link to a page that was seen before has shown that its page repeats.
        is_known = move.kind == "link" and attempt.after.key in self.frontier.nodes
        if not is_known and attempt.after.screenshot != before.screenshot:
            attempt.repeats = await self._repeats(node, move.key, attempt.after)
        return attempt

    async def _return_to(self, node: Node, move_key: str, with_screenshot: bool = True) -> State | None:
        """The state, by the first route that leads to it. That route is tried first from then on."""
        for route in list(node.routes):
            with suppress(NoScreen):
                state = await self._tab.open(route.path, with_screenshot and not route.keys)
                for number, key in enumerate(route.keys, start=1):
                    if not (move := state.find(key)):
                        raise NoScreen
                    state = await self._tab.act(move, with_screenshot and number == len(route.keys))
                if state.find(move_key) and state.resembles(node.state):
                    node.routes.remove(route)
                    node.routes.insert(0, route)
                    return state
        return None

    async def _repeats(self, node: Node, move_key: str, outcome: State) -> bool:
        """Whether the same action gives the same screen again, a clock or a badge aside."""
        self._current = None
        again = await self._return_to(node, move_key, with_screenshot=False)
        with suppress(NoScreen):
            if again and (move := again.find(move_key)):
                self._current = await self._tab.act(move)
        if self._current is None or self._current.key != outcome.key:
            return False
        if self._current.screenshot == outcome.screenshot:
            return True
        return nearly_equal(differing_cells(self._signature(outcome), self._signature(self._current)))

    def _signature(self, state: State) -> ImageSignature:
        path = self._recording.folder / state.screenshot
        return ImageSignature.of(decode(path, path))
