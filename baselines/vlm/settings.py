"""The settings of a chat model, which a judge and a world model's predictor share."""

import re
import shlex
from dataclasses import KW_ONLY, fields
from importlib.metadata import version
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from rswt_bench.migrations import keyed_model_settings
from rswt_bench.utils.errors import UsageError, require_extra

from .providers import ENDED, Endpoint, Provider

CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
_REASONING_MODEL = re.compile(r"(?:^|[./])(?:o\d|gpt-[5-9])")
_HOSTS_OF_OPENAI_MODELS = ("openai", "azure", "bedrock", "openrouter")
_GEMINI_VERSION = re.compile(r"gemini-(\d+)(?:\.(\d+))?")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[.-](\d)(?!\d))?")
_LAST_CLAUDE_WITH_TEMPERATURE = (4, 6)
# The flex tier queues a request for up to a quarter of an hour.
_TIMEOUT_SECONDS, _FLEX_TIMEOUT_SECONDS = 300, 900
_RESERVED_FLAGS = ("--api-key", "--hf-token", "--host", "--port", "--served-model-name")
# In extra_body, these would defeat the budget or make the row's name untrue.
_RESERVED_FIELDS = re.compile(r"model|messages|contents|stream|n|candidatecount|max(completion|output)?tokens")
_SDK_MODULES = {"openai": "openai", "anthropic": "anthropic", "google": "google.genai"}

Tier = Literal["flex", "standard", "priority"]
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
    reasoner: bool | None = None
    region: str | None = None
    service_tier: Literal["flex", "priority"] | None = None
    api_key: str | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    concurrency: Annotated[int, Field(ge=1, le=512)] = 8
    timeout: _Seconds | None = None
    retries: NonNegativeInt = 5
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    start_timeout: _Seconds = 1800

    # The settings that cannot change a reply.
    transport_settings: ClassVar[tuple[str, ...]] = (
        *("api_key", "api_key_env", "concurrency", "timeout", "retries"),
        *("input_price", "output_price", "start_timeout", "service_tier"),
    )

    def __post_init__(self) -> None:
        self.endpoint = Endpoint(self.provider, self.model, self.base_url, self.region, self.api_key, self.api_key_env)
        self.ended_preset = ENDED.get((self.provider.name, self.model))
        self._gemini_version = _version_in(self.model, _GEMINI_VERSION) or (0, 0)
        if self.service_tier and self.provider.sdk == "anthropic":
            raise UsageError("Anthropic has no such tier. For half the price, use batch=true.")
        if (self.effort or "").lower() == "minimal" and self._gemini_version >= (3, 7):
            raise UsageError(f"{self.model} refuses effort=minimal. Use low.")
        if (self.input_price is None) != (self.output_price is None):
            raise UsageError("Give both input_price and output_price, in US dollars for a million tokens.")
        if (self.serve_flags or self.port) and not self.provider.self_hosted:
            raise UsageError("serve_flags and port are for vllm/MODEL. Leave them out.")
        extra = self.extra_body or {}
        _check_extra_body(extra)
        _check_serve_flags(self.serve_flags or "")
        require_extra(self.provider.sdk, _SDK_MODULES[self.provider.sdk], "genai_prices", "httpx2", "tenacity")
        # Claude's fast mode is dearer too.
        tier = extra.get("service_tier") or extra.get("serviceTier") or self.service_tier or extra.get("speed")
        self.sent_tier = tier_named(str(tier))
        self.timeout_seconds = self.timeout or (_FLEX_TIMEOUT_SECONDS if self.sent_tier == "flex" else _TIMEOUT_SECONDS)
        if self.temperature is None and self._takes_temperature:
            self.temperature = 0.0

    @property
    def sdk_version(self) -> str:
        distribution = _SDK_MODULES[self.provider.sdk].replace(".", "-")
        return f"{distribution} {version(distribution)}"

    @property
    def is_reasoner(self) -> bool:
        """Whether it is one of OpenAI's reasoning models, which take other options than the rest."""
        if self.reasoner is not None:
            return self.reasoner
        return self.provider.name in _HOSTS_OF_OPENAI_MODELS and bool(_REASONING_MODEL.search(self.model))

    @property
    def _is_claude_without_temperature(self) -> bool:
        """An id with no version, such as claude-sonnet-latest, stands for a recent model."""
        version = _version_in(self.model, _CLAUDE_VERSION)
        return "claude-" in self.model and (version is None or version > _LAST_CLAUDE_WITH_TEMPERATURE)

    @property
    def _takes_temperature(self) -> bool:
        """False for a model that may refuse or ignore one."""
        is_reasoning = self.is_reasoner and self.effort != "none"
        is_claude = self.provider.sdk == "anthropic" or self._is_claude_without_temperature
        return not (is_reasoning or is_claude or self._gemini_version >= (3, 0))

    def used_settings(self) -> dict[str, Any]:
        """Every setting that can change a reply, with the address that is really used."""
        names = [field.name for field in fields(self) if field.name not in self.transport_settings]
        settings = {name: getattr(self, name) for name in names}
        return without_none(settings | {"provider": self.provider.name, "base_url": self.endpoint.url})

    def fingerprinted_settings(self) -> dict[str, Any]:
        """The same, as caches are keyed by them."""
        is_claude_at_a_gateway = self._is_claude_without_temperature and self.provider.sdk != "anthropic"
        ignores_temperature = is_claude_at_a_gateway or self._gemini_version >= (3, 6)
        address = {"base_url": self.endpoint.keyed_url} if self.endpoint.keyed_url else {}
        return keyed_model_settings(self.used_settings() | address, ignores_temperature)


def tier_named(name: str) -> Tier:
    """The tier that a provider's word means, such as `fast` or `ON_DEMAND_FLEX`."""
    word = name.lower().rpartition("_")[2]
    if word in ("priority", "fast"):
        return "priority"
    return "flex" if word == "flex" else "standard"


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _version_in(model: str, pattern: re.Pattern[str]) -> tuple[int, int] | None:
    found = pattern.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else None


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
