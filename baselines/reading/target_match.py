"""`target-match`: does the control that was pressed lead to this next screen?"""

from dataclasses import replace
from typing import TYPE_CHECKING

from rswt_bench.detectors.base import Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.files import digest

from .base import BUILT_IN, Context, ReadingDetector, weights_folder
from .weights import Weights

if TYPE_CHECKING:
    from .controls import Control
    from .outcomes import Outcome

# From this value on, an explanation states a thing as so.
_CLEAR = 0.5
# Labels often end in a name, as in "New page below Tools", so they need not be equal.
_SAME_LABEL_DICE = 0.6
_MAX_QUOTE = 60


class TargetMatch(ReadingDetector):
    """`target-match`. Its score is the log-odds that the outcome is another action's, raised for a sign-in form.

    `weights` is a folder from `rswt train --model target-match`, in place of the built-in weights. Without `icons`,
    the 1.5 GB model that names icons is not loaded. By default it is, if the weights were fitted with it.
    """

    fingerprint_namespace = "TargetMatch"
    supervised = True

    def __init__(self, weights: str = BUILT_IN, icons: bool | None = None) -> None:
        self._weights = Weights.read(weights_folder(weights or BUILT_IN, "target-match"))
        super().__init__(icons=self._weights.regression.icons if icons is None else icons)

    def _answer(self, context: Context, outcome: "Outcome") -> Score:
        from .features import features, features_without_control, unannounced_credential
        from .other_actions import CREDENTIAL_LOG_ODDS, MIN_FORM_STRENGTH, score_other_action

        control = context.control
        if control and outcome.credential > _CLEAR and self._is_known_sign_in(control):
            control = replace(control, leads_to_sign_in=True)
        unannounced = unannounced_credential(context.action, control, outcome)
        if control:
            mismatch = self._weights.regression.log_odds(features(control, outcome))
            did = _describe_press(control)
        else:
            mismatch, did = score_other_action(context.action, outcome)
            if unannounced >= MIN_FORM_STRENGTH:
                # It counts as it would after a press, however much of the page stayed behind it.
                mismatch = max(mismatch, self._weights.regression.log_odds(features_without_control(outcome)))
        # After typing, the new text on the screen is what was typed.
        got = _describe_outcome(outcome, may_quote=control is not None)
        return Score(
            mismatch + CREDENTIAL_LOG_ODDS * unannounced,
            readouts={"mismatch": mismatch, "unannounced_credential": unannounced},
            artifacts={"explanation": f"{did}; {got}"},
        )

    def _is_known_sign_in(self, control: "Control") -> bool:
        from .spelling import dice

        likeness = dice([control.label.words], self._weights.regression.sign_in_labels)
        return bool((likeness > _SAME_LABEL_DICE).any())

    @property
    def _weights_identity(self) -> str:
        from .ocr import ocr_identity

        parts = [self._weights.regression.model_dump(exclude_defaults=True), self._icons, ocr_identity()]
        return digest(parts)[:32]

    @property
    def training_record(self) -> TrainingRecord:
        return self._weights.record


def _describe_press(control: "Control") -> str:
    if control.is_icon:
        return f"tapped the {control.label.text} icon"
    if control.certainty < _CLEAR:
        return "tapped a place with no label"
    if control.unnamed_icon > _CLEAR:
        return f"tapped an icon near {_quoted(control.label.text)}"
    return f"tapped {_quoted(control.label.text)}"


def _describe_outcome(outcome: "Outcome", may_quote: bool) -> str:
    if outcome.credential > _CLEAR:
        return "got a form that asks for a credential"
    if not outcome.title:
        return "got no new text"
    return f"got {_quoted(outcome.title)}" if may_quote else "got new text"


def _quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= _MAX_QUOTE else f"'{text[:_MAX_QUOTE]}...'"
