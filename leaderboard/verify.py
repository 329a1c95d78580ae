"""Checking submitted results against labels that the submitter did not bring."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import parent_id
from rswt_bench.results.schema import NO_ANSWER, NOT_RUN, BenchmarkRecord, for_parent
from rswt_bench.utils.errors import RswtError

from .holdings import Found, Holdings

LIMITS = (
    "That shows that each figure follows from its item scores, on the right items. It cannot show that the named "
    "detector gave those scores, that it never saw the labels or the test screens, that this was its only run, or "
    "that its times and costs are true."
)
_SUMMARIES = ("summary", "metrics")
_FEWEST_DECIMALS = 3


def verify(holdings: Holdings, keys: Mapping[str, AnswerKey], only: str | None) -> None:
    """The official labels are pinned in the code, and every result has been held to them as it was read."""
    problems = [f"{path}: is not a result file. Remove it." for path in holdings.strangers]
    for found in holdings.results:
        if problem := next(_problems(found, keys, only), None):
            problems.append(f"{found.path}: {problem}")
    if problems:
        raise RswtError("\n".join(problems))


def _problems(found: Found, keys: Mapping[str, AnswerKey], only: str | None) -> Iterator[str]:
    result, benchmark, detector = found.result, found.result.benchmark, found.result.detector
    if only and only not in (benchmark.id, parent_id(benchmark.id)):
        yield f"is for the benchmark {benchmark.id}, not {only}. Run the detector on that one."
    key = keys.get(benchmark.id) or (only and keys[only])
    if not key and not benchmark.official:
        yield f"the benchmark {benchmark.id} is not known here. Give it with --bench, or keep its labels beside it."
    elif benchmark.official and benchmark.synthetic:
        yield "calls the paper's benchmark synthetic. Run rswt-eval again."
    missing = (
        benchmark.items
        - len(result.labels)
        + sum(result.failures.get(str(left.failure), 0) for left in (NOT_RUN, NO_ANSWER))
    )
    if missing or result.trial or result.stopped:
        yield f"is not a finished run: {missing:,} item(s) are missing. Run rswt-eval to its end, without --limit."
    if all(score is None for score in result.scores.values()):
        yield "has no score at all. Mend what failed, and run rswt-eval again."
    spent = [value for outcome in result.outcomes.values() for value in outcome.usage.values()]
    spent += [value for _, value in result.profile or () if isinstance(value, float)]
    if min(spent, default=0) < 0:
        yield "has a time, count or cost below 0. Run rswt-eval again."
    own = result if key and key.id == benchmark.id else for_parent(result)
    if key and not own.benchmark.has_labels_of(BenchmarkRecord.of(key)):
        yield f"its labels are not those of the benchmark {key.id}. Build that again, and run rswt-eval on it."
    stated = {
        "detector.name": detector.name.strip(),
        "detector.target": detector.target.strip(),
        "detector.provenance": any(value not in (None, "", [], {}) for value in detector.provenance.values()),
        "toolkit_version": "toolkit_version" in result.model_fields_set and result.toolkit_version.strip(),
    }
    for name in (name for name, value in stated.items() if not value):
        yield f"lacks its provenance: {name} is empty. Run rswt-eval again, which records it."
    for name, claim in found.claims.items():
        if name not in _SUMMARIES or not isinstance(claim, dict):
            yield f"holds {name!r}, which cannot be checked. Remove it."
        else:
            yield from _disagreements(name, claim, result.metrics)


def _disagreements(place: str, claim: Any, true: Any) -> Iterator[str]:
    """A metric may be claimed as its bare value. A rounded figure agrees if it was rounded rightly."""
    if isinstance(claim, dict) and isinstance(true, dict):
        for name, part in claim.items():
            yield from _disagreements(f"{place}.{name}", part, true.get(name))
    elif isinstance(true, dict):
        yield from _disagreements(place, claim, true.get("value"))
    elif isinstance(claim, list) and isinstance(true, list) and len(claim) == len(true):
        for part, its_truth in zip(claim, true, strict=True):
            yield from _disagreements(place, part, its_truth)
    elif claim != true and not (type(claim) in (int, float) and isinstance(true, float) and _rounds_to(true, claim)):
        yield f"its summary disagrees with its scores: {place} is {claim!r:.40}, and they give {true}. Remove it."


def _rounds_to(true: float, claimed: float) -> bool:
    exponent = Decimal(str(claimed)).as_tuple().exponent
    decimals = max(_FEWEST_DECIMALS, -exponent) if isinstance(exponent, int) else _FEWEST_DECIMALS
    return 0 <= claimed <= 1 and abs(true - claimed) <= 0.5 * 10.0**-decimals + 1e-9
