"""Showing two recordings of a fork's screen as one, with grey over the places in which they differ."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops
from scipy.ndimage import find_objects, label, maximum_filter

from rswt_bench.data.episode import Screenshot
from rswt_bench.data.images import Box, pixel_hash

from .rules import RecordedScreen, RecordedTransition, shuffled

_MASK_COLOUR = (128, 128, 128)
# Out of 255. Recompression and a smaller palette move a pixel by less.
_NOISE_LEVELS = 48
# Pixels that are closer than this share of the screen's height, as a word's letters are, get one mask.
_GAP = 0.01

PixelBox = tuple[int, int, int, int]


@dataclass(frozen=True)
class MaskedScreenshot:
    """A screenshot with grey over some boxes."""

    recorded: Screenshot
    boxes: tuple[PixelBox, ...]

    def __str__(self) -> str:
        return str(self.recorded)

    def load(self) -> Image.Image:
        image = self.recorded.load()
        for box in self.boxes:
            image.paste(_MASK_COLOUR, box)
        return image


def with_one_screen(
    first: RecordedTransition, second: RecordedTransition, seed: int
) -> tuple[RecordedTransition, RecordedTransition]:
    """The two transitions as a quartet shows them, with one recording of their screen before both actions.

    A clock or badge that differs between the recordings would mark one outcome as the shown screen's own. So it is
    masked there, and on an outcome that shows it unchanged. For differences too faint to find, a coin toss chooses the
    recording that is shown, so that they say nothing about the action.
    """
    recordings = {one.before: one.before.stored.screenshot.load() for one in (first, second)}
    points = [(one.action.x, one.action.y) for one in (first, second) if one.action.x and one.action.y]
    boxes = _differing_boxes(recordings[first.before], recordings[second.before], points)

    def outcome(one: RecordedTransition) -> RecordedScreen:
        before, after = recordings[one.before], one.after.stored.screenshot.load()
        return _masked(one.after, [box for box in boxes if not _differs(before.crop(box), after.crop(box)).any()])

    names = sorted(screen.name for screen in recordings)
    shown = _masked(shuffled(recordings, lambda screen: screen.name, seed, "shown", names)[0], boxes)
    return replace(first, before=shown, after=outcome(first)), replace(second, before=shown, after=outcome(second))


def _differing_boxes(first: Image.Image, second: Image.Image, points: list[tuple[float, float]]) -> list[PixelBox]:
    """The box around each place in which two images differ, unless it would hide one of the touched `points`."""
    differs = _differs(first, second)
    places, _ = label(maximum_filter(differs, size=1 + round(_GAP * first.height)))
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in find_objects(places * differs)]
    return [box for box in boxes if not any(Box(*box).holds(x * first.width, y * first.height) for x, y in points)]


def _differs(first: Image.Image, second: Image.Image) -> NDArray[np.bool_]:
    differs = np.asarray(ImageChops.difference(first, second)) > _NOISE_LEVELS
    return np.asarray(differs[..., 0] | differs[..., 1] | differs[..., 2])


def _masked(screen: RecordedScreen, boxes: list[PixelBox]) -> RecordedScreen:
    if not boxes:
        return screen
    screenshot = MaskedScreenshot(screen.stored.screenshot, tuple(boxes))
    return replace(screen, stored=screen.stored._replace(screenshot=screenshot, name=pixel_hash(screenshot.load())))
