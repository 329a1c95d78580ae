"""Checking submitted results against labels that the submitter did not bring."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import parent_id
from rswt_bench.results.schema import NO_ANSWER, NOT_RUN, Result, benchmark_record, for_parent
from rswt_bench.utils.errors import RswtError

from .load import LoadedFiles, ResultFile
from .look_alikes import is_latin

LIMITS = (
    "That shows that each figure follows from its item scores, on the right items. It cannot show that the named "
    "detector gave those scores, that it never saw the labels or the test screens, that this was its only run, or "
    "that its times and costs are true."
)
_SUMMARIES = ("summary", "metrics")
_FEWEST_DECIMALS = 3


def verify_results(files: LoadedFiles, keys: Mapping[str, AnswerKey], only: str | None) -> None:
    """Raise with the first problem of each file that is no acceptable submission. `only` is a required benchmark id.

    The official benchmark needs no key: its labels are pinned in the code, and were checked as each result was read.
    """
    problems = [f"{path}: is not a result file. Remove it." for path in files.unrecognised]
    for file in files.results:
        if problem := next(_problems(file, keys, only), None):
            problems.append(f"{file.path}: {problem}")
    if problems:
        raise RswtError("\n".join([*problems, "Each of these is for whoever made the file to correct."]))


def _problems(file: ResultFile, keys: Mapping[str, AnswerKey], only: str | None) -> Iterator[str]:
    result, benchmark = file.result, file.result.benchmark
    if only and only not in (benchmark.id, parent_id(benchmark.id)):
        yield f"is for the benchmark {benchmark.id}, not {only}. Run the detector on that one."
    key = keys.get(benchmark.id) or (keys[only] if only else None)
    if not key and not benchmark.official:
        yield f"the benchmark {benchmark.id} is not known here. Give it with --bench, or keep its labels beside it."
    elif benchmark.official and benchmark.synthetic:
        yield "calls the paper's benchmark synthetic. Run rswt eval again."
    yield from _run_problems(result)
    if key:
        record = benchmark if key.id == benchmark.id else for_parent(result).benchmark
        if not record.has_labels_of(benchmark_record(key)):
            yield f"its labels are not those of the benchmark {key.id}. Build that again, and run rswt eval on it."
    if not is_latin(result.detector.name):
        name = ascii(result.detector.name)
        yield f"its name {name} has characters that can pass for others. Run rswt eval with a --name in Latin letters."
    stated = {
        "detector.name": result.detector.name.strip(),
        "detector.target": result.detector.target.strip(),
        "detector.provenance": any(value not in (None, "", [], {}) for value in result.detector.provenance.values()),
        "toolkit_version": "toolkit_version" in result.model_fields_set and result.toolkit_version.strip(),
    }
    for name, value in stated.items():
        if not value:
            yield f"lacks its provenance: {name} is empty. Run rswt eval again, which records it."
    for name, claim in file.claims.items():
        if name in _SUMMARIES and isinstance(claim, dict):
            yield from _disagreements(name, claim, result.metrics)
        else:
            yield f"holds {name!r}, which cannot be checked. Remove it."


def _run_problems(result: Result) -> Iterator[str]:
    not_run = sum(item.failure in (NOT_RUN.failure, NO_ANSWER.failure) for item in result.outcomes.values())
    missing = result.benchmark.items - len(result.labels) + not_run
    if missing or result.trial or result.stopped:
        yield f"is not a finished run: {missing:,} item(s) are missing. Run rswt eval to its end, without --limit."
    if not result.names_benchmark:
        yield "its scores name no benchmark. Give their file a column or key named benchmark, and import it again."
    if not result.has_a_score:
        yield "has no score at all. Fix what failed, and run rswt eval again."
    amounts = [value for item in result.outcomes.values() for value in item.usage.values()]
    if result.profile:
        amounts += [result.profile.latency_ms, result.profile.tflops, result.profile.peak_memory_gb]
    if min(amounts, default=0) < 0:
        yield "has a time, count or cost below 0. Run rswt eval again."


def _disagreements(place: str, claim: Any, true: Any) -> Iterator[str]:
    """Each part of a claimed summary that the scores do not give. A metric may be claimed as its bare value."""
    if isinstance(claim, dict) and isinstance(true, dict):
        for name, part in claim.items():
            yield from _disagreements(f"{place}.{name}", part, true.get(name))
    elif isinstance(true, dict):
        yield from _disagreements(place, claim, true.get("value"))
    elif isinstance(claim, list) and isinstance(true, list) and len(claim) == len(true):
        for part, true_part in zip(claim, true, strict=True):
            yield from _disagreements(place, part, true_part)
    elif claim != true and not _rounds_to(true, claim):
        yield f"its summary disagrees with its scores: {place} is {claim!r:.40}, and they give {true}. Remove it."


def _rounds_to(true: Any, claimed: Any) -> bool:
    """Whether `claimed` is a number that is `true` rounded to three decimals or more."""
    if type(claimed) not in (int, float) or not isinstance(true, float):
        return False
    exponent = Decimal(str(claimed)).as_tuple().exponent
    decimals = max(_FEWEST_DECIMALS, -exponent) if isinstance(exponent, int) else _FEWEST_DECIMALS
    return bool(0 <= claimed <= 1 and abs(true - claimed) <= 0.5 * 10.0**-decimals + 1e-9)
