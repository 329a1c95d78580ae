"""The Inspect task `rswt_bench/transitions`: the judge's question and parser, with Inspect as the model's client."""

import math
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import numpy as np
from inspect_ai import Task, task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageUser, ContentImage, ContentText, GenerateConfig, ModelOutput, ResponseSchema
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import JSONSchema
from pydantic import PositiveInt, validate_call

from rswt_bench.benchmark.items import Item, SplitName
from rswt_bench.benchmark.storage import Benchmark, open_with_screens
from rswt_bench.data.images import data_uri
from rswt_bench.detectors.settings import Secrets, validating_settings
from rswt_bench.evaluation.decoded_screens import DecodedScreens
from rswt_bench.evaluation.evaluate import items_in_scope
from rswt_bench.evaluation.scoring import to_item_result
from rswt_bench.results.estimates import bare_estimate
from rswt_bench.results.inspect_logs import METADATA_KEY, TaskRecord
from rswt_bench.stats.jackknife import jackknife_interval
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, digest

from .messages import Reply
from .prompt import PROMPT_VERSION, RATING_TOKENS, as_json, fill_template, load_prompt
from .readouts import RATING_SCHEMA, as_answer, read_rating

# One request that a host rejects should not end a run, but a wrong key should.
_MOST_ERRORS = 20.0
_FAILURES = {"max_tokens": "truncated", "model_length": "truncated", "content_filter": "blocked"}


@task
def transitions(
    bench: PathLike = "bench",
    split: SplitName = "test",
    limit: int | None = None,
    marker: bool = False,
    schema: bool = True,
) -> Task:
    """Does the next screen follow from the action? `limit` makes a trial, and the rest are as for `rswt eval`."""
    try:
        with validating_settings("rswt_bench/transitions"):
            return _task(bench=str(bench), split=split, limit=limit, marker=marker, schema=schema)
    except RswtError as error:
        # Inspect prints any other error with a traceback.
        raise PrerequisiteError(str(error), markup=False) from None


@validate_call
def _task(*, bench: str, split: SplitName, limit: PositiveInt | None, marker: bool, schema: bool) -> Task:
    benchmark = _open(bench, split, limit)
    with closing(DecodedScreens(benchmark.test)) as screens:
        screens.verify(benchmark.test.items, decode=False)
    form = ResponseSchema(name="answer", json_schema=JSONSchema(**RATING_SCHEMA), strict=True)
    config = GenerateConfig(max_tokens=RATING_TOKENS, temperature=0, response_schema=form if schema else None)
    record = TaskRecord(
        benchmark=benchmark.id,
        limit=limit,
        options={"marker": marker, "schema": schema},
        defaults={"marker": False, "schema": True} | config.model_dump(exclude_none=True),
        provenance=dict(load_prompt().provenance),
    )
    samples = [
        Sample(
            id=sample_id,
            input=as_json(items[0].action),
            target="real" if items[0].is_real else "spliced",
            metadata={METADATA_KEY: [item.sid for item in items]},
        )
        for sample_id, items in _by_sample(benchmark).items()
    ]
    folder = str(benchmark.folder)
    return Task(
        dataset=MemoryDataset(samples, name=benchmark.id),
        setup=question(folder, split, marker),
        scorer=rating(),
        metrics=[ranking_metric(folder, split, limit)],
        config=config,
        fail_on_error=_MOST_ERRORS,
        version=PROMPT_VERSION,
        metadata={METADATA_KEY: record.model_dump()},
    )


def _open(bench: str, split: SplitName, limit: int | None = None) -> Benchmark:
    """The split as a benchmark, with only a trial's items if there is a `limit`."""
    benchmark = open_with_screens(bench, split)
    return replace(benchmark, test=replace(benchmark.test, items=tuple(items_in_scope(benchmark, limit))))


def _sample_id(benchmark: Benchmark, item: Item) -> str:
    """Inspect retries a run by these ids, so those of another benchmark must differ."""
    return digest([benchmark.id, item.input_key])[:16]


def _by_sample(benchmark: Benchmark) -> dict[str, list[Item]]:
    """The items of each sample, which look the same and are asked once. The order tells nothing of their classes."""
    items = defaultdict(list)
    for item in benchmark.test.items:
        items[_sample_id(benchmark, item)].append(item)
    return dict(sorted(items.items()))


@solver
def question(bench: str, split: SplitName, marker: bool) -> Solver:
    """Make the judge's question a sample's only message. Its screens are loaded no sooner, to save memory."""
    benchmark, prompt = _open(bench, split), load_prompt()
    items = _by_sample(benchmark)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        if state.epoch > 1:
            raise RswtError("An item has one score, so leave out --epochs. rswt eval --scores reads this log's first.")
        transition = benchmark.test.transition(items[str(state.sample_id)][0])
        parts = fill_template(*prompt.for_transition(transition, marker))
        content = [ContentText(text=p) if isinstance(p, str) else ContentImage(image=data_uri(p, "png")) for p in parts]
        state.messages = [ChatMessageUser(content=[*content])]
        return state

    return solve


@scorer(metrics=[])
def rating() -> Scorer:
    """The judge's score, from 0 (consistent) to 1. A reply that gives none is unscored."""

    async def score(state: TaskState, target: Target) -> Score:
        reply = _reply(state.output)
        item = to_item_result(as_answer(read_rating(reply), reply), Secrets({}))
        return Score(
            value=math.nan if item.score is None else item.score,
            reason=item.failure,
            explanation=item.detail or item.artifacts["reply"].text,
            metadata={METADATA_KEY: item.model_dump(exclude_defaults=True)},
        )

    return score


def _reply(output: ModelOutput) -> Reply:
    usage = {"seconds": output.time}
    if tokens := output.usage:
        # Inspect counts cached input apart, and some providers count thinking in the total alone.
        sent = tokens.input_tokens + (tokens.input_tokens_cache_read or 0) + (tokens.input_tokens_cache_write or 0)
        received = max(tokens.output_tokens, tokens.total_tokens - sent)
        usage |= {"input_tokens": sent, "output_tokens": received, "cost": tokens.total_cost}
    known = {name: value for name, value in usage.items() if value is not None}
    if output.empty:
        return Reply("", usage=known)
    is_refusal = any(isinstance(part, ContentText) and part.refusal for part in output.message.content)
    failure = "refused" if is_refusal else _FAILURES.get(output.stop_reason)
    return Reply(output.completion, failure, output.stop_reason, model=output.model, usage=known)


@metric(scores="unreduced")
def ranking_metric(bench: str, split: SplitName, limit: int | None) -> Metric:
    """The metric that ranks the benchmark. Where scores are missing, for whatever reason, it may have only bounds."""
    benchmark = _open(bench, split, limit)
    kind, ids = benchmark.test.kind, [_sample_id(benchmark, item) for item in benchmark.test.items]
    name = kind.ranking.name.lower().replace(" ", "_")

    def compute(scores: list[SampleScore]) -> dict[str, float | None]:
        by_id = {sample.sample_id: sample.score.as_float() for sample in scores}
        values = np.array([by_id.get(sample_id, math.nan) for sample_id in ids])
        found, missing = bare_estimate(kind.ranking_measure, values), int(np.isnan(values).sum())
        if found.value is None:
            return {name: math.nan, "missing": missing, "worst": found.worst, "best": found.best}
        low, high = jackknife_interval(kind.ranking_measure, values) or (None, None)
        return {name: found.value, "ci_low": low, "ci_high": high, "missing": missing}

    return compute
