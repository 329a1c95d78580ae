"""When a page has settled: how long each reason to wait is waited for, and which ones turn out never to end."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from urllib.parse import urlsplit

from .states import NoScreen, Reading, without_numbers

KEEPS_LOADING = "page that keeps loading"

# The seconds for which a reason is waited for, by its kind, which is its first word.
_PATIENCE = {
    "page": math.inf,
    "selected": 60,  # what `wait_for` selects, on the first page
    "elsewhere": 60,  # the same on a page that may lack it, until the time of a start is known
    "code": 8,
    "request": 8,
    "screen": 12,
    "spinner": 12,
    "placeholder": 12,
    "motion": 3,
    "timer": 2,
    "change": 1.5,
}
# The address of a long poll may also answer at once.
_PATIENCE_WITH_A_POLL = 0.2
_REPRIEVES = 2
_WAITS_IN_VAIN = 4
# A longer pause is the machine's, in which the page may not have run at all.
_LONGEST_TICK = 0.4
_LONGEST_SPLASH_TEXT = 200


class Patience:
    """The time spent on each reason since `begin`. One that outlasts it is `endless`, and holds up no later page.

    That is how polls, clocks and decorations cost seconds once, and not on every step.
    """

    def __init__(self) -> None:
        self.endless: set[str] = set()
        self.limits = dict(_PATIENCE)
        self._waited: defaultdict[str, float] = defaultdict(float)
        self._in_vain: Counter[str] = Counter()
        self._reprieves: Counter[str] = Counter()

    def begin(self) -> None:
        self._waited.clear()

    def settled(self, reading: Reading) -> None:
        """Stop waiting for a timer that time and again has changed nothing, such as one that saves a layout."""
        for timer, has_changed in reading.fired_timers.items():
            self._in_vain[timer] = 0 if has_changed else self._in_vain[timer] + 1
            if self._in_vain[timer] >= _WAITS_IN_VAIN:
                self.endless.add(timer)

    def finished(self, reason: str) -> None:
        """A request that has ended may only have been slow, so it gets its full time again, but not for ever."""
        if reason in self.endless and self._reprieves[reason] < _REPRIEVES:
            self._reprieves[reason] += 1
            self.endless.remove(reason)

    def worth_waiting_for(self, reasons: Iterable[str]) -> set[str]:
        return {reason for reason in reasons if self._waited[reason] < self._limit(reason)}

    def spend(self, seconds: float, reasons: set[str], is_first_page: bool) -> None:
        """Count time against these reasons. A loading screen that stays is refused, and is awaited again later."""
        for reason in reasons:
            self._waited[reason] += min(seconds, _LONGEST_TICK)
        for reason in reasons - self.worth_waiting_for(reasons):
            if reason.startswith("screen") and not is_first_page:
                raise NoScreen(KEEPS_LOADING)
            self.endless.add(reason)

    def _limit(self, reason: str) -> float:
        kind = reason.partition(" ")[0]
        if reason in self.endless:
            return _PATIENCE_WITH_A_POLL if kind == "request" else 0
        return self.limits[kind]


def signs_of_loading(reading: Reading, is_new: bool, needs_controls: bool) -> list[str]:
    """The reasons to think that a page at rest is not done. It `is_new` if it was just loaded.

    A `screen` is a page that shows little but a sign of loading, or nothing.
    """
    controls = len(reading.elements) + reading.can_scroll
    path = without_numbers(urlsplit(reading.url).path)
    signs = []
    for sign in reading.signs:
        is_screen = sign.kind == "spinner" and (sign.is_alone or controls < 2)
        kind = "screen" if is_screen else "placeholder" if sign.is_alone else sign.kind
        signs.append(f"{kind} {sign.name}")
    # A splash screen need not say what it is, but it has next to nothing to press. Nor has a small dialog, though.
    may_go_on = reading.has_timer or reading.has_program or needs_controls
    is_bare = (not controls and may_go_on) or (is_new and controls == 1 and reading.has_timer)
    if is_bare and not controls and not reading.text:
        signs.append(f"screen {path}")
    elif is_bare and sum(map(len, reading.text)) <= _LONGEST_SPLASH_TEXT:
        signs.append(f"{'placeholder' if is_new else 'motion'} {path} {reading.text[:1]}")
    return signs if reading.is_html else []
