"""The review page: one HTML file that holds its screens and no label."""

from pathlib import Path
from typing import Any

from rswt_bench.benchmark.items import Item, is_forks
from rswt_bench.benchmark.storage import Benchmark, open_benchmark
from rswt_bench.data.action import in_words
from rswt_bench.data.drawing import finger_path
from rswt_bench.data.images import data_uri
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, write_text
from rswt_bench.utils.html import render_page
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

from ..labeling.transitions import shuffled
from .pictures import blind_pictures, needs_masks
from .questions import Question, sample_questions
from .ratings import RATINGS_FORMAT, blind_key

_SIGNATURE = b'<meta name="generator" content="rswt-bench review page">'


def review_page(bench: PathLike, out: PathLike, *, items: int = 72, seed: int = 0) -> Path:
    """Write a page on which raters judge this many items without their labels. The same seed gives the same page."""
    path, folder = Path(out).resolve(), Path(bench)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out}: a browser would not open a page of this name. End it with .html.")
    if items < 2:
        raise UsageError("A review page needs 2 items or more.")
    if folder.is_file():
        raise UsageError(f"{folder}: is a file. A review needs screens, so give a benchmark's folder.")
    if path.exists():
        with path.open("rb") as stream:
            if _SIGNATURE not in stream.read(1024):
                raise RswtError(f"{path}: is not a review page, so it was not replaced. Choose another name.")
    benchmark = open_benchmark(folder)
    sample = sample_questions(benchmark.test.items, items, seed)
    sample = shuffled(sample, lambda question: question[0].sid, benchmark.id, seed, "order")
    masked, forks = needs_masks(benchmark.test), is_forks(benchmark.test.items)
    shown = list(prefetch_map(lambda question: _as_shown(question, benchmark, masked), sample))
    data = {"file": RATINGS_FORMAT.header | {"benchmark": benchmark.id}, "questions": shown}
    write_text(path, render_page(__package__, "page.html", data=data, masked=masked, forks=forks))
    log.info(f"Wrote {out} with {len(sample):,} items. Give the raters' saved files to: rswt audit --ratings")
    return path


def _as_shown(question: Question, benchmark: Benchmark, masked: bool) -> dict[str, Any]:
    before, after = blind_pictures(question[0], benchmark.test, masked)
    return {
        "items": [_action_of(item, benchmark.id) for item in question],
        "size": before.size,
        "before": data_uri(before, "webp", quality=90),
        "after": data_uri(after, "webp", quality=90),
    }


def _action_of(item: Item, benchmark_id: str) -> dict[str, Any]:
    """`path` is the finger's first and last point, as shares of the screen, or empty."""
    path = [(point.real, point.imag) for point in finger_path(item.action) or ()]
    return {"key": blind_key(benchmark_id, item.sid), "action": in_words(item.action), "path": path}
