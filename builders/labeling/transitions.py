"""Recorded screens and transitions, as labeling and selection see them, and seeded orders of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.image_features import histogram_difference, pixel_difference
from rswt_bench.utils.files import digest

from ..corpus.episodes import ScannedScreen
from ..corpus.similarity import ImageSignature, ScreenSignature, is_copy, near_duplicate

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class RecordedScreen(ScreenSignature):
    """One step's screen. Labels rest on it as `recorded`. A recipe may resize and mask what is `stored`."""

    kind: ScreenType
    recorded: ScannedScreen
    screenshot: Screenshot  # of the stored pixels
    stored: ScannedScreen

    @property
    def name(self) -> str:
        """The hash of the pixels that a detector sees."""
        return self.stored.name

    @property
    def signatures(self) -> list[ScreenSignature]:
        """The screen as recorded and, if that differs, as stored."""
        if self.stored is self.recorded:
            return [self]
        return [self, ScreenSignature(self.stored.image, self.words, self.app)]

    def duplicates(self, other: "RecordedScreen") -> bool:
        """Whether the two are near-duplicates, or a mask hides all that told them apart."""
        return near_duplicate(self, other) or is_copy(self.stored.image, other.stored.image)


@dataclass(frozen=True, eq=False)
class RecordedTransition:
    """A transition that really happened, with its place in its episode. Two are equal only if they are one object."""

    episode: str
    source: str
    episode_app: str | None
    side: int  # of the episode, in its source's official split
    step: int
    before: RecordedScreen
    action: Action
    after: RecordedScreen

    @property
    def context(self) -> tuple[str, Action]:
        return self.before.name, self.action

    @property
    def screens(self) -> tuple[RecordedScreen, RecordedScreen]:
        return self.before, self.after

    @property
    def images(self) -> tuple[ImageSignature, ImageSignature]:
        return self.before.image, self.after.image

    @cached_property
    def surprise(self) -> float:
        """How much the screen changed, in pixels and in colours. No model has a say in it."""
        thumbnails = self.before.image.thumbnail, self.after.image.thumbnail
        return pixel_difference(*thumbnails) + histogram_difference(*thumbnails)


def shuffled(values: Iterable[T], name: Callable[[T], object], *salt: object) -> list[T]:
    """The values in an order set by the salt and each one's name, so that no library's generator can change it."""
    return sorted(values, key=lambda value: digest([*salt, name(value)]))


def shuffled_transitions(transitions: Iterable[RecordedTransition], *salt: object) -> list[RecordedTransition]:
    return shuffled(transitions, lambda transition: [transition.episode, transition.step], *salt)
