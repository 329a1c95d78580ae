"""AITW from Google's public bucket. A shard is one gzip stream with both sides of a split, so it is taken whole."""

import base64
import os
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote, urlencode

import google_crc32c
from pydantic import BaseModel, ValidationError

from rswt_bench.utils.download import BadResponse, Downloader, RemoteFile, get_range, get_whole, in_ranges
from rswt_bench.utils.errors import RswtError

from .planning import Fetcher, Plan

_BUCKET, _PREFIX = "gresearch", "android-in-the-wild/"
_SPLIT_FILE = "splits/standard.json"
# By their share of the paper's 222 donors: 93 each, then 20, 8 and 2. Subsets in one group take turns.
_SUBSETS = [("install", "web_shopping"), ("google_apps",), ("single",), ("general",)]
_PIECE_BYTES = 8 * 2**20
_LICENCE = "Google states none for the data (its code is Apache-2.0). See github.com/google-research/google-research."


class _Object(BaseModel):
    name: str
    size: int
    generation: str
    crc32c: str

    @property
    def path(self) -> str:
        return self.name.removeprefix(_PREFIX)


class _Page(BaseModel):
    items: list[_Object] = []
    nextPageToken: str | None = None


def plan(fetcher: Fetcher) -> Plan:
    split_files = [one for one in _list(_SPLIT_FILE, fetcher.downloader) if one.path == _SPLIT_FILE]
    if not split_files:
        raise RswtError(f"gs://{_BUCKET}/{_PREFIX}{_SPLIT_FILE}: is no longer there. Please report that.")
    shards = fetcher.as_many_as_fit(_shards(fetcher.downloader), lambda one: one.size, split_files[0].size)
    objects = [*split_files, *shards]
    for one in objects:
        if fetcher.pinned.get(one.path, one.generation) != one.generation:
            raise RswtError(f"{one.name}: has changed since this folder was begun. Fetch into another --out.")
    subsets = ", ".join(dict.fromkeys(one.path.partition("/")[0] for one in shards))
    return Plan(
        summary=f"{len(shards):,} shards of AITW ({subsets}), and its standard split",
        licence=_LICENCE,
        revisions={one.path: one.generation for one in objects},
        files=list(map(_remote_file, objects)),
    )


def _host() -> str:
    # Google's own clients read this variable too.
    return os.environ.get("STORAGE_EMULATOR_HOST", "https://storage.googleapis.com").rstrip("/")


def _shards(downloader: Downloader) -> Iterator[_Object]:
    """The shards, richest first. A subset is listed only when it is reached."""
    for group in _SUBSETS:
        listings = [_list(f"{subset}/{subset}-", downloader) for subset in group]
        for turn in zip_longest(*listings):
            yield from filter(None, turn)


def _list(prefix: str, downloader: Downloader) -> list[_Object]:
    objects: list[_Object] = []
    query = {"prefix": _PREFIX + prefix, "fields": "items(name,size,generation,crc32c),nextPageToken"}
    while True:
        url = f"{_host()}/storage/v1/b/{_BUCKET}/o?{urlencode(query)}"
        page = downloader.run(partial(_page, url), f"gs://{_BUCKET}/{_PREFIX}")
        objects += page.items
        if not page.nextPageToken:
            return sorted(objects, key=lambda one: one.name)
        query["pageToken"] = page.nextPageToken


def _page(url: str) -> _Page:
    try:
        return _Page.model_validate_json(get_whole(url))
    except ValidationError:
        raise BadResponse("what arrives is not the bucket's list of files") from None


def _remote_file(one: _Object) -> RemoteFile:
    def has_its_checksum(path: Path) -> bool:
        checksum = google_crc32c.Checksum()
        with path.open("rb") as stream:
            while piece := stream.read(_PIECE_BYTES):
                checksum.update(piece)
        return bool(base64.b64encode(checksum.digest()).decode() == one.crc32c)

    url = f"{_host()}/{_BUCKET}/{quote(one.name)}?{urlencode({'generation': one.generation})}"
    return RemoteFile(one.path, in_ranges(partial(get_range, url), one.size, _PIECE_BYTES), has_its_checksum)
