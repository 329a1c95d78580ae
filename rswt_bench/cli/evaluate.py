"""The `rswt eval` command."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import entry_points
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import rswt_bench

from ..utils.reporting import log
from .common import (
    COMPLETE,
    FAILED,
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
    from ..evaluation.evaluate import NamedDetector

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
    path = rswt_bench.write_scores_template(arguments.bench, arguments.template, split=_split(arguments))
    log.info(f"Wrote {path}. Fill in its scores, and give it to: rswt eval --scores")
    return COMPLETE


def _split(arguments: Namespace) -> "SplitName":
    """The split that was asked for. Without one, a grid is tried on validation where that can be done."""
    from ..benchmark.storage import open_with_screens

    split: SplitName = arguments.split or "test"
    if split != "test" or not any(option.is_tuning for option in arguments.detectors or []):
        return split
    if not arguments.split and open_with_screens(arguments.bench).validation.items:
        log.info("The grid runs on the validation split. Then score its best row on test, with --set and no --grid.")
        return "validation"
    log.warning("The grid's rows are marked as tuned on test. To tune elsewhere, give --split validation or train.")
    return split


def _named_detectors(arguments: Namespace) -> list["NamedDetector"]:
    """A row for each detector, and for each combination of its grid's values."""
    from ..detectors.loading import LoadedDetector, row_name
    from ..evaluation.evaluate import NamedDetector

    named = []
    for option in arguments.detectors:
        for values in product(*option.grid.values()):
            detector, name = option.load(**dict(zip(option.grid, values, strict=True))), option.name
            if option.grid:
                # The name that `--set` would give, but with a default value of the grid too.
                keys = option.grid if name else {*option.grid, *LoadedDetector(detector).origin.changed_settings}
                shown = {key: value for key, value in detector.identity.settings.items() if key in keys}
                name = row_name(name or option.spec, shown)
            named.append(NamedDetector(detector, name, option.is_tuning))
    return named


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


def _evaluate(arguments: Namespace) -> int:
    from ..benchmark.kinds import METRICS
    from ..evaluation.evaluate import evaluate_each
    from ..results.notes import cost_notes
    from ..results.ranking import RANKINGS, make_boards
    from ..results.table import terminal_table
    from ..utils.outputs import check_output

    bench, out = arguments.bench, Path(arguments.out)
    if arguments.mistakes is not None:
        # What could stop the page is checked before any scoring.
        if Path(bench).is_file():
            raise rswt_bench.UsageError(f"{bench}: is a file. --mistakes needs screens, so give a benchmark's folder.")
        check_output(Path(arguments.mistakes), "a page of mistakes", b"<title>Worst mistakes</title>")
        if "mistakes" not in (pages := entry_points(group="rswt_bench.pages")).names:
            raise rswt_bench.RswtError("This installation is older than its code, and lacks --mistakes. Install again.")
        write_mistakes = pages["mistakes"].load()
        bench = rswt_bench.open_benchmark(bench)
    if arguments.scores:
        [scores] = arguments.scores
        results = rswt_bench.import_scores(scores, arguments.bench, out, name=arguments.name, split=_split(arguments))
    else:
        with stdout_to_stderr():
            named, split = _named_detectors(arguments), _split(arguments)
            results = evaluate_each(
                named,
                bench,
                out,
                split=split,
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
    if arguments.mistakes is not None:
        log.info(f"Open {write_mistakes(board, bench=bench, results=out, path=Path(arguments.mistakes))}")
    return FAILED if any(result.failures or result.stopped for result in results) else COMPLETE
