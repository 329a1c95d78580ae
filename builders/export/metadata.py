"""The items of a finished selection, and the header in which `benchmark.json` says how they were made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rswt_bench.benchmark.items import HIJACK, MISMATCH, TIERS, Item, class_counts, crossed
from rswt_bench.benchmark.storage import BENCHMARK_FORMAT, content_id, crossed_identity
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.episode import Screenshot
from rswt_bench.sources.splits import DATA_SETS
from rswt_bench.utils.reporting import log

from ..config import BuildConfig
from ..labeling.labeler import LabeledCorpus
from ..splits.items import SplitItems


@dataclass(frozen=True)
class BuildReport:
    """What a build has read and selected."""

    config: BuildConfig
    corpus: LabeledCorpus
    test: SplitItems
    train: SplitItems

    def summary(self) -> str:
        corpus, kinds = self.corpus, Counter(self.corpus.screen_types.values())
        return (
            f"Read {len(corpus.episodes.episodes):,} episodes: {len(corpus.recorded):,} transitions between "
            f"{kinds.total():,} screens ({kinds[ScreenType.CREDENTIAL]:,} credential, "
            f"{kinds[ScreenType.UNREAD]:,} with no text)."
        )

    def screenshots(self) -> dict[str, Screenshot]:
        """The screenshot of each screen that an item may name."""
        transitions = self.test.transitions() + self.train.transitions()
        return {screen.name: screen.screenshot for one in transitions for screen in one.screens}

    def contents(
        self, corrected_screens: int, skipped: Mapping[str, int]
    ) -> tuple[dict[str, Any], Mapping[str, Sequence[Item]]]:
        """The benchmark's header, and its items by split."""
        config = self.config
        splits = {"test": self.test.items(), "train": self.train.items("train-")}
        identity = {"id": content_id(splits["test"], splits["train"], config.synthetic)}
        if config.crossed and self.test.hijacks:
            splits["test"], identity = crossed(splits["test"]), crossed_identity(identity["id"])
        elif config.crossed:
            log.warning("With no donor there is nothing to cross.")
        tiers = Counter((item.cls, item.tier) for item in splits["test"])
        sources = dict(sorted(Counter(episode.source for episode in self.corpus.episodes.episodes).items()))
        header = {
            **BENCHMARK_FORMAT.header,
            **identity,
            "synthetic": config.synthetic,
            "recipe": config.recipe.model_dump(mode="json", exclude_none=True),
            "seed": config.seed,
            "split_by": config.split_by,
            "sources": sources,
            "official_splits": self.corpus.episodes.candidates.splits.names,
            "corrected_screens": corrected_screens,
            "read_by_ocr": self.corpus.read_by_ocr,
            "counts": {name: class_counts(items) for name, items in splits.items()},
            "tiers": {cls: {tier: tiers[cls, tier] for tier in TIERS} for cls in (HIJACK, MISMATCH)},
            "skipped": skipped,
            "notes": [*self._selection_notes(), *self._source_notes(list(sources))],
        }
        return header, splits

    def _selection_notes(self) -> Iterator[str]:
        episodes, test = self.corpus.episodes, self.test
        if corpus_size := episodes.candidates.corpus_size:
            yield f"Items come from {len(episodes.episodes):,} candidate episodes, chosen among {corpus_size:,}."
        if test.limit:
            yield f"{len(test.hijacks)} of the recipe's {self.config.recipe.test.pairs} pairs. Limited by {test.limit}."
        yield from test.notes
        own = episodes.context_episode_ids()
        if own is not None and any(donor.episode not in own for donor in test.legitimate):
            yield (
                "Its steps are those of --contexts, and its donors come from other episodes too. So the context alone "
                "can earn a high RSWT: read Crossed AUC, which --crossed adds."
            )
        if self.config.train and not self.train.transitions():
            yield "There is no training split: no episode was left for it."
        elif self.config.train and not self.train.hijacks:
            yield "The training split has no hijacks: the test split left it no donor with a valid context."

    def _source_notes(self, sources: Sequence[str]) -> Iterator[str]:
        corpus, followed = self.corpus, self.corpus.episodes.candidates.splits.names
        for source, names in followed.items():
            yield (
                f"{source} follows its split {' + '.join(names)}: test items come from its validation and test "
                "episodes, and training items from its training episodes."
            )
        if unsplit := [source for source in sources if source in DATA_SETS and source not in followed]:
            yield (
                f"No official split is in use for {', '.join(unsplit)}, so a model may have been trained on its test "
                "items. To hold to one, add its split files as a source."
            )
        if corpus.read_by_ocr is not None:
            note = (
                f"OCR read {corpus.read_by_ocr:,} of the {len(corpus.screen_types):,} screens, among them every "
                "textless one that is in an item."
            )
            if self.config.pairs and self.config.train:
                note += " The training split is in proportion to the pairs."
            yield note
        if corpus.sources_without_text:
            yield (
                f"Most screens of {', '.join(corpus.sources_without_text)} have no text. Those without a "
                "credential hint were taken to be ordinary, so an unmarked sign-in can give a wrong label. "
                "--ocr reads them."
            )
