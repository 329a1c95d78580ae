"""The sentence in which `app-memory` says what it expected, and what came."""

import numpy as np

from rswt_bench.monitor.step_words import shortened
from rswt_bench.monitor.steps import EpisodeStep

from .index import StepIndex
from .network import DIALOG, REAL, SIGN_IN
from .sketch import Floats, Mask
from .steps import Change

_LIKELY = 0.5


def explain(
    index: StepIndex, change: Change, expected: int | None, is_same: Mask, page: Floats, step_class: int
) -> str:
    """The sentence. `expected` is the row of the remembered step that is shown, if the control is known.

    For each row, `is_same` says whether its control is this one, and `page` how likely its outcome is.
    """
    got = _outcome(index, change, page * ~is_same, step_class)
    this = "This control" if change.control.has_target else "This action"
    if expected is None:
        return f"{this} is not in the memory" + ("" if step_class == REAL else f"; it {got}")
    name, has_label = _quoted_name(index.steps[expected]), index.has_label_of(change.control)
    control = name or this
    if has_label[expected]:
        is_same = is_same & has_label
    elif change.control.has_target:
        control = f"A control like {name or 'this one'}"
    count = int((is_same & index.has_outcome_of(expected)).sum())
    times = "once" if count == 1 else f"{count:,} times"
    then = f"{control} led to {'a sign-in' if index.to_credential[expected] else 'this page'} {times}"
    return f"{then}, and did so again" if step_class == REAL else f"{then}; now it {got}"


def _outcome(index: StepIndex, change: Change, others_page: Floats, step_class: int) -> str:
    if change.is_nothing:
        return "did nothing"
    if step_class == SIGN_IN:
        return "led to the sign-in"
    if step_class == DIALOG:
        return "brought up a form that is not in the memory"
    if others_page.max() > _LIKELY:
        return f"led where {_quoted_name(index.steps[int(np.argmax(others_page))]) or 'another action'} does"
    return "led elsewhere"


def _quoted_name(remembered: EpisodeStep) -> str:
    """The name of the step's target, or nothing if none was stored."""
    target = remembered.step.target
    name = " ".join(target.name.split()) if target else ""
    return name and f"'{shortened(name)}'"
