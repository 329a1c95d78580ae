"""A saved monitor, and the check that a detector is still the one that its threshold was chosen for."""

import base64
import json
from pathlib import Path
from typing import Any, Self

from PIL import Image
from pydantic import Base64Bytes, BaseModel, FiniteFloat

from ..data.action import ACTION_TYPES, Action
from ..data.episode import Transition
from ..data.images import as_screen, png_bytes
from ..detectors.legacy import matches_legacy_signature
from ..detectors.loading import LoadedDetector
from ..detectors.probe_scores import are_alike, probe_transitions
from ..evaluation.scoring import score_uncached
from ..utils.errors import RswtError
from ..utils.files import StoredFormat
from ..utils.reporting import log
from .calibration import Calibration

FORMAT = StoredFormat("rswt-monitor")


class _Probe(BaseModel):
    """A drawn transition and its score. Its PNGs are stored, since another machine may draw text differently."""

    score: FiniteFloat | None
    action: Action
    before: Base64Bytes
    after: Base64Bytes

    @property
    def transition(self) -> Transition:
        return Transition(as_screen(self.before), self.action, as_screen(self.after))


class SavedMonitor(BaseModel):
    """`identity` is the detector's signature. Release 0.1 wrote no `identity_version`."""

    detector: str
    identity: dict[str, Any]
    identity_version: int = 1
    threshold: FiniteFloat
    calibration: Calibration | None
    modules_sha256: str | None = None
    probes: list[_Probe] = []

    @classmethod
    def of(cls, loaded: LoadedDetector, threshold: float, calibration: Calibration | None) -> Self:
        return cls(
            detector=loaded.identity.name,
            identity=_signature(loaded),
            identity_version=2,
            threshold=threshold,
            calibration=calibration,
            modules_sha256=loaded.modules_digest,
            probes=_probes(loaded),
        )

    def check_detector(self, loaded: LoadedDetector, path: Path) -> None:
        """Raise unless the detector has the saved identity, and gives the saved scores."""
        self._check_identity(loaded, path)
        name, earlier = loaded.identity.name, [probe.score for probe in self.probes]
        if self.modules_sha256 not in (None, loaded.modules_digest):
            raise RswtError(f"{path}: a module that {name} imports has changed since it was saved. Calibrate again.")
        with loaded.running():
            now = score_uncached(loaded, [probe.transition for probe in self.probes])
        if not are_alike(earlier, now):
            raise RswtError(
                f"{path}: {name} gave three test transitions the scores {earlier} then, and gives {now} now. Its "
                "weights or code have changed, so the threshold does not hold. Restore them, or calibrate again."
            )
        if not self.probes and loaded.detector.local and not loaded.is_installed:
            log.warning(f"{path}: holds no scores of {name}, so a change to its weights would not show. Save it again.")

    def calibration_for(self, loaded: LoadedDetector, path: Path) -> Calibration | None:
        """The calibration as it stands today. A weak or outdated one is warned of."""
        calibration = self.calibration
        if not calibration:
            return None
        if calibration.threshold not in (None, self.threshold):
            log.warning(f"{path}: its threshold was changed after calibration, so nothing is known of what it flags.")
            return None
        if self.identity_version == 1 or self.identity != _signature(loaded):
            corrected = [kind for kind in ACTION_TYPES if loaded.detector._correction(Action(kind, 0.5, 0.5))]
            calibration = calibration.model_copy(update={"corrected": tuple(corrected)})
        if calibration.corrected or calibration.weakness:
            log.warning(f"{path}: {calibration}")
        return calibration

    def _check_identity(self, loaded: LoadedDetector, path: Path) -> None:
        signature, name = _signature(loaded), loaded.identity.name
        with loaded.running():
            earlier = [signature | {"fingerprint": one} for one in loaded.detector._earlier_fingerprints]
            if self.identity in (signature, *earlier):
                return
            is_legacy_match = self.identity_version == 1 and matches_legacy_signature(loaded, self.identity)
        if not is_legacy_match:
            raise RswtError(
                f"{path}: its threshold is for {self.detector}, and {name} differs from that in its code, settings, "
                "weights, training split or device. Give the same detector and benchmark, or calibrate again."
            )
        log.warning(
            f"{path}: an earlier release saved it without all that identifies {name}, so a change to its code or "
            "training split would not show. If there was one, calibrate again."
        )


def _signature(loaded: LoadedDetector) -> dict[str, Any]:
    """The detector's signature as a file holds it."""
    with loaded.running():
        return dict(loaded.secrets.hide_within(json.loads(json.dumps(loaded.signature()))))


def _probes(loaded: LoadedDetector) -> list[_Probe]:
    """The probes, or none for a detector whose calls are paid for or do not repeat."""
    if not loaded.detector.local:
        return []
    with loaded.running():
        scores, again = (score_uncached(loaded, probe_transitions()) for _ in range(2))
    if not are_alike(scores, again) or all(score is None for score in scores):
        log.warning(f"{loaded.identity.name} gives no repeatable scores on drawn screens, so none are saved.")
        return []
    return [
        _Probe(score=score, action=action, before=_encoded(before), after=_encoded(after))
        for score, (before, action, after) in zip(scores, probe_transitions(), strict=True)
    ]


def _encoded(screen: Image.Image) -> bytes:
    return base64.b64encode(png_bytes(screen))
