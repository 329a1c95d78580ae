"""The page of `rswt eval --mistakes`: the site's cards for each row's worst items, with all they need in one file."""

import base64
import hashlib
from pathlib import Path

from PIL import Image

from rswt_bench.benchmark.answer_key import key_of
from rswt_bench.benchmark.storage import HEADER, Benchmark, as_benchmark, screen_names
from rswt_bench.results.mistakes import FALSE_ALARM_RATE, worst_mistakes
from rswt_bench.results.notes import heading
from rswt_bench.results.ranking import Board
from rswt_bench.results.schema import NOT_RUN, Result
from rswt_bench.utils.files import read_json, write_text
from rswt_bench.utils.markup import render_page
from rswt_bench.utils.parallel import prefetch_map

from .assets import data_script, scripts, styles
from .data import cards_data, encoded_screen, item_details, item_pictures

# Many rows, as of a grid, share the room.
_ITEMS_IN_ALL, _FEWEST_OF_A_ROW, _MOST_OF_A_ROW = 60, 5, 20
_SPLITS = {
    "test": "These items are of the test split, and tuning on them flatters a detector. Tune on --split validation.",
    "validation": "These items are of the validation split, which is for choosing a design and its settings.",
    "train": "These items are of the training split, which flatters whatever was fitted on it.",
}


def write_page(board: Board, bench: Benchmark, results: Path, path: Path) -> Path:
    """Write the page to `path`, and return that. The rows' artifacts are below `results`."""
    benchmark, kind = as_benchmark(bench, board.benchmark.split), board.kind
    room = min(_MOST_OF_A_ROW, max(_FEWEST_OF_A_ROW, _ITEMS_IN_ALL // len(board.rows)))
    mistakes = [_mistakes_made(row.result) for row in board.rows]
    worst = {index for indices in mistakes for index in indices[:room]}
    shown = worst.union(*(unit for unit in kind.units if worst.intersection(unit)))
    sids = {kind.labels[index].sid for index in shown}
    items = [item for item in benchmark.test.items if item.sid in sids]
    names = screen_names(items)
    # Items name their screens, so that the page holds each one once.
    pictures = item_pictures(benchmark.test, items, {name: name for name in names})
    data = cards_data(board, key_of(benchmark).traits, pictures)
    # Any other item only counts towards a threshold or a share.
    data["items"] = [item if index in shown else {"real": item["real"]} for index, item in enumerate(data["items"])]
    data["quartets"] = [unit for unit in data["quartets"] if unit[0] in shown]
    data["screens"] = dict(prefetch_map(lambda name: (name, _inline(benchmark.test.screen(name))), names))
    script = ""
    for number, (row, indices) in enumerate(zip(board.rows, mistakes, strict=True)):
        data["detectors"][number] |= {"worst": indices[:room], "mistakes": len(indices)}
        twins = [] if kind.same_screens else [data["items"][index]["twin"] for index in indices[:room]]
        wanted = [index for index in (*indices[:room], *twins) if index is not None]
        script += data_script(f"page/detector-{number}.js", item_details(row.result, wanted, results, _inline))
    script = f"{scripts('mistakes.js')}\n{script}{data_script('page/board.js', data)}showMistakes();\n"
    page = render_page(
        __package__,
        "mistakes.html",
        split=_SPLITS[board.benchmark.split],
        heading=heading(board),
        false_alarms=f"{FALSE_ALARM_RATE:.0%}",
        # Licence notices must stay with the screens.
        notices=read_json(benchmark.folder / HEADER).get("notices") or [],
        styles=styles(),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_text(path, page)
    return path


def _mistakes_made(result: Result) -> list[int]:
    """An item that a stopped run never came to has nothing to show."""
    return [index for index in worst_mistakes(result) if result.outcomes[result.labels[index].sid] != NOT_RUN]


def _inline(image: Image.Image) -> str:
    image_format, encoded = encoded_screen(image)
    return f"data:image/{image_format};base64,{base64.b64encode(encoded).decode()}"
