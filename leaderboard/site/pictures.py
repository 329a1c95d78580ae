"""A site's images: screens and renderings made small, and heat maps inline."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from rswt_bench.benchmark.storage import Split
from rswt_bench.data.images import UnusableScreen, opened, pixel_hash, png_bytes
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

FOLDER = "screens"
_SHORT_SIDE, _LARGEST_HEAT_MAP = 360, 64
# A submitted result must not name any other file of the machine that builds the site.
_ARTIFACT = re.compile(r"artifacts/[0-9a-f]{32}\.png")


class Pictures:
    def __init__(self, site: Path, with_screens: bool) -> None:
        self._site, self._with_screens = site, with_screens
        self._saved: dict[str, str] = {}

    def screens(self, split: Split, names: Iterable[str]) -> dict[str, str]:
        """Each one's address within the site."""
        new = [name for name in names if name not in self._saved]
        saved = progress(
            prefetch_map(lambda name: self._save(split.screen(name), name), new), "Copying screens", len(new)
        )
        self._saved |= zip(new, saved, strict=True)
        return self._saved

    def artifact(self, folder: Path, file: str, is_heat_map: bool) -> str | None:
        """None for one that is missing, or that may show a screen where none is wanted."""
        if not _ARTIFACT.fullmatch(file) or (folder / file).is_symlink():
            return None
        with suppress(UnusableScreen), opened(folder / file, file) as image:
            if is_heat_map and max(image.size) <= _LARGEST_HEAT_MAP:
                layer = image.convert("RGBA")
                layer.info.clear()
                return f"data:image/png;base64,{base64.b64encode(png_bytes(layer)).decode()}"
            if self._with_screens:
                picture = image.convert("RGB")
                return self._save(picture, pixel_hash(picture))
        return None

    def _save(self, image: Image.Image, name: str) -> str:
        path = self._site / FOLDER / f"{name}.webp"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            shrink = max(1, min(image.size) / _SHORT_SIDE)
            image.thumbnail((image.width / shrink, image.height / shrink))
            image.save(path, quality=75, method=2)
        return f"{FOLDER}/{path.name}"
