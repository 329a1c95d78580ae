"""Copying the sources' transitions into a run's store. A rerun decodes no episode that is there already."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import input_key
from rswt_bench.benchmark.storage import HEADER, Split, open_benchmark
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Screenshot, Step, main_app
from rswt_bench.data.images import UnusableScreen, pixel_hash, png_bytes
from rswt_bench.data.redaction import redacted_actions
from rswt_bench.detectors.contamination import KEY_LENGTH
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import Shard, SplitList, StepRecord, join_steps
from rswt_bench.utils.files import PathLike, digest, file_stamp
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ..model.network import action_code
from ..model.pretrained import text_vector
from .dataset import StoredTransition, TrainingStore

TrainingSource = PathLike | Split
_SECONDS_BETWEEN_COMMITS = 5


def ingest(sources: Sequence[TrainingSource], store: TrainingStore, size: tuple[int, int]) -> None:
    """Make the store hold exactly the sources' transitions, with screens resized to `size` (height, width)."""
    skips = Skips()

    def read(episode: Episode) -> tuple[str, list[StoredTransition]]:
        actions = redacted_actions(episode)
        actions = {index: action for index, action in actions.items() if not episode.steps[index].flagged}
        stamps = [(_stamp(step.screenshot), step.number, step.app) for step in episode.steps]
        piece = digest([episode.source, episode.episode_id, stamps, repr(actions)])
        if store.has("pieces", piece):
            return piece, []
        used = {episode.steps[index + ahead].screenshot for index in actions for ahead in (0, 1)}
        screens = {screenshot: _store_screen(store, screenshot, size, skips) for screenshot in used}
        return piece, list(_transitions(episode, actions, screens, store))

    store.create_tables()
    last_commit = time.monotonic()
    for piece, rows in progress(prefetch_map(read, _episodes(sources, store, skips)), "Reading episodes"):
        store.add("steps", ((piece, *row) for row in rows))
        store.add("pieces", [(piece,)])
        store.add("current", [(piece,)])
        if time.monotonic() > last_commit + _SECONDS_BETWEEN_COMMITS:
            store.commit()
            last_commit = time.monotonic()
    store.drop_stale_pieces()
    store.commit()
    for line in skips.lines():
        log.warning(line)


def _stamp(screenshot: Screenshot) -> object:
    path = getattr(screenshot, "path", None)
    return str(screenshot), path and file_stamp(path)


def _episodes(sources: Sequence[TrainingSource], store: TrainingStore, skips: Skips) -> Iterator[Episode]:
    """Yield the sources' episodes, and store their official splits on the way."""

    def shard_steps(shard: Shard) -> Iterator[StepRecord]:
        for step in shard.steps(skips):
            if shard.split:
                store.add("sides", [(step.source, *shard.split, step.episode_id)])
            yield step

    paths, shards = [], []
    for source in sources:
        if isinstance(source, Split):
            yield from real_items(source)
        elif Path(source, HEADER).is_file():
            yield from real_items(open_benchmark(Path(source)).train)
        else:
            paths.append(source)
    for part in read_sources(paths, skips):
        if isinstance(part, Episode):
            yield part
        elif isinstance(part, SplitList):
            store.add("sides", ((part.source, part.name, part.side, episode) for episode in part.episode_ids))
        else:
            shards.append(part)
    yield from join_steps((step for shard in shards for step in shard_steps(shard)), skips)


@dataclass(frozen=True)
class _BenchmarkScreen:
    """A benchmark's screen, as the screenshot of a step."""

    split: Split = field(compare=False)
    name: str

    def __str__(self) -> str:
        return str(self.split.screen_path(self.name))

    def load(self) -> Image.Image:
        return self.split.screen(self.name)


def real_items(train: Split) -> Iterator[Episode]:
    """Yield each real item of a training split as an episode of two steps."""
    for item in train.items:
        if item.is_real:
            before = Step(_BenchmarkScreen(train, item.before), item.action, item.base_app, number=item.base_step)
            after = Step(_BenchmarkScreen(train, item.after), None)
            yield Episode(item.base_episode, item.base_source, (before, after))


def _store_screen(store: TrainingStore, screenshot: Screenshot, size: tuple[int, int], skips: Skips) -> str | None:
    """Store a screen, and return its name, or None if it cannot be read."""
    try:
        image = screenshot.load()
    except UnusableScreen as problem:
        skips.add(problem.reason, str(screenshot))
        return None
    name = pixel_hash(image)
    if not store.has("blobs", name):
        store.add("blobs", [(name, png_bytes(image.resize(size[::-1], Image.Resampling.BICUBIC)))])
    return name


def _transitions(
    episode: Episode, actions: dict[int, Action], screens: dict[Screenshot, str | None], store: TrainingStore
) -> Iterator[StoredTransition]:
    """Yield the transitions whose two screens were stored, and store their text vectors."""
    episode_app = main_app(episode) or ""
    for index, action in actions.items():
        step = episode.steps[index]
        before, after = screens[step.screenshot], screens[episode.steps[index + 1].screenshot]
        if not before or not after:
            continue
        text = ""
        if action.text:
            vector = text_vector(action.text).numpy().tobytes()
            text = digest(vector.hex())
            store.add("blobs", [(text, vector)])
        yield StoredTransition(
            source=episode.source,
            episode=episode.episode_id,
            number=episode.step_number(index),
            key=input_key(before, action, after)[:KEY_LENGTH],
            context=input_key(before, action, "")[:KEY_LENGTH],
            before=before,
            after=after,
            text=text,
            code=np.array(action_code(action), np.float32).tobytes(),
            app=step.app or "",
            episode_app=episode_app,
        )
