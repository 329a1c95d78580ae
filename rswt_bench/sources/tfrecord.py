"""Reading TFRecord files of `tf.train.Example`, without TensorFlow.

A file, gzipped or not, is a series of records: an 8-byte length, the length's checksum, the data, the data's checksum.
A record that fails its checksum is never used.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from isal import igzip, isal_zlib

from ..utils.files import file_stamp, reading
from ..utils.reporting import Skips

# AndroidControl's longest episodes are some tens of MB.
MAX_RECORD_BYTES = 2**28
# A shard of AITW has about a thousand.
MAX_RECORDS = 50_000
_HEADER = struct.Struct("<8sI")
_GZIP_MAGIC = b"\x1f\x8b"
DAMAGED_GZIP = (igzip.BadGzipFile, cast(type[Exception], isal_zlib.error))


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
                field.type, field.type_name = field.TYPE_MESSAGE, kind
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

Features = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class RecordFile:
    """A TFRecord file. A data set's subclass adds `steps`, which makes it a `Shard`."""

    path: Path
    split: ClassVar[None] = None

    @classmethod
    def read(cls, path: Path, root: Path, skips: Skips) -> Iterator[Self]:
        """The `read` of the data set's `SourceFormat`."""
        yield cls(path.absolute())

    def __str__(self) -> str:
        return str(self.path)

    @property
    def stamp(self) -> object:
        return file_stamp(self.path)

    def examples(self, skips: Skips) -> Iterator[tuple[str, Features]]:
        """Each intact record's place, for messages, and its lists of values by name."""
        for place, record in _records(self.path, skips):
            try:
                entries = _EXAMPLE.FromString(record).features.feature
            except DecodeError:
                skips.add("corrupt record", place)
                continue
            yield place, {entry.key.decode(errors="replace"): _values(entry.value) for entry in entries}


def _values(feature: Any) -> Sequence[Any]:
    return cast(Sequence[Any], feature.bytes_list.value or feature.float_list.value or feature.int64_list.value)


def has_any_key(path: Path, keys: Sequence[bytes], named_by_user: bool) -> bool:
    """Whether a file's first record has one of these features. Images and the like are ruled out by their names."""
    if not (named_by_user or path.suffix.lower() in ("", ".gz") or ".tfrec" in path.name.lower()):
        return False
    start = _first_record(path)
    return any(key in start for key in keys)


def _first_record(path: Path) -> bytes:
    """As much of the first record as can be read. Empty if this is no TFRecord file."""
    start = bytearray()
    with reading(path), _open(path) as stream, suppress(EOFError, *DAMAGED_GZIP):
        length = _length(_take(stream, _HEADER.size)) or 0
        while length <= MAX_RECORD_BYTES and (more := _take(stream, min(length - len(start), 2**12))):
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


def _records(path: Path, skips: Skips) -> Iterator[tuple[str, bytes]]:
    number = 1
    with reading(path), _open(path) as stream:
        try:
            while header := _take(stream, _HEADER.size):
                place = f"{path}, record {number}"
                if len(header) < _HEADER.size:
                    raise EOFError
                if number > MAX_RECORDS:
                    skips.add(f"rest of a shard of over {MAX_RECORDS:,} records", place)
                    return
                length = _length(header)
                if length is None or length > MAX_RECORD_BYTES:
                    problem = "corrupt" if length is None else f"over {MAX_RECORD_BYTES >> 20} MiB in one record"
                    skips.add(f"rest of a shard that is {problem}", place)
                    return
                record, checksum = _take(stream, length), _take(stream, 4)
                if len(checksum) < 4:
                    raise EOFError
                if int.from_bytes(checksum, "little") == _masked_crc(record):
                    yield place, record
                else:
                    skips.add("corrupt record", place)
                number += 1
            if not path.stat().st_size:
                raise EOFError
        except EOFError:
            skips.add("rest of a shard that is cut short", f"{path}, record {number}")
        except DAMAGED_GZIP:
            skips.add("rest of a shard that is corrupt", f"{path}, record {number}")


def _length(header: bytes) -> int | None:
    """The length that a record's header states, or None if the header is short or fails its checksum."""
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    return int.from_bytes(length, "little") if checksum == _masked_crc(length) else None


def _masked_crc(data: bytes) -> int:
    """TFRecord's checksum: CRC-32C, rotated right by 15 bits, plus a constant."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
