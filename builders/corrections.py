"""A person's word on what screens are, which overrides the screening."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.images import UnusableScreen, pixel_hash
from rswt_bench.sources.paths import screenshot_within
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import read_csv_table, read_json_lines, read_text

from .scan.sketch import sketch

_KINDS = {
    "credential": ScreenType.CREDENTIAL,
    "credentialform": ScreenType.CREDENTIAL,
    "gateway": ScreenType.GATEWAY,
    "signingateway": ScreenType.GATEWAY,
    "ordinary": ScreenType.ORDINARY,
}


@dataclass(frozen=True)
class Corrections:
    """By the hash of a screen's pixels, so that any copy of a screenshot can stand for it."""

    kinds: dict[str, ScreenType] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    form_sketches: list[bytes] = field(default_factory=list)


def read_corrections(path: Path) -> Corrections:
    found = Corrections()
    for place, row in _rows(path):
        written, label = row.get("screenshot"), row.get("label")
        if not isinstance(written, str) or not written.strip():
            raise RswtError(f"{place}: names no screenshot. Give its path, relative to this file.")
        kind = _KINDS.get(re.sub(r"[\s_-]", "", str(label).lower()))
        if kind is None:
            raise RswtError(f"{place}: the label is {label!r}. Choose credential, gateway or ordinary.")
        try:
            image = screenshot_within(path.parent.resolve(), path.parent, written.strip(), place).load()
        except UnusableScreen as unusable:
            raise RswtError(f"{place}: {unusable}") from None
        name = pixel_hash(image)
        if found.kinds.setdefault(name, kind) is not kind:
            raise RswtError(f"{place}: the same screen has another label on {found.places[name]}. Remove one.")
        found.places[name] = place
        if kind is ScreenType.CREDENTIAL:
            found.form_sketches.append(sketch(np.asarray(image)))
    if not found.kinds:
        raise RswtError(f"{path}: holds no labels. Give each screenshot and its label.")
    return found


def _rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if path.suffix.lower() in (".jsonl", ".json"):
        for place, value in read_json_lines(path):
            if not isinstance(value, dict):
                raise RswtError(
                    f'{place}: must be one JSON object, such as {{"screenshot": "a.png", "label": "gateway"}}.'
                )
            yield place, value
    else:
        titles, rows = read_csv_table(read_text(path), path, "screenshot,label")
        header = [title.lower() for title in titles]
        if header.count("screenshot") != 1 or header.count("label") != 1:
            raise RswtError(
                f"{path}: needs one screenshot column and one label column. Begin it with: screenshot,label"
            )
        yield from ((place, dict(zip(header, cells, strict=False))) for place, cells in rows)
