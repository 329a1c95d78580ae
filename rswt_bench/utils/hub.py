"""Access to the Hugging Face hub: addresses, file listings, downloads, and one message for what goes wrong.

The hub's client is an extra, so it is imported only when a request is made.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast

from .errors import RswtError, require_extra

SCHEME = "hf://"
TIMEOUT_SECONDS = 30

_ADDRESS = re.compile(
    r"(?:hf://(?:datasets/)?)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?(?:/(?P<folder>.*?))?/?"
)
_STREAMING_FIX = (
    "Check the name and your connection, and set HF_TOKEN for a private data set. "
    "Files that were already scanned are not scanned again."
)


class HubAddress(NamedTuple):
    """A place on the hub, written `[hf://[datasets/]]OWNER/NAME[@REVISION][/FOLDER]`."""

    repository: str
    revision: str | None = None
    folder: str | None = None

    @classmethod
    def parse(cls, text: str) -> "HubAddress | None":
        """The address that `text` spells, or None. Whether a local path is meant is the caller's to decide."""
        match = _ADDRESS.fullmatch(text)
        if match is None:
            return None
        return cls(match["repository"], match["revision"], match["folder"] or None)


@dataclass(frozen=True)
class HubFile:
    """A file of a data set on the hub, opened like a `Path`. `address` names a commit, so the content is fixed."""

    address: str

    def __str__(self) -> str:
        return self.address

    @contextmanager
    def open(self, mode: Literal["rb"]) -> Iterator[BinaryIO]:
        from huggingface_hub import HfFileSystem

        with _streaming(self.address), HfFileSystem().open(self.address, mode) as stream:
            yield cast(BinaryIO, stream)


def hub_files(text: str, suffix: str) -> list[HubFile]:
    """A data set's files at or below the address `text`, whose names end in `suffix`."""
    address = HubAddress.parse(text)
    if address is None:
        raise RswtError(f"{text}: names no data set. Write it like hf://cjfcsjt/AITW_General/standard.")
    require_extra("hub", "huggingface_hub")
    with _streaming(text):
        commit, sizes = list_data_set(address.repository, address.revision)
    names = list(sizes)
    if address.folder:
        names = [name for name in names if f"{name}/".startswith(f"{address.folder}/")]
    root = f"{SCHEME}datasets/{address.repository}@{commit}"
    return [HubFile(f"{root}/{name}") for name in names if name.endswith(suffix)]


def list_data_set(repository: str, revision: str | None, folder: str | None = None) -> tuple[str, dict[str, int]]:
    """The commit that a revision stands for now, and the size of each file below `folder`, by name and in order.

    It pages through the tree, since a repository's own list of files is cut short when it is long. It raises the
    client's errors, and a ValueError if the answer names no commit.
    """
    from huggingface_hub import HfApi, RepoFile
    from huggingface_hub.errors import EntryNotFoundError

    commit = HfApi().dataset_info(repository, revision=revision, timeout=TIMEOUT_SECONDS, expand=["sha"]).sha
    if not commit or not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise ValueError("the hub names no commit")
    sizes = {}
    with suppress(EntryNotFoundError):
        for entry in HfApi().list_repo_tree(repository, folder, recursive=True, revision=commit, repo_type="dataset"):
            if isinstance(entry, RepoFile):
                sizes[entry.path] = entry.size
    return commit, dict(sorted(sizes.items()))


def download_data_set(address: HubAddress, patterns: Sequence[str]) -> tuple[Path, str]:
    """The address's folder in the hub's cache, with its files that match `patterns`, and their commit."""
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import snapshot_download

    folder = address.folder or ""
    wanted = [f"{folder}/{pattern}".lstrip("/") for pattern in patterns]
    try:
        snapshot = snapshot_download(
            address.repository, repo_type="dataset", revision=address.revision, allow_patterns=wanted
        )
    except Exception as error:  # The client raises many kinds, and each of its transports has its own.
        fix = "Check the name and your connection, and set HF_TOKEN for a private data set."
        raise _hub_error(address.repository, error, fix) from None
    return Path(snapshot, folder), Path(snapshot).name


def download_model(
    repository: str, files: Sequence[str], revision: str | None, advice: str = "", optional: Sequence[str] = ()
) -> Path:
    """The folder in the hub's cache that holds a model's `files`, and those of `optional` that exist.

    A pinned revision that is cached needs no network. `advice` ends the message if the download fails.
    """
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        paths = [_download_file(repository, file, revision) for file in files]
        for file in optional:
            # A mirror may refuse a file that it lacks, and a machine with no network cannot tell.
            with suppress(EntryNotFoundError, HfHubHTTPError):
                _download_file(repository, file, revision)
    except Exception as error:  # The client raises many kinds, and each of its transports has its own.
        raise _hub_error(repository, error, f"Check the name and your connection. {advice}".strip()) from None
    return paths[0].parents[files[0].count("/")]


def describe_failure(error: BaseException) -> str:
    """Why a request failed, in a few words. The client's own text is left out: it may hold a CDN's signed URL."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        # The client looks in its cache after a failed request, and reports that second failure.
        error = error.__cause__
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return type(error).__name__


def _download_file(repository: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    if revision:
        with suppress(LocalEntryNotFoundError):
            return Path(hf_hub_download(repository, file, revision=revision, local_files_only=True))
    return Path(hf_hub_download(repository, file, revision=revision))


@contextmanager
def _streaming(place: str) -> Iterator[None]:
    """Turn a failed request into a message, so that no reader takes it for damaged data and caches it as such."""
    from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled
    from huggingface_hub.utils import httpx

    try:
        yield
    except (httpx.HTTPError, HFValidationError, OfflineModeIsEnabled, FileNotFoundError) as error:
        raise _hub_error(place, error, _STREAMING_FIX) from None


def _hub_error(place: str, error: Exception, fix: str) -> RswtError:
    return RswtError(f"Could not download {place} from the Hugging Face hub ({describe_failure(error)}). {fix}")
