"""A screen's sketch: its marks, rules and layout, found in milliseconds and with no model.

A *mark* is a phrase or an icon, known by its shape and not read. A browser draws the same words alike wherever they
are, so marks survive a scroll and other content around them. A *rule* is a long horizontal edge, such as that of a
field or a dialog.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from rswt_bench.data.action import Action
from rswt_bench.data.image_features import thumbnail
from rswt_bench.data.ocr import pixel_density

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

GRID = 32
_SHAPE = 32, 6
SHAPE_LENGTH = _SHAPE[0] * _SHAPE[1]
_PATCH = 56, 20
# Differences of grey levels between neighbouring pixels.
_INK_LEVELS, _RULE_LEVELS = 28, 6
# In pixels. A space is narrower than the gap, and a letter's stem is shorter than a border.
_GAP, _BORDER, _SHORTEST_RULE = 9, 24, 120
_SMALLEST_MARK, _TALLEST_MARK = 3, 64
_NARROWEST_WORD = 12
_SIZE_TOLERANCE, _SAME_SHAPE = 2, 0.8
_MAX_MARKS, _MAX_RULES = 600, 200


@dataclass(frozen=True, eq=False)
class Shapes:
    """Pieces of a screen. `boxes` has the left, top, right and bottom of each, and `vectors` its shape."""

    boxes: Ints
    vectors: NDArray[np.float16]

    @classmethod
    def cut(cls, grey: Image.Image, boxes: Ints) -> Self:
        pieces = np.array([grey.resize(_SHAPE, Image.Resampling.BILINEAR, tuple(box)) for box in boxes.tolist()])
        return cls(boxes, centred(pieces.reshape(len(boxes), SHAPE_LENGTH)).astype(np.float16))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([one.boxes for one in parts]), np.concatenate([one.vectors for one in parts]))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: Mask) -> "Shapes":
        return Shapes(self.boxes[which], self.vectors[which])

    @cached_property
    def sizes(self) -> NDArray[np.int16]:
        """Each one's width and height."""
        return (self.boxes[:, 2:] - self.boxes[:, :2]).astype(np.int16)

    def occur_in(self, others: "Shapes") -> Mask:
        return np.asarray(self.same_as(others).any(axis=1))

    def same_as(self, others: "Shapes") -> Mask:
        """(these, others): which show the same words or icon. Light on dark equals dark on light."""
        widths, heights = (np.abs(self.sizes[:, None, side] - others.sizes[:, side]) for side in (0, 1))
        same = (widths <= _SIZE_TOLERANCE) & (heights <= _SIZE_TOLERANCE)
        rows, columns = np.nonzero(same)
        correlations = np.einsum("ij,ij->i", self.vectors[rows], others.vectors[columns], dtype=np.float32)
        same[rows, columns] = np.abs(correlations) > _SAME_SHAPE
        return np.asarray(same)


@dataclass(frozen=True, eq=False)
class Sketch:
    """What is kept of a screen. Lengths are in the pixels of a screen that is not magnified."""

    size: tuple[int, int]
    marks: Shapes
    words: Shapes  # the marks, cut at their spaces
    owners: Ints  # the index of each word's mark
    rules: Ints  # (rules, 4): left, right, y and contrast
    colours: NDArray[np.uint8]  # (GRID, GRID, 3)
    edges: NDArray[np.uint8]  # (GRID, GRID)

    @property
    def is_wide(self) -> bool:
        return self.size[0] > self.size[1]

    @classmethod
    def of(cls, screen: Image.Image) -> Self:
        screen = unmagnified(screen)
        grey = screen.convert("L")
        levels = np.asarray(grey, np.int16)
        across = np.abs(np.diff(levels, axis=1, prepend=levels[:, :1])) > _INK_LEVELS
        down = np.abs(np.diff(levels, axis=0, prepend=levels[:1]))
        boxes = _mark_boxes(across)
        words = [_word_boxes(levels, box) for box in boxes.tolist()]
        edges = Image.fromarray((across | (down > _INK_LEVELS)).view(np.uint8) * 255)
        return cls(
            screen.size,
            Shapes.cut(grey, boxes),
            Shapes.cut(grey, np.array([box for own in words for box in own], np.int64).reshape(-1, 4)),
            np.repeat(np.arange(len(boxes)), [len(own) for own in words]),
            _rules(down),
            thumbnail(screen, GRID, GRID),
            thumbnail(edges, GRID, GRID),
        )


def unmagnified(screen: Image.Image) -> Image.Image:
    """The screen with text of about the size that it has on a plain monitor."""
    factor = int(pixel_density(screen))
    return screen.reduce(factor) if factor > 1 else screen


def patch_at(screen: Image.Image, action: Action) -> Floats:
    """The shape of what lies around the action's point, or the screen's corner if it has none."""
    screen = unmagnified(screen)
    left, top = (action.x or 0) * screen.width - _PATCH[0] / 2, (action.y or 0) * screen.height - _PATCH[1] / 2
    crop = screen.crop((left, top, left + _PATCH[0], top + _PATCH[1])).convert("L")
    return centred(np.asarray(crop.resize(_SHAPE, Image.Resampling.BILINEAR)).ravel())


def unit(vectors: NDArray[np.number]) -> Floats:
    """Each row at length 1, or all zeros if it has no length."""
    vectors = vectors.astype(np.float32)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6))


def centred(vectors: NDArray[np.number]) -> Floats:
    """Unit vectors whose products are the rows' correlations."""
    return unit(vectors - vectors.mean(axis=-1, keepdims=True))


def _mark_boxes(edges: Mask) -> Ints:
    ink = edges & ~_in_runs(edges, _BORDER)
    joined = ndimage.maximum_filter1d(ink, _GAP, axis=1)
    margin = _GAP // 2
    found = ndimage.find_objects(ndimage.label(joined)[0])
    boxes = np.array([[xs.start + margin, ys.start, xs.stop - margin, ys.stop] for ys, xs in found], np.int64)
    boxes = boxes.reshape(-1, 4)
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    is_mark = (np.minimum(widths, heights) >= _SMALLEST_MARK) & (heights <= _TALLEST_MARK)
    return np.asarray(boxes[is_mark][:_MAX_MARKS])


def _word_boxes(levels: NDArray[np.int16], mark: list[int]) -> list[tuple[int, int, int, int]]:
    """The tight boxes of a mark's words, without any underline."""
    left, top, right, bottom = mark
    piece = levels[top:bottom, left:right]
    contrast = np.abs(piece - piece[-1, -1])
    ink = contrast > 0.4 * contrast.max()
    ink[ink.mean(axis=1) > 0.75] = False
    columns = np.flatnonzero(ink.any(axis=0))
    if not len(columns):
        return []
    spaces = np.flatnonzero(np.diff(columns) > max(3, 0.25 * (bottom - top)))
    boxes = []
    for start, end in zip(columns[[0, *spaces + 1]], columns[[*spaces, -1]] + 1, strict=True):
        rows = np.flatnonzero(ink[:, start:end].any(axis=1))
        if end - start >= _NARROWEST_WORD:
            boxes.append((left + start, top + rows[0], left + end, top + rows[-1] + 1))
    return boxes


def _in_runs(edges: Mask, length: int) -> Mask:
    """The pixels that are part of a vertical run of at least this length."""
    columns = np.flatnonzero(edges.sum(axis=0) >= length)
    runs = np.zeros_like(edges)
    runs[:, columns] = ndimage.grey_opening(edges[:, columns], (length, 1))
    return runs


def _rules(contrast: NDArray[np.int16]) -> Ints:
    is_edge = contrast > _RULE_LEVELS
    rows = np.flatnonzero(is_edge.sum(axis=1) >= _SHORTEST_RULE)
    places, ends = np.nonzero(np.diff(is_edge[rows], axis=1, prepend=False, append=False))
    ys, lefts, rights = rows[places[::2]], ends[::2], ends[1::2]
    rules = np.stack([lefts, rights, ys, contrast[ys, (lefts + rights) // 2]], axis=1)
    return rules[rights - lefts >= _SHORTEST_RULE][:_MAX_RULES]
