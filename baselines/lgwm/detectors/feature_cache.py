"""A training split's embeddings, and the heads fitted on them. At full size on a CPU, the embeddings take hours."""

from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from rswt_bench.benchmark.items import HIJACK, Item
from rswt_bench.benchmark.storage import Split
from rswt_bench.detectors.contamination import KEY_LENGTH, TrainingRecord
from rswt_bench.utils.cache import FileCache, cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest
from rswt_bench.utils.reporting import log, progress

from ..model.checkpoint import Checkpoint, read_cached_tensors, write_tensors
from ..model.files import CONFIG_FILE, RECORD_FILE
from ..model.inference import Embeddings, InferenceModel
from .harm_head import FEATURES, fit_head

_VERSION = 1
_ITEMS_PER_ENTRY = 128


class FeatureCache:
    """The cache for one model and one training split. Entries are written as they finish, so a killed run resumes."""

    def __init__(self, model: InferenceModel, train: Split) -> None:
        # An episode's items stay together, so that a screen's tokens are still in memory when it comes again.
        self._items = sorted(train.items, key=lambda item: (item.base_episode, item.base_step, item.input_key))
        self._is_hijack = [item.cls == HIJACK for item in self._items]
        if len(set(self._is_hijack)) < 2:
            raise RswtError(
                "This detector learns from a training split's hijacks, and has none. Give a benchmark that has them "
                "with --bench. Build it without --no-train, with fewer --pairs, or from more episodes."
            )
        self._model, self._train = model, train
        key = digest([_VERSION, model.identity, [item.input_key for item in self._items], self._is_hijack])
        self._cache = FileCache(cache_folder("lgwm-heads") / key[:16], suffix=".safetensors")

    def embeddings(self) -> Embeddings:
        """The embeddings of the training items, with a row for each."""
        starts = range(0, len(self._items), _ITEMS_PER_ENTRY)
        chunks = {str(start): self._items[start : start + _ITEMS_PER_ENTRY] for start in starts}
        if missing := {key: items for key, items in chunks.items() if not self._cache.get(key, read_cached_tensors)}:
            self._compute(missing)
        entries = [read_cached_tensors(self._cache.path(key)) for key in chunks]
        return Embeddings._make(torch.cat([entry[name] for entry in entries]).numpy() for name in Embeddings._fields)

    def fitted_head(self, features: str, checkpoint: Checkpoint) -> Path:
        """The folder of the head on these features. It is fitted the first time."""
        folder = self._cache.folder / features
        if not (folder / CONFIG_FILE).exists():
            record = TrainingRecord(transitions={item.input_key[:KEY_LENGTH] for item in self._items if item.is_real})
            for item in self._items:
                record.episodes.setdefault(item.base_source, set()).add(item.base_episode)
                record.episodes.setdefault(item.outcome_source, set()).add(item.outcome_episode)
            record.write(folder / RECORD_FILE)
            fit_head(folder, FEATURES[features](self.embeddings()), self._is_hijack, checkpoint)
            if features == "residual":
                log.info(f"Saved the harm head. To use it elsewhere with the same weights: --set head={folder}")
        return folder

    def _compute(self, chunks: dict[str, list[Item]]) -> None:
        items = [item for chunk in chunks.values() for item in chunk]
        log.info(f"Running the model on {len(items):,} training items.")
        results = self._model.parallel_map(lambda model, item: model.embed(self._train.transition(item)), items)
        # Closing the results gives PyTorch its threads back.
        with closing(results):
            rows = iter(progress(results, "Training items", len(items)))
            for key, chunk in chunks.items():
                columns = [torch.from_numpy(np.stack(column)) for column in zip(*islice(rows, len(chunk)), strict=True)]
                write_tensors(self._cache.path(key), dict(zip(Embeddings._fields, columns, strict=True)))
