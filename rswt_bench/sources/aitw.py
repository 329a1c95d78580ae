"""Android in the Wild (AITW) as Google ships it: gzip TFRecords, one record a step, with bare pixels.

Its action codes and OCR annotations are also those of the copies in `aitw_copies`.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..data.action import Action
from ..data.episode import Step
from ..data.images import RawScreen
from ..utils.reporting import Skips
from .base import AITW, SourceFormat, StepRecord
from .gestures import swipe
from .tfrecord import Features, RecordFile, has_any_key

# gsutil adds `_.gstmp` to a download that is not finished.
_SHARD_NAME = re.compile(r"(general|google_apps|install|single|web_shopping)-\d{5}-of-\d{5}(_\.gstmp)?")
_OWN_FEATURES = (b"results/yx_touch", b"image/ui_annotations_", b"android_api_level", b"goal_info")

_TYPING_CODE, _GESTURE_CODE = 3, 4
_KEY_CODES = {5: "back", 6: "home", 7: "enter"}
_TASK_END_CODES = {10, 11}
# The data set's own rule, in fractions of the screen.
_LONGEST_TAP = 0.04
# Some copies hold a point in 32 bits and others in 64. Rounded, they agree.
_DECIMALS = 6

# Both in heights of the text.
_MAX_DRIFT_IN_A_ROW = 0.7
_WIDEST_SPACE = 1.0


class _AitwShard(RecordFile):
    def steps(self, skips: Skips) -> Iterator[StepRecord]:
        for place, features in self.examples(skips):
            try:
                yield _step(features, place, skips)
            except (LookupError, TypeError, ValueError):
                skips.add("record that is not an AITW step", place)


def _step(features: Features, place: str, skips: Skips) -> StepRecord:
    episode_id, number = str(features["episode_id"][0], "utf-8"), int(features["step_id"][0])
    width, height, channels = (int(features[f"image/{name}"][0]) for name in ("width", "height", "channels"))
    pixels = features["image/encoded"][0]
    if not isinstance(pixels, bytes):
        raise TypeError
    touch, lift = features.get("results/yx_touch", ()), features.get("results/yx_lift", ())
    typed = _text(features, "results/type_action")
    action = aitw_action(int(features["results/action_type"][0]), touch, lift, typed, place, skips)
    texts = [str(text, "utf-8", "replace") for text in features.get("image/ui_annotations_text", ())]
    boxes = list(features.get("image/ui_annotations_positions", ()))
    step = Step(
        RawScreen(place, pixels, width, height, channels),
        action,
        app=package_of(_text(features, "current_activity")),
        screen_text=annotated_text(texts, boxes, aspect=width / max(height, 1)) or None,
    )
    length = next(map(int, features.get("episode_length", ())), None)
    return StepRecord(AITW, episode_id, _text(features, "goal_info") or None, number, length, step)


def _text(features: Features, name: str) -> str:
    values = features.get(name)
    return str(values[0], "utf-8", "replace") if values else ""


def aitw_action(
    code: int, touch_yx: Sequence[float], lift_yx: Sequence[float], text: str | None, place: str, skips: Skips
) -> Action | None:
    """A step's action. None if the step only ends the task, or if the action is unusable and counted in `skips`."""
    if code in _TASK_END_CODES:
        return None
    if code in _KEY_CODES:
        return Action("key", text=_KEY_CODES[code])
    if code == _TYPING_CODE:
        return Action("type_text", text=text or "")
    if code != _GESTURE_CODE:
        skips.add(f"unknown action type {code}", place)
        return None
    values = [round(value, _DECIMALS) for value in (*touch_yx, *lift_yx)]
    if len(touch_yx) != 2 or len(lift_yx) != 2 or not all(0 <= value <= 1 for value in values):
        skips.add("point outside the screen", place)
        return None
    y, x, y2, x2 = values
    if math.hypot(x2 - x, y2 - y) <= _LONGEST_TAP:
        return Action("tap", x, y)
    return swipe((x, y), (x2, y2))


def package_of(activity: str | None) -> str | None:
    """The app that `current_activity` names. It can be off by a step, and name Chrome on the launcher."""
    package = (activity or "").partition("/")[0].strip()
    return package if "." in package else None


class _OcrWord(NamedTuple):
    middle_y: float
    left: float
    right: float
    height: float
    text: str


def annotated_text(texts: Sequence[str], boxes: Sequence[float], aspect: float = 1.0) -> str:
    """A screen's text in reading order, from OCR annotations, which are unordered and often single words.

    Labels that stand apart in one row, such as two buttons, get a line each.
    `boxes` holds y, x, height and width for each text in turn. `aspect` turns a unit of x into units of y.
    """
    if len(boxes) != 4 * len(texts):
        return "\n".join(filter(None, map(str.strip, texts)))
    words = []
    for index, text in enumerate(map(str.strip, texts)):
        y, x, height, width = boxes[4 * index : 4 * index + 4]
        if text:
            words.append(_OcrWord(y + height / 2, x * aspect, (x + width) * aspect, height, text))
    return "\n".join(line for row in _rows(words) for line in _lines(row))


def _rows(words: list[_OcrWord]) -> list[list[_OcrWord]]:
    """The words from top to bottom, grouped with the first word that they are level with."""
    rows: list[list[_OcrWord]] = []
    for word in sorted(words):
        first = rows[-1][0] if rows else None
        if first and word.middle_y - first.middle_y <= _MAX_DRIFT_IN_A_ROW * min(word.height, first.height):
            rows[-1].append(word)
        else:
            rows.append([word])
    return rows


def _lines(row: list[_OcrWord]) -> list[str]:
    """A row's words from left to right, joined where no more than a space separates them."""
    lines: list[str] = []
    previous = None
    for word in sorted(row, key=lambda word: word.left):
        if previous and word.left - previous.right <= _WIDEST_SPACE * max(word.height, previous.height):
            lines[-1] += f" {word.text}"
        else:
            lines.append(word.text)
        previous = word
    return lines


def _recognises(path: Path, named_by_user: bool) -> bool:
    return bool(_SHARD_NAME.fullmatch(path.name)) or has_any_key(path, _OWN_FEATURES, named_by_user)


FORMAT = SourceFormat("AITW's TFRecords (such as general-00000-of-00321)", _recognises, _AitwShard.read)
