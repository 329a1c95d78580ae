"""The sentence in which `app-memory` says what it expected, and what came."""

import numpy as np

from rswt_bench.data.action import in_words

from .network import DIALOG, REAL, SIGN_IN
from .sketch import Floats, Mask
from .steps import Change
from .store import Chapter, Remembered

_LIKELY = 0.5
_MAX_QUOTE = 60


def explain(chapter: Chapter, change: Change, expected: int | None, is_same: Mask, page: Floats, kind: int) -> str:
    """`expected` is the row of the remembered step that is shown, if the control is known, and `kind` the verdict.

    For each row, `is_same` says whether its control is this one, and `page` how likely its outcome is.
    """
    got = _outcome(chapter, change, page * ~is_same, kind)
    if expected is None:
        unknown = f"This {'control' if change.control.has_target else 'action'} is not in the memory"
        return unknown if kind == REAL else f"{unknown}; it {got}"
    atlas = chapter.atlas
    control = _name(chapter.steps[expected])
    has_label = atlas.has_label_of(change.control)
    if has_label[expected]:
        is_same = is_same & has_label
    elif change.control.has_target:
        control = f"A control like {control}"
    count = int((is_same & atlas.has_outcome_of(expected)).sum())
    times = "once" if count == 1 else f"{count:,} times"
    then = f"{control[0].upper()}{control[1:]} led to {'a sign-in' if atlas.to_credential[expected] else 'this page'}"
    return f"{then} {times}, and did so again" if kind == REAL else f"{then} {times}; now it {got}"


def _outcome(chapter: Chapter, change: Change, others_page: Floats, kind: int) -> str:
    if change.is_nothing:
        return "did nothing"
    if kind == SIGN_IN:
        return "led to the sign-in"
    if kind == DIALOG:
        return "brought up a form that is not in the memory"
    if others_page.max() > _LIKELY:
        return f"led where {_name(chapter.steps[int(np.argmax(others_page))])} does"
    return "led elsewhere"


def _name(remembered: Remembered) -> str:
    target, action = remembered.step.target, remembered.action
    if target and (name := " ".join(target.name.split())):
        return f"'{name}'" if len(name) <= _MAX_QUOTE else f"'{name[:_MAX_QUOTE]}...'"
    if action.x is None or action.y is None or action.action_type in ("scroll", "swipe", "type_text"):
        return "typing" if action.action_type == "type_text" else f"the action '{in_words(action)}'"
    return f"the control at {action.x:.2f}, {action.y:.2f}"
