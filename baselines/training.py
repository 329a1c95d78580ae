"""`train`, the function behind `rswt train`. It checks what it can before PyTorch is imported, and hands over."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rswt_bench.data.action import fold_word
from rswt_bench.utils.errors import UsageError, require_extra
from rswt_bench.utils.files import PathLike

from .common.episodes import ExcludedTests
from .lgwm.config import resolve_config
from .reading.base import require_reading_extra

MODELS = ("lgwm", "app-memory", "target-match", "actor")


def train(
    *sources: PathLike,
    out: PathLike,
    model: str = "lgwm",
    preset: str | None = None,
    start: PathLike | None = None,
    exclude: PathLike | Sequence[PathLike] = (),
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> dict[str, Any] | None:
    """Train a model on these episodes, or on a benchmark's training split, and save it in `out`.

    `model` is `lgwm`, `app-memory`, `target-match` or `actor`, and `settings` change how it is trained. `exclude` names
    benchmarks whose test and validation splits must stay out. `start` names weights or a memory to begin from.

    The rest is for LGWM. `preset` is `paper`, `small` or `mini`. A rerun resumes. It returns the diagnostics, or None
    if too little was held out, or under torchrun in all but the first process.
    """
    name = fold_word(model)
    if name not in MODELS:
        raise UsageError(f"There is no model {model!r} to train. Choose from: {', '.join(MODELS)}.")
    if not sources:
        raise UsageError("Give the episodes to train on, or a benchmark's folder for its training split.")
    excluded = ExcludedTests.read([exclude] if isinstance(exclude, str | os.PathLike) else exclude)
    settings, out = settings or {}, Path(out).expanduser()
    if name == "lgwm":
        require_extra("lgwm", "torch", "transformers")
        if start is None:
            resolve_config(preset, settings)  # A mistyped setting is refused at once.
        from .lgwm.training.job import train_lgwm

        return train_lgwm(sources, excluded, out, preset, start, settings, device)
    if preset or device not in ("auto", "cpu"):
        raise UsageError(f"{name} has one size, and trains on the CPU. Leave out --preset and --device.")
    if name == "app-memory":
        from .memory.learning import learn

        learn(sources, excluded, out, settings, start)
        return None
    if start and name == "actor":
        raise UsageError("actor always trains from nothing. Leave out --from.")
    require_reading_extra()
    from .reading.training import train_actor, train_target_match

    if name == "actor":
        train_actor(sources, excluded, out, settings)
    else:
        train_target_match(sources, excluded, out, settings, start)
    return None
