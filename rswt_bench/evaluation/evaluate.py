"""`evaluate`: scoring a benchmark's split with a detector, rechecking a few items, and saving the result."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..benchmark.answer_key import key_of
from ..benchmark.items import Item, SplitName, split_of
from ..benchmark.storage import (
    Benchmark,
    Split,
    as_benchmark,
    held_out_by_the_paper,
    open_benchmark,
    open_with_screens,
    screen_names,
)
from ..data.episode import Transition
from ..detectors.base import DetectorNotes, InferenceProfile, RunContext
from ..detectors.contamination import Overlap, TrainingRecord, episode_names
from ..detectors.loading import AnyDetector, LoadedDetector
from ..detectors.settings import recordable
from ..results.changes import SCORE_TOLERANCE
from ..results.mistakes import with_heat_maps
from ..results.saving import save_result, was_tuned_on_test
from ..results.schema import (
    NOT_RUN,
    DetectorRecord,
    ItemResult,
    Result,
    benchmark_record,
    full_name,
)
from ..utils.cache import FileCache
from ..utils.errors import RswtError, UsageError
from ..utils.files import PathLike, StoredFormat, digest
from ..utils.parallel import prefetch_map
from ..utils.reporting import log, progress
from .decoded_screens import DecodedScreens
from .score_cache import CacheKeys, RunScope, ScoreCache, cache_keys, has_fresh_batches, one_run, open_score_cache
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
    benchmark, rows, tuning = prepare_rows(named, bench, split, limit, with_stand_ins=True)
    # The path is made absolute because a detector may change the working directory.
    context = RunContext(budget=make_budget(max_cost, rows.values()), results_dir=out.absolute(), fresh=fresh)
    all_paid = all(loaded.detector.cost_estimator for loaded in rows.values())
    results = []
    with one_run() as command, closing(DecodedScreens(benchmark.test)) as screens:
        # A wrong key should show in seconds, and decoding every screen can take a minute.
        screens.verify(items_in_scope(benchmark, limit), decode=not all_paid)
        out.mkdir(parents=True, exist_ok=True)
        command.split, command.other_splits = split, _other_splits(benchmark) if fresh else ()
        command.resumes_batches = fresh and any(_awaits_batches(loaded, context) for loaded in rows.values())
        if command.resumes_batches:
            log.info("Resuming the fresh run whose batches are yet to be collected.")
        for row, loaded in rows.items():
            run = _Run(loaded, RunScope(row, benchmark, limit), context, screens)
            result = with_heat_maps(run.run(close), out)
            if split == "test" and (row in tuning or was_tuned_on_test(result, out)):
                result = result.model_copy(update={"tuned_on_test": True})
            _warn_about(result, benchmark)
            # A run that scored nothing saves nothing, so that an outage cannot displace a good result.
            if result.has_a_score:
                log.info(f"{row}: saved {save_result(result, out)}")
            # Only now, so that a result which could not be saved is not paid for again.
            if run.spent_cache and loaded.detector.local:
                run.spent_cache.discard()
            elif run.spent_cache:
                # If another detector is left incomplete, the whole command will be run again.
                command.to_discard.append(run.spent_cache)
            command.has_failures |= bool(result.failures or result.stopped)
            command.awaits_batches |= _awaits_batches(loaded, context)
            results.append(result)
    paid = [result for result in results if not rows[result.detector.name].detector.local]
    would_start_again = fresh and not command.awaits_batches and any(result.stopped for result in results)
    if would_start_again and any(not result.stopped for result in paid):
        log.warning("Leave out --fresh when you run this again, or the detectors that finished are paid for anew.")
    return results


def _other_splits(scored: Benchmark) -> list[Split]:
    """The splits of the whole benchmark, each without the contexts of the split that is scored."""
    whole, contexts = open_benchmark(scored.folder), {(item.before, item.action) for item in scored.test.items}
    return [
        replace(split, items=tuple(item for item in split.items if (item.before, item.action) not in contexts))
        for split in (whole.test, whole.validation, whole.train)
    ]


def _awaits_batches(loaded: LoadedDetector, context: RunContext) -> bool:
    # A detector that cannot tell reports its error in its own turn, and does not stop the others.
    with suppress(RswtError), loaded.running():
        return has_fresh_batches(loaded.detector, context)
    return False


def prepare_rows(
    named: Sequence[NamedDetector], bench: PathLike, split: SplitName, limit: int | None, with_stand_ins: bool
) -> tuple[Benchmark, dict[str, LoadedDetector], set[str]]:
    """The split, opened as a benchmark, the detector to run on it for each row name, and the rows that are tuning."""
    detectors = [LoadedDetector(one.detector) for one in named]
    if limit is not None and limit < 1:
        raise UsageError("The limit must be 1 or more.")
    benchmark = as_benchmark(bench, split) if isinstance(bench, Benchmark) else open_with_screens(bench, split)
    rows: dict[str, LoadedDetector] = {}
    tuning: set[str] = set()
    first_names: dict[str, str] = {}  # by full name
    for given, asked_for in zip(named, detectors, strict=True):
        loaded = asked_for.for_benchmark(benchmark) if with_stand_ins else asked_for
        # A name that was given is for the detector that was asked for, and not for a stand-in.
        name = given.name if loaded is asked_for else None
        row = (name or "").strip() or loaded.identity.name
        # A detector that was given twice, under two spellings of one name, is run once.
        first_name = first_names.setdefault(full_name(row, loaded.identity.settings), row)
        if given.is_tuning:
            tuning.add(first_name)
        if first_name != row:
            continue
        if not rows.setdefault(row, loaded).is_same_as(loaded):
            raise UsageError(f"Two detectors would have the row name {row!r}. Tell them apart with --name.")
    return benchmark, rows, tuning


def items_in_scope(benchmark: Benchmark, limit: int | None) -> Sequence[Item]:
    """The split's items, or those of a trial."""
    test = benchmark.test
    return [test.items[index] for index in test.kind.trial(limit)] if limit else test.items


def shuffled_inputs(items: Sequence[Item]) -> dict[str, Item]:
    """One item for each distinct input key, in the order of the keys, which tells nothing of the classes."""
    return dict(sorted({item.input_key: item for item in items}.items()))


class _Run:
    """One detector's run over one benchmark. Its attributes collect what is known, so far as the run gets."""

    def __init__(self, loaded: LoadedDetector, scope: RunScope, context: RunContext, screens: DecodedScreens) -> None:
        self._loaded = loaded
        self._scope = scope
        self._context = context
        self._screens = screens
        self._items = items_in_scope(scope.benchmark, scope.limit)
        self._inputs = {self._key(item): item for item in shuffled_inputs(self._items).values()}
        self._results: dict[str, ItemResult] = {}  # by input key
        self._fingerprint: str | None = None
        self._provenance: dict[str, Any] = {}
        self._notes = DetectorNotes()
        self._recheck: Literal["same", "differs"] | None = None
        self._overlap: Overlap | None = None
        self._profile: InferenceProfile | None = None
        self.spent_cache: ScoreCache | None = None  # one that served only to resume this run

    def run(self, close: bool) -> Result:
        """The result. An error in the detector ends the run but is not raised: the result says why it `stopped`."""
        stopped = None
        try:
            with self._loaded.running():
                self._run(close)
        except RswtError as error:
            stopped = str(error)
        return self._result(stopped)

    def _key(self, item: Item) -> str:
        return self._loaded.entry_key(item.input_key, item.action)

    def _run(self, close: bool) -> None:
        loaded, detector, benchmark = self._loaded, self._loaded.detector, self._scope.benchmark
        with ExitStack() as until_closed:
            if close:
                until_closed.callback(detector.close)
            loaded.fit(benchmark.train)
            self._fingerprint = loaded.fingerprint
            keys = cache_keys(loaded, self._scope)
            with open_score_cache(loaded, self._context, keys) as cache:
                self._provenance, self._notes = _provenance(loaded), detector.notes
                # Before scoring, since a run that stops is ranked too, and must be in its track.
                self._overlap = _overlap(loaded, benchmark)
                self._score(cache)
                self._profile = self._inference_profile(keys)
                recheck_limit = detector.max_rechecked_items
                if loaded.can_reload:
                    # Before the recheck makes a second instance, since two may not fit in memory.
                    until_closed.close()
                if detector.local:
                    self._recheck = self._score_again(recheck_limit)
                is_complete = all(result.failure is None for result in self._results.values())
                if not self._fingerprint and (is_complete or self._recheck == "differs"):
                    self.spent_cache = cache

    def _score(self, cache: ScoreCache) -> None:
        self._results = {key: cache.scores[key] for key in self._inputs if key in cache.scores}
        left = [key for key in self._inputs if key not in self._results]
        # Items that failed before go last, so that one which always fails cannot stop every rerun.
        left.sort(key=lambda key: cache.failures[key])
        cached = f", {len(self._results):,} cached" if self._results else ""
        log.info(f"{self._scope.row}: {len(left):,} transitions to score{cached}.")
        self._announce_duration([self._inputs[key] for key in left])
        results = score_transitions(self._loaded, self._transitions(left), self._context, cache)
        for position, result in progress(results, self._scope.row, len(left)):
            self._results[left[position]] = result

    def _announce_duration(self, items: Sequence[Item]) -> None:
        contexts = {(item.before, item.action) for item in items}
        seconds = self._loaded.detector.estimate_seconds(len(screen_names(items)), len(contexts))
        if seconds is None:
            return
        message = f"{self._scope.row}: that takes about {_duration(seconds)} here. A stopped run goes on where it was."
        if seconds > _LONG_RUN_SECONDS and len(self._items) > _TRIAL_ITEMS:
            message += f" For a quick trial, give --limit {_TRIAL_ITEMS}."
        log.info(message)

    def _transitions(self, keys: Sequence[str]) -> Iterator[tuple[str, Transition]]:
        def load(key: str) -> tuple[str, Transition]:
            return key, self._screens.transition(self._inputs[key])

        # Screens are decoded beforehand, except in a run of paid detectors alone.
        return prefetch_map(load, keys) if self._loaded.detector.cost_estimator else map(load, keys)

    def _scores(self) -> dict[str, float]:
        """The scores by input key, in the order that the inputs were shuffled into."""
        return {key: score for key in self._inputs if (score := self._results[key].score) is not None}

    def _inference_profile(self, keys: CacheKeys) -> InferenceProfile | None:
        """The cost of one decision. It is cached for each kind of machine, so that a rerun writes the same result."""
        profiler, scores = self._loaded.detector.inference_profiler, self._scores()
        if not profiler or not scores or self._scope.limit or not self._context.cache_dir:
            return None
        cache = FileCache(self._context.cache_dir)
        names = [digest([key, profiler.hardware, PROFILE_FORMAT.version])[:32] for key in (keys.own, *keys.former)]
        for name in names:
            cached = cache.get(name, lambda path: InferenceProfile.model_validate_json(path.read_bytes()))
            if cached and not self._context.fresh:
                return cached
        first_item = self._inputs[next(iter(scores))]
        profile = profiler.profile(self._screens.transition(first_item))
        cache.put_json(names[0], PROFILE_FORMAT, profile.model_dump())
        return profile

    def _score_again(self, limit: int | None) -> Literal["same", "differs"] | None:
        """Whether a second instance gives a few items the same scores. It catches randomness and memory."""
        if not (scores := self._scores()):
            return None
        keys = [self._key(item) for item in _items_to_recheck([self._inputs[key] for key in scores])[:limit]]
        second = self._loaded.reloaded()
        with closing(second.detector) if self._loaded.can_reload else nullcontext():
            if self._loaded.can_reload:
                second.fit(self._scope.benchmark.train)
            context = RunContext(budget=self._context.budget, results_dir=self._context.results_dir)
            again = list(score_transitions(second, self._transitions(keys), context, cache=None, save_images=False))
        gaps = [abs(result.score - scores[keys[position]]) for position, result in again if result.score is not None]
        if not gaps:
            return None
        tolerance = SCORE_TOLERANCE * (max(scores.values()) - min(scores.values()))
        return "differs" if max(gaps) > tolerance else "same"

    def _result(self, stopped: str | None) -> Result:
        loaded = self._loaded
        detector = DetectorRecord(
            name=self._scope.row,
            target=loaded.identity.target,
            kind=str(loaded.detector.kind),
            supervised=bool(loaded.detector.supervised),
            settings=dict(loaded.identity.settings),
            fingerprint=self._fingerprint and loaded.secrets.hide(self._fingerprint),
            provenance=loaded.secrets.hide_within(self._provenance),
            notes=self._notes,
        )
        by_sid = {item.sid: self._results.get(self._key(item), NOT_RUN) for item in self._items}
        return Result(
            detector=detector,
            benchmark=benchmark_record(key_of(self._scope.benchmark)),
            trial=self._scope.limit is not None,
            recheck=self._recheck,
            stopped=stopped,
            overlap=self._overlap,
            profile=self._profile,
            labels=tuple(self._items),
            outcomes=dict(sorted(by_sid.items())),
        )


def _overlap(loaded: LoadedDetector, benchmark: Benchmark) -> Overlap | None:
    """How much of the scored split the detector was trained on, if that is known."""
    items, record = benchmark.test.items, loaded.detector.training_record
    if split_of(benchmark.id) == "train":
        if not record and loaded.training:
            record = TrainingRecord.of(episode_names(items), [item.input_key for item in items])
        return record.overlap(items) if record else None
    if not record:
        return None
    train, held_out = benchmark.train.items, held_out_by_the_paper(benchmark)
    apps = {item.base_app for item in items if item.base_app}
    # The paper's split is by episode, which does not show where it was built without its training items.
    is_split_by_app = not held_out and apps.isdisjoint(item.base_app for item in train)
    return record.overlap(items, train, held_out, unseen_apps=apps if is_split_by_app else ())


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

    repeats = last_repeats(lambda item: (item.before, item.action)) + last_repeats(lambda item: item.after)
    return list(dict.fromkeys([*shown[-1:], *repeats, *shown[:2]]))


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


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
