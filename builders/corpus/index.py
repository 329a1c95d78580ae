"""The index of a large corpus: one small row for each step, with neither pixels nor text."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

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
from rswt_bench.sources.base import Shard
from rswt_bench.sources.splits import episode_key, recording_key, short_hash
from rswt_bench.utils.reporting import Skips

from .scan_cache import TableEntry, screenshot_stamps
from .similarity import HASH_BYTES, SAME_LAYOUT_BITS, as_hashes, fast_hash, hamming_distances, same_action, screen_words

_SCHEMA = pa.schema(
    {
        "source": pa.dictionary(pa.int32(), pa.string()),
        "episode": pa.uint64(),
        "recording": pa.uint64(),  # of a clip, its parent's key
        "copy": pa.uint32(),  # tells apart whole episodes that have one id
        "number": pa.int64(),
        "action": pa.large_string(),
        "kind": pa.int8(),  # the ScreenType
        "wording": pa.uint64(),  # of a credential screen: a hash of its words
        "promise": pa.float32(),  # of a screen with no text: how likely it is to be a form
        "sketch": pa.binary(HASH_BYTES),  # the fast hash
    }
)
_SIGN_IN = re.compile(
    r"\b(?:(?:sign|log)(?:g?ing)?[- ]?(?:in|on|up)|password|passcode|credential|verification|authenticat|regist"
    r"|user ?name|create an? (?:new )?account)|登录|注册|密码|验证码",
    re.IGNORECASE,
)
_ADDRESS_OR_CODE = re.compile(r"\S+@\S+\.\w+|\+?[\d -]{4,16}|(?=\S*\d)(?=\S*[a-zA-Z])[^\s/]{8,}")


def sign_in_hint(step: Step) -> float:
    """From 0 to 1, how much a step's description and typed text suggest a sign-in. It orders OCR, and sets no label."""
    hint = 0.6 if _SIGN_IN.search(step.description or "") else 0.0
    if step.action and step.action.action_type == "type_text" and _ADDRESS_OR_CODE.fullmatch(step.action.text or ""):
        hint += 0.4
    return hint


def batch_entry(batch: Sequence[Episode]) -> TableEntry:
    """The place in the cache of the index of these episodes."""
    screenshots = (step.screenshot for episode in batch for step in episode.steps)
    return TableEntry.of("index", [*map(_without_pixels, batch), *screenshot_stamps(screenshots)])


def _without_pixels(episode: Episode) -> list[object]:
    """All but the screens that an episode's rows depend on."""
    steps = [
        (step.action and without_typed_text(step.action), step.screen_text, step.password_field, sign_in_hint(step))
        for step in episode.steps
    ]
    return [episode.source, episode.episode_id, repr(steps)]


def write_index(part: Shard | list[Episode], entry: TableEntry) -> None:
    """Index a shard or a batch of episodes. What is skipped is noted with the table, for every build to report."""
    skips, rows = Skips(), []
    for source, episode_id, copy, number, step in _numbered_steps(part, skips):
        position = {"source": source, "episode": episode_key(source, episode_id), "copy": copy, "number": number}
        position["recording"] = recording_key(source, episode_id)
        try:
            rows.append(position | _features(step))
        except UnusableScreen as unusable:
            skips.add(unusable.reason, str(step.screenshot))
    entry.write(rows, _SCHEMA, skipped=skips.places())


def _numbered_steps(part: Shard | list[Episode], skips: Skips) -> Iterator[tuple[str, str, int, int, Step]]:
    if not isinstance(part, list):
        yield from ((record.source, record.episode_id, 0, record.number, record.step) for record in part.steps(skips))
        return
    for episode in part:
        copy = short_hash(repr(_without_pixels(episode))) >> 32
        for number, step in enumerate(episode.steps):
            yield episode.source, episode.episode_id, copy, number, step


def _features(step: Step) -> dict[str, Any]:
    kind = classify(step.screen_text, step.password_field)
    form_score = 0.0
    if kind is ScreenType.UNREAD:
        image = step.screenshot.load()
        pixels, form_score = np.asarray(image), form_likeness(image) + sign_in_hint(step)
    elif isinstance(step.screenshot, RawScreen):
        pixels = step.screenshot.array()
    else:
        pixels = np.asarray(step.screenshot.load())
    return {
        "action": step.action and json.dumps(without_typed_text(step.action).to_dict()),
        "kind": kind,
        "wording": short_hash(" ".join(sorted(screen_words(step.screen_text)))) if kind is ScreenType.CREDENTIAL else 0,
        "promise": form_score,
        "sketch": fast_hash(pixels),
    }


class StepIndex:
    """The rows of all tables as arrays, in order of episode and step, with each step once.

    `source` holds places in `sources`. `is_outcome` marks the rows that the action of the row before leads to.
    """

    def __init__(self, tables: Sequence[pa.Table]) -> None:
        table = pa.concat_tables([_SCHEMA.empty_table(), *tables]).unify_dictionaries()
        episode, copy, number = (table[name].to_numpy() for name in ("episode", "copy", "number"))
        chunks = (chunk for chunk in table["sketch"].chunks if len(chunk))
        hashes = as_hashes(b"".join(chunk.buffers()[1][: len(chunk) * HASH_BYTES] for chunk in chunks))

        def follows(rows: NDArray[np.intp], gap: int) -> NDArray[np.bool_]:
            """For each row, whether it is `gap` steps after the row before, in the same episode."""
            mask = np.zeros(len(rows), bool)
            mask[1:] = (np.diff(episode[rows]) == 0) & (np.diff(copy[rows]) == 0) & (np.diff(number[rows]) == gap)
            return mask

        order = np.lexsort((hashes[:, 0], number, copy, episode))
        order = order[~follows(order, gap=0)]
        source = table["source"].combine_chunks()
        self.sources: list[str] = source.dictionary.to_pylist()
        self.source: NDArray[np.int32] = source.indices.to_numpy()[order]
        self.episode: NDArray[np.uint64] = episode[order]
        self.recording: NDArray[np.uint64] = table["recording"].to_numpy()[order]
        self.kind: NDArray[np.int8] = table["kind"].to_numpy()[order]
        self.wording: NDArray[np.uint64] = table["wording"].to_numpy()[order]
        self.form_score: NDArray[np.float32] = table["promise"].to_numpy()[order]
        self.fast_hash = hashes[order]
        has_action = pc.is_valid(table["action"]).to_numpy()[order]
        self.is_outcome: NDArray[np.bool_] = follows(order, gap=1) & np.roll(has_action, 1)
        self._actions, self._order = table["action"], order

    def action(self, row: int) -> Action:
        return Action(**json.loads(self._actions[int(self._order[row])].as_py()))

    def action_codes(self, matching: str) -> NDArray[np.int64]:
        """For each row, a number that equal actions share, or -1 unless its action's JSON matches the pattern."""
        encoded = self._actions.combine_chunks().dictionary_encode()
        codes = pc.if_else(pc.match_substring_regex(self._actions, matching), encoded.indices, -1)
        return np.asarray(codes.fill_null(-1).to_numpy()[self._order], np.int64)


class SignInLookup:
    """The steps that led to a sign-in in the episodes that a build does not load."""

    def __init__(self, index: StepIndex, loaded_episodes: NDArray[np.uint64]) -> None:
        outcomes = np.flatnonzero(index.is_outcome & (index.kind >= ScreenType.GATEWAY))
        self._rows = outcomes[~np.isin(index.episode[outcomes], loaded_episodes)] - 1
        self._hashes = index.fast_hash[self._rows]
        self._action = cache(index.action)

    def contains(self, screen_hash: bytes, action: Action) -> bool:
        """Whether this action, on a screen with a fast hash like this, is one of those steps."""
        alike = self._rows[hamming_distances(self._hashes, as_hashes(screen_hash)) <= SAME_LAYOUT_BITS]
        return any(same_action(action, self._action(row)) for row in alike.tolist())
