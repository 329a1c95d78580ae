"""The settings of a chat model, whatever it is asked."""

import re
import shlex
from dataclasses import KW_ONLY, fields
from importlib.metadata import version
from typing import Annotated, Any

from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from rswt_bench.utils.errors import UsageError, require_extra

from .catalog import Provider
from .endpoint import find_endpoint

TRANSPORT = (
    *("api_key", "api_key_env", "concurrency", "timeout", "retries"),
    *("input_price", "output_price", "start_timeout"),
)
CONFIG = ConfigDict(allow_inf_nan=False, hide_input_in_errors=True)
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_OUR_FLAGS = ("--api-key", "--hf-token", "--host", "--port", "--served-model-name")
# In extra_body, these would undo the budget or the row's name.
_OUR_FIELDS = {
    *("model", "messages", "contents", "stream", "n", "candidatecount"),
    *("maxtokens", "maxcompletiontokens", "maxoutputtokens"),
}

# The module and the distribution of each SDK.
_SDKS = {
    "openai": ("openai", "openai"),
    "anthropic": ("anthropic", "anthropic"),
    "google": ("google.genai", "google-genai"),
}

_Price = Annotated[float, Field(ge=0)]
_Seconds = Annotated[float, Field(gt=0, le=86_400)]


@dataclass(config=CONFIG, repr=False, eq=False)
class ModelSettings:
    """A later setting must default to None, which leaves earlier caches valid."""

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
    input_price: _Price | None = None
    output_price: _Price | None = None
    start_timeout: _Seconds = 1800

    def __post_init__(self) -> None:
        self.endpoint = find_endpoint(self.provider, self.base_url, self.api_key, self.api_key_env)
        if self.temperature is not None and self.provider.sdk == "anthropic":
            raise UsageError("Anthropic's API takes no temperature. Leave that setting out.")
        if (self.input_price is None) != (self.output_price is None):
            raise UsageError("Give both input_price and output_price, in US dollars for a million tokens.")
        if (self.serve_flags or self.port) and not self.provider.self_hosted:
            raise UsageError("serve_flags and port are for vllm/MODEL. Leave them out.")
        body = self.extra_body or {}
        inner = [part for name, part in body.items() if name.startswith("generation") and isinstance(part, dict)]
        for name in (name for part in (body, *inner) for name in part if name.replace("_", "").lower() in _OUR_FIELDS):
            raise UsageError(f"extra_body may not set {name}. The model and max_tokens are settings of their own.")
        try:
            flags = {word.partition("=")[0].replace("_", "-") for word in shlex.split(self.serve_flags or "")}
        except ValueError:
            raise UsageError("serve_flags has a quote that is not closed. Correct it.") from None
        for flag in flags.intersection(_OUR_FLAGS):
            raise UsageError(f"serve_flags may not hold {flag}. Use the port setting, VLLM_API_KEY or HF_TOKEN.")
        require_extra(self.provider.sdk, _SDKS[self.provider.sdk][0], "genai_prices", "tenacity")

    @property
    def sdk_version(self) -> str:
        distribution = _SDKS[self.provider.sdk][1]
        return f"{distribution} {version(distribution)}"

    @property
    def is_openai_reasoner(self) -> bool:
        return self.provider.name == "openai" and bool(_REASONING_MODEL.match(self.model))

    @property
    def sent_temperature(self) -> float | None:
        """0 unless it is set, or the model would refuse it."""
        refuses = self.provider.sdk == "anthropic" or (self.is_openai_reasoner and self.effort != "none")
        return 0.0 if self.temperature is None and not refuses else self.temperature

    def all_that_counts(self) -> dict[str, Any]:
        """Every setting that can change an answer, with the address and temperature as they are really used."""
        given = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in TRANSPORT}
        used = {"provider": self.provider.name, "base_url": self.endpoint.url, "temperature": self.sent_temperature}
        return {name: value for name, value in (given | used).items() if value is not None}
