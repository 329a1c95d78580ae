"""What the files and folders that were named hold: results, tables of labels, and the paper's figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.results.schema import FORMAT, Result, parse_result
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import read_json

from . import label_tables, quoted


class Found(NamedTuple):
    """`claims` is what the file holds beyond its format, such as a summary."""

    path: Path
    result: Result
    claims: dict[str, Any]


@dataclass
class Holdings:
    results: list[Found] = field(default_factory=list)
    label_tables: list[tuple[Path, AnswerKey]] = field(default_factory=list)
    has_quoted: bool = False
    strangers: list[Path] = field(default_factory=list)

    def take(self, path: Path, is_named: bool) -> None:
        document = read_json(path) if is_named or path.stat().st_size else None
        kind = document.get("format") if isinstance(document, dict) else None
        if kind == label_tables.FORMAT:
            self.label_tables.append((path, label_tables.parse_labels(document, path)))
        elif kind == quoted.FORMAT:
            if document != quoted.table_1().model_dump(exclude_none=True):
                raise RswtError(f"{path}: is not the paper's table as this release has it. Remove it, or use --quoted.")
            self.has_quoted = True
        elif kind == FORMAT.name or is_named:
            self.results.append(_found(document, path))
        else:
            self.strangers.append(path)


def _found(document: Any, path: Path) -> Found:
    result = parse_result(document, path)
    return Found(path, result, {key: value for key, value in document.items() if key not in Result.model_fields})


def read_holdings(paths: Sequence[Path]) -> Holdings:
    holdings = Holdings()
    for given in paths:
        if not given.is_dir():
            holdings.take(given, is_named=True)
        for path in sorted(given.rglob("*.json")):
            if path.is_file() and not any(part.startswith(".") for part in path.relative_to(given).parts):
                holdings.take(path, is_named=False)
    return holdings
