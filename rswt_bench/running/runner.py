"""One detector's run over one benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from ..benchmark.folder import Benchmark, Split
from ..benchmark.items import Item
from ..benchmark.key import key_of
from ..detector import Detector
from ..errors import RswtError
from ..exposure import Overlap
from ..files import digest
from ..learned import LearnedDetector, Profile
from ..paid import Budget, History, PaidDetector, is_paid
from ..result import NO_ANSWER, NOT_RUN, BenchmarkRecord, DetectorRecord, Outcome, Result, plain_labels, save_result
from ..work import log, map_ahead, progress
from .answers import to_outcome
from .journal import Journal, open_journal
from .order import items_to_recheck, shuffled_inputs, trial_items
from .profiles import kept_profile
from .registry import detectors_code
from .settings import Secrets, doubtful_secrets, recordable
from .targets import is_installed_name

# As a share of the range of a detector's scores. It allows for rounding in batches of another size.
_RECHECK_TOLERANCE = 1e-4


def paid_cache_key(detector: PaidDetector) -> str:
    return digest({"paid": detector.fingerprint})


class Run:
    """Trouble with the detector ends the run but is not raised: the result says why it `stopped`.

    A run that scores nothing saves nothing, so that an outage cannot displace a good result.
    """

    def __init__(self, detector: Detector, name: str, benchmark: Benchmark, out: Path, limit: int | None) -> None:
        self._detector, self._name, self._benchmark = detector, name, benchmark
        self._given_out, self._out = out, out.absolute()  # a detector may change the working directory
        self._identity, self._limit = detector.identity, limit
        self._secrets = Secrets(self._identity._given)
        self._items = trial_items(benchmark.test.items, limit) if limit else benchmark.test.items
        self._inputs = shuffled_inputs(self._items)
        self._outcomes: dict[str, Outcome] = {}
        self._fingerprint: str | None = None
        self._provenance: dict[str, object] = {}
        self._recheck: Literal["same", "differs"] | None = None
        self._overlap: Overlap | None = None
        self._profile: Profile | None = None
        self._most_rechecked: int | None = None

    def finish(self, fresh: bool, close: bool, budget: Budget | None) -> Result:
        """With `close`, the detector is closed before a second one is made, since two may not fit in memory."""
        stopped = None
        if is_paid(self._detector):
            self._detector.budget = budget
        try:
            with detectors_code(self._identity._given, self._identity._home):
                self._run(fresh, close)
        except RswtError as error:
            stopped = f"{error} Leave out --fresh then, or it starts anew." if fresh and self._outcomes else str(error)
        result = self._result(stopped)
        self._report(result)
        if any(outcome.failure is None for outcome in self._outcomes.values()):
            log.info(f"{self._name}: saved {self._given_out / save_result(result, self._out).name}")
        return result

    def _run(self, fresh: bool, close: bool) -> None:
        detector = self._detector
        try:
            detector.fit(self._benchmark.train)
            self._fingerprint = detector.fingerprint
            if not isinstance(self._fingerprint, str | None):
                self._fingerprint = None
                raise RswtError("Its fingerprint is not text. Make it a string, or a property that gives one.")
            with open_journal(self._out, self._cache_key(), fresh, durable=not detector.local) as journal:
                self._provenance = recordable(detector.provenance) or self._of_its_code()
                if is_paid(detector):
                    detector.keep_work_in(self._out / ".cache", fresh)
                self._score_what_is_left(journal)
                if isinstance(detector, LearnedDetector):
                    self._ask_about_its_model(detector, fresh)
                if close and self._identity._load_again:
                    close = False
                    detector.close()
                if detector.local:
                    self._score_some_again()
                complete = all(outcome.failure is None for outcome in self._outcomes.values())
                if not self._fingerprint and (complete or self._recheck == "differs"):
                    journal.discard()
        finally:
            if is_paid(detector):
                detector.budget, detector.history = None, History()
                detector.keep_work_in(None, False)
            if close:
                detector.close()

    def _of_its_code(self) -> dict[str, object]:
        source = self._identity._source_digest
        return {"source_sha256": source} if source else {}

    def _cache_key(self) -> str:
        if is_paid(self._detector) and self._fingerprint:
            return paid_cache_key(self._detector)
        identity, fingerprint = self._identity, self._fingerprint
        # An installed detector's fingerprint answers for its code, so that an upgrade keeps paid scores.
        vouched = fingerprint and identity._load_again and is_installed_name(identity.target)
        fits = type(self._detector).fit is not Detector.fit
        return digest(
            {
                "target": identity.target,
                "settings": identity.settings,
                "hidden": doubtful_secrets(identity._given, self._detector.transport_settings),
                "fingerprint": fingerprint,
                "source": None if vouched else identity._source_digest,
                "train": digest(list(map(asdict, self._benchmark.train.items))) if fits else None,
                # An object that was made elsewhere can differ from another in ways that only its row's name shows.
                "row": None if identity._load_again else self._name,
                "resumes": None if fingerprint else [self._name, self._benchmark.id, self._limit],
            }
        )

    def _score_what_is_left(self, journal: Journal) -> None:
        self._outcomes = {key: journal.outcomes[key] for key in self._inputs if key in journal.outcomes}
        left = [item for key, item in self._inputs.items() if key not in self._outcomes]
        # An item that always fails must not be what stops every rerun.
        left.sort(key=lambda item: journal.failures[item.input_key])
        if is_paid(self._detector):
            untried = sum(not journal.failures[item.input_key] for item in left)
            self._detector.history = History(bool(journal.outcomes), untried)
        cached = f", {len(self._outcomes):,} cached" if self._outcomes else ""
        log.info(f"{self._name}: {len(left):,} transitions to score{cached}.")
        answered = self._answers(self._detector, left, self._out)
        for item, outcome in progress(answered, self._name, len(left)):
            if outcome.failure is None or not self._detector.local:
                journal.add(item.input_key, outcome)
            self._outcomes[item.input_key] = outcome
        for key in self._inputs:
            self._outcomes.setdefault(key, NO_ANSWER)

    def _ask_about_its_model(self, detector: LearnedDetector, fresh: bool) -> None:
        test, seen = self._benchmark.test, detector.seen
        self._overlap = seen.overlap(test.items) if seen else None
        self._most_rechecked = detector.most_rechecked
        scored = [item for key, item in self._inputs.items() if self._outcomes[key].score is not None]
        if scored and not self._limit:
            self._profile = kept_profile(detector, test.transition(scored[0]), self._out, self._cache_key(), fresh)

    def _answers(self, detector: Detector, items: Sequence[Item], out: Path | None) -> Iterator[tuple[Item, Outcome]]:
        test: Split = self._benchmark.test
        waiting = dict(enumerate(items))
        # A bare generator, so that the detector has no way from its inputs to the items.
        transitions = (transition for transition in map_ahead(test.transition, items))
        for index, answer in detector.score_batch(transitions) if items else ():
            if index not in waiting:
                raise RswtError(f"score_batch yielded the index {index!r} twice, or one that it was not given.")
            yield waiting.pop(index), to_outcome(answer, self._secrets, out)

    def _score_some_again(self) -> None:
        scores = {key: o.score for key in self._inputs if (o := self._outcomes[key]).score is not None}
        if not scores:
            return
        load_again = self._identity._load_again
        second = load_again() if load_again else self._detector
        try:
            if load_again:
                second.fit(self._benchmark.train)
            items = items_to_recheck([self._inputs[key] for key in scores])[: self._most_rechecked]
            again = list(self._answers(second, items, None))
        finally:
            if load_again:
                second.close()
        tolerance = _RECHECK_TOLERANCE * (max(scores.values()) - min(scores.values()))
        gaps = [abs(new.score - scores[item.input_key]) for item, new in again if new.score is not None]
        if gaps:
            self._recheck = "differs" if max(gaps) > tolerance else "same"

    def _result(self, stopped: str | None) -> Result:
        outcomes = {item.sid: self._outcomes.get(item.input_key, NOT_RUN) for item in self._items}
        detector = {
            "name": self._name,
            "target": self._identity.target,
            "kind": str(self._detector.kind),
            "supervised": bool(self._detector.supervised),
            "settings": self._identity.settings,
            "fingerprint": self._fingerprint and self._secrets.hide(self._fingerprint),
            "provenance": self._secrets.hide_within(self._provenance),
        }
        return Result(
            detector=DetectorRecord.model_validate(detector),
            benchmark=BenchmarkRecord.of(key_of(self._benchmark)),
            trial=self._limit is not None,
            recheck=self._recheck,
            stopped=stopped,
            overlap=self._overlap,
            profile=self._profile,
            labels=plain_labels(self._items),
            outcomes=dict(sorted(outcomes.items())),
        )

    def _report(self, result: Result) -> None:
        for reason, count in result.failures.items():
            sid, outcome = next((sid, o) for sid, o in result.outcomes.items() if o.failure == reason)
            if outcome is not NOT_RUN:
                log.warning(f"{self._name}: {count:,} item(s) failed with {reason}, such as {sid}. {outcome.detail}")
        if result.contaminated:
            log.warning(
                f"{self._name}: was trained on {result.overlap}, so its row is marked as contaminated. "
                f"Train it with --exclude {self._benchmark.folder}."
            )
        if self._recheck == "differs":
            log.warning(
                f"{self._name}: some items got other scores when they were run again, so it is not ranked. "
                "A score may depend on its own item only: seed any randomness, and remember no item. "
                "If the detector has changed since its scores were cached, run it with --fresh."
            )
