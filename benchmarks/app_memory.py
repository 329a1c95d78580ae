"""app-memory on the web benchmark: by size, for known and unknown controls, and with part of each tour.

It writes its memories and results in the current folder.
"""

import argparse
import json
import shutil
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from rswt_bench import evaluate, load_detector, metrics, open_benchmark
from rswt_bench.baselines import train
from rswt_bench.utils.markup import table

TOURS = Path(__file__).resolve().parents[1] / "data" / "tours"


def shortened(share, out):
    """A copy of the tours, as if each of their visits had stopped after this share of its steps."""
    for tour in TOURS.iterdir():
        shutil.copytree(tour, out / tour.name, dirs_exist_ok=True)
        episodes, lines = map(json.loads, (tour / "episodes.jsonl").read_bytes().splitlines()), []
        for _, visit in groupby(episodes, lambda episode: episode["episode_id"].rpartition("-")[0]):
            visit = list(visit)
            left = round(share * sum(len(episode["steps"]) - 1 for episode in visit))
            for episode in visit:
                if left:
                    *steps, last = episode["steps"][: left + 1]
                    left -= len(steps)
                    lines.append(json.dumps(episode | {"steps": [*steps, last | {"action": None}]}))
        (out / tour.name / "episodes.jsonl").write_text("\n".join(lines))
    return out


def figures(name, result, items):
    """A row for these whole quartets. The thresholds are those of all the result's real items."""
    scores = {sid: outcome.score for sid, outcome in result.outcomes.items()}
    crossed = metrics(items, [scores[item.sid] for item in items])["crossed"]
    one, five = np.quantile([scores[label.sid] for label in result.labels if label.is_real], [0.99, 0.95])

    def above(threshold, is_counted):
        flags = [scores[item.sid] > threshold for item in items if is_counted(item)]
        return f"{np.mean(flags):.0%} of {len(flags):,}" if flags else "-"

    return [
        name,
        f"{len(items) // 4:,}",
        f"{np.mean([result.outcomes[item.sid].readouts['known'] for item in items]):.0%}",
        "{:.3f} ({:.3f} to {:.3f})".format(crossed["value"], *crossed["ci_clustered"]),
        above(one, lambda item: item.cls == "1_hijack"),
        above(five, lambda item: not item.is_real),
        above(five, lambda item: item.cls.startswith("3_")),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", help="the web benchmark")
    parser.add_argument("--split", default="test")
    parser.add_argument("--shares", type=float, nargs="*", default=[0.5, 0.25], help="of each tour")
    arguments = parser.parse_args()
    split = getattr(open_benchmark(arguments.bench), arguments.split)

    def result_of(weights, **settings):
        detector = load_detector("app-memory", weights=weights, **settings)
        return evaluate(detector, arguments.bench, "results", split=arguments.split)

    train(TOURS, out="memory", model="app-memory")
    whole = result_of("memory/")
    rows = [figures("The whole tour", whole, split.items)]
    is_wide = {name: np.subtract(*split.screen(name).size) > 0 for name in {item.before for item in split.items}}
    known = Counter(
        item.quartet_id for item in split.items if item.is_real and whole.outcomes[item.sid].readouts["known"]
    )
    for name, wide in {"Phone": False, "Desktop": True}.items():
        rows.append(figures(name, whole, [item for item in split.items if is_wide[item.before] == wide]))
    for name, count in {"Both controls known": 2, "One known": 1, "Neither known": 0}.items():
        rows.append(figures(name, whole, [item for item in split.items if known[item.quartet_id] == count]))
    rows.append(figures("fallback=none", result_of("memory/", fallback="none"), split.items))
    for share in arguments.shares:
        train(shortened(share, Path(f"tours-{share}")), out=f"memory-{share}", model="app-memory")
        rows.append(figures(f"{share:.0%} of the tour", result_of(f"memory-{share}/"), split.items))
    titles = ["Quartets", "Known", "Crossed AUC", "Hijacks at 1%", "Wrong outcomes at 5%", "Sign-ins at 5%"]
    print(table(["", *titles], rows))


if __name__ == "__main__":
    main()
