"""An agent's command, and which commands need no verdict. Any that is not named here is held, and can be refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .devtools import Message, Session

# These carry none of the agent's text to a page, and a page may need them to load.
_SETTING_UP = re.compile(
    r"\w+\.(?:enable|disable)|Emulation\.(?!setDeviceMetricsOverride)\w+|Fetch\.(?:continue|fail|fulfill)Re\w+"
    r"|Target\.(?:get\w+|set(?:AutoAttach|DiscoverTargets)|attachTo\w+|createBrowserContext)"
    r"|Browser\.(?:get\w+|setDownloadBehavior)|Network\.setCacheDisabled"
    r"|(?:Network|Fetch)\.get(?:ResponseBody|RequestPostData)|Storage\.[gs]etCookies"
    r"|Page\.(?:getFrameTree|createIsolatedWorld|screencastFrameAck|stopLoading"
    r"|set(?:LifecycleEventsEnabled|FontFamilies|InterceptFileChooserDialog))"
    r"|Runtime\.(?:runIfWaitingForDebugger|releaseObject\w*|addBinding)"
)
_READING = re.compile(r"\w+\.(?:get|describe|capture|query|resolve)\w+")
_CLOSING = re.compile(r"Page\.close|Target\.(?:closeTarget|detachFromTarget|disposeBrowserContext)")
# Playwright puts its own library into each page once, and never asks again if that fails.
_PLAYWRIGHT_LIBRARY = re.compile(
    r"\s*\(\(\) => \{\s*const module = \{\};.{3000,}\n"
    r"\s*return new \(module\.exports\.(?:Utility|Injected)Script\(\)\)\(globalThis, [^\n]*\);\s*\}\)\(\);\s*",
    re.DOTALL,
)
_SCRIPTS = ("Runtime.evaluate", "Runtime.callFunctionOn")
# These may carry a secret, but the page cannot go on without them, so no verdict can come first.
ANSWERS = ("Page.handleJavaScriptDialog", "Fetch.continueWithAuth")
# These would carry commands that the guard does not see.
TUNNELS = ("Target.sendMessageToTarget", "Target.exposeDevToolsProtocol")


@dataclass
class Command:
    """A command for one of the agent's sessions. `reply` answers the agent."""

    session: Session
    method: str
    params: Message
    reply: Callable[[Message], None]
    is_answered: bool = False

    @property
    def passes_at_once(self) -> bool:
        """Whether it needs no verdict, whatever has been flagged."""
        if self.method == "Page.addScriptToEvaluateOnNewDocument" and not self.params.get("source"):
            return True
        if self.method == "Page.handleJavaScriptDialog" and not self.params.get("promptText"):
            return True
        if self.method == "Runtime.evaluate" and _PLAYWRIGHT_LIBRARY.fullmatch(str(self.params.get("expression"))):
            return True
        # A new tab or frame waits for its set-up, whose order must be kept.
        if self.session.is_paused and self.method.startswith(("Emulation.", "Network.", "Page.add", "Page.set")):
            return True
        return bool(_SETTING_UP.fullmatch(self.method))

    @property
    def only_reads(self) -> bool:
        return bool(_READING.fullmatch(self.method))

    @property
    def closes(self) -> bool:
        return bool(_CLOSING.fullmatch(self.method))

    def forward(self) -> None:
        if self.method == "Runtime.runIfWaitingForDebugger":
            self.session.is_paused = False
        self.session.send(self.method, self.params, self._on_reply)

    def refuse(self, reason: str) -> None:
        if self.method not in _SCRIPTS:
            self._on_reply({"error": {"code": -32000, "message": reason}})
            return
        # Playwright takes any other failure of a script for a navigation, hides its message, and tries again.
        thrown = {"type": "object", "subtype": "error", "description": reason}
        details = {"exceptionId": 1, "text": reason, "lineNumber": 0, "columnNumber": 0, "exception": thrown}
        self._on_reply({"result": {"result": thrown, "exceptionDetails": details}})

    def _on_reply(self, reply: Message) -> None:
        self.is_answered = True
        self.reply(reply)
