"""What a Playwright trace holds: each page's frames, and the calls that may have changed them.

A frame is from the screencast, or is a *picture*: a PNG that `screen_snapshots=True` saves around a call.
First the records are gathered into a `Timeline`. Then frames are compared, to find the screens that came and went among
those of loading and animation.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from ...data.images import EncodedScreen
from ...utils.files import MAX_LINE_LENGTH, MAX_TEXT_BYTES, parse_json
from ..archives import check_members, read_member
from ..base import Unusable
from ..gestures import Point, Size

MAX_RECORDS = 500_000
# The screencast keeps every frame for this long after a call. Later, it drops those that closely follow another.
SETTLING_MS = 500
# Calls that do nothing to a page. Any other call is an action, whether or not it can be read.
_IDLE_CLASS = re.compile(
    r"Test|Tracing|Playwright|LocalUtils|Artifact|Stream|Browser\w*|\w*(Request|Response|Route)\w*"
)
_IDLE_METHOD = re.compile(
    r"(wait|__wait|expect|query|is[A-Z]|get[A-Z]|inner|aria|screen|pdf|expose|addInit|update)\w*|\w*(LocatorHandler"
    r"|Patterns|Headers|Coverage|Messages|Errors)|boundingBox|close|content|contentFrame|dispose|frameElement"
    r"|inputValue|jsonValue|ownerFrame|requests|textContent|title"
)
_SCROLL_ATTRIBUTES = ("__playwright_scroll_top_", "__playwright_scroll_left_")
_LASTING_MS = 800
_SAMPLING_MS = 100
# Levels out of 255 between neighbouring pixels. An edge is new only where there was not even a faint one.
_EDGE, _FAINT_EDGE = 32, 16
# A few words of small text, or one in large letters.
_MIN_NEW_PIXELS = 400


class Frame(NamedTuple):
    """An image of a page. `position` is its record's place in the trace, and `time` is in ms.

    A screencast's frame is scaled down from `size`. A picture has none, since it is in the viewport's own pixels.
    """

    position: int
    time: float
    member: str
    size: Size | None
    unpack: Callable[[str], EncodedScreen]

    @property
    def is_picture(self) -> bool:
        return self.size is None

    @property
    def screen(self) -> EncodedScreen:
        return self.unpack(self.member)


class Snapshot(NamedTuple):
    """Of a snapshot of the DOM: the sum of its scroll offsets, its length of text, and the width it is laid out in."""

    scroll: float
    characters: int
    width: float


class Parameters(BaseModel):
    """The parameters of the calls that are read."""

    selector: str = ""
    x: float | None = None
    y: float | None = None
    button: str = "left"
    trial: bool = False
    text: str = Field("", validation_alias=AliasChoices("value", "text", "key", "url"))
    option: str = Field(
        "",
        validation_alias=AliasChoices(*(AliasPath("options", 0, name) for name in ("valueOrLabel", "label", "value"))),
    )
    down: float = Field(0, alias="deltaY")


@dataclass
class Call:
    """An action. `began`, `acted` and `ended` are the positions of its records. Times are in ms.

    `pages` are those that it may have acted on. `pictures` and `snapshots` are by phase: before, action or after.
    The latter are then by frame, with the main one as "".
    """

    method: str
    parameters: Parameters
    pages: list[str]
    began: int
    acted: int
    start_time: float
    end_time: float
    ended: int = 0
    point: Point | None = None
    failed: bool = False
    snapshots: defaultdict[str, dict[str, Snapshot]] = field(default_factory=lambda: defaultdict(dict))
    pictures: dict[str, Frame] = field(default_factory=dict)
    opened_page: str | None = None

    @property
    def has_scrolled(self) -> bool:
        """Whether Playwright scrolled to the target before it acted."""
        before = {frame: snapshot.scroll for frame, snapshot in self.snapshots["before"].items()}
        return any(snapshot.scroll != before.get(frame, 0) for frame, snapshot in self.snapshots["action"].items())

    @property
    def picture(self) -> Frame | None:
        """The picture of the screen that it acted on. Of a call that tries again, only the first try has one."""
        picture = self.pictures.get("before" if self.acted == self.began else "action")
        return picture if picture and picture.position > self.acted else None

    @cached_property
    def unscrolled_picture(self) -> Frame | None:
        """The picture from before it scrolled to its target, if it did. Without snapshots, any change may be that."""
        before = self.pictures.get("before")
        if not before or not self.picture:
            return None
        if self.snapshots["action"]:
            return before if self.has_scrolled else None
        return before if _differ(before, self.picture) else None

    @property
    def first_effect(self) -> int:
        """The position from which frames may show an effect of the call. Until it acts, it only waits and scrolls."""
        return self.began if self.has_scrolled else self.acted


class Timeline:
    """What happened in one browser context. Call `add` for each of its records, which come in the order of time.

    A page's `frames` are its screencast, or else its `pictures`. The two are never compared: their edges differ.
    """

    def __init__(self, unpack: Callable[[str], EncodedScreen]) -> None:
        self._unpack = unpack
        self.frames: defaultdict[str, list[Frame]] = defaultdict(list)
        self.pictures: defaultdict[str, list[Frame]] = defaultdict(list)
        self.calls: dict[str, Call] = {}
        # The position at which each page was opened.
        self.openings: dict[str, int] = {}
        # The last frame of each animation that came with a change of the DOM, and the frame before it.
        self.animation_ends: dict[Frame, Frame] = {}
        self.is_mobile = False
        self.end_time = 0.0
        self._open_pages: set[str] = set()
        self._snapshot_times: dict[str, float] = {}
        self._totals: defaultdict[str, list[list[tuple[float, int]]]] = defaultdict(list)

    def add(self, position: int, record: dict[str, Any]) -> None:
        kind = record["type"]
        call = self.calls.get(record.get("callId", ""))
        self.end_time = max(self.end_time, *(record.get(name) or 0 for name in ("timestamp", "endTime", "time")))
        if kind == "action":
            raise Unusable("in the trace format of old versions")
        if kind == "context-options":
            self.is_mobile = bool(record.get("options", {}).get("isMobile"))
        elif kind == "screencast-frame":
            page = record["pageId"]
            member = record.get("file") or f"resources/{record['sha1']}"
            if page not in self.frames:
                self._open_pages.add(page)
            size = record["width"], record["height"]
            self.frames[page].append(Frame(position, record["timestamp"], member, size, self._unpack))
        elif kind == "screenshot":
            self._add_picture(Frame(position, record["timestamp"], record["file"], None, self._unpack), record)
        elif kind == "frame-snapshot":
            self._add_snapshot(record["snapshot"])
        elif kind == "event" and record["method"] == "pageClosed":
            self._open_pages.discard(record["params"].get("pageId"))
        elif kind == "event" and record["method"] == "page" and "pageId" in record["params"]:
            self._add_page(position, record["params"]["pageId"], record["params"].get("openerPageId"))
        elif kind == "before":
            self._add_call(position, record)
        elif kind == "input" and call:
            call.acted = position
            point = record.get("point")
            call.point = (point["x"], point["y"]) if point else None
        elif kind == "after" and call:
            call.ended = position
            call.end_time = record.get("endTime", call.end_time)
            call.failed = bool(record.get("error"))

    def calls_on(self, page: str) -> list[Call]:
        """The calls that may have acted on a page."""
        return [call for call in self.calls.values() if page in call.pages]

    def was_opened_by_a_call(self, page: str) -> bool:
        return any(call.opened_page == page for call in self.calls.values())

    def frame_before(self, page: str, position: float) -> Frame | None:
        frames = self.frames.get(page, [])
        count = bisect_left(frames, position, key=lambda frame: frame.position)
        return frames[count - 1] if count else None

    def start_of(self, call: Call, page: str) -> Frame | None:
        """The last sight of a page before a call can have changed it."""
        return call.unscrolled_picture or call.picture or self.frame_before(page, call.first_effect)

    def end_of(self, page: str) -> Frame:
        """The last sight of a page: its last picture, unless the screencast shows a change after that."""
        last = self.frames[page][-1]
        if page not in self.pictures:
            return last
        picture = self.pictures[page][-1]
        then = self.frame_before(page, picture.position + 1)
        return picture if then is last else last

    def lasting_between(self, page: str, start: Frame | None, end: Frame) -> list[Frame]:
        """A frame of each screen that came and went on a page between two sights of it."""
        first = self.frame_before(page, start.position + 1) if start else None
        last = self.frame_before(page, end.position + 1)
        return _lasting_between(self.frames[page], first, last) if last else []

    def _add_call(self, position: int, record: dict[str, Any]) -> None:
        if _IDLE_CLASS.fullmatch(record.get("class", "")) or _IDLE_METHOD.fullmatch(record["method"]):
            return
        try:
            parameters = Parameters.model_validate(record["params"])
        except ValueError:
            # A call that is not read may use these names for other things.
            parameters = Parameters.model_validate({})
        # From version 10 on, only a call's snapshots name its page.
        pages = [record["pageId"]] if record.get("pageId") else sorted(self._open_pages)
        time = record.get("startTime", 0)
        self.calls[record["callId"]] = Call(record["method"], parameters, pages, position, position, time, time)

    def _add_page(self, position: int, page: str, opener: str | None) -> None:
        self.openings[page] = position
        self._open_pages.add(page)
        call = next(reversed(self.calls.values()), None)
        if call and call.pages == [opener] and not call.opened_page:
            call.opened_page = page

    def _add_picture(self, picture: Frame, record: dict[str, Any]) -> None:
        if call := self.calls.get(record["callId"]):
            # The record of a later try names the file of the first.
            if record["phase"] in call.pictures:
                return
            call.pictures[record["phase"]] = picture
            call.pages = [record["pageId"]]
        self.pictures[record["pageId"]].append(picture)

    def _add_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._note_animation_end(snapshot)
        earlier = self._totals[snapshot["frameId"]]
        earlier.append([])
        scroll, characters = _totals(snapshot["html"], earlier)
        if call := self.calls.get(snapshot.get("callId", "")):
            phase = snapshot.get("phase") or snapshot["snapshotName"].partition("@")[0].replace("input", "action")
            frame = "" if snapshot["isMainFrame"] else snapshot["frameId"]
            call.snapshots[phase][frame] = Snapshot(scroll, characters, snapshot["viewport"]["width"])
            call.pages = [snapshot["pageId"]]

    def _note_animation_end(self, snapshot: dict[str, Any]) -> None:
        """Note an animation that ended since the snapshot before, at a time when frames were being dropped."""
        time = snapshot["timestamp"]
        frames = self.frames.get(snapshot["pageId"], [])
        previous_time = self._snapshot_times.get(snapshot["frameId"], time)
        self._snapshot_times[snapshot["frameId"]] = time
        if len(frames) < 2 or _is_reference(snapshot["html"]):
            return
        before, last = frames[-2:]
        if last.time - before.time < SETTLING_MS and previous_time + SETTLING_MS < last.time < time - SETTLING_MS:
            self.animation_ends[last] = before


def _is_reference(node: Any) -> bool:
    """Whether a node of a snapshot is unchanged from an earlier one."""
    return isinstance(node, list) and isinstance(node[0], list)


def _totals(node: Any, snapshots: list[list[tuple[float, int]]]) -> tuple[float, int]:
    """The sum of the scroll offsets in a node, and the length of its text. They are added to the last of `snapshots`.

    A node is text, `[name, attributes, *children]`, or `[[n, k]]` for the k-th node to end in the n-th snapshot back.
    """
    if _is_reference(node):
        back, index = node[0]
        return snapshots[-1 - back][index]  # type: ignore[no-any-return]
    scroll = 0.0
    characters = len(node) if isinstance(node, str) else 0
    if isinstance(node, list) and len(node) > 1:
        children = [_totals(child, snapshots) for child in node[2:]]
        scroll += sum(float(node[1].get(name, 0)) for name in _SCROLL_ATTRIBUTES)
        scroll += sum(offset for offset, _ in children)
        characters += sum(length for _, length in children)
    snapshots[-1].append((scroll, characters))
    return scroll, characters


def timelines(archive: ZipFile) -> Iterator[Timeline]:
    """The timeline of each browser context in a trace. Raises `Unusable` before it parses too large a file."""
    names = sorted(name for name in archive.namelist() if name.endswith(".trace"))
    check_members(archive, names, MAX_TEXT_BYTES, "records")
    texts = [read_member(archive, name) for name in names]
    if sum(text.count(b"\n") for text in texts) > MAX_RECORDS:
        raise Unusable(f"with over {MAX_RECORDS:,} records")
    unpack = cache(lambda member: EncodedScreen(f"{archive.filename}, {member}", read_member(archive, member)))
    for name, text in zip(names, texts, strict=True):
        timeline = Timeline(unpack)
        for position, line in enumerate(filter(bytes.strip, text.split(b"\n"))):
            if len(line) > MAX_LINE_LENGTH:
                raise Unusable(f"with over {MAX_LINE_LENGTH >> 20} MiB in one record")
            timeline.add(position, parse_json(line.decode(), name))
        for page, pictures in timeline.pictures.items():
            timeline.frames.setdefault(page, pictures)
        yield timeline


def _lasting_between(frames: list[Frame], start: Frame | None, end: Frame) -> list[Frame]:
    """A frame of each screen that stood for a while after `start`, up to the last that shows what `end` does not.

    Frames are compared by their edges, which is where text and elements are. So a change of colour adds nothing, nor
    does a page that is blank or half loaded. What moves does not last, and a caret or a spinner is too small.
    """
    first = bisect_right(frames, start) if start else 0
    between = frames[first : bisect_right(frames, end)]
    sampled = list({frame.time // _SAMPLING_MS: frame for frame in between}.values())
    early = [frame for frame in sampled if frame.time + _LASTING_MS < end.time]
    if not early:
        return []
    size = end.screen.load().size
    contrast = lru_cache(maxsize=16)(lambda frame: _contrast(frame, size))
    previous = start
    found: list[Frame] = []
    needed = 0
    for frame in early:
        count = bisect_right(sampled, frame.time + _LASTING_MS, key=lambda one: one.time)
        # A screencast's frame stands until the next one. A picture does not, so a later picture must show the same.
        later = sampled[count if frame.is_picture else count - 1]
        new = (contrast(frame) >= _EDGE) & (contrast(later) >= _EDGE)
        if previous:
            new &= contrast(previous) < _FAINT_EDGE
        if new.sum() >= _MIN_NEW_PIXELS:
            previous = later
            found.append(later)
            if (new & (contrast(end) < _FAINT_EDGE)).sum() >= _MIN_NEW_PIXELS:
                needed = len(found)
    return found[:needed]


def shows_more(frame: Frame, than: Frame) -> bool:
    """Whether a frame has text or elements that another lacks."""
    size = frame.screen.load().size
    new = (_contrast(frame, size) >= _EDGE) & (_contrast(than, size) < _FAINT_EDGE)
    return bool(new.sum() >= _MIN_NEW_PIXELS)


def _differ(first: Frame, second: Frame) -> bool:
    return first is not second and (shows_more(first, than=second) or shows_more(second, than=first))


def _contrast(frame: Frame, size: tuple[int, int]) -> NDArray[np.int16]:
    """For each pixel, how much it differs from the one above or to the left."""
    pixels = np.asarray(frame.screen.load().convert("L").resize(size), np.int16)
    return np.maximum(np.abs(np.diff(pixels, axis=0))[:, 1:], np.abs(np.diff(pixels, axis=1))[1:])
