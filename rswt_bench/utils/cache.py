"""Caches on disk, and the lock that keeps two processes from writing to one place."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from .errors import RswtError, cache_root
from .files import StoredFormat, make_private_folder, replacing
from .reporting import log

T = TypeVar("T")


def cache_folder(name: str) -> Path:
    """The folder of one of the user's caches, below $RSWT_CACHE or the platform's cache folder.

    Caches hold screens and their text, so no other user can enter it.
    """
    root = cache_root()
    # A cache that cannot be written is reported by the first write, and may never be needed.
    with suppress(OSError):
        make_private_folder(root)
        if root.stat().st_mode & 0o077:
            make_private_folder(root / name)
    return root / name


@dataclass(frozen=True)
class FileCache:
    """A folder with one file for each key. A key should be a hash of everything that went into its entry.

    Entries are written atomically, so a user's processes or machines can share the folder. A damaged entry counts as
    missing, and is replaced by the next `put`.
    """

    folder: Path
    suffix: str = ".json"

    def path(self, key: str) -> Path:
        return self.folder / f"{key}{self.suffix}"

    def get(self, key: str, read: Callable[[Path], T]) -> T | None:
        """What `read` makes of the entry, or None. `read` reports damage by raising ValueError or OSError."""
        try:
            return read(self.path(key))
        except FileNotFoundError:
            return None
        except PermissionError:
            # The entry may be whole, and may have been paid for.
            raise
        except (OSError, ValueError):
            log.warning(f"{self.path(key)}: this cache entry is damaged, so it is made again.")
            return None

    def put(self, key: str, write: Callable[[Path], object]) -> None:
        """Store what `write` writes to the path that it is given."""
        with replacing(self.path(key)) as scratch:
            write(scratch)

    def get_json(self, key: str, stored_format: StoredFormat) -> dict[str, Any] | None:
        return self.get(key, lambda path: stored_format.check(json.loads(path.read_bytes()), path))

    def put_json(self, key: str, stored_format: StoredFormat, fields: Mapping[str, Any]) -> None:
        stored_format.write(self.path(key), fields)


@contextmanager
def exclusive(lock_file: Path, if_busy: str | None = None) -> Iterator[None]:
    """Hold a lock between processes. If another has it, raise the message `if_busy`, or wait if there is none."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file, timeout=0 if if_busy else -1).acquire()
    except Timeout:
        raise RswtError(if_busy) from None
    with lock:
        yield


def archive(path: Path) -> Path | None:
    """Rename a cache to `NAME.N.old`, and return that path. It is not deleted, since it may have been paid for."""
    if not path.exists():
        return None
    number = 1
    while path.with_suffix(f".{number}.old").exists():
        number += 1
    return path.rename(path.with_suffix(f".{number}.old"))
