"""Writing a benchmark folder: never over someone else's files, and never half-finished.

Everything is staged in a hidden folder inside the output. The header leaves first and arrives last, so a
folder with a header is whole. A rerun reuses the screens that a killed build had staged.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rswt_bench.benchmark.items import SPLITS, Item
from rswt_bench.benchmark.storage import (
    BENCHMARK_FORMAT,
    HEADER,
    MAX_SCREENS_IN_FOLDER,
    METADATA,
    Split,
    screen_names,
    write_items,
)
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.images import pixel_hash, save_png
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import file_digest, read_json, replacing, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ..auditing.inputs import AuditInput, AuditScreens
from ..auditing.report import run_audit
from ..corpus.scan_cache import CopiedScreenshot
from .description import data_card

_STAGE = ".rswt-unfinished"
_CARD = "README.md"
_SPLIT_CONTENTS = re.compile(r"screens(/[0-9a-f]{2})?(/[0-9a-f]{32}\.png)?|metadata\.parquet")
_DESKTOP_FILES = {".DS_Store", "Thumbs.db"}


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
            header = BENCHMARK_FORMAT.check(read_json(out / HEADER), out / HEADER)
        except RswtError:
            raise refuse(f"holds a {HEADER} that this release did not write") from None
        if (out / _CARD).exists() and file_digest(out / _CARD) != header.get("card_sha256"):
            raise refuse(f"its {_CARD} was edited")
    elif not (out / _STAGE).exists():
        for path in out.iterdir():
            if path.name not in _DESKTOP_FILES:
                raise refuse(f"holds {path.name}, and is not a benchmark")
    for split in (out / name for name in SPLITS):
        if split.is_symlink() or split.is_file():
            raise refuse(f"its {split.name} is not a plain folder")
        for path in split.rglob("*"):
            is_expected = _SPLIT_CONTENTS.fullmatch(path.relative_to(split).as_posix())
            if not is_expected and path.name not in _DESKTOP_FILES:
                raise refuse(f"holds {path.relative_to(out)}, which is no part of a benchmark")


def write_audited_benchmark(
    out: Path,
    header: dict[str, Any],
    splits: Mapping[str, Sequence[Item]],
    screenshots: Mapping[str, Screenshot],
    workers: int | None,
    card: str = "pairs",
    with_probes: bool = True,
) -> None:
    """Write a benchmark folder, with its audit in its data card. `screenshots` go by screen name."""
    check_output(out)
    stage = out / _STAGE
    with exclusive(stage / "lock", if_busy=f"{out}: another build is writing here. Wait, or choose another --out."):
        staged = {}
        for name in SPLITS:
            items = tuple(splits.get(name, ()))
            staged[name] = Split(items, stage / name, in_subfolders=len(screen_names(items)) > MAX_SCREENS_IN_FOLDER)
        audited = AuditInput.of_splits(header, staged)
        screens = AuditScreens(audited, every_file=False)
        for split in staged.values():
            _write_split(split, screenshots, workers, screens)
        audit = run_audit(audited, screens, workers, with_probes)
        _publish(out, header, data_card(card, audited, audit, screens.features))
    shutil.rmtree(stage)
    summary = f"{audit.summary()} {out / _CARD} has the whole audit."
    if not audit.ok:
        raise RswtError(f"{out}: was written, but do not use it. {summary}")
    log.info(summary)


def _publish(out: Path, header: Mapping[str, Any], card: str) -> None:
    """Replace any benchmark in `out` by the staged splits, with this header and data card."""
    stage = out / _STAGE
    write_text(stage / _CARD, card)
    header = {**header, "card_sha256": file_digest(stage / _CARD)}
    write_text(stage / HEADER, json.dumps(header, indent=2, ensure_ascii=False) + "\n")
    (out / HEADER).unlink(missing_ok=True)
    for name in SPLITS:
        if (out / name).exists():
            shutil.rmtree(out / name)
    for staged in (stage / name for name in (*SPLITS, _CARD, HEADER)):
        if staged.exists():
            staged.replace(out / staged.name)


def _write_split(split: Split, screenshots: Mapping[str, Screenshot], workers: int | None, audit: AuditScreens) -> None:
    """Write a staged split. The `audit` gets each screen that is decoded for that, so that it need not be again."""
    folder, items = split.folder, split.items
    if not items:
        if folder.exists():
            shutil.rmtree(folder)
        return

    def store(name: str) -> None:
        if isinstance(copy := screenshots[name], CopiedScreenshot):
            with replacing(paths[name]) as scratch:
                shutil.copyfile(copy.path, scratch)
            return
        image = screenshots[name].load()
        if pixel_hash(image) != name:
            raise RswtError(f"{screenshots[name]}: changed during the build. Run the build again.")
        save_png(image, paths[name])
        audit.add(paths[name], image)

    paths = {name: split.screen_path(name) for name in screen_names(items)}
    wanted = {*paths.values(), *(path.parent for path in paths.values())}
    # In reverse, a folder comes after its files.
    for leftover in sorted(set(folder.glob("screens/**/*")) - wanted, reverse=True):
        if leftover.is_dir():
            leftover.rmdir()
        else:
            leftover.unlink()
    missing = [name for name, path in paths.items() if not path.exists()]
    list(progress(prefetch_map(store, missing, workers), f"Writing {folder.name} screens", len(missing)))
    write_items(items, folder / METADATA, split.in_subfolders)
