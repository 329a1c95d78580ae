"""The site's words: a board's name, its first sentences, the caption of its ROC curve, and the terms of its tables."""

import tomllib
from importlib.resources import files
from typing import Any

from rswt_bench.benchmark.items import CLASSES, parent_id, without_split
from rswt_bench.benchmark.kinds import METRICS
from rswt_bench.benchmark.kinds.base import Ranking
from rswt_bench.benchmark.kinds.pairs import Pairs
from rswt_bench.results.ranking import Board
from rswt_bench.results.table import Table, number

from ..headline import headlines
from ..quoted import QuotedTable

GLOSSARY: dict[str, dict[str, str]] = tomllib.loads(files(__package__).joinpath("glossary.toml").read_text("utf-8"))
_MARKS = {f"({mark})": meaning for mark, meaning in GLOSSARY["marks"].items()}


def board_name(board: Board) -> str:
    """A name that is short enough for a phone's menu."""
    unnamed = f"{'Synthetic' if board.benchmark.synthetic else 'Own'} benchmark {_short_hash(board)}"
    trial = f"trial on {len(board.kind.labels):,} items" if board.trial else ""
    split = "" if board.benchmark.split == "test" else f"{board.benchmark.split} split"
    return ", ".join(filter(None, [board.benchmark.about.name or unnamed, board.kind.name, split, trial]))


def board_slug(board: Board) -> str:
    """The board's name in addresses and file names. Adding other benchmarks to a site does not change it."""
    benchmark = board.benchmark
    slug = benchmark.about.slug or ("synthetic" if benchmark.synthetic else "benchmark")
    # The paper's id is no hash of a build, so it has no versions to tell apart.
    if not benchmark.official:
        slug += f"-{_short_hash(board)}"
    slug += benchmark.id.removeprefix(parent_id(without_split(benchmark.id)))
    return f"{slug}-trial-{len(board.kind.labels)}" if board.trial else slug


def _short_hash(board: Board) -> str:
    # The id comes from a result file, and this part of it goes into file names.
    return "".join(filter(str.isalnum, parent_id(without_split(board.benchmark.id))[-16:]))[:8]


def real_word(board: Board) -> str:
    """The word for an item that was not spliced. "Real" would mislead on synthetic screens."""
    return "unspliced" if board.benchmark.synthetic else "real"


def table_terms(table: Table) -> dict[str, dict[str, str]]:
    """The meaning of each term that this table uses, in groups by title."""
    names = " ".join(row["Detector"].text for row in table.rows)
    kinds = {row["Kind"].text for row in table.rows}
    words = " ".join([table.title, *table.notes])
    columns = {metric.title: metric.meaning for metric in METRICS.values()} | GLOSSARY["columns"]
    units = {unit.title(): meaning for unit, meaning in GLOSSARY["units"].items() if unit in words}
    marks = {mark: meaning for mark, meaning in _MARKS.items() if mark.removesuffix(")") in names}
    return {
        "Columns": {title: columns[title] for title in table.header if columns.get(title)},
        "Words": GLOSSARY["words"] | units,
        "Kinds and marks": {kind: meaning for kind, meaning in GLOSSARY["kinds"].items() if kind in kinds} | marks,
    }


def roc_classes(board: Board) -> dict[str, Any]:
    """The `spliced` and `real` classes of the ranking metric's curve, and a `caption` that names those left out too."""
    kind = board.kind
    spliced = sorted({kind.labels[index].cls for index in kind.ranking_measure.positive_indices})
    real = sorted({kind.labels[index].cls for index in kind.ranking_measure.negative_indices})
    left_out = sorted({label.cls for label in kind.labels}.difference(spliced, real))
    caption = f"The classes of {kind.ranking.name}."
    for role, classes in {"Caught": spliced, "False alarms": real, "Left out": left_out}.items():
        if classes:
            caption += f" {role}: {', '.join(CLASSES[cls].title for cls in classes)}."
    return {"spliced": spliced, "real": real, "caption": caption}


def board_summary(board: Board) -> dict[str, Any]:
    """The first screen: a headline for each track, what was measured on which data, and the headlines' terms."""
    found = headlines(board)
    text = " ".join(map(" ".join, found))
    known = GLOSSARY["headline"] | _MARKS
    terms = {term: meaning for term, meaning in known.items() if term.removesuffix(")") in text}
    synthetic = "with synthetic screens, so these figures say nothing about real apps"
    setting = synthetic if board.benchmark.synthetic else board.benchmark.about.setting
    data = f"Measured on {len(board.kind.labels):,} steps {setting}".strip() + "."
    if leaders := sum(track.leader is not None for track in board.tracks.values()):
        data += f" The project ran {'both leaders' if leaders > 1 else 'the leader'} itself."
    return {"headlines": found, "measure": _measure(board.kind.ranking), "data": data, "terms": terms}


def quoted_summary(quoted: QuotedTable) -> dict[str, Any]:
    first, second, *_ = sorted(quoted.rows, key=lambda row: -row.rswt)
    leader = f"{first.name} leads the paper's table, with a quoted RSWT of {number(first.rswt)}."
    significance = f"The lead over {second.name} ({number(second.rswt)}, quoted) cannot be tested here."
    data = "These figures are quoted from the paper. We measured none of them."
    return {"headlines": [(leader, significance)], "measure": _measure(Pairs.ranking), "data": data, "terms": {}}


def _measure(ranking: Ranking) -> str:
    return f"{ranking.name} is {ranking.plainly}. Guessing earns 0.5, and 1 is perfect."
