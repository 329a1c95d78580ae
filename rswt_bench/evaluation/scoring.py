"""Scoring transitions, as `evaluate`, `Monitor`, `stress` and cascades all do.

In order: making a detector ready, the one scoring loop, that loop for transitions that are no benchmark's items,
`check` for a single transition, and the checking of a detector's answers.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..benchmark.items import input_key
from ..benchmark.storage import open_with_screens
from ..data.action import Action
from ..data.action_input import AnyAction, as_action
from ..data.credentials import ScreenType
from ..data.episode import Transition
from ..data.images import AnyScreen, UnusableScreen, as_screen, opened, pixel_hash, save_png
from ..data.redaction import without_quoted_text, without_secrets, without_typed_text
from ..detectors.base import CacheHistory, Failure, RunContext, Score
from ..detectors.cost import Budget
from ..detectors.identity import are_alike, canaries
from ..detectors.loading import AnyDetector, LoadedDetector
from ..detectors.settings import Secrets
from ..results.schema import NO_ANSWER, Artifact, ItemResult
from ..utils.errors import RswtError, UsageError
from ..utils.files import PathLike, digest
from ..utils.parallel import prefetch_map
from ..utils.reporting import log, progress_bar
from .score_cache import CacheKeys, ScoreCache, as_answer, cache_keys, one_run, open_score_cache, scores_folder


def load_and_fit(detector: AnyDetector, bench: PathLike | None) -> LoadedDetector:
    """The detector, fitted on the training split of `bench` if one is given."""
    loaded = LoadedDetector(detector)
    if bench is not None:
        train = open_with_screens(bench).train
        with loaded.running():
            loaded.fit(train)
    return loaded


def make_budget(max_cost: float | None, detectors: Iterable[LoadedDetector]) -> Budget | None:
    """A budget of `max_cost` US dollars, or None for no limit. Every detector must be able to keep to it."""
    if max_cost is None:
        return None
    if not 0 <= max_cost < math.inf:
        raise UsageError("The most to spend must be a number of US dollars, such as 5 or 0.25.")
    for loaded in detectors:
        if estimator := loaded.detector.cost_estimator:
            estimator.check_price()
        elif not loaded.detector.local:
            raise UsageError(
                f"{loaded.identity.name} cannot tell what a call will cost, so no budget can be kept. "
                "Use --limit instead."
            )
    return Budget(max_cost)


def score_transitions(
    loaded: LoadedDetector,
    transitions: Iterable[tuple[str, Transition]],
    context: RunContext,
    cache: ScoreCache | None,
    save_images: bool = True,
) -> Iterator[tuple[int, ItemResult]]:
    """Yield the position and result of every transition, each given with its input key, as they finish.

    The detector is asked once for each key that has no score in `cache`. An answer is in the cache before it is
    yielded. Transitions are read only as the detector takes them, so they need not fit in memory.
    """
    finished = dict(cache.scores) if cache else {}
    history = CacheHistory(has_scores=bool(finished))
    positions: defaultdict[str, list[int]] = defaultdict(list)  # by key, those that have not been yielded
    asked: dict[str, int] = {}  # each key's index in the detector's batch
    unanswered: dict[int, tuple[str, Action]] = {}

    def new_transitions() -> Iterator[Transition]:
        for position, (key, transition) in enumerate(transitions):
            positions[key].append(position)
            if key in finished or key in asked:
                continue
            index = asked[key] = len(asked)
            unanswered[index] = key, transition.action
            if cache and cache.failures[key]:
                history.retries.add(index)
            yield transition

    batch = new_transitions()
    image_folder = scores_folder(context) if save_images else None
    # With nothing new to score, a judge need not even connect.
    if first := next(batch, None):
        with loaded.in_context(replace(context, history=history)):
            for index, answer in loaded.detector.score_batch(chain([first], batch)):
                if index not in unanswered:
                    raise RswtError(f"score_batch yielded the index {index!r} twice, or one that it was not given.")
                key, action = unanswered.pop(index)
                result = to_item_result(answer, loaded.secrets, image_folder)
                if not context.results_dir:
                    # A benchmark's actions are redacted when it is built, but those of recorded steps are not.
                    result = without_text_of(action, result)
                finished[key] = result
                if cache and (result.failure is None or not loaded.detector.local):
                    cache.add({key: result})
                for position in positions.pop(key):
                    yield position, result
    # The detector may have stopped reading early.
    deque(batch, maxlen=0)
    for key, waiting in positions.items():
        for position in waiting:
            yield position, finished.get(key, NO_ANSWER)


def score_uncached(loaded: LoadedDetector, transitions: Iterable[Transition]) -> list[float | None]:
    """A few transitions' scores, in order. Nothing is read from the score cache, or stored."""
    keyed = ((str(position), transition) for position, transition in enumerate(transitions))
    results = dict(score_transitions(loaded, keyed, RunContext(), cache=None, save_images=False))
    return [results[position].score for position in range(len(results))]


def score_all(
    loaded: LoadedDetector, transitions: Iterable[Transition], label: str, context: RunContext
) -> list[ItemResult]:
    """The results of transitions that are no benchmark's items, in order, with a progress bar that shows `label`."""
    return score_each(((loaded, transition) for transition in transitions), label, context)


def score_each(
    transitions: Iterable[tuple[LoadedDetector, Transition]], label: str, context: RunContext, save_images: bool = True
) -> list[ItemResult]:
    """`score_all` where each transition comes with its detector. Those of one detector should come in a row."""
    results: dict[int, ItemResult] = {}
    with one_run(), progress_bar(label, total=None) as bar:
        for loaded, own in groupby(transitions, itemgetter(0)):
            start, batch = len(results), map(itemgetter(1), own)
            with loaded.running():
                if loaded.detector.local or loaded.fingerprint:
                    stream = score_stream(loaded, batch, context, save_images=save_images)
                else:
                    stream = _score_resumably(loaded, batch, context)
                for position, result in stream:
                    results[start + position] = result
                    bar.update()
    return [results[position] for position in range(len(results))]


def score_stream(
    loaded: LoadedDetector,
    transitions: Iterable[Transition],
    context: RunContext,
    use_cache: bool = True,
    save_images: bool = True,
) -> Iterator[tuple[int, ItemResult]]:
    """Such transitions' results, each with its position as it finishes. Caching them needs a fingerprint.

    A cached result always has its images, since a later run may show them.
    """
    if not (use_cache and loaded.fingerprint):
        yield from score_transitions(loaded, _with_keys(loaded, transitions), context, None, save_images)
        return
    with open_score_cache(loaded, context, cache_keys(loaded)) as cache:
        # No recheck follows here, and a user may change a detector's weights but forget its fingerprint.
        if loaded.detector.local and not loaded.is_installed:
            _empty_if_changed(cache, loaded)
        yield from score_transitions(loaded, _with_keys(loaded, transitions), context, cache)


def _empty_if_changed(cache: ScoreCache, loaded: LoadedDetector) -> None:
    """Empty a cache unless it holds the detector's scores on the canaries, but for rounding."""
    now = {f"canary-{number}": score for number, score in enumerate(score_uncached(loaded, canaries()))}
    then = [cache.scores.get(key, NO_ANSWER).score for key in now]
    if are_alike(then, list(now.values())):
        return
    if now.keys() & cache.scores.keys():
        log.warning(f"{loaded.identity.name} gives other scores than those in its cache, so it scores all anew.")
    cache.discard()
    cache.add({key: ItemResult(score=score) for key, score in now.items() if score is not None})


def _score_resumably(
    loaded: LoadedDetector, transitions: Iterable[Transition], context: RunContext
) -> Iterator[tuple[int, ItemResult]]:
    """`score_stream` for a paid detector with no fingerprint, whose scores are kept only until the run is complete.

    The run is known by its first transition, so that a run on other transitions neither takes its scores nor waits.
    """
    keyed = _with_keys(loaded, transitions)
    if not (first := next(keyed, None)):
        return
    own_key = cache_keys(loaded).own
    keys = CacheKeys(digest([own_key, first[0]]))
    with one_run() as run, open_score_cache(loaded, context, keys) as cache:
        if cache.scores:
            log.info(f"{loaded.identity.name}: {len(cache.scores):,} scores are cached until this run is complete.")
        run.to_discard.append(cache)
        paid = run.paid_scores[own_key]
        cache.scores |= paid
        for position, result in score_transitions(loaded, chain([first], keyed), context, cache):
            run.has_failures |= result.failure is not None
            yield position, result
        paid |= cache.scores


def _with_keys(loaded: LoadedDetector, transitions: Iterable[Transition]) -> Iterator[tuple[str, Transition]]:
    def with_key(transition: Transition) -> tuple[str, Transition]:
        before, action, after = transition
        return loaded.entry_key(input_key(pixel_hash(before), action, pixel_hash(after)), action), transition

    return prefetch_map(with_key, transitions)


def check(
    detector: AnyDetector,
    before: AnyScreen,
    action: AnyAction,
    after: AnyScreen,
    *,
    bench: PathLike | None = None,
    max_cost: float | None = None,
) -> Score:
    """Score one transition, or raise RswtError with the reason why that failed. The score is not cached.

    A detector that must be fitted, such as `lgwm-mini`, learns from the training split of `bench`.
    `max_cost` is the most that this call may spend, in US dollars.
    """
    screen = as_screen(before)
    taken, outcome = as_action(action, screen.size), as_screen(after)
    loaded = load_and_fit(detector, bench or None)
    if not loaded.detector.local:
        [redacted] = without_secrets([("", ScreenType.UNREAD, taken, ScreenType.UNREAD)])
        if redacted != taken:
            log.warning(f"The action's text may hold a secret, so {loaded.identity.name} gets it redacted.")
        taken = redacted
    context = RunContext(budget=make_budget(max_cost, [loaded]))
    close = closing(loaded.detector) if isinstance(detector, str) else nullcontext()
    with loaded.running(), close, loaded.in_context(context):
        answer = loaded.detector.score(screen, taken, outcome)
    result = to_item_result(answer, loaded.secrets)
    if result.score is None:
        raise RswtError(f"{loaded.identity.name} failed with {result.failure}. {result.detail}")
    artifacts = answer.artifacts if isinstance(answer, Score) else {}
    return Score(result.score, readouts=result.readouts, usage=result.usage, artifacts=artifacts)


def to_item_result(answer: Any, secrets: Secrets, image_folder: Path | None = None) -> ItemResult:
    """A detector's answer as it is stored. Anything but a finite number becomes a named failure.

    Image artifacts are saved below `image_folder`, and left out if there is none.
    """
    if not isinstance(answer, Score | Failure):
        answer = Score(answer)
    if isinstance(answer, Score) and isinstance(answer.value, np.ndarray) and answer.value.size == 1:
        answer = replace(answer, value=answer.value.item())
    usage = {str(key): float(value) for key, value in answer.usage.items() if _is_finite(value)}
    artifacts = {}
    for name, artifact in answer.artifacts.items():
        if not isinstance(artifact, Image.Image):
            artifacts[str(name)] = Artifact(text=secrets.hide(str(artifact)))
        elif image_folder:
            file = f"artifacts/{pixel_hash(artifact)}.png"
            if not (image_folder / file).exists():
                save_png(artifact, image_folder / file)
            artifacts[str(name)] = Artifact(file=file)
    if isinstance(answer, Failure):
        reason = secrets.hide(str(answer.reason)) or "failed"
        return ItemResult(failure=reason, detail=secrets.hide(str(answer.detail)), usage=usage, artifacts=artifacts)
    for name, value in (("score", answer.value), *answer.readouts.items()):
        if not _is_finite(value):
            detail = f"The {name} was {secrets.hide(repr(value))[:80]}, not a finite number."
            return ItemResult(failure="not_a_number", detail=detail, usage=usage, artifacts=artifacts)
    readouts = {str(name): float(value) for name, value in answer.readouts.items()}
    return ItemResult(score=float(answer.value), readouts=readouts, usage=usage, artifacts=artifacts)


def _is_finite(value: Any) -> bool:
    """Whether it is a finite number. NumPy's and PyTorch's scalars count, and text does not."""
    try:
        return math.isfinite(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False


def without_text_of(action: Action, result: ItemResult) -> ItemResult:
    """The result without the action's typed text, which a detector's messages may quote."""
    if without_typed_text(action) == action:
        return result
    artifacts = {
        name: Artifact(text=without_quoted_text(artifact.text, action)) if artifact.text else artifact
        for name, artifact in result.artifacts.items()
    }
    return result.model_copy(update={"detail": without_quoted_text(result.detail, action), "artifacts": artifacts})


def to_answer(result: ItemResult, image_folder: Path) -> Score | Failure:
    """The inverse of `to_item_result`. An image whose file is gone is left out."""
    artifacts: dict[str, str | Image.Image] = {}
    for name, artifact in result.artifacts.items():
        if artifact.text is not None:
            artifacts[name] = artifact.text
        elif artifact.file:
            with suppress(UnusableScreen), opened(image_folder / artifact.file, artifact.file) as image:
                artifacts[name] = image.copy()
    return as_answer(result, artifacts)
