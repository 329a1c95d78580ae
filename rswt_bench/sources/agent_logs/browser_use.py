"""browser-use's saved history. Older versions hold each screenshot as base64, and newer ones name its file."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from ...data.action import Action
from ...data.images import EncodedScreen
from ...utils.files import read_json
from ..gestures import Point, Size, UnusableAction, fractions, key, unknown
from .runs import FAILED_ACTION, SEVERAL_ACTIONS, LoggedScreen, Run, UnusableRun, begins_with, log_format

_CLICKS = ("click", "click_element", "click_element_by_index")
_ADDRESSES = ("navigate", "go_to_url", "open_tab")
_TOUCH_NOTHING = ("wait", "extract", "extract_content", "extract_structured_data", "read_file", "write_file")


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    run = new_run()
    for step in read_json(path)["history"]:
        elements = [element for element in step["state"].get("interacted_element") or () if element]
        has_password = any((element.get("attributes") or {}).get("type") == "password" for element in elements)
        run.add(_screen(step["state"], run), partial(_action, step), password_field=has_password or None)
    if not any(run.steps):
        raise UnusableRun("without its screenshots, which must be copied to screenshots/ beside the history")


def _screen(state: dict[str, Any], run: Run) -> LoggedScreen:
    if state.get("screenshot_path"):
        # The path leads to the temporary folder of the machine that ran the agent.
        return run.file(f"screenshots/{PureWindowsPath(state['screenshot_path']).name}")
    return EncodedScreen(run.place, base64.b64decode(state.get("screenshot") or ""))


def _action(step: dict[str, Any], size: Size) -> Action | None:
    listed = (step.get("model_output") or {}).get("action") or []
    calls = [call for action in listed for call in action.items() if call[1] is not None]
    if len(calls) != 1:
        raise UnusableAction(SEVERAL_ACTIONS if calls else "step without an action")
    [(name, arguments)] = calls
    if name == "done":
        return None
    if any(result.get("error") for result in step["result"]):
        raise UnusableAction(FAILED_ACTION)
    point = _point(step, size)
    if name in _CLICKS:
        if point is None:
            raise UnusableAction("action without its point")
        return Action("click", *point)
    if name in ("input", "input_text"):
        x, y = point or (None, None)
        return Action("type_text", x, y, text=arguments["text"])
    if name in _ADDRESSES:
        return Action("open_app", text=arguments["url"])
    if name in ("scroll", "scroll_down", "scroll_up"):
        is_down = arguments.get("down", name != "scroll_up")
        return Action("scroll", direction="up" if is_down else "down")
    if name in ("go_back", "send_keys"):
        return key(arguments.get("keys", "back"))
    if name in _TOUCH_NOTHING:
        return Action("wait")
    raise unknown("action type", name)


def _point(step: dict[str, Any], size: Size) -> Point | None:
    """The action's point, in fractions of the viewport. An element's `bounds` are in the document, so of no use."""
    for element in step["state"].get("interacted_element") or ():
        if element and element.get("viewport_coordinates"):
            middle, viewport = element["viewport_coordinates"]["center"], element["viewport_info"]
            return fractions((middle["x"], middle["y"]), (viewport["width"], viewport["height"]))
    for result in step["result"]:
        metadata = result.get("metadata") or {}
        for kind in ("click", "input"):
            if f"{kind}_x" in metadata:
                return fractions((metadata[f"{kind}_x"], metadata[f"{kind}_y"]), size)
    return None


def _recognises(path: Path, named_by_user: bool) -> bool:
    return path.suffix.lower() == ".json" and begins_with(path, b'"history"', b'"model_output"')


FORMAT = log_format(
    "browser-use",
    "a history that save_to_file wrote",
    _recognises,
    _read,
    holds_pixels=True,
    marks="draws numbered boxes into its screenshots unless highlight_elements is off",
)
