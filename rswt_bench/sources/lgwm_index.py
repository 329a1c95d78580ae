"""The paper's processed data set: an index of transitions for each source and split, over shards of frames."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..data.action import Action
from ..data.episode import Episode, Step
from ..utils.errors import RswtError
from ..utils.reporting import Skips
from .gestures import swipe
from .lgwm_rows import INDEX_FOLDER, BadRow, IndexRow, ShardFrame, UnreadableIndex, index_batches, rows_of
from .parts import SplitList, side_of
from .paths import screenshot_within

LAYOUT = "the paper's processed data (index/**/<source>_<split>.parquet, beside processed/)"
SPLIT_NAME = "lgwm"
# The release's own rule.
_BLANK_BELOW_BYTES = 1_000


def recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix != ".parquet":
        return False
    source, _, split = path.stem.rpartition("_")
    return bool(source and side_of(split)) and INDEX_FOLDER in path.absolute().parent.parts


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    source, _, split = path.stem.rpartition("_")
    shard_path = _shard_paths(path, root)
    waiting: defaultdict[str, list[IndexRow]] = defaultdict(list)
    try:
        # Nothing promises that an episode's rows lie together, so each is given at its last row.
        ids = (name for batch in index_batches(path, ["episode_id"]) for name in batch[0].to_pylist())
        last_row = {name: number for number, name in enumerate(ids) if name}
        if last_row and (side := side_of(split)):
            yield SplitList(source, SPLIT_NAME, side, tuple(last_row))
        for number, row in enumerate(row for batch in index_batches(path) for row in rows_of(batch)):
            if not row.episode_id or row.step is None:
                skips.add("index row without an episode or a step", f"{path}, row {number + 1}")
            else:
                waiting[row.episode_id].append(row)
            if number == last_row.get(row.episode_id):
                steps = _steps(waiting.pop(row.episode_id, []), shard_path, path, skips)
                if steps:
                    yield Episode(row.episode_id, source, steps)
    except UnreadableIndex:
        skips.add("unreadable index", str(path))


def _shard_paths(index: Path, root: Path) -> Callable[[str], Path | None]:
    """Finds a shard by its name in the index. One that a link takes out of the source has no path."""
    folder = next(parent for parent in index.absolute().parents if parent.name == INDEX_FOLDER).parent
    if not folder.resolve().is_relative_to(root):
        raise RswtError(f"{index}: its shards lie outside the source folder. Give {folder} as the source.")

    @cache
    def find(shard: str) -> Path | None:
        try:
            return screenshot_within(root, folder, shard, str(index)).path
        except RswtError:
            return None

    return find


def _steps(
    rows: Iterable[IndexRow], shard_path: Callable[[str], Path | None], index: Path, skips: Skips
) -> tuple[Step, ...]:
    """Each run of rows ends in a step without an action, so that no transition is made that the index lacks."""
    steps: list[Step] = []
    follows: tuple[str, int, int] | None = None
    for row in sorted(rows, key=lambda row: (row.seg_key or "", row.step)):
        try:
            before, after = _frames(row, shard_path)
            action = _plain(row.action())
        except BadRow as problem:
            skips.add(str(problem), f"{index}, {row.transition_id}")
            continue
        if follows == (row.seg_key, row.step, before.size):
            steps.pop()
        steps += Step(before, action, row.app or None), Step(after, None, row.app or None)
        follows = row.seg_key, row.step + 1, after.size
    return tuple(steps)


def _frames(row: IndexRow, shard_path: Callable[[str], Path | None]) -> list[ShardFrame]:
    spans, path = row.frames(), shard_path(row.shard)
    if path is None:
        raise BadRow("shard outside the data set's folder")
    if min(span.size for span in spans) < _BLANK_BELOW_BYTES:
        raise BadRow("step to or from a blank screen")
    return [ShardFrame(path, span.offset, span.size) for span in spans]


def _plain(action: Action) -> Action:
    """In the terms of every other reader. A direction without points stays: the release never says whose it is."""
    if action.action_type == "key" and action.text:
        return replace(action, text=action.text.lower())
    if action.x is None or action.y is None or action.x2 is None or action.y2 is None:
        return action
    start, end = (action.x, action.y), (action.x2, action.y2)
    return action if start == end else replace(action, direction=swipe(start, end).direction)
