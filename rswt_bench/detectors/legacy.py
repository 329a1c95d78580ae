"""How release 0.1 identified a detector, so that its monitors still open and its cached scores are still found.

It differed from today in three ways:

- It hashed the wrong file for a `functools.partial`, and left out the file that names an imported detector.
- In a monitor, it described every function or plain object as its own wrapper class, `_Wrapped`.
- It did not record the training split where `evaluate` had done the fitting.
"""

from typing import Any

from .loading import FunctionDetector, LoadedDetector
from .secrets import recordable

# The hash of the file that defined `_Wrapped`.
_WRAPPER_SHA256 = "15fdd5c62cab931c5112445cf53c7360fe6a99898ccd8793899e18dba9b5f4bc"


def legacy_signatures(loaded: LoadedDetector) -> list[dict[str, Any]]:
    """The signatures that release 0.1 could have given this detector, with this training split."""
    signature = loaded.signature(legacy=True)
    if loaded.can_reload or not isinstance(loaded.detector, FunctionDetector):
        return [signature]
    settings = recordable({"function": "partial", "owner": loaded.detector.owner})
    return [signature, signature | {"target": "_Wrapped", "settings": settings, "source_sha256": _WRAPPER_SHA256}]


def matches_legacy_signature(loaded: LoadedDetector, saved: dict[str, Any]) -> bool:
    """Whether a monitor that release 0.1 saved could be for this detector."""
    for signature in legacy_signatures(loaded):
        if "train" in signature and saved.get("train") is None:
            signature["train"] = None
        if loaded.secrets.hide_within(signature) == saved:
            return True
    return False
