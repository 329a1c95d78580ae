"""The CPU time of a build, an evaluation and the site, against decoding and hashing their screens once.

With --memory, the peak memory of each instead, at 500 quartets and at ten times as many.
With --turn, the time of one turn of the tutorial's loop instead, against only decoding the validation screens.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import median

from commands import measured
from PIL import Image

from rswt_bench.data.images import decode, pixel_hash, save_png
from rswt_bench.recordings import WEB
from rswt_bench.utils.markup import table
from rswt_bench.utils.parallel import keep_freed_memory, prefetch_map

PUBLISHED = Path(__file__).parents[1] / "leaderboard" / "results" / "web"
TUTORIAL = Path(__file__).resolve().parents[1] / "docs" / "tutorial.md"
TURN = "eval --detector near.py:score --name near --split validation --mistakes mistakes.html"
# Each edit gives it another last digit.
RADIUS = "radius: float = 0.1"
# Factors for red, green and blue. A build takes screens of two tints for different screens.
TINTS = list(product([1, 0.92, 0.84], repeat=3))


def decode_and_hash(paths: list[Path], reuse_memory: bool) -> float:
    if reuse_memory:
        keep_freed_memory()
    start = time.process_time()
    for path in paths:
        pixel_hash(decode(path, path))
    return time.process_time() - start


def loop_seconds(paths: Iterable[Path]) -> list[float]:
    """The CPU seconds of a plain loop, and of one that reuses memory as the toolkit does. Each has a new process."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return list(pool.map(partial(decode_and_hash, sorted(paths)), [False, True]))


def ratio_cells(times: list[list[float]]) -> list[str]:
    """The medians of the work's seconds and the loop's, which begin each round, and of their ratio, with its range."""
    ratios = [seconds / plain for seconds, plain, *_ in times]
    cells = [f"{median(column):.1f}" for column in list(zip(*times, strict=True))[:2]]
    return [*cells, f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"]


def print_speed(rounds: int) -> None:
    rows = defaultdict(list)
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            bench, run = folder / "bench", partial(measured, cache=folder / "cache")
            built = run("build", "--out", bench)
            rows["build, with its audit"].append([built.cpu_seconds, *loop_seconds(WEB.glob("*/screens/*"))])
            scored = run("eval", "--detector", "pixel-diff", "--bench", bench, "--out", folder / "results")
            test_loops = loop_seconds(bench.glob("test/screens/*"))
            shown = run("leaderboard", PUBLISHED, "--bench", bench, "--site", folder / "site")
            rows["eval of pixel-diff"].append([scored.cpu_seconds, *test_loops])
            rows["site of the published rows"].append([shown.cpu_seconds, *test_loops])
    lines = []
    for name, times in rows.items():
        to_reusing = median(seconds / reusing for seconds, _, reusing in times)
        lines.append([name, *ratio_cells(times), f"{to_reusing:.2f}"])
    print(table(["Work", "CPU seconds", "Plain loop", "Ratio", "Ratio to a loop that reuses memory"], lines))


def decoding_seconds(paths: list[Path]) -> tuple[float, float]:
    """The wall and CPU seconds of a plain loop."""
    start, cpu_start = time.perf_counter(), time.process_time()
    for path in paths:
        with Image.open(path) as image:
            image.convert("RGB")
    return time.perf_counter() - start, time.process_time() - cpu_start


def print_turn(rounds: int, built: Path | None) -> None:
    """A turn follows an edit of the detector, so it scores every item and replaces a result and a page."""
    detector = TUTORIAL.read_text("utf-8").partition("```python\n")[2].partition("```")[0]
    head, tail = detector.split(RADIUS)
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        bench, run = built or Path("bench"), partial(measured, cache=Path("cache").absolute())
        if not built:
            run("build", "--out", bench)
        for number in range(rounds + 1):
            Path("near.py").write_text(f"{head}{RADIUS}{number}{tail}")
            turn = run(*TURN.split(), "--bench", bench)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                wall, cpu = pool.submit(decoding_seconds, sorted(bench.glob("validation/screens/*"))).result()
            name = "a turn" if number else "the first run"
            rows[f"{name}, wall"].append([turn.seconds, wall])
            rows[f"{name}, CPU"].append([turn.cpu_seconds, cpu])
    lines = [[name, *ratio_cells(times)] for name, times in rows.items()]
    print(table(["Time of", "Seconds", "Plain loop", "Ratio"], lines))


def save_tinted(folder: Path, tint: tuple[float, ...], path: Path) -> None:
    red, green, blue = tint
    tinted = decode(path, path).convert("RGB", (red, 0, 0, 0, 0, green, 0, 0, 0, 0, blue, 0))
    save_png(tinted, folder / "screens" / f"{path.stem}.png")


def write_copies(out: Path, copies: int) -> None:
    """The recordings of the test apps, several times over. Each copy has its own tint and its own names."""
    for app, number in product(json.loads((WEB / "split-by-app.json").read_text())["test"], range(copies)):
        folder = out / f"{app}-{number}"
        list(prefetch_map(partial(save_tinted, folder, TINTS[number]), (WEB / app / "screens").iterdir()))
        episodes = [json.loads(line) for line in (WEB / app / "episodes.jsonl").read_text("utf-8").splitlines()]
        for episode in episodes:
            episode["episode_id"] += f"-{number}"
            for step in episode["steps"]:
                step |= {"app": folder.name, "screenshot": step["screenshot"].replace(".webp", ".png")}
        (folder / "episodes.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in episodes))


def print_memory() -> None:
    peaks = defaultdict(list)
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            episodes, bench, results = folder / "episodes", folder / "bench", folder / "results"
            write_copies(episodes, copies)
            commands = [
                ["build", episodes, "--recipe", "forks", "--no-train", "--pairs", 500 * copies, "--out", bench],
                ["eval", "--detector", "pixel-diff", "--bench", bench, "--out", results],
                ["leaderboard", results, "--bench", bench, "--site", folder / "site"],
            ]
            for words in commands:
                peaks[words[0]].append(measured(*words, cache=folder / "cache").peak_bytes / 1e9)
    rows = [[name, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"] for name, (few, many) in peaks.items()]
    print(table(["Command", "GB at 2,000 items", "GB at 20,000 items", "Ratio"], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the figures are medians of this many (default: 3)")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--turn", action="store_true")
    parser.add_argument("--bench", type=Path, help="for --turn, a build of the web benchmark (default: build it)")
    options = parser.parse_args()
    if options.memory:
        print_memory()
    elif options.turn:
        print_turn(options.rounds, options.bench and options.bench.absolute())
    else:
        print_speed(options.rounds)


if __name__ == "__main__":
    main()
