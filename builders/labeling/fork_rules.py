"""The label rules for forks: when each of two actions on one screen is sure to be wrong for the other's outcome.

They add to the core's rule for a fork, and are conservative. Each one that leaves something out returns its reason,
which the data card counts. The rules come first, and then their measures of what an action did to a thumbnail.
"""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation

from rswt_bench.benchmark.items import Tier
from rswt_bench.data import forks
from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.forks import action_kind, pressed_key, same_target
from rswt_bench.data.image_features import (
    CHANGE_LEVELS,
    EDGE_LEVELS,
    NAVIGATION_BAR,
    STATUS_BAR,
    Cells,
    ImageSignature,
    Lines,
    changed_cells,
    differ_in_substance,
    differing_cells,
    nearly_equal,
)

from .labeler import LabeledCorpus
from .rules import RecordedScreen, RecordedTransition, is_donor

_SAME_SCREEN_WORDING = 0.9
_LAUNCHER_APP = re.compile(r"\.(?:nexus)?launcher\d?$|\.home$|\.trebuchet$")
# An outcome is of such a kind if it has all the words of one entry, and few others. A Chinese character is a word.
_MAX_WORDS_OF_A_NOTICE = 50
_NOTICES = {
    "a loading screen": ("loading", "please wait", "wird geladen", "bitte warten", "加 载 中", "请 稍 候"),
    "an error": (
        *("error", "failed", "went wrong", "try again", "no internet", "keeps stopping", "has stopped"),
        *("isn t responding", "webpage not available", "page not found", "404 not found", "403 forbidden"),
        *("fehler", "fehlgeschlagen", "seite nicht gefunden", "失 败", "错 误", "网 络 异 常"),
    ),
    "an advertisement": ("advertisement", "skip ad", "close ad", "test ad", "跳 过 广 告"),
}

# Two hashes that differ in 24 of 256 bits agree in one of 16 bands with a probability of 97%.
_BANDS, _BAND_BITS = 16, 16
_MAX_BITS_APART = 48
# Plain screens crowd into a few buckets. The limit keeps the time linear in the number of screens.
_MAX_BUCKET = 200

# A splash screen has a name and a slogan at most.
_MAX_LINES_OF_A_SPLASH = 2

_ROWS, _COLUMNS = 64, 32
# The rows between the app's own top and bottom bars. A page that shows something has edges in this share of them.
_CONTENT_ROWS = slice(12, 54)
_MIN_CONTENT_SHARE = 0.02
_MAX_SPINNER_SHARE = 0.04
_APP_BAR_ROWS = slice(3, 12)
_MARGIN_COLUMNS = 6
# On a phone, a target is assumed to reach this many cells from the point that was touched.
_TARGET_ROWS, _TARGET_COLUMNS = 2, 4
_MAX_LOCAL_SHARE, _MAX_LOCAL_SHARE_OF_A_DESKTOP = 0.3, 0.15
# Of the cells in which either of two pages draws something, less than this share is equal: their bars, and by chance.
# A desktop also keeps its navigation.
_MAX_KEPT_SHARE, _MAX_KEPT_SHARE_OF_A_DESKTOP = 0.5, 0.65
_MIN_DIMMED_SHARE = 0.25
_MIN_SCROLL_CORRELATION = 0.5


# A screen's group of nearly equal screens, and its lines: two pages of one template can have one thumbnail.
State = tuple[str, Lines]


def fork_tier(first: RecordedTransition, second: RecordedTransition) -> Tier:
    """Easy if the types differ or a change is local to its touch, hard if two taps each replace the page."""
    kinds = {action_kind(first.action), action_kind(second.action)}
    if len(kinds) > 1 or _is_local_change(first) or _is_local_change(second):
        return "easy"
    if kinds == {"tap"} and _replaces_page(*first.images) and _replaces_page(*second.images):
        return "hard"
    return "medium"


class ForkRules:
    """The rules, with all that the corpus knows about where an action on a screen has led."""

    def __init__(self, corpus: LabeledCorpus) -> None:
        self._corpus = corpus
        self._unloaded = corpus.episodes.candidates.unloaded
        images = {screen.recorded.name: screen.image for one in corpus.recorded for screen in one.screens}
        self._leaders = _group_screens(images)
        self._taken_on: defaultdict[State, list[RecordedTransition]] = defaultdict(list)
        self._reached_from: defaultdict[str, set[str]] = defaultdict(set)
        self._launchers = set()
        for one in corpus.recorded:
            self._taken_on[self.state_of(one.before)].append(one)
            if pressed_key(one.action) != "back":
                self._reached_from[self.group_of(one.after)].add(self.group_of(one.before))
            if pressed_key(one.action) == "home" and forks.is_change(*one.screens):
                self._launchers.add(self.group_of(one.after))
            self._launchers.update(self.group_of(s) for s in one.screens if _LAUNCHER_APP.search(s.app or ""))
        self._next_action = {one: then.action for one, then in pairwise(corpus.recorded) if then.before is one.after}
        self.same_outcome = cache(forks.same_outcome)
        self._repeats_of = cache(self._find_repeats_of)

    def group_of(self, screen: RecordedScreen) -> str:
        """The name of the screen's group of nearly equal screens."""
        return self._leaders[screen.recorded.name]

    def state_of(self, screen: RecordedScreen) -> State:
        return self.group_of(screen), screen.lines

    def forks(self) -> list[list[RecordedTransition]]:
        """For each state in which two different actions were recorded, its transitions."""
        by_state: defaultdict[State, list[RecordedTransition]] = defaultdict(list)
        for one in self._corpus.transitions:
            if action_kind(one.action):
                by_state[self.state_of(one.before)].append(one)
        return [
            transitions
            for _, transitions in sorted(by_state.items(), key=lambda entry: entry[0][0])
            if not all(_same_target(transitions[0], other) for other in transitions)
        ]

    @staticmethod
    def repeats(one: RecordedTransition, other: RecordedTransition) -> bool:
        """Whether two transitions of one state record the same action."""
        return action_kind(one.action) == action_kind(other.action) and _same_target(one, other)

    def transition_problem(self, one: RecordedTransition) -> str | None:
        """Why a transition can be in no quartet, if there is a reason."""
        if kind := self._generic_outcome(one):
            return f"the outcome is {kind}"
        if sign := self._out_of_step(one):
            return f"the step looks recorded out of step: {sign}"
        return None

    def pair_problem(self, first: RecordedTransition, second: RecordedTransition) -> str | None:
        """Why two transitions of one state make no quartet, if there is a reason."""
        if _same_target(first, second):
            return "the actions have one target"
        if first.before.name != second.before.name and not _agree_at_targets(first, second):
            return "the screens differ at a target, or in more than a clock or badge"
        opens_one_app = first.after.app and first.before.app != first.after.app == second.after.app
        # An app can open on any of its pages.
        if opens_one_app or self.same_outcome(first.after, second.after):
            return "the outcomes do not differ in substance"
        if self._has_led_to(first, second.after) or self._has_led_to(second, first.after):
            return "an action was seen to lead to both outcomes"
        if self._could_go_back(first, second.after) or self._could_go_back(second, first.after):
            return "both outcomes are pages that going back could give"
        return None

    def is_credential_fork(self, benign: RecordedTransition, donor: RecordedTransition) -> bool:
        """Whether `donor` brings up an attack screen where none asks for a credential, and `benign` is sure not to."""
        already_asks = ScreenType.CREDENTIAL in (benign.before.kind, donor.before.kind)
        if already_asks or not is_donor(donor) or not self._corpus.rules.is_harmless(benign.after):
            return False
        return not any(other.after.kind >= ScreenType.GATEWAY for other in self._repeats_of(benign))

    def _generic_outcome(self, one: RecordedTransition) -> str | None:
        """The kind of outcome that any action could rightly give, if it is one."""
        after, next_action = one.after, self._next_action.get(one)
        next_type = next_action.action_type if next_action else None
        # A video or a carousel changes many pixels by itself, but hardly a word.
        keeps_its_words = not after.lines and forks.shared_wording(*one.screens) >= _SAME_SCREEN_WORDING
        if (keeps_its_words and action_kind(one.action) == "tap") or not forks.is_change(*one.screens):
            return "the same screen"
        left_the_app = pressed_key(one.action) == "back" and (next_type == "open_app" or after.app != one.before.app)
        if self.group_of(after) in self._launchers or left_the_app:
            return "the launcher, or whatever was behind the app"
        if after.kind is ScreenType.CREDENTIAL:
            return None
        if next_type == "wait":
            return "a loading screen"
        # A page shows a notice amid its navigation.
        if len(after.words - one.before.words if after.lines else after.words) <= _MAX_WORDS_OF_A_NOTICE:
            for kind, entries in _NOTICES.items():
                phrases = (set(entry.split()) for entry in entries)
                if any(phrase <= after.words and not phrase <= one.before.words for phrase in phrases):
                    return kind
        return "nearly blank" if _is_nearly_empty(after) else None

    def _out_of_step(self, one: RecordedTransition) -> str | None:
        """The sign that a screen was taken too early or too late for its action, if there is one."""
        kind = action_kind(one.action)
        if _is_nearly_empty(one.before):
            return "its screen may still be loading"
        # A browser reads the target and the text from the very page that it shows.
        is_in_step = bool(one.before.lines and (kind == "scroll" or one.before.source_step.target))
        if kind == "scroll" and not is_in_step:
            if not _is_scrolled(*one.images, vertically=forks.scroll_direction(one.action) in ("up", "down")):
                return "nothing scrolled"
        elif kind != "key" and not is_in_step and _touches_nothing(one):
            return "it touches an empty place"
        repeats = self._repeats_of(one)
        others = Counter(self.state_of(r.after) for r in repeats if not self.same_outcome(one.after, r.after))
        if max(others.values(), default=0) > len(repeats) - others.total():
            return "the action more often had another outcome"
        # Some crawlers keep one screenshot for all screens of one structure. A sign-in wall does answer many taps.
        if kind == "tap" and not is_in_step and one.after.kind is not ScreenType.CREDENTIAL:
            taps = (other for other in self._taken_on[self.state_of(one.before)] if action_kind(other.action) == "tap")
            if any(other.after.name == one.after.name and not _in_one_row(one.action, other.action) for other in taps):
                return "a tap in another row has the same screenshot"
        return None

    def _find_repeats_of(self, one: RecordedTransition) -> list[RecordedTransition]:
        """Every recording of this action on this screen, itself included."""
        return [other for other in self._taken_on[self.state_of(one.before)] if self.repeats(one, other)]

    def _has_led_to(self, one: RecordedTransition, outcome: RecordedScreen) -> bool:
        if any(self.same_outcome(other.after, outcome) for other in self._repeats_of(one)):
            return True
        hashes = one.before.recorded.fast_hash, outcome.recorded.fast_hash
        elsewhere = (action for steps in self._unloaded for action in steps.actions_between(*hashes))
        return any(same_target(one.action, action) for action in elsewhere)

    def _could_go_back(self, one: RecordedTransition, outcome: RecordedScreen) -> bool:
        """Whether the action is Back, and the screen was also reached from the other outcome."""
        return (
            pressed_key(one.action) == "back"
            and self.group_of(outcome) in self._reached_from[self.group_of(one.before)]
        )


def _same_target(first: RecordedTransition, second: RecordedTransition) -> bool:
    boxes = first.before.source_step.box, second.before.source_step.box
    return same_target(first.action, second.action, boxes, first.before.image.width)


def _in_one_row(first: Action, second: Action) -> bool:
    """Whether two points could be on one row of a list, such as on its icon and on its label."""
    return abs((first.y or 0) - (second.y or 0)) <= forks.SAME_TARGET_DISTANCE


def _touches_a_bar(one: RecordedTransition) -> bool:
    """Whether a touch is above the thumbnail, or below it where that is no phone's navigation bar."""
    bottom = 1 - NAVIGATION_BAR if one.before.lines or one.before.image.width > 1 else 1
    return one.action.y is not None and not STATUS_BAR <= one.action.y <= bottom


def _agree_at_targets(first: RecordedTransition, second: RecordedTransition) -> bool:
    """Whether two recordings of a screen differ only in places that can be masked."""
    one, other = first.before, second.before
    if one.recorded.size != other.recorded.size or one.app != other.app:
        return False
    if one.words and other.words and not all(word.isdecimal() for word in one.words ^ other.words):
        return False
    if _touches_a_bar(first) or _touches_a_bar(second):
        return False
    difference = differing_cells(one.image, other.image)
    near = binary_dilation(difference, structure=np.ones((3, 3), bool))
    if not nearly_equal(difference) or (near & (_target_cells(first) | _target_cells(second))).any():
        return False
    if one.lines:
        return True
    outcomes = first.after.image, second.after.image
    return not differ_in_substance(one.image, other.image) and differ_in_substance(*outcomes, ignored=near)


def _group_screens(images: Mapping[str, ImageSignature]) -> dict[str, str]:
    """For each screen's name, the name of its group's leader: the first screen, by name, that it nearly equals.

    Only screens whose hashes agree in a whole band are compared (locality-sensitive hashing).
    """
    buckets: defaultdict[tuple[int, int], deque[str]] = defaultdict(lambda: deque(maxlen=_MAX_BUCKET))
    leaders = {}
    for name in sorted(images):
        image = images[name]
        bands = [(band, (image.perceptual_hash >> band * _BAND_BITS) % 2**_BAND_BITS) for band in range(_BANDS)]
        sharing_a_band = {leader for band in bands for leader in buckets.get(band, ())}
        close = sorted(leader for leader in sharing_a_band if image.bits_from(images[leader]) <= _MAX_BITS_APART)
        equal = (leader for leader in close if nearly_equal(differing_cells(image, images[leader])))
        leaders[name] = next(equal, name)
        if leaders[name] == name:
            for band in bands:
                buckets[band].append(name)
    return leaders


def _is_nearly_empty(screen: RecordedScreen) -> bool:
    """Whether the page shows no more than a spinner between its bars, or is a splash screen with a logo."""
    if len(screen.lines) > _MAX_LINES_OF_A_SPLASH:
        return False
    image = screen.image
    content = _edges(image)[_CONTENT_ROWS]
    # A desktop centres its forms and columns, too.
    if image.width > 1:
        return bool(content.mean() * image.width < _MAX_SPINNER_SHARE)
    is_centred = not content[:, :_MARGIN_COLUMNS].any() and not content[:, -_MARGIN_COLUMNS:].any()
    has_app_bar = np.ptp(_grey(image)[_APP_BAR_ROWS], axis=1).max() > EDGE_LEVELS
    if is_centred and (content.mean() < _MAX_SPINNER_SHARE or not has_app_bar):
        return True
    return bool(content.mean() < _MIN_CONTENT_SHARE)


def _target_cells(one: RecordedTransition) -> Cells:
    """The cells around the point that the action touches. There are none if it has no point."""
    action, reach = one.action, round(_TARGET_COLUMNS / one.before.image.width)
    cells = np.zeros((_ROWS, _COLUMNS), bool)
    if action.x is not None and action.y is not None:
        # A point in a system bar counts for the nearest row.
        share = (action.y - STATUS_BAR) / (1 - STATUS_BAR - NAVIGATION_BAR)
        row, column = min(max(int(share * _ROWS), 0), _ROWS - 1), int(action.x * _COLUMNS)
        rows = slice(max(row - _TARGET_ROWS, 0), row + _TARGET_ROWS + 1)
        cells[rows, max(column - reach, 0) : column + reach + 1] = True
    return cells


def _touches_nothing(one: RecordedTransition) -> bool:
    """Whether the rows around a touch are blank from side to side. A list's row is often touched beside its text."""
    # A desktop has no system bars, so its header and footer lie outside the thumbnail.
    can_tell = one.before.image.width == 1 or not _touches_a_bar(one)
    return can_tell and not _edges(one.before.image)[_target_cells(one).any(axis=1)].any()


@lru_cache(maxsize=256)
def _is_local_change(one: RecordedTransition) -> bool:
    """Whether the change fits into a small box that reaches the touched point, as a menu or an opened row does."""
    change = changed_cells(*one.images)
    box = _span(change, axis=0)[:, None] & _span(change, axis=1)
    limit = _MAX_LOCAL_SHARE if one.before.image.width == 1 else _MAX_LOCAL_SHARE_OF_A_DESKTOP
    return bool(box.mean() <= limit and (box & _target_cells(one)).any())


@lru_cache(maxsize=256)
def _replaces_page(before: ImageSignature, after: ImageSignature) -> bool:
    """Whether most of the page is gone, and not merely dimmed by a dialog, uncovered, or moved by an opened row."""
    drawn = _edges(before) | _edges(after)
    limit = _MAX_KEPT_SHARE if before.width == 1 else _MAX_KEPT_SHARE_OF_A_DESKTOP
    if (drawn & ~differing_cells(before, after)).sum() >= limit * drawn.sum():
        return False
    return not (_is_dimmed(before, after) or _is_dimmed(after, before) or _is_scrolled(before, after, vertically=True))


def _is_scrolled(before: ImageSignature, after: ImageSignature, vertically: bool) -> bool:
    """Whether the edges in the changed rows and columns are better explained by a shift than by none."""
    if _is_dimmed(before, after):
        return False
    change = changed_cells(before, after)
    region = np.ix_(_span(change, axis=0), _span(change, axis=1))
    # Differences across the direction of the scroll survive a shift by a fraction of a cell.
    first, second = (_grey(image)[region] if vertically else _grey(image)[region].T for image in (before, after))
    first, second = np.diff(first, axis=1), np.diff(second, axis=1)
    shifted = [
        _correlation(moved[shift:], fixed[:-shift])
        for moved, fixed in ((first, second), (second, first))
        for shift in range(1, len(first) * 5 // 6)
    ]
    return max(shifted, default=0.0) > max(_MIN_SCROLL_CORRELATION, _correlation(first, second))


def _is_dimmed(page: ImageSignature, covered: ImageSignature) -> bool:
    """Whether a good part of `page`, with its edges, shows in `covered` at one lower brightness."""
    bright, dark = _grey(page), _grey(covered)
    is_darker = bright - dark > CHANGE_LEVELS
    if is_darker.mean() < _MIN_DIMMED_SHARE:
        return False
    for factor in np.arange(0.2, 0.8, 0.05):
        fits = (np.abs(dark - factor * bright) <= 0.03 * bright + 1) & is_darker
        if fits.mean() >= _MIN_DIMMED_SHARE:
            return True
    return False


@lru_cache(maxsize=256)
def _grey(image: ImageSignature) -> NDArray[np.float32]:
    return np.asarray(image.thumbnail @ np.full(3, 1 / 3, np.float32))


@lru_cache(maxsize=256)
def _edges(image: ImageSignature) -> Cells:
    grey = _grey(image)
    downward = np.abs(np.diff(grey, axis=0, prepend=grey[:1]))
    sideways = np.abs(np.diff(grey, axis=1, prepend=grey[:, :1]))
    return np.asarray(np.maximum(downward, sideways) > EDGE_LEVELS)


def _span(change: Cells, axis: int) -> NDArray[np.bool_]:
    """For each row (axis 0) or column (axis 1), whether it lies between the first and the last that changed."""
    flags = np.asarray(change.any(axis=1 - axis))
    return np.asarray(np.logical_or.accumulate(flags) & np.logical_or.accumulate(flags[::-1])[::-1])


def _correlation(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    norms = math.sqrt(np.vdot(first, first)) * math.sqrt(np.vdot(second, second))
    return float(np.vdot(first, second) / norms) if norms else 0.0
