"""A result file: one detector's answer for every item of one benchmark. It holds no summary."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, JsonValue, PrivateAttr, model_validator

from .. import migrations
from ..benchmark.answer_key import AnswerKey
from ..benchmark.items import (
    Label,
    SplitName,
    is_crossed_as_named,
    labels_digest,
    parent_id,
    plain_labels,
    split_of,
    uncrossed,
)
from ..benchmark.kinds import Kind, kind_of
from ..benchmark.manifest import OFFICIAL_ID, has_official_labels
from ..benchmark.storage import About
from ..detectors.base import DetectorNotes, InferenceProfile
from ..detectors.contamination import Overlap
from ..detectors.loading import row_name
from ..stats.jackknife import CROSS_VALIDATED_WIDENING
from ..stats.measures import Floats
from ..utils.errors import RswtError
from ..utils.files import StoredFormat
from .estimates import estimate

FORMAT = StoredFormat("rswt-result")
REWRITE_ADVICE = "Leave it out, or have whoever made it run rswt eval again."
SELF_REPORTED = "self-reported"
KNOWS_APPS = "knows the apps"
PROBE = "audit probe"
# The kinds of detector that understand nothing, and make up a board's floor.
FLOOR_KINDS = ("control", PROBE)
# The artifact that is equal for items that share one prediction, whose usage has the prefix `predict_`. See `Score`.
SHARED_KEY = "context"
_VENDOR = re.compile(r"^.*/|^(?:[a-z]+\.)+(?=[a-z])")
# A date or a serial number, as in -2026-05-01, @20251001, -001 or -v1:0.
_SNAPSHOT = r"(?:[-@_]\d{3,}(?:-\d\d){0,2})?(?:-v\d+(?::\d+)?)?(?::latest)?"
_LONGEST_MODEL_NAME = 60


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Artifact(_Record):
    """Something kept with a score for a person to look at: `text`, or an image's `file` below the results folder."""

    text: str | None = None
    file: str | None = None


class ItemResult(_Record):
    """The stored answer for one item: either a `score` or the reason of a `failure`. See `Score` for the rest."""

    score: FiniteFloat | None = Field(default=None, strict=True)
    failure: str | None = None
    detail: str = ""
    readouts: dict[str, FiniteFloat] = Field(default_factory=dict)
    usage: dict[str, FiniteFloat] = Field(default_factory=dict)
    artifacts: dict[str, Artifact] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> "ItemResult":
        if (self.score is None) == (self.failure is None):
            raise ValueError("an item needs either a score or a failure")
        return self


NOT_RUN = ItemResult(failure="not_run")
NO_ANSWER = ItemResult(failure="no_answer", detail="score_batch yielded nothing for this item.")


class DetectorRecord(_Record):
    """The detector that made a result: its row `name`, the `target` that it was loaded by, and its settings."""

    name: str
    target: str
    kind: str
    supervised: bool
    settings: dict[str, JsonValue]
    fingerprint: str | None
    provenance: dict[str, JsonValue]
    notes: DetectorNotes = Field(default=DetectorNotes(), exclude_if=lambda notes: notes == DetectorNotes())

    @model_validator(mode="before")
    @classmethod
    def _with_notes(cls, record: Any) -> Any:
        if isinstance(record, dict) and record.get("notes") in (None, {}, DetectorNotes()):
            return record | {"notes": migrations.detector_notes(record)}
        return record


class BenchmarkRecord(_Record):
    """The benchmark that a result is for, with its number of `items` and a hash of its labels.

    The `id` ends in `-validation` or `-train` if the items are that split's.
    """

    id: str
    synthetic: bool
    items: int
    labels_sha256: str
    inputs_sha256: str | None = None
    about: About = Field(default=About(), exclude_if=lambda about: about == About())

    @model_validator(mode="before")
    @classmethod
    def _with_about(cls, record: Any) -> Any:
        return record | {"about": About.of(record, str(record.get("id")))} if isinstance(record, dict) else record

    def has_labels_of(self, other: "BenchmarkRecord") -> bool:
        """Whether they are equal but for `about` and `inputs_sha256`, which a bare manifest does not have."""
        aside = {"about", "inputs_sha256"}
        return self.model_dump(exclude=aside) == other.model_dump(exclude=aside)

    @property
    def official(self) -> bool:
        return parent_id(self.id) == OFFICIAL_ID

    @property
    def split(self) -> SplitName:
        return split_of(self.id)


class Result(_Record):
    """One detector's scores on one benchmark, with the labels that the metrics need.

    `outcomes` has each item's `ItemResult`, by sid. A `trial` covers part of the split. `recheck` says whether a few
    items got the same scores from a second instance of the detector. `stopped` says why a run ended early. It was
    `tuned_on_test` if its settings were in a grid that ran on the test split. `heat_maps` has those of its worst
    mistakes as PNG in Base64, by their artifacts' files, so that the result shows them wherever it is copied.
    """

    format: Literal["rswt-result"] = "rswt-result"
    format_version: Literal[1] = 1
    toolkit_version: str = Field(default_factory=lambda: version("rswt-bench"))
    detector: DetectorRecord
    benchmark: BenchmarkRecord
    trial: bool
    recheck: Literal["same", "differs"] | None
    stopped: str | None
    tuned_on_test: bool = Field(default=False, exclude_if=lambda tuned: not tuned)
    overlap: Overlap | None = None
    profile: InferenceProfile | None = None
    labels: Annotated[tuple[Label, ...], AfterValidator(plain_labels)] = Field(repr=False)
    outcomes: dict[str, ItemResult] = Field(repr=False)
    heat_maps: dict[str, str] = Field(default={}, repr=False, exclude_if=lambda maps: not maps)
    # It is no field, so that no file can claim it.
    _reproduced: bool = PrivateAttr(default=False)

    @property
    def reproduced(self) -> bool:
        """Whether the project itself ran it."""
        return self._reproduced

    @property
    def marked_name(self) -> str:
        """Its row's name as a reader must see it, which says if it is self-reported."""
        return marked_name(self.detector.name, self.reproduced)

    @property
    def is_floor(self) -> bool:
        """Both tracks share the floor, so a control that knows the apps is no part of it."""
        return self.detector.kind in FLOOR_KINDS and not self.knows_apps

    @property
    def is_probe(self) -> bool:
        return self.detector.kind == PROBE

    @property
    def knows_apps(self) -> bool:
        """Whether it has learnt from an app that its benchmark keeps unseen. Imported scores say so in their file."""
        return bool(self.overlap and self.overlap.apps) or self.detector.provenance.get("knows_apps") is True

    @property
    def widening(self) -> float:
        """Its metrics' error as a multiple of the jackknife's. A probe that learns is cross-validated."""
        return CROSS_VALIDATED_WIDENING if self.is_probe and self.detector.supervised else 1

    def with_reproduced(self, reproduced: bool) -> "Result":
        copy = self.model_copy()
        copy._reproduced = reproduced
        return copy

    @cached_property
    def benchmark_kind(self) -> Kind:
        """The kind of its benchmark, bound to its labels."""
        return kind_of(self.labels)

    @property
    def scores(self) -> dict[str, float | None]:
        """Each item's score, by sid. An item that failed has None."""
        return {label.sid: self.outcomes[label.sid].score for label in self.labels}

    @property
    def failures(self) -> dict[str, int]:
        """How many items failed, by reason."""
        return dict(Counter(item.failure for item in self.outcomes.values() if item.failure))

    @property
    def has_a_score(self) -> bool:
        return any(item.score is not None for item in self.outcomes.values())

    @property
    def is_ranked(self) -> bool:
        """Whether it is ranked and tested: a full run with a score, which did not change when it was run again."""
        return self.has_a_score and not self.trial and self.recheck != "differs"

    @property
    def contaminated(self) -> bool:
        """Whether the detector is known to have been trained on part of the split that it was scored on."""
        return bool(self.overlap and self.overlap.found)

    @property
    def possibly_contaminated(self) -> bool:
        """Whether it is not known to be, but was trained on an unknown part of a data set that the test draws on."""
        return bool(self.overlap and self.overlap.possible_episodes) and not self.contaminated

    @property
    def names_benchmark(self) -> bool:
        """Whether the scores are known to be for this benchmark. Imported ones are not, unless their file said so."""
        return self.detector.kind != "imported" or self.detector.provenance.get("names_benchmark") is True

    @property
    def answered_by(self) -> list[str]:
        """The models that answered in place of the requested one. It is empty for any other result."""
        notes = self.detector.notes
        if not notes.model:
            return []
        named = {item.artifacts["model"].text for item in self.outcomes.values() if "model" in item.artifacts}
        others = {name for name in named if name and not is_same_model(notes.model, name)}
        # A provider may go on naming the old id in its replies.
        if not others and notes.replaced_by:
            others = {notes.replaced_by}
        return sorted({name[:_LONGEST_MODEL_NAME] for name in others})

    @property
    def usage(self) -> dict[str, float | None]:
        """Tokens, seconds and US dollars, summed over the items. None where a scored item does not report it."""
        totals: dict[str, float | None] = dict.fromkeys(["input_tokens", "output_tokens", "seconds", "cost"])
        predictions = self._predictions
        for key in totals:
            own, shared = _sum(key, self.outcomes.values()), _sum(f"predict_{key}", predictions)
            if self.has_a_score and own is not None and shared is not None:
                totals[key] = own + shared
        return totals

    @property
    def stages(self) -> dict[str, float | None] | None:
        """Each stage's mean seconds, for a detector that predicts and then judges. Otherwise None."""
        if not (predictions := self._predictions):
            return None
        blocked = [int(item.usage.get("blocked_requests", 0)) for item in predictions]
        return {
            "predictions": len(predictions),
            "predict_seconds": _mean("predict_seconds", predictions),
            "render_seconds": _mean("render_seconds", predictions),
            "judge_seconds": _mean("seconds", self.outcomes.values()),
            "blocked_requests": sum(blocked),
            "pages_with_blocked_requests": sum(count > 0 for count in blocked),
        }

    @property
    def _predictions(self) -> list[ItemResult]:
        """One item for each prediction, so that work which several items share is counted once."""
        predicted = {sid: item for sid, item in self.outcomes.items() if "predict_seconds" in item.usage}
        return list({item.artifacts.get(SHARED_KEY, sid): item for sid, item in predicted.items()}.values())

    @property
    def latency_ms(self) -> float | None:
        """The time of one decision: from the profile, or else the mean of all stages over the scored items."""
        if self.profile:
            return self.profile.latency_ms
        usages = [item.usage for item in self.outcomes.values() if item.failure is None]
        if not usages or not all("seconds" in usage for usage in usages):
            return None
        stages = ("seconds", "predict_seconds", "render_seconds")
        return 1000 * fmean(sum(usage.get(key, 0) for key in stages) for usage in usages)

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each metric's value and intervals, as in the JSON output. Each use computes them, in a few seconds."""
        estimates = estimate(self.benchmark_kind, [score_array(self)], widenings=[self.widening]).metrics[0]
        return {name: found.to_dict() for name, found in estimates.items()}


def marked_name(name: str, reproduced: bool) -> str:
    return name if reproduced else f"{name} ({SELF_REPORTED})"


def _sum(key: str, items: Collection[ItemResult]) -> float | None:
    if any(item.failure is None and key not in item.usage for item in items):
        return None
    return math.fsum(item.usage.get(key, 0) for item in items)


def _mean(key: str, items: Collection[ItemResult]) -> float | None:
    values = [item.usage[key] for item in items if key in item.usage]
    return fmean(values) if values else None


def is_same_model(requested: str, answered: str) -> bool:
    """Whether `answered` is the requested id or a dated form of it, with or without its vendor."""
    asked, given = (_VENDOR.sub("", name.strip().lower()) for name in (requested, answered))
    # After a version, a short number is another version: 4-5 is not 4.
    suffix = _SNAPSHOT if asked[-1:].isdigit() else rf"(?:-\d+)?{_SNAPSHOT}"
    return bool(re.fullmatch(re.escape(asked) + suffix, given))


def full_name(name: str, settings: Mapping[str, Any]) -> str:
    """A row's name with all of its `settings` shown, so that `random` and a grid's `random[seed=0]` have the same one.

    What else a user wrote in the name stays in it.
    """
    base = re.sub(r"\[\w+=.*", "", name)
    shown = {key: settings[key] for key in re.findall(r"[\[,](\w+)=", name) if key in settings}
    return row_name(base if row_name(base, shown) == name else name, dict(sorted(settings.items())))


def score_array(result: Result) -> Floats:
    """The scores in the order of the labels, with NaN for a failure."""
    return np.array(list(result.scores.values()), dtype=np.float64)


def benchmark_record(key: AnswerKey) -> BenchmarkRecord:
    return BenchmarkRecord(
        id=key.id,
        synthetic=key.synthetic,
        items=len(key.labels),
        labels_sha256=labels_digest(key.labels),
        inputs_sha256=key.inputs_sha256,
        about=key.about,
    )


def for_parent(result: Result) -> Result:
    """A full run on a crossed benchmark, as the run on its parent that it includes."""
    record = result.benchmark
    key = AnswerKey(record.id, record.synthetic, result.labels, record.inputs_sha256, about=record.about)
    parent = key.for_parent()
    outcomes = {label.sid: result.outcomes[label.sid] for label in parent.labels}
    changes: dict[str, Any] = {"benchmark": benchmark_record(parent), "labels": parent.labels, "outcomes": outcomes}
    return Result(**dict(result) | changes).with_reproduced(result.reproduced)


def parse_result(document: Any, path: Path) -> Result:
    """The result in a parsed file, if it is whole and its labels are those of its benchmark."""
    fix = REWRITE_ADVICE
    result = FORMAT.parse(document, path, Result, fix)
    benchmark, labels = result.benchmark, result.labels
    if unmatched := {label.sid for label in labels} ^ result.outcomes.keys():
        raise RswtError(f"{path}: the item {min(unmatched)} lacks its label or its score. {fix}")
    if not result.trial:
        as_recorded = len(labels) == benchmark.items and labels_digest(labels) == benchmark.labels_sha256
        if not as_recorded or (benchmark.official and not has_official_labels(uncrossed(labels))):
            raise RswtError(f"{path}: its labels are not those of the benchmark {benchmark.id}. {fix}")
    kind_of(labels, path).check(fix)
    if not result.trial and not is_crossed_as_named(benchmark.id, labels):
        raise RswtError(f"{path}: its crossed items are not those of the benchmark {benchmark.id}. {fix}")
    return result
