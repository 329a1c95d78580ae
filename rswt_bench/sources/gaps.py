"""The gaps in an episode: steps with no action that leads on, which may hide a change of screen."""

from collections.abc import Iterable
from itertools import pairwise

from ..data.episode import Episode, Screenshot
from ..data.images import UnusableScreen, pixel_hash

UNEXPLAINED_CHANGE = "change of screen that no action accounts for"
NO_OUTCOME = "last action, with no screenshot after it"


def is_same_screen(first: Screenshot, second: Screenshot) -> bool:
    """Whether two screenshots are known to have the same pixels."""
    try:
        return first == second or pixel_hash(first.load()) == pixel_hash(second.load())
    except UnusableScreen:
        return False


def count_unchecked_changes(episodes: Iterable[Episode]) -> int:
    """How often the screen changes across a gap, which leaves nothing to score."""
    gaps = ((step, following) for one in episodes for step, following in pairwise(one.steps) if not step.action)
    return sum(not is_same_screen(step.screenshot, following.screenshot) for step, following in gaps)
