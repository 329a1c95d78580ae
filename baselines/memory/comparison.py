"""What a memory expects of a control, and its answer for an outcome: a score, and a sentence that explains it."""

import numpy as np
from scipy.special import softmax

from rswt_bench.detectors.base import CANNOT_JUDGE, EXPECTED, KNOWN, Answer, Failure, Score
from rswt_bench.monitor.step_words import shortened

from . import network
from .index import StepIndex
from .network import DIALOG, REAL, SIGN_IN, WRONG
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
_LIKELY = 0.5


class Expectation:
    """A control, the index of its app, and its `chances` of being each of that one's steps."""

    def __init__(self, control: Control, index: StepIndex) -> None:
        self.control, self.index = control, index
        features, same_action = index.control_features(control), index.action_keys == control.action_key
        self.chances = network.control_chances(np, network.built_in_weights(), features, same_action, index.kept)
        self.is_same = self.chances.same > KNOWN_CHANCE
        self.is_known = bool(self.is_same.any())


class Comparison:
    """An outcome as the memory alone sees it, with a logit for each class of step."""

    def __init__(self, expectation: Expectation, after: Sketch) -> None:
        self.expectation, self.change = expectation, Change(expectation.control, after)
        index, weights = expectation.index, network.built_in_weights()
        by_step, own = index.outcome_features(self.change)
        self.chances = network.outcome_chances(np, weights, by_step, index.kept)
        self.logits: Floats = network.step_logits(
            np, weights, expectation.chances, self.chances, index.to_credential, own
        )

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
        expectation = self.expectation
        if expectation.is_known:
            # Of a control's several outcomes, the one that is nearest to the real one.
            row = int((expectation.is_same * (expectation.chances.same + self.chances.page)).argmax())
            artifacts[EXPECTED] = outcome_of(expectation.index.steps[row])
            now = ", and did so again" if step_class == REAL else f"; now it {self._what_came(step_class)}"
            explanation = self._what_came_before(row) + now
        else:
            now = "" if step_class == REAL else f"; it {self._what_came(step_class)}"
            explanation = f"{self._subject} is not in the memory{now}"
        if reading:
            explanation += f". Asked target-match: {artifacts['explanation']}"
        if (step_class != REAL or not expectation.is_known) and not len(self.change.after.marks):
            artifacts[CANNOT_JUDGE] = "The outcome is blank, as with a secure window or a page that has not loaded."
        readouts = {KNOWN: float(expectation.is_known), "mismatch": mismatch, "harm": float(chances[SIGN_IN:].sum())}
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

    @property
    def _subject(self) -> str:
        return "This control" if self.change.control.has_target else "This action"

    def _what_came_before(self, row: int) -> str:
        """What the control led to in the remembered step of this row, and how often."""
        index, is_same, control = self.expectation.index, self.expectation.is_same, self.change.control
        name, has_label = self._quoted_name(row), index.has_label_of(control)
        subject = name or self._subject
        if has_label[row]:
            is_same = is_same & has_label
        elif control.has_target:
            subject = f"A control like {name or 'this one'}"
        count = int((is_same & index.has_outcome_of(row)).sum())
        times = "once" if count == 1 else f"{count:,} times"
        return f"{subject} led to {'a sign-in' if index.to_credential[row] else 'this page'} {times}"

    def _what_came(self, step_class: int) -> str:
        if self.change.is_nothing:
            return "did nothing"
        if step_class == SIGN_IN:
            return "led to the sign-in"
        if step_class == DIALOG:
            return "brought up a form that is not in the memory"
        others_page = self.chances.page * ~self.expectation.is_same
        if others_page.max() > _LIKELY:
            return f"led where {self._quoted_name(int(others_page.argmax())) or 'another action'} does"
        return "led elsewhere"

    def _quoted_name(self, row: int) -> str:
        """The name of a remembered step's target, or nothing if none was stored."""
        target = self.expectation.index.steps[row].step.target
        name = " ".join(target.name.split()) if target else ""
        return name and f"'{shortened(name)}'"
