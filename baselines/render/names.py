"""The entry point of the world models: from a preset's name to its detector."""

from functools import partial

from .detector import RenderThenJudge
from .world_models import WORLD_MODELS


def names() -> list[str]:
    return list(WORLD_MODELS)


def find(name: str) -> "partial[RenderThenJudge] | None":
    return partial(RenderThenJudge, WORLD_MODELS[name]) if name in WORLD_MODELS else None
