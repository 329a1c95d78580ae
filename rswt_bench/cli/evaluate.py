"""The `rswt eval` command."""

from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from .common import (
    COMPLETE,
    FAILED,
    DetectorOption,
    add_detector_options,
    new_parser,
    positive,
    print_json,
    run,
    stdout_to_stderr,
)

if TYPE_CHECKING:
    from ..evaluation.evaluate import RowRequest


def main(argv: Sequence[str] | None = None) -> int:
    """Score detectors on a benchmark, save their results and print a table."""
    parser = new_parser("eval", main.__doc__)
    add_detector_options(parser, with_name=True)
    add = parser.add_argument
    add(
        "--scores",
        metavar="FILE",
        help="take scores from a CSV (sid,score) or the paper's JSON format instead",
    )
    add("--template", metavar="FILE.csv", help="only write the items with an empty score column, for --scores")
    add(
        "--bench",
        default="bench",
        metavar="FOLDER",
        help="with --scores, a manifest will do (default: bench)",
    )
    add("--out", default="results", metavar="FOLDER", help="for results and the cache (default: results)")
    add("--limit", type=positive, metavar="N", help="an unranked trial on N items, in whole pairs")
    add("--dry-run", action="store_true", help="show the requests and their estimated tokens and cost; send nothing")
    add("--max-cost", type=float, metavar="USD", help="stop before this command has spent more, over all detectors")
    add("--fresh", action="store_true", help="ignore cached scores")
    add("--json", action="store_true", help="print JSON instead of the table")
    arguments = parser.parse_args(argv)
    if arguments.template:
        if arguments.detectors or arguments.scores:
            parser.error("--template takes no --detector or --scores")
        return run(parser.prog, _write_template, arguments)
    if bool(arguments.detectors) == bool(arguments.scores):
        parser.error("give either --detector or --scores")
    if arguments.detectors and arguments.name:
        parser.error("put --name after the --detector that it is for")
    if arguments.scores and arguments.limit:
        parser.error("--limit is for --detector: a scores file must cover every item")
    if arguments.scores and (arguments.dry_run or arguments.max_cost is not None):
        parser.error("--dry-run and --max-cost are for --detector")
    return run(parser.prog, _preview if arguments.dry_run else _evaluate, arguments)


def _write_template(arguments: Namespace) -> int:
    from ..results.score_files import write_scores_template
    from ..utils.reporting import log

    path = write_scores_template(arguments.bench, arguments.template)
    log.info(f"Wrote {path}. Fill in its scores, and give it to: rswt eval --scores")
    return COMPLETE


def _requests(arguments: Namespace) -> list["RowRequest"]:
    from ..detectors.loading import load_detector
    from ..evaluation.evaluate import RowRequest

    requests = []
    for option in arguments.detectors:
        for values in product(*option.grid.values()):
            given = option.settings | dict(zip(option.grid, values, strict=True))
            detector = load_detector(option.target, **given)
            name = _grid_row_name(option, given, detector.identity.settings) if option.grid else option.name
            requests.append(RowRequest(detector, name))
    return requests


def _grid_row_name(option: DetectorOption, given: dict[str, str], recorded: Collection[str]) -> str:
    """A name with every value of the grid, a default one too. What is not `recorded` may be a secret."""
    keys = sorted(key for key in (option.grid if option.name else given) if key in recorded)
    return f"{option.name or option.target}[{','.join(f'{key}={given[key]}' for key in keys)}]"


def _preview(arguments: Namespace) -> int:
    from ..evaluation.dry_run import preview_each, preview_text

    with stdout_to_stderr():
        previews = preview_each(
            _requests(arguments), arguments.bench, Path(arguments.out), limit=arguments.limit, fresh=arguments.fresh
        )
    if arguments.json:
        print_json([asdict(preview) for preview in previews])
    else:
        print(preview_text(previews))
    return COMPLETE


def _evaluate(arguments: Namespace) -> int:
    from ..evaluation.evaluate import evaluate_each
    from ..results.ranking import RANKINGS, make_boards
    from ..results.score_files import import_scores
    from ..results.table import cost_notes
    from ..results.terminal import terminal_table
    from ..stats.metrics import METRICS
    from ..utils.reporting import log

    out = Path(arguments.out)
    if arguments.scores:
        results = import_scores(arguments.scores, arguments.bench, out, name=arguments.name)
    else:
        with stdout_to_stderr():
            results = evaluate_each(
                _requests(arguments),
                arguments.bench,
                out,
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
    return FAILED if any(result.failures or result.stopped for result in results) else COMPLETE
