"""The gaps in an episode: steps with no action that leads on, which may hide a change of screen."""

from ..data.episode import Screenshot
from ..data.images import UnusableScreen, pixel_hash

UNEXPLAINED_CHANGE = "change of screen that no action accounts for"
NO_OUTCOME = "last action, with no screenshot after it"


def is_same_screen(first: Screenshot, second: Screenshot) -> bool:
    """Whether two screenshots are known to have the same pixels."""
    try:
        return first == second or pixel_hash(first.load()) == pixel_hash(second.load())
    except UnusableScreen:
        return False
