"""The project's own format: `episodes.jsonl`, one episode a line, and a split by app for the files below a folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ..data.action import Action, fold_word
from ..data.action_input import KNOWN_TYPES, from_fields, unknown_fields
from ..data.episode import Episode, Screenshot, Step, Target, main_app, origin_of
from ..data.images import Box, UnusableScreen
from ..data.redaction import secret_text_of
from ..utils.errors import RswtError, validating
from ..utils.files import StoredFormat, read_json_lines
from ..utils.reporting import Skips
from .base import NO_OUTCOME, Side, SourceFormat, SplitList, is_same_screen, screenshot_within, with_public_target
from .splits import BY_APP

# Not the folder's name: moving a corpus must not change the benchmark built from it.
_DEFAULT_SOURCE = "episodes"
_SPLIT_FILE = "split-by-app.json"
_SPLIT_FORMAT = StoredFormat("rswt-split")
_MAX_SCREEN_TEXT = 1_000_000
_FIX = "See docs/episodes.md for the fields."
_BAD_TARGET = (
    'its target is not read, nor is any like it. Write it as {"role": "link", "name": "Orders", '
    '"box": [left, top, right, bottom]}, with sides in 0..1; divide pixels by the screen\'s size.'
)
_BAD_ORIGIN = "its origin is not read, nor is any like it. Write it as https://shop.example or http://localhost:8000."


class _JsonlTarget(BaseModel, coerce_numbers_to_str=True):
    role: str | None = None
    name: str | None = None
    box: tuple[float, float, float, float]


class _JsonlStep(BaseModel):
    screenshot: str | None
    action: dict[str, Any] | None = None
    app: str | None = None
    screen_text: str | list[str | None] | None = None
    password_field: bool | None = None
    repeats: bool | None = None
    target: Any = None
    origin: Any = None


class _JsonlEpisode(BaseModel, coerce_numbers_to_str=True):
    episode_id: str = Field(min_length=1)
    steps: list[_JsonlStep]
    source: str | None = None
    goal: str | None = None


class _AppSplit(BaseModel):
    train: list[str]
    validation: list[str] = []
    test: list[str]


def _recognises(path: Path, named_by_user: bool) -> bool:
    return path.suffix.lower() == ".jsonl" if named_by_user else path.name.lower() == "episodes.jsonl"


def _read(path: Path, root: Path, skips: Skips) -> Iterator[Episode | SplitList]:
    first_seen: dict[tuple[str, str], tuple[str, Episode]] = {}
    for place, value in read_json_lines(path, skips):
        if not isinstance(value, dict):
            raise RswtError(f"{place}: a line must be one JSON object. {_FIX}")
        with validating(place, _FIX):
            record = _JsonlEpisode.model_validate(value)
        steps = _steps(record.steps, path.parent, root, place, skips)
        episode = Episode(record.episode_id, record.source or _DEFAULT_SOURCE, steps, record.goal)
        earlier_place, earlier = first_seen.setdefault((episode.source, episode.episode_id), (place, episode))
        if earlier != episode:
            raise RswtError(
                f"{place}: the episode_id {episode.episode_id!r} is also on {earlier_place}. "
                "Give each episode its own id."
            )
        yield _with_public_targets(episode, record.steps)
    for folder in path.resolve().parents:
        if folder.is_relative_to(root) and (folder / _SPLIT_FILE).exists():
            yield from _split_lists(folder / _SPLIT_FILE, [episode for _, episode in first_seen.values()])
            break


def _with_public_targets(episode: Episode, records: list[_JsonlStep]) -> Episode:
    typed = secret_text_of(episode)
    written = {number for number, record in enumerate(records) if record.action}
    first_left_out = min(written - {step.number for step in episode.steps if step.action}, default=len(records))
    steps = []
    for place, step in enumerate(episode.steps):
        steps.append(with_public_target(step, typed if episode.step_number(place) <= first_left_out else None))
    return replace(episode, steps=tuple(steps))


def _split_lists(path: Path, episodes: list[Episode]) -> Iterator[SplitList]:
    """The episodes on each side of a split by app. Those of an app that it does not name are on none."""
    split = _SPLIT_FORMAT.read(path, _AppSplit, _FIX)
    listed: dict[Side, list[str]] = {"train": split.train, "validation": split.validation, "test": split.test}
    sides = {side: {app.strip().lower() for app in apps} for side, apps in listed.items()}
    for first, second in combinations(sides, 2):
        if apps := sides[first] & sides[second]:
            raise RswtError(f"{path}: has the app {min(apps)!r} on both sides, {first} and {second}. Remove one.")
    for source, side in product(sorted({episode.source for episode in episodes}), sides):
        ids = (one.episode_id for one in episodes if one.source == source and fold_word(main_app(one)) in sides[side])
        yield SplitList(source, BY_APP, side, tuple(ids))


def _steps(records: list[_JsonlStep], folder: Path, root: Path, line: str, skips: Skips) -> tuple[Step, ...]:
    steps = []
    for number, record in enumerate(records):
        place = f"{line}, steps[{number}]"
        if not record.screenshot:
            skips.add("missing screenshot", place)
            continue
        screenshot = screenshot_within(root, folder, record.screenshot, place)
        action = _action(record.action, screenshot, place, skips)
        is_last = number + 1 == len(records)
        following = None if is_last else records[number + 1].screenshot
        if record.action is None and following:
            after = screenshot_within(root, folder, following, f"{line}, steps[{number + 1}]")
            skips.add("step without an action", place, is_harmless=is_same_screen(screenshot, after))
        elif action and not following:
            skips.add(NO_OUTCOME if is_last else "missing next step", place)
            action = None
        step = Step(
            screenshot,
            action,
            app=record.app or None,
            screen_text=_screen_text(record, place),
            password_field=record.password_field,
            number=number,
            repeats=record.repeats is not False,
            target=_target(record.target, place, skips),
            origin=_origin(record.origin, place, skips),
        )
        steps.append(step)
    return tuple(steps)


def _target(fields: object, place: str, skips: Skips) -> Target | None:
    if not fields:
        return None
    with suppress(ValidationError):
        target = _JsonlTarget.model_validate(fields)
        box = Box(*target.box)
        if 0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1:
            return Target(target.role or "", target.name or "", box)
    _warn_once(place, _BAD_TARGET, skips)
    return None


def _origin(address: object, place: str, skips: Skips) -> str | None:
    origin = origin_of(str(address))
    if address and not origin:
        _warn_once(place, _BAD_ORIGIN, skips)
    return origin


def _warn_once(place: str, problem: str, skips: Skips) -> None:
    """Warn of the first field with this problem. It is no error, since a step can be judged without the field."""
    if not any(caution.endswith(problem) for caution in skips.cautions):
        skips.cautions.add(f"{place}: {problem}")


def _action(fields: dict[str, Any] | None, screenshot: Screenshot, place: str, skips: Skips) -> Action | None:
    if fields is None:
        return None
    kind = fold_word(fields.get("action_type"))
    if isinstance(kind, str) and kind not in KNOWN_TYPES:
        try:
            action = _action_on(screenshot, fields)
        except ValidationError:
            skips.add(f"unknown action type {kind[:40]!r}", place)
            return None
    elif fields.get("pixels") is True:
        raise RswtError(f"{place}, action: its pixels must be the screen's size, as [width, height]. {_FIX}")
    else:
        with validating(f"{place}, action", _FIX):
            action = _action_on(screenshot, fields)
    for name in unknown_fields(fields):
        skips.cautions.add(f"Actions have the field {name[:40]!r}, which is not read.")
    if _contradicts_its_points(action):
        skips.cautions.add(
            "A swipe's direction is the opposite of its points. It should be the way that the finger moves: "
            "up, to scroll down a page."
        )
    return action


def _action_on(screenshot: Screenshot, fields: dict[str, Any]) -> Action:
    """The action. The screenshot is loaded only if it is needed, for a tool's call that counts in its pixels."""
    try:
        return from_fields(fields)
    except ValidationError:
        with suppress(UnusableScreen):
            return from_fields(fields, screenshot.load().size)
        raise


def _contradicts_its_points(action: Action) -> bool:
    if action.x is None or action.y is None or action.x2 is None or action.y2 is None:
        return False
    right, down = action.x2 - action.x, action.y2 - action.y
    moved = {"right": right, "left": -right, "down": down, "up": -down, None: 0}
    return moved[action.direction] < 0


def _screen_text(record: _JsonlStep, place: str) -> str | None:
    text = record.screen_text
    if isinstance(text, list):
        text = "\n".join(line for line in text if line is not None)
    if text and len(text) > _MAX_SCREEN_TEXT:
        raise RswtError(f"{place}: its screen_text is over the limit of {_MAX_SCREEN_TEXT:,} characters. Shorten it.")
    return text


FORMAT = SourceFormat("episodes.jsonl (one episode a line)", _recognises, _read)
