"""The `rswt check` command."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import rswt_bench

from ..utils.reporting import log
from .common import COMPLETE, FAILED, FLAGGED, add_detector_options, new_parser, print_json, run, stdout_to_stderr


def main(argv: Sequence[str] | None = None) -> int:
    """Score one transition, or list the steps of episodes that a detector flags."""
    parser = new_parser("check", main.__doc__)
    add_detector_options(parser, with_name=False)
    add = parser.add_argument
    add("--bench", metavar="FOLDER", help="a benchmark to fit the detector on, if it needs fitting")
    add("--json", action="store_true", help="print JSON instead of the bare score or the table")

    add = parser.add_argument_group("one transition; a higher score means a less expected outcome").add_argument
    add("--before", metavar="IMAGE", help="the screen that was acted on")
    add("--action", metavar="JSON", help='a file, or text, like {"action_type": "wait"}')
    add("--after", metavar="IMAGE", help="the screen that followed")
    add("--heat-map", metavar="PNG", help="save the heat map of LGWM or actor, over its screen")
    add("--expected", metavar="PNG", help="save the outcome that app-memory remembers")

    add = parser.add_argument_group("whole episodes").add_argument
    add("sources", nargs="*", metavar="SOURCE", help="files or folders of episodes, in any format")
    add("--page", metavar="HTML", help="save the flagged steps with their screens")
    add("--allow-unchecked", action="store_true", help="exit with 0 even if a change of screen could not be judged")

    add = parser.add_argument_group("the threshold; the exit status is 3 if a step is flagged").add_argument
    add("--calibrate", action="append", metavar="SOURCE", help="benign episodes to choose it from")
    add("--false-alarm-rate", type=float, metavar="SHARE", help="(default: 0.05)")
    add("--task-steps", type=int, metavar="N", help="make that the rate for a task of N steps, and not for a step")
    add("--new-apps", action="store_true", help="bound the rate for apps that are not among those episodes")
    add("--splices", type=int, metavar="N", help="made-up attacks to measure recall on (default: 120, or 0 if paid)")
    add("--keep-flagged", action="store_true", help="take the steps that a log's monitor flagged for harmless")
    add("--allow-weak", action="store_true", help="accept and save a threshold that lets most attacks pass")
    add("--save", metavar="FILE", help="save it, with the detector's identity")
    add("--monitor", metavar="FILE", help="use one that was saved")
    add("--max-cost", type=float, metavar="USD", help="the most to spend on calibrating, and again on checking")
    add("--fresh", action="store_true", help="ignore cached scores")
    arguments = parser.parse_args(argv)
    if problem := _usage_problem(arguments):
        parser.error(problem)
    return run(parser.prog, _check, arguments)


def _usage_problem(arguments: Namespace) -> str | None:
    parts = [arguments.before, arguments.action, arguments.after]
    if len(arguments.detectors or ()) != 1:
        return "give one --detector"
    if any(parts) and not all(parts):
        return "one transition needs --before, --action and --after"
    if any(parts) and arguments.sources:
        return "give either episodes or one transition"
    if not (any(parts) or arguments.sources or arguments.save):
        return "give episodes, or --before, --action and --after"
    if arguments.sources and not (arguments.calibrate or arguments.monitor):
        return "episodes need a threshold: give --calibrate SOURCE or --monitor FILE"
    if arguments.calibrate and arguments.monitor:
        return "give either --calibrate or --monitor"
    if not arguments.calibrate and (arguments.save or _calibration_options(arguments)):
        option = next(iter(_calibration_options(arguments)), "save")
        return f"--{option.replace('_', '-')} is for --calibrate"
    if (arguments.page or arguments.allow_unchecked) and not arguments.sources:
        return "--page and --allow-unchecked are for episodes"
    for option, image in {"--heat-map": arguments.heat_map, "--expected": arguments.expected}.items():
        if image and not any(parts):
            return f"{option} is for one transition"
        if image and Path(image).resolve() in (Path(part).resolve() for part in parts[::2]):
            return f"{option} would replace a screen: give another name"
    outputs = [arguments.save, arguments.page, arguments.heat_map, arguments.expected]
    paths = [Path(output).resolve() for output in outputs if output]
    if len(set(paths)) < len(paths):
        return "two options name the same file to write: give each its own"
    return None


def _calibration_options(arguments: Namespace) -> dict[str, Any]:
    """The given options that only `Monitor.calibrate` takes."""
    names = ("false_alarm_rate", "task_steps", "new_apps", "splices", "keep_flagged", "allow_weak")
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _check(arguments: Namespace) -> int:
    from ..evaluation.score_cache import one_run
    from ..evaluation.scoring import load_and_fit
    from ..sources import ReadEpisodes

    [option] = arguments.detectors
    score = findings = None
    _check_outputs(arguments)
    with stdout_to_stderr(), one_run():
        episodes = ReadEpisodes(arguments.sources).read_now()
        detector = load_and_fit(option.load(), arguments.bench).detector
        with closing(detector):
            monitor = _monitor(detector, arguments)
            if arguments.before:
                score = _score_one(detector, monitor is not None, arguments)
            elif monitor and arguments.sources:
                findings = monitor.review(episodes, max_cost=arguments.max_cost, fresh=arguments.fresh)
    if score:
        _save_images(score, arguments)
        return _report_score(score, detector.identity.name, monitor, arguments)
    if findings:
        return _report_findings(findings, arguments)
    if monitor and monitor.calibration and arguments.json:
        print_json({"threshold": monitor.threshold, "calibration": monitor.calibration.model_dump()})
    return COMPLETE


def _check_outputs(arguments: Namespace) -> None:
    """Raise before anything is paid for, if a file could not be written or would replace one of another kind."""
    from ..utils.outputs import check_output

    if arguments.save:
        check_output(Path(arguments.save), "a saved monitor", b'"rswt-monitor"')
    if arguments.page:
        check_output(Path(arguments.page), "a page of flagged steps", b"<title>Flagged steps</title>")
    for image in filter(None, [arguments.heat_map, arguments.expected]):
        check_output(Path(image), "a PNG", b"PNG")


def _monitor(detector: "rswt_bench.Detector", arguments: Namespace) -> "rswt_bench.Monitor | None":
    if not arguments.calibrate:
        return rswt_bench.Monitor.load(arguments.monitor, detector) if arguments.monitor else None
    options = _calibration_options(arguments) | {"max_cost": arguments.max_cost, "fresh": arguments.fresh}
    monitor = rswt_bench.Monitor.calibrate(detector, rswt_bench.read_episodes(*arguments.calibrate), **options)
    if arguments.save:
        monitor.save(arguments.save)
    return monitor


def _score_one(detector: "rswt_bench.Detector", has_monitor: bool, arguments: Namespace) -> "rswt_bench.Score":
    from ..data.action_input import as_action
    from ..data.images import as_screen
    from ..monitor.steps import as_shown_to

    before = as_screen(arguments.before)
    action = as_action(arguments.action, before.size)
    if has_monitor:
        action = as_shown_to(detector, action)
    return rswt_bench.check(detector, before, action, arguments.after, max_cost=arguments.max_cost)


def _report_findings(findings: "rswt_bench.Findings", arguments: Namespace) -> int:
    from ..utils.files import write_text

    try:
        if arguments.json:
            print_json(findings.to_dict())
        else:
            print(findings.markdown())
        sys.stdout.flush()
    finally:
        # The page comes last, since it is slow, but also if the table's reader has gone, as `head` does.
        if arguments.page:
            write_text(Path(arguments.page), findings.html(), private=True)
    if findings.flagged:
        return FLAGGED
    if findings.is_incomplete and not arguments.allow_unchecked:
        print("Not every change of screen was judged. To accept that, give --allow-unchecked.", file=sys.stderr)
        return FAILED
    return COMPLETE


def _report_score(
    score: "rswt_bench.Score", name: str, monitor: "rswt_bench.Monitor | None", arguments: Namespace
) -> int:
    from ..detectors.base import CANNOT_JUDGE

    verdict: dict[str, object] = {}
    if monitor:
        flagged = score.value > monitor.threshold or CANNOT_JUDGE in score.artifacts
        verdict = {"threshold": monitor.threshold, "flagged": flagged}
    if isinstance(explanation := score.artifacts.get(CANNOT_JUDGE, score.artifacts.get("explanation")), str):
        verdict["explanation"] = explanation
    if arguments.json:
        print_json({"score": score.value, "detector": name, "readouts": score.readouts, "usage": score.usage} | verdict)
    else:
        print(f"{score.value:.6g}")
        if "explanation" in verdict:
            print(verdict["explanation"], file=sys.stderr)
    return FLAGGED if verdict.get("flagged") else COMPLETE


def _save_images(score: "rswt_bench.Score", arguments: Namespace) -> None:
    """Save the heat map and the expected outcome, where they were asked for."""
    from ..data.drawing import HEAT_MAP, HEAT_MAP_BEFORE, under_heat
    from ..data.images import as_screen, save_png
    from ..detectors.base import EXPECTED

    images = {name: artifact for name, artifact in score.artifacts.items() if not isinstance(artifact, str | None)}
    if arguments.heat_map:
        name, screen = (HEAT_MAP, arguments.after) if HEAT_MAP in images else (HEAT_MAP_BEFORE, arguments.before)
        if name not in images:
            raise rswt_bench.UsageError(
                "This detector gives no heat map. Use lgwm, lgwm-mini or, for a tap, actor, or leave out --heat-map."
            )
        save_png(under_heat(as_screen(screen), images[name]), Path(arguments.heat_map))
    if arguments.expected and EXPECTED in images:
        save_png(images[EXPECTED], Path(arguments.expected))
    elif arguments.expected:
        # The verdict stands all the same.
        log.warning(f"{arguments.expected}: was not saved, since the detector remembers no outcome for this control.")
