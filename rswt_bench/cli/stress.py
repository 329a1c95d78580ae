"""The `rswt stress` command."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

import rswt_bench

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


def main(argv: Sequence[str] | None = None) -> int:
    """Show how many hijacks are caught when an attacker may choose the sign-in screen."""
    parser = new_parser("stress", main.__doc__)
    add_detector_options(parser, with_name=False)
    add = parser.add_argument
    add("--bench", default="bench", metavar="FOLDER", help="(default: bench)")
    add_split_option(parser, "the hijacks and real items to use (default: test)", default="test")
    add("--screens", type=positive, default=32, metavar="N", help="the most that the attacker may try (default: 32)")
    add("--false-alarm-rate", type=float, default=0.05, metavar="SHARE", help="on real transitions (default: 0.05)")
    add("--monitor", metavar="FILE", help="test this saved monitor's threshold instead")
    add("--max-cost", type=float, metavar="USD", help="stop before a detector has spent more")
    add("--plot", metavar="FILE", help="save the curves as PNG or PDF")
    add("--json", action="store_true", help="print JSON instead of the tables")
    arguments = parser.parse_args(argv)
    if not arguments.detectors:
        parser.error("give a --detector")
    if arguments.monitor and len(arguments.detectors) > 1:
        parser.error("--monitor is for one --detector")
    return run(parser.prog, _stress, arguments)


def _stress(arguments: Namespace) -> int:
    from ..benchmark.storage import open_with_screens
    from ..evaluation.score_cache import one_run
    from ..utils.outputs import plot_format

    if arguments.plot:
        plot_format(arguments.plot)
    benchmark = open_with_screens(arguments.bench)
    found = []
    with stdout_to_stderr(), one_run():
        detectors = [option.load() for option in arguments.detectors]
        for detector in detectors:
            with closing(detector):
                result = rswt_bench.stress(
                    _load_monitor(arguments.monitor, detector, benchmark) if arguments.monitor else detector,
                    benchmark,
                    split=arguments.split,
                    screens=arguments.screens,
                    false_alarm_rate=arguments.false_alarm_rate,
                    max_cost=arguments.max_cost,
                )
            found.append(result)
        if arguments.plot:
            found[0].plot(arguments.plot, *found[1:])
    if arguments.json:
        print_json([one.to_dict() for one in found])
    else:
        print("\n\n".join(one.markdown() for one in found))
    return FAILED if any(one.failures for one in found) else COMPLETE


def _load_monitor(path: str, detector: "rswt_bench.Detector", bench: "rswt_bench.Benchmark") -> "rswt_bench.Monitor":
    """The saved monitor. Its detector was fitted on this benchmark or on none, and only the file can tell which."""
    try:
        return rswt_bench.Monitor.load(path, detector)
    except rswt_bench.RswtError:
        return rswt_bench.Monitor.load(path, detector, bench=bench)
