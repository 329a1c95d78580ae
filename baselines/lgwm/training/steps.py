"""A store's transitions as columns, in the order of their episodes, whatever order the files came in."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..actions import CODE_LENGTH, Actions
from .store import StepRow, Store

Rows = NDArray[np.intp]
_ROWS_AT_A_TIME = 65_536
_SCHEMA = pa.schema(
    {name: {"number": pa.int64(), "code": pa.binary()}.get(name, pa.string()) for name in StepRow._fields}
)


class Names:
    """A column of text, as numbers in the order of first appearance. Millions of rows then fit in memory."""

    def __init__(self, *chunks: pa.Array) -> None:
        encoded = pa.chunked_array(chunks, pa.string()).cast(pa.large_string()).combine_chunks().dictionary_encode()
        self.codes: Rows = encoded.indices.to_numpy().astype(np.intp)
        self._names = encoded.dictionary

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, codes: Rows) -> list[str]:
        return list(self._names.take(codes).to_pylist())

    def at(self, rows: Rows) -> list[str]:
        return self[self.codes[rows]]

    def among(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """For each row."""
        known = pc.is_in(self._names, pa.array(list(names), pa.large_string()))
        return np.asarray(known.to_numpy(zero_copy_only=False)[self.codes])


class Steps:
    """`before` and `after` are codes of `screens`. `episode` numbers each source's episodes apart."""

    def __init__(self, store: Store) -> None:
        self._store, rows, batches = store, store.steps(), []
        while batch := list(islice(rows, _ROWS_AT_A_TIME)):
            batches.append(pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=_SCHEMA))
        table = pa.Table.from_batches(batches, _SCHEMA)
        self.source, self.episode_id, self.key, self.context, self.app, self.episode_app, self._text = (
            Names(*table[name].chunks) for name in ("source", "episode", "key", "context", "app", "episode_app", "text")
        )
        self.screens = Names(*table["before"].chunks, *table["after"].chunks)
        self.before, self.after = self.screens.codes.reshape(2, -1)
        self._codes = np.frombuffer(b"".join(table["code"].to_pylist()), np.float32).reshape(-1, CODE_LENGTH)
        origins = self.source.codes * len(self.episode_id) + self.episode_id.codes
        self.episode: Rows = np.cumsum(np.diff(origins, prepend=origins[:1]) != 0)
        goes_on = (np.diff(self.episode) == 0) & (np.diff(table["number"].to_numpy()) == 1)
        self._goes_on = goes_on & (self.after[:-1] == self.before[1:])

    def __len__(self) -> int:
        return len(self.before)

    def distinct(self, rows: Rows) -> Rows:
        return rows[np.sort(np.unique(self.key.codes[rows], return_index=True)[1])]

    def starts(self, rows: Rows, length: int) -> Rows:
        """The rows that begin an unbroken run of `length` of these rows."""
        starts = rows
        for step in range(1, length):
            starts = starts[np.isin(starts + step, rows)]
            starts = starts[self._goes_on[starts + step - 1]]
        return starts

    def types(self, rows: Rows) -> Rows:
        return np.asarray(self._codes[rows, 0], np.intp)

    def actions(self, rows: Rows) -> Actions:
        return Actions.from_codes(torch.from_numpy(self._codes[rows]), self._store.texts(self._text.at(rows)))

    def frames(self, screens: Rows) -> Tensor:
        return self._store.frames(self.screens[screens])

    def screens_of(self, rows: Rows) -> Rows:
        return np.union1d(self.before[rows], self.after[rows])


def evenly(rows: Rows, most: int) -> Rows:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(np.intp)]
