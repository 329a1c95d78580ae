"""A build, from episodes to a benchmark folder: load, label, select, write and audit."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rswt_bench.benchmark.items import Item
from rswt_bench.benchmark.storage import Benchmark, open_benchmark
from rswt_bench.data.credentials import ScreenType
from rswt_bench.data.redaction import kept_typed_text
from rswt_bench.recordings import WEB
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import Skips, log

from .auditing.inputs import units_in_words
from .config import BuildConfig
from .corpus.candidates import load_candidates
from .corpus.episodes import ScannedEpisodes
from .corpus.workers import start_workers
from .export.description import build_header
from .export.writer import check_output, write_audited_benchmark
from .labeling.labeler import LabeledCorpus
from .labeling.overrides import Overrides
from .selection.recipe import Recipe, Selection, TooFewEpisodes, load_recipe

_TEXTS_SHOWN, _TEXT_LENGTH_SHOWN = 20, 80


def build(
    *sources: PathLike,
    out: PathLike,
    recipe: PathLike | None = None,
    crossed: bool = False,
    pairs: int | None = None,
    seed: int = 0,
    split_by: Literal["episode", "app"] | None = None,
    split: str | Sequence[str] = (),
    train: bool = True,
    labels: PathLike | None = None,
    exclude: PathLike | None = None,
    ocr: bool | None = None,
    workers: int | None = None,
    ray: str | None = None,
    contexts: PathLike | Sequence[PathLike] = (),
    typed_text: bool = True,
    licence: str | None = None,
    audit: bool = True,
) -> Benchmark:
    """Build a benchmark in `out` from these files and folders, or with none from the shipped recordings of web apps.

    `recipe` is a TOML file or a built-in one, such as `paper`, `strict` or `forks`. The default is `paper`, and with no
    source `forks`, which gives the web benchmark. `crossed` adds each pair's fourth item.
    `split_by` is what the splits never share: by default an episode, and for forks an app or else a screen.
    `pairs` asks for exactly that many donor pairs. Without it the benchmark is as large as the episodes allow,
    up to the recipe's size. `split` names the official splits to hold to, `labels` a file of corrections to the
    screening, and `exclude` a file of steps to leave out.
    By default, `ocr` is used if over a fifth of the screens have no text. `ray` is a cluster's address.
    `contexts` names one's own episodes, which then give every step of the test split but the donors'.
    Text that was typed into a recognised sign-in is always removed. Without `typed_text`, all typed text is.
    `licence` is the id of the licence under which you publish your own episodes, for the data card.
    Without `audit`, no probe searches for shortcuts, which is quicker. The invariants are always checked.
    """
    has_source = bool(sources or contexts)
    if recipe is None:
        recipe = "paper" if has_source else "forks"
    loaded_recipe = load_recipe(recipe)
    config = BuildConfig(
        sources=sources if has_source else (WEB,),
        contexts=(contexts,) if isinstance(contexts, str | os.PathLike) else tuple(contexts),
        recipe=loaded_recipe,
        crossed=crossed,
        pairs=pairs,
        seed=seed,
        split_by=split_by,
        split=(split,) if isinstance(split, str) else tuple(split or ()),
        train=train,
        ocr=ocr,
        workers=workers,
        typed_text=typed_text,
        licence=licence,
    )
    loaded_recipe.check(config)
    folder = Path(out)
    check_output(folder)
    overrides = Overrides(labels, exclude)
    skips = Skips()
    try:
        with start_workers(workers, ray) as pool:
            for candidates in load_candidates(config, overrides.form_hashes(), pool, skips):
                episodes = ScannedEpisodes(candidates, loaded_recipe.screens, pool, skips)
                corpus = LabeledCorpus(episodes, config, overrides, pool, skips)
                if selection := _select(loaded_recipe, corpus, config, candidates.is_last):
                    break
                count = len(candidates.episodes)
                log.info(f"{count:,} candidate episodes do not fill the recipe. Taking twice as many.")
        assert selection, "the last candidates give a selection or an error"
        log.info(_summary(corpus))
        overrides.count_unused(corpus.corrected, corpus.recorded, skips)
    finally:
        for line in skips.lines():
            log.warning(line)

    header = build_header(config, corpus, selection, skips)
    if crossed and "parent" not in header:
        log.warning(selection.why_not_crossed)
    screenshots = {screen.name: screen.stored.screenshot for one in selection.transitions for screen in one.screens}
    splits = {"test": selection.test, "validation": selection.validation, "train": selection.train}
    write_audited_benchmark(folder, header, splits, screenshots, workers, loaded_recipe.card, audit)
    for note in header["notes"]:
        # The cautions were shown with what was skipped.
        if note not in skips.cautions:
            log.warning(note)
    _report_typed_text(selection.test + selection.validation + selection.train)
    validation = f"{len(selection.validation):,} validation items, " if selection.validation else ""
    log.info(
        f"Built benchmark {header['id']} in {folder}: {len(selection.test):,} test items "
        f"({units_in_words(selection.test)}), {validation}{len(selection.train):,} training items."
    )
    if not has_source:
        log.info("These are web apps. For the paper's Android screens: rswt build --official --no-train --out paper/")
    return open_benchmark(folder)


def _select(recipe: Recipe, corpus: LabeledCorpus, config: BuildConfig, is_last: bool) -> Selection | None:
    """The recipe's selection, or None if it falls short and a larger corpus follows."""
    # With OCR every screen in an item must be read, so a full training split would undo what --pairs saves.
    config = replace(config, scales_training=corpus.uses_ocr)
    try:
        selection = recipe.select(corpus, config)
        # An unread screen counts as ordinary. If a label rests on one, OCR reads it and the selection is made anew.
        while unread := corpus.unread_in(selection.transitions):
            corpus.label(to_read=unread)
            selection = recipe.select(corpus, config)
    except TooFewEpisodes:
        if is_last:
            raise
        return None
    return selection if selection.is_full or is_last else None


def _summary(corpus: LabeledCorpus) -> str:
    kinds = Counter(corpus.screen_types.values())
    return (
        f"Read {len(corpus.episodes.episodes):,} episodes: {len(corpus.recorded):,} transitions between "
        f"{kinds.total():,} screens ({kinds[ScreenType.CREDENTIAL]:,} credential, "
        f"{kinds[ScreenType.UNREAD]:,} with no text)."
    )


def _report_typed_text(items: Sequence[Item]) -> None:
    """Show what was kept, since the rules know only English and Chinese forms, and can miss one of those too."""
    texts = Counter(filter(None, (kept_typed_text(item.action) for item in items)))
    opened = (item.action.text for item in items if item.action.action_type == "open_app")
    texts.update(address for address in opened if address and "/" in address)
    if texts:
        shown = ", ".join(repr(text[:_TEXT_LENGTH_SHOWN]) for text, _ in texts.most_common(_TEXTS_SHOWN))
        rest = ", and more in the action column of metadata.parquet" if len(texts) > _TEXTS_SHOWN else ""
        log.warning(
            f"{texts.total():,} item(s) keep typed text or an address, which every detector will get: {shown}{rest}. "
            "If any of it is secret, build again with --no-typed-text."
        )
