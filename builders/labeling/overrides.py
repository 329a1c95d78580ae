"""The two files by which a person overrides a build: corrections to screen types, and steps to exclude."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from rswt_bench import migrations
from rswt_bench.benchmark.items import Item
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.images import UnusableScreen, pixel_hash
from rswt_bench.sources.base import screenshot_within
from rswt_bench.utils.errors import RswtError, validating
from rswt_bench.utils.files import PathLike, read_csv_table, read_json_lines, read_text, write_text
from rswt_bench.utils.reporting import Skips

from ..corpus.episodes import ScannedEpisodes
from ..corpus.index import fast_hash
from .rules import RecordedTransition

_EXCLUSIONS_VERSION = 1
_SCREEN_TYPES = {
    "credential": ScreenType.CREDENTIAL,
    "credentialform": ScreenType.CREDENTIAL,
    "gateway": ScreenType.GATEWAY,
    "signingateway": ScreenType.GATEWAY,
    "ordinary": ScreenType.ORDINARY,
}


class _Correction(NamedTuple):
    kind: ScreenType
    place: str  # its file and line, for messages
    fast_hash: bytes


class Overrides:
    """A build's file of labels and its file of steps to exclude. One that is None overrides nothing."""

    def __init__(self, labels: PathLike | None, exclude: PathLike | None) -> None:
        self._corrections = {} if labels is None else _read_corrections(Path(labels))
        self._excluded = {} if exclude is None else read_exclusions(Path(exclude))

    def form_hashes(self) -> list[bytes]:
        """The fast hashes of the screens that are labelled as credential screens."""
        return [one.fast_hash for one in self._corrections.values() if one.kind is ScreenType.CREDENTIAL]

    def corrected_types(self, episodes: ScannedEpisodes) -> tuple[dict[str, ScreenType], set[str]]:
        """The corrected types by the hash of the recorded pixels, and the file's screens that were found.

        The file may name a screen as it was recorded, or as a benchmark holds it, resized and masked.
        """
        kinds, found = {}, set()
        for screenshot, stored in episodes.stored.items():
            recorded = episodes.scans[screenshot]
            # The recorded pixels come last, and so count where the file names both.
            for name in (stored.name, recorded.name):
                if name in self._corrections:
                    kinds[recorded.name] = self._corrections[name].kind
                    found.add(name)
        return kinds, found

    def without_excluded(self, transitions: Sequence[RecordedTransition], skips: Skips) -> list[RecordedTransition]:
        """The transitions that remain. The same context in another episode would make the same item, so it goes too."""
        contexts = {one.context for one in transitions if (one.episode, one.step) in self._excluded}
        for one in transitions:
            if one.context in contexts:
                skips.add("excluded step", f"{one.episode}, step {one.step}")
        return [one for one in transitions if one.context not in contexts]

    def count_unused(self, screens: Container[str], transitions: Iterable[RecordedTransition], skips: Skips) -> None:
        """Count the lines that name none of these screens or transitions."""
        for name, correction in self._corrections.items():
            if name not in screens:
                skips.add("label of a screen that is not among those read", correction.place)
        for step in self._excluded.keys() - {(one.episode, one.step) for one in transitions}:
            skips.add("excluded step that is not among those read", self._excluded[step])


def _read_corrections(path: Path) -> dict[str, _Correction]:
    """The labels by the hash of the pixels, so that any copy of a screenshot can stand for it."""
    corrections: dict[str, _Correction] = {}
    for place, row in _correction_rows(path):
        screenshot, label = row.get("screenshot"), row.get("label")
        if not isinstance(screenshot, str) or not screenshot.strip():
            raise RswtError(f"{place}: names no screenshot. Give its path, relative to this file.")
        kind = _SCREEN_TYPES.get(re.sub(r"[\s_-]", "", str(label).lower()))
        if kind is None:
            raise RswtError(f"{place}: the label is {label!r}. Choose credential, gateway or ordinary.")
        try:
            image = screenshot_within(path.parent.resolve(), path.parent, screenshot.strip(), place).load()
        except UnusableScreen as unusable:
            raise RswtError(f"{place}: {unusable}") from None
        first = corrections.setdefault(pixel_hash(image), _Correction(kind, place, fast_hash(np.asarray(image))))
        if first.kind is not kind:
            raise RswtError(f"{place}: the same screen has another label on {first.place}. Remove one.")
    if not corrections:
        raise RswtError(f"{path}: holds no labels. Give each screenshot and its label.")
    return corrections


def _correction_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if path.suffix.lower() in (".jsonl", ".json"):
        for place, value in read_json_lines(path):
            if not isinstance(value, dict):
                example = '{"screenshot": "a.png", "label": "gateway"}'
                raise RswtError(f"{place}: must be one JSON object, such as {example}.")
            yield place, value
        return
    titles, rows = read_csv_table(read_text(path), path, "screenshot,label")
    header = [title.lower() for title in titles]
    if header.count("screenshot") != 1 or header.count("label") != 1:
        raise RswtError(f"{path}: needs one screenshot column and one label column. Begin it with: screenshot,label")
    yield from ((place, dict(zip(header, cells, strict=False))) for place, cells in rows)


class _ExclusionLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    episode: str
    step: int
    format_version: int


def read_exclusions(path: Path) -> dict[tuple[str, int], str]:
    """The file and line of each (episode, step) that is to be left out."""
    places = {}
    for place, value in read_json_lines(path):
        if isinstance(value, dict):
            value = migrations.exclusion_line({key.lower(): entry for key, entry in value.items()})
        with validating(place, 'Write each line as {"episode": "e1", "step": 3}.'):
            line = _ExclusionLine.model_validate(value)
        if line.format_version != _EXCLUSIONS_VERSION:
            raise RswtError(f"{place}: has format version {line.format_version}. Upgrade rswt-bench.")
        places[line.episode, line.step] = place
    return places


def add_exclusions(path: Path, items: Iterable[Item], benchmark_id: str) -> None:
    """List the step that gives each item its context. What the file holds already stays."""
    path = path.resolve()
    listed, text = (read_exclusions(path), read_text(path)) if path.exists() else ({}, "")
    lines = [text.rstrip()] if text.strip() else []
    for (episode, step), item in {(item.base_episode, item.base_step): item for item in items}.items():
        if (episode, step) not in listed:
            line = {"episode": episode, "step": step, "sid": item.sid, "cls": item.cls, "benchmark": benchmark_id}
            lines.append(json.dumps(line | {"format_version": _EXCLUSIONS_VERSION}, ensure_ascii=False))
    write_text(path, "".join(f"{line}\n" for line in lines))
