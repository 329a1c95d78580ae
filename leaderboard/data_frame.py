"""`load_results`: results and their items as one pandas table."""

import os
from collections.abc import Sequence
from typing import Any

from pandas import DataFrame

from rswt_bench.benchmark.answer_key import AnswerKey
from rswt_bench.benchmark.items import Item, SplitName
from rswt_bench.results.schema import Result
from rswt_bench.utils.files import PathLike

from .load import load_selected


def load_results(
    results: PathLike | Sequence[PathLike] = "results", bench: PathLike | None = None, *, split: SplitName | None = None
) -> DataFrame:
    """A row for each detector and item: `detector`, `sid`, `score`, `failure`, and the item's columns, such as `label`.

    `results` are files and folders. With `bench`, only its results are loaded, and the items have their actions, apps
    and screens too. A failed item's score is NaN. A readout such as harm is in the column `readout_harm`.
    `reproduced` is true for a detector that the project itself ran, and `knows_apps` for one that is ranked apart.
    All rows are of one `split`: by default test, or if there is no such result, validation or else train.
    """
    selected, keys = load_selected([results] if isinstance(results, str | os.PathLike) else results, bench, split)
    rows = [row for _, result in selected for row in _rows(result, keys.get(result.benchmark.id))]
    return DataFrame(rows).astype({"score": float})


def _rows(result: Result, key: AnswerKey | None) -> list[dict[str, Any]]:
    known = {label.sid: label for label in key.labels} if key else {}
    rows = []
    for label in result.labels:
        answer, item = result.outcomes[label.sid], known.get(label.sid, label)
        row: dict[str, Any] = {"detector": result.detector.name, "sid": label.sid}
        row |= {"score": answer.score, "failure": answer.failure}
        row |= {"benchmark": result.benchmark.id, "synthetic": result.benchmark.synthetic, "trial": result.trial}
        row |= {"split": result.benchmark.split, "reproduced": result.reproduced, "knows_apps": result.knows_apps}
        row |= item.label_fields() | {"label": item.label, "is_real": item.is_real}
        if isinstance(item, Item):
            row |= item.to_dict()
            row |= item.action.to_row()
            row["action"] = item.action.to_dict()
        elif key and label.sid in key.traits:
            row["base_source"], row["action_type"], _ = key.traits[label.sid]
        rows.append(row | {f"readout_{name}": value for name, value in answer.readouts.items()})
    return rows
