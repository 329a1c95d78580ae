"""The score cache: one JSON Lines file for each detector, to which a score is added the moment that it exists.

The file's name is the cache key, a hash of everything that can change an answer. Its first line gives the format.
Each other line holds an input key (a hash of a transition's pixels and action) and its result. A failure is stored only
where it was paid for, and a rerun tries it again. A line that a kill cut short is ignored.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from ..benchmark.storage import Benchmark
from ..detectors.base import Detector, Failure, RunContext, Score, overrides
from ..detectors.cost import BatchSender
from ..detectors.legacy import legacy_signatures
from ..detectors.loading import UNNAMED_PARTIAL, LoadedDetector, training_digests
from ..results.schema import ItemResult
from ..utils.cache import archive, archiving_once, cache_folder, exclusive
from ..utils.errors import RswtError
from ..utils.files import StoredFormat, digest, naming_errors, parse_json, write_text
from ..utils.reporting import log

FORMAT = StoredFormat("rswt-cache")
_NOT_FRESH_AGAIN = "Leave out --fresh then, to keep the scores so far."


class RunScope(NamedTuple):
    """The evaluation that scores are for: its row name, its benchmark, and the limit of a trial."""

    row: str
    benchmark: Benchmark
    limit: int | None


def cache_key(loaded: LoadedDetector, scope: RunScope | None = None) -> str:
    """A hash of everything that can change the detector's answers. `scope` is None outside an evaluation.

    Stored caches are found by this hash, so a change here makes users pay for their replies again.
    """
    key = _key_without_modules(loaded, scope)
    return digest([key, loaded.modules_digest]) if loaded.modules_digest else key


def _key_without_modules(loaded: LoadedDetector, scope: RunScope | None, legacy: bool = False) -> str:
    detector, identity, fingerprint = loaded.detector, loaded.identity, loaded.fingerprint
    if fingerprint and detector.fingerprint_namespace and detector.cost_estimator:
        # Every name for one paid model shares one cache.
        return _paid_key(fingerprint)
    training = loaded.training
    if scope and overrides(detector, "fit"):
        training = training_digests(scope.benchmark.train)
    row = scope.row if scope else identity.name
    if identity.target == UNNAMED_PARTIAL and row == identity.name:
        # Earlier releases gave all such rows this name. The settings tell them apart.
        row = UNNAMED_PARTIAL
    return digest(
        {
            "target": identity.target,
            "settings": identity.settings,
            "hidden": loaded.hidden_settings,
            "fingerprint": fingerprint,
            # An installed detector's fingerprint answers for its code, so that an upgrade keeps paid scores.
            "source": None if fingerprint and loaded.is_installed else loaded.source_digest(legacy),
            "train": training.of_rows if training else None,
            # An object that the user made can differ from another in ways that only its row's name shows.
            "row": None if loaded.can_reload else row,
            # With no fingerprint, the cache serves only to resume the same run.
            "resumes": [row, scope.benchmark.id, scope.limit] if scope and not fingerprint else None,
        }
    )


def scores_folder(context: RunContext) -> Path:
    """The folder that holds the score caches and image artifacts: the results folder, or else the user's cache."""
    return context.results_dir or cache_folder("checks")


class _Entry(BaseModel):
    key: str
    outcome: ItemResult


class ScoreCache:
    """One cache file. `scores` has the results that are scores, and `failures` counts the others, both by input key."""

    def __init__(self, path: Path, durable: bool = False) -> None:
        self._path = path
        self._durable = durable
        self.scores: dict[str, ItemResult] = {}
        self.failures: Counter[str] = Counter()
        self._failed: list[tuple[str, ItemResult]] = []
        if not path.exists():
            write_text(path, json.dumps(FORMAT.header))
        header, *lines = path.read_bytes().split(b"\n")
        FORMAT.check(parse_json(header.decode(errors="replace"), f"{path} (a cache; --fresh starts a new one)"), path)
        for line in lines:
            with suppress(ValidationError):
                entry = _Entry.model_validate_json(line)
                self._remember(entry.key, entry.outcome)

    def add(self, key: str, result: ItemResult) -> None:
        # The newline comes first, so that it ends a line that was cut short.
        line = "\n" + _Entry(key=key, outcome=result).model_dump_json(exclude_defaults=True)
        with naming_errors(self._path), self._path.open("ab") as stream:
            stream.write(line.encode())
            if self._durable:
                stream.flush()
                os.fsync(stream.fileno())
        self._remember(key, result)

    def reread(self, detector: Detector, may_write: bool = True) -> None:
        """Let the detector read its cached replies anew.

        A score that turns into a failure stays in `scores`, so that this run reports it. The next one asks again.
        """
        for key, result in self.usable(detector).items():
            revised = _reread(result, detector)
            if may_write and revised.failure:
                self.add(key, revised)
            self.scores[key] = revised

    def usable(self, detector: Detector) -> dict[str, ItemResult]:
        """The scores, and those that the detector now reads from replies that failed then."""
        revised = ((key, _reread(result, detector)) for key, result in self._failed if key not in self.scores)
        return {key: result for key, result in revised if result.failure is None} | self.scores

    def restart(self) -> None:
        """Set the file aside, and go on with an empty one."""
        archive(self._path)
        write_text(self._path, json.dumps(FORMAT.header))
        self.scores.clear()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _remember(self, key: str, result: ItemResult) -> None:
        if result.failure is None:
            self.scores[key] = result
        else:
            self.scores.pop(key, None)
            self._failed.append((key, result))
            self.failures[key] += 1


def _reread(result: ItemResult, detector: Detector) -> ItemResult:
    texts = {name: artifact.text for name, artifact in result.artifacts.items() if artifact.text is not None}
    stored: Score | Failure = Failure(str(result.failure), result.detail, usage=result.usage, artifacts=texts)
    if result.score is not None:
        stored = Score(result.score, readouts=result.readouts, usage=result.usage, artifacts=texts)
    answer = detector._reread(stored)
    kept: dict[str, Any] = {"usage": answer.usage, "artifacts": result.artifacts}
    if isinstance(answer, Failure):
        return ItemResult(failure=answer.reason, detail=answer.detail, **kept)
    return ItemResult(score=float(answer.value), readouts=dict(answer.readouts), **kept)


@dataclass
class Run:
    """What the stages of one command or call share.

    `to_discard` has the caches that serve only to resume it, and `paid_scores` their scores, by detector.
    `resumes_batches` and `awaits_batches` say whether a fresh run's batches are open at its start and at its end. While
    they are, a file among `markers` says that its cache was started afresh. `stop` is the last error that a cache saw.
    """

    to_discard: list[ScoreCache] = field(default_factory=list)
    paid_scores: defaultdict[str, dict[str, ItemResult]] = field(default_factory=lambda: defaultdict(dict))
    has_failures: bool = False
    markers: set[Path] = field(default_factory=set)
    resumes_batches: bool = False
    awaits_batches: bool = False
    stop: BaseException | None = None


_run: ContextVar[Run] = ContextVar("run")


@contextmanager
def one_run() -> Iterator[Run]:
    """A block whose stages of scoring start afresh once, and are resumed together. The outermost block counts."""
    if outer := _run.get(None):
        yield outer
        return
    run = Run()
    token = _run.set(run)
    try:
        with archiving_once():
            yield run
    finally:
        _run.reset(token)
    if not run.has_failures:
        for cache in run.to_discard:
            cache.discard()
    if not run.awaits_batches:
        for marker in run.markers:
            marker.unlink(missing_ok=True)


def archive_if_fresh(path: Path, detector: Detector, context: RunContext) -> None:
    """Set a cache aside for a fresh run, unless that run did so earlier, and is now back to collect its batches."""
    run, marker = _run.get(Run()), path.with_suffix(".fresh")
    run.markers.add(marker)
    if not context.fresh:
        return
    if not marker.exists() or not (run.resumes_batches or has_fresh_batches(detector, context)):
        archive(path)
        write_text(marker, "")


@contextmanager
def open_score_cache(
    loaded: LoadedDetector, context: RunContext, scope: RunScope | None = None, resumes: str | None = None
) -> Iterator[ScoreCache]:
    """The detector's cache, locked against other processes. Paid answers are synced, to survive a power cut too.

    Outside an evaluation, `resumes` tells one run of a detector with no fingerprint from its other runs.
    """
    folder, detector = scores_folder(context), loaded.detector
    key = cache_key(loaded, scope)
    path = _path(folder, digest([key, loaded.signature(), resumes]) if resumes else key)
    with exclusive(path.with_suffix(".lock"), f"{folder}: another run is scoring the same detector here. Wait for it."):
        archive_if_fresh(path, detector, context)
        cache = ScoreCache(path, durable=not detector.local)
        for key in _legacy_keys(loaded, scope):
            if (legacy := _path(folder, key)) != path and legacy.exists():
                if not context.fresh:
                    _migrate(legacy, cache, loaded)
                archive(legacy)
        for key, result in ({} if context.fresh else _earlier_scores(folder, loaded)).items():
            if key not in cache.scores and key not in cache.failures:
                cache.add(key, result)
        if overrides(detector, "_reread"):
            cache.reread(detector)
        try:
            yield cache
        except (KeyboardInterrupt, RswtError) as error:
            run, awaits_batches = _run.get(Run()), has_fresh_batches(detector, context)
            run.awaits_batches |= awaits_batches
            # A cascade's judge has a cache of its own, and that one knows best.
            is_new, run.stop = error is not run.stop, error
            if is_new and context.fresh and cache.scores and not awaits_batches:
                if isinstance(error, RswtError):
                    run.stop = type(error)(f"{error} {_NOT_FRESH_AGAIN}")
                    raise run.stop from None
                log.warning(f"Run it again to go on. {_NOT_FRESH_AGAIN}")
            raise


def has_fresh_batches(detector: Detector, context: RunContext) -> bool:
    """Whether a fresh run has batches to collect, so that `fresh` would resume it."""
    return isinstance(detector, BatchSender) and detector.has_fresh_batches(context.cache_dir)


def cached_input_keys(loaded: LoadedDetector, context: RunContext, scope: RunScope) -> set[str]:
    """The input keys that already have a score. Nothing is locked or written."""
    path = _path(scores_folder(context), cache_key(loaded, scope))
    earlier = set(_earlier_scores(scores_folder(context), loaded))
    for legacy in (_path(scores_folder(context), key) for key in _legacy_keys(loaded, scope)):
        if legacy != path and legacy.exists():
            earlier.update(ScoreCache(legacy).usable(loaded.detector))
    if not path.exists():
        return earlier
    cache = ScoreCache(path)
    cache.reread(loaded.detector, may_write=False)
    return earlier.difference(cache.failures).union(cache.scores)


def _paid_key(fingerprint: str) -> str:
    return digest({"paid": fingerprint})


def _earlier_scores(folder: Path, loaded: LoadedDetector) -> dict[str, ItemResult]:
    paths = [_path(folder, _paid_key(fingerprint)) for fingerprint in loaded.detector._earlier_fingerprints]
    caches = [ScoreCache(path) for path in paths if path.exists()]
    return {key: result for cache in caches for key, result in cache.usable(loaded.detector).items()}


def _path(folder: Path, key: str) -> Path:
    return folder / ".cache" / f"{key[:32]}.jsonl"


def _legacy_keys(loaded: LoadedDetector, scope: RunScope | None) -> list[str]:
    """The keys under which earlier releases kept answers that were paid for. A local detector simply scores again."""
    if loaded.detector.local:
        return []
    if scope:
        return [_key_without_modules(loaded, scope), _key_without_modules(loaded, scope, legacy=True)]
    return [_key_without_modules(loaded, scope), *map(digest, legacy_signatures(loaded))]


def _migrate(legacy: Path, cache: ScoreCache, loaded: LoadedDetector) -> None:
    for key, result in ScoreCache(legacy).usable(loaded.detector).items():
        if key not in cache.scores:
            cache.add(key, result)
    log.warning(
        f"{loaded.identity.name}: using the scores that an earlier release cached, which could miss a change to the "
        "detector's code. If the code has changed since then, change the detector's fingerprint or use --fresh."
    )
