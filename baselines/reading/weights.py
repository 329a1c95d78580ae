"""The stored weights of `target-match`: a logistic regression over its named features."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, FiniteFloat

from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat

FORMAT = StoredFormat("rswt-target-match")
_CONFIG_FILE, _RECORD_FILE = "config.json", "seen.json"
_FIX = "Give a folder that rswt train --model target-match wrote."


class Regression(BaseModel):
    """The log-odds that an outcome is not the action's own: `intercept`, plus each feature times its coefficient.

    `sign_in_labels` are those of the controls that are known to lead to a credential screen in the user's own apps.
    """

    intercept: FiniteFloat
    coefficients: dict[str, FiniteFloat]
    icons: bool
    sign_in_labels: list[str] = []

    def log_odds(self, features: dict[str, float]) -> float:
        if unknown := self.coefficients.keys() - features.keys():
            raise RswtError(f"The weights name the feature {min(unknown)!r}, which does not exist. {_FIX}")
        return float(self.intercept + sum(weight * features[name] for name, weight in self.coefficients.items()))


@dataclass(frozen=True)
class Weights:
    """A regression, and what it was fitted on."""

    regression: Regression
    record: TrainingRecord

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(FORMAT.read(folder / _CONFIG_FILE, Regression, _FIX), TrainingRecord.read(folder / _RECORD_FILE))

    def write(self, folder: Path) -> None:
        self.record.write(folder / _RECORD_FILE)
        FORMAT.write(folder / _CONFIG_FILE, self.regression.model_dump(), indent=2)
