"""The saved history of browser-use 0.x. Older versions hold each screenshot as base64, and newer ones name its file.

Newer versions log a point in CSS pixels, after scrolling to its element. They log neither the pixel ratio of the
screenshot nor the scroll offset that it was taken at, so both must be established before a point is placed.
"""

import base64
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from ...data.action import Action
from ...data.action_input import from_fields
from ...data.images import EncodedScreen, UnusableScreen
from ...utils.files import read_json
from ..gestures import Box, Point, Size, UnusableAction, fractions, key, unknown
from .pixel_ratio import ratios_that_show
from .runs import FAILED_ACTION, SCROLLED, LoggedScreen, Run, SeveralActions, UnusableRun, begins_with, log_format

_CLICKS = ("click", "click_element", "click_element_by_index")
_ADDRESSES = ("navigate", "go_to_url", "open_tab")
_TOUCH_NOTHING = ("wait", "extract", "extract_content", "extract_structured_data", "read_file", "write_file")
_PAGES_ABOVE = re.compile(r"<page_info>(\d+\.\d) pages above")
# In CSS pixels.
_SAME_OFFSET = 2

_Step = dict[str, Any]


class _Target(NamedTuple):
    """Where an action took place, in CSS pixels. An element has a `box` in the viewport, at a scroll `offset`."""

    point: Point
    box: Box | None = None
    offset: Point | None = None

    @property
    def is_at_top(self) -> bool:
        return self.offset is not None and math.hypot(*self.offset) <= _SAME_OFFSET


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    run, document = new_run(), read_json(path)
    steps = document["history"]
    screens = [_screen(step["state"], run, number) for number, step in enumerate(steps)]
    ratio = document.get("device_scale_factor") or _pixel_ratio(steps, screens)
    for step, screen, shows_top in zip(steps, screens, _show_top_of_page(steps), strict=True):
        if not run.steps and _only_opens_a_page(step):
            run.steps.append(None)
            continue
        has_password = any((element.get("attributes") or {}).get("type") == "password" for element in _elements(step))
        run.add(screen, partial(_action, step, ratio, shows_top), password_field=has_password or None)
    if not any(run.steps):
        raise UnusableRun("without its screenshots, which must be copied to screenshots/ beside the history")


def _only_opens_a_page(step: _Step) -> bool:
    """Whether the step goes to an address while no page is open, so that it has no screenshot."""
    has_screenshot = step["state"].get("screenshot_path") or step["state"].get("screenshot")
    calls = _calls(step)
    return not has_screenshot and len(calls) == 1 and calls[0][0] in _ADDRESSES


def _screen(state: dict[str, Any], run: Run, number: int) -> LoggedScreen:
    if state.get("screenshot_path"):
        # The path leads to the temporary folder of the machine that ran the agent.
        return run.file(f"screenshots/{PureWindowsPath(state['screenshot_path']).name}")
    return EncodedScreen(f"{run.log}, step {number}", base64.b64decode(state.get("screenshot") or ""))


def _elements(step: _Step) -> list[dict[str, Any]]:
    return [element for element in step["state"].get("interacted_element") or () if element]


def _calls(step: _Step) -> list[tuple[str, Any]]:
    """The step's calls that act on the page, or else its first other one."""
    listed = (step.get("model_output") or {}).get("action") or []
    calls = [call for action in listed for call in action.items() if call[1] is not None and call[0] != "done"]
    return [call for call in calls if call[0] not in _TOUCH_NOTHING] or calls[:1]


def _target(step: _Step) -> _Target | None:
    """The first point in the step's results. Its element's `bounds` are in the document."""
    for result, element in zip_longest(step["result"], step["state"].get("interacted_element") or ()):
        metadata = (result or {}).get("metadata") or {}
        for kind in ("click", "input"):
            if f"{kind}_x" not in metadata:
                continue
            x, y = metadata[f"{kind}_x"], metadata[f"{kind}_y"]
            if not (bounds := (element or {}).get("bounds")):
                return _Target((x, y))
            left, top = x - bounds["width"] / 2, y - bounds["height"] / 2
            box = left, top, left + bounds["width"], top + bounds["height"]
            return _Target((x, y), box, (bounds["x"] - left, bounds["y"] - top))
    return None


def _pixel_ratio(steps: list[_Step], screens: list[LoggedScreen]) -> float | None:
    """The one ratio at which the screenshots show the outlines of the elements that were acted on."""
    ratios: set[float] = set()
    for step, screen in zip(steps, screens, strict=True):
        if (target := _target(step)) and target.box:
            with suppress(UnusableScreen):
                ratios |= ratios_that_show(screen.load(), target.box)
    return ratios.pop() if len(ratios) == 1 else None


def _show_top_of_page(steps: list[_Step]) -> Iterator[bool]:
    """For each step, whether its screenshot is of a page that no earlier step can have scrolled."""
    scrolled = set()
    for step in steps:
        page, _, fragment = (step["state"].get("url") or "").partition("#")
        yield not fragment and page not in scrolled
        calls = [name for name, _ in _calls(step) if name not in (*_TOUCH_NOTHING, *_ADDRESSES)]
        target = _target(step)
        if len(calls) > 1 or (calls and not (target and target.is_at_top)):
            scrolled.add(page)


def _action(step: _Step, ratio: float | None, shows_top: bool, size: Size) -> Action | None:
    if not (calls := _calls(step)):
        return None
    if len(calls) > 1:
        raise SeveralActions(len(calls))
    [(name, arguments)] = calls
    if any(result.get("error") for result in step["result"]):
        raise UnusableAction(FAILED_ACTION)
    if name in _CLICKS:
        return Action("click", *_point(step, ratio, shows_top, size))
    if name in ("input", "input_text"):
        with suppress(UnusableAction):
            return Action("type_text", *_point(step, ratio, shows_top, size), text=arguments["text"])
        return Action("type_text", text=arguments["text"])
    if name in ("select_dropdown", "select_dropdown_option"):
        return from_fields({"action_type": "select", "text": arguments["text"]})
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


def _point(step: _Step, ratio: float | None, shows_top: bool, size: Size) -> Point:
    """The action's point, in fractions of its screenshot. Raises `UnusableAction`."""
    for element in _elements(step):
        if element.get("viewport_coordinates"):
            middle, viewport = element["viewport_coordinates"]["center"], element["viewport_info"]
            return fractions((middle["x"], middle["y"]), (viewport["width"], viewport["height"]))
    if (target := _target(step)) is None:
        raise UnusableAction("action without its point")
    if ratio is None:
        raise UnusableAction('click in a history that needs a "device_scale_factor"')
    width, height = size[0] / ratio, size[1] / ratio
    is_by_coordinate = _calls(step)[0][1].get("index") is None
    if not (is_by_coordinate or _is_unscrolled(step, target, shows_top, height)):
        raise UnusableAction(SCROLLED)
    return fractions(target.point, (width, height))


def _is_unscrolled(step: _Step, target: _Target, shows_top: bool, height: float) -> bool:
    """Whether the page is known not to have scrolled between the screenshot and the action."""
    if target.box is None or target.offset is None:
        return False
    pages_above = _PAGES_ABOVE.search(step.get("state_message") or "")
    # The prompt gives the offset to a tenth of a page.
    if pages_above and abs(float(pages_above[1]) - target.offset[1] / height) > 0.06:
        return False
    if shows_top:
        return target.is_at_top
    # An element that is over a tenth from the edges was in view already, so nothing scrolled to it.
    is_well_inside = 0.11 * height < target.box[1] and target.box[3] < 0.89 * height
    return bool(pages_above) and is_well_inside and abs(target.offset[0]) <= _SAME_OFFSET


def _recognises(path: Path, named_by_user: bool) -> bool:
    return path.suffix.lower() == ".json" and begins_with(path, b'"history"', b'"model_output"')


FORMAT = log_format(
    "browser-use",
    "a history that save_to_file wrote, in versions 0.x",
    _recognises,
    _read,
    holds_pixels=True,
    marks="draws numbered boxes into its screenshots unless highlight_elements is off",
    has_marks=lambda path: begins_with(path, b'"screenshot":', length=2**20),
)
