"""Every third-party module that the source imports is declared, and not merely brought along by another package."""

import ast
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import distribution, packages_distributions

from support import ROOT

# pydantic documents this package as a part of itself, and pins its version.
PART_OF = {"pydantic-core": "pydantic"}


def normalized(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def declared_distributions():
    """Those that a user can install. The `dev` extra is for the tests alone."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [requirements for extra, requirements in project["optional-dependencies"].items() if extra != "dev"]
    requirements = [requirement for group in (project["dependencies"], *extras) for requirement in group]
    return {normalized(re.match(r"[\w.-]+", requirement)[0]) for requirement in requirements}


def imported_modules():
    """The dotted name of everything that is imported from outside, inside functions too, with a file that does so."""
    found = {}
    for folder in ("rswt_bench", "builders", "baselines", "leaderboard"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    found |= {alias.name: path for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    found |= {f"{node.module}.{alias.name}": path for alias in node.names}
    inside = {*sys.stdlib_module_names, "rswt_bench"}
    return {module: path for module, path in found.items() if module.partition(".")[0] not in inside}


@cache
def subpackages_of(name):
    return {file.parts[:2] for file in distribution(name).files}


def distributions_of(module, by_top_level):
    top, *below = module.split(".")
    # A package of an extra that is not installed is taken to have its module's name.
    names = set(by_top_level.get(top, [top]))
    if len(names) > 1 and below:
        # A namespace such as `google` is shared, so the next part of the name decides.
        names = {name for name in names if (top, below[0]) in subpackages_of(name)}
    return {PART_OF.get(normalized(name), normalized(name)) for name in names}


def test_every_imported_module_is_declared():
    declared, by_top_level, modules = declared_distributions(), packages_distributions(), imported_modules()
    assert "numpy" in modules
    undeclared = {
        module: str(path.relative_to(ROOT))
        for module, path in modules.items()
        if not distributions_of(module, by_top_level) & declared
    }
    assert undeclared == {}
