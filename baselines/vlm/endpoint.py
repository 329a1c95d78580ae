"""Where requests go, and which key may go with them."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from rswt_bench.utils.errors import RswtError, UsageError

from .catalog import PROVIDERS, Provider


@dataclass(frozen=True)
class Endpoint:
    """`url` is None for a vLLM server that is yet to be found or started.

    `owner` is the provider that answers there, as far as we know. Its list prices apply.
    """

    url: str | None
    owner: Provider | None
    is_official: bool
    key_variables: tuple[str, ...]
    given_key: str | None = field(repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc if self.url else "this machine"

    def key(self, required: bool = False) -> str | None:
        values = (value.strip() for name in self.key_variables if (value := os.environ.get(name)))
        key = (self.given_key or "").strip() or next(filter(None, values), None)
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
    # Whoever sets the SDK's own variable for the address means the SDK's own key to go there.
    ambient = None if base_url else os.environ.get(provider.base_url_variable, "").strip()
    url = base_url or ambient or provider.base_url
    url = url and _checked(url, provider.base_url_variable if ambient else "base_url")
    official = _provider_at(url) if url else None
    is_its_own = ambient or provider.self_hosted or api_key_env in provider.key_variables
    owner = official or (provider if is_its_own else None)
    variables = (api_key_env,) if api_key_env else owner.key_variables if owner else ()
    return Endpoint(url, owner, official is not None, variables, api_key)


def _provider_at(url: str) -> Provider | None:
    parts = urlsplit(url)
    for provider in PROVIDERS.values() if parts.scheme == "https" else ():
        if any(fnmatchcase(parts.hostname or "", pattern) for pattern in provider.hosts):
            return provider
    return None


def _checked(url: str, place: str) -> str:
    """No message repeats the address, since a wrong one may hold a key."""
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not url.isprintable() or "\\" in url:
        raise UsageError(f"{place} is not an address. Write it like http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(f"{place} holds a password or a query, which results would keep. Use api_key_env for a key.")
    return url
