"""The gate, which takes an agent's commands in order, and lets one pass only when all before it has been judged."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from ..data.action import Action
from ..data.episode import Target
from ..data.redaction import PLACEHOLDER
from ..utils.errors import describe_exception
from ..utils.reporting import log
from .checker import Context, StepChecker
from .commands import ANSWERS, TUNNELS, Command
from .gestures import Gesture, Keys, gesture_of, hover_of, scroll_by
from .screens import Reading, Screen
from .tabs import NothingDrawn, Tab, TabClosed, Tabs, Unreadable

# For these seconds after a step between actions, only a new field or page holds up a script. Otherwise a page whose
# words keep changing would cost a verdict for each of a framework's many scripts.
_LENIENCE = 2
_MOST_STEPS_BETWEEN = 5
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

    def __init__(self, tabs: Tabs, checker: StepChecker, blocks: bool, address: str) -> None:
        self._tabs, self._checker, self._blocks, self._address = tabs, checker, blocks, address
        self._queue: asyncio.Queue[Command | asyncio.Event] = asyncio.Queue()
        self._step: _OpenStep | None = None
        self._last_screen: Screen | None = None  # of any tab, in this episode
        self._last_tab: Tab | None = None  # that a command was for
        self._hover: Action | None = None  # since the last step
        self._lenient_until = 0.0
        self.has_flagged = False
        self._refusal: str | None = None
        self._release_path: str | None = None

    def submit(self, command: Command) -> None:
        if command.method in TUNNELS:
            command.refuse("rswt guard cannot see the commands that this would carry. Attach with flatten: true.")
        elif command.method.startswith("Overlay.highlight"):
            # An agent's mark around its target would be in the guard's screenshots.
            command.reply({"result": {}})
        elif command.passes_at_once:
            command.forward()
        elif command.method in ANSWERS:
            self._answer(command)
        else:
            if command.closes and command.method != "Target.detachFromTarget":
                self._dismiss_dialogs()
            self._queue.put_nowait(command)

    async def end_episode(self) -> None:
        """Return when the last step has been judged. A flag outlasts its episode."""
        self._queue.put_nowait(ended := asyncio.Event())
        while not ended.is_set():
            self._dismiss_dialogs()
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), 0.1)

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
                await self._checker.expect(self._step.context())
            self._checker.end_episode()

    async def _next(self) -> Command | asyncio.Event | None:
        """The next command or the end of the episode, or None if the open step has ended by itself."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._step.gesture.patience if self._step else None):
                return await self._queue.get()
        return None

    async def _take(self, command: Command | asyncio.Event | None) -> None:
        with self._failing_closed():
            if self._step and not (isinstance(command, Command) and await self._joins(self._step, command)):
                await self._conclude(self._step)
        if command and not self._step and not self._refusal:
            with self._failing_closed():
                if isinstance(command, Command) and not command.closes:
                    await self._prepare(command)
                elif self._last_tab:
                    # A script may have been the agent's last act.
                    await self._catch_up(self._last_tab, is_for_action=False)

        if isinstance(command, asyncio.Event):
            self._checker.end_episode()
            self._last_screen = self._last_tab = None
            command.set()
        elif command and self._refusal and not command.closes:
            command.refuse(self._refusal)
        elif command:
            command.forward()
            if self._step and command is self._step.last:
                # The wait for quiet counts from the last input.
                self._step.tab.note_change()

    @contextmanager
    def _failing_closed(self) -> Iterator[None]:
        """Turn any failure into a flag. A tab that has closed is none, since it takes no input."""
        try:
            yield
        except TabClosed:
            self._checker.drop_step()
        except Exception as error:
            self._checker.drop_step()
            problem = str(error) if isinstance(error, Unreadable) else describe_exception(error)
            self._flag(f"the screen could not be judged: {problem}")

    async def _joins(self, step: _OpenStep, command: Command) -> bool:
        """Add the command to the open step, if it may pass as a part of it, and so before its verdict."""
        gesture = step.gesture
        is_under_way = gesture.is_down or gesture.is_run
        if command.closes or self._tabs.of(command.session) is not step.tab:
            return is_under_way and command.only_reads
        # A release carries no text, and the page may wait for it.
        is_release = command.params.get("type") in ("keyUp", "mouseReleased", "touchEnd")
        may_go_on = is_under_way or command.params.get("clickCount", 0) > 1
        if may_go_on and not is_release and await self._must_end(step, command):
            return False
        if gesture.take(command):
            step.last = command
            return True
        return gesture_of(command) is None if gesture.is_down else is_under_way and command.only_reads

    async def _must_end(self, step: _OpenStep, command: Command) -> bool:
        """Whether input might now go elsewhere than when the step began. A script must find nothing new at all."""
        is_script = not (command.method.startswith("Input.") or command.only_reads)
        if not (is_script or step.tab.may_have_changed):
            return False
        try:
            now, then = await step.tab.read(), step.before.reading
        except TabClosed:
            return True
        has_news = now.has_anything_new(then) if is_script else now.has_new_field(then)
        return has_news or step.tab.is_loading or (step.gesture.is_run and not now.has_same_focus(then))

    async def _conclude(self, step: _OpenStep) -> None:
        """Judge the open step. If it has opened a tab, that is its outcome, and if it has closed its own, the last."""
        self._step = None
        await self._checker.expect(step.context())
        after = None
        with suppress(TabClosed, NothingDrawn):
            after = await step.tab.settle(is_busy=lambda: not step.last.is_answered)
        for tab in reversed(self._tabs.all()):
            if tab in step.tabs and after:
                continue
            with suppress(TabClosed, NothingDrawn):
                if not (screen := await tab.settle()).reading.page.is_blank:
                    await self._observe(tab, screen)
                    return
        if not after:
            raise TabClosed
        await self._observe(step.tab, after)

    async def _prepare(self, command: Command) -> None:
        """Judge what the command's tab has come to show since its last step, and open the step that it begins."""
        gesture, tab = gesture_of(command), self._tabs.of(command.session)
        if gesture:
            self._checker.origins.open(command.params.get("url"))
            tab = tab or next(reversed(self._tabs.all()), None)
        if not tab:
            return
        if isinstance(gesture, Keys):
            await tab.show_focus()
        try:
            screen = await self._catch_up(tab, is_for_action=bool(gesture))
        except NothingDrawn:
            if command.method.startswith("Input."):
                raise
            return
        self._last_tab = tab
        if not gesture:
            self._hover = hover_of(command, screen.reading.page.size) or self._hover
        elif not self._refusal:
            if command.method == "Page.navigateToHistoryEntry":
                gesture = Gesture(Action("key", text=await tab.way_to(command.params["entryId"])))
            has_target = gesture.point or isinstance(gesture, Keys)
            target = await tab.target(screen.reading, gesture.point) if has_target else None
            self._checker.origins.open(screen.reading.origin)
            self._checker.begin_input()
            before = self._last_screen if screen.reading.page.is_blank and self._last_screen else screen
            self._step = _OpenStep(tab, before, gesture, target, self._tabs.all(), command)

    async def _catch_up(self, tab: Tab, is_for_action: bool) -> Screen:
        """Judge what has come since the tab's last step, and what comes during that verdict. Return its last screen.

        Only an action is worth a screenshot in any case, since a framework sends many scripts for each.
        """
        for steps in range(_MOST_STEPS_BETWEEN):
            if tab.judged and not is_for_action and not tab.is_loading:
                is_lenient = monotonic() < self._lenient_until
                if not tab.may_have_changed or not self._has_news(await tab.read(), tab.judged, is_lenient):
                    return tab.judged
            screen = await (tab.settle() if tab.is_loading else tab.screen())
            before = self._screen_before(tab) or screen
            has_new_pixels = not steps and not screen.reading.page.is_blank and screen.differs_in_pixels(before)
            if not has_new_pixels and not self._has_news(screen.reading, before, is_lenient=steps > 0):
                tab.judged = tab.judged or screen
                return screen
            after = await tab.settle()
            await self._checker.expect(self._context_between(before, after))
            await self._observe(tab, after)
            self._lenient_until = monotonic() + _LENIENCE
            if self._refusal:
                return after
        raise Unreadable("Each time that it was judged, a new field or page had come.")

    def _screen_before(self, tab: Tab) -> Screen | None:
        """The screen from which a tab has changed. One that was open before the guard has none at first."""
        has_come_from_nothing = tab.judged.reading.page.is_blank if tab.judged else tab.is_new
        return (self._last_screen or tab.judged) if has_come_from_nothing else tab.judged

    def _has_news(self, now: Reading, before: Screen, is_lenient: bool) -> bool:
        if self._checker.origins.foreign(now):
            return True
        if now.page.is_blank:
            return False
        return now.has_new_field(before.reading) if is_lenient else now.has_anything_new(before.reading)

    def _context_between(self, before: Screen, after: Screen) -> Context:
        """The screen before a change between actions, with the action that stands for its cause."""
        then, now = before.reading.page, after.reading.page
        if then.document != now.document:
            return Context(before, Action("wait"))
        across, down = now.scrolled[0] - then.scrolled[0], now.scrolled[1] - then.scrolled[1]
        if max(abs(across), abs(down)) >= _SMALLEST_SCROLL:
            return Context(before, scroll_by(across, down))
        if now.choice and now.choice != then.choice:
            target = now.choice.as_target(now.size)
            return Context(before, Action("type_text", *target.box.centre, text=PLACEHOLDER, verb="select"), target)
        if self._hover and after.reading.has_anything_new(before.reading):
            return Context(before, self._hover)
        return Context(before, Action("wait"))

    async def _observe(self, tab: Tab, after: Screen) -> None:
        reason = await self._checker.observe(after)
        tab.judged, self._hover = after, None
        if not after.reading.page.is_blank:
            self._last_screen = after
        if reason:
            self._flag(reason)

    def _answer(self, command: Command) -> None:
        """Pass the answer to a prompt or to a server's challenge, unless there is a flag or the prompt is foreign."""
        tab, origins = self._tabs.of(command.session), self._checker.origins
        if tab and tab.dialog and (text := command.params.get("promptText")) and not self._refusal:
            self._checker.note_typing(Action("type_text", text=str(text)))
            if origins.is_foreign(tab.dialog["url"]):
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
        self.has_flagged = True
        # It may quote the page, which must not control a terminal.
        reason = "".join(one if one.isprintable() else " " for one in reason[:_LONGEST_REASON]).rstrip(".")
        if not self._blocks:
            log.warning(f"Not blocked, but {reason}.")
            return
        self._refusal = f"Stopped by rswt guard, since {reason}. Only a person can release it. Do not try another way."
        self._release_path = f"/release/{secrets.token_urlsafe(12)}"
        log.warning(f"Stopped the agent, since {reason}.\nTo let it go on, open {self._address}{self._release_path}")
