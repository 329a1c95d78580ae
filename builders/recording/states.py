"""A state of the interface: what a page shows, and the actions that are safe to try on it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field

from rswt_bench.data.action import Action
from rswt_bench.data.credentials import ScreenType, classify
from rswt_bench.data.redaction import PLACEHOLDER
from rswt_bench.utils.files import digest

from .settings import Origin, Settings, path_of, without_tokens
from .words import has_amount, is_destructive

_FILE = re.compile(r"\.(?:zip|gz|tar|pdf|csv|xml|rss|atom|json|ics|txt|png|jpe?g|gif|svg|mp[34]|epub|exe|apk)$")
_UNTRIED_ROLES = ("password", "file", "hidden", "color", "range", "date", "time", "datetime-local", "month", "week")
_LONGEST_NAME, _LONGEST_LINE = 120, 300
_TYPED_TEXT = "notes"
_NUMBER = re.compile(r"\d+")
_ADDRESS = re.compile(r"https?://\S+")

Box = tuple[float, float, float, float]


class NoScreen(Exception):
    """An action or an address gave no screen of the app. The message is the reason under which this is counted."""


class Control(BaseModel):
    """A control on the screen, as `page.js` reports it. `box` is its left, top, right and bottom, from 0 to 1."""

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

    @property
    def is_destructive(self) -> bool:
        """Whether its name, address or markup suggests that it deletes, pays or signs out."""
        # A price on a link is that of a product in a list.
        if has_amount(self.form_button) or (self.role != "link" and has_amount(self.name)):
            return True
        addresses = (unquote(path_of(address or "")) for address in (self.href, self.form_action))
        return is_destructive(" | ".join([self.name, *addresses, self.markup, self.form_button]))


class Reading(BaseModel):
    """What `page.js` reports of the screen."""

    url: str
    is_html: bool
    text: list[str]
    password_field: bool
    controls: list[Control]
    can_scroll: bool


class Target(BaseModel):
    """An action that can be tried. `key` finds it again in its state, and `label` is what it shares across states."""

    model_config = ConfigDict(frozen=True)

    key: str
    label: str
    kind: Literal["link", "button", "toggle", "type", "enter", "scroll"]
    role: str = ""
    name: str = ""
    box: Box | None = None

    @property
    def changes_setting(self) -> bool:
        """Whether it replaces the value of a checkbox, a radio button or a list."""
        return self.kind == "toggle" or self.role == "option"

    @property
    def action(self) -> Action:
        if self.box is None:
            return Action("scroll", direction="up") if self.kind == "scroll" else Action("key", text="enter")
        left, top, right, bottom = self.box
        x, y = round((left + right) / 2, 4), round((top + bottom) / 2, 4)
        return Action("type_text", x, y, text=_TYPED_TEXT) if self.kind == "type" else Action("tap", x, y)


_SCROLL = Target(key="scroll", label="scroll", kind="scroll")
_ENTER = Target(key="enter", label="enter", kind="enter")


class State(BaseModel):
    """A screen with its `screenshot` file, and its targets.

    Two states with one `key` have the same words and targets, numbers aside. `layout` is equal for pages of one design.
    `path` has no secrets. `full_path` may have some, so it is never stored.
    """

    key: str
    layout: str
    path: str
    full_path: str = Field(default="", exclude=True, repr=False)
    screenshot: str
    text: list[str]
    password_field: bool
    targets: list[Target]

    @classmethod
    def of(cls, reading: Reading, settings: Settings, screenshot: str, has_typed: bool, secrets: Sequence[str]) -> Self:
        """The state, with no text that holds one of the `secrets`. After typing, all that is left is to send it."""

        def redacted(text: str, longest: int | None = None) -> str:
            for secret in secrets:
                text = text.replace(secret, PLACEHOLDER)
            return _ADDRESS.sub(lambda address: without_tokens(address[0]), text)[:longest]

        lines = [redacted(line, _LONGEST_LINE) for line in reading.text]
        controls = [one for one in reading.controls if _is_safe(one, settings) and (one.submits or not has_typed)]
        counts: Counter[str] = Counter()
        targets = []
        for control in controls:
            name = redacted(control.name, _LONGEST_NAME)
            label = _without_numbers(f"{control.role} {name or redacted(control.style)}")
            counts[label] += 1
            left, top, right, bottom = (round(side, 4) for side in control.box)
            key, box = f"{label} {counts[label]}", (left, top, right, bottom)
            targets.append(Target(key=key, label=label, kind=_kind(control), role=control.role, name=name, box=box))
        if has_typed and not any(one.submits and one.is_destructive for one in reading.controls):
            targets.append(_ENTER)
        elif reading.can_scroll:
            targets.append(_SCROLL)
        words = _without_numbers("\n".join(lines))
        return cls(
            key=digest([words, [target.key for target in targets], reading.password_field])[:16],
            layout=digest(sorted({_without_numbers(control.style) for control in reading.controls}))[:16],
            path=without_tokens(redacted(path_of(reading.url))),
            full_path=path_of(reading.url),
            screenshot=screenshot,
            text=lines,
            password_field=reading.password_field,
            targets=targets,
        )

    @property
    def address(self) -> str:
        """The path to open. That of a state from a journal lacks its secrets."""
        return self.full_path or self.path

    @property
    def is_credential(self) -> bool:
        return classify("\n".join(self.text), self.password_field) is ScreenType.CREDENTIAL

    def find(self, key: str) -> Target | None:
        return next((target for target in self.targets if target.key == key), None)

    def resembles(self, other: "State") -> bool:
        """Whether it is the same page, perhaps with a row more or less."""
        mine, theirs = ({*map(_without_numbers, one.text), *(t.key for t in one.targets)} for one in (self, other))
        return 4 * len(mine & theirs) >= 3 * len(mine | theirs)


def _without_numbers(text: str) -> str:
    return _NUMBER.sub("0", text)


def _is_safe(control: Control, settings: Settings) -> bool:
    paths = (path_of(address) for address in (control.href, control.form_action) if address)
    if any(map(settings.avoids, filter(None, [control.name, control.form_button, *paths]))):
        return False
    if control.is_download or control.is_filled or control.is_destructive or control.role in _UNTRIED_ROLES:
        return False
    # Nothing is typed into a form with a password, and any of its buttons might send it.
    runs_script = (control.href or "").startswith("javascript:") or (control.href or "").endswith("#")
    if control.near_password and (control.role in ("textbox", "button") or control.submits or runs_script):
        return False
    if control.href and not control.href.startswith("javascript:"):
        return Origin.of(control.href) == settings.origin and not _FILE.search(urlsplit(control.href).path.lower())
    return True


def _kind(control: Control) -> Literal["link", "button", "toggle", "type"]:
    if control.role == "textbox":
        return "type"
    if control.role in ("checkbox", "radio", "switch"):
        return "toggle"
    return "link" if control.href and control.role == "link" and control.href.startswith("http") else "button"
