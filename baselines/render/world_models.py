"""What sets one world model apart from another. The presets are in the TOML file beside this one."""

import tomllib
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, StringConstraints

from rswt_bench.data.action import fold_word


def _listed(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Host = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.-]+(:\d{1,5})?$")]
_Viewport = Annotated[str, Field(pattern=r"^(phone|gworld|screenshot|[1-9]\d{1,3}x[1-9]\d{1,3})$")]


class Description(BaseModel):
    """The part that settings can change. `scale` is a coordinate's largest value, and 0 stands for pixels."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    action_format: Annotated[Literal["json", "python", "call"], BeforeValidator(fold_word)]
    scale: Annotated[int, Field(ge=0)] = 0
    mark: bool = False
    max_tokens: PositiveInt
    cut: Annotated[Literal["after-heading", "document", "json"], BeforeValidator(fold_word)]
    viewport: Annotated[_Viewport, BeforeValidator(fold_word)] = "phone"
    canvas: str | None = None  # an element that declares the page's own size
    style_hosts: Annotated[tuple[_Host, ...], BeforeValidator(_listed)] = ()

    @property
    def is_drawn(self) -> bool:
        return self.cut != "json"


class WorldModel(Description):
    model: str
    confirmed: bool = True
    prompt: str
    system_prompt: str | None = None
    vllm: dict[str, Any] = {}


def packaged(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8").strip()


WORLD_MODELS = {name: WorldModel(**fields) for name, fields in tomllib.loads(packaged("world_models.toml")).items()}
