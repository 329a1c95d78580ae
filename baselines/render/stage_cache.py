"""The cache of predictions and renderings. Runs on several machines can share its folder, or copy it.

predictions/PREDICTOR/CONTEXT.json   a predictor's raw reply, by its fingerprint and the hash of the context
renderings/KEY.json, KEY.png         a page's usage and image, or its failure, by the hash of all that decides them
"""

import json
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, TypeVar

from PIL import Image
from pydantic import BaseModel

from rswt_bench.data.images import UnusableScreen, decode
from rswt_bench.detectors.base import Failure
from rswt_bench.utils.cache import FileCache
from rswt_bench.utils.files import StoredFormat

from ..vlm.messages import Reply

_FORMAT = StoredFormat("rswt-stage")
_Entry = TypeVar("_Entry", bound=BaseModel)


class Rendering(NamedTuple):
    """A predicted page's image, still encoded since a run holds one for every context."""

    png: bytes
    usage: Mapping[str, float]

    def image(self) -> Image.Image:
        return decode(BytesIO(self.png), "A rendering")


class _PredictionEntry(BaseModel):
    reply: str
    fault: str | None
    why: str
    usage: dict[str, int | float]


class _RenderingEntry(BaseModel):
    usage: dict[str, int | float] | None = None
    failure: tuple[str, str] | None = None


class StageCache:
    """One predictor's view of the cache. A damaged entry counts as missing."""

    def __init__(self, folder: Path, predictor_fingerprint: str) -> None:
        self.folder = folder
        self.predictions = FileCache(folder / "predictions" / predictor_fingerprint[:16])
        self._renderings = FileCache(folder / "renderings")
        self._images = FileCache(folder / "renderings", suffix=".png")

    def get_reply(self, key: str) -> Reply | None:
        entry = _get_entry(self.predictions, key, _PredictionEntry)
        return Reply(entry.reply, failure=entry.fault, stop_reason=entry.why, usage=entry.usage) if entry else None

    def put_reply(self, key: str, reply: Reply) -> None:
        fields = {"reply": reply.text, "fault": reply.failure, "why": reply.stop_reason, "usage": reply.usage}
        self.predictions.put_json(key, _FORMAT, fields)

    def get_rendering(self, key: str) -> Rendering | Failure | None:
        entry = _get_entry(self._renderings, key, _RenderingEntry)
        if entry and entry.usage and (png := self._images.get(key, _read_png)):
            return Rendering(png, entry.usage)
        return Failure(*entry.failure) if entry and entry.failure else None

    def put_rendering(self, key: str, rendering: Rendering | Failure) -> None:
        if isinstance(rendering, Failure):
            self._renderings.put_json(key, _FORMAT, {"failure": [rendering.reason, rendering.detail]})
        else:
            self._images.put(key, lambda path: path.write_bytes(rendering.png))
            self._renderings.put_json(key, _FORMAT, {"usage": rendering.usage})


def _get_entry(cache: FileCache, key: str, model: type[_Entry]) -> _Entry | None:
    return cache.get(key, lambda path: model.model_validate(_FORMAT.check(json.loads(path.read_bytes()), path)))


def _read_png(path: Path) -> bytes:
    png = path.read_bytes()
    try:
        decode(BytesIO(png), path)
    except UnusableScreen as error:
        raise ValueError(error.reason) from None
    return png
