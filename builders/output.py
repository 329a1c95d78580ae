"""Writing a benchmark folder: never over someone else's files, and never half-finished.

Everything is staged in a hidden folder inside the output. The header leaves first and arrives last, so a
folder with a header is whole. A rerun keeps the screens that a killed build had staged.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rswt_bench.benchmark.items import Item
from rswt_bench.benchmark.storage import (
    FORMAT,
    FORMAT_VERSION,
    HEADER,
    METADATA,
    Split,
    screen_file,
    screen_names,
    write_items,
)
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.images import pixel_hash, save_png
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import check_format, file_digest, read_json, replacing, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from .auditing.report import audit_subject
from .auditing.subject import built_subject
from .cards.card import data_card
from .scan.kept import KeptScreen

_STAGE = ".rswt-unfinished"
_CARD = "README.md"
_SPLITS = ("test", "train")
_OURS_IN_A_SPLIT = re.compile(r"screens|screens/[0-9a-f]{32}\.png|metadata\.parquet")
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db"}


def check_output(out: Path) -> None:
    """Refuse an output where the build would replace anything that it did not write."""

    def refuse(problem: str) -> RswtError:
        return RswtError(f"{out}: {problem}, so nothing was written. Move it, or choose another --out.")

    if not out.exists():
        return
    if not out.is_dir():
        raise refuse("is a file")
    if (out / HEADER).exists():
        try:
            header = read_json(out / HEADER)
            check_format(header, FORMAT, FORMAT_VERSION, out / HEADER)
        except RswtError:
            raise refuse(f"holds a {HEADER} that this release did not write") from None
        if (out / _CARD).exists() and file_digest(out / _CARD) != header.get("card_sha256"):
            raise refuse(f"its {_CARD} was edited")
    elif not (out / _STAGE).exists():
        for path in out.iterdir():
            if path.name not in _DESKTOP_LITTER:
                raise refuse(f"holds {path.name}, and is not a benchmark")
    for split in (out / name for name in _SPLITS):
        if split.is_symlink() or split.is_file():
            raise refuse(f"its {split.name} is not a plain folder")
        for path in split.rglob("*"):
            ours = _OURS_IN_A_SPLIT.fullmatch(path.relative_to(split).as_posix())
            if not ours and path.name not in _DESKTOP_LITTER:
                raise refuse(f"holds {path.relative_to(out)}, which is no part of a benchmark")


def write_benchmark(
    out: Path,
    header: dict[str, Any],
    splits: Mapping[str, Sequence[Item]],
    screenshots: Mapping[str, Screenshot],
    workers: int | None,
) -> None:
    check_output(out)
    stage = out / _STAGE
    stage.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(stage / "lock", timeout=0):
            staged = [name for name in _SPLITS if splits[name]]
            for name in staged:
                _stage_split(stage / name, splits[name], screenshots, workers)
            subject = built_subject(header, *(Split(tuple(splits[name]), stage / name) for name in _SPLITS))
            audit = audit_subject(subject, every_file=False, workers=workers)
            write_text(stage / _CARD, data_card(subject, audit))
            header = {**header, "card_sha256": file_digest(stage / _CARD)}
            write_text(stage / HEADER, json.dumps(header, indent=2, ensure_ascii=False) + "\n")

            (out / HEADER).unlink(missing_ok=True)
            for name in _SPLITS:
                if (out / name).exists():
                    shutil.rmtree(out / name)
            for name in (*staged, _CARD, HEADER):
                (stage / name).replace(out / name)
    except Timeout:
        raise RswtError(f"{out}: another build is writing here. Wait, or choose another --out.") from None
    shutil.rmtree(stage)
    (log.info if audit.ok else log.warning)(f"{audit.summary()} {out / _CARD} has the whole audit.")


def _stage_split(
    folder: Path, items: Sequence[Item], screenshots: Mapping[str, Screenshot], workers: int | None
) -> None:
    def store(name: str) -> None:
        screenshot = screenshots[name]
        if isinstance(screenshot, KeptScreen):
            with replacing(paths[name]) as scratch:
                shutil.copyfile(screenshot.path, scratch)
            return
        image = screenshot.load()
        if pixel_hash(image) != name:
            raise RswtError(f"{screenshots[name]}: changed during the build. Run the build again.")
        save_png(image, paths[name])

    paths = {name: folder / screen_file(name) for name in screen_names(items)}
    for leftover in set(folder.glob("screens/*")) - set(paths.values()):
        leftover.unlink()
    missing = [name for name, path in paths.items() if not path.exists()]
    for _ in progress(prefetch_map(store, missing, workers), f"Writing {folder.name} screens", len(missing)):
        pass
    write_items(items, folder / METADATA)
