"""From the paper's release to a benchmark folder."""

from collections.abc import Mapping
from pathlib import Path

from rswt_bench.benchmark import items as crossing
from rswt_bench.benchmark.items import class_counts
from rswt_bench.benchmark.storage import (
    FORMAT,
    FORMAT_VERSION,
    Benchmark,
    check_donors,
    crossed_identity,
    open_benchmark,
    release_identity,
)
from rswt_bench.data.episode import Screenshot
from rswt_bench.data.images import pixel_hash
from rswt_bench.sources.lgwm_rows import Span
from rswt_bench.utils.errors import UsageError
from rswt_bench.utils.files import PathLike, file_digest
from rswt_bench.utils.parallel import prefetch_map
from rswt_bench.utils.reporting import log, progress

from ..cards.release import mismatch
from ..output import check_output, write_benchmark
from . import release
from .checks import Check
from .data_set import open_data_set
from .manifests import check_manifest, find_manifests
from .resolve import find_rows, resolve, transitions_by_index

_NO_TRAINING_SPLIT = "The training split was left out."


def build_official(
    *,
    out: PathLike,
    manifest: PathLike | None = None,
    data: PathLike | None = None,
    crossed: bool = False,
    train: bool = True,
    workers: int | None = None,
) -> Benchmark:
    """Build the paper's benchmark in `out`. A rerun goes on where this one stopped.

    `manifest` is a test manifest, with any training manifest beside it. Without it the pinned ones are fetched.
    `data` is a copy of the data set: a folder, or a hub id as text. If a manifest or an index does not match its
    published checksum, the benchmark's id begins with `unofficial-`. `crossed` adds each pair's fourth item.
    """
    if workers is not None and workers < 1:
        raise UsageError("The number of workers must be 1 or more.")
    folder = Path(out)
    check_output(folder)
    manifests = find_manifests(None if manifest is None else Path(manifest), train)
    if train and "train" not in manifests:
        log.warning(f"There is no {release.TRAIN_MANIFEST} beside {manifest}. {_NO_TRAINING_SPLIT}")
    wanted = transitions_by_index(manifests.values())

    data_set = open_data_set(data)
    index_files = {name: data_set.index(name) for name in wanted}
    checks = [check_manifest(split, found) for split, found in manifests.items()]
    checks += [Check.of(name, file_digest(path)) for name, path in index_files.items()]
    indexes = {name: find_rows(path, name, wanted[name]) for name, path in index_files.items()}
    resolved = {split: list(resolve(found, indexes)) for split, found in manifests.items()}

    frames = data_set.frames({span for split in resolved.values() for one in split for span in (one.before, one.after)})
    names = _screen_names(frames, workers)
    splits = {split: [one.item(names) for one in resolved.get(split, [])] for split in ("test", "train")}
    check_donors(splits["test"], manifests["test"].path, "Give a whole, unedited test manifest.")

    verified = all(check.matches for check in checks)
    identity = release_identity(splits["test"], splits["train"], verified)
    if crossed:
        splits["test"], identity = crossing.crossed(splits["test"]), identity | crossed_identity(identity["id"])
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **identity,
        "official": verified,
        "synthetic": False,
        "release": {
            "repository": release.REPOSITORY,
            "commit": release.COMMIT,
            "data": data_set.origin,
            "checks": [check._asdict() for check in checks],
        },
        "counts": {split: class_counts(items) for split, items in splits.items()},
        "notes": [] if splits["train"] else [_NO_TRAINING_SPLIT],
    }
    screenshots = {name: frames[span] for span, name in names.items()}
    write_benchmark(folder, header, splits, screenshots, workers)

    if not verified:
        log.warning(f"This benchmark is unofficial. {mismatch(header)}")
    log.info(
        f"Built benchmark {header['id']} in {folder}: "
        f"{len(splits['test']):,} test items, {len(splits['train']):,} training items."
    )
    return open_benchmark(folder)


def _screen_names(frames: Mapping[Span, Screenshot], workers: int | None) -> dict[Span, str]:
    spans = sorted(frames)
    hashes = prefetch_map(lambda span: pixel_hash(frames[span].load()), spans, workers)
    return dict(zip(spans, progress(hashes, "Reading frames", len(spans)), strict=True))
