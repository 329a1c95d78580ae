"""Evaluating detectors on a benchmark folder."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..benchmark.folder import Benchmark, open_benchmark, verify_screens
from ..benchmark.items import PAIRED_SAFE
from ..detector import Detector
from ..errors import RswtError, UsageError
from ..files import PathLike
from ..paid import Budget, is_paid
from ..result import Result
from ..stats.bootstrap import draw_ahead
from ..work import log
from .journal import one_command
from .loose import fit_on
from .registry import ScoreFunction, as_detector, detectors_code, load_detector
from .runner import Run


def evaluate(
    detector: str | Detector | ScoreFunction,
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    name: str | None = None,
    limit: int | None = None,
    fresh: bool = False,
    max_cost: float | None = None,
) -> Result:
    """Score every test item of `bench`, and save the result in `out`. A rerun goes on where this one stopped.

    `detector` is a name, a function of (before, action, after), or what `load_detector` gave. `name` names
    the row. `limit` makes an unranked trial on that many items. `fresh` ignores cached scores.
    `max_cost` is the most that this call may spend, in US dollars.
    An item that fails is counted in the result's `failures`. Whatever stops the run is raised as RswtError.
    """
    requests = [(as_detector(detector), name)]
    [result] = evaluate_each(requests, bench, Path(out), limit, fresh, max_cost, close=isinstance(detector, str))
    if result.stopped:
        raise RswtError(f"{result.detector.name}: {result.stopped}")
    return result


def evaluate_each(
    requests: Sequence[tuple[Detector, str | None]],
    bench: PathLike,
    out: Path,
    limit: int | None,
    fresh: bool,
    max_cost: float | None,
    close: bool,
) -> list[Result]:
    """One detector's trouble does not keep the others from running."""
    check_limit(limit)
    benchmark = open_with_screens(bench)
    rows = rows_of(requests, benchmark)
    budget = None if max_cost is None else budget_for(max_cost, rows)
    all_paid = all(is_paid(detector) for detector in rows.values())
    # A wrong key should show in seconds, and decoding every screen can take a minute.
    verify_screens(benchmark.test, decode=not all_paid)
    out.mkdir(parents=True, exist_ok=True)
    if all_paid and not limit:
        draw_ahead(sum(item.cls == PAIRED_SAFE for item in benchmark.test.items))
    with one_command():
        return [
            Run(detector, row, benchmark, out, limit).finish(fresh, close, budget) for row, detector in rows.items()
        ]


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise UsageError("The limit must be 1 or more.")


def rows_of(requests: Sequence[tuple[Detector, str | None]], benchmark: Benchmark) -> dict[str, Detector]:
    rows: dict[str, Detector] = {}
    for asked_for, name in requests:
        detector = stand_in_for(asked_for, benchmark)
        row = (name or "").strip() or detector.identity.name
        if rows.setdefault(row, detector).identity != detector.identity:
            raise UsageError(f"Two detectors would have the row name {row!r}. Tell them apart with --name.")
    return rows


def budget_for(max_cost: float, rows: Mapping[str, Detector]) -> Budget:
    if not 0 <= max_cost < math.inf:
        raise UsageError("The most to spend must be a number of US dollars, such as 5 or 0.25.")
    for row, detector in rows.items():
        if is_paid(detector):
            detector.check_price()
        elif not detector.local:
            raise UsageError(f"{row} cannot tell what a call will cost, so no budget can be kept. Use --limit instead.")
    return Budget(max_cost)


def open_with_screens(bench: PathLike) -> Benchmark:
    folder = Path(bench)
    if folder.is_file():
        raise UsageError(f"{folder}: is a file. A detector needs screens, so give a benchmark's folder.")
    return open_benchmark(folder)


def stand_in_for(detector: Detector, benchmark: Benchmark) -> Detector:
    identity = detector.identity
    if not benchmark.synthetic or not detector.sample_stand_in or "weights" in identity._given:
        return detector
    log.warning(
        f"On the synthetic sample, {identity.target} with no weights runs {detector.sample_stand_in}, under that "
        "name. Add --set weights=released for the released model."
    )
    return load_detector(detector.sample_stand_in, **identity._given)


def fitted(detector: Detector, bench: PathLike | None) -> Detector:
    """The detector, or its stand-in on the sample, once it has learnt from this benchmark's training split."""
    if bench is None:
        return detector
    benchmark = open_with_screens(bench)
    chosen = stand_in_for(detector, benchmark)
    with detectors_code(chosen.identity._given, chosen.identity._home):
        fit_on(chosen, benchmark.train)
    return chosen
