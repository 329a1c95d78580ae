"""Finding recorded episodes below a file or folder. Each format has one module and is known by its layout."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.episode import Episode
from ..utils.errors import RswtError
from ..utils.files import PathLike
from ..utils.reporting import Skips, log
from . import (
    aitw_parquet,
    aitw_tfrecord,
    aitz,
    android_control,
    droidbot,
    guiodyssey,
    hub_files,
    jsonl,
    lgwm_index,
    seeclick,
    split_files,
)
from .parts import Part, Shard, SplitList, join_steps
from .paths import is_within

# The first that recognises a file reads it.
_FORMATS = (
    jsonl,
    split_files,
    aitw_tfrecord,
    aitw_parquet,
    seeclick,
    aitz,
    guiodyssey,
    android_control,
    droidbot,
    lgwm_index,
)


def read_episodes(*sources: PathLike) -> Iterator[Episode]:
    """The episodes in these files and folders. Screenshots are not decoded until they are loaded."""
    skips = Skips()
    shards: list[Shard] = []
    for part in read_sources(sources, skips):
        if isinstance(part, Episode):
            yield part
        elif not isinstance(part, SplitList):
            shards.append(part)
    yield from join_steps((loose for shard in shards for loose in shard.steps(skips)), skips)
    for line in skips.lines():
        log.warning(line)


def read_sources(sources: Sequence[PathLike], skips: Skips) -> Iterator[Part]:
    for source in sources:
        found = False
        on_the_hub = isinstance(source, str) and source.startswith(hub_files.SCHEME)
        for part in aitw_parquet.read_from_hub(str(source)) if on_the_hub else _read_local(Path(source), skips):
            found = True
            yield part
        if not found:
            layouts = "".join(f"\n  - {reader.LAYOUT}" for reader in _FORMATS)
            damage = "".join(f"\n{line}" for line in skips.lines())
            problem = f"no episode that can be read.{damage}\n" if damage else "no episodes in a known format. "
            raise RswtError(f"{source}: holds {problem}Looked for:{layouts}")


def _read_local(source: Path, skips: Skips) -> Iterator[Part]:
    if not source.exists():
        raise RswtError(f"{source}: no such file or folder. Check the path.")
    is_folder = source.is_dir()
    root = (source if is_folder else source.parent).resolve()
    for path in _files_below(source, skips) if is_folder else [source]:
        for reader in _FORMATS:
            if reader.recognises(path, named_by_user=not is_folder):
                yield from reader.read(path, root, skips)
                break


def _files_below(root: Path, skips: Skips) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        skips.add("unreadable folder", str(error.filename))

    real_root = root.resolve()
    for folder, subfolders, files in os.walk(root, onerror=unreadable):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for path in (Path(folder, name) for name in [*subfolders, *sorted(files)] if name[0] != "."):
            if path.is_symlink() and not is_within(real_root, path.resolve()):
                skips.add("link that leaves the source folder", str(path))
            elif path.is_file():
                yield path
