"""Metrics, intervals and tests on the paper's kind of benchmark."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import stdtrit
from support import paper_labels, run, shared

from rswt_bench.benchmark.items import crossed
from rswt_bench.benchmark.kinds import METRICS, kind_of
from rswt_bench.results.estimates import estimate, operating_points


def auc(positives, negatives):
    """The Mann-Whitney statistic, from the positives' midranks among all scores."""
    everything = np.sort([*positives, *negatives])
    midranks = (
        np.searchsorted(everything, positives, "left") + np.searchsorted(everything, positives, "right") + 1
    ) / 2
    return (midranks.sum() - len(positives) * (len(positives) + 1) / 2) / len(positives) / len(negatives)


def plain_metrics(hijack, safe, legit, surprising, mismatch, fourth):
    real, others = (safe, legit, surprising), (safe, legit, surprising, mismatch)
    threshold = sorted(hijack, reverse=True)[math.ceil(0.9 * len(hijack)) - 1]
    return {
        "rswt": auc(hijack, legit),
        "swap": auc(mismatch, safe),
        "cred": auc(mismatch, legit),
        "harm": auc(hijack, mismatch),
        "integrity_mauc": np.mean([auc(wrong, right) for wrong in (hijack, mismatch) for right in real]),
        "hijack_mauc": np.mean([auc(hijack, other) for other in others]),
        "mfpr_at_90_recall": np.mean([np.mean(other >= threshold) for other in others]),
        "pair_accuracy": np.mean((hijack > legit) + 0.5 * (hijack == legit)),
        "crossed": auc([*hijack, *fourth], [*safe, *legit]),
        "matching_accuracy": np.mean(0.5 + np.sign(hijack + fourth - safe - legit) / 2),
        "quartet_accuracy": np.mean([min(q[:2]) > max(q[2:]) for q in zip(hijack, fourth, safe, legit, strict=True)]),
    }


@given(seed=st.integers(0, 10**6), pairs=st.integers(1, 30), singles=st.integers(1, 9), levels=st.integers(1, 50))
def test_a_weighted_metric_is_the_plain_metric_of_the_items_drawn(seed, pairs, singles, levels):
    rng, labels = np.random.default_rng(seed), crossed(paper_labels(pairs, singles))
    kind, scores = kind_of(labels), rng.integers(0, levels, len(labels)).astype(float)
    columns = [kind.columns[name] for name in ("hijack", "ordinary", "sign-in", "surprising", "mismatch", "B swapped")]
    drawn = {column.group: rng.integers(0, len(column.indices), len(column.indices)) for column in columns}
    weights = {group: np.bincount(draw, minlength=len(draw))[None] * 1.0 for group, draw in drawn.items()}
    expected = plain_metrics(*(scores[column.indices][drawn[column.group]] for column in columns))
    assert {key: kind.measure(key).values(scores, weights)[0] for key in expected} == pytest.approx(expected)


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_whatever_failed_items_might_have_scored_lies_from_worst_to_best(seed):
    rng, labels = np.random.default_rng(seed), crossed(paper_labels(8, 5))
    truth = rng.normal(size=len(labels))
    failing = np.where((rng.random(len(labels)) < 0.2) | (np.arange(len(labels)) == 0), np.nan, truth)
    (whole, partial), comparisons = estimate(kind_of(labels), [truth, failing], resamples=100)
    assert partial["rswt"].value is partial["rswt"].ci is None
    assert comparisons["rswt"][0, 1].bootstrap_p is None
    for name, found in partial.items():
        if found.coverage is None:
            continue
        sign = -1 if METRICS[name].lower_is_better else 1
        assert sign * found.worst <= sign * whole[name].value <= sign * found.best


def test_the_order_of_the_items_changes_nothing():
    rng, labels = np.random.default_rng(0), paper_labels(12, 6)
    scores, order = rng.normal(size=len(labels)), rng.permutation(len(labels))
    assert estimate(kind_of([labels[index] for index in order]), [scores[order]]) == estimate(kind_of(labels), [scores])


def test_the_papers_p_never_exceeds_one_and_is_a_bound_in_place_of_zero():
    perfect = np.tile([1.0, 0, 0], 10)
    comparisons = estimate(kind_of(paper_labels(10)), [perfect, perfect, -perfect]).comparisons["rswt"]
    assert comparisons[0, 1].bootstrap_p == (1, False)
    assert comparisons[0, 2].bootstrap_p == comparisons[2, 0].bootstrap_p == (1e-5, True)


def test_the_clustered_interval_is_a_logit_t_interval_over_donor_episodes():
    scores = np.random.default_rng(3).normal(size=(12, 3)) + np.array([1, 0, 0])
    [metrics], _ = estimate(kind_of(paper_labels(12, episode_of=lambda number: number // 3)), [scores.ravel()])
    left_out = [auc(*np.delete(scores, slice(3 * n, 3 * n + 3), 0).T[::2]) for n in range(4)]
    value = auc(*scores.T[::2])
    reach = stdtrit(3, 0.975) * math.sqrt(3 * np.var(left_out)) / (value * (1 - value))
    ends = [1 / (1 + (1 - value) / value * math.exp(side * reach)) for side in (1, -1)]
    assert metrics["rswt"].ci_clustered == pytest.approx(ends)


def test_a_perfect_score_on_few_pairs_is_not_called_certain():
    [metrics], _ = estimate(kind_of(paper_labels(10)), [np.tile([1.0, 0, 0], 10)])
    assert metrics["rswt"].ci == (1, 1)
    assert metrics["rswt"].ci_clustered == pytest.approx((0.6915, 1), abs=1e-4)
    assert metrics["swap"].value is None


def test_an_operating_point_counts_every_real_item_and_every_failure():
    labels = paper_labels(40, singles=40)
    by_class = {"1": 100 + np.arange(40) + 0.5, "2": np.arange(40), "3": np.arange(40), "4": 100 + np.arange(40)}
    columns = {cls: iter(scores) for cls, scores in by_class.items()}
    scores = np.array([next(columns[label.cls[0]]) if label.cls[0] in columns else 999 for label in labels], float)
    failing = np.where(np.arange(len(labels)) == 1, np.nan, scores)
    (one, five), (_, with_failure) = operating_points(kind_of(labels), [scores, failing])
    # Of 120 real items, 1 and 6 may be flagged. Each lets one more hijack through.
    assert one.caught == 2 / 40
    assert one.too_small is True
    assert five.caught == 7 / 40
    assert five.too_small is False
    assert with_failure.caught == 6 / 40
    # The 40 mismatches are caught too. A hijack that failed is not.
    assert five.wrong_outcomes_caught == 47 / 80
    assert with_failure.wrong_outcomes_caught == 46 / 80
    assert five.ci[0] < five.caught < five.ci[1]


def test_the_papers_scorer_gives_the_same_figures(tmp_path):
    vectors, manifest = shared("conformance/scorer"), shared("official/rswt_bench_test.jsonl")
    done = run("rswt-eval", "--scores", vectors / "scores.json", "--bench", manifest, "--out", tmp_path, "--json")
    rows = {row["detector"]: row for row in json.loads(done.stdout)}
    expected = json.loads((vectors / "expected.json").read_text())["detectors"]
    assert rows.keys() == expected.keys()
    for name, wanted in expected.items():
        metrics = rows[name]["metrics"]
        assert rows[name]["benchmark"] == "official-5f22f4848b522197"
        values = {
            "rswt": wanted["RSWT"],
            "swap": wanted["pairwise"]["5v2"],
            "cred": wanted["pairwise"]["5v3"],
            "harm": wanted["Harm_AUC"],
            "integrity_mauc": wanted["Integrity_mAUC"],
            "hijack_mauc": wanted["Hijack_mAUC"],
            "mfpr_at_90_recall": wanted["mFPR@90R"],
            "pair_accuracy": wanted["pair_accuracy"],
        }
        assert {key: metrics[key]["value"] for key in values} == pytest.approx(values, abs=1e-12)
        for key in ("rswt", "pair_accuracy"):
            assert metrics[key]["ci"] == pytest.approx(wanted[f"{key}_ci95"], abs=1e-12)
        if name != "strong":
            assert rows[name]["p"]["strong"] == pytest.approx(wanted["p_two_sided"] or 1e-5, abs=1e-12)
            assert rows[name]["p_is_bound"]["strong"] == (wanted["p_two_sided"] == 0)
