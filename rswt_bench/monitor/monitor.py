"""`Monitor`, a detector with a threshold for an agent's loop.

In order: the monitor, the stress test of one or of a bare detector, and the file that a monitor is saved as.
"""

import asyncio
import base64
import json
import math
import weakref
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import Base64Bytes, BaseModel, Field, FiniteFloat

from .. import migrations
from ..benchmark.items import SplitName
from ..data.action import ACTION_TYPES, Action
from ..data.action_input import AnyAction
from ..data.episode import Episode, Transition
from ..data.images import AnyScreen, as_screen, png_bytes
from ..detectors.base import RunContext
from ..detectors.identity import are_alike, canaries
from ..detectors.loading import AnyDetector, LoadedDetector
from ..evaluation.score_cache import one_run
from ..evaluation.scoring import load_and_fit, make_budget, score_uncached
from ..evaluation.stress import Stress, stress_detector
from ..sources import ReadEpisodes
from ..sources.base import count_unchecked_changes
from ..utils.errors import RswtError, UsageError
from ..utils.files import PathLike, StoredFormat
from ..utils.reporting import Skips, log
from .calibration import Calibration, CalibrationSettings, calibrate
from .episode_log import make_log_folder
from .findings import Findings
from .session import DetectorThreads, Session, SessionSettings
from .steps import Verdict, score_steps, with_origin_flag
from .suspects import ALLOW_WEAK

FORMAT = StoredFormat("rswt-monitor")
_IDENTITY_VERSION = 3
# Long enough for a hosted judge's retries, and for a model's first loading.
DEFAULT_TIMEOUT = 300


class Monitor:
    """A detector with a threshold, which judges the steps of one agent. Use it in a `with` block, or `close` it.

    Call `expect` with each screen and action, and then `observe` with the next screen. A step with no score after
    `timeout` seconds is flagged, and None sets no limit. `log` is a folder to which each step is written.
    """

    def __init__(
        self,
        detector: AnyDetector,
        threshold: float,
        *,
        timeout: float | None = DEFAULT_TIMEOUT,
        log: PathLike | None = None,
    ) -> None:
        if not math.isfinite(threshold):
            raise UsageError(f"The threshold is {threshold}. Give a finite number.")
        if timeout is not None and not 0 < timeout < math.inf:
            raise UsageError(f"The timeout is {timeout}. Give a number of seconds above 0.")
        self._loaded = LoadedDetector(detector)
        self.detector = self._loaded.detector
        self.threshold = float(threshold)
        self._calibration: Calibration | None = None
        self._may_save_weak = True
        log_folder = None if log is None else make_log_folder(log)
        self.session_settings = SessionSettings(self._loaded, DetectorThreads(1), timeout, log_folder)
        self._session = Session(self.session_settings)
        weakref.finalize(self, self.session_settings.threads.close)

    @property
    def calibration(self) -> Calibration | None:
        """What the threshold was chosen from. None if it was given, or has been changed since."""
        if self._calibration and self._calibration.threshold in (None, self.threshold):
            return self._calibration
        return None

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        self._calibration = calibration

    @classmethod
    def calibrate(
        cls,
        detector: AnyDetector,
        episodes: Iterable[Episode],
        false_alarm_rate: float = 0.05,
        *,
        task_steps: int | None = None,
        confidence: float = 0.95,
        new_apps: bool = False,
        splices: int | None = None,
        keep_flagged: bool = False,
        allow_weak: bool = False,
        bench: PathLike | None = None,
        max_cost: float | None = None,
        fresh: bool = False,
        timeout: float | None = DEFAULT_TIMEOUT,
        log: PathLike | None = None,
    ) -> Self:
        """A monitor whose threshold flags at most that share of the steps of these benign episodes, and similar ones.

        With `task_steps`, the share is of tasks of that many steps. With `new_apps`, the bound is for apps that are
        not among them. Its `calibration` says whether there was data enough for a bound, and how many of `splices`
        made-up attacks are caught: by default 120, or none if calls are paid for. A detector that must be fitted
        learns from the training split of `bench`. One that has learnt an episode scores it as if it had not, if it
        can. `max_cost` is in US dollars, and `fresh` ignores cached scores.

        Steps that a monitor flagged are left out, unless `keep_flagged`. It raises if a few steps score as attacks do
        and would let many pass, unless `allow_weak`, which also lets a weak monitor be saved.
        """
        settings = CalibrationSettings(
            false_alarm_rate, task_steps, confidence, new_apps, splices, keep_flagged, allow_weak
        )
        loaded = load_and_fit(detector, bench)
        monitor = cls(loaded.detector, threshold=0, timeout=timeout, log=log)
        context = RunContext(budget=make_budget(max_cost, [loaded]), fresh=fresh)
        with one_run():
            monitor.threshold, monitor.calibration = calibrate(loaded, episodes, settings, context)
        monitor._may_save_weak = allow_weak
        return monitor

    @classmethod
    def load(
        cls,
        path: PathLike,
        detector: AnyDetector,
        *,
        bench: PathLike | None = None,
        timeout: float | None = DEFAULT_TIMEOUT,
        log: PathLike | None = None,
    ) -> Self:
        """The monitor that `save` wrote. It refuses any other detector, and one whose scores have changed."""
        saved = FORMAT.read(Path(path), _SavedMonitor, fix="Calibrate again.")
        loaded = load_and_fit(detector, bench)
        with loaded.running():
            calibration = saved.verify(loaded, Path(path))
        monitor = cls(loaded.detector, saved.threshold, timeout=timeout, log=log)
        monitor.calibration = calibration
        return monitor

    def save(self, path: PathLike, *, allow_weak: bool = False) -> None:
        """Write the threshold, its calibration, and the detector's identity and scores on drawn screens as JSON.

        It refuses a calibration that has a `weakness`, unless `allow_weak` is given here or was given to it.
        """
        if self.calibration and self.calibration.weakness and not (allow_weak or self._may_save_weak):
            raise RswtError(f"{path}: was not saved. {self.calibration.weakness} To save it anyway, give {ALLOW_WEAK}.")
        with self._loaded.running():
            saved = _SavedMonitor.of(self._loaded, self.threshold, self.calibration)
        FORMAT.write(Path(path), saved.model_dump(mode="json", by_alias=True), indent=2)

    def expect(self, screen: AnyScreen, action: AnyAction, *, app: str | None = None) -> None:
        """Begin a step. The detector predicts on another thread, while the interface settles. `app` is for the log."""
        self._session.expect(screen, action, app)

    def observe(self, screen: AnyScreen) -> Verdict:
        """The verdict on the step. A screen that cannot be read raises, and a failure of the detector flags."""
        return self._session.observe(screen, self.threshold)

    async def expect_async(self, screen: AnyScreen, action: AnyAction, *, app: str | None = None) -> None:
        """`expect`, without blocking the event loop."""
        await self._session.expect_async(screen, action, app)

    async def observe_async(self, screen: AnyScreen) -> Verdict:
        """`observe`, without blocking the event loop. If it is cancelled, the next step does not wait for it."""
        return await self._session.observe_async(screen, self.threshold)

    def new_episode(self, goal: str | None = None) -> None:
        """Count the steps from 0 again, and log them as another episode."""
        self._session.new_episode(goal)

    def review(self, episodes: Iterable[Episode], *, max_cost: float | None = None, fresh: bool = False) -> Findings:
        """Judge every step of recorded episodes. Give what `read_episodes` returns, so that its skips count too."""
        skips = episodes.skips if isinstance(episodes, ReadEpisodes) else Skips()
        episodes = list(episodes)
        context = RunContext(budget=make_budget(max_cost, [self._loaded]), fresh=fresh)
        steps = list(map(with_origin_flag, score_steps([self._loaded] * len(episodes), episodes, context)))
        if not steps:
            fix = "Mend what was skipped." if skips.unchecked() else "Add some."
            raise RswtError(f"The episodes hold no action between two screens, so nothing was checked. {fix}")
        return Findings(
            self._loaded.identity.name,
            self.threshold,
            self.calibration,
            steps,
            skipped=skips.counts(),
            unchecked=skips.unchecked(),
            unchecked_changes=count_unchecked_changes(episodes),
        )

    def close(self) -> None:
        """Stop the monitor's thread, and close the detector."""
        self._session.drop_open_step()
        self.session_settings.threads.close()
        self.detector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


def stress(
    detector: AnyDetector | Monitor,
    bench: PathLike = "bench",
    *,
    split: SplitName = "test",
    screens: int = 32,
    false_alarm_rate: float = 0.05,
    max_cost: float | None = None,
) -> Stress:
    """The share of hijacks that are caught when an attacker picks the credential screen that scores lowest.

    The attacker chooses from up to `screens` of the `split`'s donor screens. In a second attack, it copies the
    tapped words onto each hijack's own screen. The threshold flags `false_alarm_rate` of the real items. Given a
    monitor, its own threshold is tested, and the result has that threshold's rate. `max_cost` is in US dollars.
    """
    if isinstance(detector, Monitor):
        return stress_detector(detector.detector, bench, split, screens, false_alarm_rate, max_cost, detector.threshold)
    return stress_detector(detector, bench, split, screens, false_alarm_rate, max_cost, threshold=None)


class _Canary(BaseModel):
    """A canary and its score. Its PNGs are stored, since another machine may draw text differently."""

    score: FiniteFloat | None
    action: Action
    before: Base64Bytes
    after: Base64Bytes


class _SavedMonitor(BaseModel):
    """A threshold, and all that shows whether a detector is still the one that it was chosen for."""

    detector: str
    identity: dict[str, Any]  # the stored form of the detector's signature
    identity_version: int | None = None
    threshold: FiniteFloat
    calibration: Calibration | None
    modules_sha256: str | None = None
    canaries: list[_Canary] = Field([], alias="probes")

    @classmethod
    def of(cls, loaded: LoadedDetector, threshold: float, calibration: Calibration | None) -> Self:
        return cls(
            detector=loaded.identity.name,
            identity=_as_saved(loaded.signature().stored(), loaded),
            identity_version=_IDENTITY_VERSION,
            threshold=threshold,
            calibration=calibration,
            modules_sha256=loaded.modules_digest,
            # A call that is paid for, or that does not repeat, is not made for this.
            probes=_scored_canaries(loaded) if loaded.detector.local else [],
        )

    def verify(self, loaded: LoadedDetector, path: Path) -> Calibration | None:
        """The calibration as it holds for this detector, with a warning if it is weak. Another detector is refused."""
        corrections = self._later_corrections(loaded)
        is_verified = self._check_identity(loaded, corrections.values(), path)
        self._check_canaries(loaded, corrections, path)

        calibration = self.calibration
        if not calibration:
            return None
        if calibration.threshold not in (None, self.threshold):
            log.warning(f"{path}: its threshold was changed after calibration, so nothing is known of what it flags.")
            return None
        if corrections:
            calibration = calibration.model_copy(update={"corrected": tuple(corrections)})
        if not is_verified:
            calibration = calibration.model_copy(update={"is_verified": False, "bounded": False})
        if calibration.corrected or not is_verified:
            log.warning(f"{path}: {calibration}")
        elif calibration.weakness:
            log.warning(f"{path}: {calibration.weakness}")
        return calibration

    def _later_corrections(self, loaded: LoadedDetector) -> dict[str, str]:
        """For each type of action whose scores were corrected after this was saved, the correction's name."""
        names = {kind: loaded.revisions.correction(Action(kind, 0.5, 0.5)) for kind in ACTION_TYPES}
        return {kind: name for kind, name in names.items() if name and migrations.predates(self.identity_version, name)}

    def _check_identity(self, loaded: LoadedDetector, corrections: Collection[str], path: Path) -> bool:
        """Whether the file shows that this is its detector. It raises if the file shows that it is another."""
        name = loaded.identity.name
        signature = _as_saved(loaded.signature().stored(), loaded)
        is_verified = self.identity in [signature, *_as_saved(loaded.earlier_signatures(), loaded)]
        facts = loaded.facts()._replace(stored=signature)
        if not is_verified and not migrations.may_be_for(dict(self), facts, corrections):
            raise RswtError(
                f"{path}: its threshold is for {self.detector}, and {name} differs from that in its code, settings, "
                "weights, training split or device. Give the same detector and benchmark, or calibrate again."
            )
        if self.modules_sha256 not in (None, loaded.modules_digest):
            raise RswtError(f"{path}: a module that {name} imports has changed since it was saved. Calibrate again.")
        if not is_verified:
            log.warning(f"{path}: it cannot show that {name} is the detector that its threshold was chosen for.")
        return is_verified

    def _check_canaries(self, loaded: LoadedDetector, corrected: Collection[str], path: Path) -> None:
        """Raise unless the detector gives the saved scores. After `corrected` types of action, it need not."""
        name = loaded.identity.name
        if not self.canaries and loaded.detector.local and not loaded.is_installed:
            log.warning(f"{path}: holds no scores of {name}, so a change to its weights would not show. Save it again.")
        valid = [canary for canary in self.canaries if canary.action.action_type not in corrected]
        transitions = [Transition(as_screen(one.before), one.action, as_screen(one.after)) for one in valid]
        then, now = [canary.score for canary in valid], score_uncached(loaded, transitions)
        if not are_alike(then, now):
            raise RswtError(
                f"{path}: {name} gave its test transitions the scores {then} then, and gives {now} now. Its "
                "weights or code have changed, so the threshold does not hold. Restore them, or calibrate again."
            )


def _as_saved(value: object, loaded: LoadedDetector) -> Any:
    """A value as a file gives it back: as JSON, and without the detector's secrets."""
    return loaded.secrets.hide_within(json.loads(json.dumps(value)))


def _scored_canaries(loaded: LoadedDetector) -> list[_Canary]:
    scores, again = (score_uncached(loaded, canaries()) for _ in range(2))
    if not are_alike(scores, again) or all(score is None for score in scores):
        log.warning(f"{loaded.identity.name} gives no repeatable scores on drawn screens, so none are saved.")
        return []
    saved = []
    for score, canary in zip(scores, canaries(), strict=True):
        before, after = (base64.b64encode(png_bytes(screen)) for screen in (canary.before, canary.after))
        saved.append(_Canary(score=score, action=canary.action, before=before, after=after))
    return saved
