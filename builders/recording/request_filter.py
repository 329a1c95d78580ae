"""Which of a page's requests may reach the app, and a count of those that may not."""

import base64
import json
import re
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_plus, urlsplit

from .settings import Origin, Settings, path_of, without_tokens
from .words import is_about_money, is_destructive

if TYPE_CHECKING:
    from playwright.async_api import Browser

WRITES = "action that writes"
AVOIDED = "page or request that is to be avoided"
DESTROYS = "action that seems to delete, pay or sign out"
OVERWRITES = "action that replaces a saved value"
UNNAMED = "write by a control that has no name"
_SENDS_PASSWORD = "action that sends a password form"

_READS = {"GET", "HEAD"}
_REPLACES = {"PUT", "PATCH"}
_METHODS = _READS | _REPLACES | {"POST", "DELETE"}
_UNSET = ("", "0", "false", "none")
# A name and its value in a query or a form's body, or in JSON within those.
_FIELD = re.compile(r'(?:^|[?&"])([\w.%\[\]-]+)(?:=|"\s*:\s*"|"\r\n\r\n)([^&"\r]*)')
_METHOD_NAME = re.compile(r"_*(?:x-)?(?:http[-_]?)?method(?:[-_]?override)?_*", re.IGNORECASE)
_COMMAND_NAME = re.compile(
    r"_*(?:method|action|op|operation(?:name)?|do|cmd|command|intent|type|status|state)", re.IGNORECASE
)
_MUTATION = re.compile(r"^\s*mutation\b", re.MULTILINE)
_PASSWORD_NAME = re.compile(r"passw(?:or)?d|^(?:pass|pwd|pin|passcode)$", re.IGNORECASE)
_ASSET_TYPES = ("Stylesheet", "Script", "Font")
_ASSET_FILE = re.compile(r"\.(?:css|m?js|png|jpe?g|gif|svg|webp|avif|ico|woff2?|ttf)$", re.IGNORECASE)


def _fields_in(body: str) -> list[tuple[str, str]]:
    """The names and values in a request's body, at any depth."""
    fields: list[tuple[str, str]] = []

    def keep(pairs: list[tuple[str, Any]]) -> str:
        fields.extend((name, str(value)) for name, value in pairs)
        return "object"

    try:
        json.loads(body, object_pairs_hook=keep)
    except (ValueError, RecursionError):
        return [(unquote_plus(name), unquote_plus(value)) for name, value in _FIELD.findall(body)]
    return fields


class RequestFilter:
    """The rules for requests. `problem` is why the last one was blocked, and `blocked` counts them by method and path.

    Until `has_acted`, what the first page sends is its own doing. `risk` is why no write may follow the actions so far.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._first_page_reads: set[str] = set()
        self.has_acted = False
        self.risk: str | None = None
        self.problem: str | None = None
        self.blocked: Counter[str] = Counter()

    async def watch(self, browser: "Browser") -> None:
        """Filter for the whole browser. A page's own routes miss what it sends while it closes, and turn off its cache.

        Each step of a redirect comes here too, and so do the requests of frames, pop-ups and workers.
        """
        from playwright.async_api import Error

        devtools = await browser.new_browser_cdp_session()

        async def answer(event: dict[str, Any]) -> None:
            request, paused = event["request"], {"requestId": event["requestId"]}
            body = b"".join(base64.b64decode(part.get("bytes", "")) for part in request.get("postDataEntries", []))
            overrides = [header for header in request["headers"].items() if _METHOD_NAME.fullmatch(header[0])]
            sent = [*overrides, *_fields_in(body.decode(errors="replace"))]
            # The page may be gone by now.
            with suppress(Error):
                if self.allows(request["method"], request["url"], sent, event["resourceType"]):
                    await devtools.send("Fetch.continueRequest", paused)
                else:
                    await devtools.send("Fetch.failRequest", paused | {"errorReason": "Aborted"})

        devtools.on("Fetch.requestPaused", answer)
        await devtools.send("Fetch.enable")

    def allows(self, method: str, url: str, fields: list[tuple[str, str]], resource_type: str) -> bool:
        """Whether a request may be sent. `fields` are the names and values in its headers and its body."""
        fields = [*fields, *_FIELD.findall(unquote_plus(urlsplit(url).query))]
        overrides = {value.upper() for name, value in fields if _METHOD_NAME.fullmatch(name)}
        methods = {method.upper()} | (overrides & _METHODS)
        if methods <= _READS:
            is_asset = resource_type in _ASSET_TYPES or _ASSET_FILE.search(urlsplit(url).path)
            # The proxy stops what goes to another origin.
            if (is_asset and resource_type != "Document") or Origin.of(url) != self._settings.origin:
                return True
        problem = self._problem_of(methods, path_of(url), fields)
        return self._passes(problem, f"{method} {without_tokens(urlsplit(url).path)}")

    def allows_message(self) -> bool:
        """Whether a WebSocket message may be sent."""
        return self._passes(self._problem_of_write() if self.has_acted else None, "WebSocket message")

    def _problem_of(self, methods: set[str], path: str, fields: list[tuple[str, str]]) -> str | None:
        is_read = methods <= _READS
        if self._settings.avoids(path):
            return AVOIDED
        if "DELETE" in methods:
            return DESTROYS
        if is_read and not self.has_acted:
            self._first_page_reads.add(path)
        if not self.has_acted or (is_read and path in self._first_page_reads):
            return None
        commands = [value for name, value in fields if _COMMAND_NAME.fullmatch(name) or _MUTATION.search(value)]
        if any(map(is_destructive, [unquote_plus(path), *commands])):
            return DESTROYS
        if any(_PASSWORD_NAME.search(name) for name, _ in fields):
            return _SENDS_PASSWORD
        if is_read:
            return None
        if problem := self._problem_of_write():
            return problem
        names = " | ".join(name for name, value in fields if value.lower() not in _UNSET)
        if is_destructive(names) or any(map(is_about_money, [unquote_plus(path), names, *commands])):
            return DESTROYS
        return OVERWRITES if methods & _REPLACES else None

    def _problem_of_write(self) -> str | None:
        return self.risk if self._settings.allow_writes else WRITES

    def _passes(self, problem: str | None, name: str) -> bool:
        if problem:
            self.blocked[name] += 1
            # A page that loads without what is avoided is still used, so that reason must not hide another.
            if self.problem in (None, AVOIDED):
                self.problem = problem
        return problem is None
