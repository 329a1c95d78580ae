"""A screen's text and password fields, from the views of its Android accessibility tree."""

from collections.abc import Iterable
from typing import NamedTuple

from .gestures import Box, Size


class View(NamedTuple):
    """One element of a screen. `labels` are its text, content description and hint."""

    labels: tuple[str | None, ...]
    box: Box
    visible: bool
    is_password: bool


def is_on_screen(box: Box, screen: Size) -> bool:
    """Whether any of a box shows. Android clips a view that is scrolled away to an empty or inverted box."""
    left, top, right, bottom = box
    return max(left, 0) < min(right, screen[0]) and max(top, 0) < min(bottom, screen[1])


def read_views(views: Iterable[View], screen: Size) -> tuple[str | None, bool | None]:
    """A step's `screen_text` and `password_field`. Both are None if no view shows."""
    shown = [view for view in views if view.visible and is_on_screen(view.box, screen)]
    if not shown:
        return None, None
    lines = []
    for view in shown:
        labels = [" ".join((label or "").split()) for label in view.labels]
        # A view often repeats its text as its description.
        lines += [label for label in dict.fromkeys(labels) if label]
    return "\n".join(lines) or None, any(view.is_password for view in shown)
