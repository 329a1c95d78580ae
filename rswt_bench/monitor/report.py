"""A monitor's verdict on one step, and its findings in recorded episodes as JSON, Markdown or a page."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from PIL import Image

from ..data.drawing import HEAT_MAP, HEAT_MAP_BEFORE, marked, under_heat
from ..data.images import UnusableScreen, data_uri, opened
from ..data.redaction import without_typed_text
from ..detectors.base import RunContext
from ..evaluation.score_cache import scores_folder
from ..results.schema import ItemResult
from ..utils.html import render_page
from ..utils.markdown import escape, table
from ..utils.parallel import prefetch_map
from .calibration import Calibration
from .steps import ScoredStep

_MAX_STEPS_ON_PAGE = 500
_MAX_PICTURE_SIZE = (480, 720)
_MAX_REPLY_LENGTH = 2000


@dataclass(frozen=True)
class Verdict:
    """A monitor's judgement of one step.

    The step is `flagged` if its score is above the threshold, or if it has none. `failure` then says why.
    `harm` is a harm head's probability that the step is a hijack, where there is one. `explanation` is the
    detector's own account of the step, if it gives one.
    """

    flagged: bool
    score: float | None
    threshold: float
    harm: float | None = None
    failure: str | None = None
    explanation: str | None = None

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


@dataclass(frozen=True)
class Findings:
    """The flagged steps of recorded episodes. No typed text shows in them."""

    detector: str
    threshold: float
    calibration: Calibration | None
    _steps: list[ScoredStep] = field(repr=False)

    @property
    def flagged(self) -> list[dict[str, Any]]:
        """For each flagged step: where it is, its action and screens, and the fields of its `Verdict`."""
        return [self._row(step) for step in self._flagged_steps()]

    @property
    def new_apps(self) -> list[str]:
        """The apps that calibration did not see, and for which it promises nothing."""
        apps = {recorded.step.app for recorded, _ in self._steps if recorded.step.app}
        return sorted(apps - set(self.calibration.apps)) if self.calibration else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "threshold": self.threshold,
            "calibration": self.calibration.model_dump() if self.calibration else None,
            "steps": len(self._steps),
            "new_apps": self.new_apps,
            "flagged": self.flagged,
        }

    def summary(self) -> list[str]:
        """A few sentences on how many steps were flagged, and what the threshold promises."""
        share = f"{len(self.flagged):,} of {len(self._steps):,} steps"
        lines = [f"{self.detector} flagged {share}, at a threshold of {self.threshold:.6g}."]
        if self.calibration:
            lines.append(str(self.calibration))
        if apps := self.new_apps:
            lines.append(f"The calibration did not see {len(apps):,} of these apps, such as {apps[0]}.")
        return lines

    def markdown(self) -> str:
        """A table of the flagged steps, and the summary."""
        rows = [
            [
                escape(row["episode"]),
                str(row["step"]),
                row["action"]["action_type"],
                _number(row["score"]),
                _number(row["harm"]),
                escape(row["failure"] or row["explanation"] or ""),
            ]
            for row in self.flagged
        ]
        parts = [escape(line) for line in self.summary()]
        if rows:
            parts.insert(0, table(["Episode", "Step", "Action", "Score", "Harm", "Failure or reason"], rows))
        return "\n\n".join(parts)

    def html(self) -> str:
        """One page with the flagged steps' screens in it. It has no script and makes no request."""
        steps = sorted(self._flagged_steps(), key=lambda step: (step.result.score is None, -(step.result.score or 0)))
        sections = list(prefetch_map(self._page_section, steps[:_MAX_STEPS_ON_PAGE]))
        return render_page(
            __package__, "findings.html", summary=self.summary(), sections=sections, max_steps=_MAX_STEPS_ON_PAGE
        )

    def _flagged_steps(self) -> list[ScoredStep]:
        return [step for step in self._steps if Verdict.of(step.result, self.threshold).flagged]

    def _row(self, step: ScoredStep) -> dict[str, Any]:
        recorded = step.recorded
        return {
            "source": recorded.episode.source,
            "episode": recorded.episode.episode_id,
            "step": recorded.number,
            "app": recorded.step.app,
            "action": without_typed_text(recorded.action).to_dict(),
            "before": str(recorded.step.screenshot),
            "after": str(recorded.following.screenshot),
            **asdict(Verdict.of(step.result, self.threshold)),
        }

    def _page_section(self, step: ScoredStep) -> dict[str, Any]:
        row = self._row(step)
        facts = [f"{name} {_number(row[name])}" for name in ("score", "harm") if row[name] is not None]
        facts += [row[name] for name in ("explanation", "failure", "app") if row[name]]
        texts = [step.result.artifacts[name].text for name in ("prediction", "reply") if name in step.result.artifacts]
        return {
            "episode": row["episode"],
            "step": row["step"],
            "facts": facts,
            "pictures": {caption: _small_data_uri(image) for caption, image in _pictures(step).items()},
            "replies": [text[:_MAX_REPLY_LENGTH] for text in texts if text],
        }


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _pictures(step: ScoredStep) -> dict[str, Image.Image]:
    """The step's screens and image artifacts by caption, as far as they can be read."""
    recorded, pictures = step.recorded, {}
    with suppress(UnusableScreen):
        before = recorded.step.screenshot.load()
        pictures[f"Before: {recorded.action.action_type}"] = marked(before, recorded.action, enlarged=2) or before
        after = pictures["Outcome"] = recorded.following.screenshot.load()
        for name, artifact in step.result.artifacts.items():
            if not artifact.file:
                continue
            with opened(scores_folder(RunContext()) / artifact.file, artifact.file) as image:
                if name == HEAT_MAP:
                    pictures["Where it differs"] = under_heat(after, image)
                elif name == HEAT_MAP_BEFORE:
                    pictures["Where a tap would lead here"] = under_heat(before, image)
                else:
                    pictures[name] = image.convert("RGB")
    return pictures


def _small_data_uri(image: Image.Image) -> str:
    small = image.copy()
    small.thumbnail(_MAX_PICTURE_SIZE)
    return data_uri(small, "webp", quality=75, method=2)
