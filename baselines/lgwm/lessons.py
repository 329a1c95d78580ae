"""What a model reads in a training split. At full size on a CPU that takes hours, so it is kept as it goes."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from rswt_bench.benchmark.items import HIJACK, Item
from rswt_bench.benchmark.storage import Split
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log, progress

from .checkpoint import read_tensors, write_tensors
from .inference import Model, Reading
from .readings import read, side_by_side

_VERSION = 1
_ITEMS_A_FILE = 128


class Lessons:
    """A training split for one model."""

    def __init__(self, model: Model, train: Split) -> None:
        if len({item.cls == HIJACK for item in train.items}) < 2:
            raise RswtError(
                "This detector learns from a training split's hijacks, and has none. Give a benchmark that has them "
                "with --bench. If its training split lacks them, build it with fewer --pairs or from more episodes."
            )
        self._model, self._train = model, train
        # An episode's items lie together, so that a screen's tokens are still at hand when it comes again.
        self._items = sorted(train.items, key=lambda item: (item.base_episode, item.base_step, item.input_key))
        self.is_hijack = [item.cls == HIJACK for item in self._items]
        key = digest([_VERSION, model.identity, [item.input_key for item in self._items], self.is_hijack])
        self.folder = cache_folder("lgwm-heads") / key[:16]

    @property
    def seen(self) -> TrainingRecord:
        seen = TrainingRecord(transitions={item.input_key[:KEY_LENGTH] for item in self._items if item.is_real})
        for item in self._items:
            seen.episodes.setdefault(item.base_source, set()).add(item.base_episode)
            seen.episodes.setdefault(item.outcome_source, set()).add(item.outcome_episode)
        return seen

    def readings(self) -> Reading:
        """With a row for each item."""
        starts = range(0, len(self._items), _ITEMS_A_FILE)
        files = {self.folder / f"{n}.safetensors": self._items[n : n + _ITEMS_A_FILE] for n in starts}
        if missing := {path: items for path, items in files.items() if not path.exists()}:
            self._read(missing)
        parts = list(map(read_tensors, files))
        return Reading._make(torch.cat([part[name] for part in parts]).numpy() for name in Reading._fields)

    def _read(self, files: dict[Path, list[Item]]) -> None:
        items: Sequence[Item] = [item for batch in files.values() for item in batch]
        log.info(f"Running the model on {len(items):,} training items.")
        found = side_by_side(self._model, lambda model, item: read(model, self._train.transition(item)), items)
        readings = iter(progress(found, "Training items", len(items)))
        for path, batch in files.items():
            columns = map(np.stack, zip(*islice(readings, len(batch)), strict=True))
            write_tensors(path, dict(zip(Reading._fields, map(torch.from_numpy, columns), strict=True)))
        # To its end, where it gives the cores back.
        next(readings, None)
