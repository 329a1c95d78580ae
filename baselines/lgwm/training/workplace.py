"""A run's output folder. Until the run is done, all that it needs to go on after a kill lies in `.training`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import read_json, write_text

from ..checkpoint import CONFIG, TENSORS


@dataclass(frozen=True)
class Workplace:
    """`run` is all that decides the weights."""

    out: Path
    run: dict[str, Any]

    @property
    def work(self) -> Path:
        return self.out / ".training"

    @property
    def state(self) -> Path:
        return self.work / "state.pt"

    def is_finished(self) -> bool:
        """Refuses a folder that holds other weights, or another run's updates."""
        has_weights = (self.out / CONFIG).exists()
        if has_weights or self.state.exists():
            self._check(read_json(self.out / CONFIG if has_weights else self.work / CONFIG))
        elif (self.out / TENSORS).exists() and not self.work.exists():
            self._check(None)
        return has_weights and not self.work.exists()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.work / "lock", timeout=0).acquire()
        except Timeout:
            raise RswtError(f"{self.out}: another run is training here. Wait for it.") from None
        with lock:
            for half_written in self.work.glob(".*.tmp"):
                half_written.unlink()
            write_text(self.work / CONFIG, json.dumps({"training": {"run": self.run}}))
            yield
        shutil.rmtree(self.work)

    def _check(self, config: Any) -> None:
        try:
            earlier = dict(config["training"]["run"])
        except (KeyError, TypeError, ValueError):
            raise RswtError(f"{self.out}: holds other weights, which would be lost. Give another --out.") from None
        for key, value in earlier.items():
            if self.run.get(key) != value:
                was = "" if key in ("sources", "from") else f", which was {json.dumps(value)}"
                raise RswtError(
                    f"{self.out}: holds a run that differs in {key}{was}. Give another --out, or delete it."
                )
