"""A benchmark that was published on the hub, named `hf://OWNER/NAME[@REVISION][/FOLDER][#ID]`."""

import os
import re
from functools import cache
from pathlib import Path

from ..utils.errors import RswtError
from ..utils.files import PathLike, read_json
from ..utils.hub import SCHEME, HubAddress, download_data_set
from ..utils.reporting import log

HEADER = "benchmark.json"
_FILES = (HEADER, "README.md", "test/*", "train/*")
# pathlib turns two slashes into one.
_SCHEME = re.compile(r"hf:/+")


def local_folder(bench: PathLike) -> Path:
    """The path itself or, for an address on the hub, a copy in the hub's cache. A commit is downloaded only once."""
    text = os.fspath(bench)
    return _download(_SCHEME.sub(SCHEME, text, count=1)) if _SCHEME.match(text) else Path(bench)


@cache
def _download(text: str) -> Path:
    place, _, expected = text.partition("#")
    if not (address := HubAddress.parse(place)):
        raise RswtError(f"{text}: names no data set. Write it like hf://OWNER/NAME@COMMIT.")
    folder, commit = download_data_set(address, _FILES)
    if not (folder / HEADER).is_file():
        raise RswtError(f"{text}: has no {HEADER}. Name the folder to which a built benchmark was uploaded.")
    header = read_json(folder / HEADER)
    found = header.get("id") if isinstance(header, dict) else None
    if expected and found != expected:
        raise RswtError(f"{text}: holds the benchmark {found}, not {expected}. Check the revision.")
    if address.revision != commit:
        pinned = "/".join(filter(None, [f"{SCHEME}{address.repository}@{commit}", address.folder]))
        log.warning(f"{place} can change. To get this very benchmark again, use {pinned}#{found}")
    return folder
