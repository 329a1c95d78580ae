"""Settings, as `--set KEY=VALUE` gives them: checking their names, and turning their text into typed values."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError
from pydantic_core import from_json

from ..utils.errors import UsageError, first_problem
from .secrets import is_secret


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
