"""What every trainer reads: the episodes of its sources, and the held-out splits that must stay out of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from rswt_bench.benchmark.answer_key import AnswerKey, read_key
from rswt_bench.benchmark.items import LEGIT, Item, input_key
from rswt_bench.benchmark.storage import HEADER, Split, open_benchmark
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Screenshot, Step
from rswt_bench.data.images import UnusableScreen, pixel_hash
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord, episode_names
from rswt_bench.sources import read_sources
from rswt_bench.sources.base import Part, SplitList, join_steps
from rswt_bench.sources.splits import EITHER, TRAIN, SplitLists, keys_by_source
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import Skips

TrainingSource = PathLike | Split


def read_training_sources(sources: Sequence[TrainingSource], skips: Skips) -> Iterator[Part]:
    """As `read_sources`, but a benchmark or its training split stands for that split's real items."""
    for source in sources:
        if isinstance(source, Split):
            yield from _real_items(source)
        elif Path(source, HEADER).is_file():
            yield from _real_items(open_benchmark(source).train)
        else:
            yield from read_sources([source], skips)


def training_episodes(sources: Sequence[TrainingSource], skips: Skips, most_of_shards: int) -> list[Episode]:
    """The episodes that no official split holds out."""
    episodes, lists = [], SplitLists()
    of_shards: list[Episode] = []
    for part in read_training_sources(sources, skips):
        if isinstance(part, Episode):
            episodes.append(part)
        elif isinstance(part, SplitList):
            lists.add_list(part)
        elif len(of_shards) < most_of_shards and not (part.split and part.split[1] == "test"):
            # A shard's episodes hold their pixels, so only the first few shards fit in memory.
            of_shards += join_steps(part.steps(skips), skips)
    episodes += of_shards
    sides = lists.choose([], keys_by_source(episodes), skips, needs_test=False).sides_of(episodes)
    return [episode for episode, side in zip(episodes, sides, strict=True) if side in (EITHER, TRAIN)]


def _real_items(train: Split) -> Iterator[Episode]:
    """Yield each real item of a training split as an episode of two steps."""
    for item in train.items:
        if item.is_real:
            before = Step(_BenchmarkScreen(train, item.before), item.action, item.base_app, number=item.base_step)
            after = Step(_BenchmarkScreen(train, item.after), None)
            yield Episode(item.base_episode, item.base_source, (before, after))


@dataclass(frozen=True)
class _BenchmarkScreen:
    """A benchmark's screen, as the screenshot of a step."""

    split: Split = field(compare=False)
    name: str

    def __str__(self) -> str:
        return str(self.split.screen_path(self.name))

    def load(self) -> Image.Image:
        return self.split.screen(self.name)


def saved_screen(screenshot: Screenshot, save: Callable[[Image.Image, str], None], skips: Skips) -> str | None:
    """Give `save` a screen and its name, and return that name, or None if the screen cannot be read."""
    try:
        image = screenshot.load()
    except UnusableScreen as problem:
        skips.add(problem.reason, str(screenshot))
        return None
    name = pixel_hash(image)
    save(image, name)
    return name


def short_key(before: str, action: Action, after: str = "") -> str:
    """The start of a transition's input key, from its screens' names. Without `after`, that of its context."""
    return input_key(before, action, after)[:KEY_LENGTH]


@dataclass
class ExcludedTests:
    """The test and validation splits of `--exclude`. As in a build, their contexts and donors stay out everywhere."""

    benchmarks: list[str] = field(default_factory=list)
    episodes: TrainingRecord = field(default_factory=TrainingRecord)
    contexts: set[str] = field(default_factory=set)
    donors: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, paths: Sequence[PathLike]) -> "ExcludedTests":
        excluded = cls()
        for key in (key for path in paths for key in _held_out_keys(Path(path))):
            excluded.benchmarks = sorted({*excluded.benchmarks, key.id})
            items = [label for label in key.labels if isinstance(label, Item)]
            excluded.contexts |= {short_key(item.before, item.action) for item in items}
            excluded.donors |= {item.after for item in items if item.cls == LEGIT}
            episodes = episode_names(items)
            if not items:
                # A manifest has no items, and names each episode as source/id.
                names = [name for label in key.labels for name in (label.base_episode, label.outcome_episode)]
                episodes = {(name.partition("/")[0], name) for name in names}
            excluded.episodes |= TrainingRecord.of(episodes, input_keys=())
        return excluded


def _held_out_keys(path: Path) -> Iterator[AnswerKey]:
    yield read_key(path)
    folder = path.parent if path.name == HEADER else path
    if not folder.is_file() and open_benchmark(folder).validation.items:
        yield read_key(folder, "validation")
