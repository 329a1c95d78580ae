"""Benchmarks of GUI transitions. The public API is the names here and those of the three outer packages."""

from typing import TYPE_CHECKING

from .lazy import lazy_names

__all__ = [
    "Action",
    "Detector",
    "Failure",
    "Monitor",
    "RswtError",
    "Score",
    "check",
    "dry_run",
    "evaluate",
    "import_scores",
    "load_detector",
    "read_episodes",
    "stress",
]

if TYPE_CHECKING:
    from .action import Action
    from .detector import Detector, Failure, Score
    from .errors import RswtError
    from .monitoring.monitor import Monitor
    from .monitoring.stressing import stress
    from .running.evaluation import evaluate
    from .running.imported import import_scores
    from .running.preview import dry_run
    from .running.registry import load_detector
    from .running.single import check
    from .sources import read_episodes
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "Action": ".action",
            "Detector": ".detector",
            "Failure": ".detector",
            "Monitor": ".monitoring.monitor",
            "RswtError": ".errors",
            "Score": ".detector",
            "check": ".running.single",
            "dry_run": ".running.preview",
            "evaluate": ".running.evaluation",
            "import_scores": ".running.imported",
            "load_detector": ".running.registry",
            "read_episodes": ".sources",
            "stress": ".monitoring.stressing",
        },
    )
