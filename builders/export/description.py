"""What a benchmark says of itself: its header, `benchmark.json`, and its data card, `README.md`."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

from rswt_bench.benchmark.items import CLASSES, HIJACK, TIERS, class_counts, uncrossed
from rswt_bench.benchmark.storage import BENCHMARK_FORMAT, Split, content_id, crossed_identity, size_name
from rswt_bench.data.action import ACTION_TYPES
from rswt_bench.data.episode import WEB_SOURCES, Screenshot
from rswt_bench.data.image_features import distinct_screens
from rswt_bench.data.images import ScreenFile
from rswt_bench.recordings import WEB_ABOUT, WEB_ID
from rswt_bench.sources.splits import BY_APP, DATA_SETS
from rswt_bench.utils.markup import escape, render_markdown
from rswt_bench.utils.reporting import Skips

from ..auditing.inputs import AuditInput, ScreenFeatures
from ..auditing.report import Audit
from ..config import BuildConfig
from ..labeling.labeler import LabeledCorpus
from ..selection.recipe import Selection

_SIZE_CATEGORIES = {1_000: "n<1K", 10_000: "1K<n<10K", 100_000: "10K<n<100K", 1_000_000: "100K<n<1M"}


class _Attribution(NamedTuple):
    """A source's data set and licence. `hub_licence` is the licence's id on the Hugging Face hub."""

    title: str
    licence: str
    hub_licence: str = "unknown"


_UNKNOWN = _Attribution("-", "not known to the builder")
_UNUSED = _Attribution("none of it is in an item", "-")


def build_header(config: BuildConfig, corpus: LabeledCorpus, selection: Selection, skips: Skips) -> dict[str, Any]:
    """The header, which says how the items were made."""
    without_crossed = uncrossed(selection.test)
    identity = {"id": content_id(without_crossed, selection.train, validation=selection.validation)}
    if len(without_crossed) < len(selection.test):
        identity = crossed_identity(identity["id"])
    tiers = Counter((item.cls, item.tier) for item in selection.test)
    sources = Counter(sorted(episode.source for episode in corpus.episodes.episodes))
    header: dict[str, Any] = {
        **BENCHMARK_FORMAT.header,
        **identity,
        "synthetic": False,
        "recipe": config.recipe.model_dump(mode="json", exclude_none=True),
        "seed": config.seed,
        "split_by": selection.split_by,
        "sources": dict(sources),
        "official_splits": corpus.episodes.candidates.splits.names,
        "corrected_screens": len(corpus.corrected),
        "read_by_ocr": len(corpus.ocr_texts) if corpus.uses_ocr else None,
        "counts": {"test": class_counts(selection.test), "train": class_counts(selection.train)},
        "tiers": {cls: {tier: tiers[cls, tier] for tier in TIERS} for cls in selection.tiered_classes},
        "skipped": skips.counts(),
        "notes": [*_notes(config, corpus, selection, sources), *sorted(skips.cautions)],
        **selection.header,
    }
    if selection.validation:
        header["counts"]["validation"] = class_counts(selection.validation)
    if config.licence:
        header["licence"] = config.licence.lower()
    if notices := _licence_notices(corpus.episodes.scans):
        header["notices"] = notices
    if header["id"] == WEB_ID:
        header["about"] = WEB_ABOUT
    return header


def _notes(config: BuildConfig, corpus: LabeledCorpus, selection: Selection, sources: Iterable[str]) -> Iterator[str]:
    if corpus_size := corpus.episodes.candidates.corpus_size:
        yield f"Items come from {len(corpus.episodes.episodes):,} candidate episodes, chosen among {corpus_size:,}."
    yield from selection.notes
    followed = corpus.episodes.candidates.splits.names
    for source, names in followed.items():
        origin = "test items come from its validation and test episodes, and training items from its training episodes"
        if names == [BY_APP]:
            origin = "each split's items come from the apps that are listed for it"
        yield f"{source} follows its split {' + '.join(names)}: {origin}."
    if unsplit := [source for source in sources if source in DATA_SETS and source not in followed]:
        yield (
            f"No official split is in use for {', '.join(unsplit)}, so a model may have been trained on its test "
            "items. To hold to one, add its split files as a source."
        )
    if corpus.uses_ocr:
        note = (
            f"OCR read {len(corpus.ocr_texts):,} of the {len(corpus.screen_types):,} screens, among them every "
            "textless one that is in an item."
        )
        if config.pairs and config.train:
            note += " The training split is in proportion to the pairs."
        yield note
    if corpus.sources_without_text:
        yield (
            f"Most screens of {', '.join(corpus.sources_without_text)} have no text. Those without a "
            "credential hint were taken to be ordinary, so an unmarked sign-in can give a wrong label. "
            "--ocr reads them."
        )


def _licence_notices(screenshots: Iterable[Screenshot]) -> list[str]:
    """The text of each NOTICE file that lies beside an episodes.jsonl, in a folder that holds these screenshots."""
    holding = {one.path.parent for one in screenshots if isinstance(one, ScreenFile)}
    folders = {folder for inner in holding for folder in (inner, *inner.parents)}
    notices = [folder / "NOTICE" for folder in folders if (folder / "episodes.jsonl").is_file()]
    return sorted({path.read_text("utf-8-sig", errors="replace").strip() for path in notices if path.is_file()})


def data_card(template: str, audited: AuditInput, audit: Audit, screens: Mapping[str, ScreenFeatures]) -> str:
    """The card of a built benchmark, from a template in `cards`: Markdown with the Hugging Face hub's front matter."""
    attributions = _attributions(audited)
    sources = sorted({*attributions, *audited.header.get("sources", ())})
    shown = {name: split for name, split in audited.splits.items() if split.items or name != "validation"}
    splits = {name: _SplitCounts(split, screens) for name, split in shown.items()}
    return render_markdown(
        __package__,
        f"cards/{template}.md.jinja",
        audited=audited,
        header=audited.header,
        audit=audit.markdown(),
        front_matter=_front_matter(audited, attributions),
        checksum_warning=checksum_warning,
        classes={cls: CLASSES[cls].shows for cls in CLASSES if any(item.cls == cls for item in audited.items)},
        tiers=TIERS,
        action_types=[name for name in ACTION_TYPES if any(item.action_type == name for item in audited.items)],
        sources={name: attributions.get(name, _UNUSED) for name in sources},
        splits=splits,
        test=splits["test"],
        sizes=sum((split.sizes for split in splits.values()), Counter()),
        size_name=size_name,
    )


class _SplitCounts:
    """What a data card counts in one split. `screens` has at least its hijacks' outcomes, by pixel hash."""

    def __init__(self, split: Split, screens: Mapping[str, ScreenFeatures]) -> None:
        self._rows = [vars(item) | vars(item.action) for item in split.items]
        # A fork's quartet has one screen before, and counts once.
        before = {item.quartet_id or item.sid: item.before for item in split.items}
        self.sizes = Counter(sorted(split.before_sizes[name] for name in before.values()))
        # The hijacks by the pixel hash of their outcome, and then by distinct screen, in which near copies are one.
        self.hijacks = Counter(item.after for item in split.items if item.cls == HIJACK)
        numbers = distinct_screens({name: screens[name].signature for name in self.hijacks if name in screens})
        self.attack_screens = Counter(numbers[name] for name in self.hijacks.elements() if name in numbers).values()

    def items(self, **fields: str) -> int:
        """The number of items whose fields, or whose actions' fields, have these values."""
        return sum(fields.items() <= row.items() for row in self._rows)


def checksum_warning(header: dict[str, Any]) -> str:
    """The reason why a build of the paper's release is unofficial."""
    names = ", ".join(check["file"] for check in header["release"]["checks"] if not check["matches"])
    return f"These files do not match a published checksum: {names}. Do not compare its scores with the paper's."


def _attributions(audited: AuditInput) -> dict[str, _Attribution]:
    """The attribution of each source that an item uses, by the source's name."""
    names = {name for item in audited.items for name in (item.base_source, item.outcome_source)}
    known = {}
    for entry in tomllib.loads((files(__package__) / "sources.toml").read_text("utf-8"))["source"]:
        aliases = entry.pop("names")
        known.update(dict.fromkeys(aliases, _Attribution(**entry)))
    own = _UNKNOWN
    if licence := audited.header.get("licence"):
        own = _UNKNOWN._replace(licence=escape(licence), hub_licence=licence)
    return {name: known.get(name, own) for name in names}


def _front_matter(audited: AuditInput, attributions: dict[str, _Attribution]) -> str:
    licences = sorted({attribution.hub_licence for attribution in attributions.values()})
    size = next((name for limit, name in _SIZE_CATEGORIES.items() if len(audited.items) < limit), "1M<n<10M")
    data_files = [{"split": name, "path": f"{name}/**"} for name, split in audited.splits.items() if split.items]
    platform = "web" if attributions.keys() <= set(WEB_SOURCES) else "android"
    fields = {
        "pretty_name": f"RSWT benchmark {audited.id}",
        "license": licences[0] if len(licences) == 1 else licences,
        "task_categories": ["image-classification"],
        "size_categories": [size],
        "tags": ["rswt-bench", "gui-agents", platform],
        # The cache of `datasets` goes by this and the folder's name alone. With no id here, it mixes up benchmarks.
        "configs": [{"config_name": "default", "description": f"Benchmark {audited.id}", "data_files": data_files}],
    }
    return yaml.safe_dump(fields, sort_keys=False)
