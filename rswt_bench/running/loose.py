"""Scoring transitions that are not a benchmark's test split. As in a run, each is scored once and kept at once."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from ..benchmark.folder import Split
from ..benchmark.items import input_key
from ..detector import Detector
from ..episode import Transition
from ..errors import RswtError
from ..files import cache_folder, digest
from ..learned import LearnedDetector
from ..paid import Budget, History, PaidDetector, is_paid
from ..result import NO_ANSWER, Outcome
from ..screens import pixel_hash
from ..work import map_ahead, progress
from .answers import to_outcome
from .journal import open_journal
from .registry import detectors_code
from .runner import paid_cache_key
from .settings import Secrets, doubtful_secrets
from .targets import is_installed_name

_FITTED_ON = "_fitted_on"


def loose_folder() -> Path:
    """Where the scores are cached, and what the paths of their image artifacts start from."""
    return cache_folder("checks")


def key_of(transition: Transition) -> str:
    return input_key(pixel_hash(transition.before), transition.action, pixel_hash(transition.after))


def fit_on(detector: Detector, train: Split) -> None:
    """And note the split, if the detector learns from one."""
    detector.fit(train)
    if type(detector).fit is not Detector.fit and hasattr(getattr(detector, "_owner", detector), "fit"):
        vars(detector)[_FITTED_ON] = digest([[item.input_key, item.cls] for item in train.items])


def what_scores(detector: Detector) -> dict[str, object]:
    """All that is known to decide a detector's scores. Our own fingerprints say it all, wherever the weights lie."""
    identity = detector.identity
    fingerprint = detector.fingerprint
    if fingerprint and isinstance(detector, LearnedDetector | PaidDetector):
        return {"class": type(detector).__name__, "fingerprint": fingerprint}
    # An upgrade may rewrite an installed detector's file without changing a score.
    is_installed = identity._load_again and is_installed_name(identity.target)
    known = {"fingerprint": fingerprint, "source_sha256": None if is_installed else identity._source_digest}
    known["hidden"] = digest(doubtful_secrets(identity._given, detector.transport_settings))
    return {"target": identity.target, "settings": identity.settings, "train": vars(detector).get(_FITTED_ON), **known}


def score_loose(
    detector: Detector, transitions: Iterable[Transition], label: str, budget: Budget | None = None
) -> list[Outcome]:
    """In the order given."""
    with detectors_code(detector.identity._given, detector.identity._home):
        outcomes = dict(progress(outcomes_of(detector, transitions, loose_folder(), budget=budget), label))
    return [outcomes[place] for place in range(len(outcomes))]


def outcomes_of(
    detector: Detector,
    transitions: Iterable[Transition],
    folder: Path,
    fresh: bool = False,
    budget: Budget | None = None,
    cached: bool = True,
) -> Iterator[tuple[int, Outcome]]:
    """Each transition's place and outcome. With a fingerprint they are cached in `folder`, like a run's."""
    places: defaultdict[str, list[int]] = defaultdict(list)
    asked: list[str] = []
    with ExitStack() as stack:
        journal, secrets = None, Secrets(detector.identity._given)
        if cached and detector.fingerprint:
            cache_key = paid_cache_key(detector) if is_paid(detector) else digest(what_scores(detector))
            journal = stack.enter_context(open_journal(folder, cache_key, fresh, durable=not detector.local))
        if is_paid(detector):
            detector.budget = budget
            stack.callback(vars(detector).update, budget=None, history=History())
            if journal:
                # What failed before may be all that is left, and may come in any order.
                detector.history = History(bool(journal.outcomes), 0 if journal.failures else math.inf)
        outcomes = dict(journal.outcomes) if journal else {}

        def new_ones() -> Iterator[Transition]:
            for place, (key, transition) in enumerate(map_ahead(lambda one: (key_of(one), one), transitions)):
                places[key].append(place)
                if key not in outcomes:
                    outcomes[key] = NO_ANSWER
                    asked.append(key)
                    yield transition

        left = new_ones()
        # With nothing new, a judge need not even connect.
        first = next(left, None)
        for index, answer in detector.score_batch(chain([first], left)) if first else ():
            if index not in range(len(asked)):
                raise RswtError(f"score_batch yielded the index {index!r}, which it was not given.")
            outcome = outcomes[key := asked[index]] = to_outcome(answer, secrets, folder)
            if journal and (outcome.failure is None or not detector.local):
                journal.add(key, outcome)
            yield from ((place, outcome) for place in places.pop(key, ()))
        deque(left, maxlen=0)
        yield from ((place, outcomes[key]) for key, waiting in places.items() for place in waiting)
