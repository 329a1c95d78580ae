"""The built-in sample: synthetic episodes in invented phone apps, drawn from a seed."""

from rswt_bench.data.episode import Episode

from .apps import invent_apps
from .recording import record_episode

__all__ = ["sample_episodes"]


def sample_episodes(seed: int = 0, count: int = 580) -> list[Episode]:
    """The same seed gives the same episodes and pixels. The default count fills the paper's test split."""
    apps = invent_apps(seed)
    return [record_episode(seed, number, apps) for number in range(count)]
