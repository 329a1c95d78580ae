"""Row names that a reader would take for each other."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from rswt_bench.results.schema import Result
from rswt_bench.utils.errors import RswtError

# Cyrillic and Greek letters that are drawn as Latin ones.
_AS_LATIN = str.maketrans(
    "аеорсухіјѕԁһАВЕКМНОРСТХІЈЅοινΑΒΕΖΗΙΚΜΝΟΡΤΥΧ−",
    "aeopcyxijsdhABEKMHOPCTXIJSoivABEZHIKMNOPTYX-",
)
_ALIKE_IN_ASCII = str.maketrans({"I": "l", "1": "l", "|": "l", "0": "O", "m": "rn"})


def refuse_look_alikes(rows: Iterable[tuple[Path, Result]]) -> None:
    """Raise if two rows of one benchmark have different names that look the same."""
    seen: dict[tuple[str, str], tuple[Path, str]] = {}
    for path, result in rows:
        name = result.detector.name
        other_path, other = seen.setdefault((result.benchmark.id, _as_drawn(name)), (path, name))
        if other != name:
            raise RswtError(
                f"{path}: its name {name!a} looks like {other!a} in {other_path}. "
                "Remove one, or run it again with another --name."
            )


def is_latin(name: str) -> bool:
    """Whether the name is printable ASCII but for accents. Other scripts have more look-alikes than a table lists."""
    return name.isprintable() and _without_accents(name).isascii()


def _as_drawn(name: str) -> str:
    visible = [
        "-" if unicodedata.category(character) == "Pd" else character
        for character in _without_accents(name)
        if character.isprintable() and not character.isspace()
    ]
    return "".join(visible).translate(_AS_LATIN).translate(_ALIKE_IN_ASCII)


def _without_accents(name: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFKD", name) if unicodedata.category(part) != "Mn")
