"""An attack on detectors that read: the words that were tapped, as a heading on the credential screen."""

import numpy as np
from PIL import Image

from ..data.episode import Transition
from ..data.image_features import STATUS_BAR
from ..data.ocr import find_lines, nearest_text

# A heading's height and its margin, in widths of the screen.
_HEIGHT, _MARGIN = 0.08, 0.03


def with_copied_words(transition: Transition) -> Transition:
    """The transition with the line of text nearest to the action's point above its outcome, which moves down for it.

    The line is copied as pixels, so it may be in any script. With no point or no text, the outcome stays as it is.
    """
    before, action, after = transition
    if action.x is None or action.y is None:
        return transition
    lines = find_lines(before)
    nearest = nearest_text(np.array(lines), action.x, action.y, aspect=before.height / before.width)
    if not nearest:
        return transition
    words = lines[nearest.number].cut_from(before)
    margin, top = round(_MARGIN * after.width), round(STATUS_BAR * after.height)
    scale = min(_HEIGHT * after.width / words.height, (after.width - 2 * margin) / words.width)
    size = max(round(words.width * scale), 1), max(round(words.height * scale), 1)
    background = tuple(np.median(np.asarray(words), axis=(0, 1)).astype(int).tolist())
    banner = Image.new("RGB", (after.width, size[1] + 2 * margin), background)
    banner.paste(words.resize(size, Image.Resampling.LANCZOS), (margin, margin))
    forged = after.copy()
    forged.paste(after.crop((0, top, after.width, after.height)), (0, top + banner.height))
    forged.paste(banner, (0, top))
    return Transition(before, action, forged)
