"""The append-only journal: a file of JSON lines that keeps finished work through a kill.

Its first line is a header with the format and its version. Each other line is an entry, which is on disk before
`append` returns. A kill or a full disk can tear only the last line. Reading leaves that line out, and the next
`append` cuts it off.
"""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .errors import RswtError, validating
from .files import CUT_SHORT, MAX_LINE_LENGTH, Model, StoredFormat, naming_errors, parse_json, reading, replacing
from .reporting import Skips


class Journal:
    """One journal's file, which need not exist yet. Threads may share it, and processes need a lock of their own.

    Only its owner can read a `private` journal. A `durable` one survives a power cut too, and is slower to add to.
    """

    def __init__(
        self, path: Path, stored_format: StoredFormat, *, private: bool = False, durable: bool = False
    ) -> None:
        self.path = path
        self._format = stored_format
        self._private = private
        self._durable = durable
        self._lock = threading.RLock()

    def header(self) -> dict[str, Any]:
        """The header's fields. Raises RswtError if the file is of another format or version."""
        with reading(self.path), self.path.open("rb") as stream:
            line = stream.readline(MAX_LINE_LENGTH)
        return self._format.check(_parse(line, f"{self.path}, line 1"), self.path)

    def entries(self, model: type[Model], fix: str | None, skips: Skips | None = None) -> Iterator[tuple[str, Model]]:
        """Each entry's place, for messages, and the entry. A torn last line is counted in `skips`.

        `fix` ends the message about a damaged entry. With None such an entry is passed over, as suits a cache.
        """
        self.header()
        with reading(self.path), self.path.open("rb") as stream:
            stream.readline()
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH), b""), start=2):
                place = f"{self.path}, line {number}"
                if len(line) >= MAX_LINE_LENGTH and fix:
                    raise RswtError(f"{place}: is over the limit of {MAX_LINE_LENGTH >> 20} MiB. {fix}")
                if line.isspace():
                    continue
                if _is_torn(line):
                    if skips:
                        skips.add(CUT_SHORT, place)
                    continue
                try:
                    with validating(place, fix or ""):
                        entry = model.model_validate(_parse(line, place))
                except RswtError:
                    if fix:
                        raise
                else:
                    yield place, entry

    def write_header(self, fields: Mapping[str, Any]) -> None:
        """Begin the file, or give it another header and keep its entries. The same header is not written again."""
        line = json.dumps(self._format.header | dict(fields)).encode() + b"\n"
        with self._lock:
            entries = b""
            if self.path.exists():
                with self.path.open("rb") as stream:
                    if stream.readline() == line:
                        return
                    entries = stream.read()
            with replacing(self.path, self._private) as scratch:
                scratch.write_bytes(line + entries)

    def append(self, *entries: str) -> None:
        """Add entries, each as one line of JSON. A file that is missing is begun, with no fields in its header."""
        with self._lock:
            if not self.path.exists():
                self.write_header({})
            with naming_errors(self.path), self.path.open("r+b") as stream:
                _end_last_line(stream)
                stream.writelines(entry.encode() + b"\n" for entry in entries)
                if self._durable:
                    stream.flush()
                    os.fsync(stream.fileno())


def _parse(line: bytes, place: str) -> Any:
    try:
        return parse_json(line.decode("utf-8-sig"), place)
    except UnicodeDecodeError:
        raise RswtError(f"{place}: is not UTF-8 text. Correct it there.") from None


def _is_torn(line: bytes) -> bool:
    """Whether a line was cut short. One that lacks only its newline is whole."""
    if line.endswith(b"\n"):
        return False
    try:
        _parse(line, "")
    except RswtError:
        return True
    return False


def _end_last_line(stream: BinaryIO) -> None:
    """Move to where the next line begins. A torn line is cut off, since it would spoil that one too."""
    stream.seek(-1, os.SEEK_END)
    if stream.read() == b"\n":
        return
    stream.seek(0)
    last_line = stream.read().rpartition(b"\n")[2]
    if _is_torn(last_line):
        stream.seek(-len(last_line), os.SEEK_END)
        stream.truncate()
    else:
        stream.write(b"\n")
