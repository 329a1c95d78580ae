"""The test and training manifests: the user's files, or the pinned ones."""

import hashlib
from pathlib import Path

from rswt_bench.benchmark.manifest import OFFICIAL_ID, Manifest, read_manifest, read_test_manifest
from rswt_bench.utils.errors import require_extra
from rswt_bench.utils.files import file_digest, replacing

from . import release
from .checks import Check

_MOST_BYTES = 16 * 2**20


def find_manifests(given: Path | None, train: bool) -> dict[str, Manifest]:
    """By split. A training manifest that is not beside a given test manifest is left out."""
    found = {"test": read_test_manifest(given or _pinned(release.TEST_MANIFEST))}
    if train:
        path = given.with_name(release.TRAIN_MANIFEST) if given else _pinned(release.TRAIN_MANIFEST)
        if path.exists():
            found["train"] = read_manifest(path)
    return found


def check_manifest(split: str, manifest: Manifest) -> Check:
    # Git may have changed the line ends.
    sha256 = hashlib.sha256(manifest.path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    if split == "test":
        return Check(release.TEST_MANIFEST, sha256, manifest.id == OFFICIAL_ID)
    return Check.of(release.TRAIN_MANIFEST, sha256)


def _pinned(name: str) -> Path:
    path = release.downloads() / release.COMMIT / name
    if not path.is_file() or file_digest(path) != release.SHA256[name]:
        data = _download(name)
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    return path


def _download(name: str) -> bytes:
    url = f"{release.MANIFESTS_URL}/{name}"
    fix = "Download it some other way, and name the test manifest with --manifest."
    require_extra("hub", "huggingface_hub")
    from .retries import BadAnswer, Retries
    from .transfer import get_whole

    def attempt() -> bytes:
        data = get_whole(url, _MOST_BYTES)
        # A commit cannot change, so anything else was damaged on its way.
        if hashlib.sha256(data).hexdigest() != release.SHA256[name]:
            raise BadAnswer("what arrives does not match the published checksum")
        return data

    return Retries().run(attempt, url, fix)
