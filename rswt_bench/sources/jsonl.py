"""Our own format: `episodes.jsonl`, one episode a line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..data.action import ACTION_TYPES, Action, fold_word
from ..data.episode import Episode, Step
from ..utils.errors import RswtError, first_problem
from ..utils.files import read_json_lines
from ..utils.reporting import Skips
from .paths import screenshot_within

LAYOUT = "episodes.jsonl (one episode a line)"
# Not the folder's name: moving a corpus must not change the benchmark built from it.
_UNNAMED_SOURCE = "episodes"
_FIX = "See docs/sources.md for the fields."


class _StepRecord(BaseModel):
    screenshot: str | None
    action: dict[str, Any] | None = None
    app: str | None = None
    screen_text: str | list[str] | None = None
    password_field: bool | None = None


class _EpisodeRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode_id: str = Field(min_length=1)
    steps: list[_StepRecord]
    source: str | None = None
    goal: str | None = None


def recognises(path: Path, named_by_user: bool) -> bool:
    return path.suffix.lower() == ".jsonl" if named_by_user else path.name.lower() == "episodes.jsonl"


def read(path: Path, root: Path, skips: Skips) -> Iterator[Episode]:
    first_seen: dict[tuple[str, str], tuple[str, Episode]] = {}
    for place, value in read_json_lines(path):
        try:
            record = _EpisodeRecord.model_validate(value)
        except ValidationError as error:
            problem = first_problem(error) if isinstance(value, dict) else "a line must be one JSON object"
            raise RswtError(f"{place}: {problem}. {_FIX}") from None
        steps = tuple(_steps(record, path.parent, root, place, skips))
        episode = Episode(record.episode_id, record.source or _UNNAMED_SOURCE, steps, record.goal)
        earlier_place, earlier = first_seen.setdefault((episode.source, episode.episode_id), (place, episode))
        if earlier != episode:
            raise RswtError(
                f"{place}: the episode_id {episode.episode_id!r} is also on {earlier_place}. "
                "Give each episode its own id."
            )
        yield episode


def _steps(record: _EpisodeRecord, folder: Path, root: Path, line: str, skips: Skips) -> Iterator[Step]:
    for index, step in enumerate(record.steps):
        place = f"{line}, steps[{index}]"
        if not step.screenshot:
            skips.add("missing screenshot", place)
            continue
        action = _action(step.action, place, skips)
        following = record.steps[index + 1 : index + 2]
        if following and step.action is None:
            skips.add("step without an action", place)
        text = "\n".join(step.screen_text) if isinstance(step.screen_text, list) else step.screen_text
        yield Step(
            screenshot_within(root, folder, step.screenshot, place),
            action if following and following[0].screenshot else None,
            step.app or None,
            text,
            step.password_field,
        )


def _action(fields: dict[str, Any] | None, place: str, skips: Skips) -> Action | None:
    if fields is None:
        return None
    kind = fold_word(fields.get("action_type"))
    if isinstance(kind, str) and kind not in ACTION_TYPES:
        skips.add(f"unknown action type {kind[:40]!r}", place)
        return None
    try:
        return Action(**fields)
    except ValidationError as error:
        raise RswtError(f"{place}, action: {first_problem(error)}. {_FIX}") from None
