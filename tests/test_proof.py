"""The paper's Proposition 1 and its extensions to quartets and forks, through the real builder and `evaluate`."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import Corpus, build_native, paper_labels, quick_build, run, small_strict

from rswt_bench import RswtError, evaluate
from rswt_bench.benchmark.items import crossed
from rswt_bench.benchmark.kinds import kind_of
from rswt_bench.results.estimates import estimate
from rswt_bench.results.schema import score_array


def of_outcome(kind, seed):
    def score(before, action, after):
        if kind == "linear":
            pixels = np.asarray(after, dtype=float)
            return float((pixels * np.random.default_rng(seed).normal(size=pixels.shape)).sum())
        noise = int.from_bytes(hashlib.sha256(b"%d" % seed + after.tobytes()).digest()[:6])
        return noise % 3 if kind == "tied" else noise

    return score


def metrics_of(result):
    """As `result.metrics`, with fewer resamples and intervals. What these tests claim holds in every resample."""
    intervals = ["rswt", "crossed", "quartet_accuracy"]
    [estimates] = estimate(kind_of(result.labels), [score_array(result)], resamples=2000, intervals=intervals).metrics
    return {name: found.to_dict() for name, found in estimates.items()}


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    sign_ins=st.integers(1, 12),
    apps=st.sampled_from([None, 1, 5]),
    kind=st.sampled_from(["linear", "hashed", "tied"]),
)
def test_any_function_of_the_outcome_scores_exactly_a_half(seed, sign_ins, apps, kind):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        episodes = Corpus(folder / "episodes", seed).fill(sign_ins, 10, apps).write()
        built = build_native(episodes, out=folder / "bench", seed=seed, train=False, workers=1)
        result = evaluate(of_outcome(kind, seed), built, folder / "out")
    assert not result.failures
    rswt = metrics_of(result)["rswt"]
    assert rswt["value"] == 0.5
    assert rswt["ci"] == rswt["ci_clustered"] == ([0.5, 0.5] if sign_ins > 1 else None)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    sign_ins=st.integers(2, 12),
    recipe=st.sampled_from(["paper", "strict"]),
    kind=st.sampled_from(["linear", "hashed", "tied"]),
)
def test_on_quartets_neither_side_alone_nor_their_sum_earns_anything(seed, sign_ins, recipe, kind):
    outcome = of_outcome(kind, seed)

    def context(before, action, after):
        return of_outcome(kind, seed + 1)(after, action, before) + action.x

    def both(*transition):
        return context(*transition) + outcome(*transition)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        episodes = Corpus(folder / "episodes", seed).fill(sign_ins, 10).write()
        rules = small_strict(folder) if recipe == "strict" else recipe
        built = quick_build(
            episodes, out=folder / "bench", seed=seed, recipe=rules, crossed=True, train=False, workers=1
        )
        found = [metrics_of(evaluate(score, built, folder / "out")) for score in (outcome, context, both)]
    assert [metrics["crossed"]["value"] for metrics in found[:2]] == [0.5] * 2
    assert [metrics["crossed"]["ci"] for metrics in found[:2]] == [[0.5, 0.5]] * 2
    assert [metrics["quartet_accuracy"]["ci"] for metrics in found] == [[0, 0]] * 3


@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    apps=st.integers(1, 9),
    kind=st.sampled_from(["linear", "hashed", "tied"]),
)
def test_on_forks_any_function_of_the_two_screens_scores_exactly_a_half(seed, apps, kind):
    def both_screens(before, action, after):
        joined = Image.fromarray(np.vstack([before, after, np.asarray(before) ^ np.asarray(after)]))
        return of_outcome(kind, seed)(None, None, joined)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        episodes = Corpus(folder / "episodes", seed).fill_forks(apps, each=2).write()
        built = quick_build(episodes, out=folder / "bench", recipe="forks", seed=seed, train=False, workers=1)
        metrics = metrics_of(evaluate(both_screens, built, folder / "out"))
    assert metrics["crossed"]["value"] == 0.5
    assert metrics["crossed"]["ci"] == [0.5, 0.5]
    assert [metrics[name]["value"] for name in ("rswt", "matching_accuracy", "quartet_accuracy")] == [0.5, 0.5, 0]


def test_noise_gets_a_sixth_of_the_quartets_right():
    accuracy = kind_of(crossed(paper_labels(3000))).measure("quartet_accuracy")
    assert accuracy.value(np.random.default_rng(0).random(12_000)) == pytest.approx(1 / 6, abs=0.02)


def test_rswt_is_the_share_of_hijack_and_sign_in_comparisons_that_the_hijack_wins(bench, tmp_path):
    """Worked by hand. A tie counts half, so the six hijacks win 1 + 2 + 3 + 3 + 3.5 + 4 = 16.5 of 36 comparisons."""
    values = {"1_hijack": [1, 2, 3, 4, 5, 6], "3_legit_cred": [0, 2, 2, 5, 7, 7]}
    scores = {}
    for item in bench.test.items:
        before, _, after = bench.test.transition(item)
        scores[before.tobytes(), after.tobytes()] = values[item.cls].pop() if item.cls in values else 0
    result = evaluate(lambda before, action, after: scores[before.tobytes(), after.tobytes()], bench, tmp_path)
    assert result.metrics["rswt"]["value"] == pytest.approx(16.5 / 36)


def test_a_function_of_the_context_is_not_held_to_a_half(bench, tmp_path):
    hijacked = {bench.test.screen(item.before).tobytes() for item in bench.test.items if item.cls == "1_hijack"}
    result = evaluate(lambda before, action, after: before.tobytes() in hijacked, bench, tmp_path)
    assert result.metrics["rswt"]["value"] == 1


def test_one_changed_pixel_of_one_donor_gets_the_benchmark_refused(bench, bench_copy, tmp_path):
    donor = next(item.after for item in bench.test.items if item.cls == "3_legit_cred")
    path = bench_copy / "test" / "screens" / f"{donor}.png"
    pixels = np.array(Image.open(path))
    pixels[40, 20, 0] ^= 1
    Image.fromarray(pixels).save(path)

    shown = []
    with pytest.raises(RswtError, match=f"{donor}.png: its pixels were changed"):
        evaluate(lambda *transition: shown.append(transition), bench_copy, tmp_path / "out")
    assert not shown
    done = run("rswt-eval", "--detector", "outcome-only", "--bench", bench_copy, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert done.stdout == ""
    assert not (tmp_path / "out").exists()
