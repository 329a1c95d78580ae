"""The `rswt reproduce` command."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, FAILED, new_parser, print_json, run, setting, stdout_to_stderr


def main(argv: Sequence[str] | None = None) -> int:
    """Run the paper's Table 1, and print each measured row beside the quoted one."""
    parser = new_parser("reproduce", main.__doc__)
    add = parser.add_argument
    add("--bench", default="bench", metavar="FOLDER", help="as rswt-build --official made it (default: bench)")
    add("--out", default="results", metavar="FOLDER", help="for results and the cache (default: results)")
    add("--only", action="append", default=[], metavar="DETECTOR", help="run this row, and not all 17")
    add("--set", action="append", default=[], type=_own_setting, metavar="DETECTOR:KEY=VALUE", help="for one row")
    add("--max-cost", type=float, metavar="USD", help="stop paying at this sum; a row with no known price is skipped")
    add("--json", action="store_true", help="print JSON instead of the table")
    return run(parser.prog, _reproduce, parser.parse_args(argv))


def _own_setting(text: str) -> tuple[str, tuple[str, str]]:
    detector, _, rest = text.partition(":")
    if "=" in detector or not rest:
        raise ArgumentTypeError("write it as DETECTOR:KEY=VALUE")
    return detector, setting(rest)


def _reproduce(arguments: Namespace) -> int:
    from .reproduction import reproduce

    settings: dict[str, dict[str, str]] = {}
    for detector, (key, value) in arguments.set:
        settings.setdefault(detector, {})[key] = value
    with stdout_to_stderr():
        found = reproduce(
            arguments.bench, arguments.out, only=arguments.only, settings=settings, max_cost=arguments.max_cost
        )
    if arguments.json:
        print_json(found.rows())
    else:
        print(found.markdown())
    return COMPLETE if found.is_complete else FAILED
