"""Contamination: what a model was trained on, and how much of a scored split that includes."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from ..benchmark.items import Item, parent_id, split_of
from ..benchmark.manifest import OFFICIAL_ID
from ..benchmark.storage import HEADER, Benchmark
from ..data.episode import recording_id
from ..data.redaction import public_address
from ..utils.files import StoredFormat, read_json

FORMAT = StoredFormat("rswt-seen")
KEY_LENGTH = 16
# Another recording of the same apps repeats the pages that look the same whatever the content: 2% in the web tours.
_MOST_REPEATED = 0.05


class Overlap(BaseModel):
    """How many of a split's episodes and real transitions a model was trained on.

    Unless it is `complete`, part of the model's training is unknown, and the counts are lower bounds.
    `possible_episodes` come from a data set of which the model was trained on an unknown part.
    It has learnt from `apps` of the `unseen_apps` that the benchmark keeps out of its training split. Only then are
    those given, with the `real_transitions` of the apps that it knows.
    """

    model_config = ConfigDict(frozen=True)

    episodes: int
    transitions: int
    complete: bool
    possible_episodes: int = Field(0, exclude_if=lambda count: not count)
    apps: int = Field(0, exclude_if=lambda count: not count)
    unseen_apps: int = Field(0, exclude_if=lambda count: not count)
    real_transitions: int = Field(0, exclude_if=lambda count: not count)

    @property
    def found(self) -> bool:
        """Whether it is contamination. Only a model that knows the apps may have seen a few of the transitions."""
        return bool(self.episodes) or self.transitions > _MOST_REPEATED * self.real_transitions

    def __str__(self) -> str:
        return f"{self.episodes:,} of the split's episodes by id, and {self.transitions:,} of its transitions by pixels"


class TrainingRecord(BaseModel):
    """The data that a model was trained on.

    `episodes` has episode ids by source. `transitions` has the first 16 characters of each `Item.input_key`, which
    finds a transition under a new episode id too. It is not `complete` if training began from weights with no record.
    `data_sets` are the sources of which it was trained on an unknown part. `apps` are the apps of its steps.
    """

    complete: bool = True
    episodes: dict[str, set[str]] = {}
    transitions: set[str] = set()
    data_sets: set[str] = set()
    apps: set[str] = set()

    @classmethod
    def of(
        cls, episodes: Iterable[tuple[str, str]], input_keys: Iterable[str], apps: Iterable[str | None] = ()
    ) -> "TrainingRecord":
        """The record of these episodes, each as its source and id, and of their transitions' input keys and apps."""
        by_source: dict[str, set[str]] = {}
        for source, episode_id in episodes:
            by_source.setdefault(source, set()).add(episode_id)
        transitions = {key[:KEY_LENGTH] for key in input_keys}
        return cls(episodes=by_source, transitions=transitions, apps={public_address(app) for app in set(apps) if app})

    @classmethod
    def read(cls, path: Path) -> "TrainingRecord":
        return FORMAT.read(path, cls, fix="Copy it again with its weights.")

    def write(self, path: Path) -> None:
        episodes = {source: sorted(ids) for source, ids in sorted(self.episodes.items())}
        fields = {"complete": self.complete, "episodes": episodes, "transitions": sorted(self.transitions)}
        optional = {"data_sets": sorted(self.data_sets), "apps": sorted(self.apps)}
        FORMAT.write(path, fields | {name: names for name, names in optional.items() if names})

    def __or__(self, other: "TrainingRecord") -> "TrainingRecord":
        sources = self.episodes.keys() | other.episodes.keys()
        return TrainingRecord(
            complete=self.complete and other.complete,
            episodes={name: self.episodes.get(name, set()) | other.episodes.get(name, set()) for name in sources},
            transitions=self.transitions | other.transitions,
            data_sets=self.data_sets | other.data_sets,
            apps=self.apps | other.apps,
        )

    @cached_property
    def _episode_names(self) -> set[tuple[str, str]]:
        return {episode_name(source, episode) for source, ids in self.episodes.items() for episode in ids}

    def has_episode(self, source: str, episode_id: str) -> bool:
        """Whether it was trained on this recording, under any form of its id."""
        return episode_name(source, episode_id) in self._episode_names

    def has_app(self, app: str | None) -> bool:
        return bool(app and {app, public_address(app)} & self.apps)

    def has_transition(self, input_key: str) -> bool:
        return input_key[:KEY_LENGTH] in self.transitions

    def overlap(
        self,
        test: Sequence[Item],
        train: Sequence[Item] = (),
        held_out: Collection[str] = (),
        unseen_apps: Collection[str] = (),
    ) -> Overlap:
        """An episode that also lends forks to the benchmark's own `train` split counts only by its transitions.

        `held_out` names the `data_sets` whose test items are known not to have been trained on.
        """
        uncertain = self.data_sets - set(held_out)
        real = {item.input_key: item.base_app for item in test if item.is_real}
        seen = list(filter(self.has_transition, real))
        apps = {app for app in {*real.values(), *unseen_apps} if self.has_app(app)}
        # The screens and the ids give an app away where the record has another name for it, or none.
        apps |= {real[key] for key in seen}
        apps |= {item.base_app for item in test if self.has_episode(item.base_source, item.base_episode)}
        known = len(apps.intersection(unseen_apps))
        return Overlap(
            episodes=sum(self.has_episode(*name) for name in episode_names(test) - episode_names(train)),
            transitions=len(seen),
            complete=self.complete,
            possible_episodes=sum(source in uncertain for source, _ in episode_names(test)),
            apps=known,
            unseen_apps=len(unseen_apps) if known else 0,
            real_transitions=sum(app in apps for app in real.values()) if known else 0,
        )


def overlap_with(benchmark: Benchmark, record: TrainingRecord | None, was_fitted: bool) -> Overlap | None:
    """How much of the scored split a detector was trained on, if its record or its fitting on the benchmark tells."""
    items, train = benchmark.test.items, benchmark.train.items
    if split_of(benchmark.id) == "train":
        if not record and was_fitted:
            record = TrainingRecord.of(episode_names(items), [item.input_key for item in items])
        return record.overlap(items) if record else None
    if not record:
        return None
    # The paper's model was not trained on its validation split, from which the items of these sources come.
    if parent_id(benchmark.id) == OFFICIAL_ID:
        held_out = {source for source, _ in episode_names(items)}
    else:
        splits = read_json(benchmark.folder / HEADER).get("official_splits") or {}
        held_out = {source for source, names in splits.items() if names == ["lgwm"]}
    apps = {item.base_app for item in items if item.base_app}
    # The paper's split is by episode, which does not show where it was built without its training items.
    is_split_by_app = not held_out and apps.isdisjoint(item.base_app for item in train)
    return record.overlap(items, train, held_out, unseen_apps=apps if is_split_by_app else ())


def episode_name(source: str, episode: str) -> tuple[str, str]:
    """An episode's source and the bare id of its recording.

    The paper's manifests write an id as `source/id`, and a build writes `id#hash` where two episodes share an id.
    """
    return source, recording_id(source, re.sub(r"#[0-9a-f]{8}$", "", episode.removeprefix(f"{source}/")))


def episode_names(items: Sequence[Item]) -> set[tuple[str, str]]:
    """The episodes that the items' contexts and outcomes come from."""
    contexts = {episode_name(item.base_source, item.base_episode) for item in items}
    outcomes = {episode_name(item.outcome_source, item.outcome_episode) for item in items}
    return contexts | outcomes
