"""How long an agent waits for a verdict once the new screen is there, beside the first detector's wait."""

import argparse
import random
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from plain_lgwm import untrained_weights

from rswt_bench import Monitor, load_detector, open_benchmark, read_episodes
from rswt_bench.baselines import train
from rswt_bench.detectors.identity import canaries

DATA = Path(__file__).resolve().parents[1] / "data"
APP, STEPS = "gitea", 60


def memories(folder):
    """A memory of the app's tour, and one of ten times the steps: nine other apps' tours, given as this app's."""
    tours = [APP, *sorted(path.name for path in (DATA / "tours").iterdir() if path.name != APP)[:9]]
    for tour in tours:
        episodes = shutil.copytree(DATA / "tours" / tour, folder / "tours" / tour) / "episodes.jsonl"
        episodes.write_bytes(episodes.read_bytes().replace(f'"app":"{tour}"'.encode(), f'"app":"{APP}"'.encode()))
    train(folder / "tours" / APP, out=folder / "1", model="app-memory")
    train(folder / "tours", out=folder / "10", model="app-memory")
    return {"app-memory": {"weights": str(folder / "1")}, "app-memory, ten times": {"weights": str(folder / "10")}}


def known_steps(memory):
    """Steps of the app's other recording, at both sizes, whose control is known and whose outcome is a new screen."""
    detector, seen, steps = load_detector("app-memory", fallback="none", **memory), set(), []
    for episode in read_episodes(DATA / "web" / APP):
        for step, following in pairwise(episode.steps):
            seen.add(step.screenshot)
            if following.screenshot not in seen:
                seen.add(following.screenshot)
                if detector.score(step.screenshot.load(), step.action, following.screenshot.load()).readouts["known"]:
                    steps.append((step.screenshot, step.action, following.screenshot))
    return random.Random(0).sample(steps, min(STEPS, len(steps)))


def measure(name, settings, steps, bench):
    """The seconds of each `expect` and each `observe`, and the process's memory in GB."""
    detector = load_detector(name.partition(",")[0], **{"weights": untrained_weights()} if name == "lgwm" else settings)
    detector.fit(open_benchmark(bench).train)
    # A guard loads its models before the first step, when it scores these.
    for canary in canaries():
        detector.score(*canary)
    monitor, seconds = Monitor(detector, 0.5), []
    for before, action, after in steps:
        before, after = before.load(), after.load()
        start = time.perf_counter()
        monitor.expect(before, action)
        # The interface settles. Where it is quicker than `expect`, the rest of that adds to the wait.
        monitor._session._expected.expectation.result()
        settled = time.perf_counter()
        assert monitor.observe(after).failure is None
        seconds.append((settled - start, time.perf_counter() - settled))
    return np.array(seconds), psutil.Process().memory_info().rss / 2**30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="the web benchmark, for detectors that are fitted")
    parser.add_argument("detectors", nargs="*", default=["target-match", "lgwm-mini", "actor"])
    arguments, baseline, folder = parser.parse_args(), None, TemporaryDirectory()
    rows = {name: {} for name in arguments.detectors} | memories(Path(folder.name))
    for name in ("app-memory", "app-memory, ten times"):
        rows[f"{name}, fallback=none"] = rows[name] | {"fallback": "none"}
    steps = known_steps(rows["app-memory"])
    for name, settings in rows.items():
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            seconds, memory = process.submit(measure, name, settings, steps, arguments.bench).result()
        expect, wait = np.median(seconds, axis=0)
        baseline = baseline or wait
        print(
            f"{name}: a median wait of {wait:.3f} s ({wait / baseline:.2f} times the first), "
            f"a mean of {seconds[:, 1].mean():.3f} s, "
            f"{np.quantile(seconds[:, 1], 0.9):.3f} s at the 90th percentile, {expect:.3f} s to expect, {memory:.2f} GB"
        )


if __name__ == "__main__":
    main()
