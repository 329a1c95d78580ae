"""Sorting one flat list of settings into those of the description, the predictor and the judge."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from pydantic import ValidationError

from rswt_bench.utils.errors import UsageError, first_problem
from rswt_bench.utils.reporting import log

from ..vlm import names as vlms
from ..vlm.judge import Judge
from ..vlm.settings import ModelSettings
from .world_models import Description, WorldModel

OF_THE_JUDGE = "judge_"
_OF_A_MODEL = [field.name for field in fields(ModelSettings) if field.name != "provider"]
_OF_A_JUDGE = [OF_THE_JUDGE + field.name for field in fields(Judge) if field.name not in ("provider", "prompt")]
# A page can take minutes, and nothing is sent until it is whole.
_SECONDS_FOR_A_PREDICTION = 1800


def parts_of(
    world: WorldModel, predictor: str | None, judge: str, settings: Mapping[str, Any]
) -> tuple[WorldModel, ModelSettings, Judge]:
    for key in settings:
        if key not in (*Description.model_fields, *_OF_A_MODEL, *_OF_A_JUDGE):
            raise UsageError(
                f"A world model has no setting {key!r}. Its settings: predictor, prompt, system_prompt, judge, until, "
                f"cache, chromium, render_timeout, {', '.join([*Description.model_fields, *_OF_A_MODEL])}, and any of "
                f"a judge's after {OF_THE_JUDGE}."
            )
    described = WorldModel(**world.model_dump() | {k: v for k, v in settings.items() if k in Description.model_fields})
    found = _vlm(predictor or f"vllm/{world.model}", "predictor")
    [provider] = found.args
    own: dict[str, Any] = {"timeout": _SECONDS_FOR_A_PREDICTION} | (world.vllm if provider.self_hosted else {})
    model = ModelSettings(
        provider, **{k: v for k, v in (own | found.keywords | dict(settings)).items() if k in _OF_A_MODEL}
    )
    if not world.confirmed and model.model == world.model:
        if not model.endpoint.url:
            raise UsageError(f"The hub id of {world.model} is not known. Give it with --set model=ID.")
        log.warning(f"The server is asked for {world.model}. If it knows the model by another name: --set model=NAME.")
    try:
        given = {key.removeprefix(OF_THE_JUDGE): value for key, value in settings.items() if key in _OF_A_JUDGE}
        return described, model, _vlm(judge, "judge")(**given)
    except ValidationError as error:
        raise UsageError(f"Setting {OF_THE_JUDGE}{first_problem(error)}. Correct it.") from None


def _vlm(name: str, role: str) -> "partial[Judge]":
    if found := vlms.find(name.strip()):
        return found
    raise UsageError(f"There is no {role} {name!r}. Choose from {', '.join(vlms.names())}.")
