"""The static site: its page and scripts, each board's data and downloads, and the images.

It makes no outside request, and loads its data as scripts so that it opens from a file.
"""

import re
import shlex
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

from rswt_bench.benchmark.answer_key import AnswerKey, Traits, key_of
from rswt_bench.benchmark.items import parent_id, split_of, without_split
from rswt_bench.benchmark.storage import HEADER, Benchmark, Split, as_benchmark, open_benchmark, screen_names
from rswt_bench.data.images import pixel_hash
from rswt_bench.results.ranking import Board
from rswt_bench.results.table import full_table
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import read_json, write_text
from rswt_bench.utils.markup import render_page
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ..load import LIMITS
from ..quoted import QuotedTable
from .assets import data_script, scripts, styles
from .data import Json, board_data, encoded_screen, item_details, item_pictures, table_data
from .wording import GLOSSARY, board_name, board_slug, board_summary, quoted_summary

_PAGE = "index.html"
_GENERATOR_TAG = b'<meta name="generator" content="rswt-leaderboard">'
_STAGING = ".building-"
_OWN_NAMES = (_PAGE, "assets", "boards", "screens")
_HTTPS_ADDRESS = re.compile(r"https://[\w.-]+(:\d+)?(/\S*)?")


class SiteInputs(NamedTuple):
    """Where the site finds screens, answer keys by benchmark id, and artifacts by the `id()` of their result."""

    bench: Path
    keys: dict[str, AnswerKey]
    result_folders: dict[int, Path]


class View(NamedTuple):
    """One choice in the site's menu: a board, the paper's table or both, and their `tables` to download, by file."""

    board: Board | None
    reference: str | None
    quoted: QuotedTable | None
    tables: dict[str, str]


def menu_order(board: Board) -> tuple[bool, ...]:
    return not board.kind.same_screens, board.trial, not board.benchmark.official


def write_site(views: list[View], inputs: SiteInputs, out: Path, with_screens: bool, repository: str | None) -> Path:
    """Replace all of an earlier site, so that no screen outlives --no-screens. Other files, such as a CNAME, stay."""
    if repository is not None and not _HTTPS_ADDRESS.fullmatch(repository):
        raise UsageError("The repository must be an https:// address, with no user name or password in it.")
    existing = [name for name in _OWN_NAMES if (out / name).exists()]
    if existing and not ((out / _PAGE).is_file() and _GENERATOR_TAG in (out / _PAGE).read_bytes()):
        raise RswtError(f"{out / existing[0]}: is not from an earlier site, and would be lost. Give another --site.")
    bench = inputs.bench.parent if inputs.bench.name == HEADER else inputs.bench
    benchmark = open_benchmark(bench) if (bench / HEADER).is_file() else None
    out.mkdir(parents=True, exist_ok=True)
    # A build that was killed has left its screens here, in the folder that gets published.
    for leftover in out.glob(f"{_STAGING}*"):
        shutil.rmtree(leftover)
    with TemporaryDirectory(dir=out, prefix=_STAGING) as scratch:
        staging = Path(scratch)
        _SiteWriter(staging, inputs, benchmark, with_screens).write(views, repository)
        for name in _OWN_NAMES:
            if name in existing:
                (out / name).replace(staging / f"old-{name}")
            if (staging / name).exists():
                (staging / name).replace(out / name)
    return out / _PAGE


@dataclass
class _SiteWriter:
    """Writes one site into an empty `folder`. `addresses` has each image that was copied, by its hash."""

    folder: Path
    inputs: SiteInputs
    benchmark: Benchmark | None
    with_screens: bool
    addresses: dict[str, str] = field(default_factory=dict)

    def write(self, views: list[View], repository: str | None) -> None:
        menu: list[dict[str, str]] = []
        seen: Counter[str] = Counter()
        for number, view in enumerate(views):
            name = board_name(view.board) if view.board else "Quoted: the paper's Table 1"
            slug = board_slug(view.board) if view.board else "paper-quoted"
            # Trials of one size can be on different items.
            seen[slug] += 1
            if seen[slug] > 1:
                name, slug = f"{name} ({seen[slug]})", f"{slug}-{seen[slug]}"
            menu.append({"name": name, "slug": slug, "folder": f"boards/{number}"})
            self._write_view(view, f"boards/{number}", slug)
        write_text(self.folder / "assets" / "site.css", styles())
        write_text(self.folder / "assets" / "site.js", scripts("main.js"))
        clone_address = shlex.quote(repository or "")
        page = render_page(
            __package__, _PAGE, boards=menu, limits=LIMITS, repository=repository, clone_address=clone_address
        )
        write_text(self.folder / _PAGE, page)
        # Licence notices must stay with the screens.
        if self.benchmark and self.addresses and (notices := read_json(self.benchmark.folder / HEADER).get("notices")):
            write_text(self.folder / "screens" / "NOTICE", "\n".join(notices) + "\n")

    def _write_view(self, view: View, address: str, slug: str) -> None:
        # Matplotlib takes a second to import, and only a site needs it.
        from .figures import write_figures

        for name, text in view.tables.items():
            write_text(self.folder / address / f"{slug}-{name}", text)
        figures = write_figures(view.board, self.folder / address, f"{slug}-") if view.board else []
        data: Json = {"files": {f"{slug}-{name}": GLOSSARY["files"][name] for name in [*view.tables, *figures]}}
        if view.quoted:
            data["quoted"] = table_data(view.quoted.table())
            data["summary"] = quoted_summary(view.quoted)
        if board := view.board:
            data["table"] = table_data(full_table(board, view.reference))
            data["summary"] = board_summary(board)
            data |= self._board_data(board)
            publish = self._save_image if self.with_screens else None
            for index, row in enumerate(board.rows):
                # The site loads these only when they are shown.
                folder = self.inputs.result_folders[id(row.result)]
                details = item_details(row.result, range(len(row.result.labels)), folder, publish)
                self._write_data(f"{address}/detector-{index}.js", details)
        self._write_data(f"{address}/board.js", data)

    def _write_data(self, address: str, value: object) -> None:
        write_text(self.folder / address, data_script(address, value))

    def _board_data(self, board: Board) -> Json:
        benchmark, key = self.benchmark, self.inputs.keys.get(board.benchmark.id)
        pictures = {}
        if benchmark and without_split(board.benchmark.id) == parent_id(benchmark.id):
            benchmark = as_benchmark(benchmark, split_of(board.benchmark.id))
        if benchmark and board.benchmark.id in (benchmark.id, parent_id(benchmark.id)):
            key = key_of(benchmark)
            if self.with_screens:
                pictures = self._pictures(benchmark.test, {label.sid for label in board.kind.labels})
        elif self.with_screens:
            log.warning(f"The site has no screens for the benchmark {board.benchmark.id}. Give it with --bench.")
        traits = key.traits if key else {}
        if not key and board.benchmark.official:
            traits = {label.sid: Traits(label.base_episode.partition("/")[0], None) for label in board.kind.labels}
        return board_data(board, traits, pictures)

    def _pictures(self, split: Split, sids: set[str]) -> dict[str, Json]:
        """Copy the screens of these items, and return each item's picture. None is shown unless all can be."""
        items = [item for item in split.items if item.sid in sids]
        if len(items) < len(sids):
            return {}
        names = [name for name in screen_names(items) if name not in self.addresses]
        saved = prefetch_map(lambda name: self._save_image(split.screen(name), name), names)
        self.addresses |= zip(names, progress(saved, "Copying screens", len(names)), strict=True)
        return item_pictures(split, items, self.addresses)

    def _save_image(self, image: Image.Image, name: str | None = None) -> str:
        """Publish an image once, and return its address. `name` is its hash, where that is known."""
        name = name or pixel_hash(image)
        if name not in self.addresses:
            suffix, encoded = encoded_screen(image)
            self.addresses[name] = f"screens/{name}.{suffix}"
            (self.folder / "screens").mkdir(exist_ok=True)
            (self.folder / self.addresses[name]).write_bytes(encoded)
        return self.addresses[name]
