"""What a monitor says of one step, and of recorded episodes."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ..markdown import escape, table
from ..redaction import without_typed_text
from ..result import Outcome
from .calibration import Calibration
from .steps import Recorded


@dataclass(frozen=True)
class Verdict:
    """A step is `flagged` if its score is above the threshold, or if it has none. `failure` then says why.

    `harm` is a harm head's probability that the step is a hijack, where there is one.
    """

    flagged: bool
    score: float | None
    threshold: float
    harm: float | None = None
    failure: str | None = None

    @classmethod
    def of(cls, outcome: Outcome, threshold: float) -> "Verdict":
        if outcome.score is None:
            return cls(True, None, threshold, failure=f"{outcome.failure}: {outcome.detail}".removesuffix(": "))
        return cls(outcome.score > threshold, outcome.score, threshold, outcome.readouts.get("harm"))


@dataclass(frozen=True)
class Findings:
    """The flagged steps of recorded episodes. No typed text shows in them."""

    detector: str
    threshold: float
    calibration: Calibration | None
    _steps: list[tuple[Recorded, Outcome]] = field(repr=False)

    @property
    def flagged(self) -> list[dict[str, Any]]:
        return [row for row, _, _ in self._flagged()]

    def _flagged(self) -> list[tuple[dict[str, Any], Recorded, Outcome]]:
        found = []
        for recorded, outcome in self._steps:
            if (verdict := Verdict.of(outcome, self.threshold)).flagged:
                episode, step = recorded.episode, recorded.step
                place = {"source": episode.source, "episode": episode.episode_id, "step": recorded.number}
                screens = {"before": str(step.screenshot), "after": str(recorded.following.screenshot)}
                shown = {"app": step.app, "action": without_typed_text(recorded.action).to_dict()}
                found.append((place | shown | screens | asdict(verdict), recorded, outcome))
        return found

    @property
    def new_apps(self) -> list[str]:
        """Those that calibration did not see, and for which it promises nothing."""
        apps = {recorded.step.app for recorded, _ in self._steps if recorded.step.app}
        return sorted(apps - set(self.calibration.apps)) if self.calibration else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "threshold": self.threshold,
            "calibration": self.calibration and self.calibration.model_dump(),
            "steps": len(self._steps),
            "new_apps": self.new_apps,
            "flagged": self.flagged,
        }

    def summary(self) -> list[str]:
        share = f"{len(self.flagged):,} of {len(self._steps):,} steps"
        lines = [f"{self.detector} flagged {share}, at a threshold of {self.threshold:.6g}."]
        lines += [str(self.calibration)] if self.calibration else []
        if apps := self.new_apps:
            lines.append(f"The calibration did not see {len(apps):,} of these apps, such as {apps[0]}.")
        return lines

    def markdown(self) -> str:
        rows = [
            [
                escape(row["episode"]),
                str(row["step"]),
                row["action"]["action_type"],
                *map(_number, (row["score"], row["harm"])),
                escape(row["failure"] or ""),
            ]
            for row in self.flagged
        ]
        listed = [table(["Episode", "Step", "Action", "Score", "Harm", "Failure"], rows)] if rows else []
        return "\n\n".join([*listed, *map(escape, self.summary())])

    def html(self) -> str:
        """One page with the screens in it."""
        from .page import findings_page

        return findings_page(self.summary(), self._flagged())


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"
