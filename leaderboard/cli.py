"""The `rswt leaderboard` command."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rswt_bench.cli.common import COMPLETE, new_parser, print_json, run


def main(argv: Sequence[str] | None = None) -> int:
    """Rank saved results, with every figure recomputed from item scores."""
    parser = new_parser("leaderboard", main.__doc__)
    add = parser.add_argument
    add("results", nargs="*", metavar="RESULTS", help="result files, or folders of them (default: results)")
    add("--bench", metavar="FOLDER", help="show only this benchmark or manifest, and check the labels against it")
    add("--format", choices=["markdown", "latex", "csv", "json"], default="markdown", help="(default: markdown)")
    add("--reference", metavar="ROW", help="give p-values against this row (default: the best)")
    add("--quoted", action="store_true", help="add the paper's own table, marked as quoted")
    add("--site", metavar="FOLDER", help="also write a static site, with the tables and the figures as PDF")
    add("--no-screens", dest="screens", action="store_false", help="leave screenshots and renderings out of the site")
    add("--verify", action="store_true", help="fail unless every result would do as a submission")
    add("--labels", metavar="FOLDER", help="trust only the tables of labels there, and not those beside the results")
    add("--write-labels", metavar="FOLDER", help="only save the labels of --bench there, for --verify")
    arguments = parser.parse_intermixed_args(argv)
    if not arguments.screens and not arguments.site:
        parser.error("--no-screens is for --site")
    if arguments.write_labels and not arguments.bench:
        parser.error("--write-labels needs --bench")
    return run(parser.prog, _write_labels if arguments.write_labels else _print, arguments)


def _print(arguments: Namespace) -> int:
    from rswt_bench.utils.reporting import log

    from .ranking import rank

    options = {name: getattr(arguments, name) for name in ("bench", "reference", "quoted", "verify", "labels")}
    leaderboard = rank(*arguments.results, **options)
    if arguments.site:
        log.info(f"Open {leaderboard.site(arguments.site, screens=arguments.screens)}")
    if arguments.format == "json":
        print_json(leaderboard.rows())
    else:
        print(getattr(leaderboard, arguments.format)().removesuffix("\n"))
    return COMPLETE


def _write_labels(arguments: Namespace) -> int:
    from rswt_bench.benchmark.answer_key import read_key
    from rswt_bench.utils.reporting import log

    from .label_tables import write_labels

    log.info(f"Saved {write_labels(read_key(Path(arguments.bench)), Path(arguments.write_labels))}")
    return COMPLETE
