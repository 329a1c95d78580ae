"""A result's totals of tokens, time and cost, from the `usage` of its items.

An item's usage may have `input_tokens`, `output_tokens`, `seconds` and `cost`. A detector that predicts once for each
context, and shares the prediction among that context's items, reports the shared work apart: under the same keys with
the prefix `predict_`, with any `render_seconds` and `blocked_requests`, and with a text artifact `context` that is
equal for the items that share it. Shared work is counted once.
"""

import math
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Protocol

QUANTITIES = ("input_tokens", "output_tokens", "seconds", "cost")
_SHARED_PREFIX = "predict_"
_SHARED_KEY = "context"
_STAGE_TIMES = ("seconds", "predict_seconds", "render_seconds")


class _Item(Protocol):
    @property
    def failure(self) -> str | None: ...
    @property
    def usage(self) -> Mapping[str, float]: ...
    @property
    def artifacts(self) -> Mapping[str, object]: ...


def total_usage(items: Collection[_Item]) -> dict[str, float | None]:
    """The sum of each quantity, or None where a scored item does not report it."""
    totals: dict[str, float | None] = dict.fromkeys(QUANTITIES)
    if all(item.failure for item in items):
        return totals
    predictions = _one_for_each_prediction(items)
    for key in QUANTITIES:
        own, shared = _sum(key, items), _sum(_SHARED_PREFIX + key, predictions)
        if own is not None and shared is not None:
            totals[key] = own + shared
    return totals


def stage_usage(items: Collection[_Item]) -> dict[str, float | None] | None:
    """Each stage's mean seconds, and the requests that rendering blocked. None for a detector with no shared work."""
    if not (predictions := _one_for_each_prediction(items)):
        return None
    blocked = [int(item.usage.get("blocked_requests", 0)) for item in predictions]
    return {
        "predictions": len(predictions),
        "predict_seconds": _mean("predict_seconds", predictions),
        "render_seconds": _mean("render_seconds", predictions),
        "judge_seconds": _mean("seconds", items),
        "blocked_requests": sum(blocked),
        "pages_with_blocked_requests": sum(count > 0 for count in blocked),
    }


def mean_latency_ms(items: Collection[_Item]) -> float | None:
    """The mean time of all stages of a scored item, or None if one does not report its time."""
    scored = [item for item in items if item.failure is None]
    if not scored or not all("seconds" in item.usage for item in scored):
        return None
    return 1000 * fmean(sum(item.usage.get(key, 0) for key in _STAGE_TIMES) for item in scored)


def _one_for_each_prediction(items: Collection[_Item]) -> list[_Item]:
    by_context = {item.artifacts.get(_SHARED_KEY): item for item in items if "predict_seconds" in item.usage}
    return list(by_context.values())


def _sum(key: str, items: Collection[_Item]) -> float | None:
    if any(item.failure is None and key not in item.usage for item in items):
        return None
    return math.fsum(item.usage.get(key, 0) for item in items)


def _mean(key: str, items: Collection[_Item]) -> float | None:
    values = [item.usage[key] for item in items if key in item.usage]
    return fmean(values) if values else None
