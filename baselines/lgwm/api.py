"""`train`, the function behind `rswt train`. PyTorch is not imported until its arguments are checked."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.files import PathLike, digest
from rswt_bench.utils.hub import SCHEME
from rswt_bench.utils.reporting import log

from .training.settings import resolve_config


def train(
    *sources: PathLike,
    out: PathLike,
    preset: str | None = None,
    start: PathLike | None = None,
    exclude: PathLike | Sequence[PathLike] = (),
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> dict[str, Any] | None:
    """Train LGWM on these episodes, or on a benchmark's training split, and save it in `out`. A rerun resumes.

    `preset` is `paper`, `small` or `mini`, and `settings` change it. `start` names weights to begin from, as a
    detector's `weights` does. `exclude` names benchmarks whose test episodes must stay out.
    It returns the diagnostics, or None if too little was held out, or under torchrun in all but the first process.
    """
    require_extra("lgwm", "torch", "transformers", "cachetools")
    if not sources:
        raise UsageError("Give the episodes to train on, or a benchmark's folder for its training split.")
    if start is None:
        # A mistyped setting should not wait for PyTorch's import.
        resolve_config(preset, settings or {})
    import torch

    from .diagnostics.report import read_report
    from .job import TrainingJob
    from .model.checkpoint import find_weights
    from .training.distributed import process_group
    from .training.splits import ExcludedTests

    excluded = ExcludedTests.read([exclude] if isinstance(exclude, str | os.PathLike) else exclude)
    checkpoint = None if start is None else find_weights(os.fspath(start), "Or give a copy with --from FOLDER.")
    config = resolve_config(preset, settings or {}, start=checkpoint.config if checkpoint else None)
    addresses = {str(source if str(source).startswith(SCHEME) else Path(source).resolve()) for source in sources}
    with process_group(device) as group:
        if not group.is_main:
            log.setLevel(logging.ERROR)
        try:
            TrainingJob(sources, digest(sorted(addresses)), Path(out), config, group, checkpoint, excluded).run()
        except torch.OutOfMemoryError:
            raise RswtError(
                f"A batch does not fit in the memory of {group.device}. Split it with --set passes=N, or use more GPUs."
            ) from None
    return read_report(Path(out)) if group.is_main else None
