"""A benchmark's labels in a file beside its results, so that a board can be verified without a screenshot."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rswt_bench.benchmark.answer_key import AnswerKey, Traits
from rswt_bench.benchmark.items import Label, is_crossed_as_named
from rswt_bench.results.schema import plain_labels
from rswt_bench.utils.errors import RswtError, first_problem
from rswt_bench.utils.files import check_format, write_text

FORMAT, FORMAT_VERSION = "rswt-labels", 1
_FIX = "Write it again with rswt-leaderboard --bench FOLDER --write-labels."


class _Table(BaseModel):
    benchmark: str
    synthetic: bool
    inputs_sha256: str | None
    labels: list[Label]


class _Traits(BaseModel):
    sid: str
    source: str
    action_type: str | None


class _TraitsOfAll(BaseModel):
    labels: list[_Traits]


def write_labels(key: AnswerKey, folder: Path) -> Path:
    """With a label on each line, so that a change shows in a diff."""
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "benchmark": key.id, "synthetic": key.synthetic}
    rows = ",\n".join(json.dumps(asdict(label) | key.traits[label.sid]._asdict()) for label in plain_labels(key.labels))
    opening = json.dumps(header | {"inputs_sha256": key.inputs_sha256}).removesuffix("}")
    write_text(path := folder / f"labels-{key.id}.json", f'{opening}, "labels": [\n{rows}\n]}}\n')
    return path


def parse_labels(document: Any, path: Path) -> AnswerKey:
    check_format(document, FORMAT, FORMAT_VERSION, path)
    try:
        table, traits = _Table.model_validate(document), _TraitsOfAll.model_validate(document).labels
    except ValidationError as error:
        raise RswtError(f"{path}: {first_problem(error)}. {_FIX}") from None
    if not is_crossed_as_named(table.benchmark, table.labels):
        raise RswtError(f"{path}: its crossed items are not those of the benchmark {table.benchmark}. {_FIX}")
    by_sid = {row.sid: Traits(row.source, row.action_type) for row in traits}
    return AnswerKey(table.benchmark, table.synthetic, tuple(table.labels), table.inputs_sha256, by_sid)
