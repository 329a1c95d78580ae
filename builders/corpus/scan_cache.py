"""The scan cache: Parquet tables that are named by all that went into them, and copies of steps from shards.

index/KEY.parquet          a row for each step of a shard, or of a batch of episodes
screens/KEY.parquet        the signatures of a batch of screenshots
kept/KEY/N.png             the screens of a shard's candidate steps, since a gzip file has no random access
kept/KEY-OWNER.parquet     the rest of those steps. OWNER names the redaction key that hides their typed secrets.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from pydantic import TypeAdapter

from rswt_bench import migrations
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Screenshot, Step
from rswt_bench.data.images import UnusableScreen, decode, save_png
from rswt_bench.data.redaction import RedactionKey, looks_secret, public_task, without_address_secrets
from rswt_bench.sources.base import Shard, StepRecord
from rswt_bench.sources.splits import episode_key
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat, digest, file_stamp
from rswt_bench.utils.reporting import Skips

from .workers import Workers

T = TypeVar("T")

SCAN_FORMAT = StoredFormat("rswt-scan")
# Raise this when a reader, a feature or a screening rule changes what the same file gives.
_RULES_VERSION = 5

_COPY_SCHEMA = pa.schema({"episode": pa.uint64(), "file_size": pa.int64(), "file": pa.string(), "record": pa.string()})


@dataclass(frozen=True)
class TableEntry:
    """The place of one table in the scan cache. It is absolute, so that a worker on another node writes there too."""

    cache: FileCache
    key: str

    @classmethod
    def of(cls, folder: str, inputs: object) -> "TableEntry":
        key = digest([SCAN_FORMAT.version, _RULES_VERSION, inputs])[:32]
        return cls(FileCache(cache_folder("scan") / folder, ".parquet"), key)

    @property
    def path(self) -> Path:
        return self.cache.path(self.key)

    def write(self, rows: Sequence[dict[str, Any]], schema: pa.Schema, **notes: object) -> None:
        """Store the rows, with the notes as JSON in the table's metadata."""
        table = pa.Table.from_pylist(rows, schema.with_metadata({"rswt": json.dumps(SCAN_FORMAT.header | notes)}))
        options = {"compression": "zstd", "write_page_checksum": True, "write_statistics": False}
        self.cache.put(self.key, lambda path: pq.write_table(table, path, **options))

    def get(self) -> pa.Table | None:
        """The table, or None if it is missing or damaged."""
        return self.cache.get(self.key, _read_table)

    def read(self) -> pa.Table:
        """The table, which a worker has written."""
        if (table := self.get()) is None:
            fix = "If the scan ran on a cluster, set $RSWT_CACHE to a folder that all of its nodes share."
            raise RswtError(f"{self.path}: was scanned, but is not there. {fix}")
        return table


def _read_table(path: Path) -> pa.Table:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return file.read(use_threads=False).replace_schema_metadata(file.schema_arrow.metadata)
    except pa.ArrowException as error:
        raise ValueError(error) from None


def table_notes(table: pa.Table) -> Any:
    return json.loads(table.schema.metadata[b"rswt"])


def read_tables(
    entries: Sequence[TableEntry], inputs: Iterable[T], write: Callable[[T, TableEntry], None], workers: Workers
) -> Iterator[pa.Table]:
    """Each entry's table. Workers first `write` the missing ones from their `inputs`, which are read no further."""
    is_missing = [entry.get() is None for entry in entries]
    if missing := sum(is_missing):
        jobs = islice(compress(zip(inputs, entries, strict=False), is_missing), missing)
        workers.map(write, jobs, missing, f"Scanning ({entries[0].cache.folder.name})")
    return (entry.read() for entry in entries)


def screenshot_stamps(screenshots: Iterable[Screenshot]) -> list[object]:
    """What stands for these screenshots in a key: the `repr` of each, and the stamp of the file that holds it."""
    return [[repr(screenshot), file_stamp(screenshot.path)] for screenshot in screenshots]  # type: ignore[attr-defined]


@dataclass(frozen=True)
class CopiedScreenshot:
    """A PNG in the cache with nothing but a screen's pixels. `place` says where the screen is in its shard."""

    path: Path
    place: str

    def __str__(self) -> str:
        return self.place

    def load(self) -> Image.Image:
        try:
            return decode(self.path, self)
        except UnusableScreen:
            # The source is intact, so skipping this screen would give another benchmark.
            self.path.unlink(missing_ok=True)
            raise RswtError(f"{self.path}: this cache file was damaged. Run the build again to replace it.") from None


@dataclass(frozen=True)
class _CopiedStep(Step):
    """A step as JSON holds it, with every field of `Step`. Its screenshot is the place that it has in its shard."""

    screenshot: str  # type: ignore[assignment]


# A `StepRecord`: the source, the episode's id, its goal, the step's number, the episode's length, and the step.
_COPIED_RECORD = TypeAdapter(tuple[str, str, str | None, int, int | None, _CopiedStep])


class _CopyJob(NamedTuple):
    """The steps to copy from one shard. `episodes` has the key of each one's episode, as the index has seen them."""

    shard: Shard
    episodes: list[int]
    images: Path
    table: TableEntry
    key: RedactionKey

    def rows(self, table: pa.Table) -> list[dict[str, Any]]:
        wanted = set(self.episodes)
        return [row for row in table.to_pylist() if row["episode"] in wanted]

    def is_done(self) -> bool:
        if (table := self.table.get()) is None:
            return False
        rows = self.rows(table)
        sizes = {path.name: path.stat().st_size for path in self.images.glob("*.png")}
        return len(rows) == len(self.episodes) and all(sizes.get(row["file"]) == row["file_size"] for row in rows)


def copied_steps(
    wanted: Iterable[tuple[Shard, TableEntry, list[int]]], key: RedactionKey, workers: Workers
) -> Iterator[StepRecord]:
    """Steps of shards, read from their copies. Each shard comes with its index and the episode of each wanted step."""
    migrations.delete_unkeyed_copies(cache_folder("scan") / "kept")
    jobs = []
    for shard, index, episodes in wanted:
        entry = TableEntry.of("kept", index.key)
        # Digests made with another key would match no secret, so each key has a table of its own.
        table = TableEntry(entry.cache, f"{entry.key}-{key.name}")
        jobs.append(_CopyJob(shard, episodes, entry.path.with_suffix(""), table, key))
    new = [(job,) for job in jobs if not job.is_done()]
    workers.map(_copy_steps, new, len(new), "Copying candidates")
    for job in jobs:
        for row in job.rows(job.table.read()):
            source, episode_id, goal, number, length, copy = _COPIED_RECORD.validate_json(row["record"])
            step = replace(Step(**vars(copy)), screenshot=CopiedScreenshot(job.images / row["file"], copy.screenshot))
            yield StepRecord(source, episode_id, goal, number, length, step)


def _copy_steps(job: _CopyJob) -> None:
    rows: list[dict[str, Any]] = []
    wanted = set(job.episodes)
    for position, record in enumerate(job.shard.steps(Skips())):
        episode = episode_key(record.source, record.episode_id)
        if episode not in wanted:
            continue
        path = job.images / f"{position}.png"
        try:
            save_png(record.step.screenshot.load(), path)
        except UnusableScreen:
            continue
        stored = _public_json(record, job.key)
        rows.append({"episode": episode, "file": path.name, "file_size": path.stat().st_size, "record": stored})
        if len(rows) == len(job.episodes):
            break
    job.table.write(rows, _COPY_SCHEMA)


def _public_json(record: StepRecord, key: RedactionKey) -> bytes:
    """The record without its pixels, and without the secrets of its action and goal."""
    step = record.step
    action = step.action and without_address_secrets(step.action)
    is_sign_in = classify(step.screen_text, step.password_field) >= ScreenType.GATEWAY
    if action and (is_sign_in or looks_secret(action.text or "")):
        action = key.hide(action)
    goal = record.goal and public_task(record.goal)
    copy = replace(_CopiedStep(**vars(step)), screenshot=str(step.screenshot), action=action)
    return _COPIED_RECORD.dump_json((record.source, record.episode_id, goal, record.number, record.length, copy))
