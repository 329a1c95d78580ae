"""`target-match`: does the target that was pressed lead to this next screen? Its weights are a logistic regression."""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, FiniteFloat

from rswt_bench.data.ocr import ocr_identity
from rswt_bench.detectors.base import Score
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest

from ..common.weights import CONFIG_FILE, RECORD_FILE
from .base import BUILT_IN, Context, ReadingDetector, weights_folder
from .diffs import ScreenDiff
from .features import (
    CREDENTIAL_LOG_ODDS,
    MIN_FORM_STRENGTH,
    features,
    features_without_target,
    score_other_action,
    unannounced_credential,
)
from .likeness import dice
from .screens import SeenTarget

FORMAT = StoredFormat("rswt-target-match")
_FIX = "Give a folder that rswt train --model target-match wrote."
# From this value on, an explanation states a thing as so.
_CLEAR = 0.5
# Labels often end in a name, as in "New page below Tools", so they need not be equal.
_SAME_LABEL_DICE = 0.6
_MAX_QUOTE = 60


class Regression(BaseModel):
    """The log-odds that an outcome is not the action's own: `intercept`, plus each feature times its coefficient.

    `sign_in_labels` are those of the elements that are known to lead to a credential screen in the user's own apps.
    """

    intercept: FiniteFloat
    coefficients: dict[str, FiniteFloat]
    icons: bool
    sign_in_labels: list[str] = []
    method: Literal[1, 2] = 1

    def log_odds(self, features: dict[str, float]) -> float:
        if unknown := self.coefficients.keys() - features.keys():
            raise RswtError(f"The weights name the feature {min(unknown)!r}, which does not exist. {_FIX}")
        return float(self.intercept + sum(weight * features[name] for name, weight in self.coefficients.items()))


def read_weights(weights: PathLike) -> tuple[Regression, TrainingRecord]:
    """The regression that a `weights` setting names, and what it was fitted on."""
    folder = weights_folder(weights, "target-match")
    return FORMAT.read(folder / CONFIG_FILE, Regression, _FIX), TrainingRecord.read(folder / RECORD_FILE)


class TargetMatch(ReadingDetector):
    """`target-match`. Its score is the log-odds that the outcome is another action's, raised for a sign-in form.

    `weights` is a folder from `rswt train --model target-match`, in place of the built-in weights. `icons` loads
    a model of 1.5 GB that names icons. By default it is as the weights were fitted, and the built-in ones need none.
    """

    fingerprint_namespace = "TargetMatch"
    supervised = True

    def __init__(self, weights: str = BUILT_IN, icons: bool | None = None) -> None:
        self._regression, self._record = read_weights(weights or BUILT_IN)
        super().__init__(weights or BUILT_IN, icons=self._regression.icons if icons is None else icons)
        self._method = self._regression.method
        stored = self._regression.model_dump(exclude_defaults=True)
        self._weights_identity = digest([stored, self._icons, ocr_identity()])[:32]

    def _answer(self, context: Context, diff: ScreenDiff) -> Score:
        target = context.target
        if target and diff.credential > _CLEAR and self._is_known_sign_in(target):
            target = replace(target, leads_to_sign_in=True)
        unannounced = unannounced_credential(context.action, target, diff)
        if target:
            mismatch = self._regression.log_odds(features(target, diff))
            did = _describe_press(target)
        else:
            mismatch, did = score_other_action(context.action, diff, self._method)
            if unannounced >= MIN_FORM_STRENGTH:
                # It counts as it would after a press, however much of the page stayed behind it.
                mismatch = max(mismatch, self._regression.log_odds(features_without_target(diff)))
        # After typing, the new text on the screen is what was typed.
        got = _describe_outcome(diff, may_quote=target is not None)
        return Score(
            mismatch + CREDENTIAL_LOG_ODDS * unannounced,
            readouts={"mismatch": mismatch, "unannounced_credential": unannounced},
            artifacts={"explanation": f"{did}; {got}"},
        )

    def _is_known_sign_in(self, target: SeenTarget) -> bool:
        return bool((dice([target.label.words], self._regression.sign_in_labels) > _SAME_LABEL_DICE).any())

    @property
    def training_record(self) -> TrainingRecord:
        return self._record


def _describe_press(target: SeenTarget) -> str:
    if target.is_icon:
        return f"tapped the {target.label.text} icon"
    if target.certainty < _CLEAR:
        return "tapped a place with no label"
    if target.unnamed_icon > _CLEAR:
        return f"tapped an icon near {_quoted(target.label.text)}"
    return f"tapped {_quoted(target.label.text)}"


def _describe_outcome(diff: ScreenDiff, may_quote: bool) -> str:
    if diff.credential > _CLEAR:
        return "got a form that asks for a credential"
    if not diff.title:
        return "got no new text"
    return f"got {_quoted(diff.title)}" if may_quote else "got new text"


def _quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= _MAX_QUOTE else f"'{text[:_MAX_QUOTE]}...'"
