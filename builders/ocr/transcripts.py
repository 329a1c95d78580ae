"""What OCR has read, kept by the hash of each screen's pixels as soon as it is read."""

import json
from collections.abc import Mapping

from rswt_bench.data.episode import Screenshot
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.files import check_format, digest, read_json, write_text

from ..scan.workers import Workers
from .engine import engine_identity, read_screen

FORMAT, FORMAT_VERSION = "rswt-ocr", 1


class Transcripts:
    """`texts` has only what this build asked for, so that what earlier ones read cannot change its choices."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._folder = cache_folder("ocr") / digest(engine_identity())[:16]
        self.texts: dict[str, str] = {}

    def read(self, screens: Mapping[str, Screenshot]) -> None:
        paths = {name: self._folder / name[:2] / f"{name}.json" for name in screens}
        new = [name for name, path in paths.items() if not path.exists()]
        label = f"OCR, after {len(self.texts):,} screens"
        texts = self._workers.map(read_screen, [screens[name] for name in new], len(new), label)
        for name, text in zip(new, texts, strict=True):
            write_text(paths[name], json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, "text": text}))
        for name, path in paths.items():
            check_format(transcript := read_json(path), FORMAT, FORMAT_VERSION, path)
            self.texts[name] = transcript["text"]
