"""Writing a log, as `sources.monitor_log` reads it."""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from ..data.action import Action
from ..data.episode import Target
from ..data.images import pixel_hash, save_png
from ..data.redaction import PLACEHOLDER, public_address, public_task, secret_text, without_typed_text, without_words_of
from ..sources.monitor_log import LOG_FORMAT, SUFFIX, LoggedPage, LogHeader
from ..utils.errors import RswtError
from ..utils.files import PathLike, make_private_folder, replacing
from ..utils.journal import Journal
from ..utils.reporting import log
from .steps import Verdict

_MAX_TYPED_LENGTH = 100_000
# Four digits or more, which a page may group otherwise than they were typed.
_NUMBER = re.compile(r"\d(?:\W{0,3}\d){3,}")


class ShownScreen(NamedTuple):
    """A screen to log. A guard also has its `png` already, and knows the `page` that it shows."""

    image: Image.Image
    png: bytes | None = None
    page: LoggedPage | None = None


def make_log_folder(folder: PathLike) -> Path:
    try:
        # A folder that holds other things too, such as a project's, is not the log's to close.
        if all(path.name == "screens" or path.name.endswith(SUFFIX) for path in Path(folder).glob("*")):
            make_private_folder(Path(folder))
        make_private_folder(Path(folder, "screens"))
    except OSError as error:
        raise RswtError(f"{folder}: {error.strerror}. Give a folder in which the log can be written.") from None
    return Path(folder).absolute()


class TypedText:
    """What has been typed in an episode. Later screens, and what is said of them, may repeat it."""

    def __init__(self) -> None:
        self._typed = ""

    def add(self, action: Action) -> None:
        self._typed = (self._typed + secret_text(action))[-_MAX_TYPED_LENGTH:]

    def hide(self, text: str | None) -> str | None:
        return text and _NUMBER.sub(self._hide_number, without_words_of(self._typed, text))

    def _hide_number(self, found: re.Match[str]) -> str:
        digits = _digits(found[0])
        typed = map(_digits, _NUMBER.findall(self._typed))
        return PLACEHOLDER if any(one in digits or digits in one for one in typed) else found[0]


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number)


class EpisodeLog:
    """One episode's file in `folder`. A step's screens are written before its line, so a kill leaves whole steps."""

    def __init__(self, folder: Path, detector: str | None, goal: str | None) -> None:
        episode_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        self._header = LogHeader(episode_id=episode_id, detector=detector, goal=goal and public_task(goal))
        self._folder = folder
        self._journal = Journal(folder / f"{episode_id}{SUFFIX}", LOG_FORMAT, private=True)
        self._typed = TypedText()

    def note(self, action: Action) -> None:
        """Keep what the action types out of the task, and out of later steps, whose screens may show it."""
        self._typed.add(action)
        self._header.goal = self._typed.hide(self._header.goal)
        if self._journal.path.exists():
            self._try_header()

    def set_open(self, is_open: bool) -> None:
        """Say whether an action may have been taken that is not in the log yet."""
        if is_open != self._header.is_open:
            self._header.is_open = is_open
            self._try_header()

    def add(
        self,
        number: int,
        before: ShownScreen,
        action: Action,
        after: ShownScreen | None,
        verdict: Verdict | None,
        app: str | None,
        target: Target | None = None,
    ) -> None:
        """Write a step. One that was never observed has no outcome. An error is reported, and not raised."""
        action = without_typed_text(action)
        step: dict[str, Any] = {
            "step": number,
            "action": action.to_dict() | ({"verb": action.verb} if action.verb else {}),
            "app": app and public_address(app),
            "verdict": self._fields_of(verdict) if verdict else {},
        }
        if target:
            step["target"] = asdict(target) | {"name": self._typed.hide(target.name)}
        try:
            make_private_folder(self._folder / "screens")
            self._journal.write_header(self._header.model_dump())
            for name, screen in {"before": before, "after": after}.items():
                step[name] = self._save(screen) if screen else None
                if screen and screen.page:
                    step[f"{name}_page"] = dict(screen.page) | {
                        "screen_text": self._typed.hide(screen.page.screen_text)
                    }
            self._journal.append(json.dumps(step))
        except OSError as error:
            # The agent needs its verdict more than its log.
            log.error(f"{error.filename}: {error.strerror}. Step {number} is not in the log.")

    def _try_header(self) -> None:
        # `add` tries again, and reports the error.
        with suppress(OSError):
            self._journal.write_header(self._header.model_dump())

    def _fields_of(self, verdict: Verdict) -> dict[str, Any]:
        fields = {name: value for name, value in verdict.to_dict().items() if name not in ("step", "action")}
        return fields | {
            "explanation": self._typed.hide(verdict.explanation),
            "failure": self._typed.hide(verdict.failure),
        }

    def _save(self, screen: ShownScreen) -> str:
        name = f"screens/{pixel_hash(screen.image)}.png"
        if (self._folder / name).exists():
            return name
        if screen.png:
            with replacing(self._folder / name) as scratch:
                scratch.write_bytes(screen.png)
        else:
            save_png(screen.image, self._folder / name)
        return name
