"""GUIOdyssey's held-out episodes. Their screenshots are taken one by one from the 93 GB archive."""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipInfo

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, read_json

from ..official.download import RemoteFile, get_whole, in_pieces
from ..official.hub_copy import REQUEST_BYTES
from ..official.hub_files import HubFiles
from .plan import FIX, Plan, Request, as_many_as_fit, needed_to_plan, total_size
from .split_zip import SplitZip, members_in

REPOSITORY, REVISION = "hflqf88888/GUIOdyssey", "61632d0f3f4d51d7e9561ce4f84347dd06b2019d"
_SPLIT_FILE = "splits/random_split.json"
_PART = re.compile(r"screenshots/screenshots\.z(?:\d+|ip)")
_SCREENSHOT = re.compile(r"(?:.*/)?(([\w-]+)_\d+\.png)")
# Listing all 8,000 annotations for their sizes is not worth it. This is their mean.
_ANNOTATION_BYTES = 25_000


def plan(request: Request) -> Plan:
    hub = HubFiles(REPOSITORY, REVISION, "screenshots", request.downloader, FIX)
    parts = [(size, partial(hub.get, name)) for name, size in hub.sizes.items() if _PART.fullmatch(name)]
    archive, by_episode = SplitZip(parts), defaultdict(list)
    for info in members_in(_directory(archive, request).read_bytes()):
        if name := _SCREENSHOT.fullmatch(info.filename):
            by_episode[name[2]].append(_screenshot(archive, info, f"screenshots/{name[1]}"))
    split_file = needed_to_plan(_json_file(hub, _SPLIT_FILE, size=0), request)
    held_out = {name.removesuffix(".json") for name in read_json(split_file)["test"]} & by_episode.keys()
    if not held_out:
        raise RswtError(f"{REPOSITORY}: its archive has no screenshot of a held-out episode. Please report that.")
    episodes = (
        [*by_episode[name], _json_file(hub, f"annotations/{name}.json", _ANNOTATION_BYTES)]
        for name in sorted(held_out, key=digest)
    )
    split_bytes = split_file.read_bytes()
    chosen = as_many_as_fit(episodes, total_size, len(split_bytes), request.max_bytes)
    split = _whole_file(_SPLIT_FILE, len(split_bytes), lambda: split_bytes, lambda data: data == split_bytes)
    return Plan(
        summary=f"{len(chosen):,} of the {len(held_out):,} held-out episodes of GUIOdyssey's split random",
        licence="CC BY 4.0, and its authors ask that it be used for research.",
        revisions={REPOSITORY: hub.revision},
        files=[split, *(file for files in chosen for file in files)],
        needs_ocr=True,
    )


def _directory(archive: SplitZip, request: Request) -> Path:
    def is_directory(path: Path) -> bool:
        try:
            return bool(members_in(path.read_bytes()))
        except BadZipFile:
            return False

    start, end = request.downloader.run(archive.directory_span, REPOSITORY, FIX)

    def get(first: int, last: int) -> tuple[bytes, int]:
        return archive.read(start + first, min(start + last, end)), end - start

    wanted = RemoteFile("directory", end - start, in_pieces(get, end - start, REQUEST_BYTES), is_directory)
    return needed_to_plan(wanted, request)


def _whole_file(path: str, size: int, get: Callable[[], bytes], is_sound: Callable[[bytes], bool]) -> RemoteFile:
    """A file that one call of `get` gives."""

    def advance(unfinished: Path) -> bool:
        unfinished.write_bytes(get())
        return True

    return RemoteFile(path, size, advance, lambda copy: is_sound(copy.read_bytes()))


def _screenshot(archive: SplitZip, info: ZipInfo, path: str) -> RemoteFile:
    return _whole_file(path, info.file_size, partial(archive.member, info), lambda data: zlib.crc32(data) == info.CRC)


def _json_file(hub: HubFiles, name: str, size: int) -> RemoteFile:
    def is_json(data: bytes) -> bool:
        try:
            return isinstance(json.loads(data), dict)
        except (ValueError, RecursionError):
            return False

    return _whole_file(name, size, partial(get_whole, hub.url(name)), is_json)
