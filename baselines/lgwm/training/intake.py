"""From sources to a run's store. A rerun decodes no episode that is there already."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import input_key
from rswt_bench.benchmark.storage import HEADER, Split, open_benchmark, screen_file
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Screenshot, Step, main_app
from rswt_bench.data.images import UnusableScreen, pixel_hash, png_bytes
from rswt_bench.data.redaction import redacted_actions
from rswt_bench.detectors.contamination import KEY_LENGTH
from rswt_bench.sources import read_sources
from rswt_bench.sources.parts import LooseStep, Shard, SplitList, join_steps
from rswt_bench.utils.files import PathLike, digest, file_stamp
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ..actions import action_code
from ..text import text_vector
from .store import StepRow, Store

Source = PathLike | Split
_SECONDS_BETWEEN_COMMITS = 5


@dataclass(frozen=True)
class _BenchmarkScreen:
    split: Split = field(compare=False)
    name: str

    def __str__(self) -> str:
        return str(self.split.folder / screen_file(self.name))

    def load(self) -> Image.Image:
        return self.split.screen(self.name)


def take_in(sources: Sequence[Source], store: Store, size: tuple[int, int]) -> None:
    def take(episode: Episode) -> tuple[str, list[StepRow]]:
        actions = redacted_actions(episode)
        steps = [(_stamp(step.screenshot), step.number, step.app) for step in episode.steps]
        name = digest([episode.source, episode.episode_id, steps, repr(actions)])
        return name, [] if store.has("pieces", name) else _rows(episode, actions, store, size, skips)

    skips, committed = Skips(), time.monotonic()
    for name, rows in progress(prefetch_map(take, _episodes(sources, store, skips)), "Reading episodes"):
        store.add("steps", ((name, *row) for row in rows))
        for table in ("pieces", "current"):
            store.add(table, [(name,)])
        if time.monotonic() > committed + _SECONDS_BETWEEN_COMMITS:
            store.commit()
            committed = time.monotonic()
    store.keep_current()
    for line in skips.lines():
        log.warning(line)


def _stamp(screenshot: Screenshot) -> object:
    path = getattr(screenshot, "path", None)
    return str(screenshot), path and file_stamp(path)


def _episodes(sources: Sequence[Source], store: Store, skips: Skips) -> Iterator[Episode]:
    def loose_steps(shard: Shard) -> Iterator[LooseStep]:
        for loose in shard.steps(skips):
            store.add("sides", [(loose.source, *shard.split, loose.episode_id)] if shard.split else [])
            yield loose

    plain: list[PathLike] = []
    for source in sources:
        if isinstance(source, Split) or Path(source, HEADER).is_file():
            yield from _real_items(source if isinstance(source, Split) else open_benchmark(Path(source)).train)
        else:
            plain.append(source)
    shards = []
    for part in read_sources(plain, skips):
        if isinstance(part, Episode):
            yield part
        elif isinstance(part, SplitList):
            store.add("sides", ((part.source, part.name, part.side, episode) for episode in part.episode_ids))
        else:
            shards.append(part)
    yield from join_steps((loose for shard in shards for loose in loose_steps(shard)), skips)


def _real_items(train: Split) -> Iterator[Episode]:
    """Each as a piece of its episode."""
    for item in train.items:
        if item.is_real:
            before = Step(_BenchmarkScreen(train, item.before), item.action, item.base_app, number=item.base_step)
            yield Episode(
                item.base_episode, item.base_source, (before, Step(_BenchmarkScreen(train, item.after), None))
            )


def _rows(
    episode: Episode, actions: dict[int, Action], store: Store, size: tuple[int, int], skips: Skips
) -> list[StepRow]:
    steps = episode.steps
    used = {steps[place + ahead].screenshot for place in actions for ahead in (0, 1)}
    screens = {screenshot: _keep_screen(store, screenshot, size, skips) for screenshot in used}
    app = main_app(episode) or ""
    rows = []
    for place, action in actions.items():
        step = steps[place]
        if not (before := screens[step.screenshot]) or not (after := screens[steps[place + 1].screenshot]):
            continue
        vector = text_vector(action.text).numpy().tobytes() if action.text else b""
        text = digest(vector.hex()) if vector else ""
        store.add("blobs", [(text, vector)])
        keys = (input_key(before, action, outcome)[:KEY_LENGTH] for outcome in (after, ""))
        code = np.array(action_code(action), np.float32).tobytes()
        origin = episode.source, episode.episode_id, place if step.number is None else step.number
        rows.append(StepRow._make([*origin, *keys, before, after, text, code, step.app or "", app]))
    return rows


def _keep_screen(store: Store, screenshot: Screenshot, size: tuple[int, int], skips: Skips) -> str | None:
    try:
        image = screenshot.load()
    except UnusableScreen as problem:
        skips.add(problem.reason, str(screenshot))
        return None
    name = pixel_hash(image)
    if not store.has("blobs", name):
        store.add("blobs", [(name, png_bytes(image.resize(size[::-1], Image.Resampling.BICUBIC)))])
    return name
