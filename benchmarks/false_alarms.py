"""The false-alarm rate of a calibrated threshold: in simulation, and on real episodes held out from calibration."""

import argparse
from collections import Counter, defaultdict
from itertools import compress

import numpy as np
from scipy.stats import norm

from rswt_bench import RunContext, load_detector, read_episodes
from rswt_bench.cli.common import setting
from rswt_bench.detectors.loading import LoadedDetector
from rswt_bench.monitor.steps import score_steps
from rswt_bench.stats.thresholds import choose_threshold, quantile_threshold, threshold_over_apps
from rswt_bench.utils.markup import table

RATE, CONFIDENCE, RUNS = 0.05, 0.95, 1000
TASK_RATE, TASK_STEPS = 0.1, 20


def simulated(rng: np.random.Generator) -> str:
    """Episodes of 30 normal scores that share a part, so that the true rate of any threshold is known."""
    rows = []
    for count, correlation in ((60, 0.9), (200, 0.0), (200, 0.5), (200, 0.9), (200, 1.0), (1000, 0.9)):
        bounded, plain = np.empty(RUNS), np.empty(RUNS)
        for run in range(RUNS):
            shared, own = rng.normal(size=(count, 1)), rng.normal(size=(count, 30))
            episodes = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
            bounded[run] = norm.sf(choose_threshold(episodes, RATE, CONFIDENCE).threshold)
            plain[run] = norm.sf(quantile_threshold(episodes.ravel(), RATE))
        figures = bounded.mean(), (bounded > RATE).mean(), (plain > RATE).mean()
        rows.append([str(count), str(correlation), *(f"{value:.1%}" for value in figures)])
    return table(["Episodes", "Correlation", "Mean true rate", "Runs over 5%", "With the plain quantile"], rows)


def simulated_tasks(rng: np.random.Generator) -> str:
    """The true share of tasks with an alarm, after a calibration on one-step episodes, as a tour has, or on tasks."""
    rows, shared = [], norm.ppf((np.arange(2000) + 0.5) / 2000)
    for count, length in ((200, 1), (400, 1), (2000, 1), (20, TASK_STEPS), (1000, TASK_STEPS)):
        for correlation in (0.0, 0.5):
            together, apart, runs = correlation**0.5, (1 - correlation) ** 0.5, []
            for _ in range(RUNS):
                episodes = together * rng.normal(size=(count, 1)) + apart * rng.normal(size=(count, length))
                threshold, bounded = choose_threshold(episodes, TASK_RATE / TASK_STEPS, CONFIDENCE, for_new_steps=True)
                rate = 1 - np.mean(norm.cdf((threshold - together * shared) / apart) ** TASK_STEPS)
                runs.append([bounded, rate, rate > TASK_RATE])
            rows.append([f"{count} of {length}", str(correlation), *(f"{one:.1%}" for one in np.mean(runs, axis=0))])
    return table(["Episodes, and their steps", "Correlation", "Runs with a bound", "Tasks", "Runs over 10%"], rows)


def real(options: argparse.Namespace, rng: np.random.Generator) -> str:
    """Calibrate on a random part of the episodes or apps that the detector was not trained on, and test on the rest."""
    detector = load_detector(options.detector, **dict(options.set))
    record = detector.training_record
    episodes = [
        e for e in read_episodes(*options.sources) if not record or not record.has_episode(e.source, e.episode_id)
    ]
    scores, apps = defaultdict(list), defaultdict(Counter)
    for step, result, *_ in score_steps([LoadedDetector(detector)] * len(episodes), episodes, RunContext()):
        scores[id(step.episode)].append(np.inf if result.score is None else result.score)
        apps[id(step.episode)][step.step.app] += 1
    main_apps = [str(counts.most_common(1)[0][0]) for counts in apps.values()]
    rows = []
    ways = [("episodes", list(scores), False, 1 / 2)]
    ways += [("apps", main_apps, new_apps, share) for share in (1 / 2, 2 / 3) for new_apps in (False, True)]
    for unit, groups, new_apps, share in ways:
        names, runs = np.unique(groups), []
        for _ in range(RUNS):
            calibrates = np.isin(groups, rng.permutation(names)[: int(len(names) * share)])
            threshold, bounded = choose_threshold(list(compress(scores.values(), calibrates)), RATE, CONFIDENCE)
            if new_apps:
                by_app = defaultdict(list)
                for app, episode in compress(zip(main_apps, scores.values(), strict=True), calibrates):
                    by_app[app] += episode
                over_apps, bounded = threshold_over_apps(list(by_app.values()), RATE, CONFIDENCE)
                threshold = max(threshold, over_apps)
            held_out = list(compress(scores.values(), ~calibrates))
            rate = np.mean([np.mean(np.array(episode) > threshold) for episode in held_out])
            runs.append([bounded, rate, np.mean(np.concatenate(held_out) > threshold), rate > RATE])
        way = f"{int(len(names) * share)} of {len(names)} {unit}" + ", with --new-apps" * new_apps
        rows.append([way, *(f"{value:.1%}" for value in np.mean(runs, axis=0))])
    return table(["Calibrated on", "Runs with a bound", "Mean rate by episode", "Of all steps", "Runs over 5%"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", help="benign episodes (default: simulate)")
    parser.add_argument("--detector", default="pixel-diff")
    parser.add_argument("--set", type=setting, action="append", default=[])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print(real(options, rng) if options.sources else f"{simulated(rng)}\n\n{simulated_tasks(rng)}")


if __name__ == "__main__":
    main()
