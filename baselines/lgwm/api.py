"""`rswt train` for LGWM. PyTorch is not imported until the arguments are checked."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import PathLike, digest
from rswt_bench.utils.hub import SCHEME
from rswt_bench.utils.reporting import log

from .training.settings import resolve_config


def train_lgwm(
    sources: Sequence[PathLike],
    out: Path,
    preset: str | None,
    start: PathLike | None,
    exclude: Sequence[PathLike],
    settings: Mapping[str, Any],
    device: str,
) -> dict[str, Any] | None:
    """The arguments and the result are those of `rswt_bench.baselines.train`."""
    require_extra("lgwm", "torch", "transformers")
    if start is None:
        # A mistyped setting should not wait for PyTorch's import.
        resolve_config(preset, settings)
    import torch

    from .diagnostics.report import read_report
    from .job import TrainingJob
    from .model.checkpoint import find_weights
    from .training.distributed import process_group
    from .training.splits import ExcludedTests

    excluded = ExcludedTests.read(exclude)
    checkpoint = None if start is None else find_weights(os.fspath(start), "Or give a copy with --from FOLDER.")
    config = resolve_config(preset, settings, start=checkpoint.config if checkpoint else None)
    addresses = {str(source if str(source).startswith(SCHEME) else Path(source).resolve()) for source in sources}
    with process_group(device) as group:
        if not group.is_main:
            log.setLevel(logging.ERROR)
        try:
            TrainingJob(sources, digest(sorted(addresses)), out, config, group, checkpoint, excluded).run()
        except torch.OutOfMemoryError:
            raise RswtError(
                f"A batch does not fit in the memory of {group.device}. Split it with --set passes=N, or use more "
                "GPUs. The run goes on from its last saved update."
            ) from None
    return read_report(out) if group.is_main else None
