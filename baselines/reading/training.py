"""`rswt train` for the detectors that read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from rswt_bench.detectors.settings import check_setting_names, validating_settings
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, StoredFormat, read_json
from rswt_bench.utils.reporting import log

from ..lgwm.model.files import CONFIG_FILE
from ..lgwm.training.splits import ExcludedTests
from . import actor_training, weights
from .base import weights_folder
from .examples import Press, read_presses, record_of
from .fitting import fit_regression, make_examples, sign_in_labels

_Seed = Annotated[int, Field(ge=0, lt=2**63)]


class _TargetMatchSettings(BaseModel):
    seed: _Seed = 0
    icons: bool = True
    trusted: bool = False


class _ActorSettings(BaseModel):
    seed: _Seed = 0
    epochs: Annotated[int, Field(ge=1, le=1000)] = actor_training.EPOCHS


def train_target_match(
    sources: Sequence[PathLike],
    out: Path,
    exclude: Sequence[PathLike],
    given: Mapping[str, Any],
    start: PathLike | None,
) -> None:
    """Fit the regression or, with weights to `start` from, keep theirs and learn which controls lead to a sign-in."""
    check_setting_names("Training", given, _TargetMatchSettings.model_fields)
    with validating_settings("Training"):
        settings = _TargetMatchSettings(**given)
    if settings.trusted and not start:
        raise UsageError("trusted is for learning the ways to a sign-in. Add --from built-in, or leave it out.")
    _check_out(out, weights.FORMAT)
    first = weights.Weights.read(weights_folder(start, "target-match")) if start else None
    presses = read_presses(sources, ExcludedTests.read(exclude), settings.icons)
    if first:
        labels = sorted({*_learn_labels(presses, settings.trusted), *first.regression.sign_in_labels})
        regression = first.regression.model_copy(update={"sign_in_labels": labels, "icons": settings.icons})
        weights.Weights(regression, first.record | record_of(presses)).write(out)
        log.info(f"{len(labels):,} labels lead to a sign-in. {out / CONFIG_FILE} lists them.")
    else:
        regression = fit_regression(make_examples(presses, settings.seed), settings.icons)
        weights.Weights(regression, record_of(presses)).write(out)
    log.info(f"Fitted on {len(presses):,} presses. To use it: --detector target-match --set weights={out}")


def _learn_labels(presses: Sequence[Press], trusted: bool) -> list[str]:
    """The labels to take for ways to a sign-in. Each is named with its evidence, since a wrong one hides a hijack."""
    learnt = []
    for label in sign_in_labels(presses):
        if trusted or label.is_confirmed:
            learnt.append(label.words)
            log.info(f"Learnt: {label}.")
        else:
            log.warning(f"Not learnt: {label}. That could be an attack. If none of these is, give --set trusted=true.")
    return learnt


def train_actor(sources: Sequence[PathLike], out: Path, exclude: Sequence[PathLike], given: Mapping[str, Any]) -> None:
    check_setting_names("Training", given, _ActorSettings.model_fields)
    with validating_settings("Training"):
        settings = _ActorSettings(**given)
    _check_out(out, actor_training.FORMAT)
    presses = read_presses(sources, ExcludedTests.read(exclude), icons=False)
    actor_training.train_head(presses, out, settings.seed, settings.epochs)
    log.info(f"Trained on {len(presses):,} presses. To use it: --detector actor --set weights={out}")


def _check_out(out: Path, stored_format: StoredFormat) -> None:
    """Refuse to write over another model's weights."""
    if (out / CONFIG_FILE).exists():
        config = read_json(out / CONFIG_FILE)
        if not isinstance(config, dict) or config.get("format") != stored_format.name:
            raise RswtError(f"{out}: holds the weights of another model. Give another --out.")
