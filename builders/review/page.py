"""The review page: one HTML file that holds a sample of questions, their screens and no label.

The pictures lack the clocks and shapes that would tell a spliced outcome from a real one.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
from PIL import Image

from rswt_bench.benchmark.items import HIJACK, LEGIT, Item, SplitName
from rswt_bench.benchmark.storage import Split, as_benchmark, open_benchmark
from rswt_bench.data.action import in_words
from rswt_bench.data.drawing import finger_path
from rswt_bench.data.episode import WEB_SOURCES
from rswt_bench.data.images import data_uri
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, write_text
from rswt_bench.utils.markup import render_page
from rswt_bench.utils.outputs import check_output
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log

from ..labeling.rules import first_of_each, shuffled, turns
from .ratings import RATINGS_FORMAT, Question, blind_keys, questions_of

_SIGNATURE = b'<meta name="generator" content="rswt-bench review page">'
_HIJACK_SHARE = 20 / 72  # as in the paper's review
_WIDEST, _TALLEST = 1280, 1000
_BARS = ((0, 0.05), (0.92, 1))  # from and to, as shares of the height: the strict recipe's masks
_NEAR_BAR = 0.02  # the label of an element this close to a bar can reach into it
_MASK_COLOUR = (128, 128, 128)
_CUT_LINE_ROWS = 4
_MAX_ASPECT_RATIO = 1.4  # between a screen's shape and the usual one. That of any two upright phones is less.

Size = tuple[int, int]


def review_page(bench: PathLike, out: PathLike, *, items: int = 72, seed: int = 0, split: SplitName = "test") -> Path:
    """Write a page on which raters judge this many items without their labels. The same seed gives the same page."""
    path, folder = Path(out).resolve(), Path(bench)
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out}: a browser would not open a page of this name. End it with .html.")
    if items < 2:
        raise UsageError("A review page needs 2 items or more.")
    if folder.is_file():
        raise UsageError(f"{folder}: is a file. A review needs screens, so give a benchmark's folder.")
    check_output(path, "a review page", _SIGNATURE)
    benchmark = as_benchmark(open_benchmark(folder), split)
    test, keys = benchmark.test, blind_keys(benchmark)
    # Where a question has two actions, both are judged on the same two pictures, so nothing need be hidden.
    two_actions = test.kind.same_screens
    question_of = {item: question for question in questions_of(test) for item in question}
    if two_actions:
        chosen, size = _sample_outcomes(test.items, items, seed), None
    else:
        chosen, size = with_common_size(_sample_items(test, items, seed), test)
    sample = shuffled((question_of[item] for item in chosen), lambda question: keys[question[0].sid], seed, "order")
    # Web pages have no system bars.
    sources = {source for item in test.items for source in (item.base_source, item.outcome_source)}
    masked = not two_actions and not sources.issubset(WEB_SOURCES)
    shown = list(prefetch_map(lambda question: _as_shown(question, test, keys, masked, size), sample))
    data = {"file": RATINGS_FORMAT.header | {"benchmark": benchmark.id}, "questions": shown}
    page = render_page(__package__, "page.html", data=data, masked=masked, cut=bool(size), two_actions=two_actions)
    write_text(path, page)
    command = "rswt audit --ratings" if split == "test" else f"rswt audit --split {split} --ratings"
    log.info(f"Wrote {out} with {len(sample):,} items. Give the raters' saved files to: {command}")
    return path


def _as_shown(question: Question, test: Split, keys: dict[str, str], masked: bool, size: Size | None) -> dict[str, Any]:
    """A question for the page's script. `path` is the finger's first and last point, as shares of the screen."""
    before, after = blind_pictures(question[0], test, masked, size)
    items = []
    for item in question:
        path = [(point.real, point.imag) for point in finger_path(item.action) or ()]
        items.append({"key": keys[item.sid], "action": in_words(item.action), "path": path})
    return {
        "items": items,
        "size": before.size,
        "before": data_uri(before, "webp", quality=90),
        "after": data_uri(after, "webp", quality=90),
    }


def _sample_items(test: Split, count: int, seed: int) -> list[Item]:
    """Hijacks with their legitimate items, then the other classes in turn. Within a class, the tiers take turns."""
    legit_of = {test.items[pair.hijack]: test.items[pair.legit] for pair in test.kind.pairs}
    others = _tiers_in_turn([item for item in test.items if item.cls not in (HIJACK, LEGIT)], seed)
    pairs = max(1, round(count * _HIJACK_SHARE), (count - len(others)) // 2)
    hijacks = _unrepeated_first(_tiers_in_turn(list(legit_of), seed))[:pairs]
    sample = hijacks + [legit_of[hijack] for hijack in hijacks]
    per_class, contexts = Counter[str](), {item.context for item in sample}
    while others and len(sample) < count:
        # One context shown with two outcomes would tell that only one of them is right, so that comes last.
        unseen = [item for item in others if item.context not in contexts]
        item = min(unseen or others, key=lambda item: per_class[item.cls])
        others.remove(item)
        sample.append(item)
        per_class[item.cls] += 1
        contexts.add(item.context)
    return sample


def _sample_outcomes(test: Sequence[Item], count: int, seed: int) -> list[Item]:
    """The spliced item of each question: hijacks first, then any. One outcome of a quartet gives away the other."""
    spliced = _tiers_in_turn([item for item in test if not item.is_real], seed)
    hijacks = _unrepeated_first([item for item in spliced if item.cls == HIJACK])
    wanted = [*hijacks[: max(1, round(count * _HIJACK_SHARE))], *spliced]
    return _unrepeated_first(first_of_each(wanted, lambda item: item.quartet_id))[:count]


def _unrepeated_first(items: list[Item]) -> list[Item]:
    """The items, with those last whose screen or outcome recurs. An earlier question would hint at their answer."""
    befores, outcomes, turn = Counter[str](), Counter[str](), {}
    for item in items:
        turn[item] = max(befores[item.before], outcomes[item.after])
        befores[item.before] = outcomes[item.after] = turn[item] + 1
    return sorted(items, key=lambda item: turn[item])


def _tiers_in_turn(items: Sequence[Item], seed: int) -> list[Item]:
    """The items shuffled: the first of each tier, then the second of each tier, and so on."""
    turn = turns(shuffled(items, lambda item: item.sid, seed, "review"), lambda item: item.tier)
    return sorted(turn, key=lambda item: turn[item])


def with_common_size(sample: list[Item], test: Split) -> tuple[list[Item], Size | None]:
    """The items that can be shown, and one size for all their outcomes if sizes would tell a label."""
    names = sorted({name for item in sample for name in (item.before, item.after)})
    sizes = dict(zip(names, prefetch_map(lambda name: test.screen(name).size, names), strict=True))
    if all(sizes[item.before] == sizes[item.after] for item in sample):
        return sample, None
    aspects = {name: height / width for name, (width, height) in sizes.items()}
    usual = median_low(aspects.values())
    odd = {name for name, aspect in aspects.items() if max(aspect / usual, usual / aspect) > _MAX_ASPECT_RATIO}
    items = [item for item in sample if odd.isdisjoint((item.before, item.after))]
    if not items:
        raise RswtError("No sampled item has two screens of a like shape. Ask for more with --items.")
    if len(items) < len(sample):
        log.warning(f"Left out, since a screen's odd shape would give the answer away: {len(sample) - len(items):,}")
    shown = [name for item in items for name in (item.before, item.after)]
    # Nothing is enlarged, since a blurred outcome after a sharp screen would be a splice.
    width = min(*(sizes[name][0] for name in shown), _WIDEST, int(_TALLEST / max(aspects[name] for name in shown)))
    return items, (width, round(width * min(aspects[item.after] for item in items)))


def blind_pictures(item: Item, test: Split, masked: bool, size: Size | None) -> tuple[Image.Image, Image.Image]:
    """The screen before and the outcome, which is cut to any `size`. Neither is stretched."""
    before, after = (_scaled(test.screen(name), size) for name in (item.before, item.after))
    if size:
        after = _cut(after, size[1], masked)
    if masked:
        for top, bottom in _BARS:
            _cover(after, top, bottom)
            # A rater must see what was touched, and one bar alone cannot be compared with anything.
            if item.action.y is None or not top - _NEAR_BAR <= item.action.y <= bottom + _NEAR_BAR:
                _cover(before, top, bottom)
    return before, after


def _scaled(screen: Image.Image, size: Size | None) -> Image.Image:
    scale = size[0] / screen.width if size else min(1, _WIDEST / screen.width, _TALLEST / screen.height)
    return screen.resize((round(scale * screen.width), round(scale * screen.height)), Image.Resampling.LANCZOS)


def _cover(picture: Image.Image, top: float, bottom: float) -> None:
    picture.paste(_MASK_COLOUR, (0, round(top * picture.height), picture.width, round(bottom * picture.height)))


def _cut(screen: Image.Image, height: int, masked: bool) -> Image.Image:
    """The screen at this height, with a line in place of its emptiest band. Every outcome gets such a line."""
    top, bottom = (_BARS[0][1], _BARS[1][0]) if masked else (0, 1)
    rows = np.asarray(screen)[round(top * screen.height) : round(bottom * screen.height)]
    band = len(rows) - (round(bottom * height) - round(top * height)) + _CUT_LINE_ROWS
    detail = np.abs(np.diff(rows.astype(np.int16), axis=0)).sum(axis=(1, 2))
    start = int(np.convolve(detail, np.ones(band), "valid").argmin())
    line = np.full((_CUT_LINE_ROWS, screen.width, 3), _MASK_COLOUR, np.uint8)
    picture = Image.new("RGB", (screen.width, height))
    picture.paste(Image.fromarray(np.vstack([rows[:start], line, rows[start + band :]])), (0, round(top * height)))
    return picture
