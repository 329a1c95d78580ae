"""From a leaderboard to the files of its site."""

import json
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from rswt_bench.benchmark.answer_key import Traits, key_of
from rswt_bench.benchmark.items import parent_id
from rswt_bench.benchmark.storage import HEADER, Benchmark, open_benchmark, screen_names
from rswt_bench.results.ranking import Board
from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.files import write_text
from rswt_bench.utils.reporting import log

from ..figures import write_figures
from ..sheets import measured_sheet, quoted_sheet
from ..verify import LIMITS
from . import pictures
from .data import Json, board_data, board_name, details_of, sheet_data
from .pictures import Pictures

if TYPE_CHECKING:
    from ..ranking import Leaderboard

_PAGE, _MARK = "index.html", '<meta name="generator" content="rswt-leaderboard">'
_ASSETS = ("site.css", "common.js", "tables.js", "charts.js", "explorer.js", "main.js")
_OURS = (_PAGE, "assets", "boards", pictures.FOLDER)


def write_site(leaderboard: "Leaderboard", out: Path, with_screens: bool) -> Path:
    """An earlier site's files all go, so that no screen outlives --no-screens. Any others, such as a CNAME, stay."""
    is_ours = (out / _PAGE).is_file() and _MARK.encode() in (out / _PAGE).read_bytes()
    for name in (name for name in _OURS if not is_ours and (out / name).exists()):
        raise RswtError(f"{out / name}: is not from an earlier site, and would be lost. Give another --site.")
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".building-") as scratch:
        _write(leaderboard, new := Path(scratch), with_screens)
        for name in _OURS:
            if (out / name).exists():
                (out / name).replace(new / f"old-{name}")
            if (new / name).exists():
                (new / name).replace(out / name)
    return out / _PAGE


def _write(leaderboard: "Leaderboard", site: Path, with_screens: bool) -> None:
    for name in (_PAGE, *_ASSETS):
        write_text(
            site / ("" if name == _PAGE else "assets") / name, files(__package__).joinpath(name).read_text("utf-8")
        )
    quoted, benchmark, images = leaderboard._quoted, _benchmark_at_hand(leaderboard), Pictures(site, with_screens)
    boards: list[Board | None] = [
        *sorted(leaderboard._boards, key=lambda board: (board.trial, not board.benchmark.official))
    ]
    if quoted and not any(board and board.benchmark.id == quoted.benchmark for board in boards):
        boards.append(None)
    for number, board in enumerate(boards):
        folder, has_quoted = (
            site / "boards" / str(number),
            not board or bool(quoted and board.benchmark.id == quoted.benchmark),
        )
        data = _tables(leaderboard._only(board, has_quoted), folder)
        data["quoted"] = sheet_data(quoted_sheet(quoted, str)) if quoted and has_quoted else None
        if board:
            its_own = benchmark if benchmark and board.benchmark.id in (benchmark.id, parent_id(benchmark.id)) else None
            if with_screens and not its_own:
                log.warning(f"The site has no screens for the benchmark {board.benchmark.id}. Give it with --bench.")
            data |= _measured(leaderboard, board, its_own, with_screens, images)
            data["files"] += write_figures(board, folder)
            for place, row in enumerate(board.rows):
                details = details_of(row, leaderboard._folders[id(row.result)], images)
                _script(site, f"boards/{number}/detector-{place}.js", details)
        _script(site, f"boards/{number}/board.js", data)
    names = [board_name(board) if board else "The paper's benchmark (quoted figures)" for board in boards]
    _script(site, "boards/index.js", {"names": names, "limits": LIMITS})


def _benchmark_at_hand(leaderboard: "Leaderboard") -> Benchmark | None:
    given = leaderboard._bench or Path("bench")
    folder = given.parent if given.name == HEADER else given
    return open_benchmark(folder) if (folder / HEADER).is_file() else None


def _tables(leaderboard: "Leaderboard", folder: Path) -> Json:
    texts = {
        "table.md": leaderboard.markdown() + "\n",
        "table.tex": leaderboard.latex() + "\n",
        "table.csv": leaderboard.csv(),
        "table.json": json.dumps(leaderboard.rows(), indent=2) + "\n",
    }
    for name, text in texts.items():
        write_text(folder / name, text)
    return {"files": list(texts)}


def _measured(
    leaderboard: "Leaderboard", board: Board, benchmark: Benchmark | None, with_screens: bool, images: Pictures
) -> Json:
    labels, key = (
        board.rows[0].result.labels,
        key_of(benchmark) if benchmark else leaderboard._keys.get(board.benchmark.id),
    )
    traits = dict(key.traits) if key else {}
    if not key and board.benchmark.official:
        traits = {label.sid: Traits(label.base_episode.partition("/")[0], None) for label in labels}
    sids = {label.sid for label in labels}
    items = {item.sid: item for item in benchmark.test.items if item.sid in sids} if benchmark and with_screens else {}
    screens = images.screens(benchmark.test, screen_names(list(items.values()))) if benchmark else {}
    sheet = sheet_data(measured_sheet(board, leaderboard._reference, str))
    return {"sheet": sheet, **board_data(board, traits, items if items.keys() == sids else {}, screens)}


def _script(site: Path, path: str, value: object) -> None:
    """As a JSON string: an object literal would take a key named __proto__ for its prototype."""
    text = json.dumps(json.dumps(value, separators=(",", ":"), allow_nan=False)).replace("<", "\\u003c")
    write_text(site / path, f'received("{path}", JSON.parse({text}));\n')
