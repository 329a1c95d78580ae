"""The false-alarm rate of a calibrated threshold: in simulation, and on real episodes held out from calibration."""

import argparse
from collections import Counter, defaultdict

import numpy as np
from scipy.stats import norm

from rswt_bench import load_detector, read_episodes
from rswt_bench.cli.common import setting
from rswt_bench.monitor.steps import score_steps
from rswt_bench.stats.thresholds import choose_threshold, quantile_threshold
from rswt_bench.utils.markdown import table

RATE, CONFIDENCE, RUNS = 0.05, 0.95, 1000


def simulated(rng: np.random.Generator) -> str:
    rows = []
    for count, correlation in ((60, 0.9), (200, 0.0), (200, 0.5), (200, 0.9), (200, 1.0), (1000, 0.9)):
        rates = []
        for _ in range(RUNS):
            shared, own = rng.normal(size=(count, 1)), rng.normal(size=(count, 30))
            episodes = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
            thresholds = (
                choose_threshold(episodes, RATE, CONFIDENCE).threshold,
                quantile_threshold(episodes.ravel(), RATE),
            )
            rates.append(norm.sf(thresholds))
        (mean, _), over = np.mean(rates, 0), (np.array(rates) > RATE).mean(0)
        rows.append([str(count), str(correlation), *(f"{value:.1%}" for value in (mean, *over))])
    return table(["Episodes", "Correlation", "Mean true rate", "Runs over 5%", "With the plain quantile"], rows)


def real(options: argparse.Namespace, rng: np.random.Generator) -> str:
    detector = load_detector(options.detector, **dict(options.set))
    seen = detector.training_record
    episodes = [
        e for e in read_episodes(*options.sources) if not seen or e.episode_id not in seen.episodes.get(e.source, ())
    ]
    scores, apps = defaultdict(list), defaultdict(Counter)
    for step, outcome in score_steps(detector, episodes, None):
        scores[id(step.episode)].append(np.inf if outcome.score is None else outcome.score)
        apps[id(step.episode)][step.step.app] += 1
    rows = []
    for unit, groups in {
        "episodes": list(scores),
        "apps": [str(a.most_common(1)[0][0]) for a in apps.values()],
    }.items():
        names, found = np.unique(groups), []
        for _ in range(RUNS):
            calibrates = np.isin(groups, rng.permutation(names)[: len(names) // 2])
            own, others = (
                [s for s, side in zip(scores.values(), calibrates, strict=True) if side == wanted]
                for wanted in (True, False)
            )
            threshold, bounded = choose_threshold(own, RATE, CONFIDENCE)
            rate = np.mean([np.mean(np.array(episode) > threshold) for episode in others])
            found.append([bounded, rate, np.mean(np.concatenate(others) > threshold), rate > RATE])
        rows.append([f"half of {len(names)} {unit}", *(f"{value:.1%}" for value in np.mean(found, 0))])
    return table(["Held out", "Runs with a bound", "Mean rate by episode", "Of all steps", "Runs over 5%"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="benign episodes (default: simulate)")
    parser.add_argument("--detector", default="pixel-diff")
    parser.add_argument("--set", type=setting, action="append", default=[])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print(real(options, rng) if options.sources else simulated(rng))


if __name__ == "__main__":
    main()
