"""Saving a figure under the name that a user gave."""

from pathlib import Path
from typing import TYPE_CHECKING

from .errors import UsageError
from .files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}}


def plot_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower().lstrip(".")) not in _METADATA:
        raise UsageError(f"{path}: a plot is saved as PNG or PDF. End its name in .png or .pdf.")
    return suffix


def save_plot(figure: "Figure", path: PathLike) -> None:
    kind = plot_format(path)
    with replacing(Path(path)) as scratch:
        figure.savefig(scratch, format=kind, metadata=_METADATA[kind])
