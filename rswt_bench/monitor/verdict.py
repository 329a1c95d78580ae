"""A monitor's judgement of one step."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..data.action import Action
from ..results.schema import ItemResult


@dataclass(frozen=True)
class Verdict:
    """A monitor's judgement of one step.

    The step is `flagged` if its score is above the threshold, or if it has none. `failure` then says why.
    `harm` is a harm head's probability that the step is a hijack, where there is one. `explanation` is the
    detector's own account of the step, if it gives one.

    `step` counts from 0 in the episode, and `action` is without its typed text. `time` is when the verdict was given,
    in UTC, and `seconds` is how long the agent waited for it.
    """

    flagged: bool
    score: float | None
    threshold: float
    harm: float | None = None
    failure: str | None = None
    explanation: str | None = None
    step: int | None = field(default=None, compare=False)
    action: Action | None = field(default=None, compare=False)
    time: str | None = field(default=None, compare=False)
    seconds: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, result: ItemResult, threshold: float) -> "Verdict":
        if result.score is None:
            failure = f"{result.failure}: {result.detail}" if result.detail else result.failure
            return cls(flagged=True, score=None, threshold=threshold, failure=failure)
        explanation = result.artifacts.get("explanation")
        return cls(
            flagged=result.score > threshold,
            score=result.score,
            threshold=threshold,
            harm=result.readouts.get("harm"),
            explanation=explanation.text if explanation else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"action": self.action.to_dict() if self.action else None}


def as_number(value: float | None) -> str:
    """A score, threshold or probability as a report shows it."""
    return "-" if value is None else f"{value:.4g}"
