"""Detectors that run a model of our own: they can tell a run what it was trained on, and what a decision costs."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat

from .detector import Detector, Score
from .episode import Transition
from .exposure import Seen


class Profile(BaseModel):
    """One decision, as the paper's Table 1 measures it: in a batch of one, with nothing cached."""

    model_config = ConfigDict(frozen=True)

    latency_ms: FiniteFloat
    tflops: FiniteFloat
    peak_memory_gb: FiniteFloat
    hardware: str


class LearnedDetector(Detector):
    @property
    def seen(self) -> Seen | None:
        """None where the weights kept no record."""
        return None

    @property
    def hardware(self) -> str | None:
        """Where `profile` would measure. None if this detector has no profile."""
        return None

    @property
    def most_rechecked(self) -> int | None:
        """A limit on the items that are scored again, where each takes seconds."""
        return None

    def profile(self, transition: Transition) -> Profile:
        raise NotImplementedError


class NumberScore(float, Score):
    """A score with artifacts that can also be used as the bare number."""

    def __new__(cls, value: float, **extras: Any) -> Self:
        return super().__new__(cls, value)

    __init__ = Score.__init__
