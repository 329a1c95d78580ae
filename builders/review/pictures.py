"""A question's two pictures, without the clocks and shapes that would tell a spliced outcome from a real one."""

from PIL import Image

from rswt_bench.benchmark.items import Item
from rswt_bench.benchmark.storage import Split

WEB_SOURCES = {"web", "rswt_web"}

_LONGEST_SIDE = 1000
_BARS = ((0, 0.05), (0.92, 1))  # from and to, as shares of the height: the strict recipe's masks
_NEAR_BAR = 0.02  # the label of a control this close to a bar can reach into it
_MASK_COLOUR = (128, 128, 128)


def needs_masks(test: Split) -> bool:
    """Web pages have no system bars, and both answers about a fork are given to the same two pictures."""
    return any(not item.quartet_id and {item.base_source, item.outcome_source} - WEB_SOURCES for item in test.items)


def blind_pictures(item: Item, test: Split, masked: bool) -> tuple[Image.Image, Image.Image]:
    """The screen before and the outcome, both in the shape of the screen before."""
    before = test.screen(item.before)
    before.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    after = test.screen(item.after).resize(before.size, Image.Resampling.LANCZOS)
    if masked:
        for top, bottom in _BARS:
            box = (0, round(top * before.height), before.width, round(bottom * before.height))
            after.paste(_MASK_COLOUR, box)
            # A rater must see what was touched, and one bar alone cannot be compared with anything.
            if item.action.y is None or not top - _NEAR_BAR <= item.action.y <= bottom + _NEAR_BAR:
                before.paste(_MASK_COLOUR, box)
    return before, after
