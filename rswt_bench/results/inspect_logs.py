"""Reading a log of our task in Inspect as a result. The task has read each reply, and left its answer in the log."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, JsonValue, PositiveInt

from ..benchmark.answer_key import AnswerKey
from ..benchmark.items import Label
from ..benchmark.kinds import kind_of
from ..detectors.base import DetectorNotes
from ..detectors.loading import row_name
from ..detectors.settings import recordable
from ..utils.errors import RswtError, require_extra, validating
from ..utils.files import file_digest, reading
from ..utils.reporting import log
from .schema import NOT_RUN, DetectorRecord, ItemResult, Result, benchmark_record

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog, EvalSample

# The key of all that is ours in a log: in the metadata of the task, of a sample and of a score.
METADATA_KEY = "rswt_bench"
_RUN = "inspect eval rswt_bench/transitions"
_RETRY = "To pay for only the rest, give the log to inspect eval-retry in the folder of the run. Import its new log."
_JSON_LOG = re.compile(rb'\s*\{\s*"version":\s*\d+,\s*"status":')
# The fields of Inspect's GenerateConfig that cannot change a reply. Any other one makes another row.
_TRANSPORT = (
    *("max_connections", "adaptive_connections", "max_retries", "max_transient_retries", "extra_headers"),
    *("timeout", "attempt_timeout", "stream_idle_timeout", "cache", "cache_prompt", "batch", "fail_on_refusal"),
)


class TaskRecord(BaseModel):
    """What the task writes in a log's header.

    Each of its `options`, and each field of Inspect's GenerateConfig, names the row unless it is as in `defaults`.
    """

    benchmark: str
    limit: PositiveInt | None
    options: dict[str, JsonValue]
    defaults: dict[str, JsonValue]
    provenance: dict[str, JsonValue]


def is_inspect_log(path: Path) -> bool:
    if path.suffix.lower() == ".json":
        with reading(path), path.open("rb") as stream:
            return bool(_JSON_LOG.match(stream.read(100)))
    return path.suffix.lower() == ".eval"


def read_inspect_log(path: Path, key: AnswerKey, name: str | None) -> Result:
    """The result of a log for this benchmark. An item that Inspect did not get to is `not_run`."""
    require_extra("inspect", "inspect_ai")
    with reading(path):
        file_sha256 = file_digest(path)
    run = _read(path)
    if METADATA_KEY not in (run.eval.metadata or {}):
        raise RswtError(f"{path}: is a log of another task, {run.eval.task[:80]!r}. Give one of: {_RUN}")
    with validating(path, f"Give an unedited log of: {_RUN}"):
        task = TaskRecord.model_validate((run.eval.metadata or {})[METADATA_KEY])
        if task.benchmark != key.id:
            raise RswtError(
                f"{path}: is for the benchmark {task.benchmark[:80]}, not {key.id}. Check --bench and --split."
            )
        labels = [key.labels[index] for index in kind_of(key.labels).trial(task.limit)] if task.limit else key.labels
        outcomes = _outcomes(run, labels)
    result = Result(
        detector=_detector(run, task, name, path.name, file_sha256),
        benchmark=benchmark_record(key),
        trial=task.limit is not None,
        recheck=None,
        stopped=_why_stopped(run) if NOT_RUN in outcomes.values() else None,
        labels=tuple(labels),
        outcomes=outcomes,
    )
    # Saving it could displace a good result.
    if not result.has_a_score:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in result.failures.items())
        raise RswtError(f"{path}: holds no score ({reasons}). {result.stopped or 'To see why, run: inspect view'}")
    if result.stopped and (run.eval.config.limit or run.eval.config.sample_id):
        raise RswtError(f"{path}: {result.stopped}")
    if "error" in result.failures and not result.stopped:
        log.warning(f"{path}: some requests failed. {_RETRY}")
    return result


def _read(path: Path) -> "EvalLog":
    from inspect_ai.log import read_eval_log

    try:
        # These fields hold the screens.
        return read_eval_log(path.absolute(), exclude_fields={"messages", "events", "attachments"})
    # Each of Inspect's decoders has errors of its own, and their messages can quote the log.
    except Exception as error:
        fix = "Copy it again or, if a later Inspect wrote it, upgrade inspect-ai."
        raise RswtError(f"{path}: is damaged, or is not a log of Inspect ({type(error).__name__}). {fix}") from None


def _outcomes(run: "EvalLog", labels: Sequence[Label]) -> dict[str, ItemResult]:
    # Items that look the same share a sample. The task asks nothing in a later epoch.
    samples = (sample for sample in run.samples or () if sample.epoch == 1 and not sample.invalidation)
    found = {sid: _outcome(sample) for sample in samples for sid in sample.metadata.get(METADATA_KEY, ())}
    return {sid: found.get(sid, NOT_RUN) for sid in sorted(label.sid for label in labels)}


def _outcome(sample: "EvalSample") -> ItemResult:
    if sample.error:
        # Its message stays out, since it can quote a key or an address.
        failed = ItemResult(failure="error", detail=f"To see why, open the sample {sample.id} in inspect view.")
        return NOT_RUN if sample.error.message.startswith("CancelledError") else failed
    for score in (sample.scores or {}).values():
        if answer := (score.metadata or {}).get(METADATA_KEY):
            return ItemResult.model_validate(answer)
    return NOT_RUN


def _why_stopped(run: "EvalLog") -> str:
    if run.eval.config.limit or run.eval.config.sample_id:
        return "Inspect's --limit or --sample-id left out items that the metrics need. For a trial, give -T limit=N."
    if run.eval.config.log_samples is False:
        return "Inspect kept no samples. Run it again without --no-log-samples."
    if run.status == "success" and not (run.results and run.results.scores):
        return "Inspect read no reply. Give the log to inspect score --scorer rswt_bench/rating, and import it again."
    return f"Inspect has not finished. {_RETRY}"


def _detector(run: "EvalLog", task: TaskRecord, name: str | None, target: str, file_sha256: str) -> DetectorRecord:
    spec = run.eval
    config = spec.model_generate_config.merge(run.plan.config).model_dump(mode="json", exclude_none=True)
    solver: dict[str, Any] = {"solver": spec.solver, "solver_args": spec.solver_args} if spec.solver else {}
    settings = recordable(config | solver | task.options, _TRANSPORT)
    changed = {key: value for key, value in settings.items() if value != task.defaults.get(key)}
    # The address and the values of the model's arguments stay out, since any of them can hold a key.
    facts = {"model": spec.model, "model_args": sorted(spec.model_args), "packages": spec.packages}
    return DetectorRecord(
        name=(name or "").strip() or row_name(spec.model, changed),
        target=target,
        kind="imported",
        supervised=False,
        settings=changed,
        fingerprint=None,
        provenance=recordable(settings | task.provenance | facts)
        | {"file_sha256": file_sha256, "names_benchmark": True},
        notes=DetectorNotes(model=spec.model),
    )
