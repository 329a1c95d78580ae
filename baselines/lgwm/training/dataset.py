"""A run's training data: its own copy in SQLite, the transitions as a table, and a frozen encoder's tokens."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from io import BytesIO
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Screenshot, main_app
from rswt_bench.data.images import decode, png_bytes
from rswt_bench.data.redaction import redacted_actions
from rswt_bench.sources.base import Shard, SplitList, StepRecord, join_steps
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, file_stamp
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ...common.dinov2 import as_floats
from ...common.episodes import TrainingSource, read_training_sources, saved_screen, short_key
from ...common.pretrained import TEXT_WIDTH
from ..network import ACTION_CODE_LENGTH, ActionBatch, Network, action_code, action_from_code, text_vector

# Indices: of rows of a `TransitionTable`, or of its screens.
Rows = NDArray[np.intp]

# A piece is an episode as it was read, named by a hash. `current` lists the pieces that the sources hold now.
# `key` and `context` are a step's `short_key` with its outcome and without. `before`, `after` and `text` name blobs,
# and `code` is the rest of the action. `sides` has the sources' official splits.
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
create index if not exists by_piece on steps (piece);
delete from sides;
create temporary table current (name text primary key);
"""
_TEXT_COLUMNS = ("source", "episode", "key", "context", "before", "after", "text", "app", "episode_app")
_STORE_VERSION = 1
_ROWS_PER_READ = 65_536
_EPISODES_PER_COMMIT = 50


class TrainingStore:
    """The SQLite file, for any thread. It has each screen once at `size` (height, width), and text only as a vector."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._size = size
        self._lock = Lock()

    def blob(self, name: str) -> bytes:
        [(data,)] = self._run("select data from blobs where name = ?", name)
        return bytes(data)

    def steps(self) -> pd.DataFrame:
        """The distinct steps, sorted by source, episode and number, whatever order the files came in."""
        columns = ", ".join([*_TEXT_COLUMNS, "number", "code"])
        query = f"select distinct {columns} from steps order by source, episode, number, key"
        # As Python's strings, millions of rows would not fit in memory.
        types = dict.fromkeys(_TEXT_COLUMNS, pd.StringDtype("pyarrow"))
        return pd.concat(pd.read_sql(query, self._connection, chunksize=_ROWS_PER_READ, dtype=types), ignore_index=True)

    def split_lists(self) -> Iterator[SplitList]:
        sides = self._connection.execute("select * from sides order by source, split, side")
        for (source, name, side), rows in groupby(sides, key=lambda row: row[:3]):
            yield SplitList(source, name, side, tuple(row[3] for row in rows))

    def close(self) -> None:
        # After an interrupt, loaders may still be reading, and closing under them would crash the process.
        with self._lock:
            self._connection.close()

    def ingest(self, sources: Sequence[TrainingSource]) -> None:
        """Make the store hold exactly the sources' transitions. An episode that it has is not decoded again."""
        self._connection.executescript(_TABLES)
        skips = Skips()
        pieces = prefetch_map(lambda episode: self._read(episode, skips), self._episodes(sources, skips))
        for count, (piece, rows) in enumerate(progress(pieces, "Reading episodes"), start=1):
            for row in rows:
                self._add("steps", piece, *row)
            self._add("current", piece)
            if count % _EPISODES_PER_COMMIT == 0:
                self._run("commit")
        # An earlier attempt may have read what the sources do not hold any more.
        self._run("delete from steps where piece not in current")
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

    def _read(self, episode: Episode, skips: Skips) -> tuple[str, list[tuple[object, ...]]]:
        """The name of an episode's piece and, if that is new, its rows for `steps`. Their blobs are stored."""
        steps = episode.steps
        actions = {index: action for index, action in redacted_actions(episode).items() if not steps[index].flagged}
        stamps = [(_stamp(step.screenshot), step.number, step.app) for step in steps]
        piece = digest([episode.source, episode.episode_id, stamps, repr(actions)])
        if self._run("select 1 from steps where piece = ?", piece):
            return piece, []
        used = {steps[index + ahead].screenshot for index in actions for ahead in (0, 1)}
        names = {screenshot: saved_screen(screenshot, self._store_screen, skips) for screenshot in used}
        episode_app = main_app(episode) or ""
        rows: list[tuple[object, ...]] = []
        for index, action in actions.items():
            before, after = names[steps[index].screenshot], names[steps[index + 1].screenshot]
            if not before or not after:
                continue
            place = episode.source, episode.episode_id, episode.step_number(index)
            keys = short_key(before, action, after), short_key(before, action)
            text = self._store_text(action.text) if action.text else ""
            code = np.array(action_code(action), np.float32).tobytes()
            rows.append((*place, *keys, before, after, text, code, steps[index].app or "", episode_app))
        return piece, rows

    def _store_screen(self, image: Image.Image, name: str) -> None:
        if not self._run("select 1 from blobs where name = ?", name):
            self._add("blobs", name, png_bytes(image.resize(self._size[::-1], Image.Resampling.BICUBIC)))

    def _store_text(self, text: str) -> str:
        """Store a text's vector, and return its name."""
        vector = text_vector(text).numpy().tobytes()
        name = digest(vector.hex())
        self._add("blobs", name, vector)
        return name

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
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        fix = "Free some disk space or, if it is damaged, delete its folder to start anew."
        raise RswtError(f"{path}: {error.__cause__ or error}. {fix}") from None


def _stamp(screenshot: Screenshot) -> object:
    path = getattr(screenshot, "path", None)
    return str(screenshot), path and file_stamp(path)


class TransitionTable:
    """A store's `steps`. The arrays number each row's source, episode, key and screens, as they first appear."""

    def __init__(self, store: TrainingStore) -> None:
        self.store = store
        self.steps = steps = store.steps()
        self.source, self.source_names = pd.factorize(steps["source"])
        self.episode = steps.groupby(["source", "episode"], sort=False).ngroup().to_numpy()
        self.key, _ = pd.factorize(steps["key"])
        screens, self._screen_names = pd.factorize(pd.concat([steps["before"], steps["after"]]))
        self.before, self.after = screens.reshape(2, -1)
        self._text, self._text_names = pd.factorize(steps["text"])
        self._codes = np.frombuffer(b"".join(steps.pop("code")), np.float32).reshape(-1, ACTION_CODE_LENGTH)
        is_next_step = (np.diff(self.episode) == 0) & (np.diff(steps["number"]) == 1)
        self._leads_to_next_row = is_next_step & (self.after[:-1] == self.before[1:])

    def __len__(self) -> int:
        return len(self.before)

    def distinct(self, rows: Rows) -> Rows:
        """The rows, without those that repeat an earlier one's screens and action."""
        _, firsts = np.unique(self.key[rows], return_index=True)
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
        no_text, names = np.zeros(TEXT_WIDTH, np.float32), self._text_names[self._text[rows]]
        texts = [np.frombuffer(self.store.blob(name), np.float32) if name else no_text for name in names]
        return ActionBatch.from_codes(torch.from_numpy(self._codes[rows]), torch.from_numpy(np.stack(texts)))

    def action_of(self, row: int) -> Action:
        """A row's action, as far as the model sees it. The name of its text's vector stands for the text."""
        return action_from_code(self._codes[row].tolist(), self._text_names[self._text[row]])

    def screens_of(self, rows: Rows) -> Rows:
        return np.union1d(self.before[rows], self.after[rows])

    def image(self, screen: int) -> Image.Image:
        name = self._screen_names[screen]
        return decode(BytesIO(self.store.blob(name)), name)

    def frames(self, screens: Rows) -> Tensor:
        """The screens' pixels (screens, height, width, 3), in bytes."""
        return torch.from_numpy(np.stack([np.asarray(self.image(screen)) for screen in screens]))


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
