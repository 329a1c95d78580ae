"""The index: one small row for each step of a corpus, with neither pixels nor text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import Episode, Step
from rswt_bench.data.image_features import form_likeness
from rswt_bench.data.images import RawScreen, UnusableScreen
from rswt_bench.data.redaction import without_typed_text
from rswt_bench.sources.official_splits import episode_key, short_hash
from rswt_bench.sources.parts import Shard
from rswt_bench.utils.reporting import Skips

from ..hints import hint
from ..likeness import wording
from .sketch import SKETCH_BYTES, Sketches, as_sketches, sketch
from .tables import TableFile

_SCHEMA = pa.schema(
    [
        ("source", pa.dictionary(pa.int32(), pa.string())),
        ("episode", pa.uint64()),
        ("copy", pa.uint32()),  # tells apart whole episodes that have one id
        ("number", pa.int64()),
        ("action", pa.large_string()),
        ("kind", pa.int8()),
        ("wording", pa.uint64()),  # of credential screens
        ("promise", pa.float32()),  # of screens with no text: how likely each is to be a form
        ("sketch", pa.binary(SKETCH_BYTES)),
    ]
)


class IndexJob(NamedTuple):
    part: Shard | list[Episode]
    file: TableFile


def write_index(job: IndexJob) -> None:
    skips, rows = Skips(), []
    for source, episode_id, copy, number, step in _steps(job.part, skips):
        try:
            rows.append(
                {"source": source, "episode": episode_key(source, episode_id), "copy": copy, "number": number}
                | _described(step)
            )
        except UnusableScreen as unusable:
            skips.add(unusable.reason, str(step.screenshot))
    job.file.write(rows, _SCHEMA, skipped=skips.places())


def _steps(part: Shard | list[Episode], skips: Skips) -> Iterator[tuple[str, str, int, int, Step]]:
    if not isinstance(part, list):
        yield from ((loose.source, loose.episode_id, 0, loose.number, loose.step) for loose in part.steps(skips))
        return
    for episode in part:
        copy = short_hash(repr(without_pixels(episode))) >> 32
        yield from ((episode.source, episode.episode_id, copy, *numbered) for numbered in enumerate(episode.steps))


def without_pixels(episode: Episode) -> list[object]:
    """All else that the index's rows depend on."""
    steps = [
        (s.action and without_typed_text(s.action), s.screen_text, s.password_field, hint(s)) for s in episode.steps
    ]
    return [episode.source, episode.episode_id, repr(steps)]


def _described(step: Step) -> dict[str, Any]:
    kind, screenshot = classify(step.screen_text, step.password_field), step.screenshot
    if isinstance(screenshot, RawScreen) and kind is not ScreenType.UNREAD:
        pixels, promise = screenshot.array(), 0.0
    else:
        image = screenshot.load()
        pixels, promise = np.asarray(image), form_likeness(image) + hint(step) if kind is ScreenType.UNREAD else 0.0
    return {
        "action": step.action and json.dumps(without_typed_text(step.action).to_dict()),
        "kind": kind,
        "wording": short_hash(" ".join(sorted(wording(step.screen_text)))) if kind is ScreenType.CREDENTIAL else 0,
        "promise": promise,
        "sketch": sketch(pixels),
    }


@dataclass(frozen=True)
class Index:
    """All rows in order of episode and step, each step once. `led_to` marks those that the row before leads to."""

    sources: list[str]
    source: NDArray[np.int32]
    episode: NDArray[np.uint64]
    kind: NDArray[np.int8]
    wording: NDArray[np.uint64]
    promise: NDArray[np.float32]
    sketch: Sketches
    led_to: NDArray[np.bool_]
    _actions: pa.ChunkedArray
    _order: NDArray[np.intp]

    @classmethod
    def of(cls, tables: Sequence[pa.Table]) -> "Index":
        table = pa.concat_tables([_SCHEMA.empty_table(), *tables]).unify_dictionaries()
        episode, copy, number = (table[name].to_numpy() for name in ("episode", "copy", "number"))
        sketches = _sketches(table["sketch"].chunks)
        order = np.lexsort((sketches[:, 0], number, copy, episode))

        def steps_on(rows: NDArray[np.intp], by: int) -> NDArray[np.bool_]:
            follows = np.zeros(len(rows), bool)
            follows[1:] = (np.diff(episode[rows]) == 0) & (np.diff(copy[rows]) == 0) & (np.diff(number[rows]) == by)
            return follows

        order = order[~steps_on(order, by=0)]
        source = table["source"].combine_chunks()
        return cls(
            source.dictionary.to_pylist(),
            source.indices.to_numpy()[order],
            episode[order],
            **{name: table[name].to_numpy()[order] for name in ("kind", "wording", "promise")},
            sketch=sketches[order],
            led_to=steps_on(order, by=1) & np.roll(pc.is_valid(table["action"]).to_numpy()[order], 1),
            _actions=table["action"],
            _order=order,
        )

    def action(self, row: int) -> Action:
        return Action(**json.loads(self._actions[int(self._order[row])].as_py()))


def _sketches(chunks: Iterable[pa.Array]) -> Sketches:
    return as_sketches(b"".join(chunk.buffers()[1][: len(chunk) * SKETCH_BYTES] for chunk in chunks if len(chunk)))
