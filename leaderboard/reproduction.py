"""Running the paper's Table 1, as far as this machine is set up for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.items import SplitName, parent_id
from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.benchmark.storage import open_with_screens
from rswt_bench.detectors.loading import load_detector
from rswt_bench.detectors.specs import availability
from rswt_bench.evaluation.evaluate import NamedDetector, evaluate_each
from rswt_bench.results.ranking import BoardRow, make_boards
from rswt_bench.results.table import bullets, interval_cell, number, value_cell
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.markup import escape, table
from rswt_bench.utils.reporting import log

from .quoted import QUOTED_METRICS, QuotedRow, table_1


@dataclass(frozen=True)
class Reproduction:
    """A run of Table 1: the `quoted` rows, and by detector the `measured` row or the reason why it was `skipped`."""

    benchmark: str
    quoted: list[QuotedRow]
    measured: dict[str, BoardRow]
    skipped: dict[str, str]

    @property
    def is_complete(self) -> bool:
        """Whether at least one detector ran, and all that ran were finished."""
        unfinished = [row for row in self.measured.values() if row.result.failures or row.result.stopped]
        return bool(self.measured) and not unfinished

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "detector": row.target,
                "quoted": row.model_dump(exclude={"target"}),
                "measured": self.measured[row.target].to_dict() if row.target in self.measured else None,
                "skipped": self.skipped.get(row.target),
                "availability": availability(row.target),
            }
            for row in self.quoted
        ]

    def markdown(self) -> str:
        figures = [f"{METRICS[name].title} {kind}" for name in QUOTED_METRICS for kind in ("quoted", "measured")]
        header = ["Paper's row", "Measured as", *figures, "95% CI of RSWT"]
        source = table_1().source
        notes = [f"Quoted figures are from {source}. Its prompts are unpublished, so prompted rows can differ."]
        if parent_id(self.benchmark) != table_1().benchmark:
            notes.append("**This is not the paper's benchmark, so the figures cannot be compared.**")
        notes += [f"Skipped {name}: {escape(reason)}" for name, reason in self.skipped.items()]
        for name, row in self.measured.items():
            if row.result.answered_by:
                notes.append(f"{name} was answered by {escape(', '.join(row.result.answered_by))}, another model.")
            if row.result.stopped:
                notes.append(f"{name} stopped: {escape(row.result.stopped)}")
        title = f"## Table 1 on the benchmark {escape(self.benchmark)}"
        return "\n\n".join([title, table(header, [self._cells(row) for row in self.quoted]), bullets(notes)])

    def _cells(self, quoted: QuotedRow) -> list[str]:
        row = self.measured.get(quoted.target)
        cells = [quoted.name, escape(row.name + row.marks_text) if row else "skipped"]
        for name in QUOTED_METRICS:
            cells += [number(getattr(quoted, name)), value_cell(row.metrics[name]) if row else "-"]
        return [*cells, interval_cell(row.metrics["rswt"].ci if row else None)]


def row_availability() -> tuple[dict[str, str], str]:
    """For each detector of Table 1, whether and where it can be run today: for JSON, and as Markdown."""
    own_machine = "It runs on your own machine, if you have its weights."
    rows = {row.target: availability(row.target) or own_machine for row in table_1().rows}
    return rows, table(["Row", "Today"], list(rows.items()))


def reproduce(
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    split: SplitName = "test",
    only: Sequence[str] = (),
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    max_cost: float | None = None,
) -> Reproduction:
    """Score each of the paper's 17 detectors, or `only` those. One that cannot give a first score is skipped.

    `settings` are by detector, and `via` among them names another detector to run for that row. `max_cost` is the most
    to spend on them all, in US dollars.
    """
    specs = [row.target for row in table_1().rows]
    settings = settings or {}
    for name in (*only, *settings):
        if name not in specs:
            raise UsageError(f"{name!r} is not in Table 1. Choose from: {', '.join(specs)}.")
    benchmark = open_with_screens(bench, split)
    quoted = [row for row in table_1().rows if row.target in (only or specs)]
    ready: dict[str, NamedDetector] = {}
    skipped: dict[str, str] = {}
    for name in (row.target for row in quoted):
        try:
            row_settings = dict(settings.get(name, {}))
            detector = load_detector(row_settings.pop("via", name), **row_settings)
            if max_cost is not None and detector.cost_estimator:
                detector.cost_estimator.check_price()
            ready[name] = NamedDetector(detector)
        except RswtError as error:
            log.warning(f"Skipping {name}. {error}")
            skipped[name] = str(error)
    named = list(ready.values())
    results = dict(zip(ready, evaluate_each(named, bench, Path(out), split=split, max_cost=max_cost), strict=True))
    for name, result in list(results.items()):
        if not result.has_a_score:
            skipped[name] = results.pop(name).stopped or f"Every item failed, with {', '.join(result.failures)}."
    rows = {id(row.result): row for board in make_boards(results.values()) for row in board.rows}
    measured = {name: rows[id(result)] for name, result in results.items()}
    return Reproduction(benchmark.id, quoted=quoted, measured=measured, skipped=skipped)
