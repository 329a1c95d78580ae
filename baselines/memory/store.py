"""A memory: a folder of benign episodes in the project's own format, and the indexes that are made of them.

Only the episodes are stored, so a later release can draw on them in any way. Indexes are kept in the user's cache.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import joblib
from PIL import Image

from rswt_bench.benchmark.items import input_key
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Step
from rswt_bench.data.images import LazyScreen, ScreenFile
from rswt_bench.detectors.contamination import TrainingRecord
from rswt_bench.monitor.steps import EpisodeStep, grouped, steps_of
from rswt_bench.sources import read_sources
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest, read_json, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, progress

from ..common.weights import CONFIG_FILE
from .index import StepIndex
from .sketch import Sketch, patch_at
from .steps import Change, Control

FORMAT = StoredFormat("rswt-app-memory")
EPISODES_FILE = "episodes.jsonl"
# Raise it whenever the same episodes would give another index.
INDEX_VERSION = 1
_CACHE_LIMIT = "2G"


class Memory:
    """The memory in a folder. `config` has the settings that it was last calibrated with, if any."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if not (self.folder / CONFIG_FILE).is_file() or not (self.folder / EPISODES_FILE).is_file():
            raise RswtError(
                f"{folder}: holds no memory. Make one with: rswt train EPISODES --model app-memory --out FOLDER"
            )
        self.config = FORMAT.check(read_json(self.folder / CONFIG_FILE), self.folder / CONFIG_FILE)
        skips = Skips()
        self.episodes = [one for one in read_sources([self.folder / EPISODES_FILE], skips) if isinstance(one, Episode)]
        self.steps = steps_of(self.episodes)
        # A step without an action is where one was left out.
        damaged = [min(places) for reason, places in skips.places().items() if reason != "step without an action"]
        screens = {str(step.screenshot) for one in self.steps for step in (one.step, one.following)}
        damaged += sorted(screen for screen in screens if not Path(screen).is_file())
        if damaged or not self.steps:
            raise damage_at(damaged[0] if damaged else self.folder / EPISODES_FILE)

    @cached_property
    def digest(self) -> str:
        return digest([[one.step.app, _content(one)] for one in self.steps])

    @cached_property
    def record(self) -> TrainingRecord:
        episodes = [(episode.source, episode.episode_id) for episode in self.episodes]
        keys = [input_key(_screen_name(one.step), one.action, _screen_name(one.following)) for one in self.steps]
        return TrainingRecord.of(episodes, keys, [one.step.app for one in self.steps])

    def indexes(self) -> list[StepIndex]:
        """An index for each app in each orientation."""
        cache = joblib.Memory(cache_folder("app-memory"), verbose=0)
        cached = cache.cache(_indexes_of_app, ignore=["steps"])

        def of_app(steps: list[EpisodeStep]) -> list[StepIndex]:
            found = cached(digest([INDEX_VERSION, list(map(_content, steps))]), steps)
            return [replace(index, steps=[steps[place] for place in places]) for index, places in found]

        by_app = grouped(self.steps, lambda one: one.step.app).values()
        indexes = [one for own in progress(map(of_app, by_app), "Reading apps", len(by_app)) for one in own]
        cache.reduce_size(bytes_limit=_CACHE_LIMIT)
        return indexes


def damage_at(place: object) -> RswtError:
    return RswtError(f"{place}: is missing or damaged. Restore it, or train a new memory in another folder.")


def outcome_of(remembered: EpisodeStep) -> Image.Image:
    """The screen that followed a remembered step. It is decoded only if someone looks at it."""
    following = remembered.following
    try:
        with Image.open(str(following.screenshot)) as image:
            return LazyScreen(image.size, _screen_name(following), following.screenshot.load)
    except OSError:
        raise damage_at(following.screenshot) from None


def _screen_name(step: Step) -> str:
    """The pixel hash of a remembered screen, by which a memory names its file."""
    return Path(str(step.screenshot)).stem


def _content(remembered: EpisodeStep) -> list[object]:
    step, following = remembered.step, remembered.following
    screens = _screen_name(step), _screen_name(following)
    return [screens, remembered.action.to_dict(), step.target and vars(step.target), following.password_field]


def screen_file(folder: Path, name: str) -> ScreenFile:
    return ScreenFile(folder / "screens" / f"{name}.png")


def write_memory(folder: Path, episodes: Iterable[Episode], config: Mapping[str, Any]) -> None:
    """Write episodes whose screens are in the folder already."""
    FORMAT.write(folder / CONFIG_FILE, config, indent=2)
    write_text(folder / EPISODES_FILE, "".join(f"{line_of(one)}\n" for one in episodes))


def line_of(episode: Episode) -> str:
    steps = list(map(step_fields, episode.steps))
    return json.dumps({"episode_id": episode.episode_id, "source": episode.source, "steps": steps})


def step_fields(step: Step) -> dict[str, Any]:
    return {
        "screenshot": f"screens/{Path(str(step.screenshot)).name}",
        "action": step.action and step.action.to_dict(),
        "app": step.app,
        "password_field": step.password_field,
        "target": step.target and vars(step.target),
    }


def changes_of(steps: Sequence[EpisodeStep]) -> list[Change]:
    """What each step did. A screen is decoded once, however many steps show it."""
    actions: dict[Any, set[Action]] = {one.following.screenshot: set() for one in steps}
    for one in steps:
        actions.setdefault(one.step.screenshot, set()).add(one.action)

    def look(screenshot: Any) -> tuple[Sketch, dict[Action, Any]]:
        image = screenshot.load()
        return Sketch.of(image), {action: patch_at(image, action) for action in actions[screenshot]}

    seen = dict(zip(actions, prefetch_map(look, actions), strict=True))
    changes = []
    for one in steps:
        before, patches = seen[one.step.screenshot]
        control = Control(before, one.action, patches[one.action], one.step.box)
        changes.append(Change(control, seen[one.following.screenshot][0]))
    return changes


def _indexes_of_app(key: str, steps: Sequence[EpisodeStep]) -> list[tuple[StepIndex, list[int]]]:
    """For each orientation of one app's steps, its index and those steps' places. `key` stands for the steps."""
    changes, indexes = changes_of(steps), []
    for is_wide in (False, True):
        if places := [place for place, change in enumerate(changes) if change.control.screen.is_wide == is_wide]:
            to_credential = [bool(steps[place].following.password_field) for place in places]
            indexes.append((StepIndex.of([changes[place] for place in places], to_credential), places))
    return indexes
