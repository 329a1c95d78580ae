"""The providers and presets in the TOML files next to this one, and the rules for which key may go to which host."""

import os
import tomllib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from rswt_bench.utils.errors import RswtError, UsageError


class Provider(BaseModel, extra="forbid", frozen=True):
    """A service that hosts models: an entry of providers.toml. `settings` are defaults for all its models."""

    name: str
    sdk: Literal["openai", "anthropic", "google"]
    base_url: str | None = None
    base_url_variable: str
    hosts: tuple[str, ...] = ()
    key_variables: tuple[str, ...]
    pixels_per_token: int
    image_tokens: tuple[int, int] = (1, 16_384)
    self_hosted: bool = False
    settings: dict[str, Any] = {}

    def estimate_image_tokens(self, width: int, height: int) -> int:
        fewest, most = self.image_tokens
        return min(max(width * height // self.pixels_per_token, fewest), most)


class JudgePreset(BaseModel, extra="forbid", frozen=True):
    """One of the paper's VLMs: an entry of presets.toml."""

    provider: str
    confirmed_by: str | None = None
    settings: dict[str, Any]


def _read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


PROVIDERS = {name: Provider(name=name, **fields) for name, fields in _read_toml("providers.toml").items()}
PRESETS = {name: JudgePreset(**fields) for name, fields in _read_toml("presets.toml").items()}
UNCONFIRMED = {(preset.provider, preset.settings["model"]) for preset in PRESETS.values() if not preset.confirmed_by}


@dataclass(frozen=True)
class Endpoint:
    """The address that requests go to, and where the key for that address comes from."""

    url: str | None  # None for a vLLM server that is yet to be found or started
    owner: Provider | None  # the provider that answers there, if known, whose list prices apply
    is_official: bool  # whether the host is one of the owner's own
    key_variables: tuple[str, ...]
    given_key: str | None = field(repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc if self.url else "this machine"

    def key(self, required: bool = False) -> str | None:
        """The given key, or else the first that a variable holds. An official host always requires one."""
        candidates = [self.given_key or "", *(os.environ.get(name, "") for name in self.key_variables)]
        key = next((candidate.strip() for candidate in candidates if candidate.strip()), None)
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            # An HTTP library would repeat such a header in its error.
            raise RswtError(f"The key for {self.host} holds a space or an odd character. Copy it again.")
        if not key and (required or self.is_official):
            raise RswtError(f"There is no key for {self.host}. Set {' or '.join(self.key_variables)}.")
        return key

    @property
    def key_advice(self) -> str:
        if self.given_key:
            return "Check api_key."
        if self.key_variables:
            return f"Check {' or '.join(self.key_variables)}."
        return "No key was sent, since none belongs to that host. Name its variable with --set api_key_env=NAME."


def find_endpoint(provider: Provider, base_url: str | None, api_key: str | None, api_key_env: str | None) -> Endpoint:
    """The endpoint for these settings. A host that no provider owns gets no key unless one is named."""
    url_from_variable = None if base_url else os.environ.get(provider.base_url_variable, "").strip()
    url = base_url or url_from_variable or provider.base_url
    if url:
        url = _check_url(url, provider.base_url_variable if url_from_variable else "base_url")
    owner = official = _provider_at(url) if url else None
    # Whoever sets the SDK's own variable for the address means the SDK's own key to go there.
    if not official and (url_from_variable or provider.self_hosted or api_key_env in provider.key_variables):
        owner = provider
    owners_variables = owner.key_variables if owner else ()
    variables = (api_key_env,) if api_key_env else owners_variables
    return Endpoint(url, owner, is_official=official is not None, key_variables=variables, given_key=api_key)


def _provider_at(url: str) -> Provider | None:
    parts = urlsplit(url)
    for provider in PROVIDERS.values():
        if parts.scheme == "https" and any(fnmatchcase(parts.hostname or "", host) for host in provider.hosts):
            return provider
    return None


def _check_url(url: str, place: str) -> str:
    """The address without a final slash. No message repeats it, since a wrong one may hold a key."""
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not url.isprintable() or "\\" in url:
        raise UsageError(f"{place} is not an address. Write it like http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(f"{place} holds a password or a query, which results would store. Use api_key_env for a key.")
    return url
