"""The second stage: a predicted page becomes an image, once."""

import threading
from io import BytesIO
from typing import TYPE_CHECKING

from PIL import Image

from rswt_bench.data.images import decode, png_bytes
from rswt_bench.detectors.base import Failure
from rswt_bench.utils.chromium import find_chromium
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import digest

from .stage_cache import Rendering, StageCache
from .world_models import WorldModelFormat, viewport_for

if TYPE_CHECKING:
    from .browser import Chromium

# Raise it whenever the same page would give another image.
_VERSION = 1
# A small screen must not make the prediction's text too small to read.
_MIN_LONG_SIDE = 1024


class Renderer:
    """The renderer of one world model's pages, for any thread. It needs Chromium only for a page that is not cached."""

    def __init__(self, world: WorldModelFormat, program: str | None, timeout: float) -> None:
        self.fingerprint = digest([_VERSION, world.model_dump(include={"viewport", "canvas", "style_hosts"})])
        self._world = world
        self._program = program
        self._timeout = timeout
        self._chromium: Chromium | None = None
        self._opening = threading.Lock()
        self._page_locks: dict[str, threading.Lock] = {}

    def open(self) -> "Chromium":
        """The browser. Raises RswtError if this machine lacks Chromium or Playwright."""
        with self._opening:
            if not self._chromium:
                require_extra("render", "playwright", "psutil")
                from .browser import Chromium

                self._chromium = Chromium(find_chromium(self._program))
            return self._chromium

    def close(self) -> None:
        chromium, self._chromium = self._chromium, None
        if chromium:
            chromium.close()

    def render(self, html: str, size: tuple[int, int], cache: StageCache) -> Rendering | Failure:
        """The cached or a new image of a page, for a screen of `size`. A page that failed is tried again."""
        key = digest([self.fingerprint, html, size])[:32]
        # Several contexts can have the same predicted page.
        with self._page_locks.setdefault(key, threading.Lock()):
            cached = cache.get_rendering(key)
            if isinstance(cached, Rendering):
                return cached
            try:
                chromium = self.open()
            except RswtError:
                # A machine that only judges should not stop at a page that failed on another.
                if cached:
                    return cached
                raise
            rendering = self._render_in(chromium, html, size)
            cache.put_rendering(key, rendering)
            return rendering

    def _render_in(self, chromium: "Chromium", html: str, size: tuple[int, int]) -> Rendering | Failure:
        world = self._world
        viewport = viewport_for(world.viewport, size)
        page = chromium.capture(
            html, viewport, canvas=world.canvas, style_hosts=world.style_hosts, timeout=self._timeout
        )
        if isinstance(page, Failure):
            return page
        if page.unreachable_host:
            advice = "Run it again later or, to render every page without its styles, --set style_hosts="
            return Failure("styles_unreachable", f"{page.unreachable_host} did not serve the page's styles. {advice}")
        image = decode(BytesIO(page.png), "A rendering")
        long_side = max(*size, _MIN_LONG_SIDE)
        image.thumbnail((long_side, long_side), Image.Resampling.LANCZOS)
        return Rendering(png_bytes(image), {"render_seconds": page.seconds, "blocked_requests": len(page.blocked)})
