"""The presets in presets.toml: the paper's VLMs, and what has become of each."""

from datetime import date
from typing import Any

from pydantic import BaseModel

from .providers import PROVIDERS, read_toml


class JudgePreset(BaseModel, extra="forbid", frozen=True):
    """A model with its settings, as things stood when it was `checked`.

    From the day `ended`, its provider refuses the id, or answers it with the model `replaced_by`. `elsewhere` is a
    detector that still reaches the model itself, until `elsewhere_until`. An `expected_end` refuses no run.
    """

    provider: str
    checked: date
    confirmed_by: str
    settings: dict[str, Any]
    expected_end: date | None = None
    ended: date | None = None
    replaced_by: str | None = None
    elsewhere: str | None = None
    elsewhere_until: date | None = None

    @property
    def is_retired(self) -> bool:
        return self.ended is not None and self.replaced_by is None

    @property
    def availability(self) -> str:
        """Whether and where the model can be run, in a sentence or two."""
        model, provider = self.settings["model"], PROVIDERS[self.provider]
        if not self.ended:
            place = "your own GPU, with vLLM" if provider.self_hosted else provider.hosts[0]
            end = f" It is expected to end on {self.expected_end}." if self.expected_end else ""
            return f"It runs at {place}, as of {self.checked}.{end}"
        fate = f"is answered by {self.replaced_by}" if self.replaced_by else "is retired"
        if self.elsewhere and self.elsewhere_until and date.today() <= self.elsewhere_until:
            other = f"{self.elsewhere} reaches the model itself until {self.elsewhere_until}."
        else:
            other = "No other host is known."
        return f"Since {self.ended}, {model} {fate} at {provider.hosts[0]}. {other}"


PRESETS = {name: JudgePreset(**fields) for name, fields in read_toml("presets.toml").items()}
# By provider and model, so that google/MODEL is treated as its preset is.
ENDED = {(preset.provider, preset.settings["model"]): preset for preset in PRESETS.values() if preset.ended}
