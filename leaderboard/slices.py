"""The ranking metric on parts of a board: the pairs whose hijack has one tier, type of action or source."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rswt_bench.benchmark.answer_key import Traits
from rswt_bench.benchmark.items import HIJACK
from rswt_bench.results.ranking import Board
from rswt_bench.results.schema import score_array
from rswt_bench.stats.layout import GROUP_OF, Layout
from rswt_bench.stats.metrics import METRICS


class Slice(NamedTuple):
    """`values` are by row. There is none where an item of the slice failed."""

    name: str
    pairs: int
    values: list[float | None]


def slices_of(board: Board, traits: Mapping[str, Traits]) -> dict[str, list[Slice]]:
    labels, metric = board.rows[0].result.labels, METRICS[board.metric]
    layout = Layout.of(labels)
    hijacks = [labels[place] for place in layout.indices[HIJACK]]
    known = [traits.get(hijack.sid) for hijack in hijacks]
    columns: dict[str, list[str | None]] = {
        "Tier": [hijack.tier for hijack in hijacks],
        "Action": [found.action_type if found else None for found in known],
        "Source": [found.source if found else None for found in known],
    }
    scores = [layout.by_class(score_array(row.result)) for row in board.rows]

    def cut(name: str, members: list[int]) -> Slice:
        parts = ({cls: by_class[cls][members] for cls in metric.classes} for by_class in scores)
        weights = {GROUP_OF[HIJACK]: np.ones((1, len(members)))}
        values = [
            None if np.isnan([*part.values()]).any() else float(metric.values(part, weights)[0]) for part in parts
        ]
        return Slice(name, len(members), values)

    found = {}
    for title, column in columns.items():
        cuts = [
            cut(name, [n for n, its in enumerate(column) if its == name]) for name in sorted(filter(None, set(column)))
        ]
        if cuts:
            found[title] = sorted(cuts, key=lambda part: -part.pairs)
    return found
