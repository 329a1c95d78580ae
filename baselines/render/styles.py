"""Style sheets, with their scripts and fonts, from listed hosts. We fetch each once, and the browser never does."""

from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from urllib.parse import urlsplit

import httpx2

from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.files import digest, replacing

_VERSION = 1
_MOST_BYTES, _MOST_REDIRECTS, _SECONDS = 8 * 2**20, 4, 8
_SECONDS_BEFORE_ANOTHER_TRY = 30
# A proxy's refusal is not among them.
_NO_SUCH_FILE = (400, 404, 410)


class Styles:
    def __init__(self, hosts: Sequence[str]) -> None:
        self._hosts, self._unreachable = hosts, dict[str, float]()

    def lists(self, url: str) -> bool:
        with suppress(ValueError):
            parts = urlsplit(url)
            return parts.scheme in ("http", "https") and parts.netloc.lower() in self._hosts
        return False

    def get(self, url: str) -> tuple[str, bytes] | None:
        """The content's type and bytes, or None if there is no such file. Raises ConnectionError if that may pass."""
        path = cache_folder("styles") / digest([_VERSION, url])[:32]
        if not path.exists():
            if not (found := self._fetch(url)):
                return None
            with replacing(path) as scratch:
                scratch.write_bytes(found[0].encode() + b"\n" + found[1])
        kind, _, content = path.read_bytes().partition(b"\n")
        return kind.decode(), content

    def _fetch(self, url: str) -> tuple[str, bytes] | None:
        parts = urlsplit(url)
        # Only a host that is listed with its port, such as a mirror nearby, is asked without TLS.
        url = url if parts.port else parts._replace(scheme="https").geturl()
        if monotonic() >= self._unreachable.get(parts.netloc, 0):
            try:
                with httpx2.Client(timeout=_SECONDS, trust_env=not parts.port) as http:
                    return self._follow(http, url, monotonic() + _SECONDS)
            except (httpx2.InvalidURL, UnicodeError):
                return None
            except httpx2.HTTPError:
                self._unreachable[parts.netloc] = monotonic() + _SECONDS_BEFORE_ANOTHER_TRY
        raise ConnectionError(parts.netloc)

    def _follow(self, http: httpx2.Client, url: str, deadline: float) -> tuple[str, bytes] | None:
        for _ in range(_MOST_REDIRECTS):
            with http.stream("GET", url) as response:
                if response.next_request and self.lists(url := str(response.next_request.url)):
                    continue
                if response.is_error and response.status_code not in _NO_SUCH_FILE:
                    response.raise_for_status()
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _MOST_BYTES:
                        return None
                    if monotonic() > deadline:
                        raise httpx2.ReadTimeout("too slow")
                kind = response.headers.get("content-type", "text/css")
                return (kind, bytes(content)) if response.status_code == 200 else None
        return None
