"""The commands `rswt leaderboard`, `rswt compare`, `rswt cascade` and `rswt reproduce`."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from rswt_bench.cli import common
from rswt_bench.cli.common import COMPLETE, FAILED, add_split_option, new_parser, print_json, run

_FORMATS = ["table", "markdown", "latex", "csv", "json", "method"]
_WHICH_SPLIT = "the results to use (default: test, or validation or train if there is no other)"


def _print(arguments: Namespace, as_json: object, as_markdown: str) -> None:
    if arguments.json:
        print_json(as_json)
    else:
        print(as_markdown)


def main(argv: Sequence[str] | None = None) -> int:
    """Rank saved results, with every figure recomputed from item scores."""
    parser = new_parser("leaderboard", main.__doc__)
    add = parser.add_argument
    add("results", nargs="*", metavar="RESULTS", help="result files, or folders of them (default: results)")
    add("--bench", metavar="FOLDER", help="show only this benchmark or manifest, and check the labels against it")
    add_split_option(parser, _WHICH_SPLIT)
    formats = "table fits a terminal, markdown has every table, and method is a paragraph for a paper (default: table)"
    add("--format", choices=_FORMATS, help=formats)
    add("--columns", type=lambda text: text.split(","), metavar="A,B", help="for markdown or latex, such as crossed,p")
    add("--label", help="for latex (default: tab:ID)")
    add("--merge-seeds", action="store_true", help="show rows that differ only in seed= as one, with their spread")
    add("--figures", metavar="FOLDER", help="also write the figures as PDF")
    add("--reference", metavar="ROW", help="give p-values against this row (default: the leader, or else the best)")
    add("--quoted", action="store_true", help="add the paper's own table, marked as quoted")
    add("--site", metavar="FOLDER", help="also write a static site, with the tables and the figures as PDF")
    add("--repository", metavar="URL", help="where the site says to submit results")
    add("--no-screens", dest="screens", action="store_false", help="leave screenshots and renderings out of the site")
    add("--verify", action="store_true", help="fail unless every result is acceptable as a submission")
    add("--labels", metavar="FOLDER", help="trust only the tables of labels there, and not those beside the results")
    add("--write-labels", metavar="FOLDER", help="only save the labels of --bench there, for --verify")
    arguments = parser.parse_intermixed_args(argv)
    if arguments.format is None:
        arguments.format = "markdown" if arguments.columns else "table"
    if not arguments.screens and not arguments.site:
        parser.error("--no-screens is for --site")
    if arguments.repository and not arguments.site:
        parser.error("--repository is for --site")
    if arguments.columns and arguments.format not in ("markdown", "latex"):
        parser.error("--columns is for --format markdown or latex")
    if arguments.label and arguments.format != "latex":
        parser.error("--label is for --format latex")
    if arguments.write_labels and not arguments.bench:
        parser.error("--write-labels needs --bench")
    return run(parser.prog, _write_labels if arguments.write_labels else _rank, arguments)


@common.rare_garbage_collection()
def _rank(arguments: Namespace) -> int:
    from rswt_bench.utils.reporting import log

    from .ranking import rank

    options = {name: getattr(arguments, name) for name in ("bench", "reference", "quoted", "verify", "labels")}
    leaderboard = rank(*arguments.results, **options, split=arguments.split, merge_seeds=arguments.merge_seeds)
    if arguments.site:
        first_page = leaderboard.site(arguments.site, screens=arguments.screens, repository=arguments.repository)
        log.info(f"Open {first_page}")
    if arguments.figures:
        log.info(f"Saved {', '.join(map(str, leaderboard.figures(arguments.figures))) or 'no figure'}")
    if arguments.format == "json":
        print_json(leaderboard.rows())
    else:
        given = {name: value for name in ("columns", "label") if (value := getattr(arguments, name))}
        print(getattr(leaderboard, arguments.format)(**given).removesuffix("\n"))
    return COMPLETE


def _write_labels(arguments: Namespace) -> int:
    from rswt_bench.benchmark.answer_key import read_key, write_labels
    from rswt_bench.utils.reporting import log

    path = write_labels(read_key(Path(arguments.bench), arguments.split or "test"), Path(arguments.write_labels))
    log.info(f"Saved {path}")
    return COMPLETE


def compare_main(argv: Sequence[str] | None = None) -> int:
    """Test the difference between every two detectors, and slice a metric by app, action, tier, size or source."""
    parser = new_parser("compare", compare_main.__doc__)
    add = parser.add_argument
    add("results", nargs="*", metavar="RESULTS", help="result files, or folders of them (default: results)")
    add("--bench", metavar="FOLDER", help="the benchmark, for its apps, actions and sources")
    add_split_option(parser, _WHICH_SPLIT)
    add("--detector", dest="detectors", action="append", default=[], metavar="ROW", help="compare these rows only")
    add("--metric", metavar="KEY", help="such as rswt or quartet_accuracy (default: the one that ranks the board)")
    add("--by", choices=["app", "action", "tier", "size", "source"], help="also give the metric for each slice")
    add("--json", action="store_true", help="print JSON instead of the tables")
    return run(parser.prog, _compare, parser.parse_intermixed_args(argv))


def _compare(arguments: Namespace) -> int:
    from .comparison import compare

    options = {name: getattr(arguments, name) for name in ("bench", "split", "detectors", "metric", "by")}
    comparison = compare(*arguments.results, **options)
    _print(arguments, comparison.to_dict(), comparison.markdown())
    return FAILED if None in comparison.values.values() else COMPLETE


def cascade_main(argv: Sequence[str] | None = None) -> int:
    """From two results, show what a cascade gives for each share that it escalates."""
    parser = new_parser("cascade", cascade_main.__doc__)
    add = parser.add_argument
    add("results", nargs="*", metavar="RESULTS", help="result files, or folders of them (default: results)")
    add("--gate", required=True, metavar="ROW", help="the detector that sees every step")
    add("--judge", required=True, metavar="ROW", help="the detector that sees what the gate escalates")
    threshold = "the judge flags from here (default: 0.5, or 90%% recall)"
    add("--judge-threshold", type=float, metavar="SCORE", help=threshold)
    add("--bench", metavar="FOLDER", help="which benchmark, if the results are for several")
    add_split_option(parser, "the results to choose thresholds on (default: validation, if both rows have them)")
    add("--plot", metavar="FILE", help="save the curves as PNG or PDF")
    add("--json", action="store_true", help="print JSON instead of the table")
    return run(parser.prog, _cascade, parser.parse_intermixed_args(argv))


def _cascade(arguments: Namespace) -> int:
    from .cascades import cascade_curve

    options = {name: getattr(arguments, name) for name in ("gate", "judge", "bench", "split", "judge_threshold")}
    curve = cascade_curve(*arguments.results, **options)
    if arguments.plot:
        curve.plot(arguments.plot)
    _print(arguments, curve.to_dict(), curve.markdown())
    return COMPLETE


def reproduce_main(argv: Sequence[str] | None = None) -> int:
    """Run the paper's Table 1, and print each measured row beside the quoted one."""
    parser = new_parser("reproduce", reproduce_main.__doc__)
    add = parser.add_argument
    add("--bench", default="bench", metavar="FOLDER", help="as rswt build --official made it (default: bench)")
    add_split_option(parser, "the items to score (default: test)", default="test")
    add("--out", default="results", metavar="FOLDER", help="for results and the cache (default: results)")
    add("--only", action="append", default=[], metavar="DETECTOR", help="run this row, and not all 17")
    add("--set", action="append", default=[], type=_row_setting, metavar="DETECTOR:KEY=VALUE", help="for one row")
    add("--list", action="store_true", help="only say which rows can still be run, and where")
    add("--max-cost", type=float, metavar="USD", help="stop paying at this sum; a row with no known price is skipped")
    add("--json", action="store_true", help="print JSON instead of the table")
    return run(parser.prog, _reproduce, parser.parse_args(argv))


def _row_setting(text: str) -> tuple[str, tuple[str, str]]:
    detector, _, rest = text.partition(":")
    if "=" in detector or not rest:
        raise ArgumentTypeError("write it as DETECTOR:KEY=VALUE")
    return detector, common.setting(rest)


def _reproduce(arguments: Namespace) -> int:
    from .reproduction import reproduce, row_availability

    if arguments.list:
        _print(arguments, *row_availability())
        return COMPLETE
    settings: dict[str, dict[str, str]] = {}
    for detector, (key, value) in arguments.set:
        settings.setdefault(detector, {})[key] = value
    with common.stdout_to_stderr():
        options = {name: getattr(arguments, name) for name in ("split", "only", "max_cost")}
        reproduction = reproduce(arguments.bench, arguments.out, settings=settings, **options)
    _print(arguments, reproduction.rows(), reproduction.markdown())
    return COMPLETE if reproduction.is_complete else FAILED


def rerun_main(argv: Sequence[str] | None = None) -> int:
    """Run a submitted result's detector again, once you have read it, and compare the scores."""
    parser = new_parser("rerun", rerun_main.__doc__)
    add = parser.add_argument
    add("submission", metavar="RESULT", help="the submitted result file")
    add("--code", default=".", metavar="FOLDER", help="your copy of the detector's code (default: this folder)")
    add("--approve", metavar="CHECKSUM", help="run it; without this, only show what would run, and its checksum")
    add("--bench", default="bench", metavar="FOLDER", help="the benchmark that it is for (default: bench)")
    own = "a setting of your own that cannot change a score, such as api_key_env"
    add("--set", action="append", default=[], type=common.setting, metavar="KEY=VALUE", help=own)
    add("--max-cost", type=float, metavar="USD", help="stop before this command has spent more")
    return run(parser.prog, _rerun, parser.parse_args(argv))


def _rerun(arguments: Namespace) -> int:
    from .rerun import Submission

    submission = Submission(Path(arguments.submission), Path(arguments.code))
    if not arguments.approve:
        print(submission.plan())
        return FAILED
    with common.stdout_to_stderr():
        report, agrees = submission.rerun(arguments.approve, arguments.bench, dict(arguments.set), arguments.max_cost)
    print(report)
    return COMPLETE if agrees else FAILED
