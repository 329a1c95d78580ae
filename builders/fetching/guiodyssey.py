"""GUIOdyssey's held-out episodes. Their screenshots are taken one by one, by byte range, from the 93 GB archive.

That archive is a ZIP in parts (.z01, .z02, .zip). `zipfile` refuses it as a whole, but it still parses the directory
and unpacks and checks each member.
"""

import re
import struct
import zlib
from collections import defaultdict
from functools import partial
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from zipfile import BadZipFile, ZipExtFile, ZipFile, ZipInfo

from rswt_bench.utils.download import REQUEST_BYTES, BadResponse, Piece, RemoteFile, get_whole, in_ranges
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, read_json
from rswt_bench.utils.hub import HubDataSet

from .planning import FIX, Fetcher, Plan, total_size

REPOSITORY, REVISION = "hflqf88888/GUIOdyssey", "61632d0f3f4d51d7e9561ce4f84347dd06b2019d"
_SPLIT_FILE = "splits/random_split.json"
_PART = re.compile(r"screenshots/screenshots\.z(?:\d+|ip)")
_SCREENSHOT = re.compile(r"(?:.*/)?(([\w-]+)_\d+\.png)")
# Listing all 8,000 annotations for their sizes is not worth it. This is their mean.
_ANNOTATION_BYTES = 25_000

# The fields that are needed, from the format's specification (APPNOTE 4.3.7, 4.3.14 and 4.3.16).
_END = struct.Struct("<4s2xH4xII2x")  # its signature, and the directory's part, size and offset
_END_64 = struct.Struct("<4s16xI16xQQ")
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of the name and the extra field
_END_SIGNATURE, _END_64_SIGNATURE = b"PK\x05\x06", b"PK\x06\x06"
_TAIL_BYTES = 1024
# A member's own header can have a longer extra field than the directory shows.
_EXTRA_BYTES = 128
_MAX_MEMBER_BYTES = 2**27


def plan(fetcher: Fetcher) -> Plan:
    hub = HubDataSet(REPOSITORY, REVISION, "screenshots", FIX)
    archive = _SplitZip(hub)
    directory = fetcher.needed_to_plan(fetcher.downloader.run(archive.directory, REPOSITORY))
    by_episode = defaultdict(list)
    for info in _members_in(directory):
        if name := _SCREENSHOT.fullmatch(info.filename):
            by_episode[name[2]].append(archive.member(info, f"screenshots/{name[1]}"))
    split_file = fetcher.needed_to_plan(_json_file(hub, _SPLIT_FILE))
    held_out = {name.removesuffix(".json") for name in read_json(split_file)["test"]} & by_episode.keys()
    if not held_out:
        raise RswtError(f"{REPOSITORY}: its archive has no screenshot of a held-out episode. Please report that.")
    episodes = ([*by_episode[one], _json_file(hub, f"annotations/{one}.json")] for one in sorted(held_out, key=digest))
    lists = split_file.read_bytes()
    split = RemoteFile(_SPLIT_FILE, [Piece(len(lists), lambda: lists)], lambda copy: copy.read_bytes() == lists)
    chosen = fetcher.as_many_as_fit(episodes, total_size, split.size)
    return Plan(
        summary=f"{len(chosen):,} of the {len(held_out):,} held-out episodes of GUIOdyssey's split random",
        licence="CC BY 4.0, and its authors ask that it be used for research.",
        revisions={REPOSITORY: hub.revision},
        files=[split, *(file for files in chosen for file in files)],
        needs_ocr=True,
    )


def _json_file(hub: HubDataSet, name: str) -> RemoteFile:
    return RemoteFile(name, [Piece(_ANNOTATION_BYTES, partial(get_whole, hub.url(name)))], _is_json)


def _is_json(path: Path) -> bool:
    try:
        return isinstance(read_json(path), dict)
    except RswtError:
        return False


class _SplitZip:
    """The archive of a data set's screenshots. Its positions count through all parts taken together."""

    def __init__(self, hub: HubDataSet) -> None:
        self._hub = hub
        self._parts = {name: size for name, size in hub.sizes.items() if _PART.fullmatch(name)}
        self._starts = [0, *accumulate(self._parts.values())]

    def directory(self) -> RemoteFile:
        """The list of members, as a file of its own. This makes a request, for the end of the archive."""
        tail = self._read(max(self._starts[-1] - _TAIL_BYTES, 0), self._starts[-1])
        signature, record = (_END_64_SIGNATURE, _END_64) if _END_64_SIGNATURE in tail else (_END_SIGNATURE, _END)
        if signature not in tail:
            raise BadResponse("what arrives is not the end of a ZIP archive")
        _, part, size, offset = record.unpack_from(tail, tail.rfind(signature))
        pieces = in_ranges(self._read, size, REQUEST_BYTES, first=self._starts[part] + offset)
        return RemoteFile("directory", pieces, lambda copy: bool(_members_in(copy)))

    def member(self, info: ZipInfo, path: str) -> RemoteFile:
        whole = Piece(info.file_size, partial(self._unpack, info))
        return RemoteFile(path, [whole], lambda copy: zlib.crc32(copy.read_bytes()) == info.CRC)

    def _unpack(self, info: ZipInfo) -> bytes:
        start = self._starts[info.volume] + info.header_offset
        header_bytes = _LOCAL_HEADER.size + len(info.filename.encode()) + _EXTRA_BYTES
        data = self._read(start, start + header_bytes + info.compress_size)
        _, name_bytes, extra_bytes = _LOCAL_HEADER.unpack_from(data)
        packed = BytesIO(data[_LOCAL_HEADER.size + name_bytes + extra_bytes :])
        try:
            return ZipExtFile(packed, "r", info).read(_MAX_MEMBER_BYTES)
        except (BadZipFile, EOFError, zlib.error):
            raise BadResponse("what arrives does not match its checksum") from None

    def _read(self, start: int, end: int) -> bytes:
        pieces = []
        for (name, size), first in zip(self._parts.items(), self._starts, strict=False):
            if start < first + size and first < end:
                pieces.append(self._hub.get(name, max(start - first, 0), min(end - first, size)))
        return b"".join(pieces)


def _members_in(directory: Path) -> list[ZipInfo]:
    """The entries of an archive's directory, or none if it is damaged."""
    data = directory.read_bytes()
    try:
        with ZipFile(BytesIO(data + _END.pack(_END_SIGNATURE, 0, len(data), 0))) as archive:
            return archive.infolist()
    except BadZipFile:
        return []
