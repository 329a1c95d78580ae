"""Finding the code that a detector's spec names, and importing it apart from other detectors' code.

A spec is an installed name (`pixel-diff`, `openai/gpt-5`), or a user's `file.py:name` or `module:name`.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..utils.errors import UsageError
from ..utils.files import digest

ENTRY_POINTS = "rswt_bench.detectors"
# A family is a module with `find(name)`, which gives a class with its settings bound or None, and `names()`.
# It may also have `availability(name)`.
FAMILIES = "rswt_bench.families"

_import_folders: set[Path] = set()


def is_installed_name(spec: str) -> bool:
    """Whether a spec is an installed name. A model's id may hold a colon too, as `openai/qwen3-vl:8b` does."""
    place, colon, _ = spec.rpartition(":")
    return not colon or ("/" in place and not place.endswith(".py"))


def find_code(spec: str, reload: bool) -> tuple[Any, ModuleType | None]:
    """The function, class or object that a spec names, and the user's module that has that name, if any.

    With `reload`, the user's module is run anew, so that it remembers nothing.
    """
    if is_installed_name(spec):
        return _find_installed(spec), None
    place, _, name = spec.rpartition(":")
    module = _run_file(Path(place).expanduser()) if place.endswith(".py") else _import(place, reload)
    try:
        return reduce(getattr, name.split("."), module), module
    except AttributeError:
        raise UsageError(f"{place}: defines no {name!r}. After the colon, name a function or class.") from None


def _find_installed(name: str) -> Any:
    installed = entry_points(group=ENTRY_POINTS)
    matches = {point.value for point in installed.select(name=name)}
    if len(matches) > 1:
        raise UsageError(f"Several packages offer {name!r}. Give one in full: {' or '.join(sorted(matches))}.")
    if matches:
        return installed[name].load()
    if name.endswith(".py"):
        raise UsageError(f"{name}: name the function or class in it too, as in {name}:score.")
    known = sorted(installed.names)
    for point in entry_points(group=FAMILIES):
        family = point.load()
        if found := family.find(name):
            return found
        known += family.names()
    raise UsageError(
        f"There is no detector {name!r}. Choose from {', '.join(dict.fromkeys(known))}, "
        "or give your own as file.py:name or module:name."
    )


def availability(name: str) -> str | None:
    """Whether and where an installed name's model can still be run, if its family says."""
    families = (point.load() for point in entry_points(group=FAMILIES))
    answers = (family.availability(name) for family in families if hasattr(family, "availability"))
    return next(filter(None, answers), None)


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"{path}: no such file. Check the path.")
    path = path.resolve()
    module = ModuleType(f"_rswt_detector_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Compiled here because Python's bytecode cache can miss an edit made within a second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _import(name: str, reload: bool) -> ModuleType:
    found = None
    if not name.startswith("."):
        with suppress(ModuleNotFoundError, ValueError):
            found = find_spec(name)
    if found is None or found.loader is None:
        raise UsageError(f"There is no module {name!r}. Install it, or give a path that ends in .py.")
    if not reload:
        return import_module(name)
    module = module_from_spec(found)
    found.loader.exec_module(module)
    return module


class ImportContext:
    """The import path and working directory of one detector. An object that the user made has no `spec`.

    Users' detectors share a process, although each was written as a script of its own: it imports the files next to
    it, and may change the working directory.
    """

    def __init__(self, spec: str | None) -> None:
        self.spec = spec
        self.start = Path.cwd()  # what the paths in its spec and its settings are relative to
        self.folder: Path | None = None
        self._working_directory: Path | None = None
        if spec and not is_installed_name(spec):
            place = spec.rpartition(":")[0]
            self.folder = Path(place).expanduser().resolve().parent if place.endswith(".py") else self.start

    @contextmanager
    def entered(self) -> Iterator[None]:
        start = Path.cwd()
        if self.folder:
            _import_from(self.folder)
        os.chdir(self._working_directory or start)
        try:
            yield
        finally:
            self._working_directory = None if Path.cwd() == start else Path.cwd()
            os.chdir(start)


def _import_from(folder: Path) -> None:
    """Put `folder` first on the import path, and forget other detectors' modules that it has too.

    Two versions of a detector often both have a `model.py`, and Python would give both the first.
    """
    others = _import_folders - {folder}
    _import_folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    if not others:
        return
    prefixes = tuple(f"{other}{os.sep}" for other in others)
    for name, module in list(sys.modules.items()):
        # Not `getattr`, which would make a lazy module load.
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if not file.startswith(prefixes):
            continue
        top = name.partition(".")[0]
        is_theirs = any(file.startswith((f"{prefix}{top}.", f"{prefix}{top}{os.sep}")) for prefix in prefixes)
        if is_theirs and top != "rswt_bench" and PathFinder.find_spec(top, [str(folder)]):
            del sys.modules[name]
