"""A run's training data: its own copy in SQLite, the transitions as columns, and a frozen encoder's tokens."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Screenshot, main_app
from rswt_bench.data.image_features import ScreenSignature, signature_of
from rswt_bench.data.images import UnusableScreen, decode, pixel_hash, png_bytes
from rswt_bench.data.redaction import redacted_actions
from rswt_bench.sources.base import Shard, Side, SplitList, StepRecord, join_steps
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, file_stamp
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ...common.dinov2 import as_floats
from ...common.episodes import TrainingSource, read_training_sources, short_key
from ...common.pretrained import TEXT_WIDTH
from ..network import ACTION_CODE_LENGTH, ActionBatch, Network, action_code, action_from_code, text_vector

# Indices: of rows of a `TransitionTable`, or of its screens.
Rows = NDArray[np.intp]

# A piece is an episode as it was read, named by a hash. `current` lists the pieces that the sources hold now.
# `sides` has the sources' official splits.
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
_STORE_VERSION = 1
_ROWS_PER_READ = 65_536
_SECONDS_BETWEEN_COMMITS = 5


class StoredTransition(NamedTuple):
    """A row of the table `steps`. `before`, `after` and `text` name blobs, and `code` is the rest of the action."""

    source: str
    episode: str
    number: int
    key: str  # the start of the transition's input key
    context: str  # the same, without the outcome
    before: str
    after: str
    text: str
    code: bytes
    app: str
    episode_app: str


class TrainingStore:
    """The SQLite file, for any thread. It has each screen once at `size` (height, width), and text only as a vector."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._size = size
        self._lock = Lock()

    def blob(self, name: str) -> bytes:
        [(data,)] = self._run("select data from blobs where name = ?", name)
        return bytes(data)

    def transitions(self) -> Iterator[tuple[Any, ...]]:
        columns = ", ".join(StoredTransition._fields)
        return self._connection.execute(f"select distinct {columns} from steps order by source, episode, number, key")

    def sides(self) -> Iterator[tuple[str, str, Side, str]]:
        return self._connection.execute("select * from sides order by source, split, side")

    def close(self) -> None:
        # After an interrupt, loaders may still be reading, and closing under them would crash the process.
        with self._lock:
            self._connection.close()

    def ingest(self, sources: Sequence[TrainingSource]) -> None:
        """Make the store hold exactly the sources' transitions. An episode that it has is not decoded again."""
        self._connection.executescript(_TABLES)
        skips, last_commit = Skips(), time.monotonic()
        pieces = prefetch_map(lambda episode: self._read(episode, skips), self._episodes(sources, skips))
        for piece, rows in progress(pieces, "Reading episodes"):
            for row in rows:
                self._add("steps", piece, *row)
            self._add("pieces", piece)
            self._add("current", piece)
            if time.monotonic() > last_commit + _SECONDS_BETWEEN_COMMITS:
                self._run("commit")
                last_commit = time.monotonic()
        # An earlier attempt may have read what the sources do not hold any more.
        self._run("delete from steps where piece not in current")
        self._run("delete from pieces where name not in current")
        self._run("commit")
        for line in skips.lines():
            log.warning(line)

    def _episodes(self, sources: Sequence[TrainingSource], skips: Skips) -> Iterator[Episode]:
        """Yield the sources' episodes, and store their official splits on the way."""

        def shard_steps(shard: Shard) -> Iterator[StepRecord]:
            for step in shard.steps(skips):
                if shard.split:
                    self._add("sides", step.source, *shard.split, step.episode_id)
                yield step

        shards = []
        for part in read_training_sources(sources, skips):
            if isinstance(part, Episode):
                yield part
            elif isinstance(part, SplitList):
                for episode_id in part.episode_ids:
                    self._add("sides", part.source, part.name, part.side, episode_id)
            else:
                shards.append(part)
        yield from join_steps((step for shard in shards for step in shard_steps(shard)), skips)

    def _read(self, episode: Episode, skips: Skips) -> tuple[str, list[StoredTransition]]:
        """The name of an episode's piece and, if that is new, its transitions. Their blobs are stored."""
        steps = episode.steps
        actions = {index: action for index, action in redacted_actions(episode).items() if not steps[index].flagged}
        stamps = [(_stamp(step.screenshot), step.number, step.app) for step in steps]
        piece = digest([episode.source, episode.episode_id, stamps, repr(actions)])
        if self._has("pieces", piece):
            return piece, []
        used = {steps[index + ahead].screenshot for index in actions for ahead in (0, 1)}
        names = {screenshot: self._store_screen(screenshot, skips) for screenshot in used}
        episode_app, rows = main_app(episode) or "", []
        for index, action in actions.items():
            before, after = names[steps[index].screenshot], names[steps[index + 1].screenshot]
            if not before or not after:
                continue
            row = StoredTransition(
                source=episode.source,
                episode=episode.episode_id,
                number=episode.step_number(index),
                key=short_key(before, action, after),
                context=short_key(before, action),
                before=before,
                after=after,
                text=self._store_text(action.text) if action.text else "",
                code=np.array(action_code(action), np.float32).tobytes(),
                app=steps[index].app or "",
                episode_app=episode_app,
            )
            rows.append(row)
        return piece, rows

    def _store_screen(self, screenshot: Screenshot, skips: Skips) -> str | None:
        """Store a screen, and return its name, or None if it cannot be read."""
        try:
            image = screenshot.load()
        except UnusableScreen as problem:
            skips.add(problem.reason, str(screenshot))
            return None
        name = pixel_hash(image)
        if not self._has("blobs", name):
            self._add("blobs", name, png_bytes(image.resize(self._size[::-1], Image.Resampling.BICUBIC)))
        return name

    def _store_text(self, text: str) -> str:
        """Store a text's vector, and return its name."""
        vector = text_vector(text).numpy().tobytes()
        name = digest(vector.hex())
        self._add("blobs", name, vector)
        return name

    def _has(self, table: str, name: str) -> bool:
        return bool(self._run(f"select 1 from {table} where name = ?", name))

    def _add(self, table: str, *row: Any) -> None:
        self._run(f"insert or ignore into {table} values ({','.join('?' * len(row))})", *row)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()


@contextmanager
def open_store(folder: Path, size: tuple[int, int]) -> Iterator[TrainingStore]:
    path = folder / f"data-{_STORE_VERSION}-{size[0]}x{size[1]}.sqlite"
    try:
        with closing(TrainingStore(path, size)) as store:
            yield store
    except sqlite3.Error as error:
        fix = "Free some disk space or, if it is damaged, delete its folder to start anew."
        raise RswtError(f"{path}: {error}. {fix}") from None


def _stamp(screenshot: Screenshot) -> object:
    path = getattr(screenshot, "path", None)
    return str(screenshot), path and file_stamp(path)


class StringColumn:
    """A column of text as `codes`, numbered in order of first appearance, so that millions of rows fit in memory."""

    def __init__(self, *chunks: pa.Array) -> None:
        encoded = pa.chunked_array(chunks, pa.string()).cast(pa.large_string()).combine_chunks().dictionary_encode()
        self.codes: Rows = encoded.indices.to_numpy().astype(np.intp)
        self.distinct_count = len(encoded.dictionary)
        self._values = encoded.dictionary

    def decode(self, codes: Rows) -> list[str]:
        return list(self._values.take(codes).to_pylist())

    def at(self, rows: Rows) -> list[str]:
        return self.decode(self.codes[rows])

    def isin(self, values: Iterable[str]) -> NDArray[np.bool_]:
        """For each row, whether it has one of the values."""
        known = pc.is_in(self._values, pa.array(list(values), pa.large_string()))
        return np.asarray(known.to_numpy(zero_copy_only=False)[self.codes])


class TransitionTable:
    """A store's transitions as columns, sorted by source, episode and step, whatever order the files came in.

    `before` and `after` are codes of `screens`. `episode` numbers the episodes of all sources from 0.
    """

    def __init__(self, store: TrainingStore) -> None:
        self.store = store
        types = {"number": pa.int64(), "code": pa.binary()}
        schema = pa.schema({name: types.get(name, pa.string()) for name in StoredTransition._fields})
        rows, batches = store.transitions(), []
        while batch := list(islice(rows, _ROWS_PER_READ)):
            batches.append(pa.record_batch([list(column) for column in zip(*batch, strict=True)], schema=schema))
        table = pa.Table.from_batches(batches, schema)
        self.source = StringColumn(*table["source"].chunks)
        self.episode_id = StringColumn(*table["episode"].chunks)
        self.key = StringColumn(*table["key"].chunks)
        self.context = StringColumn(*table["context"].chunks)
        self.app = StringColumn(*table["app"].chunks)
        self.episode_app = StringColumn(*table["episode_app"].chunks)
        self.screens = StringColumn(*table["before"].chunks, *table["after"].chunks)
        self.before, self.after = self.screens.codes.reshape(2, -1)
        self._text = StringColumn(*table["text"].chunks)
        self._codes = np.frombuffer(b"".join(table["code"].to_pylist()), np.float32).reshape(-1, ACTION_CODE_LENGTH)
        origins = self.source.codes * self.episode_id.distinct_count + self.episode_id.codes
        self.episode: Rows = np.cumsum(np.diff(origins, prepend=origins[:1]) != 0)
        is_next_step = (np.diff(self.episode) == 0) & (np.diff(table["number"].to_numpy()) == 1)
        self._leads_to_next_row = is_next_step & (self.after[:-1] == self.before[1:])

    def __len__(self) -> int:
        return len(self.before)

    def distinct(self, rows: Rows) -> Rows:
        """The rows, without those that repeat an earlier one's screens and action."""
        _, firsts = np.unique(self.key.codes[rows], return_index=True)
        return rows[np.sort(firsts)]

    def rollout_starts(self, rows: Rows, length: int) -> Rows:
        """The rows that begin `length` consecutive steps, all among these rows."""
        starts = rows
        for step in range(1, length):
            starts = starts[np.isin(starts + step, rows)]
            starts = starts[self._leads_to_next_row[starts + step - 1]]
        return starts

    def action_types(self, rows: Rows) -> Rows:
        return np.asarray(self._codes[rows, 0], np.intp)

    def actions(self, rows: Rows) -> ActionBatch:
        no_text = np.zeros(TEXT_WIDTH, np.float32)
        texts = [np.frombuffer(self.store.blob(name), np.float32) if name else no_text for name in self._text.at(rows)]
        return ActionBatch.from_codes(torch.from_numpy(self._codes[rows]), torch.from_numpy(np.stack(texts)))

    def action_of(self, row: int) -> Action:
        """A row's action, as far as the model sees it. The name of its text's vector stands for the text."""
        [text] = self._text.at(np.array([row]))
        return action_from_code(self._codes[row].tolist(), text)

    def outcome_signature(self, row: int) -> ScreenSignature:
        [frame] = self.frames(self.after[[row]])
        return signature_of(Image.fromarray(frame.numpy()))

    def screens_of(self, rows: Rows) -> Rows:
        return np.union1d(self.before[rows], self.after[rows])

    def frames(self, screens: Rows) -> Tensor:
        """The screens' pixels (screens, height, width, 3), in bytes."""
        images = [np.asarray(decode(BytesIO(self.store.blob(name)), name)) for name in self.screens.decode(screens)]
        return torch.from_numpy(np.stack(images))


def evenly_spaced(rows: Rows, limit: int) -> Rows:
    return rows if len(rows) <= limit else rows[np.linspace(0, len(rows) - 1, limit).astype(np.intp)]


def encode_screens(network: Network, data: TransitionTable, screens: Rows, cores: int) -> Iterator[tuple[Rows, Tensor]]:
    """Yield the screens in batches, each with its tokens (B, P, D)."""

    @torch.no_grad()
    def encode(batch: Rows) -> tuple[Rows, Tensor]:
        return batch, network.encoder(as_floats(data.frames(batch).to(network.device)))

    size, workers = (4, cores) if network.device.type == "cpu" else (64, 2)
    batches = [screens[start : start + size] for start in range(0, len(screens), size)]
    yield from progress(prefetch_map(encode, batches, workers), "Encoding screens", len(batches))


class FrozenTokens(NamedTuple):
    """What the predictor reads of a frozen encoder's tokens, uncentred. A run stores the fields under these names."""

    screens: Tensor  # sorted
    pooled: Tensor  # (screens, T, D)
    rows: Tensor  # sorted
    touched: Tensor  # (rows, D): the token under each action's first point

    @classmethod
    def compute(cls, network: Network, data: TransitionTable, rows: Rows, cores: int) -> "FrozenTokens":
        positions_by_screen = defaultdict(list)
        for position, screen in enumerate(data.before[rows].tolist()):
            positions_by_screen[screen].append(position)
        screens, pooled, touched = data.screens_of(rows), [], torch.empty(len(rows), network.config.vit.width)
        for batch, batch_tokens in encode_screens(network, data, screens, cores):
            pooled.append(network.pooled(batch_tokens).cpu())
            for screen, tokens in zip(batch.tolist(), batch_tokens, strict=True):
                if positions := positions_by_screen.get(screen):
                    actions = data.actions(rows[positions]).to(tokens.device)
                    touched[positions] = network.touched(tokens.expand(len(positions), -1, -1), actions).cpu()
        return cls(torch.from_numpy(screens), torch.cat(pooled), torch.tensor(rows), touched)

    def pooled_of(self, screens: Rows) -> Tensor:
        return self.pooled[torch.searchsorted(self.screens, torch.from_numpy(screens))]

    def touched_of(self, rows: Rows) -> Tensor:
        return self.touched[torch.searchsorted(self.rows, torch.from_numpy(rows))]
