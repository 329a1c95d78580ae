"""The time to scan AITW's TFRecords into the index, as a ratio to the time to merely decompress them."""

import argparse
import gzip
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from isal import igzip
from simulated_aitw import write_corpus

from rswt_bench.builders.corpus.index import write_index
from rswt_bench.builders.corpus.scan_cache import TableEntry
from rswt_bench.builders.corpus.workers import Workers
from rswt_bench.recordings import WEB
from rswt_bench.sources import read_sources
from rswt_bench.utils.reporting import Skips


def decompress(opener, path):
    with opener(path) as stream:
        while stream.read(2**20):
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=WEB, help="episodes (default: the web recordings)")
    parser.add_argument("--transitions", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RSWT_CACHE"] = scratch
        paths = write_corpus(Path(scratch, "general"), options.transitions, 540, options.source)
        jobs = [(shard, TableEntry.of("index", shard.stamp)) for shard in read_sources(paths, Skips())]
        files = [(path,) for path in paths]
        ways = {
            "scan": (write_index, jobs),
            "Python's gzip": (partial(decompress, gzip.open), files),
            "ISA-L, which the scan uses": (partial(decompress, igzip.open), files),
        }
        seconds = {name: [] for name in ways}
        for _ in range(options.rounds):
            for name, (function, work) in ways.items():
                start = time.perf_counter()
                list(Workers().map(function, work, len(work), name))
                seconds[name].append(time.perf_counter() - start)
        frames = sum(len(entry.read()) for _, entry in jobs)
        stored = sum(path.stat().st_size for path in paths), sum(entry.path.stat().st_size for _, entry in jobs)
    scan = median(seconds.pop("scan"))
    print(f"{frames:,} frames of 540x1080, each {stored[0] / frames / 1000:.0f} kB in a shard and ", end="")
    print(f"{stored[1] / frames:.0f} bytes in the index. {os.cpu_count()} cores scan them in {scan:.1f} s.")
    for name, times in seconds.items():
        print(
            f"Decompressing with {name}: {median(times):.1f} s. The scan takes {scan / median(times):.2f} times that."
        )


if __name__ == "__main__":
    main()
