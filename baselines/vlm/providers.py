"""Where models are hosted (providers.toml), the paper's models (presets.toml), and which key may go to which host."""

import os
import re
import tomllib
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.network import is_loopback


class Provider(BaseModel, extra="forbid", frozen=True):
    """A service that hosts models: an entry of providers.toml. `settings` are defaults for all its models."""

    name: str
    sdk: Literal["openai", "anthropic", "google"]
    base_url: str | None = None
    other_urls: dict[str, str] = {}  # in place of `base_url`, each where its pattern fits "REGION/MODEL"
    base_url_variable: str
    hosts: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    prefix: str | None = None
    models: str = ""
    cloud: Literal["azure", "vertex", "bedrock"] | None = None
    region_variables: tuple[str, ...] = ()
    path: str = ""  # added to an address that is a bare host
    price_list: str | None = None  # its id in genai-prices
    priced_as: dict[str, str] = {}  # the ids that the price list has for some models
    has_batches: bool = False
    has_flex: bool = False
    pixels_per_token: int
    image_tokens: tuple[int, int] = (1, 16_384)
    self_hosted: bool = False
    settings: dict[str, Any] = {}

    def estimate_image_tokens(self, width: int, height: int) -> int:
        fewest, most = self.image_tokens
        return min(max(width * height // self.pixels_per_token, fewest), most)


class JudgePreset(BaseModel, extra="forbid", frozen=True):
    """A model with its settings, as things stood when it was `checked`.

    From the day `ended`, its provider refuses the id, or answers it with the model `replaced_by`. `elsewhere` is a
    detector that still reaches the model itself, until `elsewhere_until`. An `expected_end` refuses no run.
    """

    provider: str
    checked: date
    confirmed_by: str
    settings: dict[str, Any]
    expected_end: date | None = None
    ended: date | None = None
    replaced_by: str | None = None
    elsewhere: str | None = None
    elsewhere_until: date | None = None

    @property
    def availability(self) -> str:
        """Whether and where the model can be run, in a sentence or two."""
        model, provider = self.settings["model"], PROVIDERS[self.provider]
        if not self.ended:
            place = "your own GPU, with vLLM" if provider.self_hosted else provider.hosts[0]
            end = f" It is expected to end on {self.expected_end}." if self.expected_end else ""
            return f"It runs at {place}, as of {self.checked}.{end}"
        fate = f"is answered by {self.replaced_by}" if self.replaced_by else "is retired"
        if self.elsewhere and self.elsewhere_until and date.today() <= self.elsewhere_until:
            other = f"{self.elsewhere} reaches the model itself until {self.elsewhere_until}."
        else:
            other = "No other host is known."
        return f"Since {self.ended}, {model} {fate} at {provider.hosts[0]}. {other}"


def _read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


PROVIDERS = {name: Provider(name=name, **fields) for name, fields in _read_toml("providers.toml").items()}
PRESETS = {name: JudgePreset(**fields) for name, fields in _read_toml("presets.toml").items()}
# By provider and model, so that google/MODEL is treated as its preset is.
ENDED = {(preset.provider, preset.settings["model"]): preset for preset in PRESETS.values() if preset.ended}


class Endpoint:
    """The address that a model's requests go to, and the key for it. A host that no provider owns gets none unasked.

    `url` is None for a vLLM server that is yet to be found or started. `keyed_url` is the address in cache keys, where
    that is another. `owner` is the provider that answers there, if known, and whose key may go there.
    """

    def __init__(
        self, provider: Provider, model: str, url: str | None, region: str | None, key: str | None, key_env: str | None
    ) -> None:
        self._provider = provider
        self._given_key = key
        self._key_env = key_env
        url_from_variable = None if url else _first_variable(provider.base_url_variable)
        default_region = "global" if provider.cloud == "vertex" else None
        self.region = region or _first_variable(*provider.region_variables) or default_region
        self.url = url or url_from_variable or _own_url(provider, self.region)
        self.keyed_url = None
        for pattern, other_url in provider.other_urls.items():
            if not (url or url_from_variable) and re.match(pattern, f"{self.region}/{model}"):
                # It is the same model, so its replies are keyed by the usual address.
                self.keyed_url = self.url
                self.url = other_url.format(region=self.region)
        if self.url:
            self.url = _check_url(self.url, provider.base_url_variable if url_from_variable else "base_url")
            self.url += "" if urlsplit(self.url).path else provider.path
        self.host = urlsplit(self.url).netloc if self.url else "this machine"
        self.is_on_this_machine = not self.url or is_loopback(urlsplit(self.url).hostname)
        # A provider's prices and tiers apply at its own hosts alone, and not at a gateway to it.
        self.official = _provider_at(self.url, provider) if self.url else None
        # Whoever sets the SDK's own variable for the address means the SDK's own key to go there.
        is_meant = url_from_variable or provider.self_hosted or key_env in provider.key_variables
        self.owner = self.official or (provider if is_meant else None)
        owners_variables = self.owner.key_variables if self.owner else ()
        self._key_variables = (key_env,) if key_env else owners_variables

    def key(self) -> str | None:
        """The given key, or else a variable's. It is None where the host needs none, or takes a cloud's credentials."""
        key = (self._given_key or "").strip() or _first_variable(*self._key_variables)
        if key and not (key.isascii() and key.isprintable() and " " not in key):
            # An HTTP library would repeat such a header in its error.
            raise RswtError(f"The key for {self.host} holds a space or an odd character. Copy it again.")
        cloud = self._provider.cloud
        uses_cloud = cloud and self.owner == self._provider
        if not key and (self._key_env or (self.official and not uses_cloud)):
            variables = " or ".join(self._key_variables) or "a variable, and name it with --set api_key_env=NAME"
            raise RswtError(f"There is no key for {self.host}. Set {variables}.")
        if not key and cloud and not uses_cloud:
            raise RswtError(
                f"{self.host} is not a host of {cloud}, so it gets no cloud credentials. Name it in "
                f"{self._provider.base_url_variable}, or give it a key with --set api_key_env=NAME."
            )
        return key

    @property
    def key_advice(self) -> str:
        if self._given_key:
            return "Check api_key."
        credentials = [f"your credentials for {self.owner.cloud}"] if self.owner and self.owner.cloud else []
        if sources := [*self._key_variables, *credentials]:
            return f"Check {' or '.join(sources)}."
        return "No key was sent, since none belongs to that host. Name its variable with --set api_key_env=NAME."


def _first_variable(*names: str) -> str | None:
    """The value of the first of these environment variables that is not blank."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), None)


def google_project(*variables: str) -> str:
    """The Google Cloud project that Vertex AI bills."""
    if project := _first_variable(*variables, "GOOGLE_CLOUD_PROJECT"):
        return project
    advice = "Set GOOGLE_CLOUD_PROJECT, and run: gcloud auth application-default login"
    raise RswtError(f"Vertex AI needs a project. {advice}")


def _own_url(provider: Provider, region: str | None) -> str | None:
    if provider.region_variables and not re.fullmatch(r"[a-z0-9-]+", region or ""):
        raise UsageError(f"{provider.cloud} needs a region's name. Set {provider.region_variables[0]}, or region.")
    if provider.base_url:
        return provider.base_url.format(region=region).replace("//global-", "//")
    if provider.self_hosted:
        return None
    raise UsageError(f"{provider.name} needs your resource's address. Set {provider.base_url_variable}, or base_url.")


def _provider_at(url: str, likeliest: Provider) -> Provider | None:
    parts = urlsplit(url)
    for provider in (likeliest, *PROVIDERS.values()):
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
