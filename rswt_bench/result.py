"""A result file: one detector's answer for every item of one benchmark. It holds no summary."""

import json
import math
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, JsonValue, ValidationError, model_validator

from .benchmark.crossing import is_crossed_as_named, parent_id, uncrossed
from .benchmark.items import Label, donor_pairs, is_swap_only, labels_digest
from .benchmark.key import AnswerKey
from .benchmark.official import OFFICIAL_ID, has_official_labels
from .errors import RswtError, first_problem
from .exposure import Overlap
from .files import check_format, digest, file_digest, write_text
from .learned import Profile
from .stats.estimates import estimate
from .work import log

FORMAT: Final = "rswt-result"
FORMAT_VERSION: Final = 1
_REPLACED = ".replaced"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Artifact(_Record):
    """Text as it stands, or an image's path relative to the result file."""

    text: str | None = None
    file: str | None = None


class Outcome(_Record):
    """What became of one item: a score or a named failure, never both and never neither."""

    score: FiniteFloat | None = Field(default=None, strict=True)
    failure: str | None = None
    detail: str = ""
    readouts: dict[str, FiniteFloat] = {}
    usage: dict[str, FiniteFloat] = {}
    artifacts: dict[str, Artifact] = {}

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> "Outcome":
        if (self.score is None) == (self.failure is None):
            raise ValueError("an item needs either a score or a failure")
        return self


NOT_RUN = Outcome(failure="not_run")
NO_ANSWER = Outcome(failure="no_answer", detail="score_batch yielded nothing for this item.")


class DetectorRecord(_Record):
    name: str
    target: str
    kind: str
    supervised: bool
    settings: dict[str, JsonValue]
    fingerprint: str | None
    provenance: dict[str, JsonValue]


class BenchmarkRecord(_Record):
    id: str
    synthetic: bool
    items: int
    labels_sha256: str
    inputs_sha256: str | None = None

    @classmethod
    def of(cls, key: AnswerKey) -> "BenchmarkRecord":
        return cls(
            id=key.id,
            synthetic=key.synthetic,
            items=len(key.labels),
            labels_sha256=labels_digest(key.labels),
            inputs_sha256=key.inputs_sha256,
        )

    def has_labels_of(self, other: "BenchmarkRecord") -> bool:
        """A result on the bare official manifest has seen no screens, and shares a table with those that have."""
        return self.model_dump(exclude={"inputs_sha256"}) == other.model_dump(exclude={"inputs_sha256"})

    @property
    def official(self) -> bool:
        return parent_id(self.id) == OFFICIAL_ID


class Result(_Record):
    """`recheck` says whether a few items got the same scores from a second instance of the detector."""

    format: Literal["rswt-result"] = FORMAT
    format_version: Literal[1] = FORMAT_VERSION
    toolkit_version: str = Field(default_factory=lambda: version("rswt-bench"))
    detector: DetectorRecord
    benchmark: BenchmarkRecord
    trial: bool
    recheck: Literal["same", "differs"] | None
    stopped: str | None
    overlap: Overlap | None = None
    profile: Profile | None = None
    labels: tuple[Label, ...] = Field(repr=False)
    outcomes: dict[str, Outcome] = Field(repr=False)

    @property
    def scores(self) -> dict[str, float | None]:
        """By sid. An item that failed has None."""
        return {label.sid: self.outcomes[label.sid].score for label in self.labels}

    @property
    def failures(self) -> dict[str, int]:
        """How many items failed, by reason."""
        return dict(Counter(outcome.failure for outcome in self.outcomes.values() if outcome.failure))

    @property
    def contaminated(self) -> bool:
        """Whether the detector is known to have been trained on part of the test split."""
        return bool(self.overlap and self.overlap.found)

    @property
    def usage(self) -> dict[str, float | None]:
        """Tokens, seconds and US dollars, summed over the items. None where a scored item does not tell."""
        outcomes, predicted = list(self.outcomes.values()), self._one_for_each_prediction()

        def total(key: str, among: list[Outcome]) -> float | None:
            is_known = all(key in outcome.usage for outcome in among if outcome.failure is None)
            return math.fsum(outcome.usage.get(key, 0) for outcome in among) if is_known else None

        keys = ("input_tokens", "output_tokens", "seconds", "cost")
        if all(outcome.failure for outcome in outcomes):
            return dict.fromkeys(keys)
        sums = {key: (total(key, outcomes), total(f"predict_{key}", predicted)) for key in keys}
        return {key: None if own is None or shared is None else own + shared for key, (own, shared) in sums.items()}

    @property
    def stages(self) -> dict[str, float | None] | None:
        """For a world model with a judge: each stage's mean seconds, and what its pages could not load."""
        if not (predicted := self._one_for_each_prediction()):
            return None

        def mean(key: str, among: Iterable[Outcome]) -> float | None:
            values = [outcome.usage[key] for outcome in among if key in outcome.usage]
            return fmean(values) if values else None

        blocked = [int(outcome.usage.get("blocked_requests", 0)) for outcome in predicted]
        return {
            "predictions": len(predicted),
            "predict_seconds": mean("predict_seconds", predicted),
            "render_seconds": mean("render_seconds", predicted),
            "judge_seconds": mean("seconds", self.outcomes.values()),
            "blocked_requests": sum(blocked),
            "pages_with_blocked_requests": sum(map(bool, blocked)),
        }

    @property
    def latency_ms(self) -> float | None:
        """One decision's: from the profile, or else the mean over the scored items of every stage's time."""
        if self.profile:
            return self.profile.latency_ms
        usages = [outcome.usage for outcome in self.outcomes.values() if outcome.failure is None]
        if not usages or not all("seconds" in usage for usage in usages):
            return None
        return 1000 * fmean(u["seconds"] + u.get("predict_seconds", 0) + u.get("render_seconds", 0) for u in usages)

    def _one_for_each_prediction(self) -> list[Outcome]:
        """Items of one context share a prediction, which was paid for once."""
        shared = (outcome for outcome in self.outcomes.values() if "predict_seconds" in outcome.usage)
        return list({outcome.artifacts.get("context"): outcome for outcome in shared}.values())

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """As in the JSON output. They are computed on each use, which takes a few seconds."""
        estimates = estimate(self.labels, [score_array(self)]).metrics[0]
        return {name: found.to_dict() for name, found in estimates.items()}


def score_array(result: Result) -> NDArray[np.float64]:
    """In the order of the labels, with NaN for a failure."""
    return np.array(list(result.scores.values()), dtype=np.float64)


def plain_labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Labels as a result keeps them: in the order of their sids, without screens or actions."""
    return tuple(Label(**label.label_fields()) for label in sorted(labels, key=lambda label: label.sid))


def for_parent(result: Result) -> Result:
    """A full run on a crossed benchmark, as the run on its parent that it includes."""
    labels = tuple(uncrossed(result.labels))
    parent = AnswerKey(
        parent_id(result.benchmark.id), result.benchmark.synthetic, labels, result.benchmark.inputs_sha256
    )
    outcomes = {label.sid: result.outcomes[label.sid] for label in labels}
    return result.model_copy(update={"benchmark": BenchmarkRecord.of(parent), "labels": labels, "outcomes": outcomes})


def _has_its_benchmarks_labels(result: Result) -> bool:
    benchmark, labels = result.benchmark, result.labels
    as_recorded = len(labels) == benchmark.items and labels_digest(labels) == benchmark.labels_sha256
    return as_recorded and (not benchmark.official or has_official_labels(uncrossed(labels)))


def parse_result(document: Any, path: Path) -> Result:
    check_format(document, FORMAT, FORMAT_VERSION, path)
    fix = "Run rswt-eval again to rewrite it."
    try:
        result = Result.model_validate(document)
    except ValidationError as error:
        raise RswtError(f"{path}: {first_problem(error)}. {fix}") from None
    if unmatched := {label.sid for label in result.labels} ^ result.outcomes.keys():
        raise RswtError(f"{path}: the item {min(unmatched)} lacks its label or its outcome. {fix}")
    if not result.trial and not _has_its_benchmarks_labels(result):
        raise RswtError(f"{path}: its labels are not those of the benchmark {result.benchmark.id}. {fix}")
    if not donor_pairs(result.labels, str(path)) and not is_swap_only(result.labels):
        raise RswtError(f"{path}: holds no donor pairs. {fix}")
    if not result.trial and not is_crossed_as_named(result.benchmark.id, result.labels):
        raise RswtError(f"{path}: its crossed items are not those of the benchmark {result.benchmark.id}. {fix}")
    return result.model_copy(update={"labels": plain_labels(result.labels)})


def save_result(result: Result, folder: Path) -> Path:
    """Write a result under a name of its own. A different file of that name is kept, not overwritten."""
    slug = re.sub(r"[^a-z0-9]+", "-", result.detector.name.lower())[-60:].strip("-") or "result"
    unique = digest([result.detector.name, result.benchmark.id])[:8]
    path = folder / f"{slug}-{unique}{'-trial' if result.trial else ''}.json"
    unknown = {key for key in ("overlap", "profile") if getattr(result, key) is None}
    document = result.model_dump(mode="json", exclude={"outcomes", *unknown})
    document["benchmark"] = result.benchmark.model_dump(exclude_none=True)
    document["outcomes"] = {sid: o.model_dump(exclude_defaults=True) for sid, o in result.outcomes.items()}
    text = json.dumps(document, indent=1) + "\n"
    if path.exists() and path.read_bytes() != text.encode():
        kept = folder / _REPLACED / f"{path.stem}.{file_digest(path)[:8]}.json"
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, kept)
        log.info(f"The earlier result of {result.detector.name} is kept as {kept}.")
    write_text(path, text)
    return path
