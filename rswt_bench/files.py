"""Reading what users typed, and writing so that a kill never leaves half a file."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic_core import from_json

from .errors import RswtError

MAX_TEXT_BYTES = 256 * 2**20

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to open or decode `path` into a message."""
    try:
        yield
    except UnicodeDecodeError:
        raise RswtError(f"{path}: is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except OSError as error:
        raise RswtError(f"{path}: {error.strerror or error}. Check the path.") from None


def read_text(path: Path) -> str:
    with reading(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise RswtError(f"{path}: is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Is it the right file?")
        return path.read_text(encoding="utf-8-sig")


def parse_json(text: str, place: str) -> Any:
    """Parse JSON, refusing nesting past 200 levels."""
    try:
        return from_json(text)
    except ValueError as error:
        raise RswtError(f"{place}: is not valid JSON ({error}). Correct it there.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's place, for messages, and its value. The file may be of any length."""
    with reading(path), path.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_TEXT_BYTES), ""), start=1):
            place = f"{path}, line {number}"
            if len(line) >= MAX_TEXT_BYTES:
                raise RswtError(f"{place}: is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Split it.")
            if line.strip():
                yield place, parse_json(line.strip(), place)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` once the block has finished writing it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def cache_folder(name: str) -> Path:
    """Where work that can be done again is kept between runs."""
    return Path(os.environ.get("RSWT_CACHE") or user_cache_path("rswt-bench")).absolute() / name


def file_stamp(path: Path) -> list[object]:
    """Changes when the file does, or when it appears."""
    try:
        status = path.stat()
    except OSError:
        return [str(path)]
    return [str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest(value: object) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_format(document: Any, name: str, version: int, path: Path) -> None:
    """Refuse a stored file of another kind, or of a version that this release cannot know."""
    if not isinstance(document, dict) or document.get("format") != name:
        raise RswtError(f'{path}: is not a file of the format "{name}". Check the path.')
    if str(document.get("format_version")).removesuffix(".0") != str(version):
        raise RswtError(
            f"{path}: has format version {document.get('format_version')}, and this release reads "
            f"version {version}. Upgrade rswt-bench."
        )
