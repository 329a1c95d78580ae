"""Keeping API keys and passwords out of results, caches and messages."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

HIDDEN = "<hidden>"
_SURE_SECRET = re.compile(r"(?:^|_)(?:api_?key|secret|password|authorization)$", re.IGNORECASE)
_LIKELY_SECRET = re.compile(r"(?:^|_)(?:key|token|auth)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")
# Hiding a shorter value would garble every message that happens to hold it.
_MIN_SECRET_LENGTH = 8


def is_secret(name: str, value: object) -> bool:
    """Whether a setting or variable is taken for a secret. A short `key` or `pad_token` is an ordinary setting."""
    if _SURE_SECRET.search(name):
        return True
    return bool(_LIKELY_SECRET.search(name)) and len(str(value)) >= _MIN_SECRET_LENGTH


def possible_secrets(settings: Mapping[str, Any], transport: Iterable[str]) -> dict[str, str]:
    """The settings that are hidden because of their names, but could change a score, as `sort_key` would."""
    return {
        name: str(value)
        for name, value in settings.items()
        if is_secret(name, value) and not _SURE_SECRET.search(name) and name not in transport
    }


def recordable(settings: Mapping[str, Any], transport: Iterable[str] = ()) -> dict[str, Any]:
    """The settings as JSON values, without secrets or the `transport` settings, which cannot change a score."""
    kept = {key: value for key, value in sorted(settings.items()) if not is_secret(key, value) and key not in transport}
    plain = to_jsonable_python(kept, fallback=lambda value: type(value).__name__, inf_nan_mode="strings")
    return dict(Secrets(settings).hide_within(plain))


class Secrets:
    """The secret values in some settings and in the environment, for hiding them in text that is stored or shown."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        values = {str(value) for name, value in (*os.environ.items(), *settings.items()) if is_secret(name, value)}
        # The longest go first, since one secret may contain another.
        self._values = sorted((value for value in values if len(value) >= _MIN_SECRET_LENGTH), key=len, reverse=True)

    def hide(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, HIDDEN)
        text = _PASSWORD_IN_URL.sub(HIDDEN, text)
        # A lone surrogate could not be written as UTF-8.
        return text.encode(errors="backslashreplace").decode()

    def hide_within(self, value: Any) -> Any:
        """A JSON value with the secrets hidden at every depth."""
        if isinstance(value, dict):
            return {key: HIDDEN if is_secret(key, part) else self.hide_within(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.hide_within(part) for part in value]
        return self.hide(value) if isinstance(value, str) else value
