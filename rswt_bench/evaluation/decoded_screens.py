"""The screens of one run, each decoded and checked against its hash only once, and kept for a rerun."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from tempfile import SpooledTemporaryFile, gettempdir
from threading import Lock
from typing import NamedTuple
from zipfile import ZipFile

import pyarrow as pa
from PIL import Image

from ..benchmark.items import Item
from ..benchmark.storage import Split, reading_screen, screen_names
from ..data.episode import Transition
from ..data.images import LazyScreen, attach_png, attached_png, opened
from ..utils.cache import cache_folder
from ..utils.errors import RswtError
from ..utils.files import replacing
from ..utils.parallel import prefetch_map
from ..utils.reporting import progress

_MAX_BYTES_IN_MEMORY = 64 * 2**20
_MAX_BYTES_KEPT = 128 * 2**20
_LZ4 = pa.Codec("lz4_raw")
# Pillow's own layout, which it copies twice as fast as it unpacks RGB.
_LAYOUT = "RGBX"


class _Entry(NamedTuple):
    """A screen's size, and its place in the file: its compressed pixels, followed by its PNG."""

    size: tuple[int, int]
    offset: int
    pixel_bytes: int
    png_bytes: int


class DecodedScreens:
    """A split's screens, for any thread. Each call gives a new image, since a detector may draw on its screens.

    Items come shuffled, so a screen can recur at any time, and a cache of recent ones would miss. All are kept instead,
    compressed with LZ4, which unpacks ten times as fast as a PNG. Past 64 MB they move to a temporary file.

    Those of the last run that had at most 128 MB stay in the user's cache, so that an edited detector starts at once.
    """

    def __init__(self, split: Split) -> None:
        self._split = split
        self._entries: dict[str, _Entry] = {}
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115 (closed by `close`)
        self._lock = Lock()
        self._cache = cache_folder("decoded-screens") / f"last-run-{_LAYOUT}.zip"

    def verify(self, items: Sequence[Item], decode: bool = True) -> None:
        """Check the items' screens now, so that a damaged benchmark is refused before anything is paid for.

        Without `decode`, only each file's own checksums are. Its pixels are still checked when they are first used.
        """
        names = screen_names(items)
        if decode:
            self._restore(names)
        left = [name for name in names if name not in self._entries]
        checked = prefetch_map(self._add if decode else self._verify_file, left)
        for _ in progress(checked, "Checking screens", len(left)):
            pass
        if decode and left and self._file.seek(0, os.SEEK_END) <= _MAX_BYTES_KEPT:
            self._keep()

    def _restore(self, names: Sequence[str]) -> None:
        """Take from the cache each screen whose file still has the very bytes that were decoded and checked."""
        # A ZIP has a checksum for each entry. The cache only saves time, so a run goes on whatever is wrong with it.
        with suppress(Exception), ZipFile(self._cache) as kept:
            for name in {*names} & {*kept.namelist()}:
                path, png = self._split.screen_path(name), kept.read(f"{name}.png")
                if png == path.read_bytes():
                    with opened(BytesIO(png), path) as image:
                        self._store(name, image.size, kept.read(name), png)

    def _keep(self) -> None:
        with suppress(OSError), replacing(self._cache) as scratch, ZipFile(scratch, "w") as kept:
            for name, entry in self._entries.items():
                pixels, png = self._read(entry)
                kept.writestr(name, pixels)
                kept.writestr(f"{name}.png", png)

    def _verify_file(self, name: str) -> None:
        path = self._split.screen_path(name)
        with reading_screen(path), opened(path, path) as image:
            image.verify()

    def _add(self, name: str) -> None:
        """Decode and check a screen, unless that was done before."""
        if name not in self._entries:
            image = self._split.screen(name)
            pixels = _LZ4.compress(image.tobytes("raw", _LAYOUT), asbytes=True)
            self._store(name, image.size, pixels, attached_png(image))

    def _store(self, name: str, size: tuple[int, int], pixels: bytes, png: bytes) -> None:
        with self._lock:
            try:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.writelines([pixels, png])
                self._file.flush()
            except OSError as error:
                raise RswtError(
                    f"{gettempdir()}: cannot hold the decoded screens ({error.strerror}). "
                    "Make room there, or set TMPDIR to another folder."
                ) from None
            self._entries[name] = _Entry(size, offset, len(pixels), len(png))

    def _read(self, entry: _Entry) -> tuple[bytes, bytes]:
        with self._lock:
            self._file.seek(entry.offset)
            return self._file.read(entry.pixel_bytes), self._file.read(entry.png_bytes)

    def screen(self, name: str) -> Image.Image:
        self._add(name)
        entry = self._entries[name]
        pixels, png = self._read(entry)
        image = LazyScreen(entry.size, name, partial(_unpack, pixels, entry.size))
        attach_png(image, name, png)
        return image

    def transition(self, item: Item) -> Transition:
        return Transition(self.screen(item.before), item.action, self.screen(item.after))

    def close(self) -> None:
        # Closing tries again to write what did not fit, although nothing is read any more.
        with suppress(OSError):
            self._file.close()


def _unpack(pixels: bytes, size: tuple[int, int]) -> Image.Image:
    width, height = size
    return Image.frombytes("RGB", size, _LZ4.decompress(pixels, len(_LAYOUT) * width * height), "raw", _LAYOUT)
