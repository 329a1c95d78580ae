"""The `rswt audit` command."""

from argparse import Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, add_split_option, new_parser, positive, print_json, run


def main(argv: Sequence[str] | None = None) -> int:
    """Check a benchmark's invariants, and search it for shortcuts with cheap probes."""
    parser = new_parser("audit", main.__doc__)
    add = parser.add_argument
    add("bench", nargs="?", default="bench", metavar="BENCH", help="a benchmark folder or a manifest (default: bench)")
    add("--json", action="store_true", help="print JSON instead of the tables")
    add_split_option(parser, "the split to probe or review (default: test)")
    add("--out", metavar="FOLDER", help="also save the strongest probe for each metric there, as a board's floor")

    add = parser.add_argument_group("review by raters").add_argument
    add("--review-page", metavar="FILE.html", help="write a page on which a rater judges unlabelled items, and stop")
    add("--items", type=positive, metavar="N", help="how many questions it asks (default: 72)")
    add("--seed", type=int, metavar="N", help="for a page with other items (default: 0)")
    add("--ratings", nargs="+", action="extend", default=[], metavar="FILE", help="raters' saved files, or a folder")
    add("--disputed", metavar="FILE.jsonl", help="add the disputed items' steps to this file, for rswt build --exclude")
    arguments = parser.parse_args(argv)
    wants_page = arguments.review_page is not None
    if wants_page and (arguments.json or arguments.out or arguments.ratings or arguments.disputed):
        parser.error("--review-page only writes the page: ask for the report in a command of its own")
    if not wants_page and (arguments.items or arguments.seed is not None):
        parser.error("--items and --seed are for --review-page")
    return run(parser.prog, _write_page if wants_page else _audit, arguments)


def _write_page(arguments: Namespace) -> int:
    from ..review.page import review_page

    given = {name: value for name in ("items", "seed", "split") if (value := getattr(arguments, name)) is not None}
    review_page(arguments.bench, arguments.review_page, **given)
    return COMPLETE


def _audit(arguments: Namespace) -> int:
    from rswt_bench.utils.errors import RswtError

    from .report import audit

    options = {name: getattr(arguments, name) for name in ("ratings", "disputed", "out")}
    report = audit(arguments.bench, split=arguments.split or "test", **options)
    if arguments.json:
        print_json(report.to_dict())
    else:
        print(report.markdown())
    if not report.ok:
        raise RswtError(f"{arguments.bench}: an invariant is broken. Build or download the benchmark again.")
    return COMPLETE
