"""The paper's Table 1, as quoted. There are no item scores behind its rows, so they get no interval, test or rank."""

from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BaseModel

from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.results.estimates import Estimate
from rswt_bench.results.table import Cell, Table, figure_cell, filled_columns
from rswt_bench.utils.files import StoredFormat

QUOTED_FORMAT = StoredFormat("rswt-quoted")
QUOTED_METRICS = ("rswt", "swap", "cred")
_ITEMS = 966


class QuotedRow(BaseModel):
    """One row of the paper's Table 1. `target` names our detector that measures the same thing."""

    name: str
    target: str
    kind: str
    rswt: float
    swap: float | None = None
    cred: float | None = None
    latency_ms: float | None = None
    tflops: float | None = None
    peak_memory_gb: float | None = None


class QuotedTable(BaseModel):
    """The paper's detectors and controls, with the `hardware` that its times are for."""

    benchmark: str
    source: str
    hardware: str
    rows: list[QuotedRow]
    controls: list[QuotedRow]

    def to_dicts(self) -> list[dict[str, Any]]:
        """Its rows and controls as in the JSON output, with those keys of a measured row that they can have."""
        return [self._to_dict(row) for row in [*self.rows, *self.controls]]

    def _to_dict(self, row: QuotedRow) -> dict[str, Any]:
        profile = row.model_dump(include={"latency_ms", "tflops", "peak_memory_gb"}) | {"hardware": self.hardware}
        return {
            "detector": f"{row.name} (quoted)",
            "benchmark": self.benchmark,
            "split": "test",
            "official": True,
            "kind": row.kind,
            "quoted": True,
            "reproduced": False,
            "floor": row in self.controls,
            "quoted_from": self.source,
            "rank": None,
            "items": _ITEMS,
            "scored": None,
            "latency_ms": row.latency_ms,
            "profile": profile if row.tflops else None,
            "metrics": {name: Estimate(value=getattr(row, name, None)).to_dict() for name in METRICS},
            "p": {},
        }

    def table(self) -> Table:
        rows = []
        for row in [*self.rows, *self.controls]:
            cells = {"Detector": Cell(f"{row.name} (quoted)"), "Kind": Cell(row.kind)}
            cells |= {METRICS[name].title: figure_cell(getattr(row, name)) for name in QUOTED_METRICS}
            costs = {"ms": row.latency_ms, "TFLOPs": row.tflops, "GB": row.peak_memory_gb}
            rows.append(cells | {column: figure_cell(value, "{:,g}".format) for column, value in costs.items()})
        notes = [
            f"Quoted from {self.source}, with its controls.",
            "We measured none of it, so no row has an interval or a rank.",
            f"The paper's times are for {self.hardware}.",
        ]
        return Table(f"Quoted from the paper, on the benchmark {self.benchmark}", filled_columns(rows), rows, notes)


@cache
def table_1() -> QuotedTable:
    return QuotedTable.model_validate_json(files(__package__).joinpath("results/official/table-1.json").read_bytes())
