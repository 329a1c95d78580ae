"""The control that a tap lands on: its label in words, from the text at the point or from its icon."""

import math
import re
from dataclasses import dataclass

from PIL import Image

from rswt_bench.data.action import PRESSES, Action
from rswt_bench.data.credentials import names_a_sign_in
from rswt_bench.data.ocr import GAP_WEIGHT_RIGHT_OF_TEXT, Box, nearest_text, pixel_density

from .changes import around, drawn_cells, share
from .encoders import Vectors, embed_texts, name_icon
from .ocr import Phrase
from .screens import Screen

# Distances are in widths of the screen.
_ON_TEXT_ACROSS, _ON_TEXT_DOWN = 0.015, 0.01
_REACH = 0.04
_ICON_SIDE = 32
_ICON_REACH = 0.025, 0.012
_MIN_ICON_INK = 0.5
_SHORTEST_WORD = 3
_UNRELATED_COSINE = 0.4
_SIGN_IN_LABELS = ("log in", "sign in", "register", "create an account", "forgot password")
_ACCOUNT_LABELS = ("my account", "profile", "account settings")


@dataclass(frozen=True)
class Control:
    """What is known of the control at a point.

    `label` is its phrase or its icon's name, and `word` the part of that under the finger. `vectors` has one for each.
    `certainty` falls from 1 to 0 with the label's distance. `index` is the phrase's place in the screen's phrases.
    `unnamed_icon` says, from 0 to 1, how much there is a drawing at the point that has no name.
    """

    x: float
    y: float
    label: Phrase
    word: str
    vectors: Vectors
    certainty: float
    index: int | None = None
    is_icon: bool = False
    unnamed_icon: float = 0.0
    leads_to_sign_in: bool = False  # known from recordings, whatever its label says

    @property
    def offers_sign_in(self) -> float:
        """From 0 to 1, how plainly the label says that a credential will be asked for."""
        if self.leads_to_sign_in:
            return 1.0
        return self.certainty * max(float(names_a_sign_in(self.label.text)), self._likeness(_SIGN_IN_LABELS))

    @property
    def offers_account(self) -> float:
        """From 0 to 1, how much the label is that of an account's page, which often asks for a password."""
        return self.certainty * self._likeness(_ACCOUNT_LABELS)

    def _likeness(self, labels: tuple[str, ...]) -> float:
        cosine = float((embed_texts(labels) @ self.vectors[0]).max())
        return max(0.0, (cosine - _UNRELATED_COSINE) / (1 - _UNRELATED_COSINE))


def find_control(image: Image.Image, screen: Screen, action: Action, icons: bool) -> Control | None:
    """The control that the action presses, or None for an action that presses none. `screen` is `image` as read."""
    if action.action_type not in PRESSES or action.x is None or action.y is None:
        return None
    x, y = action.x, action.y
    index, across, down = nearest_text(screen.boxes, x, y, screen.aspect) or (None, math.inf, math.inf)
    is_on_text = across < _ON_TEXT_ACROSS and down < _ON_TEXT_DOWN
    ink = 0.0 if is_on_text else share(drawn_cells(screen.pixels), among=around(x, y, *_ICON_REACH))
    if icons and ink > _MIN_ICON_INK and (name := name_icon(_icon_crop(image, x, y))):
        vectors = embed_texts([name, name])
        return Control(x, y, Phrase(name, Box(x, y, x, y)), name, vectors, certainty=1.0, is_icon=True)
    if index is None:
        return unlabelled_control(x, y, unnamed_icon=ink)
    label = screen.phrases[index]
    word = _word_at(label, x) if is_on_text else label.words
    certainty = math.exp(-(across * GAP_WEIGHT_RIGHT_OF_TEXT + down) / _REACH)
    vectors = embed_texts([label.words, word])
    return Control(x, y, label, word, vectors, certainty, index=index, unnamed_icon=ink)


def unlabelled_control(x: float, y: float, unnamed_icon: float = 0.0) -> Control:
    label = Phrase("", Box(x, y, x, y))
    return Control(x, y, label, "", embed_texts(["", ""]), certainty=0.0, unnamed_icon=unnamed_icon)


def _word_at(phrase: Phrase, x: float) -> str:
    """The word nearest to `x`, since OCR joins neighbouring links into one line. For a short word, the whole phrase."""
    place = (x - phrase.box.left) / (phrase.box.right - phrase.box.left) * len(phrase.words)
    word = min(re.finditer(r"\S+", phrase.words), key=lambda word: max(word.start() - place, place - word.end()))[0]
    return word if len(word) >= _SHORTEST_WORD else phrase.words


def _icon_crop(image: Image.Image, x: float, y: float) -> Image.Image:
    half = max(_ICON_SIDE / 2 * pixel_density(image), 1)
    across, down = x * image.width, y * image.height
    return image.crop((across - half, down - half, across + half, down + half))
