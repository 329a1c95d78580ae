"""A memory: a folder of benign episodes in the project's own format, and the atlases that are made of them.

Only the episodes are stored, so a later release can draw on them in any way. Atlases are kept in the user's cache.
"""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import input_key
from rswt_bench.data.action import Action
from rswt_bench.data.episode import Episode, Step
from rswt_bench.data.images import LazyScreen, ScreenFile
from rswt_bench.detectors.contamination import TrainingRecord, episode_name
from rswt_bench.sources import read_sources
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import PathLike, StoredFormat, digest, read_json, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, progress

from ..common.weights import CONFIG_FILE
from .atlas import Atlas
from .sketch import Sketch, patch_at
from .steps import Change, Control

FORMAT = StoredFormat("rswt-app-memory")
EPISODES_FILE = "episodes.jsonl"
# Raise it whenever the same episodes would give another atlas.
ATLAS_VERSION = 1
_CACHE_LIMIT = "2G"


class Remembered(NamedTuple):
    """A remembered step, its action, and the step that followed."""

    episode: Episode
    step: Step
    action: Action
    following: Step

    @property
    def screens(self) -> tuple[str, str]:
        """The pixel hashes of its two screens, by which a memory names their files."""
        return Path(str(self.step.screenshot)).stem, Path(str(self.following.screenshot)).stem

    @property
    def content(self) -> list[object]:
        target = self.step.target
        return [self.screens, self.action.to_dict(), target and vars(target), self.following.password_field]

    def outcome(self) -> Image.Image:
        """Its outcome, which is decoded only if someone looks at it."""
        with Image.open(str(self.following.screenshot)) as image:
            return LazyScreen(image.size, self.screens[1], self.following.screenshot.load)


class Chapter(NamedTuple):
    """An atlas with the step of each of its rows, and whether its screens are wider than tall."""

    atlas: Atlas
    steps: list[Remembered]
    is_wide: bool
    episodes: list[tuple[str, str]]  # the name of each step's

    def without(self, episodes: Container[tuple[str, str]]) -> "Chapter":
        kept = np.array([name not in episodes for name in self.episodes])
        return self if kept.all() else self._replace(atlas=replace(self.atlas, kept=self.atlas.kept & kept))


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
            place = damaged[0] if damaged else self.folder / EPISODES_FILE
            raise RswtError(f"{place}: is missing or damaged. Restore it, or train a new memory in another folder.")

    @cached_property
    def digest(self) -> str:
        return digest([[one.step.app, one.content] for one in self.steps])

    @cached_property
    def record(self) -> TrainingRecord:
        episodes = [(episode.source, episode.episode_id) for episode in self.episodes]
        keys = [input_key(one.screens[0], one.action, one.screens[1]) for one in self.steps]
        return TrainingRecord.of(episodes, keys, [one.step.app for one in self.steps])

    def chapters(self) -> list[Chapter]:
        by_app = defaultdict(list)
        for one in self.steps:
            by_app[one.step.app].append(one)
        cache = joblib.Memory(cache_folder("app-memory"), verbose=0)
        cached = cache.cache(_atlases, ignore=["steps"])

        def of_app(steps: list[Remembered]) -> list[Chapter]:
            found = cached(digest([ATLAS_VERSION, [one.content for one in steps]]), steps)
            names = [episode_name(one.episode.source, one.episode.episode_id) for one in steps]
            return [
                Chapter(atlas, [steps[row] for row in rows], is_wide, [names[row] for row in rows])
                for is_wide, (atlas, rows) in found.items()
            ]

        chapters = [one for own in progress(map(of_app, by_app.values()), "Reading apps", len(by_app)) for one in own]
        cache.reduce_size(bytes_limit=_CACHE_LIMIT)
        return chapters


def steps_of(episodes: Iterable[Episode]) -> list[Remembered]:
    return [
        Remembered(episode, step, step.action, following)
        for episode in episodes
        for step, following in pairwise(episode.steps)
        if step.action
    ]


def screen_file(folder: Path, name: str) -> ScreenFile:
    return ScreenFile(folder / "screens" / f"{name}.png")


def write_memory(folder: Path, episodes: Iterable[Episode], config: Mapping[str, Any]) -> None:
    """Write episodes whose screens are in the folder already."""
    FORMAT.write(folder / CONFIG_FILE, config, indent=2)
    lines = [
        json.dumps({"episode_id": one.episode_id, "source": one.source, "steps": list(map(step_fields, one.steps))})
        for one in episodes
    ]
    write_text(folder / EPISODES_FILE, "\n".join(lines) + "\n")


def step_fields(step: Step) -> dict[str, Any]:
    return {
        "screenshot": f"screens/{Path(str(step.screenshot)).name}",
        "action": step.action and step.action.to_dict(),
        "app": step.app,
        "password_field": step.password_field,
        "target": step.target and vars(step.target),
    }


def changes_of(steps: Sequence[Remembered]) -> list[Change]:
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


def _atlases(key: str, steps: Sequence[Remembered]) -> dict[bool, tuple[Atlas, list[int]]]:
    """For each orientation of one app's steps, its atlas and those steps' places. `key` stands for the steps."""
    changes, atlases = changes_of(steps), {}
    for is_wide in (False, True):
        if rows := [row for row, change in enumerate(changes) if change.control.screen.is_wide == is_wide]:
            to_credential = [bool(steps[row].following.password_field) for row in rows]
            atlases[is_wide] = Atlas.of([changes[row] for row in rows], to_credential), rows
    return atlases
