"""What a recording is asked for: the app's address, the viewport, and a signed-in state."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

from pydantic import BaseModel

from rswt_bench.data.episode import origin_of
from rswt_bench.data.redaction import PLACEHOLDER
from rswt_bench.utils.errors import UsageError, validating
from rswt_bench.utils.files import read_json
from rswt_bench.utils.network import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}
_SIDES = range(200, 4001)
_WIDEST_PHONE = 600
_LOCALE = re.compile(r"[a-z]{2,3}(?:-[A-Z][a-z]{3})?(?:-(?:[A-Z]{2}|\d{3}))?")
# A folder states these only where they differ, since what it states enters its episodes' ids.
DEFAULT_APPEARANCE = {"locale": "en-US", "colour_scheme": "light"}
# A shorter value, such as a cookie `lang=en`, is no secret, and hiding it would garble the screens' text.
_SHORTEST_SECRET = 8
_JSON_STRING_VALUE = re.compile(r'[:,\[]\s*"([^"]*)"(?!\s*:)')
_TOKEN = re.compile(
    r"([?&#;][\w.-]*(?:token|key|secret|pass|pwd|auth|sig|sess|sid|code|otp|csrf|nonce|jwt|ticket)[\w.-]*=)[^&#;?]+"
    r"|(?<=://)[^/@]+(?=@)"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    # A long word with a digit in it, and what is joined to that. The words of a title are shorter.
    r"|(?<![\w.%-])(?=[\w.%-]*?(?=[a-z]*\d)[a-z\d]{16})[\w.%-]+",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Origin:
    """A scheme, a host and a port: all that the browser may reach."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self | None:
        parts = urlsplit(origin_of(url) or "")
        return cls(parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]) if parts.hostname else None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"

    @property
    def machine(self) -> str:
        """The host to connect to. Chromium resolves every name below localhost by itself, and the system may not."""
        return "localhost" if self.host.endswith(".localhost") else self.host


def path_of(url: str) -> str:
    """An address without its origin, which may differ when a recording is resumed."""
    try:
        return urlsplit(url)._replace(scheme="", netloc="").geturl() or "/"
    except ValueError:
        # A page may link to a placeholder, such as http://[your-site]/.
        return url


def without_tokens(address: str) -> str:
    """An address without the parts that seem to be secrets, by their name or by their look."""
    return _TOKEN.sub(lambda token: (token[1] or "") + PLACEHOLDER, address)


def tokens_in(address: str) -> list[str]:
    return [token[0].removeprefix(token[1] or "") for token in _TOKEN.finditer(address)]


def checked_origin(url: str, allow_remote: bool) -> Origin:
    origin = Origin.of(url)
    if origin is None:
        raise UsageError("The app's address must begin with http:// or https://, as in http://localhost:8000/.")
    if "@" in urlsplit(url).netloc:
        raise UsageError("The app's address holds a user name or password. Sign in with --storage-state instead.")
    if not is_loopback(origin.machine) and not allow_remote:
        raise UsageError(
            f"{origin.host} is not this machine. Recording presses real buttons, so use a copy with test data. "
            "If the app is yours to test, add --allow-remote."
        )
    return origin


class _Entry(BaseModel, extra="allow"):
    name: str
    value: str


class _Store(BaseModel, extra="allow"):
    records: list[dict[str, Any]]


class _Database(BaseModel, extra="allow"):
    stores: list[_Store]


class _StoredOrigin(BaseModel):
    origin: str
    localStorage: list[_Entry] = []
    indexedDB: list[_Database] = []


class StorageState(BaseModel):
    """Cookies, local storage and IndexedDB, as Playwright's `storage_state` saves them."""

    cookies: list[_Entry]
    origins: list[_StoredOrigin] = []

    @classmethod
    def read(cls, path: Path | None) -> Self:
        if path is None:
            return cls(cookies=[])
        with validating(path, "Save it with: playwright codegen --save-storage FILE URL"):
            return cls.model_validate(read_json(path))

    @property
    def is_signed_in(self) -> bool:
        return bool(self.cookies or self.origins)

    def at(self, origin: Origin) -> _StoredOrigin:
        """The origin's local storage and databases, which may be empty."""
        return next((one for one in self.origins if Origin.of(one.origin) == origin), _StoredOrigin(origin=str(origin)))

    def applies_to(self, origin: Origin) -> bool:
        domains = (str(getattr(cookie, "domain", "")).lstrip(".") for cookie in self.cookies)
        has_values = bool(self.at(origin).localStorage or self.at(origin).indexedDB)
        return has_values or any(f".{origin.host}".endswith(f".{domain}") for domain in domains)

    def values(self, origin: Origin) -> list[str]:
        """Every stored text."""
        stored = self.at(origin)
        records = [store.records for database in stored.indexedDB for store in database.stores]
        return [entry.value for entry in (*self.cookies, *stored.localStorage)] + _texts_in(records)


def _texts_in(value: object) -> list[str]:
    """The texts at any depth. Where Playwright has encoded an object, "k" holds a field's name, which is no value."""
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if not (name == "k" and "v" in value)]
    if isinstance(value, list):
        return [text for inner in value for text in _texts_in(inner)]
    return [value] if isinstance(value, str) else []


def secrets_among(values: list[str]) -> set[str]:
    """The values that could be tokens: as given, URL-encoded or decoded, and within JSON."""
    decoded = [unquote(value) for value in values]
    within = [found for value in decoded for found in _JSON_STRING_VALUE.findall(value)]
    forms = {form for value in [*values, *decoded, *within] for form in (value, quote(value, safe=""))}
    return {form for form in forms if len(form) >= _SHORTEST_SECRET}


@dataclass(frozen=True)
class Settings:
    """One recording's settings. `start` is the path of its first page, and `avoid` has regular expressions."""

    origin: Origin
    start: str
    app: str
    viewport: tuple[int, int]
    seed: int
    storage: StorageState
    avoid: tuple[str, ...] = ()
    allow_writes: bool = False
    locale: str = DEFAULT_APPEARANCE["locale"]
    colour_scheme: str = DEFAULT_APPEARANCE["colour_scheme"]
    wait_for: str | None = None

    def __post_init__(self) -> None:
        if self.storage.is_signed_in and not self.storage.applies_to(self.origin):
            raise UsageError(f"The storage state has nothing for {self.origin.host}. Sign in at that very address.")
        try:
            for pattern in self.avoid:
                re.compile(pattern)
        except re.error as error:
            raise UsageError(f"--avoid is not a regular expression: {error}. Correct it.") from None
        if len(self.viewport) != 2 or any(side not in _SIDES for side in self.viewport):
            raise UsageError(f"A viewport's width and height must each be from {_SIDES[0]} to {_SIDES[-1]} pixels.")
        if not _LOCALE.fullmatch(self.locale):
            raise UsageError(f"The locale {self.locale!r} is no language tag. Write it like de, de-DE or zh-CN.")
        if self.colour_scheme not in ("light", "dark"):
            raise UsageError(f"The colour scheme must be light or dark, not {self.colour_scheme!r}.")

    def avoids(self, name_or_path: str) -> bool:
        return any(re.search(pattern, unquote(name_or_path), re.IGNORECASE) for pattern in self.avoid)

    @cached_property
    def secrets(self) -> set[str]:
        """What may be secret in the storage state and the first address, any of whose values may sign the user in."""
        in_address = [*tokens_in(self.start), *re.findall(r"=([^&#]+)", self.start)]
        return secrets_among([*self.storage.values(self.origin), *in_address])

    @property
    def is_phone(self) -> bool:
        return self.viewport[0] <= _WIDEST_PHONE

    def to_dict(self) -> dict[str, Any]:
        """What must stay the same for a recording to be resumed."""
        fields = {"app": self.app, "start": without_tokens(urlsplit(self.start).path), "viewport": list(self.viewport)}
        appearance = {"locale": self.locale, "colour_scheme": self.colour_scheme}
        fields |= {name: value for name, value in appearance.items() if value != DEFAULT_APPEARANCE[name]}
        return fields | {"seed": self.seed, "signed_in": self.storage.is_signed_in}
