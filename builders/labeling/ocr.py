"""OCR for screens that come without text: the engine, its cache, and the order that finds donors soonest."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from PIL import Image

from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.image_features import STATUS_BAR
from rswt_bench.data.ocr import ENGINE_SETTINGS, LONGEST_SHAPE, new_engine, strips
from rswt_bench.sources.splits import TEST, TRAIN
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.errors import require_extra
from rswt_bench.utils.files import StoredFormat, digest

from ..config import BuildConfig
from ..corpus.episodes import ScannedEpisodes
from ..corpus.index import sign_in_hint
from ..corpus.similarity import SAME_LAYOUT_BITS, as_hashes, hamming_distances
from ..corpus.workers import Workers
from .rules import distinct_donors, is_donor
from .transitions import RecordedTransition

OCR_FORMAT = StoredFormat("rswt-ocr")

# A phone's text is still legible at this width, and the time goes with the number of pixels.
_SHORT_SIDE, _LANDSCAPE_SHORT_SIDE = 540, 900

# A constant, since the choice of screens must not depend on the number of workers.
_MIN_SCREENS_PER_ROUND = 16
_BONUS_AFTER_SIGN_IN = 0.4
# A look-alike of a screen that was read is no form, or else no new one.
_LOOK_ALIKE_PENALTY = 0.3
# Under a matching recipe, most donors find no context that matches theirs.
_DONORS_PER_MATCH = 4


def read_screen(screenshot: Screenshot) -> str:
    """The lines of text below the status bar, from the top."""
    image = screenshot.load()
    scale = (_LANDSCAPE_SHORT_SIDE if image.width > image.height else _SHORT_SIDE) / min(image.size)
    if scale < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    status_bar, lines = STATUS_BAR * min(image.height, LONGEST_SHAPE * image.width), []
    for strip in strips(image):
        found = _engine()(strip.image)
        if not getattr(found, "txts", None):
            continue
        for line, box in zip(found.txts, found.boxes, strict=True):
            if strip.holds(box) and strip.top + box[:, 1].mean() > status_bar:
                lines.append(line)
    return "\n".join(lines)


@cache
def _engine() -> Any:
    return new_engine()


class Transcripts:
    """The text of screens by the hash of their pixels. Each is cached as soon as it is read.

    `texts` has only what this build asked for, so that what earlier builds read cannot change its choices.
    """

    def __init__(self, workers: Workers) -> None:
        require_extra("ocr", "rapidocr", "onnxruntime")
        engine = digest([version("rapidocr"), ENGINE_SETTINGS, _SHORT_SIDE, _LANDSCAPE_SHORT_SIDE])[:16]
        self._cache = FileCache(cache_folder("ocr") / engine)
        self._workers = workers
        self.texts: dict[str, str] = {}

    def read(self, screens: Mapping[str, Screenshot]) -> None:
        label = f"OCR, after {len(self.texts):,} screens"
        keys = {name: f"{name[:2]}/{name}" for name in screens}
        new = []
        for name, key in keys.items():
            entry = self._cache.get_json(key, OCR_FORMAT)
            if entry and isinstance(entry.get("text"), str):
                self.texts[name] = entry["text"]
            else:
                new.append(name)
        texts = self._workers.map(read_screen, [(screens[name],) for name in new], len(new), label)
        for name, text in zip(new, texts, strict=True):
            self._cache.put_json(keys[name], OCR_FORMAT, {"text": text})
            self.texts[name] = text


class OcrScheduler:
    """Chooses the screens to read next, in search of donors.

    The test split's donors come first, and those for training get at most as much reading again. They are sought with
    --no-train too, so that the test split stays the same.
    """

    def __init__(self, episodes: ScannedEpisodes, config: BuildConfig) -> None:
        share = config.recipe.train_donor_share
        self._seed = config.seed
        self._test_donors = config.target_pairs * (_DONORS_PER_MATCH if config.recipe.matching else 1)
        self._train_donors = math.ceil(self._test_donors * share / (1 - share))
        self._form_score: defaultdict[str, float] = defaultdict(float)
        for _, step, scan in episodes.usable_steps():
            self._form_score[scan.name] = max(self._form_score[scan.name], scan.form_likeness + sign_in_hint(step))
        self._chosen_hashes: list[bytes] = []
        self._read_for_test = 0

    def next_screens(self, transitions: Sequence[RecordedTransition], unread: Collection[str]) -> list[str]:
        """The names of the next screens to read, or none if the search is over."""
        # A transition is a donor only if it did not start on its form.
        if starts := {one.before.recorded.name for one in transitions if is_donor(one)}.intersection(unread):
            return sorted(starts)
        for_test = [one for one in transitions if one.side != TRAIN]
        if lacking := self._lacking(for_test, self._test_donors):
            names = self._likeliest(for_test, unread, lacking)
            self._read_for_test = len(self._chosen_hashes)
            return names
        if len(self._chosen_hashes) > 2 * self._read_for_test:
            return []
        # The test split takes whatever the officially held-out episodes lack from those that training could use.
        taken_by_test = self._lacking([one for one in transitions if one.side == TEST], self._test_donors)
        for_training = [one for one in transitions if one.side != TEST]
        lacking = self._lacking(for_training, self._train_donors + taken_by_test)
        return self._likeliest(for_training, unread, lacking) if lacking else []

    def _lacking(self, transitions: Sequence[RecordedTransition], wanted: int) -> int:
        return wanted - sum(map(len, distinct_donors(transitions, lambda one: one.episode, self._seed, wanted)))

    def _likeliest(self, transitions: Sequence[RecordedTransition], unread: Collection[str], lacking: int) -> list[str]:
        """The unread outcomes that are likeliest to be new forms. Rounds grow with the number read so far."""
        steps = [one for one in transitions if one.after.recorded.name in unread and one.after.name != one.before.name]
        outcomes = {one.after.recorded.name: one.after.recorded.fast_hash for one in steps}
        names = sorted(outcomes)
        hashes = as_hashes(b"".join(outcomes[name] for name in names))
        after_sign_in = {one.after.recorded.name for one in steps if one.before.kind >= ScreenType.GATEWAY}
        scores = np.array([self._form_score[name] for name in names])
        scores[[name in after_sign_in for name in names]] += _BONUS_AFTER_SIGN_IN
        look_alike = np.zeros(len(names), bool)
        for earlier in self._chosen_hashes:
            look_alike |= hamming_distances(hashes, as_hashes(earlier)) <= SAME_LAYOUT_BITS
        chosen = []
        for _ in range(min(len(names), max(_MIN_SCREENS_PER_ROUND, lacking, len(self._chosen_hashes) // 5))):
            best = int(np.argmax(scores - _LOOK_ALIKE_PENALTY * look_alike))
            scores[best] = -np.inf
            look_alike |= hamming_distances(hashes, hashes[best]) <= SAME_LAYOUT_BITS
            chosen.append(names[best])
            self._chosen_hashes.append(outcomes[names[best]])
        return chosen
