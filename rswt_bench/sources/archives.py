"""Reading the members of a ZIP archive within limits, since a small file can unpack to any size."""

from collections.abc import Collection
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

MAX_MEMBERS = 100_000


class OverLimit(Exception):
    """Packed input that holds too much. Its message states the limit, as in `over 256 MiB of records`."""


def check_members(archive: ZipFile, names: Collection[str], max_bytes: int, what: str) -> None:
    """Raise `OverLimit` if these members are too many, or too large together. Nothing is unpacked."""
    if len(names) > MAX_MEMBERS:
        raise OverLimit(f"over {MAX_MEMBERS:,} files of {what}")
    if sum(archive.getinfo(name).file_size for name in names) > max_bytes:
        raise OverLimit(f"over {max_bytes >> 20:,} MiB of {what}")


def read_member(archive: ZipFile, name: str, most: int | None = None) -> bytes:
    """A member's bytes, or its first `most`. No more are unpacked than the archive states."""
    member = archive.getinfo(name)
    # The other methods unpack a whole block at once, however large it turns out to be.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile(f"{name} is not deflated")
    with archive.open(member) as stream:
        return stream.read(most or member.file_size)
