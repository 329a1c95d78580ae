"""The loop of a recording: choose a move, return to its state, act, and check that the outcome repeats."""

from contextlib import suppress
from functools import lru_cache
from statistics import median
from time import monotonic
from typing import TYPE_CHECKING

from rswt_bench.data.forks import is_change
from rswt_bench.data.image_features import ScreenSignature, differing_cells, nearly_equal, signature_of
from rswt_bench.data.images import decode
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.reporting import progress_bar

from .frontier import Frontier, Node, Route
from .journal import Attempt, Recording
from .safety import WRITES, is_destructive
from .shortcuts import Shortcuts
from .states import NO_ANSWER, NOT_LOADED, Move, NoScreen, State

if TYPE_CHECKING:
    from .browser import Tab

UNREACHED = "state that could not be reached again"

_SECONDS_BETWEEN_WRITES = 10
_MAX_HOPS = 6


class Explorer:
    """Makes the moves that the frontier chooses in a tab, and adds each attempt to the recording."""

    def __init__(self, tab: "Tab", recording: Recording) -> None:
        self._tab = tab
        self._recording = recording
        self._settings = recording.settings
        self._shortcuts = Shortcuts()
        self._signature_of = lru_cache(maxsize=256)(self._read_signature)
        self._current: State | None = None
        self._is_fresh = False  # whether only its own route has led to the current state since a load
        self._last_seen: dict[str, State] = {}  # by a node's key. A write may have changed a row in it since
        self._restless: set[str] = set()  # the nodes whose pixels differ from one load to the next
        self._load_seconds: list[float] = []
        self._action_seconds: list[float] = []
        self._loads_before_action = 0
        self.frontier = Frontier(recording.settings.seed)

    async def explore(self, steps: int) -> None:
        """Go on until the recording has this many transitions, or nothing is left to try."""
        # This comes first, since the journal's way to the first page lacks any token in its address.
        await self._open_start()
        for attempt in self._recording.attempts:
            if not (attempt.problem == WRITES and self._settings.allow_writes):
                self.frontier.learn(attempt)
        self.frontier.drop_moves(lambda name: self._settings.avoids(name) or is_destructive(name))
        earlier, last_write = self.frontier.transitions, monotonic()
        with progress_bar("Recording", max(0, steps - earlier)) as bar:
            while self.frontier.transitions < steps and await self._try_next():
                bar.update(self.frontier.transitions - earlier - bar.n)
                if monotonic() > last_write + _SECONDS_BETWEEN_WRITES:
                    self._recording.write_episodes()
                    last_write = monotonic()

    async def _open_start(self) -> None:
        """Open the first page. An action may have changed it for good, and it is then explored as a new state."""
        try:
            state = await self._open(self._settings.start)
        except NoScreen as problem:
            blocked = f" It asked for {min(self._tab.blocked_hosts)}." if self._tab.blocked_hosts else ""
            raise RswtError(
                f"{self._settings.origin}: the first page gave no screen ({problem}).{blocked} Check the address and "
                "the server, and run the command again. What was recorded is kept."
            ) from None
        self.frontier.add(state, [Route(self._settings.start)])
        self._last_seen[state.key] = state

    async def _try_next(self) -> bool:
        """Try one move, if any is left."""
        near = self._shortcuts.near(self._current) if self._current else set()
        load_in_actions = median(self._load_seconds) / median(self._action_seconds) if self._action_seconds else 0
        choice = self.frontier.choose({key for key, one in self._last_seen.items() if one.key in near}, load_in_actions)
        if choice is None:
            await self._open_start()
            choice = self.frontier.choose()
        if choice is None:
            return False
        attempt = await self._attempt(*choice)
        self.frontier.count_reload(attempt, len(self._load_seconds) > self._loads_before_action)
        if attempt.problem in (UNREACHED, NO_ANSWER, NOT_LOADED):
            # If the server is gone, this ends the run, and the move is left for the next one.
            await self._open_start()
        self._recording.add(attempt)
        self.frontier.learn(attempt)
        return True

    async def _attempt(self, node: Node, wanted: Move, may_hop: bool = True) -> Attempt:
        """Try a move. If it goes wrong in a way that earlier actions may explain, it is tried again after a reload."""
        before = await self._return_to(node, wanted.key, may_hop)
        if before is None:
            return Attempt(state_key=node.state.key, move=wanted, problem=UNREACHED)
        self._last_seen[node.state.key], move = before, before.move(wanted.key)
        attempt = Attempt(state_key=node.state.key, move=move, before=before)
        self._loads_before_action = len(self._load_seconds)
        is_fresh, earlier_risk = self._is_fresh, self._tab.requests.risk
        try:
            attempt.after = after = await self._act(before, move)
        except NoScreen as problem:
            attempt.problem = str(problem)
            is_suspect = not is_fresh and attempt.problem == earlier_risk
            return await self._attempt(node, wanted, may_hop=False) if is_suspect else attempt
        self._last_seen.setdefault(after.key, after)
        attempt.is_substantial = is_change(self._signature(before), self._signature(after))
        if self._looks_the_same(before, after) or self.frontier.has_seen(move, after):
            return attempt
        is_suspect = not is_fresh and self._shortcuts.is_surprise(before, after)
        attempt.repeats = await self._repeats(node, before, move, after, may_hop and not is_suspect)
        return await self._attempt(node, wanted, may_hop=False) if is_suspect and not attempt.repeats else attempt

    async def _repeats(self, node: Node, before: State, move: Move, after: State, may_hop: bool) -> bool:
        """Whether the same action gives the same screen again."""
        with suppress(NoScreen):
            # A plain link does nothing but open its address.
            is_plain = move.leads_to == after.place and after.document != before.document
            if is_plain and self._looks_the_same(after, await self._open(after.address, needs_controls=False)):
                return True
        with suppress(NoScreen):
            if state := await self._return_to(node, move.key, may_hop, with_screenshot=False):
                return self._looks_the_same(after, await self._act(state, state.move(move.key)))
        return False

    async def _return_to(self, node: Node, move_key: str, may_hop: bool, with_screenshot: bool = True) -> State | None:
        """The state, by hops or else by the first route that leads to it. That route is tried first from then on."""
        with suppress(NoScreen):
            if may_hop and (state := await self._hop_to(node, with_screenshot)) and state.find(move_key):
                return state
        for route in list(node.routes):
            with suppress(NoScreen):
                state = await self._open(route.path, with_screenshot and not route.keys)
                for number, key in enumerate(route.keys, start=1):
                    state = await self._act(state, state.move(key), with_screenshot and number == len(route.keys))
                if state.find(move_key) and state.resembles(node.state):
                    node.routes.remove(route)
                    node.routes.insert(0, route)
                    self._is_fresh = True
                    self._shortcuts.arrived(state.key)
                    if with_screenshot and not node.is_shown_by(state):
                        self._restless.add(node.state.key)
                    return state
        return None

    async def _hop_to(self, node: Node, with_screenshot: bool) -> State | None:
        """The state without a reload, if that gives its words, its moves and its pixels, and leaves no trace."""
        if (known := self._last_seen.get(node.state.key)) is None:
            return None
        state = await self._follow_hops(known.key)
        if state is None or not with_screenshot:
            return state
        state = state.model_copy(update={"screenshot": state.screenshot or await self._tab.screenshot()})
        # A fork needs the very same pixels before both actions, unless a reload does not give them either.
        may_differ = node.state.key in self._restless or (state.text == known.text and not node.lacks_a_partner)
        is_there = state.screenshot == known.screenshot or (may_differ and self._looks_the_same(known, state))
        return state if is_there or self._is_fresh else None

    async def _follow_hops(self, key: str) -> State | None:
        for hops_left in reversed(range(_MAX_HOPS + 1)):
            # After a request was blocked, the page is not what the app would show.
            if (state := self._current) is None or self._tab.requests.problem:
                return None
            if state.key == key and self._shortcuts.is_clean(key):
                return state
            if not hops_left or not (hop := self._shortcuts.next_hop(state, key)):
                return None
            self._current, self._is_fresh = None, False
            if hop.kind == "move":
                after = await self._tab.act(state.move(hop.target), with_screenshot=False)
            else:
                after = await self._tab.go_back(hop.target)
            self._shortcuts.hopped(state, hop, after, key)
            # If the page ignored the visit, it is at an address that is not its own.
            if after.key != state.key or after.address == state.address:
                self._current = after
        return None

    async def _open(self, path: str, with_screenshot: bool = True, needs_controls: bool = True) -> State:
        self._current, started = None, monotonic()
        self._current, self._is_fresh = await self._tab.open(path, with_screenshot, needs_controls), True
        self._load_seconds.append(monotonic() - started)
        self._shortcuts.loaded(self._current)
        return self._current

    async def _act(self, before: State, move: Move, with_screenshot: bool = True) -> State:
        self._current, self._is_fresh, started = None, False, monotonic()
        self._current = await self._tab.act(move, with_screenshot)
        self._action_seconds.append(monotonic() - started)
        self._shortcuts.acted(before, move, self._current)
        return self._current

    def _looks_the_same(self, first: State, second: State) -> bool:
        """Whether two states are one screen, a clock or a badge aside."""
        if first.key != second.key or first.screenshot == second.screenshot:
            return first.key == second.key
        return nearly_equal(differing_cells(self._signature(first).image, self._signature(second).image))

    def _signature(self, state: State) -> ScreenSignature:
        return self._signature_of(state.screenshot, "\n".join(state.text))

    def _read_signature(self, screenshot: str, text: str) -> ScreenSignature:
        path = self._recording.folder / screenshot
        return signature_of(decode(path, path), text, is_page=True)
