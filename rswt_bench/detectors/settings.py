"""A detector's settings: typed values from the text of `--set KEY=VALUE`, and a record of them without secrets."""

import inspect
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError
from pydantic_core import from_json, to_jsonable_python

from ..utils.errors import UsageError, first_problem

HIDDEN = "<hidden>"
_SURE_SECRET = re.compile(r"(?:^|_)(?:api_?key|secret|password|authorization)$", re.IGNORECASE)
_LIKELY_SECRET = re.compile(r"(?:^|_)(?:key|token|auth)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)")
# Hiding a shorter value would garble every message that happens to hold it.
_MIN_SECRET_LENGTH = 8


def check_setting_names(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a setting that `owner` does not have, and list those that it has."""
    for key in given:
        if key not in known:
            raise UsageError(f"{owner} has no setting {key!r}. Its settings: {', '.join(known) or 'none'}.")


def parse_setting(owner: str, key: str, value: Any, wanted: Any) -> Any:
    """A setting's text as the type `wanted`, or as JSON if that is None. A value that is not text stands as it is."""
    if not isinstance(value, str):
        return value
    if wanted is None:
        with suppress(ValueError):
            return from_json(value, allow_inf_nan=False)
        return value
    try:
        adapter = TypeAdapter(wanted)
    except PydanticUserError:
        return value
    with validating_settings(owner, prefix=f"{key}: "):
        try:
            return adapter.validate_python(value)
        except ValidationError:
            if not value.lstrip().startswith(("[", "{")):
                raise
        return adapter.validate_json(value)


@contextmanager
def validating_settings(owner: str, prefix: str = "") -> Iterator[None]:
    """Turn a pydantic error in the block into a UsageError that names the setting, after `prefix`."""
    try:
        yield
    except ValidationError as error:
        raise UsageError(f"{owner}, setting {prefix}{first_problem(error)}. Correct it.") from None


def with_prefix(settings: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The settings whose names begin with `prefix`, without it. A detector passes these on to one of its parts."""
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


class Parameters:
    """The settings that a class or function takes. Its first `inputs` parameters are not settings."""

    def __init__(self, factory: Callable[..., Any], inputs: int) -> None:
        parameters = list(inspect.signature(factory).parameters.values())[inputs:]
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self._names = [p.name for p in named]
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        # With no annotation, a setting has its default's type. A default of 1 also admits 1.5.
        kinds = {key: type(default) for key, default in self.defaults.items() if default is not None}
        self._types: dict[str, Any] = {key: int | float if kind is int else kind for key, kind in kinds.items()}
        annotated = unwrap_partial(factory)
        if inspect.isclass(annotated) and not is_dataclass(annotated):
            annotated = annotated.__init__
        with suppress(NameError, TypeError):
            self._types |= get_type_hints(annotated, include_extras=True)

    def typed(self, owner: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given settings in their types. An unknown one is refused, and so is the lack of one with no default."""
        if not self._takes_any:
            check_setting_names(owner, given, self._names)
        for key in self._names:
            if key not in given and key not in self.defaults:
                raise UsageError(f"{owner} needs the setting {key!r}. Give it with --set {key}=VALUE.")
        types = {key: str for key, value in given.items() if is_secret(key, value)} | self._types
        return {key: parse_setting(owner, key, value, types.get(key)) for key, value in given.items()}

    def to_repeat(self, recorded: Mapping[str, Any]) -> dict[str, Any]:
        """What to give so that it has the `recorded` settings again.

        A default is recorded as JSON too, which may not give its value back, so those are left out.
        """
        given = {}
        for key, value in changed_from(recordable(self.defaults), recorded).items():
            if key in self._names or self._takes_any:
                is_read_as_json = isinstance(value, list | dict) or (isinstance(value, str) and key not in self._types)
                given[key] = json.dumps(value) if is_read_as_json else value
        return given


def changed_from(usual: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in usual or usual[key] != value}


def unwrap_partial(factory: Any) -> Any:
    """The class or function inside a `functools.partial`. A preset is a class with some of its settings bound."""
    while isinstance(factory, partial):
        factory = factory.func
    return factory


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
    as_json = partial(to_jsonable_python, kept, fallback=lambda value: type(value).__name__, inf_nan_mode="strings")
    try:
        plain = as_json()
    except UnicodeDecodeError:
        plain = as_json(bytes_mode="base64")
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
