"""A Playwright trace that was recorded with screenshots. Its frames are a screencast, and not one for each action."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from ...data.action import Action
from ...data.images import EncodedScreen
from ...utils.files import MAX_TEXT_BYTES, parse_json
from ..gestures import Size, UnusableAction, fractions, key
from .runs import FAILED_ACTION, Run, UnusableRun, log_format

_CLICKS = ("click", "dblclick", "check", "uncheck", "mouseClick")
_TAPS = ("tap", "touchscreenTap")
_TYPING = ("fill", "type", "keyboardType", "keyboardInsertText")
_KEYS = {"goBack": "back", "goForward": "forward", "reload": "reload", "press": None, "keyboardPress": None}
_ACTIONS = (*_CLICKS, *_TAPS, *_TYPING, *_KEYS, "hover", "goto", "mouseWheel", "selectOption", "dragAndDrop")
_PASSWORD_SELECTOR = re.compile(r"passw|pwd|passcode", re.IGNORECASE)

_Record = dict[str, Any]


@dataclass
class _Call:
    """An action's `record`, and the last `frame` before it took effect."""

    record: _Record
    frame: _Record | None
    point: dict[str, float] | None = None
    failed: bool = False
    shares_frame: bool = False


def _read(path: Path, new_run: Callable[[], Run]) -> None:
    with ZipFile(path) as archive:
        calls, last_frames = _calls_by_page(_with_pages(list(_records(archive))))
        if not last_frames:
            raise UnusableRun("that was traced without screenshots=True")

        def screen(frame: _Record) -> EncodedScreen:
            name = frame.get("file") or f"resources/{frame['sha1']}"
            return EncodedScreen(f"{path}, {name}", _member(archive, name))

        for page, last_frame in last_frames.items():
            run, shown = new_run(), [call for call in calls[page] if call.frame]
            frames = [None, *(call.frame for call in shown), last_frame]
            for call, earlier, later in zip(shown, frames, frames[2:], strict=False):
                assert call.frame
                # The screencast lags behind a quick script, so a frame that two actions share may show neither.
                call.shares_frame = call.frame is earlier or call.frame is later
                has_password = _PASSWORD_SELECTOR.search(call.record["params"].get("selector", ""))
                run.add(screen(call.frame), partial(_action, call), password_field=bool(has_password) or None)
            run.add(screen(last_frame))


def _member(archive: ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_TEXT_BYTES:
        raise UnusableRun(f"with a file of over {MAX_TEXT_BYTES >> 20} MiB")
    return archive.read(name)


def _records(archive: ZipFile) -> Iterator[_Record]:
    for name in sorted(name for name in archive.namelist() if name.endswith(".trace")):
        yield from (parse_json(line.decode(), name) for line in _member(archive, name).splitlines() if line)


def _with_pages(records: list[_Record]) -> Iterator[_Record]:
    """The records, with each call's page. From version 10 on, only a call's snapshots name it, if there are any."""
    snapshots = [record["snapshot"] for record in records if record["type"] == "frame-snapshot"]
    page_of = {snapshot.get("callId"): snapshot.get("pageId") for snapshot in snapshots}
    pages = {record["pageId"] for record in records if record["type"] == "screencast-frame"}
    only_page = pages.pop() if len(pages) == 1 else None
    for record in records:
        yield {"pageId": page_of.get(record.get("callId"), only_page)} | record


def _calls_by_page(records: Iterator[_Record]) -> tuple[dict[str, list[_Call]], dict[str, _Record]]:
    """Each page's actions, and its last frame. Records come in the order of time."""
    calls, by_id, frames = defaultdict(list), {}, dict[str, _Record]()
    for record in records:
        if record["type"] == "screencast-frame":
            frames[record["pageId"]] = record
        elif record["type"] == "before" and record.get("method") in _ACTIONS and record.get("pageId"):
            by_id[record["callId"]] = _Call(record, frames.get(record["pageId"]))
            calls[record["pageId"]].append(by_id[record["callId"]])
        elif call := by_id.get(record.get("callId")):
            if record["type"] == "input":
                # Playwright has waited for the element by now, and has scrolled to it.
                call.frame, call.point = frames.get(call.record["pageId"]), record.get("point")
            call.failed |= bool(record.get("error"))
    return calls, frames


def _action(call: _Call, _: Size) -> Action:
    method, parameters = call.record["method"], call.record["params"]
    if call.failed:
        raise UnusableAction(FAILED_ACTION)
    if call.shares_frame:
        raise UnusableAction("action with no new frame between it and its neighbour")
    if method in (*_CLICKS, *_TAPS, "hover"):
        assert call.frame
        point = call.point or parameters
        # A frame's picture is scaled down, and its record has the size in the page's pixels.
        x, y = fractions((point["x"], point["y"]), (call.frame["width"], call.frame["height"]))
        if method == "hover":
            return Action("hover", x, y)
        return Action("tap" if method in _TAPS else "click", x, y)
    if method in _TYPING:
        return Action("type_text", text=parameters.get("value") or parameters.get("text") or "")
    if method in _KEYS:
        return key(_KEYS[method] or parameters["key"])
    if method == "goto":
        return Action("open_app", text=parameters["url"])
    if method == "mouseWheel" and parameters["deltaY"]:
        return Action("scroll", direction="up" if parameters["deltaY"] > 0 else "down")
    raise UnusableAction("action without its point")


def _recognises(path: Path, named_by_user: bool) -> bool:
    if path.suffix.lower() != ".zip":
        return False
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return any(name.endswith(".trace") for name in archive.namelist())
    # One that is cut short is known by its name, so that it is counted.
    return "trace" in path.name.lower()


FORMAT = log_format("Playwright", "a trace's .zip", _recognises, _read, holds_pixels=True)
