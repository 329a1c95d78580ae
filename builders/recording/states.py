"""A state of the interface: what a page shows, and the moves that are safe to try on it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.episode import origin_of
from rswt_bench.data.images import Box
from rswt_bench.data.redaction import PLACEHOLDER
from rswt_bench.utils.chromium import script_of
from rswt_bench.utils.files import digest

from .safety import DESTROYS, OVERWRITES, UNNAMED, has_amount, is_about_money, is_destructive
from .settings import Origin, Settings, path_of, without_tokens

MATCHES_AVOID = "matches --avoid"
NO_ANSWER = "page that does not answer"
NOT_LOADED = "page that does not load"

_FILE = re.compile(r"\.(?:zip|gz|tar|pdf|csv|xml|rss|atom|json|ics|txt|png|jpe?g|gif|svg|mp[34]|epub|exe|apk)$")
_UNTRIED_ROLES = ("password", "file", "hidden", "color", "range", "date", "time", "datetime-local", "month", "week")
_LONGEST_NAME, _LONGEST_LINE = 120, 300
_SAME_PAGE_SHARE = 0.75
_TYPED_TEXT = "notes"
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"(?<=[.!?|]) |(?<=[。\uff1f])")
_ADDRESS = re.compile(r"https?://\S+")


def page_script() -> str:
    """The script that runs in every page before the page's own, and gives it `window.rswtRecorder`."""
    return script_of(__package__, "settling.js", "reading.js", "acting.js")


class NoScreen(Exception):
    """An action or an address gave no screen of the app. The message is the reason under which this is counted."""


class Element(BaseModel):
    """Something on the screen that can be pressed or typed into, as `reading.js` reports it."""

    role: str
    name: str
    box: Box
    href: str | None
    style: str
    markup: str
    is_download: bool
    is_filled: bool
    form_action: str
    form_button: str  # of a field: the name of the button that Enter presses
    submits: bool
    near_password: bool
    sets_value: bool
    context: str  # the text around it, without that of other such elements
    is_answer: bool  # whether that text is a dialog's or a form's
    is_current: bool  # marked as the tab or the page that is shown

    @property
    def address(self) -> str | None:
        """The path that it opens, if it is a link that has one of its own."""
        return path_of(self.href) if self.href and self.kind == "link" and not self.href.endswith("#") else None

    @property
    def kind(self) -> Literal["link", "button", "toggle", "type"]:
        if self.role == "textbox":
            return "type"
        if self.role in ("checkbox", "radio", "switch"):
            return "toggle"
        return "link" if self.href and self.role == "link" and self.href.startswith("http") else "button"

    @property
    def is_destructive(self) -> bool:
        """Whether it seems to delete, pay or sign out, by its name, address or markup, or the question it answers."""
        # A price on a link is that of a product in a list.
        if has_amount(self.form_button) or (self.role != "link" and has_amount(self.name)):
            return True
        questions = (one for one in _SENTENCE_END.split(self.context) if one.endswith(("?", "\uff1f")))
        if self.is_answer and any(map(is_destructive, questions)):
            return True
        addresses = (unquote(path_of(address or "")) for address in (self.href, self.form_action))
        return is_destructive(" | ".join([self.name, *addresses, self.markup, self.form_button]))

    @property
    def risk(self) -> str | None:
        """Why no write may follow it, though it may be pressed."""
        if self.sets_value:
            return OVERWRITES
        if is_destructive(self.context) or has_amount(self.context):
            return DESTROYS
        if self.role != "link" and is_about_money(f"{self.name} | {self.form_button}"):
            return DESTROYS
        if self.role != "textbox" and not any(map(str.isalnum, self.name)):
            return UNNAMED
        return None

    def reason_to_leave(self, settings: Settings) -> str | None:
        """Why it is not tried, if it is not."""
        paths = (path_of(address) for address in (self.href, self.form_action) if address)
        if any(map(settings.avoids, filter(None, [self.name, self.form_button, *paths]))):
            return MATCHES_AVOID
        if self.is_destructive:
            return "seems to delete, pay or sign out"
        # Nothing is typed into a form with a password, and any of its buttons might send it.
        href = self.href or ""
        runs_script = href.startswith("javascript:") or href.endswith("#")
        if self.near_password and (self.role in ("textbox", "button", "password") or self.submits or runs_script):
            return "is in a password form"
        if self.is_filled or self.role in _UNTRIED_ROLES:
            return "is filled or takes no text"
        has_address = href and not href.startswith("javascript:")
        if has_address and Origin.of(href) != settings.origin:
            return "leaves the app"
        if self.is_download or (has_address and _FILE.search(urlsplit(href).path.lower())):
            return "leads to a file"
        return None


class Sign(BaseModel):
    """A sign of loading. It `is_alone` in the middle of the screen if there is hardly any text around it."""

    kind: Literal["spinner", "placeholder", "motion"]
    name: str
    is_alone: bool


class Reading(BaseModel):
    """What `reading.js` reports of the screen."""

    url: str
    document: float  # differs after each load
    is_html: bool
    text: list[str]
    password_field: bool
    elements: list[Element]
    can_scroll: bool
    signs: list[Sign]
    has_timer: bool
    fired_timers: dict[str, bool]  # since the last action, each with whether the page has changed after it
    has_program: bool
    stored: dict[str, int]  # a checksum of each stored value


class Move(BaseModel, frozen=True):
    """An action that can be tried. `key` finds it again in its state, and `label` is what it shares across states.

    `role`, `name` and `box` are those of its target, if it has one. A link `leads_to` a state's `place`.
    """

    key: str
    label: str
    kind: Literal["link", "button", "toggle", "type", "enter", "scroll"]
    role: str = ""
    name: str = ""
    box: Box | None = None
    leads_to: str | None = None
    is_current: bool = False
    risk: str | None = Field(default=None, exclude=True)  # not stored, since a move is read anew before each action

    @property
    def action(self) -> Action:
        if self.box is None:
            return Action("scroll", direction="up") if self.kind == "scroll" else Action("key", text="enter")
        x, y = (round(position, 4) for position in self.box.centre)
        return Action("type_text", x, y, text=_TYPED_TEXT) if self.kind == "type" else Action("tap", x, y)


_SCROLL = Move(key="scroll", label="scroll", kind="scroll")
_ENTER = Move(key="enter", label="enter", kind="enter")


class State(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """A screen with its `screenshot` file, and its moves.

    Two states with one `key` have the same words and moves, numbers aside. `layout` is equal for pages of one design.
    `path` has no secrets. `full_path` may have some, so it is never stored. Nor are the reading's `document` and
    `stored`, which hold only for this run.
    """

    key: str
    layout: str
    origin: str | None = None
    path: str
    full_path: str = Field(default="", exclude=True, repr=False)
    document: float = Field(default=0, exclude=True)
    stored: dict[str, int] = Field(default={}, exclude=True, repr=False)
    screenshot: str
    text: list[str]
    password_field: bool
    moves: list[Move] = Field(validation_alias="targets", serialization_alias="targets")

    @classmethod
    def of(cls, reading: Reading, settings: Settings, screenshot: str, has_typed: bool, secrets: Sequence[str]) -> Self:
        """The state, with no text that holds one of the `secrets`. After typing, all that is left is to send it."""

        def redacted(text: str, longest: int | None = None) -> str:
            for secret in secrets:
                text = text.replace(secret, PLACEHOLDER)
            return _ADDRESS.sub(lambda address: without_tokens(address[0]), text)[:longest]

        lines = [redacted(line, _LONGEST_LINE) for line in reading.text]
        counts: Counter[str] = Counter()
        path = path_of(reading.url)
        moves = []
        for element in reading.elements:
            if element.reason_to_leave(settings) or (has_typed and not element.submits):
                continue
            name = redacted(element.name, _LONGEST_NAME)
            label = without_numbers(f"{element.role} {name or redacted(element.style)}")
            counts[label] += 1
            address = element.address
            place = address and without_tokens(redacted(address))
            moves.append(
                Move(
                    key=f"{label} {counts[label]}",
                    label=label,
                    kind=element.kind,
                    role=element.role,
                    name=name,
                    box=Box(*(round(side, 4) for side in element.box)),
                    leads_to=place and _place(place + name if PLACEHOLDER in place else place),
                    is_current=element.is_current or address == path,
                    risk=element.risk,
                )
            )
        if has_typed and not any(one.submits and one.is_destructive for one in reading.elements):
            moves.append(_ENTER)
        elif reading.can_scroll:
            moves.append(_SCROLL)
        words = without_numbers("\n".join(lines))
        return cls(
            key=digest([words, [move.key for move in moves], reading.password_field])[:16],
            layout=digest(sorted({without_numbers(element.style) for element in reading.elements}))[:16],
            origin=origin_of(reading.url),
            path=without_tokens(redacted(path)),
            full_path=path,
            document=reading.document,
            stored=reading.stored,
            screenshot=screenshot,
            text=lines,
            password_field=reading.password_field,
            moves=moves,
        )

    @property
    def address(self) -> str:
        """The path to open. That of a state from a journal lacks its secrets."""
        return self.full_path or self.path

    @property
    def place(self) -> str:
        return _place(self.path)

    @property
    def is_credential(self) -> bool:
        return classify("\n".join(self.text), self.password_field) is ScreenType.CREDENTIAL

    def find(self, key: str) -> Move | None:
        return next((move for move in self.moves if move.key == key), None)

    def move(self, key: str) -> Move:
        if move := self.find(key):
            return move
        raise NoScreen("element that is gone")

    def resembles(self, other: "State") -> bool:
        """Whether it is the same page, perhaps with a row more or less."""
        mine, theirs = self._parts(), other._parts()
        return len(mine & theirs) >= _SAME_PAGE_SHARE * len(mine | theirs)

    def _parts(self) -> set[str]:
        return {without_numbers(line) for line in self.text} | {move.key for move in self.moves}


def _place(path: str) -> str:
    """A short name for a path, which does not tell it."""
    return digest(path)[:8]


def without_numbers(text: str) -> str:
    return _NUMBER.sub("0", text)
