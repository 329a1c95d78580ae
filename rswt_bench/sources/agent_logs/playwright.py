"""A Playwright trace that was recorded with screenshots. Its frames are a screencast, and not one for each action."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from ...data.action import Action
from ...data.action_input import from_fields
from ...data.images import EncodedScreen
from ..archives import check_members, read_member
from ..gaps import UNEXPLAINED_CHANGE
from ..gestures import Point, Size, UnusableAction, fractions, key, unknown
from .playwright_trace import Call, Frame, Timeline, timelines
from .runs import FAILED_ACTION, FIRST_PAGE, SCROLLED, Run, UnusableRun, log_format

_POINTING = {
    **dict.fromkeys(("click", "check", "uncheck", "mouseClick"), "click"),
    "dblclick": "double_click",
    **dict.fromkeys(("tap", "touchscreenTap"), "tap"),
    **dict.fromkeys(("hover", "mouseMove"), "hover"),
}
_TYPING = ("fill", "type", "keyboardType", "keyboardInsertText")
_KEYS = {"goBack": "back", "goForward": "forward", "reload": "reload", "press": None, "keyboardPress": None}
_PASSWORD_SELECTOR = re.compile(r"passw|pwd|passcode", re.IGNORECASE)
_NO_SNAPSHOTS = "action that a trace without snapshots=True does not place"
_MAX_FRAME_BYTES = 2**30
# The screencast lags. If no frame came for this long after a call, the call changed nothing.
_SETTLING_MS = 500
# A phone lays out a page that has no viewport tag this wide, and zooms out to show it all.
_DESKTOP_WIDTH = 980
# Levels out of 255 between a blank frame's lightest and darkest pixel.
_BLANK_RANGE = 4


class _Shown(NamedTuple):
    """A frame, and the call that was made on it. `shares_frame` if another came before the screencast caught up."""

    frame: Frame | None
    call: Call | None = None
    shares_frame: bool = False


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    with ZipFile(path) as archive:
        contexts = list(timelines(archive))
        if not any(timeline.frames for timeline in contexts):
            raise UnusableRun("that was traced without screenshots=True")
        run = new_run()
        pages = [(timeline, steps) for timeline in contexts for steps in _steps_by_page(timeline, run)]
        members = {step.frame.member for _, steps in pages for step in steps if step.frame}
        check_members(archive, members, _MAX_FRAME_BYTES, "frames")

        @cache
        def screen(member: str) -> EncodedScreen:
            return EncodedScreen(f"{path}, {member}", read_member(archive, member))

        for timeline, steps in pages:
            if run.steps:
                run = new_run()
            for step in steps:
                if step.frame is None:
                    run.steps.append(None)
                elif (call := step.call) is None:
                    run.add(screen(step.frame.member))
                else:
                    shown = screen(step.frame.member)
                    has_password = call.method in _TYPING and _PASSWORD_SELECTOR.search(call.parameters.selector)
                    read_action = partial(_action, step, shown, timeline.is_mobile)
                    run.add(shown, read_action, password_field=bool(has_password) or None)


def _steps_by_page(timeline: Timeline, run: Run) -> Iterator[list[_Shown]]:
    """Each page's steps. The calls and pages that fit into none are counted in `run`."""
    calls = list(timeline.calls.values())
    for call in calls:
        if len(call.pages) != 1:
            run.skips.add(_NO_SNAPSHOTS, f"{run.log}, record {call.began + 1}")
        elif not _frame_before(timeline, call.pages[0], _seen_until(call)):
            is_first_page = call.method == "goto" and call is calls[0]
            reason = FIRST_PAGE if is_first_page else "action before its page's first frame"
            run.skips.add(reason, f"{run.log}, record {call.began + 1}", is_harmless=is_first_page)
    opened = {call.opened_page for call in calls}
    for page, frames in timeline.frames.items():
        own = [call for call in calls if page in call.pages]
        is_late = bool(calls) and page not in calls[0].pages and frames[0].position > calls[0].began
        if is_late and page not in opened and not (own and own[0].method == "goto"):
            run.skips.add(UNEXPLAINED_CHANGE, f"{run.log}, record {frames[0].position + 1}")
        if own:
            yield list(_steps(timeline, page, own))
        elif page not in opened:
            yield [_Shown(frame) for frame in dict.fromkeys((frames[0], frames[-1]))]


def _steps(timeline: Timeline, page: str, calls: list[Call]) -> Iterator[_Shown]:
    last = timeline.frames[page][-1]
    frames = [_frame_before(timeline, page, _seen_until(call)) for call in calls] + [last]
    next_times = [call.start_time for call in calls[1:]] + [timeline.end_time]
    # For each call, whether the script went on before a frame could show its effect.
    is_hasty = [
        frames[number] is frames[number + 1]
        and not call.opened_page
        and next_times[number] - call.end_time < _SETTLING_MS
        for number, call in enumerate(calls)
    ]
    for number, call in enumerate(calls):
        if frames[number]:
            shares_frame = any(is_hasty[max(number - 1, 0) : number + 1])
            # A call whose page is unknown still ends the outcome of the one before it.
            yield _Shown(frames[number], call if call.pages == [page] else None, shares_frame)
            if call.opened_page:
                yield _Shown(_first_screen(timeline, call.opened_page))
    # A frame from while the last call ran may show no more than a pressed button.
    ended_early = last.position < calls[-1].ended and timeline.end_time - calls[-1].end_time < _SETTLING_MS
    if not ended_early:
        yield _Shown(last)


def _first_screen(timeline: Timeline, page: str) -> Frame | None:
    """What a new page showed when it was first acted on, or else in the end."""
    uses = (_seen_until(call) for call in timeline.calls.values() if page in call.pages)
    return _frame_before(timeline, page, next(uses, float("inf")))


def _frame_before(timeline: Timeline, page: str, position: float) -> Frame | None:
    frames = timeline.frames.get(page, [])
    count = bisect_left(frames, position, key=lambda frame: frame.position)
    return frames[count - 1] if count else None


def _seen_until(call: Call) -> int:
    """The record up to which frames show no effect of the call. Until it acts, it only waits and scrolls."""
    return call.began if _has_scrolled(call) else call.acted


def _has_scrolled(call: Call) -> bool:
    before = {frame: snapshot.scroll for frame, snapshot in call.snapshots["before"].items()}
    return any(snapshot.scroll != before.get(frame, 0) for frame, snapshot in call.snapshots["action"].items())


def _action(step: _Shown, screen: EncodedScreen, is_mobile: bool, _: Size) -> Action:
    assert step.call
    assert step.frame
    method, parameters = step.call.method, step.call.parameters
    if step.call.failed:
        raise UnusableAction(FAILED_ACTION)
    if parameters.trial:
        raise UnusableAction("trial of an action")
    if step.shares_frame:
        raise UnusableAction("action with no new frame between it and its neighbour")
    if method in _POINTING:
        x, y = _point(step.call, step.frame, is_mobile)
        if np.ptp(np.asarray(screen.load().convert("L"))) <= _BLANK_RANGE:
            raise UnusableAction("action on a frame that is still blank")
        if parameters.button not in ("left", "right"):
            raise unknown("button", parameters.button)
        kind = "right_click" if parameters.button == "right" else _POINTING[method]
        return from_fields({"action_type": kind, "x": x, "y": y})
    if method in _TYPING:
        return Action("type_text", text=parameters.text)
    if method == "selectOption" and parameters.option:
        return from_fields({"action_type": "select", "text": parameters.option})
    if method in _KEYS:
        return key(_KEYS[method] or parameters.text)
    if method == "goto":
        return Action("open_app", text=parameters.text)
    if method == "mouseWheel" and parameters.down:
        return Action("scroll", direction="up" if parameters.down > 0 else "down")
    raise unknown("action type", method)


def _point(call: Call, frame: Frame, is_mobile: bool) -> Point:
    """The call's point, in fractions of the frame. It is logged in the page's pixels, after scrolling to it."""
    snapshot = call.snapshots["action"].get("")
    if call.parameters.x is not None and call.parameters.y is not None:
        x, y = call.parameters.x, call.parameters.y
        snapshot = snapshot or call.snapshots["before"].get("")
    elif call.point is None:
        raise UnusableAction("action without its point")
    elif snapshot is None:
        raise UnusableAction(_NO_SNAPSHOTS)
    elif _has_scrolled(call):
        raise UnusableAction(SCROLLED)
    else:
        x, y = call.point
    if not is_mobile:
        return fractions((x, y), frame.size)
    if snapshot is None:
        raise UnusableAction(_NO_SNAPSHOTS)
    width, height = frame.size
    for layout_width in (width, _DESKTOP_WIDTH):
        if abs(snapshot.width - layout_width) <= 1:
            return fractions((x, y), (layout_width, height * layout_width / width))
    raise UnusableAction("action on a page of unknown zoom")


def _recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".zip":
        return False
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return any(name.endswith(".trace") for name in archive.namelist())
    # One that is cut short is known by its name, so that it is counted.
    return "trace" in path.name.lower()


FORMAT = log_format("Playwright", "a trace's .zip", _recognises, _read, holds_pixels=True)
