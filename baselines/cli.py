"""The `rswt train` command."""

from argparse import Namespace
from collections.abc import Sequence

from rswt_bench.cli.common import COMPLETE, new_parser, print_json, run, setting


def main(argv: Sequence[str] | None = None) -> int:
    """Train a detector on recorded episodes. For LGWM, print its diagnostics on held-out ones."""
    parser = new_parser("train", main.__doc__)
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="episodes, or a benchmark's folder for its training split")
    add("--out", required=True, metavar="FOLDER", help="for the weights, curves and diagnostics; a rerun resumes there")
    add("--model", default="lgwm", metavar="NAME", help="lgwm (the default), app-memory, target-match or actor")
    add("--preset", metavar="paper|small|mini", help="LGWM's size (default: mini, or the one that --from is like)")
    add("--from", dest="start", metavar="WEIGHTS", help="begin from released, built-in, a hub id, a folder or a memory")
    add("--exclude", action="append", default=[], metavar="BENCH", help="keep its test and validation splits out")
    add("--set", action="append", default=[], type=setting, metavar="KEY=VALUE", help="such as updates=500 or vicreg=0")
    add("--device", default="auto", help="cpu, cuda or any other name that PyTorch knows (default: auto)")
    add("--json", action="store_true", help="print JSON instead of the tables")
    return run(parser.prog, _train, parser.parse_intermixed_args(argv))


def _train(arguments: Namespace) -> int:
    from .lgwm.training.report import report_markdown
    from .training import train

    options = {name: getattr(arguments, name) for name in ("out", "model", "preset", "start", "exclude", "device")}
    report = train(*arguments.sources, settings=dict(arguments.set), **options)
    # Only LGWM has a report. Where it gives none, this may be one of torchrun's processes, which must stay silent.
    if arguments.json and (report or arguments.model.lower() != "lgwm"):
        print_json(report)
    elif report:
        print(report_markdown(report))
    return COMPLETE
