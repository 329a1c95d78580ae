"""What is new on an outcome, and how well a label announces it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rswt_bench.data.credentials import credential_strength
from rswt_bench.data.image_features import STATUS_BAR

from .likeness import Mask, compare, containment, dice, means_within, stems
from .screens import Screen, Vectors

Floats = NDArray[np.float64]

_SAME_TEXT_DICE = 0.85
# In fractions of the screen, for a box's left, top, right and bottom.
_SAME_PLACE = np.array([0.03, 0.015, 0.03, 0.015])
_SAME_COLUMN, _SAME_SHIFT = 0.02, 0.008
_MIN_PHRASES_IN_A_SHIFT = 3
# A new phrase's prominence is a base, a part for being among the first, and a part for being large.
_BASE_PROMINENCE, _FIRST_PROMINENCE, _LARGE_PROMINENCE = 0.35, 0.4, 0.25
_FIRST_PHRASES = 3
_UNRELATED_COSINE = 0.3
_LARGEST = 1.5
# For a title: the most largeness that counts, what the screen's foot costs of it, and the share to be redrawn.
_TITLE_LARGENESS, _TITLE_DEPTH, _TITLE_REDRAWN = 1, 3, 0.1
# Text on a smaller screen is too small to read. On a longer one, distances as shares of the screen lose their sense.
_MIN_SIDE = 200
_MAX_HEIGHT_PER_WIDTH, _MAX_WIDTH_PER_HEIGHT = 3, 4


class Matches(NamedTuple):
    """How well each of some labels announces an outcome. Each field has a value for each label."""

    spelling: Floats  # it is spelt like a prominent new phrase
    stems: Floats  # its words occur in prominent new phrases
    meaning: Floats  # it means the same as a prominent new phrase
    topic: Floats  # it is about the same as all new phrases together
    quoted: Floats  # it is part of a new phrase
    heading: Floats  # it is part of a new phrase in large letters
    gained: Floats  # the logarithm of how many times more often its words occur than they did before
    unique: Floats  # a word of it is in a new phrase, and was in few other phrases before


class ScreenDiff:
    """An outcome, as compared with the screen before it.

    A phrase of `after` is new unless `before` has it in the same place, or it moved along with others, as in a scroll.
    For the phrases of `before`, `stays` says which are still in place. `shifts` has the downward move of each that
    moved along with others, and `moves` of each that moved at all. `prominence` is 0 for a phrase that is not new,
    and near 1 for a title.
    """

    def __init__(self, before: Screen, after: Screen) -> None:
        self.before, self.after = before, after
        self.change = compare(before.pixels, after.pixels)
        same_text = dice(before.words, after.words) > _SAME_TEXT_DICE  # (before, after)
        moves = after.boxes[None] - before.boxes[:, None]  # (before, after, 4)
        in_place = same_text & (np.abs(moves) < _SAME_PLACE).all(axis=2)
        downward = moves[..., [1, 3]].mean(axis=2)
        in_column = (np.abs(moves[..., [0, 2]]) < _SAME_COLUMN).all(axis=2)
        moved = same_text & in_column & ~in_place
        shifted = _moved_together(moved, downward)
        self.stays = np.asarray(in_place.any(axis=1))
        self.shifts, self.moves = downward[shifted], downward[moved]
        is_new = ~(in_place | shifted).any(axis=0) & (after.boxes[:, 3] > STATUS_BAR)
        self.prominence = _prominence(after, is_new)
        # The page behind a sign-in dialog must not hide the dialog, so only new phrases count.
        self.credential = credential_strength([after.phrases[index].text for index in np.flatnonzero(is_new)])
        self.credential_before = credential_strength([phrase.text for phrase in before.phrases])

    @property
    def why_unreadable(self) -> str | None:
        """Why reading these screens says nothing about the step, if so."""
        for width, height in (self.before.size, self.after.size):
            if min(width, height) < _MIN_SIDE:
                return f"A screen of {width}x{height} is too small to read. Give one of at least {_MIN_SIDE} a side."
            if height > _MAX_HEIGHT_PER_WIDTH * width or width > _MAX_WIDTH_PER_HEIGHT * height:
                return f"A screen of {width}x{height} is too long to read. Give the viewport, and not the whole page."
        if not (self.after.boxes[:, 3] > STATUS_BAR).any():
            return "The outcome has no text that can be read, as with a secure window or a page that has not loaded."
        return None

    @property
    def title(self) -> str | None:
        """The new phrase that is most like a heading: large, and high on the screen."""
        if not self.prominence.any():
            return None
        # OCR often reads unchanged text another way, above all where a dialog dims it.
        is_redrawn = means_within(self.change.redrawn, self.after.boxes) > _TITLE_REDRAWN
        rank = np.minimum(self.after.largeness, _TITLE_LARGENESS) - _TITLE_DEPTH * self.after.boxes[:, 1]
        return self.after.phrases[int(np.lexsort((rank, is_redrawn, self.prominence > 0))[-1])].text

    @cached_property
    def restyled(self) -> Floats:
        """For each phrase of `before` that stays, how much more its colours changed than most did: a selected tab."""
        change = np.sqrt(means_within(self.change.levels, self.before.boxes) / 255) * self.stays
        return np.maximum(change - np.median(change[self.stays]), 0) ** 0.5 if self.stays.any() else change

    @cached_property
    def of_phrases(self) -> Matches:
        """How well each phrase of `before` announces the outcome."""
        return self.matches(self.before.words, self.before.vectors)

    @property
    def topic(self) -> Floats:
        """A unit vector for the meaning of all new phrases, or zeros if there are none."""
        summed = self.prominence**2 @ self.after.vectors
        return np.asarray(summed / (np.linalg.norm(summed) + 1e-9))

    def matches(self, labels: Sequence[str], vectors: Vectors) -> Matches:
        """`labels` are plain words, and `vectors` has a row for each."""
        stem_prominence: dict[str, float] = {}
        for words, prominence in zip(self.after.words, self.prominence, strict=True):
            for stem in stems(words):
                stem_prominence[stem] = max(stem_prominence.get(stem, 0), prominence)
        by_stem = [[stem_prominence.get(stem, 0) for stem in sorted(stems(label))] or [0] for label in labels]
        related = np.maximum(vectors @ self.after.vectors.T - _UNRELATED_COSINE, 0) / (1 - _UNRELATED_COSINE)
        quoted = containment(labels, self.after.words) ** 2 * (self.prominence > 0)
        was, now = self.before.stem_counts, self.after.stem_counts
        gains = [[math.log((now[stem] + 1) / (was[stem] + 1)) for stem in sorted(stems(label))] for label in labels]
        rarities = [[1 / max(was[stem], 1) for stem in stems(label) if stem_prominence.get(stem)] for label in labels]
        return Matches(
            spelling=(dice(labels, self.after.words) ** 2 * self.prominence).max(axis=1, initial=0),
            stems=np.array([np.mean(found) for found in by_stem]),
            meaning=(related * self.prominence).max(axis=1, initial=0),
            topic=vectors @ self.topic,
            quoted=quoted.max(axis=1, initial=0),
            heading=(quoted * self.after.largeness.clip(0, _LARGEST)).max(axis=1, initial=0),
            gained=np.array([np.mean(found or [0]) for found in gains]),
            unique=np.array([max(found, default=0) for found in rarities]),
        )


def _moved_together(moved: Mask, downward: Floats) -> Mask:
    """Of the pairs of phrases that `moved`, those that went as far as several others did."""
    distances = downward[moved]
    ordered = np.sort(distances)
    alike = ordered.searchsorted(distances + _SAME_SHIFT) - ordered.searchsorted(distances - _SAME_SHIFT)
    together = np.zeros_like(moved)
    together[moved] = alike >= _MIN_PHRASES_IN_A_SHIFT
    return together


def _prominence(screen: Screen, is_new: Mask) -> Floats:
    if not is_new.any():
        return np.zeros(len(is_new))
    heights = screen.boxes[:, 3] - screen.boxes[:, 1]
    largeness = np.clip(2 * np.log(heights / np.median(heights)), -0.5, 1)
    earliness = np.exp(-np.maximum(is_new.cumsum() - 1, 0) / _FIRST_PHRASES)
    return np.asarray(is_new * (_BASE_PROMINENCE + _FIRST_PROMINENCE * earliness + _LARGE_PROMINENCE * largeness))
