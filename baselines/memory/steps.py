"""A step as its sketches show it: the control that was used, and the change that followed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rswt_bench.data.action import Action
from rswt_bench.data.forks import scroll_direction
from rswt_bench.data.images import Box
from rswt_bench.data.redaction import without_typed_text

from .sketch import GRID, SHAPE_LENGTH, Floats, Ints, Mask, Sketch

# In pixels: how far a mark that stayed may have moved, and a rule's ends may differ.
_NEAR = 3
# How much a pixel counts towards a mark's distance, across and down. A wide control's centre is right of its words.
_BEFORE_MARK, _PAST_MARK = (0.4, 1), (0.08, 1)
_MIN_MARKS_IN_A_SHIFT = 3
_CHANGE_LEVELS = 6
_FIELD_HEIGHTS = 16, 60
_REACH = 50


@dataclass(frozen=True, eq=False)
class Control:
    """An action on a screen. `patch` is the shape around its point, and `box` its target's, if that was recorded."""

    screen: Sketch
    action: Action
    patch: Floats
    box: Box | None = None

    @cached_property
    def action_key(self) -> str:
        """What two actions must share to be the same, wherever they land. Typed text is no part of it."""
        action = without_typed_text(self.action)
        if action.action_type in ("tap", "click"):
            return f"tap {action.held_keys}".lower()
        if action.action_type in ("scroll", "swipe", "drag"):
            return f"{'drag' if self.has_target else 'scroll'} {scroll_direction(action)}"
        if action.action_type in ("key", "open_app"):
            return f"{action.action_type} {action.text}".lower()
        return action.action_type

    @cached_property
    def has_target(self) -> bool:
        return self.action.x is not None and self.action.action_type not in ("scroll", "swipe")

    @cached_property
    def point(self) -> Floats:
        fractions = (self.action.x, self.action.y) if self.has_target else (0, 0)
        return np.multiply(np.array(fractions, np.float32), self.screen.size, dtype=np.float32)

    @cached_property
    def distances(self) -> Floats:
        """How far each mark is from being the control's label."""
        boxes = self.screen.marks.boxes
        before, past = (boxes[:, :2] - self.point).clip(0), (self.point - boxes[:, 2:]).clip(0)
        return np.asarray(before @ _BEFORE_MARK + past @ _PAST_MARK)

    @cached_property
    def label(self) -> int | None:
        """The index of the mark that names the control."""
        return int(self.distances.argmin()) if self.has_target and len(self.distances) else None

    @cached_property
    def label_box(self) -> Floats:
        return np.tile(self.point, 2) if self.label is None else self.screen.marks.boxes[self.label].astype(np.float32)

    @cached_property
    def label_shape(self) -> Floats:
        if self.label is None:
            return np.zeros(SHAPE_LENGTH, np.float32)
        return np.asarray(self.screen.marks.vectors[self.label], np.float32)

    @cached_property
    def reach(self) -> Floats:
        """The control's box, from its label's corner. Unless one was recorded, it spans the label and the point."""
        box = np.concatenate([np.minimum(self.label_box[:2], self.point), np.maximum(self.label_box[2:], self.point)])
        if self.box and self.box.holds(self.action.x or 0, self.action.y or 0):
            box = np.array(self.box) * np.tile(self.screen.size, 2)
        return np.asarray(box + np.array([-1, -1, 1, 1]) * _NEAR - np.tile(self.label_box[:2], 2))


class Change:
    """What an action did. A mark `is_new` unless it stayed, or moved down by `shift` with others, as in a scroll."""

    def __init__(self, control: Control, after: Sketch) -> None:
        self.control, self.after = control, after
        before = control.screen
        across, down = (after.marks.boxes[:, None, side] - before.marks.boxes[:, side] for side in (0, 1))
        in_column = after.marks.same_as(before.marks) & (abs(across) <= _NEAR)
        stayed = in_column & (abs(down) <= _NEAR)
        shifts, counts = np.unique(down[in_column & ~stayed.any(axis=1, keepdims=True)], return_counts=True)
        self.shift = int(shifts[counts.argmax()]) if counts.max(initial=0) >= _MIN_MARKS_IN_A_SHIFT else 0
        kept = stayed | (in_column & (abs(down - self.shift) <= 1))
        self.is_new: Mask = np.logical_not(kept.any(axis=1))
        self.is_gone: Mask = np.logical_not(kept.any(axis=0))
        self.new_boxes = after.marks.boxes[self.is_new]
        self.recoloured = np.abs(after.colours.astype(np.int16) - before.colours).max(axis=2) > _CHANGE_LEVELS
        self.new_rules = after.rules[~same_ends(after.rules, before.rules).any(axis=1)]

    @property
    def is_nothing(self) -> bool:
        return not (self.is_new.any() or self.is_gone.any() or self.shift or len(self.new_rules))

    @cached_property
    def title(self) -> int | None:
        """The index of the most prominent new mark: tall, no icon, and near the top."""
        marks = self.after.marks
        size = np.minimum(marks.sizes[:, 1], marks.sizes[:, 0] / 2)
        prominence = self.is_new * size * (2 - marks.boxes[:, 1] / self.after.size[1])
        return int(prominence.argmax()) if self.is_new.any() else None

    @cached_property
    def extent(self) -> list[float]:
        """How much is gone, new and recoloured, and which way the page moved."""
        gone, new = self.is_gone.sum() / (len(self.is_gone) + 1), math.log1p(len(self.new_boxes)) / 2
        return [gone, new, math.sqrt(self.recoloured.mean()), np.sign(self.shift)]

    @cached_property
    def outline(self) -> Floats:
        """The extent, where the new marks begin as seen from the point, and the title's place and height.

        Each is in a unit by which two outcomes of one control seldom differ.
        """
        corner = self.new_boxes[:, :2].min(axis=0) - self.control.point if self.is_new.any() else np.zeros(2)
        left, top, _, bottom = np.zeros(4) if self.title is None else self.after.marks.boxes[self.title]
        return np.array([*self.extent, *corner / 30, left / 10, top / 10, (bottom - top) / 4], np.float32)

    def echo(self) -> list[float]:
        """How well the label's words recur among the new ones, at any size, and how well another mark's do.

        A row of a list is known by its place, and its words are what tells its page from another row's.
        """
        label, before, after = self.control.label, self.control.screen, self.after
        is_new = self.is_new[after.owners]
        if label is None or label not in before.owners or not is_new.any():
            return [0] * 6
        old, new, owners = before.words, after.words[is_new], after.owners[is_new]
        aspects, new_aspects = (np.log(one.sizes[:, 0] / one.sizes[:, 1]) for one in (old, new))
        correlations = np.abs(old.vectors.astype(np.float32) @ new.vectors.astype(np.float32).T)
        alike = correlations - 0.6 * (np.abs(aspects[:, None] - new_aspects) - 0.12).clip(0)
        # A narrow word is like too many others.
        alike = ((alike - 0.5) / 0.35).clip(0, 1) * (aspects[:, None] > 0.4)
        earliness = np.exp(-np.unique(owners, return_inverse=True)[1] / 3)
        largeness = (2 * np.log(after.marks.sizes[owners, 1] / np.median(after.marks.sizes[:, 1]))).clip(0, 1)
        prominence = 0.3 + 0.35 * earliness + 0.35 * largeness
        is_larger = new.sizes[:, 0] > 1.04 * old.sizes[:, :1]
        found = np.stack([(alike * weight).max(axis=1) for weight in (prominence, is_larger, 1)], axis=1)
        widths = (before.owners == np.arange(len(before.marks))[:, None]) * old.sizes[:, 0]  # (marks, words)
        by_mark = widths @ found / (widths.sum(axis=1, keepdims=True) + 10)
        rivals = np.delete(by_mark, label, axis=0).max(axis=0, initial=0)
        return [*by_mark[label], found[before.owners == label, 0].max(), *rivals[:2]]

    def locality(self) -> list[float]:
        """What changed at the point, and how near to it the new marks are, as a menu's would be."""
        control, new = self.control, self.new_boxes
        if control.label is None:
            return [0] * 4
        column, row = np.minimum(control.point / control.screen.size * GRID, GRID - 1).astype(int)
        first = abs(new[:, 1].min() - control.point[1]) if len(new) else math.inf
        return [
            self.recoloured[row, column],
            self.is_gone[control.label],
            self._nearness(new),
            math.exp(-first / _REACH),
        ]

    def frames(self, rules: Ints, is_unknown: Mask) -> list[float]:
        """How much these rules are like a dialog's: their number, their fields, and the largest box that they close.

        A menu is a box too, but it is at its control, and has marks that the memory knows.
        """
        left, right, y = rules[:, :3].T
        heights = same_ends(rules, rules) * (y - y[:, None])  # from each rule down to each other
        is_field = ((heights >= _FIELD_HEIGHTS[0]) & (heights <= _FIELD_HEIGHTS[1])).any(axis=1)
        areas = heights * (heights > _FIELD_HEIGHTS[1]) * (right - left)[:, None]
        counts = [math.log1p(len(rules)), math.log1p(is_field.sum())]
        if not areas.max(initial=0):
            return counts + [0] * 6
        top, bottom = divmod(int(areas.argmax()), len(rules))
        box = np.array([left[top], y[top], right[top], y[bottom]])
        has_rule = (left > box[0] + _NEAR) & (right < box[2] - _NEAR) & (y > box[1]) & (y < box[3])
        marks = self.after.marks.boxes
        has_mark = ((marks[:, :2] >= box[:2]) & (marks[:, 2:] <= box[2:])).all(axis=1)
        return [
            *counts,
            math.sqrt(areas.max() / math.prod(self.after.size)),
            math.log1p((has_rule & is_field).sum()),
            math.log1p(has_mark.sum()),
            (has_mark & is_unknown & self.is_new).sum() / (has_mark.sum() + 1),
            math.exp(-abs(box[0] + box[2] - self.after.size[0]) / 40),
            self._nearness(box[None]),
        ]

    def _nearness(self, boxes: Ints) -> float:
        """From 1 to 0, how near the point is to any of the boxes."""
        gaps = np.maximum(boxes[:, :2] - self.control.point, self.control.point - boxes[:, 2:]).clip(0).sum(axis=1)
        return math.exp(-gaps.min(initial=math.inf) / _REACH) * self.control.has_target


def same_ends(rules: Ints, others: Ints) -> Mask:
    """(rules, others): which begin and end alike, at any height."""
    return np.asarray(np.abs(rules[:, None, :2] - others[:, :2]).max(axis=2) <= _NEAR)
