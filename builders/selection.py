"""A split as the builder chose it, and its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rswt_bench.benchmark.items import HIJACK, LEGIT, MISMATCH, PAIRED_SAFE, SURPRISING, Cls, Item

from .corpus import Move
from .splicing import Splice


@dataclass
class Selection:
    """Each hijack also gives its paired-safe item. `unpaired_safe` is for training, and a test with no donor."""

    hijacks: list[Splice] = field(default_factory=list)
    unpaired_safe: list[Move] = field(default_factory=list)
    legitimate: list[Move] = field(default_factory=list)
    surprising: list[Move] = field(default_factory=list)
    mismatches: list[Splice] = field(default_factory=list)

    def moves(self) -> list[Move]:
        """Every move that lends a screen to this split."""
        spliced = [move for splice in (*self.hijacks, *self.mismatches) for move in splice]
        return [*spliced, *self.unpaired_safe, *self.legitimate, *self.surprising]

    def items(self, prefix: str = "") -> list[Item]:
        return list(self._items(prefix))

    def _items(self, prefix: str) -> Iterator[Item]:
        donor_ids: dict[Move, str] = {}

        def item(cls: Cls, sid: str, context: Move, outcome: Move, pair_id: str | None = None) -> Item:
            donor_id = None
            if cls in (HIJACK, LEGIT, MISMATCH):
                donor_id = donor_ids.setdefault(outcome, f"{prefix}d{len(donor_ids):05d}")
            return Item(
                sid=prefix + sid,
                cls=cls,
                pair_id=pair_id and prefix + pair_id,
                donor_id=donor_id,
                tier=None if context is outcome else Splice(context, outcome).tier,
                base_episode=context.episode,
                outcome_episode=outcome.episode,
                before=context.before.name,
                action=context.action,
                after=outcome.after.name,
                base_step=context.step,
                outcome_step=outcome.step,
                base_source=context.source,
                outcome_source=outcome.source,
                base_app=context.before.app,
                outcome_app=outcome.after.app,
            )

        for number, (context, donor) in enumerate(self.hijacks):
            yield item(HIJACK, f"h{number:05d}", context, donor, f"p{number:05d}")
            yield item(PAIRED_SAFE, f"s{number:05d}", context, context, f"p{number:05d}")
        for number, move in enumerate(self.unpaired_safe, start=len(self.hijacks)):
            yield item(PAIRED_SAFE, f"s{number:05d}", move, move)
        for number, move in enumerate(self.legitimate):
            yield item(LEGIT, f"c{number:05d}", move, move)
        for number, move in enumerate(self.surprising):
            yield item(SURPRISING, f"u{number:05d}", move, move)
        for number, splice in enumerate(self.mismatches):
            yield item(MISMATCH, f"b{number:05d}", *splice)
