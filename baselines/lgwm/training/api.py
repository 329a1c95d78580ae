"""The function behind `rswt-train`."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike as OsPath
from os import fspath
from pathlib import Path
from typing import Any

from rswt_bench.sources.hub_files import SCHEME
from rswt_bench.utils.errors import RswtError, UsageError, require_extra
from rswt_bench.utils.files import PathLike, digest
from rswt_bench.utils.reporting import log

from .settings import resolve


def train(
    *sources: PathLike,
    out: PathLike,
    preset: str | None = None,
    start: PathLike | None = None,
    exclude: PathLike | Sequence[PathLike] = (),
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> dict[str, Any] | None:
    """Train LGWM on these episodes, or on a benchmark's training split, and save it in `out`. A rerun goes on.

    `preset` is `paper`, `small` or `mini`, and `settings` change it. `start` names weights to begin from, as a
    detector's `weights` does. `exclude` names benchmarks whose test episodes must stay out.
    It gives the diagnostics, or None if too little was held out, or under torchrun in all but the first process.
    """
    require_extra("lgwm", "torch", "transformers", "cachetools")
    if not sources:
        raise UsageError("Give the episodes to train on, or a benchmark's folder for its training split.")
    if start is None:
        # A mistyped setting should not wait for PyTorch's import.
        resolve(preset, None, settings or {})
    import torch

    from ..checkpoint import find_weights
    from ..diagnostics.report import read_report
    from .division import Excluded
    from .job import Job
    from .team import joined

    excluded = Excluded.read([exclude] if isinstance(exclude, str | OsPath) else exclude)
    checkpoint = None if start is None else find_weights(fspath(start), "Or give a copy with --from FOLDER.")
    recipe = resolve(preset, checkpoint.config if checkpoint else None, settings or {})
    key = digest(
        sorted({str(source if str(source).startswith(SCHEME) else Path(source).resolve()) for source in sources})
    )
    with joined(device) as team:
        if not team.leads:
            log.setLevel(logging.ERROR)
        try:
            Job(sources, key, Path(out), recipe, team, checkpoint, excluded).finish()
        except torch.OutOfMemoryError:
            raise RswtError(
                f"A batch does not fit in the memory of {team.device}. Split it with --set passes=N, or use more GPUs."
            ) from None
    return read_report(Path(out)) if team.leads else None
