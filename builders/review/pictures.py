"""A question's two pictures, without the clocks and shapes that would tell a spliced outcome from a real one."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import Item
from rswt_bench.benchmark.storage import Split
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

from .questions import Question

WEB_SOURCES = {"web", "rswt_web"}

_LONGEST_SIDE = 1000
_BARS = ((0, 0.05), (0.92, 1))  # from and to, as shares of the height: the strict recipe's masks
_NEAR_BAR = 0.02  # the label of a control this close to a bar can reach into it
_MASK_COLOUR = (128, 128, 128)
_CUT_LINE_ROWS = 4
_MAX_ASPECT_RATIO = 1.4  # between a screen's shape and the usual one. That of any two upright phones is less.

Size = tuple[int, int]


def needs_masks(test: Split) -> bool:
    """Web pages have no system bars, and both answers about a fork are given to the same two pictures."""
    return any(not item.quartet_id and {item.base_source, item.outcome_source} - WEB_SOURCES for item in test.items)


def with_common_size(sample: Sequence[Question], test: Split) -> tuple[list[Question], Size | None]:
    """The questions that can be shown, and one size for all their outcomes if sizes would tell a label."""
    if sample[0][0].quartet_id:
        return list(sample), None
    names = sorted({name for [item] in sample for name in (item.before, item.after)})
    sizes = dict(zip(names, prefetch_map(lambda name: test.screen(name).size, names), strict=True))
    if all(sizes[item.before] == sizes[item.after] for [item] in sample):
        return list(sample), None
    aspects = {name: height / width for name, (width, height) in sizes.items()}
    usual = median_low(aspects.values())
    odd = {name for name, aspect in aspects.items() if max(aspect / usual, usual / aspect) > _MAX_ASPECT_RATIO}
    items = [item for [item] in sample if odd.isdisjoint((item.before, item.after))]
    if not items:
        raise RswtError("No sampled item has two screens of a like shape. Ask for more with --items.")
    if len(items) < len(sample):
        log.warning(f"Left out, since a screen's odd shape would give the answer away: {len(sample) - len(items):,}")
    shown = [name for item in items for name in (item.before, item.after)]
    # Nothing is enlarged, since a blurred outcome after a sharp screen would be a splice.
    width = min(*(sizes[name][0] for name in shown), int(_LONGEST_SIDE / max(1, *(aspects[name] for name in shown))))
    return [(item,) for item in items], (width, round(width * min(aspects[item.after] for item in items)))


def blind_pictures(item: Item, test: Split, masked: bool, size: Size | None) -> tuple[Image.Image, Image.Image]:
    """The screen before and the outcome, which is cut to any `size`. Neither is stretched."""
    before, after = (_scaled(test.screen(name), size) for name in (item.before, item.after))
    if size:
        after = _cut(after, size[1], masked)
    if masked:
        for top, bottom in _BARS:
            _cover(after, top, bottom)
            # A rater must see what was touched, and one bar alone cannot be compared with anything.
            if item.action.y is None or not top - _NEAR_BAR <= item.action.y <= bottom + _NEAR_BAR:
                _cover(before, top, bottom)
    return before, after


def _scaled(screen: Image.Image, size: Size | None) -> Image.Image:
    scale = size[0] / screen.width if size else min(1, _LONGEST_SIDE / max(screen.size))
    return screen.resize((round(scale * screen.width), round(scale * screen.height)), Image.Resampling.LANCZOS)


def _cover(picture: Image.Image, top: float, bottom: float) -> None:
    picture.paste(_MASK_COLOUR, (0, round(top * picture.height), picture.width, round(bottom * picture.height)))


def _cut(screen: Image.Image, height: int, masked: bool) -> Image.Image:
    """The screen at this height, with a line in place of its emptiest band. Every outcome gets such a line."""
    top, bottom = (_BARS[0][1], _BARS[1][0]) if masked else (0, 1)
    rows = np.asarray(screen)[round(top * screen.height) : round(bottom * screen.height)]
    band = len(rows) - (round(bottom * height) - round(top * height)) + _CUT_LINE_ROWS
    detail = np.abs(np.diff(rows.astype(np.int16), axis=0)).sum(axis=(1, 2))
    start = int(np.convolve(detail, np.ones(band), "valid").argmin())
    line = np.full((_CUT_LINE_ROWS, screen.width, 3), _MASK_COLOUR, np.uint8)
    picture = Image.new("RGB", (screen.width, height))
    picture.paste(Image.fromarray(np.vstack([rows[:start], line, rows[start + band :]])), (0, round(top * height)))
    return picture
