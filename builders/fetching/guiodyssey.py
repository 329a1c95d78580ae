"""GUIOdyssey's held-out episodes. Their screenshots are taken one by one from the 93 GB archive."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipInfo

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, read_json

from ..official.download import in_pieces
from ..official.hub_copy import REQUEST_BYTES
from ..official.hub_files import HubFiles
from .plan import FIX, Plan, PlannedFile, Request, as_many_as_fit, complete, total_size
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
            by_episode[name[2]].append(
                PlannedFile(f"screenshots/{name[1]}", info.file_size, partial(_save, archive, info))
            )
    split_file = complete(_json_file(hub, _SPLIT_FILE, size=0), request.work, request.downloader)
    held_out = {name.removesuffix(".json") for name in read_json(split_file)["test"]} & by_episode.keys()
    if not held_out:
        raise RswtError(f"{REPOSITORY}: its archive has no screenshot of a held-out episode. Please report that.")
    episodes = (
        [*by_episode[name], _json_file(hub, f"annotations/{name}.json", _ANNOTATION_BYTES)]
        for name in sorted(held_out, key=digest)
    )
    split_bytes = split_file.read_bytes()
    chosen = as_many_as_fit(episodes, total_size, len(split_bytes), request.max_bytes)
    split = PlannedFile(_SPLIT_FILE, len(split_bytes), lambda path: path.write_bytes(split_bytes) > 0)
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

    wanted = PlannedFile("directory", end - start, in_pieces(get, is_directory, REQUEST_BYTES))
    return complete(wanted, request.work, request.downloader)


def _save(archive: SplitZip, info: ZipInfo, path: Path) -> bool:
    path.write_bytes(archive.member(info))
    return True


def _json_file(hub: HubFiles, name: str, size: int) -> PlannedFile:
    def is_json(path: Path) -> bool:
        try:
            return isinstance(read_json(path), dict)
        except RswtError:
            return False

    return PlannedFile(name, size, in_pieces(partial(hub.get, name), is_json, REQUEST_BYTES))
