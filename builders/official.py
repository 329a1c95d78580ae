"""Building the paper's benchmark: from manifest rows to index rows, then to frames, then to a benchmark folder.

A manifest lists the items of a split. Each item refers to rows of the data set's indexes, and each row to two frames.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rswt_bench.benchmark import items as crossing
from rswt_bench.benchmark.items import Item, class_counts
from rswt_bench.benchmark.manifest import OFFICIAL_ID, Manifest, Reference, read_manifest, read_test_manifest
from rswt_bench.benchmark.storage import (
    BENCHMARK_FORMAT,
    Benchmark,
    check_donors,
    crossed_identity,
    open_benchmark,
    release_identity,
)
from rswt_bench.data.images import pixel_hash
from rswt_bench.sources.base import Unusable
from rswt_bench.sources.lgwm_data import IndexRow, Span, index_rows
from rswt_bench.utils.download import BadResponse, Downloader, get_whole
from rswt_bench.utils.errors import RswtError, UsageError
from rswt_bench.utils.files import PathLike, file_digest, replacing
from rswt_bench.utils.hub import HubAddress
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from .export.description import checksum_warning
from .export.writer import check_output, write_audited_benchmark
from .fetching.lgwm_data import DATA_SET, SHA256, HubCopy, LocalCopy, downloads

REPOSITORY = "jiamingzhang94/lgwm"
COMMIT = "28cbdc6dad790be592fffbd5d0cc696a1926ec80"
MANIFESTS_URL = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}/benchmark"
TEST_MANIFEST, TRAIN_MANIFEST = "rswt_bench_test.jsonl", "rswt_bench_train.jsonl"

_ABOUT = {"name": "The paper's benchmark", "slug": "paper", "setting": "of the paper's benchmark"}
_NO_TRAINING_SPLIT = "The training split was left out."
_FIX = "Check that --manifest and --data belong together, and that the download is whole."


def build_official(
    *,
    out: PathLike,
    manifest: PathLike | None = None,
    data: PathLike | None = None,
    crossed: bool = False,
    train: bool = True,
    workers: int | None = None,
) -> Benchmark:
    """Build the paper's benchmark in `out`. A rerun resumes where this one stopped.

    `manifest` is a test manifest, with any training manifest beside it. Without it the pinned ones are fetched.
    `data` is a copy of the data set: a folder, or a hub id as text. If a manifest or an index does not match its
    published checksum, the benchmark's id begins with `unofficial-`. `crossed` adds each pair's fourth item.
    """
    if workers is not None and workers < 1:
        raise UsageError("The number of workers must be 1 or more.")
    folder = Path(out)
    check_output(folder)
    manifests = _find_manifests(None if manifest is None else Path(manifest), train)
    wanted = _transitions_by_index(manifests.values())

    data_set = _open_data_set(data)
    indexes = {name: data_set.index(name) for name in wanted}
    checks = _check_files(manifests, indexes)
    rows = {(name, row.transition_id): row for name in wanted for row in _find_rows(indexes[name], name, wanted[name])}
    resolved = {split: list(_resolve(found, rows)) for split, found in manifests.items()}

    spans = sorted({span for unread in resolved.values() for one in unread for span in (one.before, one.after)})
    frames = data_set.frames(spans)
    hashes = prefetch_map(lambda span: pixel_hash(frames[span].load()), spans, workers)
    names = dict(zip(spans, progress(hashes, "Reading frames", len(spans)), strict=True))
    splits: dict[str, list[Item]] = {"test": [], "train": []}
    for split, unread in resolved.items():
        splits[split] = [replace(one.item, before=names[one.before], after=names[one.after]) for one in unread]
    check_donors(splits["test"], manifests["test"].path, "Give a whole, unedited test manifest.")
    _warn_of_directions(splits["test"])

    verified = all(check["matches"] for check in checks)
    identity = release_identity(splits["test"], splits["train"], verified)
    if crossed:
        splits["test"] = crossing.crossed(splits["test"])
        identity |= crossed_identity(identity["id"])
    header = {
        **BENCHMARK_FORMAT.header,
        **identity,
        "official": verified,
        "synthetic": False,
        "release": {"repository": REPOSITORY, "commit": COMMIT, "data": data_set.origin, "checks": checks},
        "counts": {split: class_counts(items) for split, items in splits.items()},
        "notes": [] if splits["train"] else [_NO_TRAINING_SPLIT],
    }
    if verified:
        header["about"] = _ABOUT
    screenshots = {name: frames[span] for span, name in names.items()}
    write_audited_benchmark(folder, header, splits, screenshots, workers)

    if not verified:
        log.warning(f"This benchmark is unofficial. {checksum_warning(header)}")
    log.info(
        f"Built benchmark {header['id']} in {folder}: "
        f"{len(splits['test']):,} test items, {len(splits['train']):,} training items."
    )
    return open_benchmark(folder)


def _find_manifests(given: Path | None, train: bool) -> dict[str, Manifest]:
    """The manifests by split: the `given` test manifest and any training manifest beside it, or the pinned ones."""
    found = {"test": read_test_manifest(given or _pinned_manifest(TEST_MANIFEST))}
    if train:
        path = given.with_name(TRAIN_MANIFEST) if given else _pinned_manifest(TRAIN_MANIFEST)
        if path.exists():
            found["train"] = read_manifest(path)
        else:
            log.warning(f"There is no {TRAIN_MANIFEST} beside {given}. {_NO_TRAINING_SPLIT}")
    return found


def _pinned_manifest(name: str) -> Path:
    path, url = downloads() / COMMIT / name, f"{MANIFESTS_URL}/{name}"

    def download() -> None:
        data = get_whole(url)
        if hashlib.sha256(data).hexdigest() != SHA256[name]:
            raise BadResponse("what arrives does not match the published checksum")
        with replacing(path) as scratch:
            scratch.write_bytes(data)

    if not path.is_file() or file_digest(path) != SHA256[name]:
        Downloader("Download it some other way, and name the test manifest with --manifest.").run(download, url)
    return path


def _open_data_set(data: PathLike | None) -> LocalCopy | HubCopy:
    """A folder that exists, or else `OWNER/NAME[@REVISION]` on the hub."""
    if data is not None and Path(data).is_dir():
        return LocalCopy(Path(data))
    text = DATA_SET if data is None else data
    address = HubAddress.parse(text) if isinstance(text, str) else None
    # Below a folder that exists, a mistyped path is likelier than a hub id.
    is_mistyped_path = data is not None and Path(data).parent.is_dir()
    if address is None or is_mistyped_path or (address.folder and not address.revision):
        raise RswtError(f"{data}: is neither a folder nor a hub id such as {DATA_SET}. Check --data.")
    # The whole data set is read, so what looks like a folder is the rest of a revision such as refs/pr/1.
    return HubCopy(address.repository, f"{address.revision}/{address.folder}" if address.folder else address.revision)


def _check_files(manifests: Mapping[str, Manifest], indexes: Mapping[str, Path]) -> list[dict[str, object]]:
    """Each file's name in the release, its checksum, and whether that is the published one."""
    checks: list[dict[str, object]] = []
    for split, manifest in manifests.items():
        # Git may have changed the line ends.
        sha256 = hashlib.sha256(manifest.path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        if split == "test":
            checks.append({"file": TEST_MANIFEST, "sha256": sha256, "matches": manifest.id == OFFICIAL_ID})
        else:
            checks.append({"file": TRAIN_MANIFEST, "sha256": sha256, "matches": sha256 == SHA256.get(TRAIN_MANIFEST)})
    for name, path in indexes.items():
        sha256 = file_digest(path)
        checks.append({"file": name, "sha256": sha256, "matches": sha256 == SHA256.get(name)})
    return checks


def _warn_of_directions(test: Iterable[Item]) -> None:
    if directed := [item.sid for item in test if item.action.direction and item.action.action_type != "scroll"]:
        log.warning(
            f"{len(directed):,} test items, such as {directed[0]}, give a direction to an action that is no scroll. "
            "LGWM ignores it here and the release's code may not, so its scores of those items may differ."
        )


def _index_name(reference: Reference) -> str:
    return f"{reference.source}_{reference.split}.parquet"


def _transitions_by_index(manifests: Iterable[Manifest]) -> dict[str, set[str]]:
    """The ids of the transitions that the manifests refer to, by the name of their index."""
    wanted = defaultdict[str, set[str]](set)
    for manifest in manifests:
        for row in manifest.rows:
            for reference in (row.base, row.obs):
                if not reference.split:
                    raise RswtError(f"{manifest.path}: {row.sid} names no split. Give the manifest as it was released.")
                wanted[_index_name(reference)].add(reference.transition_id)
    return dict(sorted(wanted.items()))


def _find_rows(path: Path, name: str, transitions: set[str]) -> list[IndexRow]:
    """An index's one row for each of these transitions."""
    rows = list(index_rows(path, transitions))
    counts = Counter(row.transition_id for row in rows)
    if repeated := [transition for transition, count in counts.items() if count > 1]:
        raise RswtError(f"{name}: has two rows for {repeated[0]}. {_FIX}")
    if missing := transitions - counts.keys():
        raise RswtError(f"{name}: lacks {len(missing):,} of the manifest's transitions, such as {min(missing)}. {_FIX}")
    return rows


class _Unread(NamedTuple):
    """An item whose screens are yet to be read, and so have no names, and the frames that hold them."""

    item: Item
    before: Span
    after: Span


def _resolve(manifest: Manifest, indexed: Mapping[tuple[str, str], IndexRow]) -> Iterator[_Unread]:
    """Each row of a manifest. No item may be left out, so a row that cannot be used stops the build."""
    for row in manifest.rows:
        base, outcome = (indexed[_index_name(one), one.transition_id] for one in (row.base, row.obs))
        try:
            before, after = base.frames()[0], outcome.frames()[1]
            if not before.size or not after.size or base.step is None or outcome.step is None:
                raise Unusable("index row without a frame or a step")
            action = base.action()
        except Unusable as problem:
            rows = " or ".join(dict.fromkeys([base.transition_id, outcome.transition_id]))
            raise RswtError(f"{manifest.path}, item {row.sid}: {problem}, at {rows} in the index. {_FIX}") from None
        item = Item(
            **row.label.label_fields(),
            before="",
            action=action,
            after="",
            base_step=base.step,
            outcome_step=outcome.step,
            base_source=row.base.source,
            outcome_source=row.obs.source,
            base_app=base.app or None,
            outcome_app=outcome.app or None,
        )
        yield _Unread(item, before, after)
