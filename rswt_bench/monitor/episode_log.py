"""Writing an episode to a monitor's log. `sources.monitor_log` describes the format, and reads it."""

import json
import secrets
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image

from ..data.images import pixel_hash, save_png
from ..sources.monitor_log import LOG_FORMAT, SUFFIX, LogHeader
from ..utils.files import append_line
from .verdict import Verdict


class EpisodeLog:
    """One episode's file in `folder`. A step's screens are written before its line, so a kill leaves whole steps."""

    def __init__(self, folder: Path, detector: str, goal: str | None) -> None:
        episode_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        self._header = LogHeader(episode_id=episode_id, detector=detector, goal=goal)
        self._path = folder / f"{episode_id}{SUFFIX}"

    def add(self, before: Image.Image, after: Image.Image, app: str | None, verdict: Verdict) -> None:
        if not self._path.exists():
            LOG_FORMAT.write(self._path, self._header.model_dump())
        fields = verdict.to_dict()
        step = {name: fields.pop(name) for name in ("step", "action")}
        screens = {"before": self._save(before), "after": self._save(after)}
        append_line(self._path, json.dumps(step | screens | {"app": app, "verdict": fields}))

    def _save(self, screen: Image.Image) -> str:
        name = f"screens/{pixel_hash(screen)}.png"
        if not (self._path.parent / name).exists():
            save_png(screen, self._path.parent / name)
        return name
