"""Making actions from the points and directions that data sets record."""

from ..data.action import Action, ActionType, Direction

Point = tuple[float, float]
Size = tuple[float, float]
# Left, top, right and bottom, in pixels.
Box = tuple[float, float, float, float]

_OPPOSITES: dict[str, Direction] = {"up": "down", "down": "up", "left": "right", "right": "left"}


class UnusableAction(Exception):
    """An action that makes no transition. Its message is the heading that a build counts it under."""


def unknown(what: str, word: object) -> UnusableAction:
    return UnusableAction(f"unknown {what} {str(word)[:40]!r}")


def fractions(point: Point, size: Size) -> Point:
    """A point as fractions of a screen that measures `size` in the same unit."""
    if min(size) <= 0 or not (0 <= point[0] <= size[0] and 0 <= point[1] <= size[1]):
        raise UnusableAction("point outside the screen")
    return point[0] / size[0], point[1] / size[1]


def centre(box: Box) -> Point:
    left, top, right, bottom = box
    return (left + right) / 2, (top + bottom) / 2


def key(name: object) -> Action:
    """A press of the key that Android or a browser calls `name`."""
    plain = str(name).lower().removeprefix("keycode_")
    return Action("key", text="recents" if plain == "app_switch" else plain)


def touch(kind: ActionType, point: Point, size: Size) -> Action:
    return Action(kind, *fractions(point, size))


def swipe(start: Point, end: Point) -> Action:
    """A swipe between fractions of the screen. Its direction is the longer axis in fractions, as in AITW."""
    right, down = end[0] - start[0], end[1] - start[1]
    if not (right or down):
        raise UnusableAction("swipe that does not move")
    if abs(right) > abs(down):
        return Action("swipe", *start, *end, direction="right" if right > 0 else "left")
    return Action("swipe", *start, *end, direction="down" if down > 0 else "up")


def finger_for_scroll(direction: str | None) -> Direction:
    """The way that the finger moves for a scroll of the content. To scroll down a page, the finger moves up."""
    if (finger := _OPPOSITES.get((direction or "").lower())) is None:
        raise unknown("scroll direction", direction)
    return finger
