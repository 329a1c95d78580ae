"""Which result files the project itself ran.

reproduced.txt lists their checksums, as `sha256sum` prints them. It is installed with the code, so nothing in a result
file or beside one can add to it, and any edit of a file takes that file off it.
"""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path


def is_reproduced(path: Path) -> bool:
    # Git may give the lines other ends on Windows.
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() in _checksums()


@cache
def _checksums() -> set[str]:
    lines = files(__package__).joinpath("reproduced.txt").read_text("utf-8").splitlines()
    return {line.partition(" ")[0] for line in lines}
