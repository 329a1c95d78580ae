"""A dry run: what a run would send, and roughly what that would cost. Nothing is sent or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..benchmark.items import SplitName
from ..detectors.base import RunContext
from ..detectors.cost import CostEstimate, dollars
from ..detectors.loading import AnyDetector, LoadedDetector
from ..utils.files import PathLike
from ..utils.markup import escape, table
from ..utils.parallel import prefetch_map
from ..utils.reporting import progress
from .evaluate import NamedDetector, items_in_scope, prepare_rows, shuffled_inputs
from .score_cache import RunScope, cache_keys, cached_input_keys


@dataclass(frozen=True)
class Preview:
    """What one detector would send: its `requests`, which leave out the `cached` items, with their tokens and cost.

    A figure that cannot be known is None. `first_request` is the text of the first request. Requests that are
    `in_flight` in a batch are not sent again, but count in the tokens and the cost.
    """

    detector: str
    requests: int
    cached: int | None = None
    host: str | None = None
    input_tokens: int | None = None
    max_output_tokens: int | None = None
    input_cost: float | None = None
    max_cost: float | None = None
    first_request: str | None = None
    in_flight: int = 0


def dry_run(
    detector: AnyDetector,
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    split: SplitName = "test",
    limit: int | None = None,
    fresh: bool = False,
) -> Preview:
    """What `evaluate` would send with the same arguments. It needs no key."""
    [preview] = preview_each([NamedDetector(detector)], bench, Path(out), split=split, limit=limit, fresh=fresh)
    return preview


def preview_each(
    named: Sequence[NamedDetector], bench: PathLike, out: Path, *, split: SplitName, limit: int | None, fresh: bool
) -> list[Preview]:
    # Choosing a stand-in can take a download.
    benchmark, rows, _ = prepare_rows(named, bench, split, limit, with_stand_ins=False)
    # A context with `fresh` would make the detector archive its caches, so the results folder is left out instead.
    context = RunContext(results_dir=None if fresh else out.absolute())
    return [_preview(loaded, RunScope(row, benchmark, limit), context) for row, loaded in rows.items()]


def _preview(loaded: LoadedDetector, scope: RunScope, context: RunContext) -> Preview:
    inputs = shuffled_inputs(items_in_scope(scope.benchmark, scope.limit))
    estimator = loaded.detector.cost_estimator
    if not estimator:
        return Preview(scope.row, requests=len(inputs))
    with loaded.running():
        loaded.fit(scope.benchmark.train)
        cached = cached_input_keys(loaded, context, cache_keys(loaded, scope)) if context.results_dir else set()
        left = [item for key, item in inputs.items() if loaded.entry_key(key, item.action) not in cached]
        transitions = progress(prefetch_map(scope.benchmark.test.transition, left), scope.row, len(left))
        with loaded.in_context(context):
            total = CostEstimate.total([estimator.estimate_cost(transition) for transition in transitions])
    return Preview(
        scope.row,
        requests=total.requests,
        cached=len(inputs) - len(left),
        host=total.host or None,
        input_tokens=total.input_tokens,
        max_output_tokens=total.max_output_tokens,
        input_cost=total.input_cost,
        max_cost=total.max_cost,
        first_request=total.text or None,
        in_flight=total.in_flight,
    )


def preview_text(previews: Sequence[Preview]) -> str:
    """The previews as a Markdown table, followed by each detector's first request."""
    header = ["Detector", "Host", "Requests", "Cached", "Input tokens", "Output cap", "Input cost", "Cost at the cap"]
    parts = ["## Dry run: nothing was sent", table(header, [_cells(preview) for preview in previews])]
    parts.append("Input tokens are an estimate. Output is paid for as it is used: try --limit 20 to see how much.")
    for preview in previews:
        if preview.in_flight:
            parts.append(f"The cost of {escape(preview.detector)} includes {preview.in_flight:,} requests in flight.")
        if preview.first_request:
            lines = "".join(f"\n    {line}".rstrip(" ") for line in preview.first_request.splitlines())
            parts.append(f"The first request of {escape(preview.detector)}:\n{lines}")
    return "\n\n".join(parts)


def _cells(preview: Preview) -> list[str]:
    counts = preview.requests, preview.cached, preview.input_tokens, preview.max_output_tokens
    return [
        escape(preview.detector),
        escape(preview.host or "-"),
        *("unknown" if count is None else f"{count:,}" for count in counts),
        dollars(preview.input_cost),
        dollars(preview.max_cost),
    ]
