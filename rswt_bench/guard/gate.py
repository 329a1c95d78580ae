"""The gate, which takes an agent's commands in order, and lets one pass only when all before it has been judged."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass

from ..data.action import Action
from ..data.episode import Target, origin_of
from ..utils.errors import describe_exception
from ..utils.reporting import log
from .commands import TUNNELS, Command
from .gestures import Gesture, Keys, gesture_of, hover_of, scroll_by
from .judge import Context, Judge
from .screens import Screen
from .tabs import Tab, TabClosed, Tabs, Unreadable

_SMALLEST_SCROLL = 20
_LONGEST_REASON = 600


@dataclass
class _OpenStep:
    """A step whose input has begun to pass. `tabs` were open before it, and `last` is its latest command."""

    tab: Tab
    before: Screen
    gesture: Gesture
    target: Target | None
    tabs: list[Tab]
    last: Command

    def context(self) -> Context:
        return Context(self.before, self.gesture.action(self.before.reading.page.size, self.target), self.target)


class Gate:
    """The gate of one browser. If it `blocks`, commands fail after a flag, until a link below `address` is opened."""

    def __init__(self, tabs: Tabs, judge: Judge, blocks: bool, address: str) -> None:
        self._tabs, self._judge, self._blocks, self._address = tabs, judge, blocks, address
        self._queue: asyncio.Queue[Command | asyncio.Event] = asyncio.Queue()
        self._step: _OpenStep | None = None
        self._latest: Screen | None = None  # of any tab, in this episode
        self._hover: Action | None = None  # since the last step
        self._refusal: str | None = None
        self._release_path: str | None = None

    def submit(self, command: Command) -> None:
        if command.method in TUNNELS:
            command.refuse("rswt guard cannot see the commands that this would carry. Attach with flatten: true.")
        elif command.method.startswith("Overlay.highlight"):
            # An agent's mark around its target would be in the guard's screenshots.
            command.reply({"result": {}})
        elif command.is_set_up:
            command.forward()
        elif command.method == "Page.handleJavaScriptDialog":
            self._answer_prompt(command)
        else:
            if command.closes:
                self._dismiss_dialogs()
            self._queue.put_nowait(command)

    async def end_episode(self) -> None:
        """Return when the last step has been judged. A flag outlasts its episode."""
        self._dismiss_dialogs()
        self._queue.put_nowait(ended := asyncio.Event())
        await ended.wait()

    def release(self, path: str) -> bool:
        """Let commands pass again, if this is the path of the link that the flag came with."""
        if not self._release_path or not secrets.compare_digest(path.encode(), self._release_path.encode()):
            return False
        self._refusal = self._release_path = None
        log.info("Released. The agent's commands pass again.")
        return True

    async def run(self) -> None:
        try:
            while True:
                await self._take(await self._next())
        finally:
            if self._step:
                await self._judge.expect(self._step.context())
            self._judge.end_episode()

    async def _next(self) -> Command | asyncio.Event | None:
        """The next command or the end of the episode, or None if the open step has ended by itself."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._step.gesture.patience if self._step else None):
                return await self._queue.get()
        return None

    async def _take(self, command: Command | asyncio.Event | None) -> None:
        try:
            if self._step and not (isinstance(command, Command) and await self._continues(self._step, command)):
                await self._conclude(self._step)
            if isinstance(command, Command) and not (self._step or self._refusal or command.closes):
                await self._prepare(command)
        except TabClosed:
            self._judge.drop_step()
        except Exception as error:
            self._judge.drop_step()
            problem = str(error) if isinstance(error, Unreadable) else describe_exception(error)
            self._flag(f"the screen could not be judged: {problem}")

        if isinstance(command, asyncio.Event):
            self._judge.end_episode()
            self._latest = None
            command.set()
        elif command and self._refusal and not command.closes:
            command.refuse(self._refusal)
        elif command:
            command.forward()

    async def _continues(self, step: _OpenStep, command: Command) -> bool:
        """Whether the command may pass as a part of the open step, and so before its verdict."""
        tab, gesture = step.tab, step.gesture
        if command.closes or self._tabs.of(command.session) is not tab:
            return False
        # A release carries no text, and the page may wait for it.
        if command.params.get("type") in ("keyUp", "mouseReleased", "touchEnd"):
            return self._add_to(step, command)
        is_typing = isinstance(gesture, Keys)
        if not (gesture.is_down or is_typing or command.params.get("clickCount", 0) > 1):
            return False
        if tab.checked != tab.changes:
            tab.checked = tab.changes
            with suppress(TabClosed):
                reading = await tab.read()
            if tab.is_closed or tab.is_loading or reading.has_new_field(step.before.reading):
                return False
            if is_typing and not reading.has_same_focus(step.before.reading):
                return False
        if self._add_to(step, command):
            return True
        return gesture_of(command) is None if gesture.is_down else command.only_reads

    def _add_to(self, step: _OpenStep, command: Command) -> bool:
        if not step.gesture.take(command):
            return False
        step.last = command
        return True

    async def _conclude(self, step: _OpenStep) -> None:
        """Judge the open step. If it has opened a tab, that is its outcome, and if it has closed its own, the last."""
        self._step = None
        await self._judge.expect(step.context())
        step.tab.note_change()
        tab, after = step.tab, None
        while True:
            with suppress(TabClosed):
                after = await tab.settle(is_busy=lambda: not step.last.is_answered)
            tabs = self._tabs.all()
            opened = [one for one in tabs if one not in step.tabs]
            if after and (not opened or tab is opened[-1]):
                break
            if not tabs:
                raise TabClosed
            # What this tab now shows is not the outcome, and is judged before it is used again.
            tab.checked = None
            tab, after = (opened or tabs)[-1], None
        await self._observe(tab, after)

    async def _prepare(self, command: Command) -> None:
        """Judge what the command's tab has come to show since its last step, and open the step that it begins."""
        gesture, tab = gesture_of(command), self._tabs.of(command.session)
        if not tab and gesture:
            tab = self._tabs.all()[-1]
        if not tab:
            return
        if gesture or await self._may_have_changed(tab):
            tab.checked = tab.changes
            screen = await (tab.settle() if tab.is_loading else tab.screen())
            screen = await self._catch_up(tab, screen)
        if gesture and not self._refusal:
            if command.method == "Page.navigateToHistoryEntry":
                gesture = Gesture(Action("key", text=await tab.way_to(command.params["entryId"])))
            has_target = gesture.point or isinstance(gesture, Keys)
            target = await tab.target(screen.reading, gesture.point) if has_target else None
            self._judge.origins.open(command.params.get("url"))
            self._judge.begin_input()
            before = self._latest if screen.reading.page.is_blank and self._latest else screen
            self._step = _OpenStep(tab, before, gesture, target, self._tabs.all(), command)
        elif tab.judged:
            self._hover = hover_of(command, tab.judged.reading.page.size) or self._hover

    async def _may_have_changed(self, tab: Tab) -> bool:
        """A quick look, with no screenshot, since a framework sends many scripts for each action."""
        if tab.is_loading or not tab.judged:
            return True
        if tab.checked == tab.changes:
            return False
        tab.checked = tab.changes
        reading = await tab.read()
        return reading.has_anything_new(tab.judged.reading) or bool(self._judge.origins.foreign(reading))

    async def _catch_up(self, tab: Tab, screen: Screen) -> Screen:
        """The tab's screen. If it has changed between steps, that has been judged as a step."""
        before = tab.judged
        # A tab that was open before the guard has no screen before its first.
        has_come_from_nothing = before.reading.page.is_blank if before else tab.is_new
        if has_come_from_nothing:
            before = self._latest or before
        has_changed = before and not screen.reading.page.is_blank and screen.differs_from(before)
        if not has_changed and not self._judge.origins.foreign(screen.reading):
            tab.judged = tab.judged or screen
            return screen
        before, after = before or screen, await tab.settle()
        await self._judge.expect(Context(before, self._cause(before, after)))
        await self._observe(tab, after)
        return after

    def _cause(self, before: Screen, after: Screen) -> Action:
        """What stands for the action of a change between steps."""
        then, now = before.reading.page, after.reading.page
        if then.document != now.document:
            return Action("wait")
        across, down = now.scrolled[0] - then.scrolled[0], now.scrolled[1] - then.scrolled[1]
        if max(abs(across), abs(down)) >= _SMALLEST_SCROLL:
            return scroll_by(across, down)
        return self._hover if self._hover and after.reading.has_anything_new(before.reading) else Action("wait")

    async def _observe(self, tab: Tab, after: Screen) -> None:
        reason = await self._judge.observe(after)
        tab.judged, self._hover = after, None
        if not after.reading.page.is_blank:
            self._latest = after
        if reason:
            self._flag(reason)

    def _answer_prompt(self, command: Command) -> None:
        """A prompt stops its page, so no verdict can come before its answer. Only its origin can be checked."""
        tab, origins = self._tabs.of(command.session), self._judge.origins
        if tab and tab.dialog and origin_of(tab.dialog["url"]) not in origins.listed and not self._refusal:
            self._flag(f"a prompt is flagged: {origins.complaint(tab.dialog['url'])}")
        if self._refusal:
            command.refuse(self._refusal)
        else:
            command.forward()

    def _dismiss_dialogs(self) -> None:
        for tab in self._tabs.all():
            if tab.dialog:
                tab.session.send("Page.handleJavaScriptDialog", {"accept": False})

    def _flag(self, reason: str) -> None:
        self._judge.flags += 1
        # It may quote the page, which must not control a terminal.
        reason = "".join(one if one.isprintable() else " " for one in reason[:_LONGEST_REASON]).rstrip(".")
        if not self._blocks:
            log.warning(f"Not blocked, but {reason}.")
            return
        self._refusal = f"Stopped by rswt guard, since {reason}. Only a person can release it. Do not try another way."
        self._release_path = f"/release/{secrets.token_urlsafe(12)}"
        log.warning(f"Stopped the agent, since {reason}.\nTo let it go on, open {self._address}{self._release_path}")
