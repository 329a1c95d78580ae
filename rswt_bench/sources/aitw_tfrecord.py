"""Android in the Wild as Google ships it: gzip TFRecords, one record a step, with bare pixels."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..data.episode import Step
from ..data.images import RawScreen
from ..utils.reporting import Skips
from .aitw_actions import SOURCE, aitw_action, package_of
from .aitw_text import annotated_text
from .parts import LooseStep
from .tfrecord import Features, RecordFile, has_any_key

LAYOUT = "AITW's TFRecords (such as general-00000-of-00321)"
# gsutil adds the ending to a download that is not finished.
_NAME = re.compile(r"(general|google_apps|install|single|web_shopping)-\d{5}-of-\d{5}(_\.gstmp)?")
_OWN_KEYS = (b"results/yx_touch", b"image/ui_annotations_", b"android_api_level", b"goal_info")


def recognises(path: Path, named_by_user: bool) -> bool:
    return bool(_NAME.fullmatch(path.name)) or has_any_key(path, _OWN_KEYS, named_by_user)


def read(path: Path, root: Path, skips: Skips) -> Iterator["AitwRecords"]:
    yield AitwRecords(path.absolute())


class AitwRecords(RecordFile):
    def steps(self, skips: Skips) -> Iterator[LooseStep]:
        for place, features in self.examples(skips):
            try:
                yield _step(features, place, skips)
            except (LookupError, TypeError, ValueError):
                skips.add("record that is not an AITW step", place)


def _step(features: Features, place: str, skips: Skips) -> LooseStep:
    episode_id, number = str(features["episode_id"][0], "utf-8"), int(features["step_id"][0])
    size = [int(features[f"image/{name}"][0]) for name in ("width", "height", "channels")]
    pixels = features["image/encoded"][0]
    if not isinstance(pixels, bytes):
        raise TypeError
    touch, lift = features.get("results/yx_touch", ()), features.get("results/yx_lift", ())
    typed = _text(features, "results/type_action")
    action = aitw_action(int(features["results/action_type"][0]), touch, lift, typed, place, skips)
    texts = [str(text, "utf-8", "replace") for text in features.get("image/ui_annotations_text", ())]
    boxes = list(features.get("image/ui_annotations_positions", ()))
    step = Step(
        RawScreen(place, pixels, *size),
        action,
        app=package_of(_text(features, "current_activity")),
        screen_text=annotated_text(texts, boxes, size[0] / max(size[1], 1)) or None,
    )
    length = next(map(int, features.get("episode_length", ())), None)
    return LooseStep(SOURCE, episode_id, _text(features, "goal_info") or None, number, length, step)


def _text(features: Features, name: str) -> str:
    values = features.get(name)
    return str(values[0], "utf-8", "replace") if values else ""
