"""A screen as the detectors know it, and the reader that reads each screen once."""

from dataclasses import dataclass
from functools import cache, cached_property
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image

from rswt_bench.data.image_features import Thumbnail, thumbnail
from rswt_bench.data.images import pixel_hash
from rswt_bench.data.ocr import LONGEST_SHAPE, Box
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.files import StoredFormat

from .encoders import Vectors, embed_texts
from .ocr import Phrase, ocr_identity, read_phrases

PHRASES_FORMAT = StoredFormat("rswt-phrases")
THUMBNAIL_ROWS, THUMBNAIL_COLUMNS = 192, 96
# A screen that has been read takes about 100 KB.
_SCREENS_IN_A_BATCH = 2048
_RECENT_SCREENS = 64


@dataclass(frozen=True, eq=False)
class Screen:
    """A screen that has been read. `vectors` has a row for each of its `phrases`. `name` is its pixel hash."""

    name: str
    phrases: list[Phrase]
    vectors: Vectors
    pixels: Thumbnail
    size: tuple[int, int]  # width and height

    @property
    def aspect(self) -> float:
        """Its height over its width."""
        return self.size[1] / self.size[0]

    @cached_property
    def words(self) -> list[str]:
        return [phrase.words for phrase in self.phrases]

    @cached_property
    def boxes(self) -> NDArray[np.float64]:
        """(phrases, 4): left, top, right and bottom."""
        return np.array([phrase.box for phrase in self.phrases]).reshape(-1, 4)


class ScreenReader:
    """Reads screens, on any thread, and remembers the latest.

    A reader `for_batch` is given a screen on each core, and keeps the text of each in the user's cache. Any other
    serves an agent that waits: it spreads one screen over all cores, and writes nothing. With `fresh`, no stored text
    is used.
    """

    def __init__(self, for_batch: bool = False, fresh: bool = False) -> None:
        self._files = FileCache(cache_folder("phrases") / ocr_identity()) if for_batch else None
        self._fresh = fresh
        recent: LRUCache[str, Screen] = LRUCache(_SCREENS_IN_A_BATCH if for_batch else _RECENT_SCREENS)
        self._read_once = cached(recent, key=lambda name, _: name, condition=Condition())(self._read)

    def read(self, image: Image.Image) -> Screen:
        return self._read_once(pixel_hash(image), image)

    def _read(self, name: str, image: Image.Image) -> Screen:
        phrases = self._phrases(name, image)
        return Screen(
            name=name,
            phrases=phrases,
            vectors=embed_texts([phrase.words for phrase in phrases]),
            pixels=thumbnail(image, THUMBNAIL_COLUMNS, THUMBNAIL_ROWS),
            size=image.size,
        )

    def _phrases(self, name: str, image: Image.Image) -> list[Phrase]:
        if not self._files:
            return read_phrases(image, workers=None)
        key = f"{name[:2]}/{name}"
        if image.height > LONGEST_SHAPE * image.width:
            # Under the plain key, such a page was read at a size too small for its text.
            key += "-strips"
        if not self._fresh and (stored := self._files.get_json(key, PHRASES_FORMAT)):
            return [Phrase(text, Box(*box)) for text, box in stored["phrases"]]
        phrases = read_phrases(image, workers=1)
        self._files.put_json(key, PHRASES_FORMAT, {"phrases": phrases})
        return phrases


@cache
def shared_reader() -> ScreenReader:
    """The process's reader for single screens, so that a detector and `ground` read each screen only once."""
    return ScreenReader()
