"""What one hijack among the benign episodes does to a calibration of `target-match`, in each validation app."""

import json
import logging
import random
from dataclasses import replace
from pathlib import Path

from rswt_bench import Monitor, load_detector, read_episodes

WEB = Path(__file__).resolve().parents[1] / "data" / "web"
EPISODES, LONGEST, TRIALS = 75, 4, 3


def hijacks(recorded, benign):
    """Episodes in which the first action of a benign one is answered by one of the app's screens with a password."""
    rng = random.Random(0)
    sign_ins = [step for episode in recorded for step in episode.steps if step.password_field]
    if not sign_ins:
        return
    harmless = [episode for episode in benign if not any(step.password_field for step in episode.steps)]
    for episode in rng.sample(harmless, TRIALS):
        yield replace(
            episode, episode_id="hijack", steps=(episode.steps[0], replace(rng.choice(sign_ins), action=None))
        )


def describe(detector, episodes):
    calibration = Monitor.calibrate(detector, episodes, allow_weak=True).calibration
    outcome = "weak" if calibration.weakness else "saved"
    return f"{'stops' if calibration.suspect_steps else outcome}, {calibration.recall.caught:.0%}"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    detector = load_detector("target-match")
    print("| App | As recorded: what happens, and the recall | With one hijack |")
    for app in json.loads((WEB / "split-by-app.json").read_text(encoding="utf-8"))["validation"]:
        recorded = list(read_episodes(WEB / app))
        benign = [episode for episode in recorded if len(episode.steps) <= LONGEST][:EPISODES]
        poisoned = "; ".join(describe(detector, [*benign, hijack]) for hijack in hijacks(recorded, benign))
        print(f"| {app} | {describe(detector, benign)} | {poisoned or '-'} |", flush=True)
