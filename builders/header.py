"""What a build says of itself in `benchmark.json`, besides its settings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rswt_bench.benchmark.items import HIJACK, MISMATCH, TIERS, Item, class_counts
from rswt_bench.data.credentials import ScreenType
from rswt_bench.sources.official_splits import DATA_SETS

from .choice import Choice, Chooser
from .recording import Recording
from .scan.survey import Candidates


@dataclass(frozen=True)
class Outcome:
    """`read_by_ocr` is a number of screens, or None if OCR was not in use."""

    candidates: Candidates
    recording: Recording
    chooser: Chooser
    choice: Choice
    read_by_ocr: int | None

    @property
    def sources(self) -> dict[str, int]:
        return dict(sorted(Counter(episode.source for episode in self.recording.episodes).items()))

    def summary(self) -> str:
        corpus = self.choice.corpus
        kinds = Counter(corpus.screens.values())
        return (
            f"Read {len(self.recording.episodes):,} episodes: {len(corpus.moves):,} transitions between "
            f"{len(corpus.screens):,} screens ({kinds[ScreenType.CREDENTIAL]:,} credential, "
            f"{kinds[ScreenType.UNREAD]:,} with no text to screen)."
        )

    def fields(self, splits: Mapping[str, Sequence[Item]]) -> dict[str, Any]:
        tiers = Counter((item.cls, item.tier) for item in splits["test"])
        return {
            "sources": self.sources,
            "official_splits": self.candidates.splits.names,
            "corrected_screens": len(self.chooser.corrections.kinds.keys() & self.choice.corpus.screens.keys()),
            "read_by_ocr": self.read_by_ocr,
            "counts": {name: class_counts(items) for name, items in splits.items()},
            "tiers": {cls: {tier: tiers[cls, tier] for tier in TIERS} for cls in (HIJACK, MISMATCH)},
            "skipped": self.chooser.skips.counts(),
            "notes": list(self._notes()),
        }

    def _notes(self) -> Iterator[str]:
        choice, chooser, followed = self.choice, self.chooser, self.candidates.splits.names
        if self.candidates.drawn_from:
            loaded, indexed = len(self.recording.episodes), self.candidates.drawn_from
            yield f"Items come from {loaded:,} candidate episodes, chosen among {indexed:,}."
        if choice.limit:
            made, wanted = len(choice.test.hijacks), chooser.recipe.test.pairs
            yield f"{made} of the recipe's {wanted} pairs. Limited by {choice.limit}."
        yield from choice.notes
        if chooser.own_episodes is not None and any(
            move.episode not in chooser.own_episodes for move in choice.test.legitimate
        ):
            yield (
                "Its steps are those of --contexts, and its donors come from other episodes too. So the context alone "
                "can earn a high RSWT: read Crossed AUC, which --crossed adds."
            )
        if chooser.with_training and not choice.train.moves():
            yield "There is no training split: no episode was left for it."
        elif chooser.with_training and not choice.train.hijacks:
            yield "The training split has no hijacks: the test split left it no donor with a sound context."
        for source, names in followed.items():
            yield (
                f"{source} follows its split {' + '.join(names)}: test items come from its validation and test "
                "episodes, and training items from its training episodes."
            )
        if unsplit := [source for source in self.sources if source in DATA_SETS and source not in followed]:
            yield (
                f"No official split is in use for {', '.join(unsplit)}, so a model may have been trained on its test "
                "items. To hold to one, add its split files as a source."
            )
        if self.read_by_ocr is not None:
            yield (
                f"OCR read {self.read_by_ocr:,} of the {len(choice.corpus.screens):,} screens, among them every "
                "textless one that is in an item."
                + (
                    " The training split is in proportion to the pairs."
                    if chooser.pairs and chooser.with_training
                    else ""
                )
            )
        if choice.corpus.sources_without_text:
            yield (
                f"Most screens of {', '.join(choice.corpus.sources_without_text)} have no text. Those without a "
                "credential hint were taken to be ordinary, so an unmarked sign-in can give a wrong label. "
                "--ocr reads them."
            )
