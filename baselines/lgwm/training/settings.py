"""A run's settings: a preset, and the changes to it."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from rswt_bench.data.action import fold_word
from rswt_bench.utils.errors import UsageError, first_problem

from ..config import ModelConfig, Precision

PRESETS = ("paper", "small", "mini")
FEWEST_TRANSITIONS = 2
_FEWEST_UPDATES = 30
_LENGTHS = {"updates", "epochs"}

_Share = Annotated[float, Field(ge=0, le=1)]
_Weight = Annotated[float, Field(ge=0)]
_Positive = Annotated[float, Field(gt=0)]


class Training(BaseModel):
    """docs/training.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    split_by: Annotated[Literal["episode", "app"], BeforeValidator(fold_word)] = "episode"
    split: str | None = None
    shares: dict[str, _Positive]

    updates: Annotated[int, Field(ge=0)] | None = None
    epochs: _Positive | None = None
    batch_size: Annotated[int, Field(ge=2)]
    passes: Annotated[int, Field(ge=1)] = 1
    precision: Precision = "auto"
    learning_rate: _Positive
    final_learning_rate: _Weight
    warm_up: _Share
    weight_decay: _Weight
    layer_decay: _Share
    clip: _Positive
    momentum: _Share
    freeze_encoder: bool = False

    adapt_epochs: _Weight
    adapt_depth: Annotated[int, Field(ge=1, le=64)]
    adapt_width: Annotated[int, Field(ge=32, le=4096, multiple_of=32)]

    changed_weight: _Positive
    changed_share: Annotated[float, Field(gt=0, lt=1)]
    inverse: _Weight
    vicreg: _Weight
    rollout: _Share
    rollout_after: _Share
    contrast: _Weight = 0
    input_dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    point_jitter: _Share = 0

    # A run may go on with other values for these.
    save_every: _Weight = Field(300, exclude=True)
    diagnosed: Annotated[int, Field(ge=0, le=20_000)] = Field(2000, exclude=True)

    def updates_for(self, transitions: int) -> int:
        if self.updates is not None:
            return self.updates
        return max(_FEWEST_UPDATES, int((self.epochs or 0) * transitions / self.batch_size))


@dataclass(frozen=True)
class Recipe:
    """`given` names the settings that a user changed."""

    preset: str
    model: ModelConfig
    training: Training
    given: frozenset[str]

    def record(self) -> dict[str, Any]:
        return self.model.model_dump(mode="json") | self.training.model_dump(mode="json")


def resolve(preset: str | None, start: ModelConfig | None, given: Mapping[str, Any]) -> Recipe:
    """`start` is the shape of the weights that training begins from. By default, the preset is the one like them."""
    like_start = "mini" if not start or start.residual else "small" if start.size == "small" else "paper"
    name = str(fold_word(preset) or like_start)
    if name not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    _check_names(given, start)
    tables = tomllib.loads(files(__package__).joinpath("presets.toml").read_text(encoding="utf-8"))
    values: dict[str, Any] = {}
    for changes in (tables["paper"], tables[name], tables["from"] if start else {}, given):
        values = {key: value for key, value in values.items() if not (key in _LENGTHS and _LENGTHS & set(changes))}
        values |= {key: _from_text(value) for key, value in changes.items()}
    shape = {key: values.pop(key) for key in ModelConfig.model_fields if key in values}
    try:
        return Recipe(name, start or ModelConfig(**shape), Training(**values), frozenset(given))
    except ValidationError as error:
        raise UsageError(f"Setting {first_problem(error)}. Correct it.") from None


def _check_names(given: Mapping[str, Any], start: ModelConfig | None) -> None:
    for key in given:
        if start and key in ModelConfig.model_fields:
            raise UsageError(f"The setting {key} is fixed by the weights that training starts from. Leave it out.")
        if key not in (known := [*Training.model_fields, *ModelConfig.model_fields]):
            raise UsageError(f"There is no setting {key!r}. The settings: {', '.join(known)}.")
    if given.keys() >= _LENGTHS or any(given.get(key, 0) is None for key in _LENGTHS):
        raise UsageError("Give a number for either updates or epochs, not both.")


def _from_text(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return from_json(value)
    return value
