"""Reading TFRecord files of `tf.train.Example`, without TensorFlow.

A file, gzipped or not, is a series of records: an 8-byte length, the length's checksum, the data, the data's checksum.
A record that fails its checksum is never used.
"""

import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from io import BufferedIOBase
from itertools import count
from pathlib import Path
from typing import Any, cast

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from isal import igzip

from ..utils.files import reading
from ..utils.reporting import Skips
from .archives import DAMAGED_GZIP
from .base import Shard, SourceFormat, StepRecord, Unusable, skipping

# AndroidControl's longest episodes are some tens of MB.
MAX_RECORD_BYTES = 2**28
# A shard of AITW has about a thousand.
MAX_RECORDS = 50_000
_HEADER = struct.Struct("<QI")
_GZIP_MAGIC = b"\x1f\x8b"
_CUT_SHORT = "rest of a shard that is cut short"
_CORRUPT = "rest of a shard that is corrupt"


def message_class(**messages: Mapping[str, tuple[int, str]]) -> Any:
    """The protocol buffer class of the first message, so that no generated code has to be shipped.

    Only the fields that are needed are declared, each by its number and its type, such as `(1, "repeated bytes")`.
    """
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field_name, (number, declared) in fields.items():
            *repeated, kind = declared.split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            if kind in messages:
                field.type = field.TYPE_MESSAGE
                field.type_name = kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))


_EXAMPLE = message_class(
    Example={"features": (1, "Features")},
    Features={"feature": (1, "repeated Entry")},
    Entry={"key": (1, "bytes"), "value": (2, "Feature")},
    Feature={"bytes_list": (1, "Bytes"), "float_list": (2, "Floats"), "int64_list": (3, "Integers")},
    Bytes={"value": (1, "repeated bytes")},
    Floats={"value": (1, "repeated float")},
    Integers={"value": (1, "repeated int64")},
)


def tfrecord_format(
    layout: str, subsets: str, keys: Sequence[bytes], read: Callable[[Path, Skips], Iterator[StepRecord]]
) -> SourceFormat:
    """A data set's format. A shard's name begins with the pattern `subsets`, or its first record has one of `keys`."""
    # gsutil adds `_.gstmp` to a download that is not finished.
    shard_name = re.compile(rf"({subsets})-\d{{5}}-of-\d{{5}}(_\.gstmp)?")

    def recognises(path: Path, named_by_user: bool) -> bool:
        if shard_name.fullmatch(path.name):
            return True
        # Images and the like are ruled out by their names.
        if not (named_by_user or path.suffix.lower() in ("", ".gz") or ".tfrec" in path.name.lower()):
            return False
        start = _first_record(path)
        return any(key in start for key in keys)

    return SourceFormat(layout, recognises, lambda path, root, skips: [Shard(path.absolute(), read)])


def examples(path: Path, skips: Skips) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    """Each intact record's place, for messages, and its lists of values by name."""
    with reading(path), _open(path) as stream:
        for number in count(1):
            place = f"{path}, record {number}"
            found = None
            with skipping(skips, place, _CORRUPT, *DAMAGED_GZIP), skipping(skips, place, _CUT_SHORT, EOFError):
                found = _next_record(stream, number, path)
            if found is None:
                return
            with skipping(skips, place, "corrupt record", DecodeError):
                yield place, _features(*found)


def _next_record(stream: BufferedIOBase, number: int, path: Path) -> tuple[bytes, bytes] | None:
    """A record's data and checksum, or None at the end. It raises if no later record can be found."""
    header = _take(stream, _HEADER.size)
    if not header and path.stat().st_size:
        return None
    length = _length(header)
    if number > MAX_RECORDS:
        raise Unusable(f"rest of a shard of over {MAX_RECORDS:,} records")
    data = _take(stream, length)
    checksum = _take(stream, 4)
    if len(checksum) < 4:
        raise EOFError
    return data, checksum


def _features(data: bytes, checksum: bytes) -> dict[str, list[Any]]:
    if int.from_bytes(checksum, "little") != _masked_crc(data):
        raise DecodeError
    features = {}
    for entry in _EXAMPLE.FromString(data).features.feature:
        values = entry.value.bytes_list.value or entry.value.float_list.value or entry.value.int64_list.value
        features[entry.key.decode(errors="replace")] = list(values)
    return features


def _first_record(path: Path) -> bytes:
    """As much of the first record as can be read. Empty if this is no TFRecord file."""
    start = bytearray()
    with reading(path), _open(path) as stream, suppress(EOFError, Unusable, *DAMAGED_GZIP):
        length = _length(_take(stream, _HEADER.size))
        while more := _take(stream, min(length - len(start), 2**12)):
            start += more
    return bytes(start)


def _open(path: Path) -> BufferedIOBase:
    with path.open("rb") as stream:
        is_gzip = stream.read(2) == _GZIP_MAGIC
    return cast(BufferedIOBase, igzip.open(path)) if is_gzip else path.open("rb")  # type: ignore[no-untyped-call]


def _take(stream: BufferedIOBase, size: int) -> bytes:
    """`size` bytes, or fewer at the end. `read` would look ahead, and lose intact bytes to damage further on."""
    pieces = []
    while size and (piece := stream.read1(size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _length(header: bytes) -> int:
    """The length that a record's header states. It raises if that cannot be used."""
    if len(header) < _HEADER.size:
        raise EOFError
    length, checksum = _HEADER.unpack(header)
    if checksum != _masked_crc(header[:8]):
        raise Unusable(_CORRUPT)
    if length > MAX_RECORD_BYTES:
        raise Unusable(f"rest of a shard that is over {MAX_RECORD_BYTES >> 20} MiB in one record")
    return int(length)


def _masked_crc(data: bytes) -> int:
    """TFRecord's checksum: CRC-32C, rotated right by 15 bits, plus a constant."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
