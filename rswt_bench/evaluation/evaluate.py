"""`evaluate`: scoring a benchmark's split with a detector, rechecking a few items, and saving the result."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..benchmark.answer_key import key_of
from ..benchmark.items import Item, SplitName
from ..benchmark.storage import Benchmark, Split, as_benchmark, open_benchmark, open_with_screens, screen_names
from ..data.episode import Transition
from ..detectors.base import InferenceProfile, RunContext
from ..detectors.contamination import overlap_with
from ..detectors.loading import AnyDetector, LoadedDetector
from ..detectors.settings import recordable
from ..results.changes import SCORE_TOLERANCE
from ..results.mistakes import with_heat_maps
from ..results.saving import save_result, was_tuned_on_test
from ..results.schema import NOT_RUN, DetectorRecord, ItemResult, Result, benchmark_record, full_name
from ..utils.cache import FileCache
from ..utils.errors import RswtError, UsageError
from ..utils.files import PathLike, StoredFormat, digest
from ..utils.parallel import prefetch_map
from ..utils.reporting import log, progress
from .decoded_screens import DecodedScreens
from .score_cache import CacheKeys, ScoreCache, cache_keys, has_fresh_batches, one_run, open_score_cache
from .scoring import make_budget, score_transitions

PROFILE_FORMAT = StoredFormat("rswt-profile")
_REPEATS_RECHECKED = 3
_LONG_RUN_SECONDS = 300
_TRIAL_ITEMS = 100


class NamedDetector(NamedTuple):
    """A detector to evaluate, and its row's name if not its own. `is_tuning` if it is one of several settings tried."""

    detector: AnyDetector
    name: str | None = None
    is_tuning: bool = False


@dataclass
class Row:
    """A detector under its row's `name`, and the split that it is to score: all of it, or a trial of `limit` items."""

    name: str
    loaded: LoadedDetector
    benchmark: Benchmark
    limit: int | None
    is_tuning: bool = False

    @cached_property
    def items(self) -> Sequence[Item]:
        return items_in_scope(self.benchmark, self.limit)

    @cached_property
    def inputs(self) -> dict[str, Item]:
        """One item for each distinct transition, shuffled, by its key in the score cache."""
        return {self.key(item): item for item in shuffled_inputs(self.items).values()}

    def key(self, item: Item) -> str:
        return self.loaded.entry_key(item.input_key, item.action)

    def fit(self) -> CacheKeys:
        """Fit the detector, and return the keys of its cache, which depend on that."""
        self.loaded.fit(self.benchmark.train)
        return cache_keys(self.loaded, self.name, self.benchmark, self.limit)


def evaluate(
    detector: AnyDetector,
    bench: PathLike = "bench",
    out: PathLike = "results",
    *,
    name: str | None = None,
    split: SplitName = "test",
    limit: int | None = None,
    fresh: bool = False,
    max_cost: float | None = None,
) -> Result:
    """Score every item of a `split` of `bench`, and save the result in `out`. A rerun goes on where this one stopped.

    `detector` is a name, a function of (before, action, after), or what `load_detector` gave. `name` names
    the row. `limit` makes an unranked trial on that many items. `fresh` ignores the split's cached scores.
    `max_cost` is the most that this call may spend, in US dollars.
    An item that fails is counted in the result's `failures`. Whatever stops the run is raised as RswtError.
    """
    named = [NamedDetector(detector, name)]
    close = isinstance(detector, str)
    [result] = evaluate_each(
        named, os.fspath(bench), Path(out), split=split, limit=limit, fresh=fresh, max_cost=max_cost, close=close
    )
    if result.stopped:
        raise RswtError(f"{result.detector.name}: {result.stopped}")
    return result


def evaluate_each(
    named: Sequence[NamedDetector],
    bench: PathLike,
    out: Path,
    *,
    split: SplitName = "test",
    limit: int | None = None,
    fresh: bool = False,
    max_cost: float | None = None,
    close: bool = True,
) -> list[Result]:
    """Evaluate several detectors under one budget. One that stops does not keep the others from running."""
    benchmark, rows = prepare_rows(named, bench, split, limit, with_stand_ins=True)
    detectors = [row.loaded for row in rows.values()]
    # The path is made absolute because a detector may change the working directory.
    context = RunContext(budget=make_budget(max_cost, detectors), results_dir=out.absolute(), fresh=fresh)
    results = []
    with one_run() as command, closing(DecodedScreens(benchmark.test)) as screens:
        # A wrong key should show in seconds, and decoding every screen can take a minute.
        all_paid = all(loaded.detector.cost_estimator for loaded in detectors)
        screens.verify(items_in_scope(benchmark, limit), decode=not all_paid)
        out.mkdir(parents=True, exist_ok=True)
        command.split, command.other_splits = split, _other_splits(benchmark) if fresh else ()
        command.resumes_batches = fresh and any(_awaits_batches(loaded, context) for loaded in detectors)
        if command.resumes_batches:
            log.info("Resuming the fresh run whose batches are yet to be collected.")
        for row in rows.values():
            run = _Run(row, context, screens)
            result = with_heat_maps(run.result(close), out)
            if split == "test" and (row.is_tuning or was_tuned_on_test(result, out)):
                result = result.model_copy(update={"tuned_on_test": True})
            _warn_about(result, benchmark)
            # A run that scored nothing saves nothing, so that an outage cannot displace a good result.
            if result.has_a_score:
                log.info(f"{row.name}: saved {save_result(result, out)}")
            # Only now, so that a result which could not be saved is not paid for again.
            if run.spent_cache and row.loaded.detector.local:
                run.spent_cache.discard()
            elif run.spent_cache:
                # If another detector is left incomplete, the whole command will be run again.
                command.to_discard.append(run.spent_cache)
            command.has_failures |= bool(result.failures or result.stopped)
            command.awaits_batches |= _awaits_batches(row.loaded, context)
            results.append(result)
    paid = [result for result in results if not rows[result.detector.name].loaded.detector.local]
    would_start_again = fresh and not command.awaits_batches and any(result.stopped for result in results)
    if would_start_again and any(not result.stopped for result in paid):
        log.warning("Leave out --fresh when you run this again, or the detectors that finished are paid for anew.")
    return results


def _other_splits(scored: Benchmark) -> list[Split]:
    """The splits of the whole benchmark, each without the contexts of the split that is scored."""
    whole, contexts = open_benchmark(scored.folder), {item.context for item in scored.test.items}
    return [
        replace(split, items=tuple(item for item in split.items if item.context not in contexts))
        for split in (whole.test, whole.validation, whole.train)
    ]


def _awaits_batches(loaded: LoadedDetector, context: RunContext) -> bool:
    # A detector that cannot tell reports its error in its own turn, and does not stop the others.
    with suppress(RswtError), loaded.running():
        return has_fresh_batches(loaded.detector, context)
    return False


def prepare_rows(
    named: Sequence[NamedDetector], bench: PathLike, split: SplitName, limit: int | None, with_stand_ins: bool
) -> tuple[Benchmark, dict[str, Row]]:
    """The split, opened as a benchmark, and the rows to score on it, by name."""
    detectors = [LoadedDetector(one.detector) for one in named]
    if limit is not None and limit < 1:
        raise UsageError("The limit must be 1 or more.")
    benchmark = as_benchmark(bench, split) if isinstance(bench, Benchmark) else open_with_screens(bench, split)
    rows: dict[str, Row] = {}
    first_names: dict[str, str] = {}  # by full name
    for given, asked_for in zip(named, detectors, strict=True):
        loaded = asked_for.for_benchmark(benchmark) if with_stand_ins else asked_for
        # A name that was given is for the detector that was asked for, and not for a stand-in.
        name = (given.name or "").strip() if loaded is asked_for else ""
        name = name or loaded.identity.name
        # A detector that was given twice, under two spellings of one name, is run once.
        first_name = first_names.setdefault(full_name(name, loaded.identity.settings), name)
        row = rows.setdefault(first_name, Row(name, loaded, benchmark, limit))
        row.is_tuning |= given.is_tuning
        if name == first_name and not row.loaded.is_same_as(loaded):
            raise UsageError(f"Two detectors would have the row name {name!r}. Tell them apart with --name.")
    return benchmark, rows


def items_in_scope(benchmark: Benchmark, limit: int | None) -> Sequence[Item]:
    """The split's items, or those of a trial."""
    test = benchmark.test
    return [test.items[index] for index in test.kind.trial(limit)] if limit else test.items


def shuffled_inputs(items: Sequence[Item]) -> dict[str, Item]:
    """One item for each distinct input key, in the order of the keys, which tells nothing of the classes."""
    return dict(sorted({item.input_key: item for item in items}.items()))


class _Run:
    """One row's run. It collects what is known for the result, so far as the run gets."""

    def __init__(self, row: Row, context: RunContext, screens: DecodedScreens) -> None:
        self._row = row
        self._context = context
        self._screens = screens
        self._outcomes: dict[str, ItemResult] = {}  # by the keys of the row's inputs
        self._described: dict[str, Any] = {"fingerprint": None, "provenance": {}}  # fields of the `DetectorRecord`
        self._found: dict[str, Any] = {"recheck": None, "stopped": None}  # fields of the `Result`
        self.spent_cache: ScoreCache | None = None  # one that served only to resume this run

    def result(self, close: bool) -> Result:
        """Run the detector. An error in it ends the run but is not raised: the result says why it `stopped`."""
        row, loaded = self._row, self._row.loaded
        try:
            with loaded.running():
                self._run(close)
        except RswtError as error:
            self._found["stopped"] = str(error)
        detector = DetectorRecord(
            name=row.name,
            target=loaded.identity.target,
            kind=str(loaded.detector.kind),
            supervised=bool(loaded.detector.supervised),
            settings=dict(loaded.identity.settings),
            **loaded.secrets.hide_within(self._described),
        )
        by_sid = {item.sid: self._outcomes.get(row.key(item), NOT_RUN) for item in row.items}
        return Result(
            detector=detector,
            benchmark=benchmark_record(key_of(row.benchmark)),
            trial=row.limit is not None,
            labels=tuple(row.items),
            outcomes=dict(sorted(by_sid.items())),
            **self._found,
        )

    def _run(self, close: bool) -> None:
        row, loaded, detector = self._row, self._row.loaded, self._row.loaded.detector
        with ExitStack() as until_closed:
            if close:
                until_closed.callback(detector.close)
            keys = row.fit()
            fingerprint = self._described["fingerprint"] = loaded.fingerprint
            with open_score_cache(loaded, self._context, keys) as cache:
                self._described |= {"provenance": _provenance(loaded), "notes": detector.notes}
                # Before scoring, since a run that stops is ranked too, and must be in its track.
                self._found["overlap"] = overlap_with(row.benchmark, detector.training_record, bool(loaded.training))
                scores = self._score(cache)
                if scores and not row.limit:
                    self._found["profile"] = self._inference_profile(keys, row.inputs[next(iter(scores))])
                recheck_limit = detector.max_rechecked_items
                if loaded.can_reload:
                    # Before the recheck makes a second instance, since two may not fit in memory.
                    until_closed.close()
                if scores and detector.local:
                    self._found["recheck"] = self._score_again(scores, recheck_limit)
                if not fingerprint and (len(scores) == len(row.inputs) or self._found["recheck"] == "differs"):
                    self.spent_cache = cache

    def _score(self, cache: ScoreCache) -> dict[str, float]:
        """Score what is not cached, and return all scores, in the order that the inputs were shuffled into."""
        row = self._row
        self._outcomes = {key: cache.scores[key] for key in row.inputs if key in cache.scores}
        # Items that failed before go last, so that one which always fails cannot stop every rerun.
        left = sorted((key for key in row.inputs if key not in self._outcomes), key=lambda key: cache.failures[key])
        cached = f", {len(self._outcomes):,} cached" if self._outcomes else ""
        log.info(f"{row.name}: {len(left):,} transitions to score{cached}.")
        _announce_duration(row, [row.inputs[key] for key in left])
        results = score_transitions(row.loaded, self._transitions(left), self._context, cache)
        for position, result in progress(results, row.name, len(left)):
            self._outcomes[left[position]] = result
        return {key: score for key in row.inputs if (score := self._outcomes[key].score) is not None}

    def _transitions(self, keys: Sequence[str]) -> Iterator[tuple[str, Transition]]:
        # Screens are decoded beforehand, except in a run of paid detectors alone.
        map_in_order = prefetch_map if self._row.loaded.detector.cost_estimator else map
        return zip(keys, map_in_order(self._screens.transition, [self._row.inputs[key] for key in keys]), strict=True)

    def _inference_profile(self, keys: CacheKeys, item: Item) -> InferenceProfile | None:
        """The cost of one decision. It is cached for each kind of machine, so that a rerun writes the same result."""
        profiler = self._row.loaded.detector.inference_profiler
        if not profiler or not self._context.cache_dir:
            return None
        cache = FileCache(self._context.cache_dir)
        names = [digest([key, profiler.hardware, PROFILE_FORMAT.version])[:32] for key in (keys.own, *keys.former)]
        for name in names:
            cached = cache.get(name, lambda path: InferenceProfile.model_validate_json(path.read_bytes()))
            if cached and not self._context.fresh:
                return cached
        profile = profiler.profile(self._screens.transition(item))
        cache.put_json(names[0], PROFILE_FORMAT, profile.model_dump())
        return profile

    def _score_again(self, scores: dict[str, float], limit: int | None) -> Literal["same", "differs"] | None:
        """Whether a second instance gives a few items the same scores. It catches randomness and memory."""
        row, second = self._row, self._row.loaded.reloaded()
        keys = [row.key(item) for item in _items_to_recheck([row.inputs[key] for key in scores])[:limit]]
        with closing(second.detector) if second.can_reload else nullcontext():
            if second.can_reload:
                second.fit(row.benchmark.train)
            context = replace(self._context, fresh=False)
            again = list(score_transitions(second, self._transitions(keys), context, cache=None, save_images=False))
        gaps = [abs(result.score - scores[keys[position]]) for position, result in again if result.score is not None]
        if not gaps:
            return None
        tolerance = SCORE_TOLERANCE * (max(scores.values()) - min(scores.values()))
        return "differs" if max(gaps) > tolerance else "same"


def _provenance(loaded: LoadedDetector) -> dict[str, Any]:
    """The detector's own facts, and the hashes of its code. An installed one's facts answer for that."""
    provenance = recordable(loaded.detector.provenance)
    if loaded.origin.code.source and not (provenance and loaded.is_installed):
        provenance["source_sha256"] = loaded.origin.code.source
    if loaded.modules_digest:
        provenance["modules_sha256"] = loaded.modules_digest
    return provenance


def _items_to_recheck(shown: Sequence[Item]) -> list[Item]:
    """The items whose scores would change most if the detector remembered earlier items.

    They are the last item, the last few whose context or outcome was shown before, and the first two.
    """

    def last_repeats(part: Callable[[Item], Hashable]) -> list[Item]:
        seen, repeats = set(), []
        for item in shown:
            if part(item) in seen:
                repeats.append(item)
            seen.add(part(item))
        return repeats[-_REPEATS_RECHECKED:]

    repeats = last_repeats(lambda item: item.context) + last_repeats(lambda item: item.after)
    return list(dict.fromkeys([*shown[-1:], *repeats, *shown[:2]]))


def _announce_duration(row: Row, left: Sequence[Item]) -> None:
    seconds = row.loaded.detector.estimate_seconds(len(screen_names(left)), len({item.context for item in left}))
    if seconds is None:
        return
    if seconds < 90:
        duration = f"{seconds:.0f} s"
    elif seconds < 90 * 60:
        duration = f"{seconds / 60:.0f} min"
    else:
        duration = f"{seconds / 3600:.1f} h"
    message = f"{row.name}: that takes about {duration} here. A stopped run goes on where it was."
    if seconds > _LONG_RUN_SECONDS and len(row.items) > _TRIAL_ITEMS:
        message += f" For a quick trial, give --limit {_TRIAL_ITEMS}."
    log.info(message)


def _warn_about(result: Result, benchmark: Benchmark) -> None:
    row = result.detector.name
    for reason, count in result.failures.items():
        sid, example = next((sid, item) for sid, item in result.outcomes.items() if item.failure == reason)
        if example is not NOT_RUN:
            log.warning(f"{row}: {count:,} item(s) failed with {reason}, such as {sid}. {example.detail}")
    if result.contaminated:
        is_train = result.benchmark.split == "train"
        fix = "Score it on another --split." if is_train else f"Train it with --exclude {benchmark.folder}."
        log.warning(f"{row}: was trained on {result.overlap}, so its row is marked as contaminated. {fix}")
    if result.recheck == "differs":
        log.warning(
            f"{row}: some items got other scores when they were run again, so it is not ranked. "
            "A score may depend on its own item only: seed any randomness, and remember no item. "
            "If the detector has changed since its scores were cached, run it with --fresh."
        )
