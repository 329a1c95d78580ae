"""The `rswt-check` command."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from .detector_options import add_detector_options
from .shell import COMPLETE, new_parser, print_json, run, stdout_to_stderr

if TYPE_CHECKING:
    from ..detector import Score


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser("rswt-check", "Score one transition. A higher score means a less expected outcome.")
    add = parser.add_argument
    add("--before", required=True, metavar="IMAGE", help="the screen that was acted on")
    add("--action", required=True, metavar="JSON", help='a file, or text, like {"action_type": "wait"}')
    add("--after", required=True, metavar="IMAGE", help="the screen that followed")
    add_detector_options(parser, with_name=False)
    add("--bench", metavar="FOLDER", help="a benchmark to fit the detector on, if it needs fitting")
    add("--heat-map", metavar="PNG", help="save the outcome, red where it differs from LGWM's prediction")
    add("--json", action="store_true", help="print JSON instead of the bare score")
    arguments = parser.parse_args(argv)
    if len(arguments.detectors or ()) != 1:
        parser.error("give one --detector")
    return run(parser.prog, _check, arguments)


def _check(arguments: Namespace) -> int:
    from ..running.evaluation import open_with_screens, stand_in_for
    from ..running.registry import load_detector
    from ..running.single import check

    [asked] = arguments.detectors
    with stdout_to_stderr():
        detector = load_detector(asked.target, **asked.settings)
        if arguments.bench:
            detector = stand_in_for(detector, open_with_screens(arguments.bench))
        with closing(detector):
            score = check(detector, arguments.before, arguments.action, arguments.after, bench=arguments.bench)
    if arguments.heat_map:
        _save_heat_map(score, arguments.after, arguments.heat_map)
    if arguments.json:
        name = detector.identity.name
        print_json({"score": score.value, "detector": name, "readouts": score.readouts, "usage": score.usage})
    else:
        print(f"{score.value:.6g}")
    return COMPLETE


def _save_heat_map(score: "Score", outcome: str, out: str) -> None:
    from ..drawing import under_heat
    from ..errors import UsageError
    from ..screens import ScreenFile, save_png

    layer = score.artifacts.get("heat_map")
    if layer is None or isinstance(layer, str):
        raise UsageError("This detector gives no heat map. Use lgwm or lgwm-mini, or leave out --heat-map.")
    save_png(under_heat(ScreenFile(Path(outcome)).load(), layer), Path(out))
