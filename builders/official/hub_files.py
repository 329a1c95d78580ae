"""The files of a data set on the Hugging Face hub, at one revision, read in byte ranges."""

import threading
from collections import defaultdict
from functools import partial

from huggingface_hub import hf_hub_url
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import httpx

from rswt_bench.utils.errors import RswtError
from rswt_bench.utils.hub import list_data_set

from .download import BadResponse, Downloader, get_range, locate

_REFUSALS = {400, 401, 403, 404, 410}


class HubFiles:
    """A data set whose `revision` is a commit. `sizes` has the files below the listed `folder`, by name."""

    def __init__(self, repository: str, revision: str | None, folder: str, downloader: Downloader, fix: str) -> None:
        self.repository = repository
        listing = partial(_listing, repository, revision, folder)
        self.revision, self.sizes = downloader.run(listing, f"{repository} on the Hugging Face hub", fix)
        self._locations: dict[str, str] = {}
        self._locks = defaultdict[str, threading.Lock](threading.Lock)

    def place(self, file: str) -> str:
        return f"{self.repository}/{file}"

    def url(self, file: str) -> str:
        return hf_hub_url(self.repository, file, repo_type="dataset", revision=self.revision)

    def get(self, file: str, start: int, end: int) -> tuple[bytes, int]:
        """`get_range` on a file, at the CDN address that the hub last gave for it."""
        url = self.url(file)
        with self._locks[file]:
            location = self._locations[file] = self._locations.get(file) or locate(url)
        try:
            return get_range(location, start, end)
        except BadResponse:
            self._locations.pop(file, None)
            raise
        except httpx.HTTPStatusError as error:
            if location == url or error.response.status_code not in _REFUSALS:
                raise
        # A CDN's signed address expires, or may be good for one range only. The hub redirects to a fresh one.
        self._locations[file] = url
        return get_range(url, start, end)


def _listing(repository: str, revision: str | None, folder: str) -> tuple[str, dict[str, int]]:
    try:
        return list_data_set(repository, revision, folder)
    except HFValidationError:
        raise RswtError(f"{repository}: is neither a folder nor a hub id. Check --data.") from None
    except (ValueError, TypeError, KeyError):
        raise BadResponse("what arrives is not the hub's list of files") from None
