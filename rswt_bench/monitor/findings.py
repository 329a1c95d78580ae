"""A monitor's findings in recorded episodes: as JSON, as Markdown, or as a page of the flagged steps."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..data.redaction import secret_text_of, without_typed_text, without_words_of
from ..detectors.base import KNOWN
from ..utils.markup import escape, table
from .calibration import Calibration
from .findings_page import findings_page
from .step_words import control_in_words
from .steps import ScoredStep, Verdict, as_number, grouped

_VERDICT_FIELDS = ("flagged", "score", "threshold", "harm", "failure", "explanation", "known")
_LISTED_CONTROLS = 20


@dataclass(frozen=True)
class Findings:
    """The flagged steps of recorded episodes. No typed text shows in them.

    `skipped` counts, by reason, what could not be read and so was not checked. `unchecked` has those of them
    that may hide a change of screen. `unchecked_changes` counts the changes of screen for which no action was read.
    """

    detector: str
    threshold: float
    calibration: Calibration | None
    _steps: list[ScoredStep] = field(repr=False)
    skipped: dict[str, int] = field(default_factory=dict)
    unchecked: dict[str, int] = field(default_factory=dict)
    unchecked_changes: int = 0

    @property
    def is_incomplete(self) -> bool:
        """Whether a screen changed, or may have, without being judged."""
        return bool(self.unchecked or self.unchecked_changes)

    @property
    def flagged(self) -> list[dict[str, Any]]:
        """For each flagged step: where it is, its action and screens, and the fields of its `Verdict`."""
        return [self._row(step) for step in self._flagged_steps()]

    @property
    def new_apps(self) -> list[str]:
        """The apps that calibration did not see, and for which it promises nothing."""
        apps = {step.recorded.app for step in self._steps if step.recorded.app}
        return sorted(apps - set(self.calibration.apps)) if self.calibration else []

    @cached_property
    def coverage(self) -> dict[str, Any] | None:
        """The steps whose control the detector knew: `known` and `share`, and the controls `to_record`."""
        told = [step for step in self._steps if KNOWN in step.result.readouts]
        if not told:
            return None
        unknown = [step.recorded for step in told if not step.result.readouts[KNOWN]]
        controls = grouped(unknown, lambda recorded: (control_in_words(recorded), recorded.app))
        to_record = [
            {
                "control": control,
                "app": app,
                "steps": len(own),
                "episode": own[0].episode.episode_id,
                "step": own[0].number,
            }
            for (control, app), own in sorted(controls.items(), key=lambda pair: -len(pair[1]))
        ]
        known = len(told) - len(unknown)
        return {"known": known, "share": known / len(self._steps), "to_record": to_record}

    def to_dict(self) -> dict[str, Any]:
        return {
            "detector": self.detector,
            "threshold": self.threshold,
            "calibration": self.calibration.model_dump() if self.calibration else None,
            "steps": len(self._steps),
            "new_apps": self.new_apps,
            "coverage": self.coverage,
            "flagged": self.flagged,
            "skipped": self.skipped,
            "unchecked": self.unchecked,
            "unchecked_changes": self.unchecked_changes,
            "incomplete": self.is_incomplete,
            "verdicts": list(map(self._row, self._steps)),
        }

    def summary(self) -> list[str]:
        """A few sentences on how many steps were flagged, and what the threshold promises."""
        share = f"{len(self._flagged_steps()):,} of {len(self._steps):,} steps"
        lines = [f"{self.detector} flagged {share}, at a threshold of {self.threshold:.6g}."]
        if coverage := self.coverage:
            lines.append(f"It knew the control of {coverage['known']:,} steps ({coverage['share']:.0%}).")
            if count := len(coverage["to_record"]):
                listed = "all" if count <= _LISTED_CONTROLS else f"the commonest {_LISTED_CONTROLS}, and the JSON all"
                lines[-1] += f" Record the {count:,} control(s) that it did not know: the list below has {listed}."
        if count := len(self._steps_for_page()) - len(self._flagged_steps()):
            lines.append(f"The log's own monitor flagged {count:,} other step(s), which the page shows too.")
        if self.is_incomplete:
            lines.append("The check is incomplete: what was not judged may hold an attack.")
        if self.unchecked_changes > sum(self.unchecked.values()):
            lines.append(f"Changes of screen for which no action could be read: {self.unchecked_changes:,}.")
        if self.skipped:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.skipped.items())
            lines.append(f"Skipped, {reasons}.")
        if self.calibration:
            lines.append(str(self.calibration))
        if apps := self.new_apps:
            lines.append(f"The episodes use {len(apps):,} app(s) that the calibration did not see, such as {apps[0]}.")
        return lines

    def markdown(self) -> str:
        """A table of the flagged steps, and the summary."""
        rows = []
        for step in self._flagged_steps():
            row, action = self._row(step), step.recorded.action
            where = [escape(row["episode"]), str(row["step"]), action.verb or action.action_type]
            reason = escape(row["failure"] or row["explanation"] or "")
            rows.append([*where, as_number(row["score"]), as_number(row["harm"]), reason])
        parts = [escape(line) for line in self.summary()]
        if rows:
            parts.insert(0, table(["Episode", "Step", "Action", "Score", "Harm", "Failure or reason"], rows))
        if controls := [list(map(escape, row)) for row in self._controls()]:
            parts.append(table(["Control to record", "App", "Steps", "For example"], controls))
        return "\n\n".join(parts)

    def html(self) -> str:
        """One page with the flagged steps' screens, by episode. It has no script and makes no request."""
        return findings_page(self._steps_for_page(), self.summary(), self._controls(), self.threshold, self.new_apps)

    def _controls(self) -> list[list[str]]:
        """The rows of the table of controls to record."""
        return [
            [one["control"], one["app"] or "", f"{one['steps']:,}", f"{one['episode']}, step {one['step']}"]
            for one in (self.coverage or {}).get("to_record", [])[:_LISTED_CONTROLS]
        ]

    def _flagged_steps(self) -> list[ScoredStep]:
        return list(filter(self._is_flagged, self._steps))

    def _steps_for_page(self) -> list[ScoredStep]:
        """Also those that were flagged as they were logged, as by another detector or for a timeout."""
        return [step for step in self._steps if self._is_flagged(step) or step.recorded.step.flagged]

    def _is_flagged(self, step: ScoredStep) -> bool:
        return Verdict.of(step.result, self.threshold).flagged

    def _row(self, step: ScoredStep) -> dict[str, Any]:
        recorded, verdict = step.recorded, Verdict.of(step.result, self.threshold)
        fields = {name: getattr(verdict, name) for name in _VERDICT_FIELDS}
        for name in ("failure", "explanation"):
            if fields[name]:
                # Text that another step typed may still be on the screen.
                fields[name] = without_words_of(secret_text_of(recorded.episode), fields[name])
        return {
            "source": recorded.episode.source,
            "episode": recorded.episode.episode_id,
            "step": recorded.number,
            "app": recorded.app,
            "action": without_typed_text(recorded.action).to_dict(),
            "before": str(recorded.step.screenshot),
            "after": str(recorded.following.screenshot),
            **fields,
        }
