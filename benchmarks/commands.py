"""Running an installed command, and measuring what it and its workers take together."""

import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def measured(*words: object, cache: Path) -> Usage:
    """Run `rswt WORDS` with this folder as the user's cache."""
    command = [str(word) for word in (Path(sys.executable).with_name("rswt"), *words)]
    start, cpu_before, peak = time.perf_counter(), _cpu_seconds_of_children(), 0
    process = psutil.Popen(command, env=os.environ | {"RSWT_CACHE": str(cache)}, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, _cpu_seconds_of_children() - cpu_before, peak)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
