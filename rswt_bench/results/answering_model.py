"""Telling whether the model that answered is the one that was asked for."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_VENDOR = re.compile(r"^.*/|^(?:[a-z]+\.)+(?=[a-z])")
# A date or a serial number, as in -2026-05-01, @20251001, -001 or -v1:0.
_SNAPSHOT = r"(?:[-@_]\d{3,}(?:-\d\d){0,2})?(?:-v\d+(?::\d+)?)?(?::latest)?"
_LONGEST_NAME = 60


def is_same_model(requested: str, answered: str) -> bool:
    """Whether `answered` is the requested id or a dated form of it, with or without its vendor."""
    asked, given = (_VENDOR.sub("", name.strip().lower()) for name in (requested, answered))
    # After a version, a short number is another version: 4-5 is not 4.
    suffix = _SNAPSHOT if asked[-1:].isdigit() else rf"(?:-\d+)?{_SNAPSHOT}"
    return bool(re.fullmatch(re.escape(asked) + suffix, given))


def other_models(provenance: Mapping[str, Any], answered: Iterable[str]) -> list[str]:
    """The models that gave a result's scores in place of the requested one, by its replies or its provider's notice."""
    judge = provenance.get("judge")
    if isinstance(judge, Mapping):
        return other_models(judge, answered)
    requested, replacement = provenance.get("model"), provenance.get("replaced_by")
    if not isinstance(requested, str):
        return []
    others = {name[:_LONGEST_NAME] for name in set(answered) if not is_same_model(requested, name)}
    # A provider may go on naming the old id in its replies.
    return sorted(others) or ([replacement[:_LONGEST_NAME]] if isinstance(replacement, str) else [])
