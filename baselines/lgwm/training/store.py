"""A run's own copy of its data, in SQLite: each distinct screen once, at the encoder's size.

Typed text is kept only as its vector, and after secrets are redacted.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rswt_bench.data.images import decode
from rswt_bench.utils.errors import RswtError

from ..config import TEXT_WIDTH

_TABLES = """
pragma journal_mode = truncate;
create table if not exists blobs (name text primary key, data blob not null);
create table if not exists steps (
    piece text, source text, episode text, number integer, key text, context text, before text, after text,
    text text, code blob, app text, episode_app text
);
create table if not exists sides (
    source text, split text, side text, episode text, unique (source, split, side, episode)
);
create table if not exists pieces (name text primary key);
delete from sides;
create temporary table current (name text primary key);
"""


class StepRow(NamedTuple):
    """`before`, `after` and `text` name blobs. `code` is the rest of the action."""

    source: str
    episode: str
    number: int
    key: str
    context: str
    before: str
    after: str
    text: str
    code: bytes
    app: str
    episode_app: str


class Store:
    """Any thread may use it. What is added is kept from the next `commit` on. A piece is an episode as it was read."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._lock = connection, Lock()

    def commit(self) -> None:
        with self._lock:
            self._connection.commit()

    def close(self) -> None:
        """After an interrupt, loaders may still be reading, and closing under them would crash the process."""
        with self._lock:
            self._connection.close()

    def add(self, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
        with self._lock:
            for row in rows:
                self._connection.execute(f"insert or ignore into {table} values ({','.join('?' * len(row))})", row)

    def has(self, table: str, name: str) -> bool:
        return bool(self._ask(f"select 1 from {table} where name = ?", name))

    def steps(self) -> Iterator[StepRow]:
        query = f"select distinct {', '.join(StepRow._fields)} from steps order by 1, 2, 3, 4"
        return map(StepRow._make, self._connection.execute(query))

    def keep_current(self) -> None:
        """Drop what an earlier attempt read, and the sources no longer hold."""
        self._connection.execute("delete from steps where piece not in current")
        self._connection.execute("delete from pieces where name not in current")
        self.commit()

    def sides(self) -> Iterator[tuple[str, str, str, str]]:
        return self._connection.execute("select * from sides order by 1, 2, 3")

    def frames(self, names: Iterable[str]) -> Tensor:
        """(screens, height, width, 3) in bytes."""
        return torch.from_numpy(np.stack([np.asarray(decode(BytesIO(self._blob(name)), name)) for name in names]))

    def texts(self, names: Iterable[str]) -> Tensor:
        blank = np.zeros(TEXT_WIDTH, np.float32)
        return torch.from_numpy(np.stack([np.frombuffer(self._blob(n), np.float32) if n else blank for n in names]))

    def _blob(self, name: str) -> bytes:
        return bytes(self._ask("select data from blobs where name = ?", name)[0])

    def _ask(self, query: str, name: str) -> Any:
        with self._lock:
            return self._connection.execute(query, (name,)).fetchone()


@contextmanager
def open_store(path: Path, create: bool) -> Iterator[Store]:
    connection = sqlite3.connect(path, check_same_thread=False)
    store = Store(connection)
    try:
        if create:
            connection.executescript(_TABLES)
        yield store
    except sqlite3.Error as error:
        raise RswtError(
            f"{path}: {error}. Free some disk space or, if it is damaged, delete its folder to start anew."
        ) from None
    finally:
        store.close()
