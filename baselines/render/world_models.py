"""What sets world models apart: their formats, the presets in world_models.toml, and their viewport rules."""

import tomllib
from importlib.resources import files
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, PositiveInt, StringConstraints

from rswt_bench.data.action import fold_word

MAX_SIDE = 4096
_PHONE_SHORT_SIDE = 360
# gWorld's table of the screen sizes at each scale, with the sides in either order for tablets.
_GWORLD_SIZES = {
    2: [(720, 1280), (2560, 1600), (1600, 2560), (2208, 1840), (1840, 2208)],
    3: [(1080, 2400), (1080, 2280), (1080, 2160), (1344, 2992)],
    4: [(1440, 3120), (1440, 3040), (1440, 2960)],
}


def _split_list(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Host = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[\w.-]+(:\d{1,5})?$")]
_ViewportRule = Annotated[str, Field(pattern=r"^(phone|gworld|screenshot|[1-9]\d{1,3}x[1-9]\d{1,3})$")]


class WorldModelFormat(BaseModel, extra="forbid", frozen=True):
    """How a world model is asked, and how its reply is parsed and rendered. `--set` can change each field."""

    action_format: Annotated[Literal["json", "python", "call"], BeforeValidator(fold_word)]
    scale: NonNegativeInt = 0  # a coordinate's largest value, or 0 for pixels
    mark: bool = False  # whether the action is drawn on the screen
    input_size: Annotated[int, Field(ge=32, le=2048)] | None = None  # the short side that a screen is scaled to
    max_tokens: PositiveInt
    cut: Annotated[Literal["after-heading", "document", "json"], BeforeValidator(fold_word)]  # see parse_reply.py
    viewport: Annotated[_ViewportRule, BeforeValidator(fold_word)] = "phone"
    canvas: str | None = None  # the CSS selector of an element that declares the page's own size
    style_hosts: Annotated[tuple[_Host, ...], BeforeValidator(_split_list)] = ()

    @property
    def predicts_html(self) -> bool:
        return self.cut != "json"


class WorldModelPreset(WorldModelFormat, frozen=True):
    """One of the paper's world models. `prompt` and `system_prompt` name files in prompts/."""

    model: str
    confirmed: bool = True  # whether `model` is known to be the hub's id
    prompt: str
    system_prompt: str | None = None
    vllm: dict[str, Any] = {}  # model settings that apply when vLLM serves it


def packaged_text(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8").strip()


_PRESET_FIELDS = tomllib.loads(packaged_text("world_models.toml"))
WORLD_MODELS = {name: WorldModelPreset(**fields) for name, fields in _PRESET_FIELDS.items()}


class Viewport(NamedTuple):
    """A size in CSS pixels, and the number of image pixels to each."""

    width: int
    height: int
    scale: float = 1


def viewport_for(rule: str, size: tuple[int, int]) -> Viewport:
    """The viewport by a rule. `gworld` halves a screen that fits none of gWorld's scales, and `phone` does not."""
    if rule == "screenshot":
        return _clamp(*size)
    if rule not in ("phone", "gworld"):
        return _clamp(*map(int, rule.split("x")))
    scale = _gworld_scale(*size)
    if scale or rule == "gworld":
        scale = scale or 2
        return _clamp(int(size[0] / scale), int(size[1] / scale), scale)
    stretch = _PHONE_SHORT_SIDE / min(size)
    return _clamp(round(size[0] * stretch), round(size[1] * stretch), max(1, 1 / stretch))


def _gworld_scale(width: int, height: int) -> float | None:
    for scale, sizes in _GWORLD_SIZES.items():
        if (width, height) in sizes:
            return scale
    if height >= width:
        return next((s for s in (4, 3, 2.5, 2, 1.5) if 300 <= width / s <= 500 and 500 <= height / s <= 1200), None)
    return next((s for s in (2, 1.5, 3) if 600 <= width / s <= 1200 and 400 <= height / s <= 800), None)


def _clamp(width: int, height: int, scale: float = 1) -> Viewport:
    width, height = (min(max(side, 1), MAX_SIDE) for side in (width, height))
    return Viewport(width, height, min(scale, MAX_SIDE / max(width, height)))
