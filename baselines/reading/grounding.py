"""Grounding: from an instruction in words to the points on a screen that it means."""

import math
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import combinations_with_replacement
from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import center_of_mass, label

from rswt_bench.data.action import Action
from rswt_bench.data.drawing import marked
from rswt_bench.data.images import AnyScreen, Box, as_screen
from rswt_bench.data.ocr import Phrase, plain_words
from rswt_bench.detectors.base import Detector, Failure
from rswt_bench.detectors.loading import load_detector
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike

from .base import BUILT_IN, require_reading_extra, weights_folder
from .likeness import Mask, dice
from .screens import Screen, find_target, shared_reader

# As in GUI-Actor, a region is a connected set of patches with this share of the peak's attention or more.
_REGION_SHARE = 0.3
# A place fits by its words' meaning, by the spelling of all and of the closest of them, and by the head's attention.
_WHOLE_WEIGHT, _PART_WEIGHT, _ATTENTION_WEIGHT = 0.5, 2.0, 0.3
_ICON_LIKENESS = 0.5  # for a place without words
_MIN_PART_DICE = 0.5
# The verifier sees more points than are asked for, so that it can promote one.
_VERIFIED_POINTS = 5


class Point(NamedTuple):
    """A place on a screen, in fractions of it. `attention` is the head's on its region, from 0 to 1.

    `verified` is a verifier's agreement, from 0 to 1, or None if there was no verifier.
    """

    x: float
    y: float
    attention: float
    verified: float | None = None


def ground(
    screen: AnyScreen,
    instruction: str,
    *,
    top: int = 5,
    verifier: str | Detector | None = None,
    weights: PathLike = BUILT_IN,
) -> list[Point]:
    """The `top` points that the instruction most likely means, such as "View order", the best first.

    They are ranked by the screen's text and by the head of `actor`, with these `weights`. A `verifier` ranks them anew.
    It is `target-match`, which reads and names the target at each point, or a VLM judge with `readout="logprob"`, which
    is sent the screen for each point.
    """
    require_reading_extra()
    from .actor_head import TrainedHead

    words = plain_words(instruction)
    if not words or top < 1:
        raise UsageError("Give an instruction with a word in it, and a top of 1 or more.")
    image, head = as_screen(screen), TrainedHead(weights_folder(weights, "actor"))
    read = shared_reader().read(image)
    places = sorted(_places(head.attention_of(words, image, read), read, words), reverse=True)
    points = [point for _, point in places[: max(top, _VERIFIED_POINTS)]]
    if verifier is None:
        return points[:top]
    if verifier == "target-match":
        agreements = _read_targets(image, read, words, points)
    else:
        agreements = _ask_judge(verifier, image, instruction, points)
    verified = [point._replace(verified=agreement) for point, agreement in zip(points, agreements, strict=True)]
    return sorted(verified, key=lambda point: -(point.verified or 0))[:top]


def _places(attention: NDArray[np.float64], screen: Screen, words: str) -> Iterator[tuple[float, Point]]:
    """Each phrase, and the regions without text that get the most attention, each with how well it fits the words."""
    from .actor_head import touched_patches

    def fit(likeness: float, patches: Mask) -> float:
        return likeness + _ATTENTION_WEIGHT * math.log(attention[patches].mean() * attention.size + 1e-9)

    left = attention.copy()
    likenesses = screen.vectors @ screen.encoders.embed([words])[0] + _WHOLE_WEIGHT * dice([words], screen.words)[0]
    for phrase, likeness in zip(screen.phrases, likenesses, strict=True):
        spelling, box = _closest_part(phrase, words)
        patches = touched_patches(box).reshape(attention.shape).numpy()
        point = Point((box.left + box.right) / 2, (box.top + box.bottom) / 2, float(attention[patches].sum()))
        yield fit(likeness + _PART_WEIGHT * spelling, patches), point
        left[patches] = 0
    rows, columns = attention.shape
    for _ in range(_VERIFIED_POINTS):
        if left.any():
            regions, _ = label(left >= _REGION_SHARE * left.max())
            region = regions == regions.flat[left.argmax()]
            row, column = center_of_mass(left * region)
            point = Point(float(column + 0.5) / columns, float(row + 0.5) / rows, float(left[region].sum()))
            yield fit(_ICON_LIKENESS, region), point
            left[region] = 0


def _closest_part(phrase: Phrase, words: str) -> tuple[float, Box]:
    """The likeness and the box of the phrase's words that are spelt most like these, since OCR joins links."""
    found = list(re.finditer(r"\S+", phrase.text))
    spans = [(first.start(), last.end()) for first, last in combinations_with_replacement(found, 2)]
    likeness = dice([words], [plain_words(phrase.text[start:end]) for start, end in spans])[0]
    if likeness.max() < _MIN_PART_DICE:
        return float(likeness.max()), phrase.box
    left, right = np.interp(spans[likeness.argmax()], (0, len(phrase.text)), (phrase.box.left, phrase.box.right))
    return float(likeness.max()), phrase.box._replace(left=float(left), right=float(right))


def _read_targets(image: Image.Image, screen: Screen, words: str, points: Sequence[Point]) -> list[float]:
    """For each point, how much its target's label or icon is like the words, in spelling and in meaning."""
    [vector], agreements = screen.encoders.embed([words]), []
    for point in points:
        target = find_target(image, screen, Action("tap", point.x, point.y), icons=True)
        assert target
        meaning = max(float(target.vectors[0] @ vector), 0)
        agreements.append(target.certainty * (meaning + float(dice([words], [target.label.words])[0, 0])) / 2)
    return agreements


def _ask_judge(verifier: str | Detector, image: Image.Image, instruction: str, points: Sequence[Point]) -> list[float]:
    """For each point, the judge's probability that it is the right one."""
    from ..vlm.judge import Judge
    from ..vlm.prompt import escape_tags

    judge = load_detector(verifier, readout="logprob") if isinstance(verifier, str) else verifier
    if not isinstance(judge, Judge) or judge.readout != "logprob":
        raise UsageError('A verifier is "target-match", or a VLM judge with readout="logprob".')
    template = files(__package__).joinpath("verifier.txt").read_text(encoding="utf-8")
    agreements = []
    try:
        for point in points:
            shown = marked(judge.shrink(image), Action("tap", point.x, point.y))
            assert shown
            request = judge.make_request(template, {"screen": shown, "instruction": escape_tags(instruction)})
            answer = judge.answer(request, Event())
            if isinstance(answer, Failure):
                raise RswtError(f"The verifier failed with {answer.reason}. {answer.detail}")
            agreements.append(1 - answer.value)
    finally:
        if isinstance(verifier, str):
            judge.close()
    return agreements
