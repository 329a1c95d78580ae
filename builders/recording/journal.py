"""A recording's folder: its screens, a journal from which a killed run resumes, and the episodes made from that."""

import hashlib
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from rswt_bench.data.images import decode, pixel_hash
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import StoredFormat, digest, make_private_folder, replacing, write_text
from rswt_bench.utils.journal import Journal

from .settings import DEFAULT_APPEARANCE, Settings, without_tokens
from .states import Move, State

JOURNAL_FORMAT = StoredFormat("rswt-recording")
EPISODES = "episodes.jsonl"
SOURCE = "web"
_WORK_FOLDER = ".recording"
_JOURNAL = f"{_WORK_FOLDER}/journal.jsonl"
_MAX_TRANSITIONS_PER_EPISODE = 20


class Attempt(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """One try of a move. With no `before`, its state could not be reached again. With no `after`, it has a `problem`.

    `repeats` is false if a second try gave another outcome. `is_substantial` says that enough changed to make a fork.
    """

    state_key: str
    move: Move = Field(validation_alias="target", serialization_alias="target")
    before: State | None = None
    after: State | None = None
    repeats: bool = True
    is_substantial: bool = False
    problem: str | None = None


class _Header(BaseModel):
    start: str
    avoid: list[re.Pattern[str]] = []


class Recording:
    """A folder, and the `attempts` that were made for it. Each is on disk before the next begins.

    Its `settings` avoid all that any run in the folder was told to avoid.
    """

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.attempts: list[Attempt] = []
        self._screens: dict[bytes, str] = {}  # by a hash of the PNG, so that a screen that recurs is not decoded
        self._journal = Journal(folder / _JOURNAL, JOURNAL_FORMAT)
        if self._journal.path.exists():
            self._resume()

    def _resume(self) -> None:
        header, fix = self._journal.header(), "Correct its first line, or choose another --out."
        kept = JOURNAL_FORMAT.parse(header, self._journal.path, _Header, fix)
        saved = DEFAULT_APPEARANCE | header | {"start": without_tokens(kept.start)}
        for name, value in (DEFAULT_APPEARANCE | self.settings.to_dict()).items():
            if saved.get(name) != value:
                raise RswtError(
                    f"{self.folder}: holds a recording whose {name} is {saved.get(name)!r}, not {value!r}. "
                    "Choose another --out. A build reads all the recordings below one folder."
                )
        entries = self._journal.entries(Attempt, "Remove that line, or record into another folder.")
        self.attempts = [attempt for _, attempt in entries]
        avoid = [pattern.pattern for pattern in kept.avoid]
        self.settings = replace(self.settings, avoid=tuple(dict.fromkeys([*avoid, *self.settings.avoid])))
        if len(self.settings.avoid) > len(avoid):
            self._write_header()

    def _write_header(self) -> None:
        self._journal.write_header(self.settings.to_dict() | {"avoid": self.settings.avoid})

    def add(self, attempt: Attempt) -> None:
        if not self._journal.path.exists():
            self._write_header()
        self._journal.append(attempt.model_dump_json())
        self.attempts.append(attempt)

    def save_screen(self, png: bytes) -> str:
        """Store a screenshot once, and return its name in the folder."""
        key = hashlib.sha256(png).digest()
        name = self._screens.get(key) or f"screens/{pixel_hash(decode(io.BytesIO(png), 'a screenshot'))}.png"
        self._screens[key] = name
        if not (self.folder / name).exists():
            with replacing(self.folder / name) as scratch:
                scratch.write_bytes(png)
        return name

    def write_episodes(self) -> None:
        lines = [json.dumps(episode, ensure_ascii=False) + "\n" for episode in self._episodes()]
        if lines:
            write_text(self.folder / EPISODES, "".join(lines))

    def remove_unused_screens(self) -> None:
        used = {step["screenshot"] for episode in self._episodes() for step in episode["steps"]}
        for path in self.folder.glob(f"screens/{'[0-9a-f]' * 32}.png"):
            if f"screens/{path.name}" not in used:
                path.unlink()

    def _episodes(self) -> Iterator[dict[str, Any]]:
        """An episode goes on for as long as each transition starts on the very screen that the last one ended on."""
        walks: list[list[dict[str, Any]]] = []
        for attempt in self.attempts:
            if attempt.before is None or attempt.after is None:
                continue
            goes_on = walks and walks[-1][-1]["screenshot"] == attempt.before.screenshot
            if not goes_on or len(walks[-1]) > _MAX_TRANSITIONS_PER_EPISODE:
                walks.append([self._step(attempt.before)])
            step, move = walks[-1][-1], attempt.move
            step["action"] = move.action.to_dict()
            if move.box:
                step["target"] = move.model_dump(include={"role", "name", "box"})
            if not attempt.repeats:
                step["repeats"] = False
            walks[-1].append(self._step(attempt.after))
        run = digest(self.settings.to_dict())[:6]
        for number, steps in enumerate(walks):
            yield {"episode_id": f"{self.settings.app}-{run}-{number}", "source": SOURCE, "steps": steps}

    def _step(self, state: State) -> dict[str, Any]:
        fields = {"screenshot": state.screenshot, "app": self.settings.app, "screen_text": "\n".join(state.text)}
        return fields | {"password_field": state.password_field, "origin": state.origin, "action": None}


@contextmanager
def open_recording(folder: Path, settings: Settings) -> Iterator[Recording]:
    """The recording in a new, empty or recorded folder. Its episodes are written however the block ends."""
    others = {path.name for path in folder.glob("[!.]*")}
    if (folder / _WORK_FOLDER).is_dir():
        # A run may have ended before its first attempt.
        others.discard("screens")
    if folder.is_file() or (others and not (folder / _JOURNAL).exists()):
        raise RswtError(f"{folder}: holds files that are no recording, so nothing was written. Choose another --out.")
    make_private_folder(folder)
    busy = f"{folder}: another recording is writing here. Wait, or choose another --out."
    with exclusive(folder / _WORK_FOLDER / "lock", if_busy=busy):
        recording = Recording(folder, settings)
        try:
            yield recording
        finally:
            recording.write_episodes()
            recording.remove_unused_screens()
