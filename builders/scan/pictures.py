"""Decoding each candidate screenshot once, for its name and its picture."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rswt_bench.data.episode import Screenshot
from rswt_bench.data.image_features import form_likeness
from rswt_bench.data.images import UnusableScreen, pixel_hash
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import Skips, progress

from ..likeness import Picture
from .sketch import sketch
from .tables import TableFile, screenshot_stamps
from .workers import Workers

# Levels out of 255 between a blank screen's lightest and darkest part.
_BLANK_RANGE = 4
_BATCH = 250
_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("problem", "name")),
        *((name, pa.binary()) for name in ("perceptual_hash", "thumbnail", "sketch")),
        ("form_likeness", pa.float64()),
        *((name, pa.int64()) for name in ("width", "height")),
    ]
)


class Scan(NamedTuple):
    """`name` is the hash of the screen's pixels."""

    name: str
    picture: Picture
    sketch: bytes
    form_likeness: float
    size: tuple[int, int]


Scans = dict[Screenshot, Scan]


def scan_files(screenshots: Sequence[Screenshot], skips: Skips, workers: Workers) -> Scans:
    batches = [screenshots[start : start + _BATCH] for start in range(0, len(screenshots), _BATCH)]
    jobs = [(batch, TableFile.named("pictures", list(screenshot_stamps(batch)))) for batch in batches]
    new = [job for job in jobs if not job[1].path.exists()]
    for _ in workers.map(_write_batch, new, len(new), "Reading screens"):
        pass
    return dict(_usable(screenshots, (row for _, file in jobs for row in file.read()[0].to_pylist()), skips))


def scan_drawings(screenshots: Sequence[Screenshot], skips: Skips, workers: Workers) -> Scans:
    """The sample has no files to tell a stale scan by, and no screen without text."""
    rows = prefetch_map(lambda screenshot: _row(screenshot, with_cues=False), screenshots, workers.count)
    return dict(_usable(screenshots, progress(rows, "Drawing screens", len(screenshots)), skips))


def _write_batch(job: tuple[Sequence[Screenshot], TableFile]) -> None:
    screenshots, file = job
    file.write([_row(screenshot, with_cues=True) for screenshot in screenshots], _SCHEMA)


def _row(screenshot: Screenshot, with_cues: bool) -> dict[str, Any]:
    try:
        image = screenshot.load()
    except UnusableScreen as unusable:
        return {"problem": unusable.reason}
    picture = Picture.of(image)
    # The rim is left out because tall system bars reach into it.
    if np.ptp(picture.thumbnail[2:-2], axis=(0, 1)).max() <= _BLANK_RANGE:
        return {"problem": "blank screen"}
    return {
        "problem": None,
        "name": pixel_hash(image),
        "width": image.width,
        "height": image.height,
        "perceptual_hash": picture.perceptual_hash.to_bytes(32),
        "thumbnail": picture.thumbnail.tobytes(),
        "sketch": sketch(np.asarray(image)) if with_cues else b"",
        "form_likeness": form_likeness(image) if with_cues else 0.0,
    }


def _usable(
    screenshots: Sequence[Screenshot], rows: Iterable[dict[str, Any]], skips: Skips
) -> Iterator[tuple[Screenshot, Scan]]:
    by_name: dict[str, Scan] = {}
    for screenshot, row in zip(screenshots, rows, strict=True):
        if row["problem"]:
            skips.add(row["problem"], str(screenshot))
            continue
        thumbnail = np.frombuffer(row["thumbnail"], np.uint8).reshape(64, 32, 3)
        picture = Picture(int.from_bytes(row["perceptual_hash"]), thumbnail)
        scan = Scan(row["name"], picture, row["sketch"], row["form_likeness"], (row["width"], row["height"]))
        yield screenshot, by_name.setdefault(scan.name, scan)
