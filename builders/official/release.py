"""The paper's release: its pinned checksums, its manifests, and a local copy of its data set.

A manifest lists the items of a split. Each item refers to rows of the data set's indexes, and each row to two frames.
"""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from rswt_bench.benchmark.manifest import OFFICIAL_ID, Manifest, read_manifest, read_test_manifest
from rswt_bench.sources.lgwm_data import INDEX_FOLDER, ShardFrame, Span
from rswt_bench.utils.cache import cache_folder
from rswt_bench.utils.errors import RswtError, require_extra
from rswt_bench.utils.files import file_digest, replacing

REPOSITORY = "jiamingzhang94/lgwm"
COMMIT = "28cbdc6dad790be592fffbd5d0cc696a1926ec80"
MANIFESTS_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/benchmark"
DATA_SET = "jiamingzz/lgwm-data"

TEST_MANIFEST, TRAIN_MANIFEST = "rswt_bench_test.jsonl", "rswt_bench_train.jsonl"
# From the release's `benchmark/manifest.json` at COMMIT.
SHA256 = {
    TEST_MANIFEST: "5f22f4848b5221970142babb7abc572b68cb1119f770266f787a786817dcb707",
    TRAIN_MANIFEST: "0bc7fa9698a4dec824cc75f28fa8e9149dd868c9887bf8457fc69fdb7111a8f2",
    "gui_odyssey_validation.parquet": "225ca627de2a7852ef5445d956c3a850862df8e3a9d7cebd15f4bf7b9c3bf009",
    "mobileworld_aitw_validation.parquet": "2576144080a418d0c433a417e294b28f8974b4fc1d8340bad0292429c32c786f",
    "gui_odyssey_train.parquet": "d12ba667738b26679c3ad5aba425b4942080c4ad2e3086ecc4695fa3edb50946",
    "mobileworld_aitw_train.parquet": "847bb55d14e7ce317e583ae4287b96303e024bad9ef9ed7e2646cf7657132114",
}


class ChecksumResult(NamedTuple):
    """A file's checksum, and whether it is the published one. `file` is its name in the release."""

    file: str
    sha256: str
    matches: bool


def check_index(name: str, path: Path) -> ChecksumResult:
    sha256 = file_digest(path)
    return ChecksumResult(name, sha256, matches=SHA256.get(name) == sha256)


def check_manifest(split: str, manifest: Manifest) -> ChecksumResult:
    # Git may have changed the line ends.
    sha256 = hashlib.sha256(manifest.path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    if split == "test":
        return ChecksumResult(TEST_MANIFEST, sha256, matches=manifest.id == OFFICIAL_ID)
    return ChecksumResult(TRAIN_MANIFEST, sha256, matches=SHA256.get(TRAIN_MANIFEST) == sha256)


def downloads() -> Path:
    """The cache of downloaded files. They are bare bytes, so the folder's name carries the layout's version."""
    return cache_folder("official") / "v1"


def find_manifests(given: Path | None, train: bool) -> dict[str, Manifest]:
    """The manifests by split: the `given` test manifest and any training manifest beside it, or the pinned ones."""
    found = {"test": read_test_manifest(given or _pinned_manifest(TEST_MANIFEST))}
    if train:
        path = given.with_name(TRAIN_MANIFEST) if given else _pinned_manifest(TRAIN_MANIFEST)
        if path.exists():
            found["train"] = read_manifest(path)
    return found


def _pinned_manifest(name: str) -> Path:
    path = downloads() / COMMIT / name
    if not path.is_file() or file_digest(path) != SHA256[name]:
        require_extra("hub", "huggingface_hub", "tenacity")
        from .download import get_verified

        fix = "Download it some other way, and name the test manifest with --manifest."
        data = get_verified(f"{MANIFESTS_URL}/{name}", SHA256[name], fix)
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    return path


def only_index(found: Sequence[str], name: str, place: object) -> str:
    """The one path in `found`, which lists a copy's index files of this name."""
    if not found:
        raise RswtError(
            f"{place}: has no {name} below {INDEX_FOLDER}/. Give the root of a copy of {DATA_SET} as --data."
        )
    if len(found) > 1:
        raise RswtError(f"{place}: has both {found[0]} and {found[1]}. Keep one of them.")
    return found[0]


class LocalCopy:
    """The data set in a folder. Links are followed, since a snapshot in the hub's cache is made of them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # What benchmark.json records of the copy. Not its path, since a benchmark gets shared.
        self.origin = {"kind": "local copy"}

    def index(self, name: str) -> Path:
        files = (path for path in (self._root / INDEX_FOLDER).rglob("*") if path.name == name and path.is_file())
        return self._root / only_index(sorted(str(path.relative_to(self._root)) for path in files), name, self._root)

    def frames(self, spans: Collection[Span]) -> dict[Span, ShardFrame]:
        return {span: ShardFrame(self._root / span.shard, span.offset, span.size) for span in spans}
