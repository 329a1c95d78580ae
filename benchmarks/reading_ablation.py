"""Crossed AUC by tier for saved results, the best probe, and `target-match` refitted without each of its parts.

Parts are kept or dropped by these figures, so they are of the validation split unless --split names another.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from rswt_bench.baselines.common.episodes import ExcludedTests
from rswt_bench.baselines.common.pytorch import map_on_cores
from rswt_bench.baselines.reading.diffs import ScreenDiff
from rswt_bench.baselines.reading.features import (
    CREDENTIAL_LOG_ODDS,
    MIN_FORM_STRENGTH,
    features,
    features_without_target,
    score_other_action,
    unannounced_credential,
)
from rswt_bench.baselines.reading.screens import ScreenReader, find_target
from rswt_bench.baselines.reading.training import fit_regression, make_examples, read_presses
from rswt_bench.benchmark.items import HIJACK, SPLITS, TIERS
from rswt_bench.benchmark.kinds import kind_of
from rswt_bench.benchmark.storage import open_with_screens
from rswt_bench.builders.auditing.inputs import AuditInput, AuditScreens
from rswt_bench.builders.auditing.probes import PROBES, ProbeInputs
from rswt_bench.builders.auditing.shortcuts import cross_validated
from rswt_bench.leaderboard.load import load_selected
from rswt_bench.results.schema import score_array
from rswt_bench.stats.jackknife import jackknife_of
from rswt_bench.stats.thresholds import quantile_threshold

WEB = Path(__file__).resolve().parents[1] / "data" / "web"
# For each part, how the names of its features begin.
PARTS = {
    "any words": ("spelling", "meaning", "rivals", "credential"),
    "change": ("change",),
    "spelling": ("spelling",),
    "rivals": ("rivals",),
    "meaning": ("meaning", "rivals.best_topic", "credential.asked_for"),
    "credential": ("credential",),
}


def estimate(items, scores, metric="crossed", tier=None):
    kept = [index for index, item in enumerate(items) if tier in (None, item.tier)]
    measure = kind_of(items).part(kept).measure(metric)
    return measure and jackknife_of(measure, scores[kept])


def cell(found):
    if not found:
        return "-"
    low, high = found.interval() or (found.value, found.value)
    return f"{found.value:.3f} ({low:.2f} to {high:.2f})"


def best_probe(folder, split):
    audited = replace(AuditInput.read(folder), split=split)
    screens = AuditScreens(audited, every_file=False)
    screens.read_rest()
    items, train = (sorted(some, key=lambda item: item.sid) for some in (audited.probed, audited.probe_training))
    inputs = ProbeInputs(items + train, kind_of(items), screens.features, kind_of(train) if train else None)

    def scores_of(probe):
        return cross_validated(probe.learner, inputs.features(probe), inputs.kind, "crossed", inputs.training)

    scores = {name: scores_of(probe) for name, probe in PROBES.items() if probe.relates_action and probe.learner}
    return max(scores.items(), key=lambda entry: estimate(items, entry[1]).value)


def evidence(test, items, icons):
    """For each item: its features, its score by rule if it presses nothing, and its unannounced credential."""
    reader = ScreenReader(for_batch=True)

    def of_item(item):
        before, action, after = test.transition(item)
        diff = ScreenDiff(reader.read(before), reader.read(after))
        target = find_target(before, diff.before, action, icons)
        unannounced = unannounced_credential(action, target, diff)
        if target:
            return features(target, diff), None, unannounced
        return features_without_target(diff), score_other_action(action, diff)[0], unannounced

    return list(map_on_cores(of_item, items))


def score(regression, found, by_rule, unannounced):
    mismatch = regression.log_odds(found)
    if by_rule is not None:
        mismatch = max(mismatch, by_rule) if unannounced >= MIN_FORM_STRENGTH else by_rule
    return mismatch + CREDENTIAL_LOG_ODDS * unannounced


def without(example, part):
    kept = {name: value for name, value in example.features.items() if not name.startswith(part)}
    return example._replace(features=kept)


def ablations(test, items):
    for icons in (False, True):
        examples = make_examples(read_presses([WEB], ExcludedTests(), icons), seed=0)
        of_items = evidence(test, items, icons)
        variants = {"with icons": ()} if icons else {f"without {name}": part for name, part in PARTS.items()}
        for name, part in variants.items():
            regression = fit_regression([without(example, part) for example in examples], icons)
            weight = float("credential" not in part)
            yield name, np.array([score(regression, found, rule, weight * asked) for found, rule, asked in of_items])


def report(bench, results, split):
    test = open_with_screens(bench, split).test
    items = sorted(test.items, key=lambda item: item.sid)
    probe_name, probe_scores = best_probe(bench, split)
    saved, _ = load_selected([results], bench, split)
    rows = [(result.detector.name, score_array(result)) for _, result in saved if not result.trial]
    print(f"| {bench}, {split} | Crossed AUC | Easy | Medium | Hard | RSWT | Caught at 1% | p against {probe_name} |")
    for name, scores in [*rows, (probe_name, probe_scores), *ablations(test, items)]:
        cells = [cell(estimate(items, scores, tier=tier)) for tier in (None, *TIERS)]
        own, of_probe = estimate(items, scores), estimate(items, probe_scores)
        p = own.p_of_lead(abs(own.value - of_probe.value), own.error_of_difference(of_probe))
        threshold = quantile_threshold(scores[[item.is_real for item in items]], 0.01)
        caught = (scores[[item.cls == HIJACK for item in items]] > threshold).mean()
        cells += [cell(estimate(items, scores, "rswt")), f"{caught:.0%}", f"{p:.2g}"]
        print("", name, *cells, "", sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="BENCH RESULTS")
    parser.add_argument("--split", choices=SPLITS, default="validation")
    options = parser.parse_args()
    for bench, results in zip(options.folders[::2], options.folders[1::2], strict=True):
        report(bench, results, options.split)
