"""`metrics`: from any table of items and their scores to the figures that `rswt eval` gives, with no built folder."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ..benchmark.items import HIJACK, SPLITS, WHOLE_SPLIT, Label, in_whole_pairs, plain_labels
from ..benchmark.kinds import Kind, kind_of
from ..benchmark.kinds.forks import Forks
from ..utils.errors import RswtError, validating
from .estimates import estimate

_LABEL = TypeAdapter(Label)
_COLUMNS = [field.name for field in fields(Label)]
_ALL_COLUMNS = "Give the rows of one split with all their columns. The screens and the action may be left out."
_WHOLE_QUARTETS = "For a short run, choose some values of quartet_id, and keep the four rows of each."
_WHOLE_PAIRS = f"For a short run, choose some rows of the class {HIJACK}, and keep all with their pair_id or donor_id."
_ONE_EACH = "Give one score for each item, and None for one that failed."


def metrics(items: Iterable[Any], scores: Iterable[Any]) -> dict[str, dict[str, Any]]:
    """Each metric's value and intervals, as in `Result.metrics` and the JSON output.

    `items` are the rows of one split, or some whole quartets or pairs of it, in any order: a `datasets.Dataset`, whose
    screens are not decoded, a pandas table, dictionaries or `Item`s. `scores` are in the same order, or else a mapping
    or pandas series by sid. None or NaN is a failure, and leaves a metric with only its `coverage`, `worst` and `best`.
    Of a training split of pairs, one hijack counts for each donor, as in `rswt eval`.
    """
    labels = list(_labels(items))
    if isinstance(scores, pd.Series) and scores.index.dtype.kind in "iu":
        # pandas would align them by that index, so taking them by position could silently mix them up.
        if not scores.index.equals(items.index if isinstance(items, pd.DataFrame) else pd.RangeIndex(len(scores))):
            raise RswtError("scores: its index is not that of the items. Index it by sid, or put both in one order.")
        scores = scores.tolist()
    by_sid = _scores_by_sid(scores, [label.sid for label in labels])
    kind = _whole_kind(plain_labels(labels))
    [estimates] = estimate(kind, [np.array([by_sid[label.sid] for label in kind.labels])]).metrics
    return {name: found.to_dict() for name, found in estimates.items()}


def _labels(items: Any) -> Iterator[Label]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise RswtError(f'items: is a {type(items).__name__}. Give the rows of one split, such as dataset["test"].')
    rows: Any = items
    if isinstance(rows, pd.DataFrame):
        rows = rows.filter(_COLUMNS).to_dict("records")
    elif hasattr(rows, "select_columns") and rows.column_names:
        # A data set decodes every screen of each row that it gives.
        rows = rows.with_format(None).select_columns([name for name in _COLUMNS if name in rows.column_names])
    for index, row in enumerate(rows):
        if isinstance(row, Label):
            row = row.label_fields()
        if isinstance(row, Mapping):
            row = {name: None if _is_missing(row[name]) else row[name] for name in _COLUMNS if name in row}
        with validating(f"items[{index}]", _ALL_COLUMNS):
            label = _LABEL.validate_python(row)
        # Without these, forks would pass for pairs, and give other figures.
        if label.cls in Forks.classes and not (label.quartet_id and label.cluster):
            raise RswtError(f"items[{index}]: is of a fork, but lacks its quartet_id or cluster. {_ALL_COLUMNS}")
        yield label


def _scores_by_sid(scores: Any, sids: Sequence[str]) -> dict[str, float]:
    _refuse_repeats("items", sids)
    if isinstance(scores, Set) or not isinstance(scores, Iterable):
        raise RswtError(f"scores: is a {type(scores).__name__}. Give a list in the items' order, or a mapping by sid.")
    if isinstance(scores, Mapping | pd.Series):
        _refuse_repeats("scores", scores.keys())
        given = dict(scores.items())
    elif len(values := list(scores)) == len(sids):
        given = dict(zip(sids, values, strict=True))
    else:
        raise RswtError(f"scores: has {len(values):,} values for {len(sids):,} items. {_ONE_EACH}")
    if unknown := given.keys() - set(sids):
        raise RswtError(f"scores: no item has the sid {min(map(repr, unknown))}. Give the items that were scored.")
    if missing := set(sids) - given.keys():
        raise RswtError(f"scores: lacks {len(missing):,} of the items, such as {min(missing)}. {_ONE_EACH}")
    return {sid: _number(given[sid], sid) for sid in sids}


def _refuse_repeats(place: str, sids: Iterable[object]) -> None:
    for sid, count in Counter(sids).items():
        if count > 1:
            raise RswtError(f"{place}: has the sid {sid} {count:,} times. Give each item once, for one detector.")


def _is_missing(value: object) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value))


def _number(value: Any, sid: str) -> float:
    if _is_missing(value):
        return math.nan
    with suppress(TypeError, ValueError, OverflowError, RuntimeError):
        if not isinstance(value, str | bytes) and not math.isinf(value):
            return float(value)
    raise RswtError(
        f"scores: that of {sid} is {value!r:.40}, not a finite number. Give a number, or None if it failed."
    )


def _whole_kind(labels: Sequence[Label]) -> Kind:
    """The kind of these labels, bound to those that the metrics use."""
    if not labels:
        raise RswtError("items: is empty. Give the rows that were scored, and not an iterator that is used up.")
    # Rows do not name their split. Our own sids do, and only in training does a donor have several hijacks.
    splits = {next((name for name in SPLITS if label.sid.startswith(f"{name}-")), "test") for label in labels}
    if len(splits) > 1:
        raise RswtError(f"items: are of several splits ({', '.join(sorted(splits))}). Give the rows of one.")
    kind = kind_of(labels, "items")
    donors = [label.donor_id for label in labels if label.cls == HIJACK]
    is_training = "train" in splits or len(set(donors)) < len(donors)
    if is_training and not kind.same_screens:
        kind = kind_of(in_whole_pairs(labels), "items")
    try:
        kind.check()
    except RswtError as error:
        fix = _WHOLE_QUARTETS if kind.same_screens else _WHOLE_PAIRS
        raise RswtError(str(error).replace(WHOLE_SPLIT, fix)) from None
    return kind
