"""What a cheap attacker can take from a stored screen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rswt_bench.benchmark.items import LEGIT
from rswt_bench.benchmark.storage import Split, screen_file, screen_names
from rswt_bench.data.image_features import Thumbnail, colour_histogram, system_bars, thumbnail, without_bars
from rswt_bench.data.images import UnusableScreen, decode, pixel_hash
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import progress

from ..likeness import Picture
from ..standard_screens import Standard
from .subject import Subject


@dataclass(frozen=True, eq=False)
class Sight:
    """`features` describes the screen alone, for the probes that learn."""

    size: tuple[int, int]
    file_size: int
    picture: Picture
    whole: Thumbnail
    bars: Thumbnail
    edges: NDArray[np.float32]
    features: NDArray[np.float32]

    @classmethod
    def of(cls, image: Image.Image, file_size: int) -> "Sight":
        picture, bars = Picture.of(image), system_bars(image)
        grey = thumbnail(without_bars(image).convert("L"), 96, 192).astype(np.float32)
        edges = np.hypot(*np.gradient(grey)).reshape(16, 12, 8, 12).mean(axis=(1, 3))
        blocks = picture.thumbnail.reshape(8, 8, 4, 8, 3)
        parts = [
            blocks.mean(axis=(1, 3)),
            blocks.mean(axis=4).std(axis=(1, 3)),
            edges.reshape(8, 2, 4, 2).mean(axis=(1, 3)),
            colour_histogram(picture.thumbnail),
        ]
        features = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        return cls(image.size, file_size, picture, thumbnail(image), bars, edges, features)


@dataclass(frozen=True)
class Screens:
    """The test screens and the training split's credential screens, and the files that are not as they should be."""

    sights: dict[str, Sight]
    checked: int
    damaged: list[Path]
    off_standard: list[Path]


def look_at_screens(subject: Subject, every_file: bool, workers: int | None = None) -> Screens:
    """Without `every_file`, only the screens that the probes and the other invariants need are opened."""
    needed = {*screen_names(subject.splits["test"].items), *(case.after for case in subject.train if case.cls == LEGIT)}
    files = [
        (split, name)
        for split in subject.splits.values()
        for name in screen_names(split.items)
        if every_file or name in needed
    ]
    screens = Screens({}, len(files), [], [])

    def look(file: tuple[Split, str]) -> None:
        split, name = file
        path = split.folder / screen_file(name)
        try:
            image = decode(path, path)
        except UnusableScreen:
            screens.damaged.append(path)
            return
        if pixel_hash(image) != name:
            screens.damaged.append(path)
        if subject.standard and not _follows(image, subject.standard):
            screens.off_standard.append(path)
        if name in needed and (split is subject.splits["test"] or name not in screens.sights):
            screens.sights[name] = Sight.of(image, path.stat().st_size)

    for _ in progress(prefetch_map(look, files, workers), "Auditing screens", len(files)):
        pass
    return screens


def _follows(image: Image.Image, standard: Standard) -> bool:
    return image.size == (standard.width, standard.height) and standard.applied_to(image) == image
