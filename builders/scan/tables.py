"""The scan's Parquet files. Each is named by all that went into it, so a changed source is scanned again."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rswt_bench.data.episode import Screenshot
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import digest, file_stamp, replacing

FORMAT, FORMAT_VERSION = "rswt-scan", 1
# Raise this when a reader, a feature or a screening rule changes what the same file gives.
_RULES = 2


@dataclass(frozen=True)
class TableFile:
    """A table, with notes as JSON."""

    path: Path

    @classmethod
    def named(cls, kind: str, stamp: object) -> "TableFile":
        return cls(cache_folder("scan") / kind / f"{digest([FORMAT_VERSION, _RULES, stamp])[:32]}.parquet")

    def write(self, rows: Sequence[dict[str, Any]], schema: pa.Schema, **notes: object) -> None:
        header = json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **notes})
        with replacing(self.path) as scratch:
            table = pa.Table.from_pylist(rows, schema.with_metadata({"rswt": header}))
            pq.write_table(table, scratch, compression="zstd", write_page_checksum=True, write_statistics=False)

    def read(self) -> tuple[pa.Table, dict[str, Any]]:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                return file.read(use_threads=False), json.loads(file.schema_arrow.metadata[b"rswt"])
        except FileNotFoundError:
            fix = "If the scan ran on a cluster, set $RSWT_CACHE to a folder that all of its nodes share."
            raise RswtError(f"{self.path}: was scanned, but is not there. {fix}") from None
        except (OSError, pa.ArrowException):
            self.path.unlink()
            raise RswtError(f"{self.path}: this cache file was damaged, and is removed. Run the build again.") from None


def screenshot_stamps(screenshots: Iterable[Screenshot]) -> Iterator[object]:
    """Each is all or part of the file at its `path`."""
    return ([repr(screenshot), file_stamp(screenshot.path)] for screenshot in screenshots)  # type: ignore[attr-defined]
