"""What a card says of a build of the paper's release."""

from collections.abc import Iterator
from typing import Any

from rswt_bench.utils.markdown import escape, table

_VERIFIED = "Every manifest and index that it was built from matches its published checksum."


def standing(header: dict[str, Any]) -> str:
    return f"**Official.** {_VERIFIED}" if header["official"] else f"**Unofficial.** {escape(mismatch(header))}"


def mismatch(header: dict[str, Any]) -> str:
    files = ", ".join(check["file"] for check in header["release"]["checks"] if not check["matches"])
    return f"These files do not match a published checksum: {files}. Do not compare its scores with the paper's."


def provenance(header: dict[str, Any]) -> Iterator[str]:
    release = header["release"]
    data = release["data"]
    origin = f"{data['repository']} at revision {data['revision']}" if data["kind"] == "hub" else "a local copy"
    yield (
        "The items and labels are those that the paper's authors chose, and their manifests are under Apache-2.0. "
        "Nothing was screened or skipped, and the actions are as published, typed text included. "
        f"The frames come from {escape(origin)}. The published checksums are those of "
        f"github.com/{release['repository']} at commit {release['commit']}."
    )
    yield table(
        ["File", "SHA-256 of the file used", "As published"],
        [[escape(c["file"]), c["sha256"], "yes" if c["matches"] else "**no**"] for c in release["checks"]],
    )
    yield (
        "A manifest fixes the items and their labels. An index fixes each action, and the byte range of each frame. "
        "The release publishes no checksum for the shards that hold the frames, so their pixels are not verified."
    )
