"""Finished predictions and renderings: a file each, named by all that went into it.

Each is written whole or not at all, so runs on several machines can share the folder, or copy it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rswt_bench.utils.files import check_format, write_text

FORMAT, FORMAT_VERSION = "rswt-stage", 1


@dataclass(frozen=True)
class Shelf:
    folder: Path

    def get(self, key: str) -> dict[str, Any] | None:
        """A file that a copy cut short counts as missing."""
        with suppress(FileNotFoundError, ValueError):
            record = json.loads(self.path(key).read_bytes())
            check_format(record, FORMAT, FORMAT_VERSION, self.path(key))
            return dict(record)
        return None

    def put(self, key: str, record: dict[str, Any]) -> None:
        write_text(self.path(key), json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **record}))

    def path(self, key: str, suffix: str = ".json") -> Path:
        return self.folder / f"{key[:32]}{suffix}"
