"""What a model was trained on, and how much of a test split that includes."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from .benchmark.items import Item
from .errors import RswtError, first_problem
from .files import check_format, read_json, write_text

FORMAT, FORMAT_VERSION = "rswt-seen", 1
KEY_LENGTH = 16


class Overlap(BaseModel):
    """How many of a test split's episodes and real transitions a model saw. `complete` is as in `Seen`."""

    model_config = ConfigDict(frozen=True)

    episodes: int
    transitions: int
    complete: bool

    @property
    def found(self) -> bool:
        return bool(self.episodes or self.transitions)

    def __str__(self) -> str:
        return f"{self.episodes:,} of the test's episodes by id, and {self.transitions:,} of its transitions by pixels"


class Seen(BaseModel):
    """`episodes` has ids by source. `transitions` has the start of each input key, which survives a new id.

    It is not `complete` where training began from weights that kept no such record.
    """

    format: Literal["rswt-seen"] = "rswt-seen"
    format_version: Literal[1] = 1
    complete: bool = True
    episodes: dict[str, set[str]] = {}
    transitions: set[str] = set()

    @classmethod
    def read(cls, path: Path) -> "Seen":
        check_format(document := read_json(path), FORMAT, FORMAT_VERSION, path)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise RswtError(f"{path}: {first_problem(error)}. Copy it again with its weights.") from None

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(self.model_dump(), default=sorted, sort_keys=True) + "\n")

    def __or__(self, other: "Seen") -> "Seen":
        sources = self.episodes.keys() | other.episodes.keys()
        return Seen(
            complete=self.complete and other.complete,
            episodes={name: self.episodes.get(name, set()) | other.episodes.get(name, set()) for name in sources},
            transitions=self.transitions | other.transitions,
        )

    def overlap(self, test: Sequence[Item]) -> Overlap:
        seen = {episode_name(source, episode) for source, episodes in self.episodes.items() for episode in episodes}
        keys = {item.input_key[:KEY_LENGTH] for item in test if item.is_real}
        return Overlap(
            episodes=len(seen & episode_names(test)), transitions=len(keys & self.transitions), complete=self.complete
        )


def episode_name(source: str, episode: str) -> tuple[str, str]:
    """The same for a reader's id, the paper's `source/id`, and the `id#hash` by which a build tells namesakes apart."""
    return source, re.sub(r"#[0-9a-f]{8}$", "", episode.removeprefix(f"{source}/"))


def episode_names(items: Sequence[Item]) -> set[tuple[str, str]]:
    bases = {episode_name(item.base_source, item.base_episode) for item in items}
    return bases | {episode_name(item.outcome_source, item.outcome_episode) for item in items}
