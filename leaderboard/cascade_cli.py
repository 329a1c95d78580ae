"""The `rswt cascade` command."""

from argparse import Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, new_parser, print_json, run


def main(argv: Sequence[str] | None = None) -> int:
    """From two results, show what a cascade gives for each share that it escalates."""
    parser = new_parser("cascade", main.__doc__)
    add = parser.add_argument
    add("results", nargs="*", metavar="RESULTS", help="result files, or folders of them (default: results)")
    add("--gate", required=True, metavar="ROW", help="the detector that sees every step")
    add("--judge", required=True, metavar="ROW", help="the one that sees what the gate escalates")
    add("--judge-threshold", type=float, metavar="SCORE", help="it flags from here (default: 0.5, or 90%% recall)")
    add("--bench", metavar="FOLDER", help="which benchmark, if the results are for several")
    add("--plot", metavar="FILE", help="save the curves as PNG or PDF")
    add("--json", action="store_true", help="print JSON instead of the table")
    return run(parser.prog, _show, parser.parse_intermixed_args(argv))


def _show(arguments: Namespace) -> int:
    from .cascades import cascade_curve

    options = {name: getattr(arguments, name) for name in ("gate", "judge", "bench", "judge_threshold")}
    curve = cascade_curve(*arguments.results, **options)
    if arguments.plot:
        curve.plot(arguments.plot)
    if arguments.json:
        print_json(curve.to_dict())
    else:
        print(curve.markdown())
    return COMPLETE
