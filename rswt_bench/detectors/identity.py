"""What tells one detector from another: its signature and, for what that cannot see, its scores on the canaries.

The score cache's key and a saved monitor's check both come from the signature. It covers code, settings and training,
but of the weights only what the detector's fingerprint says. The canaries show the rest.
"""

import ast
import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from PIL import ImageOps

from ..data.action import Action
from ..data.episode import Transition
from ..data.plain_transitions import plain_transitions
from ..utils.files import digest, file_digest
from .settings import recordable, unwrap_partial

# As a share of the range of the canaries' scores. It allows for rounding on another processor.
_CANARY_TOLERANCE = 0.01


@dataclass(frozen=True)
class Signature:
    """All that is known to decide a detector's scores. The fields are named as a saved monitor names them."""

    target: str  # the spec
    settings: Mapping[str, Any]
    hidden: str  # a hash of the settings that may be secrets
    fingerprint: str | None
    namespace: str | None
    train: str | None  # a hash of the split that it learnt from
    source_sha256: str | None
    modules_sha256: str | None
    function: Mapping[str, Any] | None

    def stored(self) -> dict[str, Any]:
        """The form in a saved monitor, which has the modules beside it. A namespace's fingerprint stands for all."""
        if self.fingerprint and self.namespace:
            return {"class": self.namespace, "fingerprint": self.fingerprint}
        fields = asdict(self)
        del fields["namespace"], fields["modules_sha256"]
        if not self.function:
            del fields["function"]
        return fields


class Code(NamedTuple):
    """Hashes of a detector's code, as it was when the detector was loaded. What cannot be read is None."""

    definition: str | None  # of the file that defines it
    source: str | None  # of that and the file that names it, which may bind arguments: `preset = partial(score, 0.3)`
    modules: str | None  # of the modules that a user's detector imports from its folder
    is_partial: bool


def hash_code(found: Any, module: ModuleType | None, folder: Path | None, is_installed: bool) -> Code:
    """The code of a function, class or object. `module` is the one that its spec names, and `folder` that one's."""
    unwrapped = unwrap_partial(found)
    definition = source = _definition_digest(unwrapped)
    naming_file = getattr(module, "__file__", None)
    if naming_file and Path(naming_file).is_file():
        naming = file_digest(Path(naming_file))
        if naming != definition:
            source = digest([naming, definition])
    modules = None if is_installed else _modules_digest(module or inspect.getmodule(unwrapped), folder)
    return Code(definition, source, modules, is_partial=isinstance(found, partial))


def describe_function(given: Any) -> dict[str, Any]:
    """What tells a function from the others in its file. Its name does not: all lambdas or partials share one."""
    function = unwrap_partial(given)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return {
        "name": name,
        "line": function.__code__.co_firstlineno if name.endswith("<lambda>") else None,
        # A hash, since an argument without a name could be a key.
        "arguments": digest(recordable({"bound": given.args})) if isinstance(given, partial) else None,
    }


def _definition_digest(found: Any) -> str | None:
    """A hash of the file that defines a function, a class or an object's class; in a notebook, of its own lines."""
    defined = found if inspect.isclass(found) or inspect.isroutine(found) else type(found)
    defined = inspect.unwrap(defined)
    with suppress(OSError, TypeError):
        return file_digest(Path(inspect.getfile(defined)))
    with suppress(OSError, TypeError):
        return digest(inspect.getsource(defined))
    return None


def _modules_digest(module: ModuleType | None, folder: Path | None) -> str | None:
    """A hash of the files below `folder`, or else the module's own, that it imports directly or not. None if none.

    The source is read, and not `sys.modules`, which holds other detectors' imports and lacks those inside functions.
    """
    if not module or not getattr(module, "__file__", None) or module.__name__.partition(".")[0] == "rswt_bench":
        return None
    file = Path(str(module.__file__)).resolve()
    found, waiting = {file}, [file]
    while waiting:
        imported = set(_imported_files(waiting.pop(), folder or file.parent))
        waiting += imported - found
        found |= imported
    hashes = sorted(map(file_digest, found - {file}))
    return digest(hashes) if hashes else None


def _imported_files(file: Path, folder: Path) -> Iterator[Path]:
    """The files that a file's imports run: each one's own, and those of the packages around it."""
    with suppress(OSError, SyntaxError, ValueError, IndexError):
        for level, name in _imports(file.read_bytes()):
            base, parts = file.parents[level - 1] if level else folder, name.split(".")
            if parts[0] == "rswt_bench":
                continue
            for part in parts:
                base = base / part
                yield from (path for path in (base / "__init__.py", base.with_name(f"{part}.py")) if path.is_file())


@lru_cache
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each dotted name that some code imports, after the number of dots that make it relative."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    return found


def canaries() -> list[Transition]:
    """Three drawn transitions, whose scores change with almost any change to a detector."""
    right, wrong = plain_transitions()
    scroll = Transition(right.after.copy(), Action("scroll", direction="up"), ImageOps.invert(right.before))
    return [right, wrong, scroll]


def are_alike(then: Sequence[float | None], now: Sequence[float | None]) -> bool:
    """Whether two runs gave the canaries the same scores, and failed on the same ones."""
    if [score is None for score in then] != [score is None for score in now]:
        return False
    pairs = [(one, other) for one, other in zip(then, now, strict=True) if one is not None and other is not None]
    scores = [one for one, _ in pairs]
    tolerance = _CANARY_TOLERANCE * (max(scores, default=0) - min(scores, default=0))
    return all(math.isclose(one, other, rel_tol=1e-6, abs_tol=tolerance) for one, other in pairs)
