"""Every row as a line of CSV, with each number in full and no text that a spreadsheet would run."""

import csv
from collections.abc import Iterable, Mapping
from io import StringIO
from typing import Any

from rswt_bench.stats.metrics import METRICS

_FACTS = ("benchmark", "detector", "kind", "quoted", "trial", "supervised", "contaminated", "items", "scored", "rank")


def csv_text(rows: Iterable[tuple[Mapping[str, Any], str | None]]) -> str:
    """Each row is as in the JSON output, with the name of the detector that its p-values are against."""
    lines = [_fields(row, reference) for row, reference in rows]
    stream = StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerows([list(lines[0]), *([_as_text(value) for value in line.values()] for line in lines)])
    return stream.getvalue()


def _fields(row: Mapping[str, Any], reference: str | None) -> dict[str, Any]:
    def ends(name: str, pair: list[float] | None) -> dict[str, float | None]:
        return dict(zip((f"{name}_low", f"{name}_high"), pair or (None, None), strict=True))

    fields = {name: row.get(name) for name in _FACTS} | ends("rank", row.get("rank_range"))
    fields |= {"incomplete": row["scored"] is not None and bool(row["failures"]), "ranked_by": row.get("ranked_by")}
    tests = {"crossed": "p_crossed", "swap": "p_swap"}.get(row.get("ranked_by", ""), "p")
    fields |= {"reference": reference} | {
        f"p{end}": row.get(tests + end, {}).get(reference) for end in ("", "_holm", "_is_bound")
    }
    for name in METRICS:
        metric = row["metrics"][name]
        fields |= (
            {name: metric["value"]}
            | ends(f"{name}_ci", metric["ci"])
            | ends(f"{name}_clustered", metric["ci_clustered"])
        )
        fields |= {f"{name}_{end}": metric[end] for end in ("worst", "best")}
    profile = {name: (row["profile"] or {}).get(name) for name in ("tflops", "peak_memory_gb", "hardware")}
    return fields | {"latency_ms": row["latency_ms"], **profile, "cost": row.get("usage", {}).get("cost")}


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet in another locale would start a new cell at a semicolon or a tab.
    pieces = "".join(c if c.isprintable() else " " for c in value).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(("=", "+", "-", "@")) else piece for piece in pieces)
