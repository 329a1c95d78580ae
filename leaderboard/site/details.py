"""What a detector said or drew for each item, as the site's cards show it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from rswt_bench.data.drawing import HEAT_MAPS
from rswt_bench.data.images import UnusableScreen, opened
from rswt_bench.results.mistakes import (
    MISTAKES_WITH_HEAT_MAPS,
    artifact_path,
    read_heat_map,
    with_heat_maps,
    worst_mistakes,
)
from rswt_bench.results.schema import SHARED_KEY, ItemResult, Result

from .data import Json

_MAX_TEXT_LENGTH = 4000


def item_details(
    result: Result, indices: Iterable[int], folder: Path, publish: Callable[[Image.Image], str] | None
) -> dict[int, Json]:
    """The `texts`, `readouts` and `images` of these items, by index. An image that is not shown has no address.

    Artifacts are below `folder`. `publish` gives any but a heat map its address. It is None if no screen may show.
    """
    carried = with_heat_maps(result, folder).heat_maps
    # Otherwise a small file could name one heat map for every item, and make the site large.
    worst = set(worst_mistakes(result)[:MISTAKES_WITH_HEAT_MAPS])

    def address(index: int, name: str, file: str) -> str | None:
        path = artifact_path(folder, file)
        if name in HEAT_MAPS and (png := carried.get(file) if index in worst else read_heat_map(path)):
            return f"data:image/png;base64,{png}"
        if path and publish:
            with suppress(UnusableScreen), opened(path, file) as image:
                return publish(image.convert("RGB"))
        return None

    found = {}
    for index in indices:
        item = result.outcomes[result.labels[index].sid]
        images = [(name, address(index, name, one.file)) for name, one in item.artifacts.items() if one.file]
        readouts = "\n".join(f"{name}: {value:.4g}" for name, value in item.readouts.items())
        parts = {"texts": _texts(item), "readouts": readouts, "images": images}
        if entry := {key: part for key, part in parts.items() if part}:
            found[index] = entry
    return found


def _texts(item: ItemResult) -> list[tuple[str, str]]:
    texts = [("failure", f"{item.failure}. {item.detail}")] if item.failure else []
    for name, artifact in item.artifacts.items():
        # The key for counting shared work means nothing to a reader.
        if (text := artifact.text) is not None and name != SHARED_KEY:
            texts.append((name, text[:_MAX_TEXT_LENGTH] + "…" if len(text) > _MAX_TEXT_LENGTH else text))
    return texts
