"""The paper's data set, wherever it lies."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from rswt_bench.data.episode import Screenshot
from rswt_bench.sources.lgwm_rows import INDEX_FOLDER, ShardFrame, Span
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import PathLike

from . import release

_HUB_ID = re.compile(r"(?:hf://datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")


class DataSet(Protocol):
    @property
    def origin(self) -> dict[str, str]:
        """What the benchmark's header records of it. Never a path, since a benchmark gets shared."""

    def index(self, name: str) -> Path:
        """The one index file of this name."""

    def frames(self, spans: Collection[Span]) -> Mapping[Span, Screenshot]: ...


def open_data_set(data: PathLike | None) -> DataSet:
    """A folder that exists, or else `owner/name` or `owner/name@revision` on the hub."""
    if data is not None and Path(data).is_dir():
        return LocalCopy(Path(data))
    named = release.DATA_SET if data is None else data
    match = _HUB_ID.fullmatch(named) if isinstance(named, str) else None
    # Below a folder that exists, a mistyped path is likelier than a hub id.
    if not match or (data is not None and Path(data).parent.is_dir()):
        raise RswtError(f"{data}: is neither a folder nor a hub id such as {release.DATA_SET}. Check --data.")
    require_extra("hub", "huggingface_hub")
    from .hub import HubCopy

    return HubCopy(match[1], match[2])


def only_index(found: Sequence[str], name: str, place: object) -> str:
    if not found:
        raise RswtError(
            f"{place}: has no {name} below {INDEX_FOLDER}/. Give the root of a copy of {release.DATA_SET} as --data."
        )
    if len(found) > 1:
        raise RswtError(f"{place}: has both {found[0]} and {found[1]}. Keep one of them.")
    return found[0]


class LocalCopy:
    """Links are followed, since a snapshot in the hub's cache is made of them."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @property
    def origin(self) -> dict[str, str]:
        return {"kind": "local copy"}

    def index(self, name: str) -> Path:
        files = (path for path in (self._root / INDEX_FOLDER).rglob("*") if path.name == name and path.is_file())
        return self._root / only_index(sorted(str(path.relative_to(self._root)) for path in files), name, self._root)

    def frames(self, spans: Collection[Span]) -> dict[Span, ShardFrame]:
        return {span: ShardFrame(self._root / span.shard, span.offset, span.size) for span in spans}
