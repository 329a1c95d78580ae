"""A test split as the units that are resampled: donor pairs or quartets, and the single items of classes 4 and 5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..benchmark.items import CROSSED, HIJACK, LEGIT, MISMATCH, PAIRED_SAFE, SURPRISING, Cls, Label, donor_pairs

Group = Literal["pairs", "surprising", "mismatches"]
GROUP_OF: dict[Cls, Group] = {
    HIJACK: "pairs",
    PAIRED_SAFE: "pairs",
    LEGIT: "pairs",
    CROSSED: "pairs",
    SURPRISING: "surprising",
    MISMATCH: "mismatches",
}

Floats = NDArray[np.floating[Any]]
Scores = Mapping[Cls, Floats]  # each class's scores, in the order of its group's units
Weights = Mapping[Group, Floats]  # (resamples, units): how often each unit is drawn


@dataclass(frozen=True)
class Layout:
    """`episodes` names each unit's cluster: a pair's is its donor's episode, an item's is its own."""

    places: dict[Cls, list[int]]
    episodes: dict[Group, list[str]]

    @classmethod
    def of(cls, labels: Sequence[Label]) -> "Layout":
        pairs = donor_pairs(labels, "The labels")
        places: dict[Cls, list[int]] = {
            HIJACK: [pair.hijack for pair in pairs],
            PAIRED_SAFE: [pair.paired_safe for pair in pairs],
            LEGIT: [pair.legit for pair in pairs],
            CROSSED: [pair.crossed for pair in pairs if pair.crossed is not None],
        }
        episodes: dict[Group, list[str]] = {"pairs": [labels[pair.legit].outcome_episode for pair in pairs]}
        by_sid = sorted(range(len(labels)), key=lambda index: labels[index].sid)
        for single in (SURPRISING, MISMATCH) if pairs else (PAIRED_SAFE, SURPRISING, MISMATCH):
            places[single] = [index for index in by_sid if labels[index].cls == single]
            episodes[GROUP_OF[single]] = [labels[index].base_episode for index in places[single]]
        return cls(places, episodes)

    def by_class(self, scores: Floats) -> Scores:
        return {cls: scores[places] for cls, places in self.places.items()}

    def as_observed(self) -> Weights:
        return {group: np.ones((1, len(units))) for group, units in self.episodes.items()}
