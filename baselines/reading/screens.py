"""A screen as the detectors know it, the reader that reads each screen once, and the target of a press on one."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from threading import Condition
from typing import TYPE_CHECKING, Final

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from PIL import Image

from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.credentials import ACCOUNT_WORDS, names_a_sign_in
from rswt_bench.data.image_features import ScreenSignature, Thumbnail, signature_of, thumbnail, width_in_phones
from rswt_bench.data.images import Box, pixel_hash
from rswt_bench.data.ocr import (
    GAP_WEIGHT_RIGHT_OF_TEXT,
    Phrase,
    cached_phrases,
    nearest_text,
    pixel_density,
    read_phrases,
)

from .likeness import THUMBNAIL_COLUMNS, THUMBNAIL_ROWS, around, drawn_cells, share, stems

if TYPE_CHECKING:
    from .encoders import Encoders

Vectors = NDArray[np.float32]

# Weights name the method that they were fitted with. The first knew nothing of wide controls or long scrolls.
METHOD: Final = 2
# A screen that has been read takes about 100 KB.
_SCREENS_IN_A_BATCH = 2048
_RECENT_SCREENS = 64
# Distances are in widths of a phone.
_ON_TEXT_ACROSS, _ON_TEXT_DOWN = 0.015, 0.01
_REACH = 0.04
_ICON_SIDE = 32
_ICON_REACH = 0.025, 0.012
_MIN_ICON_INK = 0.5
# A point is on a drawing if a square of this side around it spans more grey levels than this.
_POINT_SIDE, _BLANK_LEVELS = 10, 24
_SHORTEST_WORD = 3
_UNRELATED_COSINE = 0.4
_SIGN_IN_LABELS = ("log in", "sign in", "register", "create an account", "forgot password")
_ACCOUNT_LABELS = ("my account", "profile", "account settings")
_WRITING_LABELS = ("create", "new", "reply", "edit", "add")
# How likely a screen that shows no way to sign in is a guest's all the same, with that link in a closed menu.
_HIDDEN_SIGN_IN = 0.5


@dataclass(frozen=True, eq=False)
class Screen:
    """A screen that has been read. `name` is its pixel hash. `vectors`, from `encoders`, has a row for each phrase."""

    name: str
    phrases: list[Phrase]
    vectors: Vectors
    encoders: "Encoders"
    pixels: Thumbnail
    size: tuple[int, int]  # width and height

    @cached_property
    def words(self) -> list[str]:
        return [phrase.words for phrase in self.phrases]

    @cached_property
    def boxes(self) -> NDArray[np.float64]:
        """(phrases, 4): left, top, right and bottom."""
        return np.array([phrase.box for phrase in self.phrases]).reshape(-1, 4)

    @cached_property
    def largeness(self) -> NDArray[np.float64]:
        """The logarithm of the area of each phrase's letters, over that of the screen's usual ones."""
        left, top, right, bottom = self.boxes.T
        areas = np.log((right - left) * (bottom - top) / [len(phrase.text) for phrase in self.phrases] + 1e-9)
        return np.asarray(areas - np.median(areas) if len(areas) else areas)

    @cached_property
    def stem_counts(self) -> Counter[str]:
        return Counter(stem for words in self.words for stem in stems(words))

    @cached_property
    def signature(self) -> ScreenSignature:
        text = "\n".join(phrase.text for phrase in self.phrases)
        return signature_of(Image.fromarray(self.pixels), text, is_page=True)


class ScreenReader:
    """Reads screens, on any thread, and remembers the latest.

    A reader `for_batch` is given a screen on each core, and keeps the text of each in the user's cache. Any other
    serves an agent that waits: it spreads one screen over all cores, and writes nothing. With `fresh`, no stored text
    is used.
    """

    def __init__(self, for_batch: bool = False, fresh: bool = False) -> None:
        self._encoders = shared_encoders()
        self._for_batch = for_batch
        self._fresh = fresh
        recent: LRUCache[str, Screen] = LRUCache(_SCREENS_IN_A_BATCH if for_batch else _RECENT_SCREENS)
        self._read_once = cached(recent, key=lambda name, _: name, condition=Condition())(self._read)

    def read(self, image: Image.Image) -> Screen:
        return self._read_once(pixel_hash(image), image)

    def _read(self, name: str, image: Image.Image) -> Screen:
        phrases = cached_phrases(image, name, self._fresh) if self._for_batch else read_phrases(image, workers=None)
        vectors = self._encoders.embed([phrase.words for phrase in phrases])
        pixels = thumbnail(image, THUMBNAIL_COLUMNS, THUMBNAIL_ROWS)
        return Screen(name, phrases, vectors, self._encoders, pixels, image.size)


@cache
def shared_reader() -> ScreenReader:
    """The process's reader for single screens, so that a detector and `ground` read each screen only once."""
    return ScreenReader()


def shared_encoders(icons: bool = False) -> "Encoders":
    """The process's frozen models, loaded. This is where reading first needs PyTorch."""
    from .encoders import load_encoders

    encoders = load_encoders()
    if icons:
        _ = encoders.icon_model
    return encoders


@dataclass(frozen=True)
class SeenTarget:
    """The element at a point, as far as the screen's pixels show it.

    `label` is its phrase or its icon's name, and `word` the part of that under the finger. `vectors` has one for each.
    `certainty` falls from 1 to 0 with the label's distance. `index` is the phrase's place in the screen's phrases.
    `unnamed_icon` says, from 0 to 1, how much there is a drawing at the point that has no name.
    """

    screen: Screen
    x: float
    y: float
    label: Phrase
    word: str = ""
    certainty: float = 0.0
    index: int | None = None
    is_icon: bool = False
    unnamed_icon: float = 0.0
    leads_to_sign_in: bool = False  # known from recordings, whatever its label says

    @cached_property
    def vectors(self) -> Vectors:
        return self.screen.encoders.embed([self.label.words, self.word])

    @property
    def offers_sign_in(self) -> float:
        """From 0 to 1, how plainly the label says that a credential will be asked for."""
        if self.leads_to_sign_in:
            return 1.0
        likeness = self._likeness(self.label.words, _SIGN_IN_LABELS)
        return self.certainty * max(float(names_a_sign_in(self.label.text)), likeness)

    @property
    def offers_account(self) -> float:
        """From 0 to 1, how much the label is that of an account's page, which often asks for a password."""
        return self.certainty * self._likeness(self.label.words, _ACCOUNT_LABELS)

    @property
    def offers_writing(self) -> float:
        """From 0 to 1, how much the label offers a guest to write something, which often needs an account."""
        is_guest = 1 if any(map(ACCOUNT_WORDS.search, self.screen.words)) else _HIDDEN_SIGN_IN
        return is_guest * self.certainty * self._likeness(self.label.words.partition(" ")[0], _WRITING_LABELS)

    def _likeness(self, words: str, labels: tuple[str, ...]) -> float:
        own, *others = self.screen.encoders.embed([words, *labels])
        cosine = float(max(own @ other for other in others))
        return max(0.0, (cosine - _UNRELATED_COSINE) / (1 - _UNRELATED_COSINE))


def find_target(
    image: Image.Image, screen: Screen, action: Action, icons: bool = False, method: int = METHOD
) -> SeenTarget | None:
    """The element that the action presses, or None for an action that presses none. `screen` is `image` as read."""
    if action.action_type not in PRESSES or action.x is None or action.y is None:
        return None
    x, y = action.x, action.y
    width, height = screen.size
    index, across, down = nearest_text(screen.boxes, x, y, aspect=height / width) or (None, math.inf, math.inf)
    if method == 1:
        ink, gap_weight = share(drawn_cells(screen.pixels), among=around(x, y, *_ICON_REACH)), GAP_WEIGHT_RIGHT_OF_TEXT
    else:
        across, down = (distance * width_in_phones(screen.size) for distance in (across, down))
        # A blank place is the middle of a wide control, whose words may be at any distance along its row.
        greys = np.asarray(_crop(image, x, y, _POINT_SIDE).convert("L"))
        ink = gap_weight = float(np.ptp(greys) > _BLANK_LEVELS)
    is_on_text = across < _ON_TEXT_ACROSS and down < _ON_TEXT_DOWN
    ink *= not is_on_text
    if icons and ink > _MIN_ICON_INK and (name := screen.encoders.name_icon(_crop(image, x, y, _ICON_SIDE))):
        return SeenTarget(screen, x, y, Phrase(name, Box(x, y, x, y)), name, certainty=1.0, is_icon=True)
    if index is None:
        return unlabelled_target(screen, x, y, unnamed_icon=ink)
    label = screen.phrases[index]
    word = _word_at(label, x) if is_on_text else label.words
    certainty = math.exp(-(across * gap_weight + down) / _REACH)
    return SeenTarget(screen, x, y, label, word, certainty, index=index, unnamed_icon=ink)


def unlabelled_target(screen: Screen, x: float, y: float, unnamed_icon: float = 0.0) -> SeenTarget:
    return SeenTarget(screen, x, y, Phrase("", Box(x, y, x, y)), unnamed_icon=unnamed_icon)


def _word_at(phrase: Phrase, x: float) -> str:
    """The word nearest to `x`, since OCR joins neighbouring links into one line. For a short word, the whole phrase."""
    place = (x - phrase.box.left) / (phrase.box.right - phrase.box.left) * len(phrase.words)
    word = min(re.finditer(r"\S+", phrase.words), key=lambda word: max(word.start() - place, place - word.end()))[0]
    return word if len(word) >= _SHORTEST_WORD else phrase.words


def _crop(image: Image.Image, x: float, y: float, side: int) -> Image.Image:
    half = max(side / 2 * pixel_density(image), 1)
    across, down = x * image.width, y * image.height
    return image.crop((across - half, down - half, across + half, down + half))
