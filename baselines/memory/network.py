"""The three small networks that weigh an index's features. They are the same for every app.

One gives the chance that a remembered control is this one, one that a remembered outcome is, and the last the step's
class. `xp` is NumPy, or PyTorch while scripts/fit-app-memory fits them, whose arrays have a batch in front.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

Array = Any
Weights = Mapping[str, Array]

WEIGHTS_FILE = Path(__file__).parent / "built_in" / "app-memory" / "networks.npz"
# The classes of step: the action's own outcome, another page, the app's sign-in, and a form that is drawn over a page.
REAL, WRONG, SIGN_IN, DIALOG = range(4)
STEP_TERMS = 11


class ControlChances(NamedTuple):
    """For each remembered step: that its control is the `same`, that it acts `alike`, and that it is an `other` one."""

    same: Array
    alike: Array
    other: Array


class OutcomeChances(NamedTuple):
    """For each remembered step: that its outcome is the same `page`, and one of the same `sort`."""

    page: Array
    sort: Array


@cache
def built_in_weights() -> Weights:
    with np.load(WEIGHTS_FILE) as stored:
        return dict(stored)


def control_chances(
    xp: ModuleType, weights: Weights, features: Array, same_action: Array, kept: Array
) -> ControlChances:
    chances = _sigmoid(xp, _layers(weights, "control", features)) * kept[..., None]
    return ControlChances(chances[..., 0] * same_action, chances[..., 1] * same_action, chances[..., 2])


def outcome_chances(xp: ModuleType, weights: Weights, features: Array, kept: Array) -> OutcomeChances:
    chances = _sigmoid(xp, _layers(weights, "outcome", features)) * kept[..., None]
    return OutcomeChances(chances[..., 0], chances[..., 1])


def step_logits(
    xp: ModuleType, weights: Weights, control: ControlChances, outcome: OutcomeChances, to_credential: Array, own: Array
) -> Array:
    """A logit for each class of step. Every term is a maximum over steps, so repeating a step changes little."""
    same, alike, other = control
    page, sort = outcome
    by_step = [same, alike, page, same * page, same * sort, alike * page, alike * sort, other * page]
    by_step += [chance * to_credential for chance in (page, same, alike)]
    best = xp.amax(xp.stack(by_step, -1), -2)
    return _layers(weights, "step", xp.concatenate([best, own], -1))


def mismatch_of(logits: Array) -> Array:
    """The log-odds that a step is not real."""
    return logsumexp(logits[..., WRONG:], axis=-1) - logits[..., REAL]


def _layers(weights: Weights, name: str, features: Array) -> Array:
    hidden = ((features - weights[f"{name}.mean"]) / weights[f"{name}.scale"]) @ weights[f"{name}.first"]
    return (hidden + weights[f"{name}.first_bias"]).clip(0) @ weights[f"{name}.second"] + weights[f"{name}.second_bias"]


def _sigmoid(xp: ModuleType, logits: Array) -> Array:
    return (xp.tanh(logits / 2) + 1) / 2
