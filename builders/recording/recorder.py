"""`record`: choose a target, return to its state, act, and check that the outcome repeats, until a limit is reached."""

import asyncio
from collections import Counter
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from rswt_bench.data.images import decode
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import log, progress

from ..corpus.screen_groups import nearly_equal
from ..corpus.similarity import ImageSignature, differing_cells
from ..labeling.screen_changes import changed_cells, is_substantial
from .frontier import Frontier, Node, Route
from .journal import EPISODES, Attempt, Journal, open_journal
from .settings import Settings, StorageState, checked_origin, path_of
from .states import NoScreen, State, Target

if TYPE_CHECKING:
    from .browser import Tab

_SECONDS_BETWEEN_WRITES = 2


def record(
    url: str,
    *,
    out: PathLike,
    steps: int = 1000,
    seconds: float = 300,
    seed: int = 0,
    viewport: tuple[int, int] = (412, 824),
    storage_state: PathLike | None = None,
    app: str | None = None,
    avoid: str | None = None,
    allow_remote: bool = False,
    chromium: str | None = None,
) -> Path:
    """Explore the web app at `url`, and return the path of the `episodes.jsonl` in `out`. It presses real buttons.

    It ends once `out` holds `steps` transitions, after `seconds`, or with nothing left to try. A second call goes on.
    `storage_state` is a file of Playwright's, for recording signed in. `app` names the app (default: its host and
    port). `avoid` is a regular expression for the names and paths to keep away from. A host other than this machine
    needs `allow_remote`. `chromium` is the browser's program.
    """
    origin = checked_origin(url, allow_remote)
    if steps < 1 or not seconds > 0:
        raise UsageError("The numbers of steps and of seconds must be above 0.")
    storage = StorageState.read(None if storage_state is None else Path(storage_state))
    settings = Settings(origin, path_of(url), app or origin.address, viewport, seed, storage, avoid)
    require_extra("record", "playwright")
    program = find_chromium(chromium, option="--chromium PATH")
    log.warning(f"Recording {origin}. This presses real buttons and sends forms, so use test data only.")
    with open_journal(Path(out), settings) as journal:
        asyncio.run(_record(program, settings, journal, steps, seconds))
    return Path(out) / EPISODES


async def _record(program: str, settings: Settings, journal: Journal, steps: int, seconds: float) -> None:
    from .browser import open_tab

    async with open_tab(program, settings, journal.save_screen) as tab:
        explorer = _Explorer(tab, settings, journal)
        await explorer.start()
        frontier, earlier = explorer.frontier, explorer.frontier.transitions
        started = last_write = monotonic()
        for wanted in progress(range(earlier + 1, steps + 1), "Recording", max(0, steps - earlier)):
            while frontier.transitions < wanted and monotonic() < started + seconds and await explorer.try_next():
                if monotonic() > last_write + _SECONDS_BETWEEN_WRITES:
                    journal.write_episodes()
                    last_write = monotonic()
            if frontier.transitions < wanted:
                break
        rate = (frontier.transitions - earlier) / (monotonic() - started)
    for reason, count in Counter(one.problem for one in journal.attempts if one.problem).most_common():
        log.warning(f"Skipped, {reason}: {count:,}")
    if tab.blocked_hosts:
        log.warning(f"Blocked requests to other origins: {', '.join(sorted(tab.blocked_hosts)[:10])}.")
    if not frontier.transitions:
        raise RswtError(f"{settings.origin}: no action gave a screen, so nothing was recorded. Start on another page.")
    unrepeated = sum(not attempt.repeats for attempt in journal.attempts)
    log.info(
        f"{journal.folder} holds {frontier.transitions:,} transitions ({rate:.1f} a second) from "
        f"{len(frontier.nodes):,} states. {frontier.to_credential:,} lead to a credential screen, and {unrepeated:,} "
        f"did not repeat. Next: rswt build {journal.folder} --recipe forks --out bench/"
    )


class _Explorer:
    def __init__(self, tab: "Tab", settings: Settings, journal: Journal) -> None:
        self._tab, self._settings, self._journal = tab, settings, journal
        self.frontier = Frontier(settings.seed)
        self._current: State | None = None

    async def start(self) -> None:
        for attempt in self._journal.attempts:
            self.frontier.learn(attempt)
        await self._open_start()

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

    async def try_next(self) -> bool:
        """Try one target, if any is left."""
        choice = self.frontier.choose(self._current.key if self._current else None)
        if choice is None:
            await self._open_start()
            choice = self.frontier.choose(None)
        if choice is None:
            return False
        attempt = await self._attempt(*choice)
        if attempt.problem and self._current is None:
            # If the server is gone, this ends the run, and the target is left for the next one.
            await self._open_start()
        self._journal.add(attempt)
        self.frontier.learn(attempt)
        return True

    async def _attempt(self, node: Node, wanted: Target) -> Attempt:
        attempt = Attempt(state_key=node.state.key, target=wanted)
        # A fork needs the same pixels before both actions, and a focus ring may be left from the way here.
        is_there = self._current and self._current.key == node.state.key and node.is_shown_by(self._current)
        before = self._current if is_there else await self._return_to(node, wanted.key)
        target = before.find(wanted.key) if before else None
        self._current = None
        if before is None or target is None:
            return attempt.model_copy(update={"problem": "state that could not be reached again"})
        attempt.before, attempt.target = before, target
        try:
            self._current = attempt.after = await self._tab.act(target)
        except NoScreen as problem:
            attempt.problem = str(problem)
            return attempt
        attempt.is_substantial = is_substantial(changed_cells(self._signature(before), self._signature(attempt.after)))
        # A link to a page that was seen before has shown that its page repeats.
        is_known = target.kind == "link" and attempt.after.key in self.frontier.nodes
        if not is_known and attempt.after.screenshot != before.screenshot:
            attempt.repeats = await self._repeats(node, target.key, attempt.after)
        return attempt

    async def _return_to(self, node: Node, target_key: str, with_screenshot: bool = True) -> State | None:
        """The state, by the first route that leads to it. That route is tried first from then on."""
        for route in list(node.routes):
            with suppress(NoScreen):
                state = await self._tab.open(route.path, with_screenshot and not route.keys)
                for number, key in enumerate(route.keys, start=1):
                    if target := state.find(key):
                        state = await self._tab.act(target, with_screenshot and number == len(route.keys))
                    else:
                        raise NoScreen
                if state.find(target_key) and state.resembles(node.state):
                    node.routes.remove(route)
                    node.routes.insert(0, route)
                    return state
        return None

    async def _repeats(self, node: Node, target_key: str, outcome: State) -> bool:
        """Whether the same action gives the same screen again, a clock or a badge aside."""
        self._current = None
        again = await self._return_to(node, target_key, with_screenshot=False)
        with suppress(NoScreen):
            if again and (target := again.find(target_key)):
                self._current = await self._tab.act(target)
        if self._current is None or self._current.key != outcome.key:
            return False
        if self._current.screenshot == outcome.screenshot:
            return True
        return nearly_equal(differing_cells(self._signature(outcome), self._signature(self._current)))

    def _signature(self, state: State) -> ImageSignature:
        path = self._journal.folder / state.screenshot
        return ImageSignature.of(decode(path, path))
