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


def resolve_settings(
    owner: str, factory: Callable[..., Any], given: Mapping[str, Any], inputs: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given settings in the types that `factory`'s signature asks for, and its defaults.

    The first `inputs` parameters of `factory` are not settings.
    """
    parameters = list(inspect.signature(factory).parameters.values())[inputs:]
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        check_setting_names(owner, given, named)
    defaults = {key: p.default for key, p in named.items() if p.default is not p.empty}
    for key in named:
        if key not in given and key not in defaults:
            raise UsageError(f"{owner} needs the setting {key!r}. Give it with --set {key}=VALUE.")
    hints = _type_hints(factory)
    typed = {}
    for key, value in given.items():
        wanted = hints.get(key) or _type_like(defaults.get(key))
        if wanted is None and is_secret(key, value):
            wanted = str
        typed[key] = parse_setting(owner, key, value, wanted)
    return typed, defaults


def settings_to_repeat(factory: Callable[..., Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """What to give `factory` so that it has the `recorded` settings again.

    A default is recorded as JSON too, which may not give its value back, so those are left to `factory`.
    """
    parameters, hints = inspect.signature(factory).parameters, _type_hints(factory)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    defaults = {key: p.default for key, p in parameters.items() if p.default is not p.empty}
    usual, given = recordable(defaults), {}
    for key, value in recorded.items():
        if (key in parameters or takes_any) and (key not in usual or usual[key] != value):
            is_typed = hints.get(key) or _type_like(defaults.get(key))
            is_read_as_json = isinstance(value, list | dict) or (isinstance(value, str) and not is_typed)
            given[key] = json.dumps(value) if is_read_as_json else value
    return given


def unwrap_partial(factory: Any) -> Any:
    """The class or function inside a `functools.partial`. A preset is a class with some of its settings bound."""
    while isinstance(factory, partial):
        factory = factory.func
    return factory


def _type_hints(factory: Callable[..., Any]) -> dict[str, Any]:
    annotated = unwrap_partial(factory)
    if inspect.isclass(annotated) and not is_dataclass(annotated):
        annotated = annotated.__init__
    try:
        return get_type_hints(annotated)
    except (NameError, TypeError):
        return {}


def _type_like(default: Any) -> Any:
    """The type of a setting that has a default and no annotation. A default of 1 also admits 1.5."""
    if default is None:
        return None
    return int | float if type(default) is int else type(default)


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
