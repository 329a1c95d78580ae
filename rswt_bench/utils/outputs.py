"""Checking a file that a command will write, before any work is done for it."""

from pathlib import Path
from tempfile import TemporaryFile

from .errors import RswtError

_HEAD_BYTES = 1024


def check_output(path: Path, kind: str, signature: bytes) -> None:
    """Raise if the file cannot be written, or would replace one that is not of this kind.

    `signature` is near the start of every file of the kind.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
        if not path.exists():
            return
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        raise RswtError(f"{path}: cannot be written: {error.strerror}. Choose another name.") from None
    if head and signature not in head:
        raise RswtError(f"{path}: is not {kind}, so it was not replaced. Choose another name.")
