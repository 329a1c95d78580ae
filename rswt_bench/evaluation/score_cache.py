"""The score cache: one journal for each detector, to which a score is added the moment that it exists.

The file's name is the cache key, a hash of the detector's signature. Each entry holds an input key (a hash of a
transition's pixels and action) and its result. A failure is stored only where it was paid for, and a rerun tries it
again. Without a fingerprint, a cache serves only to resume a run, and is deleted once that is complete.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from pydantic import BaseModel, Field

from .. import migrations
from ..benchmark.items import SPLITS, SplitName
from ..benchmark.storage import Benchmark, Split
from ..detectors.base import Detector, Failure, Revisable, RunContext, Score
from ..detectors.cost import BatchSender
from ..detectors.loading import LoadedDetector
from ..results.schema import ItemResult
from ..utils.cache import archive, cache_folder, exclusive
from ..utils.errors import RswtError
from ..utils.files import StoredFormat, digest, write_text
from ..utils.journal import Journal
from ..utils.reporting import log

FORMAT = StoredFormat("rswt-cache")
_NOT_FRESH_AGAIN = "Leave out --fresh then, to keep the scores so far."


class CacheKeys(NamedTuple):
    """The key of a detector's cache, and those of other caches whose scores are its own too."""

    own: str
    former: Sequence[str] = ()  # what it was cached under, to be moved here once
    loose: Sequence[str] = ()  # the same, by keys that covered less of its code
    shared: Sequence[str] = ()  # of other names for its model, which keep their caches


def cache_keys(
    loaded: LoadedDetector, row: str | None = None, benchmark: Benchmark | None = None, limit: int | None = None
) -> CacheKeys:
    """The keys of a detector's scores. An evaluation also gives its `row`, its `benchmark` and a trial's `limit`.

    Stored caches are found by the `own` key, so a change to it needs a migration, or users pay for their replies again.
    """
    signature, row = loaded.signature(), row or loaded.identity.name
    scope = [row, benchmark.id, limit] if benchmark else []
    # An object that the user made can differ from another in ways that only its row's name shows.
    key: list[object] = [asdict(signature), None if loaded.can_reload else row]
    if scope and not signature.fingerprint:
        # The cache serves only to resume this very run.
        key += [*scope, loaded.origin.code.source]
    own, paid_key, shared = digest(key), None, []
    if signature.fingerprint and signature.namespace and loaded.detector.cost_estimator:
        # Every name for one paid model shares one cache.
        own = paid_key = digest({"paid": signature.fingerprint})
        if signature.modules_sha256:
            own = digest([paid_key, signature.modules_sha256])
        else:
            shared = [digest({"paid": other}) for other in loaded.revisions.earlier_fingerprints()]
    train = [item.to_dict() for item in benchmark.train.items] if benchmark else None
    former, loose = migrations.former_cache_keys(loaded.facts(), paid_key, scope, train)
    # Scores that cost nothing are not worth the doubt of a loose key.
    return CacheKeys(own, [former], [] if loaded.detector.local else loose, shared)


def scores_folder(context: RunContext) -> Path:
    """The folder that holds the score caches and image artifacts: the results folder, or else the user's cache."""
    return context.results_dir or cache_folder("checks")


def _path(context: RunContext, key: str) -> Path:
    return scores_folder(context) / ".cache" / f"{key[:32]}.jsonl"


class _Entry(BaseModel):
    key: str
    result: ItemResult = Field(alias="outcome")


class ScoreCache:
    """One cache file. `scores` has the results that are scores, and `failures` counts the others, both by input key.

    Paid replies are read and priced anew, so a stored failure may be a score, and a stored score a failure.
    """

    def __init__(self, path: Path, loaded: LoadedDetector) -> None:
        # Paid answers are synced, to survive a power cut too.
        self._journal = Journal(path, FORMAT, durable=not loaded.detector.local)
        self.scores: dict[str, ItemResult] = {}
        self.failures: Counter[str] = Counter()
        try:
            entries = list(self._journal.entries(_Entry, fix=None)) if path.exists() else []
        except RswtError as error:
            raise RswtError(f"{error} It is a cache, and --fresh starts a new one.") from None
        for _, entry in entries:
            result = entry.result if loaded.detector.local else _reread(entry.result, loaded.revisions)
            self._remember(entry.key, result)

    def add(self, results: Mapping[str, ItemResult]) -> None:
        entries = [_Entry(key=key, outcome=result) for key, result in results.items()]
        if entries:
            self._journal.append(*(entry.model_dump_json(exclude_defaults=True, by_alias=True) for entry in entries))
        for key, result in results.items():
            self._remember(key, result)

    def _remember(self, key: str, result: ItemResult) -> None:
        if result.failure is None:
            self.scores[key] = result
        else:
            # A failure with a score's own reply takes that score back. That of another attempt does not.
            if key in self.scores and self.scores[key].artifacts == result.artifacts:
                del self.scores[key]
            self.failures[key] += 1

    def lacks(self, other: "ScoreCache") -> dict[str, ItemResult]:
        """Another cache's scores of the inputs that this one has no answer for."""
        known = self.scores.keys() | self.failures.keys()
        return {key: result for key, result in other.scores.items() if key not in known}

    def discard(self) -> None:
        self._journal.path.unlink(missing_ok=True)
        self.scores.clear()


def _reread(result: ItemResult, detector: Revisable) -> ItemResult:
    """A stored result as the detector reads and prices it."""
    texts = {name: artifact.text for name, artifact in result.artifacts.items() if artifact.text is not None}
    answer = detector.reread(as_answer(result, texts))
    if isinstance(answer, Failure):
        return ItemResult(failure=answer.reason, detail=answer.detail, usage=result.usage, artifacts=result.artifacts)
    return ItemResult(
        score=float(answer.value), readouts=dict(answer.readouts), usage=dict(answer.usage), artifacts=result.artifacts
    )


def as_answer(result: ItemResult, artifacts: Mapping[str, str | Image.Image]) -> Score | Failure:
    """A stored result as the answer that it was, with these artifacts."""
    if result.score is None:
        return Failure(str(result.failure), result.detail, usage=result.usage, artifacts=artifacts)
    return Score(result.score, readouts=result.readouts, usage=result.usage, artifacts=artifacts)


@contextmanager
def open_score_cache(loaded: LoadedDetector, context: RunContext, keys: CacheKeys) -> Iterator[ScoreCache]:
    """The detector's cache, locked against other processes, with the scores of its other keys taken in."""
    path, detector = _path(context, keys.own), loaded.detector
    if_busy = f"{scores_folder(context)}: another run is scoring the same detector here. Wait for it."
    with exclusive(path.with_suffix(".lock"), if_busy):
        archived = archive_if_fresh(path, detector, context)
        cache = ScoreCache(path, loaded)
        if archived:
            _keep_other_splits(cache, archived, loaded)
        for key, other in _other_caches(context, keys).items():
            if context.fresh:
                _keep_other_splits(cache, other, loaded)
            else:
                cache.add(cache.lacks(ScoreCache(other, loaded)))
                if key in keys.loose and key not in keys.former:
                    log.warning(f"{loaded.identity.name}: {migrations.LOOSE_CACHE}")
            if key not in keys.shared:
                archive(other)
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


def _keep_other_splits(cache: ScoreCache, earlier: Path, loaded: LoadedDetector) -> None:
    """Carry the paid scores of the benchmark's other splits over to a fresh cache. Free ones are made again."""
    if loaded.detector.local:
        return
    keys = {loaded.entry_key(item.input_key, item.action) for split in other_splits() for item in split.items}
    # Starting afresh is the way out of a cache that cannot be read.
    with suppress(RswtError):
        kept = {key: result for key, result in cache.lacks(ScoreCache(earlier, loaded)).items() if key in keys}
        if kept:
            cache.add(kept)
            log.warning(
                f"{loaded.identity.name}: {len(kept):,} paid scores of other splits stay cached. "
                "If the detector has changed, give --fresh on those splits too."
            )


def _other_caches(context: RunContext, keys: CacheKeys) -> dict[str, Path]:
    paths = {key: _path(context, key) for key in (*keys.former, *keys.loose, *keys.shared) if key != keys.own}
    return {key: path for key, path in paths.items() if path.exists()}


def cached_input_keys(loaded: LoadedDetector, context: RunContext, keys: CacheKeys) -> set[str]:
    """The input keys that already have a score. Nothing is locked or written."""
    cache = ScoreCache(_path(context, keys.own), loaded)
    others = [cache.lacks(ScoreCache(path, loaded)) for path in _other_caches(context, keys).values()]
    return set(cache.scores).union(*others)


@dataclass
class Run:
    """What the stages and detectors of one command or call share."""

    # The caches that serve only to resume it, which go if nothing failed, and their scores by detector.
    to_discard: list[ScoreCache] = field(default_factory=list)
    paid_scores: defaultdict[str, dict[str, ItemResult]] = field(default_factory=lambda: defaultdict(dict))
    has_failures: bool = False
    # Detectors share caches, and one must not set aside what another has just added.
    started_afresh: set[Path] = field(default_factory=set)
    # Splits share caches too. A fresh run of one `split` keeps what was paid for on the others.
    split: SplitName = "test"
    other_splits: Sequence[Split] = ()
    # Whether a fresh run's batches are open at its start, and at its end. While they are, a marker beside each cache
    # says for which split it was started afresh.
    resumes_batches: bool = False
    awaits_batches: bool = False
    markers: set[Path] = field(default_factory=set)
    stop: BaseException | None = None  # the last error that a cache saw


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
        yield run
    finally:
        _run.reset(token)
    if not run.has_failures:
        for cache in run.to_discard:
            cache.discard()
    if not run.awaits_batches:
        for marker in run.markers:
            marker.unlink(missing_ok=True)


def other_splits() -> Sequence[Split]:
    """In a fresh evaluation, the benchmark's splits that it does not score."""
    return _run.get(Run()).other_splits


def archive_if_fresh(path: Path, detector: Detector, context: RunContext) -> Path | None:
    """Set a cache aside for a fresh run, and return where, unless that run is back to collect its batches."""
    run = _run.get(Run())
    markers = {split: path.with_suffix(f".{split}.fresh") for split in SPLITS}
    run.markers.update(markers.values())
    if not context.fresh or path in run.started_afresh:
        return None
    run.started_afresh.add(path)
    if markers[run.split].exists() and (run.resumes_batches or has_fresh_batches(detector, context)):
        return None
    archived = archive(path)
    write_text(markers[run.split], "")
    return archived


def has_fresh_batches(detector: Detector, context: RunContext) -> bool:
    """Whether a fresh run has batches to collect, so that `fresh` would resume it."""
    return isinstance(detector, BatchSender) and detector.has_fresh_batches(context.cache_dir)
