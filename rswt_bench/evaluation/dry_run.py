"""A dry run: what a run would send, and roughly what that would cost. Nothing is sent or written."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ..benchmark.items import SplitName
from ..detectors.base import RunContext
from ..detectors.cost import CostEstimate, dollars
from ..detectors.loading import AnyDetector
from ..utils.files import PathLike
from ..utils.markup import escape, table
from ..utils.parallel import prefetch_map
from ..utils.reporting import progress
from .evaluate import NamedDetector, Row, prepare_rows
from .score_cache import cached_input_keys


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
    _, rows = prepare_rows(named, bench, split, limit, with_stand_ins=False)
    # A context with `fresh` would make the detector archive its caches, so the results folder is left out instead.
    context = RunContext(results_dir=None if fresh else out.absolute())
    return [_preview(row, context) for row in rows.values()]


def _preview(row: Row, context: RunContext) -> Preview:
    loaded, estimator = row.loaded, row.loaded.detector.cost_estimator
    if not estimator:
        return Preview(row.name, requests=len(row.inputs))
    with loaded.running():
        keys = row.fit()
        cached = cached_input_keys(loaded, context, keys) if context.results_dir else set()
        left = [item for key, item in row.inputs.items() if key not in cached]
        transitions = progress(prefetch_map(row.benchmark.test.transition, left), row.name, len(left))
        with loaded.in_context(context):
            total = asdict(CostEstimate.total([estimator.estimate_cost(transition) for transition in transitions]))
    host, text = total.pop("host"), total.pop("text")
    return Preview(row.name, cached=len(row.inputs) - len(left), host=host or None, first_request=text or None, **total)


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
