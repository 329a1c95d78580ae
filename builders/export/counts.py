"""What a data card counts in each split: its items, the sizes of its screens, and its distinct attack screens."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from rswt_bench.benchmark.items import HIJACK
from rswt_bench.benchmark.storage import Split
from rswt_bench.data.image_features import distinct_screens

from ..auditing.inputs import ScreenFeatures


@dataclass(frozen=True)
class SplitCounts:
    """The counts of one split. `screens` has at least its hijacks' outcomes, by pixel hash."""

    split: Split
    screens: Mapping[str, ScreenFeatures]

    def items(self, **fields: str) -> int:
        """The number of items whose fields, or whose actions' fields, have these values."""
        return sum(fields.items() <= row.items() for row in self._rows)

    @cached_property
    def _rows(self) -> list[dict[str, object]]:
        return [vars(item) | vars(item.action) for item in self.split.items]

    @cached_property
    def sizes(self) -> Counter[tuple[int, int]]:
        """The number of forks' quartets, or of other items, by the width and height of the screen before."""
        before = {item.quartet_id or item.sid: item.before for item in self.split.items}
        return Counter(sorted(self.split.before_sizes[name] for name in before.values()))

    @cached_property
    def hijacks(self) -> Counter[str]:
        """The number of hijacks by the pixel hash of their outcome."""
        return Counter(item.after for item in self.split.items if item.cls == HIJACK)

    @cached_property
    def attack_screens(self) -> list[int]:
        """The number of hijacks that show each distinct screen. Screens that a chain of near copies joins are one."""
        signatures = {name: self.screens[name].signature for name in self.hijacks if name in self.screens}
        numbers = distinct_screens(signatures)
        return list(Counter(numbers[name] for name in self.hijacks.elements() if name in numbers).values())
