"""The files of a data set on the Hugging Face hub, read as streams at one revision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, Literal, cast

from ..utils.errors import RswtError, require_extra

SCHEME = "hf://"
_ADDRESS = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.*?))?/?")


@dataclass(frozen=True)
class HubFile:
    """`address` names a commit, so its content cannot change."""

    address: str

    def __str__(self) -> str:
        return self.address

    @contextmanager
    def open(self, mode: Literal["rb"]) -> Iterator[BinaryIO]:
        from huggingface_hub import HfFileSystem

        with _asking_the_hub(self.address), HfFileSystem().open(self.address, mode) as stream:
            yield cast(BinaryIO, stream)


def hub_files(address: str, suffix: str) -> list[HubFile]:
    """The files at or below `hf://OWNER/NAME[@REVISION][/FOLDER]`."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise RswtError(f"{address}: names no data set. Write it like hf://cjfcsjt/AITW_General/standard.")
    require_extra("hub", "huggingface_hub")
    from huggingface_hub import HfApi

    repository, revision, below = parts.groups()
    with _asking_the_hub(address):
        info = HfApi().dataset_info(repository, revision=revision, timeout=30)
    names = sorted(sibling.rfilename for sibling in info.siblings or () if sibling.rfilename.endswith(suffix))
    wanted = [name for name in names if not below or f"{name}/".startswith(f"{below}/")]
    return [HubFile(f"hf://datasets/{repository}@{info.sha}/{name}") for name in wanted]


@contextmanager
def _asking_the_hub(address: str) -> Iterator[None]:
    """A failed request is no damage to the data, and must not be stored as such. A CDN's URL is left unsaid."""
    from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled
    from huggingface_hub.utils import httpx

    try:
        yield
    except (httpx.HTTPError, HFValidationError, OfflineModeIsEnabled, FileNotFoundError) as error:
        response = getattr(error, "response", None)
        problem = type(error).__name__ if response is None else f"HTTP {response.status_code}"
        raise RswtError(
            f"{address}: cannot be had from the hub ({problem}). Check the name and your connection, and set "
            "HF_TOKEN for a private data set. Files that were scanned whole are not fetched for that again."
        ) from None
