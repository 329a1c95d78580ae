"""Importing scores that were made elsewhere: CSV, JSON in the format of the paper's release, or a log of Inspect."""

import csv
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from io import StringIO
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..benchmark.answer_key import AnswerKey, read_key
from ..benchmark.items import Label, SplitName, without_split
from ..benchmark.storage import open_with_screens
from ..utils.errors import RswtError, UsageError, validating
from ..utils.files import PathLike, digest, file_digest, parse_json, read_csv_table, read_text, write_text
from ..utils.reporting import log
from .inspect_logs import is_inspect_log, read_inspect_log
from .saving import save_result
from .schema import DetectorRecord, ItemResult, Result, benchmark_record

_SIDS_SHOWN = 5
_CHECK = "Check --bench and --split."
_FACT_COLUMNS = {"label", "knows_apps", *(field.name for field in fields(Label))}
_TEMPLATE_COLUMNS = ("benchmark", "sid", "before", "action", "after")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


class _RawScore(NamedTuple):
    """One score as the file has it, unchecked. `place` says where, for messages."""

    place: str
    sid: str
    cls: str | None
    value: object
    benchmark: str | None
    knows_apps: str


def import_scores(
    scores: PathLike,
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    name: str | None = None,
    split: SplitName = "test",
) -> list[Result]:
    """Save a result in `out` for each detector in a CSV, or in a JSON file like that of the paper's release.

    `bench` is a benchmark folder or a manifest. Nothing is saved unless every item of the `split` has one finite score.
    `name` names the row of a file with one detector. `scores` can also be a log of our task in Inspect, whose result
    has its failures too, and says why it `stopped` if items are left.
    """
    path, key = Path(scores), read_key(Path(bench), split)
    results = [read_inspect_log(path, key, name)] if is_inspect_log(path) else _read_results(path, key, name)
    for result in results:
        log.info(f"{result.detector.name}: saved {save_result(result, Path(out))}")
    return results


def _read_results(path: Path, key: AnswerKey, name: str | None) -> list[Result]:
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    columns = _read_json(text, path) if is_json else _read_csv(text, path)
    if not columns:
        raise RswtError(f"{path}: holds no scores. Give each item's sid and score.")
    if name and len(columns) > 1:
        raise UsageError(f"{path}: holds {len(columns)} detectors, so one name will not do. Leave it out.")
    results = []
    for row, cells in columns.items():
        detector = DetectorRecord(
            name=name or row,
            target=path.name,
            kind="imported",
            supervised=False,
            settings={},
            fingerprint=None,
            provenance={"file_sha256": file_digest(path), **_declared(cells, key, path)},
        )
        result = Result(
            detector=detector,
            benchmark=benchmark_record(key),
            trial=False,
            recheck=None,
            stopped=None,
            labels=key.labels,
            outcomes=_item_results(detector.name, cells, key, path),
        )
        results.append(result)
    return results


def write_scores_template(bench: PathLike, out: PathLike, *, split: SplitName = "test") -> Path:
    """Write a CSV with the benchmark's id, the screens and action of each item of `split`, and no scores."""
    benchmark, path = open_with_screens(bench, split), Path(out)
    if path.exists():
        raise RswtError(f"{path}: exists, and may hold scores. Give another name.")
    stream = StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow([*_TEMPLATE_COLUMNS, "score"])
    # Shuffled as for any detector, since the order of the sids is that of the classes.
    for item in sorted(benchmark.test.items, key=lambda item: digest(item.sid)):
        before, after = map(benchmark.test.screen_path, (item.before, item.after))
        writer.writerow([benchmark.id, item.sid, before, json.dumps(item.action.to_dict()), after, ""])
    write_text(path, stream.getvalue())
    return path


def _declared(cells: Sequence[_RawScore], key: AnswerKey, path: Path) -> dict[str, bool]:
    """Whether a detector's lines name their benchmark, and whether any says that it has learnt from the apps."""
    for cell in cells:
        if cell.benchmark and cell.benchmark.lower() not in (key.id, without_split(key.id)):
            raise RswtError(f"{cell.place}: is a score for the benchmark {cell.benchmark[:80]}, not {key.id}. {_CHECK}")
        if cell.knows_apps.lower() not in ("", "true", "false", "1", "0"):
            raise RswtError(f"{cell.place}: knows_apps is {cell.knows_apps[:40]!r}. Write true or false.")
    # Benchmarks of one size share their sids, so nothing else can tell them apart.
    declared = {"names_benchmark": any(cell.benchmark for cell in cells)}
    if not declared["names_benchmark"]:
        log.warning(
            f"{path}: names no benchmark, so scores that were made for another one would pass unnoticed. "
            f"If they are for {key.id}, add that id as a column or key named benchmark."
        )
    if any(cell.knows_apps.lower() in ("true", "1") for cell in cells):
        declared["knows_apps"] = True
    return declared


def _item_results(name: str, cells: Sequence[_RawScore], key: AnswerKey, path: Path) -> dict[str, ItemResult]:
    labels = {label.sid.lower(): label for label in key.labels} | {label.sid: label for label in key.labels}
    scored: dict[str, ItemResult] = {}
    places: dict[str, str] = {}
    for cell in cells:
        label = labels.get(cell.sid) or labels.get(cell.sid.lower())
        if label is None:
            raise RswtError(f"{cell.place}: the sid {cell.sid!r} is unknown to the benchmark {key.id}. {_CHECK}")
        if cell.cls and cell.cls.lower() not in (label.cls, label.cls[0]):
            raise RswtError(f"{cell.place}: {label.sid} is {label.cls} in {key.id}, not {cell.cls!r}. Check --bench.")
        if label.sid in places:
            raise RswtError(f"{cell.place}: is a duplicate of {label.sid} ({places[label.sid]}). Remove one.")
        places[label.sid] = cell.place
        scored[label.sid] = ItemResult(score=_number(cell, name))
    if missing := [label.sid for label in key.labels if label.sid not in scored]:
        shown = ", ".join(missing[:_SIDS_SHOWN]) + (", ..." if len(missing) > _SIDS_SHOWN else "")
        raise RswtError(f"{path}: {name} is missing {len(missing):,} score(s): {shown}. Score every item.")
    return dict(sorted(scored.items()))


def _number(cell: _RawScore, name: str) -> float:
    if isinstance(cell.value, str | int | float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := float(cell.value)):
                return number
    found = "missing" if cell.value in (None, "") else f"{str(cell.value)[:40]!r}, not a finite number"
    raise RswtError(f"{cell.place}: {name}'s score for {cell.sid} is {found}. Score that item again.")


class _ReleaseScores(BaseModel):
    """The paper's format: parallel lists, with one list of scores for each detector."""

    benchmark: str | None = None
    knows_apps: bool = False
    sid: list[str]
    cls: list[str] | None = None
    scores: dict[str, list[Any]]


def _read_json(text: str, path: Path) -> dict[str, list[_RawScore]]:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
        if repeated := _repeated([key for key, _ in pairs]):
            raise RswtError(f"{path}: has the key {repeated!r} twice. Rename or remove one.")

    shape = '{"sid": [...], "cls": [...], "scores": {"name": [...]}}'
    with validating(path, f"The file must look like {shape}."):
        document = _ReleaseScores.model_validate(parse_json(text, str(path)))
    # The parser above lets a repeated key replace the first, which would drop a detector silently.
    json.loads(text, object_pairs_hook=refuse_repeats, parse_int=float)
    classes = document.cls or [""] * len(document.sid)
    columns = {}
    for name, values in (("cls", classes), *document.scores.items()):
        if len(values) != len(document.sid):
            counts = f"{len(values):,} values for {len(document.sid):,} sids"
            raise RswtError(f"{path}: {name!r} has {counts}. Give one for each sid.")
    for name, values in document.scores.items():
        entries = enumerate(zip(document.sid, classes, values, strict=True))
        columns[name] = [
            _RawScore(f"{path}, {name}[{index}]", sid, cls, value, document.benchmark, str(document.knows_apps))
            for index, (sid, cls, value) in entries
        ]
    return columns


def _read_csv(text: str, path: Path) -> dict[str, list[_RawScore]]:
    """The file has a `score` column and perhaps a `detector` column, or else a column for each detector."""
    titles, rows = read_csv_table(text, path, "sid,score")
    header = [title.lower() for title in titles]
    if repeated := _repeated([title for title in header if title]):
        raise RswtError(f"{path}: has two columns named {repeated!r}. Rename or remove one.")
    others = [title for title in titles if title and title.lower() not in {*_FACT_COLUMNS, *_TEMPLATE_COLUMNS}]
    unused = [title for title in others if title.lower() not in ("score", "detector")]
    if "score" in header and unused:
        log.warning(f"{path}: has a score column, so these are not read: {', '.join(unused)}.")
    columns: defaultdict[str, list[_RawScore]] = defaultdict(list)
    for place, cells in rows:
        # The first column may lack a name: pandas writes its index there.
        if any(cell and not title for title, cell in zip_longest(header[1:], cells[1:])):
            raise RswtError(f"{place}: has a value under no column's name. Is it a decimal comma? Use a point.")
        row = defaultdict(str, zip(header, cells, strict=False))
        if "detector" in header and not row["detector"]:
            raise RswtError(f"{place}: names no detector. Fill it in.")
        if "score" in header:
            values = {row["detector"] or path.stem: row["score"]}
        else:
            values = {title: row[title.lower()] for title in others}
        for name, value in values.items():
            columns[name].append(_RawScore(place, row["sid"], row["cls"], value, row["benchmark"], row["knows_apps"]))
    return {name: _with_decimal_points(cells) for name, cells in columns.items()}


def _with_decimal_points(cells: list[_RawScore]) -> list[_RawScore]:
    """The scores with each decimal comma made a point, unless a comma could also separate thousands."""
    commas = [cell for cell in cells if "," in str(cell.value)]
    has_points = any("." in str(cell.value) for cell in cells)
    if commas and (has_points or all(_GROUPED_THOUSANDS.fullmatch(str(cell.value)) for cell in commas)):
        raise RswtError(
            f"{commas[0].place}: the comma in {commas[0].value!r} could mark decimals or thousands. "
            "Write plain numbers with a decimal point."
        )
    return [cell._replace(value=str(cell.value).replace(",", ".")) for cell in cells]


def _repeated(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
