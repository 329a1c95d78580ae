"""Access to the Hugging Face hub: addresses, file listings, downloads, and one message for what goes wrong.

The hub's client is an extra, so it is imported only when a request is made.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast

from .cache import cache_folder
from .errors import RswtError, is_disk_error, require_extra
from .files import digest, file_digest, file_stamp, write_text
from .parallel import prefetch_map
from .reporting import log

SCHEME = "hf://"
TIMEOUT_SECONDS = 30

_ADDRESS = re.compile(
    r"(?:hf://(?:datasets/)?)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?(?:/(?P<folder>.*?))?/?"
)
# Hashing takes seconds for each gigabyte, so a larger file is hashed again only when its size or times have changed.
_ALWAYS_HASHED_BYTES = 16 * 2**20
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
    """The address's folder in the hub's cache, with sound copies of the files that match `patterns`, and its commit."""
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.utils import filter_repo_objects

    folder = address.folder or ""
    wanted = [f"{folder}/{pattern}".lstrip("/") for pattern in patterns]
    with _downloading(
        address.repository, "Check the name and your connection, and set HF_TOKEN for a private data set."
    ):
        snapshot = Path(
            snapshot_download(address.repository, repo_type="dataset", revision=address.revision, allow_patterns=wanted)
        )
        names = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]
        download = partial(hf_hub_download, address.repository, repo_type="dataset", revision=snapshot.name)

        def mend(name: str) -> None:
            _mend(snapshot / name, partial(download, name))

        list(prefetch_map(mend, filter_repo_objects(names, allow_patterns=wanted)))
    return snapshot / folder, snapshot.name


def download_model(
    repository: str, files: Sequence[str], revision: str | None, advice: str = "", optional: Sequence[str] = ()
) -> Path:
    """The folder in the hub's cache that holds sound copies of a model's `files`, and those of `optional` that exist.

    A pinned revision that is cached needs no network. `advice` ends the message if the download fails.
    """
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    with _downloading(repository, f"Check the name and your connection. {advice}".strip()):
        paths = [_download_file(repository, file, revision) for file in files]
        for file in optional:
            # A mirror may refuse a file that it lacks, and a machine with no network cannot tell.
            with suppress(EntryNotFoundError, HfHubHTTPError):
                _download_file(repository, file, revision)
    return paths[0].parents[files[0].count("/")]


def describe_failure(error: BaseException) -> str:
    """Why a request failed, in a few words. The client's own text is left out: it may hold a CDN's signed URL."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error, LocalEntryNotFoundError | ValueError) and error.__cause__:
        # After a failed request, the client reports that its cache is of no help, and gives the failure as the cause.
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

    download = partial(hf_hub_download, repository, file, revision=revision)
    try:
        path = Path(download(local_files_only=bool(revision)))
    except LocalEntryNotFoundError:
        if not revision:
            raise
        path = Path(download())
    _mend(path, download)
    return path


def _mend(path: Path, download: Callable[..., object]) -> None:
    """Download a file of the hub's cache anew if it is cut or damaged. The client never checks what it has cached."""
    if _is_sound(path):
        return
    log.warning(f"{path}: is damaged, so it is downloaded again.")
    download(force_download=True)
    if not _is_sound(path):
        raise RswtError(
            f"{path}: does not match its checksum, even when downloaded again. Check HF_ENDPOINT, and any proxy."
        )


def _is_sound(path: Path) -> bool:
    """Whether a cached file matches its checksum. It is a link to a file that has the checksum as its name."""
    checksum = path.readlink().name if path.is_symlink() else ""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", checksum):
        return True
    size, mark = path.stat().st_size, cache_folder("sound-downloads") / digest(file_stamp(path))
    if mark.exists():
        return True
    if len(checksum) == 64:
        found = file_digest(path)
    else:
        # A file that is stored in git has git's hash.
        found = hashlib.sha1(b"blob %d\0" % size + path.read_bytes(), usedforsecurity=False).hexdigest()
    if found == checksum and size > _ALWAYS_HASHED_BYTES:
        with suppress(OSError):
            write_text(mark, "")
    return found == checksum


@contextmanager
def _downloading(repository: str, fix: str) -> Iterator[None]:
    from huggingface_hub import constants

    try:
        yield
    except RswtError:
        raise
    except Exception as error:  # The client raises many kinds, and each of its transports has its own.
        if is_disk_error(error):
            fix = f"Make room in {constants.HF_HUB_CACHE}, or set HF_HUB_CACHE to another folder."
        raise _hub_error(repository, error, fix) from None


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
