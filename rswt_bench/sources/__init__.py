"""Reading recorded episodes from a source: a file, a folder or an address on the hub.

`base` says what a format is. `FORMATS` lists the formats, and docs/sources.md shows how to add one.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.episode import Episode
from ..utils.errors import RswtError
from ..utils.files import PathLike
from ..utils.hub import SCHEME
from ..utils.reporting import Skips, log
from . import (
    agent_logs,
    aitw,
    aitw_copies,
    android_control,
    droidbot,
    guiodyssey,
    jsonl,
    lgwm_data,
    monitor_log,
    splits,
)
from .agent_logs.runs import Log
from .base import Part, Shard, SourceFormat, SplitList, is_within, join_steps
from .unread import FETCH_RECORD, UNFINISHED_FETCH, UNKNOWN_FORMAT, UnreadRuns, is_unfinished_fetch

# A file is read by the first format that recognises it.
FORMATS: list[SourceFormat] = [
    monitor_log.FORMAT,
    jsonl.FORMAT,
    splits.FORMAT,
    aitw.FORMAT,
    aitw_copies.PARQUET_FORMAT,
    aitw_copies.SEECLICK_FORMAT,
    aitw_copies.AITZ_FORMAT,
    guiodyssey.FORMAT,
    android_control.FORMAT,
    droidbot.FORMAT,
    lgwm_data.FORMAT,
    *agent_logs.FORMATS,
]


class ReadEpisodes(Iterator[Episode]):
    """The episodes of some sources, as they are read. `skips` has all that was left out, once they have run out."""

    def __init__(self, sources: Sequence[PathLike]) -> None:
        self.skips = Skips()
        self._episodes = episodes_in(sources, self.skips)

    def __next__(self) -> Episode:
        return next(self._episodes)


def read_episodes(*sources: PathLike) -> Iterator[Episode]:
    """The episodes in these files and folders. Screenshots are loaded on demand."""
    return ReadEpisodes(sources)


def episodes_in(sources: Sequence[PathLike], skips: Skips) -> Iterator[Episode]:
    """`read_episodes`, for a caller that has a `Skips` of its own."""
    shards: list[Shard] = []
    for part in read_sources(sources, skips):
        if isinstance(part, Episode):
            yield part
        elif isinstance(part, Log):
            # Each by itself: copies of one log have the same ids, but may lie beside other screenshots.
            yield from join_steps(part.steps(skips), skips)
        elif not isinstance(part, SplitList):
            shards.append(part)
    yield from join_steps((record for shard in shards for record in shard.steps(skips)), skips)
    for line in skips.lines():
        log.warning(line)


def read_sources(sources: Sequence[PathLike], skips: Skips) -> Iterator[Part]:
    """The sources' episodes, split lists and unread shards. A source that has none of them is an error."""
    for source in sources:
        is_on_hub = isinstance(source, str) and source.startswith(SCHEME)
        parts = aitw_copies.read_from_hub(str(source)) if is_on_hub else _read_local(Path(source), skips)
        is_empty = True
        for part in parts:
            is_empty = False
            yield part
        if is_empty and is_on_hub:
            raise RswtError(
                f"{source}: is no Parquet mirror of AITW, and nothing else is streamed from the hub. "
                "To download AITW, GUIOdyssey or the paper's validation data, run: rswt fetch"
            )
        if is_empty:
            raise RswtError(f"{source}: holds {_why_empty(skips)}")


def _why_empty(skips: Skips) -> str:
    if skips.counts().keys() - {UNKNOWN_FORMAT}:
        return "\n".join(["no episode that can be read. Mend or complete the following.", *skips.lines()])
    layouts = "".join(f"\n  - {source_format.layout}" for source_format in FORMATS)
    return f"no episodes in a known format. Looked for:{layouts}"


def _read_local(source: Path, skips: Skips) -> Iterator[Part]:
    if not source.exists():
        raise RswtError(f"{source}: no such file or folder. Check the path.")
    is_folder = source.is_dir()
    root = (source if is_folder else source.parent).resolve()
    unread = UnreadRuns(source)
    for path in _files_below(source, skips) if is_folder else [source]:
        source_format = next((one for one in FORMATS if one.recognises(path, not is_folder)), None)
        is_shard = False
        for part in source_format.read(path, root, skips) if source_format else ():
            is_shard = not isinstance(part, Episode | SplitList)
            yield part
        unread.add(path, is_read=source_format is not None, is_shard=is_shard)
        if is_unfinished_fetch(path):
            skips.add(UNFINISHED_FETCH, str(path.parent))
    if not is_folder:
        return
    for reason, folder in unread.folders():
        skips.add(reason, str(folder))
    for folder in root.parents:
        if is_unfinished_fetch(folder / FETCH_RECORD):
            skips.add(UNFINISHED_FETCH, str(folder))


def _files_below(root: Path, skips: Skips) -> Iterator[Path]:
    """The files below `root` in a fixed order, without hidden ones and links that lead out of it."""
    real_root = root.resolve()
    walk = os.walk(root, onerror=lambda error: skips.add("unreadable folder", str(error.filename)))
    for folder, subfolders, files in walk:
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in subfolders + sorted(name for name in files if not name.startswith(".")):
            path = Path(folder, name)
            if path.is_symlink() and not is_within(real_root, path.resolve()):
                skips.add("link that leaves the source folder", str(path))
            elif path.is_file():
                yield path
