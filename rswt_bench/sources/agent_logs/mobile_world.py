"""MobileWorld's trajectories: a traj.json beside a clean screenshot before each action."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...data.action import Action
from ...utils.files import read_json
from ..gestures import Size, fractions, swipe
from .android_world import json_action
from .runs import Run, UnusableRun, log_format


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    steps = read_json(path).get("0", {}).get("traj")
    if not steps:
        raise UnusableRun("that failed before its first step")
    # The task's name is taken from a screenshot, since the folder may have been renamed.
    if not (screenshots := sorted(path.parent.glob("screenshots/*-0-*.png"))):
        raise UnusableRun("with no screenshots")
    task, run = screenshots[0].name.rpartition("-0-")[0], new_run()
    run.goal = steps[0]["task_goal"]
    for step in steps:
        run.add(run.file(f"screenshots/{task}-0-{step['step']}.png"), partial(_action, step["action"]))


def _action(fields: dict[str, Any], size: Size) -> Action | None:
    kind, direction = fields["action_type"], fields.get("direction")
    if kind == "drag":
        return swipe(*(fractions((fields[f"{end}_x"], fields[f"{end}_y"]), size) for end in ("start", "end")))
    if kind == "scroll":
        # It carries out every other direction as a scroll down, in the middle of the screen.
        return Action("scroll", direction="down" if direction == "up" else "up")
    if kind == "input_text":
        return Action("type_text", text=fields["text"])
    return json_action(fields | {"direction": direction or "up"}, size)


FORMAT = log_format("MobileWorld", "traj.json, beside screenshots/", lambda path, _: path.name == "traj.json", _read)
