"""Scanning the candidates: each screenshot is decoded once for its signature, and duplicate episodes are dropped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from rswt_bench.data.episode import Episode, Screenshot, Step, recording_id
from rswt_bench.data.image_features import ImageSignature, form_likeness, width_in_phones
from rswt_bench.data.images import UnusableScreen, pixel_hash
from rswt_bench.sources.splits import DATA_SETS, UNLISTED
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import Skips

from ..config import ScreenNormalization
from .candidates import Candidates
from .index import HASH_BYTES, fast_hash
from .scan_cache import TableEntry, read_tables, screenshot_stamps
from .workers import Workers

# Levels out of 255 between a blank screen's lightest and darkest part.
_BLANK_RANGE = 4
_BATCH_SCREENS = 250
_SCHEMA = pa.schema(
    dict.fromkeys(("problem", "name"), pa.string())
    | dict.fromkeys(("perceptual_hash", "thumbnail", "fast_hash"), pa.binary())
    | {"form_likeness": pa.float64(), "width": pa.int64(), "height": pa.int64()}
)


class ScannedScreen(NamedTuple):
    """What a build knows of a screen's pixels. `name` is their hash, and `size` is the width and height.

    `form_likeness` decides what OCR reads first, so it is measured only for a screen with no text.
    """

    screenshot: Screenshot
    name: str
    image: ImageSignature
    fast_hash: bytes
    form_likeness: float
    size: tuple[int, int]


Scans = dict[Screenshot, ScannedScreen]


@dataclass(frozen=True)
class NormalizedScreenshot:
    """A recorded screenshot, resized and masked as it is loaded."""

    recorded: Screenshot
    normalization: ScreenNormalization

    def __str__(self) -> str:
        return str(self.recorded)

    @property
    def path(self) -> Path:
        return self.recorded.path  # type: ignore[attr-defined,no-any-return]

    def load(self) -> Image.Image:
        return self.normalization.applied_to(self.recorded.load())


class ScannedEpisodes:
    """The candidate episodes, each once and sorted by id, but for those that an official split does not list.

    `sides` has each episode's side in that split. `scans` has each usable screenshot as it was recorded, and `stored`
    as the benchmark would hold it.
    """

    def __init__(
        self, candidates: Candidates, normalization: ScreenNormalization | None, workers: Workers, skips: Skips
    ) -> None:
        self.candidates = candidates
        with_sides = zip(candidates.episodes, candidates.splits.sides_of(candidates.episodes), strict=True)
        listed = [episode for episode, side in with_sides if side != UNLISTED]
        listed.sort(key=lambda episode: (episode.episode_id, repr([step.action for step in episode.steps])))
        steps = [step for episode in listed for step in episode.steps]
        textless = {step.screenshot for step in steps if not step.screen_text}
        self.scans = _scan({step.screenshot: step.screenshot in textless for step in steps}, workers, skips)
        self.stored = _scan_normalized(self.scans, normalization, workers, skips) if normalization else self.scans
        named = list(_with_unique_ids(listed, self.scans))
        self.episodes = [replace(episode, episode_id=name) for name, episode in named]
        self.sides = candidates.splits.sides_of(episode for _, episode in named)

    def usable_steps(self) -> Iterator[tuple[Episode, Step, ScannedScreen]]:
        for episode in self.episodes:
            for step in episode.steps:
                if scan := self.scans.get(step.screenshot):
                    yield episode, step, scan

    def context_episode_ids(self) -> frozenset[str] | None:
        """The episodes of --contexts. They are told by their screenshots, since an id may be another source's too."""
        if self.candidates.context_episodes is None:
            return None
        own = {step.screenshot for episode in self.candidates.context_episodes for step in episode.steps}
        contexts = (one for one in self.episodes if all(step.screenshot in own for step in one.steps))
        return frozenset(recording_id(one.source, one.episode_id) for one in contexts)


def _scan_normalized(recorded: Scans, normalization: ScreenNormalization, workers: Workers, skips: Skips) -> Scans:
    """For each recorded screenshot, the scan of its resized and masked copy, if that is usable."""
    copies = {scan.name: NormalizedScreenshot(screenshot, normalization) for screenshot, scan in recorded.items()}
    scans = _scan(dict.fromkeys(copies.values(), False), workers, skips)
    return {screenshot: scans[copies[scan.name]] for screenshot, scan in recorded.items() if copies[scan.name] in scans}


def _scan(is_textless: dict[Screenshot, bool], workers: Workers, skips: Skips) -> Scans:
    """The scan of each of these screenshots that is usable. Screenshots with the same pixels share one object."""
    jobs = list(is_textless.items())
    batches = [dict(jobs[start : start + _BATCH_SCREENS]) for start in range(0, len(jobs), _BATCH_SCREENS)]
    entries = [TableEntry.of("screens", [screenshot_stamps(batch), list(batch.values())]) for batch in batches]
    rows = (row for table in read_tables(entries, batches, _write_scans, workers) for row in table.to_pylist())
    scans: Scans = {}
    by_name: dict[str, ScannedScreen] = {}
    for screenshot, row in zip(is_textless, rows, strict=True):
        if row["problem"]:
            skips.add(row["problem"], str(screenshot))
            continue
        thumbnail = np.frombuffer(row["thumbnail"], np.uint8).reshape(64, 32, 3)
        size = row["width"], row["height"]
        image = ImageSignature(int.from_bytes(row["perceptual_hash"]), thumbnail, width_in_phones(size))
        scan = ScannedScreen(screenshot, row["name"], image, row["fast_hash"], row["form_likeness"], size)
        scans[screenshot] = by_name.setdefault(scan.name, scan)
    return scans


def _write_scans(is_textless: dict[Screenshot, bool], entry: TableEntry) -> None:
    entry.write([_scan_row(screenshot, is_textless[screenshot]) for screenshot in is_textless], _SCHEMA)


def _scan_row(screenshot: Screenshot, is_textless: bool) -> dict[str, Any]:
    try:
        image = screenshot.load()
    except UnusableScreen as unusable:
        return {"problem": unusable.reason}
    signature = ImageSignature.of(image)
    # The rim is left out because tall system bars reach into it. Channels go first, where NumPy reduces fastest.
    channels = signature.thumbnail[2:-2].reshape(-1, 3).T.copy()
    if np.ptp(channels, axis=1).max() <= _BLANK_RANGE:
        return {"problem": "blank screen"}
    return {
        "name": pixel_hash(image),
        "width": image.width,
        "height": image.height,
        "perceptual_hash": signature.perceptual_hash.to_bytes(HASH_BYTES),
        "thumbnail": signature.thumbnail.tobytes(),
        "fast_hash": fast_hash(np.asarray(image)),
        "form_likeness": form_likeness(image) if is_textless else 0.0,
    }


def _with_unique_ids(episodes: Sequence[Episode], scans: Scans) -> Iterator[tuple[str, Episode]]:
    """Each distinct episode with its id. Different episodes to which two files gave one id get a suffix."""

    def content(step: Step) -> list[object]:
        """What makes two steps the same. Ids rest on this list, so it takes no field that only helps labelling."""
        name = scans[step.screenshot].name if step.screenshot in scans else None
        # Typed text stays out: a hash of it could be used to guess a password.
        action = step.action and replace(step.action, text=None).to_dict()
        return [name, action, step.app, step.screen_text, step.password_field]

    def completeness(episode: Episode) -> tuple[int, int]:
        usable = [step for step in episode.steps if step.screenshot in scans]
        return len(usable), sum(bool(step.screen_text) for step in usable)

    by_id: defaultdict[str, dict[str, Episode]] = defaultdict(dict)
    for episode in episodes:
        by_id[episode.episode_id][digest([episode.source, *map(content, episode.steps)])] = episode
    for episode_id, versions in by_id.items():
        # Two redistributions of a data set's episode differ in their pixels, but must not end up in both splits.
        # So only the most complete one stays.
        distinct = {}
        for version in sorted(versions, key=lambda version: (completeness(versions[version]), version)):
            source = versions[version].source
            distinct[source if source in DATA_SETS else version] = version
        for version in sorted(distinct.values()):
            suffix = f"#{version[:8]}" if len(distinct) > 1 else ""
            yield episode_id + suffix, versions[version]
