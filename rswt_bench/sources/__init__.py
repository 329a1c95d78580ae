"""Reading recorded episodes from a source: a file, a folder or an address on the hub.

`base` says what a format is. `FORMATS` lists the formats, and CONTRIBUTING.md shows how to add one. Each file of a
source goes to the format that recognises it. Then the folders that look like runs, but were not read, are counted.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from ..data.episode import Episode
from ..utils.errors import RswtError
from ..utils.files import PathLike, read_json
from ..utils.hub import SCHEME
from ..utils.reporting import Skips, log
from . import aitw, android_control, droidbot, guiodyssey, jsonl, lgwm_data, monitor_log, splits
from .agent_logs import android_world, appagent, browser_use, droidrun, mobile_world, playwright
from .base import LEAVES_THE_SOURCE, Part, Shard, SourceFormat, SplitList, is_within, join_steps

# A file is read by the first format that recognises it.
FORMATS: list[SourceFormat] = [
    monitor_log.FORMAT,
    jsonl.FORMAT,
    splits.FORMAT,
    *aitw.FORMATS,
    guiodyssey.FORMAT,
    android_control.FORMAT,
    droidbot.FORMAT,
    lgwm_data.FORMAT,
    droidrun.FORMAT,
    appagent.FORMAT,
    droidbot.KEA_FORMAT,
    *(module.FORMAT for module in (browser_use, playwright, android_world, mobile_world)),
]

_UNKNOWN_FORMAT = "folder of runs in no known format"
UNFINISHED_FETCH = "rest of a fetch that is unfinished: run rswt fetch again"
_FETCH_RECORD = "fetch.json"
_IMAGES = (".png", ".jpg", ".jpeg", ".webp")
_LOGS = (".json", ".jsonl", ".csv", ".xml", ".txt", ".log", ".yaml", ".pkl")
# A file or folder that only one layout has, and what is missing if that layout's reader did not take it.
_LANDMARKS = {
    "macro.json": "droidrun run without its trajectory.json",
    "ui_states": "droidrun run without its trajectory.json",
    "all_states": "Kea run without its report_screenshot.json",
    "utg.js": "DroidBot run without its folder states/",
    "1_before.png": "AppAgent run without its log_explore_*.txt",
    "raw_screenshots": "AppAgent run without its record.txt or its folder xml/",
    "marked_screenshots": "MobileWorld run without its traj.json",
    "trace.trace": "Playwright trace that was unpacked: give its .zip",
    "step_0.pkl.gz": "BrowserGym run, for which there is no reader",
}


class ReadEpisodes(Iterator[Episode]):
    """The episodes of some sources, as they are read. `skips` has all that was left out, once they have run out."""

    def __init__(self, sources: Sequence[PathLike]) -> None:
        self.skips = Skips()
        self._episodes = self._read(sources)

    def __next__(self) -> Episode:
        return next(self._episodes)

    def read_now(self) -> Self:
        """Read them all at once, so that a bad source shows before any work is done for it."""
        self._episodes = iter(list(self._episodes))
        return self

    def _read(self, sources: Sequence[PathLike]) -> Iterator[Episode]:
        skips = self.skips
        shards: list[Shard] = []
        for part in read_sources(sources, skips):
            if isinstance(part, Episode):
                yield part
            elif isinstance(part, Shard) and part.has_whole_episodes:
                # Each by itself: copies of one log have the same ids, but may lie beside other screenshots.
                yield from join_steps(part.steps(skips), skips)
            elif not isinstance(part, SplitList):
                shards.append(part)
        yield from join_steps((record for shard in shards for record in shard.steps(skips)), skips)
        for line in skips.lines():
            log.warning(line)


def read_episodes(*sources: PathLike) -> Iterator[Episode]:
    """The episodes in these files and folders. Screenshots are loaded on demand."""
    return ReadEpisodes(sources)


def read_sources(sources: Sequence[PathLike], skips: Skips) -> Iterator[Part]:
    """The sources' episodes, split lists and unread shards. A source that has none of them is an error."""
    for source in sources:
        if isinstance(source, str) and source.startswith(SCHEME):
            yield from aitw.read_from_hub(source)
            continue
        parts = _read_local(Path(source), skips)
        if (first := next(parts, None)) is None:
            raise RswtError(f"{source}: {_why_empty(skips)}")
        yield first
        yield from parts


def _why_empty(skips: Skips) -> str:
    if skips.counts().keys() - {_UNKNOWN_FORMAT}:
        return "\n".join(["holds no episode that can be read. Mend or complete the following.", *skips.lines()])
    layouts = "".join(f"\n  - {source_format.layout}" for source_format in FORMATS)
    return f"holds no episodes in a known format. Looked for:{layouts}"


def _read_local(source: Path, skips: Skips) -> Iterator[Part]:
    if not source.exists():
        raise RswtError(f"{source}: no such file or folder. Check the path.")
    is_folder = source.is_dir()
    root = (source if is_folder else source.parent).resolve()
    unread = _UnreadRuns(source)
    for path in _files_below(source, skips) if is_folder else [source]:
        source_format = next((one for one in FORMATS if one.recognises(path, not is_folder)), None)
        is_shard = False
        for part in source_format.read(path, root, skips) if source_format else ():
            is_shard = not isinstance(part, Episode | SplitList)
            yield part
        unread.add(path, is_read=source_format is not None, is_shard=is_shard)
        _count_unfinished_fetch(path, skips)
    if is_folder:
        unread.count(skips)
        for folder in root.parents:
            _count_unfinished_fetch(folder / _FETCH_RECORD, skips)


def _files_below(root: Path, skips: Skips) -> Iterator[Path]:
    """The files below `root` in a fixed order, without hidden ones and links that lead out of it."""
    real_root = root.resolve()
    walk = os.walk(root, onerror=lambda error: skips.add("unreadable folder", str(error.filename)))
    for folder, subfolders, files in walk:
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in subfolders + sorted(name for name in files if not name.startswith(".")):
            path = Path(folder, name)
            if path.is_symlink() and not is_within(real_root, path.resolve()):
                skips.add(LEAVES_THE_SOURCE, str(path))
            elif path.is_file():
                yield path


def _count_unfinished_fetch(path: Path, skips: Skips) -> None:
    """Count a file's folder if the file is the record of an `rswt fetch` that has not ended."""
    if path.name != _FETCH_RECORD:
        return
    with suppress(RswtError):
        record = read_json(path)
        if isinstance(record, dict) and record.get("format") == "rswt-fetch" and not record.get("complete"):
            skips.add(UNFINISHED_FETCH, str(path.parent))


class _UnreadRuns:
    """Finds the folders below `root` that look like recorded runs, but that no reader took. `add` each file first."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._with_read_file: set[Path] = set()
        self._with_shard: set[Path] = set()
        self._with_images: set[Path] = set()
        self._with_logs: set[Path] = set()
        self._landmarks: dict[Path, str] = {}

    def add(self, path: Path, is_read: bool, is_shard: bool) -> None:
        """Note a file. Unlike another file that is read, a shard does not stand for the folders beside it."""
        if is_shard:
            self._with_shard.add(path.parent)
        elif is_read:
            # Without utg.js, one of its events stands for a DroidBot run.
            self._with_read_file.add(path.parents[1] if path.match("*/events/event_*") else path.parent)
        elif path.suffix.lower() in _IMAGES:
            self._with_images.add(path.parent)
        elif path.suffix.lower() in _LOGS:
            self._with_logs.add(path.parent)
        for landmark in (path, path.parent):
            if landmark.name in _LANDMARKS:
                self._landmarks.setdefault(landmark.parent, _LANDMARKS[landmark.name])

    def count(self, skips: Skips) -> None:
        """Count the topmost unread folders that have screenshots and a log, or a known layout's landmark."""
        around_read = self._with_parents(self._with_read_file | self._with_shard)
        with_both = self._with_parents(self._with_images) & self._with_parents(self._with_logs)
        unknown = with_both - self._with_parents(set(self._landmarks))
        reasons = dict.fromkeys(unknown, _UNKNOWN_FORMAT) | self._landmarks
        covered = set(self._with_read_file)
        for folder in sorted(reasons.keys() - around_read):
            if covered.isdisjoint(folder.parents):
                covered.add(folder)
                skips.add(reasons[folder], str(folder))

    def _with_parents(self, folders: set[Path]) -> set[Path]:
        return {one for folder in folders for one in (folder, *folder.parents) if one.is_relative_to(self._root)}
