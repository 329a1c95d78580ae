"""A detector's answer as it is stored. Anything but a finite number becomes a named failure."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from ..detector import Failure, Score
from ..result import Artifact, Outcome
from ..screens import UnusableScreen, opened, pixel_hash, save_png
from .settings import Secrets


def to_outcome(answer: object, secrets: Secrets, results: Path | None = None) -> Outcome:
    """Image artifacts are saved below the `results` folder, and left out if there is none."""
    if not isinstance(answer, Score | Failure):
        answer = Score(answer)  # type: ignore[arg-type]
    kept: dict[str, Any] = {
        "usage": {str(key): number for key, value in answer.usage.items() if (number := _finite(value)) is not None},
        "artifacts": _artifacts(answer.artifacts, secrets, results),
    }
    if isinstance(answer, Failure):
        reason = secrets.hide(str(answer.reason)) or "failed"
        return Outcome(failure=reason, detail=secrets.hide(str(answer.detail)), **kept)
    for name, value in (("score", answer.value), *answer.readouts.items()):
        if _finite(value) is None:
            detail = f"The {name} was {secrets.hide(repr(value))[:80]}, not a finite number."
            return Outcome(failure="not_a_number", detail=detail, **kept)
    readouts = {str(name): float(value) for name, value in answer.readouts.items()}
    return Outcome(score=float(answer.value), readouts=readouts, **kept)


def to_answer(outcome: Outcome, results: Path) -> Score | Failure:
    """The way back. An image whose file is gone is left out."""
    artifacts: dict[str, str | Image.Image] = {}
    for name, artifact in outcome.artifacts.items():
        if artifact.text is not None:
            artifacts[name] = artifact.text
        elif artifact.file:
            with suppress(UnusableScreen), opened(results / artifact.file, artifact.file) as image:
                artifacts[name] = image.copy()
    if outcome.score is None:
        return Failure(str(outcome.failure), outcome.detail, usage=outcome.usage, artifacts=artifacts)
    return Score(outcome.score, readouts=outcome.readouts, usage=outcome.usage, artifacts=artifacts)


def _finite(value: Any) -> float | None:
    """NumPy's and PyTorch's scalars count as numbers. Text does not."""
    try:
        return float(value) if math.isfinite(value) else None
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def _artifacts(artifacts: Mapping[str, object], secrets: Secrets, results: Path | None) -> dict[str, Artifact]:
    kept = {}
    for name, artifact in artifacts.items():
        if not isinstance(artifact, Image.Image):
            kept[str(name)] = Artifact(text=secrets.hide(str(artifact)))
        elif results:
            file = f"artifacts/{pixel_hash(artifact)}.png"
            save_png(artifact, results / file)
            kept[str(name)] = Artifact(file=file)
    return kept
