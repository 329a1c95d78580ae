"""The `rswt-stress` command."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from .detector_options import add_detector_options
from .shell import COMPLETE, FAILED, new_parser, positive, print_json, run, stdout_to_stderr


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(
        "rswt-stress", "Show how many hijacks are caught when an attacker may choose the sign-in screen."
    )
    add_detector_options(parser, with_name=False)
    add = parser.add_argument
    add("--bench", default="bench", metavar="FOLDER", help="(default: bench)")
    add(
        "--screens",
        type=positive,
        default=32,
        metavar="N",
        help="the most that the attacker chooses from (default: 32)",
    )
    add("--false-alarm-rate", type=float, default=0.05, metavar="SHARE", help="on real transitions (default: 0.05)")
    add("--max-cost", type=float, metavar="USD", help="stop before a detector has spent more")
    add("--plot", metavar="FILE", help="save the curves as PNG or PDF")
    add("--json", action="store_true", help="print JSON instead of the tables")
    arguments = parser.parse_args(argv)
    if not arguments.detectors:
        parser.error("give a --detector")
    return run(parser.prog, _stress, arguments)


def _stress(arguments: Namespace) -> int:
    from ..monitoring.stressing import stress
    from ..plots import plot_format
    from ..running.evaluation import open_with_screens, stand_in_for
    from ..running.registry import load_detector

    if arguments.plot:
        plot_format(arguments.plot)
    options = {name: getattr(arguments, name) for name in ("screens", "false_alarm_rate", "max_cost")}
    found, benchmark = [], open_with_screens(arguments.bench)
    with stdout_to_stderr():
        for detector in [load_detector(asked.target, **asked.settings) for asked in arguments.detectors]:
            with closing(stand_in_for(detector, benchmark)) as chosen:
                found.append(stress(chosen, benchmark, **options))
    if arguments.plot:
        found[0].plot(arguments.plot, *found[1:])
    if arguments.json:
        print_json([one.to_dict() for one in found])
    else:
        print("\n\n".join(one.markdown() for one in found))
    return FAILED if any(one.failures for one in found) else COMPLETE
