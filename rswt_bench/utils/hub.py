"""The Hugging Face hub: addresses, a data set's files in byte ranges or as streams, and whole files in its cache.

The hub's client is an extra, so it is imported only when a request is made.
"""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, cast

from .cache import cache_folder
from .download import TIMEOUT_SECONDS, BadResponse, Downloader, get_range, locate
from .errors import RswtError, is_disk_error, require_extra
from .files import digest, file_digest, file_stamp, write_text
from .parallel import prefetch_map
from .reporting import log

SCHEME = "hf://"

_ADDRESS = re.compile(
    r"(?:hf://(?:datasets/)?)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[^/]+))?(?:/(?P<folder>.*?))?/?"
)
# Hashing takes seconds for each gigabyte, so a larger file is hashed again only when its size or times have changed.
_ALWAYS_HASHED_BYTES = 16 * 2**20
_EXPIRED = {400, 401, 403, 404, 410}
_FIX = "Check the name and your connection, and set HF_TOKEN for a private data set."


class HubAddress(NamedTuple):
    """A place on the hub, written `[hf://[datasets/]]OWNER/NAME[@REVISION][/FOLDER]`."""

    repository: str
    revision: str | None = None
    folder: str | None = None

    @classmethod
    def parse(cls, text: str) -> "HubAddress | None":
        """The address that `text` spells, or None. Whether a local path is meant is the caller's to decide."""
        match = _ADDRESS.fullmatch(text)
        return cls(match["repository"], match["revision"], match["folder"] or None) if match else None


class HubDataSet:
    """A data set, read in byte ranges. `revision` is a commit, and `sizes` has the files below `folder`, in order."""

    def __init__(self, repository: str, revision: str | None, folder: str | None, fix: str = _FIX) -> None:
        listing = partial(_list_files, repository, revision, folder)
        self.revision, self.sizes = Downloader(fix).run(listing, f"{repository} on the Hugging Face hub")
        self.repository = repository
        self._locations: dict[str, str] = {}
        self._locks = defaultdict[str, threading.Lock](threading.Lock)

    def url(self, file: str) -> str:
        from huggingface_hub import hf_hub_url

        return hf_hub_url(self.repository, file, repo_type="dataset", revision=self.revision)

    def get(self, file: str, start: int, end: int) -> bytes:
        """`get_range` on a file, at the CDN address that the hub last gave for it."""
        from huggingface_hub.utils import httpx

        url = self.url(file)
        with self._locks[file]:
            location = self._locations[file] = self._locations.get(file) or locate(url)
        try:
            return get_range(location, start, end)
        except BadResponse:
            self._locations.pop(file, None)
            raise
        except httpx.HTTPStatusError as error:
            if location == url or error.response.status_code not in _EXPIRED:
                raise
        # A CDN's signed address expires, or may be good for one range only. The hub redirects to a fresh one.
        self._locations[file] = url
        return get_range(url, start, end)


def _list_files(repository: str, revision: str | None, folder: str | None) -> tuple[str, dict[str, int]]:
    """The commit that a revision stands for, and each file's size. A repository's own list is cut short when long."""
    from huggingface_hub import HfApi, RepoFile
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    api, sizes = HfApi(), {}
    try:
        commit = api.dataset_info(repository, revision=revision, timeout=TIMEOUT_SECONDS, expand=["sha"]).sha
        if not commit or not re.fullmatch(r"[0-9a-f]{40}", commit):
            raise ValueError("the hub names no commit")
        with suppress(EntryNotFoundError):
            entries = api.list_repo_tree(repository, folder, recursive=True, revision=commit, repo_type="dataset")
            sizes = {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
    except HFValidationError:
        raise RswtError(f"{repository}: is neither a folder nor a hub id. Check its spelling.") from None
    except (ValueError, TypeError, KeyError):
        raise BadResponse("what arrives is not the hub's list of files") from None
    return commit, dict(sorted(sizes.items()))


@dataclass(frozen=True)
class HubFile:
    """A file of a data set on the hub, opened like a `Path`. `address` names a commit, so the content is fixed."""

    address: str

    def __str__(self) -> str:
        return self.address

    @contextmanager
    def open(self, mode: Literal["rb"]) -> Iterator[BinaryIO]:
        """A stream. A failed request becomes a message, so that no reader takes it for damaged data and caches that."""
        from huggingface_hub import HfFileSystem
        from huggingface_hub.errors import OfflineModeIsEnabled
        from huggingface_hub.utils import httpx

        fix = f"{_FIX} Files that were already scanned are not scanned again."
        failures = (httpx.HTTPError, OfflineModeIsEnabled, FileNotFoundError)
        with _downloading(self.address, fix, failures), HfFileSystem().open(self.address, mode) as stream:
            yield cast(BinaryIO, stream)


def hub_files(text: str, suffix: str) -> list[HubFile]:
    """A data set's files at or below the address `text`, whose names end in `suffix`."""
    address = HubAddress.parse(text)
    if address is None:
        raise RswtError(f"{text}: names no data set. Write it like hf://cjfcsjt/AITW_General/standard.")
    data_set = HubDataSet(address.repository, address.revision, folder=None)
    below = f"{address.folder}/" if address.folder else ""
    names = [name for name in data_set.sizes if name.endswith(suffix) and f"{name}/".startswith(below)]
    return [HubFile(f"{SCHEME}datasets/{address.repository}@{data_set.revision}/{name}") for name in names]


def download_data_set(address: HubAddress, patterns: Sequence[str]) -> tuple[Path, str]:
    """The address's folder in the hub's cache, with sound copies of the files that match `patterns`, and its commit."""
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import filter_repo_objects

    repository, folder = address.repository, address.folder or ""
    wanted = [f"{folder}/{pattern}".lstrip("/") for pattern in patterns]
    with _downloading(repository, _FIX):
        found = snapshot_download(repository, repo_type="dataset", revision=address.revision, allow_patterns=wanted)
        snapshot = Path(found)
        names = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]
        check = partial(_sound_copy, repository, revision=snapshot.name, repo_type="dataset")
        list(prefetch_map(check, filter_repo_objects(names, allow_patterns=wanted)))
    return snapshot / folder, snapshot.name


def download_model(
    repository: str, files: Sequence[str], revision: str | None, advice: str = "", optional: Sequence[str] = ()
) -> Path:
    """The folder in the hub's cache that holds sound copies of a model's `files`, and those of `optional` that exist.

    A pinned revision that is cached needs no network. `advice` ends the message if the download fails.
    """
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    with _downloading(repository, f"Check the name and your connection. {advice}".strip()):
        paths = [_sound_copy(repository, file, revision) for file in files]
        for file in optional:
            # A mirror may refuse a file that it lacks, and a machine with no network cannot tell.
            with suppress(EntryNotFoundError, HfHubHTTPError):
                _sound_copy(repository, file, revision)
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


def _sound_copy(repository: str, file: str, revision: str | None, repo_type: str = "model") -> Path:
    """A file in the hub's cache, downloaded if it is missing or damaged. The client never checks what it has cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    download = partial(hf_hub_download, repository, file, repo_type=repo_type, revision=revision)
    cached = try_to_load_from_cache(repository, file, repo_type=repo_type, revision=revision) if revision else None
    path = Path(cached if isinstance(cached, str) else download())
    if not _is_sound(path):
        log.warning(f"{path}: is damaged, so it is downloaded again.")
        download(force_download=True)
        if not _is_sound(path):
            fix = "Check HF_ENDPOINT, and any proxy."
            raise RswtError(f"{path}: does not match its checksum, even when downloaded again. {fix}")
    return path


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
def _downloading(place: str, fix: str, failures: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Turn the client's `failures` into one message. It raises many kinds, and each of its transports has its own."""
    from huggingface_hub import constants

    try:
        yield
    except RswtError:
        raise
    except failures as error:
        if is_disk_error(error):
            fix = f"Make room in {constants.HF_HUB_CACHE}, or set HF_HUB_CACHE to another folder."
        cause = describe_failure(error)
        raise RswtError(f"Could not download {place} from the Hugging Face hub ({cause}). {fix}") from None
