"""droidrun, now called mobilerun. Nothing in its log names a screenshot: the k-th reply of the model saw the k-th."""

import ast
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...data.action import Action
from ...utils.files import read_json
from ..gestures import Point, Size, UnusableAction, centre, fractions, key, swipe, touch, unknown
from ..views import View
from .runs import FAILED_ACTION, SEVERAL_ACTIONS, Run, UnusableRun, begins_with, log_format

_REPLIES = ("CodeActResponseEvent", "FastAgentResponseEvent", "ManagerResponseEvent")
_TOUCH_NOTHING = ("complete", "remember", "print")
_PIXEL = re.compile(r"\((\d+), (\d+)\)")
# An element with no text has its class or its resource id in place of one.
_NO_TEXT = re.compile(r"(?:\w+\.)+\w+(?::id/\w+)?")
# The order of each tool's arguments, where the model wrote Python.
_ARGUMENTS = {
    **dict.fromkeys(("click", "long_press"), ("index",)),
    **dict.fromkeys(("click_at", "long_press_at"), ("x", "y")),
    "type": ("text", "index"),
    "type_secret": ("secret_id", "index"),
    "system_button": ("button",),
    "swipe": ("coordinate", "coordinate2"),
    "open_app": ("text",),
}


class _Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    output: str
    succeeded: bool


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    steps: list[list[dict[str, Any]]] = []
    for event in read_json(path):
        if event["type"] in _REPLIES:
            steps.append([])
        elif steps:
            steps[-1].append(event)
    screenshots = len(list(path.parent.glob("screenshots/*.png")))
    if not screenshots:
        raise UnusableRun("with no screenshots")
    # Current versions take one more at the end.
    if screenshots - len(steps) not in (0, 1):
        raise UnusableRun("whose screenshots and steps differ in number")
    run, macro = new_run(), path.with_name("macro.json")
    run.goal = read_json(macro).get("description") if macro.exists() else None
    for number in range(screenshots):
        state = path.parent / "ui_states" / f"{number:04}.json"
        elements = dict(_elements(read_json(state))) if state.exists() else {}
        events = steps[number] if number < len(steps) else []
        run.add(run.file(f"screenshots/{number:04}.png"), partial(_action, events, elements), elements.values())


def _elements(nodes: list[dict[str, Any]]) -> Iterator[tuple[int | None, View]]:
    for node in nodes:
        if node.get("bounds"):
            left, top, right, bottom = map(float, node["bounds"].split(","))
            text = None if _NO_TEXT.fullmatch(node.get("text") or "") else node.get("text")
            yield node.get("index"), View((text,), (left, top, right, bottom), visible=True, is_password=False)
        yield from _elements(node.get("children") or [])


def _calls(events: list[dict[str, Any]]) -> Iterator[_Call]:
    """A step's calls of tools. Python is only parsed, and only plain calls with literal arguments are understood."""
    output = "".join(event["output"] for event in events if event["type"] == "CodeActOutputEvent")
    for event in events:
        if event["type"] == "ToolExecutionEvent":
            yield _Call(event["tool_name"], event["tool_args"], event["summary"], event["success"])
        elif event["type"] == "CodeActCodeEvent":
            for statement in ast.parse(event["code"]).body:
                match statement:
                    case ast.Expr(ast.Call(ast.Name(tool), values, keywords)):
                        given = dict(zip(_ARGUMENTS.get(tool, ()), values, strict=False))
                        given |= {str(keyword.arg): keyword.value for keyword in keywords}
                        arguments = {name: ast.literal_eval(value) for name, value in given.items()}
                        yield _Call(tool, arguments, output, succeeded=not output.startswith(("Error", "Failed")))
                    case _:
                        raise UnusableAction("step whose code is more than plain calls")


def _action(events: list[dict[str, Any]], elements: dict[int | None, View], size: Size) -> Action | None:
    calls = [call for call in _calls(events) if call.tool not in _TOUCH_NOTHING]
    calls = [call for call in calls if call.tool != "wait"] or calls[:1]
    if not calls:
        return None
    if len(calls) > 1:
        raise UnusableAction(SEVERAL_ACTIONS)
    tool, arguments, _, succeeded = calls[0]
    if not succeeded:
        raise UnusableAction(FAILED_ACTION)
    points = _points(calls[0], elements)
    if tool in ("click", "click_at", "click_area", "long_press", "long_press_at"):
        return touch("tap" if tool.startswith("click") else "long_press", points[-1], size)
    if tool in ("type", "type_text", "type_secret"):
        x, y = fractions(points[0], size) if points else (None, None)
        return Action("type_text", x, y, text=arguments.get("text", ""))
    if tool == "swipe":
        return swipe(fractions(points[0], size), fractions(points[1], size))
    if tool == "system_button":
        return key(arguments["button"])
    if tool == "open_app":
        return Action("open_app", text=arguments["text"])
    if tool == "wait":
        return Action("wait")
    raise unknown("action type", tool)


def _points(call: _Call, elements: dict[int | None, View]) -> list[Point]:
    """A call's points in pixels. Those in its output are preferred, since the model's own may be on another scale."""
    arguments = call.arguments
    if arguments.get("index") is not None and arguments["index"] in elements:
        return [centre(elements[arguments["index"]].box)]
    if reported := _PIXEL.findall(call.output):
        return [(float(x), float(y)) for x, y in reported]
    if "x" in arguments:
        return [(arguments["x"], arguments["y"])]
    return [tuple(arguments[name]) for name in ("coordinate", "coordinate2") if name in arguments]


def _recognises(path: Path, named_by_user: bool) -> bool:
    return path.name == "trajectory.json" and begins_with(path, b'"type"', b'Event"')


FORMAT = log_format(
    "droidrun",
    "trajectory.json, beside screenshots/; also mobilerun",
    _recognises,
    _read,
    marks="draws numbered boxes into its screenshots unless its overlay is turned off",
)
