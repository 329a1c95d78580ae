"""Ways back to a state that need no reload, and the traces of earlier actions that rule such a return out."""

import re
from collections import defaultdict, deque
from typing import Literal, NamedTuple

from .safety import OVERWRITES
from .states import Move, State

_CLOSES = re.compile(r"(?i)(?:close|cancel|dismiss|schlie(?:ß|ss)en|abbrechen)(?: \w+)?|[×✕x]|关 ?闭|取 ?消")
_UNSEEN = "unseen "


class Hop(NamedTuple):
    """A step of a return: press Escape, visit the address `target` in the page, or make the move with that key."""

    kind: Literal["escape", "visit", "move"]
    target: str = ""


class Shortcuts:
    """What each hop does in each state, guessed at first and then as it was seen, and the traces since the last load.

    An equal screen can hide a changed preference. So a state counts as reached only with no more traces than its own
    route leaves. A trace is a stored value that was changed, an action that may have set something unseen, or a state
    that an action changed in place and that has not been shown since.
    """

    def __init__(self) -> None:
        self._leads_to: defaultdict[str, dict[Hop, str]] = defaultdict(dict)
        self._shown_at: dict[str, str] = {}  # by address, the key of the state that it opens
        self._page_of: dict[str, str] = {}  # equal for addresses that one page goes between without loading
        self._own_traces: dict[str, set[str]] = {}
        self._changed: set[str] = set()
        self._left: list[str] = []

    def loaded(self, state: State) -> None:
        self._changed, self._left = set(), []
        self._shown_at[state.address] = state.key
        self.arrived(state.key)

    def arrived(self, key: str) -> None:
        """Take the present traces for those of the state with this key."""
        self._own_traces[key] = self._changed | set(self._left)

    def is_clean(self, key: str) -> bool:
        return self._changed | set(self._left) <= self._own_traces.get(key, set())

    def is_surprise(self, before: State, after: State) -> bool:
        """Whether an action led to a known address, which showed something else than the last time."""
        return after.address != before.address and self._shown_at.get(after.address, after.key) != after.key

    def acted(self, before: State, move: Move, after: State) -> None:
        """Learn from an action, and guess how to undo it."""
        has_no_effect = after.key == before.key and not (move.is_current or move.leads_to or move.kind == "scroll")
        sets_something = move.kind in ("toggle", "type", "enter") or move.risk == OVERWRITES or has_no_effect
        # Many a page stores its defaults as it is drawn. If a link has set more than that, `is_surprise` tells.
        if not move.leads_to or after.document != before.document or after.address == before.address:
            self._changed |= _changed_values(before, after)
        if sets_something:
            self._changed.add(f"{_UNSEEN}{before.key} {move.key}")
        self._follow(before, after, is_in_place=move.kind != "scroll")
        if after.key not in self._own_traces:
            self.arrived(after.key)
        if after.address != before.address:
            self._shown_at.setdefault(after.address, after.key)
        if after.document != before.document or sets_something:
            return
        self._leads_to[before.key][Hop("move", move.key)] = after.key
        if after.address != before.address:
            self._page_of.setdefault(after.address, self._page_of.setdefault(before.address, before.address))
        else:
            for hop in [Hop("visit", before.address)] if move.kind == "scroll" else _ways_to_undo(before, move, after):
                self._leads_to[after.key].setdefault(hop, before.key)

    def hopped(self, before: State, hop: Hop, after: State, goal: str) -> None:
        """Learn from a hop. A stored value that changes again on the way back, such as the last page, is put back."""
        changed = _changed_values(before, after)
        self._changed = self._changed ^ changed if after.address == before.address else self._changed - changed
        self._follow(before, after, is_in_place=hop.kind == "move" and hop.target != "scroll")
        # Once all is undone, known moves that open things on the way to the goal are as good as its own route.
        own = self._own_traces.setdefault(goal, set())
        if self._left[-1:] == [before.key] and own.issuperset(self._left[:-1]) and after.address == before.address:
            own.add(before.key)
        self._leads_to[before.key][hop] = after.key
        if hop.kind == "visit" and after.key == before.key:
            self._page_of.pop(hop.target, None)

    def _follow(self, before: State, after: State, is_in_place: bool) -> None:
        if after.key in self._left:
            del self._left[self._left.index(after.key) :]
        elif is_in_place and after.address == before.address and after.key != before.key:
            self._left.append(before.key)

    def next_hop(self, current: State, key: str) -> Hop | None:
        """The first hop towards the state with this key, if any. What was changed in place is undone first."""
        own = self._own_traces.get(key, set())
        goal = next((left for left in self._left if left not in own), key)
        hop = None if self._rules_out(key) else self._first_hops(current).get(goal)
        # Leaving a page and coming back closes what was open on it, but puts back no value that was stored there.
        is_in_vain = hop and hop.kind == "visit" and goal in self._left and self._changed - own
        return None if is_in_vain else hop

    def near(self, current: State) -> set[str]:
        """The keys of the states that hops seem to lead to."""
        return {key for key in self._first_hops(current) if not self._rules_out(key)}

    def _rules_out(self, key: str) -> bool:
        return any(trace.startswith(_UNSEEN) for trace in self._changed - self._own_traces.get(key, set()))

    def _first_hops(self, current: State) -> dict[str, Hop | None]:
        """For each state that can be reached, the first hop of the shortest way."""
        page = self._page_of.get(current.address)
        addresses = [one for one, other in self._page_of.items() if other == page and one != current.address]
        visits = {Hop("visit", one): self._shown_at[one] for one in addresses if one in self._shown_at}
        first_hops: dict[str, Hop | None] = {current.key: None}
        queue = deque([current.key])
        while queue:
            key = queue.popleft()
            hops = self._leads_to[key]
            if key == current.key:
                # Visits come last, since one leaves a menu or a dialog open.
                hops = hops | {hop: reached for hop, reached in visits.items() if hop not in hops}
            for hop, reached in hops.items():
                if reached not in first_hops:
                    first_hops[reached] = first_hops[key] or hop
                    queue.append(reached)
        return first_hops


def _changed_values(before: State, after: State) -> set[str]:
    return {name for name, _ in before.stored.items() ^ after.stored.items()}


def _ways_to_undo(before: State, move: Move, after: State) -> list[Hop]:
    """The likeliest first: the tab that was current, Escape, a new button that closes, and the same move again."""
    harmless = [one for one in after.moves if one.kind in ("link", "button") and one.risk != OVERWRITES]
    was_current = {one.key for one in before.moves if one.is_current}
    tabs = [Hop("move", one.key) for one in harmless if one.key in was_current and not one.is_current]
    old_labels = {one.label for one in before.moves}
    closers = [Hop("move", one.key) for one in harmless if _CLOSES.fullmatch(one.name) and one.label not in old_labels]
    # A button that hides a panel is often renamed, and stays where it is.
    again = [Hop("move", one.key) for one in harmless if one.key == move.key or _is_in_place_of(one, move)]
    return [*tabs[:1], Hop("escape"), *closers[:1], *again[:1]]


def _is_in_place_of(one: Move, other: Move) -> bool:
    return bool(one.box and other.box and one.box.holds(*other.box.centre) and other.box.holds(*one.box.centre))
