"""The `rswt fetch` command."""

from argparse import Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, new_parser, print_json, run

from . import DATA_SETS, DEFAULT_MAX_GB


def main(argv: Sequence[str] | None = None) -> int:
    """Download just enough of a public data set to build a benchmark from."""
    parser = new_parser("fetch", main.__doc__)
    add = parser.add_argument
    add("data_set", metavar="|".join(DATA_SETS))
    add("--out", required=True, metavar="FOLDER", help="a new or empty folder; a rerun resumes there")
    add("--max-gb", type=float, default=DEFAULT_MAX_GB, metavar="N", help=f"(default: {DEFAULT_MAX_GB:g})")
    add("--dry-run", action="store_true", help="say how much would be fetched, and under what licence")
    add("--json", action="store_true", help="print that as JSON")
    return run(parser.prog, _fetch, parser.parse_args(argv))


def _fetch(arguments: Namespace) -> int:
    from .fetch import fetch

    fetched = fetch(arguments.data_set, out=arguments.out, max_gb=arguments.max_gb, dry_run=arguments.dry_run)
    if arguments.json:
        print_json(fetched.to_dict())
    elif arguments.dry_run:
        print(fetched)
    return COMPLETE
