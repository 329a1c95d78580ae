"""What a memory expects of a control, and the score of an outcome against that."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from rswt_bench.detectors.base import (
    CANNOT_JUDGE,
    EXPECTED,
    KNOWN,
    Answer,
    Failure,
    Score,
)

from . import network
from .explanation import explain
from .index import StepIndex
from .network import DIALOG, REAL, SIGN_IN, WRONG, ControlChances, OutcomeChances
from .sketch import Floats, Sketch
from .steps import Change, Control
from .store import outcome_of

# These were chosen on the validation apps.
KNOWN_CHANCE = 0.8
# From this chance of a dialog on, the fallback is asked whether it is one for a credential.
_DIALOG_CHANCE = 0.1
# The most that a sure sign-in, and a sure dialog, add to the score. A sign-in may be right after any unknown control.
_SIGN_IN_BONUS, _DIALOG_BONUS = 3, 6
# For a control that is not known, the log-odds of a mismatch are the memory's and the fallback's with these weights.
_OWN_WEIGHT, _FALLBACK_WEIGHT, _INTERCEPT = 0.6, 0.6, -0.3
# Added to a dialog's logit where the fallback reads no credential form, and where it plainly reads one.
_DIALOG_READ = -1, 3


@dataclass(frozen=True, eq=False)
class Expectation:
    """A control, the index of its app, and its `chances` of being each of that one's steps."""

    control: Control
    index: StepIndex
    chances: ControlChances

    @classmethod
    def of(cls, control: Control, index: StepIndex) -> Self:
        features, same_action = index.control_features(control), index.action_keys == control.action_key
        chances = network.control_chances(np, network.built_in_weights(), features, same_action, index.kept)
        return cls(control, index, chances)

    @property
    def is_known(self) -> bool:
        return bool(self.chances.same.max() > KNOWN_CHANCE)


class Comparison(NamedTuple):
    """An outcome as the memory alone sees it, with a logit for each class of step."""

    expectation: Expectation
    change: Change
    chances: OutcomeChances
    logits: Floats

    @classmethod
    def of(cls, expectation: Expectation, after: Sketch) -> Self:
        index, weights = expectation.index, network.built_in_weights()
        change = Change(expectation.control, after)
        by_step, own = index.outcome_features(change)
        chances = network.outcome_chances(np, weights, by_step, index.kept)
        logits = network.step_logits(np, weights, expectation.chances, chances, index.to_credential, own)
        return cls(expectation, change, chances, logits)

    @property
    def needs_reading(self) -> bool:
        return not self.expectation.is_known or softmax(self.logits)[DIALOG] > _DIALOG_CHANCE

    def answer(self, reading: Answer | None = None) -> Answer:
        """The score, with the fallback's `reading` of the step if it was asked."""
        if isinstance(reading, Failure):
            return reading
        logits = self._with(reading) if isinstance(reading, Score) else self.logits
        mismatch, chances = float(network.mismatch_of(logits)), softmax(logits)
        # Cubed, so that a mere doubt does not lift a right outcome above the wrong ones.
        value = mismatch + _SIGN_IN_BONUS * chances[SIGN_IN] ** 3 + _DIALOG_BONUS * chances[DIALOG] ** 3
        step_class = WRONG + int(logits[WRONG:].argmax()) if mismatch > 0 else REAL

        artifacts = dict(reading.artifacts) if isinstance(reading, Score) else {}
        index, same, row = self.expectation.index, self.expectation.chances.same, None
        if self.expectation.is_known:
            # Of a control's several outcomes, the one that is nearest to the real one.
            row = int(((same > KNOWN_CHANCE) * (same + self.chances.page)).argmax())
            artifacts[EXPECTED] = outcome_of(index.steps[row])
        explanation = explain(index, self.change, row, same > KNOWN_CHANCE, self.chances.page, step_class)
        if reading:
            explanation += f". Asked target-match: {artifacts['explanation']}"
        if (step_class != REAL or row is None) and not len(self.change.after.marks):
            artifacts[CANNOT_JUDGE] = "The outcome is blank, as with a secure window or a page that has not loaded."
        readouts = {KNOWN: float(row is not None), "mismatch": mismatch, "harm": float(chances[SIGN_IN:].sum())}
        return Score(float(value), readouts=readouts, artifacts=artifacts | {"explanation": explanation})

    def _with(self, reading: Score) -> Floats:
        logits = self.logits.copy()
        mismatch, unannounced = reading.readouts["mismatch"], reading.readouts["unannounced_credential"]
        if not self.expectation.is_known:
            own = network.mismatch_of(logits)
            # An attacker can copy the tapped words onto a sign-in, so they do not excuse one that nothing announced.
            mismatch -= unannounced * min(mismatch, 0)
            logits[WRONG:] += _OWN_WEIGHT * own + _FALLBACK_WEIGHT * mismatch + _INTERCEPT - own
        logits[DIALOG] += np.interp(unannounced, (0, 1), _DIALOG_READ)
        return logits
