"""Telling when two row names stand for one detector, as `random` and a grid's `random[seed=0]` do."""

import re
from collections.abc import Mapping
from typing import Any

from ..detectors.loading import row_name

_SETTINGS = re.compile(r"\[\w+=.*")
_KEY = re.compile(r"[\[,](\w+)=")


def full_name(name: str, settings: Mapping[str, Any]) -> str:
    """The row's name with all of its `settings` shown. What else a user wrote in the name stays in it."""
    base = _SETTINGS.sub("", name)
    shown = {key: settings[key] for key in _KEY.findall(name) if key in settings}
    return row_name(base if row_name(base, shown) == name else name, dict(sorted(settings.items())))
