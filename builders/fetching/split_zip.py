"""Members of a ZIP archive in parts (.z01, .z02, .zip), read by byte range.

`zipfile` refuses such an archive as a whole, but it still parses the directory and unpacks and checks each member.
"""

import struct
import zlib
from collections.abc import Sequence
from io import BytesIO
from itertools import accumulate
from zipfile import BadZipFile, ZipExtFile, ZipFile, ZipInfo

from ..official.download import BadResponse, GetRange, exact_range

# The fields that are needed, from the format's specification (APPNOTE 4.3.7, 4.3.14 and 4.3.16).
_END = struct.Struct("<4s2xH4xII2x")  # its signature, and the directory's part, size and offset
_END_64 = struct.Struct("<4s16xI16xQQ")
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its signature, and the lengths of the name and the extra field
_END_SIGNATURE, _END_64_SIGNATURE = b"PK\x05\x06", b"PK\x06\x06"
_TAIL_BYTES = 1024
# A member's own header can have a longer extra field than the directory shows.
_EXTRA_BYTES = 128
_MAX_MEMBER_BYTES = 2**27


class SplitZip:
    """An archive whose `parts` are each a size and a way to get ranges, in order."""

    def __init__(self, parts: Sequence[tuple[int, GetRange]]) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(size for size, _ in parts)]

    def read(self, start: int, end: int) -> bytes:
        """A range of all parts taken together."""
        pieces = []
        for (size, get), first in zip(self._parts, self._starts, strict=False):
            if start < first + size and first < end:
                pieces.append(exact_range(get, max(start - first, 0), min(end - first, size)))
        return b"".join(pieces)

    def directory_span(self) -> tuple[int, int]:
        """Where the directory starts and ends."""
        tail = self.read(max(self._starts[-1] - _TAIL_BYTES, 0), self._starts[-1])
        for signature, record in ((_END_64_SIGNATURE, _END_64), (_END_SIGNATURE, _END)):
            if (position := tail.rfind(signature)) >= 0:
                _, part, size, offset = record.unpack_from(tail, position)
                return self._starts[part] + offset, self._starts[part] + offset + size
        raise BadResponse("what arrives is not the end of a ZIP archive")

    def member(self, info: ZipInfo) -> bytes:
        """A member's content, checked against its CRC."""
        start = self._starts[info.volume] + info.header_offset
        header_bytes = _LOCAL_HEADER.size + len(info.filename.encode()) + _EXTRA_BYTES
        data = self.read(start, start + header_bytes + info.compress_size)
        _, name_bytes, extra_bytes = _LOCAL_HEADER.unpack_from(data)
        packed = BytesIO(data[_LOCAL_HEADER.size + name_bytes + extra_bytes :])
        try:
            return ZipExtFile(packed, "r", info).read(_MAX_MEMBER_BYTES)
        except (BadZipFile, EOFError, zlib.error):
            raise BadResponse("what arrives does not match its checksum") from None


def members_in(directory: bytes) -> list[ZipInfo]:
    """The entries of a directory. Raises `BadZipFile`."""
    with ZipFile(BytesIO(directory + _END.pack(_END_SIGNATURE, 0, len(directory), 0))) as archive:
        return archive.infolist()
