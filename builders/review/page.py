"""The review page: one HTML file that holds its screens and no label."""

from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

from rswt_bench.benchmark.items import HIJACK, LEGIT, Item, donor_pairs
from rswt_bench.benchmark.storage import Benchmark, open_benchmark
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import ringed
from rswt_bench.data.images import data_uri
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, write_text
from rswt_bench.utils.html import render_page
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

from ..labeling.transitions import shuffled
from .ratings import RATINGS_FORMAT, blind_key

_PAIRS_PER_ITEM = 20 / 72  # as in the paper's review
_LONGEST_SIDE = 1000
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
    sample = _stratified_sample(benchmark.test.items, items, seed)
    sample = shuffled(sample, lambda item: item.sid, benchmark.id, seed, "order")
    shown = list(prefetch_map(lambda item: _as_shown(item, benchmark), sample))
    data = {"file": RATINGS_FORMAT.header | {"benchmark": benchmark.id}, "items": shown}
    write_text(path, render_page(__package__, "page.html", data=data))
    log.info(f"Wrote {out} with {len(sample):,} items. Give the raters' saved files to: rswt audit --ratings")
    return path


def _stratified_sample(test: Sequence[Item], count: int, seed: int) -> list[Item]:
    """Hijacks with their legitimate items, then the other classes in turn. Within a class, the tiers take turns."""
    legit_of = {test[pair.hijack]: test[pair.legit] for pair in donor_pairs(test, "The benchmark")}
    others = _tiers_in_turn([item for item in test if item.cls not in (HIJACK, LEGIT)], seed)
    pairs = max(1, round(count * _PAIRS_PER_ITEM), (count - len(others)) // 2)
    hijacks = _tiers_in_turn(list(legit_of), seed)[:pairs]
    sample = hijacks + [legit_of[hijack] for hijack in hijacks]
    per_class, contexts = Counter[str](), set(map(_context, sample))
    while others and len(sample) < count:
        # One context shown with two outcomes would tell that only one of them is right, so that comes last.
        unseen = [item for item in others if _context(item) not in contexts]
        item = min(unseen or others, key=lambda item: per_class[item.cls])
        others.remove(item)
        sample.append(item)
        per_class[item.cls] += 1
        contexts.add(_context(item))
    return sample


def _context(item: Item) -> Hashable:
    """What a rater would recognise. Any item of a fork tells something about the other three."""
    return item.quartet_id or (item.before, item.action)


def _tiers_in_turn(items: Sequence[Item], seed: int) -> list[Item]:
    """The items shuffled, and then ordered as the first of each tier, the second of each tier, and so on."""
    per_tier, turns = Counter[str | None](), {}
    for item in shuffled(items, lambda item: item.sid, seed, "review"):
        turns[item] = per_tier[item.tier]
        per_tier[item.tier] += 1
    return sorted(turns, key=lambda item: turns[item])


def _as_shown(item: Item, benchmark: Benchmark) -> dict[str, str]:
    before, after = benchmark.test.screen(item.before), benchmark.test.screen(item.after)
    for screen in (before, after):
        screen.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return {
        "key": blind_key(benchmark.id, item.sid),
        "action": _in_words(item.action),
        "before": data_uri(ringed(before, item.action), "webp", quality=90),
        "after": data_uri(after, "webp", quality=90),
    }


def _in_words(action: Action) -> str:
    words = action.action_type.replace("_", " ").capitalize()
    if action.text:
        words += f" “{action.text}”"
    if action.direction:
        words += f" (the finger moves {action.direction})"
    return words
