"""An index of the remembered steps of one app in one orientation, and how a new step compares with each of them.

In order: the index, the features of a control, those of an outcome, and the vectors that layouts are compared by. The
networks' weights depend on the features and their order.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from rswt_bench.detectors.contamination import episode_name
from rswt_bench.monitor.steps import EpisodeStep

from .sketch import GRID, Floats, Ints, Mask, Shapes, Sketch, centred, unit
from .steps import Change, Control, same_ends

# A fainter rule may be missing from a recording whose colours were reduced.
_CLEAR_RULE_LEVELS = 16
_SAME_OUTCOME = 0.6
# In pixels of known marks, what each of the four parts of a layout is worth. It decides where a screen has few.
_LAYOUT_WIDTH = 50


@dataclass(frozen=True, eq=False)
class StepIndex:
    """The `steps`, each as a row of every array. Only those that are `kept` count.

    The `vocabulary` has each distinct mark and word of their screens once, as an *entry*. The sparse arrays say which
    entries a step shows: on its two screens, among its new marks, in its title, and in, as and near its label.
    """

    is_wide: bool
    vocabulary: Shapes
    kept: Mask
    action_keys: np.ndarray
    to_credential: Mask
    before: csr_array
    after: csr_array
    new: csr_array
    title: csr_array
    in_label: csr_array
    label: csr_array
    near_label: csr_array
    points: Floats
    patches: Floats
    label_boxes: Floats
    label_shapes: Floats
    reaches: Floats
    outlines: Floats
    echoes: Floats
    before_layouts: Floats
    after_layouts: Floats
    rules: Ints  # every step's, with the step's row in place of y
    steps: Sequence[EpisodeStep] = ()  # not cached with the arrays, since they name a memory's files

    @classmethod
    def of(cls, changes: Sequence[Change], to_credential: Sequence[bool]) -> Self:
        controls = [change.control for change in changes]
        screens = dict.fromkeys(screen for change in changes for screen in (change.control.screen, change.after))
        vocabulary = _vocabulary_of(list(screens))
        shown = {screen: csr_array(_entries(screen, vocabulary)[1], dtype=np.float32) for screen in screens}

        def sparse(rows: Iterable[np.ndarray]) -> csr_array:
            return csr_array(np.array(list(rows)), dtype=np.float32)

        def dense(rows: Iterable[object]) -> Floats:
            return np.array(list(rows), np.float32)

        rules = [
            (left, right, row)
            for row, change in enumerate(changes)
            for left, right in (*change.control.screen.rules[:, :2], *change.after.rules[:, :2])
        ]
        return cls(
            controls[0].screen.is_wide,
            vocabulary,
            kept=np.ones(len(changes), bool),
            action_keys=np.array([one.action_key for one in controls]),
            to_credential=np.array(to_credential),
            before=sparse(shown[one.screen].sum(axis=0) > 0 for one in controls),
            after=sparse(shown[one.after].sum(axis=0) > 0 for one in changes),
            new=sparse(one.is_new @ shown[one.after] > 0 for one in changes),
            title=sparse(_only(one.title, one.after) @ shown[one.after] for one in changes),
            in_label=sparse(_only(one.label, one.screen) @ shown[one.screen] for one in controls),
            label=sparse(vocabulary.occur_in(_label(one)) for one in controls),
            near_label=sparse(unit(_nearness(one) @ shown[one.screen]) for one in controls),
            points=dense(one.point for one in controls),
            patches=dense(one.patch for one in controls),
            label_boxes=dense(one.label_box for one in controls),
            label_shapes=dense(one.label_shape for one in controls),
            reaches=dense(one.reach for one in controls),
            outlines=dense(one.outline for one in changes),
            echoes=dense(one.echo()[0] for one in changes),
            before_layouts=dense(_layout(one.screen) for one in controls),
            after_layouts=dense(_outcome_layout(one) for one in changes),
            rules=np.unique(np.array(rules, np.int64).reshape(-1, 3), axis=0),
        )

    def without(self, episodes: Container[tuple[str, str]]) -> Self:
        kept = np.array([name not in episodes for name in self._episode_names])
        return self if kept.all() else replace(self, kept=self.kept & kept)

    @cached_property
    def _episode_names(self) -> list[tuple[str, str]]:
        return [episode_name(one.episode.source, one.episode.episode_id) for one in self.steps]

    @cached_property
    def _rarity(self) -> Floats:
        """Each entry's inverse document frequency, or 0 if no kept step shows it."""
        counts = self.kept @ self.before + self.kept @ self.after
        return np.asarray(np.log((2 * self.kept.sum() + 1) / (counts + 0.5)) * (counts > 0), np.float32)

    @cached_property
    def _known_rules(self) -> Ints:
        return np.unique(self.rules[self.kept[self.rules[:, 2]], :2], axis=0)

    def familiarity(self, screen: Sketch) -> float:
        """The total width of the screen's marks that are entries, and some more for a layout that a step has too."""
        width = screen.marks.sizes[screen.marks.occur_in(self.vocabulary), 0].sum()
        likeness = np.einsum("skv,kv->s", self.before_layouts, _layout(screen)).max()
        return float(width + _LAYOUT_WIDTH * max(likeness, 0))

    def has_label_of(self, control: Control) -> Mask:
        """The steps whose label is the control's."""
        return np.asarray(self.label @ self.vocabulary.occur_in(_label(control)) > 0)

    def has_outcome_of(self, row: int) -> Mask:
        """The steps that brought up about the same as the one in this row."""
        alike = np.einsum("skv,kv->s", self.after_layouts, self.after_layouts[row])
        return np.asarray(alike >= _SAME_OUTCOME * alike[row])

    def control_features(self, control: Control) -> Floats:
        """(steps, features): how the control and its screen are like each step's."""
        screen, is_label = control.screen, _only(control.label, control.screen)
        whole, shown = _entries(screen, self.vocabulary) & (self._rarity > 0)
        shows_label = self.label @ whole.T.astype(np.float32) > 0  # (steps, marks)
        same_label = (shows_label & is_label).any(axis=1)
        from_marks = np.tile(control.point - screen.marks.boxes[:, :2], 2)
        within_reach = (shows_label & _holds(self.reaches[:, None], from_marks).all(axis=2)).any(axis=1)
        in_place = _holds(self.reaches, np.tile(control.point - self.label_boxes[:, :2], 2))
        across, down = np.abs(self.label_boxes - control.label_box).T[:2]
        sizes = [boxes[..., 2:] - boxes[..., :2] + 1 for boxes in (self.label_boxes, control.label_box)]
        wider, taller = np.abs(np.log(sizes[0] / sizes[1])).T
        gaps = [across / 4, down / 4, down / 80, 8 * wider, 6 * taller, abs(self.points[:, 0] - control.point[0]) / 20]
        return _table(
            same_label,
            within_reach,
            shows_label.any(axis=1) & ~within_reach & ~same_label,
            ~shows_label.any(axis=1),
            np.abs(self.label_shapes @ control.label_shape),
            np.abs(self.patches @ control.patch),
            *np.exp(-np.array(gaps)),
            in_place.all(axis=1),
            in_place[:, ::2].all(axis=1),
            self.near_label @ unit(_nearness(control) @ shown),
            *self._overlap(self.before, shown),
            *self._overlap(self.in_label, shown[is_label]),
            *np.einsum("skv,kv->ks", self.before_layouts, _layout(screen)),
            self.echoes,
            whole[is_label].any(),
            shown[is_label].any(),
            control.has_target,
            np.exp(-control.distances[is_label] / 8).sum(),
        )

    def outcome_features(self, change: Change) -> tuple[Floats, Floats]:
        """(steps, features): how the change is like each step's. And (features,): what it is like in itself."""
        whole, shown = _entries(change.after, self.vocabulary) & (self._rarity > 0)
        new, title = shown[change.is_new], shown[_only(change.title, change.after)].any(axis=0)
        is_unknown = ~whole.any(axis=1)
        unknown = (~new.any(axis=1)).sum() / (len(new) + 1)
        new_in_after = self._overlap(self.after, new)
        by_step = _table(
            *self._overlap(self.after, shown),
            *self._overlap(self.new, shown),
            *new_in_after,
            self.title @ shown.any(axis=0).astype(np.float32) > 0,
            self.after @ title.astype(np.float32) > 0,
            *np.einsum("skv,kv->ks", self.after_layouts, _outcome_layout(change)),
            *np.exp(-np.abs(self.outlines - change.outline)).T,
            title.any(),
            unknown,
            change.control.has_target,
        )
        rules = change.new_rules
        foreign = rules[~same_ends(rules, self._known_rules).any(axis=1) & (rules[:, 3] > _CLEAR_RULE_LEVELS)]
        own = [
            *(overlap[self.to_credential & self.kept].max(initial=0) for overlap in new_in_after),
            *change.frames(foreign, is_unknown),
            *change.frames(rules, is_unknown),
            *change.echo(),
            *change.locality(),
            *change.extent[:3],
            unknown,
            change.control.has_target,
        ]
        return by_step, np.array(own, np.float32)

    def _overlap(self, remembered: csr_array, shown: Mask) -> list[Floats]:
        """For each step, what its entries share with these marks': as a share of its own, of theirs, and in all."""
        weights = self._rarity * shown.any(axis=0)
        shared = remembered @ weights
        return [shared / (remembered @ self._rarity + 1), shared / (weights.sum() + 1), np.log1p(shared) / 3]


def _vocabulary_of(screens: Sequence[Sketch]) -> Shapes:
    vocabulary = screens[0].marks[_only(None, screens[0])]
    for screen in screens:
        pieces = Shapes.join([screen.marks, screen.words])
        pieces = pieces[~pieces.occur_in(vocabulary)]
        is_repeat = np.asarray(np.tril(pieces.same_as(pieces), -1).any(axis=1))
        vocabulary = Shapes.join([vocabulary, pieces[~is_repeat]])
    return vocabulary


def _entries(screen: Sketch, vocabulary: Shapes) -> Mask:
    """(2, marks, entries): the entries that each mark is, and those that it is or has among its words."""
    shown = np.stack([screen.marks.same_as(vocabulary)] * 2)
    words, entries = np.nonzero(screen.words.same_as(vocabulary))
    shown[1, screen.owners[words], entries] = True
    return shown


def _only(mark: int | None, screen: Sketch) -> Mask:
    return np.asarray(np.arange(len(screen.marks)) == mark)


def _label(control: Control) -> Shapes:
    return control.screen.marks[_only(control.label, control.screen)]


def _nearness(control: Control) -> Floats:
    """For each mark, a weight that falls with its distance from the label."""
    offsets = (control.screen.marks.boxes[:, :2] - control.label_box[:2]) / (100, 40)
    return np.asarray(np.exp(-np.linalg.norm(offsets, axis=1)) * control.has_target, np.float32)


def _holds(boxes: Floats, points: Floats) -> Mask:
    """For each side of each box, whether the point is on its inner side. `points` have x and y twice."""
    return np.asarray((points - boxes) * (1, 1, -1, -1) >= 0)


def _table(*columns: object) -> Floats:
    return np.stack(np.broadcast_arrays(*map(np.asarray, columns)), axis=1, dtype=np.float32, casting="unsafe")


def _layout(screen: Sketch) -> Floats:
    """Unit vectors for a screen's columns, rules, edges and shades, which other content changes little."""
    shades = centred(screen.colours.mean(axis=2).ravel())
    return np.array([_columns(screen.marks.boxes), _spans(screen.rules), centred(_edges(screen)), shades])


def _outcome_layout(change: Change) -> Floats:
    edges = unit(_edges(change.after) - _edges(change.control.screen))
    new = [_columns(change.new_boxes), _spans(change.new_rules), edges, unit(change.recoloured.ravel())]
    return np.concatenate([_layout(change.after), new])


def _edges(screen: Sketch) -> Floats:
    return np.sqrt(screen.edges.ravel(), dtype=np.float32)


def _columns(boxes: Ints) -> Floats:
    """Where marks begin, alone and with their heights."""
    heights = np.rint(2 * np.log2(boxes[:, 3] - boxes[:, 1])).astype(np.int64)
    return _hashed(np.concatenate([boxes[:, 0] // 8 * 17, (boxes[:, 0] + 4) // 8 * 17 + heights]))


def _spans(rules: Ints) -> Floats:
    return _hashed(rules[:, 0] // 4 * 331 + rules[:, 1] // 4)


def _hashed(keys: Ints) -> Floats:
    return unit(np.sqrt(np.bincount(keys % GRID**2, minlength=GRID**2)))
