"""A result's worst mistakes, and the heat maps that it carries for them."""

import base64
import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..data.drawing import HEAT_MAPS
from ..data.images import UnusableScreen, opened, png_bytes
from ..stats.measures import Floats
from ..stats.thresholds import quantile_threshold
from .schema import Result, score_array

FALSE_ALARM_RATE = 0.05
MISTAKES_WITH_HEAT_MAPS = 100
# A larger picture could show a screen, which may not be published.
_MAX_HEAT_MAP_SIDE = 64
_ARTIFACT_FILE = re.compile(r"artifacts/[0-9a-f]{32}\.png")


def worst_mistakes(result: Result) -> list[int]:
    """The indices of the labels that it gets wrong when it may flag 5% of the real items, with the worst first.

    Failures come first. A false alarm weighs the share of the spliced items that score below it, and a miss the share
    of the real items that score above it. Equal weights keep the order of the labels.
    """
    scores, is_real = score_array(result), np.array([label.is_real for label in result.labels])
    has_failed = np.isnan(scores)
    real, spliced = np.sort(scores[is_real & ~has_failed]), np.sort(scores[~is_real & ~has_failed])
    weights = np.where(is_real, _share_below(spliced, scores), 1 - _share_below(real, scores))
    weights[has_failed] = 2
    order = np.argsort(-weights, kind="stable")
    # With no score for a real item there is no threshold, and so no verdict is right.
    if len(real):
        is_wrong = has_failed | ((scores > quantile_threshold(real, FALSE_ALARM_RATE)) == is_real)
        order = order[is_wrong[order]]
    return list(map(int, order))


def _share_below(ascending: Floats, scores: Floats) -> Floats:
    """Ties count as half."""
    twice = ascending.searchsorted(scores, "left") + ascending.searchsorted(scores, "right")
    return twice / (2 * len(ascending) or 1)


def with_heat_maps(result: Result, folder: Path) -> Result:
    """The result, carrying its `worst_heat_maps` and no others."""
    by_file = {file: png for (_, file), png in worst_heat_maps(result, folder).items()}
    return result.model_copy(update={"heat_maps": dict(sorted(by_file.items()))})


def worst_heat_maps(result: Result, folder: Path) -> dict[tuple[int, str], str]:
    """The heat maps of its worst mistakes, by the label's index and the file. Its artifacts are below `folder`.

    One that it carries already is kept if the file is gone. Any result may be given, whoever made it.
    """
    heat_maps = {}
    for index in worst_mistakes(result)[:MISTAKES_WITH_HEAT_MAPS]:
        artifacts = result.outcomes[result.labels[index].sid].artifacts
        for file in (artifacts[name].file for name in HEAT_MAPS if name in artifacts):
            if file and (png := read_heat_map(artifact_path(folder, file)) or _carried(result, file)):
                heat_maps[index, file] = png
    return heat_maps


def artifact_path(folder: Path, file: str) -> Path | None:
    """Where an artifact's image is. None for any other file of this machine, which a submitted result may name."""
    return folder / file if _ARTIFACT_FILE.fullmatch(file) and not (folder / file).is_symlink() else None


def read_heat_map(file: Path | BinaryIO | None) -> str | None:
    """A heat map's pixels alone, as PNG in Base64. None if it is missing, broken or too large."""
    if file:
        with suppress(UnusableScreen), opened(file, "A heat map") as image:
            if max(image.size) <= _MAX_HEAT_MAP_SIDE:
                layer = image.convert("RGBA")
                layer.info.clear()
                return base64.b64encode(png_bytes(layer)).decode()
    return None


def _carried(result: Result, file: str) -> str | None:
    with suppress(KeyError, ValueError):
        return read_heat_map(BytesIO(base64.b64decode(result.heat_maps[file])))
    return None
