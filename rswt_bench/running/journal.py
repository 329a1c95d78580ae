"""The cache: one file a detector, to which each score is added the moment that it exists.

The file's name is a hash of everything that can change an answer. Its first line gives the format. Each
other line holds an item's input key (a hash of its pixels and action) and its outcome. A failure is kept only
where it was paid for, and a rerun tries it again. A line that a kill cut short is ignored.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from ..errors import RswtError
from ..files import check_format, parse_json, write_text
from ..result import Outcome

FORMAT, FORMAT_VERSION = "rswt-cache", 1
_set_aside: ContextVar[set[Path]] = ContextVar("set_aside")


class _Entry(BaseModel):
    key: str
    outcome: Outcome


class Journal:
    def __init__(self, path: Path, durable: bool) -> None:
        self._path, self._durable = path, durable
        if not path.exists():
            write_text(path, json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION}))
        header, *lines = path.read_bytes().split(b"\n")
        place = f"{path} (a cache; --fresh starts a new one)"
        check_format(parse_json(header.decode(errors="replace"), place), FORMAT, FORMAT_VERSION, path)
        self.outcomes: dict[str, Outcome] = {}
        self.failures: Counter[str] = Counter()
        for line in lines:
            with suppress(ValidationError):
                entry = _Entry.model_validate_json(line)
                if entry.outcome.failure is None:
                    self.outcomes[entry.key] = entry.outcome
                else:
                    self.failures[entry.key] += 1

    def add(self, key: str, outcome: Outcome) -> None:
        # The newline comes first, so that it ends a line that was cut short.
        line = "\n" + _Entry(key=key, outcome=outcome).model_dump_json(exclude_defaults=True)
        with self._path.open("ab") as stream:
            stream.write(line.encode())
            if self._durable:
                stream.flush()
                os.fsync(stream.fileno())

    def discard(self) -> None:
        self._path.unlink()


@contextmanager
def one_command() -> Iterator[None]:
    """Within it, nothing is set aside twice: detectors share paid work, and must not displace each other's."""
    token = _set_aside.set(set())
    try:
        yield
    finally:
        _set_aside.reset(token)


def set_aside(path: Path) -> None:
    """For a fresh run. Nothing is deleted, since it may have been paid for."""
    earlier = _set_aside.get(set())
    if path not in earlier and path.exists():
        path.rename(next(old for n in count(1) if not (old := path.with_suffix(f".{n}.old")).exists()))
    earlier.add(path)


def _path(results: Path, key: str) -> Path:
    return results / ".cache" / f"{key[:32]}.jsonl"


def scored_keys(results: Path, key: str) -> set[str]:
    path = _path(results, key)
    return set(Journal(path, durable=False).outcomes) if path.exists() else set()


@contextmanager
def open_journal(results: Path, key: str, fresh: bool, durable: bool) -> Iterator[Journal]:
    """A `durable` journal survives a power cut too, at the cost of a wait for each score."""
    path = _path(results, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise RswtError(f"{results}: another run is scoring the same detector here. Wait for it.") from None
    try:
        if fresh:
            set_aside(path)
        yield Journal(path, durable)
    finally:
        lock.release()
