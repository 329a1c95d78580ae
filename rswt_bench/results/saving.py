"""Saving a result in its folder, without losing the one that it replaces."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from ..utils.errors import RswtError
from ..utils.files import digest, file_digest, json_with_one_entry_a_line, read_json, write_text
from ..utils.reporting import log
from .changes import change_between
from .schema import Result, parse_result

_REPLACED = ".replaced"


def result_path(result: Result, folder: Path) -> Path:
    """The file that a result has in a folder: one for each row name and benchmark."""
    slug = re.sub(r"[^a-z0-9]+", "-", result.detector.name.lower())[-60:].strip("-") or "result"
    unique = digest([result.detector.name, result.benchmark.id])[:8]
    prefix = "" if result.benchmark.split == "test" else f"{result.benchmark.split}-"
    return folder / f"{prefix}{slug}-{unique}{'-trial' if result.trial else ''}.json"


def save_result(result: Result, folder: Path) -> Path:
    """Write a result, and return the path. One that it replaces is kept too, and the change from it is logged."""
    path = result_path(result, folder)
    unknown = {key for key in ("overlap", "profile") if getattr(result, key) is None}
    document = result.model_dump(mode="json", exclude={"outcomes", *unknown})
    document["benchmark"] = result.benchmark.model_dump(exclude_none=True)
    document["labels"] = [label.label_fields() for label in result.labels]
    document["outcomes"] = {sid: item.model_dump(exclude_defaults=True) for sid, item in result.outcomes.items()}
    text = json_with_one_entry_a_line(document)
    if not path.exists():
        write_text(path, text)
    elif path.read_bytes() == text.encode():
        log.info(f"{result.detector.name}: no score has changed since the last run.")
    else:
        kept = folder / _REPLACED / f"{path.stem}.{file_digest(path)[:8]}.json"
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, kept)
        write_text(path, text)
        _report_replacement(kept, result)
    return path


def _report_replacement(kept: Path, result: Result) -> None:
    earlier = None
    with suppress(RswtError):
        earlier = parse_result(read_json(kept), kept)
    if earlier and (earlier.failures or earlier.stopped):
        scored = {sid: score for sid, score in earlier.scores.items() if score is not None}
        # A run that only goes on from an incomplete one loses nothing.
        if scored.items() <= result.scores.items():
            return
    # Replacing is what a user wants on validation.
    advice = "" if result.benchmark.split == "validation" else " To have both as rows, give each its own name."
    log.warning(f"This replaces the earlier result of {result.detector.name}, which is kept as {kept}.{advice}")
    # A trial of another size has other items.
    if earlier and result.has_a_score and list(earlier.scores) == list(result.scores):
        log.warning(f"{result.detector.name}: {change_between(earlier, result).text}")


def was_tuned_on_test(result: Result, folder: Path) -> bool:
    """Whether the folder holds a row of a grid on the test split with this result's detector and settings."""

    def identity(one: Result) -> str:
        return digest([one.benchmark.id, one.detector.target, one.detector.settings])

    for path in folder.glob("*.json"):
        with suppress(OSError, RswtError):
            # Parsing every result would take seconds.
            is_tuned = b'"tuned_on_test": true' in path.read_bytes()
            if is_tuned and identity(parse_result(read_json(path), path)) == identity(result):
                return True
    return False
