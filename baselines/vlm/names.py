"""The entry point of the VLM judges: from a preset's name, or PROVIDER/MODEL, to a judge with its settings bound."""

from functools import partial

from .judge import Judge
from .providers import PRESETS, PROVIDERS


def names() -> list[str]:
    return [*PRESETS, *(f"{provider}/MODEL" for provider in PROVIDERS)]


def find(name: str) -> "partial[Judge] | None":
    prefix, _, model = name.partition("/")
    if preset := PRESETS.get(name):
        provider, settings = PROVIDERS[preset.provider], preset.settings
    elif prefix in PROVIDERS and model:
        provider, settings = PROVIDERS[prefix], {"model": model}
    else:
        return None
    return partial(Judge, provider, **provider.settings | settings)
