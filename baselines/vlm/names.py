"""The entry point of the VLM judges: from a preset's name, or PROVIDER/MODEL, to a judge with its settings bound."""

from functools import partial

from .judge import Judge
from .presets import PRESETS
from .providers import PROVIDERS, provider_for


def names() -> list[str]:
    prefixes = dict.fromkeys(provider.prefix or provider.name for provider in PROVIDERS.values())
    return [*PRESETS, *(f"{prefix}/MODEL" for prefix in prefixes)]


def find(name: str) -> "partial[Judge] | None":
    prefix, _, model = name.partition("/")
    if preset := PRESETS.get(name):
        return partial(Judge, PROVIDERS[preset.provider], **PROVIDERS[preset.provider].settings | preset.settings)
    if model and (provider := provider_for(prefix, model)):
        return partial(Judge, provider, **provider.settings, model=model)
    return None


def availability(name: str) -> str | None:
    return PRESETS[name].availability if name in PRESETS else None
