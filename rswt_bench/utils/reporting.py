"""What long work tells the user on standard error: log messages, progress bars, and counts of skipped input."""

import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

from tqdm import tqdm

T = TypeVar("T")

log = logging.getLogger("rswt_bench")


def progress(values: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """The values, with a progress bar. In a log file, only long work shows, once a minute."""
    return tqdm(values, desc=label, total=total, **_bar_options())


def progress_bar(label: str, total: int | None, unit: str = "it") -> "tqdm[NoReturn]":
    """A progress bar that its user advances. With the `unit` B, it counts bytes."""
    return tqdm(desc=label, total=total, unit=unit, unit_scale=unit == "B", **_bar_options())


def _bar_options() -> dict[str, Any]:
    pause = 0.5 if sys.stderr.isatty() else 60
    return {"leave": False, "delay": pause, "mininterval": pause, "maxinterval": 120}


class Skips:
    """The places in the input that were skipped, by reason. A place counts once however often it is added.

    `cautions` has whole sentences about input that was read, but may mislead.
    """

    def __init__(self) -> None:
        self._places: defaultdict[str, set[str]] = defaultdict(set)
        self._unlisted: dict[str, int] = {}
        self._harmless: defaultdict[str, set[str]] = defaultdict(set)
        self.cautions: set[str] = set()

    def add(self, reason: str, place: str, *, is_harmless: bool = False) -> None:
        """Record a place. It `is_harmless` only if leaving it out is known to hide no change of screen."""
        self._places[reason].add(place)
        if is_harmless:
            self._harmless[reason].add(place)

    def add_count(self, reason: str, count: int) -> None:
        """Record a number of places that are too many to list."""
        if count:
            self._unlisted[reason] = count

    def places(self) -> dict[str, list[str]]:
        return {reason: sorted(places) for reason, places in self._places.items()}

    def update(self, places: Mapping[str, Iterable[str]]) -> None:
        for reason, more in places.items():
            self._places[reason].update(more)

    def counts(self) -> dict[str, int]:
        listed = {reason: len(places) for reason, places in self._places.items()}
        return dict(sorted((listed | self._unlisted).items()))

    def unchecked(self) -> dict[str, int]:
        """The `counts` of what may hide a change of screen, be it a step or a whole run."""
        harmless = Counter({reason: len(places) for reason, places in self._harmless.items()})
        return dict(Counter(self.counts()) - harmless)

    def lines(self) -> list[str]:
        """One message for each reason, with its count and an example, and then the cautions."""
        examples = {reason: f" (such as {min(places)})" for reason, places in self._places.items()}
        skipped = [f"Skipped, {reason}: {count:,}{examples.get(reason, '')}" for reason, count in self.counts().items()]
        return skipped + sorted(self.cautions)
