"""Finding the modules that a user's detector imports from its own folder, since they decide its scores too."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..utils.files import digest, file_digest


def local_modules_digest(file: Path, folder: Path) -> str | None:
    """A hash of the files below `folder` that `file` imports, directly or not. None if there are none.

    The source is read, and not `sys.modules`, which holds other detectors' imports and lacks those inside functions.
    """
    found, waiting = {file}, [file]
    while waiting:
        for imported in _imported_files(waiting.pop(), folder):
            if imported not in found:
                found.add(imported)
                waiting.append(imported)
    hashes = sorted(map(file_digest, found - {file}))
    return digest(hashes) if hashes else None


def _imported_files(file: Path, folder: Path) -> Iterator[Path]:
    with suppress(OSError, SyntaxError, ValueError, IndexError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _files_of(alias.name, folder)
            elif isinstance(node, ast.ImportFrom):
                base = file.parents[node.level - 1] if node.level else folder
                for alias in node.names:
                    yield from _files_of(f"{node.module or ''}.{alias.name}".lstrip("."), base)


def _files_of(dotted_name: str, base: Path) -> Iterator[Path]:
    """The files that importing the name runs: its own, and those of the packages around it."""
    parts = dotted_name.split(".")
    if parts[0] == "rswt_bench":
        return
    for part in parts:
        base = base / part
        yield from (path for path in (base / "__init__.py", base.with_name(f"{part}.py")) if path.is_file())
