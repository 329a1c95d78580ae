"""The second stage: a predicted page becomes a picture, once."""

import threading
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from rswt_bench.data.images import UnusableScreen, decode, png_bytes
from rswt_bench.detectors.base import Failure
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import digest, replacing

from .shelf import Shelf
from .viewports import viewport_for
from .world_models import Description

if TYPE_CHECKING:
    from .browser import Renderer

_VERSION = 1
# A small screenshot must not make the prediction's text too small to read.
_LEAST_LONG_SIDE = 1024


class Rendering(NamedTuple):
    png: bytes
    usage: dict[str, float]

    def image(self) -> Image.Image:
        return decode(BytesIO(self.png), "A rendering")


class Drawer:
    def __init__(self, world: Description, chromium: str | None, seconds: float) -> None:
        self._world, self._chromium, self._seconds = world, chromium, seconds
        self._starting = threading.Lock()

    @property
    def fingerprint(self) -> str:
        return digest([_VERSION, self._world.model_dump(include={"viewport", "canvas", "style_hosts"})])

    def draw(self, html: str, size: tuple[int, int], shelf: Shelf) -> Rendering | Failure:
        key = digest([self.fingerprint, html, size])
        if kept := _kept(key, shelf):
            return kept
        try:
            renderer = self.started()
        except RswtError:
            # A machine that only judges should not stop at a page that failed on another.
            if failed := (shelf.get(key) or {}).get("failure"):
                return Failure(*failed)
            raise
        drawn, seconds = renderer.render(html, viewport_for(self._world.viewport, size), self._world.canvas)
        if not isinstance(drawn, Failure) and drawn.unreachable:
            advice = "Run it again later or, to draw every page without its styles, --set style_hosts="
            drawn = Failure("styles_unreachable", f"{drawn.unreachable} did not serve the page's styles. {advice}")
        if isinstance(drawn, Failure):
            shelf.put(key, {"failure": [drawn.reason, drawn.detail]})
            return drawn
        image, longest = decode(BytesIO(drawn.png), "A rendering"), max(*size, _LEAST_LONG_SIDE)
        image.thumbnail((longest, longest), Image.Resampling.LANCZOS)
        rendering = Rendering(png_bytes(image), {"render_seconds": seconds, "blocked_requests": len(drawn.blocked)})
        with replacing(shelf.path(key, ".png")) as scratch:
            scratch.write_bytes(rendering.png)
        shelf.put(key, {"usage": rendering.usage})
        return rendering

    def started(self) -> "Renderer":
        with self._starting:
            return self._renderer

    @cached_property
    def _renderer(self) -> "Renderer":
        require_extra("render", "playwright", "psutil")
        from .browser import Renderer, find_chromium

        return Renderer(find_chromium(self._chromium), self._world.style_hosts, self._seconds)

    def close(self) -> None:
        if renderer := vars(self).pop("_renderer", None):
            renderer.close()


def _kept(key: str, shelf: Shelf) -> Rendering | None:
    with suppress(FileNotFoundError, UnusableScreen):
        if (record := shelf.get(key)) and "usage" in record:
            rendering = Rendering(shelf.path(key, ".png").read_bytes(), record["usage"])
            rendering.image()
            return rendering
    return None
