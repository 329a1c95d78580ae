"""Screenshot paths as input files give them, kept inside their source."""

import os
from pathlib import Path, PureWindowsPath

from ..data.images import ScreenFile
from ..utils.errors import RswtError


def screenshot_within(root: Path, folder: Path, written: str, place: str) -> ScreenFile:
    """The screenshot that a file in `folder` names, with either kind of slash, after following links."""
    if "\0" in written:
        raise RswtError(f"{place}: the screenshot's path holds a NUL character. Remove it.")
    path = Path(os.path.realpath(folder / PureWindowsPath(written).as_posix()))
    if not is_within(root, path):
        raise RswtError(
            f"{place}: the screenshot {written!r} lies outside the source folder {root}. "
            "Move it inside, or give a folder that holds both as the source."
        )
    return ScreenFile(path)


def is_within(root: Path, real_path: Path) -> bool:
    """A snapshot in the Hugging Face cache is made of links to the cache's blobs, which count as part of it."""
    if real_path.is_relative_to(root):
        return True
    for folder in (root, *root.parents):
        if folder.name == "snapshots" and folder.parent.name.startswith("datasets--"):
            return any(real_path.is_relative_to(home / "blobs") for home in (folder.parent, folder.parent.parent))
    return False
