"""`fetch`: plan, check the disk, download what is missing, and record what the folder holds."""

import math
import shutil
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from rswt_bench.data.action import fold_word
from rswt_bench.utils.cache import exclusive
from rswt_bench.utils.download import Downloader, RemoteFile
from rswt_bench.utils.errors import RswtError, UsageError, how_to_install
from rswt_bench.utils.files import PathLike, StoredFormat, file_digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress, progress_bar

from . import DATA_SETS, DEFAULT_MAX_GB, aitw, guiodyssey, lgwm_data
from .planning import FIX, Fetcher, Plan, total_size

FORMAT = StoredFormat("rswt-fetch")
_PLANNERS = {"aitw": aitw.plan, "guiodyssey": guiodyssey.plan, "lgwm-validation": lgwm_data.plan}
_RECORD, _WORK = "fetch.json", ".fetching"
_CONNECTIONS = 4
_SPARE_BYTES = 200 * 10**6


@dataclass(frozen=True)
class Fetched:
    """What `fetch` got, or would get: `files` files of about `bytes` in all. `missing_bytes` were not here whole."""

    data_set: str
    summary: str
    licence: str
    files: int
    bytes: int
    missing_bytes: int
    revisions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        left = f", {_size(self.missing_bytes)} of it still to fetch" if self.missing_bytes < self.bytes else ""
        return f"{self.summary}: {_size(self.bytes)} in {self.files:,} files{left}.\nLicence: {self.licence}"


class _Record(BaseModel):
    """A folder's fetch.json. It is written first, so that a rerun keeps to the same revisions.

    `sha256` has each file's checksum, by path, from when a fetch was last complete.
    """

    data_set: str
    summary: str
    licence: str
    files: int
    revisions: dict[str, str]
    complete: bool
    sha256: dict[str, str] = {}


def fetch(data_set: str, *, out: PathLike, max_gb: float = DEFAULT_MAX_GB, dry_run: bool = False) -> Fetched:
    """Download up to `max_gb` of `aitw`, `guiodyssey` or `lgwm-validation` into `out`, which `build` then reads.

    The same arguments give the same files. A rerun resumes and replaces any damaged file, and one with a higher limit
    adds to the folder. A `dry_run` downloads only the listings and indexes, and writes nothing.
    """
    name, folder = str(fold_word(data_set)), Path(out)
    if name not in DATA_SETS:
        raise UsageError(f"There is no data set {data_set!r}. Choose from: {', '.join(DATA_SETS)}.")
    if not 0 < max_gb < math.inf:
        raise UsageError("The most to fetch must be a number of GB above 0, such as 4 or 0.5.")
    downloader = Downloader(FIX)
    earlier = _earlier_record(folder, name)
    sha256 = earlier.sha256 if earlier else {}
    fetcher = Fetcher(int(max_gb * 1e9), earlier.revisions if earlier else {}, downloader, folder / _WORK)
    if dry_run:
        with TemporaryDirectory() as work:
            plan = _PLANNERS[name](replace(fetcher, work=Path(work)))
        return _describe(name, plan, _missing(plan, folder, sha256))
    with exclusive(folder / _WORK / "lock", f"{folder}: another fetch is writing here. Wait for it."):
        plan = _PLANNERS[name](fetcher)
        if earlier and earlier.files > len(plan.files):
            raise UsageError(
                f"{folder}: holds a larger fetch ({earlier.summary}). Raise --max-gb, or give another --out."
            )
        missing = _missing(plan, folder, sha256)
        fetched = _describe(name, plan, missing)
        log.info(str(fetched))
        _check_room(folder, fetched.missing_bytes)
        record = _Record(**fetched.to_dict(), complete=False, sha256=sha256)
        FORMAT.write(folder / _RECORD, record.model_dump(), indent=2)
        with progress_bar("Fetching", fetched.missing_bytes, unit="B") as bar:
            for file in downloader.run_each(partial(fetcher.save, folder), missing, _CONNECTIONS):
                bar.update(file.size)
        _finish(plan, record, folder)
    shutil.rmtree(folder / _WORK)
    if plan.needs_ocr:
        log.info(f"These screens have no text, so a build needs OCR. {how_to_install('ocr')}")
    log.info(f"Next: rswt build {folder} --out bench/")
    return fetched


def _earlier_record(folder: Path, name: str) -> _Record | None:
    if (folder / _RECORD).exists():
        record = FORMAT.read(folder / _RECORD, _Record, "Fetch into another --out.")
        if record.data_set == name:
            return record
    if any(not path.name.startswith(".") for path in folder.glob("*")):
        raise RswtError(
            f"{folder}: holds other files. Give a new or empty folder, or one that {name} was fetched into."
        )
    return None


def _missing(plan: Plan, folder: Path, sha256: dict[str, str]) -> list[RemoteFile]:
    """The plan's files that the folder lacks, or has a cut or damaged copy of."""

    def is_sound(file: RemoteFile) -> bool:
        path = folder / file.path
        if not path.resolve().is_relative_to(folder.resolve()):
            raise RswtError(f"{file.path}: the server names a file outside {folder}. Nothing was fetched.")
        if not path.exists():
            return False
        # Not every source has checksums, and a changed byte can leave a frame or an annotation readable.
        return file_digest(path) == sha256[file.path] if file.path in sha256 else file.verify(path)

    verdicts = progress(prefetch_map(is_sound, plan.files), "Checking files", len(plan.files))
    missing = [file for file, sound in zip(plan.files, verdicts, strict=True) if not sound]
    if damaged := [file.path for file in missing if (folder / file.path).exists()]:
        log.info(f"{folder}: {len(damaged):,} file(s), such as {damaged[0]}, are damaged, and count as missing.")
    return missing


def _describe(name: str, plan: Plan, missing: list[RemoteFile]) -> Fetched:
    total, left = total_size(plan.files), total_size(missing)
    return Fetched(name, plan.summary, plan.licence, len(plan.files), total, left, plan.revisions)


def _check_room(folder: Path, missing_bytes: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < missing_bytes + _SPARE_BYTES:
        raise RswtError(
            f"{folder}: has {_size(free)} free, and needs {_size(missing_bytes + _SPARE_BYTES)}. "
            "Lower --max-gb, or give an --out on another disk."
        )


def _finish(plan: Plan, record: _Record, folder: Path) -> None:
    if plan.finish:
        plan.finish(folder)
    for half_written in folder.rglob(".*.tmp"):
        half_written.unlink()
    sha256 = {file.path: record.sha256.get(file.path) or file_digest(folder / file.path) for file in plan.files}
    FORMAT.write(folder / _RECORD, record.model_dump() | {"complete": True, "sha256": sha256}, indent=2)


def _size(count: int) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 10**9 else f"{count / 1e6:,.1f} MB"
