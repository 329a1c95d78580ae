"""How long an agent waits for a verdict once the new screen is there, against a whole LGWM decision at full size."""

import argparse
import time
from itertools import pairwise
from statistics import median

from plain_lgwm import untrained_weights

from rswt_bench import Monitor, Transition, load_detector
from rswt_bench.builders.synthetic import sample_episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", help="released, or a folder (default: DINOv2-B with an untrained predictor)")
    detector = load_detector("lgwm", weights=parser.parse_args().weights or untrained_weights())
    episode = max(sample_episodes(count=5), key=lambda episode: len(episode.steps))
    steps = [Transition(a.screenshot.load(), a.action, b.screenshot.load()) for a, b in pairwise(episode.steps[:5])]
    detector.score(*steps[-1])
    decision, monitor, waits = detector.profile(steps[0]).latency_ms / 1000, Monitor(detector, 0.5), []
    for before, action, after in steps[:-1]:
        monitor.expect(before, action)
        # The interface settles. Where it is quicker than the prediction, the rest of that adds to the wait.
        time.sleep(decision)
        start = time.perf_counter()
        assert monitor.observe(after).failure is None
        waits.append(time.perf_counter() - start)
    wait = median(waits)
    print(
        f"A whole decision: {decision:.3f} s. The wait after a new screen: {wait:.3f} s. Ratio: {wait / decision:.2f}"
    )


if __name__ == "__main__":
    main()
