"""The files in which AITW, GUIOdyssey and AndroidControl publish their splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from ..utils.errors import RswtError, first_problem
from ..utils.files import read_text
from ..utils.reporting import Skips
from . import aitw_actions, android_control, guiodyssey
from .parts import SplitList, side_of

LAYOUT = "official splits (splits/standard.json, splits/random_split.json and the like)"
_AITW = re.compile(r"(standard|unseen_\w+)\.json")
_GUI_ODYSSEY = re.compile(r"(random|task|device|app)_split\.json")
_UNFINISHED = re.compile(r"(?:_\.gstmp|\.part|\.crdownload|\.incomplete)$")
_SIDES = TypeAdapter(dict[str, list[str]], config=ConfigDict(coerce_numbers_to_str=True))
_FIX = "Download this split file again, or remove it."


def recognises(path: Path, named_by_user: bool) -> bool:
    """By name alone: a damaged split file must stop the build, or held-out episodes would be trained on."""
    whole = path.with_name(_UNFINISHED.sub("", path.name))
    return _source_and_name(whole, named_by_user) is not None and (whole == path or not whole.exists())


def read(path: Path, root: Path, skips: Skips) -> Iterator[SplitList]:
    if _UNFINISHED.search(path.name):
        raise RswtError(f"{path}: is a download that did not finish. {_FIX}")
    source, name = _source_and_name(path, named_by_user=True) or ("", "")
    try:
        lists = _SIDES.validate_json(read_text(path))
    except ValidationError as error:
        raise RswtError(f"{path}: {first_problem(error)}. {_FIX}") from None
    if not lists:
        raise RswtError(f"{path}: lists no episodes. {_FIX}")
    for word, entries in lists.items():
        if not (side := side_of(word)):
            raise RswtError(f"{path}: has a list named {word!r}, which is not train, validation or test. {_FIX}")
        yield SplitList(source, name, side, tuple(entry.strip().removesuffix(".json") for entry in entries))


def _source_and_name(path: Path, named_by_user: bool) -> tuple[str, str] | None:
    if found := _AITW.fullmatch(path.name.lower()):
        return aitw_actions.SOURCE, found[1]
    if found := _GUI_ODYSSEY.fullmatch(path.name.lower()):
        return guiodyssey.SOURCE, found[1]
    if path.name == "splits.json" and (named_by_user or any(path.parent.glob("android_control*"))):
        return android_control.SOURCE, "standard"
    return None
