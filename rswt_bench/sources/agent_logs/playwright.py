"""A Playwright trace, with a screencast, with pictures around each call, or with both. The pictures are preferred.

A call's picture `after` is taken before the page has settled. So its outcome is what the next call finds.
"""

import re
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from ...data.action import Action
from ...data.action_input import from_fields
from ..archives import check_members
from ..base import UNEXPLAINED_CHANGE, Unusable, unknown
from ..gestures import NO_POINT, Point, Size, fractions, key
from .playwright_trace import SETTLING_MS, Call, Frame, Timeline, shows_more, timelines
from .runs import FAILED_ACTION, SCROLLED, Run, log_format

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
_MOVED = "change of screen while an action waited for its target, or scrolled to it"
_DROPPED = "screen after an animation, which the trace lacks: call page.screenshot() after the pause"
_MAX_FRAME_BYTES = 2**30
# A phone lays out a page that has no viewport tag this wide, and zooms out to show it all.
_DESKTOP_WIDTH = 980
# Levels out of 255 between a blank frame's lightest and darkest pixel.
_BLANK_RANGE = 4


def _read(run: Run) -> None:
    with ZipFile(run.log) as archive:
        contexts = list(timelines(archive))
        series = [frames for one in contexts for frames in (*one.frames.values(), *one.pictures.values())]
        members = {frame.member for frames in series for frame in frames}
        if not members:
            raise Unusable("that was traced without screenshots=True")
        check_members(archive, members.intersection(archive.namelist()), _MAX_FRAME_BYTES, "frames")
        for timeline in contexts:
            _count_unplaced(timeline, run)
            for page in timeline.frames:
                _add_page(run, timeline, page)
                if run.steps:
                    run.end_episode()


def _count_unplaced(timeline: Timeline, run: Run) -> None:
    """Count the calls that fit into no page's steps, and the pages that no call opened."""
    calls = list(timeline.calls.values())
    for call in calls:
        place = f"{run.log}, record {call.began + 1}"
        opens_first_page = call is calls[0] and call.method == "goto"
        if len(call.pages) != 1:
            run.skips.add(_NO_SNAPSHOTS, place)
        elif not (opens_first_page or timeline.start_of(call, call.pages[0])):
            run.skips.add("action before its page's first frame", place)
    # Without a screencast, a page on which no call is made leaves only the record of its opening.
    appearances = timeline.openings.copy() if timeline.pictures else {}
    appearances |= {page: frames[0].position for page, frames in timeline.frames.items()}
    for page, position in appearances.items():
        is_late = bool(calls) and page not in calls[0].pages and position > calls[0].began
        own = timeline.calls_on(page)
        if is_late and not timeline.was_opened_by_a_call(page) and not (own and own[0].method == "goto"):
            run.skips.add(UNEXPLAINED_CHANGE, f"{run.log}, record {position + 1}")


def _add_page(run: Run, timeline: Timeline, page: str) -> None:
    """Add the screen before each call, the screens that came and went between them, and the page's end."""
    calls = timeline.calls_on(page)
    first, last = timeline.frames[page][0], timeline.frames[page][-1]
    if not calls and not timeline.was_opened_by_a_call(page):
        for frame in dict.fromkeys((first, *timeline.lasting_between(page, first, last), last)):
            run.add(frame.screen)
        return
    starts = [timeline.start_of(call, page) for call in calls]
    end = timeline.end_of(page)
    is_hasty = _hasty_calls(calls, [*starts, end], timeline.end_time)
    previous = None
    for number, (call, start) in enumerate(zip(calls, starts, strict=True)):
        if start is None:
            continue
        _add_waits(run, timeline.lasting_between(page, previous, start))
        if call.unscrolled_picture:
            run.add(start.screen, partial(_scroll_to_target, call))
        previous = frame = call.picture or start
        if _is_outdated(frame, timeline):
            run.add(frame.screen, _lacks_screen)
        elif call.pages == [page]:
            shares_frame = any(is_hasty[max(number - 1, 0) : number + 1])
            has_password_field = call.method in _TYPING and bool(_PASSWORD_SELECTOR.search(call.parameters.selector))
            read_action = partial(_action, call, frame, shares_frame, timeline.is_mobile)
            run.add(frame.screen, read_action, password_field=has_password_field or None)
        else:
            # A call whose page is unknown still ends the outcome of the one before it.
            run.add(frame.screen)
        if call.opened_page:
            _add_new_tab(run, timeline, call.opened_page)
    if calls and not _shows_outcome(last, calls[-1], timeline.end_time):
        return
    lasting = timeline.lasting_between(page, previous, last)
    is_outdated = _is_outdated(end, timeline)
    # A new tab that only ever showed one screen is its opener's outcome already.
    if calls or lasting or is_outdated:
        _add_waits(run, lasting)
        run.add(end.screen, _lacks_screen if is_outdated else None)


def _shows_outcome(last: Frame, call: Call, end_time: float) -> bool:
    """Whether a page's last frame is late enough after its last call. An earlier one may show only a pressed button."""
    if last.is_picture:
        return last.time - call.end_time >= SETTLING_MS
    return last.position >= call.ended or end_time - call.end_time >= SETTLING_MS


def _scroll_to_target(call: Call, _: Size) -> Action:
    """What led from a call's first picture to the one that it acted on. A scroll alone changes no text."""
    before, after = (call.snapshots[phase].get("") for phase in ("before", "action"))
    if before is None or after is None or before.characters != after.characters:
        raise Unusable(_MOVED)
    return Action("scroll")


def _add_waits(run: Run, frames: list[Frame]) -> None:
    for frame in frames:
        run.add(frame.screen, lambda size: Action("wait"))


def _add_new_tab(run: Run, timeline: Timeline, page: str) -> None:
    """Add the frame that a new tab's own steps begin with, as the outcome of the call that opened it."""
    calls = timeline.calls_on(page)
    if page in timeline.frames and (end := timeline.start_of(calls[0], page) if calls else timeline.frames[page][-1]):
        lasting = timeline.lasting_between(page, None, end)
        run.add(lasting[0].screen if lasting else end.screen)
    else:
        run.steps.append(None)


def _is_outdated(frame: Frame, timeline: Timeline) -> bool:
    """Whether the screencast stopped on something like a spinner, and dropped the screen that took its place."""
    before = timeline.animation_ends.get(frame)
    return before is not None and not shows_more(frame, than=before)


def _lacks_screen(_: Size) -> Action:
    raise Unusable(_DROPPED)


def _hasty_calls(calls: list[Call], frames: list[Frame | None], end_time: float) -> list[bool]:
    """For each call, whether the script went on before a frame could show its effect."""
    next_times = [call.start_time for call in calls[1:]] + [end_time]
    return [
        before is after and not call.opened_page and next_time - call.end_time < SETTLING_MS
        for call, (before, after), next_time in zip(calls, pairwise(frames), next_times, strict=False)
    ]


def _action(call: Call, frame: Frame, shares_frame: bool, is_mobile: bool, size: Size) -> Action:
    method = call.method
    parameters = call.parameters
    if call.failed:
        raise Unusable(FAILED_ACTION)
    if parameters.trial:
        raise Unusable("trial of an action")
    if shares_frame:
        raise Unusable("action with no new frame between it and its neighbour")
    if method in _POINTING:
        x, y = _point(call, frame, frame.size or size, is_mobile)
        if np.ptp(np.asarray(frame.screen.load().convert("L"))) <= _BLANK_RANGE:
            raise Unusable("action on a frame that is still blank")
        if parameters.button not in ("left", "right"):
            raise unknown("button", parameters.button)
        kind = "right_click" if parameters.button == "right" else _POINTING[method]
        return from_fields({"action_type": kind, "x": x, "y": y})
    if method in _TYPING:
        return Action("type_text", text=parameters.text)
    if method == "selectOption" and parameters.option:
        return Action("type_text", text=parameters.option, verb="select")
    if method in _KEYS:
        return key(_KEYS[method] or parameters.text)
    if method == "goto":
        return Action("open_app", text=parameters.text)
    if method == "mouseWheel" and parameters.down:
        return Action("scroll", direction="up" if parameters.down > 0 else "down")
    raise unknown("action type", _as_written(method))


def _as_written(method: str) -> str:
    """A call's name in a script, such as `evaluate` for `evaluateExpression` and `mouse.up` for `mouseUp`."""
    if device := re.fullmatch(r"(mouse|keyboard)(\w+)", method):
        return f"{device[1]}.{device[2].lower()}"
    return method.replace("Expression", "")


def _point(call: Call, frame: Frame, viewport: Size, is_mobile: bool) -> Point:
    """The call's point, in fractions of the frame. It is logged in the page's pixels, after scrolling to it."""
    snapshot = call.snapshots["action"].get("")
    if frame.is_picture and frame is not call.picture:
        raise Unusable("action that the trace has no picture of")
    if call.parameters.x is not None and call.parameters.y is not None:
        x, y = call.parameters.x, call.parameters.y
        snapshot = snapshot or call.snapshots["before"].get("")
    elif call.point is None:
        raise Unusable(NO_POINT)
    elif snapshot is None and not frame.is_picture:
        raise Unusable(_NO_SNAPSHOTS)
    elif call.has_scrolled and not frame.is_picture:
        raise Unusable(SCROLLED)
    else:
        x, y = call.point
    if not is_mobile:
        return fractions((x, y), viewport)
    if snapshot is None:
        raise Unusable(_NO_SNAPSHOTS)
    width, height = viewport
    for layout_width in (width, _DESKTOP_WIDTH):
        if abs(snapshot.width - layout_width) <= 1:
            return fractions((x, y), (layout_width, height * layout_width / width))
    raise Unusable("action on a page of unknown zoom")


def _recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".zip":
        return False
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return any(name.endswith(".trace") for name in archive.namelist())
    # One that is cut short is known by its name, so that it is counted.
    return "trace" in path.name.lower()


FORMAT = log_format("Playwright", "a trace's .zip", _recognises, _read, holds_pixels=True)
