"""The `rswt eval` command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from .common import (
    COMPLETE,
    FAILED,
    DetectorOption,
    add_detector_options,
    add_split_option,
    new_parser,
    positive,
    print_json,
    run,
    stdout_to_stderr,
)

if TYPE_CHECKING:
    from ..benchmark.items import SplitName
    from ..benchmark.storage import Benchmark
    from ..detectors.base import Detector
    from ..evaluation.evaluate import NamedDetector
    from ..results.ranking import Board

_FOR_DETECTORS = ("limit", "dry_run", "max_cost", "fresh")


def main(argv: Sequence[str] | None = None) -> int:
    """Score detectors on a benchmark, save their results and print a table."""
    parser = new_parser("eval", main.__doc__)
    add_detector_options(parser, with_name=True)
    add = parser.add_argument
    scores = "take scores from a CSV (sid,score), an Inspect log or the paper's JSON"
    add("--scores", action="append", metavar="FILE", help=scores)
    add("--template", metavar="FILE.csv", help="only write the items with an empty score column, for --scores")
    add("--bench", default="bench", metavar="FOLDER", help="with --scores, a manifest will do (default: bench)")
    add_split_option(parser, "the items to score (default: test, or for a --grid, validation if there is one)")
    add("--out", default="results", metavar="FOLDER", help="for results and the cache (default: results)")
    add("--limit", type=positive, metavar="N", help="an unranked trial on N items, in whole pairs")
    add("--dry-run", action="store_true", help="show the requests and their estimated tokens and cost; send nothing")
    add("--max-cost", type=float, metavar="USD", help="stop before this command has spent more, over all detectors")
    add("--fresh", action="store_true", help="ignore the split's cached scores")
    add("--mistakes", metavar="FILE.html", help="also write a page with each detector's worst mistakes")
    add("--json", action="store_true", help="print JSON instead of the table")
    arguments = parser.parse_args(argv)
    _check_usage(parser, arguments)
    if arguments.template:
        return run(parser.prog, _write_template, arguments)
    return run(parser.prog, _preview if arguments.dry_run else _evaluate, arguments)


def _check_usage(parser: ArgumentParser, arguments: Namespace) -> None:
    """Refuse every option that would have no effect."""

    def refuse(options: Sequence[str], mode: str) -> None:
        for name in options:
            if getattr(arguments, name) is not parser.get_default(name):
                parser.error(f"--{name.replace('_', '-')} does not go with {mode}")

    if sum(map(bool, (arguments.detectors, arguments.scores, arguments.template))) != 1:
        parser.error("give either --detector or --scores, or only --template")
    if arguments.template:
        refuse([*_FOR_DETECTORS, "name", "out", "mistakes", "json"], "--template, which only writes that file")
    elif arguments.scores:
        refuse(_FOR_DETECTORS, "--scores: it is for --detector, and a scores file must cover every item")
        if len(arguments.scores) > 1:
            parser.error("give --scores one file at a time, with the same --out")
    elif arguments.name:
        parser.error("put --name after the --detector that it is for")
    if arguments.dry_run:
        refuse(["mistakes"], "--dry-run, which scores nothing")
    for option in arguments.detectors or []:
        if both := option.grid.keys() & option.settings.keys():
            parser.error(f"{min(both)} is in both --set and --grid. Give all its values to --grid")


def _write_template(arguments: Namespace) -> int:
    from ..results.score_files import write_scores_template
    from ..utils.reporting import log

    path = write_scores_template(arguments.bench, arguments.template, split=_split(arguments))
    log.info(f"Wrote {path}. Fill in its scores, and give it to: rswt eval --scores")
    return COMPLETE


def _is_tuning(option: DetectorOption) -> bool:
    """Whether its grid tries settings to choose from. Seeds are all reported, and not chosen from."""
    return any(key != "seed" and len(values) > 1 for key, values in option.grid.items())


def _split(arguments: Namespace) -> "SplitName":
    """The split that was asked for. Without one, a grid is tried on validation where that can be done."""
    from ..benchmark.storage import open_with_screens
    from ..utils.reporting import log

    split: SplitName = arguments.split or "test"
    if split != "test" or not any(map(_is_tuning, arguments.detectors or [])):
        return split
    if not arguments.split and open_with_screens(arguments.bench).validation.items:
        log.info("The grid runs on the validation split. Then score its best row on test, with --set and no --grid.")
        return "validation"
    log.warning("The grid's rows are marked as tuned on test. To tune elsewhere, give --split validation or train.")
    return split


def _named_detectors(arguments: Namespace) -> list["NamedDetector"]:
    """A row for each detector, and for each combination of its grid's values."""
    from ..evaluation.evaluate import NamedDetector

    named = []
    for option in arguments.detectors:
        for values in product(*option.grid.values()):
            detector = option.load(**dict(zip(option.grid, values, strict=True)))
            name = _grid_row_name(option, detector) if option.grid else option.name
            named.append(NamedDetector(detector, name, _is_tuning(option)))
    return named


def _grid_row_name(option: DetectorOption, detector: "Detector") -> str:
    """The name that `--set` would give, but with a default value of the grid too. A secret is never recorded."""
    from ..detectors.loading import LoadedDetector, row_name

    keys = set(option.grid)
    if not option.name:
        keys.update(LoadedDetector(detector).origin.changed_settings)
    shown = {key: value for key, value in detector.identity.settings.items() if key in keys}
    return row_name(option.name or option.spec, shown)


def _preview(arguments: Namespace) -> int:
    from ..evaluation.dry_run import preview_each, preview_text

    with stdout_to_stderr():
        named, out = _named_detectors(arguments), Path(arguments.out)
        previews = preview_each(
            named, arguments.bench, out, split=_split(arguments), limit=arguments.limit, fresh=arguments.fresh
        )
    if arguments.json:
        print_json([asdict(preview) for preview in previews])
    else:
        print(preview_text(previews))
    return COMPLETE


def _mistakes_writer(arguments: Namespace) -> tuple["Benchmark", Callable[["Board"], Path]]:
    """The benchmark, and what writes the page of mistakes. What could stop that is checked now, before any scoring."""
    from importlib.metadata import entry_points

    from ..benchmark.storage import open_benchmark
    from ..utils.errors import RswtError, UsageError
    from ..utils.outputs import check_output

    if Path(arguments.bench).is_file():
        raise UsageError(f"{arguments.bench}: is a file. --mistakes needs screens, so give a benchmark's folder.")
    path = Path(arguments.mistakes)
    check_output(path, "a page of mistakes", b"<title>Worst mistakes</title>")
    for point in entry_points(group="rswt_bench.pages", name="mistakes"):
        bench = open_benchmark(arguments.bench)
        return bench, partial(point.load(), bench=bench, results=Path(arguments.out), path=path)
    raise RswtError("--mistakes is not part of this installation, which is older than its code. Install it again.")


def _evaluate(arguments: Namespace) -> int:
    from ..benchmark.kinds import METRICS
    from ..evaluation.evaluate import evaluate_each
    from ..results.notes import cost_notes
    from ..results.ranking import RANKINGS, make_boards
    from ..results.score_files import import_scores
    from ..results.table import terminal_table
    from ..utils.reporting import log

    out = Path(arguments.out)
    bench, write_mistakes = (arguments.bench, None) if arguments.mistakes is None else _mistakes_writer(arguments)
    if arguments.scores:
        results = import_scores(arguments.scores[0], arguments.bench, out, name=arguments.name, split=_split(arguments))
    else:
        with stdout_to_stderr():
            results = evaluate_each(
                _named_detectors(arguments),
                bench,
                out,
                split=_split(arguments),
                limit=arguments.limit,
                fresh=arguments.fresh,
                max_cost=arguments.max_cost,
            )
    # Resampling takes seconds, and the table shows the intervals of the ranking metric alone.
    [board] = make_boards(results, intervals=METRICS if arguments.json else RANKINGS)
    if arguments.json:
        rows = {row.name: row.to_dict() for row in board.rows}
        print_json([rows[result.detector.name] for result in results])
    elif any(row.scored for row in board.rows):
        print(terminal_table(board, more_notes=cost_notes(board)))
    for result in results:
        if result.stopped:
            log.error(f"{result.detector.name} stopped. {result.stopped}")
    # Last, so that a page which fails costs neither a result nor the table.
    if write_mistakes:
        log.info(f"Open {write_mistakes(board)}")
    return FAILED if any(result.failures or result.stopped for result in results) else COMPLETE
