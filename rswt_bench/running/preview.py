"""A dry run: what a run would send, and roughly what that would cost. Nothing is sent or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..benchmark.folder import Benchmark
from ..detector import Detector
from ..files import PathLike
from ..markdown import escape, table
from ..paid import Quote, dollars, is_paid
from ..work import map_ahead, progress
from .evaluation import check_limit, open_with_screens, rows_of
from .journal import scored_keys
from .order import shuffled_inputs, trial_items
from .registry import ScoreFunction, as_detector, detectors_code
from .runner import paid_cache_key


@dataclass(frozen=True)
class Preview:
    """`requests` leaves out what is `cached`. A figure that cannot be known is None."""

    detector: str
    requests: int
    cached: int | None = None
    host: str | None = None
    input_tokens: int | None = None
    max_output_tokens: int | None = None
    input_cost: float | None = None
    max_cost: float | None = None
    first_request: str | None = None


def dry_run(
    detector: str | Detector | ScoreFunction,
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    limit: int | None = None,
    fresh: bool = False,
) -> Preview:
    """What `evaluate` would send with the same arguments. It needs no key."""
    [preview] = preview_each([(as_detector(detector), None)], bench, Path(out), limit, fresh)
    return preview


def preview_each(
    requests: Sequence[tuple[Detector, str | None]], bench: PathLike, out: Path, limit: int | None, fresh: bool
) -> list[Preview]:
    check_limit(limit)
    benchmark = open_with_screens(bench)
    rows = rows_of(requests, benchmark)
    return [_preview(detector, row, benchmark, None if fresh else out, limit) for row, detector in rows.items()]


def _preview(detector: Detector, row: str, benchmark: Benchmark, out: Path | None, limit: int | None) -> Preview:
    test = benchmark.test
    inputs = shuffled_inputs(trial_items(test.items, limit) if limit else test.items)
    if not is_paid(detector):
        return Preview(row, len(inputs))
    with detectors_code(detector.identity._given, detector.identity._home):
        detector.fit(benchmark.train)
        done = scored_keys(out, paid_cache_key(detector)) if out else set()
        left = [item for key, item in inputs.items() if key not in done]
        detector.keep_work_in(out and out / ".cache", False)
        quotes = list(map(detector.quote, progress(map_ahead(test.transition, left), row, len(left))))
        detector.keep_work_in(None, False)
    whole = Quote.of_all(quotes)
    figures = whole.input_tokens, whole.max_output_tokens, whole.input_cost, whole.max_cost
    return Preview(row, whole.requests, len(inputs) - len(left), whole.host or None, *figures, whole.text or None)


def preview_text(previews: Sequence[Preview]) -> str:
    header = ["Detector", "Host", "Requests", "Cached", "Input tokens", "Output cap", "Input cost", "Cost at the cap"]
    parts = ["## Dry run: nothing was sent", table(header, list(map(_cells, previews)))]
    parts.append("Input tokens are an estimate. Output is paid for as it is used: try --limit 20 to see how much.")
    for preview in previews:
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
