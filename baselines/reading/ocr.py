"""A screen's text as phrases with their places."""

import hashlib
import re
import unicodedata
from functools import cache
from importlib.metadata import version
from threading import Lock
from typing import Any, NamedTuple

from cachetools import LRUCache, cached
from PIL import Image

from rswt_bench.data.ocr import ENGINE_SETTINGS, LONGEST_SHAPE, Box, find_lines, new_engine
from rswt_bench.utils.files import digest
from rswt_bench.utils.parallel import prefetch_map

# Raise it whenever the same screen would give other phrases.
_VERSION = 1
# For a screen, and for each screenful of a tall page.
_MAX_LINES = 150
_LINE_HEIGHT = 48
# The time goes with a line's width. At this share of it, as many words are read rightly as at the full width.
_LINE_WIDTH_SHARE = 0.8
_MIN_LINE_WIDTH, _MAX_LINE_WIDTH = 16, 2000
_MIN_CONFIDENCE = 0.5
_BETWEEN_SEPARATORS = re.compile(r"[^|/>›»·•]+")


class Phrase(NamedTuple):
    """A line of text, or one link of a line such as `Home / Orders`."""

    text: str
    box: Box

    @property
    def words(self) -> str:
        return plain_words(self.text)


def plain_words(text: str) -> str:
    """The text in lower case, with a space in place of any punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def ocr_identity() -> str:
    return digest([_VERSION, version("rapidocr"), ENGINE_SETTINGS])[:16]


def read_phrases(screen: Image.Image, workers: int | None) -> list[Phrase]:
    """The screen's phrases from the top. Its lines are read on this many threads, or with None on every core."""
    screenfuls = screen.height // (2 * screen.width) if screen.height > LONGEST_SHAPE * screen.width else 1
    boxes = find_lines(screen)[: _MAX_LINES * screenfuls]
    lines = prefetch_map(_read_line, [box.cut_from(screen) for box in boxes], workers)
    return [phrase for line, box in zip(lines, boxes, strict=True) for phrase in _split(line, box)]


def _line_key(line: Image.Image) -> tuple[object, ...]:
    return line.size, hashlib.sha256(line.tobytes()).digest()


# An app's header and menus recur from screen to screen, pixel for pixel.
@cached(LRUCache(20_000), key=_line_key, lock=Lock())
def _read_line(line: Image.Image) -> str:
    if not line.width or not line.height:
        return ""
    width = round(line.width * _LINE_HEIGHT / line.height * _LINE_WIDTH_SHARE)
    width = min(max(width, _MIN_LINE_WIDTH), _MAX_LINE_WIDTH)
    found = _line_reader()(line.resize((width, _LINE_HEIGHT), Image.Resampling.BICUBIC))
    if not getattr(found, "txts", None) or found.scores[0] < _MIN_CONFIDENCE:
        return ""
    return str(found.txts[0])


def _split(line: str, box: Box) -> list[Phrase]:
    """A line's parts, each with its share of the box. A single character is left out: it is mostly a misread icon."""
    character_width = (box.right - box.left) / max(len(line), 1)
    phrases = []
    for part in _BETWEEN_SEPARATORS.finditer(line):
        if len(plain_words(part[0])) > 1:
            left, right = (box.left + character_width * end for end in part.span())
            phrases.append(Phrase(part[0].strip(), box._replace(left=left, right=right)))
    return phrases


@cache
def _line_reader() -> Any:
    return new_engine({"Global.use_det": False, "Global.use_preprocess_img": False, "Rec.rec_img_shape": [3, 48, 32]})
