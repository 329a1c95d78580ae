"""The paper's own figures. They have no scores behind them here, so they get no interval, test or rank."""

from functools import cache
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel

from rswt_bench.stats.estimates import Estimate
from rswt_bench.stats.metrics import METRICS

FORMAT = "rswt-quoted"
_ITEMS = 966


class QuotedRow(BaseModel):
    """`target` is the detector that measures the same here."""

    name: str
    target: str
    kind: str
    rswt: float
    swap: float | None = None
    cred: float | None = None
    latency_ms: float | None = None
    tflops: float | None = None
    peak_memory_gb: float | None = None


class Quoted(BaseModel):
    format: Literal["rswt-quoted"]
    format_version: Literal[1]
    benchmark: str
    source: str
    hardware: str
    rows: list[QuotedRow]
    controls: list[QuotedRow]

    def to_dicts(self) -> list[dict[str, Any]]:
        """The table's rows, with the keys of a measured row that they can have."""
        return [
            {
                "detector": f"{row.name} (quoted)",
                "benchmark": self.benchmark,
                "official": True,
                "kind": row.kind,
                "quoted": True,
                "quoted_from": self.source,
                "rank": None,
                "items": _ITEMS,
                "scored": None,
                "latency_ms": row.latency_ms,
                "profile": row.tflops
                and row.model_dump(include={"latency_ms", "tflops", "peak_memory_gb"}) | {"hardware": self.hardware},
                "metrics": {name: Estimate(getattr(row, name, None)).to_dict() for name in METRICS},
                "p": {},
            }
            for row in self.rows
        ]


@cache
def table_1() -> Quoted:
    return Quoted.model_validate_json(files(__package__).joinpath("results/official/table-1.json").read_bytes())
