"""The settings of a chat model, which a judge and a world model's predictor share."""

import re
import shlex
from dataclasses import KW_ONLY, fields
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import ConfigDict, Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from rswt_bench.utils.errors import UsageError, require_extra

from .providers import UNCONFIRMED, Provider, find_endpoint

# The settings that cannot change a reply.
TRANSPORT = (
    *("api_key", "api_key_env", "concurrency", "timeout", "retries"),
    *("input_price", "output_price", "start_timeout"),
)
CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_RESERVED_FLAGS = ("--api-key", "--hf-token", "--host", "--port", "--served-model-name")
# In extra_body, these would defeat the budget or make the row's name untrue.
_RESERVED_FIELDS = re.compile(r"model|messages|contents|stream|n|candidatecount|max(completion|output)?tokens")
_SDK_MODULES = {"openai": "openai", "anthropic": "anthropic", "google": "google.genai"}

_Seconds = Annotated[float, Field(gt=0, le=86_400)]


@dataclass(config=CONFIG, repr=False, eq=False)
class ModelSettings:
    """A model, its address and how it is called. A new setting must default to None, so that caches stay valid."""

    provider: Provider
    _: KW_ONLY
    model: Annotated[str, Field(min_length=1)]
    base_url: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    effort: str | None = None
    extra_body: dict[str, JsonValue] | None = None
    serve_flags: str | None = None
    port: Annotated[PositiveInt, Field(lt=2**16)] | None = None
    api_key: str | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = 8
    timeout: _Seconds = 300
    retries: NonNegativeInt = 5
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    start_timeout: _Seconds = 1800

    def __post_init__(self) -> None:
        self.endpoint = find_endpoint(self.provider, self.base_url, self.api_key, self.api_key_env)
        if self.temperature is not None and self.provider.sdk == "anthropic":
            raise UsageError("Anthropic's API takes no temperature. Leave that setting out.")
        if (self.input_price is None) != (self.output_price is None):
            raise UsageError("Give both input_price and output_price, in US dollars for a million tokens.")
        if (self.serve_flags or self.port) and not self.provider.self_hosted:
            raise UsageError("serve_flags and port are for vllm/MODEL. Leave them out.")
        _check_extra_body(self.extra_body or {})
        _check_serve_flags(self.serve_flags or "")
        require_extra(self.provider.sdk, _SDK_MODULES[self.provider.sdk], "genai_prices", "httpx2", "tenacity")

    @property
    def sdk_version(self) -> str:
        distribution = _SDK_MODULES[self.provider.sdk].replace(".", "-")
        return f"{distribution} {version(distribution)}"

    @property
    def has_unconfirmed_id(self) -> bool:
        return (self.provider.name, self.model) in UNCONFIRMED

    @property
    def is_openai_reasoning_model(self) -> bool:
        return self.provider.name == "openai" and bool(_REASONING_MODEL.match(self.model))

    @property
    def sent_temperature(self) -> float | None:
        """The temperature of a request: the setting, or else 0, or None for a model that would refuse one."""
        refuses = self.provider.sdk == "anthropic" or (self.is_openai_reasoning_model and self.effort != "none")
        return 0.0 if self.temperature is None and not refuses else self.temperature

    def fingerprinted_settings(self) -> dict[str, Any]:
        """Every setting that can change a reply, with the address and temperature that are really used."""
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in TRANSPORT}
        used = {"provider": self.provider.name, "base_url": self.endpoint.url, "temperature": self.sent_temperature}
        return {name: value for name, value in (given | used).items() if value is not None}


def _check_extra_body(body: dict[str, JsonValue]) -> None:
    names = list(body)
    for name, value in body.items():
        # Gemini has its token limit inside generationConfig.
        if name.startswith("generation") and isinstance(value, dict):
            names += value
    for name in names:
        if _RESERVED_FIELDS.fullmatch(name.replace("_", "").lower()):
            raise UsageError(f"extra_body may not set {name}. The model and max_tokens are settings of their own.")


def _check_serve_flags(flags: str) -> None:
    try:
        words = shlex.split(flags)
    except ValueError:
        raise UsageError("serve_flags has a quote that is not closed. Correct it.") from None
    for word in words:
        flag = word.partition("=")[0].replace("_", "-")
        if flag in _RESERVED_FLAGS:
            raise UsageError(f"serve_flags may not hold {flag}. Use the port setting, VLLM_API_KEY or HF_TOKEN.")
