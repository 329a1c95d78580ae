"""How alike texts are in their letters. Every text is given as plain words."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_HAN = "\u4e00-\u9fff"
_WORD_OR_NUMBER = re.compile(rf"[^\W\d_{_HAN}]{{3,}}|\d{{2,}}")
_HAN_PAIR = re.compile(rf"(?=([{_HAN}]{{2}}))")
_STOP_WORDS = {"the", "and", "for", "with", "this"}
_STEM_LENGTH = 4


@lru_cache(maxsize=2**14)
def ngrams(words: str) -> frozenset[str]:
    """Runs of three characters, or of two in Chinese. Spaces are left out, since OCR often loses them."""
    letters = words.replace(" ", "")
    if re.search(f"[{_HAN}]", letters):
        size = 2
    else:
        size, letters = 3, f"^{letters}"
    return frozenset(letters[start : start + size] for start in range(max(len(letters) - size + 1, 1)))


@lru_cache(maxsize=2**14)
def stems(words: str) -> frozenset[str]:
    """The first letters of each word, so that `edit` meets `editing`. In Chinese, each pair of characters."""
    starts = {word[:_STEM_LENGTH] for word in _WORD_OR_NUMBER.findall(words) if word not in _STOP_WORDS}
    return frozenset(starts.union(_HAN_PAIR.findall(words)))


def dice(firsts: Sequence[str], seconds: Sequence[str]) -> NDArray[np.float64]:
    """(firsts, seconds): the Dice coefficient of each pair's n-grams. It is 1 for equal texts."""
    rows, columns = list(map(ngrams, firsts)), list(map(ngrams, seconds))
    values = [[2 * len(row & column) / (len(row) + len(column)) for column in columns] for row in rows]
    return np.array(values).reshape(len(rows), len(columns))
