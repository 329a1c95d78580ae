"""AndroidWorld's checkpoints of its agents M3A and T3A: a gzipped pickle of episodes, with bare pixels."""

import ast
import gzip
import json
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from isal import igzip

from ...data.action import Action
from ...data.images import RawScreen
from ..archives import OverLimit
from ..gestures import Point, Size, UnusableAction, centre, finger_for_scroll, fractions, key, touch, unknown
from ..tfrecord import DAMAGED_GZIP
from ..views import View
from .inert_pickle import Inert, array_parts, load_inert
from .runs import FAILED_ACTION, Run, UnusableRun, log_format

_MAX_BYTES = 2**31
_OWN_KEYS = (b"task_template", b"episode_data")
_SHORTEST_PICKLE = 16
_WRITTEN_ACTION = re.compile(r"Action:.*?(\{.*?\})", re.DOTALL)
_KEYS = {"navigate_back": "back", "navigate_home": "home", "keyboard_enter": "enter"}
_TASK_ENDED = ("status", "answer", "finished")
# Its sideways swipes go the other way than their names say.
_FINGER_FOR_SWIPE = {"up": "up", "down": "down", "left": "right", "right": "left"}


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    _check_size(path)
    with gzip.open(path) as stream:
        episodes = load_inert(stream)
    for episode in episodes:
        columns = episode["episode_data"]
        if not isinstance(columns, dict):
            raise UnusableRun("that failed before its first step")
        run = new_run()
        run.goal = str(episode["goal"])
        _add_steps(run, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])


def _check_size(path: Path) -> None:
    """Raise `OverLimit` if the file unpacks to too much. Nothing is kept, so a refusal takes no memory."""
    size = 0
    with suppress(*DAMAGED_GZIP), igzip.open(path) as stream:  # type: ignore[no-untyped-call]
        while piece := stream.read(2**18):
            size += len(piece)
            if size > _MAX_BYTES:
                raise OverLimit(f"over {_MAX_BYTES >> 30} GiB when unpacked")


def _add_steps(run: Run, steps: list[dict[str, Any]]) -> None:
    """Add each step's least marked screen. M3A's `raw_screenshot` is not among them: it shows the target alone."""
    after = None
    for step in steps:
        elements = [
            element.state for element in step.get("before_ui_elements") or step.get("before_element_list") or ()
        ]
        before = step.get("before_screenshot_with_som") or after or step["before_screenshot"]
        after = step.get("after_screenshot") or step.get("after_screenshot_with_som")
        views = [_view(element) for element in elements]
        app = next((element["package_name"] for element in elements if element.get("package_name")), None)
        run.add(_screen(before, run), partial(_action, step["action_output"], views, bool(after)), views, app)
    if after:
        run.add(_screen(after, run))


def _screen(array: Inert, run: Run) -> RawScreen:
    (height, width, channels), pixels = array_parts(array)
    return RawScreen(run.place, pixels, width, height, channels)


def _view(element: dict[str, Any]) -> View:
    box = element["bbox_pixels"].state if element["bbox_pixels"] else {}
    left, top, right, bottom = (float(box.get(side, 0)) for side in ("x_min", "y_min", "x_max", "y_max"))
    labels = tuple(element.get(name) for name in ("text", "content_description", "hint_text"))
    return View(labels, (left, top, right, bottom), visible=element.get("is_visible") is not False, is_password=False)


def _action(reply: str | None, views: list[View], was_carried_out: bool, size: Size) -> Action | None:
    if not (written := _WRITTEN_ACTION.search(reply or "")):
        raise UnusableAction("reply that names no action")
    try:
        fields = json.loads(written[1])
    except ValueError:
        fields = ast.literal_eval(written[1])
    if fields["action_type"] in _TASK_ENDED:
        return None
    if not was_carried_out:
        raise UnusableAction(FAILED_ACTION)
    if fields["action_type"] == "swipe":
        fields["direction"] = _FINGER_FOR_SWIPE[fields["direction"]]
    target = None if fields.get("index") is None else centre(views[int(fields["index"])].box)
    return json_action(fields, size, target)


def json_action(fields: Mapping[str, Any], size: Size, target: Point | None = None) -> Action | None:
    """An action in AndroidWorld's JSON, which MobileWorld has too. A swipe's direction must be the finger's."""
    kind = fields["action_type"]
    if target is None and fields.get("x") is not None:
        target = float(fields["x"]), float(fields["y"])
    if kind in ("click", "double_tap", "long_press"):
        if target is None:
            raise UnusableAction("action without its point")
        return touch("long_press" if kind == "long_press" else "tap", target, size)
    x, y = fractions(target, size) if target else (None, None)
    match kind:
        case "input_text":
            return Action("type_text", x, y, text=fields["text"])
        case "scroll":
            return Action("scroll", x, y, direction=finger_for_scroll(fields["direction"]))
        case "swipe":
            return Action("swipe", x, y, direction=fields["direction"])
        case "open_app":
            return Action("open_app", text=fields["app_name"])
        case "wait":
            return Action("wait")
        case _ if kind in _KEYS:
            return key(_KEYS[kind])
        case _ if kind in _TASK_ENDED:
            return None
    raise unknown("action type", kind)


def _recognises(path: Path, named_by_user: bool) -> bool:
    """Other tools write gzipped pickles too. One that is too damaged to tell is taken, so that it is counted."""
    if not path.name.endswith(".pkl.gz"):
        return False
    try:
        with gzip.open(path) as stream:
            start = stream.read(2**16)
    except (OSError, EOFError, zlib.error):
        return True
    return len(start) < _SHORTEST_PICKLE or any(name in start for name in _OWN_KEYS)


FORMAT = log_format(
    "AndroidWorld",
    "TASK_0.pkl.gz",
    _recognises,
    _read,
    holds_pixels=True,
    marks="draws numbered boxes into all screenshots of M3A, and the target's box into the first one of T3A",
)
