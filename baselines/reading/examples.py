"""Training examples for the detectors that read: real presses from episodes, with their screens read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from rswt_bench.benchmark.items import input_key
from rswt_bench.benchmark.storage import HEADER, Split, open_benchmark
from rswt_bench.data.action import PRESSES
from rswt_bench.data.episode import Episode, Screenshot, Step
from rswt_bench.data.images import UnusableScreen
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord, episode_name
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import SplitList, join_steps
from rswt_bench.sources.splits import EITHER, TRAIN, SplitLists, keys_by_source
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, log, progress

from ..lgwm.model.devices import single_threaded_ops
from ..lgwm.training.ingest import TrainingSource, real_items
from ..lgwm.training.splits import ExcludedTests
from .controls import Control, find_control
from .encoders import load_encoders
from .screens import Screen, ScreenReader

# Reading them takes about 20 minutes on two cores, and the models are too small to gain from more.
MAX_PRESSES = 3000


class Press(NamedTuple):
    """A recorded press. `key` is the start of its input key, and `screenshot` has the pixels of `before`.

    `number` is its step's number in `episode`. A press that several episodes hold is one press.
    """

    episode: Episode
    number: int
    app: str | None
    key: str
    screenshot: Screenshot
    before: Screen
    control: Control
    after: Screen


def read_presses(sources: Sequence[TrainingSource], excluded: ExcludedTests, icons: bool) -> list[Press]:
    """The distinct presses of the sources, in a fixed order. Held-out and `excluded` episodes are left out."""
    skips, reader = Skips(), ScreenReader(for_batch=True)
    episodes = [one for one in _training_episodes(sources, skips) if _name(one) not in excluded.episodes]
    episodes.sort(key=lambda episode: digest(_name(episode)))
    steps = [
        (episode, episode.step_number(place), step, following)
        for episode in episodes
        for place, (step, following) in enumerate(pairwise(episode.steps))
        if step.action and step.action.action_type in PRESSES and step.repeats and not step.flagged
    ]
    if len(steps) > MAX_PRESSES:
        log.info(f"Training on {MAX_PRESSES:,} of the {len(steps):,} presses.")

    def read(recorded: tuple[Episode, int, Step, Step]) -> Press | None:
        episode, number, step, following = recorded
        try:
            image = step.screenshot.load()
            before, after = reader.read(image), reader.read(following.screenshot.load())
        except UnusableScreen as problem:
            skips.add(problem.reason, str(problem))
            return None
        assert step.action
        context = input_key(before.name, step.action, "")[:KEY_LENGTH]
        if context in excluded.contexts or {before.name, after.name} & excluded.donors:
            return None
        control = find_control(image, before, step.action, icons)
        key = input_key(before.name, step.action, after.name)[:KEY_LENGTH]
        return Press(episode, number, step.app, key, step.screenshot, before, control, after) if control else None

    load_encoders(icons)
    steps = steps[:MAX_PRESSES]
    with single_threaded_ops() as cores:
        found = progress(prefetch_map(read, steps, cores), "Reading screens", len(steps))
        presses = {press.key: press for press in found if press}
    for line in skips.lines():
        log.warning(line)
    if not presses:
        raise RswtError("The sources hold no tap between two screens that may be trained on. Add episodes.")
    return [presses[key] for key in sorted(presses)]


def by_screen(presses: Sequence[Press]) -> list[list[Press]]:
    """The presses, grouped by the screen that they were made on."""
    groups = defaultdict(list)
    for press in presses:
        groups[press.before.name].append(press)
    return list(groups.values())


def record_of(presses: Sequence[Press]) -> TrainingRecord:
    record = TrainingRecord(transitions={press.key for press in presses})
    for press in presses:
        record.episodes.setdefault(press.episode.source, set()).add(press.episode.episode_id)
    return record


def _name(episode: Episode) -> tuple[str, str]:
    return episode_name(episode.source, episode.episode_id)


def _training_episodes(sources: Sequence[TrainingSource], skips: Skips) -> Iterator[Episode]:
    """A benchmark's real training items, and the episodes that no official split holds out."""
    episodes, lists = [], SplitLists()
    for source in sources:
        if isinstance(source, Split):
            yield from real_items(source)
            continue
        if Path(source, HEADER).is_file():
            yield from real_items(open_benchmark(source).train)
            continue
        for part in read_sources([source], skips):
            if isinstance(part, Episode):
                episodes.append(part)
            elif isinstance(part, SplitList):
                lists.add_list(part)
            elif len(episodes) < MAX_PRESSES and not (part.split and part.split[1] == "test"):
                # A shard's episodes hold their pixels, so only the first few shards fit in memory.
                episodes += join_steps(part.steps(skips), skips)
    sides = lists.choose([], keys_by_source(episodes), skips, needs_test=False).sides_of(episodes)
    yield from (episode for episode, side in zip(episodes, sides, strict=True) if side in (EITHER, TRAIN))
