"""From episodes to a benchmark folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from rswt_bench.benchmark import items as crossing
from rswt_bench.benchmark.storage import FORMAT, FORMAT_VERSION, Benchmark, content_id, crossed_identity, open_benchmark
from rswt_bench.data.episode import Screenshot
from rswt_bench.sources.official_splits import OfficialSplits, SplitLists
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import PathLike
from rswt_bench.utils.reporting import Skips, log

from .choice import Chooser
from .corpus import needs_ocr, screen_corpus
from .corrections import Corrections, read_corrections
from .exclusions import read_exclusions
from .header import Outcome
from .held_out import TooFew
from .ocr.transcripts import Transcripts
from .output import check_output, write_benchmark
from .recipe import load_recipe
from .recording import record
from .sample import sample_episodes
from .scan.pictures import Scans, scan_drawings, scan_files
from .scan.survey import Candidates, Survey
from .scan.workers import Workers, start_workers

# Steps to load for each item of the recipe.
_CANDIDATES_AN_ITEM = 3


def build(
    *sources: PathLike,
    out: PathLike,
    recipe: PathLike = "paper",
    crossed: bool = False,
    pairs: int | None = None,
    seed: int = 0,
    split_by: Literal["episode", "app"] = "episode",
    split: str | Sequence[str] = (),
    train: bool = True,
    labels: PathLike | None = None,
    exclude: PathLike | None = None,
    ocr: bool | None = None,
    workers: int | None = None,
    ray: str | None = None,
    contexts: PathLike | Sequence[PathLike] = (),
) -> Benchmark:
    """Build a benchmark in `out` from these files and folders, or from the synthetic sample if there are none.

    `recipe` is `paper`, `strict` or a TOML file. `crossed` adds each pair's fourth item to any of them.
    `pairs` asks for exactly that many donor pairs. Without it the benchmark is as large as the episodes allow,
    up to the recipe's size. `split` names the official splits to hold to, `labels` a file of corrections to the
    screening, and `exclude` a file of steps to leave out.
    By default, `ocr` is used if over a fifth of the screens have no text. `ray` is a cluster's address.
    `contexts` names one's own episodes, which then give every step of the test split but the donors'.
    """
    if split_by not in ("episode", "app"):
        raise UsageError(f"split_by is {split_by!r}. Choose episode or app.")
    if any(number is not None and number < 1 for number in (pairs, workers)):
        raise UsageError("The numbers of pairs and of workers must be 1 or more.")
    rules, folder, skips = load_recipe(recipe), Path(out), Skips()
    split_names = [split] if isinstance(split, str) else split
    own_sources = [contexts] if isinstance(contexts, str | os.PathLike) else list(contexts)
    synthetic = not sources and not own_sources
    if own_sources and rules.matching:
        raise UsageError("A matching recipe needs each donor's own app around it, so it does not go with --contexts.")
    check_output(folder)
    corrections = read_corrections(Path(labels)) if labels is not None else Corrections()
    exclusions = read_exclusions(None if exclude is None else Path(exclude))
    chooser = Chooser(rules, pairs, seed, split_by == "app", train, corrections, exclusions, None, skips)

    try:
        with start_workers(workers, ray) as pool:
            steps = round(_CANDIDATES_AN_ITEM * rules.items * max(1, (pairs or 0) / rules.test.pairs))

            def survey(given: Sequence[PathLike], names: Sequence[str]) -> Iterator[Candidates]:
                return Survey(given, names, corrections.form_sketches, pool, skips).candidates(steps)

            if synthetic:
                offers = iter([Candidates(sample_episodes(seed), SplitLists().choose(split_names, {}, skips))])
            elif own_sources:
                own = next(survey(own_sources, () if sources else split_names))
                others = survey(sources, split_names) if sources else [Candidates([], OfficialSplits(), own.drawn_from)]
                offers = (offer.beside(own) for offer in others)
            else:
                offers = survey(sources, split_names)
            scan = partial(scan_drawings if synthetic else scan_files, skips=skips, workers=pool)
            outcome = _first_to_fill(offers, partial(_choose, chooser=chooser, scan=scan, ocr=ocr, workers=pool))
        log.info(outcome.summary())
        for name in corrections.kinds.keys() - outcome.choice.corpus.screens.keys():
            skips.add("label of a screen that is not among those read", corrections.places[name])
        for place in exclusions.not_among(outcome.choice.corpus.moves):
            skips.add("excluded step that is not among those read", place)
    finally:
        for line in skips.lines():
            log.warning(line)

    test, training = outcome.choice.test, outcome.choice.train
    splits = {"test": test.items(), "train": training.items("train-")}
    identity = {"id": content_id(splits["test"], splits["train"], synthetic)}
    if (crossed or rules.crossed) and not test.hijacks:
        log.warning("With no donor there is nothing to cross.")
    elif crossed or rules.crossed:
        splits["test"], identity = crossing.crossed(splits["test"]), crossed_identity(identity["id"])
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **identity,
        "synthetic": synthetic,
        "recipe": rules.model_dump(mode="json", exclude_none=True),
        "seed": seed,
        "split_by": split_by,
    } | (fields := outcome.fields(splits))
    screens = (screen for move in (*test.moves(), *training.moves()) for screen in (move.before, move.after))
    screenshots = {screen.name: screen.screenshot for screen in screens}
    write_benchmark(folder, header, splits, screenshots, workers)

    for note in fields["notes"]:
        log.warning(note)
    log.info(
        f"Built {'synthetic ' if synthetic else ''}benchmark {header['id']} in {folder}: "
        f"{len(splits['test']):,} test items ({len(test.hijacks)} pairs), {len(splits['train']):,} training items."
    )
    return open_benchmark(folder)


def _first_to_fill(offers: Iterator[Candidates], choose: Callable[[Candidates], Outcome]) -> Outcome:
    """The outcome for the first candidates that fill the recipe, or else for the last."""
    while not (candidates := next(offers)).is_last:
        with suppress(TooFew):
            if not (outcome := choose(candidates)).choice.limit:
                return outcome
            del outcome
        log.info(f"{len(candidates.episodes):,} candidate episodes do not fill the recipe. Taking twice as many.")
    return choose(candidates)


def _choose(
    candidates: Candidates,
    chooser: Chooser,
    scan: Callable[[list[Screenshot]], Scans],
    ocr: bool | None,
    workers: Workers,
) -> Outcome:
    recording = record(candidates.episodes, candidates.splits, scan, chooser.recipe.screens)
    chooser = replace(chooser, leads_to_sign_in=candidates.leads_to_sign_in)
    if candidates.own is not None:
        # By their screenshots, since an id may be another source's too.
        own = {step.screenshot for episode in candidates.own for step in episode.steps}
        names = (episode.episode_id for episode in recording.episodes if {s.screenshot for s in episode.steps} <= own)
        chooser = replace(chooser, own_episodes=frozenset(names))
    if not (needs_ocr(recording) if ocr is None else ocr):
        choice = chooser.choose(screen_corpus(recording, chooser.corrections, None))
        return Outcome(candidates, recording, chooser, choice, None)
    if chooser.pairs:
        chooser = replace(chooser, recipe=chooser.recipe.with_training_for(chooser.pairs))
    transcripts = Transcripts(workers)
    log.info("Reading screens with OCR, the likeliest forms first. --pairs N makes this shorter.")
    choice = chooser.choose_with_ocr(recording, transcripts)
    return Outcome(candidates, recording, chooser, choice, len(transcripts.texts))
