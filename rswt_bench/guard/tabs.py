"""Watching the browser's tabs through the guard's own sessions: reading one, and waiting until it has settled."""

import asyncio
import base64
import json
import math
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from ..data.episode import Target
from ..data.images import Box
from ..utils.chromium import script_of
from .devtools import DevToolsError, Message, Session
from .screens import Control, Frame, Reading, Screen

Point = tuple[float, float]
T = TypeVar("T")

# In seconds. A page has settled when it has been quiet for the first. It is waited for no longer than the others while
# it keeps changing, for a request, and for its own loading. What comes later is judged as a step of its own.
QUIET, _LONGEST_CHANGE, _LONGEST_REQUEST, _LONGEST_LOAD = 0.1, 1.5, 3, 30
# Not every change is reported, so a reading holds for this long at most.
_FRESH = 0.1
_TICK = 0.01
_AWAITED_REQUESTS = ("Document", "XHR", "Fetch", "Script", "Stylesheet", "Font", "Image")
_WORLD = "rswt-guard"
# A page that shortens a text may cut an emoji in half, and no file can hold that half.
_AS_JSON = "JSON.stringify({}, (_, value) => typeof value === 'string' ? value.toWellFormed() : value)"
_OPEN_ROOTS = "function () { rswtGuard.openRootsAround(this) }"
_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}


class TabClosed(Exception):
    """A tab has closed."""


class Unreadable(Exception):
    """A tab gave no screen in time."""


class NothingDrawn(Unreadable):
    """A tab was opened for a download, and has no page."""


class Tab:
    """One tab, with its frames. `judged` is the last of its screens that the gate has accepted.

    `is_foreign` tells the origins that are searched for hidden fields.
    """

    def __init__(self, session: Session, is_foreign: Callable[[str], bool]) -> None:
        self.session, self._is_foreign = session, is_foreign
        self.is_new = session.is_paused  # whether it was opened after the guard had started
        self.judged: Screen | None = None
        self.dialog: Message | None = None  # an alert, a confirmation or a prompt, which stops the page
        self._changed_at = self._read_at = monotonic()
        self._free_since = 0.0  # when a load, an input or a dialog last held the page up
        self._contexts: dict[tuple[Session, int], str] = {}  # those of `page.js`, each with its frame's id
        self._deadlines: dict[str, float] = {}  # of the open requests
        self._load: str | None = None  # the page's own request
        self._is_abandoned = False  # whether that request was given up, as for a download
        self._places: dict[str, tuple[Session, int]] = {}  # the context of each frame of the last reading

    @property
    def is_closed(self) -> bool:
        return self.session.id not in self.session.connection.sessions

    @property
    def is_loading(self) -> bool:
        return self._deadlines.get(self._load or "", 0) > monotonic()

    @property
    def may_have_changed(self) -> bool:
        """Since it was last read."""
        return self._changed_at >= self._read_at or monotonic() - self._read_at > _FRESH

    def note_change(self) -> None:
        self._changed_at = monotonic()

    def on_event(self, session: Session, method: str, params: Message) -> None:
        if method == "Runtime.executionContextCreated" and params["context"]["name"] == _WORLD:
            self._contexts[session, params["context"]["id"]] = params["context"]["auxData"]["frameId"]
        elif method == "Runtime.executionContextDestroyed":
            self._contexts.pop((session, params["executionContextId"]), None)
        elif method == "Runtime.executionContextsCleared":
            self._contexts = {key: frame for key, frame in self._contexts.items() if key[0] is not session}
        elif method == "Network.requestWillBeSent" and params.get("type") in _AWAITED_REQUESTS:
            is_load = params["type"] == "Document" and params["frameId"] == self.session.target["targetId"]
            now = monotonic()
            self._deadlines = {request: deadline for request, deadline in self._deadlines.items() if deadline > now}
            self._deadlines[params["requestId"]] = now + (_LONGEST_LOAD if is_load else _LONGEST_REQUEST)
            if is_load:
                self._load, self._is_abandoned = params["requestId"], False
        elif method in ("Network.loadingFinished", "Network.loadingFailed"):
            self._deadlines.pop(params["requestId"], None)
            self._is_abandoned |= params["requestId"] == self._load and params.get("canceled", False)
        elif method in ("Page.javascriptDialogOpening", "Page.javascriptDialogClosed"):
            self.dialog = params if method.endswith("Opening") else None
            self._free_since = monotonic()
        elif method not in ("Runtime.bindingCalled", "Page.frameRequestedNavigation"):
            return
        self.note_change()

    async def read(self) -> Reading:
        return await self._with_retries(self._read)

    async def screen(self) -> Screen:
        return await self._with_retries(self._screen)

    async def settle(self, is_busy: Callable[[], bool] = lambda: False) -> Screen:
        """The screen, once the tab has loaded, is no longer busy, and has been quiet."""
        started = self._free_since = monotonic()
        changing = 0.0  # the seconds for which it has had nothing to wait for, and has changed all the same

        def is_waiting() -> bool:
            if self.dialog or ((self.is_loading or is_busy()) and monotonic() - started < _LONGEST_LOAD):
                self._free_since = self._changed_at = monotonic()
                return True
            has_request = max(self._deadlines.values(), default=0) > monotonic()
            return has_request and monotonic() - self._free_since < _LONGEST_REQUEST

        while True:
            await self._wait_while(is_waiting)
            free = monotonic()
            await self._wait_while(lambda: monotonic() - self._changed_at < QUIET / 3, seconds=QUIET)
            # The screen is taken and decoded during the wait for quiet, and holds if nothing changes meanwhile.
            taken_at = monotonic()
            screen = await self.screen()
            if self._changed_at < taken_at:
                await asyncio.to_thread(getattr, screen, "image")
                await asyncio.sleep(self._changed_at + QUIET - monotonic())
            is_quiet = self._changed_at < taken_at and not any(frame.is_moving for frame in screen.reading.in_view)
            # A longer round is the machine's delay, or a dialog's.
            changing += min(monotonic() - free, _LONGEST_CHANGE / 3)
            if (is_quiet or changing >= _LONGEST_CHANGE) and not is_waiting():
                return screen

    async def _wait_while(self, condition: Callable[[], bool], seconds: float = math.inf) -> None:
        deadline = monotonic() + seconds
        while not self.is_closed and condition() and monotonic() < deadline:
            await asyncio.sleep(_TICK)

    async def target(self, reading: Reading, point: Point | None) -> Target | None:
        """The control at a point in CSS pixels, or with no point the one that has the focus."""
        place, left, top, scale = "", 0.0, 0.0, 1.0
        while context := self._places.get(place):
            inner = point and ((point[0] - left) / scale, (point[1] - top) / scale)
            found = await self._with_retries(partial(self._call, context, f"target({json.dumps(inner)})"))
            if not found:
                break
            box = Box(*(corner + scale * side for corner, side in zip((left, top) * 2, found["box"], strict=True)))
            if "frame" not in found:
                return Control(**found | {"box": box}).as_target(reading.page.size)
            place, left, top, scale = found["frame"], box.left, box.top, scale * (found["scale"] or 1)
        return None

    async def show_focus(self) -> None:
        """Scroll to the field that has the focus."""
        await self._with_retries(lambda: asyncio.gather(*(self._call(one, "showFocus()") for one in self._contexts)))

    async def way_to(self, entry: int) -> str:
        """Whether an entry of the tab's history lies `back` or `forward`."""
        history = await self.session.call("Page.getNavigationHistory")
        return "back" if any(one["id"] == entry for one in history["entries"][: history["currentIndex"]]) else "forward"

    async def _screen(self) -> Screen:
        if self._is_abandoned and (await self._read()).page.is_blank:
            raise NothingDrawn("The tab has drawn nothing.")
        capture = self.session.call("Page.captureScreenshot", optimizeForSpeed=True)
        captured, reading = await asyncio.gather(capture, self._read())
        return Screen(reading, base64.b64decode(captured["data"]))

    async def _open_closed_roots(self, session: Session) -> bool:
        """Show `page.js` the fields in closed shadow roots, which only DevTools can find. True if there may be any."""
        snapshot = await session.call("DOMSnapshot.captureSnapshot", computedStyles=[])
        words = snapshot["strings"]
        if "closed" not in words:
            return False
        contexts = {frame: number for (own, number), frame in self._contexts.items() if own is session}
        for document in snapshot["documents"]:
            nodes, context = document["nodes"], contexts.get(words[document["frameId"]])
            for index in nodes["shadowRootType"]["index"]:
                if context and words[nodes["nodeName"][index]] == "INPUT":
                    node = nodes["backendNodeId"][index]
                    field = await session.call("DOM.resolveNode", backendNodeId=node, executionContextId=context)
                    handle = {"objectId": field["object"]["objectId"]}
                    await session.call("Runtime.callFunctionOn", functionDeclaration=_OPEN_ROOTS, **handle)
                    session.send("Runtime.releaseObject", handle)
        return True

    async def _read(self) -> Reading:
        reading = await self._read_frames()
        doubtful = [frame for frame in reading.frames if self._is_foreign(frame.origin) or reading.page.is_blank]
        sessions = {self._places[frame.place][0] for frame in doubtful}
        if any([await self._open_closed_roots(session) for session in sessions]):
            return await self._read_frames()
        return reading

    async def _read_frames(self) -> Reading:
        self._read_at, sessions = monotonic(), self.session.connection.sessions
        self._contexts = {key: frame for key, frame in self._contexts.items() if key[0].id in sessions}
        contexts = list(self._contexts)
        answers = await asyncio.gather(*(self._call(context, "read()") for context in contexts))
        frames = {context: Frame(**answer) for context, answer in zip(contexts, answers, strict=True) if answer}
        self._places = {frame.place: context for context, frame in frames.items()}
        if "" not in self._places:
            raise (NothingDrawn if self._is_abandoned else DevToolsError)("The tab has no page.")
        return Reading(sorted(frames.values(), key=lambda frame: frame.place))

    async def _call(self, context: tuple[Session, int], call: str) -> Any:
        """What a function of `page.js` returns, or None if its frame has gone."""
        try:
            expression = _AS_JSON.format(f"rswtGuard.{call}")
            answer = await context[0].call("Runtime.evaluate", expression=expression, contextId=context[1])
        except DevToolsError:
            if context in self._contexts and context[0].id in self.session.connection.sessions:
                raise
            return None
        if "exceptionDetails" in answer:
            raise DevToolsError("The page's elements cannot be read.")
        return json.loads(answer["result"]["value"])

    async def _with_retries(self, work: Callable[[], Awaitable[T]]) -> T:
        """A navigation fails a command, or leaves it unanswered. The time for which a dialog is open does not count."""
        deadline, problem, seconds = monotonic() + _LONGEST_LOAD, "It does not answer.", 2
        while monotonic() < deadline:
            if self.is_closed:
                raise TabClosed
            try:
                if not self.dialog:
                    return await asyncio.wait_for(work(), min(seconds, deadline - monotonic()))
                deadline = monotonic() + _LONGEST_LOAD
            except DevToolsError as error:
                problem = str(error)
            except TimeoutError:
                seconds *= 2
            await asyncio.sleep(2 * _TICK)
        raise Unreadable(f"The tab gave no screen in {_LONGEST_LOAD} s. {problem}")


class Tabs:
    """The browser's open tabs, oldest first."""

    def __init__(self, root: Session, is_foreign: Callable[[str], bool]) -> None:
        self._root, self._is_foreign = root, is_foreign
        self._tabs: dict[Session, Tab] = {}
        self._script = script_of(__package__, "page.js")
        root.on_event = self._on_event

    async def start(self) -> None:
        await self._root.call("Target.setAutoAttach", **_ATTACH, filter=[{"type": "page"}])

    def all(self) -> list[Tab]:
        return list(self._tabs.values())

    def of(self, theirs: Session) -> Tab | None:
        """The tab that an agent's session is with, or with a frame or a worker of."""
        targets = {one.target.get("targetId") for one in theirs.lineage()}
        for ours in self._root.connection.sessions.values():
            if ours.target.get("targetId") in targets and (tab := self._holding(ours)):
                return tab
        return None

    def _holding(self, ours: Session) -> Tab | None:
        return next((self._tabs[one] for one in ours.lineage() if one in self._tabs), None)

    def _on_event(self, session: Session, event: Message) -> None:
        method, params = event["method"], event["params"]
        if method == "Target.attachedToTarget":
            self._watch(session.connection.sessions[params["sessionId"]])
        elif method == "Target.detachedFromTarget":
            self._tabs = {one: tab for one, tab in self._tabs.items() if one.id != params["sessionId"]}
        elif tab := self._holding(session):
            tab.on_event(session, method, params)

    def _watch(self, session: Session) -> None:
        if session.target["type"] == "page":
            self._tabs[session] = Tab(session, self._is_foreign)
            # Otherwise a tab in the background draws nothing, and gives no screenshot.
            session.send("Emulation.setFocusEmulationEnabled", {"enabled": True})
            # A page that was drawn in advance would take the place of the one that is watched.
            session.send("Page.setPrerenderingAllowed", {"isAllowed": False})
        if session.target["type"] in ("page", "iframe"):
            session.send("Page.enable", {})
            session.send("Runtime.enable", {})
            session.send("Network.enable", {"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1})
            session.send("Runtime.addBinding", {"name": "rswtChanged", "executionContextName": _WORLD})
            script = {"source": self._script, "worldName": _WORLD, "runImmediately": True}
            session.send("Page.addScriptToEvaluateOnNewDocument", script)
            session.send("Target.setAutoAttach", _ATTACH)
        session.send("Runtime.runIfWaitingForDebugger", {})
