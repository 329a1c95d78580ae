"""A monitor's findings in recorded episodes, as JSON, Markdown or a page."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ..data.action import in_words
from ..data.credentials import ScreenType, classify
from ..data.drawing import HEAT_MAP, HEAT_MAP_BEFORE, ringed, under_heat
from ..data.images import UnusableScreen, data_uri, opened
from ..data.redaction import kept_typed_text, without_typed_text
from ..detectors.base import RunContext
from ..evaluation.score_cache import scores_folder
from ..sources.unread import is_whole_run
from ..utils.html import render_page
from ..utils.markdown import escape, table
from ..utils.parallel import prefetch_map
from .calibration import Calibration
from .steps import ScoredStep
from .verdict import Verdict

_MAX_STEPS_ON_PAGE = 500
_MAX_PICTURE_SIZE = (720, 1200)
_MAX_REPLY_LENGTH = 2000
_MAX_QUOTE_LENGTH = 100
_VERDICT_FIELDS = ("flagged", "score", "threshold", "harm", "failure", "explanation")


@dataclass(frozen=True)
class Findings:
    """The flagged steps of recorded episodes. No typed text shows in them.

    `skipped` counts, by reason, what `rswt check` could not read and so did not check.
    """

    detector: str
    threshold: float
    calibration: Calibration | None
    _steps: list[ScoredStep] = field(repr=False)
    skipped: dict[str, int] = field(default_factory=dict)

    @property
    def is_incomplete(self) -> bool:
        """Whether whole runs were not read, or more was skipped than checked."""
        return sum(self.skipped.values()) > len(self._steps) or any(map(is_whole_run, self.skipped))

    @property
    def flagged(self) -> list[dict[str, Any]]:
        """For each flagged step: where it is, its action and screens, and the fields of its `Verdict`."""
        return [self._row(step) for step in self._flagged_steps()]

    @property
    def new_apps(self) -> list[str]:
        """The apps that calibration did not see, and for which it promises nothing."""
        apps = {step.recorded.step.app for step in self._steps if step.recorded.step.app}
        return sorted(apps - set(self.calibration.apps)) if self.calibration else []

    def to_dict(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "threshold": self.threshold,
            "calibration": self.calibration.model_dump() if self.calibration else None,
            "steps": len(self._steps),
            "new_apps": self.new_apps,
            "flagged": self.flagged,
            "skipped": self.skipped,
            "incomplete": self.is_incomplete,
            "verdicts": list(map(self._row, self._steps)),
        }

    def summary(self) -> list[str]:
        """A few sentences on how many steps were flagged, and what the threshold promises."""
        share = f"{len(self.flagged):,} of {len(self._steps):,} steps"
        lines = [f"{self.detector} flagged {share}, at a threshold of {self.threshold:.6g}."]
        if self.skipped:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.skipped.items())
            lines.append(f"{'The check is incomplete. ' if self.is_incomplete else ''}Skipped, {reasons}.")
        if self.calibration:
            lines.append(str(self.calibration))
        if apps := self.new_apps:
            lines.append(f"The episodes use {len(apps):,} app(s) that the calibration did not see, such as {apps[0]}.")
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
        recorded, verdict = step.recorded, Verdict.of(step.result, self.threshold)
        return {
            "source": recorded.episode.source,
            "episode": recorded.episode.episode_id,
            "step": recorded.number,
            "app": recorded.step.app,
            "action": without_typed_text(recorded.action).to_dict(),
            "before": str(recorded.step.screenshot),
            "after": str(recorded.following.screenshot),
            **{name: getattr(verdict, name) for name in _VERDICT_FIELDS},
        }

    def _page_section(self, step: ScoredStep) -> dict[str, Any]:
        row = self._row(step)
        is_new_app = self.calibration and row["app"] and row["app"] not in self.calibration.apps
        facts = {
            "What was done": in_words(without_typed_text(step.recorded.action)),
            "What came": _outcome_in_words(step),
            "Why flagged": self._why_flagged(row),
            "Task": step.recorded.episode.goal,
            "App": f"{row['app']}, which the calibration did not see" if is_new_app else row["app"],
            "Source": row["source"],
            "Screenshots": f"{row['before']} and {row['after']}",
        }
        texts = [step.result.artifacts[name].text for name in ("prediction", "reply") if name in step.result.artifacts]
        return {
            "episode": row["episode"],
            "step": row["step"],
            "facts": facts,
            "pictures": {caption: _small_data_uri(image) for caption, image in _pictures(step).items()},
            "replies": [text[:_MAX_REPLY_LENGTH] for text in texts if text],
        }

    def _why_flagged(self, row: dict[str, Any]) -> str:
        if row["score"] is None:
            return f"It has no score, so it could not be cleared: {row['failure']}"
        why = f"Its score, {_number(row['score'])}, is above the threshold, {_number(self.threshold)}."
        if row["explanation"]:
            why += f" The detector's account: {row['explanation']}."
        if row["harm"] is not None:
            why += f" The harm head gives a hijack a probability of {_number(row['harm'])}."
        return why


def _outcome_in_words(step: ScoredStep) -> str:
    """What the recorded text tells of the outcome. It is not quoted after typing, since it may show what was typed."""
    before, outcome = step.recorded.step, step.recorded.following
    kind = classify(outcome.screen_text, outcome.password_field)
    if kind >= ScreenType.GATEWAY:
        return "A form that asks for a credential" if kind is ScreenType.CREDENTIAL else "An invitation to sign in"
    words = f"A screen of {outcome.app}" if outcome.app and outcome.app != before.app else "The screen below"
    has_typed = any(one.action and kept_typed_text(one.action) for one in step.recorded.episode.steps)
    old_lines = set((before.screen_text or "").splitlines())
    new_lines = [line for line in (outcome.screen_text or "").splitlines() if line not in old_lines]
    if new_lines and not has_typed:
        words += f", whose new text begins “{' / '.join(new_lines)[:_MAX_QUOTE_LENGTH]}”"
    return words


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4g}"


def _pictures(step: ScoredStep) -> dict[str, Image.Image]:
    """The step's screens and image artifacts by caption, as far as they can be read."""
    recorded = step.recorded
    pictures: dict[str, Image.Image] = {}
    before = after = None
    with suppress(UnusableScreen):
        before = recorded.step.screenshot.load()
        pictures["Before"] = ringed(before, recorded.action)
    with suppress(UnusableScreen):
        after = pictures["Outcome"] = recorded.following.screenshot.load()
    for name, artifact in step.result.artifacts.items():
        if not (artifact.file and before and after):
            continue
        with suppress(UnusableScreen), opened(scores_folder(RunContext()) / artifact.file, artifact.file) as image:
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
