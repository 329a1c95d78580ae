"""The review page: one file that holds its screens, and no label."""

import base64
import json
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from string import Template

from PIL import Image

from rswt_bench.benchmark.items import HIJACK, LEGIT, Item, donor_pairs
from rswt_bench.benchmark.storage import Split, open_benchmark
from rswt_bench.data.action import Action
from rswt_bench.data.drawing import marked
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, write_text
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

from ..splicing import shuffled
from .ratings import FORMAT, FORMAT_VERSION, blind_key

# The paper's review had 20 pairs among its 72 items.
_PAIRS_AN_ITEM = 20 / 72
_LONGEST_SIDE = 1000
_MARK_SCALE = 2
_SIGNATURE = b'<meta name="generator" content="rswt-bench review page">'


def review_page(bench: PathLike, out: PathLike, *, items: int = 72, seed: int = 0) -> Path:
    """Write a page on which one rater after another judges this many items blind. The same seed gives the same page."""
    path, folder = Path(out).resolve(), Path(bench)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out}: a browser would not open a page of this name. End it with .html.")
    if items < 2:
        raise UsageError("A review page needs 2 items or more.")
    if folder.is_file():
        raise UsageError(f"{folder}: is a file. A review needs screens, so give a benchmark's folder.")
    _check_replaceable(path)
    benchmark = open_benchmark(folder)
    chosen = shuffled(
        _stratified(benchmark.test.items, items, seed), lambda item: item.sid, benchmark.id, seed, "order"
    )
    data = {
        "file": {"format": FORMAT, "format_version": FORMAT_VERSION, "benchmark": benchmark.id},
        "items": list(prefetch_map(lambda item: _shown(item, benchmark.id, benchmark.test), chosen)),
    }
    parts = {name: (files(__package__) / f"page.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    # With no "<" in it, typed text cannot end the script element.
    write_text(path, Template(parts["html"]).substitute(parts, data=json.dumps(data).replace("<", r"\u003c")))
    log.info(f"Wrote {out} with {len(chosen):,} items. Give the raters' saved files to: rswt-audit --ratings")
    return path


def _check_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as stream:
            if _SIGNATURE not in stream.read(1024):
                raise RswtError(f"{path}: exists, and is no review page, so nothing was written. Choose another name.")


def _stratified(test: Sequence[Item], count: int, seed: int) -> list[Item]:
    """Whole pairs of classes 1 and 3, then the other classes in turn. Within a class, the tiers take turns."""
    twins = {test[pair.hijack]: test[pair.legit] for pair in donor_pairs(test, "The benchmark")}
    others = [item for item in test if item.cls not in (HIJACK, LEGIT)]
    pairs = max(1, round(count * _PAIRS_AN_ITEM), (count - len(others)) // 2)
    hijacks = _tiers_in_turn(shuffled(twins, lambda item: item.sid, seed, "review"))[:pairs]
    chosen = [*hijacks, *map(twins.__getitem__, hijacks)]
    others = _tiers_in_turn(shuffled(others, lambda item: item.sid, seed, "review"))
    classes, contexts = Counter[str](), {(item.before, item.action) for item in chosen}
    while others and len(chosen) < count:
        # One step shown with two outcomes would tell that only one of them is right, so that comes last.
        item = min(others, key=lambda item: (classes[item.cls], (item.before, item.action) in contexts))
        if (item.before, item.action) in contexts:
            item = next((other for other in others if (other.before, other.action) not in contexts), item)
        others.remove(item)
        chosen.append(item)
        classes[item.cls] += 1
        contexts.add((item.before, item.action))
    return chosen


def _tiers_in_turn(items: Sequence[Item]) -> list[Item]:
    seen, turns = Counter[object](), {}
    for item in items:
        turns[item] = seen[item.tier]
        seen[item.tier] += 1
    return sorted(items, key=turns.__getitem__)


def _shown(item: Item, benchmark_id: str, split: Split) -> dict[str, str]:
    before, after = (split.screen(name).copy() for name in (item.before, item.after))
    for screen in (before, after):
        screen.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return {
        "key": blind_key(benchmark_id, item.sid),
        "action": _in_words(item.action),
        "before": _data_uri(marked(before, item.action, _MARK_SCALE) or before),
        "after": _data_uri(after),
    }


def _in_words(action: Action) -> str:
    text = f"“{action.text}”" if action.text else None
    direction = f"(the finger moves {action.direction})" if action.direction else None
    return " ".join(filter(None, [action.action_type.replace("_", " ").capitalize(), text, direction]))


def _data_uri(screen: Image.Image) -> str:
    stream = BytesIO()
    screen.save(stream, "WEBP", quality=90)
    return f"data:image/webp;base64,{base64.b64encode(stream.getvalue()).decode()}"
