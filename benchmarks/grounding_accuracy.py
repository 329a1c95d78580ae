"""How often `ground` finds an element of the validation apps from its name, beside the nearest OCR text."""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import t

from rswt_bench.baselines import ground
from rswt_bench.baselines.reading.likeness import dice
from rswt_bench.baselines.reading.screens import shared_reader
from rswt_bench.data.images import as_screen
from rswt_bench.data.ocr import plain_words

WEB = Path(__file__).resolve().parents[1] / "data" / "web"


def targets(app, count):
    """Recorded taps with distinct names, each as its screen, the target's name and its box."""
    by_name = {}
    for line in (WEB / app / "episodes.jsonl").read_text(encoding="utf-8").splitlines():
        for step in json.loads(line)["steps"]:
            target = step.get("target", {})
            if target.get("box") and plain_words(target["name"]) and step["action"]["action_type"] == "tap":
                by_name.setdefault(target["name"], (WEB / app / step["screenshot"], target["name"], target["box"]))
    return random.Random(0).sample(list(by_name.values()), min(count, len(by_name)))


def nearest_text(screen, name):
    """The centre of the phrase that is most like the name, in spelling and meaning together."""
    read, words = shared_reader().read(screen), plain_words(name)
    if not read.phrases:
        return []
    likeness = dice([words], read.words)[0] + read.vectors @ read.encoders.embed([words])[0]
    left, top, right, bottom = read.boxes[likeness.argmax()]
    return [((left + right) / 2, (top + bottom) / 2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["train", "validation", "test"], default="validation")
    parser.add_argument("--each", type=int, default=20, help="elements of each app")
    parser.add_argument("--verifier", action="store_true", help="also rank the points anew, with the icon model")
    arguments = parser.parse_args()
    hits = defaultdict(lambda: defaultdict(list))
    for app in json.loads((WEB / "split-by-app.json").read_text())[arguments.side]:
        for path, name, (left, top, right, bottom) in targets(app, arguments.each):
            screen = as_screen(path)
            points = ground(screen, name)
            methods = {
                "the nearest OCR text": nearest_text(screen, name),
                "its first point": points[:1],
                "any of its five points": points,
            }
            if arguments.verifier:
                methods["reranked by target-match"] = ground(screen, name, top=1, verifier="target-match")
            for method, found in methods.items():
                hits[method][app].append(any(left <= x <= right and top <= y <= bottom for x, y, *_ in found))
    for app, of_text in hits["the nearest OCR text"].items():
        hits["its first point's lead"][app] = np.subtract(hits["its first point"][app], of_text, dtype=int)
    for method, by_app in hits.items():
        means = np.array([np.mean(of_app) for of_app in by_app.values()])
        margin = t.ppf(0.975, len(means) - 1) * means.std(ddof=1) / len(means) ** 0.5
        count = sum(map(len, by_app.values()))
        print(f"{method}: {means.mean():.3f} ({means.mean() - margin:.3f} to {means.mean() + margin:.3f}) of {count}")


if __name__ == "__main__":
    main()
