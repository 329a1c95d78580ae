"""What `rswt serve` adds to a step, against the same monitor in this process, and its memory under 8 agents."""

import argparse
import base64
import http.client
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from rswt_bench import Monitor, read_episodes
from rswt_bench.data.images import png_bytes

TAP = {"action_type": "tap", "x": 0.5, "y": 0.5}
AGENTS, ROUNDS = 8, 5


def served_step(connection, agent, before, after):
    for name, screen in (("expect", before), ("observe", after)):
        body = json.dumps({"screen": base64.b64encode(screen).decode(), "action": TAP}).encode()
        connection.request("POST", f"/agents/{agent}/{name}", body)
        reply = json.load(connection.getresponse())
    return reply["score"]


def median_ms(step, pairs):
    times = []
    for pair in pairs * 3:
        start = time.perf_counter()
        step(*pair)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def measure(pairs, port, process, steps):
    monitor, alone = Monitor("pixel-diff", 1), http.client.HTTPConnection("127.0.0.1", port)

    def own_step(before, after):
        monitor.expect(before, TAP)
        return monitor.observe(after).score

    def drive(agent):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        places = [(agent * 7 + number) % len(pairs) for number in range(steps // AGENTS // ROUNDS)]
        return sum(served_step(connection, agent, *pairs[place]) != scores[place] for place in places)

    own, served = median_ms(own_step, pairs), median_ms(lambda *pair: served_step(alone, "alone", *pair), pairs)
    print(f"A step: {own:.1f} ms in this process, {served:.1f} ms served. Added: {served - own:.1f} ms.")
    scores = [own_step(*pair) for pair in pairs]
    for done in range(1, ROUNDS + 1):
        with ThreadPoolExecutor(AGENTS) as pool:
            wrong = sum(pool.map(drive, range(AGENTS)))
        memory = psutil.Process(process.pid).memory_info().rss / 1e6
        print(f"After {done * steps // ROUNDS:,} steps: {memory:.0f} MB, and {wrong} verdicts with another's score.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="episodes, whose screens are sent")
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    episodes = [episode for episode in read_episodes(options.source) if len(episode.steps) > 1][:60]
    pairs = [[png_bytes(step.screenshot.load()) for step in episode.steps[:2]] for episode in episodes]
    command = [Path(sys.executable).with_name("rswt"), "serve", "--detector=pixel-diff", "--threshold=1", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = int(next(line for line in process.stderr if "Serving" in line).rpartition(":")[2])
            measure(pairs, port, process, options.steps)
        finally:
            process.terminate()


if __name__ == "__main__":
    main()
